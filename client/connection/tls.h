// TLS over a socket that does not block. tls/openssl.c has it, and tls/absent.c stands in for that.
#ifndef CLIENT_CONNECTION_TLS_H
#define CLIENT_CONNECTION_TLS_H

#include <scened/types.h>

/// What a client trusts, and its present connection.
typedef struct tls_link tls_link;

/// How far a read or a write has come. With no `size` and no end, the socket is not ready.
typedef struct transfer {
    size_t size;
    bool has_ended;
    const char *problem; ///< Why it has ended, or NULL if the other end just closed.
} transfer;

typedef enum tls_progress {
    TLS_DONE,
    TLS_WANTS_READ,
    TLS_WANTS_WRITE,
    TLS_FAILED,
} tls_progress;

/// `ca_file` may be NULL, for the system's certificates.
scened_status tls_create(const char *ca_file, tls_link **created, scened_error *error);
void tls_destroy(tls_link *self);

/// Forgets the last connection, and begins one that only `host` can answer. False without memory.
bool tls_begin(tls_link *self, int socket, const char *host);

tls_progress tls_shake_hands(tls_link *self, scened_error *error);

/// Reads whole records, so that nothing is left where poll() would not see it. `room` is at least
/// 16 KiB.
transfer tls_receive(tls_link *self, char *space, size_t room);

/// What is left over must be offered again, though it may have moved or grown.
transfer tls_send(tls_link *self, const char *bytes, size_t size);

#endif
