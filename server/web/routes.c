#include "server/web/routes.h"

#include "server/web/access.h"
#include "server/web/bearer.h"
#include "server/web/download.h"
#include "server/web/metrics.h"
#include "server/web/viewer.h"
#include "server/web/websocket.h"

typedef struct route {
    const char *path;    ///< One that ends in a slash also takes all that is below it.
    const char *methods; ///< As the header Allow lists them.
    readership readers;
    route_handler *serve;
} route;

static void serve_health(exchange *self, const char *rest) {
    (void)rest;
    const store *disk = self->peer->site->hub->service.store;
    bool is_well = !disk || store_check(disk, NULL) == SCENED_OK;
    response_begin(self, is_well ? HTTP_OK : HTTP_UNAVAILABLE);
    response_header(self, "Cache-Control", "no-store");
    response_end_with_line(self, is_well ? "ok" : "edits cannot be saved: the log says why");
}

/// The first whose path fits is taken.
static const route routes[] = {
    {"/ws", "GET", FOR_ANYONE, websocket_serve},
    {"/assets/", "GET, HEAD", FOR_CLIENTS, download_serve},
    {"/healthz", "GET, HEAD", FOR_ANYONE, serve_health},
    {"/metrics", "GET, HEAD", FOR_OPERATORS, metrics_serve},
    {"/", "GET, HEAD", FOR_ANYONE, viewer_serve},
};

static const route *find_route(const char *path) {
    for (size_t i = 0; i < COUNT_OF(routes); i++) {
        size_t size = strlen(routes[i].path);
        if (strncmp(path, routes[i].path, size) == 0 && (path[size - 1] == '/' || !path[size]))
            return &routes[i];
    }
    return NULL;
}

/// A browser asks before it lets a page of another origin send a token.
static void answer_preflight(exchange *self, const route *found) {
    response_begin(self, HTTP_NO_CONTENT);
    response_header(self, "Access-Control-Allow-Methods", found->methods);
    response_header(self, "Access-Control-Allow-Headers", "Authorization, If-None-Match");
    response_header(self, "Access-Control-Max-Age", "600");
    response_end(self);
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
    } else if (self->cors_origin && strcmp(request->method, "OPTIONS") == 0) {
        answer_preflight(self, found);
    } else if (!strstr(found->methods, request->method)) { // No other name is part of these.
        response_begin(self, HTTP_METHOD_NOT_ALLOWED);
        response_header(self, "Allow", found->methods);
        response_end_with_line(self, "HTTP only reads files here: send commands over /ws or TCP");
    } else if (bearer_admit(self, found->readers)) {
        found->serve(self, request->path.data + strlen(found->path));
    }
}
