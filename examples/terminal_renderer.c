// Draws a scene in the terminal, through its active camera. With the solar system running:
//
//     terminal_renderer [HOST:PORT [PICTURES]]
//
// Each node with bounds is a disc made of the first letter of its name.
#include <scened/client.h>
#include <scened/replica.h>

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define COLUMNS 78
#define ROWS 22 // A character is about twice as tall as it is wide.

static void transform(const scened_mat4 *matrix, double point[4]) {
    const double *m = matrix->m, x = point[0], y = point[1], z = point[2], w = point[3];
    for (int i = 0; i < 4; i++)
        point[i] = m[i] * x + m[4 + i] * y + m[8 + i] * z + m[12 + i] * w;
}

static void draw(scened_replica *replica) {
    char letters[ROWS * COLUMNS] = {0};
    double nearness[ROWS * COLUMNS] = {0}; // Reversed depth: 0 is the far plane.
    scened_mat4 view, lens;
    // The picture is a little late, so it also has nodes that have just gone from the scene.
    const scened_id *nodes = NULL, *departing = NULL;
    size_t count = 0, departing_count = 0;
    bool has_camera = !scened_replica_get_view(replica, SCENED_NO_NODE, &view) &&
                      !scened_replica_get_projection(replica, SCENED_NO_NODE, COLUMNS / 2.0 / ROWS,
                                                     SCENED_DEPTH_REVERSED, &lens) &&
                      !scened_replica_draw_order(replica, &nodes, &count) &&
                      !scened_replica_departing(replica, &departing, &departing_count);
    for (size_t i = 0; i < count + departing_count; i++) {
        scened_id node = i < count ? nodes[i] : departing[i - count];
        scened_box box;
        scened_replica_info info;
        if (scened_replica_get_world_bounds(replica, node, &box) != SCENED_OK ||
            scened_replica_get_info(replica, node, &info) != SCENED_OK)
            continue;
        double at[4] = {(box.min.x + box.max.x) / 2, (box.min.y + box.max.y) / 2,
                        (box.min.z + box.max.z) / 2, 1};
        transform(&view, at);
        transform(&lens, at);
        double x = (1 + at[0] / at[3]) * COLUMNS / 2, y = (1 - at[1] / at[3]) * ROWS / 2;
        double radius = fmax((box.max.y - box.min.y) / 2 * lens.m[5] / at[3] * ROWS / 2, 0.56);
        double depth = at[2] / at[3];
        for (int cell = 0; cell < ROWS * COLUMNS && at[3] > 0 && depth <= 1; cell++) {
            div_t place = div(cell, COLUMNS);
            if (depth < nearness[cell] ||
                !(hypot((place.rem + 0.5 - x) / 2, place.quot + 0.5 - y) <= radius))
                continue;
            nearness[cell] = depth;
            letters[cell] = (char)(info.name[0] > ' ' && info.name[0] <= '~' ? info.name[0] : '#');
        }
    }
    fputs("\033[H", stdout);
    for (int cell = 0; cell < ROWS * COLUMNS; cell++)
        printf("%c%s", letters[cell] ? letters[cell] : ' ', (cell + 1) % COLUMNS ? "" : "\n");
    const scened_replica_state *state = scened_replica_get_state(replica);
    printf("%.1f s, %zu nodes. %s\033[J\n", state->shown_time, state->node_count,
           has_camera ? "" : scened_replica_error(replica)->message);
    fflush(stdout);
}

int main(int argc, char **argv) {
    scened_client_options connection = scened_default_client_options();
    connection.server = argc > 1 ? argv[1] : connection.server;
    scened_replica_options smoothing = scened_default_replica_options();
    smoothing.delay = 0.2; // Two frames, at the rate below.
    scened_client *client = NULL;
    scened_replica *replica = NULL;
    scened_error error = {SCENED_OK, ""};
    const char *subscribe = "{\"cmd\":\"subscribe\",\"rate\":10,\"encoding\":\"binary\"}";
    if (!scened_replica_create(&smoothing, &replica, &error) &&
        !scened_client_connect(&connection, &client, &error) &&
        scened_client_call(client, subscribe, NULL) != SCENED_OK)
        error = *scened_client_error(client);

    for (long left = argc > 2 ? strtol(argv[2], NULL, 10) : -1; left != 0 && !error.code;) {
        if (scened_client_poll(client, 0) != SCENED_OK)
            error = *scened_client_error(client);
        for (const scened_event *event; (event = scened_client_next_event(client));)
            if (event->is_frame && scened_replica_apply(replica, event->data, event->size))
                error = *scened_replica_error(replica);
        scened_replica_advance(replica, 1.0 / 30);
        if (scened_replica_get_state(replica)->is_whole) {
            draw(replica);
            left--;
        }
        nanosleep(&(struct timespec){.tv_nsec = 1000000000 / 30}, NULL);
    }
    if (error.code)
        fprintf(stderr, "terminal_renderer: %s\n", error.message);
    scened_client_close(client);
    scened_replica_destroy(replica);
    return error.code ? EXIT_FAILURE : EXIT_SUCCESS;
}
