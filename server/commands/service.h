// What commands can see of the server and of its clients.
#ifndef SERVER_COMMANDS_SERVICE_H
#define SERVER_COMMANDS_SERVICE_H

#include "server/access/keyring.h"
#include "server/access/shares.h"
#include "server/stage/stage_set.h"
#include "server/store/store.h"

#include <sys/queue.h>

enum {
    NETWORK_ID_BITS = 12, ///< Networks share this many counts of failed logins.
};

/// A bit for each event_kind.
typedef unsigned event_set;

/// Signals or events on their way to one client. See delivery.h. Starts as {0}.
typedef struct message_queue {
    ARRAY(struct message *) items; ///< NULL where one has been passed over.
    size_t first;                  ///< The items before it are gone.
    uint64_t added, taken;         ///< Counts since the start.
    uint64_t released;             ///< The first so many may go.
    size_t unpaid_bytes;
} message_queue;

typedef struct client {
    uint64_t id;
    char *name;          ///< From `hello`, or NULL.
    const grant *rights; ///< NULL until it has been let in.
    grant *own_rights;   ///< The same, if they must be freed.
    network_id network;
    client_share *share; ///< `own_share`, unless it is a viewer or a player.
    client_share own_share;
    guest_network *place; ///< Among the guests of its address, or NULL.
    size_t buffered;      ///< This connection's part of RESOURCE_BUFFERS.
    size_t framed;        ///< And of RESOURCE_FRAMES.
    double progress_at; ///< Since when it has held much of the first, and done nothing to free it.
    bool has_token, has_failed_login, wants_history, wants_heartbeat;
    bool asks_ahead;     ///< What session_asks_ahead() said as its latest request began.
    bool may_have_twins; ///< Whether there is a token for its id.
    struct {
        const char *reason; ///< NULL unless it is to be sent away.
        char *message;      ///< Or NULL.
    } dismissal;

    stage *stage;        ///< The one that it is inside, or else the main one.
    bool has_lost_scene; ///< It is inside none, because its own was dropped.
    TAILQ_ENTRY(client) in_stage;
    subscriber *subscription;
    const frame_sink *sink; ///< Its calls are given this client as their owner.
    bool needs_resume;      ///< Whether stream_resume() is due, once any reply has been queued.
    editor *editor;         ///< NULL unless it is inside a scene.
    bool has_twin;          ///< An earlier connection in its scene has its id, and stands for both.
    char *presence;         ///< JSON, or NULL.
    uint64_t presence_number; ///< Of its last change, among those of all clients.
    struct {
        event_set wanted;
        message_queue queue;
        size_t backlog;           ///< Bytes of events since its connection last had room.
        uint64_t missed_presence; ///< The number of the first that it was spared, or 0.
        LIST_ENTRY(client) link;
    } events;
    struct {
        message_queue queue;
        uint64_t hurried; ///< The first so many wait for a frame that has been asked for,
        uint64_t awaited; ///< and these for the next that its rate brings.
        bool is_urgent;   ///< One has come that a frame must be asked for.
        bool is_due;      ///< It is in the service's list.
        LIST_ENTRY(client) link;
    } signals;
    struct {
        size_t size;  ///< Of the paid messages in its outbox.
        uint64_t end; ///< What `sent` will have reached when they have all left.
        bool turn;    ///< Which queue last went first.
    } window;
    struct upload *upload;   ///< The file that it has sent a part of, or NULL.
    const char *cut_off_for; ///< The cause, if not a lack of memory, when its sink is broken.
    ticket awaited;          ///< The commit with its last edit. Its replies wait for that.
    meter sent;
    const size_t *queued_bytes;
    TAILQ_ENTRY(client) in_service;
} client;

/// The limits whose breaches are counted.
typedef enum breach {
    BREACH_CLIENTS,
    BREACH_COMMAND_RATE,
    BREACH_DESCRIPTORS,
    BREACH_EVENT_BACKLOG,
    BREACH_FAILED_LOGINS,
    BREACH_GUESTS_PER_ADDRESS,
    BREACH_HANDSHAKE_TIME,
    BREACH_HANDSHAKES,
    BREACH_HELLO_SIZE,
    BREACH_HELLO_TIME,
    BREACH_LINE,
    BREACH_MISSED_MESSAGES,
    BREACH_PEER_TIME,
    BREACH_SCENES,
    BREACH_STALLED_BUFFERS,
    BREACH_COUNT,
} breach;

