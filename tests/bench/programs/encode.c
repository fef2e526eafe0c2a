// The E workloads: a server with the manual clock, and a link for each subscriber.
// Arguments: for each subscriber its `subscribe` line, and a file to keep its stream in or "".
#include "protocol/support/buffer.h"
#include "tests/bench/support/swarm.h"

#include <scened/server.h>

#include <stdio.h>

typedef struct subscriber {
    scened_link *link;
    FILE *record;
    buffer unsaved;
} subscriber;

typedef struct bench {
    swarm nodes;
    swarm_moves moves;
    scened_server *server;
    subscriber *subscribers;
    size_t subscriber_count;
} bench;

/// Keeping a copy to check is no part of the work, so its time is added to `*keeping`.
static size_t drain(subscriber *reader, double *keeping) {
    size_t total = 0, size;
    for (const void *bytes; (bytes = scened_link_read(reader->link, &size)); total += size) {
        if (!reader->record)
            continue;
        double start = cpu_seconds();
        buffer_append(&reader->unsaved, bytes, size);
        *keeping += cpu_seconds() - start;
    }
    return total;
}

static void save(subscriber *reader) {
    buffer *bytes = &reader->unsaved;
    if (bytes->failed || (bytes->size && fwrite(bytes->data, bytes->size, 1, reader->record) != 1))
        die("cannot keep a stream");
    bytes->size = 0;
}

static void command(subscriber *reader, const char *line) {
    if (scened_link_write(reader->link, line, strlen(line)) != SCENED_OK ||
        scened_link_write(reader->link, "\n", 1) != SCENED_OK)
        die("the link refused %s", line);
    drain(reader, &(double){0});
    save(reader);
}

static void run(void *data, size_t first, size_t count) {
    bench *self = data;
    double cpu = 0, with_writes = 0, bytes = 0;
    for (size_t tick = first; tick < first + count; tick++) {
        swarm_plan(&self->nodes, tick, &self->moves);

        double start = cpu_seconds();
        swarm_apply(&self->moves, scened_server_scene(self->server));
        double written = cpu_seconds(), keeping = 0;
        scened_error error;
        if (scened_server_step(self->server, 1, &error) != SCENED_OK)
            die("%s", error.message);
        for (size_t i = 0; i < self->subscriber_count; i++)
            bytes += (double)drain(&self->subscribers[i], &keeping);
        double end = cpu_seconds() - keeping;
        cpu += end - written;
        with_writes += end - start;

        for (size_t i = 0; i < self->subscriber_count; i++)
            save(&self->subscribers[i]);
    }
    bytes /= (double)(count * self->subscriber_count);
    answer("{\"cpu\":%g,\"withWrites\":%g,\"bytes\":%g,\"bytesPerNode\":%g}", cpu / (double)count,
           with_writes / (double)count, bytes, bytes / SWARM_MOVERS);
}

/// The result is in the files, once what a `rate` held back has been sent.
static void result(void *data) {
    bench *self = data;
    for (size_t i = 0; i < self->subscriber_count; i++)
        command(&self->subscribers[i], "{\"cmd\":\"sync\"}");
    if (fflush(NULL) != 0)
        die("cannot keep a stream");
    answer("{}");
}

static void subscribe(bench *self, subscriber *reader, const char *line, const char *path) {
    scened_error error;
    if (scened_link_open(self->server, &reader->link, &error) != SCENED_OK)
        die("%s", error.message);
    reader->record = *path ? fopen(path, "wb") : NULL;
    if (*path && !reader->record)
        die("cannot write %s", path);
    command(reader, line);
}

int main(int argc, char **argv) {
    if (argc < 3 || argc % 2 == 0)
        die("give pairs of SUBSCRIBE_LINE FILE");
    static bench self;
    scened_server_options options = scened_default_server_options();
    options.listen = NULL;
    options.clock = SCENED_CLOCK_MANUAL;
    options.log_level = SCENED_LOG_WARN;
    scened_error error;
    if (scened_server_create(&options, &self.server, &error) != SCENED_OK)
        die("%s", error.message);
    swarm_init(&self.nodes);
    swarm_populate(&self.nodes, scened_server_scene(self.server));

    self.subscriber_count = (size_t)argc / 2;
    self.subscribers = allocate(self.subscriber_count, sizeof *self.subscribers);
    for (size_t i = 0; i < self.subscriber_count; i++)
        subscribe(&self, &self.subscribers[i], argv[2 * i + 1], argv[2 * i + 2]);
    answer("{}");
    serve(&(side){run, result}, &self);
    scened_server_destroy(self.server);
    return 0;
}
