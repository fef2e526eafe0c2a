// Helpers for functions that return a scened_status.
#ifndef PROTOCOL_SUPPORT_ERROR_H
#define PROTOCOL_SUPPORT_ERROR_H

#include <scened/types.h>

#include <stdarg.h>

/// Returns from the calling function if `call` fails.
#define TRY(call)                                                                                  \
    do {                                                                                           \
        scened_status tried = (call);                                                              \
        if (tried != SCENED_OK)                                                                    \
            return tried;                                                                          \
    } while (0)

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/// scened_fail() as an expression whose value the compiler can see is `code`.
#define FAIL(error, code, ...) (scened_fail((error), (code), __VA_ARGS__), (scened_status)(code))

#define FAIL_MEMORY(error) FAIL((error), SCENED_LIMIT, "out of memory")

/// Puts "CONTEXT: " before the message of a failure, and returns its code.
scened_status error_add_context(scened_error *error, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/// The reverse of scened_status_name(). An unknown name gives SCENED_OTHER_ERROR.
scened_status status_from_name(const char *name);

/// Formats one line of valid UTF-8. Control characters and cut sequences become '?', so that a
/// user's text can neither forge a log line nor spoil a reply.
void format_line(char *line, size_t size, const char *format, va_list arguments)
    __attribute__((format(printf, 3, 0)));

/// The same into an array, in a function whose variable arguments follow `format`.
#define FORMAT_ARGUMENTS(line, format)                                                             \
    do {                                                                                           \
        va_list rest_;                                                                             \
        va_start(rest_, format);                                                                   \
        format_line(line, sizeof(line), format, rest_);                                            \
        va_end(rest_);                                                                             \
    } while (0)

#endif
