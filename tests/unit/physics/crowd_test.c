// Walks seeded crowds through seeded levels, with the mover alone and no engine.
#include "collision/mover.h"
#include "tests/unit/support/random_shapes.h"

#define TICK (1.0 / 60)
#define HALF_WIDTH 11.5

enum {
    PROPS = 24,
    MACHINES = 4,
    PEOPLE = 16,
    FIXED = 2 + PROPS,
    ALL = FIXED + MACHINES + PEOPLE
};

typedef struct person {
    mover_settings settings;
    mover_state state;
    scened_vec3 walk;
} person;

/// The obstacles are the hills, the room, the props, the machines and the people, in that order.
typedef struct town {
    uint64_t first_seed, seed;
    int tick;
    terrain hills;
    obstacle obstacles[ALL];
    person people[PEOPLE];
} town;

static void put(town *self, size_t index, obstacle_kind kind, const shape *form, rigid_pose pose) {
    self->obstacles[index] =
        (obstacle){index + 1, kind, form, pose, .bounds = shape_bounds_at(form, &pose)};
}

static scened_vec3 random_spot(town *self, double height) {
    scened_vec3 spot = random_vec3(&self->seed, -9, 9);
    spot.y = terrain_height(&self->hills, spot) + height;
    return spot;
}

static shape *random_figure(uint64_t *seed) {
    double radius = random_between(seed, 0.2, 0.5), height = random_between(seed, 1, 2);
    size_t kind = random_below(seed, 8);
    return kind == 0   ? shape_box((scened_vec3){2 * radius, height, 2 * radius})
           : kind == 1 ? shape_sphere(radius)
                       : shape_capsule(radius, height);
}

static void build(town *self, uint64_t seed) {
    *self = (town){.first_seed = seed, .seed = seed};
    put(self, 0, OBSTACLE_FIXED,
        random_terrain(&self->seed, 12, (double)(seed % 4) / 3, &self->hills), AT_ORIGIN);
    put(self, 1, OBSTACLE_FIXED, hollow_box(vec3_all(2 * HALF_WIDTH)),
        (rigid_pose){{0, 8, 0}, QUAT_IDENTITY});
    for (size_t i = 2; i < FIXED + MACHINES; i++) {
        bool is_upright = i >= FIXED || random_below(&self->seed, 2);
        scened_quat turn = is_upright ? QUAT_IDENTITY : random_rotation(&self->seed);
        shape *form = i < FIXED ? random_convex(&self->seed, 4)
                      : i % 2   ? shape_box((scened_vec3){0.02, 3, 3})
                                : shape_box((scened_vec3){3, 0.1, 3});
        put(self, i, i < FIXED ? OBSTACLE_FIXED : OBSTACLE_DRIVEN, form,
            (rigid_pose){random_spot(self, 0.2), turn});
    }
    // Half of them share a spawn point.
    scened_vec3 spawn = random_spot(self, 6);
    for (size_t i = 0; i < PEOPLE; i++) {
        person *own = &self->people[i];
        own->settings = (mover_settings){FIXED + MACHINES + i + 1, random_figure(&self->seed), 0.35,
                                         random_between(&self->seed, 0.5, 1)};
        own->state.position = i % 2 ? spawn : random_spot(self, 6);
    }
}

static void take_down(town *self) {
    for (size_t i = 0; i < ALL; i++)
        shape_free((shape *)self->obstacles[i].shape);
}

static void run_machines(town *self) {
    for (obstacle *each = self->obstacles + FIXED; each < self->obstacles + FIXED + MACHINES;
         each++) {
        if (self->tick % 60 == 0)
            each->motion = (rigid_motion){vec3_sub(random_spot(self, 1), each->pose.position),
                                          {0, random_between(&self->seed, -3, 3), 0}};
        each->bounds =
            shape_swept_bounds(&(moving_shape){each->shape, each->pose, each->motion}, TICK);
        each->pose = pose_after(each->pose, &each->motion, TICK);
    }
}

static void show_person(town *self, size_t index) {
    const person *own = &self->people[index];
    put(self, FIXED + MACHINES + index, OBSTACLE_CHARACTER, own->settings.shape,
        (rigid_pose){own->state.position, QUAT_IDENTITY});
}

/// All but the person itself, or only those in a box.
static obstacle_list list_others(const town *self, const person *own, const scened_box *box,
                                 obstacle *others) {
    size_t count = 0;
    for (const obstacle *each = self->obstacles; each < self->obstacles + ALL; each++)
        if (each->id != own->settings.id && (!box || box_overlaps(box, &each->bounds)))
            others[count++] = *each;
    return (obstacle_list){others, count, box ? *box : box_around(vec3_all(0), vec3_all(INFINITY))};
}

