// Subtrees outside any scene: what a file describes, or what an export shows.
//
// Its nodes are written and read with the scene's own functions, one at a time, at its desk: a
// scene of one node, SCENED_ROOT. So a file is held to the same rules as a command.
#ifndef SERVER_SCENE_BLUEPRINT_H
#define SERVER_SCENE_BLUEPRINT_H

#include "protocol/support/buffer.h"
#include "server/scene/parts.h"

#include <scened/scene.h>

typedef struct blueprint_node {
    local_transform local;
    rotation_detail detail;
    scened_id id;   ///< The one that it had, or that a graft has given it.
    uint32_t depth; ///< Below its top. The first node is one, and most have no other.
    /// Here PART_BEHAVIORS is texts: each name, then its parameters.
    part *parts[PART_KINDS];
} blueprint_node;

/// Starts as {0}. Any one thread may use it. But a captured one shares its parts with the scene,
/// so only that scene's thread may free it.
typedef struct blueprint {
    ARRAY(blueprint_node) nodes; ///< Depth first.
    uint32_t height;
    scened_id next_id; ///< Unless it is 0, the nodes ask to keep their ids, which are all lower.
    scened_scene_options limits;
    scened_scene *desk;
    bool is_showing; ///< The desk only borrows its parts.
} blueprint;

/// Sets up the desk, with the limits in `options`.
scened_status blueprint_open(blueprint *self, const scened_scene_options *options,
                             scened_error *error);

/// Frees for well under a millisecond. True once all is freed.
bool blueprint_free_some(blueprint *self);

/// Moves the node on the desk to the end of the list, and leaves a plain one there. `depth` is at
/// most one more than the last node's. `behaviors` holds `count` texts: names and their parameters.
scened_status blueprint_add(blueprint *self, uint32_t depth, const char *const *behaviors,
                            size_t count, scened_error *error);

/// The nodes in the subtree of `top`, which must exist.
size_t blueprint_measure(const scened_scene *scene, scened_id top);

/// Has memory ready for `count` nodes. That is most of the cost of a capture, and needs no scene.
scened_status blueprint_prepare(blueprint *self, size_t count, scened_error *error);

/// Appends the subtree of `top`, which must exist. It copies no text.
scened_status blueprint_capture(blueprint *self, const scened_scene *scene, scened_id top,
                                scened_error *error);

typedef enum transform_form {
    FORM_QUATERNION,
    FORM_EULER,
    FORM_MATRIX,
} transform_form;

/// Puts a node on the desk, to be read only. Gives the form in which its transform was written.
transform_form blueprint_show(blueprint *self, size_t index);

/// The axes of the node on the desk, not rounded to floats.
basis blueprint_axes(const blueprint *self);

#endif
