// A build without TLS can make no tls_link, so nothing here is ever handed one.
#include "client/connection/tls.h"
#include "protocol/support/error.h"

#include <stdlib.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"

scened_status tls_create(const char *ca_file, tls_link **created, scened_error *error) {
    return FAIL(error, SCENED_INVALID_ARGUMENT, "tls:// needs a build with -DSCENED_TLS=ON");
}

// clang-format off
void tls_destroy(tls_link *self) { abort(); }
bool tls_begin(tls_link *self, int socket, const char *host) { abort(); }
tls_progress tls_shake_hands(tls_link *self, scened_error *error) { abort(); }
transfer tls_receive(tls_link *self, char *space, size_t room) { abort(); }
transfer tls_send(tls_link *self, const char *bytes, size_t size) { abort(); }
// clang-format on
