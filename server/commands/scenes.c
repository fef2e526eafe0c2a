#include "server/commands/scenes.h"

#include "server/commands/delivery.h"
#include "server/commands/events.h"
#include "server/commands/gate.h"
#include "server/commands/load.h"
#include "server/commands/permission.h"
#include "server/commands/presence.h"
#include "server/commands/signals.h"
#include "server/physics/physics.h"
#include "server/scene/state.h"

#include <inttypes.h>

/// It stands still during a command, since the sender pays for the frames that it sets off.
static double subscribers_time(void *owner) {
    const service *shared = owner;
    return shared->is_in_command ? 0 : shared->now();
}

scened_status scenes_prepare(service *shared, const char *name, stage **made, scened_error *error) {
    const scened_server_options *options = &shared->options;
    TRY(stage_set_check_name(&shared->stages, name, error));
    if (shared->stages.count >= options->max_scenes) {
        shared->counters.breaches[BREACH_SCENES]++;
        return FAIL(error, SCENED_LIMIT,
                    "the server has all the scenes that --max-scenes allows (%" PRIu32 ")",
                    options->max_scenes);
    }
    TRY(stage_set_prepare(&shared->stages, name, made, error));
    if (physics_enable(*made) != SCENED_OK) {
        stage_release(*made);
        return FAIL_MEMORY(error);
    }
    events_watch_locks(shared, *made);
    signals_connect(shared, *made);
    // On the manual clock, what a subscriber gets must not depend on how fast the machine is.
    if (gate_is_guarded(shared) && shared->shares.is_timed && !stage_is_manual(*made))
        stream_meter((*made)->frames, subscribers_time, shared);
    if (!shared->teach_scripts(shared, *made)) {
        stage_release(*made);
        return FAIL_MEMORY(error);
    }
    if (options->on_scene) {
        (*made)->is_pinned = true;
        options->on_scene(options->user_data, name, (*made)->scene);
    }
    return SCENED_OK;
}

scened_status scenes_open(service *shared, stage *made, scened_error *error) {
    TRY(stage_set_check_name(&shared->stages, made->name, error));
    if (shared->store)
        TRY(store_add_scene(shared->store, made->name, made->scene, error));
    shared->teach_scripts(shared, made); // They may have changed while it was loading.
    stage_open(made);
    if (shared->store)
        made->serial = store_scene_serial(shared->store, made->scene);
    return SCENED_OK;
}

static bool admits_guests(const stage *host) {
    return host == host->set->main || host->scene->admits_guests;
}

/// A guest who is an admin could make itself a token for any scene, so nothing is hidden from it.
static bool exists_for(const stage *host, const grant *rights) {
    return !rights->is_guest || rights->role == SCENED_ROLE_ADMIN || admits_guests(host);
}

static bool is_listed_for(const stage *host, const grant *rights) {
    return grant_has_scene(rights, host->name) && exists_for(host, rights);
}

/// Leaves a client in no scene, and tells it that its scene is gone.
static void put_out(service *shared, client *member) {
    const stage *left = member->stage;
    delivery_flush(shared, member);
    presence_leave(shared, member);
    member->has_lost_scene = true;
    events_tell_dropped(shared, member, left->name);
    shared->wake(shared, member); // Its command may be waiting for that scene.
}

scened_status scenes_drop(service *shared, stage *dropped, scened_error *error) {
    if (dropped == shared->stages.main)
        return FAIL(error, SCENED_INVALID_ARGUMENT,
                    "the scene \"" MAIN_SCENE_NAME "\" cannot be dropped");
    if (dropped->is_advancing || scene_check_at_rest(dropped->scene) != SCENED_OK)
        return FAIL(error, SCENED_CONFLICT,
                    "a scene cannot be dropped from its own callback, or inside its own batch");
    while (!TAILQ_EMPTY(&dropped->members))
        put_out(shared, TAILQ_FIRST(&dropped->members));
    if (shared->store)
        store_drop_scene(shared->store, dropped->scene);
    stage_close(dropped);
    return SCENED_OK;
}

