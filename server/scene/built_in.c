// The built-in behaviors `spin` and `move`, and the creation of a scene that knows them.
//
// Both run in bulk: one call takes all the instances that follow each other in the pass and share
// their parameters, and writes straight to the nodes' local transforms.
#include "protocol/support/cpu.h"
#include "server/scene/internal.h"

enum {
    NODES_AHEAD = 24, ///< How far ahead in memory to prefetch. A pass goes roughly in that order.
};

typedef struct motion {
    bool on_process; ///< Else on physics ticks.
    scened_vec3 vector;
    double speed;
    // The turn for the last delta. Ticks all have the same one, so the sine is seldom needed.
    double turn_delta;
    scened_quat turn;
} motion;

static scened_status parse_phase(const scened_json *value, motion *settings, scened_error *error) {
    const char *phase = "";
    scened_json_string(value, &phase);
    settings->on_process = strcmp(phase, "process") == 0;
    if (!settings->on_process && strcmp(phase, "physics") != 0)
        return FAIL(error, SCENED_INVALID_ARGUMENT, "\"phase\" must be \"physics\" or \"process\"");
    return SCENED_OK;
}

static scened_status parse_spin(const scened_json *parameters, void *settings, void *user_data,
                                scened_error *error) {
    (void)user_data;
    motion *spin = settings;
    *spin = (motion){.vector = {0, 1, 0}, .speed = 1, .turn = QUAT_IDENTITY};
    for (const scened_json *item = scened_json_first(parameters); item;
         item = scened_json_next(item)) {
        const char *key = scened_json_key(item), *letter;
        if (strcmp(key, "phase") == 0) {
            TRY(parse_phase(item, spin, error));
        } else if (strcmp(key, "speed") == 0) {
            if (!scened_json_number(item, &spin->speed))
                return FAIL(error, SCENED_INVALID_ARGUMENT, "\"speed\" must be a number");
        } else if (strcmp(key, "axis") == 0) {
            spin->vector = (scened_vec3){0};
            if (scened_json_string(item, &letter))
                spin->vector = (scened_vec3){strcmp(letter, "x") == 0, strcmp(letter, "y") == 0,
                                             strcmp(letter, "z") == 0};
            scened_json_vec3(item, &spin->vector);
            if (!vec3_normalize(&spin->vector))
                return FAIL(error, SCENED_INVALID_ARGUMENT,
                            "\"axis\" must be \"x\", \"y\", \"z\" or a vector that is not zero");
        } else {
            return FAIL(error, SCENED_INVALID_ARGUMENT,
                        "unknown parameter \"%.64s\"; it takes \"axis\", \"speed\" and \"phase\"",
                        key);
        }
    }
    return SCENED_OK;
}

static scened_status parse_move(const scened_json *parameters, void *settings, void *user_data,
                                scened_error *error) {
    (void)user_data;
    motion *move = settings;
    for (const scened_json *item = scened_json_first(parameters); item;
         item = scened_json_next(item)) {
        const char *key = scened_json_key(item);
        if (strcmp(key, "phase") == 0)
            TRY(parse_phase(item, move, error));
        else if (strcmp(key, "velocity") != 0)
            return FAIL(error, SCENED_INVALID_ARGUMENT,
                        "unknown parameter \"%.64s\"; it takes \"velocity\" and \"phase\"", key);
        else if (!scened_json_vec3(item, &move->vector))
            return FAIL(error, SCENED_INVALID_ARGUMENT, "\"velocity\" must be [x,y,z] or [x,y]");
    }
    return SCENED_OK;
}

