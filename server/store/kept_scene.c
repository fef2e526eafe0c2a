#include "server/store/kept_scene.h"

#include "protocol/json_read.h"
#include "server/scene/heap_log.h"
#include "server/scene/saved_state.h"

#include <stdlib.h>

uint64_t reserve_ids(uint64_t next, uint64_t spare) {
    return next + spare < JSON_ID_LIMIT ? next + spare : JSON_ID_LIMIT;
}

static scene_row row_now(const kept_scene *self, commit_scope scope) {
    const scened_scene *scene = self->scene;
    uint64_t spare = scope == SCOPE_LAST ? 0 : (uint64_t)RESERVED_IDS + scene->options.max_nodes;
    return (scene_row){
        .key = self->stored.key,
        .stamp = self->stored.stamp,
        .tick = scene->tick,
        .next_id = reserve_ids(scene->next_id, spare),
        .camera = scene->camera,
        .paused = scene->paused,
        .admits_guests = scene->admits_guests,
    };
}

kept_scene *kept_scene_create(const char *name, scened_scene *scene) {
    size_t size = strlen(name) + 1;
    kept_scene *self = calloc(1, sizeof *self + size);
    if (!self)
        return NULL;
    self->scene = scene;
    memcpy(self->name, name, size);
    return self;
}

void kept_scene_watch(kept_scene *self) {
    self->pending.scene = self->scene;
    self->pending.id_limit = row_now(self, SCOPE_EDITS).next_id;
    self->pending.stirred.failed = self->is_new; // Any of its behaviors may have a state.
    self->scene->nodes.unsaved = &self->pending;
}

void kept_scene_drop(kept_scene *self) {
    if (self->scene)
        self->scene->nodes.unsaved = NULL;
    self->scene = NULL;
    unsaved_free(&self->pending);
}

void kept_scene_destroy(kept_scene *self) {
    kept_scene_drop(self);
    buffer_free(&self->heap);
    free(self);
}

static bool has_ids(const id_set *set) {
    return set->count > 0 || set->failed;
}

bool kept_scene_has_news(const kept_scene *self, commit_scope scope) {
    const unsaved *pending = &self->pending;
    if (!self->scene || self->is_new || has_ids(&pending->nodes.edited) ||
        has_ids(&pending->nodes.patched) || pending->has_callback_edits || self->heap.size > 0)
        return true;
    const scene_row now = row_now(self, scope), *then = &self->stored;
    if (now.paused != then->paused || now.camera != then->camera || now.next_id != then->next_id ||
        now.admits_guests != then->admits_guests)
        return true;
    return scope != SCOPE_EDITS && (now.tick != then->tick || has_ids(&pending->drifted) ||
                                    has_ids(&pending->stirred) || self->scene->heap.has_news);
}

static void pour(id_set *from, id_set *into) {
    if (has_ids(into)) {
        id_set_add_all(into, from, NULL);
        into->failed |= from->failed;
        id_set_free(from);
    } else {
        id_set_free(into);
        *into = *from;
    }
    *from = (id_set){0};
}

static void pour_nodes(unsaved_nodes *from, unsaved_nodes *into) {
    pour(&from->edited, &into->edited);
    pour(&from->patched, &into->patched);
    pour(&from->with_props, &into->with_props);
}

/// A behavior's state may tell of the nodes that it has added or edited, so the two go together.
static bool needs_state(const kept_scene *self, commit_scope scope) {
    return scope != SCOPE_EDITS || self->pending.has_callback_edits || self->is_new;
}

bool kept_scene_gather(kept_scene *self, commit_scope scope) {
    if (!self->scene || !self->scene->heap.self || !needs_state(self, scope) ||
        !kept_scene_has_news(self, scope))
        return true;
    // A failure will come again in the capture, which reports it.
    return !saved_state_collect(self->scene, &self->pending, true) || !self->scene->heap.has_news;
}

static bool take_state(kept_scene *self) {
    unsaved *pending = &self->pending;
    if (!saved_state_collect(self->scene, pending, false))
        return false;
    if (self->heap.size == 0) {
        buffer_free(&self->heap);
        self->heap = pending->heap;
    } else {
        buffer_append(&self->heap, pending->heap.data, pending->heap.size);
        if (self->heap.failed)
            return self->heap.failed = false;
        buffer_free(&pending->heap);
    }
    pending->heap = (buffer){0};
    pending->has_callback_edits = false;
    return true;
}

static bool capture_nodes(kept_scene *self, commit *changes, commit_scope scope) {
    unsaved *pending = &self->pending;
    if (needs_state(self, scope) && !take_state(self))
        return false;
    if (scope != SCOPE_EDITS)
        pour(&pending->drifted, &pending->nodes.patched);
    unsaved_nodes *taken = &self->nodes;
    pour_nodes(&pending->nodes, taken);

    // A set that ran out of memory may have missed any node.
    bool is_whole =
        self->is_new || taken->edited.failed || taken->patched.failed || taken->with_props.failed;
    self->stored.stamp += is_whole || taken->edited.count || taken->patched.count;
    scene_change *share =
        commit_add_scene(changes, self->name, is_whole ? SCENE_WHOLE : SCENE_CHANGED);
    if (!share)
        return false;
    share->row = self->taken = row_now(self, scope);
    share->heap = self->heap;
    return commit_add_nodes(changes, self->scene, taken);
}

bool kept_scene_capture(kept_scene *self, commit *changes, commit_scope scope) {
    if (!kept_scene_has_news(self, scope))
        return true;
    self->is_in_commit = true;
    if (self->scene)
        return capture_nodes(self, changes, scope);
    self->taken = (scene_row){0};
    scene_change *share = commit_add_scene(changes, self->name, SCENE_DROPPED);
    if (share)
        share->row.key = self->stored.key;
    return share;
}

bool kept_scene_settle(kept_scene *self, bool has_succeeded) {
    if (!self->is_in_commit)
        return false;
    self->is_in_commit = false;
    if (!has_succeeded) {
        pour_nodes(&self->nodes, &self->pending.nodes);
        if (self->heap.size > self->compact_heap_at) {
            heap_log_compact(&self->heap);
            self->compact_heap_at = 2 * self->heap.size;
        }
        return false;
    }
    buffer_free(&self->heap);
    self->compact_heap_at = 0;
    unsaved_nodes_free(&self->nodes);
    self->is_new = false;
    self->stored = self->taken;
    self->pending.id_limit = self->stored.next_id;
    return self->stored.key == 0;
}