scened_status scenes_find(call *self, const grant *rights, const char *name, stage **found) {
    TRY(permission_check_scene(self, rights, name));
    if (!(*found = stage_set_find(&self->service->stages, name)) || !exists_for(*found, rights))
        return FAIL(&self->error, SCENED_NOT_FOUND, "there is no scene called \"%.100s\"", name);
    return SCENED_OK;
}

// ---- The commands ------------------------------------------------------------------------------

scened_status run_create_scene(call *self, const arguments *args) {
    const char *name = argument_text(args, KEY_SCENE, NULL);
    TRY(permission_check_scene(self, self->client->rights, name));
    stage *made;
    TRY(scenes_prepare(self->service, name, &made, &self->error));
    made->scene->admits_guests = argument_bool(args, KEY_GUESTS, false);
    scened_status status = args->at[KEY_FILE] || args->at[KEY_DOCUMENT]
                               ? load_start(self, args, made, SCENED_NO_NODE)
                               : scenes_open(self->service, made, &self->error);
    stage_release(made);
    return status;
}

scened_status run_set_scene(call *self, const arguments *args) {
    stage *found;
    TRY(scenes_find(self, self->client->rights, argument_text(args, KEY_SCENE, NULL), &found));
    bool is_open = argument_bool(args, KEY_GUESTS, admits_guests(found));
    if (found == self->service->stages.main && !is_open)
        return FAIL(&self->error, SCENED_INVALID_ARGUMENT,
                    "the scene \"" MAIN_SCENE_NAME "\" cannot be closed to guests: run without "
                    "--guests, or keep what is private in another scene");
    found->scene->admits_guests = is_open;
    for (client *each = TAILQ_FIRST(&found->members), *next; each; each = next) {
        next = TAILQ_NEXT(each, in_stage);
        if (!exists_for(found, each->rights))
            put_out(self->service, each);
    }
    return SCENED_OK;
}

scened_status run_drop_scene(call *self, const arguments *args) {
    stage *found;
    TRY(scenes_find(self, self->client->rights, argument_text(args, KEY_SCENE, NULL), &found));
    return scenes_drop(self->service, found, &self->error);
}

scened_status run_use(call *self, const arguments *args) {
    client *sender = self->client;
    stage *found;
    TRY(scenes_find(self, sender->rights, argument_text(args, KEY_SCENE, NULL), &found));
    if (found->serial)
        reply_int(self, "sceneSerial", found->serial);
    TRY(call_check_reply(self, strlen("}")));
    editor *seat = editor_create(found->editing, sender->id, sender);
    if (!seat)
        return FAIL_MEMORY(&self->error);
    delivery_flush(self->service, sender);
    presence_leave(self->service, sender);
    presence_enter(self->service, sender, found, seat);
    return SCENED_OK;
}

scened_status run_scenes(call *self, const arguments *args) {
    const grant *rights = self->client->rights;
    reply_open(self, "scenes", '[');
    STAGES_EACH (each, &self->service->stages) {
        if (!is_listed_for(each, rights))
            continue;
        json_write_separator(&self->reply);
        json_write_string(&self->reply, each->name);
    }
    reply_close(self, ']');
    if (!argument_bool(args, KEY_DETAIL, false))
        return SCENED_OK;
    reply_open(self, "details", '[');
    STAGES_EACH (each, &self->service->stages) {
        if (!is_listed_for(each, rights))
            continue;
        reply_open(self, NULL, '{');
        reply_text(self, "scene", each->name);
        reply_int(self, "clients", each->member_count);
        reply_bool(self, "paused", scened_is_paused(each->scene));
        if (self->service->options.guests)
            reply_bool(self, "guests", admits_guests(each));
        reply_close(self, '}');
    }
    reply_close(self, ']');
    return SCENED_OK;
}
