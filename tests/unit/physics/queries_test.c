// Distances, rays and times of impact, each judged by a slow method that shares no code with it.
#include "tests/unit/support/random_shapes.h"

static rigid_pose random_pose(uint64_t *seed, double spread) {
    scened_vec3 position = random_vec3(seed, -spread, spread);
    // Faces that are exactly parallel are the usual case in a level, and the hard one.
    return (rigid_pose){position, random_below(seed, 3) ? random_rotation(seed) : QUAT_IDENTITY};
}

static double extent_along(const shape *form, const rigid_pose *pose, scened_vec3 direction) {
    double most = -INFINITY;
    for (uint32_t i = 0; i < form->solid.vertex_count; i++)
        most = max_of(most, vec3_dot(direction, pose_apply(pose, form->solid.vertices[i])));
    return most + form->solid.radius;
}

/// The separation is the greatest gap along any direction, so no other direction may beat it.
static void check_separation(uint64_t first) {
    uint64_t seed = first;
    shape *a = random_convex(&seed, 2), *b = random_convex(&seed, 2);
    rigid_pose pose_a = random_pose(&seed, 0.3), pose_b = random_pose(&seed, 0.3);
    separation found = shape_separation(a, &pose_a, b, &pose_b, 10);
    bool are_deep_hulls = a->solid.edge_count > 3 && b->solid.edge_count > 3 &&
                          found.gap < -min_of(a->inner_radius, b->inner_radius) / 2;
    bool is_shallow = found.gap < 0 && found.gap >= -5e-4;
    for (int i = 0; i < (are_deep_hulls || is_shallow ? 1 : 100); i++) {
        scened_vec3 direction =
            vec3_add_scaled(found.normal, random_direction(&seed), i ? pow(0.8, i % 50) * 4 : 0);
        vec3_normalize(&direction);
        double gap =
            -extent_along(a, &pose_a, vec3_negate(direction)) - extent_along(b, &pose_b, direction);
        if (gap > found.gap + 2e-6 || (i == 0 && gap < found.gap - 2e-6))
            fail_msg("seed %" PRIu64 ": the gap is %g, but %g along direction %d", first, found.gap,
                     gap, i);
    }
    if (fabs(vec3_dot(found.point, found.normal) - extent_along(b, &pose_b, found.normal)) > 1e-4)
        fail_msg("seed %" PRIu64 ": the point is not on the surface", first);
    shape_free(a);
    shape_free(b);
}

static void separations_are_exact(void **state) {
    for_seeds(3000, check_separation);
}

static void check_time_of_impact(uint64_t first) {
    uint64_t seed = first;
    terrain hills;
    shape *shapes[] = {random_convex(&seed, 2), random_below(&seed, 4)
                                                    ? random_convex(&seed, 2)
                                                    : random_terrain(&seed, 6, 0.5, &hills)};
    moving_shape moving[2];
    for (int i = 0; i < 2; i++) {
        moving[i] = (moving_shape){shapes[i], random_pose(&seed, 1), {vec3_all(0), vec3_all(0)}};
        moving[i].motion.linear = vec3_scale(moving[i].pose.position, -random_between(&seed, 0, 2));
        if (random_below(&seed, 3))
            moving[i].motion.angular = random_vec3(&seed, -2, 2);
    }
    const impact_rule rule = {.tolerance = 0.001, .deepest = 0.005};
    double time = shape_time_of_impact(&moving[0], &moving[1], 1, &rule), gap = 0;
    for (int i = 0; i <= 100; i++) {
        rigid_pose a = pose_after(moving[0].pose, &moving[0].motion, time * i / 100);
        rigid_pose b = pose_after(moving[1].pose, &moving[1].motion, time * i / 100);
        gap = shape_separation(shapes[0], &a, shapes[1], &b, 0.2).gap;
        if (i == 0 && gap < 0)
            break;
        if (gap < -rule.tolerance - 1e-5)
            fail_msg("seed %" PRIu64 ": %g deep before the impact at %g", first, -gap, time);
    }
    if (time < 1 && gap > 0.2)
        fail_msg("seed %" PRIu64 ": an impact at %g with nothing near", first, time);
    shape_free(shapes[0]);
    shape_free(shapes[1]);
}

