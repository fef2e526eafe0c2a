// A connection to a server. Requests and replies are JSON text, as docs/commands.md has them.
//
//     scened_client *client;
//     scened_error error;
//     if (scened_client_connect(NULL, &client, &error) != SCENED_OK)
//         return fprintf(stderr, "%s\n", error.message);
//     const char *reply;
//     if (scened_client_call(client, "{\"cmd\":\"add\",\"name\":\"moon\"}", &reply) == SCENED_OK)
//         moon = scened_reply_node(reply);
//     scened_client_close(client);
//
// Errors: a command that the server refuses gives the server's code, and its reply. Any other
// failure gives no reply. scened_client_error() says why in both cases. When the connection ends,
// each command that had no reply gives SCENED_UNKNOWN_OUTCOME: it may or may not have run, and it
// is never sent again. Only SCENED_DISCONNECTED is final, and what arrived before it can still be
// taken. No call raises SIGPIPE.
// Ownership: a reply lasts until the next one is taken, and so does an event.
// Threads: use a client from one thread at a time. It starts none, and works only inside its calls.
#ifndef SCENED_CLIENT_H
#define SCENED_CLIENT_H

#include <scened/types.h>

typedef struct scened_client scened_client;

// ---- Connections -------------------------------------------------------------------------------

/// Start from scened_default_client_options(): later versions add fields.
typedef struct scened_client_options {
    /// "HOST:PORT" or "[IPV6]:PORT", with "tls://" before it for TLS. "127.0.0.1:7470".
    const char *server;

    /// For TLS: a PEM file of the certificates to trust, or NULL for the system's. The server's
    /// certificate must lead to one of them, and must name HOST.
    const char *ca_file;

    // If any of the next five is set, the client begins each connection with `hello`.
    const char *token; ///< A guest needs none, and comes back with the one that it was given.
    const char *scene; ///< NULL is "main".
    const char *name;  ///< What other clients see.
    bool history;      ///< Have the server keep this connection's edits for `undo`.
    bool reconnect;    ///< See "Reconnecting" below.

    /// Seconds before an attempt to reconnect. The wait doubles from the first to the second, and a
    /// random part of up to half is taken off. 0.25 and 5.
    double min_retry_delay, max_retry_delay;
    uint32_t max_attempts; ///< It gives up after this many failures in a row. UINT32_MAX.

    /// Seconds that one blocking call or one attempt to connect may take, or INFINITY. A server
    /// that is silent for this long is asked for a sign of life. After twice this long, the
    /// connection counts as lost. 30.
    double timeout;

    size_t max_message; ///< Bytes in one reply or event. A longer one ends the connection. 256 MiB.

    /// Bytes of replies and events that have arrived and that you have not taken. At this many the
    /// client stops reading, and a call that has to wait gives SCENED_LIMIT. No event is dropped:
    /// take some and go on. 256 MiB.
    size_t max_queue;

    /// Set this if you read frames without a replica. Otherwise the client adds `"propKeys":true`
    /// and `"ping":true` to each `subscribe` that does not name them. It answers pings itself.
    bool raw_frames;

    /// The `resume` of an earlier client's session, to take over its undo. It turns `history` on.
    const char *resume;
} scened_client_options;

SCENED_API scened_client_options scened_default_client_options(void);

/// NULL options mean the defaults, and their texts are copied. It tries once, even with
/// `reconnect`. A server that cannot be reached or verified gives SCENED_DISCONNECTED or
/// SCENED_TIMEOUT, and a refused `hello` its own code. Looking up a host name is not bound by the
/// timeout.
SCENED_API scened_status scened_client_connect(const scened_client_options *options,
                                               scened_client **client, scened_error *error);

/// Closes the connection at once, and frees the client, which may be NULL. To be sure that
/// pipelined requests have run, call scened_client_finish() first.
SCENED_API void scened_client_close(scened_client *client);

/// The latest failure of a call on this client.
SCENED_API const scened_error *scened_client_error(const scened_client *client);

// ---- Reconnecting ------------------------------------------------------------------------------
// With `reconnect`, a lost connection is made again in the course of scened_client_poll(), which
// blocks no longer for that, except to look up a host name. Meanwhile commands give
// SCENED_RECONNECTING and are not sent. The client comes back with the token, scene, name, steps
// of undo, presence, subscription and `listen` that the server last accepted. The next frame has
// `reset`, so the same replica goes on. Locks are lost.
//
// It stays away if it was kicked, if its token has ended, or if its scene is gone.

