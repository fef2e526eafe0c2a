// The behaviors `body` and `physics`, and the tick that moves all bodies.
#include "protocol/json_write.h"
#include "server/physics/character.h"

#include <stdlib.h>

scened_status world_of(scened_scene *scene, physics_world **found) {
    if (!(*found = scene->simulation.self))
        return FAIL(&scene->error, SCENED_NOT_FOUND,
                    "this scene has no physics: call scened_enable_physics()");
    return SCENED_OK;
}

scened_vec3 world_gravity(const physics_world *self) {
    const part *list = part_of(&self->scene->nodes, ROOT_SLOT, PART_BEHAVIORS);
    scened_vec3 gravity = DEFAULT_GRAVITY;
    for (size_t i = 0; i < part_count(list); i++)
        if (attachment_at(list, i)->running->type == self->gravity_type)
            memcpy(&gravity, attachment_at(list, i)->given->settings, sizeof gravity);
    return gravity;
}

// ---- Catching up with edits --------------------------------------------------------------------

/// A callback may add a body and cast a ray at it before the body has heard that it is in the
/// scene.
static void admit_newcomer(physics_world *self, const instance *running) {
    const body *own = (const void *)running->state;
    if (running->type == self->body_type && !own->is_placed)
        body_refresh(self, running->id);
}

static void refresh_all(physics_world *self) {
    ID_EACH (node, &self->bodies, NULL) {
        if (world_find(self, node))
            body_refresh(self, node);
        else
            id_set_remove(&self->bodies, node);
    }
}

static void refresh_subtree(physics_world *self, scened_id top) {
    node_storage *nodes = &self->scene->nodes;
    SUBTREE_EACH (node, nodes, slot_of(nodes, top)) {
        // It may have no body in the scene now, and get one back when the batch fails.
        if (self->scene->journal.depth)
            put_flags(nodes, node, NODE_WATCHED, NODE_WATCHED);
        id_set_remove(&self->watch.disturbed, nodes->ids[node]);
        body_refresh(self, nodes->ids[node]);
    }
}

static void follow_disturbed(physics_world *self) {
    id_set *disturbed = &self->watch.disturbed;
    scened_id batch[64];
    // Writing a nested body's pose disturbs its node again, which then turns out to be in place.
    for (size_t count; (count = id_set_take(disturbed, 0, batch, COUNT_OF(batch)));)
        for (size_t i = 0; i < count; i++)
            refresh_subtree(self, batch[i]);
    if (disturbed->failed) {
        id_set_free(disturbed);
        refresh_all(self);
    }
}

void world_catch_up(physics_world *self) {
    const lifecycle *pending = &self->scene->lifecycle;
    for (size_t i = 0; i < pending->notes.count; i++)
        admit_newcomer(self, pending->notes.items[i].running);
    if (self->was_paused != self->scene->paused || self->is_pause_mixed) {
        self->is_pause_mixed = false;
        self->was_paused = self->scene->paused;
        refresh_all(self);
    }
    follow_disturbed(self);
    ID_EACH (node, &self->waiting, NULL) {
        body_refresh(self, node);
        const body *own = world_find(self, node);
        if (!own || !own->files.count)
            id_set_remove(&self->waiting, node);
    }
    if (self->on_trial.count && !self->scene->journal.depth) {
        ID_EACH (node, &self->on_trial, NULL)
            body_refresh(self, node);
        id_set_free(&self->on_trial);
    }
}

void world_finish(physics_world *self) {
    self->must_finish = true;
    world_catch_up(self);
    self->must_finish = false;
}

bool physics_is_waiting(scened_scene *scene) {
    physics_world *self = scene->simulation.self;
    world_catch_up(self);
    return self->waiting.count > 0;
}

// ---- A tick ------------------------------------------------------------------------------------

/// Gives each kinematic body the velocity of its node's move.
static void drive(physics_world *self, double delta) {
    ID_EACH (node, &self->driven, NULL) {
        body *own = world_find(self, node);
        if (!own || !own->solid || !body_is(own, SCENED_BODY_KINEMATIC)) {
            id_set_remove(&self->driven, node);
            continue;
        }
        bool is_carried = !own->is_frozen && !body_was_teleported(self, own);
        rigid_motion motion =
            motion_between(is_carried ? own->previous : own->pose, own->pose, delta);
        own->motion = (rigid_motion){limit_speed(motion.linear), limit_speed(motion.angular)};
        own->previous = own->pose;
        if (motion_is_zero(&own->motion))
            id_set_remove(&self->driven, node);
        else
            engine_drive(self->engine, own->solid, own->motion, delta);
    }
}

static void on_contact(void *owner, const engine_contact *contact) {
    touches_note(&((physics_world *)owner)->touches, contact);
}

static void on_move(void *owner, scened_id node) {
    body *own = world_find(owner, node);
    if (!own || !own->solid)
        return;
    own->pose = engine_pose(own->solid);
    body_write_pose(owner, own);
    body_mark_unsaved(owner, own);
}

