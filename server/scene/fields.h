// The table of a node's fields: the one place that says what they are.
//
// A row names a field, says where a node holds it, and reads and writes it as JSON. Commands,
// frames, undo, the store, scene files and Lua all go through the table, and name fields to each
// other by a field_set. docs/contributing.md shows how to add one.
#ifndef SERVER_SCENE_FIELDS_H
#define SERVER_SCENE_FIELDS_H

#include "protocol/value_type.h"
#include "server/scene/nodes.h"

#include <scened/scene.h>

typedef enum node_field {
    FIELD_NODE,
    FIELD_PARENT,
    FIELD_PATH,
    FIELD_CHILDREN,
    FIELD_NAME,
    FIELD_TYPE,
    FIELD_VISIBLE,
    FIELD_IS_VISIBLE,
    FIELD_LAYER,
    FIELD_EFFECTIVE_LAYER,
    FIELD_PROCESS_MODE,
    FIELD_IS_PROCESSED,
    FIELD_GROUPS,
    FIELD_PROPS,
    FIELD_CONTENT,
    FIELD_BEHAVIORS,
    FIELD_BOUNDS,
    FIELD_WORLD_BOUNDS,
    FIELD_POSITION,
    FIELD_ROTATION,
    FIELD_EULER,
    FIELD_SCALE,
    FIELD_MATRIX,
    FIELD_WORLD,
    FIELD_OWNER,
    FIELD_OWNER_MOVES,
    FIELD_AUDIENCE,
    FIELD_INSTANCE_OF,
    FIELD_SOURCE,
    FIELD_OVERRIDES,
    FIELD_REVISION,
    FIELD_ERRORS,
    FIELD_COUNT,

    // What else can change. These have a bit in a field_set, but no row.
    CHANGE_ORDER = FIELD_COUNT, ///< Its place among its siblings.
    CHANGE_CREATION,
    CHANGE_REMOVAL,
    CHANGE_PRESENCE, ///< Since the last change set, it joined the scene, or left it and lives on.
    CHANGE_TELEPORT,
    CHANGE_STATE,  ///< One of its behaviors would now save another state.
    CHANGE_SAVED,  ///< One has done so, or has had on_ready.
    CHANGE_CAMERA, ///< The scene's. It counts as the root's.
    CHANGE_WAKE,   ///< See scene_wake(). It counts as the root's too.
    CHANGE_END,
} node_field;

/// One FIELD_BIT() for each of some fields and changes.
typedef uint64_t field_set;

_Static_assert(CHANGE_END < 64, "a field_set has a bit for each, and one to end a loop");

#define FIELD_BIT(field) ((field_set)1 << (field))
#define ALL_FIELDS (FIELD_BIT(FIELD_COUNT) - 1)
#define TRANSFORM_FIELDS                                                                           \
    (FIELD_BIT(FIELD_POSITION) | FIELD_BIT(FIELD_ROTATION) | FIELD_BIT(FIELD_SCALE))

/// Props and behaviors, of which an edit writes only the keys that it names.
#define KEYED_FIELDS (FIELD_BIT(FIELD_PROPS) | FIELD_BIT(FIELD_BEHAVIORS))

/// The three sides of a node's PART_LINK. A write of FIELD_SOURCE is one of the whole link.
#define LINK_FIELDS                                                                                \
    (FIELD_BIT(FIELD_INSTANCE_OF) | FIELD_BIT(FIELD_SOURCE) | FIELD_BIT(FIELD_OVERRIDES))

/// The lowest of a set, or CHANGE_END if it is empty.
static inline node_field first_field(field_set fields) {
    return (node_field)__builtin_ctzll(fields | FIELD_BIT(CHANGE_END));
}

#define FIELDS_EACH(field, fields)                                                                 \
    for (node_field field = first_field(fields); (field) < CHANGE_END;                             \
         (field) = first_field((fields) & -FIELD_BIT((field) + 1)))

// ---- The table ---------------------------------------------------------------------------------

/// What tells whether a field is at its default.
typedef enum field_home {
    NO_DEFAULT,
    IN_FLAGS, ///< It is while the row's `flags` are clear.
    IN_PART,  ///< It is while the node lacks the row's `part`.
} field_home;

typedef struct field_source field_source;

typedef struct field_row {
    const char *name;
    const value_type *type;
    const char *summary; ///< For the manual, in whole sentences.
    const char *noun;    ///< What a message calls it, if not by its name.
    /// Whether `add` and `set` take it. The rest are worked out, or are the transform.
    bool is_settable;

    field_home home;
    uint32_t flags;
    part_kind part;
    bool (*is_unset)(const part *held); ///< Or NULL. For a field that is only a piece of its part.
    field_set also_changes;             ///< Those that are worked out from it.

    // A field has one of these getters. With neither, it is a boolean that its one flag inverts.
    void (*get)(buffer *out, const field_source *from);
    size_t (*get_numbers)(const field_source *from, double *numbers); ///< 0 stands for null.
    bool is_true_by_default;
    /// Takes a value of the field's type. A boolean needs none.
    scened_status (*set)(scened_scene *scene, scened_id node, const cJSON *value);
} field_row;

