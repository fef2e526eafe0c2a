// A session over WebSocket, with one message of the protocol in each message.
//
// wslay reads frames and answers control frames. It would copy every message that it sent, so those
// go out behind a header that is written here.
#include "protocol/base64.h"
#include "protocol/frame_format.h"
#include "server/web/http.h"

#include <openssl/sha.h>
#include <strings.h>
#include <wslay/wslay.h>

// From RFC 6455.
#define VERSION "13"
#define KEY_SUFFIX "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
enum {
    KEY_BYTES = 16,
    FINAL_FRAME = 0x80,
    LENGTH_IN_2_BYTES = 126,
    LENGTH_IN_8_BYTES = 127,
    CODE_TRY_AGAIN_LATER = 1013,
};

typedef struct websocket {
    peer *peer;
    wslay_event_context_ptr context;
    const char *unread; ///< What wslay has yet to take of the bytes being received.
    size_t unread_size;
    bool is_in_control_frame;
} websocket;

// ---- Sending -----------------------------------------------------------------------------------

static size_t write_header(buffer *out, const char *message, size_t size) {
    bool is_binary = (uint8_t)message[0] == FRAME_MARKER;
    if (!is_binary)
        size -= strlen("\n");
    uint8_t header[2 + sizeof(uint64_t)] = {
        FINAL_FRAME | (is_binary ? WSLAY_BINARY_FRAME : WSLAY_TEXT_FRAME), (uint8_t)size};
    size_t length_bytes = size < LENGTH_IN_2_BYTES ? 0 : size <= UINT16_MAX ? 2 : 8;
    if (length_bytes > 0)
        header[1] = length_bytes == 2 ? LENGTH_IN_2_BYTES : LENGTH_IN_8_BYTES;
    for (size_t i = 0; i < length_bytes; i++)
        header[1 + length_bytes - i] = (uint8_t)(size >> 8 * i);
    buffer_append(out, header, 2 + length_bytes);
    return size;
}

static ssize_t on_send(wslay_event_context_ptr context, const uint8_t *bytes, size_t size,
                       int flags, void *user_data) {
    (void)context, (void)flags;
    outbox_add_bytes(peer_outbox(((websocket *)user_data)->peer), bytes, size);
    return (ssize_t)size;
}

static void send_control_frames(websocket *self) {
    if (wslay_event_send(self->context) != 0)
        peer_outbox(self->peer)->failed = true;
}

/// If wslay has a close frame ready, in answer to the client's or to a fault, that one is sent.
static void send_close(websocket *self, uint16_t code) {
    if (wslay_event_queue_close(self->context, code, NULL, 0) == WSLAY_ERR_NOMEM)
        peer_outbox(self->peer)->failed = true;
    send_control_frames(self);
}

static uint16_t close_code(const session *carried) {
    const char *reason = carried->client.dismissal.reason;
    if (carried->client.has_unsaved_edits)
        return WSLAY_CODE_INTERNAL_SERVER_ERROR;
    if (reason)
        return strcmp(reason, REASON_STOPPING) == 0 ? WSLAY_CODE_GOING_AWAY
                                                    : WSLAY_CODE_POLICY_VIOLATION;
    if (carried->client.is_turned_away)
        return CODE_TRY_AGAIN_LATER;
    return carried->input.ended ? WSLAY_CODE_NORMAL_CLOSURE : WSLAY_CODE_MESSAGE_TOO_BIG;
}

/// Nothing may follow a close frame, so it waits until the session has said its last.
static void advance(peer *owner) {
    websocket *self = owner->state;
    const session *carried = owner->session;
    if (carried && carried->is_closing && carried->held.count == 0 &&
        !wslay_event_get_close_sent(self->context))
        send_close(self, close_code(carried));
}

// ---- Receiving ---------------------------------------------------------------------------------

static ssize_t on_read(wslay_event_context_ptr context, uint8_t *space, size_t size, int flags,
                       void *user_data) {
    (void)flags;
    websocket *self = user_data;
    if (self->unread_size == 0) {
        wslay_event_set_error(context, WSLAY_ERR_WOULDBLOCK);
        return -1;
    }
    if (size > self->unread_size)
        size = self->unread_size;
    memcpy(space, self->unread, size);
    self->unread += size;
    self->unread_size -= size;
    return (ssize_t)size;
}

static void on_frame_start(wslay_event_context_ptr context,
                           const struct wslay_event_on_frame_recv_start_arg *frame,
                           void *user_data) {
    (void)context;
    ((websocket *)user_data)->is_in_control_frame = wslay_is_ctrl_frame(frame->opcode);
}

static void on_payload(wslay_event_context_ptr context,
                       const struct wslay_event_on_frame_recv_chunk_arg *piece, void *user_data) {
    (void)context;
    websocket *self = user_data;
    if (!self->is_in_control_frame)
        session_receive_part(self->peer->session, piece->data, piece->data_length, false);
}

