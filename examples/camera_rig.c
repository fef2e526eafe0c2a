// A program with a scened server inside, on the program's own libuv loop. An asset turns slowly,
// and clients orbit the camera round it by sending input:
//
//     camera_rig [HOST:PORT]
//     scenectl input event='{"type":"look","yaw":0.5,"pitch":-0.2}'
//
// The rig is /yaw/pitch/camera. With one angle on each pivot, the horizon always stays level.
#include <scened/server.h>

#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <uv.h>

#define TURN_SPEED 0.025 // Radians a second.
#define MAX_PITCH 1.5    // Just short of straight up or down.

static void turn_asset(const scened_context *self, double delta) {
    scened_rotate_y(self->scene, self->node, TURN_SPEED * delta, SCENED_LOCAL);
}

typedef struct rig_angles {
    double yaw, pitch;
} rig_angles;

static bool steer_rig(const scened_context *self, const scened_input *input) {
    if (strcmp(input->type, "look") != 0)
        return false;

    rig_angles turn = {0};
    scened_json_number(scened_json_get(input->event, "yaw"), &turn.yaw);
    scened_json_number(scened_json_get(input->event, "pitch"), &turn.pitch);

    rig_angles *angles = self->state;
    angles->yaw = fmod(angles->yaw + turn.yaw, 2 * M_PI);
    angles->pitch = fmax(-MAX_PITCH, fmin(angles->pitch + turn.pitch, MAX_PITCH));

    scened_id pitch_pivot = scened_first_child(self->scene, self->node);
    scened_set_rotation_y(self->scene, self->node, angles->yaw);
    scened_set_rotation_x(self->scene, pitch_pivot, angles->pitch);
    return true;
}

// Every scene call gives SCENED_OK, which is 0, on success. So a chain of || stops at a failure.

static bool add_asset(scened_scene *scene) {
    const scened_behavior turntable = {.name = "turntable", .on_physics_process = turn_asset};
    scened_id asset;
    return !(scened_register_behavior(scene, &turntable) ||
             scened_add(scene, SCENED_ROOT, "asset", &asset) ||
             scened_set_type(scene, asset, "mesh") ||
             scened_merge_props(scene, asset, "{\"shape\":\"box\",\"color\":\"#e07a5f\"}") ||
             scened_set_bounds(scene, asset, &(scened_box){{-1, -0.5, -0.5}, {1, 0.5, 0.5}}) ||
             scened_attach_behavior(scene, asset, "turntable", NULL));
}

static bool add_light(scened_scene *scene) {
    scened_id light;
    return !(scened_add(scene, SCENED_ROOT, "light", &light) ||
             scened_set_type(scene, light, "light") ||
             scened_merge_props(scene, light, "{\"kind\":\"directional\",\"intensity\":3}") ||
             scened_set_euler(scene, light, (scened_vec3){-0.8, 0.5, 0}));
}

static bool add_rig(scened_scene *scene) {
    const scened_behavior rig = {
        .name = "rig", .state_size = sizeof(rig_angles), .on_input = steer_rig};
    scened_id yaw, pitch, camera;
    return !(scened_register_behavior(scene, &rig) || scened_add(scene, SCENED_ROOT, "yaw", &yaw) ||
             scened_add(scene, yaw, "pitch", &pitch) ||
             scened_add(scene, pitch, "camera", &camera) ||
             scened_set_type(scene, camera, "camera") ||
             scened_merge_props(scene, camera, "{\"fov\":0.9,\"near\":0.1,\"far\":100}") ||
             scened_set_position(scene, camera, (scened_vec3){0, 0, 5}) ||
             scened_set_camera(scene, camera) || scened_attach_behavior(scene, yaw, "rig", NULL));
}

static void stop_server(uv_signal_t *handle, int number) {
    (void)number;
    scened_server_stop(handle->data);
}

/// Runs the loop until Ctrl-C. Handles of your own, such as this one, share it with the server's.
static int serve(uv_loop_t *loop, scened_server *server, uv_signal_t *interrupt) {
    scened_scene *scene = scened_server_scene(server);
    if (!add_asset(scene) || !add_light(scene) || !add_rig(scene)) {
        fprintf(stderr, "camera_rig: %s\n", scened_scene_error(scene)->message);
        return EXIT_FAILURE;
    }
    interrupt->data = server;
    uv_signal_start(interrupt, stop_server, SIGINT);
    uv_unref((uv_handle_t *)interrupt); // The loop ends when the server has stopped.

    printf("camera_rig listening on %s\n", scened_server_address(server));
    fflush(stdout);
    uv_run(loop, UV_RUN_DEFAULT);
    return EXIT_SUCCESS;
}

int main(int argc, char **argv) {
    uv_loop_t loop;
    uv_signal_t interrupt;
    if (uv_loop_init(&loop) != 0 || uv_signal_init(&loop, &interrupt) != 0) {
        fprintf(stderr, "camera_rig: cannot set up an event loop\n");
        return EXIT_FAILURE;
    }

    scened_server_options options = scened_default_server_options();
    options.loop = &loop;
    if (argc > 1)
        options.listen = argv[1];

    int status = EXIT_FAILURE;
    scened_server *server;
    scened_error error;
    if (scened_server_create(&options, &server, &error) == SCENED_OK) {
        status = serve(&loop, server, &interrupt);
        scened_server_destroy(server);
    } else {
        fprintf(stderr, "camera_rig: %s\n", error.message);
    }

    uv_close((uv_handle_t *)&interrupt, NULL);
    uv_run(&loop, UV_RUN_DEFAULT); // Lets every handle finish closing.
    uv_loop_close(&loop);
    return status;
}
