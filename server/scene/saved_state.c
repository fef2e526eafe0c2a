#include "server/scene/saved_state.h"

#include "protocol/json_read.h"
#include "server/scene/state.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

void saved_state_release(part *saved) {
    if (saved && --saved->holders == 0)
        free(saved);
}

static scened_status keep(scened_scene *scene, instance *running, const char *json) {
    part *text = instance_obtain_extras(running) ? part_from_texts(&json, 1) : NULL;
    if (!text)
        return FAIL_MEMORY(&scene->error);
    saved_state_release(running->extras->saved);
    running->extras->saved = text;
    return SCENED_OK;
}

scened_status saved_state_put(scened_scene *scene, instance *running, const char *json) {
    running->awaits_restore = true;
    return keep(scene, running, json);
}

static void warn(const scened_scene *scene, const instance *running, const char *what) {
    scene_log(scene, SCENED_LOG_WARN,
              "the state of behavior \"%.100s\" on node %" PRIu64 " was not %s: %s",
              running->type->name, running->id, what, scene->error.message);
}

void scened_mark_unsaved(const scened_context *self) {
    unsaved *pending = self->scene->nodes.unsaved;
    if (pending)
        id_set_add(&pending->stirred, self->node);
}

void saved_state_enter(scened_scene *scene, instance *running) {
    scened_context self = context_for(scene, running);
    if (!running->awaits_restore) {
        scened_mark_unsaved(&self); // It may have changed just before undo took the node away.
        return;
    }
    if (!running->type->callbacks.on_restore)
        return;
    cJSON *saved;
    if (json_parse_value(part_text(instance_saved(running), 0), &saved, &scene->error)) {
        warn(scene, running, "restored");
        return;
    }
    running->awaits_restore = false;
    running->type->callbacks.on_restore(&self, (const scened_json *)saved);
    cJSON_Delete(saved);
}

/// False if memory ran out.
static bool collect_instance(scened_scene *scene, unsaved *pending, instance *running) {
    scened_context self = context_for(scene, running);
    const char *json = running->type->callbacks.on_save(&self);
    const part *before = instance_saved(running);
    if (!json || (before && strcmp(json, part_text(before, 0)) == 0))
        return true;
    // Text that is not JSON would make the whole row unreadable.
    cJSON *parsed;
    errno = 0;
    if (json_parse_value(json, &parsed, &scene->error) != SCENED_OK) {
        if (errno == ENOMEM)
            return false;
        warn(scene, running, "saved");
        return true;
    }
    cJSON_Delete(parsed);
    id_set_add(&pending->nodes.edited, running->id);
    return keep(scene, running, json) == SCENED_OK;
}

static bool collect_node(scened_scene *scene, unsaved *pending, scened_id id) {
    const part *list = part_of(&scene->nodes, slot_of(&scene->nodes, id), PART_BEHAVIORS);
    bool is_done = true;
    for (size_t i = 0; i < part_count(list); i++) {
        instance *running = attachment_at(list, i)->running;
        if (running->type->callbacks.on_save && !running->awaits_restore)
            is_done &= collect_instance(scene, pending, running);
    }
    return is_done;
}

bool saved_state_collect(scened_scene *scene, unsaved *pending, bool is_slice) {
    id_set stirred = pending->stirred;
    pending->stirred = (id_set){0};
    pending->has_callback_edits = true;
    bool is_done = true;
    ID_EACH (id, &stirred, NULL)
        is_done &= collect_node(scene, pending, id);
    // Memory ran out for the set, so any node may be missing from it.
    for (scened_id id = 0; stirred.failed && (id = id_map_next(&scene->nodes.slots_by_id, id + 1));)
        is_done &= collect_node(scene, pending, id);
    id_set_free(&stirred);
    if (scene->heap.self)
        is_done &= scene->heap.save(scene->heap.self, &pending->heap, is_slice);
    pending->stirred.failed |= !is_done;
    return is_done;
}
