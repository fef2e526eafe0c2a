// What a load forgave or an export left out, as lines for its reply.
#ifndef SERVER_ASSETS_WARNINGS_H
#define SERVER_ASSETS_WARNINGS_H

#include "protocol/support/buffer.h"

enum {
    MAX_WARNINGS = 100, ///< The last of them says that there were more.
};

/// Starts as {0}. Free `lines` when done.
typedef struct warning_list {
    buffer lines; ///< Each ends with a NUL.
    size_t count;
} warning_list;

/// Adds a line, unless the list has it already. `self` may be NULL, if nobody wants them.
void warnings_add(warning_list *self, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/// The line after `line`, or the first after NULL. Gives NULL at the end.
const char *warnings_next(const warning_list *self, const char *line);

/// Appends the member "warnings" to an open object, if there are any.
void warnings_write(const warning_list *self, buffer *out);

#endif
