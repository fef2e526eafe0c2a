// Standard, padded base64, by OpenSSL.
#ifndef PROTOCOL_BASE64_H
#define PROTOCOL_BASE64_H

#include "protocol/support/buffer.h"

/// Appends the text for `size` bytes, which is less than 1 GiB.
void base64_encode(buffer *out, const void *bytes, size_t size);

/// Appends the bytes. False if `text` is not base64, or if `out` has failed.
bool base64_decode(buffer *out, const char *text, size_t size);

#endif
