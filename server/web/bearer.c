#include "server/web/bearer.h"

#include "server/service/login.h"
#include "server/web/site.h"

#include <strings.h>

#define SCHEME "Bearer "

static const char *find_token(const http_request *request) {
    const char *value = http_request_header(request, "Authorization");
    if (!value || strncasecmp(value, SCHEME, strlen(SCHEME)) != 0)
        return NULL;
    value += strlen(SCHEME);
    return value + strspn(value, " ");
}

static bool ask_for_token(exchange *self, const char *line) {
    response_begin(self, HTTP_UNAUTHORIZED);
    response_header(self, "WWW-Authenticate", "Bearer");
    response_end_with_line(self, line);
    return false;
}

bool bearer_admit(exchange *self, readership wanted) {
    self->onlooker = SCENED_SEES_ALL;
    service *shared = &self->peer->site->hub->service;
    scened_role guests = shared->options.guests;
    self->is_trusted = !service_is_guarded(shared) || guests >= SCENED_ROLE_EDITOR;
    bool is_for_guests = wanted == FOR_CLIENTS || guests == SCENED_ROLE_ADMIN;
    if (wanted == FOR_ANYONE || !service_is_guarded(shared) ||
        (is_for_guests && !shared->logins.tokens_file))
        return true;
    const char *token = find_token(&self->request);
    if (!token)
        return ask_for_token(self, "this needs the header \"Authorization: Bearer TOKEN\"");

    // A right token must wait too, or the answer would tell a guesser all that it wants to know.
    double wait = logins_ready_at(shared, self->peer->network) - shared->now();
    if (wait > 0) {
        response_put_off(self, wait, "too many wrong tokens from here: see --max-failed-logins");
        return false;
    }
    identity found;
    scened_error error;
    if (logins_identify(shared, token, self->peer->network, &found, &error) != SCENED_OK)
        return ask_for_token(self, error.message);

    if ((found.rights->is_guest && !is_for_guests) ||
        (wanted == FOR_OPERATORS && found.rights->scenes)) {
        response_refuse(self, HTTP_FORBIDDEN,
                        "this needs a token that is for every scene, and not a guest's");
        return false;
    }
    self->is_trusted = found.rights->role >= SCENED_ROLE_EDITOR;
    if (!self->is_trusted)
        self->onlooker = found.client;
    return true;
}
