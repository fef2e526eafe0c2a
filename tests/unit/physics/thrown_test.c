// Throws seeded bodies at rooms, hills, paddles and each other. None may pass through anything.
#include "server/physics/engine/engine.h"
#include "tests/unit/support/random_shapes.h"

#define TICK (1.0 / 60)

enum {
    MOST_BODIES = 256
};

typedef struct trial {
    uint64_t first_seed, seed;
    engine *engine;
    shape *shapes[MOST_BODIES];
    engine_body *bodies[MOST_BODIES];
    size_t count;
    int tick;
} trial;

static trial begin(uint64_t seed, double gravity) {
    trial self = {.first_seed = seed, .seed = seed, .engine = engine_create()};
    engine_set_gravity(self.engine, (scened_vec3){0, -gravity, 0});
    return self;
}

static void finish(trial *self) {
    engine_destroy(self->engine);
    for (size_t i = 0; i < self->count; i++)
        shape_free(self->shapes[i]);
}

static engine_traits traits_of(scened_body_kind kind) {
    return (engine_traits){kind,
                           1,
                           1,
                           .mass = 1,
                           .friction = 0.5,
                           .angular_damping = 0.05,
                           .gravity_scale = 1,
                           {1, 1, 1},
                           {1, 1, 1},
                           .can_sleep = true};
}

static engine_body *add(trial *self, engine_traits traits, shape *form, rigid_pose pose) {
    assert_true(self->count < MOST_BODIES);
    self->shapes[self->count] = form;
    self->bodies[self->count] = engine_add(self->engine, self->count + 1, &traits, form, pose);
    return self->bodies[self->count++];
}

static void add_static(trial *self, shape *form, scened_vec3 position) {
    add(self, traits_of(SCENED_BODY_STATIC), form, (rigid_pose){position, QUAT_IDENTITY});
}

static engine_traits random_traits(trial *self) {
    engine_traits traits = traits_of(SCENED_BODY_DYNAMIC);
    if (random_below(&self->seed, 2)) {
        traits.mass = random_magnitude(&self->seed, 1e-3, 1e5);
        traits.friction = random_between(&self->seed, 0, 1);
        traits.restitution = max_of(random_between(&self->seed, -1, 1), 0);
    }
    return traits;
}

static scened_vec3 random_spin(trial *self) {
    double rate = random_below(&self->seed, 3) ? random_magnitude(&self->seed, 1, 100) : 0;
    return vec3_scale(random_direction(&self->seed), rate);
}

/// Bodies of up to 2 m, on a grid with room between them. A third are only dropped.
static void throw_bodies(trial *self, int layers, double height) {
    for (int i = 0; i < 16 * layers; i++) {
        int x = i % 4, z = i / 4 % 4, y = i / 16;
        rigid_pose pose = {{3.5 * x - 5.25, height + 3.5 * y, 3.5 * z - 5.25},
                           random_rotation(&self->seed)};
        engine_traits traits = random_traits(self);
        engine_body *body = add(self, traits, random_convex(&self->seed, 2), pose);
        double speed = random_below(&self->seed, 3) ? random_between(&self->seed, 0, 100) : 0;
        scened_vec3 velocity = vec3_scale(random_direction(&self->seed), speed);
        engine_set_motion(self->engine, body, (rigid_motion){velocity, random_spin(self)});
    }
}

static void ignore_contact(void *owner, const engine_contact *contact) {
}

static void ignore_move(void *owner, scened_id node) {
}

static void step(trial *self) {
    self->tick++;
    assert_true(
        engine_step(self->engine, TICK, &(engine_listener){ignore_contact, ignore_move, 0}));
}

static void check(const trial *self, size_t body, bool holds, const char *what, double value) {
    if (!holds)
        fail_msg("seed %" PRIu64 ", tick %d, body %zu: %s (%g)", self->first_seed, self->tick, body,
                 what, value);
}

/// How far a body reaches in a direction.
static double extent_of(const trial *self, size_t body, scened_vec3 direction) {
    const convex *part = &self->shapes[body]->solid;
    rigid_pose pose = engine_pose(self->bodies[body]);
    double most = -INFINITY;
    for (uint32_t i = 0; i < part->vertex_count; i++)
        most = max_of(most, vec3_dot(direction, pose_apply(&pose, part->vertices[i])));
    return most + part->radius;
}

/// Not even a corner may sink in by the body's inner radius. Only a hull can have a point so sharp
/// that it goes farther, like a dart, just where two triangles meet.
static double allowed_depth(const shape *form) {
    return max_of(form->inner_radius, form->solid.edge_count > 3 ? form->core_radius / 3 : 0);
}

