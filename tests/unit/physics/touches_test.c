// Contact and area callbacks, on a scene of the test's own.
#include "tests/unit/support/check.h"

#include <inttypes.h>
#include <scened/behavior.h>
#include <scened/physics.h>
#include <stdio.h>

#define FLOOR "{\"kind\":\"static\",\"shape\":{\"box\":[40,1,40]}}"
#define BALL "{\"shape\":{\"sphere\":0.5}}"
#define PERSON "{\"kind\":\"character\",\"shape\":{\"capsule\":{\"radius\":0.4,\"height\":1.8}}}"
#define ZONE "{\"kind\":\"area\",\"shape\":{\"box\":[2,2,2]}}"

typedef struct fixture {
    scened_scene *scene;
    char heard[512];
    scened_contact last_contact;
    bool removes_on_entry;
} fixture;

static void hear(const scened_context *self, const char *what, scened_id other) {
    fixture *own = self->user_data;
    size_t used = strlen(own->heard);
    snprintf(own->heard + used, sizeof own->heard - used, "%" PRIu64 "%s%" PRIu64 " ", self->node,
             what, other);
}

static void on_contact_enter(const scened_context *self, const scened_contact *contact) {
    hear(self, "+", contact->other);
    ((fixture *)self->user_data)->last_contact = *contact;
}

static void on_contact_exit(const scened_context *self, scened_id other) {
    hear(self, "-", other);
}

static void on_area_enter(const scened_context *self, scened_id other) {
    hear(self, "(", other);
    if (((fixture *)self->user_data)->removes_on_entry)
        scened_remove(self->scene, self->node);
}

static void on_area_exit(const scened_context *self, scened_id other) {
    hear(self, ")", other);
}

static int set_up(void **state) {
    fixture *own = *state = calloc(1, sizeof *own);
    own->scene = scened_scene_create(NULL);
    assert_ok(scened_enable_physics(own->scene));
    assert_ok(scened_register_behavior(own->scene, &(scened_behavior){
                                                       .name = "ear",
                                                       .user_data = own,
                                                       .on_contact_enter = on_contact_enter,
                                                       .on_contact_exit = on_contact_exit,
                                                       .on_area_enter = on_area_enter,
                                                       .on_area_exit = on_area_exit,
                                                   }));
    return 0;
}

static int tear_down(void **state) {
    scened_scene_destroy(((fixture *)*state)->scene);
    free(*state);
    return 0;
}

/// Ids count up from 2.
static scened_id add(scened_scene *scene, const char *body, scened_vec3 position) {
    scened_id node;
    assert_ok(scened_add(scene, SCENED_ROOT, NULL, &node));
    assert_ok(scened_set_position(scene, node, position));
    assert_ok(scened_attach_behavior(scene, node, "body", body));
    assert_ok(scened_attach_behavior(scene, node, "ear", NULL));
    return node;
}

/// Gives what was heard: + and - for contacts, and brackets for areas.
static const char *run(fixture *own, int ticks) {
    own->heard[0] = '\0';
    while (ticks--) {
        assert_ok(scened_physics_tick(own->scene, 1.0 / 60));
        assert_ok(scened_end_frame(own->scene));
    }
    return own->heard;
}

static void a_landing_is_one_contact_that_lasts_through_sleep_and_pause(void **state) {
    fixture *own = *state;
    add(own->scene, FLOOR, VEC(0, -0.5, 0));
    scened_id ball = add(own->scene, BALL, VEC(3, 5.5, 0));
    assert_string_equal(run(own, 200), "2+3 3+2 ");
    assert_vec3(own->last_contact.normal, VEC(0, 1, 0), 1e-6);
    assert_vec3(own->last_contact.point, VEC(3, 0, 0), 0.15);
    assert_near(own->last_contact.speed, sqrt(2 * 9.81 * 5), 0.2);
    scened_set_paused(own->scene, true);
    assert_string_equal(run(own, 10), "");
    scened_set_paused(own->scene, false);
    assert_string_equal(run(own, 10), "");
    assert_ok(scened_set_velocity(own->scene, ball, VEC(0, 3, 0)));
    assert_string_equal(run(own, 100), "2-3 3-2 2+3 3+2 ");
    assert_ok(scened_remove(own->scene, ball));
    assert_string_equal(run(own, 1), "2-3 ");
}

static void an_area_notices_what_falls_through_it_and_stops_nothing(void **state) {
    fixture *own = *state;
    add(own->scene, ZONE, VEC(0, 0, 0));
    add(own->scene, ZONE, VEC(0, 0, 1.9));
    add(own->scene, FLOOR, VEC(21, 0, 0));
    scened_id ball = add(own->scene, BALL, VEC(0, 3, -0.5));
    assert_string_equal(run(own, 30), "");
    assert_string_equal(run(own, 10), "2(5 5(2 ");
    assert_string_equal(run(own, 20), "2)5 5)2 ");
    scened_body_info info;
    assert_ok(scened_get_body(own->scene, ball, &info));
    assert_vec3(info.velocity, VEC(0, -9.81, 0), 1e-9);
}

