// The viewer's files, which are built into the program.
#ifndef SERVER_WEB_VIEWER_H
#define SERVER_WEB_VIEWER_H

#include "server/web/routes.h"

typedef struct viewer_file {
    const char *name;    ///< Its path, with no slash in front.
    const char *version; ///< A hash of its bytes.
    const char *bytes;
    size_t size;
} viewer_file;

/// Ends with one whose `name` is NULL. cmake/embed.cmake writes it.
extern const viewer_file viewer_files[];

route_handler viewer_serve;

#endif
