// Letting a connection in as some client: whether there is room for it, and whose share it uses.
#ifndef SERVER_COMMANDS_ADMISSION_H
#define SERVER_COMMANDS_ADMISSION_H

#include "server/commands/call.h"

/// What a connection needs in order to become a client. Starts as {0}.
typedef struct admission {
    client_share *share;  ///< NULL for an editor or an admin.
    guest_network *place; ///< Or NULL.
} admission;

/// Refuses if the caller has no room as `who`. Follow with one of the next two in any case.
scened_status admission_prepare(call *self, const identity *who, admission *plan);
void admission_cancel(service *shared, admission *plan);

/// Makes the connection that client. `rights` must last for as long as it is.
void admission_apply(service *shared, client *entrant, const admission *plan, uint64_t id,
                     const grant *rights);

/// For a new connection, and for one that closes.
void admission_begin(service *shared, client *stranger);
void admission_end(service *shared, client *leaver);

#endif
