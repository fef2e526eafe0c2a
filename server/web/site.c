#include "server/web/site.h"

void site_init(site *self, hub *sessions, bool is_loopback, int port) {
    *self = (site){.hub = sessions, .is_loopback = is_loopback, .port = port};
    self->scrapes = share_of_own(&sessions->service.shares, STANDING_TOKEN);
    TAILQ_INIT(&self->visitors);
}

/// The visitor leaves the list, at once or after a last word.
static void expire(peer *visitor) {
    if (visitor->speaks->expire)
        visitor->speaks->expire(visitor);
    else
        peer_outbox(visitor)->failed = true;
    visitor->carrier->update(visitor->owner);
}

static void make_room(site *self) {
    logger_write(&self->hub->service.log, SCENED_LOG_WARN,
                 "closing the idlest HTTP connection: %d are open", MAX_VISITORS);
    while (self->visitor_count >= MAX_VISITORS) {
        peer *nearest = TAILQ_FIRST(&self->visitors);
        for (peer *each = nearest; each; each = TAILQ_NEXT(each, in_site))
            if (each->deadline < nearest->deadline)
                nearest = each;
        expire(nearest);
    }
}

void site_set_deadline(peer *visitor, double seconds) {
    site *self = visitor->site;
    if (visitor->deadline == 0) {
        if (self->visitor_count >= MAX_VISITORS)
            make_room(self);
        TAILQ_INSERT_TAIL(&self->visitors, visitor, in_site);
        self->visitor_count++;
    }
    visitor->deadline = self->hub->service.now() + seconds;
}

void site_clear_deadline(peer *visitor) {
    if (visitor->deadline == 0)
        return;
    visitor->deadline = 0;
    TAILQ_REMOVE(&visitor->site->visitors, visitor, in_site);
    visitor->site->visitor_count--;
}

void site_sweep(site *self) {
    double now = self->hub->service.now();
    for (peer *each, *next = TAILQ_FIRST(&self->visitors); (each = next);) {
        next = TAILQ_NEXT(each, in_site);
        if (each->deadline <= now)
            expire(each);
    }
}
