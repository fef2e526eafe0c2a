// What behaviors are told besides the passing of time: input, signals, clients and contacts.
#ifndef SERVER_SCENE_NOTICES_H
#define SERVER_SCENE_NOTICES_H

#include "server/scene/state.h"

typedef enum node_notice {
    NOTICE_WORLD_CHANGED,
    NOTICE_CONTACT_ENTER,
    NOTICE_CONTACT_EXIT,
    NOTICE_AREA_ENTER,
    NOTICE_AREA_EXIT,
} node_notice;

/// Calls a node's behaviors, from within a tick or a frame. The node may be gone. `contact` is NULL
/// for the first kind, and needs only its `other` for the last three.
void scene_tell_node(scened_scene *scene, scened_id node, node_notice kind,
                     const scened_contact *contact);

/// Runs every on_client_joined or on_client_left. Not for a callback or a batch.
void scene_tell_client(scened_scene *scene, const scened_client_info *client, bool has_joined);

/// Whom an event or a signal comes from.
typedef struct notice_sender {
    uint64_t client; ///< 0 for the scene's own behaviors.
    /// NULL unless it is a player, whose share of the queue the server keeps. If the notice is
    /// queued, this comes back through the scene's `signals`.
    void *bill;
    size_t price; ///< Set if it is queued: its size, for a player once for each listener.
} notice_sender;

/// scened_send_input() and scened_emit() on behalf of a sender.
scened_status scene_input_from(scened_scene *scene, scened_id node, const char *event,
                               notice_sender *from);
scened_status scene_emit_from(scened_scene *scene, const char *name, const char *data,
                              notice_sender *from, uint64_t to);

/// Delivers the waiting input and signals. What callbacks send meanwhile waits for the next tick,
/// as does the rest after a failure.
scened_status notices_deliver_queued(scened_scene *scene);

/// Drops what is waiting, for a scene that is being destroyed.
void notices_free(scened_scene *scene);

/// Carries out what a callback has just set off, before the next one runs.
static inline void after_callback(scened_scene *scene, const instance *running) {
    if (scene->journal.depth || scene_needs_settling(scene))
        lifecycle_settle_in_pass(scene, running);
}

#endif