static scened_status step(void *owner, double delta) {
    physics_world *self = owner;
    world_catch_up(self);
    // Without the level that is being read, whatever stands on it would fall through.
    const double instant = 1e-9;
    if (!self->engine || self->waiting.count || delta < instant)
        return SCENED_OK;
    self->has_work |= engine_set_gravity(self->engine, world_gravity(self));
    drive(self, delta);
    bool has_work = self->has_work || !engine_is_still(self->engine);
    if (has_work) {
        self->is_writing = true;
        self->has_work = characters_move(self, delta);
        follow_disturbed(self);
        if (!engine_step(self->engine, delta, &(engine_listener){on_contact, on_move, self}))
            scene_log(self->scene, SCENED_LOG_WARN, "out of memory: some bodies hold still");
        follow_disturbed(self);
        self->is_writing = false;
    }
    id_set_clear(&self->watch.teleported);
    if (!has_work)
        return SCENED_OK;
    id_set_trim(&self->bodies);
    id_set_trim(&self->characters);
    id_set_trim(&self->driven);
    return touches_settle(self);
}

// ---- The behaviors -----------------------------------------------------------------------------

static void on_enter_scene(const scened_context *self) {
    body_refresh(self->user_data, self->node);
}

static void on_exit_scene(const scened_context *self) {
    physics_world *owner = self->user_data;
    body_withdraw(owner, self->state);
    id_set_remove(&owner->bodies, self->node);
    const node_storage *nodes = &self->scene->nodes;
    slot node = slot_of(nodes, self->node);
    if (node && has_flag(nodes, node, NODE_IN_SCENE) && !world_find(owner, self->node))
        body_regather_above(owner, self->node, false);
}

static void on_free(void *state, void *owner) {
    body_free(owner, state);
}

static void write_vector(buffer *out, const char *key, scened_vec3 v) {
    json_write_key(out, key);
    json_write_doubles(out, (double[]){v.x, v.y, v.z}, 3);
}

/// A walk is left out: whoever asked for it will be gone.
static const char *on_save(const scened_context *self) {
    const body *own = self->state;
    if (!own->has_settings || !body_moves_itself(own))
        return NULL;
    if (body_is_sleeping(own))
        return "{\"sleeping\":true}";
    buffer *text = &((physics_world *)self->user_data)->saved_text;
    buffer_reset(text);
    buffer_append_char(text, '{');
    const mover_state *legs = &own->gait.state;
    scened_vec3 kept = legs->ground && own->motion.linear.y <= 0 ? vec3_all(0) : legs->carry;
    write_vector(text, "velocity", vec3_add(body_motion(own).linear, kept));
    write_vector(text, "angularVelocity", body_motion(own).angular);
    buffer_append_char(text, '}');
    return buffer_text(text);
}

static scened_vec3 read_velocity(const scened_json *saved, const char *key) {
    scened_vec3 velocity = {0};
    scened_json_vec3(scened_json_get(saved, key), &velocity);
    return vec3_reach(velocity) <= 2 * MAX_BODY_SPEED ? velocity : (scened_vec3){0};
}

static void on_restore(const scened_context *self, const scened_json *saved) {
    body *own = self->state;
    body_withdraw(self->user_data, own);
    own->is_restored = true;
    own->motion =
        (rigid_motion){read_velocity(saved, "velocity"), read_velocity(saved, "angularVelocity")};
    scened_json_bool(scened_json_get(saved, "sleeping"), &own->starts_asleep);
}

static scened_status check_root(const scened_context *self, scened_error *error) {
    if (self->node != SCENED_ROOT)
        return FAIL(error, SCENED_INVALID_ARGUMENT,
                    "it holds the whole scene's settings, so it goes on the root");
    return SCENED_OK;
}

static void destroy(void *owner) {
    physics_world *self = owner;
    engine_destroy(self->engine);
    id_set *sets[] = {&self->watch.disturbed, &self->watch.teleported, &self->bodies,
                      &self->characters,      &self->waiting,          &self->driven,
                      &self->on_trial};
    for (size_t i = 0; i < COUNT_OF(sets); i++)
        id_set_free(sets[i]);
    free(self->nearby.items);
    free(self->contacts.items);
    buffer_free(&self->saved_text);
    touches_free(&self->touches);
    free(self);
}

static scened_status enable(scened_scene *scene, stage *host) {
    if (scene->simulation.self)
        return SCENED_OK;
    physics_world *self = calloc(1, sizeof *self);
    if (!self)
        return FAIL_MEMORY(&scene->error);
    *self = (physics_world){.scene = scene, .host = host};
    scene->simulation.self = self;
    scene->simulation.step = step;
    scene->simulation.destroy = destroy;

    TRY(scened_register_behavior(scene, &(scened_behavior){.name = "physics",
                                                           .settings_size = sizeof(scened_vec3),
                                                           .parse = world_settings_parse}));
    behavior_type *gravity_type = registry_find(scene, "physics", false);
    gravity_type->check_node = check_root;
    self->gravity_type = gravity_type;

    TRY(scened_register_behavior(scene, &(scened_behavior){.name = "body",
                                                           .settings_size = sizeof(body_settings),
                                                           .state_size = sizeof(body),
                                                           .user_data = self,
                                                           .parse = body_settings_parse,
                                                           .on_enter_scene = on_enter_scene,
                                                           .on_exit_scene = on_exit_scene,
                                                           .on_free = on_free,
                                                           .on_save = on_save,
                                                           .on_restore = on_restore}));
    self->body_type = registry_find(scene, "body", false);
    return SCENED_OK;
}

scened_status physics_enable(stage *host) {
    return enable(host->scene, host);
}

scened_status scened_enable_physics(scened_scene *scene) {
    return enable(scene, NULL);
}
