#include "server/stream/view.h"

#define SETS_OF(self)                                                                              \
    {                                                                                              \
        &(self)->known, &(self)->unsure, &(self)->edited, &(self)->moved, &(self)->teleported,     \
            &(self)->linked, &(self)->off_baseline, &(self)->rough_writes.nodes,                   \
            &(self)->rough_moves.nodes                                                             \
    }

static const field_set local_fields = FIELD_BIT(FIELD_POSITION) | FIELD_BIT(FIELD_ROTATION) |
                                      FIELD_BIT(FIELD_EULER) | FIELD_BIT(FIELD_SCALE) |
                                      FIELD_BIT(FIELD_MATRIX);
static const field_set world_fields = FIELD_BIT(FIELD_WORLD) | FIELD_BIT(FIELD_WORLD_BOUNDS);

bool view_copy(view *copy, const view *original) {
    *copy = *original;
    id_set *sets[] = SETS_OF(copy);
    const id_set *originals[] = SETS_OF(original);
    for (size_t i = 0; i < COUNT_OF(sets); i++) {
        *sets[i] = (id_set){0};
        id_set_add_all(sets[i], originals[i], NULL);
    }
    copy->edited_fields = (id_map){0};
    return filter_copy(&copy->filter, &original->filter) &&
           id_map_copy(&copy->edited_fields, &original->edited_fields) && !view_has_failed(copy);
}

void view_free(view *self) {
    id_set *sets[] = SETS_OF(self);
    for (size_t i = 0; i < COUNT_OF(sets); i++)
        id_set_free(sets[i]);
    id_map_free(&self->edited_fields);
    filter_free(&self->filter);
}

bool view_wants_written(const view *self) {
    return self->filter.options->is_local || self->filter.options->fields & local_fields;
}

static void note_edit(view *self, scened_id id, field_set fields) {
    fields &= self->filter.options->fields | ORDER_BIT;
    if (!fields)
        return;
    id_set_add(&self->edited, id);
    self->edited.failed |=
        !id_map_set(&self->edited_fields, id, id_map_get(&self->edited_fields, id) | fields);
}

static void note_edits(view *self, const id_set *nodes, field_set fields) {
    if (self->filter.options->fields & fields)
        ID_EACH (id, nodes, &self->known)
            note_edit(self, id, fields);
}

/// A node that came and went unseen leaves no trace, or a stalled view would grow without end.
static void note_gone(view *self, const id_set *gone) {
    ID_EACH (id, gone, &self->unsure)
        id_set_remove(&self->unsure, id);
    id_set_add_all(&self->unsure, gone, &self->known);
    id_set_trim(&self->unsure);
}

static void absorb_sets(view *self, const node_storage *nodes, const digest *news) {
    const stream_options *options = self->filter.options;
    if (news->gone.count)
        note_gone(self, &news->gone);
    filter_absorb(&self->filter, nodes, news, &self->known, &self->unsure);

    id_set_add_all(&self->moved, options->is_local ? &news->written : &news->moved, &self->known);
    id_set_add_all(&self->teleported, &news->teleported, &self->known);
    if (self->lap.is_running)
        id_set_add_all(&self->linked, &news->linked, &self->known);
}

void view_absorb(view *self, const node_storage *nodes, const digest *news) {
    absorb_sets(self, nodes, news);
    ID_EACH (id, &news->edited, &self->known)
        note_edit(self, id, digest_edited_fields(nodes, id));
    note_edits(self, &news->revised, FIELD_BIT(FIELD_REVISION));
    note_edits(self, &news->written, local_fields);
    note_edits(self, &news->moved, world_fields);
    if (news->pause_changed)
        note_edits(self, &self->known, FIELD_BIT(FIELD_IS_PROCESSED));
}

static void note_roughly(const view *self, rough_edits *into, const id_set *nodes,
                         field_set fields) {
    fields &= self->filter.options->fields | ORDER_BIT;
    if (!fields || !nodes->count)
        return;
    id_set_add_all(&into->nodes, nodes, &self->known);
    into->fields |= fields;
}

void view_absorb_roughly(view *self, const node_storage *nodes, const digest *news) {
    filter_drop_index(&self->filter);
    absorb_sets(self, nodes, news);
    note_roughly(self, &self->rough_writes, &news->edited, digest_all_edited_fields(news));
    note_roughly(self, &self->rough_moves, &news->revised, FIELD_BIT(FIELD_REVISION));
    note_roughly(self, &self->rough_moves, &news->written, local_fields);
    note_roughly(self, &self->rough_moves, &news->moved, world_fields);
    if (news->pause_changed)
        note_roughly(self, &self->rough_moves, &self->known, FIELD_BIT(FIELD_IS_PROCESSED));
}

static void refine(view *self, rough_edits *rough) {
    const field_set place = FIELD_BIT(FIELD_PARENT) | ORDER_BIT;
    if (!rough->fields || rough->nodes.failed)
        return;
    ID_EACH (id, &rough->nodes, NULL)
        note_edit(self, id, id == SCENED_ROOT ? rough->fields & ~place : rough->fields);
    id_set_clear(&rough->nodes);
    rough->fields = 0;
}

void view_refine(view *self) {
    refine(self, &self->rough_writes);
    refine(self, &self->rough_moves);
}

void view_forget(view *self, scened_id id) {
    id_set *sets[] = SETS_OF(self);
    for (size_t i = 0; i < COUNT_OF(sets); i++)
        id_set_remove(sets[i], id);
    id_map_remove(&self->edited_fields, id);
}

void view_trim(view *self) {
    id_set *sets[] = SETS_OF(self);
    for (size_t i = 0; i < COUNT_OF(sets); i++)
        id_set_trim(sets[i]);
}

scened_id view_camera(const view *self, const scened_scene *scene) {
    return id_set_has(&self->known, scene->camera) ? scene->camera : SCENED_NO_NODE;
}

bool view_has_news(const view *self, const scened_scene *scene) {
    return self->moved.count || self->unsure.count || self->edited.count ||
           self->teleported.count || self->rough_writes.nodes.count ||
           self->rough_moves.nodes.count || self->is_awaited || self->filter.has_centre_moved ||
           self->paused != scene->paused || self->camera != view_camera(self, scene);
}

bool view_has_failed(const view *self) {
    const id_set *sets[] = SETS_OF(self);
    bool has_failed = false;
    for (size_t i = 0; i < COUNT_OF(sets); i++)
        has_failed |= sets[i]->failed;
    return has_failed;
}

bool view_equal(const view *a, const view *b) {
    return vec3_equal(a->filter.reach.centre, b->filter.reach.centre) &&
           a->filter.is_root_out == b->filter.is_root_out && id_set_equal(&a->known, &b->known);
}
