#include "server/physics/character.h"

/// The gap that a character keeps, so that the way out of each contact is always plain.
#define SKIN 0.001
#define NEGLIGIBLE 1e-7
/// How fast the ground takes away a shove, as a rate of decay, and the speed at which it is gone.
#define GROUND_DRAG 10.0
#define LEAST_SHOVE 0.01
/// The most that it goes in one tick, in its own sizes. This bounds the triangles that it looks at.
#define LONGEST_MOVE 16.0

enum {
    MOST_SLIDES = 4,
    MOST_ADVANCES = 8,
};

#define UP ((scened_vec3){0, 1, 0})

/// One character for the length of one tick.
typedef struct walker {
    physics_world *world;
    body *own;
    double delta;
    scened_vec3 at;
    double feet;       ///< Its lowest point, from `at`.
    double least_rise; ///< The y of the normal of the steepest slope that it can stand on.
    scened_id ignored;
    scened_vec3 velocity; ///< The one that it is trying to have.
} walker;

static scened_vec3 level(scened_vec3 v) {
    return (scened_vec3){v.x, 0, v.z};
}

static scened_vec3 without(scened_vec3 v, scened_vec3 unit) {
    return vec3_sub(v, vec3_scale(unit, vec3_dot(v, unit)));
}

// ---- Sweeping ----------------------------------------------------------------------------------

typedef struct advance {
    const walker *self;
    scened_vec3 motion;
    double length, fraction;
    engine_contact blocker; ///< Its `other` is SCENED_NO_NODE if the way is free.
} advance;

/// A convex thing lies wholly behind the plane at its nearest point, so the way is free up to that.
static void limit_advance(void *owner, const engine_contact *contact) {
    advance *step = owner;
    double closing = -vec3_dot(step->motion, contact->normal);
    bool grazes = closing <= step->length * 1e-4 && contact->gap - closing > 0;
    if (contact->other == step->self->ignored || closing <= NEGLIGIBLE * step->length || grazes)
        return;
    double fraction = fmax(contact->gap - SKIN, 0) / closing;
    if (fraction < step->fraction ||
        (fraction == step->fraction && step->blocker.other && contact->gap < step->blocker.gap)) {
        step->fraction = fraction;
        step->blocker = *contact;
    }
}

/// Goes as far along `motion` as it can, and leaves the rest in it. True if it was stopped.
static bool sweep(walker *self, scened_vec3 *motion, engine_contact *hit) {
    for (int i = 0; i < MOST_ADVANCES; i++) {
        advance step = {self, *motion, vec3_length(*motion), 1, {0}};
        if (step.length < NEGLIGIBLE)
            return false;
        engine_probe(self->world->engine, self->own->solid, self->at, *motion, SKIN, limit_advance,
                     &step);
        self->at = vec3_add(self->at, vec3_scale(*motion, step.fraction));
        *motion = vec3_scale(*motion, 1 - step.fraction);
        *hit = step.blocker;
        if (!hit->other || hit->gap < SKIN * 1.1)
            return hit->other;
    }
    return true;
}

static bool sweep_up(walker *self, double height, engine_contact *hit) {
    return sweep(self, &(scened_vec3){0, height, 0}, hit);
}

/// Whether it can stand on a contact. At the edge of a step the normal leans with the character's
/// own roundness, so the surface just past the edge decides, and its normal replaces that one.
static bool find_footing(const walker *self, engine_contact *contact) {
    if (contact->normal.y >= self->least_rise)
        return true;
    const body *other = world_find(self->world, contact->other);
    scened_vec3 inward = vec3_scale(level(contact->normal), -1);
    if (contact->normal.y < 0.01 || !other || !other->solid || !vec3_normalize(&inward) ||
        contact->point.y - (self->at.y + self->feet) > self->own->settings.step_height + SKIN)
        return false;
    const double inset = 0.01, span = 0.05;
    scened_vec3 spot = vec3_add(contact->point, vec3_scale(inward, inset));
    scened_hit top = engine_raycast_body(other->solid, vec3_add(spot, vec3_scale(UP, span)),
                                         vec3_sub(spot, vec3_scale(UP, span)));
    if (!top.node || top.normal.y < self->least_rise)
        return false;
    contact->normal = top.normal;
    return true;
}

// ---- What it runs into -------------------------------------------------------------------------

