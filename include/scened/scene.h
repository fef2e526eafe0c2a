// The scene: a tree of nodes with transforms. It needs no network and no clock.
//
//     scened_scene *scene = scened_scene_create(NULL);
//     scened_id planet, moon;
//     scened_add(scene, SCENED_ROOT, "planet", &planet);
//     scened_add(scene, planet, "moon", &moon);
//     scened_set_position(scene, moon, (scened_vec3){2, 0, 0});
//     scened_rotate_y(scene, planet, 0.5, SCENED_LOCAL);
//
//     scened_vec3 where;
//     scened_get_world_position(scene, moon, &where);
//     scened_scene_destroy(scene);
//
// Errors: a call that fails changes nothing, and scened_scene_error() says why.
// Ownership: the scene copies what it is given. Strings and lists that it hands out are its own,
// and last until the next call that edits the scene unless a function says otherwise.
// Threads: use a scene from one thread at a time. Scenes share nothing.
#ifndef SCENED_SCENE_H
#define SCENED_SCENE_H

#include <scened/types.h>

typedef struct scened_scene scened_scene;

// ---- Scenes ------------------------------------------------------------------------------------

/// Start from scened_default_scene_options(): later versions add fields.
typedef struct scened_scene_options {
    uint32_t max_nodes; ///< Nodes, with the root and detached ones. 4,000,000.
    uint32_t max_depth; ///< Ancestors of a node. 1,024.
    uint32_t max_name;  ///< Bytes in a name, a type or a group. 1,024.
    uint32_t max_props; ///< Bytes of JSON in one node's props, or one behavior's parameters. 1 MiB.
    bool use_simd;      ///< False picks the portable code, which gives the same bits. True.
    double rewind;      ///< Seconds for which bodies are remembered, from 0 to 60. 1.
    scened_log_fn *log; ///< Hears of callbacks that had to be stopped. NULL.
    void *log_data;
} scened_scene_options;

SCENED_API scened_scene_options scened_default_scene_options(void);

/// Makes a scene that holds only the root and knows the behaviors `spin`, `move` and `track`.
/// NULL options mean the defaults. Returns NULL if memory runs out.
SCENED_API scened_scene *scened_scene_create(const scened_scene_options *options);

/// Frees the scene. Behaviors get on_free, but no on_exit_scene. Not for use in a callback.
SCENED_API void scened_scene_destroy(scened_scene *scene);

/// The latest failure of a call on this scene.
SCENED_API const scened_error *scened_scene_error(const scened_scene *scene);

/// The nodes in the scene, with the root and without detached ones.
SCENED_API size_t scened_node_count(const scened_scene *scene);

// ---- Time --------------------------------------------------------------------------------------
// A server makes these calls for its own scene. With a scene of your own, each turn of your loop
// runs the ticks that are due, one process pass, and scened_end_frame(). From a callback or inside
// a batch they give SCENED_CONFLICT.

/// Delivers the waiting input, then runs every on_physics_process. `delta` is in seconds.
SCENED_API scened_status scened_physics_tick(scened_scene *scene, double delta);

/// Runs every on_process. `alpha` is the fraction of a tick that has passed since the last one.
SCENED_API scened_status scened_process(scened_scene *scene, double delta, double alpha);

/// Updates the world transforms under every node that was written, and runs on_world_changed.
SCENED_API scened_status scened_end_frame(scened_scene *scene);

/// The nodes whose world transforms the last frame wrote, each once. New nodes count, and one that
/// was removed later in that frame may. The list lasts until the next scened_end_frame().
SCENED_API const scened_id *scened_moved_nodes(const scened_scene *scene, size_t *count);

/// The number of physics ticks so far. It goes on rising while the scene is paused.
SCENED_API uint64_t scened_tick_count(const scened_scene *scene);

SCENED_API void scened_set_paused(scened_scene *scene, bool paused);
SCENED_API bool scened_is_paused(const scened_scene *scene);

// ---- Batches -----------------------------------------------------------------------------------

/// Starts a group of edits that can be taken back as one. Reads inside it see its edits, and
/// lifecycle callbacks wait for its end. Batches nest, up to 16 deep. Pause and input are no part
/// of a batch. One that a callback leaves open is rolled back.
SCENED_API scened_status scened_begin_batch(scened_scene *scene);

