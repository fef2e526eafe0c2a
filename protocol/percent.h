// The escapes in URLs.
#ifndef PROTOCOL_PERCENT_H
#define PROTOCOL_PERCENT_H

#include <ctype.h>
#include <stdlib.h>

/// The byte that an escape such as "%20" at the start of `text` stands for, or -1 if there is none.
static inline int percent_escape_at(const char *text) {
    if (text[0] != '%' || !isxdigit((unsigned char)text[1]) || !isxdigit((unsigned char)text[2]))
        return -1;
    return (int)strtol((char[]){text[1], text[2], '\0'}, NULL, 16);
}

#endif
