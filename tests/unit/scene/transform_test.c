#include "tests/unit/scene/fixture.h"
#include "tests/unit/support/random.h"

#include <fenv.h>

#define X VEC(1, 0, 0)
#define Y VEC(0, 1, 0)
#define Z VEC(0, 0, 1)

static const scened_mat4 sheared = {{2, 0, 0, 0, 3, 4, 0, 0, 0, 0, -1, 0, 7, 8, 9, 1}};

static basis axes_of(scened_mat4 matrix) {
    return affine_from_mat4(&matrix).axes;
}

static scened_vec3 unit(scened_vec3 v) {
    assert_true(vec3_normalize(&v));
    return v;
}

static scened_mat4 composed(scened_id node) {
    return affine_to_mat4(
        &(affine){basis_compose(rotation_of(node), scale_of(node)), position_of(node)});
}

/// Any position and rotation, and an uneven scale that is often mirrored.
static void scramble(scened_id node, uint64_t *seed) {
    scened_vec3 scale = random_vec3(seed, 0.5, 2);
    scale.y *= random_below(seed, 2) ? -1 : 1;
    assert_ok(scened_set_position(scene, node, random_vec3(seed, -5, 5)));
    assert_ok(scened_set_rotation(scene, node, random_rotation(seed)));
    assert_ok(scened_set_scale(scene, node, scale));
}

static void world_is_parent_times_translation_rotation_scale(void **state) {
    build(ROOT, "a(b)");
    assert_ok(scened_set_scale(scene, NODE(a), VEC(2, 3, 4)));
    assert_ok(scened_set_rotation_y(scene, NODE(a), M_PI_2));
    assert_ok(scened_set_position(scene, NODE(a), VEC(10, 20, 30)));
    assert_ok(scened_set_position(scene, NODE(b), X));
    assert_ok(scened_set_position(scene, ROOT, Y));
    scened_mat4 expected = {{0, 0, -2, 0, 0, 3, 0, 0, 4, 0, 0, 0, 10, 21, 28, 1}};
    assert_mat4(world_matrix_of(NODE(b)), expected, 1e-6);
    end_frame();
    assert_mat4(world_matrix_of(NODE(b)), expected, 1e-6);
}

static void setting_one_part_leaves_the_others(void **state) {
    assert_ok(scened_set_position(scene, ROOT, VEC(0.1, 0.2, 1e300)));
    assert_ok(scened_set_rotation(scene, ROOT, QUAT(0, 3e200, 0, -4e200)));
    assert_ok(scened_set_scale(scene, ROOT, VEC(0, 0, 0)));
    assert_rotation(rotation_of(ROOT), QUAT(0, 0.6, 0, -0.8), 1e-7);
    assert_ok(scened_set_scale(scene, ROOT, VEC(2, -3, 0)));
    assert_rotation(rotation_of(ROOT), QUAT(0, 0.6, 0, -0.8), 1e-7);
    assert_ok(scened_set_rotation_x(scene, ROOT, 1));
    assert_rotation(rotation_of(ROOT), quat_from_axis_angle(X, 1), 1e-7);
    assert_ok(scened_set_rotation_z(scene, ROOT, 2));
    assert_rotation(rotation_of(ROOT), quat_from_axis_angle(Z, 2), 1e-7);
    assert_vec3(scale_of(ROOT), VEC(2, -3, 0), 0);
    assert_vec3(position_of(ROOT), VEC(0.1, 0.2, 1e300), 0);
}

static void euler_angles_read_as_written_until_another_turn(void **state) {
    const scened_vec3 pole = {0.25, M_PI_2, 0.5}, wound = {7, -4, 0.1};
    assert_ok(scened_set_euler(scene, ROOT, wound));
    assert_ok(scened_set_scale(scene, ROOT, VEC(1, 2, 3)));
    assert_ok(scened_translate(scene, ROOT, X, SCENED_LOCAL));
    assert_ok(scened_set_poses(scene, 1, &(scened_id){ROOT}, (double[3]){1}, NULL));
    end_frame();
    assert_vec3(euler_of(ROOT), wound, 0);
    assert_rotation(rotation_of(ROOT), quat_from_euler(wound), 1e-7);
    assert_ok(scened_set_poses(scene, 1, &(scened_id){ROOT}, NULL, (float[]){0, 0, 0, 1}));
    assert_vec3(euler_of(ROOT), VEC(0, 0, 0), 0);

    assert_ok(scened_set_euler(scene, ROOT, pole));
    assert_vec3(euler_of(ROOT), pole, 0);
    assert_ok(scened_rotate_z(scene, ROOT, 0.125, SCENED_LOCAL));
    assert_vec3(euler_of(ROOT), VEC(0.875, M_PI_2, 0), 1e-6);

    assert_ok(scened_set_euler(scene, ROOT, VEC(0, 7, 0)));
    assert_ok(scened_attach_behavior(scene, ROOT, "spin", NULL));
    tick();
    assert_vec3(euler_of(ROOT), VEC(0, 7.25 - 2 * M_PI, 0), 1e-6);
}

