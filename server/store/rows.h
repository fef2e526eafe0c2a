// A node as the store holds it, whatever the database. docs/formats.md has the layouts.
//
// A node's row is a node of an image, spelt as a few numbers, a *pose* and five texts. Any field
// without a column of its own goes into the text `fields`, as `get` would give it, so a new field
// needs no code here.
#ifndef SERVER_STORE_ROWS_H
#define SERVER_STORE_ROWS_H

#include "server/scene/image.h"
#include "server/store/backend.h"

// ---- Poses: a local transform, to the last bit -------------------------------------------------

enum {
    MAX_POSE_SIZE = 1 + sizeof(local_transform) + sizeof(rotation_detail) + sizeof(matrix_part),
};

/// Writes at least one byte at `at`, and gives the end. `matrix` is the part of that kind, or NULL.
char *pose_write(char *at, const local_transform *local, const rotation_detail *detail,
                 const part *matrix);

/// The size of the pose that starts with this byte.
size_t pose_size(const char *pose);

/// Whether these bytes are exactly one pose that a scene could have held.
bool pose_is_sound(const char *bytes, size_t size);

// ---- Rows --------------------------------------------------------------------------------------

typedef enum row_text {
    ROW_NAME,
    ROW_TYPE,
    ROW_FIELDS,
    ROW_BEHAVIORS,
    ROW_PROPS,
    ROW_TEXTS,
} row_text;

typedef struct node_row {
    scened_id id, parent;
    int64_t order;
    uint64_t revision;
    const char *pose;
    size_t pose_size;
    const char *texts[ROW_TEXTS]; ///< NULL for one that has only defaults to tell.
} node_row;

/// Starts as {0}. Any one thread may use it.
typedef struct row_speller {
    scene_image view;
    buffer fields, behaviors;
    char pose[MAX_POSE_SIZE];
} row_speller;

/// The row lasts until the next call. False if memory ran out.
bool row_spell(row_speller *self, const image_node *node, node_row *row);
void row_speller_free(row_speller *self);

/// Makes a row into a node of `stored`, which is open, and hands that to graft_add_row(). So it
/// meets the same rules as a command. A failure leaves its cause in the error of the graft's scene.
scened_status row_graft(const node_row *row, scene_image *stored, graft *into);

// ---- Patches: poses and small props that are newer than their nodes' rows -----------------------

// Rewriting a row costs a page of the file, so a thousand scattered edits would cost a thousand.
// The two commonest kinds are appended here instead, and now and then folded into the rows, each
// node's last alone. Those of a removed node or a dropped scene stay until then, and find no row.

/// Appends a node's record: its id, its revision, its pose and, if asked, its props. False, with
/// nothing written, if those are so large that its row is the better place.
bool patch_write(buffer *out, const node_storage *nodes, slot node, bool with_props);

/// The size of the record that starts here.
size_t patch_size(const char *record);

/// A value that counts if its stamp is above that of the node's row.
typedef struct patched {
    uint64_t stamp; ///< 0 if there is no value.
    size_t at;      ///< In the list's `values`.
} patched;

/// What all the records of one node come to. The revision goes with the pose.
typedef struct patch {
    int64_t scene;
    scened_id id;
    uint64_t revision;
    patched pose, props;
} patch;

/// Starts as {0}.
typedef struct patch_list {
    ARRAY(patch) latest;  ///< One for each node. Once it is sorted, by rising scene and id.
    buffer values;        ///< Poses, and props that each end with a NUL.
    id_map maps_by_scene; ///< Until it is sorted: one more than an index in `places`.
    ARRAY(id_map) places; ///< By node, one more than an index in `latest`.
} patch_list;

/// Adds records that were written in one commit. The newest commit comes first.
scened_status patch_list_add(patch_list *list, int64_t scene, uint64_t stamp, const char *records,
                             size_t size, scened_error *error);

/// Ends the adding.
void patch_list_sort(patch_list *list);

/// Brings a row that has `stamp` up to date. It then points into the list.
void patch_list_apply(const patch_list *list, int64_t scene, uint64_t stamp, node_row *row);
void patch_list_free(patch_list *list);

#endif
