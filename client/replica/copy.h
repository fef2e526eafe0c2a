// Inside a replica. Each file calls only those below it.
//
//   replica.c  has its life, and the two calls that change it.
//   frame.c    decodes a frame of either encoding into the same steps.
//   fields.c   keeps a node's fields, and works out cameras from them.
//   motion.c   keeps its poses, blends between them, and says when it is shown.
//   tree.c     keeps the nodes and their links, and works out what they get from their ancestors.
#ifndef CLIENT_REPLICA_COPY_H
#define CLIENT_REPLICA_COPY_H

#include "protocol/json_read.h"
#include "protocol/prediction.h"
#include "protocol/support/blend.h"
#include "protocol/support/buffer.h"
#include "protocol/support/error.h"
#include "protocol/support/id_map.h"
#include "protocol/support/math3d.h"

#include <scened/replica.h>

#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>

/// A place in `nodes`. Slot 0 is a blank that stands for no node.
typedef uint32_t slot;

typedef ARRAY(slot) slot_array;
typedef ARRAY(scened_id) id_array;

/// What binary transforms build on.
typedef struct quantized_pose {
    int64_t steps[3];
    float scale[3];
    uint32_t digits;
    uint8_t rotation_form; ///< The latest that was not ROTATION_SAME.
    bool has_steps;
    pose_trends trends; ///< Only packed frames use them.
} quantized_pose;

typedef struct extra_field {
    char *key, *json;
} extra_field;

/// A NULL text is at its default.
typedef struct node_details {
    char *name, *type, *props;
    char **groups; ///< One block, with the names after the pointers.
    size_t group_count;
    bool has_bounds;
    scened_box bounds;
    ARRAY(extra_field) extras;
} node_details;

typedef struct replica_node {
    scened_id id;   ///< SCENED_NO_NODE in a free slot.
    uint64_t marks; ///< The `turn` in which it was last marked, plus those marks.
    affine pose;    ///< The latest that the server sent, in the stream's space.
    quantized_pose quantized;
    uint32_t track;  ///< One more than its index in `tracks`, or 0 if it is shown at `pose`.
    uint32_t detour; ///< Likewise, for a track in world space that overrules the other.
    uint32_t flips;  ///< One more than its index in `flips`, or 0.
    bool has_pose;
    /// It has gone from the tree, but not yet from the moment shown. `slots` has it under its id
    /// plus SCENED_DEPARTING, and it is in no list of changes.
    bool is_departing;
    bool children_unsorted;
    bool visible, is_visible, is_shown;

    slot parent, first_child, last_child, previous, next;
    uint32_t child_count, depth;
    int16_t layer;
    uint8_t effective_layer, process_mode;
    int64_t order;
    node_details *details; ///< NULL while they are all at their defaults.
} replica_node;

/// Marks lapse when the next turn begins, so nothing has to go back and clear them.
enum node_mark {
    MARK_CHANGED = 1, ///< It is in `added` or `changed`.
    MARK_MOVED = 2,
    MARK_STALE_WORLD = 4,
    MARK_STALE_INHERITANCE = 8,
    TURN_STEP = 16,
};

/// One stretch of motion: the node leaves its earlier pose at `start`, and has `pose` at `end`.
typedef struct waypoint {
    double start, end;
    affine pose;
    uint32_t next; ///< One more than an index in `waypoints`, or 0.
} waypoint;

/// The way ahead of a node that is shown behind its latest pose.
typedef struct track {
    slot node;
    uint32_t first, last; ///< Like `waypoint.next`.
    bool is_detour;
    bool has_blend;  ///< `blend` leads from `from` to the first waypoint.
    bool has_passed; ///< It has passed a waypoint since `shown` was set.
    affine from, shown;
    pose_blend blend;
} track;

enum {
    /// How many changes of visibility can wait for one node. One that blinks faster skips some.
    MAX_FLIPS = 16,
};

/// The times, in order, at which a node's `is_shown` is still to change.
typedef struct flip_list {
    slot node;
    uint32_t count;
    double times[MAX_FLIPS];
} flip_list;

/// A time at which a move starts or ends.
typedef struct stop {
    double time;
    bool is_jump;
} stop;

typedef struct departure {
    slot node;
    double time; ///< From then on, it is no longer shown.
} departure;

typedef struct replica_motion {
    bool is_loading; ///< The frame with `reset` has more parts. All of them make the first picture.
    double server_time; ///< An estimate, which runs on between frames.
    double drift;       ///< What is still to be added to it, a little at a time.
    double playhead;    ///< The moment to show. It never goes back.
    double whole_time;  ///< Of the last whole frame before the latest one's time.
    double span;        ///< How long the latest frame's moves are taken to have lasted.
    ARRAY(track) tracks;
    ARRAY(waypoint) waypoints;
    uint32_t free_waypoint;
    ARRAY(flip_list) flips;
    ARRAY(departure) departures;
    ARRAY(stop) stops;     ///< Only used while a detour is traced.
    bool has_open_detours; ///< Some may end after `whole_time`.
} replica_motion;

/// All that a `reset` forgets.
typedef struct replica_copy {
    scened_replica_state state;
    enum {
        SPACE_UNKNOWN,
        SPACE_WORLD,
        SPACE_LOCAL,
    } space;
    double precision; ///< 0 until a binary frame gives it.

    ARRAY(replica_node) nodes;
    ARRAY(affine) worlds; ///< By slot, in local space only.
    id_map slots;
    slot free_slot; ///< Chained through `next`.
    bool has_draw_order;
    replica_motion motion;
} replica_copy;

