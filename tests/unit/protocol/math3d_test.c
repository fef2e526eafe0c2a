#include "tests/unit/support/check.h"
#include "tests/unit/support/random.h"

#define assert_basis(got, expected, tolerance)                                                     \
    check_near((basis[]){got}, (basis[]){expected}, 9, tolerance, __FILE__, __LINE__)

static void normalising_works_at_any_size(void **state) {
    const double sizes[] = {DBL_TRUE_MIN, 1e-170, 1, 1e170, DBL_MAX / 4};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        scened_vec3 v = {3 * sizes[i], 0, -4 * sizes[i]};
        assert_true(vec3_normalize(&v));
        assert_vec3(v, VEC(0.6, 0, -0.8), 1e-15);
    }
    assert_false(vec3_normalize(&VEC(0, 0, 0)));
    assert_false(vec3_normalize(&VEC(1, NAN, 0)));
    assert_false(quat_normalize(&QUAT(0, 0, -INFINITY, 1)));
}

static void turns_are_right_handed_and_compose_like_matrices(void **state) {
    basis quarter = basis_from_quat(quat_from_axis_angle(VEC(0, 1, 0), M_PI_2));
    assert_vec3(basis_apply(&quarter, VEC(1, 2, 0)), VEC(0, 2, -1), 1e-15);
    uint64_t seed = 1;
    for (int i = 0; i < 1000; i++) {
        scened_quat p = random_rotation(&seed), q = random_rotation(&seed);
        basis a = basis_from_quat(p), b = basis_from_quat(q);
        assert_basis(basis_from_quat(quat_multiply(p, q)), basis_multiply(&a, &b), 1e-14);
        assert_rotation(quat_from_basis(&a), p, 1e-14);
        assert_rotation(quat_multiply(p, quat_inverse(p)), QUAT_IDENTITY, 1e-15);
    }
}

static void euler_angles_turn_about_z_first(void **state) {
    basis turned = basis_from_quat(quat_from_euler(VEC(M_PI_2, 0, M_PI_2)));
    assert_vec3(turned.x, VEC(0, 0, 1), 1e-15);
    uint64_t seed = 2;
    for (int i = 0; i < 1000; i++) {
        scened_vec3 angles = random_vec3(&seed, -3.1, 3.1);
        angles.y /= 2;
        assert_vec3(quat_to_euler(quat_from_euler(angles)), angles, 1e-12);
    }
}

static void euler_angles_hold_the_rotation_near_the_poles(void **state) {
    uint64_t seed = 3;
    for (int i = 0; i < 2000; i++) {
        scened_vec3 angles = random_vec3(&seed, -3, 3);
        angles.y = (M_PI_2 - pow(10, -(i % 19))) * (i % 2 ? 1 : -1);
        scened_quat q = quat_from_euler(angles);
        assert_rotation(quat_from_euler(quat_to_euler(q)), q, 1e-6);
    }
    assert_vec3(quat_to_euler(quat_from_euler(VEC(0.25, M_PI_2, 0.5))), VEC(0.75, M_PI_2, 0), 1e-9);
}

static void slerp_goes_the_short_way_at_an_even_pace(void **state) {
    scened_vec3 axis = {0.6, 0, 0.8};
    scened_quat from = quat_from_axis_angle(axis, 0.5);
    scened_quat to = quat_from_axis_angle(axis, 2.5 + 2 * M_PI);
    for (int eighths = 0; eighths <= 8; eighths++) {
        double t = eighths / 8.0;
        assert_rotation(quat_slerp(from, to, t), quat_from_axis_angle(axis, 0.5 + 2 * t), 1e-14);
        assert_rotation(quat_slerp(from, quat_scale(from, -1), t), from, 1e-14);
    }
}

