// What streams need of their credentials.
#ifndef SERVER_NET_TLS_CREDENTIALS_H
#define SERVER_NET_TLS_CREDENTIALS_H

#include "server/net/tls.h"

#include <openssl/ssl.h>

struct tls_credentials {
    char *certificate_file, *key_file;
    SSL_CTX *context; ///< Each stream holds a reference to the one that it began with.
    BIO_METHOD *pipe;
};

/// How OpenSSL reaches a stream's bytes. NULL if memory ran out.
BIO_METHOD *tls_create_pipe(void);

/// The first cause in this thread's queue of OpenSSL errors, which it empties.
const char *tls_take_reason(void);

#endif
