// View and projection matrices, judged by where they put known points.
#include "tests/unit/client/replica_checks.h"

static scened_replica *replica;

static int close_replica(void **state) {
    scened_replica_destroy(replica);
    replica = NULL;
    return 0;
}

static void start(const char *props, const char *transform) {
    char keys[512];
    snprintf(keys, sizeof keys,
             "'reset':true,'added':[{'node':1},{'node':2,'parent':1,'props':{%s}}],"
             "'world':[[1," UNMOVED "],[2,%s]],'camera':2",
             props, transform);
    replica = replica ? replica : new_replica(0);
    apply_frame(replica, keys);
}

static scened_vec3 project(const scened_mat4 *matrix, scened_vec3 point) {
    const double *m = matrix->m;
    double out[4];
    for (int i = 0; i < 4; i++)
        out[i] = m[i] * point.x + m[4 + i] * point.y + m[8 + i] * point.z + m[12 + i];
    return VEC(out[0] / out[3], out[1] / out[3], out[2] / out[3]);
}

/// With an aspect of 2, two corners of what the camera sees land on corners of the picture.
static void assert_corners(scened_vec3 near_top_right, scened_vec3 far_bottom_left) {
    static const double depths[][2] = {[SCENED_DEPTH_MINUS_ONE_TO_ONE] = {-1, 1},
                                       [SCENED_DEPTH_ZERO_TO_ONE] = {0, 1},
                                       [SCENED_DEPTH_REVERSED] = {1, 0}};
    for (scened_depth_range range = 0; range < COUNT_OF(depths); range++) {
        scened_mat4 lens;
        assert_ok(scened_replica_get_projection(replica, SCENED_NO_NODE, 2, range, &lens));
        assert_vec3(project(&lens, near_top_right), VEC(1, 1, depths[range][0]), 1e-6);
        assert_vec3(project(&lens, far_bottom_left), VEC(-1, -1, depths[range][1]), 1e-6);
    }
}

static void perspective_in_every_depth_range(void **state) {
    start("'fov':1,'near':0.5,'far':100", UNMOVED);
    assert_corners(VEC(tan(0.5), 0.5 * tan(0.5), -0.5),
                   VEC(-200 * tan(0.5), -100 * tan(0.5), -100));
    start("", UNMOVED);
    double slope = tan(25 * M_PI / 180);
    assert_corners(VEC(0.2 * slope, 0.1 * slope, -0.1), VEC(-4000 * slope, -2000 * slope, -2000));
}

static void a_gltf_camera_without_far_is_infinite(void **state) {
    start("'gltfNode':0,'fov':1,'near':0.5", UNMOVED);
    assert_corners(VEC(tan(0.5), 0.5 * tan(0.5), -0.5),
                   VEC(-2e12 * tan(0.5), -1e12 * tan(0.5), -1e12));
    start("'gltfNode':0,'fov':1,'near':0.5,'far':100", UNMOVED);
    assert_corners(VEC(tan(0.5), 0.5 * tan(0.5), -0.5),
                   VEC(-200 * tan(0.5), -100 * tan(0.5), -100));
}

static void orthographic_in_every_depth_range(void **state) {
    start("'projection':'orthographic','height':9,'near':-3,'far':50", UNMOVED);
    assert_corners(VEC(9, 4.5, 3), VEC(-9, -4.5, -50));
}

static void the_view_keeps_a_centimetre_far_from_the_origin(void **state) {
    start("", "0,0,-1, 0,1,0, 1,0,0, 6000000,2,3"); // It looks along -X.
    scened_mat4 view;
    assert_ok(scened_replica_get_view(replica, SCENED_NO_NODE, &view));
    assert_vec3(project(&view, VEC(5999999.99, 3, 1)), VEC(2, 1, -0.01), 1e-8);
    assert_ok(scened_replica_get_view(replica, SCENED_ROOT, &view));
    assert_vec3(project(&view, VEC(1, 2, 3)), VEC(1, 2, 3), 0);
}

static void cameras_that_cannot_work_are_refused(void **state) {
    static const char *const cases[][2] = {
        {"'fov':60", "radians"},
        {"'fov':'wide'", "radians"},
        {"'near':0", "near must be above 0"},
        {"'near':5,'far':5", "near the smaller"},
        {"'far':1e300", "near and far"},
        {"'projection':'fisheye'", "projection must be"},
        {"'projection':'orthographic','height':0", "height"},
    };
    scened_mat4 matrix;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        start(cases[i][0], UNMOVED);
        assert_status(scened_replica_get_projection(replica, 2, 1, 0, &matrix),
                      SCENED_INVALID_ARGUMENT);
        assert_contains(scened_replica_error(replica)->message, cases[i][1]);
    }
    start("", "0,0,0, 0,1,0, 0,0,1, 0,0,0");
    assert_status(scened_replica_get_projection(replica, 2, 0, 0, &matrix),
                  SCENED_INVALID_ARGUMENT);
    assert_status(scened_replica_get_projection(replica, 2, 1, 3, &matrix),
                  SCENED_INVALID_ARGUMENT);
    assert_status(scened_replica_get_view(replica, 2, &matrix), SCENED_SINGULAR);
    apply_frame(replica, "'camera':null");
    assert_status(scened_replica_get_view(replica, SCENED_NO_NODE, &matrix), SCENED_NOT_FOUND);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(perspective_in_every_depth_range),
        cmocka_unit_test(a_gltf_camera_without_far_is_infinite),
        cmocka_unit_test(orthographic_in_every_depth_range),
        cmocka_unit_test(the_view_keeps_a_centimetre_far_from_the_origin),
        cmocka_unit_test(cameras_that_cannot_work_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, close_replica);
}
