// What the engine's files share.
//
//   tree.c      finds the bodies that are near a box.
//   bodies.c    keeps the bodies, and the pairs of those that are near each other.
//   contacts.c  finds the points where the bodies of a pair touch.
//   solver.c    finds velocities that keep those points apart.
//   impacts.c   takes fast bodies through a step, one impact at a time.
//   step.c      runs them in that order, for each island of bodies that touch.
#ifndef SERVER_PHYSICS_ENGINE_STATE_H
#define SERVER_PHYSICS_ENGINE_STATE_H

#include "server/physics/engine/engine.h"

#include <assert.h>

// ---- tree.c ------------------------------------------------------------------------------------

/// The index of a node. 0 means none.
typedef uint32_t tree_index;

typedef struct tree_node {
    scened_box box;
    tree_index children[2];
    tree_index parent; ///< Or the next free node.
    uint32_t height;   ///< 0 for a leaf.
    void *item;
} tree_node;

/// Starts as {0}. Free `nodes.items` when done.
typedef struct box_tree {
    ARRAY(tree_node) nodes;
    tree_index root, first_free;
} box_tree;

/// Gives the new leaf, or 0 if memory ran out.
tree_index box_tree_insert(box_tree *tree, scened_box box, void *item);
void box_tree_remove(box_tree *tree, tree_index leaf);
void box_tree_move(box_tree *tree, tree_index leaf, scened_box box);

static inline const scened_box *tree_box(const box_tree *tree, tree_index leaf) {
    return &tree->nodes.items[leaf].box;
}

enum {
    TREE_MAX_HEIGHT = 128,
};

/// A walk through the leaves that meet a box, and a path if there is one. The tree must not change
/// in the course of it.
typedef struct tree_search {
    const box_tree *tree;
    scened_box box;
    const box_path *path;
    uint32_t depth;
    tree_index pending[TREE_MAX_HEIGHT];
} tree_search;

void tree_search_start(tree_search *search, const box_tree *tree, scened_box box,
                       const box_path *path);

/// The item of the next leaf, or NULL.
void *tree_search_next(tree_search *search);

// ---- Bodies, pairs and islands -----------------------------------------------------------------

#define SLOWEST_BOUNCE 0.5

enum {
    MAX_SUPPORTS = 3,
};

typedef struct body_pair body_pair;
typedef ARRAY(body_pair *) pair_list;
typedef ARRAY(engine_body *) body_list;

/// A body as the solver sees it. What the solver cannot move has no inverse mass or inertia.
typedef struct solver_body {
    rigid_motion velocity;
    rigid_motion start;       ///< The velocity before any contact.
    scened_vec3 inverse_mass; ///< Along each world axis.
    basis inverse_inertia;    ///< In the world.
    uint32_t first_anchor;    ///< 1 more than the index of a link that it must give way to, or 0.
    bool is_queued;
} solver_body;

/// The first thing that a body would hit in the rest of the step.
typedef struct next_impact {
    double time;
    body_pair *pair;
    uint32_t other_impacts; ///< If the other body has had more by then, this one is out of date.
    uint32_t place;         ///< In the queue, from 1, or 0.
} next_impact;

struct engine_body {
    scened_id node;
    uint64_t serial;
    engine_traits traits;
    const shape *shape;
    rigid_pose pose;
    scened_box bounds;   ///< Between steps. For a driven body, around all of its way.
    rigid_motion motion; ///< Its velocity, or what engine_drive() said.

    // In the course of a step.
    double time;         ///< When it had that `pose`.
    rigid_motion travel; ///< How the pose changes. It also undoes overlaps, and is 0 once halted.
    rigid_pose goal;     ///< Where a kinematic body ends.
    double depth;        ///< Of its deepest contact.
    uint32_t impacts;    ///< In this step so far.
    uint32_t tangles;    ///< How many of the bodies that it is deep inside push it in this step.
    next_impact next;
    solver_body solving;
    uint64_t island; ///< The last one that it was in.
    bool is_piled;   ///< It lies among other dynamic bodies, or is rattling between them.
    bool needs_sweep, is_driven, has_moved;

    tree_index leaf;
    pair_list pairs;
    uint32_t active_place; ///< In the engine's list, from 1, or 0.
    uint64_t search;       ///< The last search for pairs that knew of it already.
    bool may_have_parted;  ///< Its leaf has moved since it last dropped pairs.
    bool needs_pairs;      ///< Its leaf has moved.
    bool stays_active;     ///< For one more step.

    bool is_asleep, is_frozen, lies_on_character;
    double rest_time;     ///< For which it has been slow.
    double stay_time;     ///< For which it has hardly left its place.
    rigid_pose stay_pose; ///< Where it was that long ago.
    /// The normals of the faces that it last lay against, the most loaded first.
    scened_vec3 supports[MAX_SUPPORTS];
    uint32_t support_count;
};

typedef struct contact_point {
    scened_vec3 normal; ///< Away from `b`.
    scened_vec3 offset; ///< From the centre of `a` to the point on `b`.
    double gap;
    double impulse; ///< From the last step, which the next one starts with.
    scened_vec3 friction;
    const engine_body *face_of; ///< Whose face gives the normal, or NULL for an edge or a curve.
} contact_point;

typedef ARRAY(contact_point) point_list;

