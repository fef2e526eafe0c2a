// The physics engine, behind a C interface. It knows shapes and poses, and nothing of the scene.
//
// It trusts its callers: every number must be finite and within the limits of ranges.h.
#ifndef SERVER_PHYSICS_ENGINE_H
#define SERVER_PHYSICS_ENGINE_H

#include <scened/physics.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct engine engine;
typedef struct engine_body engine_body;
typedef struct engine_shape engine_shape;
typedef struct engine_mesh engine_mesh;

typedef struct rigid_pose {
    scened_vec3 position;
    scened_quat rotation;
} rigid_pose;

typedef struct rigid_motion {
    scened_vec3 linear, angular;
} rigid_motion;

// ---- Shapes ------------------------------------------------------------------------------------
// Those that make something give NULL if memory ran out. What uses a mesh or a shape keeps it
// alive, so either can be released at any time.

/// Copies and indexes at least one triangle. Any thread may call it.
engine_mesh *engine_mesh_create(const float *positions, size_t vertex_count,
                                const uint32_t *indices, size_t triangle_count);
void engine_mesh_release(engine_mesh *mesh);
scened_box engine_mesh_bounds(const engine_mesh *mesh);

/// A mesh as part of a shape.
typedef struct engine_piece {
    const engine_mesh *mesh;
    rigid_pose pose;
    scened_vec3 scale;
} engine_piece;

engine_shape *engine_box(scened_vec3 size);
engine_shape *engine_sphere(double radius);
engine_shape *engine_capsule(double radius, double height);
engine_shape *engine_triangles(const engine_piece *pieces, size_t count);

/// The shape's own origin is its centre of mass, which is at `centre` among the pieces. Gives NULL
/// and sets `is_flat` for pieces that enclose no volume.
engine_shape *engine_hull(const engine_piece *pieces, size_t count, scened_vec3 *centre,
                          bool *is_flat);

void engine_shape_release(engine_shape *shape);
scened_box engine_shape_bounds(const engine_shape *shape);

// ---- Bodies ------------------------------------------------------------------------------------

typedef struct engine_traits {
    scened_body_kind kind;
    uint32_t layers, mask;
    double mass, friction, restitution;
    double linear_damping, angular_damping, gravity_scale;
    scened_vec3 linear_freedom, angular_freedom; ///< 1 for each world axis that is free, else 0.
    bool can_sleep;
} engine_traits;

engine *engine_create(void);
void engine_destroy(engine *self);

// The engine cannot recover from a lack of memory, so ask these first.
bool engine_can_add(engine *self); ///< One body, and a shape for it.
bool engine_can_step(engine *self);

/// Gives whether it changed, which wakes every body.
bool engine_set_gravity(engine *self, scened_vec3 gravity);

engine_body *engine_add(engine *self, scened_id node, const engine_traits *traits,
                        const engine_shape *shape, rigid_pose pose);
void engine_remove(engine *self, engine_body *body);

/// Puts a body somewhere else at once, and wakes what it leaves and what it meets.
void engine_place(engine *self, engine_body *body, rigid_pose pose);
rigid_pose engine_pose(const engine_body *body);

/// A kinematic body has its motion for one step, in which it drags along what touches it.
void engine_set_motion(engine *self, engine_body *body, rigid_motion motion);
rigid_motion engine_motion(const engine_body *body);

// These four are for dynamic bodies.

/// `linear` acts at the centre of mass.
void engine_push(engine *self, engine_body *body, scened_vec3 linear, scened_vec3 angular);

/// A frozen body stands in the way like a static one, and keeps its motion for later.
void engine_freeze(engine *self, engine_body *body, bool is_frozen);
void engine_put_to_sleep(engine_body *body);
bool engine_is_sleeping(const engine_body *body);

// ---- Stepping ----------------------------------------------------------------------------------

/// Where one body is nearest to another.
typedef struct engine_contact {
    scened_id node, other;
    scened_vec3 point;  ///< On `other`.
    scened_vec3 normal; ///< Away from `other`.
    double gap;         ///< Negative where they overlap.
    double speed;       ///< At which they were closing in.
    bool is_area;       ///< One of them is.
} engine_contact;

/// The calls must leave the engine alone.
typedef struct engine_listener {
    /// For pairs that touch or nearly do, maybe several times. Characters are paired only with
    /// dynamic bodies and areas.
    void (*on_contact)(void *owner, const engine_contact *contact);
    /// For each dynamic body that was awake.
    void (*on_move)(void *owner, scened_id node);
    void *owner;
} engine_listener;

/// Whether a step would change nothing.
bool engine_is_still(const engine *self);
void engine_step(engine *self, double delta, const engine_listener *listener);

// ---- Queries -----------------------------------------------------------------------------------

/// Asks the ray's filter, and ignores its `exclude`.
scened_hit engine_raycast(engine *self, const scened_ray *ray);

/// The same for one body.
scened_hit engine_raycast_body(const engine_body *body, scened_vec3 from, scened_vec3 to);

/// How many bodies have `point` inside their bounding boxes.
size_t engine_count_around(engine *self, scened_vec3 point);

/// Calls `visit` for each convex body and each triangle that would stop the convex `body` and that
/// lies near its way, if it went from `from` by `motion`. Each contact is as seen from `from`.
void engine_probe(engine *self, const engine_body *body, scened_vec3 from, scened_vec3 motion,
                  double reach, void (*visit)(void *owner, const engine_contact *contact),
                  void *owner);

#ifdef __cplusplus
}
#endif

#endif