static void on_message_end(wslay_event_context_ptr context,
                           const struct wslay_event_on_msg_recv_arg *message, void *user_data) {
    (void)context;
    if (!wslay_is_ctrl_frame(message->opcode))
        session_receive_part(((websocket *)user_data)->peer->session, NULL, 0, true);
}

static void end_input(peer *owner) {
    if (owner->session)
        session_end_input(owner->session);
}

static void receive(peer *owner, const char *bytes, size_t size) {
    websocket *self = owner->state;
    session *carried = owner->session;
    if (!carried || carried->is_closing || carried->input.ended)
        return;
    self->unread = bytes;
    self->unread_size = size;
    carried->output.failed |= wslay_event_recv(self->context) == WSLAY_ERR_NOMEM;
    // A close frame, or a fault, is like a half-close: what came before it still runs.
    if (!wslay_event_want_read(self->context))
        end_input(owner);
    else if (wslay_event_want_write(self->context))
        send_control_frames(self);
    if (carried->output.size > 0 || carried->output.failed)
        hub_enqueue(carried, QUEUE_CHANGED);
}

// ---- Opening and closing -----------------------------------------------------------------------

static void release(peer *owner) {
    websocket *self = owner->state;
    wslay_event_context_free(self->context);
    free(self);
}

static void start(peer *owner) {
    static const dialect messages = {
        .receive = receive, .end_input = end_input, .advance = advance, .release = release};
    static const struct wslay_event_callbacks callbacks = {
        .recv_callback = on_read,
        .send_callback = on_send,
        .on_frame_recv_start_callback = on_frame_start,
        .on_frame_recv_chunk_callback = on_payload,
        .on_msg_recv_callback = on_message_end,
    };
    websocket *self = calloc(1, sizeof *self);
    if (!self || wslay_event_context_server_init(&self->context, &callbacks, self) != 0) {
        free(self);
        owner->output.failed = true;
        return;
    }
    self->peer = owner;
    // The session gathers each message, under the same limits as a line.
    wslay_event_config_set_no_buffering(self->context, true);
    wslay_event_config_set_max_recv_msg_length(self->context, INT64_MAX);
    peer_make_room(owner);
    // A page cannot see why a handshake failed, so a full server says so in a message.
    if (peer_start_session(owner, write_header))
        session_use_messages(owner->session, write_header);
    else
        send_close(self, CODE_TRY_AGAIN_LATER);
    peer_switch(owner, &messages, self);
}

static bool is_valid_key(const char *key) {
    buffer bytes = {0};
    bool is_valid = key && base64_decode(&bytes, key, strlen(key)) && bytes.size == KEY_BYTES;
    buffer_free(&bytes);
    return is_valid;
}

static void accept_key(exchange *self, const char *key) {
    buffer text = {0};
    buffer_append_text(&text, key);
    buffer_append_text(&text, KEY_SUFFIX);
    uint8_t digest[SHA_DIGEST_LENGTH];
    bool has_digest = !text.failed && SHA1((uint8_t *)text.data, text.size, digest);
    text.size = 0;
    if (has_digest)
        base64_encode(&text, digest, sizeof digest);
    if (has_digest && buffer_text(&text)) {
        response_begin(self, HTTP_SWITCHING_PROTOCOLS);
        response_header(self, "Connection", "Upgrade");
        response_header(self, "Upgrade", "websocket");
        response_header(self, "Sec-WebSocket-Accept", text.data);
        response_end(self);
        self->upgrade = start;
    } else {
        response_refuse(self, HTTP_SERVER_ERROR, "out of memory");
    }
    buffer_free(&text);
}

void websocket_serve(exchange *self, const char *rest) {
    (void)rest;
    const http_request *request = &self->request;
    const char *upgrade = http_request_header(request, "Upgrade");
    const char *version = http_request_header(request, "Sec-WebSocket-Version");
    const char *key = http_request_header(request, "Sec-WebSocket-Key");
    if (!request->asks_upgrade || request->is_old || !upgrade ||
        strcasecmp(upgrade, "websocket") != 0 || !version || strcmp(version, VERSION) != 0) {
        response_begin(self, HTTP_UPGRADE_REQUIRED);
        response_header(self, "Upgrade", "websocket");
        response_header(self, "Sec-WebSocket-Version", VERSION);
        response_end_with_line(self, "/ws takes only a WebSocket, of version " VERSION);
    } else if (request->has_body) {
        response_refuse(self, HTTP_BAD_REQUEST, "a WebSocket's handshake cannot have a body");
    } else if (!is_valid_key(key)) {
        response_refuse(self, HTTP_BAD_REQUEST, "Sec-WebSocket-Key must be %d bytes in base64",
                        KEY_BYTES);
    } else {
        accept_key(self, key);
    }
}
