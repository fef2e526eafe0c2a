// Commands that move, turn and scale.
#include "protocol/base64.h"
#include "tests/simulation/model/call.h"

scened_vec3 vector_of(const cJSON *object, const char *key, scened_vec3 fallback) {
    double numbers[3] = {fallback.x, fallback.y, fallback.z};
    fill_numbers(member(object, key), numbers, 3);
    return (scened_vec3){numbers[0], numbers[1], numbers[2]};
}

static scened_vec3 unit(scened_vec3 v) {
    return vec3_scale(v, 1 / vec3_length(v));
}

static bool is_modest(const placement *world) {
    return world->size < 16 && world->distance < 200;
}

/// The space of a node's parent, as an edit in world space needs it.
typedef struct space {
    basis inverse; ///< Unknown where rounding would decide the result.
    scened_vec3 origin;
    scened_quat rotation;
} space;

static space parent_space(call *self, const node *child) {
    const node *parent = tree_parent(self->tree, child);
    for (const node *each = parent; each; each = tree_parent(self->tree, each)) {
        scened_vec3 scale = each->local.scale;
        refuse_if(self, scale.x == 0 || scale.y == 0 || scale.z == 0, SCENED_SINGULAR);
    }
    placement world = tree_world(self->tree, parent);
    space result = {.origin = world.matrix.origin, .rotation = world.rotation};
    if (!is_modest(&world) || !basis_invert(&world.matrix.axes, &result.inverse) ||
        basis_size(&result.inverse) > 4) {
        result.inverse = UNKNOWN_AXES;
        may_refuse(self, SCENED_SINGULAR);
        may_refuse(self, SCENED_INVALID_ARGUMENT);
    }
    return result;
}

static scened_vec3 point_in(const space *parent, scened_vec3 point) {
    return basis_apply(&parent->inverse, vec3_sub(point, parent->origin));
}

static void write_world_matrix(call *self, node *placed, const affine *world) {
    space parent = parent_space(self, placed);
    const basis *inverse = &parent.inverse;
    pose_forget(&placed->local);
    placed->local.position = point_in(&parent, world->origin);
    placed->local.axes =
        (basis){basis_apply(inverse, world->axes.x), basis_apply(inverse, world->axes.y),
                basis_apply(inverse, world->axes.z)};
}

void keep_in_place(call *self, node *moved, const placement *old) {
    if (!is_modest(old))
        may_refuse(self, SCENED_INVALID_ARGUMENT);
    write_world_matrix(self, moved,
                       is_modest(old) ? &old->matrix : &(affine){UNKNOWN_AXES, UNKNOWN_VECTOR});
}

static void write_matrix(call *self, node *placed, const cJSON *given) {
    refuse_if(self, member(given, "position"), SCENED_INVALID_ARGUMENT);
    scened_mat4 numbers;
    fill_numbers(member(given, "matrix"), numbers.m, 16);
    affine matrix = affine_from_mat4(&numbers);
    if (says(given, "space", "world")) {
        write_world_matrix(self, placed, &matrix);
        return;
    }
    const basis *axes = &matrix.axes;
    double volume = basis_determinant(axes);
    placed->local = (pose){
        .position = matrix.origin,
        .scale = {fabs(volume) > 1e-3 ? copysign(vec3_length(axes->x), volume) : NAN,
                  vec3_length(axes->y), vec3_length(axes->z)},
        .rotation = UNKNOWN_ROTATION,
        .axes = *axes,
        .has_matrix = fabs(vec3_dot(axes->x, axes->y)) > 0.1 ? YES : MAYBE,
    };
}

void write_transform(call *self, node *placed, const cJSON *given) {
    if (member(given, "matrix")) {
        write_matrix(self, placed, given);
        return;
    }
    pose *local = &placed->local;
    bool in_world = says(given, "space", "world");
    if (member(given, "scale")) {
        refuse_if(self, in_world, SCENED_INVALID_ARGUMENT);
        local->scale = vector_of(given, "scale", (scened_vec3){1, 1, 1});
        pose_compose(local);
    }
    if (member(given, "rotation") || member(given, "euler")) {
        scened_quat turn = quat_from_euler(vector_of(given, "euler", (scened_vec3){0}));
        double q[4] = {turn.x, turn.y, turn.z, turn.w};
        fill_numbers(member(given, "rotation"), q, 4);
        turn = (scened_quat){q[0], q[1], q[2], q[3]};
        refuse_if(self, !quat_normalize(&turn), SCENED_INVALID_ARGUMENT);
        local->rotation =
            in_world ? quat_multiply(quat_inverse(parent_space(self, placed).rotation), turn)
                     : turn;
        pose_compose(local);
    }
    if (member(given, "position")) {
        local->position = vector_of(given, "position", (scened_vec3){0});
        if (in_world) {
            space parent = parent_space(self, placed);
            local->position = point_in(&parent, local->position);
        }
    }
}

