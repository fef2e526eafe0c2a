// A client on a link: it cuts its requests anywhere, and hands all that comes back to the model.
#ifndef TESTS_SIMULATION_CLIENT_H
#define TESTS_SIMULATION_CLIENT_H

#include "tests/simulation/model/model.h"

extern struct totals {
    uint64_t requests, frames, split_frames, events, replicas_compared, restarts, crashes;
    uint64_t interruptions, outages;
} totals;

void client_connect(connection *modelled);
void client_disconnect(connection *modelled);

/// Sends a few requests without waiting, reads their replies, and perhaps begins another.
void client_talk(connection *modelled);

/// Sends one request and reads its reply. `fields` starts with a comma.
void client_ask(connection *modelled, const char *fields, ...) PRINTF(2);

/// Sends one request that `write` makes up, and reads nothing. False if it is in the middle of a
/// line.
bool client_send(connection *modelled, void (*write)(buffer *into, connection *from));

/// Expects no reply to what it has sent.
void client_give_up(connection *modelled);

bool client_is_cut_off(connection *modelled);

/// Reads one run of bytes, and leaves the rest.
void client_read_some(connection *modelled);

void client_read_all(connection *modelled);

/// Ends the connections that the model says the server has dismissed.
void clients_see_off(void);

#endif