/// Tells of a hit, and speeds a dynamic body up towards the character's own pace.
static void bump(const walker *self, engine_contact hit) {
    hit.gap = 0;
    hit.speed = fmax(0, -vec3_dot(self->velocity, hit.normal));
    touches_note(&self->world->touches, &hit);
    body *other = world_find(self->world, hit.other);
    scened_vec3 way = vec3_scale(level(hit.normal), -1);
    if (!other || !other->solid || !body_is(other, SCENED_BODY_DYNAMIC) || other->is_frozen ||
        hit.normal.y >= self->least_rise || !vec3_normalize(&way))
        return;
    double lag = vec3_dot(vec3_sub(self->velocity, engine_motion(other->solid).linear), way);
    double impulse =
        fmin(lag * other->settings.traits.mass, self->own->settings.push_force * self->delta);
    if (impulse > 0)
        engine_push(self->world->engine, other->solid, vec3_scale(way, impulse), (scened_vec3){0});
}

static void keep_deepest(void *owner, const engine_contact *contact) {
    engine_contact *deepest = owner;
    if (contact->gap < deepest->gap)
        *deepest = *contact;
}

/// Gets out of whatever it was put in, or has moved into it.
static void free_itself(walker *self) {
    for (int i = 0; i < MOST_SLIDES; i++) {
        engine_contact deepest = {.gap = SKIN / 2};
        engine_probe(self->world->engine, self->own->solid, self->at, (scened_vec3){0}, SKIN,
                     keep_deepest, &deepest);
        if (!deepest.other)
            return;
        double depth = SKIN - deepest.gap;
        // Straight up from a slope, or it would creep downhill.
        bool is_floor = deepest.normal.y >= self->least_rise;
        scened_vec3 way_out =
            is_floor ? vec3_scale(UP, depth / deepest.normal.y) : vec3_scale(deepest.normal, depth);
        // By a sweep, so that one thing cannot squeeze it through another.
        self->ignored = deepest.other;
        bool is_wedged = sweep(self, &way_out, &deepest);
        self->ignored = SCENED_NO_NODE;
        if (is_wedged)
            return;
    }
}

static void note_nearness(void *touches, const engine_contact *contact) {
    if (contact->gap <= PARTING_GAP)
        touches_note(touches, contact);
}

// ---- Moving ------------------------------------------------------------------------------------

/// Tries to get past what has stopped it by going up, along and down again.
static bool climb_step(walker *self, scened_vec3 motion, const engine_contact *obstacle) {
    const gait *stance = &self->own->gait;
    double highest = stance->ground_point.y + self->own->settings.step_height + 2 * SKIN;
    double lift = highest - (self->at.y + self->feet) + SKIN;
    if (!stance->ground || obstacle->point.y > highest || lift <= 0)
        return false;
    walker trial = *self;
    engine_contact hit;
    sweep_up(&trial, lift, &hit);
    sweep(&trial, &motion, &hit);
    if (vec3_length(level(vec3_sub(trial.at, self->at))) < SKIN / 10 ||
        !sweep_up(&trial, self->at.y - trial.at.y - 2 * SKIN, &hit) || hit.point.y > highest ||
        !find_footing(&trial, &hit))
        return false;
    self->at = trial.at;
    return true;
}

/// Moves level, up the slopes that it can stand on, and along anything else as along a wall.
static void stride(walker *self, scened_vec3 wanted) {
    scened_vec3 motion = wanted, last_wall = {0};
    engine_contact hit;
    for (int i = 0; i < MOST_SLIDES && sweep(self, &motion, &hit); i++) {
        motion = level(motion);
        if (hit.normal.y >= self->least_rise) {
            motion.y = -vec3_dot(motion, hit.normal) / hit.normal.y;
            continue;
        }
        if (climb_step(self, motion, &hit))
            return;
        bump(self, hit);
        scened_vec3 wall = level(hit.normal);
        if (!vec3_normalize(&wall))
            return;
        motion = without(motion, wall);
        if (vec3_dot(self->own->motion.linear, wall) < 0)
            self->own->motion.linear = without(self->own->motion.linear, wall);
        if (vec3_dot(motion, last_wall) < -NEGLIGIBLE || vec3_dot(motion, wanted) <= 0)
            return;
        last_wall = wall;
    }
}

static void stand_on(walker *self, const engine_contact *ground) {
    gait *stance = &self->own->gait;
    const body *other = world_find(self->world, ground->other);
    stance->ground = ground->other;
    stance->ground_point = ground->point;
    stance->ground_normal = ground->normal;
    stance->ground_pose = other ? other->pose : (rigid_pose){.rotation = QUAT_IDENTITY};
    self->own->motion.linear.y = 0;
}

/// Keeps to the ground on the way down stairs and slopes.
static bool cling(walker *self, double run) {
    walker trial = *self;
    engine_contact hit;
    double drop = fmax(self->own->settings.step_height, run * tan(self->own->settings.slope_limit));
    if (!sweep_up(&trial, -drop - 2 * SKIN, &hit) || !find_footing(&trial, &hit))
        return false;
    self->at = trial.at;
    stand_on(self, &hit);
    return true;
}

