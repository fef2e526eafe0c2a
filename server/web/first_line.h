// Tells HTTP from commands. Any web page can make a browser post to a local port, and the body of
// that request must never run.
#ifndef SERVER_WEB_FIRST_LINE_H
#define SERVER_WEB_FIRST_LINE_H

#include <stdbool.h>
#include <stddef.h>

typedef enum first_line {
    FIRST_LINE_BLANK,      ///< Nothing has come but white space.
    FIRST_LINE_MAYBE_HTTP, ///< It begins as a request line does, and has not ended.
    FIRST_LINE_HTTP,       ///< It is meant as a request line, though it may be a bad one.
    FIRST_LINE_OTHER,
} first_line;

/// Judges all that a connection has sent. With `is_all`, it gives one of the last two.
first_line first_line_judge(const char *bytes, size_t size, bool is_all);

#endif
