// What the engine is trusted to handle. docs/limits.md states each of these.
#ifndef SERVER_PHYSICS_RANGES_H
#define SERVER_PHYSICS_RANGES_H

#include "protocol/support/math3d.h"

#define MIN_BODY_SIZE 0.001
#define MAX_BODY_SIZE 1e5
#define MAX_BODY_DISTANCE 1e9 ///< From the world's origin, along each axis.
#define MIN_BODY_MASS 1e-6
#define MAX_BODY_MASS 1e12
#define MAX_BODY_SPEED 1e4 ///< Also in radians a second, and as an acceleration.

/// Bodies that are this close have begun to touch, and go on touching until the second.
#define TOUCH_GAP 0.005
#define PARTING_GAP 0.03

enum {
    MAX_BODIES = 100000,
    /// Pairs grow with the square of a crowd, so a body does not join this many in one spot.
    MAX_BODIES_IN_ONE_PLACE = 256,
};

static inline scened_vec3 limit_speed(scened_vec3 velocity) {
    double speed = vec3_length(velocity);
    return speed > MAX_BODY_SPEED ? vec3_scale(velocity, MAX_BODY_SPEED / speed) : velocity;
}

#endif