extern const char *const breach_names[BREACH_COUNT];

/// Since the start.
typedef struct counters {
    uint64_t requests;
    uint64_t errors[SCENED_OTHER_ERROR + 1]; ///< By code.
    uint64_t breaches[BREACH_COUNT];
    uint64_t bytes_received, bytes_sent; ///< Of sessions.
    histogram commit_time;
} counters;

/// Counts a breach and logs it. The log keeps warnings from flooding.
#define SERVICE_BREACH(shared, kind, ...)                                                          \
    ((shared)->counters.breaches[kind]++,                                                          \
     logger_write(&(shared)->log, SCENED_LOG_WARN, __VA_ARGS__))

typedef struct service {
    /// Its lists are copies, and never NULL. Its other strings are not kept.
    scened_server_options options;
    asset_folder *assets; ///< NULL without --assets.
    uint64_t uploading;   ///< The whole sizes of the files that are on their way into it.
    file_cache files;
    errand_runner errands;
    time_source *now, *unix_time;
    logger log;
    char epoch[17];
    stage_set stages;
    struct {
        char *tokens_file; ///< Or NULL.
        keyring keys;
        uint64_t salt;
        pace failed_logins[1 << NETWORK_ID_BITS];
    } gate;
    shares shares;
    client_share *payer; ///< The untrusted client on whose account the loop is working, or NULL.
    double payer_since;  ///< When a tick began to work for it.
    bool is_in_command;
    bool needs_relief; ///< A sender waits for its receivers. See delivery_relieve().
    double next_relief;
    counters counters;
    store *store; ///< NULL without --data.
    bool is_backing_up;
    TAILQ_HEAD(, client) clients;
    LIST_HEAD(, client) listeners; ///< Those that want events.
    struct {
        LIST_HEAD(, client) due; ///< Those with signals whose frame has not been asked for.
        size_t burst;            ///< The bytes emitted since the last flush.
    } signals;
    struct script_folder *scripts; ///< NULL without --scripts.
    /// Gives a stage the scripts as they are now. False if memory ran out.
    bool (*teach_scripts)(struct service *self, stage *taught);
    size_t client_count;
    size_t stranger_count; ///< The clients that have not been let in yet.
    uint64_t last_client_id, presence_count;
    TAILQ_HEAD(, task) tasks_in_line, tasks_left_over;
    size_t seated_tasks;
    /// Asks for a turn soon, in which the job of `waiter` is resumed unless that is NULL.
    void (*wake)(struct service *self, client *waiter);
} service;

static inline bool client_is_inside(const client *self) {
    return self->editor;
}

/// Whether it is an editor or an admin, to whom audiences and the tighter limits do not apply.
static inline bool client_is_trusted(const client *self) {
    return self->rights && self->rights->role >= SCENED_ROLE_EDITOR;
}

/// Its share if it pays for what it causes, or else NULL.
static inline client_share *client_payer(const client *self) {
    return self->rights && !client_is_trusted(self) ? self->share : NULL;
}

static inline void client_set_buffered(client *self, size_t size) {
    share_hold(self->share, RESOURCE_BUFFERS, self->buffered, size);
    self->buffered = size;
}

static inline void client_set_framed(client *self, size_t size) {
    share_hold(self->share, RESOURCE_FRAMES, self->framed, size);
    self->framed = size;
}

/// Whether it may have a long request or reply of `size` bytes. To make room, this may cut off
/// clients that have held theirs for seconds without a sign of life.
bool client_may_buffer(service *shared, client *self, size_t size);

/// Has the connection closed without a word. `cause` is for the log, and must last for ever.
void client_cut_off(service *shared, client *self, breach counted_as, const char *cause);

#define REASON_STOPPING "stopping"

/// Has the connection closed before it runs anything more, with a `closing` event. `reason` must
/// last for ever, and `message` may be NULL.
void client_dismiss(service *shared, client *self, const char *reason, const char *message);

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
    stream_unsubscribe(self->subscription);
    self->subscription = NULL;
}

#endif
