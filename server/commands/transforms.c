// Commands that move, turn and scale nodes: one at a time, or many from packed arrays.
//
// They are the only edits that a player may make, and then only of nodes that it owns.
#include "protocol/base64.h"
#include "protocol/support/math3d.h"
#include "server/commands/table.h"

#include <math.h>

// ---- One node -----------------------------------------------------------------------------------

static scened_space read_space(const arguments *args, scened_space fallback) {
    if (!argument(args, "space"))
        return fallback;
    if (argument_is(args, "space", "world"))
        return SCENED_WORLD;
    return argument_is(args, "space", "local") ? SCENED_LOCAL : SCENED_PARENT;
}

static scened_status apply_matrix(call *self, const arguments *args, scened_id node,
                                  bool in_world) {
    static const char *const parts[] = {"position", "rotation", "euler", "scale"};
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        if (argument(args, parts[i]))
            return FAIL(&self->error, SCENED_INVALID_ARGUMENT,
                        "\"matrix\" is the whole transform, so it cannot come with \"%s\"",
                        parts[i]);
    scened_mat4 matrix;
    json_to_numbers(argument(args, "matrix"), matrix.m, COUNT_OF(matrix.m));
    return call_scene(self, "matrix",
                      in_world ? scened_set_world_matrix(self->scene, node, &matrix)
                               : scened_set_matrix(self->scene, node, &matrix));
}

scened_status apply_transform(call *self, const arguments *args, scened_id node) {
    scened_scene *scene = self->scene;
    bool in_world = argument_is(args, "space", "world");
    if (argument(args, "matrix"))
        return apply_matrix(self, args, node, in_world);
    if (argument(args, "scale")) {
        if (in_world)
            return FAIL(&self->error, SCENED_INVALID_ARGUMENT,
                        "\"scale\" is local only, so it cannot come with \"space\":\"world\"");
        scened_vec3 scale = argument_vec3(args, "scale", 1);
        TRY(call_scene(self, "scale", scened_set_scale(scene, node, scale)));
    }
    if (argument(args, "rotation")) {
        double parts[4] = {0};
        json_to_numbers(argument(args, "rotation"), parts, 4);
        scened_quat rotation = {parts[0], parts[1], parts[2], parts[3]};
        TRY(call_scene(self, "rotation",
                       in_world ? scened_set_world_rotation(scene, node, rotation)
                                : scened_set_rotation(scene, node, rotation)));
    } else if (argument(args, "euler")) {
        scened_vec3 angles = argument_vec3(args, "euler", 0);
        TRY(call_scene(self, "euler",
                       in_world ? scened_set_world_rotation(scene, node, quat_from_euler(angles))
                                : scened_set_euler(scene, node, angles)));
    }
    if (argument(args, "position")) {
        scened_vec3 position = argument_vec3(args, "position", 0);
        TRY(call_scene(self, "position",
                       in_world ? scened_set_world_position(scene, node, position)
                                : scened_set_position(scene, node, position)));
    }
    return SCENED_OK;
}

static scened_status run_set_transform(call *self, const arguments *args) {
    TRY(edit_will_write(self->member->editor, args->node,
                        (argument(args, "matrix") ? TRANSFORM_FIELDS : 0) |
                            (argument(args, "position") ? FIELD_BIT(FIELD_POSITION) : 0) |
                            (argument(args, "rotation") || argument(args, "euler")
                                 ? FIELD_BIT(FIELD_ROTATION)
                                 : 0) |
                            (argument(args, "scale") ? FIELD_BIT(FIELD_SCALE) : 0)));
    TRY(apply_transform(self, args, args->node));
    if (argument_bool(args, "teleport", false))
        return call_scene(self, "teleport", scened_mark_teleported(self->scene, args->node));
    return SCENED_OK;
}

static scened_status run_translate(call *self, const arguments *args) {
    TRY(edit_will_write(self->member->editor, args->node, FIELD_BIT(FIELD_POSITION)));
    return call_scene(self, "by",
                      scened_translate(self->scene, args->node, argument_vec3(args, "by", 0),
                                       read_space(args, SCENED_PARENT)));
}

static scened_status run_rotate(call *self, const arguments *args) {
    TRY(edit_will_write(self->member->editor, args->node, FIELD_BIT(FIELD_ROTATION)));
    return scened_rotate(self->scene, args->node, argument_vec3(args, "axis", 0),
                         argument_number(args, "angle", 0), read_space(args, SCENED_LOCAL));
}

static scened_status run_look_at(call *self, const arguments *args) {
    TRY(edit_will_write(self->member->editor, args->node, FIELD_BIT(FIELD_ROTATION)));
    scened_vec3 up = argument(args, "up") ? argument_vec3(args, "up", 0) : (scened_vec3){0, 1, 0};
    return scened_look_at(self->scene, args->node, argument_vec3(args, "target", 0), up);
}

// ---- setPoses -----------------------------------------------------------------------------------

typedef struct poses {
    buffer nodes, positions, rotations;
    size_t count;
} poses;