/// Keeps the edits of the innermost batch.
SCENED_API scened_status scened_commit_batch(scened_scene *scene);

/// Takes back the edits of the innermost batch, and the ids that it handed out. Needs no memory.
SCENED_API scened_status scened_rollback_batch(scened_scene *scene);

// ---- The tree ----------------------------------------------------------------------------------

/// As an index among siblings: after all the others. So is any index past the end.
#define SCENED_LAST SIZE_MAX

typedef enum scened_keep {
    SCENED_KEEP_LOCAL, ///< The node moves with its new parent.
    SCENED_KEEP_WORLD, ///< The node stays where it is in the world, sheared if it has to be.
} scened_keep;

/// Adds a node as the last child of `parent`. `name` and `node` may be NULL.
SCENED_API scened_status scened_add(scened_scene *scene, scened_id parent, const char *name,
                                    scened_id *node);

/// Adds a node as child number `index` of `parent`.
SCENED_API scened_status scened_insert(scened_scene *scene, scened_id parent, size_t index,
                                       const char *name, scened_id *node);

/// Destroys a node and its subtree. They can still be read until their on_exit_scene has returned.
SCENED_API scened_status scened_remove(scened_scene *scene, scened_id node);

/// Takes a subtree out of the scene and keeps it alive. scened_reparent() brings it back.
SCENED_API scened_status scened_detach(scened_scene *scene, scened_id node);

/// Makes `node` child number `index` of `parent`.
SCENED_API scened_status scened_reparent(scened_scene *scene, scened_id node, scened_id parent,
                                         size_t index, scened_keep keep);

/// Makes `node` child number `index` of the parent that it has.
SCENED_API scened_status scened_reorder(scened_scene *scene, scened_id node, size_t index);

/// Copies a subtree and makes the copy the last child of `parent`. SCENED_NO_NODE means the
/// original's parent, so the copy of a detached top is detached too. Behaviors start afresh.
SCENED_API scened_status scened_duplicate(scened_scene *scene, scened_id node, scened_id parent,
                                          scened_id *copy);

/// Whether `node` is alive, in the scene or detached.
SCENED_API bool scened_exists(const scened_scene *scene, scened_id node);

// These give SCENED_NO_NODE where there is no such relative, or no such node.
SCENED_API scened_id scened_parent(const scened_scene *scene, scened_id node);
SCENED_API scened_id scened_first_child(const scened_scene *scene, scened_id node);
SCENED_API scened_id scened_next_sibling(const scened_scene *scene, scened_id node);

/// The node after `node` in a depth-first walk of the subtree of `top`, parents first:
///
///     for (scened_id n = top; n; n = scened_next(scene, top, n))
SCENED_API scened_id scened_next(const scened_scene *scene, scened_id top, scened_id node);

/// Like scened_next(), but passes over the descendants of `node`.
SCENED_API scened_id scened_skip(const scened_scene *scene, scened_id top, scened_id node);

// ---- Finding nodes -----------------------------------------------------------------------------

/// A list that you own. Start it as {0}, reuse it freely, and end with scened_id_list_free().
typedef struct scened_id_list {
    scened_id *ids;
    size_t count, capacity;
} scened_id_list;

SCENED_API void scened_id_list_free(scened_id_list *list);

/// A node matches if it meets every field that is set. Start from {0}.
typedef struct scened_query {
    scened_id under; ///< Search its descendants. SCENED_NO_NODE means the root.
    const char *name;
    const char *type;
    const char *group;
    bool detached;    ///< Search the tops of detached subtrees, and ignore `under`.
    uint64_t seen_by; ///< Leave out what is hidden from this client. See scened_set_audience().
    /// A name in any letter case, where `*` stands for any characters and `?` for one.
    const char *match;
    const char *props;         ///< A JSON object of values that it has. Null is for a key it lacks.
    const char *behavior;      ///< The name of one that it has.
    const scened_box *box;     ///< Its world position is in this,
    const scened_vec3 *center; ///< and no further than `radius` from this.
    double radius;
} scened_query;

/// Replaces the contents of `found` with every match, depth first.
SCENED_API scened_status scened_find_all(scened_scene *scene, const scened_query *query,
                                         scened_id_list *found);