/// Where a prediction has a node.
typedef struct displacement {
    scened_id node;
    scened_vec3 position;
    double facing;  ///< Or NaN.
    bool has_ended; ///< The next turn lists its subtree as moved once more.
} displacement;

struct scened_replica {
    scened_replica_options options;
    scened_error error;
    replica_copy copy;
    ARRAY(displacement) displaced;

    // The work of one turn, which is one apply or one advance.
    uint64_t turn;
    slot_array stale_worlds, stale_inheritance, dropped, path;
    id_array added, changed, removed, left, moved, teleported;
    scened_replica_changes changes;

    id_array draw_order, departing;
    buffer prop;
};

#define FAIL_FRAME(replica, ...) FAIL(&(replica)->error, SCENED_PARSE_ERROR, __VA_ARGS__)

static inline replica_node *node_at(const scened_replica *replica, slot at) {
    assert(at < replica->copy.nodes.count);
    return &replica->copy.nodes.items[at];
}

static inline slot slot_of(const scened_replica *replica, scened_id node) {
    return id_map_get(&replica->copy.slots, node);
}

static inline bool has_mark(const scened_replica *replica, const replica_node *node,
                            unsigned mark) {
    return node->marks >= replica->turn && (node->marks & mark);
}

/// Tells whether the mark is new.
static inline bool set_mark(const scened_replica *replica, replica_node *node, unsigned mark) {
    if (node->marks < replica->turn)
        node->marks = replica->turn;
    bool is_new = !(node->marks & mark);
    node->marks |= mark;
    return is_new;
}

/// A node's pose at the moment shown, in the stream's space. A detour overrules it.
static inline const affine *shown_pose(const scened_replica *replica, const replica_node *node) {
    return node->track ? &replica->copy.motion.tracks.items[node->track - 1].shown : &node->pose;
}

static inline const affine *shown_world(const scened_replica *replica, slot at) {
    return replica->copy.space == SPACE_LOCAL ? &replica->copy.worlds.items[at]
                                              : shown_pose(replica, node_at(replica, at));
}

typedef struct frame_heading {
    uint64_t seq, tick;
    double time;
    bool reset, paused, more;
} frame_heading;

// ---- frame.c -----------------------------------------------------------------------------------

/// A message that is not a frame is SCENED_INVALID_ARGUMENT, and is not applied.
scened_status replica_read_frame(scened_replica *replica, const void *frame, size_t size);

// ---- displaced.c -------------------------------------------------------------------------------

/// Shows a node at `position` in the world, or with NULL where frames put it. False if memory ran
/// out.
bool replica_displace(scened_replica *replica, scened_id node, const scened_vec3 *position,
                      double facing);

bool replica_is_displaced(const scened_replica *replica, scened_id node);

/// Lists the subtrees of such nodes as moved.
scened_status replica_note_displaced(scened_replica *replica);

/// shown_world(), with any displacement.
affine replica_drawn_world(const scened_replica *replica, slot at);

// ---- fields.c ----------------------------------------------------------------------------------

scened_status replica_read_fields(scened_replica *replica, slot at, const cJSON *fields);

// ---- motion.c ----------------------------------------------------------------------------------

/// Sets the clock by a frame that is about to be applied.
void replica_hear_time(scened_replica *replica, const frame_heading *heading);

scened_status replica_set_pose(scened_replica *replica, slot at, const affine *pose);

/// Turns the node's move in this frame into a jump.
void replica_make_jump(scened_replica *replica, slot at);

/// In local space, call this before a node gets another parent.
scened_status replica_leave_parent(scened_replica *replica, slot at);

/// Call this once the poses of a part are in. Each part of a frame may move the new parents.
scened_status replica_aim_detours(scened_replica *replica);

/// Makes `is_shown` take the present value of `is_visible` when the clock reaches this frame.
scened_status replica_follow_visibility(scened_replica *replica, slot at);

/// Call this before a node that goes loses its parent. Its slot is yours to free unless it then has
/// `is_departing`.
scened_status replica_depart(scened_replica *replica, slot at);

scened_status replica_play(scened_replica *replica, double seconds);

// ---- tree.c ------------------------------------------------------------------------------------

/// Makes a node with default fields and no parent. Pointers to nodes do not survive it.
scened_status replica_create_node(scened_replica *replica, scened_id node, slot *at);
void replica_free_slot(scened_replica *replica, slot at);

void replica_link(scened_replica *replica, slot at, slot parent, int64_t order);
void replica_unlink(scened_replica *replica, slot at);

void replica_forget(scened_replica *replica);

/// Finds a node that a caller names.
scened_status replica_find(scened_replica *replica, scened_id node, slot *at);

scened_status replica_note_changed(scened_replica *replica, slot at);

/// Its shown pose, or what that is relative to, has changed.
scened_status replica_note_moved(scened_replica *replica, slot at);

/// Its parent, its `visible` or its `layer` has changed.
scened_status replica_note_inheritance(scened_replica *replica, slot at);

/// Updates the subtrees of the noted nodes. It is here that a cycle comes to light.
scened_status replica_settle(scened_replica *replica);

#endif