static void a_matrix_is_kept_and_reads_as_its_parts(void **state) {
    assert_ok(scened_set_matrix(scene, ROOT, &sheared));
    assert_mat4(matrix_of(ROOT), sheared, 0);
    assert_mat4(world_matrix_of(add(ROOT, NULL)), sheared, 0);
    assert_vec3(position_of(ROOT), VEC(7, 8, 9), 0);
    assert_vec3(scale_of(ROOT), VEC(-2, 5, 1), 1e-6);
    assert_near(quat_dot(rotation_of(ROOT), rotation_of(ROOT)), 1, 1e-6);

    const scened_mat4 flat = {{0, 0.5, 0, 0, 0, 0, 0, 0, 0, 0, 2, 0, 0, 0, 0, 1}};
    assert_ok(scened_set_matrix(scene, ROOT, &flat));
    assert_mat4(matrix_of(ROOT), flat, 0);
    assert_mat4(composed(ROOT), flat, 1e-6);
}

static void shear_survives_moves_and_turns(void **state) {
    assert_ok(scened_set_matrix(scene, ROOT, &sheared));
    assert_ok(scened_set_position(scene, ROOT, X));
    assert_ok(scened_translate(scene, ROOT, Y, SCENED_WORLD));
    assert_ok(scened_rotate_z(scene, ROOT, M_PI_2, SCENED_PARENT));
    scened_mat4 turned = {{0, 2, 0, 0, -4, 3, 0, 0, 0, 0, -1, 0, 1, 1, 0, 1}};
    assert_mat4(world_matrix_of(ROOT), turned, 1e-5);
    assert_ok(scened_rotate_x(scene, ROOT, 1, SCENED_LOCAL));
    basis axes = axes_of(matrix_of(ROOT));
    assert_near(vec3_dot(axes.x, axes.y), 6, 1e-5);
}

static void setting_rotation_or_scale_drops_shear(void **state) {
    for (int way = 0; way < 4; way++) {
        assert_ok(scened_set_matrix(scene, ROOT, &sheared));
        assert_ok(way == 0   ? scened_set_rotation(scene, ROOT, QUAT_IDENTITY)
                  : way == 1 ? scened_set_euler(scene, ROOT, X)
                  : way == 2 ? scened_set_scale(scene, ROOT, VEC(-2, 5, 1))
                             : scened_set_poses(scene, 1, &(scened_id){ROOT}, NULL, (float[4]){1}));
        assert_vec3(scale_of(ROOT), VEC(-2, 5, 1), 1e-6);
        assert_mat4(world_matrix_of(ROOT), composed(ROOT), 1e-5);
    }
}

static void a_rotation_is_taken_from_any_scaled_matrix(void **state) {
    scened_quat rotation = quat_from_euler(VEC(1, 2, 3));
    scened_mat4 matrix = affine_to_mat4(&(affine){basis_compose(rotation, VEC(9, 0.1, 3)), X});
    assert_ok(scened_set_rotation_from_matrix(scene, ROOT, &matrix));
    assert_rotation(rotation_of(ROOT), rotation, 1e-6);
    assert_vec3(scale_of(ROOT), VEC(1, 1, 1), 0);
    assert_vec3(position_of(ROOT), VEC(0, 0, 0), 0);
}

