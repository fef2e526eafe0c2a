// A step that runs out of memory holds bodies still. It never lets one through the floor.
#include "server/physics/engine/engine.h"
#include "tests/unit/support/allocation.h"
#include "tests/unit/support/random_shapes.h"

enum {
    CRATES = 6
};

static void ignore_contact(void *owner, const engine_contact *contact) {
}

static void ignore_move(void *owner, scened_id node) {
}

static bool run_steps(engine *world, int count) {
    bool has_memory = true;
    while (count--)
        has_memory &=
            engine_step(world, 1.0 / 60, &(engine_listener){ignore_contact, ignore_move, 0});
    return has_memory;
}

/// Gives whether an allocation failed.
static bool drop_crates(const shape *room, const shape *crate, size_t allowed, bool lasting) {
    engine *world = engine_create();
    engine_set_gravity(world, VEC(0, -9.81, 0));
    engine_traits traits = {SCENED_BODY_STATIC, 1,         1,        .mass = 1, .friction = 0.5,
                            .gravity_scale = 1, {1, 1, 1}, {0, 0, 0}};
    engine_add(world, 1, &traits, room, (rigid_pose){{0, 20, 0}, QUAT_IDENTITY});
    traits.kind = SCENED_BODY_DYNAMIC;
    engine_body *crates[CRATES];
    for (int i = 0; i < CRATES; i++) {
        crates[i] = engine_add(world, (scened_id)i + 2, &traits, crate,
                               (rigid_pose){{0, 3.0 * i + 1, 0}, QUAT_IDENTITY});
        engine_set_motion(world, crates[i], (rigid_motion){.linear = {0, -80, 0}});
    }
    fail_allocations_after(allowed, lasting);
    bool has_memory = run_steps(world, 30), has_failed = allow_allocations();
    assert_int_equal(has_memory, !has_failed);
    assert_true(run_steps(world, 150));
    for (int i = 0; i < CRATES; i++)
        assert_near(engine_pose(crates[i]).position.y, i + 0.5, 0.01);
    engine_destroy(world);
    return has_failed;
}

static void crates_land_in_a_stack_whichever_allocation_fails(void **state) {
    shape *room = hollow_box(vec3_all(40)), *crate = shape_box(vec3_all(1));
    size_t allowed = 0;
    while (drop_crates(room, crate, allowed, false) && drop_crates(room, crate, allowed, true))
        allowed++;
    assert_true(allowed > 10);
    shape_free(room);
    shape_free(crate);
}

/// Gives whether an allocation failed.
static bool drop_flail(const shape *room, const shape *crate, size_t allowed) {
    engine *world = engine_create();
    engine_set_gravity(world, VEC(0, -9.81, 0));
    engine_traits traits = {SCENED_BODY_STATIC, 1,         1,        .mass = 1, .friction = 0.5,
                            .gravity_scale = 1, {1, 1, 1}, {1, 1, 1}};
    engine_add(world, 1, &traits, room, (rigid_pose){{0, 20, 0}, QUAT_IDENTITY});
    traits.kind = SCENED_BODY_DYNAMIC;
    engine_body *ends[2];
    for (int i = 0; i < 2; i++) {
        ends[i] = engine_add(world, (scened_id)i + 2, &traits, crate,
                             (rigid_pose){{2.0 * i, 3, 0}, QUAT_IDENTITY});
        engine_set_motion(world, ends[i], (rigid_motion){.linear = {0, -80, 0}});
    }
    const joint_traits hinge = {JOINT_HINGE, .low = -1, .high = 1, .swing = INFINITY};
    const rigid_pose frames[] = {{{1, 0, 0}, QUAT_IDENTITY}, {{-1, 0, 0}, QUAT_IDENTITY}};
    engine_joint *joint = engine_join(world, ends[0], ends[1], &hinge, NULL);
    engine_seat_joint(joint, frames, (joint_posture){.offset.rotation = QUAT_IDENTITY});
    fail_allocations_after(allowed, false);
    bool has_memory = run_steps(world, 30), has_failed = allow_allocations();
    assert_int_equal(has_memory, !has_failed);
    assert_true(run_steps(world, 60));
    rigid_pose first = engine_pose(ends[0]), second = engine_pose(ends[1]);
    assert_near(first.position.y, 0.5, 0.01);
    assert_near(vec3_length(vec3_sub(first.position, second.position)), 2, 0.01);
    engine_part(world, joint);
    engine_destroy(world);
    return has_failed;
}

static void joined_crates_land_whole_whichever_allocation_fails(void **state) {
    shape *room = hollow_box(vec3_all(40)), *crate = shape_box(vec3_all(1));
    size_t allowed = 0;
    while (drop_flail(room, crate, allowed))
        allowed++;
    assert_true(allowed > 10);
    shape_free(room);
    shape_free(crate);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(crates_land_in_a_stack_whichever_allocation_fails),
        cmocka_unit_test(joined_crates_land_whole_whichever_allocation_fails),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
