// Inside a client. Calls (calls.c, poses.c, upload.c) queue requests and wait on the socket
// (socket.c), which hands each message to the inbox (inbox.c).
#ifndef CLIENT_CONNECTION_CONNECTION_H
#define CLIENT_CONNECTION_CONNECTION_H

#include "protocol/json_read.h"
#include "protocol/lines.h"

#include <scened/client.h>

#include <time.h>

typedef struct letter {
    struct letter *next;
    size_t size;
    bool is_frame, is_refusal;
    char data[];
} letter;

typedef struct letter_queue {
    letter *first, *last;
    size_t count;
} letter_queue;

/// What becomes of the reply to a request. Replies come in order, so they need no ids to be
/// matched.
typedef enum reply_fate {
    REPLY_QUEUED,
    REPLY_QUEUED_IF_REFUSED,
    REPLY_AWAITED,
    REPLY_PASSED_OVER,
} reply_fate;

/// Bytes that are added at the back and used up from the front.
typedef struct byte_queue {
    buffer bytes;
    size_t used;
} byte_queue;

struct scened_client {
    scened_client_options options;
    int socket;
    scened_error error;
    scened_error loss; ///< Why the connection ended. Its code is SCENED_OK until then.

    byte_queue unsent;
    byte_queue fates; ///< A reply_fate for each request that is still unanswered.
    buffer request;   ///< Where a request is put together.

    line_reader incoming;
    letter_queue replies, events;
    size_t queued_bytes;
    size_t replies_seen; ///< How many were queued when the poll in progress began.
    letter *awaited;     ///< The reply to the blocking call in progress, once it has come.

    letter *taken_reply, *taken_event;
    scened_event event;

    scened_notice notice; ///< It points into the next two.
    cJSON *notice_source;
    buffer notice_json;
};

static inline size_t byte_queue_size(const byte_queue *queue) {
    return queue->bytes.size - queue->used;
}

static inline void byte_queue_use(byte_queue *queue, size_t count) {
    queue->used += count;
    size_t rest = byte_queue_size(queue);
    // Waiting until the rest is the smaller part keeps the copying linear.
    if (rest > queue->used)
        return;
    if (rest)
        memmove(queue->bytes.data, queue->bytes.data + queue->used, rest);
    else
        buffer_reset(&queue->bytes);
    queue->bytes.size = rest;
    queue->used = 0;
}

static inline double monotonic_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

// ---- socket.c ----------------------------------------------------------------------------------

/// Writes and reads what it can without blocking. A failure is left in `loss`.
void connection_exchange(scened_client *client);

/// Exchanges until `is_done`, for at most `timeout` seconds.
scened_status connection_wait(scened_client *client, bool (*is_done)(const scened_client *),
                              double timeout);

// ---- inbox.c -----------------------------------------------------------------------------------

/// Files every whole message in `incoming`. A failure means that the connection cannot go on.
scened_status inbox_sort(scened_client *client, scened_error *error);

/// Gives the oldest letter of a queue, which the caller then owns, or NULL.
letter *inbox_take(scened_client *client, letter_queue *queue);

/// Reads the code and the message of a refusal into `error`, and returns the code.
scened_status inbox_read_refusal(const char *reply, size_t size, scened_error *error);

#endif