/// Two bodies that can meet, and whose leaves overlap.
struct body_pair {
    engine_contact report;
    engine_body *a, *b; ///< `b` is the mesh, or else the larger.
    uint32_t place, place_in_a, place_in_b;
    point_list points;
    rigid_pose poses[2]; ///< Of `a` and `b`, when the points were last right.
    double drift;        ///< How far they have moved since the points were found.
    uint64_t step;       ///< The last one that found its points.
    uint64_t island;     ///< The last one that it was in.
    uint32_t link;       ///< Its index in that island.
    bool is_tangled;     ///< Both are dynamic, and were put deep into each other or into a heap.
    bool was_crossed;    ///< It has an area, which the other body went through in this step.
};

/// Dynamic bodies that are solved together, with the pairs that hold them.
typedef struct island {
    uint64_t id;
    body_list bodies; ///< It has room for all.
    pair_list pairs;
} island;

typedef struct solver_link solver_link;
typedef struct solver_point solver_point;

struct engine {
    scened_vec3 gravity;
    box_tree tree;
    size_t body_count, area_count;
    pair_list pairs;
    /// Bodies that are awake, or were put somewhere since the last step. It has room for all.
    body_list active;
    bool has_lost_body;
    uint64_t searches, last_serial;

    // In the course of a step.
    uint64_t step;
    double delta;
    bool lacked_memory;
    island island;
    body_list impact_queue; ///< A heap by time. It has room for all.
    point_list candidates;
    ARRAY(solver_link) links;
    ARRAY(solver_point) points;
    body_list anchored;
};

static inline bool has_kind(const engine_body *body, scened_body_kind kind) {
    return body->traits.kind == kind;
}

/// Whether contacts can move it.
static inline bool is_movable(const engine_body *body) {
    return has_kind(body, SCENED_BODY_DYNAMIC) && !body->is_frozen;
}

static inline bool is_simulated(const engine_body *body) {
    return is_movable(body) && !body->is_asleep;
}

static inline engine_body *other_of(const body_pair *pair, const engine_body *body) {
    assert(pair->a == body || pair->b == body);
    return pair->a == body ? pair->b : pair->a;
}

static inline rigid_motion velocity_of(const engine_body *body) {
    return is_movable(body) ? body->motion : body->travel;
}

/// The body as it is at a time in the step, and as it goes on from there.
static inline moving_shape moving_from(const engine_body *body, double time) {
    return (moving_shape){body->shape, pose_after(body->pose, &body->travel, time - body->time),
                          body->travel};
}

/// How far any point of the body's surface goes.
static inline double run_of(const engine_body *body, const rigid_motion *motion, double duration) {
    return duration *
           (vec3_length(motion->linear) + vec3_length(motion->angular) * body->shape->core_radius);
}

/// Two bodies have contact points from when they are as near as their margins together.
static inline double margin_of(const engine_body *body) {
    return min_of(PARTING_GAP, shape_outer_radius(body->shape)) / 2;
}

/// The inner radius of the thinner dynamic body. Overlaps are measured against it.
static inline double thickness_of(const body_pair *pair) {
    return min_of(has_kind(pair->a, SCENED_BODY_DYNAMIC) ? pair->a->shape->inner_radius : INFINITY,
                  has_kind(pair->b, SCENED_BODY_DYNAMIC) ? pair->b->shape->inner_radius : INFINITY);
}

static inline double restitution_of(const body_pair *pair) {
    return max_of(pair->a->traits.restitution, pair->b->traits.restitution);
}

/// The overlap that counts as touching, and not as a collision.
static inline double tolerance_of(const body_pair *pair) {
    return min_of(0.002, thickness_of(pair) / 10);
}

// ---- bodies.c ----------------------------------------------------------------------------------

void activate_body(engine *self, engine_body *body);
void deactivate_body(engine *self, engine_body *body);
void wake_body(engine *self, engine_body *body);

/// Makes the body's leaf hold a box.
void cover_box(engine *self, engine_body *body, scened_box box);

/// Pairs a body whose leaf has moved with all that it now overlaps. False if memory ran out.
bool find_pairs(engine *self, engine_body *body);
void drop_parted_pairs(engine *self, engine_body *body);

/// With the axes that are locked taken out.
basis inverse_inertia_of(const engine_body *body);

// ---- contacts.c --------------------------------------------------------------------------------

/// Renews a pair's points and its report for a time in the step. False if memory ran out.
bool find_contacts(engine *self, body_pair *pair, double time, bool is_impact);

/// The same for the start of the step, unless it has been done or the pair has an area.
bool renew_contacts(engine *self, body_pair *pair);

/// Notes the faces that a body lies against, once its contacts are solved.
void find_supports(engine_body *body, uint64_t island_id);

/// The same as find_contacts() for a pair with an area, which has no points.
void report_overlap(body_pair *pair, const moving_shape *a, const moving_shape *b);

// ---- solver.c ----------------------------------------------------------------------------------

/// Sets the `motion` and `travel` of the engine's island, whose bodies are at `time`. False if
/// memory ran out, and then it changes neither.
bool solve_island(engine *self, double time, bool is_impact);

// ---- impacts.c ---------------------------------------------------------------------------------

/// After this many impacts in a step, a body stops turning for the rest of it.
enum {
    MAX_TURNING_IMPACTS = 8,
};

/// Takes every active body to the end of the step.
void advance_bodies(engine *self);

/// Notes the areas on the way by which a character has come to its place.
void cross_areas_on_foot(engine_body *character, double delta);

// ---- step.c ------------------------------------------------------------------------------------

void begin_island(engine *self);
void add_to_island(engine *self, engine_body *body);

/// Adds the pair if it has points. False if memory ran out.
bool link_in_island(engine *self, body_pair *pair);

#endif