/// Rises or falls, and slides off whatever it cannot stand on.
static void fly(walker *self) {
    scened_vec3 *velocity = &self->own->motion.linear;
    scened_vec3 motion = {0, self->velocity.y * self->delta, 0}, start = self->at;
    bool is_falling = motion.y < 0;
    engine_contact hit;
    for (int i = 0; i < MOST_SLIDES; i++) {
        if (!sweep(self, &motion, &hit))
            return;
        bump(self, hit);
        if (is_falling && find_footing(self, &hit)) {
            stand_on(self, &hit);
            return;
        }
        motion = without(motion, hit.normal);
        if (vec3_dot(*velocity, hit.normal) < 0)
            *velocity = without(*velocity, hit.normal);
    }
    // Wedged between steep faces, it could otherwise never jump out.
    if (is_falling && start.y - self->at.y < SKIN / 10) {
        hit.normal = UP;
        stand_on(self, &hit);
    }
}

/// Goes along with the body that it stands on.
static void ride(walker *self) {
    gait *stance = &self->own->gait;
    const body *ground = world_find(self->world, stance->ground);
    if (!ground || !ground->solid || body_is(ground, SCENED_BODY_STATIC) ||
        body_was_teleported(self->world, ground))
        return;
    rigid_pose was = stance->ground_pose, is = ground->pose;
    scened_vec3 arm = vec3_sub(stance->ground_point, was.position);
    scened_quat turn = quat_multiply(is.rotation, quat_inverse(was.rotation));
    scened_vec3 point = vec3_add(is.position, quat_apply(turn, arm));
    scened_vec3 motion = vec3_sub(point, stance->ground_point);
    stance->ground_point = point;
    engine_contact hit;
    self->ignored = ground->node;
    sweep(self, &motion, &hit);
    self->ignored = SCENED_NO_NODE;
}

static void accelerate(walker *self, double size) {
    body *own = self->own;
    scened_vec3 *velocity = &own->motion.linear;
    scened_vec3 pull = vec3_scale(world_gravity(self->world), own->settings.traits.gravity_scale);
    if (velocity->y > 0 || pull.y > 0)
        own->gait.ground = SCENED_NO_NODE;
    if (own->gait.ground) {
        *velocity = vec3_scale(level(*velocity), exp(-GROUND_DRAG * self->delta));
        if (vec3_length(*velocity) < LEAST_SHOVE)
            *velocity = (scened_vec3){0};
    } else {
        *velocity = limit_speed(vec3_add(*velocity, vec3_scale(pull, self->delta)));
    }
    self->velocity = vec3_add(*velocity, own->gait.walk);
    double sizes = vec3_length(self->velocity) * self->delta / size;
    if (sizes > LONGEST_MOVE)
        self->velocity = vec3_scale(self->velocity, LONGEST_MOVE / sizes);
}

bool character_move(physics_world *self, body *own, double delta) {
    scened_box bounds = engine_shape_bounds(own->shape);
    walker going = {.world = self,
                    .own = own,
                    .delta = delta,
                    .at = own->pose.position,
                    .feet = bounds.min.y,
                    .least_rise = cos(own->settings.slope_limit) - 1e-6};
    scened_id old_ground = own->gait.ground;
    ride(&going);
    free_itself(&going);
    accelerate(&going, vec3_reach(vec3_sub(bounds.max, bounds.min)));

    scened_vec3 run = vec3_scale(level(going.velocity), delta);
    stride(&going, run);
    if (!own->gait.ground || !cling(&going, vec3_length(run))) {
        own->gait.ground = SCENED_NO_NODE;
        fly(&going);
    }
    engine_probe(self->engine, own->solid, going.at, (scened_vec3){0}, PARTING_GAP, note_nearness,
                 &self->touches);

    scened_vec3 moved = vec3_sub(going.at, own->pose.position);
    bool has_moved = vec3_length(moved) > 10 * NEGLIGIBLE;
    own->gait.pace =
        has_moved ? vec3_sub(vec3_scale(moved, 1 / delta), own->motion.linear) : (scened_vec3){0};
    if (!own->gait.ground)
        own->gait.pace.y = 0;
    if (has_moved) {
        own->pose.position = going.at;
        engine_place(self->engine, own->solid, own->pose);
        body_write_pose(self, own);
    }
    return has_moved || own->gait.ground != old_ground ||
           vec3_dot(own->motion.linear, own->motion.linear) > 0;
}
