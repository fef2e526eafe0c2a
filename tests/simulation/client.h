// A client on a link: it cuts its requests anywhere, and hands all that comes back to the model.
#ifndef TESTS_SIMULATION_CLIENT_H
#define TESTS_SIMULATION_CLIENT_H

#include "tests/simulation/model/model.h"

extern struct totals {
    uint64_t requests, frames, split_frames, events, replicas_compared, restarts, crashes;
} totals;

void client_connect(connection *modelled);
void client_disconnect(connection *modelled);

/// Sends a few requests without waiting, reads their replies, and perhaps begins another.
void client_talk(connection *modelled);

/// Sends one request and reads its reply. `fields` starts with a comma.
void client_ask(connection *modelled, const char *fields, ...) PRINTF(2);

/// Reads one run of bytes, and leaves the rest.
void client_read_some(connection *modelled);

void client_read_all(connection *modelled);

/// Ends the connections that the model says the server has dismissed.
void clients_see_off(void);

#endif