static scened_status decode(call *self, const arguments *args, const char *key, buffer *bytes) {
    const char *text = argument(args, key)->valuestring;
    if (base64_decode(bytes, text, strlen(text)))
        return SCENED_OK;
    if (bytes->failed)
        return FAIL_MEMORY(&self->error);
    return FAIL(&self->error, SCENED_INVALID_ARGUMENT, "\"%s\" is not standard, padded base64",
                key);
}

/// Leaves the ids in `numbers` as doubles, whichever way they came.
static scened_status read_numbers(call *self, const arguments *args, buffer *numbers) {
    if (cJSON_IsString(argument(args, "nodes")))
        return decode(self, args, "nodes", numbers);
    const cJSON *item, *list = argument(args, "nodes");
    cJSON_ArrayForEach (item, list)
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

static scened_status read_array(call *self, const arguments *args, const char *key, size_t count,
                                size_t item_size, buffer *bytes) {
    if (!argument(args, key))
        return SCENED_OK;
    TRY(decode(self, args, key, bytes));
    if (bytes->size != count * item_size)
        return FAIL(&self->error, SCENED_INVALID_ARGUMENT,
                    "\"%s\" has a length of %zu bytes, but %zu nodes take %zu, at %zu each", key,
                    bytes->size, count, count * item_size, item_size);
    return SCENED_OK;
}

static scened_status set_poses(call *self, const arguments *args, poses *read) {
    TRY(read_nodes(self, args, read));
    TRY(read_array(self, args, "positions", read->count, 3 * sizeof(double), &read->positions));
    TRY(read_array(self, args, "rotations", read->count, 4 * sizeof(float), &read->rotations));
    if (read->count == 0)
        return SCENED_OK;
    const scened_id *nodes = (const void *)read->nodes.data;
    for (size_t i = 0; i < read->count && !client_is_trusted(self->client); i++)
        TRY(call_check_owner(self, nodes[i], true));
    field_set what = (argument(args, "positions") ? FIELD_BIT(FIELD_POSITION) : 0) |
                     (argument(args, "rotations") ? FIELD_BIT(FIELD_ROTATION) : 0);
    TRY(edit_will_write_many(self->member->editor, nodes, read->count, what));
    TRY(scened_set_poses(self->scene, read->count, nodes, (const void *)read->positions.data,
                         (const void *)read->rotations.data));
    if (argument_bool(args, "teleport", false))
        for (size_t i = 0; i < read->count; i++)
            TRY(call_scene(self, "teleport", scened_mark_teleported(self->scene, nodes[i])));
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
    HAS("nodes", &packed_ids_type, "The ids. Packed, each is a little-endian f64."),
    MAY_HAVE("positions", &type_base64, "Three little-endian f64 a node: x, y, z."),
    MAY_HAVE("rotations", &type_base64, "Four little-endian f32 a node: x, y, z, w."),
    MAY_HAVE("teleport", &type_bool, "Tell renderers not to interpolate these moves."),
    ALL_OF(&step_fields))};

const command transform_commands[] = {
    {"setTransform", run_set_transform, EDITOR, NODE_EDIT | OWNER_MAY_MOVE,
     "Sets parts of a node's transform, and leaves the rest.",
     TAKES(HAS("node", &type_node, "The node to place."),
           ALL_OF(&transform_fields_type),
           MAY_HAVE("space", ONE_OF("local", "world"), "Default: `local`, which `scale` needs."),
           MAY_HAVE("teleport", &type_bool, "Tell renderers not to interpolate this move."),
           ALL_OF(&revision_fields), ALL_OF(&step_fields)),
     .reply = &edit_reply},

    {"translate", run_translate, EDITOR, NODE_EDIT | OWNER_MAY_MOVE,
     "Moves a node by an offset.",
     TAKES(HAS("node", &type_node, "The node to move."),
           HAS("by", &type_vector, "The offset."),
           MAY_HAVE("space", ONE_OF("parent", "local", "world"), "Default: `parent`. `local` follows the node's own rotation."),
           ALL_OF(&revision_fields), ALL_OF(&step_fields)),
     .reply = &edit_reply},

    {"rotate", run_rotate, EDITOR, NODE_EDIT | OWNER_MAY_MOVE,
     "Turns a node about its own origin.",
     TAKES(HAS("node", &type_node, "The node to turn."),
           HAS("axis", &type_axis, "A vector may have any length but zero."),
           HAS("angle", &type_number, "In radians."),
           MAY_HAVE("space", ONE_OF("local", "parent", "world"), "Where the axis lies. Default: `local`."),
           ALL_OF(&revision_fields), ALL_OF(&step_fields)),
     .reply = &edit_reply},

    {"lookAt", run_look_at, EDITOR, NODE_EDIT | OWNER_MAY_MOVE,
     "Aims a node's -Z axis at a point.",
     TAKES(HAS("node", &type_node, "The node to aim."),
           HAS("target", &type_vector, "A point in the world, other than the node's origin."),
           MAY_HAVE("up", &type_vector, "Where its Y axis leans. Default: `[0,1,0]`."),
           ALL_OF(&revision_fields), ALL_OF(&step_fields)),
     .reply = &edit_reply},

    {"setPoses", run_set_poses, EDITOR, NODE_EDIT | OWNER_MAY_MOVE,
     "Sets the local positions and rotations of many nodes, all or none.",
     .request = &poses_request},

    {0},
};
// clang-format on
