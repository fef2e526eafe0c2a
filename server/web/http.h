// HTTP/1.1 on one connection, and what a route needs to answer a request.
#ifndef SERVER_WEB_HTTP_H
#define SERVER_WEB_HTTP_H

#include "server/web/peer.h"

#define PLAIN_TEXT "text/plain; charset=utf-8"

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

/// The value of the first header called `name`, in any letter case, or NULL.
const char *http_request_header(const http_request *self, const char *name);

/// Makes a peer without a session speak HTTP.
void http_start(peer *self);

// ---- Responses ---------------------------------------------------------------------------------

typedef struct exchange exchange;

/// One request on its way to a response.
struct exchange {
    peer *peer;
    http_request request;
    bool is_answered;        ///< A response has begun, or a job will begin it.
    bool is_last;            ///< The connection closes after it.
    const char *cors_origin; ///< Another origin that may read the response, or NULL.
    uint64_t seen_by;        ///< The client that audiences apply to, or SCENED_SEES_ALL.
    bool is_trusted;         ///< It is an editor's or an admin's.
    buffer head;             ///< The response's, while it is being written.
    /// The rest of a response that cannot be written at once, or NULL. Later requests wait for it.
    job *job;
    /// Called whenever the job may go on. False once the response is whole.
    bool (*step)(exchange *self);
    void (*upgrade)(peer *); ///< Takes the connection over once the response is sent, or NULL.
};

/// As the `on_ready` of an exchange's job, whose owner is the exchange.
void exchange_resume(job *ready);

/// A response is response_begin(), any further headers, and one of the two ends.
void response_begin(exchange *self, http_code code);

/// `value` must hold no line end.
void response_header(exchange *self, const char *name, const char *value);

/// For a code that never has a body.
void response_end(exchange *self);

/// True if `size` bytes must now be added to the peer's output, as they must not after HEAD.
bool response_end_with_body(exchange *self, const char *media_type, size_t size);

/// Ends a response with one line of plain text.
void response_end_with_line(exchange *self, const char *line);

/// A whole response that says what was wrong.
void response_refuse(exchange *self, http_code code, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/// A whole response that says to come back in `seconds`, and why.
void response_put_off(exchange *self, double seconds, const char *line);

/// A whole response for a file but for its bytes: true if those must follow. They need not if the
/// client has this `version` already. `caching` is its Cache-Control, and `policy` is its
/// Content-Security-Policy or NULL.
bool response_offer_file(exchange *self, const char *media_type, size_t size, const char *version,
                         const char *caching, const char *policy);

// ---- Routes ------------------------------------------------------------------------------------

/// Writes a response, or gives the exchange a job. `rest` is the path after the route's prefix.
typedef void route_handler(exchange *self, const char *rest);

route_handler metrics_serve, websocket_serve;

/// Checks who is asking, and hands a whole request to its route.
void routes_serve(exchange *self);

/// Whether "HOST" or "HOST:PORT" names this machine to itself.
bool authority_is_loopback(const char *authority);

/// The same for a bare IP address.
bool ip_is_loopback(const char *ip);

/// Refuses an allowed origin or host that no request could ever match.
scened_status routes_check_options(const scened_server_options *options, scened_error *error);

/// A file of the web viewer, which is built into the program.
typedef struct viewer_file {
    const char *name;    ///< Its path, with no slash in front.
    const char *version; ///< A hash of its bytes.
    const char *bytes;
    size_t size;
} viewer_file;

/// Ends with one whose `name` is NULL. cmake/embed.cmake writes it.
extern const viewer_file viewer_files[];

#endif
