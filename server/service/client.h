// A connection as commands see it: who it is, and its part of the scene that it is in.
#ifndef SERVER_SERVICE_CLIENT_H
#define SERVER_SERVICE_CLIENT_H

#include "server/service/service.h"

#define REASON_STOPPING "stopping"

/// A bit for each event_kind.
typedef unsigned event_set;

/// Signals or events on their way to one member. It names them by their numbers in the stage.
typedef struct message_queue {
    ARRAY(struct message *) items;
    size_t first;      ///< The items before it are gone.
    uint64_t newest;   ///< The last that was added.
    uint64_t released; ///< Those up to this one may go.
    size_t unpaid_bytes;
} message_queue;

/// A connection's part of a stage. It starts afresh in each scene that the connection enters.
typedef struct membership {
    stage *stage;   ///< The one that it is inside, or else the main one.
    editor *editor; ///< NULL unless it is inside.
    TAILQ_ENTRY(client) in_stage;
    bool is_duplicate; ///< An earlier member has its client id, and stands for both.

    subscriber *subscription;
    bool needs_resume; ///< Whether stream_resume() is due, once any reply has been queued.

    char *presence;           ///< JSON, or NULL.
    uint64_t presence_number; ///< Of its last change, among those of all members.
    struct {
        event_set wanted;
        message_queue queue;
        uint64_t missed_presence; ///< The number of the first that it was spared, or 0.
        LIST_ENTRY(client) link;
    } events;
    struct {
        message_queue queue;
        uint64_t hurried; ///< Those up to this one wait for a frame that has been asked for,
        uint64_t awaited; ///< and these for the next that its rate brings.
        bool is_urgent;   ///< One has come that a frame must be asked for.
        bool is_listed;   ///< Among the stage's `signalled`.
        LIST_ENTRY(client) link;
    } signals;
} membership;

/// What a connection keeps from scene to scene.
struct client {
    service *service;
    TAILQ_ENTRY(client) in_service;
    membership member;

    // Who it is.
    uint64_t id;
    char *name;    ///< From `hello`, or NULL.
    grant *rights; ///< NULL until it has logged in.
    network_id network;
    bool has_token, has_failed_login, wants_history, wants_heartbeat;
    bool has_lost_scene; ///< It is inside none, because its own was dropped.

    // What it uses of the server.
    client_share *share; ///< `own_share`, unless it is a viewer or a player.
    client_share own_share;
    guest_network *place; ///< Among the guests of its address, or NULL.
    size_t buffered;      ///< This connection's part of RESOURCE_BUFFERS.
    size_t promised;    ///< The most that client_may_buffer() has allowed for its present command.
    size_t framed;      ///< And of RESOURCE_FRAMES.
    double progress_at; ///< Since when it has held much of the first, and freed none of it.

    // Its output.
    const frame_sink *sink; ///< Its calls are given this client as their owner.
    const size_t *queued_bytes;
    meter sent;
    size_t unpaid_backlog; ///< Bytes of unpaid messages since its connection last had room.
    struct {
        size_t size;  ///< Of the paid messages in its outbox.
        uint64_t end; ///< What `sent` will have reached when they have all left.
        bool turn;    ///< Which queue last went first.
    } window;
    ticket awaited; ///< The commit with its last edit. Its replies wait for that.

    // Why it is about to be closed.
    bool is_turned_away;     ///< The server has no room for it, so its next reply is its last.
    const char *cut_off_for; ///< The cause, if not a lack of memory, when its sink is broken.
    struct {
        const char *reason; ///< Or NULL.
        char *message;      ///< Or NULL.
    } dismissal;
};

#define MEMBERS_EACH(each, host)                                                                   \
    for (client * (each) = TAILQ_FIRST(&(host)->members); (each);                                  \
         (each) = TAILQ_NEXT(each, member.in_stage))

static inline bool client_is_inside(const client *self) {
    return self->member.editor;
}

/// Whether it is an editor or an admin, to whom audiences and the tighter limits do not apply.
static inline bool client_is_trusted(const client *self) {
    return self->rights && self->rights->role >= SCENED_ROLE_EDITOR;
}

/// Its share if it pays for what it causes, or else NULL.
static inline client_share *client_payer(const client *self) {
    return self->rights && !client_is_trusted(self) ? self->share : NULL;
}

/// Whether a frame is due to it, and has not been queued in full.
static inline bool client_is_owed(const client *self) {
    return self->member.subscription && subscriber_is_owed(self->member.subscription);
}

// ---- Its life ----------------------------------------------------------------------------------

/// Gives a new connection an id, and lists it as a stranger. SCENED_LIMIT at --max-clients.
scened_status client_open(client *self, service *shared, const frame_sink *sink,
                          const size_t *queued_bytes, scened_error *error);

/// It must have left its scene.
void client_close(client *self);

/// Gives back all that it holds of its share, and lets go of the share itself.
void client_release_share(client *self);

static inline void client_wake(client *self) {
    self->service->hooks->wake(self->service, self);
}

/// Has the connection closed before it runs anything more, with a `closing` event. `reason` must
/// last for ever, and `message` may be NULL.
void client_dismiss(client *self, const char *reason, const char *message);

/// Has the connection closed without a word. `cause` is for the log, and must last for ever.
void client_cut_off(client *self, breach counted_as, const char *cause);

// ---- Its scene ---------------------------------------------------------------------------------

/// For a client that has logged in and is in no scene. It takes over `author`, its editor there.
void client_enter(client *self, stage *entered, editor *author);

/// Ends its subscription, locks, history and presence, if it is in a scene.
void client_leave(client *self);

/// Leaves it in no scene, and tells it that its scene is gone.
void client_expel(client *self);

void client_listen(client *self, event_set wanted);
void client_unsubscribe(client *self);

// ---- Its buffers -------------------------------------------------------------------------------

static inline void client_set_buffered(client *self, size_t size) {
    share_hold(self->share, RESOURCE_BUFFERS, self->buffered, size);
    self->buffered = size;
}

static inline void client_set_framed(client *self, size_t size) {
    share_hold(self->share, RESOURCE_FRAMES, self->framed, size);
    self->framed = size;
}

/// Whether it may have a long request or reply of `size` bytes. To make room, this may cut off
/// clients that have held theirs for a while without a sign of life.
bool client_may_buffer(client *self, size_t size);

#endif
