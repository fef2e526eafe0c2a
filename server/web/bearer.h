// Tokens over HTTP, in the header "Authorization: Bearer TOKEN".
#ifndef SERVER_WEB_BEARER_H
#define SERVER_WEB_BEARER_H

#include "server/web/exchange.h"

/// Who may use a route on a server that has roles.
typedef enum readership {
    FOR_ANYONE,
    FOR_CLIENTS,   ///< Any token, a guest's included. Without --tokens, anyone.
    FOR_OPERATORS, ///< A token for every scene that is not a guest's.
} readership;

/// Sets the exchange's `onlooker` and `is_trusted`, or else writes the refusal and gives false.
bool bearer_admit(exchange *self, readership wanted);

#endif
