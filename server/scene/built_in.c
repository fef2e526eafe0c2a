// The built-in behaviors `spin` and `move`, and the creation of a scene that knows them.
//
// Both run in bulk: one call takes all the instances that follow each other in the pass and share
// their parameters, and writes straight to the nodes' local transforms.
#include "protocol/support/cpu.h"
#include "server/scene/transform.h"

typedef double double2 __attribute__((vector_size(16)));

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

/// quat_chain() in vector registers. It corrects the length by that of `rotation`, which need not
/// wait for the product.
static ALWAYS_INLINE scened_quat chain_simd(const scened_quat *rotation, scened_quat t) {
    double2 xy = {rotation->x, rotation->y}, zw = {rotation->z, rotation->w};
    double2 squares = xy * xy + zw * zw;
    double2 factor = 1.5 - 0.5 * (squares + (double2){squares[1], squares[0]});
    double2 low = (xy[0] * (double2){t.w, -t.z} + xy[1] * (double2){t.z, t.w}) +
                  (zw[0] * (double2){-t.y, t.x} + zw[1] * (double2){t.x, t.y});
    double2 high = (xy[0] * (double2){t.y, -t.x} + xy[1] * (double2){-t.x, -t.y}) +
                   (zw[0] * (double2){t.w, -t.z} + zw[1] * (double2){t.z, t.w});
    low *= factor;
    high *= factor;
    return (scened_quat){low[0], low[1], high[0], high[1]};
}

ALSO_FOR_AVX2 static size_t run_spin(scened_scene *scene, instance *const *items, size_t count,
                                     const pass_step *step) {
    const double delta = step->delta;
    parameter_set *given = items[0]->given;
    motion *spin = (void *)given->settings;
    if (spin->speed == 0)
        return 1;
    if (delta != spin->turn_delta) {
        spin->turn_delta = delta;
        spin->turn = quat_from_axis_angle(spin->vector, clamp_finite(spin->speed * delta));
    }
    const scened_quat turn = spin->turn;
    const uint32_t running_flag = scene_running_flag(scene);
    node_storage *nodes = &scene->nodes;
    size_t done = 0;
    for (; done < count && instance_in_turn(items, count, done)->given == given; done++) {
        slot node = items[done]->node;
        if (!has_flag(nodes, node, running_flag))
            continue;
        if (!has_flag(nodes, node, NODE_EXACT_QUAT))
            nodes->details[node].quat = node_rotation(nodes, node);
        store_rotation(nodes, node, chain_simd(&nodes->details[node].quat, turn));
        mark_dirty(nodes, node);
    }
    return done;
}

static size_t run_move(scened_scene *scene, instance *const *items, size_t count,
                       const pass_step *step) {
    const double delta = step->delta;
    const parameter_set *given = items[0]->given;
    const motion *move = (const void *)given->settings;
    scened_vec3 velocity = move->vector;
    if (vec3_equal(velocity, (scened_vec3){0}))
        return 1;
    size_t done = 0;
    for (; done < count && instance_in_turn(items, count, done)->given == given; done++) {
        slot node = items[done]->node;
        if (!is_processed(scene, node))
            continue;
        double *position = scene->nodes.locals[node].position;
        position[0] = clamp_finite(position[0] + velocity.x * delta);
        position[1] = clamp_finite(position[1] + velocity.y * delta);
        position[2] = clamp_finite(position[2] + velocity.z * delta);
        mark_dirty(&scene->nodes, node);
    }
    return done;
}

static bool is_in(const instance *running, pass_kind kind) {
    const motion *settings = (const void *)running->given->settings;
    return kind == (settings->on_process ? PASS_PROCESS : PASS_PHYSICS);
}

static bool add_behavior(scened_scene *scene, scened_behavior behavior, bulk_behavior bulk) {
    behavior.settings_size = sizeof(motion);
    if (scened_register_behavior(scene, &behavior) != SCENED_OK)
        return false;
    scene->types.items[scene->types.count - 1]->bulk = bulk;
    return true;
}

scened_scene *scened_scene_create(const scened_scene_options *options) {
    const scened_behavior spin = {.name = "spin", .parse = parse_spin};
    const scened_behavior move = {.name = "move", .parse = parse_move};
    scened_scene *scene = scene_create_bare(options);
    if (!scene || (add_behavior(scene, spin, (bulk_behavior){is_in, run_spin}) &&
                   add_behavior(scene, move, (bulk_behavior){is_in, run_move})))
        return scene;
    scened_scene_destroy(scene);
    return NULL;
}
