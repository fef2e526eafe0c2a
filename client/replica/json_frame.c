// Decodes a frame that is a line of JSON. Keys that it does not know are passed over.
#include "client/replica/copy.h"

#include "protocol/json_read.h"

#define MAX_COUNTER ((1ULL << 53) - 1)

static scened_status read_id(scened_replica *replica, const cJSON *value, scened_id *node) {
    return json_to_uint(value, JSON_ID_LIMIT - 1, node)
               ? SCENED_OK
               : FAIL_FRAME(replica, "%s is not an id", json_kind(value));
}

static scened_status read_flag(scened_replica *replica, const cJSON *frame, const char *key,
                               bool *flag) {
    const cJSON *value = json_get(frame, key);
    *flag = cJSON_IsTrue(value);
    return !value || cJSON_IsBool(value) ? SCENED_OK
                                         : FAIL_FRAME(replica, "%s is not a boolean", key);
}

static scened_status read_heading(scened_replica *replica, const cJSON *frame) {
    frame_heading heading = {.time = cJSON_GetNumberValue(json_get(frame, "time"))};
    if (!json_to_uint(json_get(frame, "seq"), MAX_COUNTER, &heading.seq) ||
        !json_to_uint(json_get(frame, "tick"), MAX_COUNTER, &heading.tick))
        return FAIL_FRAME(replica, "seq and tick must be whole numbers");
    TRY(read_flag(replica, frame, "reset", &heading.reset));
    TRY(read_flag(replica, frame, "paused", &heading.paused));
    TRY(read_flag(replica, frame, "more", &heading.more));
    return replica_begin_frame(replica, &heading);
}

static scened_status read_added(scened_replica *replica, const cJSON *entry) {
    scened_id node, parent = SCENED_NO_NODE;
    int64_t order = 0;
    TRY(read_id(replica, json_get(entry, "node"), &node));
    TRY(replica_read_place(replica, entry, &parent, &order));
    return replica_add(replica, node, parent, order, entry);
}

static scened_status read_changed(scened_replica *replica, const cJSON *entry) {
    scened_id node;
    TRY(read_id(replica, json_get(entry, "node"), &node));
    return replica_change(replica, node, entry);
}

static scened_status read_transform(scened_replica *replica, const cJSON *entry) {
    double n[13];
    if (json_to_numbers(entry, n, 13) != 13)
        return FAIL_FRAME(replica, "a transform is not an id and 12 finite numbers");
    scened_id node;
    slot at;
    TRY(read_id(replica, entry->child, &node));
    TRY(replica_named(replica, node, &at));
    affine pose = {{{n[1], n[2], n[3]}, {n[4], n[5], n[6]}, {n[7], n[8], n[9]}},
                   {n[10], n[11], n[12]}};
    return replica_set_pose(replica, at, &pose);
}

/// A list has entries for `read`, or else bare ids for `apply`.
typedef struct list_reader {
    const char *key;
    scened_status (*read)(scened_replica *replica, const cJSON *entry);
    scened_status (*apply)(scened_replica *replica, scened_id node);
} list_reader;

static scened_status read_list(scened_replica *replica, const cJSON *list,
                               const list_reader *reader) {
    if (list && !cJSON_IsArray(list))
        return FAIL_FRAME(replica, "%s is not a list", json_kind(list));
    const cJSON *entry;
    cJSON_ArrayForEach (entry, list) {
        scened_id node;
        if (reader->read) {
            TRY(reader->read(replica, entry));
        } else {
            TRY(read_id(replica, entry, &node));
            TRY(reader->apply(replica, node));
        }
    }
    return SCENED_OK;
}

static scened_status read_frame(scened_replica *replica, const cJSON *frame) {
    static const list_reader lists[] = {
        {"added", .read = read_added},
        {"changed", .read = read_changed},
        {"removed", .apply = replica_remove},
        {"left", .apply = replica_leave},
        {"world", .read = read_transform},
        {"local", .read = read_transform},
        {"teleported", .apply = replica_teleport},
    };
    const char *event = cJSON_GetStringValue(json_get(frame, "event"));
    if (!event && !json_get(frame, "ok"))
        return FAIL_FRAME(replica, "it is not an object with an event");
    if (!event || strcmp(event, "frame") != 0)
        return FAIL(&replica->error, SCENED_INVALID_ARGUMENT, "this is %s, not a frame",
                    event ? "another event" : "a reply");

    TRY(read_heading(replica, frame));
    if (json_get(frame, "world"))
        TRY(replica_use_space(replica, false));
    if (json_get(frame, "local"))
        TRY(replica_use_space(replica, true));
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        if (read_list(replica, json_get(frame, lists[i].key), &lists[i]) != SCENED_OK)
            return error_add_context(&replica->error, "%s", lists[i].key);

    const cJSON *camera = json_get(frame, "camera");
    scened_id node = SCENED_NO_NODE;
    if (camera && !cJSON_IsNull(camera))
        TRY(read_id(replica, camera, &node));
    return camera ? replica_use_camera(replica, node) : SCENED_OK;
}

scened_status replica_decode_json(scened_replica *replica, const char *text, size_t size) {
    cJSON *frame;
    scened_status status = replica_parse(replica, text, size, &frame);
    if (status == SCENED_OK)
        status = read_frame(replica, frame);
    cJSON_Delete(frame);
    return status;
}
