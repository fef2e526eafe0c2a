// A renderer's copy of a scene, kept up to date by frames. It reads JSON and binary frames in world
// and in local space, and knows no socket and no clock.
//
//     scened_replica_apply(replica, event->data, event->size); // each frame, from scened/client.h
//
//     size_t count;
//     const scened_id *nodes;
//     scened_replica_draw_order(replica, &nodes, &count);
//     for (size_t i = 0; i < count; i++) {
//         scened_mat4 world;
//         scened_replica_get_world_matrix(replica, nodes[i], &world);
//         draw(nodes[i], &world);
//     }
//
// Errors: a node that the replica does not have is SCENED_NOT_FOUND, and scened_replica_error()
// says why a call failed.
// Ownership: the strings and lists that it hands out are its own, and last until the next
// scened_replica_apply() unless a function says otherwise.
// Threads: use a replica from one thread at a time, even to read. Replicas share nothing.
#ifndef SCENED_REPLICA_H
#define SCENED_REPLICA_H

#include <scened/types.h>

typedef struct scened_replica scened_replica;

// ---- Replicas ----------------------------------------------------------------------------------

/// Start from scened_default_replica_options(): later versions add fields.
typedef struct scened_replica_options {
    /// How many seconds behind the server to show motion, up to 10: see scened_replica_advance().
    /// Twice the time between frames is a good choice. 0, which shows each frame as it comes.
    double delay;
    uint32_t max_nodes; ///< A frame that needs more is SCENED_LIMIT. 16,000,000.
} scened_replica_options;

SCENED_API scened_replica_options scened_default_replica_options(void);

/// Makes a replica with no nodes. NULL options mean the defaults.
SCENED_API scened_status scened_replica_create(const scened_replica_options *options,
                                               scened_replica **replica, scened_error *error);

/// `replica` may be NULL.
SCENED_API void scened_replica_destroy(scened_replica *replica);

/// The latest failure of a call on this replica.
SCENED_API const scened_error *scened_replica_error(const scened_replica *replica);

// ---- Frames ------------------------------------------------------------------------------------

/// Applies one frame: a line of JSON, or a binary or packed frame from its first byte.
///
/// A frame that is cut, corrupt or at odds with the copy is SCENED_PARSE_ERROR. Later frames would
/// build on it, so the replica then empties itself, and gives SCENED_CONFLICT until a frame has
/// `reset`: subscribe again. A reply or another event is SCENED_INVALID_ARGUMENT, and does no harm.
SCENED_API scened_status scened_replica_apply(scened_replica *replica, const void *frame,
                                              size_t size);

/// With a `delay`, call this once for each picture, with the seconds since the last call. It moves
/// every node to where it was `delay` seconds ago, between the two frames around that moment, and
/// keeps in step with the server's clock by itself. It never guesses beyond the latest frame.
///
/// Rotations take the short way round, and a teleported node jumps. Nodes come, go and change
/// their fields as soon as a frame says so, but `is_shown`, the draw order and
/// scened_replica_departing() keep to the moment shown.
SCENED_API scened_status scened_replica_advance(scened_replica *replica, double seconds);

typedef struct scened_replica_state {
    uint64_t seq, tick; ///< Of the latest frame.
    double time;        ///< Of the latest frame, in seconds.
    double shown_time;  ///< The moment that the transforms show. Without a delay, `time`.
    bool paused;
    bool is_whole;    ///< False before the first frame, and between the parts of a split one.
    scened_id camera; ///< The active camera, or SCENED_NO_NODE.
    size_t node_count;
} scened_replica_state;

/// The result stays current, and lasts as long as the replica.
SCENED_API const scened_replica_state *scened_replica_get_state(const scened_replica *replica);

/// `shown_time` as a tick, which may be fractional.
SCENED_API double scened_replica_shown_tick(const scened_replica *replica);

typedef struct scened_id_span {
    const scened_id *ids;
    size_t count;
} scened_id_span;

/// For a renderer that keeps objects of its own. Deal with the fields in this order.
typedef struct scened_replica_changes {
    bool reset;                ///< Every node that was there before has gone, and is in no list.
    scened_id_span added;      ///< Parents first.
    scened_id_span changed;    ///< In a field, an inherited one, `is_shown`, parent or order.
    scened_id_span removed;    ///< Destroyed or detached, descendants included.
    scened_id_span left;       ///< Still in the scene, but outside the subscription's filter.
    scened_id_span moved;      ///< Their world matrices were written. Added nodes count.
    scened_id_span teleported; ///< As the frame lists them.
} scened_replica_changes;

/// What the latest scened_replica_apply() or scened_replica_advance() did. The lists last until the
/// next call of either.
SCENED_API const scened_replica_changes *scened_replica_get_changes(const scened_replica *replica);

// ---- The tree ----------------------------------------------------------------------------------

SCENED_API bool scened_replica_has(const scened_replica *replica, scened_id node);

