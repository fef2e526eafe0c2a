#include "server/web/exchange.h"

#include "server/web/media_types.h"
#include "server/web/site.h"

#include <math.h>
#include <stdio.h>
#include <time.h>

/// strftime() would follow the embedding program's locale.
static void write_date(exchange *self) {
    static const char days[][4] = {"Sun", "Mon", "Tue", "Wed", "Thu", "Fri", "Sat"};
    static const char months[][4] = {"Jan", "Feb", "Mar", "Apr", "May", "Jun",
                                     "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"};
    struct tm now;
    if (!gmtime_r(&(time_t){time(NULL)}, &now))
        return;
    char date[80];
    (void)snprintf(date, sizeof date, "%s, %02d %s %d %02d:%02d:%02d GMT", days[now.tm_wday],
                   now.tm_mday, months[now.tm_mon], now.tm_year + 1900, now.tm_hour, now.tm_min,
                   now.tm_sec);
    response_header(self, "Date", date);
}

static void write_persistence(exchange *self) {
    response_header(self, "Connection", self->is_last ? "close" : "keep-alive");
    if (self->is_last)
        return;
    char timeout[32];
    (void)snprintf(timeout, sizeof timeout, "timeout=%d", IDLE_SECONDS);
    response_header(self, "Keep-Alive", timeout);
}

void response_begin(exchange *self, http_code code) {
    char line[80];
    (void)snprintf(line, sizeof line, "HTTP/1.1 %d %s\r\n", code, http_code_name(code));
    buffer_append_text(&self->head, line);
    if (code == HTTP_SWITCHING_PROTOCOLS)
        return;
    write_date(self);
    write_persistence(self);
    response_header(self, "X-Content-Type-Options", "nosniff");
    response_header(self, "Cross-Origin-Resource-Policy", "same-origin");
    response_header(self, "Vary", "Origin");
    if (!self->cors_origin)
        return;
    response_header(self, "Access-Control-Allow-Origin", self->cors_origin);
    response_header(self, "Access-Control-Expose-Headers", "ETag");
}

void response_header(exchange *self, const char *name, const char *value) {
    buffer_append_text(&self->head, name);
    buffer_append_text(&self->head, ": ");
    buffer_append_text(&self->head, value);
    buffer_append_text(&self->head, "\r\n");
}

void response_end(exchange *self) {
    buffer_append_text(&self->head, "\r\n");
    outbox_add_reply(&self->peer->output, &self->head);
}

bool response_end_with_body(exchange *self, const char *media_type, size_t size) {
    char length[24];
    (void)snprintf(length, sizeof length, "%zu", size);
    response_header(self, "Content-Type", media_type);
    response_header(self, "Content-Length", length);
    response_end(self);
    return !self->request.method || strcmp(self->request.method, "HEAD") != 0;
}

void response_end_with_line(exchange *self, const char *line) {
    if (!response_end_with_body(self, PLAIN_TEXT, strlen(line) + 1))
        return;
    outbox_add_bytes(&self->peer->output, line, strlen(line));
    outbox_add_bytes(&self->peer->output, "\n", 1);
}

void response_refuse(exchange *self, http_code code, const char *format, ...) {
    char line[512];
    FORMAT_ARGUMENTS(line, format);
    // A browser shows its user nothing of a refused WebSocket, so the log has to.
    bool is_notable = code == HTTP_FORBIDDEN || code == HTTP_SERVER_ERROR;
    logger_write(&self->peer->site->hub->service.log,
                 is_notable ? SCENED_LOG_WARN : SCENED_LOG_DEBUG,
                 "refused an HTTP request with %d: %s", code, line);
    response_begin(self, code);
    response_end_with_line(self, line);
}

void response_put_off(exchange *self, double seconds, const char *line) {
    char whole[32];
    (void)snprintf(whole, sizeof whole, "%.0f", ceil(seconds));
    response_begin(self, HTTP_TOO_MANY_REQUESTS);
    response_header(self, "Retry-After", whole);
    response_end_with_line(self, line);
}

bool response_offer_file(exchange *self, const char *media_type, size_t size, const char *version,
                         const char *policy) {
    char tag[128];
    (void)snprintf(tag, sizeof tag, "\"%s\"", version);
    const char *known = http_request_header(&self->request, "If-None-Match");
    bool is_known = known && (strstr(known, tag) || strcmp(known, "*") == 0);
    response_begin(self, is_known ? HTTP_NOT_MODIFIED : HTTP_OK);
    response_header(self, "ETag", tag);
    response_header(self, "Cache-Control", "no-cache");
    if (policy)
        response_header(self, "Content-Security-Policy", policy);
    if (!is_known)
        return response_end_with_body(self, media_type, size);
    response_end(self);
    return false;
}
