#include "server/assets/warnings.h"

#include "protocol/json_write.h"
#include "protocol/support/error.h"

void warnings_add(warning_list *self, const char *format, ...) {
    if (!self || self->count == MAX_WARNINGS)
        return;
    char line[1024];
    FORMAT_ARGUMENTS(line, format);
    for (const char *each = NULL; (each = warnings_next(self, each));)
        if (strcmp(each, line) == 0)
            return;
    const char *added = ++self->count < MAX_WARNINGS ? line : "there are more warnings than these";
    buffer_append(&self->lines, added, strlen(added) + 1);
}

const char *warnings_next(const warning_list *self, const char *line) {
    size_t at = line ? (size_t)(line - self->lines.data) + strlen(line) + 1 : 0;
    return at < self->lines.size ? self->lines.data + at : NULL;
}

void warnings_write(const warning_list *self, buffer *out) {
    if (self->lines.size == 0)
        return;
    json_write_key(out, "warnings");
    buffer_append_char(out, '[');
    for (const char *each = NULL; (each = warnings_next(self, each));) {
        json_write_separator(out);
        json_write_string(out, each);
    }
    buffer_append_char(out, ']');
}
