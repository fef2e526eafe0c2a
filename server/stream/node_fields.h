// A node's fields by name and as JSON, for replies and frames alike.
#ifndef SERVER_STREAM_NODE_FIELDS_H
#define SERVER_STREAM_NODE_FIELDS_H

#include "protocol/support/buffer.h"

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
    FIELD_REVISION,
    FIELD_ERRORS,
    FIELD_COUNT,
} node_field;

/// A set of fields, one FIELD_BIT() each.
typedef uint32_t field_set;

#define FIELD_BIT(field) ((field_set)1 << (field))
#define ALL_FIELDS (FIELD_BIT(FIELD_COUNT) - 1)

/// As the protocol spells them.
extern const char *const node_field_names[FIELD_COUNT];

/// In the order of scened_process_mode, and ending with NULL.
extern const char *const process_mode_names[];

/// Appends `"key":value` for each of `fields`, with commas as needed. The node must exist.
void node_fields_write(buffer *out, scened_scene *scene, scened_id node, field_set fields);

/// The same, without the children that are hidden from `onlooker`.
void node_fields_write_for(buffer *out, scened_scene *scene, scened_id node, field_set fields,
                           uint64_t onlooker);

/// The bytes that the keys of `fields` take when they are written.
size_t node_fields_key_size(field_set fields);

/// node_fields_write() in two steps, for a reply that must show one moment but is too large to
/// print in one. The first appends a record with the numbers still raw, and gives a size that the
/// printed values will at least have. The second prints a record and returns its end.
size_t node_fields_capture(buffer *records, scened_scene *scene, scened_id node, field_set fields,
                           uint64_t onlooker);
const char *node_fields_print(buffer *out, const char *record, field_set fields);

#endif
