// What the peers of one port share, and the limits on those that have no session.
#ifndef SERVER_WEB_SITE_H
#define SERVER_WEB_SITE_H

#include "server/web/peer.h"

enum {
    /// Peers with a deadline, as every one without a session has. One more makes the nearest
    /// deadline come at once, so idle connections give way before those that are being answered.
    MAX_VISITORS = 1024,

    FULL_SERVER_SECONDS = 1, ///< To start speaking, while there is no room for a session.
    IDLE_SECONDS = 10,       ///< Between a response and the next request.
    REQUEST_SECONDS = 10,    ///< From the first byte of a request to the end of its headers.
    STALL_SECONDS = 60,      ///< For a response that makes no progress.
};

struct site {
    hub *hub;
    bool is_loopback; ///< Whether the port can be reached only from this machine.
    int port;
    TAILQ_HEAD(, peer) visitors;
    size_t visitor_count;
    client_share scrapes; ///< The time that viewers and players have spent on /metrics.

    // The port's owner keeps these up to date.
    uint64_t connections; ///< Ever accepted.
    struct {
        bool is_on;
        int64_t expiry; ///< Of the certificate, in Unix time.
        uint64_t handshakes, failures;
    } tls;
};

void site_init(site *self, hub *sessions, bool is_loopback, int port);

/// Sets or moves a peer's deadline. To make room, it may update and close other peers.
void site_set_deadline(peer *visitor, double seconds);
void site_clear_deadline(peer *visitor);

/// Acts on the deadlines that have come. Call it a few times a second while there are visitors.
void site_sweep(site *self);

#endif