static void an_impact_is_never_found_late(void **state) {
    for_seeds(400, check_time_of_impact);
}

static void check_rays_at_terrain(uint64_t first) {
    uint64_t seed = first;
    terrain hills;
    shape *ground = random_terrain(&seed, 12, 0.8, &hills);
    for (int i = 0; i < 200; i++) {
        // Half of them go through a corner or a side that triangles share.
        scened_vec3 from = random_vec3(&seed, -12, 12);
        from = (scened_vec3){i % 2 ? from.x : round(from.x), 10, i % 4 ? from.z : round(from.z)};
        ray_hit hit = {.fraction = 1};
        assert_true(shape_raycast(ground, &AT_ORIGIN, from, (scened_vec3){0, -20, 0}, &hit));
        assert_true(fabs(10 - 20 * hit.fraction - terrain_height(&hills, from)) < 1e-6);
        assert_true(hit.normal.y > 0);
    }
    shape_free(ground);
}

static void no_ray_slips_through_a_mesh(void **state) {
    for_seeds(10, check_rays_at_terrain);
}

static shape *hull_of_ball(uint32_t count, scened_vec3 *centre) {
    uint64_t seed = count;
    float(*positions)[3] = calloc(count, sizeof *positions);
    uint32_t *indices = calloc(count, sizeof *indices);
    for (uint32_t i = 0; i < count; i++) {
        vec3_to_floats(random_direction(&seed), positions[i]);
        indices[i] = i;
    }
    triangle_mesh *mesh = mesh_create(*positions, count, indices, count / 3);
    bool is_flat;
    shape *hull = hull_create(&(mesh_piece){mesh, {{5, 0, 0}, QUAT_IDENTITY}, {2, 2, 2}}, 1, centre,
                              &is_flat);
    mesh_release(mesh);
    free(positions);
    free(indices);
    return hull;
}

static void a_fine_mesh_is_thinned_to_a_hull_of_the_same_form(void **state) {
    for (uint32_t count = 3000; count <= 300000; count *= 100) {
        scened_vec3 centre;
        shape *hull = hull_of_ball(count, &centre);
        assert_in_range(hull->solid.vertex_count, 200, MAX_CONVEX_VERTICES);
        assert_true(vec3_length(vec3_sub(centre, (scened_vec3){5, 0, 0})) < 0.01);
        assert_true(hull->inner_radius > 1.9 && hull->core_radius < 2.01);
        assert_true(fabs(hull->inertia.y.y - 0.4 * 4) < 0.05);
        shape_free(hull);
    }
}

static void a_turned_crate_keeps_six_faces_and_its_inertia(void **state) {
    uint64_t seed = 1;
    shape *box = shape_box((scened_vec3){1, 2, 3});
    scened_quat turn = random_rotation(&seed);
    float positions[8][3];
    for (int i = 0; i < 8; i++)
        vec3_to_floats(quat_apply(turn, box->solid.vertices[i]), positions[i]);
    triangle_mesh *mesh = mesh_create(*positions, 8, (uint32_t[]){0, 1, 2, 3, 4, 5, 6, 7, 0}, 3);
    scened_vec3 centre;
    bool is_flat;
    shape *hull = hull_create(&(mesh_piece){mesh, {{0, 0, 0}, quat_inverse(turn)}, {1, 1, 1}}, 1,
                              &centre, &is_flat);
    assert_int_equal(hull->solid.face_count, 6);
    assert_int_equal(hull->solid.edge_count, 12);
    assert_true(fabs(hull->inertia.x.x - 13.0 / 12) < 1e-5 && fabs(hull->inertia.x.y) < 1e-5);
    mesh_release(mesh);
    shape_free(hull);
    shape_free(box);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(separations_are_exact),
        cmocka_unit_test(an_impact_is_never_found_late),
        cmocka_unit_test(no_ray_slips_through_a_mesh),
        cmocka_unit_test(a_fine_mesh_is_thinned_to_a_hull_of_the_same_form),
        cmocka_unit_test(a_turned_crate_keeps_six_faces_and_its_inertia),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
