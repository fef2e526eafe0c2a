// The F workloads: a game that embeds the server, with the real clock and real sockets.
#include "tests/bench/support/swarm.h"

#include <scened/server.h>

#include <stdlib.h>

typedef struct bench {
    swarm nodes;
    swarm_moves *moves; ///< For the round under way, or NULL between rounds.
    size_t count, frames;
    double start;
} bench;

static void run(void *data, size_t first, size_t count) {
    bench *self = data;
    self->moves = allocate(count, sizeof *self->moves);
    for (size_t i = 0; i < count; i++)
        swarm_plan(&self->nodes, first + i, &self->moves[i]);
    self->count = count;
    self->frames = 0;
}

/// Writes that are made here go out with the next frame, and by the one after they have been sent.
static void on_frame(void *data, scened_scene *scene) {
    bench *self = data;
    if (!self->moves)
        return;
    size_t frame = self->frames++;
    if (frame == 0)
        self->start = cpu_seconds();
    if (frame < self->count)
        swarm_apply(&self->moves[frame], scene);
    if (frame > self->count) {
        answer("{\"cpu\":%g}", (cpu_seconds() - self->start) / (double)self->count);
        free(self->moves);
        self->moves = NULL;
    }
}

int main(void) {
    static bench self;
    scened_server_options options = scened_default_server_options();
    options.listen = "127.0.0.1:0";
    options.loop = uv_default_loop();
    options.log_level = SCENED_LOG_ERROR;
    options.on_frame = on_frame;
    options.user_data = &self;
    scened_server *server;
    scened_error error;
    if (scened_server_create(&options, &server, &error) != SCENED_OK)
        die("%s", error.message);
    swarm_init(&self.nodes);
    swarm_populate(&self.nodes, scened_server_scene(server));
    answer("{\"port\":%d}", scened_server_port(server));
    serve_on_loop(options.loop, &(side){.run = run}, &self);
}
