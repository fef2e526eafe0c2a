// What commands can see of the server and of its clients.
#ifndef SERVER_COMMANDS_SERVICE_H
#define SERVER_COMMANDS_SERVICE_H

#include "server/stage/stage.h"

#include <sys/queue.h>

enum {
    /// Requests and replies up to this size are served even past --max-buffered.
    SMALL_MESSAGE = 256 << 10,
};

typedef struct client {
    uint64_t id;
    char *name;   ///< From `hello`, or NULL.
    stage *stage; ///< The one that its commands act on.
    subscriber *subscription;
    const frame_sink *sink; ///< Its calls are given this client as their owner.
    bool needs_resume;      ///< Whether stream_resume() is due, once any reply has been queued.
    meter sent;
    const size_t *queued_bytes;
    TAILQ_ENTRY(client) in_service;
} client;

typedef struct service {
    /// Its lists are copies, and never NULL. Its `listen` and `assets` are not kept.
    scened_server_options options;
    asset_folder *assets; ///< NULL without --assets.
    clip_cache clips;
    errand_runner errands;
    time_source *now;
    logger log;
    char epoch[17];
    stage *main_stage;
    TAILQ_HEAD(, client) clients;
    size_t client_count;
    uint64_t last_client_id;
    size_t buffered; ///< The bytes that count towards --max-buffered.
    TAILQ_HEAD(, task) tasks_in_line, tasks_left_over;
    size_t seated_tasks;
    /// Asks for a turn soon, in which the job of `waiter` is resumed unless that is NULL.
    void (*wake)(struct service *self, client *waiter);
} service;

static inline bool client_is_owed(const client *self) {
    return self->subscription && subscriber_is_owed(self->subscription);
}

static inline void client_unsubscribe(client *self) {
    if (self->subscription)
        stream_unsubscribe(self->subscription);
    self->subscription = NULL;
}

#endif
