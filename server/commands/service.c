#include "server/commands/service.h"

#include "protocol/support/error.h"

const char *const breach_names[BREACH_COUNT] = {
    [BREACH_CLIENTS] = "clients",
    [BREACH_COMMAND_RATE] = "command_rate",
    [BREACH_DESCRIPTORS] = "descriptors",
    [BREACH_EVENT_BACKLOG] = "event_backlog",
    [BREACH_FAILED_LOGINS] = "failed_logins",
    [BREACH_HANDSHAKE_TIME] = "handshake_time",
    [BREACH_HANDSHAKES] = "handshakes",
    [BREACH_HELLO_SIZE] = "hello_size",
    [BREACH_HELLO_TIME] = "hello_time",
    [BREACH_LINE] = "line",
    [BREACH_PEER_TIME] = "peer_time",
    [BREACH_SCENES] = "scenes",
};

void client_dismiss(service *shared, client *self, const char *reason, const char *message) {
    if (self->dismissal.reason)
        return;
    self->dismissal.reason = reason;
    self->dismissal.message = message ? strdup(message) : NULL;
    shared->wake(shared, self);
}
