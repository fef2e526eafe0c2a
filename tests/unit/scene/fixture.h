// A fresh scene for each test, and short ways to build it and to read it.
#ifndef TESTS_UNIT_SCENE_FIXTURE_H
#define TESTS_UNIT_SCENE_FIXTURE_H

#include "protocol/support/buffer.h"
#include "tests/unit/support/check.h"

#include <scened/behavior.h>

#include <stdio.h>

#define ROOT SCENED_ROOT
#define STALE ((scened_id)987654321)
#define SCENE_TEST(test) cmocka_unit_test_setup_teardown(test, open_scene, close_scene)

static scened_scene *scene;
static buffer logged; ///< What the scene has logged.

static inline void keep_log(void *lines, scened_log_level level, const char *message) {
    buffer_append_text(lines, message);
    buffer_append_char(lines, '\n');
}

static inline int close_scene(void **state) {
    if (scene)
        scened_scene_destroy(scene);
    scene = NULL;
    buffer_free(&logged);
    return 0;
}

static inline void reopen_scene(scened_scene_options options) {
    close_scene(NULL);
    options.log = keep_log;
    options.log_data = &logged;
    scene = scened_scene_create(&options);
    assert_non_null(scene);
}

static inline int open_scene(void **state) {
    reopen_scene(scened_default_scene_options());
    return 0;
}

/// Checks that a call fails, and that the scene's error has the same code and names `cause`.
#define assert_refused(call, expected, cause)                                                      \
    do {                                                                                           \
        assert_status(call, expected);                                                             \
        assert_status(scened_scene_error(scene)->code, expected);                                  \
        assert_contains(scened_scene_error(scene)->message, cause);                                \
    } while (0)

#define assert_invalid(call) assert_refused(call, SCENED_INVALID_ARGUMENT, "")

#define READER(type, name)                                                                         \
    static inline type name##_of(scened_id node) {                                                 \
        type value;                                                                                \
        assert_ok(scened_get_##name(scene, node, &value));                                         \
        return value;                                                                              \
    }

READER(scened_node_info, info)
READER(const char *, path)
READER(const char *, props)
READER(scened_box, bounds)
READER(scened_box, world_bounds)
READER(scened_vec3, position)
READER(scened_vec3, euler)
READER(scened_vec3, scale)
READER(scened_vec3, world_position)
READER(scened_quat, rotation)
READER(scened_quat, world_rotation)
READER(scened_mat4, matrix)
READER(scened_mat4, world_matrix)

static inline scened_id add(scened_id parent, const char *name) {
    scened_id node;
    assert_ok(scened_add(scene, parent, name, &node));
    return node;
}

static inline scened_id duplicate(scened_id node, scened_id parent) {
    scened_id copy;
    assert_ok(scened_duplicate(scene, node, parent, &copy));
    return copy;
}

static inline scened_status move_under(scened_id node, scened_id parent) {
    return scened_reparent(scene, node, parent, SCENED_LAST, SCENED_KEEP_LOCAL);
}

static inline scened_id at_path(const char *path) {
    scened_id node;
    assert_ok(scened_find_path(scene, path, &node));
    return node;
}

static inline void end_frame(void) {
    assert_ok(scened_end_frame(scene));
}

static inline void tick(void) {
    assert_ok(scened_physics_tick(scene, 0.25));
}

/// The node with a one-letter name that build() made: NODE(a).
static scened_id lettered[128];
#define NODE(letter) lettered[(int)#letter[0]]

/// Adds nodes from an outline such as "a(bc)d", in which b and c are the children of a.
static inline void build(scened_id parent, const char *outline) {
    for (const char *at = outline; *at; at++) {
        if (*at == '(')
            parent = lettered[(int)at[-1]];
        else if (*at == ')')
            parent = scened_parent(scene, parent);
        else
            lettered[(int)*at] = add(parent, (char[]){*at, '\0'});
    }
}

static inline char *write_outline(char *at, scened_id parent) {
    for (scened_id n = scened_first_child(scene, parent); n; n = scened_next_sibling(scene, n)) {
        assert_int_equal(scened_parent(scene, n), parent);
        at = stpcpy(at, info_of(n).name);
        if (info_of(n).child_count)
            at = stpcpy(write_outline(stpcpy(at, "("), n), ")");
    }
    *at = '\0';
    return at;
}

/// The reverse of build().
static inline const char *outline_of(scened_id parent) {
    static char text[1024];
    write_outline(text, parent);
    return text;
}

#define assert_tree(expected) assert_string_equal(outline_of(ROOT), expected)

static inline const char *names_of(const scened_id *ids, size_t count) {
    static char text[1024];
    char *at = strcpy(text, "");
    for (size_t i = 0; i < count; i++)
        at = stpcpy(at, ids[i] == ROOT ? "/" : info_of(ids[i]).name);
    return text;
}

static inline int compare_ids(const void *a, const void *b) {
    scened_id left = *(const scened_id *)a, right = *(const scened_id *)b;
    return (left > right) - (left < right);
}

/// Ends a frame, and gives the names of the living nodes that moved in it, oldest first.
static inline const char *moved_in_frame(void) {
    end_frame();
    size_t count, kept = 0;
    const scened_id *moved = scened_moved_nodes(scene, &count);
    scened_id sorted[64];
    assert_in_range(count, 0, COUNT_OF(sorted));
    for (size_t i = 0; i < count; i++)
        if (scened_exists(scene, moved[i]))
            sorted[kept++] = moved[i];
    qsort(sorted, kept, sizeof *sorted, compare_ids);
    return names_of(sorted, kept);
}

#endif