static void check_inside(const trial *self, size_t body, scened_vec3 outward, double wall) {
    double depth = extent_of(self, body, outward) - wall;
    check(self, body, depth < allowed_depth(self->shapes[body]), "it is in a wall", depth);
}

static void check_in_room(const trial *self, size_t body, scened_vec3 centre, double half_width) {
    for (int side = 0; side < 6; side++) {
        scened_vec3 axis = {side % 3 == 0, side % 3 == 1, side % 3 == 2};
        scened_vec3 outward = vec3_scale(axis, side < 3 ? 1 : -1);
        check_inside(self, body, outward, vec3_dot(outward, centre) + half_width);
    }
}

static void throw_in_room(uint64_t seed) {
    trial self = begin(seed, 9.81);
    for (int side = 0; side < (seed % 2 ? 6 : 0); side++) {
        scened_vec3 axis = {side % 3 == 0, side % 3 == 1, side % 3 == 2};
        add_static(&self, shape_box(vec3_add_scaled(vec3_all(14.04), axis, -14.02)),
                   vec3_scale(axis, side < 3 ? 7.01 : -7.01));
    }
    if (seed % 2 == 0)
        add_static(&self, hollow_box(vec3_all(14)), vec3_all(0));
    size_t first = self.count;
    throw_bodies(&self, 4, -5.25);
    while (self.tick < 180) {
        step(&self);
        for (size_t i = first; i < self.count; i++)
            check_in_room(&self, i, vec3_all(0), 7);
    }
    finish(&self);
}

static void none_gets_out_of_a_room(void **state) {
    for_seeds(16, throw_in_room);
}

static void throw_on_hills(uint64_t seed) {
    trial self = begin(seed, 9.81);
    terrain hills;
    add_static(&self, random_terrain(&self.seed, 12, (double)(seed % 4) / 3, &hills), vec3_all(0));
    add_static(&self, hollow_box(vec3_all(23)), (scened_vec3){0, 8, 0});
    throw_bodies(&self, 4, 3.5);
    while (self.tick < 180) {
        step(&self);
        for (size_t i = 2; i < self.count; i++) {
            const convex *part = &self.shapes[i]->solid;
            rigid_pose pose = engine_pose(self.bodies[i]);
            double height = pose.position.y - terrain_height(&hills, pose.position);
            check(&self, i, height > 0, "its centre is under the ground", height);
            for (uint32_t j = 0; j < part->vertex_count; j++) {
                scened_vec3 corner = pose_apply(&pose, part->vertices[j]);
                double depth = terrain_height(&hills, corner) - corner.y;
                check(&self, i, depth < 2 * allowed_depth(self.shapes[i]), "a corner is buried",
                      depth);
            }
            check_in_room(&self, i, (scened_vec3){0, 8, 0}, 11.5);
        }
    }
    finish(&self);
}

static void none_gets_under_hills(void **state) {
    for_seeds(16, throw_on_hills);
}

/// A thin kinematic wall ploughs through bodies that rest on a floor or come at it.
static void plough(uint64_t seed) {
    trial self = begin(seed, 9.81);
    double speed = random_between(&self.seed, 1, 100);
    scened_vec3 size = {0.02, 4000, 4000};
    add_static(&self, shape_box((scened_vec3){4000, 1, 4000}), (scened_vec3){0, -0.5, 0});
    rigid_pose pose = {{-8, 0, 0}, QUAT_IDENTITY};
    engine_body *wall = add(&self, traits_of(SCENED_BODY_KINEMATIC),
                            seed % 2 ? shape_box(size) : hollow_box(size), pose);
    throw_bodies(&self, 1, 1.8);
    while (self.tick < 90) {
        pose.position.x += speed * TICK;
        engine_place(self.engine, wall, pose);
        engine_drive(self.engine, wall, (rigid_motion){.linear = {speed, 0, 0}}, TICK);
        step(&self);
        for (size_t i = 2; i < self.count; i++) {
            check_inside(&self, i, (scened_vec3){-1, 0, 0}, -pose.position.x - 0.01);
            check_inside(&self, i, (scened_vec3){0, -1, 0}, 0);
        }
    }
    finish(&self);
}

static void a_kinematic_wall_leaves_none_behind(void **state) {
    for_seeds(24, plough);
}