typedef enum scened_client_state {
    SCENED_CLIENT_OPEN,
    SCENED_CLIENT_RECONNECTING,
    SCENED_CLIENT_CLOSED, ///< For good.
} scened_client_state;

/// What the server has told of the client. Later versions add fields.
typedef struct scened_client_session {
    scened_client_state state;
    uint64_t client;   ///< Its id. It is 0, and the next three NULL, until a `hello` is answered.
    const char *role;  ///< Such as "player".
    const char *epoch; ///< Node ids from another epoch mean nothing.
    const char *scene; ///< NULL while it is in none.
    const char *token; ///< The one in force, or NULL. A guest can keep it for another day.

    /// If the server closed the last connection on purpose, why: such as "kicked". Otherwise NULL.
    const char *closing_reason;

    const char *resume; ///< With `history`, the secret for the option of this name. Or NULL.
    bool resumed;       ///< The latest `hello` took over the undo of an earlier connection.
} scened_client_session;

/// It lasts until the next call that sends, waits or polls.
SCENED_API const scened_client_session *scened_client_get_session(scened_client *client);

/// Waits, for at most the timeout, until commands can be sent. Events stay in their queue.
SCENED_API scened_status scened_client_await_open(scened_client *client);

// ---- Blocking calls ----------------------------------------------------------------------------

/// Sends one JSON object and waits for its reply. `reply` may be NULL. Events, and replies to
/// pipelined requests, wait in their queues meanwhile. If the wait fails the command may still run,
/// and its late reply is passed over.
SCENED_API scened_status scened_client_call(scened_client *client, const char *request,
                                            const char **reply);

/// The `node` of a reply, such as the id that `add` gave, or SCENED_NO_NODE.
SCENED_API scened_id scened_reply_node(const char *reply);

// ---- Pipelining --------------------------------------------------------------------------------
// The client reads whenever it waits to write, so a long run of requests cannot deadlock.

/// Queues a request without waiting for its reply. Requests go out in blocks, and at the latest in
/// the next call that waits, polls or flushes. It blocks only while 16 MiB are still unsent, and
/// queues nothing if it fails. With `"quiet":true`, a success leaves no reply to take.
SCENED_API scened_status scened_client_send(scened_client *client, const char *request);

/// Waits until every queued request has been handed to the operating system.
SCENED_API scened_status scened_client_flush(scened_client *client);

/// Takes the oldest reply to a pipelined request, and waits for it if need be. When none is left to
/// come it gives SCENED_OK and NULL. Each request whose reply was lost has its turn too.
SCENED_API scened_status scened_client_receive(scened_client *client, const char **reply);

/// Takes replies until one is a refusal or was lost, or none is left to come.
SCENED_API scened_status scened_client_finish(scened_client *client);

struct scened_replica;

/// Names the replica that the player is looking at. Each `input` then says which tick that shows,
/// so that a shot is judged as it was seen. Give NULL before you destroy the replica.
SCENED_API void scened_client_set_replica(scened_client *client,
                                          const struct scened_replica *replica);

/// How many replies scened_client_receive() can give without waiting.
SCENED_API size_t scened_client_ready_replies(const scened_client *client);

// ---- Many poses at once ------------------------------------------------------------------------

/// Local positions and rotations for `setPoses`. Start from {0}: later versions add fields.
typedef struct scened_poses {
    size_t count; ///< The server's default line limit has room for 260,000 whole poses.
    const scened_id *nodes;
    const double *positions; ///< x, y, z for each node, or NULL to leave them.
    const float *rotations;  ///< x, y, z, w for each node, or NULL to leave them.
    bool teleport;           ///< Renderers will not interpolate this move.
} scened_poses;

/// Moves all the nodes or none, like scened_client_call().
SCENED_API scened_status scened_client_set_poses(scened_client *client, const scened_poses *poses);

/// The same, pipelined like scened_client_send().
SCENED_API scened_status scened_client_send_poses(scened_client *client, const scened_poses *poses);

// ---- Files -------------------------------------------------------------------------------------

/// Puts a model or an image into the server's assets as `file`, and waits until it is there. The
/// timeout counts for each part of 128 KiB. After a refusal nothing is left of it.
SCENED_API scened_status scened_client_upload(scened_client *client, const char *file,
                                              const void *bytes, size_t size);

