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
// failure gives no reply. scened_client_error() says why in both cases. Only SCENED_DISCONNECTED is
// final, and what arrived before it can still be taken. No call raises SIGPIPE.
// Ownership: a reply lasts until the next one is taken, and so does an event.
// Threads: use a client from one thread at a time. It starts none, and works only inside its calls.
#ifndef SCENED_CLIENT_H
#define SCENED_CLIENT_H

#include <scened/types.h>

typedef struct scened_client scened_client;

// ---- Connections -------------------------------------------------------------------------------

/// Start from scened_default_client_options(): later versions add fields.
typedef struct scened_client_options {
    const char *server; ///< "HOST:PORT" or "[IPV6]:PORT". "127.0.0.1:7470".
    double timeout;     ///< Seconds that one blocking call may take, or INFINITY. 30.
    size_t max_message; ///< Bytes in one reply or event. A longer one ends the connection. 256 MiB.

    /// Bytes of replies and events that have arrived and that you have not taken. At this many the
    /// client stops reading, and a call that has to wait gives SCENED_LIMIT. No event is dropped:
    /// take some and go on. 256 MiB.
    size_t max_queue;
} scened_client_options;

SCENED_API scened_client_options scened_default_client_options(void);

/// NULL options mean the defaults. A server that cannot be reached gives SCENED_DISCONNECTED or
/// SCENED_TIMEOUT. Looking up a host name is not bound by the timeout.
SCENED_API scened_status scened_client_connect(const scened_client_options *options,
                                               scened_client **client, scened_error *error);

/// Closes the connection at once, and frees the client, which may be NULL. To be sure that
/// pipelined requests have run, call scened_client_finish() first.
SCENED_API void scened_client_close(scened_client *client);

/// The latest failure of a call on this client.
SCENED_API const scened_error *scened_client_error(const scened_client *client);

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
/// queues nothing if it fails. With `"quiet":true`, only a refusal leaves a reply to take.
SCENED_API scened_status scened_client_send(scened_client *client, const char *request);

/// Waits until every queued request has been handed to the operating system.
SCENED_API scened_status scened_client_flush(scened_client *client);

/// Takes the oldest reply to a pipelined request, and waits for it if need be. When none is left to
/// come it gives SCENED_OK and NULL.
SCENED_API scened_status scened_client_receive(scened_client *client, const char **reply);

/// Takes replies until one is a refusal, or none is left to come.
SCENED_API scened_status scened_client_finish(scened_client *client);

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

// ---- Frames and other events -------------------------------------------------------------------
// After `subscribe`, each turn of a render loop does this:
//
//     if (scened_client_poll(client, 0) != SCENED_OK)
//         break;
//     for (const scened_event *event; (event = scened_client_next_event(client));)
//         if (event->is_frame)
//             scened_replica_apply(replica, event->data, event->size);

/// A message that the server pushed.
typedef struct scened_event {
    const char *data; ///< A JSON object or a binary frame, with a NUL after it.
    size_t size;
    bool is_frame; ///< It is for scened_replica_apply().
    bool is_binary;
} scened_event;

/// Sends and reads what it can. Unless an event is already queued, it waits up to `timeout` seconds
/// for an event or a reply; 0 never blocks. Time running out is no failure. It reads a bounded
/// amount, so a busy server cannot hold up your loop. A lost connection is reported once the last
/// event has been taken.
SCENED_API scened_status scened_client_poll(scened_client *client, double timeout);

/// Takes the oldest event that has been read, or gives NULL. It never touches the socket.
SCENED_API const scened_event *scened_client_next_event(scened_client *client);

/// The `events` that `subscribe` can ask for.
typedef enum scened_notice_kind {
    SCENED_NOTICE_OTHER, ///< One from a later server. Pass over it.
    SCENED_NOTICE_JOINED,
    SCENED_NOTICE_DISCONNECTED,
    SCENED_NOTICE_PRESENCE,
    SCENED_NOTICE_LOCK,
    SCENED_NOTICE_INPUT,
} scened_notice_kind;

/// What a client has done. Later versions add fields.
typedef struct scened_notice {
    scened_notice_kind kind;
    uint64_t client;
    const char *name; ///< The client's, or "" for a lock or an input.
    const char *json; ///< Its presence state, or the event of an input, or "null".
    scened_id node;   ///< Of a lock or an input.
    bool locked;      ///< Whether that lock was taken, or has ended.
} scened_notice;

/// Reads an event that is not a frame. The notice lasts until the next one is read.
SCENED_API scened_status scened_client_read_notice(scened_client *client, const scened_event *event,
                                                   const scened_notice **notice);

/// The socket, for an event loop of your own. Take the queued events, wait until it is readable, or
/// writable if scened_client_wants_write(), and then poll. Do not read, write or close it.
SCENED_API int scened_client_fd(const scened_client *client);
SCENED_API bool scened_client_wants_write(const scened_client *client);

#endif
