#include "server/store/commit.h"

#include "server/store/patches.h"

#include <stdlib.h>

static part *hold(const node_storage *nodes, slot node, part_kind kind) {
    part *value = part_of(nodes, node, kind);
    if (value)
        value->holders++;
    return value;
}

static void let_go(part *value) {
    if (value && --value->holders == 0)
        free(value);
}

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

static bool capture_row(commit *self, const node_storage *nodes, slot node) {
    const part *list = part_of(nodes, node, PART_BEHAVIORS);
    if (!ARRAY_RESERVE(self->rows, 1) || !ARRAY_RESERVE(self->behaviors, part_count(list)))
        return false;
    self->rows.items[self->rows.count++] = (node_row){
        .id = nodes->ids[node],
        .parent = nodes->ids[nodes->links[node].parent],
        .order = nodes->records[node].order,
        .revision = nodes->revisions[node],
        .flags = nodes->locals[node].flags,
        .behavior_count = (uint32_t)part_count(list),
        .name = hold(nodes, node, PART_NAME),
        .type = hold(nodes, node, PART_TYPE),
        .owner = hold(nodes, node, PART_OWNER),
        .audience = hold(nodes, node, PART_AUDIENCE),
        .groups = hold(nodes, node, PART_GROUPS),
        .bounds = hold(nodes, node, PART_BOUNDS),
        .props = hold(nodes, node, PART_PROPS),
    };
    for (size_t i = 0; i < part_count(list); i++) {
        const attachment *each = attachment_at(list, i);
        each->given->holders++;
        part *state = instance_saved(each->running);
        if (state)
            state->holders++;
        self->behaviors.items[self->behaviors.count++] =
            (behavior_row){keep_text(self, each->running->type->name), each->given,
                           each->running->is_ready, state};
    }
    pose_write(&self->poses, nodes, node);
    return !self->poses.failed && !self->texts.failed;
}

static slot living_slot(const node_storage *nodes, scened_id id) {
    slot node = slot_of(nodes, id);
    return has_flag(nodes, node, NODE_DYING) ? NO_SLOT : node;
}

static bool capture_all(commit *self, const node_storage *nodes) {
    for (scened_id id = 0; (id = id_map_next(&nodes->slots_by_id, id + 1));) {
        slot node = living_slot(nodes, id);
        if (node && !capture_row(self, nodes, node))
            return false;
    }
    return true;
}

static bool capture_some(commit *self, const node_storage *nodes, const unsaved_nodes *changed) {
    ID_EACH (id, &changed->edited, NULL) {
        slot node = living_slot(nodes, id);
        if (!(node ? capture_row(self, nodes, node) : ARRAY_PUSH(self->removed, id)))
            return false;
    }
    ID_EACH (id, &changed->patched, NULL) {
        slot node = living_slot(nodes, id);
        if (node && !id_set_has(&changed->edited, id) &&
            !patch_write(&self->patches, nodes, node, id_set_has(&changed->with_props, id)) &&
            !capture_row(self, nodes, node))
            return false;
    }
    return !self->patches.failed;
}

bool commit_add_nodes(commit *self, scened_scene *scene, const unsaved_nodes *changed) {
    scene_change *share = &self->scenes.items[self->scenes.count - 1];
    size_t removed = self->removed.count, rows = self->rows.count, patches = self->patches.size;
    bool is_captured = share->fate == SCENE_WHOLE ? capture_all(self, &scene->nodes)
                                                  : capture_some(self, &scene->nodes, changed);
    share->removed_count = self->removed.count - removed;
    share->row_count = self->rows.count - rows;
    share->patch_bytes = self->patches.size - patches;
    return is_captured;
}

void commit_clear(commit *self) {
    for (size_t i = 0; i < self->rows.count; i++) {
        const node_row *row = &self->rows.items[i];
        let_go(row->name);
        let_go(row->type);
        let_go(row->owner);
        let_go(row->audience);
        let_go(row->groups);
        let_go(row->bounds);
        let_go(row->props);
    }
    for (size_t i = 0; i < self->behaviors.count; i++) {
        parameters_release(self->behaviors.items[i].given);
        let_go(self->behaviors.items[i].state);
    }
    free(self->scenes.items);
    free(self->removed.items);
    free(self->rows.items);
    free(self->behaviors.items);
    buffer_free(&self->poses);
    buffer_free(&self->texts);
    *self = (commit){.patches = {.data = self->patches.data, .capacity = self->patches.capacity}};
}

void commit_free(commit *self) {
    commit_clear(self);
    buffer_free(&self->patches);
}
