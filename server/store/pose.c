#include "server/store/pose.h"

#include "server/scene/propagate.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "poses are copied as they lie in memory");
_Static_assert(sizeof(matrix_part) == 22 * sizeof(double), "the stored format fixes this layout");

/// The first byte of a pose says which parts follow, in this order.
enum pose_form {
    HAS_POSITION = 1 << 0,
    HAS_FLOAT_QUAT = 1 << 1,
    HAS_DOUBLE_QUAT = 1 << 2,
    HAS_EULER = 1 << 3,
    HAS_SCALE = 1 << 4,
    HAS_MATRIX = 1 << 5,
    ROTATION_FORMS = HAS_FLOAT_QUAT | HAS_DOUBLE_QUAT | HAS_EULER,
    ALL_FORMS = (1 << 6) - 1,
};

static const local_transform identity = {.rotation = {0, 0, 0, 1}, .scale = {1, 1, 1}};

/// Compares bits, so that even a negative zero comes back.
static bool differs(const void *a, const void *b, size_t size) {
    return memcmp(a, b, size) != 0;
}

static unsigned form_of(const local_transform *local) {
    unsigned form = local->flags & NODE_HAS_MATRIX ? HAS_MATRIX : 0;
    if (differs(local->position, identity.position, sizeof identity.position))
        form |= HAS_POSITION;
    if (differs(local->scale, identity.scale, sizeof identity.scale))
        form |= HAS_SCALE;
    if (local->flags & NODE_DETAIL)
        return form | (local->flags & NODE_EXACT_QUAT ? HAS_DOUBLE_QUAT : HAS_EULER);
    bool is_turned = differs(local->rotation, identity.rotation, sizeof identity.rotation);
    return form | (is_turned ? HAS_FLOAT_QUAT : 0);
}

void pose_write(buffer *out, const node_storage *nodes, slot node) {
    char *at = buffer_reserve(out, sizeof(node_pose));
    if (!at)
        return;
    const local_transform *local = &nodes->locals[node];
    unsigned form = form_of(local);
    *at++ = (char)form;
    if (form & HAS_POSITION)
        at = mempcpy(at, local->position, sizeof local->position);
    if (form & HAS_FLOAT_QUAT)
        at = mempcpy(at, local->rotation, sizeof local->rotation);
    if (form & HAS_DOUBLE_QUAT)
        at = mempcpy(at, &nodes->details[node].quat, sizeof(scened_quat));
    if (form & HAS_EULER)
        at = mempcpy(at, &nodes->details[node].euler, sizeof(scened_vec3));
    if (form & HAS_SCALE)
        at = mempcpy(at, local->scale, sizeof local->scale);
    if (form & HAS_MATRIX)
        at = mempcpy(at, part_data(part_of(nodes, node, PART_MATRIX)), sizeof(matrix_part));
    buffer_commit(out, at);
}

size_t pose_size(const char *pose) {
    static const size_t part_sizes[] = {24, 16, 32, 24, 12, sizeof(matrix_part)};
    size_t size = 1;
    for (size_t i = 0; i < sizeof part_sizes / sizeof *part_sizes; i++)
        size += (uint8_t)*pose >> i & 1 ? part_sizes[i] : 0;
    return size;
}

static void take(const char **at, bool is_there, void *value, size_t size) {
    if (!is_there)
        return;
    memcpy(value, *at, size);
    *at += size;
}

static bool is_unit(scened_quat rotation) {
    return fabs(quat_dot(rotation, rotation) - 1) < 1e-3;
}

static bool is_finite_basis(const basis *axes) {
    return vec3_is_finite(axes->x) && vec3_is_finite(axes->y) && vec3_is_finite(axes->z);
}

static bool is_sound_matrix(const matrix_part *matrix) {
    return is_finite_basis(&matrix->given) && is_finite_basis(&matrix->stretch) &&
           is_unit(matrix->rotation);
}

/// Sets the rotation's floats from the form in which it was written. False unless it is unit.
static bool complete_rotation(node_pose *pose, unsigned form) {
    float *floats = pose->local.rotation;
    scened_quat exact = {floats[0], floats[1], floats[2], floats[3]};
    if (form & HAS_DOUBLE_QUAT) {
        exact = pose->detail.quat;
        pose->local.flags |= NODE_EXACT_QUAT;
    } else if (form & HAS_EULER) {
        exact = quat_from_euler(pose->detail.euler);
        pose->local.flags |= NODE_EXACT_EULER;
    }
    if (!is_unit(exact))
        return false;
    floats[0] = (float)exact.x;
    floats[1] = (float)exact.y;
    floats[2] = (float)exact.z;
    floats[3] = (float)exact.w;
    return true;
}

bool pose_read(const char *bytes, size_t size, node_pose *pose) {
    if (size == 0 || size != pose_size(bytes))
        return false;
    unsigned form = (uint8_t)*bytes++;
    if (form > ALL_FORMS || __builtin_popcount(form & ROTATION_FORMS) > 1)
        return false;
    local_transform *local = &pose->local;
    *local = identity;
    local->flags = form & HAS_MATRIX ? NODE_HAS_MATRIX : 0;
    take(&bytes, form & HAS_POSITION, local->position, sizeof local->position);
    take(&bytes, form & HAS_FLOAT_QUAT, local->rotation, sizeof local->rotation);
    take(&bytes, form & HAS_DOUBLE_QUAT, &pose->detail.quat, sizeof(scened_quat));
    take(&bytes, form & HAS_EULER, &pose->detail.euler, sizeof(scened_vec3));
    take(&bytes, form & HAS_SCALE, local->scale, sizeof local->scale);
    take(&bytes, form & HAS_MATRIX, &pose->matrix, sizeof pose->matrix);
    return complete_rotation(pose, form) && vec3_is_finite(vec3_from_doubles(local->position)) &&
           vec3_is_finite(vec3_from_floats(local->scale)) &&
           (!(form & HAS_MATRIX) || is_sound_matrix(&pose->matrix));
}
