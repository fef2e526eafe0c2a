// How much a client may ask for: how often, and how long a request. It depends on its role.
#ifndef SERVER_SESSION_RATION_H
#define SERVER_SESSION_RATION_H

#include "server/service/client.h"

/// What one connection has used. Starts as {0}.
typedef struct ration {
    pace commands;
    bool was_slowed;
} ration;

/// When the client may next run a command.
double ration_ready_at(const ration *self, const service *shared, const client *sender);

/// Counts and logs that the client has to wait.
void ration_note_slowed(ration *self, service *shared, const client *sender, double now);

void ration_charge(ration *self, const service *shared, const client *sender, size_t count,
                   double now);

/// Charges a viewer or a player for a request's bytes.
void ration_charge_size(ration *self, const service *shared, const client *sender, size_t size);

typedef struct line_limit {
    size_t size;
    const char *name; ///< What "the request is longer than".
    breach counted_as;
} line_limit;

line_limit ration_line_limit(const service *shared, const client *sender);

#endif
