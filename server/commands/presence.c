#include "server/commands/presence.h"

#include "server/commands/delivery.h"
#include "server/commands/events.h"
#include "server/commands/signals.h"
#include "server/commands/table.h"
#include "server/scene/notices.h"

enum {
    MAX_PRESENCE = 64 << 10,
};

static client *find_twin(const client *self) {
    client *each = self->may_have_twins ? TAILQ_FIRST(&self->stage->members) : NULL;
    while (each && (each == self || each->id != self->id))
        each = TAILQ_NEXT(each, in_stage);
    return each;
}

static void announce(service *shared, client *self, bool has_joined) {
    client_share *outer = shared->payer;
    shared->payer = client_payer(self);
    events_push_client(shared, self, has_joined ? EVENT_JOINED : EVENT_DISCONNECTED);
    scene_tell_client(self->stage->scene,
                      &(scened_client_info){self->id, self->name ? self->name : ""}, has_joined);
    shared->payer = outer;
}

void presence_enter(service *shared, client *self, stage *entered, editor *seat) {
    stage_wake(entered);
    self->stage = entered;
    self->editor = seat;
    self->has_lost_scene = false;
    editor_keep_history(seat, self->wants_history && client_is_trusted(self));
    self->has_twin = find_twin(self);
    TAILQ_INSERT_TAIL(&entered->members, self, in_stage);
    entered->member_count++;
    if (!self->has_twin)
        announce(shared, self, true);
}

void presence_leave(service *shared, client *self) {
    if (!client_is_inside(self))
        return;
    signals_end(self);
    delivery_discard(self);
    client_unsubscribe(shared, self);
    editor_destroy(self->editor);
    self->editor = NULL;
    free(self->presence);
    self->presence = NULL;
    TAILQ_REMOVE(&self->stage->members, self, in_stage);
    self->stage->member_count--;
    client *heir = self->has_twin ? NULL : find_twin(self);
    if (heir)
        heir->has_twin = false;
    else if (!self->has_twin)
        announce(shared, self, false);
    self->stage = shared->stages.main;
}

scened_status run_clients(call *self, const arguments *args) {
    (void)args;
    reply_open(self, "clients", '[');
    for (const client *each = TAILQ_FIRST(&self->client->stage->members); each;
         each = TAILQ_NEXT(each, in_stage)) {
        if (each->has_twin)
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
