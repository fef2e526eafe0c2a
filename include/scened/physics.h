// Rigid bodies: what the behavior `body` adds to a node. docs/physics.md lists its parameters.
//
//     scened_attach_behavior(scene, floor, "body",
//                            "{\"kind\":\"static\",\"shape\":{\"box\":[20,1,20]}}");
//     scened_attach_behavior(scene, ball, "body", "{\"shape\":{\"sphere\":0.5},\"mass\":2}");
//     scened_apply_impulse(scene, ball, (scened_vec3){0, 10, 0}, NULL);
//
// Bodies move once in each physics tick, after every on_physics_process. The contact and area
// callbacks of <scened/behavior.h> run after that. All vectors are in world space, in metres,
// seconds and kilograms.
//
// These calls are in the server library. A node without a body gives SCENED_NOT_FOUND, and a body
// of the wrong kind SCENED_INVALID_ARGUMENT. A rollback does not take back what they do to a body.
// In a build without physics, all of them give SCENED_NOT_FOUND and say so.
#ifndef SCENED_PHYSICS_H
#define SCENED_PHYSICS_H

#include <scened/scene.h>

/// Teaches a scene of your own the behaviors `body` and `physics`. A server's scene knows them
/// already, and only there can shapes come from files.
SCENED_API scened_status scened_enable_physics(scened_scene *scene);

/// Setting it gives the root the behavior `physics`, so it is stored like any other edit.
SCENED_API scened_status scened_set_gravity(scened_scene *scene, scened_vec3 gravity);
SCENED_API scened_status scened_get_gravity(scened_scene *scene, scened_vec3 *gravity);

// ---- Bodies ------------------------------------------------------------------------------------

typedef enum scened_body_kind {
    SCENED_BODY_STATIC,    ///< Stays where its node is.
    SCENED_BODY_KINEMATIC, ///< Follows its node, and pushes or carries what it meets on the way.
    SCENED_BODY_DYNAMIC,   ///< Falls, bounces and tumbles, and moves its node.
    SCENED_BODY_CHARACTER, ///< Walks and jumps, and moves its node without turning it.
    SCENED_BODY_AREA,      ///< Stops nothing, and notices what is inside it.
} scened_body_kind;

/// The kind as the parameter spells it, such as "dynamic".
SCENED_API const char *scened_body_kind_name(scened_body_kind kind);

typedef struct scened_body_info {
    scened_body_kind kind;
    bool is_active;      ///< It is in the scene, has its shape, and has no problem.
    const char *problem; ///< Why it cannot take part, or NULL. It lasts until the next call.
    bool is_sleeping;    ///< It has come to rest, and costs nothing until it is disturbed.
    scened_vec3 velocity;
    scened_vec3 angular_velocity; ///< Its axis, times radians a second.

    // Characters only, as of the last tick.
    bool is_grounded; ///< It stands on something that is within its slope limit.
    scened_id ground; ///< That body's node, or SCENED_NO_NODE.
    scened_vec3 ground_normal;
} scened_body_info;

SCENED_API scened_status scened_get_body(scened_scene *scene, scened_id node,
                                         scened_body_info *info);

/// Replaces the contents of `found` with the nodes whose bodies touched this one in the last tick,
/// or were inside it, or held it in their area. They come in order of id.
SCENED_API scened_status scened_get_touching(scened_scene *scene, scened_id node,
                                             scened_id_list *found);

/// For a dynamic body or a character. A character keeps it while it is in the air, on top of its
/// walk, and soon loses it on the ground.
SCENED_API scened_status scened_set_velocity(scened_scene *scene, scened_id node,
                                             scened_vec3 velocity);

/// For a dynamic body.
SCENED_API scened_status scened_set_angular_velocity(scened_scene *scene, scened_id node,
                                                     scened_vec3 velocity);

/// Changes the velocity of a dynamic body or a character by `impulse` / mass. A `point` away from
/// a dynamic body's centre also makes it turn. NULL means the centre.
SCENED_API scened_status scened_apply_impulse(scened_scene *scene, scened_id node,
                                              scened_vec3 impulse, const scened_vec3 *point);

