// A client opens as a stranger, logs in (login.c), and then goes from scene to scene. Several
// connections may log in as the same client. Others in a scene see them as one: the first to enter
// is announced, and so is the last to leave.
#include "server/service/client.h"

#include "protocol/support/error.h"
#include "server/scene/scene.h"
#include "server/service/messages.h"

#include <assert.h>
#include <inttypes.h>

// The seconds for which a client may sit on its buffers while another needs the room. A flood gets
// no such favour soon, since it would only sit on that room in turn.
#define STALLED_SECONDS 1.0
#define STALLED_SECONDS_FOR_FLOODS 5.0

// ---- Its life ----------------------------------------------------------------------------------

scened_status client_open(client *self, service *shared, const frame_sink *sink,
                          const size_t *queued_bytes, scened_error *error) {
    if (shared->client_count >= shared->options.max_clients) {
        shared->counters.breaches[BREACH_CLIENTS] += error != NULL;
        return FAIL(error, SCENED_LIMIT, "the server is full: --max-clients is %" PRIu32,
                    shared->options.max_clients);
    }
    if (shared->store)
        TRY(store_check_client(shared->store, shared->last_client_id + 1, error));
    standing rank = service_is_guarded(shared) ? STANDING_GUEST : STANDING_TRUSTED;
    *self = (client){.service = shared,
                     .member = {.stage = shared->stages.main},
                     .id = ++shared->last_client_id,
                     .share = &self->own_share,
                     .own_share = share_of_own(&shared->shares, rank),
                     .sink = sink,
                     .queued_bytes = queued_bytes};
    TAILQ_INSERT_TAIL(&shared->clients, self, in_service);
    shared->client_count++;
    shared->stranger_count++;
    return SCENED_OK;
}

void client_release_share(client *self) {
    client_set_buffered(self, 0);
    client_set_framed(self, 0);
    self->share->is_held_up = false; // Another of its connections that waits will say so again.
    if (self->rights)
        share_hold(self->share, RESOURCE_CONNECTIONS, 1, 0);
    else
        self->service->stranger_count--;
    shares_leave_place(&self->service->shares, self->place, self->share);
    share_release(self->share);
}

void client_close(client *self) {
    assert(!client_is_inside(self));
    TAILQ_REMOVE(&self->service->clients, self, in_service);
    self->service->client_count--;
    client_release_share(self);
    free(self->name);
    free(self->rights);
    free(self->dismissal.message);
}

void client_dismiss(client *self, const char *reason, const char *message) {
    if (self->dismissal.reason)
        return;
    self->dismissal.reason = reason;
    self->dismissal.message = message ? strdup(message) : NULL;
    client_wake(self);
}

void client_cut_off(client *self, breach counted_as, const char *cause) {
    self->service->counters.breaches[counted_as] += !self->cut_off_for;
    self->cut_off_for = cause;
    self->sink->on_broken(self);
}

// ---- Its scene ---------------------------------------------------------------------------------

static client *find_other_with_id(const client *self) {
    if (!service_is_guarded(self->service))
        return NULL; // Only a token gives two connections one id.
    MEMBERS_EACH (each, self->member.stage)
        if (each != self && each->id == self->id)
            return each;
    return NULL;
}

static void announce(client *self, bool has_joined) {
    stage *host = self->member.stage;
    client_share *outer = host->payer;
    host->payer = client_payer(self);
    events_push_client(self, has_joined ? EVENT_JOINED : EVENT_DISCONNECTED);
    scene_tell_client(host->scene, &(scened_client_info){self->id, self->name ? self->name : ""},
                      has_joined);
    host->payer = outer;
}

void client_enter(client *self, stage *entered, editor *author) {
    assert(self->rights && !client_is_inside(self) && entered->places[STAGES_OPEN].is_in);
    stage_wake(entered);
    self->member = (membership){.stage = entered, .editor = author};
    self->member.is_duplicate = find_other_with_id(self);
    self->has_lost_scene = false;
    editor_keep_history(author, self->wants_history && client_is_trusted(self));
    TAILQ_INSERT_TAIL(&entered->members, self, member.in_stage);
    entered->member_count++;
    if (!self->member.is_duplicate)
        announce(self, true);
}

void client_leave(client *self) {
    if (!client_is_inside(self))
        return;
    membership *own = &self->member;
    client_unsubscribe(self);
    editor_destroy(own->editor);
    own->editor = NULL;
    messages_discard(self);
    free(own->presence);
    own->presence = NULL;
    TAILQ_REMOVE(&own->stage->members, self, member.in_stage);
    own->stage->member_count--;
    client *heir = own->is_duplicate ? NULL : find_other_with_id(self);
    if (heir)
        heir->member.is_duplicate = false;
    else if (!own->is_duplicate)
        announce(self, false);
    *own = (membership){.stage = self->service->stages.main};
}

void client_expel(client *self) {
    const stage *left = self->member.stage;
    messages_flush(self);
    client_leave(self);
    self->has_lost_scene = true;
    events_tell_dropped(self, left->name);
    client_wake(self); // Its command may be waiting for that scene.
}

void client_listen(client *self, event_set wanted) {
    assert(!wanted || client_is_inside(self));
    if (self->member.events.wanted)
        LIST_REMOVE(self, member.events.link);
    self->member.events.wanted = wanted;
    if (wanted)
        LIST_INSERT_HEAD(&self->member.stage->listeners, self, member.events.link);
}

void client_unsubscribe(client *self) {
    client_listen(self, 0);
    stream_unsubscribe(self->member.subscription);
    self->member.subscription = NULL;
}

// ---- Its buffers -------------------------------------------------------------------------------

/// It is judged by `size` alone. What else it holds is small, or goes when its command ends.
static bool fits_share(client *self, size_t size) {
    size_t buffered = self->buffered;
    client_set_buffered(self, size);
    bool fits = share_has_room(self->share, RESOURCE_BUFFERS);
    client_set_buffered(self, buffered);
    self->promised = fits ? size : self->promised;
    return fits;
}

bool client_may_buffer(client *self, size_t size) {
    if (!self->share || self->share->standing == STANDING_TRUSTED)
        return !self->share || share_has_room(self->share, RESOURCE_BUFFERS);
    if (size <= self->promised || fits_share(self, size))
        return true;
    bool is_flood = self->share->conduct == CONDUCT_ASKS_AHEAD;
    double stalled_before =
        self->service->now() - (is_flood ? STALLED_SECONDS_FOR_FLOODS : STALLED_SECONDS);
    CLIENTS_EACH (each, self->service) {
        if (each == self || each->buffered <= SMALL_MESSAGE || each->progress_at > stalled_before ||
            each->share->standing > self->share->standing)
            continue;
        client_set_buffered(each, 0);
        client_cut_off(each, BREACH_STALLED_BUFFERS,
                       "it sat on a part of --max-buffered that another client needed");
        if (fits_share(self, size))
            return true;
    }
    return false;
}
