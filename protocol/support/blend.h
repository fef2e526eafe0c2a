// The poses between two poses, as replicas show them and as the server recalls them.
#ifndef PROTOCOL_SUPPORT_BLEND_H
#define PROTOCOL_SUPPORT_BLEND_H

#include "protocol/support/math3d.h"

static inline scened_vec3 vec3_mix(scened_vec3 a, scened_vec3 b, double fraction) {
    return vec3_add(vec3_scale(a, 1 - fraction), vec3_scale(b, fraction));
}

/// Each end's axes are a rotation times a stretch, which holds any scale, shear and mirror.
/// Rotations are mixed along an arc and stretches along a line, so a turning node does not shrink.
typedef struct pose_blend {
    scened_quat rotation[2];
    basis stretch[2];
    scened_vec3 origin[2];
} pose_blend;

pose_blend pose_blend_between(const affine *from, const affine *to);

/// `fraction` runs from 0 to 1.
affine pose_blend_at(const pose_blend *blend, double fraction);

#endif
