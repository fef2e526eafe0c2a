// The only file that knows http-parser.
#include "server/web/http_request.h"

#include "protocol/percent.h"
#include "protocol/support/error.h"

#include <ctype.h>
#include <http_parser.h>
#include <stdlib.h>
#include <strings.h>

enum {
    STOP_AFTER_HEADERS = 2, ///< As a result of on_headers_complete.
};

struct http_reader {
    http_parser parser;
    buffer text;    ///< The target, then each header's name and value, all ended by NUL.
    size_t strings; ///< How many of those have been ended.
};

#define REFUSE(error, code, ...) (scened_fail((error), SCENED_PARSE_ERROR, __VA_ARGS__), (code))

// ---- Gathering ---------------------------------------------------------------------------------

static void end_string(struct http_reader *reader) {
    buffer *text = &reader->text;
    while (text->size > 0 && isblank((unsigned char)text->data[text->size - 1]))
        text->size--;
    buffer_append_char(text, '\0');
    reader->strings++;
}

/// Each string may come in several pieces. Names are the odd ones.
static int gather(http_parser *parser, const char *piece, size_t size, bool is_name) {
    struct http_reader *reader = ((http_request *)parser->data)->reader;
    if (is_name != (reader->strings % 2 == 1))
        end_string(reader);
    buffer_append(&reader->text, piece, size);
    return 0;
}

static int on_name(http_parser *parser, const char *piece, size_t size) {
    return gather(parser, piece, size, true);
}

static int on_target_or_value(http_parser *parser, const char *piece, size_t size) {
    return gather(parser, piece, size, false);
}

static int on_headers_complete(http_parser *parser) {
    http_request *self = parser->data;
    end_string(self->reader);
    self->is_whole = true;
    self->method = http_method_str(parser->method);
    self->is_old = parser->http_major != 1 || parser->http_minor == 0;
    self->keeps_alive = http_should_keep_alive(parser);
    self->asks_upgrade = parser->upgrade;
    return STOP_AFTER_HEADERS;
}

static const http_parser_settings callbacks = {
    .on_url = on_target_or_value,
    .on_header_field = on_name,
    .on_header_value = on_target_or_value,
    .on_headers_complete = on_headers_complete,
};

// ---- Interpreting ------------------------------------------------------------------------------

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

// ---- The interface -----------------------------------------------------------------------------

http_code http_request_read(http_request *self, const char *bytes, size_t *size,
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

void http_request_free(http_request *self) {
    if (self->reader)
        buffer_free(&self->reader->text);
    free(self->reader);
    buffer_free(&self->path);
    *self = (http_request){0};
}

const char *http_code_name(http_code code) {
    return http_status_str((enum http_status)code);
}
