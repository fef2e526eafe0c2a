#include "server/web/first_line.h"

#include "protocol/support/byte_order_mark.h"

#include <string.h>
#include <strings.h>

#define LETTERS_AND_DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"
#define BLANKS " \t\r\n" BYTE_ORDER_MARK
#define VERSION_START " HTTP/"

enum {
    LONGEST_METHOD = 32,
};

static const char *skip(const char *at, const char *end, const char *set) {
    while (at < end && *at && strchr(set, *at))
        at++;
    return at;
}

/// Whether the line is a method, a space and a target, as far as it goes.
static bool begins_as_request(const char *line, const char *end) {
    const char *gap = skip(line, end, LETTERS_AND_DIGITS "!#$%&'*+-.^_`|~");
    if (gap == line || gap - line > LONGEST_METHOD)
        return false;
    const char *target = skip(gap, end, " ");
    return target == end || (target > gap && skip(target, end, LETTERS_AND_DIGITS "/*") > target);
}

static bool names_version(const char *line, const char *end) {
    size_t size = strlen(VERSION_START);
    for (const char *at = line; (size_t)(end - at) >= size; at++)
        if (*at == ' ' && strncasecmp(at, VERSION_START, size) == 0)
            return true;
    return false;
}

first_line first_line_judge(const char *bytes, size_t size, bool is_all) {
    const char *end = size ? bytes + size : bytes, *line = skip(bytes, end, BLANKS);
    if (line == end)
        return is_all ? FIRST_LINE_OTHER : FIRST_LINE_BLANK;
    // The verdict must not depend on where the bytes were cut, so this comes first.
    if (!begins_as_request(line, end))
        return FIRST_LINE_OTHER;
    const char *line_end = memchr(line, '\n', (size_t)(end - line));
    if (!line_end && !is_all)
        return FIRST_LINE_MAYBE_HTTP;
    return names_version(line, line_end ? line_end : end) ? FIRST_LINE_HTTP : FIRST_LINE_OTHER;
}
