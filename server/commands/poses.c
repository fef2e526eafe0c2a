// `setPoses`: many nodes' positions and rotations, as packed arrays.
#include "protocol/base64.h"
#include "server/commands/permission.h"

#include <math.h>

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
        TRY(permission_check_move(self, nodes[i]));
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

scened_status run_set_poses(call *self, const arguments *args) {
    poses read = {0};
    scened_status status = set_poses(self, args, &read);
    buffer_free(&read.nodes);
    buffer_free(&read.positions);
    buffer_free(&read.rotations);
    return status;
}
