// The sessions of one strand, and the fair sharing of time between them and the streams.
#ifndef SERVER_SESSION_HUB_H
#define SERVER_SESSION_HUB_H

#include "server/session/session.h"

enum {
    LINE_OF_TRUSTED,
    LINE_OF_STRANGERS, ///< Those that have yet to log in.
    LINES_OF_LANES,    ///< Each lane has two, so that those in debt hold up none who are not.
    LINE_COUNT = LINES_OF_LANES + 2 * LANE_COUNT,
};

/// What runs a hub. Both calls ask for hub_run() to be called soon, and must not call back.
typedef struct hub_driver {
    void (*wake)(void *owner);           ///< From the hub's own thread.
    void (*wake_from_afar)(void *owner); ///< From any thread.
    void *owner;
} hub_driver;

struct hub {
    strand strand; ///< First, so that each converts to the other.
    service *service;
    hub_driver driver;
    TAILQ_HEAD(, session) queues[QUEUE_COUNT];
    double time; ///< A recent reading of the clock, for what need not be exact.
    double next_slowed_check, next_heartbeat;
    TAILQ_HEAD(session_line, session) lines[LINE_COUNT]; ///< Of the sessions that have work.
    size_t ready_count, last_line;
};

void hub_init(hub *self, service *shared, hub_driver driver);

/// Gives it its part of the service's store. False if memory ran out.
bool hub_open_keeper(hub *self);

static inline void hub_wake(hub *self) {
    self->driver.wake(self->driver.owner);
}

/// Whether it has no scene and no client, and will never have one again.
bool hub_is_abandoned(hub *self);

/// Starts a commit if one is due.
void hub_save(hub *self);

/// When the clock or the store next has something to do.
double hub_deadline(const hub *self);

/// Gives sessions and streams their turns until `deadline`, but at least one each, and updates the
/// transports after every turn.
void hub_run(hub *self, double deadline);

/// Acts on its news, and on the times that have come: of deadlines, and of sessions that were
/// slowed. hub_run() does that too.
void hub_keep_time(hub *self);

/// Updates the transports of the sessions that have changed.
void hub_flush(hub *self);

bool hub_has_work(const hub *self);

/// Puts a session at the end of a queue, unless it is in it already.
void hub_enqueue(session *waiter, session_queue queue);
void hub_dequeue(session *waiter, session_queue queue);

/// Puts a session in line for a turn, unless it is in line already.
void hub_make_ready(session *waiter);
void hub_unready(session *waiter);

static inline bool hub_is_ready(const session *waiter) {
    return waiter->line;
}

/// Closes a connection that has yet to log in, to make room for a new one from `newcomer`. It picks
/// one from that same network if it can, so that a flood displaces itself. False if there is none.
bool hub_evict_stranger(hub *self, network_id newcomer);

/// scened_link_open() for a hub.
scened_status link_open(hub *host, scened_link **opened, scened_error *error);

#endif
