// Commands that move, turn and scale one node.
#include "protocol/support/math3d.h"
#include "server/commands/table.h"

static scened_space read_space(const arguments *args, scened_space fallback) {
    if (!args->at[KEY_SPACE])
        return fallback;
    if (argument_is(args, KEY_SPACE, "world"))
        return SCENED_WORLD;
    return argument_is(args, KEY_SPACE, "local") ? SCENED_LOCAL : SCENED_PARENT;
}

static scened_status apply_matrix(call *self, const arguments *args, scened_id node,
                                  bool in_world) {
    static const request_key parts[] = {KEY_POSITION, KEY_ROTATION, KEY_EULER, KEY_SCALE};
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        if (args->at[parts[i]])
            return FAIL(&self->error, SCENED_INVALID_ARGUMENT,
                        "\"matrix\" is the whole transform, so it cannot come with \"%s\"",
                        key_names[parts[i]]);
    scened_mat4 matrix;
    json_to_numbers(args->at[KEY_MATRIX], matrix.m, COUNT_OF(matrix.m));
    return call_scene(self, KEY_MATRIX,
                      in_world ? scened_set_world_matrix(self->scene, node, &matrix)
                               : scened_set_matrix(self->scene, node, &matrix));
}

scened_status apply_transform(call *self, const arguments *args, scened_id node) {
    scened_scene *scene = self->scene;
    bool in_world = argument_is(args, KEY_SPACE, "world");
    if (args->at[KEY_MATRIX])
        return apply_matrix(self, args, node, in_world);
    if (args->at[KEY_SCALE]) {
        if (in_world)
            return FAIL(&self->error, SCENED_INVALID_ARGUMENT,
                        "\"scale\" is local only, so it cannot come with \"space\":\"world\"");
        scened_vec3 scale = argument_vec3(args, KEY_SCALE, 1);
        TRY(call_scene(self, KEY_SCALE, scened_set_scale(scene, node, scale)));
    }
    if (args->at[KEY_ROTATION]) {
        scened_quat rotation = argument_quat(args, KEY_ROTATION);
        TRY(call_scene(self, KEY_ROTATION,
                       in_world ? scened_set_world_rotation(scene, node, rotation)
                                : scened_set_rotation(scene, node, rotation)));
    } else if (args->at[KEY_EULER]) {
        scened_vec3 angles = argument_vec3(args, KEY_EULER, 0);
        TRY(call_scene(self, KEY_EULER,
                       in_world ? scened_set_world_rotation(scene, node, quat_from_euler(angles))
                                : scened_set_euler(scene, node, angles)));
    }
    if (args->at[KEY_POSITION]) {
        scened_vec3 position = argument_vec3(args, KEY_POSITION, 0);
        TRY(call_scene(self, KEY_POSITION,
                       in_world ? scened_set_world_position(scene, node, position)
                                : scened_set_position(scene, node, position)));
    }
    return SCENED_OK;
}

scened_status run_set_transform(call *self, const arguments *args) {
    scened_id node;
    TRY(call_node(self, args, KEY_NODE, SCENED_NO_NODE, &node));
    const cJSON *const *given = args->at;
    TRY(call_will_write(
        self, node,
        (given[KEY_MATRIX] ? TRANSFORM_FIELDS : 0) |
            (given[KEY_POSITION] ? FIELD_BIT(FIELD_POSITION) : 0) |
            (given[KEY_ROTATION] || given[KEY_EULER] ? FIELD_BIT(FIELD_ROTATION) : 0) |
            (given[KEY_SCALE] ? FIELD_BIT(FIELD_SCALE) : 0)));
    TRY(apply_transform(self, args, node));
    if (argument_bool(args, KEY_TELEPORT, false))
        return call_scene(self, KEY_TELEPORT, scened_mark_teleported(self->scene, node));
    return SCENED_OK;
}

scened_status run_translate(call *self, const arguments *args) {
    scened_id node;
    TRY(call_node(self, args, KEY_NODE, SCENED_NO_NODE, &node));
    TRY(call_will_write(self, node, FIELD_BIT(FIELD_POSITION)));
    return call_scene(self, KEY_BY,
                      scened_translate(self->scene, node, argument_vec3(args, KEY_BY, 0),
                                       read_space(args, SCENED_PARENT)));
}

scened_status run_rotate(call *self, const arguments *args) {
    scened_id node;
    TRY(call_node(self, args, KEY_NODE, SCENED_NO_NODE, &node));
    TRY(call_will_write(self, node, FIELD_BIT(FIELD_ROTATION)));
    return call_scene(self, KEY_NONE,
                      scened_rotate(self->scene, node, argument_vec3(args, KEY_AXIS, 0),
                                    argument_number(args, KEY_ANGLE, 0),
                                    read_space(args, SCENED_LOCAL)));
}

scened_status run_look_at(call *self, const arguments *args) {
    scened_id node;
    TRY(call_node(self, args, KEY_NODE, SCENED_NO_NODE, &node));
    TRY(call_will_write(self, node, FIELD_BIT(FIELD_ROTATION)));
    scened_vec3 up = args->at[KEY_UP] ? argument_vec3(args, KEY_UP, 0) : (scened_vec3){0, 1, 0};
    return call_scene(self, KEY_NONE,
                      scened_look_at(self->scene, node, argument_vec3(args, KEY_TARGET, 0), up));
}