static void moves_and_turns_follow_their_space(void **state) {
    uint64_t seed = 1;
    build(ROOT, "a(b(c))");
    for (int i = 0; i < 200; i++) {
        scened_id node = NODE(c);
        for (scened_id n = node; n; n = scened_parent(scene, n))
            scramble(n, &seed);
        scened_vec3 v = random_vec3(&seed, -3, 3), from = position_of(node);
        scened_quat own = rotation_of(node), turn = quat_from_axis_angle(unit(v), 0.7);
        basis own_axes = basis_from_quat(own);
        assert_ok(scened_translate(scene, node, v, SCENED_PARENT));
        assert_ok(scened_translate(scene, node, v, SCENED_LOCAL));
        assert_vec3(position_of(node), vec3_add(vec3_add(from, v), basis_apply(&own_axes, v)),
                    1e-5);
        from = world_position_of(node);
        assert_ok(scened_translate(scene, node, v, SCENED_WORLD));
        assert_vec3(world_position_of(node), vec3_add(from, v), 1e-4);
        assert_ok(scened_set_world_position(scene, node, v));

        assert_ok(scened_rotate(scene, node, v, 0.7, SCENED_LOCAL));
        assert_ok(scened_rotate_by(scene, node, quat_scale(turn, 3), SCENED_PARENT));
        own = quat_multiply(turn, quat_multiply(own, turn));
        assert_rotation(rotation_of(node), own, 1e-6);
        scened_quat world = quat_multiply(world_rotation_of(NODE(b)), own);
        assert_rotation(world_rotation_of(node), world, 1e-6);
        assert_ok(scened_rotate(scene, node, v, 0.7, SCENED_WORLD));
        assert_rotation(world_rotation_of(node), quat_multiply(turn, world), 1e-6);
        assert_ok(scened_set_world_rotation(scene, node, turn));
        assert_rotation(world_rotation_of(node), turn, 1e-6);
        assert_vec3(world_position_of(node), v, 1e-4);
    }
}

static void keeping_world_survives_shear_and_mirrors(void **state) {
    uint64_t seed = 2;
    build(ROOT, "a(b(c(d)))e(f)");
    for (int i = 0; i < 200; i++) {
        for (scened_id n = ROOT; n; n = scened_next(scene, ROOT, n))
            scramble(n, &seed);
        scened_mat4 local = matrix_of(NODE(c)), world = world_matrix_of(NODE(d));
        assert_ok(scened_reparent(scene, NODE(c), NODE(f), 0, SCENED_KEEP_WORLD));
        assert_mat4(world_matrix_of(NODE(d)), world, 1e-3);
        assert_ok(scened_reparent(scene, NODE(c), NODE(b), 0, SCENED_KEEP_WORLD));
        assert_mat4(matrix_of(NODE(c)), local, 1e-3);
        assert_ok(scened_set_world_matrix(scene, NODE(d), &sheared));
        end_frame();
        assert_mat4(world_matrix_of(NODE(d)), sheared, 1e-3);
    }
}

static void look_at_aims_minus_z_under_any_parent(void **state) {
    uint64_t seed = 3;
    build(ROOT, "a(b)c");
    assert_ok(scened_look_at(scene, NODE(c), X, Y));
    assert_rotation(rotation_of(NODE(c)), quat_from_axis_angle(Y, -M_PI_2), 1e-6);
    assert_ok(scened_look_at(scene, NODE(c), Y, Y));
    assert_vec3(axes_of(matrix_of(NODE(c))).z, VEC(0, -1, 0), 1e-6);
    assert_invalid(scened_look_at(scene, NODE(c), VEC(0, 0, 0), Y));
    for (int i = 0; i < 300; i++) {
        scramble(NODE(a), &seed);
        scramble(NODE(b), &seed);
        if (i % 3 == 1)
            assert_ok(scened_set_scale(scene, NODE(b), VEC(1, 2, -3)));
        if (i % 3 == 2)
            assert_ok(scened_set_matrix(
                scene, NODE(b), &(scened_mat4){{1, 0, 0, 0, 0, 1, 0, 0, 1, 1, 1, 0, 0, 0, 0, 1}}));
        scened_vec3 target = random_vec3(&seed, -50, 50);
        assert_ok(scened_look_at(scene, NODE(b), target, Y));
        basis axes = axes_of(world_matrix_of(NODE(b)));
        scened_vec3 back = unit(vec3_sub(world_position_of(NODE(b)), target));
        assert_vec3(unit(axes.z), back, 1e-5);
        // Seen along the line of sight, its Y axis points straight up.
        assert_vec3(unit(vec3_cross(axes.y, back)), unit(vec3_cross(Y, back)), 1e-3);
    }
}

