#include "protocol/support/error.h"

#include <stdio.h>
#include <string.h>
#include <unistr.h>

static const char *const status_names[] = {
    [SCENED_OK] = "ok",
    [SCENED_PARSE_ERROR] = "parse_error",
    [SCENED_UNKNOWN_COMMAND] = "unknown_command",
    [SCENED_INVALID_ARGUMENT] = "invalid_argument",
    [SCENED_NOT_FOUND] = "not_found",
    [SCENED_AMBIGUOUS] = "ambiguous",
    [SCENED_CYCLE] = "cycle",
    [SCENED_SINGULAR] = "singular",
    [SCENED_LIMIT] = "limit",
    [SCENED_CONFLICT] = "conflict",
    [SCENED_UNAUTHORIZED] = "unauthorized",
    [SCENED_FORBIDDEN] = "forbidden",
    [SCENED_SCRIPT_ERROR] = "script_error",
    [SCENED_IO_ERROR] = "io_error",
    [SCENED_DISCONNECTED] = "disconnected",
    [SCENED_TIMEOUT] = "timeout",
    [SCENED_UNKNOWN_OUTCOME] = "unknown_outcome",
    [SCENED_RECONNECTING] = "reconnecting",
    [SCENED_OTHER_ERROR] = "other_error",
};

const char *scened_status_name(scened_status status) {
    return status_names[(size_t)status < COUNT_OF(status_names) ? status : SCENED_OTHER_ERROR];
}

scened_status status_from_name(const char *name) {
    for (size_t i = SCENED_OK + 1; i < COUNT_OF(status_names); i++)
        if (strcmp(name, status_names[i]) == 0)
            return (scened_status)i;
    return SCENED_OTHER_ERROR;
}

void format_line(char *line, size_t size, const char *format, va_list arguments) {
    if (vsnprintf(line, size, format, arguments) < 0)
        line[0] = '\0';
    uint8_t *end = (uint8_t *)line + strlen(line);
    for (uint8_t *at = (uint8_t *)line; at < end;) {
        ucs4_t character;
        int length = u8_mbtoucr(&character, at, (size_t)(end - at));
        if (length < 0 || character < 0x20 || (character >= 0x7f && character < 0xa0))
            *at++ = '?';
        else
            at += length;
    }
}

scened_status scened_fail(scened_error *error, scened_status code, const char *format, ...) {
    if (!error)
        return code;
    // Formatted aside, because an argument may be the message that this one replaces.
    scened_error result = {.code = code};
    FORMAT_ARGUMENTS(result.message, format);
    *error = result;
    return code;
}

scened_status error_add_context(scened_error *error, const char *format, ...) {
    char context[sizeof error->message / 2];
    FORMAT_ARGUMENTS(context, format);
    return scened_fail(error, error->code, "%s: %s", context, error->message);
}
