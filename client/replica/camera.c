// View and projection matrices.
#include "client/replica/copy.h"

#include "protocol/json_read.h"

#include <cglm/clipspace/ortho_rh_no.h>
#include <cglm/clipspace/ortho_rh_zo.h>
#include <cglm/clipspace/persp_rh_no.h>
#include <cglm/clipspace/persp_rh_zo.h>

/// A value that is not a number, or is too large for a float, is NaN and so fails every check.
typedef struct lens {
    bool is_orthographic, is_known_kind;
    float near, far, fov, height;
} lens;

static scened_status choose_camera(scened_replica *replica, scened_id *camera) {
    if (*camera == SCENED_NO_NODE)
        *camera = replica->copy.state.camera;
    return *camera ? SCENED_OK
                   : FAIL(&replica->error, SCENED_NOT_FOUND, "the replica has no active camera");
}

scened_status scened_replica_get_view(scened_replica *replica, scened_id camera,
                                      scened_mat4 *view) {
    slot at;
    TRY(choose_camera(replica, &camera));
    TRY(replica_find(replica, camera, &at));
    const affine *world = shown_world(replica, at);
    affine inverse;
    if (basis_invert(&world->axes, &inverse.axes)) {
        inverse.origin = basis_apply(&inverse.axes, vec3_scale(world->origin, -1));
        if (vec3_is_finite(inverse.origin)) {
            *view = affine_to_mat4(&inverse);
            return SCENED_OK;
        }
    }
    return FAIL(&replica->error, SCENED_SINGULAR,
                "the world matrix of camera %" PRIu64 " cannot be inverted", camera);
}

static float read_number(const cJSON *props, const char *key, double otherwise) {
    const cJSON *value = json_get(props, key);
    double number = value ? cJSON_GetNumberValue(value) : otherwise;
    return fits_float(number) ? (float)number : NAN;
}

static lens read_lens(const cJSON *props) {
    const cJSON *projection = json_get(props, "projection");
    const char *kind = projection ? cJSON_GetStringValue(projection) : "perspective";
    bool is_orthographic = kind && strcmp(kind, "orthographic") == 0;
    // As in glTF, a loaded camera sees without end unless it says otherwise.
    bool is_endless = !is_orthographic && json_get(props, "gltfNode") && !json_get(props, "far");
    return (lens){.is_orthographic = is_orthographic,
                  .is_known_kind = is_orthographic || (kind && strcmp(kind, "perspective") == 0),
                  .near = read_number(props, "near", 0.1),
                  .far = is_endless ? INFINITY : read_number(props, "far", 2000),
                  .fov = read_number(props, "fov", 50 * M_PI / 180),
                  .height = read_number(props, "height", 2)};
}

static const char *fault_of(const lens *glass) {
    if (!glass->is_known_kind)
        return "projection must be \"perspective\" or \"orthographic\"";
    if (!(glass->near < glass->far))
        return "near and far must be numbers, and near the smaller";
    if (glass->is_orthographic)
        return glass->height > 0 ? NULL : "height must be a number above 0";
    if (!(glass->near > 0))
        return "near must be above 0";
    return glass->fov > 0 && glass->fov < GLM_PIf ? NULL : "fov must be radians between 0 and pi";
}

/// False if the result is not finite.
static bool project(const lens *glass, float aspect, scened_depth_range range, scened_mat4 *out) {
    bool is_reversed = range == SCENED_DEPTH_REVERSED;
    bool is_signed = range == SCENED_DEPTH_MINUS_ONE_TO_ONE;
    float near = is_reversed ? glass->far : glass->near;
    float far = is_reversed ? glass->near : glass->far;
    float top = glass->height / 2, right = top * aspect;
    mat4 matrix;
    if (glass->is_orthographic && is_signed)
        glm_ortho_rh_no(-right, right, -top, top, near, far, matrix);
    else if (glass->is_orthographic)
        glm_ortho_rh_zo(-right, right, -top, top, near, far, matrix);
    else if (is_signed)
        glm_perspective_rh_no(glass->fov, aspect, near, far, matrix);
    else
        glm_perspective_rh_zo(glass->fov, aspect, near, far, matrix);
    if (isinf(glass->far)) {
        matrix[2][2] = is_reversed ? 0 : -1;
        matrix[3][2] = glass->near * (is_reversed ? 1.0f : is_signed ? -2.0f : -1.0f);
    }

    scened_mat4 result;
    for (int i = 0; i < 16; i++) {
        result.m[i] = matrix[i / 4][i % 4];
        if (!isfinite(result.m[i]))
            return false;
    }
    *out = result;
    return true;
}

scened_status scened_replica_get_projection(scened_replica *replica, scened_id camera,
                                            double aspect, scened_depth_range range,
                                            scened_mat4 *projection) {
    if (!(aspect > 0 && fits_float(aspect)))
        return FAIL(&replica->error, SCENED_INVALID_ARGUMENT, "aspect must be finite and above 0");
    if ((unsigned)range > SCENED_DEPTH_REVERSED)
        return FAIL(&replica->error, SCENED_INVALID_ARGUMENT, "there is no depth range %d", range);
    cJSON *props;
    TRY(choose_camera(replica, &camera));
    TRY(replica_parse_props(replica, camera, &props));
    lens glass = read_lens(props);
    cJSON_Delete(props);
    const char *fault = fault_of(&glass);
    if (!fault && project(&glass, (float)aspect, range, projection))
        return SCENED_OK;
    return FAIL(&replica->error, SCENED_INVALID_ARGUMENT, "the props of camera %" PRIu64 ": %s",
                camera, fault ? fault : "the projection overflows");
}
