// Characters in a scene: what the mover is given, and what is done with its answer.
//
// A tick first lets the ground carry every character, and then lets each one walk. A character is
// in the engine only as an obstacle, so it pushes dynamic bodies here, with impulses.
#include "server/physics/world.h"

static mover_settings settings_of(const body *own) {
    assert(body_is(own, SCENED_BODY_CHARACTER) && own->solid);
    return (mover_settings){own->node, own->shape, own->settings.step_height,
                            own->settings.slope_limit};
}

/// Leaves them in the world's `nearby`, with room for a contact each. False if memory ran out.
static bool find_nearby(physics_world *self, const body *own, scened_box box,
                        obstacle_list *found) {
    bool fits = engine_find_obstacles(self->engine, own->solid, box, &self->nearby) &&
                ARRAY_RESERVE(self->contacts, self->nearby.count);
    *found = (obstacle_list){self->nearby.items, self->nearby.count, box};
    return fits;
}

static scened_box bounds_of(const body *own) {
    return shape_bounds_at(own->shape, &(rigid_pose){own->gait.state.position, QUAT_IDENTITY});
}

// ---- Edits -------------------------------------------------------------------------------------

void character_place(physics_world *self, body *own, scened_vec3 position) {
    gait *legs = &own->gait;
    scened_vec3 local;
    scened_get_position(self->scene, own->node, &local);
    legs->footing = legs->footing <= FOOTING_NEW ? FOOTING_NEW : FOOTING_MOVED;
    legs->is_moved_by_parent |=
        legs->footing == FOOTING_MOVED && own->solid && vec3_equal(local, legs->local_position);
    legs->shift = vec3_add(legs->shift, vec3_sub(position, legs->state.position));
    legs->state.position = position;
    legs->local_position = local;
    memset(legs->state.pins, 0, sizeof legs->state.pins);
}

void character_check_ground(physics_world *self, body *own, double delta) {
    gait *legs = &own->gait;
    mover_state *state = &legs->state;
    bool is_new = legs->footing == FOOTING_NEW;
    scened_vec3 shift = is_new || legs->is_moved_by_parent ? vec3_all(0) : legs->shift;
    if (!own->solid || (!is_new && legs->footing != FOOTING_MOVED))
        return;
    legs->shift = vec3_all(0);
    legs->footing = FOOTING_CHECKED;
    if (!state->ground && (!is_new || state->velocity.y != 0)) {
        if (body_was_teleported(self, own))
            state->carry = vec3_all(0);
        return;
    }
    mover_settings settings = settings_of(own);
    scened_box box = box_grow(bounds_of(own), 2 * own->settings.step_height + MOVER_CONTACT_GAP);
    obstacle_list nearby;
    if (!find_nearby(self, own, box, &nearby))
        nearby.count = 0;
    // Its ground may have moved on already, and will take it along in the next tick. A parent that
    // has moved them both has done that already.
    for (size_t i = 0; i < nearby.count && !legs->is_moved_by_parent; i++) {
        obstacle *other = &self->nearby.items[i];
        if (other->id == state->ground && other->kind != OBSTACLE_FIXED) {
            other->pose = state->ground_pose;
            other->bounds = shape_bounds_at(other->shape, &other->pose);
        } else if (is_new) {
            other->pose = pose_after(other->pose, &other->motion, -delta);
        }
    }
    mover_find_ground(&settings, state, shift, nearby);
}

// ---- A tick ------------------------------------------------------------------------------------

static void follow_state(physics_world *self, body *own) {
    if (vec3_equal(own->pose.position, own->gait.state.position))
        return;
    own->pose.position = own->gait.state.position;
    engine_place(self->engine, own->solid, own->pose);
    past_note(self->scene, own->node);
}

static void carry(physics_world *self, body *own, double delta) {
    gait *legs = &own->gait;
    character_check_ground(self, own, delta);
    bool is_moved_by_parent = legs->is_moved_by_parent;
    legs->is_moved_by_parent = false;
    legs->start = legs->state.position;
    walker *steered = walker_find(self, own->node, NULL);
    legs->is_held = steered && walker_is_held(steered, &legs->state, delta);
    if (steered)
        steered->teleports += body_was_teleported(self, own);
    const body *ground = world_find(self, legs->state.ground);
    bool carries = ground && ground->solid && !body_is(ground, SCENED_BODY_STATIC) &&
                   !body_was_teleported(self, ground);
    scened_vec3 ride = legs->is_held && !legs->state.ground
                           ? vec3_all(0)
                           : mover_ride(&legs->state, carries ? &ground->pose : NULL, delta);
    bool is_riding = !vec3_equal(ride, vec3_all(0));
    if (!is_riding && self->driven.count == 0)
        return;

    mover_settings settings = settings_of(own);
    scened_box box = mover_carry_reach(&settings, &legs->state, ride);
    obstacle_list nearby;
    if (!find_nearby(self, own, box, &nearby))
        return;
    double push = mover_longest_push(nearby, delta);
    if (push > 0 ? !find_nearby(self, own, box_grow(box, push), &nearby) : !is_riding)
        return;
    // It is at the end of its way already, so it must meet the rest of its ship there too.
    for (size_t i = 0; is_moved_by_parent && i < nearby.count; i++)
        self->nearby.items[i].motion = (rigid_motion){0};
    mover_carry(&settings, &legs->state, ride, delta, nearby);
    follow_state(self, own);
}

