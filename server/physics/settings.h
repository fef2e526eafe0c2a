// The parameters of the behaviors `body` and `physics`.
#ifndef SERVER_PHYSICS_SETTINGS_H
#define SERVER_PHYSICS_SETTINGS_H

#include "server/physics/engine/engine.h"

#include <scened/behavior.h>

#define DEFAULT_GRAVITY ((scened_vec3){0, -9.81, 0})

typedef enum outline_kind {
    OUTLINE_NONE,
    OUTLINE_BOX,
    OUTLINE_SPHERE,
    OUTLINE_CAPSULE,
    OUTLINE_HULL, ///< This and the next come from the meshes in the node's subtree.
    OUTLINE_MESH,
} outline_kind;

/// A body's shape before its node's scale.
typedef struct outline {
    outline_kind kind;
    scened_vec3 size; ///< Of the box around it.
} outline;

typedef struct body_settings {
    engine_traits traits;
    outline shape;
    scened_vec3 offset;
    rigid_motion start;
    double step_height, slope_limit, push_force;
} body_settings;

scened_status body_settings_parse(const scened_json *parameters, void *settings, void *user_data,
                                  scened_error *error);

/// Its settings are the gravity, a scened_vec3.
scened_status world_settings_parse(const scened_json *parameters, void *settings, void *user_data,
                                   scened_error *error);

#endif
