// One HTTP request on its way to a response, and the helpers that its route works with.
#ifndef SERVER_WEB_EXCHANGE_H
#define SERVER_WEB_EXCHANGE_H

#include "server/web/http_request.h"
#include "server/web/peer.h"

typedef struct exchange exchange;

struct exchange {
    peer *peer;
    http_request request;
    bool is_answered;        ///< A response has begun, or a job will begin it.
    bool is_last;            ///< The connection closes after it.
    const char *cors_origin; ///< Another origin that may read the response, or NULL.
    uint64_t onlooker;       ///< The client that audiences apply to, or SCENED_SEES_ALL.
    bool is_trusted;         ///< It is an editor's or an admin's.
    buffer head;             ///< The response's, while it is being written.
    /// The rest of a response that cannot be written at once, or NULL. Later requests wait for it.
    job *job;
    /// Called whenever the job may go on. False once the response is whole.
    bool (*step)(exchange *self);
    void (*upgrade)(peer *); ///< Takes the connection over once the response is sent, or NULL.
};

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
/// client has this `version` already. `policy` is its Content-Security-Policy, or NULL.
bool response_offer_file(exchange *self, const char *media_type, size_t size, const char *version,
                         const char *policy);

#endif
