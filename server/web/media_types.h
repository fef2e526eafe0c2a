// The Content-Type of a file.
#ifndef SERVER_WEB_MEDIA_TYPES_H
#define SERVER_WEB_MEDIA_TYPES_H

#include <stdbool.h>

#define PLAIN_TEXT "text/plain; charset=utf-8"

/// Goes by the extension, in any letter case. Only for a file that `is_trusted` does it give a type
/// that a browser would take as a page, a script or a style sheet.
const char *media_type_of(const char *name, bool is_trusted);

#endif
