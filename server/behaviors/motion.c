#include "server/behaviors/motion.h"

#include "server/scene/transform.h"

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

// No batch is open when a callback starts, so these two write straight to the node.

static inline void spin(const scened_context *self, double delta) {
    motion *settings = (motion *)self->settings;
    if (settings->speed == 0)
        return;
    if (delta != settings->turn_delta) {
        settings->turn_delta = delta;
        settings->turn =
            quat_from_axis_angle(settings->vector, clamp_finite(settings->speed * delta));
    }
    node_storage *nodes = &self->scene->nodes;
    slot node = ((const call_context *)self)->node;
    if (!has_flag(nodes, node, NODE_EXACT_QUAT))
        nodes->details[node].quat = node_rotation(nodes, node);
    store_rotation(nodes, node, quat_chain(nodes->details[node].quat, settings->turn));
    mark_dirty(nodes, node);
}

static inline void move(const scened_context *self, double delta) {
    scened_vec3 velocity = ((const motion *)self->settings)->vector;
    if (vec3_equal(velocity, (scened_vec3){0}))
        return;
    slot node = ((const call_context *)self)->node;
    double *position = self->scene->nodes.locals[node].position;
    position[0] = clamp_finite(position[0] + velocity.x * delta);
    position[1] = clamp_finite(position[1] + velocity.y * delta);
    position[2] = clamp_finite(position[2] + velocity.z * delta);
    mark_dirty(&self->scene->nodes, node);
}

static void spin_on_process(const scened_context *self, double delta, double alpha) {
    (void)alpha;
    spin(self, delta);
}

static void move_on_process(const scened_context *self, double delta, double alpha) {
    (void)alpha;
    move(self, delta);
}

static bool is_wanted(const void *settings, pass_kind kind) {
    return ((const motion *)settings)->on_process == (kind == PASS_PROCESS);
}

scened_status motion_register(scened_scene *scene) {
    const scened_behavior behaviors[] = {
        {.name = "spin",
         .settings_size = sizeof(motion),
         .parse = parse_spin,
         .on_physics_process = spin,
         .on_process = spin_on_process},
        {.name = "move",
         .settings_size = sizeof(motion),
         .parse = parse_move,
         .on_physics_process = move,
         .on_process = move_on_process},
    };
    for (size_t i = 0; i < COUNT_OF(behaviors); i++) {
        TRY(scened_register_behavior(scene, &behaviors[i]));
        scene->types.items[scene->types.count - 1]->is_wanted = is_wanted;
    }
    return SCENED_OK;
}
