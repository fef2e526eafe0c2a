// The floor under the F workloads: libuv writes the same BYTES to every connection, 60 times a
// second, and does nothing else.
#include "protocol/support/buffer.h"
#include "tests/bench/support/side.h"

#include <stdlib.h>

typedef struct bench {
    uv_tcp_t listener;
    uv_timer_t timer;
    ARRAY(uv_stream_t *) clients;
    uv_buf_t frame;
    size_t count, ticks;
    double start;
} bench;

static void check(int status) {
    if (status < 0)
        die("%s", uv_strerror(status));
}

static void on_connection(uv_stream_t *listener, int status) {
    bench *self = listener->loop->data;
    check(status);
    uv_tcp_t *client = allocate(1, sizeof *client);
    uv_stream_t *stream = (uv_stream_t *)client;
    check(uv_tcp_init(listener->loop, client));
    check(uv_accept(listener, stream));
    check(uv_tcp_nodelay(client, 1));
    check(uv_stream_set_blocking(stream, 1)); // So that no write is partial.
    if (!ARRAY_PUSH(self->clients, stream))
        die("out of memory");
}

static void on_tick(uv_timer_t *timer) {
    bench *self = timer->loop->data;
    if (self->ticks++ == self->count) {
        answer("{\"cpu\":%g}", (cpu_seconds() - self->start) / (double)self->count);
        uv_timer_stop(timer);
        return;
    }
    for (size_t i = 0; i < self->clients.count; i++)
        check(uv_try_write(self->clients.items[i], &self->frame, 1));
}

static void run(void *data, size_t first, size_t count) {
    (void)first;
    bench *self = data;
    self->count = count;
    self->ticks = 0;
    self->start = cpu_seconds();
    check(uv_timer_start(&self->timer, on_tick, 1000 / 60, 1000 / 60));
}

int main(int argc, char **argv) {
    if (argc != 2)
        die("give BYTES");
    static bench self;
    unsigned size = (unsigned)strtoul(argv[1], NULL, 10);
    self.frame = uv_buf_init(memset(allocate(size, 1), 'x', size), size);

    uv_loop_t *loop = uv_default_loop();
    loop->data = &self;
    struct sockaddr_in address;
    check(uv_ip4_addr("127.0.0.1", 0, &address));
    check(uv_timer_init(loop, &self.timer));
    check(uv_tcp_init(loop, &self.listener));
    check(uv_tcp_bind(&self.listener, (struct sockaddr *)&address, 0));
    check(uv_listen((uv_stream_t *)&self.listener, SOMAXCONN, on_connection));
    check(uv_tcp_getsockname(&self.listener, (struct sockaddr *)&address, &(int){sizeof address}));
    answer("{\"port\":%d}", ntohs(address.sin_port));
    serve_on_loop(loop, &(side){.run = run}, &self);
}
