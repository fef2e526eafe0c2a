// CMocka, with assertions for results and for geometry.
#ifndef TESTS_UNIT_SUPPORT_CHECK_H
#define TESTS_UNIT_SUPPORT_CHECK_H

#include "protocol/support/error.h"
#include "protocol/support/math3d.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#define VEC(x, y, z) ((scened_vec3){x, y, z})
#define QUAT(x, y, z, w) ((scened_quat){x, y, z, w})

#define assert_status(call, expected)                                                              \
    assert_string_equal(scened_status_name(call), scened_status_name(expected))
#define assert_ok(call) assert_status(call, SCENED_OK)

#define assert_contains(text, part) check_contains(text, part, __FILE__, __LINE__)
#define assert_near(got, expected, tolerance)                                                      \
    check_near(&(double){got}, &(double){expected}, 1, tolerance, __FILE__, __LINE__)
#define assert_vec3(got, expected, tolerance)                                                      \
    check_vec3(got, expected, tolerance, __FILE__, __LINE__)
#define assert_mat4(got, expected, tolerance)                                                      \
    check_mat4(got, expected, tolerance, __FILE__, __LINE__)

/// Passes for either of the two quaternions that make the expected rotation.
#define assert_rotation(got, expected, tolerance)                                                  \
    check_rotation(got, expected, tolerance, __FILE__, __LINE__)

static inline void check_contains(const char *text, const char *part, const char *file, int line) {
    if (text && strstr(text, part))
        return;
    print_error("\"%s\" lacks \"%s\"\n", text ? text : "(null)", part);
    _fail(file, line);
}

static inline void check_near(const void *got, const void *expected, size_t count, double tolerance,
                              const char *file, int line) {
    const double *a = got, *b = expected;
    for (size_t i = 0; i < count; i++) {
        if (fabs(a[i] - b[i]) <= tolerance)
            continue;
        print_error("number %zu is %.17g, not within %g of %.17g\n", i, a[i], tolerance, b[i]);
        _fail(file, line);
    }
}

static inline void check_vec3(scened_vec3 got, scened_vec3 expected, double tolerance,
                              const char *file, int line) {
    check_near(&got, &expected, 3, tolerance, file, line);
}

static inline void check_mat4(scened_mat4 got, scened_mat4 expected, double tolerance,
                              const char *file, int line) {
    check_near(got.m, expected.m, 16, tolerance, file, line);
}

static inline void check_rotation(scened_quat got, scened_quat expected, double tolerance,
                                  const char *file, int line) {
    got = quat_scale(got, quat_dot(got, expected) < 0 ? -1 : 1);
    check_near(&got, &expected, 4, tolerance, file, line);
}

/// `count` copies of `part` between a prefix and a suffix. The caller frees it.
static inline char *repeated(const char *prefix, const char *part, size_t count,
                             const char *suffix) {
    char *text = malloc(strlen(prefix) + strlen(part) * count + strlen(suffix) + 1);
    char *at = stpcpy(text, prefix);
    while (count--)
        at = stpcpy(at, part);
    stpcpy(at, suffix);
    return text;
}

/// `depth` lists, each inside the last. The caller frees it.
static inline char *nested_lists(size_t depth) {
    char *text = repeated("", "[]", depth, "");
    memset(text, '[', depth);
    memset(text + depth, ']', depth);
    return text;
}

#endif