/// The same, but it may take the place of a file. Nodes keep the content that they have.
SCENED_API scened_status scened_client_replace(scened_client *client, const char *file,
                                               const void *bytes, size_t size);

// ---- Frames and other events -------------------------------------------------------------------
// After `subscribe`, each turn of a render loop does this:
//
//     if (scened_client_poll(client, 0) != SCENED_OK)
//         break;
//     for (const scened_event *event; (event = scened_client_next_event(client));)
//         if (event->is_frame)
//             scened_replica_apply(replica, event->data, event->size);

/// A message that the server pushed, or a notice of the client's own about reconnecting.
typedef struct scened_event {
    const char *data; ///< A JSON object or a binary frame, with a NUL after it.
    size_t size;
    bool is_frame; ///< It is for scened_replica_apply().
    bool is_binary;
} scened_event;

/// Sends and reads what it can. Unless an event is already queued, it waits up to `timeout` seconds
/// for an event or a reply; 0 never blocks. Time running out is no failure. It reads a bounded
/// amount, so a busy server cannot hold up your loop. SCENED_DISCONNECTED comes once the last
/// event has been taken.
SCENED_API scened_status scened_client_poll(scened_client *client, double timeout);

/// Takes the oldest event that has been read, or gives NULL. It never touches the socket.
SCENED_API const scened_event *scened_client_next_event(scened_client *client);

typedef enum scened_notice_kind {
    SCENED_NOTICE_OTHER, ///< One from a later server. Pass over it.

    // What other clients do, if `subscribe` asked for these `events`.
    SCENED_NOTICE_JOINED,
    SCENED_NOTICE_DISCONNECTED,
    SCENED_NOTICE_PRESENCE,
    SCENED_NOTICE_LOCK,
    SCENED_NOTICE_INPUT,

    // What the server sends unasked.
    SCENED_NOTICE_SIGNAL,        ///< From `emit`, to a subscriber.
    SCENED_NOTICE_SCENE_DROPPED, ///< The client is in no scene, and its subscription has ended.
    SCENED_NOTICE_CLOSING,       ///< The server ends the connection on purpose.

    // The client's own, with `reconnect`.
    SCENED_NOTICE_RECONNECTING,      ///< The connection was lost, or an attempt has failed.
    SCENED_NOTICE_RECONNECTED,       ///< Commands can be sent again.
    SCENED_NOTICE_SUBSCRIPTION_LOST, ///< It could not be renewed: no frames come until another.

    // After `listen`.
    SCENED_NOTICE_SCENE_SIGNAL,   ///< A signal from any scene.
    SCENED_NOTICE_LISTENING_LOST, ///< A reconnection could not renew it.
} scened_notice_kind;

/// A field that does not apply is 0, "" or "null". Later versions add fields.
typedef struct scened_notice {
    scened_notice_kind kind;
    uint64_t client;     ///< Who did it. 0 for a script's signal.
    const char *name;    ///< That client's, a signal's or a scene's, or the reason for closing.
    const char *json;    ///< A presence state, the event of an input, or a signal's data.
    const char *message; ///< For people: why a connection or a subscription has ended.
    scened_id node;      ///< Of a lock or an input.
    bool locked;         ///< Whether that lock was taken, or has ended.
    bool restarted;      ///< After reconnecting: the epoch or the scene is new, so forget its ids.
    uint64_t by;         ///< The client that has ended another connection's lock.
    const char *scene;   ///< Where a signal for `listen` was emitted,
    const char *copy_of; ///< and its original, if that scene is a temporary copy.
} scened_notice;

/// Reads an event that is not a frame. The notice lasts until the next one is read.
SCENED_API scened_status scened_client_read_notice(scened_client *client, const scened_event *event,
                                                   const scened_notice **notice);

/// For an event loop of your own. Take the queued events, wait until the socket is readable, or
/// writable if it wants to write, or until the wait time is over, and then poll. Ask all three anew
/// each time: while reconnecting, the socket is -1 or a new one. Do not read, write or close it.
SCENED_API int scened_client_fd(const scened_client *client);
SCENED_API bool scened_client_wants_write(const scened_client *client);
SCENED_API double scened_client_wait_time(const scened_client *client); ///< Seconds, or INFINITY.

#endif
