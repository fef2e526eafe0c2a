// All the sessions of one server, and the fair sharing of time between them and the streams.
#ifndef SERVER_SESSION_HUB_H
#define SERVER_SESSION_HUB_H

#include "server/session/session.h"

enum {
    LINE_OF_TRUSTED,
    LINE_OF_STRANGERS, ///< Those that have yet to log in.
    LINES_OF_LANES,    ///< Each lane has two, so that those in debt hold up none who are not.
    LINE_COUNT = LINES_OF_LANES + 2 * LANE_COUNT,
};

struct hub {
    service service;               ///< First, so that each converts to the other.
    struct script_folder *scripts; ///< NULL without --scripts.
    TAILQ_HEAD(, session) queues[QUEUE_COUNT];
    double time; ///< A recent reading of the clock, for what need not be exact.
    double next_slowed_check, next_heartbeat;
    TAILQ_HEAD(session_line, session) lines[LINE_COUNT]; ///< Of the sessions that have work.
    size_t ready_count, last_line;
    /// Asks for hub_run() to be called soon. It must not call back into the hub.
    void (*wake)(void *owner);
    void *owner;
};

/// Copies `options`. Set `wake`, `owner` and the service's `epoch` and `unix_time` afterwards.
scened_status hub_init(hub *self, const scened_server_options *options, time_source *now,
                       job_runner workers, scened_error *error);

/// Brings back the scene that is stored in `folder`, and keeps it there from now on. Only commits
/// go to `writer`. Call it once `wake` and `epoch` are set.
scened_status hub_open_store(hub *self, const char *folder, job_runner writer, scened_error *error);

/// Starts a commit if one is due.
void hub_save(hub *self);

/// When the clock or the store next has something to do.
double hub_deadline(const hub *self);

/// Commits, answers the edits that waited for that, and tells every client that the server is
/// stopping. It blocks for the disk. Links stay valid until their owner or the hub frees them.
void hub_stop(hub *self);

/// No job may be under way. Also safe on a zeroed hub, or after hub_init() has failed.
void hub_free(hub *self);

/// Gives sessions and streams their turns until `deadline`, but at least one each, and updates the
/// transports after every turn.
void hub_run(hub *self, double deadline);

/// Acts on the times that have come: of tokens, of deadlines, and of sessions that were slowed.
/// hub_run() does that too.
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