static void check_singular_parent(scened_id node) {
    scened_mat4 before = matrix_of(node);
    assert_refused(scened_set_world_position(scene, node, X), SCENED_SINGULAR, "");
    assert_status(scened_set_world_matrix(scene, node, &sheared), SCENED_SINGULAR);
    assert_status(scened_translate(scene, node, X, SCENED_WORLD), SCENED_SINGULAR);
    assert_status(scened_look_at(scene, node, VEC(50, 60, 70), Y), SCENED_SINGULAR);
    assert_status(scened_rotate_x(scene, node, 1, SCENED_WORLD), SCENED_SINGULAR);
    assert_status(scened_set_world_rotation(scene, node, QUAT_IDENTITY), SCENED_SINGULAR);
    assert_status(scened_reparent(scene, NODE(z), node, 0, SCENED_KEEP_WORLD), SCENED_SINGULAR);
    assert_mat4(matrix_of(node), before, 0);
    assert_int_equal(scened_parent(scene, NODE(z)), ROOT);
}

static void a_zero_scale_anywhere_above_is_singular(void **state) {
    uint64_t seed = 4;
    build(ROOT, "a(b(c))z");
    for (int i = 0; i < 100; i++) {
        scramble(NODE(a), &seed);
        scramble(NODE(b), &seed);
        // Turned before and after the zero, the rounded axes are not exactly in one plane.
        assert_ok(scened_set_scale(scene, NODE(a), VEC(1, 0, 2)));
        check_singular_parent(NODE(b));
        check_singular_parent(NODE(c));
    }
    scened_mat4 world = world_matrix_of(NODE(c));
    assert_ok(scened_reparent(scene, NODE(c), ROOT, 0, SCENED_KEEP_WORLD));
    assert_mat4(world_matrix_of(NODE(c)), world, 1e-5);
}

static void a_tiny_or_thin_scale_is_not_singular(void **state) {
    const scened_vec3 scales[] = {{1e-20, 1e-20, 1e-20}, {1e4, 1e-6, 1e4}, {1e20, 1e20, 1e20}};
    build(ROOT, "a(b)");
    assert_ok(scened_set_euler(scene, NODE(a), VEC(1, 2, 3)));
    for (size_t i = 0; i < COUNT_OF(scales); i++) {
        assert_ok(scened_set_scale(scene, NODE(a), scales[i]));
        assert_ok(scened_set_world_position(scene, NODE(b), VEC(1, 2, 3)));
        assert_vec3(world_position_of(NODE(b)), VEC(1, 2, 3), 1e-5);
    }
}

static void a_million_small_turns_do_not_drift(void **state) {
    const scened_vec3 axis = unit(VEC(1, 2, 3));
    build(ROOT, "ab");
    assert_ok(scened_set_scale(scene, NODE(a), VEC(1, 2, 3)));
    assert_ok(scened_set_matrix(scene, NODE(b), &sheared));
    for (int i = 0; i < 1000000; i++) {
        scened_rotate(scene, NODE(a), axis, 1e-5, SCENED_LOCAL);
        scened_rotate_z(scene, NODE(b), 2 * M_PI / 1e6, SCENED_PARENT);
    }
    assert_rotation(rotation_of(NODE(a)), quat_from_axis_angle(axis, 10), 1e-7);
    assert_vec3(scale_of(NODE(a)), VEC(1, 2, 3), 0);
    assert_mat4(matrix_of(NODE(b)), sheared, 1e-5);
}

static void a_centimetre_counts_at_six_thousand_kilometres(void **state) {
    build(ROOT, "a(b)c");
    assert_ok(scened_set_position(scene, NODE(a), VEC(6e6, 0, 0)));
    assert_ok(scened_set_rotation_y(scene, NODE(a), 1));
    assert_ok(scened_translate(scene, NODE(b), VEC(0.01, 0, 0), SCENED_WORLD));
    end_frame();
    assert_vec3(world_position_of(NODE(b)), VEC(6000000.01, 0, 0), 1e-8);
    assert_ok(scened_set_rotation_z(scene, NODE(c), 2));
    assert_ok(scened_reparent(scene, NODE(b), NODE(c), 0, SCENED_KEEP_WORLD));
    assert_vec3(world_position_of(NODE(b)), VEC(6000000.01, 0, 0), 1e-6);
    assert_ok(scened_set_world_position(scene, NODE(b), VEC(6000000.02, 0, 0)));
    end_frame();
    assert_vec3(world_position_of(NODE(b)), VEC(6000000.02, 0, 0), 1e-6);
}