/// Turns a rotation about its own axes, and rounds the result to floats. A step of Newton's method
/// keeps its length at 1. That goes by the length before the turn, so as not to wait for the
/// product.
static ALWAYS_INLINE void turn_simd(scened_quat *rotation, scened_quat t, float rounded[4]) {
    double2 xy = {rotation->x, rotation->y}, zw = {rotation->z, rotation->w};
    double2 squares = xy * xy + zw * zw;
    double4 product = (rotation->x * (double4){t.w, -t.z, t.y, -t.x} +
                       rotation->y * (double4){t.z, t.w, -t.x, -t.y}) +
                      (rotation->z * (double4){-t.y, t.x, t.w, -t.z} +
                       rotation->w * (double4){t.x, t.y, t.z, t.w});
    product *= 1.5 - 0.5 * (squares[0] + squares[1]);
    *(double4 *)(void *)rotation = product;
    *(float4 *)rounded = __builtin_convertvector(product, float4);
}

ALSO_FOR_AVX2 static size_t run_spin(scened_scene *scene, instance *const *items, size_t count,
                                     const pass_step *step) {
    (void)count;
    const pass_peer *peers = pass_peers(scene, step->kind, items), *end = peers + peers->count;
    motion *spin = (void *)items[0]->given->settings;
    if (spin->speed == 0)
        return peers->count;
    if (step->delta != spin->turn_delta) {
        spin->turn_delta = step->delta;
        spin->turn = quat_from_axis_angle(spin->vector, clamp_finite(spin->speed * step->delta));
    }
    const scened_quat turn = spin->turn;
    const uint32_t running_flag = scene_running_flag(scene);
    node_storage *nodes = &scene->nodes;
    for (const pass_peer *peer = peers; peer < end; peer++) {
        local_transform *local = &nodes->locals[peer->node];
        scened_quat *exact = &nodes->details[peer->node].quat;
        prefetch_after(local, NODES_AHEAD * sizeof(local_transform));
        prefetch_after(exact, NODES_AHEAD * sizeof(rotation_detail));
        if (!(local->flags & running_flag))
            continue;
        if (UNLIKELY(!(local->flags & NODE_EXACT_QUAT)))
            store_rotation(nodes, peer->node, node_rotation(nodes, peer->node));
        mark_dirty(nodes, peer->node);
        turn_simd(exact, turn, local->rotation);
    }
    return peers->count;
}

static size_t run_move(scened_scene *scene, instance *const *items, size_t count,
                       const pass_step *step) {
    (void)count;
    const pass_peer *peers = pass_peers(scene, step->kind, items), *end = peers + peers->count;
    const motion *move = (const void *)items[0]->given->settings;
    if (vec3_equal(move->vector, (scened_vec3){0}))
        return peers->count;
    const scened_vec3 offset = vec3_scale(move->vector, step->delta);
    for (const pass_peer *peer = peers; peer < end; peer++) {
        if (!is_processed(scene, peer->node))
            continue;
        double *position = scene->nodes.locals[peer->node].position;
        position[0] = clamp_finite(position[0] + offset.x);
        position[1] = clamp_finite(position[1] + offset.y);
        position[2] = clamp_finite(position[2] + offset.z);
        mark_dirty(&scene->nodes, peer->node);
    }
    return peers->count;
}

static bool is_in(const instance *running, pass_kind kind) {
    const motion *settings = (const void *)running->given->settings;
    return kind == (settings->on_process ? PASS_PROCESS : PASS_PHYSICS);
}

static bool add_behavior(scened_scene *scene, scened_behavior behavior, bulk_behavior bulk) {
    behavior.settings_size = sizeof(motion);
    if (scened_register_behavior(scene, &behavior) != SCENED_OK)
        return false;
    behavior_type *added = scene->types.items[scene->types.count - 1];
    added->bulk = bulk;
    added->moves_only_its_node = true;
    return true;
}

scened_scene *scened_scene_create(const scened_scene_options *options) {
    const scened_behavior spin = {.name = "spin", .parse = parse_spin};
    const scened_behavior move = {.name = "move", .parse = parse_move};
    scened_scene *scene = scene_create_bare(options);
    if (!scene ||
        (add_behavior(scene, spin, (bulk_behavior){is_in, run_spin}) &&
         add_behavior(scene, move, (bulk_behavior){is_in, run_move}) && track_register(scene)))
        return scene;
    scened_scene_destroy(scene);
    return NULL;
}
