#include "protocol/base64.h"

#include <limits.h>
#include <openssl/evp.h>

void base64_encode(buffer *out, const void *bytes, size_t size) {
    char *at = buffer_reserve(out, (size + 2) / 3 * 4 + 1);
    if (at)
        out->size += (size_t)EVP_EncodeBlock((unsigned char *)at, bytes, (int)size);
}

bool base64_decode(buffer *out, const char *text, size_t size) {
    if (out->failed || size % 4 != 0 || size > INT_MAX)
        return false;
    // OpenSSL reads '=' as a zero wherever it stands, and counts the padding as bytes.
    const char *pad = memchr(text, '=', size);
    size_t padding = pad ? size - (size_t)(pad - text) : 0;
    if (padding > 2 || (padding && text[size - 1] != '='))
        return false;
    size_t expected = size / 4 * 3;
    char *at = buffer_reserve(out, expected);
    if (!at || EVP_DecodeBlock((unsigned char *)at, (const unsigned char *)text, (int)size) !=
                   (int)expected)
        return false;
    out->size += expected - padding;
    return true;
}
