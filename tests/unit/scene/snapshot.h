// Everything that the public API shows of a scene, as text, to prove that a call changed nothing.
#ifndef TESTS_UNIT_SCENE_SNAPSHOT_H
#define TESTS_UNIT_SCENE_SNAPSHOT_H

#include "tests/unit/scene/fixture.h"

static inline void describe_numbers(FILE *out, scened_id node, const char *label,
                                    const void *numbers, size_t size) {
    fprintf(out, "%zu %s", (size_t)node, label);
    for (size_t i = 0; i < size / sizeof(double); i++)
        fprintf(out, " %.17g", ((const double *)numbers)[i] + 0.0);
    fputc('\n', out);
}

#define DESCRIBE(field)                                                                            \
    describe_numbers(out, node, #field, (__typeof__(field##_of(node))[]){field##_of(node)},        \
                     sizeof field##_of(node))

static inline void describe_node(FILE *out, scened_id node) {
    scened_node_info info = info_of(node);
    fprintf(out, "%zu \"%s\" type %s parent %zu children %zu depth %zu in %d visible %d %d ",
            (size_t)node, info.name, info.type, (size_t)info.parent, info.child_count, info.depth,
            info.in_scene, info.visible, info.is_visible);
    fprintf(out, "layer %d %d mode %d %d props %s", info.layer, info.effective_layer,
            info.process_mode, info.is_processed, props_of(node));
    fprintf(out, " owner %zu %d", (size_t)info.owner, info.owner_moves);
    size_t audience_size;
    const uint64_t *audience = scened_audience(scene, node, &audience_size);
    for (size_t i = 0; i < audience_size; i++)
        fprintf(out, " seen by %zu", (size_t)audience[i]);
    for (size_t i = 0; i < info.group_count; i++)
        fprintf(out, " group %s", scened_group_at(scene, node, i));
    for (size_t i = 0; i < info.behavior_count; i++) {
        const char *name = scened_behavior_at(scene, node, i);
        fprintf(out, " behavior %s %s %p", name, scened_behavior_parameters(scene, node, name),
                scened_behavior_state(scene, node, name));
    }
    const char *path = path_of(node);
    scened_id found = SCENED_NO_NODE;
    if (path) {
        fprintf(out, " path %s", path);
        scened_status status = scened_find_path(scene, path, &found);
        fprintf(out, " leads to %zu", status == SCENED_OK ? (size_t)found : 0);
    }
    fputc('\n', out);
    if (info.has_bounds)
        DESCRIBE(bounds);
    DESCRIBE(position);
    DESCRIBE(rotation);
    DESCRIBE(euler);
    DESCRIBE(scale);
    DESCRIBE(matrix);
    DESCRIBE(world_matrix);
}

/// Hand the result to assert_unchanged().
static inline char *snapshot(void) {
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    fprintf(out, "%zu nodes, camera %zu\n", scened_node_count(scene), (size_t)scened_camera(scene));
    scened_id_list tops = {0};
    assert_ok(scened_find_all(scene, &(scened_query){.detached = true}, &tops));
    for (size_t i = 0; i <= tops.count; i++) {
        scened_id top = i ? tops.ids[i - 1] : ROOT;
        for (scened_id node = top; node; node = scened_next(scene, top, node))
            describe_node(out, node);
    }
    scened_id_list_free(&tops);
    fclose(out);
    return text;
}

/// Compares the scene with a snapshot, and frees that.
#define assert_unchanged(before) check_unchanged(before, __FILE__, __LINE__)

static inline void check_unchanged(char *before, const char *file, int line) {
    char *after = snapshot();
    size_t at = 0, start = 0;
    for (; before[at] && before[at] == after[at]; at++)
        start = before[at] == '\n' ? at + 1 : start;
    bool same = before[at] == after[at];
    if (!same)
        print_error("was: %.*s\nnow: %.*s\n", (int)strcspn(before + start, "\n"), before + start,
                    (int)strcspn(after + start, "\n"), after + start);
    free(before);
    free(after);
    if (!same)
        _fail(file, line);
}

#endif