// These give SCENED_NO_NODE where there is no such relative, or no such node.
SCENED_API scened_id scened_replica_parent(const scened_replica *replica, scened_id node);
SCENED_API scened_id scened_replica_first_child(scened_replica *replica, scened_id node);
SCENED_API scened_id scened_replica_next_sibling(scened_replica *replica, scened_id node);

/// The node after `node` in a depth-first walk of the subtree of `top`, parents first:
///
///     for (scened_id n = top; n; n = scened_replica_next(replica, top, n))
SCENED_API scened_id scened_replica_next(scened_replica *replica, scened_id top, scened_id node);

/// Like scened_replica_next(), but passes over the descendants of `node`.
SCENED_API scened_id scened_replica_skip(scened_replica *replica, scened_id top, scened_id node);

/// Lists the nodes with `is_shown` in the order to paint them: by layer, then depth, then tree
/// order. Ask after each scened_replica_advance(). The list is kept for as long as nodes only move.
SCENED_API scened_status scened_replica_draw_order(scened_replica *replica, const scened_id **nodes,
                                                   size_t *count);

/// The bit that sets the ids of scened_replica_departing() apart, since a node may be back already.
#define SCENED_DEPARTING ((scened_id)1 << 63)

/// With a delay, lists the nodes that have been removed or have left, but were there at
/// `shown_time`. Ask after each scened_replica_advance(), and draw them too. Their ids have
/// SCENED_DEPARTING, and give their fields and transforms. They have no relatives, and are in no
/// list of changes. The list is in no order, and lasts until the next call of this function.
SCENED_API scened_status scened_replica_departing(scened_replica *replica, const scened_id **nodes,
                                                  size_t *count);

// ---- Node fields -------------------------------------------------------------------------------

typedef struct scened_replica_info {
    const char *name;
    const char *type;
    scened_id parent;
    int64_t order;      ///< Siblings sort by it. It means nothing else.
    size_t child_count; ///< Of the children that the replica has.
    size_t depth;       ///< The number of its ancestors.
    bool visible;       ///< Its own flag.
    bool is_visible;    ///< It and all its ancestors are visible.
    int layer;          ///< 0 to 255, or SCENED_INHERIT_LAYER.
    int effective_layer;
    scened_process_mode process_mode;
    bool has_bounds;
    const char *const *groups;
    size_t group_count;
    const char *props; ///< A JSON object.
    /// Whether to draw it: `is_visible` as it was at `shown_time`. With a delay, it is false for a
    /// new node until that time reaches the frame that added it.
    bool is_shown;
} scened_replica_info;

SCENED_API scened_status scened_replica_get_info(scened_replica *replica, scened_id node,
                                                 scened_replica_info *info);

/// Gives one key of a node's props as JSON, or NULL if it has no such key. The text lasts until the
/// next call of this function.
SCENED_API scened_status scened_replica_get_prop(scened_replica *replica, scened_id node,
                                                 const char *key, const char **json);

/// Gives "content", or a field that was asked for in the `fields` of `subscribe`, as JSON.
/// It is NULL if no frame has carried that field for this node.
SCENED_API scened_status scened_replica_get_field(scened_replica *replica, scened_id node,
                                                  const char *field, const char **json);

// ---- Transforms --------------------------------------------------------------------------------

SCENED_API scened_status scened_replica_get_world_matrix(scened_replica *replica, scened_id node,
                                                         scened_mat4 *matrix);

// Both give SCENED_NOT_FOUND for a node without bounds.
SCENED_API scened_status scened_replica_get_bounds(scened_replica *replica, scened_id node,
                                                   scened_box *bounds);
SCENED_API scened_status scened_replica_get_world_bounds(scened_replica *replica, scened_id node,
                                                         scened_box *bounds);

// ---- Cameras -----------------------------------------------------------------------------------
// `camera` is any node, or SCENED_NO_NODE for the active camera.

/// Gives the inverse of the camera's world matrix, or SCENED_SINGULAR if it has none.
SCENED_API scened_status scened_replica_get_view(scened_replica *replica, scened_id camera,
                                                 scened_mat4 *view);

/// The depths that a projection gives to the near and the far plane.
typedef enum scened_depth_range {
    SCENED_DEPTH_MINUS_ONE_TO_ONE, ///< OpenGL and WebGL.
    SCENED_DEPTH_ZERO_TO_ONE,      ///< Vulkan, Direct3D, Metal and WebGPU.
    SCENED_DEPTH_REVERSED,         ///< 1 to 0, which gets the most from a float depth buffer.
} scened_depth_range;

/// Builds a projection, with Y up, from the camera's props: `near` (0.1), `far` (2,000), and either
/// `fov` (vertical, in radians; 50 degrees) or `"projection":"orthographic"` and `height` (2).
/// A perspective camera from glTF, which has `gltfNode`, has no far plane unless it has `far`.
/// `aspect` is width over height. Values that make no projection are SCENED_INVALID_ARGUMENT.
SCENED_API scened_status scened_replica_get_projection(scened_replica *replica, scened_id camera,
                                                       double aspect, scened_depth_range range,
                                                       scened_mat4 *projection);

#endif
