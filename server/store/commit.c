#include "server/store/commit.h"

#include "protocol/json_read.h"
#include "server/scene/behaviors.h"
#include "server/scene/scene.h"

#include <stdlib.h>

// ---- Commits ------------------------------------------------------------------------------------

/// Starts a scene's share. NULL if memory ran out.
static scene_change *commit_add_scene(commit *self, const char *name, scene_fate fate) {
    size_t name_at = self->texts.size;
    buffer_append(&self->texts, name, strlen(name) + 1);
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

/// Gives the share that was started last these nodes, or all if it is SCENE_WHOLE.
static bool commit_add_nodes(commit *self, scened_scene *scene, const unsaved_nodes *changed) {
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

// ---- Hearing of changes -------------------------------------------------------------------------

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
        .revision_floor = scene->revision_floor,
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

static void on_write(void *owner, scened_id node, field_set written) {
    kept_scene *self = owner;
    unsaved *pending = &self->pending;
    bool is_by_callback = self->scene->is_calling;
    // A patch holds the revision too.
    if (!(written & ~(TRANSFORM_FIELDS | FIELD_BIT(FIELD_REVISION)))) {
        bool can_wait = is_by_callback && !scene_is_in_batch(self->scene);
        id_set_add(can_wait ? &pending->moved : &pending->nodes.patched, node);
        return;
    }
    if (written & FIELD_BIT(CHANGE_STATE))
        id_set_add(&pending->with_state, node);
    if (written == FIELD_BIT(CHANGE_STATE))
        return;
    pending->has_callback_edits |= is_by_callback || written & FIELD_BIT(CHANGE_STATE);
    if (written == FIELD_BIT(FIELD_PROPS)) {
        id_set_add(&pending->nodes.patched, node);
        id_set_add(&pending->nodes.with_props, node);
    } else {
        id_set_add(&pending->nodes.edited, node);
    }
}

void kept_scene_watch(kept_scene *self) {
    const field_set never_stored =
        FIELD_BIT(CHANGE_TELEPORT) | FIELD_BIT(FIELD_ERRORS) | FIELD_BIT(FIELD_IS_PROCESSED);
    self->reader = (change_reader){.self = self, .fields = ~never_stored, .on_write = on_write};
    scene_add_reader(self->scene, &self->reader);
    self->scene->id_limit = row_now(self, SCOPE_EDITS).next_id;
    self->pending.with_state.failed = self->is_new; // Any of its behaviors may have a state.
}

static void unsaved_nodes_free(unsaved_nodes *self) {
    id_set_free(&self->edited);
    id_set_free(&self->patched);
    id_set_free(&self->with_props);
}

void kept_scene_drop(kept_scene *self) {
    if (self->scene) {
        scene_remove_reader(self->scene, &self->reader);
        self->scene->id_limit = JSON_ID_LIMIT;
    }
    self->scene = NULL;
    unsaved_nodes_free(&self->pending.nodes);
    id_set_free(&self->pending.moved);
    id_set_free(&self->pending.with_state);
    buffer_free(&self->pending.heap);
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
        now.admits_guests != then->admits_guests || now.revision_floor != then->revision_floor)
        return true;
    return scope != SCOPE_EDITS && (now.tick != then->tick || has_ids(&pending->moved) ||
                                    has_ids(&pending->with_state) || self->scene->heap.has_news);
}

// ---- Putting them in a commit -------------------------------------------------------------------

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

/// Has behaviors save what may have changed, and then logs the changes to the scene's heap: all of
/// them, or a slice. False if memory ran out, in which case nothing is forgotten.
static bool collect_state(kept_scene *self, bool is_slice) {
    scened_scene *scene = self->scene;
    unsaved *pending = &self->pending;
    id_set due = pending->with_state;
    pending->with_state = (id_set){0};
    pending->has_callback_edits = true;
    bool is_done = true;
    ID_EACH (id, &due, NULL)
        is_done &= behaviors_save_state(scene, id);
    // Memory ran out for the set, so any node may be missing from it.
    for (scened_id id = 0; due.failed && (id = next_node_id(&scene->nodes, id));)
        is_done &= behaviors_save_state(scene, id);
    id_set_free(&due);
    if (scene->heap.self)
        is_done &= scene->heap.save(scene->heap.self, &pending->heap, is_slice);
    pending->with_state.failed |= !is_done;
    return is_done;
}

bool kept_scene_gather(kept_scene *self, commit_scope scope) {
    if (!self->scene || !self->scene->heap.self || !needs_state(self, scope) ||
        !kept_scene_has_news(self, scope))
        return true;
    // A failure will come again in the capture, which reports it.
    return !collect_state(self, true) || !self->scene->heap.has_news;
}

static bool take_state(kept_scene *self) {
    unsaved *pending = &self->pending;
    if (!collect_state(self, false))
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
        pour(&pending->moved, &pending->nodes.patched);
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
    assert(!self->is_in_commit);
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
    assert(self->taken.key == 0 || self->taken.stamp == self->stored.stamp);
    self->stored = self->taken;
    if (self->scene)
        self->scene->id_limit = self->stored.next_id;
    return self->stored.key == 0;
}