static void an_area_finds_a_sleeping_body_and_lets_it_sleep(void **state) {
    fixture *own = *state;
    add(own->scene, FLOOR, VEC(0, -0.5, 0));
    scened_id ball = add(own->scene, BALL, VEC(0, 0.5, 0));
    run(own, 100);
    scened_id zone = add(own->scene, ZONE, VEC(0, 0, 0));
    assert_string_equal(run(own, 5), "3(4 4(3 ");
    assert_ok(scened_set_position(own->scene, zone, VEC(9, 0, 0)));
    assert_string_equal(run(own, 5), "3)4 4)3 ");
    scened_body_info info;
    assert_ok(scened_get_body(own->scene, ball, &info));
    assert_true(info.is_sleeping);
}

static void a_character_touches_walls_and_passes_areas(void **state) {
    fixture *own = *state;
    add(own->scene, FLOOR, VEC(0, -0.5, 0));
    scened_id person = add(own->scene, PERSON, VEC(0, 1, 0));
    add(own->scene, ZONE, VEC(3, 1, 0));
    add(own->scene, FLOOR, VEC(26, 1, 0));
    assert_ok(scened_walk(own->scene, person, VEC(3, 0, 0)));
    assert_string_equal(run(own, 200), "2+3 3+2 3(4 4(3 3)4 4)3 3+5 5+3 ");
    assert_near(own->last_contact.speed, 3, 1e-6);
    scened_set_paused(own->scene, true);
    assert_string_equal(run(own, 10), "");
    scened_set_paused(own->scene, false);
    assert_ok(scened_walk(own->scene, person, VEC(-1, 0, 0)));
    assert_string_equal(run(own, 30), "3-5 5-3 ");
}

static void an_area_that_is_not_processed_notices_nothing_until_it_is(void **state) {
    fixture *own = *state;
    scened_id zone = add(own->scene, ZONE, VEC(0, 0, 0));
    assert_ok(scened_set_process_mode(own->scene, zone, SCENED_PROCESS_DISABLED));
    add(own->scene, "{\"kind\":\"kinematic\",\"shape\":{\"sphere\":0.5}}", VEC(0, 0, 0));
    assert_string_equal(run(own, 5), "");
    assert_ok(scened_set_process_mode(own->scene, zone, SCENED_PROCESS_INHERIT));
    assert_string_equal(run(own, 5), "2(3 3(2 ");
}

static void an_area_that_removes_itself_hears_only_its_first_visitor(void **state) {
    fixture *own = *state;
    add(own->scene, ZONE, VEC(0, 0, 0));
    for (int side = -1; side <= 1; side += 2)
        assert_ok(
            scened_detach_behavior(own->scene, add(own->scene, BALL, VEC(side, 0, 0)), "ear"));
    own->removes_on_entry = true;
    assert_string_equal(run(own, 5), "2(3 ");
}

static void build_and_look(const scened_context *self) {
    scened_ray ray = scened_ray_between(VEC(0, 9, 0), VEC(0, -9, 0));
    scened_hit *hits = self->user_data;
    scened_id ball = add(self->scene, BALL, VEC(0, 0, 0));
    assert_ok(scened_raycast(self->scene, &ray, &hits[0]));
    assert_ok(scened_remove(self->scene, ball));
    assert_ok(scened_raycast(self->scene, &ray, &hits[1]));
}

static void a_callback_sees_its_own_edits_with_a_ray(void **state) {
    fixture *own = *state;
    scened_hit hits[2];
    assert_ok(scened_register_behavior(
        own->scene,
        &(scened_behavior){.name = "look", .user_data = hits, .on_ready = build_and_look}));
    assert_ok(scened_attach_behavior(own->scene, SCENED_ROOT, "look", NULL));
    assert_near(hits[0].distance, 8.5, 1e-12);
    assert_int_equal(hits[1].node, SCENED_NO_NODE);
}

static void numbers_that_are_not_finite_are_refused(void **state) {
    scened_scene *scene = ((fixture *)*state)->scene;
    scened_id ball = add(scene, BALL, VEC(0, 0, 0)), person = add(scene, PERSON, VEC(9, 0, 0));
    scened_vec3 bad = {0, NAN, 0};
    scened_ray ray = scened_ray_between(bad, VEC(0, 0, 0));
    scened_status results[] = {
        scened_set_gravity(scene, bad),
        scened_set_velocity(scene, ball, bad),
        scened_set_angular_velocity(scene, ball, bad),
        scened_apply_impulse(scene, ball, bad, NULL),
        scened_apply_impulse(scene, ball, VEC(1, 0, 0), &bad),
        scened_apply_angular_impulse(scene, ball, bad),
        scened_walk(scene, person, bad),
        scened_jump(scene, person, NAN, NULL),
        scened_raycast(scene, &ray, &(scened_hit){0}),
    };
    for (size_t i = 0; i < COUNT_OF(results); i++)
        assert_status(results[i], SCENED_INVALID_ARGUMENT);
    scened_vec3 gravity;
    assert_ok(scened_set_gravity(scene, VEC(0.1, -3, 0)));
    assert_ok(scened_get_gravity(scene, &gravity));
    assert_vec3(gravity, VEC(0.1, -3, 0), 0);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(a_landing_is_one_contact_that_lasts_through_sleep_and_pause),
        TEST(an_area_notices_what_falls_through_it_and_stops_nothing),
        TEST(an_area_finds_a_sleeping_body_and_lets_it_sleep),
        TEST(a_character_touches_walls_and_passes_areas),
        TEST(an_area_that_is_not_processed_notices_nothing_until_it_is),
        TEST(an_area_that_removes_itself_hears_only_its_first_visitor),
        TEST(a_callback_sees_its_own_edits_with_a_ray),
        TEST(numbers_that_are_not_finite_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
