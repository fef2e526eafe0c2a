// Reads the events that are not frames.
#include "client/connection/connection.h"

#include "protocol/json_write.h"
#include "protocol/support/error.h"

static const char *const kind_names[] = {
    [SCENED_NOTICE_JOINED] = "joined",
    [SCENED_NOTICE_DISCONNECTED] = "disconnected",
    [SCENED_NOTICE_PRESENCE] = "presence",
    [SCENED_NOTICE_LOCK] = "lock",
    [SCENED_NOTICE_INPUT] = "input",
    [SCENED_NOTICE_SIGNAL] = "signal",
    [SCENED_NOTICE_SCENE_DROPPED] = "sceneDropped",
    [SCENED_NOTICE_CLOSING] = "closing",
    [SCENED_NOTICE_RECONNECTING] = "reconnecting",
    [SCENED_NOTICE_RECONNECTED] = "reconnected",
    [SCENED_NOTICE_SUBSCRIPTION_LOST] = "subscriptionLost",
};

static scened_notice_kind kind_of(const char *name) {
    for (scened_notice_kind kind = SCENED_NOTICE_JOINED; kind < COUNT_OF(kind_names); kind++)
        if (strcmp(name, kind_names[kind]) == 0)
            return kind;
    return SCENED_NOTICE_OTHER;
}

static const char *name_key(scened_notice_kind kind) {
    if (kind == SCENED_NOTICE_SCENE_DROPPED)
        return "scene";
    return kind == SCENED_NOTICE_CLOSING ? "reason" : "name";
}

scened_status scened_client_read_notice(scened_client *client, const scened_event *event,
                                        const scened_notice **notice) {
    *notice = NULL;
    if (!event || event->is_frame)
        return FAIL(&client->error, SCENED_INVALID_ARGUMENT, "the event is NULL or a frame");
    cJSON_Delete(client->notice_source);
    TRY(json_parse(event->data, event->size, &client->notice_source, &client->error));
    const cJSON *source = client->notice_source, *state = json_get(source, "state");
    const cJSON *value = state ? state : json_get(source, "data");
    buffer_reset(&client->notice_json);
    if (value)
        json_write_value(&client->notice_json, value);
    else
        buffer_append_text(&client->notice_json, "null");

    scened_notice *read = &client->notice;
    scened_notice_kind kind = kind_of(text_in(source, "event"));
    *read = (scened_notice){.kind = kind,
                            .name = text_in(source, name_key(kind)),
                            .message = text_in(source, "message"),
                            .restarted = cJSON_IsTrue(json_get(source, "restarted")),
                            .json = buffer_text(&client->notice_json),
                            .locked = cJSON_IsTrue(json_get(source, "locked"))};
    if (!read->json)
        return FAIL_MEMORY(&client->error);
    json_to_uint(json_get(source, kind == SCENED_NOTICE_SIGNAL ? "from" : "client"),
                 JSON_ID_LIMIT - 1, &read->client);
    json_to_uint(json_get(source, "node"), JSON_ID_LIMIT - 1, &read->node);
    *notice = read;
    return SCENED_OK;
}
