// A connection takes one request at a time, each after the response before it has gone. http-parser
// reads the request's line and headers. No route takes a body, so a request with one is the
// connection's last. A route writes its response at once, or leaves a job that adds to it whenever
// the output has room.
#include "server/web/http.h"

#include "protocol/percent.h"

#include <assert.h>
#include <ctype.h>
#include <http_parser.h>
#include <math.h>
#include <stdio.h>
#include <strings.h>
#include <time.h>

enum {
    STOP_AFTER_HEADERS = 2, ///< As a result of on_headers_complete.
};

struct http_reader {
    http_parser parser;
    buffer text;    ///< The target, then each header's name and value, all ended by NUL.
    size_t strings; ///< How many of those have been ended.
};

#define REFUSE(error, code, ...) (scened_fail((error), SCENED_PARSE_ERROR, __VA_ARGS__), (code))

// ---- Reading a request -------------------------------------------------------------------------

static void end_string(struct http_reader *reader) {
    buffer *text = &reader->text;
    while (text->size > 0 && isblank((unsigned char)text->data[text->size - 1]))
        text->size--;
    buffer_append_char(text, '\0');
    reader->strings++;
}

/// Each string may come in several pieces. Names are the odd ones.
static int gather(http_parser *parsing, const char *piece, size_t size, bool is_name) {
    struct http_reader *reader = ((http_request *)parsing->data)->reader;
    if (is_name != (reader->strings % 2 == 1))
        end_string(reader);
    buffer_append(&reader->text, piece, size);
    return 0;
}

static int on_name(http_parser *parsing, const char *piece, size_t size) {
    return gather(parsing, piece, size, true);
}

static int on_target_or_value(http_parser *parsing, const char *piece, size_t size) {
    return gather(parsing, piece, size, false);
}

static int on_headers_complete(http_parser *parsing) {
    http_request *self = parsing->data;
    end_string(self->reader);
    self->is_whole = true;
    self->method = http_method_str(parsing->method);
    self->is_old = parsing->http_major != 1 || parsing->http_minor == 0;
    self->keeps_alive = http_should_keep_alive(parsing);
    self->asks_upgrade = parsing->upgrade;
    return STOP_AFTER_HEADERS;
}

static const http_parser_settings callbacks = {
    .on_url = on_target_or_value,
    .on_header_field = on_name,
    .on_header_value = on_target_or_value,
    .on_headers_complete = on_headers_complete,
};

static const char *next_string(const char *string) {
    return string + strlen(string) + 1;
}

/// Looks among the headers after `previous`, which is the target or a value.
static const char *find_header(const struct http_reader *reader, const char *previous,
                               const char *name) {
    for (size_t i = 0; next_string(previous) < reader->text.data + reader->text.size; i++) {
        const char *string = next_string(previous);
        if (i % 2 == 1 && strcasecmp(previous, name) == 0)
            return string;
        previous = string;
    }
    return NULL;
}

const char *http_request_header(const http_request *self, const char *name) {
    return find_header(self->reader, self->reader->text.data, name);
}

static http_code decode_path(http_request *self, scened_error *error) {
    const char *target = self->reader->text.data;
    struct http_parser_url url = {0};
    if (http_parser_parse_url(target, strlen(target), false, &url) != 0)
        return REFUSE(error, HTTP_BAD_REQUEST, "the request's target is not a URL");
    const char *at = target + url.field_data[UF_PATH].off, *end = at + url.field_data[UF_PATH].len;
    if (at == end)
        buffer_append_char(&self->path, '/');
    for (; at < end; at++) {
        int byte = (unsigned char)*at;
        if (byte == '%') {
            byte = percent_escape_at(at);
            if (byte < 0)
                return REFUSE(error, HTTP_BAD_REQUEST, "a %% in a path must be written as %%25");
            at += 2;
        }
        if (byte == '\0')
            return REFUSE(error, HTTP_BAD_REQUEST, "a path cannot hold %%00");
        buffer_append_char(&self->path, (char)byte);
    }
    return buffer_text(&self->path) ? HTTP_OK : REFUSE(error, HTTP_SERVER_ERROR, "out of memory");
}

static http_code interpret(http_request *self, scened_error *error) {
    // A proxy in front might go by the other one.
    static const char *const only_once[] = {"Host", "Origin"};
    for (size_t i = 0; i < COUNT_OF(only_once); i++) {
        const char *first = http_request_header(self, only_once[i]);
        if (first && find_header(self->reader, first, only_once[i]))
            return REFUSE(error, HTTP_BAD_REQUEST, "the header %s is repeated", only_once[i]);
    }
    if (!self->is_old && !http_request_header(self, "Host"))
        return REFUSE(error, HTTP_BAD_REQUEST, "the header Host is missing");
    const char *length = http_request_header(self, "Content-Length");
    self->has_body =
        (length && strcmp(length, "0") != 0) || http_request_header(self, "Transfer-Encoding");
    return decode_path(self, error);
}