/// Makes a dynamic body turn, without pushing it.
SCENED_API scened_status scened_apply_angular_impulse(scened_scene *scene, scened_id node,
                                                      scened_vec3 impulse);

// ---- Characters --------------------------------------------------------------------------------

/// Makes a character walk at `velocity` until it is told otherwise. The y is ignored.
SCENED_API scened_status scened_walk(scened_scene *scene, scened_id node, scened_vec3 velocity);

/// Makes a character leave the ground at `speed`, if it is grounded. `has_jumped` may be NULL.
SCENED_API scened_status scened_jump(scened_scene *scene, scened_id node, double speed,
                                     bool *has_jumped);

// ---- Joints ------------------------------------------------------------------------------------

typedef struct scened_joint_info {
    bool is_active;      ///< Both of its bodies are.
    const char *problem; ///< Why it is not, or NULL.
    double angle;        ///< Of a hinge, with its whole turns, or a ball's twist. Otherwise 0.
    double travel;       ///< Of a slider. Otherwise 0.
} scened_joint_info;

/// Reads the behavior `joint`. A node without it gives SCENED_NOT_FOUND.
SCENED_API scened_status scened_get_joint(scened_scene *scene, scened_id node,
                                          scened_joint_info *info);

// ---- Queries -----------------------------------------------------------------------------------

/// As a mask: all 32 collision layers. Layer n is bit n.
#define SCENED_ALL_LAYERS UINT32_MAX

#define SCENED_MAX_RAY_EXCLUSIONS 256

/// Start from scened_ray_between(): later versions add fields.
typedef struct scened_ray {
    scened_vec3 from, to;
    uint32_t mask;            ///< It hits only bodies on one of these layers. SCENED_ALL_LAYERS.
    bool hits_areas;          ///< False.
    const scened_id *exclude; ///< It passes through these nodes and their descendants. NULL.
    size_t exclude_count;
    /// It passes through a node for which this gives false. It must not edit the scene. NULL.
    bool (*filter)(void *user_data, scened_id node);
    void *user_data;
    /// With this, it meets the bodies as they were at the end of `tick`, which may be fractional.
    /// Their nodes may have been removed since. False.
    bool has_tick;
    double tick;
} scened_ray;

SCENED_API scened_ray scened_ray_between(scened_vec3 from, scened_vec3 to);

typedef struct scened_hit {
    scened_id node; ///< SCENED_NO_NODE if the ray hit nothing.
    scened_vec3 point, normal;
    double distance; ///< From the start of the ray.
} scened_hit;

/// Finds the nearest body on a ray, with every edit so far taken into account. A ray does not hit
/// a box, sphere, capsule or hull that it starts inside.
SCENED_API scened_status scened_raycast(scened_scene *scene, const scened_ray *ray,
                                        scened_hit *hit);

typedef enum scened_shape_kind {
    SCENED_SHAPE_BOX,
    SCENED_SHAPE_SPHERE,  ///< Its `size.x` is its diameter.
    SCENED_SHAPE_CAPSULE, ///< Likewise, and `size.y` is its height, with the round ends.
} scened_shape_kind;

typedef struct scened_shape {
    scened_shape_kind kind;
    scened_vec3 size;
    scened_quat rotation; ///< {0, 0, 0, 1} for none.
} scened_shape;

/// Slides a shape's middle along a ray, and finds the first body in its way. The hit's `point` is
/// on that body. One that the shape touches at the start stops it only if it would go deeper.
SCENED_API scened_status scened_sweep(scened_scene *scene, const scened_ray *ray,
                                      const scened_shape *form, scened_hit *hit);

/// Replaces the contents of `found` with the nodes, in order of id, whose bodies touch a shape at
/// the ray's `from`. The ray's filters and its tick count, and its `to` does not.
SCENED_API scened_status scened_overlap(scened_scene *scene, const scened_ray *ray,
                                        const scened_shape *form, scened_id_list *found);

#endif