static void an_overflowing_world_stays_finite_and_recovers(void **state) {
    build(ROOT, "a(b(c(d)))");
    for (scened_id n = NODE(a); n; n = scened_first_child(scene, n)) {
        assert_ok(scened_set_scale(scene, n, VEC(3e38, -3e38, 3e38)));
        assert_ok(scened_set_position(scene, n, VEC(1e308, -1e308, 1e308)));
        assert_ok(scened_set_euler(scene, n, VEC(1, 2, 3)));
    }
    assert_ok(scened_set_bounds(scene, NODE(d), &(scened_box){.max = {1e300, 1e300, 1}}));
    for (int i = 0; i < 2; i++) {
        assert_mat4(world_matrix_of(NODE(d)), (scened_mat4){{0}}, DBL_MAX);
        assert_true(vec3_is_finite(world_bounds_of(NODE(d)).min));
        end_frame();
    }
    assert_invalid(scened_translate(scene, NODE(a), VEC(1e308, 0, 0), SCENED_PARENT));
    assert_ok(move_under(NODE(d), ROOT));
    assert_mat4(world_matrix_of(NODE(d)), matrix_of(NODE(d)), 1e32);
}

static void a_frame_leaves_the_overflow_flag_of_its_program_set(void **state) {
    build(ROOT, "a");
    feraiseexcept(FE_OVERFLOW);
    end_frame();
    assert_true(fetestexcept(FE_OVERFLOW));
    feclearexcept(FE_OVERFLOW);
}

static void poses_are_set_all_or_none(void **state) {
    build(ROOT, "a(b)");
    scened_id nodes[] = {NODE(b), NODE(a), NODE(b)};
    double positions[] = {9, 9, 9, 1, 0, 0, 0, 2, 0};
    float rotations[] = {1, 0, 0, 0, 0, 0, 5, 5, 0, 0, 0, 1e-30f};
    assert_ok(scened_set_poses(scene, 3, nodes, positions, rotations));
    assert_vec3(world_position_of(NODE(b)), VEC(-1, 0, 0), 1e-6);
    assert_rotation(rotation_of(NODE(b)), QUAT_IDENTITY, 1e-7);
    assert_ok(scened_set_poses(scene, 0, NULL, NULL, NULL));
    end_frame();

    positions[3] = 50;
    positions[8] = NAN;
    assert_invalid(scened_set_poses(scene, 3, nodes, positions, rotations));
    positions[8] = rotations[11] = 0;
    assert_invalid(scened_set_poses(scene, 3, nodes, positions, rotations));
    rotations[11] = INFINITY;
    assert_invalid(scened_set_poses(scene, 3, nodes, positions, rotations));
    nodes[2] = STALE;
    assert_status(scened_set_poses(scene, 3, nodes, positions, NULL), SCENED_NOT_FOUND);
    assert_string_equal(moved_in_frame(), "");
    assert_vec3(world_position_of(NODE(b)), VEC(-1, 0, 0), 1e-6);
}

static void the_moved_list_holds_written_subtrees_once(void **state) {
    end_frame();
    build(ROOT, "a(b(c))d(e)f");
    assert_string_equal(moved_in_frame(), "abcdef");
    assert_string_equal(moved_in_frame(), "");
    assert_ok(scened_set_position(scene, NODE(c), X));
    assert_ok(scened_set_position(scene, NODE(a), X));
    assert_vec3(world_position_of(NODE(b)), X, 0);
    assert_ok(scened_set_position(scene, NODE(a), Y));
    assert_vec3(world_position_of(NODE(c)), VEC(1, 1, 0), 0);
    assert_string_equal(moved_in_frame(), "abc");
    assert_ok(scened_set_name(scene, NODE(a), "A"));
    assert_ok(scened_set_visible(scene, NODE(a), false));
    assert_ok(move_under(NODE(d), NODE(c)));
    assert_string_equal(moved_in_frame(), "de");
    assert_ok(scened_detach(scene, NODE(d)));
    assert_ok(scened_set_position(scene, NODE(d), X));
    assert_string_equal(moved_in_frame(), "");
    assert_ok(move_under(NODE(d), ROOT));
    assert_string_equal(moved_in_frame(), "de");

    size_t count;
    const scened_id *moved = scened_moved_nodes(scene, &count);
    for (int i = 0; i < 5000; i++)
        add(ROOT, NULL);
    assert_int_equal(moved[0] + moved[1], NODE(d) + NODE(e));
}

