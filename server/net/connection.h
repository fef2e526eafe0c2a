// One socket, which carries the bytes of one peer and knows nothing of what they mean.
#ifndef SERVER_NET_CONNECTION_H
#define SERVER_NET_CONNECTION_H

#include "server/net/server.h"
#include "server/net/tls.h"
#include "server/web/peer.h"

struct connection {
    uv_tcp_t socket;
    scened_server *server;
    connection_phase phase;
    TAILQ_ENTRY(connection) link; ///< In the server's list for that phase.
    uint64_t phase_began;         ///< In the loop's milliseconds.
    network_id network;
    bool has_read, is_reading, is_writing;
    size_t writing; ///< The bytes of the peer's output that `write` holds.
    uv_write_t write;

    struct handshake *handshake; ///< From the first bytes of a handshake to its end.
    tls_stream *tls;             ///< From then on.
    buffer encrypted;            ///< What `write` holds of TLS records.

    peer peer; ///< Open in PHASE_SERVED alone.
};

/// Takes the listener's waiting connection, and puts it in PHASE_NEW. Gives libuv's result.
int connection_accept(scened_server *server, connection **accepted);

void connection_await_handshake(connection *self);

/// Opens its peer. With TLS, it passes on what is left of the bytes that were fed.
void connection_serve(connection *self);

/// Sends `text` as it is, if the socket has room, and lingers.
void connection_refuse(connection *self, const buffer *text);

/// The same with an error as a line of JSON.
void connection_refuse_with(connection *self, const scened_error *error);

/// Closes the socket, whatever it has yet to send. The memory lasts until the loop next turns.
void connection_close(connection *self);

/// It may close the connection.
void connection_set_reading(connection *self, bool should_read);

/// Takes over the records of a handshake, and goes on with that once they are sent.
void connection_send_handshake(connection *self, buffer *records);

/// Whether the other end has confirmed all that was written.
bool connection_has_delivered(const connection *self);

typedef struct address_text {
    char text[INET6_ADDRSTRLEN];
} address_text;

/// The other end's IP address, for the log.
address_text connection_address(const connection *self);

#endif