/// Two bodies that can move only along one line must stay in their order, however they spin.
static void collide_head_on(uint64_t seed) {
    trial self = begin(seed, 0);
    for (int side = -1; side <= 1; side += 2) {
        engine_traits traits = random_traits(&self);
        traits.linear_freedom = (scened_vec3){1, 0, 0};
        rigid_pose pose = {{side * random_between(&self.seed, 2, 4), 0, 0},
                           random_rotation(&self.seed)};
        engine_body *body = add(&self, traits, random_convex(&self.seed, 2), pose);
        scened_vec3 velocity = {-side * random_between(&self.seed, 10, 100), 0, 0};
        engine_set_motion(self.engine, body, (rigid_motion){velocity, random_spin(&self)});
    }
    while (self.tick < 40) {
        step(&self);
        double apart =
            engine_pose(self.bodies[1]).position.x - engine_pose(self.bodies[0]).position.x;
        check(&self, 0, apart > 0, "it has passed the other", apart);
    }
    finish(&self);
}

static void none_passes_another_head_on(void **state) {
    for_seeds(500, collide_head_on);
}

/// A heavy body comes down on a row of light ones, which lie on a floor with no thickness.
static void crush(uint64_t seed) {
    trial self = begin(seed, 9.81);
    add_static(&self, hollow_box(vec3_all(40)), (scened_vec3){0, 20, 0});
    engine_traits traits = traits_of(SCENED_BODY_DYNAMIC);
    traits.mass = random_magnitude(&self.seed, 1e-6, 1);
    for (int i = 0; i < 4; i++)
        add(&self, traits, random_convex(&self.seed, 0.5),
            (rigid_pose){{i - 1.5, 0.5, 0}, random_rotation(&self.seed)});
    traits.mass = random_magnitude(&self.seed, 1e2, 1e12);
    engine_body *weight = add(&self, traits, shape_box((scened_vec3){5, 1, 5}),
                              (rigid_pose){{0, 5, 0}, QUAT_IDENTITY});
    engine_set_motion(self.engine, weight,
                      (rigid_motion){.linear = {0, -random_magnitude(&self.seed, 0.1, 100), 0}});
    while (self.tick < 180) {
        step(&self);
        for (size_t i = 1; i < self.count; i++)
            check_in_room(&self, i, (scened_vec3){0, 20, 0}, 20);
    }
    finish(&self);
}

static void no_weight_pushes_a_body_through_the_floor(void **state) {
    for_seeds(40, crush);
}

/// Something slides without friction, or rolls, over tiles that are boxes or meshes of their own.
static void slide_over_tiles(uint64_t seed) {
    trial self = begin(seed, 9.81);
    double tile = random_between(&self.seed, 1, 2), size = random_magnitude(&self.seed, 0.02, 1);
    for (int i = 0; i < 15 * 15; i++) {
        scened_vec3 form = {tile, 0.2, tile};
        int x = i % 15, z = i / 15;
        add_static(&self, seed % 2 ? shape_box(form) : hollow_box(form),
                   (scened_vec3){x * tile, -0.1, z * tile});
    }
    bool rolls = seed % 3 == 0;
    double speed = random_magnitude(&self.seed, 0.5, 100),
           angle = random_between(&self.seed, -1, 1.5);
    scened_vec3 velocity = {speed * cos(max_of(angle, 0)), 0, speed * sin(max_of(angle, 0))};
    engine_traits traits = traits_of(SCENED_BODY_DYNAMIC);
    traits.friction = rolls;
    traits.angular_damping = 0;
    engine_body *body =
        add(&self, traits, rolls ? shape_sphere(size / 2) : shape_box(vec3_all(size)),
            (rigid_pose){{(tile - size) / 2, size / 2, tile / 2}, QUAT_IDENTITY});
    scened_vec3 spin = vec3_scale(vec3_cross((scened_vec3){0, 1, 0}, velocity), rolls * 2 / size);
    engine_set_motion(self.engine, body, (rigid_motion){velocity, spin});
    while (self.tick < 300 && (self.tick + 1) * TICK * speed < 13 * tile) {
        step(&self);
        double error = vec3_length(vec3_sub(engine_motion(body).linear, velocity));
        check(&self, 0, error < 0.01 + speed / 1000, "its velocity has changed", error);
        error = fabs(engine_pose(body).position.y - size / 2);
        check(&self, 0, error < 0.001, "its height has changed", error);
    }
    finish(&self);
}

static void nothing_bumps_at_a_seam(void **state) {
    for_seeds(120, slide_over_tiles);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(none_gets_out_of_a_room),
        cmocka_unit_test(none_gets_under_hills),
        cmocka_unit_test(a_kinematic_wall_leaves_none_behind),
        cmocka_unit_test(none_passes_another_head_on),
        cmocka_unit_test(no_weight_pushes_a_body_through_the_floor),
        cmocka_unit_test(nothing_bumps_at_a_seam),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
