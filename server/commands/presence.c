#include "server/commands/presence.h"

#include "server/commands/events.h"
#include "server/commands/table.h"

enum {
    MAX_PRESENCE = 64 << 10,
};

void presence_join(service *shared, client *self) {
    if (self->has_joined)
        return;
    self->has_joined = true;
    events_push_client(shared, self, EVENT_JOINED);
}

void presence_leave(service *shared, client *self) {
    client_unsubscribe(shared, self);
    editor_destroy(self->editor);
    self->editor = NULL;
    free(self->presence);
    self->presence = NULL;
    if (self->has_joined)
        events_push_client(shared, self, EVENT_DISCONNECTED);
    self->has_joined = false;
}

scened_status run_clients(call *self, const arguments *args) {
    (void)args;
    reply_open(self, "clients", '[');
    for (const client *each = TAILQ_FIRST(&self->service->clients); each;
         each = TAILQ_NEXT(each, in_service)) {
        if (!each->has_joined || each->stage != self->client->stage)
            continue;
        reply_open(self, NULL, '{');
        events_describe_client(&self->reply, each);
        reply_close(self, '}');
        TRY(call_check_reply(self, 0));
    }
    reply_close(self, ']');
    return SCENED_OK;
}

static scened_status print_state(call *self, const cJSON *state, buffer *text) {
    if (json_check_value(state, &self->error) != SCENED_OK)
        return error_add_context(&self->error, "\"state\"");
    TRY(call_json_text(self, state, text));
    if (text->size > MAX_PRESENCE)
        return FAIL(&self->error, SCENED_LIMIT, "\"state\" is %zu bytes, and the limit is %d",
                    text->size, MAX_PRESENCE);
    return SCENED_OK;
}

scened_status run_set_presence(call *self, const arguments *args) {
    buffer text = {0};
    if (print_state(self, args->at[KEY_STATE], &text) != SCENED_OK) {
        buffer_free(&text);
        return self->error.code;
    }
    free(self->client->presence);
    self->client->presence = text.data;
    events_push_client(self->service, self->client, EVENT_PRESENCE);
    return SCENED_OK;
}