extern const field_row field_table[FIELD_COUNT];

/// FIELD_COUNT if no field has that name.
node_field field_named(const char *name);

field_set settable_fields(void);

/// Those and LINK_FIELDS: all that a node keeps besides its transform, its place and its revision.
field_set stored_fields(void);

// ---- Fields as JSON ----------------------------------------------------------------------------

/// Those of `fields` that have no default, or are not at it.
field_set node_fields_not_default(const node_storage *nodes, slot node, field_set fields);

/// Appends `"key":value` for each of `fields`, with commas as needed. The node must exist. Children
/// that the client `seen_by` cannot see are left out.
void node_fields_write(buffer *out, scened_scene *scene, scened_id node, field_set fields,
                       uint64_t seen_by);

/// The bytes that the keys of `fields` take when they are written.
size_t node_fields_key_size(field_set fields);

/// node_fields_write() in two steps, for a reply that must show one moment but is too large to
/// print in one. The first appends a record with the numbers still raw, and gives a size that the
/// printed values will at least have. The second prints a record and returns its end.
size_t node_fields_capture(buffer *records, scened_scene *scene, scened_id node, field_set fields,
                           uint64_t seen_by);
const char *node_fields_print(buffer *out, const char *record, field_set fields);

/// Sets each of the stored fields `given` to its value, which is of its type. The message of a
/// failure names the field, and those before it stay set.
scened_status node_fields_set(scened_scene *scene, scened_id node, field_set given,
                              const cJSON *const values[FIELD_COUNT]);

/// scened_merge_props() without the round trip through text.
scened_status props_merge(scened_scene *scene, scened_id node, const cJSON *object);

/// The value of a key in a part with props, as JSON, or NULL. `props` may be NULL.
const char *props_find(const part *props, const char *key);

// The keys and values of such a part, in the order of the keys.
size_t prop_count(const part *props);
const char *prop_key(const part *props, size_t index);
const char *prop_value(const part *props, size_t index);

// ---- Content -----------------------------------------------------------------------------------

// See base/blobs.h.
typedef struct blob blob;
typedef struct blob_hash blob_hash;
typedef struct blob_store blob_store;

/// The kept file that a node's props refer to, which the node holds. NULL if there is none.
blob *node_content(const node_storage *nodes, slot node);

/// The same, but only if it is the prop `key` that names it.
blob *content_of_prop(const node_storage *nodes, slot node, const char *key);

// Each makes a part for PART_CONTENT, or gives NULL if memory ran out.
part *content_part(blob *file);
part *content_part_copy(const part *original); ///< For another thread's scene.

// What such a part holds. Each takes NULL. A hash has no blob if the server lacks that content.
blob *content_blob(const part *held);
const blob_hash *content_hash(const part *held);

/// Whether it has a blob, and that is of a file which these props refer to.
bool content_fits(const part *held, const part *props);

/// Whether it has a blob whose path is `json`, which is a prop.
bool content_is_of(const part *held, const char *json);

/// Whether it has only a hash, and that still stands for the file which these props refer to.
bool content_is_lost(const part *held, const part *props);

/// Whether both have one hash. False if either is NULL.
bool content_is_same(const part *held, const part *other);

/// Gives a node a share in such a part, or takes its content away.
scened_status content_put(scened_scene *scene, slot node, part *held);

/// The JSON at one key of one of KEYED_FIELDS, or NULL.
const char *node_value_at_key(const node_storage *nodes, slot node, node_field field,
                              const char *key);

// ---- The keys of props -------------------------------------------------------------------------
// A list of keys is a part with sorted texts. The caller releases one that it is given.

/// The keys in which two nodes' props differ, either of which may be NULL. NULL if memory ran out.
part *props_differing_keys(const part *old, const part *now);

/// During a change set: the keys in which a node's props differ from the last one. NULL if that is
/// not known, because the scene's `old_props` had no reader or memory ran out.
part *props_changed_keys(const scened_scene *scene, slot node);

/// The keys that are in either. NULL if memory ran out.
part *prop_keys_unite(part *keys, const part *more);

/// Appends an object with a node's value for each key, or null where it has none.
void props_write_keys(buffer *out, const node_storage *nodes, slot node, const part *keys);

// ---- Old values --------------------------------------------------------------------------------

/// What a field was, to the last bit, for an undo to put back.
typedef struct field_value {
    part *part; ///< For a transform, its matrix.
    local_transform local;
    rotation_detail detail;
} field_value;

// In each, `what` is one stored field, or any of TRANSFORM_FIELDS.

field_value field_keep(const node_storage *nodes, slot node, field_set what);
void field_release(scened_scene *scene, field_set what, field_value *kept);

/// Those of TRANSFORM_FIELDS in which a node differs by any bit from what was kept.
field_set transform_differences(const node_storage *nodes, slot node, const field_value *kept);

/// The whole edit. For behaviors, use behaviors_restore().
scened_status field_restore(scened_scene *scene, slot node, field_set what,
                            const field_value *kept);

#endif