static node *moved_node(call *self, uint32_t fields) {
    node *moved = named_node(self, self->request, "node", 0);
    if (moved)
        will_write(self, moved, fields);
    return moved;
}

void do_set_transform(call *self) {
    const cJSON *given = self->request;
    node *placed = moved_node(
        self, (member(given, "matrix") ? TRANSFORM : 0) |
                  (member(given, "position") ? BIT(POSITION) : 0) |
                  (member(given, "rotation") || member(given, "euler") ? BIT(ROTATION) : 0) |
                  (member(given, "scale") ? BIT(SCALE) : 0));
    if (placed)
        write_transform(self, placed, given);
}

void do_translate(call *self) {
    node *moved = moved_node(self, BIT(POSITION));
    if (!moved)
        return;
    basis axes = BASIS_IDENTITY;
    if (says(self->request, "space", "local"))
        axes = basis_from_quat(moved->local.rotation);
    if (says(self->request, "space", "world"))
        axes = parent_space(self, moved).inverse;
    scened_vec3 offset = basis_apply(&axes, vector_of(self->request, "by", (scened_vec3){0}));
    moved->local.position = vec3_add(moved->local.position, offset);
}

scened_quat turn_about(const cJSON *given, double angle) {
    const char *name = text_or(given, "axis", "y");
    scened_vec3 axis = {*name == 'x', *name == 'y', *name == 'z'};
    return quat_from_axis_angle(unit(vector_of(given, "axis", axis)), angle);
}

void do_rotate(call *self) {
    node *turned = moved_node(self, BIT(ROTATION));
    if (!turned)
        return;
    scened_quat turn = turn_about(self->request, number_or(self->request, "angle", 0));
    scened_quat old = turned->local.rotation;
    refuse_if(self, isnan(turn.x), SCENED_INVALID_ARGUMENT);
    if (says(self->request, "space", "world")) {
        scened_quat above = parent_space(self, turned).rotation;
        turn = quat_multiply(quat_inverse(above), quat_multiply(turn, above));
    }
    bool is_local = strcmp(text_or(self->request, "space", "local"), "local") == 0;
    pose_turn_to(&turned->local, is_local ? quat_multiply(old, turn) : quat_multiply(turn, old));
}

void do_look_at(call *self) {
    node *aimed = moved_node(self, BIT(ROTATION));
    if (!aimed)
        return;
    space parent = parent_space(self, aimed);
    scened_vec3 target = point_in(&parent, vector_of(self->request, "target", (scened_vec3){0}));
    scened_vec3 back = vec3_sub(aimed->local.position, target), scale = aimed->local.scale;
    scened_vec3 up = basis_apply(&parent.inverse, vector_of(self->request, "up", BASIS_IDENTITY.y));
    scened_vec3 z = unit(back), x = vec3_cross(unit(up), z);
    if (!(vec3_length(back) > 0.01))
        may_refuse(self, SCENED_INVALID_ARGUMENT);
    bool is_plain = aimed->local.has_matrix == NO && scale.y > 0 && scale.z > 0;
    pose_turn_to(&aimed->local, is_plain && vec3_length(back) > 1 && vec3_length(x) > 0.2
                                    ? quat_from_basis(&(basis){unit(x), vec3_cross(z, unit(x)), z})
                                    : UNKNOWN_ROTATION);
}

static buffer unpack(const cJSON *request, const char *key) {
    buffer bytes = {0};
    const char *text = text_or(request, key, "");
    if (*text)
        base64_decode(&bytes, text, strlen(text));
    return bytes;
}

void do_set_poses(call *self) {
    buffer positions = unpack(self->request, "positions");
    buffer rotations = unpack(self->request, "rotations");
    const cJSON *id;
    size_t i = 0;
    cJSON_ArrayForEach (id, member(self->request, "nodes")) {
        node *placed = node_with_id(self, (scened_id)id->valuedouble);
        check_owner(self, placed, true);
        if (placed)
            will_write(self, placed,
                       (positions.size ? BIT(POSITION) : 0) | (rotations.size ? BIT(ROTATION) : 0));
        if (placed && positions.size)
            memcpy(&placed->local.position, positions.data + i * 24, 24);
        if (placed && rotations.size) {
            float q[4];
            memcpy(q, rotations.data + i * sizeof q, sizeof q);
            placed->local.rotation = (scened_quat){q[0], q[1], q[2], q[3]};
            refuse_if(self, !quat_normalize(&placed->local.rotation), SCENED_INVALID_ARGUMENT);
            pose_compose(&placed->local);
        }
        self->subject = 0;
        i++;
    }
    buffer_free(&positions);
    buffer_free(&rotations);
}