/// Gives the first match, or SCENED_NO_NODE and SCENED_OK if there is none.
SCENED_API scened_status scened_find_first(scened_scene *scene, const scened_query *query,
                                           scened_id *found);

/// Finds the one node at a path such as "/planet/moon", or "#42/moon" to start from node 42. Its
/// cost does not grow with siblings.
SCENED_API scened_status scened_find_path(scened_scene *scene, const char *path, scened_id *found);

/// Gives a node's path, which lasts until the next call of this function. It is NULL if the node is
/// detached, or if a name on the way is empty or holds a slash.
SCENED_API scened_status scened_get_path(scened_scene *scene, scened_id node, const char **path);

/// Lists the visible nodes in the order to paint them: by layer, then depth, then tree order.
SCENED_API scened_status scened_draw_order(scened_scene *scene, scened_id_list *order);

// ---- Owners and audiences ----------------------------------------------------------------------
// These take the ids of a server's clients, and are what the server goes by for viewers and
// players.

/// As a client id, stands for one from whom nothing is hidden.
#define SCENED_SEES_ALL 0
#define SCENED_MAX_AUDIENCE 65536

/// A player may send input to the nodes that it owns. 0 is nobody.
SCENED_API scened_status scened_set_owner(scened_scene *scene, scened_id node, uint64_t client);

/// Whether the owner may also move and turn the node.
SCENED_API scened_status scened_set_owner_moves(scened_scene *scene, scened_id node, bool may_move);

/// Hides the node's subtree from all but these clients. NULL hides it from none, and an empty list
/// from all. The root itself is never hidden, only what is under it.
SCENED_API scened_status scened_set_audience(scened_scene *scene, scened_id node,
                                             const uint64_t *clients, size_t count);

/// The node's own audience, in rising order, or NULL. It lasts until the next edit.
SCENED_API const uint64_t *scened_audience(const scened_scene *scene, scened_id node,
                                           size_t *count);

/// Whether the node exists, and no audience on it or above it leaves the client out.
SCENED_API bool scened_can_see(const scened_scene *scene, scened_id node, uint64_t client);

// Each is its namesake for a scene without the nodes that are hidden from `client`.
SCENED_API size_t scened_node_count_seen_by(const scened_scene *scene, uint64_t client);
SCENED_API scened_status scened_find_path_seen_by(scened_scene *scene, const char *path,
                                                  uint64_t client, scened_id *found);
SCENED_API scened_status scened_draw_order_seen_by(scened_scene *scene, uint64_t client,
                                                   scened_id_list *order);

// ---- Node fields -------------------------------------------------------------------------------

typedef struct scened_node_info {
    const char *name;
    const char *type;
    scened_id parent;
    size_t child_count;
    size_t depth; ///< The number of its ancestors.
    bool in_scene;
    bool visible;    ///< Its own flag.
    bool is_visible; ///< It and all its ancestors are visible.
    int layer;       ///< 0 to 255, or SCENED_INHERIT_LAYER.
    int effective_layer;
    scened_process_mode process_mode;
    bool is_processed; ///< Its process callbacks run, as things stand.
    bool has_bounds;
    size_t group_count;
    size_t behavior_count;
    uint64_t owner; ///< A client id, or 0.
    bool owner_moves;
    uint64_t revision; ///< From 1. Clients' commands raise it, and the calls here do not.
} scened_node_info;

SCENED_API scened_status scened_get_info(scened_scene *scene, scened_id node,
                                         scened_node_info *info);

// Names, types and groups are any UTF-8. Names need not be unique.
SCENED_API scened_status scened_set_name(scened_scene *scene, scened_id node, const char *name);
SCENED_API scened_status scened_set_type(scened_scene *scene, scened_id node, const char *type);
SCENED_API scened_status scened_set_visible(scened_scene *scene, scened_id node, bool visible);
SCENED_API scened_status scened_set_layer(scened_scene *scene, scened_id node, int layer);
SCENED_API scened_status scened_set_process_mode(scened_scene *scene, scened_id node,
                                                 scened_process_mode mode);

#define SCENED_MAX_GROUPS 1024