static void check(const town *self, size_t index, bool holds, const char *what, double value) {
    if (!holds)
        fail_msg("seed %" PRIu64 ", tick %d, person %zu: %s (%g)", self->first_seed, self->tick,
                 index, what, value);
}

static void check_place(const town *self, size_t index) {
    const person *own = &self->people[index];
    rigid_pose pose = {own->state.position, QUAT_IDENTITY};
    double height = pose.position.y - terrain_height(&self->hills, pose.position);
    double out = vec3_reach(vec3_sub(pose.position, (scened_vec3){0, 8, 0})) - HALF_WIDTH;
    check(self, index, height > 0, "it is under the ground", height);
    check(self, index, out < 0, "it has left the room", out);
    for (const obstacle *each = self->obstacles; each < self->obstacles + FIXED; each++) {
        if (!box_overlaps(&each->bounds, &self->obstacles[own->settings.id - 1].bounds))
            continue;
        double gap = shape_separation(own->settings.shape, &pose, each->shape, &each->pose, 0).gap;
        check(self, index, gap > -1e-4, "it is inside the level", gap);
    }
}

static void take_tick(town *self, bool has_machines) {
    obstacle others[ALL];
    mover_contact contacts[ALL];
    if (has_machines)
        run_machines(self);
    for (size_t i = 0; i < PEOPLE; i++)
        show_person(self, i);
    for (size_t i = 0; i < PEOPLE; i++) {
        person *own = &self->people[i];
        const obstacle *ground = own->state.ground ? &self->obstacles[own->state.ground - 1] : NULL;
        scened_vec3 ride = mover_ride(&own->state, ground ? &ground->pose : NULL, TICK);
        mover_carry(&own->settings, &own->state, ride, TICK, list_others(self, own, NULL, others));
        show_person(self, i);
    }
    for (size_t i = 0; i < PEOPLE; i++) {
        person *own = &self->people[i];
        mover_input input = {TICK, {0, -9.81, 0}, own->walk};
        scened_box reach = mover_reach(&own->settings, &own->state, &input);
        mover_walk(&own->settings, &own->state, &input, list_others(self, own, &reach, others),
                   contacts);
        show_person(self, i);
        check_place(self, i);
    }
    self->tick++;
}

static void decide(town *self, person *own) {
    if (random_below(&self->seed, 30) == 0) {
        own->walk = vec3_scale(random_direction(&self->seed), random_magnitude(&self->seed, 1, 30));
        own->walk.y = 0;
    }
    if (own->state.ground && random_below(&self->seed, 100) == 0)
        own->state.velocity.y = random_between(&self->seed, 1, 8);
}

static void walk_about(uint64_t seed) {
    town self;
    build(&self, seed);
    while (self.tick < 400) {
        for (size_t i = 0; i < PEOPLE; i++)
            decide(&self, &self.people[i]);
        take_tick(&self, true);
    }
    take_down(&self);
}

static void nobody_gets_into_the_level_or_out_of_it(void **state) {
    for_seeds(8, walk_about);
}

/// Everyone keeps walking one way until something stops them. Whoever has stopped must stand.
static void walk_into_things(uint64_t seed) {
    town self;
    build(&self, seed);
    for (size_t i = 0; i < PEOPLE; i++) {
        self.people[i].walk = vec3_scale(random_direction(&self.seed), i % 4 ? 4 : 0);
        self.people[i].walk.y = 0;
    }
    int still_ticks[PEOPLE] = {0};
    while (self.tick < 400) {
        scened_vec3 before[PEOPLE];
        for (size_t i = 0; i < PEOPLE; i++)
            before[i] = self.people[i].state.position;
        take_tick(&self, false);
        for (size_t i = 0; i < PEOPLE; i++) {
            const mover_state *now = &self.people[i].state;
            bool is_still = vec3_length(vec3_sub(now->position, before[i])) < 1e-5;
            still_ticks[i] = is_still ? still_ticks[i] + 1 : 0;
            check(&self, i, still_ticks[i] < 4 || now->ground, "it hangs in the air",
                  now->velocity.y);
        }
    }
    take_down(&self);
}

static void whoever_has_stopped_is_grounded(void **state) {
    for_seeds(8, walk_into_things);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nobody_gets_into_the_level_or_out_of_it),
        cmocka_unit_test(whoever_has_stopped_is_grounded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