/// Hashes every world matrix over some frames of seeded edits, overflows among them.
static uint64_t hash_of_a_run(bool use_simd) {
    scened_scene_options options = scened_default_scene_options();
    options.use_simd = use_simd;
    reopen_scene(options);
    uint64_t seed = 5, hash = 0;
    scened_id nodes[1003] = {ROOT};
    for (size_t i = 1; i < COUNT_OF(nodes); i++)
        nodes[i] = add(nodes[random_below(&seed, i)], NULL);
    for (int frame = 0; frame < 12; frame++) {
        for (size_t i = 0; i < COUNT_OF(nodes); i += frame % 2 ? 1 : 37) {
            double q[4] = {random_between(&seed, -1, 1), 0.3, -0.2, 0.9};
            scramble(nodes[i], &seed);
            if (i % 3 == 0)
                assert_ok(scened_set_poses(scene, 1, &nodes[i], q, (float[]){q[0], q[1], 2, 1}));
            if (i % 50 == 7)
                assert_ok(scened_set_matrix(scene, nodes[i], &sheared));
            if (frame > 8 && i % 4 == 1)
                assert_ok(scened_set_scale(scene, nodes[i], VEC(3e38, -3e38, 0)));
        }
        end_frame();
        for (size_t i = 0; i < COUNT_OF(nodes); i++) {
            uint64_t bits[16];
            memcpy(bits, world_matrix_of(nodes[i]).m, sizeof bits);
            for (int k = 0; k < 16; k++)
                hash = random_bits(&(uint64_t){hash ^ bits[k]});
        }
    }
    return hash;
}

static void vector_and_portable_code_give_the_same_bits(void **state) {
    assert_int_equal(hash_of_a_run(true), hash_of_a_run(false));
}

/// A frame takes a shorter way for such a node than a read does. The sign of a zero counts too.
static void a_leaf_under_an_unmoved_root_gets_the_bits_that_a_read_gave(void **state) {
    static const double parts[] = {0, -0.0, 0.6, -0.8, 1};
    scened_id leaf = SCENED_NO_NODE;
    for (int i = 0; i < 20; i++)
        leaf = add(ROOT, NULL);
    for (int i = 0; i < 625; i++) {
        double x = parts[i % 5], y = parts[i / 5 % 5], z = parts[i / 25 % 5], w = parts[i / 125];
        if (scened_set_rotation(scene, leaf, (scened_quat){x, y, z, w}) != SCENED_OK)
            continue;
        assert_ok(scened_set_position(scene, leaf, VEC(y, z, w)));
        assert_ok(scened_set_scale(scene, leaf, VEC(w, x, 3)));
        scened_mat4 read = world_matrix_of(leaf);
        end_frame();
        assert_memory_equal(world_matrix_of(leaf).m, read.m, sizeof read.m);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCENE_TEST(world_is_parent_times_translation_rotation_scale),
        SCENE_TEST(setting_one_part_leaves_the_others),
        SCENE_TEST(euler_angles_read_as_written_until_another_turn),
        SCENE_TEST(a_matrix_is_kept_and_reads_as_its_parts),
        SCENE_TEST(shear_survives_moves_and_turns),
        SCENE_TEST(setting_rotation_or_scale_drops_shear),
        SCENE_TEST(a_rotation_is_taken_from_any_scaled_matrix),
        SCENE_TEST(moves_and_turns_follow_their_space),
        SCENE_TEST(keeping_world_survives_shear_and_mirrors),
        SCENE_TEST(look_at_aims_minus_z_under_any_parent),
        SCENE_TEST(a_zero_scale_anywhere_above_is_singular),
        SCENE_TEST(a_tiny_or_thin_scale_is_not_singular),
        SCENE_TEST(a_million_small_turns_do_not_drift),
        SCENE_TEST(a_centimetre_counts_at_six_thousand_kilometres),
        SCENE_TEST(an_overflowing_world_stays_finite_and_recovers),
        SCENE_TEST(a_frame_leaves_the_overflow_flag_of_its_program_set),
        SCENE_TEST(poses_are_set_all_or_none),
        SCENE_TEST(the_moved_list_holds_written_subtrees_once),
        SCENE_TEST(vector_and_portable_code_give_the_same_bits),
        SCENE_TEST(a_leaf_under_an_unmoved_root_gets_the_bits_that_a_read_gave),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