/// Replaces a node's groups. A repeated name counts once.
SCENED_API scened_status scened_set_groups(scened_scene *scene, scened_id node,
                                           const char *const *groups, size_t count);
SCENED_API scened_status scened_join_group(scened_scene *scene, scened_id node, const char *group);
SCENED_API scened_status scened_leave_group(scened_scene *scene, scened_id node, const char *group);
SCENED_API bool scened_in_group(const scened_scene *scene, scened_id node, const char *group);

/// Group number `index` in the order of joining, or NULL past the end.
SCENED_API const char *scened_group_at(const scened_scene *scene, scened_id node, size_t index);

/// Merges a JSON object into a node's props by top-level key. A null deletes its key.
SCENED_API scened_status scened_merge_props(scened_scene *scene, scened_id node, const char *json);

/// Sets one key to a JSON value, such as "3" or "\"red\"". NULL deletes the key.
SCENED_API scened_status scened_set_prop(scened_scene *scene, scened_id node, const char *key,
                                         const char *json);

/// Gives all of a node's props as a JSON object, with its keys sorted.
SCENED_API scened_status scened_get_props(scened_scene *scene, scened_id node, const char **json);

/// Gives one key's value as JSON, or NULL if the node has no such key.
SCENED_API scened_status scened_get_prop(scened_scene *scene, scened_id node, const char *key,
                                         const char **json);

/// Sets the box that a node fills, in its own space. NULL takes it away.
SCENED_API scened_status scened_set_bounds(scened_scene *scene, scened_id node,
                                           const scened_box *bounds);

// Both give SCENED_NOT_FOUND for a node without bounds.
SCENED_API scened_status scened_get_bounds(scened_scene *scene, scened_id node, scened_box *bounds);
SCENED_API scened_status scened_get_world_bounds(scened_scene *scene, scened_id node,
                                                 scened_box *bounds);

/// Picks the node that renderers look through. SCENED_NO_NODE means none.
SCENED_API scened_status scened_set_camera(scened_scene *scene, scened_id node);

/// The active camera. It is SCENED_NO_NODE while that node is not in the scene.
SCENED_API scened_id scened_camera(const scened_scene *scene);

// ---- Transforms --------------------------------------------------------------------------------
// local = translation * rotation * scale, and world = parent's world * local. Positions are kept
// as doubles; scales and the axes of matrices as floats. Reads are never stale.
//
// Setting one of position, rotation and scale leaves the other two alone. A node whose matrix has
// shear keeps it when it is moved or turned, and loses it when its rotation or scale is set.
// An edit in world space gives SCENED_SINGULAR if the parent's matrix cannot be inverted.

typedef enum scened_space {
    SCENED_LOCAL,  ///< Along or about the node's own axes.
    SCENED_PARENT, ///< Along or about its parent's axes.
    SCENED_WORLD,
} scened_space;

SCENED_API scened_status scened_get_position(scened_scene *scene, scened_id node,
                                             scened_vec3 *position);
SCENED_API scened_status scened_set_position(scened_scene *scene, scened_id node,
                                             scened_vec3 position);

/// A rotation is normalised when it is set.
SCENED_API scened_status scened_get_rotation(scened_scene *scene, scened_id node,
                                             scened_quat *rotation);
SCENED_API scened_status scened_set_rotation(scened_scene *scene, scened_id node,
                                             scened_quat rotation);

/// rotation = Rx * Ry * Rz. The angles read back as written until the node is rotated another way.
SCENED_API scened_status scened_get_euler(scened_scene *scene, scened_id node, scened_vec3 *angles);
SCENED_API scened_status scened_set_euler(scened_scene *scene, scened_id node, scened_vec3 angles);

// Each replaces the whole rotation with one about a single axis.
SCENED_API scened_status scened_set_rotation_x(scened_scene *scene, scened_id node, double angle);
SCENED_API scened_status scened_set_rotation_y(scened_scene *scene, scened_id node, double angle);
SCENED_API scened_status scened_set_rotation_z(scened_scene *scene, scened_id node, double angle);

/// Takes only the rotation from `matrix`, whatever its scale and translation.
SCENED_API scened_status scened_set_rotation_from_matrix(scened_scene *scene, scened_id node,
                                                         const scened_mat4 *matrix);

