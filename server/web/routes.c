#include "server/web/routes.h"

#include "server/web/access.h"
#include "server/web/download.h"
#include "server/web/viewer.h"
#include "server/web/websocket.h"

typedef struct route {
    const char *path;    ///< One that ends in a slash also takes all that is below it.
    const char *methods; ///< As the header Allow lists them.
    route_handler *serve;
} route;

/// The first whose path fits is taken.
static const route routes[] = {
    {"/ws", "GET", websocket_serve},
    {"/assets/", "GET, HEAD", download_serve},
    {"/", "GET, HEAD", viewer_serve},
};

static const route *find_route(const char *path) {
    for (size_t i = 0; i < COUNT_OF(routes); i++) {
        size_t size = strlen(routes[i].path);
        if (strncmp(path, routes[i].path, size) == 0 && (path[size - 1] == '/' || !path[size]))
            return &routes[i];
    }
    return NULL;
}

void routes_serve(exchange *self) {
    const http_request *request = &self->request;
    scened_error error;
    if (access_check(self->peer->site, request, &self->cors_origin, &error) != SCENED_OK) {
        response_refuse(self, HTTP_FORBIDDEN, "%s", error.message);
        return;
    }
    const route *found = find_route(request->path.data);
    if (!found) {
        response_refuse(self, HTTP_BAD_REQUEST, "a path must begin with a slash");
    } else if (!strstr(found->methods, request->method)) { // No other name is part of these.
        response_begin(self, HTTP_METHOD_NOT_ALLOWED);
        response_header(self, "Allow", found->methods);
        response_end_with_line(self, "HTTP only reads files here: send commands over /ws or TCP");
    } else {
        found->serve(self, request->path.data + strlen(found->path));
    }
}
