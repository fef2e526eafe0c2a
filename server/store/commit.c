#include "server/store/commit.h"

#include "server/store/patches.h"

#include <stdlib.h>

static size_t keep_text(commit *self, const char *text) {
    size_t at = self->texts.size;
    buffer_append(&self->texts, text, strlen(text) + 1);
    return at;
}

scene_change *commit_add_scene(commit *self, const char *name, scene_fate fate) {
    size_t name_at = keep_text(self, name);
    if (self->texts.failed ||
        !ARRAY_PUSH(self->scenes, (scene_change){.fate = fate, .name_at = name_at}))
        return NULL;
    return &self->scenes.items[self->scenes.count - 1];
}

static slot living_slot(const node_storage *nodes, scened_id id) {
    slot node = slot_of(nodes, id);
    return has_flag(nodes, node, NODE_DYING) ? NO_SLOT : node;
}

static bool capture_all(commit *self, scened_scene *scene) {
    for (scened_id id = 0; (id = next_node_id(&scene->nodes, id));) {
        slot node = living_slot(&scene->nodes, id);
        if (node && !image_take_node(&self->rows, scene, node))
            return false;
    }
    return true;
}

static bool capture_some(commit *self, scened_scene *scene, const unsaved_nodes *changed) {
    const node_storage *nodes = &scene->nodes;
    ID_EACH (id, &changed->edited, NULL) {
        slot node = living_slot(nodes, id);
        if (!(node ? image_take_node(&self->rows, scene, node) : ARRAY_PUSH(self->removed, id)))
            return false;
    }
    ID_EACH (id, &changed->patched, NULL) {
        slot node = living_slot(nodes, id);
        if (node && !id_set_has(&changed->edited, id) &&
            !patch_write(&self->patches, nodes, node, id_set_has(&changed->with_props, id)) &&
            !image_take_node(&self->rows, scene, node))
            return false;
    }
    return !self->patches.failed;
}

bool commit_add_nodes(commit *self, scened_scene *scene, const unsaved_nodes *changed) {
    scene_change *share = &self->scenes.items[self->scenes.count - 1];
    self->rows.content = IMAGE_STATE;
    size_t removed = self->removed.count, rows = self->rows.nodes.count,
           patches = self->patches.size;
    bool is_captured =
        share->fate == SCENE_WHOLE ? capture_all(self, scene) : capture_some(self, scene, changed);
    share->removed_count = self->removed.count - removed;
    share->row_count = self->rows.nodes.count - rows;
    share->patch_bytes = self->patches.size - patches;
    return is_captured;
}

void commit_clear(commit *self) {
    image_free(&self->rows);
    free(self->scenes.items);
    free(self->removed.items);
    buffer_free(&self->texts);
    *self = (commit){.patches = {.data = self->patches.data, .capacity = self->patches.capacity}};
}

void commit_free(commit *self) {
    commit_clear(self);
    buffer_free(&self->patches);
}