/// Zero and negative scales are allowed.
SCENED_API scened_status scened_get_scale(scened_scene *scene, scened_id node, scened_vec3 *scale);
SCENED_API scened_status scened_set_scale(scened_scene *scene, scened_id node, scened_vec3 scale);

/// Any affine matrix is kept as given. Its scale then reads as the lengths of its axes, with a
/// mirror on x.
SCENED_API scened_status scened_get_matrix(scened_scene *scene, scened_id node,
                                           scened_mat4 *matrix);
SCENED_API scened_status scened_set_matrix(scened_scene *scene, scened_id node,
                                           const scened_mat4 *matrix);

/// A world transform that overflows is clamped, so it is always finite.
SCENED_API scened_status scened_get_world_matrix(scened_scene *scene, scened_id node,
                                                 scened_mat4 *matrix);
SCENED_API scened_status scened_set_world_matrix(scened_scene *scene, scened_id node,
                                                 const scened_mat4 *matrix);

/// A node's place at a past tick.
typedef struct scened_past {
    scened_id parent;
    scened_vec3 position, scale;
    scened_quat rotation;
    scened_mat4 matrix, world;
} scened_past;

/// For a body, a node in the subtree of the behavior `track`, or an ancestor of either. The tick
/// may be fractional. One at which the node is not remembered gives SCENED_INVALID_ARGUMENT.
SCENED_API scened_status scened_get_past(scened_scene *scene, scened_id node, double tick,
                                         scened_past *found);

/// The tick that a client was showing when it sent the input that is being delivered, or else its
/// latest. It is held within the window that docs/past.md states, so a query always accepts it. For
/// a client that has named none, it is the present tick.
SCENED_API double scened_seen_tick(const scened_scene *scene, uint64_t client);

SCENED_API scened_status scened_get_world_position(scened_scene *scene, scened_id node,
                                                   scened_vec3 *position);
SCENED_API scened_status scened_set_world_position(scened_scene *scene, scened_id node,
                                                   scened_vec3 position);

/// The world rotation is the product of the rotations from the root down to the node.
SCENED_API scened_status scened_get_world_rotation(scened_scene *scene, scened_id node,
                                                   scened_quat *rotation);
SCENED_API scened_status scened_set_world_rotation(scened_scene *scene, scened_id node,
                                                   scened_quat rotation);

/// Moves a node by `offset`. In SCENED_LOCAL it follows the node's rotation but not its scale.
SCENED_API scened_status scened_translate(scened_scene *scene, scened_id node, scened_vec3 offset,
                                          scened_space space);

/// Turns a node about its own origin. Turns add up in double precision, so they do not drift.
SCENED_API scened_status scened_rotate(scened_scene *scene, scened_id node, scened_vec3 axis,
                                       double angle, scened_space space);
SCENED_API scened_status scened_rotate_x(scened_scene *scene, scened_id node, double angle,
                                         scened_space space);
SCENED_API scened_status scened_rotate_y(scened_scene *scene, scened_id node, double angle,
                                         scened_space space);
SCENED_API scened_status scened_rotate_z(scened_scene *scene, scened_id node, double angle,
                                         scened_space space);

/// Like scened_rotate(), with the turn given as a quaternion.
SCENED_API scened_status scened_rotate_by(scened_scene *scene, scened_id node, scened_quat turn,
                                          scened_space space);

/// Aims a node's -Z axis, as it lies in the world, at a world point. Its Y axis leans towards `up`.
/// A target at the node's own origin gives no direction, and is SCENED_INVALID_ARGUMENT.
SCENED_API scened_status scened_look_at(scened_scene *scene, scened_id node, scened_vec3 target,
                                        scened_vec3 up);

/// Sets the local positions (x, y, z each) and rotations (x, y, z, w each) of `count` nodes, all or
/// none. Either array may be NULL. This is the fastest way to move many nodes.
SCENED_API scened_status scened_set_poses(scened_scene *scene, size_t count, const scened_id *nodes,
                                          const double *positions, const float *rotations);

/// Tells renderers not to interpolate this frame's move of a node and its descendants.
SCENED_API scened_status scened_mark_teleported(scened_scene *scene, scened_id node);

#endif