/// A jump takes a body on its head along, at the speed that their masses leave them.
static void lift(physics_world *self, body *own, const body *other, double speed) {
    double mass = own->settings.traits.mass, load = other->settings.traits.mass;
    double lag = max_of(speed - engine_motion(other->solid).linear.y, 0);
    double impulse = lag * mass * load / (mass + load);
    engine_push(self->engine, other->solid, (scened_vec3){0, impulse, 0}, vec3_all(0));
    own->gait.state.velocity.y = speed - impulse / mass - own->gait.state.carry.y;
}

/// Speeds a dynamic body up towards the character's own pace.
static void push_aside(physics_world *self, body *own, scened_id pushed, scened_vec3 normal,
                       scened_vec3 velocity, double delta) {
    const body *other = world_find(self, pushed);
    double least_rise = cos(own->settings.slope_limit);
    if (!other || normal.y >= least_rise)
        return;
    if (-normal.y >= least_rise && velocity.y > 0 && !own->gait.state.ground)
        lift(self, own, other, velocity.y);
    scened_vec3 way = {-normal.x, 0, -normal.z};
    if (!vec3_normalize(&way))
        return;
    double lag = vec3_dot(vec3_sub(velocity, engine_motion(other->solid).linear), way);
    double impulse = min_of(lag * other->settings.traits.mass, own->settings.push_force * delta);
    if (impulse > 0)
        engine_push(self->engine, other->solid, vec3_scale(way, impulse), vec3_all(0));
}

static void follow_contacts(physics_world *self, body *own, scened_vec3 velocity, double delta) {
    for (size_t i = 0; i < self->nearby.count; i++) {
        const obstacle *other = &self->nearby.items[i];
        const mover_contact *contact = &self->contacts.items[i];
        const separation *at = &contact->nearest;
        if (at->gap > PARTING_GAP)
            continue;
        double speed = contact->was_hit ? max_of(-vec3_dot(velocity, at->normal), 0) : 0;
        touches_note(&self->touches,
                     &(engine_contact){own->node, other->id, at->point,
                                       vec3_add(at->normal, vec3_all(0)), at->gap, speed, false});
        if (contact->was_hit && other->kind == OBSTACLE_LOOSE)
            push_aside(self, own, other->id, at->normal, vec3_add(velocity, own->gait.state.carry),
                       delta);
    }
}

/// Takes a walker's next input, and gives the velocity that it asks for.
static scened_vec3 steer(physics_world *self, body *own) {
    const walker_settings *settings;
    walker *steered = walker_find(self, own->node, &settings);
    if (!steered)
        return vec3_all(0);
    mover_stick stick = walker_take_input(steered);
    if (!isnan(stick.facing)) {
        scened_quat now, wanted = quat_from_axis_angle((scened_vec3){0, 1, 0}, stick.facing);
        scened_get_world_rotation(self->scene, own->node, &now);
        if (fabs(quat_dot(now, wanted)) < 1 - 1e-12)
            scened_set_world_rotation(self->scene, own->node, wanted);
    }
    return mover_steer(&own->gait.state, &stick, settings->speed, settings->jump_speed);
}

static bool is_steered(const physics_world *self, const body *own) {
    const walker *steered = walker_find(self, own->node, NULL);
    return steered && steered->queue.count;
}

static bool walk(physics_world *self, body *own, double delta) {
    gait *legs = &own->gait;
    mover_state *state = &legs->state;
    scened_id old_ground = state->ground;
    if (!legs->is_held) {
        mover_settings settings = settings_of(own);
        mover_input input = {delta,
                             vec3_scale(world_gravity(self), own->settings.traits.gravity_scale),
                             vec3_add(own->walk, steer(self, own))};
        obstacle_list nearby;
        if (!find_nearby(self, own, mover_reach(&settings, state, &input), &nearby))
            return true;
        follow_contacts(self, own,
                        mover_walk(&settings, state, &input, nearby, self->contacts.items), delta);
        state->velocity = limit_speed(state->velocity);
    }

    scened_vec3 velocity = vec3_scale(vec3_sub(state->position, legs->start), 1 / delta);
    bool has_moved = mover_settle(state, legs->start);
    follow_state(self, own);
    legs->pace = has_moved ? vec3_sub(velocity, state->velocity) : vec3_all(0);
    if (!state->ground)
        legs->pace.y = state->carry.y;
    if (has_moved) {
        engine_drive(self->engine, own->solid, (rigid_motion){.linear = velocity}, delta);
        body_write_pose(self, own);
    }
    return has_moved || state->ground != old_ground || !vec3_equal(state->velocity, vec3_all(0)) ||
           legs->is_held || is_steered(self, own);
}

static bool is_running(const body *own) {
    return own && own->solid && body_is(own, SCENED_BODY_CHARACTER) && !own->is_frozen;
}

bool characters_move(physics_world *self, double delta) {
    ID_EACH (node, &self->characters, NULL) {
        body *own = world_find(self, node);
        if (!own || !own->solid || !body_is(own, SCENED_BODY_CHARACTER)) {
            if (own)
                own->gait = (gait){.state.velocity = own->gait.state.velocity};
            id_set_remove(&self->characters, node);
        } else if (!own->is_frozen) {
            carry(self, own, delta);
        }
    }
    bool is_restless = false;
    ID_EACH (node, &self->characters, NULL) {
        body *own = world_find(self, node);
        if (is_running(own) && walk(self, own, delta)) {
            is_restless = true;
            body_mark_unsaved(self, own);
        }
    }
    return is_restless;
}
