// Inside a client. Each file calls only those below it.
//
//   client.c      has the public calls, which queue requests and wait for what comes of them.
//   socket.c      makes each connection, moves its bytes, and files each message that arrives.
//   login.c       learns who the client is, and says it again on the next connection.
//   connection.c  keeps what waits to be sent or taken, and decides what a lost connection means.
#ifndef CLIENT_CONNECTION_CONNECTION_H
#define CLIENT_CONNECTION_CONNECTION_H

#include "client/clock.h"
#include "client/connection/tls.h"
#include "protocol/json_read.h"
#include "protocol/json_write.h"
#include "protocol/lines.h"
#include "protocol/support/error.h"

#include <scened/client.h>

#include <assert.h>
#include <math.h>
#include <stdlib.h>

/// The `id` of a quiet request that has no reply_fate. Its refusal is passed over.
#define UNAWAITED_ID "\"unawaited\""

typedef struct letter {
    struct letter *next;
    size_t size;
    size_t lost_replies; ///< If any, it stands in for that many, and `data` says why.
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
    REPLY_TO_GREETING,
    REPLY_TO_RENEWAL,
    REPLY_TO_LISTENING,
    REPLY_NOTED = 64, ///< Added to a fate, if the request waits in `noted`.
} reply_fate;

/// Bytes that are added at the back and used up from the front.
typedef struct byte_queue {
    buffer bytes;
    size_t used;
} byte_queue;

/// In the order that a connection goes through them.
typedef enum link_phase {
    PHASE_WAITING,
    PHASE_CONNECTING,
    PHASE_SECURING,
    PHASE_GREETING,
    PHASE_OPEN,
    PHASE_CLOSED,
} link_phase;

typedef struct dialer {
    char *address; ///< HOST:PORT.
    struct addrinfo *found;
    const struct addrinfo *untried;
    double deadline;  ///< Of the wait, or of the attempt.
    double opened_at; ///< INFINITY unless the connection is open.
    uint32_t attempt; ///< Since the last connection that held.
    bool has_opened, wants_write;
} dialer;

/// Who the client is and what it has asked for, as far as the server has accepted it.
typedef struct login {
    char *token, *name, *role, *epoch, *closing_reason;
    char *scene; ///< The one to come back to, or NULL for the server's choice.
    char *presence, *subscription, *listening; ///< Whole requests.
    char *undo_session;                        ///< The secret to resume with, or NULL.
    uint64_t client, scene_serial;
    bool keeps_history, is_resumed, is_guest, is_inside;
    bool subscribes_by_id;
    bool has_lost_guest_token;
    bool is_dismissed; ///< The server does not want it back.
} login;

struct scened_client {
    scened_client_options options; ///< Without its texts.
    scened_client_session session;
    scened_error error;

    link_phase phase;
    int socket;
    tls_link *tls; ///< NULL for plain TCP.
    dialer dial;
    login login;
    bool greets;
    scened_error loss; ///< Why the last connection or attempt ended.

    double quiet_since; ///< The last sign of life, or when the server began to owe one.
    bool is_owed_reply, was_write_blocked;
    bool has_pong; ///< Among the unsent bytes, and it must not wait for the next call.
    const struct scened_replica *shown; ///< Or NULL.

    byte_queue unsent;
    byte_queue fates;   ///< A reply_fate for each request that is still unanswered.
    letter_queue noted; ///< The unanswered requests that may change the login.
    buffer request;     ///< Where a request is put together.

    line_reader incoming;
    letter_queue replies, events;
    size_t queued_bytes;
    size_t replies_seen; ///< How many were queued when the poll in progress began.
    bool is_awaiting;    ///< A blocking call is in progress, and its reply can still come.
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

/// Whether messages can pass.
static inline bool is_linked(const scened_client *client) {
    return client->phase == PHASE_GREETING || client->phase == PHASE_OPEN;
}

static inline bool has_room(const scened_client *client) {
    return client->queued_bytes < client->options.max_queue;
}

/// "" unless the member is a string.
static inline const char *text_in(const cJSON *object, const char *key) {
    const char *text = cJSON_GetStringValue(json_get(object, key));
    return text ? text : "";
}

// ---- socket.c ----------------------------------------------------------------------------------

/// Connects, writes and reads what it can without blocking.
void socket_exchange(scened_client *client);

/// Exchanges until `is_done`, for at most `timeout` seconds.
scened_status socket_wait(scened_client *client, bool (*is_done)(const scened_client *),
                          double timeout);

// ---- login.c -----------------------------------------------------------------------------------

bool login_init(login *self, const scened_client_options *options);
void login_free(login *self);

/// Queues the `hello` that begins a connection.
void login_greet(scened_client *client);

/// A quick test, which errs only towards true, of a request without needless escapes.
bool login_may_change(const char *request);

/// Takes the replies to the client's own requests.
void login_take_reply(scened_client *client, reply_fate fate, const letter *reply);

/// Learns from a request of the caller's that has succeeded.
void login_note_success(scened_client *client, const letter *request, const letter *reply);

void login_note_event(scened_client *client, const letter *event);

// ---- connection.c ------------------------------------------------------------------------------

void byte_queue_use(byte_queue *queue, size_t count);

/// NULL if memory ran out. Free it with free().
letter *letter_create(const char *data, size_t size);

void letters_push(letter_queue *queue, letter *added);

/// Gives the oldest letter of a queue, which the caller then owns, or NULL.
letter *letters_pop(letter_queue *queue);

void letters_free(letter_queue *queue);

// letters_push() and letters_pop() for the replies and the events, whose bytes are counted.
void inbox_put(scened_client *client, letter_queue *queue, letter *arrived);
letter *inbox_take(scened_client *client, letter_queue *queue);

/// Queues an event of the client's own. `message` may be NULL. False if memory ran out.
bool inbox_post(scened_client *client, const char *event, const char *message, bool restarted);

/// Reads the code and the message of a refusal into `error`, and returns the code.
scened_status inbox_read_refusal(const char *reply, size_t size, scened_error *error);

/// Queues one line that is known to get one reply. False if memory ran out.
bool connection_queue(scened_client *client, const char *request, reply_fate fate);

/// Ends the request that begins at `start` in `unsent`, or takes it back if memory has run out.
bool connection_end_request(scened_client *client, size_t start, int fate);

void connection_open(scened_client *client);

/// Ends the connection or the attempt, and plans the next one if there is to be any.
void connection_lose(scened_client *client, scened_status code, const char *why);

#endif
