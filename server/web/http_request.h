// Reads the line and the headers of one HTTP request.
#ifndef SERVER_WEB_HTTP_REQUEST_H
#define SERVER_WEB_HTTP_REQUEST_H

#include "protocol/support/buffer.h"

#include <scened/types.h>

enum {
    HTTP_MAX_HEAD = 16 << 10, ///< The request line and the headers together.
};

/// The status codes in use.
typedef enum http_code {
    HTTP_SWITCHING_PROTOCOLS = 101,
    HTTP_OK = 200,
    HTTP_NO_CONTENT = 204,
    HTTP_NOT_MODIFIED = 304,
    HTTP_BAD_REQUEST = 400,
    HTTP_UNAUTHORIZED = 401,
    HTTP_FORBIDDEN = 403,
    HTTP_NOT_FOUND = 404,
    HTTP_METHOD_NOT_ALLOWED = 405,
    HTTP_REQUEST_TIMEOUT = 408,
    HTTP_URI_TOO_LONG = 414,
    HTTP_UPGRADE_REQUIRED = 426,
    HTTP_TOO_MANY_REQUESTS = 429,
    HTTP_HEADERS_TOO_LARGE = 431,
    HTTP_SERVER_ERROR = 500,
    HTTP_UNAVAILABLE = 503,
} http_code;

/// Starts as {0}. Its results are there once `is_whole`.
typedef struct http_request {
    size_t size; ///< The bytes read so far.
    bool is_whole;

    const char *method;
    buffer path;      ///< Percent-decoded and without the query, as a C string.
    bool is_old;      ///< It is not HTTP/1.1.
    bool keeps_alive; ///< The client means to send another.
    bool has_body;    ///< Which is left unread.
    bool asks_upgrade;

    struct http_reader *reader;
} http_request;

/// Reads no further than the end of the headers, and gives the bytes that it took in `*size`.
/// Gives HTTP_OK, or the code to refuse the request with.
http_code http_request_read(http_request *self, const char *bytes, size_t *size,
                            scened_error *error);

/// The value of the first header called `name`, in any letter case, or NULL.
const char *http_request_header(const http_request *self, const char *name);

/// Leaves it as {0}.
void http_request_free(http_request *self);

const char *http_code_name(http_code code);

#endif
