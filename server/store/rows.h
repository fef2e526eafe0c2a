// A node as the store holds it, whatever the database. docs/formats.md has the layouts.
//
// A row is a node of an image, spelt as a few numbers, a *pose* and five texts. Any field without a
// column of its own goes into the text `fields`, as `get` would give it, so a new field needs no
// code here.
#ifndef SERVER_STORE_ROWS_H
#define SERVER_STORE_ROWS_H

#include "server/scene/image.h"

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

#endif
