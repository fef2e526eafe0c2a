// `hello`: who a client is. It checks everything before it changes anything.
#include "server/commands/admission.h"
#include "server/commands/delivery.h"
#include "server/commands/events.h"
#include "server/commands/gate.h"
#include "server/commands/presence.h"
#include "server/commands/scenes.h"

/// What the client is about to become.
typedef struct greeting {
    identity who;
    bool is_guest;   ///< And has no token yet.
    bool is_another; ///< Than it has been.
    stage *target;   ///< The scene to enter, or NULL to enter none.
    char *name;
    grant *own_rights;
    admission room;
    editor *seat;
} greeting;

static scened_status identify(call *self, const char *token, greeting *plan) {
    service *shared = self->service;
    client *sender = self->client;
    if (token && gate_is_guarded(shared)) {
        sender->has_failed_login = true;
        TRY(gate_identify(shared, token, sender->network, &plan->who, &self->error));
        sender->has_failed_login = false;
    } else if (sender->rights) {
        plan->who = (identity){sender->id, sender->rights};
    } else {
        TRY(gate_identify_stranger(shared, sender, &plan->who, &self->error));
    }
    plan->is_another = !sender->rights || plan->who.client != sender->id;
    plan->is_guest = shared->options.guests && !token && !sender->has_token;
    return SCENED_OK;
}

static scened_status choose_scene(call *self, const char *name, greeting *plan) {
    const client *sender = self->client;
    if (name)
        TRY(scenes_find(self, plan->who.rights, name, &plan->target));
    else if (plan->is_another && grant_has_scene(plan->who.rights, MAIN_SCENE_NAME))
        plan->target = self->service->stages.main;
    if (!plan->is_another && client_is_inside(sender) && plan->target == sender->stage)
        plan->target = NULL;
    return SCENED_OK;
}

static scened_status write_reply(call *self, const greeting *plan) {
    const client *sender = self->client;
    bool stays = !plan->target && !plan->is_another && client_is_inside(sender);
    const stage *inside = stays ? sender->stage : plan->target;
    reply_int(self, "protocol", SCENED_PROTOCOL_VERSION);
    reply_text(self, "version", SCENED_VERSION);
    reply_text(self, "epoch", self->service->epoch);
    reply_int(self, "client", plan->who.client);
    reply_text(self, "role", role_names[plan->who.rights->role]);
    reply_text(self, "scene", inside ? inside->name : NULL);
    if (inside && inside->serial)
        reply_int(self, "sceneSerial", inside->serial);
    if (plan->who.rights->is_guest)
        reply_bool(self, "guest", true);
    if (plan->is_guest) {
        char token[NEW_TOKEN_ROOM];
        if (!keyring_guest_token(&self->service->gate.keys, plan->who.client, token))
            return FAIL_MEMORY(&self->error);
        reply_text(self, "token", token);
    }
    return call_check_reply(self, strlen("}"));
}

static scened_status prepare(call *self, const arguments *args, greeting *plan) {
    const char *name = argument_text(args, KEY_NAME, NULL);
    size_t max_name = self->service->options.scene.max_name;
    TRY(identify(self, argument_text(args, KEY_TOKEN, NULL), plan));
    if (name && strlen(name) > max_name)
        return FAIL(&self->error, SCENED_LIMIT, "\"name\" is longer than --max-name (%zu bytes)",
                    max_name);
    TRY(choose_scene(self, argument_text(args, KEY_SCENE, NULL), plan));
    if (plan->is_another)
        TRY(admission_prepare(self, &plan->who, &plan->room));
    TRY(write_reply(self, plan));
    if ((name && !(plan->name = strdup(name))) ||
        (plan->is_another && !(plan->own_rights = grant_copy(plan->who.rights))) ||
        (plan->target &&
         !(plan->seat = editor_create(plan->target->editing, plan->who.client, self->client))))
        return FAIL_MEMORY(&self->error);
    return SCENED_OK;
}

static void apply(call *self, const arguments *args, const greeting *plan) {
    service *shared = self->service;
    client *sender = self->client;
    if (plan->is_another || plan->target) {
        delivery_flush(shared, sender);
        presence_leave(shared, sender);
    }
    if (plan->is_another) {
        admission_apply(shared, sender, &plan->room, plan->who.client, plan->own_rights);
        free(sender->own_rights);
        sender->own_rights = plan->own_rights;
        shared->payer = client_payer(sender);
        sender->has_lost_scene = false;
    }
    sender->has_token |= args->at[KEY_TOKEN] != NULL;
    sender->may_have_twins = gate_is_guarded(shared);
    sender->wants_history = argument_bool(args, KEY_HISTORY, sender->wants_history);
    sender->wants_heartbeat = argument_bool(args, KEY_HEARTBEAT, sender->wants_heartbeat);
    if (plan->name) {
        free(sender->name);
        sender->name = plan->name;
    }
    if (plan->target) {
        presence_enter(shared, sender, plan->target, plan->seat);
    } else if (client_is_inside(sender)) {
        editor_keep_history(sender->editor, sender->wants_history && client_is_trusted(sender));
        if (plan->name)
            events_push_client(shared, sender, EVENT_PRESENCE);
    }
}

scened_status run_hello(call *self, const arguments *args) {
    greeting plan = {0};
    scened_status status = prepare(self, args, &plan);
    if (status == SCENED_OK) {
        apply(self, args, &plan);
        return SCENED_OK;
    }
    admission_cancel(self->service, &plan.room);
    free(plan.name);
    free(plan.own_rights);
    return status;
}
