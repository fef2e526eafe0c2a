// A TLS connection before it is served. Its signature takes as long as a tick's work, and anyone
// can ask for one, so handshakes have threads of their own.
#ifndef SERVER_NET_HANDSHAKE_H
#define SERVER_NET_HANDSHAKE_H

#include "server/net/connection.h"

enum {
    MAX_HANDSHAKES = 4096, ///< One more closes the oldest.
};

/// Takes bytes from a connection in PHASE_HANDSHAKING, and reads no more until they are dealt with.
void handshake_receive(connection *owner, const char *bytes, size_t size);

/// The last step's answer has been sent: reads on, or has the connection served.
void handshake_go_on(connection *owner);

/// Lets go of the connection's handshake, if it has one.
void handshake_abandon(connection *owner);

/// Counts and logs a failure of TLS, in a handshake or later.
void handshake_report_failure(connection *owner, const char *problem);

#endif
