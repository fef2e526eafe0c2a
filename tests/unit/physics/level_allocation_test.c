// A level that is edited while memory runs out may become inactive, but it keeps no ghost of a
// part.
#include "tests/unit/support/allocation.h"
#include "tests/unit/support/check.h"

#include <scened/behavior.h>
#include <scened/physics.h>

static scened_id add_box(scened_scene *scene, scened_id parent, double x) {
    scened_id box;
    assert_ok(scened_add(scene, parent, NULL, &box));
    assert_ok(scened_set_type(scene, box, "mesh"));
    assert_ok(scened_set_position(scene, box, VEC(x, 0, 0)));
    return box;
}

static bool is_solid_at(scened_scene *scene, double x) {
    scened_ray ray = scened_ray_between(VEC(x, 9, 0), VEC(x, -9, 0));
    scened_hit hit;
    assert_ok(scened_raycast(scene, &ray, &hit));
    return hit.node != SCENED_NO_NODE;
}

/// False once the edits need no more than `allowed` allocations.
static bool edit_level(size_t allowed, bool only_once) {
    scened_scene *scene = scened_scene_create(NULL);
    scened_id level;
    assert_ok(scened_enable_physics(scene));
    assert_ok(scened_add(scene, SCENED_ROOT, NULL, &level));
    scened_id floor = add_box(scene, level, 0), wall = add_box(scene, level, 2);
    assert_ok(scened_attach_behavior(scene, level, "body",
                                     "{\"kind\":\"static\",\"shape\":{\"mesh\":true}}"));
    assert_true(is_solid_at(scene, 2));

    fail_allocations_after(allowed, only_once);
    assert_ok(scened_set_position(scene, wall, VEC(4, 0, 0)));
    is_solid_at(scene, 2);
    assert_ok(scened_set_position(scene, wall, VEC(6, 0, 0)));
    is_solid_at(scene, 4);
    bool has_failed = allow_allocations();
    assert_false(is_solid_at(scene, 2) || is_solid_at(scene, 4));

    assert_ok(scened_set_position(scene, level, VEC(0, 1, 0)));
    assert_ok(scened_set_position(scene, floor, VEC(-2, 0, 0)));
    assert_true(is_solid_at(scene, -2) && is_solid_at(scene, 6));
    scened_scene_destroy(scene);
    return has_failed;
}

static void no_ghost_stays_whichever_allocation_fails(void **state) {
    size_t allowed = 0;
    while (edit_level(allowed, false) && edit_level(allowed, true))
        allowed++;
    assert_true(allowed > 10);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_ghost_stays_whichever_allocation_fails),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
