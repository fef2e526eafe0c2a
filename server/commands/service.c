#include "server/commands/service.h"

#include "protocol/support/error.h"

/// The seconds for which a client may sit on its buffers while another needs the room.
#define STALLED_SECONDS 5.0

const char *const breach_names[BREACH_COUNT] = {
    [BREACH_CLIENTS] = "clients",
    [BREACH_COMMAND_RATE] = "command_rate",
    [BREACH_DESCRIPTORS] = "descriptors",
    [BREACH_EVENT_BACKLOG] = "event_backlog",
    [BREACH_FAILED_LOGINS] = "failed_logins",
    [BREACH_GUESTS_PER_ADDRESS] = "guests_per_address",
    [BREACH_HANDSHAKE_TIME] = "handshake_time",
    [BREACH_HANDSHAKES] = "handshakes",
    [BREACH_HELLO_SIZE] = "hello_size",
    [BREACH_HELLO_TIME] = "hello_time",
    [BREACH_LINE] = "line",
    [BREACH_MISSED_MESSAGES] = "missed_messages",
    [BREACH_PEER_TIME] = "peer_time",
    [BREACH_SCENES] = "scenes",
    [BREACH_STALLED_BUFFERS] = "stalled_buffers",
};

void client_dismiss(service *shared, client *self, const char *reason, const char *message) {
    if (self->dismissal.reason)
        return;
    self->dismissal.reason = reason;
    self->dismissal.message = message ? strdup(message) : NULL;
    shared->wake(shared, self);
}

void client_cut_off(service *shared, client *self, breach counted_as, const char *cause) {
    shared->counters.breaches[counted_as] += !self->cut_off_for;
    self->cut_off_for = cause;
    self->sink->on_broken(self);
}

static bool fits_share(client *self, size_t size) {
    size_t extra = size > self->buffered ? size - self->buffered : 0;
    return !(self->asks_ahead && share_is_scarce(self->share, RESOURCE_BUFFERS)) &&
           share_can_take(self->share, RESOURCE_BUFFERS, extra);
}

bool client_may_buffer(service *shared, client *self, size_t size) {
    if (!self->share || self->share->standing == STANDING_TRUSTED)
        return !self->share || share_has_room(self->share, RESOURCE_BUFFERS);
    if (fits_share(self, size))
        return true;
    double stalled_before = shared->now() - STALLED_SECONDS;
    for (client *each = TAILQ_FIRST(&shared->clients); each; each = TAILQ_NEXT(each, in_service)) {
        if (each == self || each->buffered <= SMALL_MESSAGE || each->progress_at > stalled_before ||
            each->share->standing > self->share->standing)
            continue;
        client_set_buffered(each, 0);
        client_cut_off(shared, each, BREACH_STALLED_BUFFERS,
                       "it sat on a part of --max-buffered that another client needed");
        if (fits_share(self, size))
            return true;
    }
    return false;
}
