#include "server/scene/state.h"

#include "server/scene/inherit.h"
#include "server/scene/notices.h"
#include "server/scene/structure.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistr.h>

scened_scene_options scened_default_scene_options(void) {
    return (scened_scene_options){
        .max_nodes = 4000000,
        .max_depth = 1024,
        .max_name = 1024,
        .max_props = 1 << 20,
        .use_simd = true,
    };
}

scened_scene *scene_create_bare(const scened_scene_options *options) {
    scened_scene *scene = calloc(1, sizeof *scene);
    if (!scene)
        return NULL;
    scene->options = options ? *options : scened_default_scene_options();
    scene->next_id = SCENED_ROOT;
    scene->last_turn.about_x.w = 1;
    slot root;
    if (!storage_init(&scene->nodes) || !names_init(&scene->names) ||
        structure_create(scene, &root) != SCENED_OK) {
        scened_scene_destroy(scene);
        return NULL;
    }
    inherit_refresh(&scene->nodes, root);
    scene->nodes_in_scene = 1;
    return scene;
}

void scened_scene_destroy(scened_scene *scene) {
    if (!scene)
        return;
    while (scene->journal.depth)
        journal_rollback(scene);
    for (slot node = 0; node < scene->nodes.slot_count; node++)
        structure_free_side(scene, node);
    lifecycle_free(scene);
    passes_free(scene);
    registry_free(scene);
    if (scene->simulation.destroy)
        scene->simulation.destroy(scene->simulation.self);
    names_free(&scene->names);
    storage_free(&scene->nodes);
    free(scene->journal.steps.items);
    free(scene->dying.items);
    free(scene->destroyed.items);
    free(scene->moved.items);
    free(scene->moved_just_now.items);
    id_set_free(&scene->moved_earlier);
    id_set_free(&scene->batched);
    free(scene->pose_slots.items);
    notices_free(scene);
    buffer_free(&scene->path);
    free(scene);
}

const scened_error *scened_scene_error(const scened_scene *scene) {
    return &scene->error;
}

size_t scened_node_count(const scened_scene *scene) {
    return scene->nodes_in_scene;
}

void scene_log(const scened_scene *scene, scened_log_level level, const char *format, ...) {
    if (!scene->options.log)
        return;
    char line[sizeof scene->error.message];
    FORMAT_ARGUMENTS(line, format);
    scene->options.log(scene->options.log_data, level, line);
}

scened_status scene_check_at_rest(scened_scene *scene) {
    if (scene->is_calling || scene->journal.depth)
        return FAIL(&scene->error, SCENED_CONFLICT, "time cannot move %s",
                    scene->is_calling ? "from a callback" : "inside a batch");
    return SCENED_OK;
}

scened_status scene_check_utf8(scened_scene *scene, const char *what, const char *text) {
    if (!text || u8_check((const uint8_t *)text, strlen(text)))
        return FAIL(&scene->error, SCENED_INVALID_ARGUMENT, "the %s is %s", what,
                    text ? "not valid UTF-8" : "NULL");
    return SCENED_OK;
}

scened_status scene_check_text(scened_scene *scene, const char *what, const char *text) {
    TRY(scene_check_utf8(scene, what, text));
    size_t size = strlen(text);
    if (size > scene->options.max_name)
        return FAIL(&scene->error, SCENED_LIMIT, "the %s is %zu bytes, and --max-name is %" PRIu32,
                    what, size, scene->options.max_name);
    return SCENED_OK;
}

void scene_explain_missing(scened_scene *scene, scened_id id) {
    scened_fail(&scene->error, SCENED_NOT_FOUND, "node %" PRIu64 " %s", id,
                id && id < scene->next_id ? "was removed" : "does not exist");
}