/// Reads no further than the end of the headers, and gives the bytes that it took in `*size`.
/// Gives HTTP_OK, or the code to refuse the request with.
static http_code http_request_read(http_request *self, const char *bytes, size_t *size,
                                   scened_error *error) {
    if (!self->reader) {
        if (!(self->reader = calloc(1, sizeof *self->reader)))
            return REFUSE(error, HTTP_SERVER_ERROR, "out of memory");
        http_parser_init(&self->reader->parser, HTTP_REQUEST);
    }
    struct http_reader *reader = self->reader;
    reader->parser.data = self;
    size_t room = HTTP_MAX_HEAD - self->size;
    *size = http_parser_execute(&reader->parser, &callbacks, bytes, *size < room ? *size : room);
    self->size += *size;

    enum http_errno fault = HTTP_PARSER_ERRNO(&reader->parser);
    if (fault != HPE_OK)
        return REFUSE(error, HTTP_BAD_REQUEST, "not valid HTTP: %s", http_errno_description(fault));
    if (reader->text.failed)
        return REFUSE(error, HTTP_SERVER_ERROR, "out of memory");
    if (self->is_whole)
        return interpret(self, error);
    if (self->size == HTTP_MAX_HEAD)
        return REFUSE(error, reader->strings == 0 ? HTTP_URI_TOO_LONG : HTTP_HEADERS_TOO_LARGE,
                      "the request's line and headers are longer than %d bytes", HTTP_MAX_HEAD);
    return HTTP_OK;
}

static void http_request_free(http_request *self) {
    if (self->reader)
        buffer_free(&self->reader->text);
    free(self->reader);
    buffer_free(&self->path);
    *self = (http_request){0};
}

// ---- Writing a response ------------------------------------------------------------------------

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
    assert(self->is_answered && self->head.size == 0);
    char line[80];
    (void)snprintf(line, sizeof line, "HTTP/1.1 %d %s\r\n", code,
                   http_status_str((enum http_status)code));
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
    assert(!strpbrk(value, "\r\n"));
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
    logger_write(&self->peer->site->hub->service->log,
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
                         const char *caching, const char *policy) {
    char tag[128];
    (void)snprintf(tag, sizeof tag, "\"%s\"", version);
    const char *known = http_request_header(&self->request, "If-None-Match");
    bool is_known = known && (strstr(known, tag) || strcmp(known, "*") == 0);
    response_begin(self, is_known ? HTTP_NOT_MODIFIED : HTTP_OK);
    response_header(self, "ETag", tag);
    response_header(self, "Cache-Control", caching);
    if (policy)
        response_header(self, "Content-Security-Policy", policy);
    if (!is_known)
        return response_end_with_body(self, media_type, size);
    response_end(self);
    return false;
}

// ---- The connection ----------------------------------------------------------------------------

void exchange_resume(job *ready) {
    peer *reader = ((exchange *)ready->owner)->peer;
    reader->carrier->update(reader->owner);
}

static void clear(exchange *current) {
    job_end(current->job);
    http_request_free(&current->request);
    buffer_free(&current->head);
    *current = (exchange){.peer = current->peer};
}

static void release(peer *self) {
    if (self->state)
        clear(self->state);
    free(self->state);
}

static void receive(peer *self, const char *bytes, size_t size) {
    if (!self->is_closing)
        buffer_append(&self->unread, bytes, size);
    self->output.failed |= self->unread.failed;
}

static void start_answer(exchange *current, bool is_last) {
    current->is_answered = true;
    current->is_last = is_last;
    site_set_deadline(current->peer, STALL_SECONDS);
}

static void read_request(exchange *current) {
    buffer *unread = &current->peer->unread;
    http_request *request = &current->request;
    if (request->size == 0)
        site_set_deadline(current->peer, REQUEST_SECONDS);
    size_t size = unread->size;
    scened_error error;
    http_code code = http_request_read(request, unread->data, &size, &error);
    unread->size -= size;
    memmove(unread->data, unread->data + size, unread->size);
    if (unread->size == 0)
        buffer_free(unread);

    if (code != HTTP_OK) {
        start_answer(current, true);
        response_refuse(current, code, "%s", error.message);
    } else if (request->is_whole) {
        // No route reads a body, and what is left of one must not pass for the next request.
        start_answer(current, !request->keeps_alive || request->has_body);
        routes_serve(current);
    }
}

static void start_closing(peer *self) {
    self->is_closing = true;
    buffer_free(&self->unread);
}

static void step_job(exchange *current) {
    if (current->job && !job_is_waiting(current->job) && !current->step(current)) {
        job_end(current->job);
        current->job = NULL;
    }
}

static void advance(peer *self) {
    if (self->output.failed || self->is_closing)
        return;
    exchange *current = self->state;
    step_job(current);
    if (current->job || self->output.size > 0)
        return;
    if (current->upgrade) {
        current->upgrade(self);
        return;
    }
    if (current->is_last) {
        start_closing(self);
        return;
    }
    if (current->is_answered) {
        clear(current);
        site_set_deadline(self, IDLE_SECONDS);
    }
    if (self->unread.size > 0)
        read_request(current);
    step_job(current);
    if (!current->is_answered && self->has_input_ended)
        start_closing(self);
}

static void expire(peer *self) {
    exchange *current = self->state;
    if (!current || current->is_answered) {
        self->output.failed = true;
    } else if (current->request.size == 0 && self->unread.size == 0) {
        start_closing(self);
    } else {
        start_answer(current, true);
        response_refuse(current, HTTP_REQUEST_TIMEOUT,
                        "the request's headers did not all come within %d seconds",
                        REQUEST_SECONDS);
    }
}

static const dialect http = {
    .receive = receive, .advance = advance, .expire = expire, .release = release};

void http_start(peer *self) {
    exchange *current = malloc(sizeof *current);
    if (current)
        *current = (exchange){.peer = self};
    else
        self->output.failed = true;
    site_set_deadline(self, REQUEST_SECONDS);
    peer_switch(self, &http, current);
}
