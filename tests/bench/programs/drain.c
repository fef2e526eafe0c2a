// Many subscribers that cost next to nothing: they count what comes, and the kernel drops it
// uncopied. The first one's stream is kept in a file. Arguments: PORT FILE, on loopback.
//
//     read N BASE64    opens N connections, each of which sends those bytes and then drains
//     stall N BASE64   the same, but they never read
//     join N BASE64    like read, but answers once each has had a whole scene from scened
//     send 0 BASE64    sends those bytes on every connection
//     chat N BASE64    the same N times, at ten a second, with the connections evenly spaced
//     settle MS        answers with byte counts, once nothing has come for that long
#include "protocol/base64.h"
#include "protocol/frame_format.h"
#include "protocol/lines.h"
#include "tests/bench/support/side.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

enum {
    MAX_CONNECTIONS = 1000,
    READ_SIZE = 256 * 1024,
    JOIN_PATIENCE_MS = 60000,
    CHAT_INTERVAL_NS = 100000000,
};

typedef struct connection {
    int socket;
    size_t bytes;
    bool is_joining;
    line_reader messages;
} connection;

typedef struct drain {
    struct sockaddr_in server;
    FILE *record;
    int poll;
    connection connections[MAX_CONNECTIONS];
    size_t count, joining;
    bool has_request;
    char scratch[READ_SIZE];
} drain;

static void check(bool succeeded, const char *what) {
    if (!succeeded)
        die("%s: %s", what, strerror(errno));
}

static bool ends_a_frame(line_result kind, const char *message, size_t size) {
    if (kind == LINE_BINARY)
        return !(message[FRAME_PREFIX_SIZE] & FRAME_MORE);
    static const char frame[] = "\"event\":\"frame\"", more[] = "\"more\":true";
    return memmem(message, size, frame, sizeof frame - 1) &&
           !memmem(message, size, more, sizeof more - 1);
}

static void follow_join(drain *self, connection *client, size_t received) {
    buffer_append(&client->messages.bytes, self->scratch, received);
    check(!client->messages.bytes.failed, "buffering");
    const char *message;
    size_t size;
    for (line_result kind; (kind = line_reader_next(&client->messages, &message, &size));) {
        if (kind == LINE_TOO_LONG)
            die("a frame is too long");
        if (ends_a_frame(kind, message, size)) {
            line_reader_free(&client->messages);
            client->is_joining = false;
            self->joining--;
            return;
        }
    }
}

static void receive(drain *self, connection *client) {
    bool is_recorded = client == self->connections;
    int flags = is_recorded || client->is_joining ? 0 : MSG_TRUNC;
    ssize_t received = recv(client->socket, self->scratch, READ_SIZE, flags);
    if (received == 0)
        die("the server closed a connection");
    check(received > 0, "recv");
    client->bytes += (size_t)received;
    if (is_recorded)
        check(fwrite(self->scratch, (size_t)received, 1, self->record) == 1, "recording");
    if (client->is_joining)
        follow_join(self, client, (size_t)received);
}

/// False if nothing happened in time.
static bool pump(drain *self, int timeout_ms) {
    struct epoll_event events[256];
    int count = epoll_wait(self->poll, events, 256, timeout_ms);
    check(count >= 0 || errno == EINTR, "epoll_wait");
    for (int i = 0; i < count; i++) {
        if (events[i].data.ptr)
            receive(self, events[i].data.ptr);
        else if (events[i].events & EPOLLHUP)
            exit(EXIT_SUCCESS);
        else
            self->has_request = true;
    }
    return count != 0;
}

static void watch(drain *self, int descriptor, connection *client) {
    struct epoll_event event = {.events = EPOLLIN, .data.ptr = client};
    check(epoll_ctl(self->poll, EPOLL_CTL_ADD, descriptor, &event) == 0, "epoll_ctl");
}

static void send_bytes(const connection *client, const buffer *bytes) {
    check(write(client->socket, bytes->data, bytes->size) == (ssize_t)bytes->size, "write");
}

static void chat(drain *self, size_t rounds, const buffer *bytes) {
    uint64_t start = uv_hrtime();
    for (size_t i = 0; i < rounds * self->count; i++) {
        while (uv_hrtime() < start + i * CHAT_INTERVAL_NS / self->count)
            pump(self, 1);
        send_bytes(&self->connections[i % self->count], bytes);
    }
}

static void open_connections(drain *self, size_t count, bool reads, bool joins) {
    if (count > MAX_CONNECTIONS - self->count)
        die("more than %d connections", MAX_CONNECTIONS);
    for (size_t i = 0; i < count; i++) {
        connection *client = &self->connections[self->count++];
        *client = (connection){.socket = socket(AF_INET, SOCK_STREAM, 0),
                               .is_joining = joins,
                               .messages = {.max_size = 1 << 30, .binary_frames = true}};
        check(client->socket >= 0, "socket");
        check(connect(client->socket, (struct sockaddr *)&self->server, sizeof self->server) == 0,
              "connect");
        self->joining += joins;
        if (reads)
            watch(self, client->socket, client);
    }
}

static void answer_counts(drain *self) {
    size_t least = SIZE_MAX, most = 0;
    for (size_t i = 0; i < self->count; i++) {
        size_t bytes = self->connections[i].bytes;
        least = bytes < least ? bytes : least;
        most = bytes > most ? bytes : most;
    }
    check(fflush(self->record) == 0, "recording");
    answer("{\"least\":%zu,\"most\":%zu}", least, most);
}

static void handle(drain *self, char *line) {
    const char *verb = strsep(&line, " \n");
    const char *digits = line ? strsep(&line, " \n") : "";
    size_t number = strtoul(digits, NULL, 10), first = self->count;
    buffer bytes = {0};
    if (line && !base64_decode(&bytes, line, strcspn(line, "\n")))
        die("bad base64");

    bool joins = strcmp(verb, "join") == 0, stalls = strcmp(verb, "stall") == 0;
    if (joins || stalls || strcmp(verb, "read") == 0) {
        open_connections(self, number, !stalls, joins);
    } else if (strcmp(verb, "send") == 0) {
        first = 0;
    } else if (strcmp(verb, "chat") == 0) {
        chat(self, number, &bytes);
    } else if (strcmp(verb, "settle") == 0) {
        while (pump(self, (int)number))
            continue;
    } else {
        die("unknown request: %s", verb);
    }
    for (size_t i = first; i < self->count && bytes.size; i++)
        send_bytes(&self->connections[i], &bytes);
    buffer_free(&bytes);

    for (uint64_t start = uv_hrtime(); self->joining; pump(self, 1000)) {
        if ((uv_hrtime() - start) / 1000000 > JOIN_PATIENCE_MS)
            die("after a minute, %zu readers still lack a whole scene", self->joining);
    }
    answer_counts(self);
}

int main(int argc, char **argv) {
    if (argc != 3)
        die("give PORT FILE");
    static drain self;
    uv_ip4_addr("127.0.0.1", (int)strtol(argv[1], NULL, 10), &self.server);
    self.record = fopen(argv[2], "wb");
    check(self.record, argv[2]);
    self.poll = epoll_create1(0);
    check(self.poll >= 0, "epoll_create1");
    watch(&self, fileno(stdin), NULL);
    answer("{}");

    for (char line[4096];; self.has_request = false) {
        while (!self.has_request)
            pump(&self, -1);
        if (!fgets(line, sizeof line, stdin))
            return 0;
        handle(&self, line);
    }
}