static void decomposing_survives_mirrors_and_zero_scales(void **state) {
    const double sizes[] = {0, 2, -3, 1e-30};
    uint64_t seed = 4;
    for (int i = 0; i < 64 * 50; i++) {
        scened_vec3 scale = {sizes[i % 4], sizes[i / 4 % 4], sizes[i / 16 % 4]}, found;
        scened_quat rotation = i < 64 ? QUAT_IDENTITY : random_rotation(&seed);
        basis axes = basis_compose(rotation, scale);
        basis_decompose(&axes, &rotation, &found);
        assert_basis(basis_compose(rotation, found), axes, 1e-13);
        assert_near(quat_dot(rotation, rotation), 1, 1e-14);
        assert_true(found.y >= 0 && found.z >= 0);
        assert_int_equal(found.x < 0, scale.x * scale.y * scale.z < 0);
    }
}

static void parallel_axes_still_give_a_unit_rotation(void **state) {
    const basis flat[] = {{{1, 0, 0}, {1, 0, 0}, {1, 0, 0}}, {{0, 1, 0}, {0, -1, 0}, {0, 0, 0}}};
    for (size_t i = 0; i < COUNT_OF(flat); i++) {
        scened_quat rotation;
        scened_vec3 scale;
        basis_decompose(&flat[i], &rotation, &scale);
        assert_near(quat_dot(rotation, rotation), 1, 1e-14);
    }
}

static void inverses_undo_and_flat_axes_have_none(void **state) {
    basis sheared = {{2, 0, 1}, {1, -3, 0}, {0, 5, 1e-3}}, inverse;
    assert_true(basis_invert(&sheared, &inverse));
    assert_basis(basis_multiply(&sheared, &inverse), BASIS_IDENTITY, 1e-14);
    assert_false(basis_invert(&(basis){{1, 2, 3}, {2, 4, 6}, {0, 0, 1}}, &inverse));
    assert_false(basis_invert(&(basis){{1e-320, 0, 0}, {0, 1, 0}, {0, 0, 1}}, &inverse));
}

static void transforms_apply_to_boxes_and_stay_finite(void **state) {
    scened_mat4 matrix = {{0, 1, 0, 0, -2, 0, 0, 0, 0, 0, 1, 0, 10, 20, 30, 1}};
    affine transform = affine_from_mat4(&matrix);
    assert_mat4(affine_to_mat4(&transform), matrix, 0);
    assert_vec3(affine_multiply(&transform, &transform).origin, VEC(-30, 30, 60), 0);
    scened_box box = affine_apply_box(&transform, &(scened_box){{0, 0, 0}, {1, 2, 3}});
    assert_vec3(box.min, VEC(6, 20, 30), 0);
    assert_vec3(box.max, VEC(10, 21, 33), 0);

    affine huge = {{{1e300, 0, 0}, {-1e300, 1, 0}, {0, 0, 1}}, {1e300, 1e300, 0}};
    affine product = affine_multiply(&huge, &huge);
    assert_true(vec3_is_finite(product.origin) && vec3_is_finite(product.axes.x));
    box = affine_apply_box(&huge, &(scened_box){{-1e300, -1e300, 0}, {1e300, 1e300, 0}});
    assert_true(vec3_is_finite(box.min) && vec3_is_finite(box.max));
}

static void the_float_range_ends_where_rounding_overflows(void **state) {
    assert_true(fits_float(3.4028235e38));
    assert_false(fits_float(3.4028236e38));
    assert_false(fits_float(NAN));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(normalising_works_at_any_size),
        cmocka_unit_test(turns_are_right_handed_and_compose_like_matrices),
        cmocka_unit_test(euler_angles_turn_about_z_first),
        cmocka_unit_test(euler_angles_hold_the_rotation_near_the_poles),
        cmocka_unit_test(slerp_goes_the_short_way_at_an_even_pace),
        cmocka_unit_test(decomposing_survives_mirrors_and_zero_scales),
        cmocka_unit_test(parallel_axes_still_give_a_unit_rotation),
        cmocka_unit_test(inverses_undo_and_flat_axes_have_none),
        cmocka_unit_test(transforms_apply_to_boxes_and_stay_finite),
        cmocka_unit_test(the_float_range_ends_where_rounding_overflows),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
