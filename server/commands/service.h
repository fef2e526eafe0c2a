// What commands can see of the server and of its clients.
#ifndef SERVER_COMMANDS_SERVICE_H
#define SERVER_COMMANDS_SERVICE_H

#include "server/stage/stage.h"
#include "server/store/store.h"

#include <sys/queue.h>

enum {
    /// Requests and replies up to this size are served even past --max-buffered.
    SMALL_MESSAGE = 256 << 10,
};

/// A bit for each event_kind.
typedef unsigned event_set;

typedef struct client {
    uint64_t id;
    char *name;   ///< From `hello`, or NULL.
    stage *stage; ///< The one that its commands act on.
    subscriber *subscription;
    const frame_sink *sink;   ///< Its calls are given this client as their owner.
    bool needs_resume;        ///< Whether stream_resume() is due, once any reply has been queued.
    editor *editor;           ///< NULL once it has left.
    bool has_joined;          ///< Whether others have heard of it.
    char *presence;           ///< JSON, or NULL.
    uint64_t presence_number; ///< Of its last change, among those of all clients.
    struct {
        event_set wanted;
        size_t backlog;           ///< Bytes of events since its connection last had room.
        uint64_t missed_presence; ///< The number of the first that it was spared, or 0.
        LIST_ENTRY(client) link;
    } events;
    const char *cut_off_for; ///< The cause, if not a lack of memory, when its sink is broken.
    ticket awaited;          ///< The commit with its last edit. Its replies wait for that.
    meter sent;
    const size_t *queued_bytes;
    TAILQ_ENTRY(client) in_service;
} client;

typedef struct service {
    /// Its lists are copies, and never NULL. Its `listen`, `assets` and `data` are not kept.
    scened_server_options options;
    asset_folder *assets; ///< NULL without --assets.
    clip_cache clips;
    errand_runner errands;
    time_source *now;
    logger log;
    char epoch[17];
    stage *main_stage;
    store *store; ///< NULL without --data.
    bool is_backing_up;
    TAILQ_HEAD(, client) clients;
    LIST_HEAD(, client) listeners; ///< Those that want events.
    size_t client_count;
    uint64_t last_client_id, presence_count;
    size_t buffered; ///< The bytes that count towards --max-buffered.
    TAILQ_HEAD(, task) tasks_in_line, tasks_left_over;
    size_t seated_tasks;
    /// Asks for a turn soon, in which the job of `waiter` is resumed unless that is NULL.
    void (*wake)(struct service *self, client *waiter);
} service;

static inline bool client_is_owed(const client *self) {
    return self->subscription && subscriber_is_owed(self->subscription);
}

static inline void client_listen(service *shared, client *self, event_set wanted) {
    if (self->events.wanted)
        LIST_REMOVE(self, events.link);
    self->events.wanted = wanted;
    if (wanted)
        LIST_INSERT_HEAD(&shared->listeners, self, events.link);
}

static inline void client_unsubscribe(service *shared, client *self) {
    client_listen(shared, self, 0);
    if (self->subscription)
        stream_unsubscribe(self->subscription);
    self->subscription = NULL;
}

#endif
