// Commands that move, turn and scale nodes: one at a time, or many from packed arrays.
//
// They are the only edits that a player may make, and then only of nodes that it owns.
#include "protocol/base64.h"
#include "protocol/support/math3d.h"
#include "server/commands/table.h"

#include <math.h>

// ---- One node -----------------------------------------------------------------------------------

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

static scened_status run_set_transform(call *self, const arguments *args) {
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

static scened_status run_translate(call *self, const arguments *args) {
    scened_id node;
    TRY(call_node(self, args, KEY_NODE, SCENED_NO_NODE, &node));
    TRY(call_will_write(self, node, FIELD_BIT(FIELD_POSITION)));
    return call_scene(self, KEY_BY,
                      scened_translate(self->scene, node, argument_vec3(args, KEY_BY, 0),
                                       read_space(args, SCENED_PARENT)));
}

static scened_status run_rotate(call *self, const arguments *args) {
    scened_id node;
    TRY(call_node(self, args, KEY_NODE, SCENED_NO_NODE, &node));
    TRY(call_will_write(self, node, FIELD_BIT(FIELD_ROTATION)));
    return call_scene(self, KEY_NONE,
                      scened_rotate(self->scene, node, argument_vec3(args, KEY_AXIS, 0),
                                    argument_number(args, KEY_ANGLE, 0),
                                    read_space(args, SCENED_LOCAL)));
}

static scened_status run_look_at(call *self, const arguments *args) {
    scened_id node;
    TRY(call_node(self, args, KEY_NODE, SCENED_NO_NODE, &node));
    TRY(call_will_write(self, node, FIELD_BIT(FIELD_ROTATION)));
    scened_vec3 up = args->at[KEY_UP] ? argument_vec3(args, KEY_UP, 0) : (scened_vec3){0, 1, 0};
    return call_scene(self, KEY_NONE,
                      scened_look_at(self->scene, node, argument_vec3(args, KEY_TARGET, 0), up));
}

// ---- setPoses -----------------------------------------------------------------------------------

typedef struct poses {
    buffer nodes, positions, rotations;
    size_t count;
} poses;

static scened_status decode(call *self, const arguments *args, request_key key, buffer *bytes) {
    const char *text = args->at[key]->valuestring;
    if (base64_decode(bytes, text, strlen(text)))
        return SCENED_OK;
    if (bytes->failed)
        return FAIL_MEMORY(&self->error);
    return FAIL(&self->error, SCENED_INVALID_ARGUMENT, "\"%s\" is not standard, padded base64",
                key_names[key]);
}

/// Leaves the ids in `numbers` as doubles, whichever way they came.
static scened_status read_numbers(call *self, const arguments *args, buffer *numbers) {
    if (cJSON_IsString(args->at[KEY_NODES]))
        return decode(self, args, KEY_NODES, numbers);
    const cJSON *item;
    cJSON_ArrayForEach (item, args->at[KEY_NODES])
        buffer_append(numbers, &(double){cJSON_GetNumberValue(item)}, sizeof(double));
    return numbers->failed ? FAIL_MEMORY(&self->error) : SCENED_OK;
}

static scened_status read_nodes(call *self, const arguments *args, poses *read) {
    TRY(read_numbers(self, args, &read->nodes));
    if (read->nodes.size % sizeof(double) != 0)
        return FAIL(&self->error, SCENED_INVALID_ARGUMENT,
                    "\"nodes\" has a length of %zu bytes, but each id takes 8", read->nodes.size);
    read->count = read->nodes.size / sizeof(double);
    for (size_t i = 0; i < read->count; i++) {
        char *at = read->nodes.data + i * sizeof(double);
        double number;
        memcpy(&number, at, sizeof number);
        if (!(number >= 0 && number < (double)JSON_ID_LIMIT) || (double)(int64_t)number != number)
            return FAIL(&self->error, SCENED_INVALID_ARGUMENT,
                        "\"nodes\": item %zu is not a node id", i);
        memcpy(at, &(scened_id){(scened_id)(int64_t)number}, sizeof(scened_id));
    }
    return SCENED_OK;
}

static scened_status read_array(call *self, const arguments *args, request_key key, size_t count,
                                size_t item_size, buffer *bytes) {
    if (!args->at[key])
        return SCENED_OK;
    TRY(decode(self, args, key, bytes));
    if (bytes->size != count * item_size)
        return FAIL(&self->error, SCENED_INVALID_ARGUMENT,
                    "\"%s\" has a length of %zu bytes, but %zu nodes take %zu, at %zu each",
                    key_names[key], bytes->size, count, count * item_size, item_size);
    return SCENED_OK;
}

static scened_status set_poses(call *self, const arguments *args, poses *read) {
    TRY(read_nodes(self, args, read));
    TRY(read_array(self, args, KEY_POSITIONS, read->count, 3 * sizeof(double), &read->positions));
    TRY(read_array(self, args, KEY_ROTATIONS, read->count, 4 * sizeof(float), &read->rotations));
    if (read->count == 0)
        return SCENED_OK;
    const scened_id *nodes = (const void *)read->nodes.data;
    for (size_t i = 0; i < read->count && !client_is_trusted(self->client); i++)
        TRY(call_check_owner(self, nodes[i], true));
    field_set what = (args->at[KEY_POSITIONS] ? FIELD_BIT(FIELD_POSITION) : 0) |
                     (args->at[KEY_ROTATIONS] ? FIELD_BIT(FIELD_ROTATION) : 0);
    TRY(call_scene(self, KEY_NONE,
                   edit_will_write_many(self->member->editor, nodes, read->count, what)));
    TRY(call_scene(self, KEY_NONE,
                   scened_set_poses(self->scene, read->count, nodes,
                                    (const void *)read->positions.data,
                                    (const void *)read->rotations.data)));
    if (argument_bool(args, KEY_TELEPORT, false))
        for (size_t i = 0; i < read->count; i++)
            TRY(call_scene(self, KEY_TELEPORT, scened_mark_teleported(self->scene, nodes[i])));
    return SCENED_OK;
}

static scened_status run_set_poses(call *self, const arguments *args) {
    poses read = {0};
    scened_status status = set_poses(self, args, &read);
    buffer_free(&read.nodes);
    buffer_free(&read.positions);
    buffer_free(&read.rotations);
    return status;
}

// ---- Declarations -------------------------------------------------------------------------------

// clang-format off
static const value_type packed_ids_type = {KIND_EITHER, .words = "a base64 string or a list of ids",
    .item = &type_base64, .other = TYPE(KIND_LIST, .item = &type_node_id, .checked_as = &type_list)};

static const value_type poses_request = {.name = "Poses", MEMBERS(
    REQUIRED(NODES, &packed_ids_type, "The ids. Packed, each is a little-endian f64."),
    OPTIONAL(POSITIONS, &type_base64, "Three little-endian f64 a node: x, y, z."),
    OPTIONAL(ROTATIONS, &type_base64, "Four little-endian f32 a node: x, y, z, w."),
    OPTIONAL(TELEPORT, &type_bool, "Tell renderers not to interpolate these moves."),
    ALL_OF(&step_fields))};

const command transform_commands[] = {
    {"setTransform", run_set_transform, EDITOR, NODE_EDIT | OWNER_MAY_MOVE,
     "Sets parts of a node's transform, and leaves the rest.",
     TAKES(REQUIRED(NODE, &type_node, "The node to place."),
           ALL_OF(&transform_fields_type),
           OPTIONAL(SPACE, ONE_OF("local", "world"), "Default: `local`, which `scale` needs."),
           OPTIONAL(TELEPORT, &type_bool, "Tell renderers not to interpolate this move."),
           ALL_OF(&revision_fields), ALL_OF(&step_fields)),
     .reply = &edit_reply},

    {"translate", run_translate, EDITOR, NODE_EDIT | OWNER_MAY_MOVE,
     "Moves a node by an offset.",
     TAKES(REQUIRED(NODE, &type_node, "The node to move."),
           REQUIRED(BY, &type_vector, "The offset."),
           OPTIONAL(SPACE, ONE_OF("parent", "local", "world"), "Default: `parent`. `local` follows the node's own rotation."),
           ALL_OF(&revision_fields), ALL_OF(&step_fields)),
     .reply = &edit_reply},

    {"rotate", run_rotate, EDITOR, NODE_EDIT | OWNER_MAY_MOVE,
     "Turns a node about its own origin.",
     TAKES(REQUIRED(NODE, &type_node, "The node to turn."),
           REQUIRED(AXIS, &type_axis, "A vector may have any length but zero."),
           REQUIRED(ANGLE, &type_number, "In radians."),
           OPTIONAL(SPACE, ONE_OF("local", "parent", "world"), "Where the axis lies. Default: `local`."),
           ALL_OF(&revision_fields), ALL_OF(&step_fields)),
     .reply = &edit_reply},

    {"lookAt", run_look_at, EDITOR, NODE_EDIT | OWNER_MAY_MOVE,
     "Aims a node's -Z axis at a point.",
     TAKES(REQUIRED(NODE, &type_node, "The node to aim."),
           REQUIRED(TARGET, &type_vector, "A point in the world, other than the node's origin."),
           OPTIONAL(UP, &type_vector, "Where its Y axis leans. Default: `[0,1,0]`."),
           ALL_OF(&revision_fields), ALL_OF(&step_fields)),
     .reply = &edit_reply},

    {"setPoses", run_set_poses, EDITOR, NODE_EDIT | OWNER_MAY_MOVE,
     "Sets the local positions and rotations of many nodes, all or none.",
     .request = &poses_request},

    {0},
};
// clang-format on
