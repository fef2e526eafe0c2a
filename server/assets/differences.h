// How two nodes differ in what a glTF file can give them. Each may be of an edition or of a scene.
#ifndef SERVER_ASSETS_DIFFERENCES_H
#define SERVER_ASSETS_DIFFERENCES_H

#include "server/scene/image.h"

/// Those that a file gives its nodes, besides props and content.
#define FILE_FIELDS                                                                                \
    (FIELD_BIT(FIELD_NAME) | FIELD_BIT(FIELD_TYPE) | FIELD_BIT(FIELD_VISIBLE) |                    \
     FIELD_BIT(FIELD_BOUNDS) | TRANSFORM_FIELDS)
#define AXES_FIELDS (FIELD_BIT(FIELD_ROTATION) | FIELD_BIT(FIELD_SCALE))

/// Among FILE_FIELDS.
field_set differing_fields(const image_node *a, const image_node *b);

/// Either may be NULL.
static inline bool is_same_text(const char *a, const char *b) {
    return a && b ? strcmp(a, b) == 0 : a == b;
}

/// Whether a prop of a loaded node only says where in its file that is, and so changes from one
/// export to the next though the object does not. `props` are the node's.
bool is_origin_prop(const part *props, const char *key);

/// Those that together say which mesh of which file a node shows. The list ends with NULL.
extern const char *const mesh_props[];

/// Steps through the keys in which two sets of props differ. Set the first two, and zero the rest.
typedef struct prop_difference {
    const part *from, *to;
    size_t from_index, to_index;
    const char *key, *old_value, *new_value; ///< A value is NULL where that side lacks the key.
} prop_difference;

/// False after the last.
bool next_difference(prop_difference *self);

/// Whether the key is an origin prop on each side that has it.
bool is_about_origin(const prop_difference *self);

/// Whether they differ in any props but those.
bool has_other_props(const image_node *a, const image_node *b);

#endif
