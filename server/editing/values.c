#include "server/editing/values.h"

#include "protocol/json_write.h"
#include "server/scene/transform.h"

#include <stdlib.h>

/// The part that holds an aspect, or PART_KINDS.
static part_kind part_for(aspect what) {
    if (what & ASPECT_TRANSFORM)
        return PART_MATRIX;
    switch (what) {
    case ASPECT_NAME:
        return PART_NAME;
    case ASPECT_TYPE:
        return PART_TYPE;
    case ASPECT_GROUPS:
        return PART_GROUPS;
    case ASPECT_BOUNDS:
        return PART_BOUNDS;
    case ASPECT_OWNER:
        return PART_OWNER;
    case ASPECT_AUDIENCE:
        return PART_AUDIENCE;
    case ASPECT_PROPS:
        return PART_PROPS;
    case ASPECT_BEHAVIORS:
        return PART_BEHAVIORS;
    default:
        return PART_KINDS;
    }
}

// ---- Saving ------------------------------------------------------------------------------------

/// Keeps only the keys that are written, since the whole object may be far larger.
static scened_status save_props(old_value *old, scened_scene *scene, scened_id node, key_list keys,
                                size_t *size) {
    buffer patch = {0};
    buffer_append_char(&patch, '{');
    for (size_t i = 0; i < keys.count; i++) {
        const char *json = NULL;
        scened_get_prop(scene, node, keys.items[i], &json);
        json_write_separator(&patch);
        json_write_string(&patch, keys.items[i]);
        buffer_append_char(&patch, ':');
        buffer_append_text(&patch, json ? json : "null");
    }
    buffer_append_char(&patch, '}');
    const char *text = buffer_text(&patch);
    old->part = text ? part_from_texts(&text, 1) : NULL;
    *size += patch.size;
    buffer_free(&patch);
    return old->part ? SCENED_OK : FAIL_MEMORY(&scene->error);
}

static old_place place_of(const node_storage *nodes, slot node) {
    return (old_place){
        .parent = nodes->ids[nodes->links[node].parent],
        .after = nodes->ids[sibling_before(nodes, node)],
        .before = nodes->ids[nodes->links[node].next],
        .order = nodes->records[node].order,
    };
}

scened_status value_save(old_value *old, scened_scene *scene, slot node, aspect what, key_list keys,
                         size_t *size) {
    const node_storage *nodes = &scene->nodes;
    *old = (old_value){0};
    if (what == ASPECT_PROPS)
        return save_props(old, scene, nodes->ids[node], keys, size);
    if (part_for(what) != PART_KINDS)
        old->part = part_keep(part_of(nodes, node, part_for(what)), size);
    if (what & ASPECT_TRANSFORM) {
        old->local = nodes->locals[node];
        if (has_flag(nodes, node, NODE_DETAIL))
            old->detail = nodes->details[node];
    } else if (what & (ASPECT_VISIBLE | ASPECT_LAYER | ASPECT_PROCESS_MODE | ASPECT_OWNER_MOVES)) {
        return scened_get_info(scene, nodes->ids[node], &old->info);
    } else if (what & (ASPECT_PLACE | ASPECT_REMOVAL)) {
        old->place = place_of(nodes, node);
        if (what == ASPECT_REMOVAL && !(old->place.removed = remains_capture(scene, node, size)))
            return FAIL_MEMORY(&scene->error);
    } else if (what == ASPECT_CAMERA) {
        old->camera = scene->camera;
    }
    return SCENED_OK;
}

void value_free(old_value *old, scened_scene *scene, aspect what) {
    structure_release_part(scene, part_for(what), old->part);
    if (what == ASPECT_REMOVAL)
        remains_free(old->place.removed, scene);
}

// ---- Restoring ---------------------------------------------------------------------------------

static scened_status restore_part(scened_scene *scene, slot node, part_kind kind, part *value) {
    if (value)
        value->holders++;
    return structure_replace_part(scene, node, kind, value);
}

static scened_status restore_transform(const old_value *old, scened_scene *scene, slot node,
                                       aspect what) {
    node_storage *nodes = &scene->nodes;
    // A matrix holds the scale too, so the two always go together.
    if (what & ASPECT_SCALE)
        TRY(restore_part(scene, node, PART_MATRIX, old->part));
    TRY(transform_begin(scene, node));
    local_transform *local = &nodes->locals[node];
    if (what & ASPECT_POSITION)
        memcpy(local->position, old->local.position, sizeof local->position);
    if (what & ASPECT_SCALE)
        memcpy(local->scale, old->local.scale, sizeof local->scale);
    if (what & ASPECT_ROTATION) {
        memcpy(local->rotation, old->local.rotation, sizeof local->rotation);
        nodes->details[node] = old->detail;
        put_flags(nodes, node, NODE_DETAIL, old->local.flags);
    }
    return SCENED_OK;
}

static bool is_named(key_list names, const attachment *entry) {
    for (size_t i = 0; i < names.count; i++)
        if (strcmp(names.items[i], entry->running->type->name) == 0)
            return true;
    return false;
}

static bool holds_instance(const part *list, const instance *running) {
    for (size_t i = 0; i < part_count(list); i++)
        if (attachment_at(list, i)->running == running)
            return true;
    return false;
}

static void insert_attachment(part *list, size_t position, const attachment *entry) {
    attachment *items = (void *)list->data;
    position = position < list->count ? position : list->count;
    memmove(items + position + 1, items + position, (list->count++ - position) * sizeof *items);
    items[position] = *entry;
    entry->running->holders++;
    entry->given->holders++;
}

/// The named behaviors come back as the very instances that they were, with their state and order.
static scened_status restore_behaviors(const part *old, scened_scene *scene, slot node,
                                       key_list names) {
    const part *now = part_of(&scene->nodes, node, PART_BEHAVIORS);
    size_t most = part_count(now) + part_count(old);
    TRY(lifecycle_reserve(scene, most));
    part *list = part_create(NULL, most * sizeof(attachment), 0);
    if (!list)
        return FAIL_MEMORY(&scene->error);
    for (size_t i = 0; i < part_count(now); i++) {
        const attachment *entry = attachment_at(now, i);
        if (!is_named(names, entry))
            insert_attachment(list, i, entry);
        else if (!holds_instance(old, entry->running))
            lifecycle_note_instance(scene, entry->running, true);
    }
    for (size_t i = 0; i < part_count(old); i++)
        if (is_named(names, attachment_at(old, i)))
            insert_attachment(list, i, attachment_at(old, i));
    if (list->count == 0) {
        free(list);
        list = NULL;
    }
    TRY(structure_replace_part(scene, node, PART_BEHAVIORS, list));
    lifecycle_note_node(scene, node, false);
    remains_hasten_state(scene, node);
    return SCENED_OK;
}

static slot child_called(const scened_scene *scene, slot parent, scened_id id) {
    slot node = readable_slot(scene, id);
    return node && scene->nodes.links[node].parent == parent ? node : NO_SLOT;
}

/// The child of `parent` to follow. It is never `moving`, which may be one of them.
static slot find_place(const scened_scene *scene, const old_place *old, slot parent, slot moving) {
    const node_storage *nodes = &scene->nodes;
    slot after = child_called(scene, parent, old->after);
    if (after || !old->after)
        return after;
    slot before = child_called(scene, parent, old->before);
    if (before)
        after = sibling_before(nodes, before);
    else
        for (after = last_child(nodes, parent); after && nodes->records[after].order > old->order;)
            after = sibling_before(nodes, after);
    return after && after == moving ? sibling_before(nodes, after) : after;
}

static scened_status restore_place(const old_place *old, scened_scene *scene, slot node) {
    slot parent = readable_slot(scene, old->parent), after = find_place(scene, old, parent, node);
    return old->removed ? remains_revive(old->removed, scene, parent, after)
                        : tree_move_after(scene, node, parent, after);
}

/// The old camera may be a removed node, which a further undo will bring back.
static scened_status restore_camera(scened_scene *scene, scened_id camera) {
    TRY(scened_set_camera(scene, SCENED_NO_NODE));
    scene->camera = camera;
    return SCENED_OK;
}

scened_status value_restore(const old_value *old, scened_scene *scene, scened_id node, aspect what,
                            key_list keys) {
    slot at = readable_slot(scene, node);
    if (what & ASPECT_TRANSFORM)
        return restore_transform(old, scene, at, what);
    switch (what) {
    case ASPECT_VISIBLE:
        return scened_set_visible(scene, node, old->info.visible);
    case ASPECT_LAYER:
        return scened_set_layer(scene, node, old->info.layer);
    case ASPECT_PROCESS_MODE:
        return scened_set_process_mode(scene, node, old->info.process_mode);
    case ASPECT_OWNER_MOVES:
        return scened_set_owner_moves(scene, node, old->info.owner_moves);
    case ASPECT_PROPS:
        return scened_merge_props(scene, node, part_text(old->part, 0));
    case ASPECT_BEHAVIORS:
        return restore_behaviors(old->part, scene, at, keys);
    case ASPECT_PLACE:
    case ASPECT_REMOVAL:
        return restore_place(&old->place, scene, at);
    case ASPECT_CAMERA:
        return restore_camera(scene, old->camera);
    case ASPECT_CREATION:
        return scened_remove(scene, node);
    default:
        return restore_part(scene, at, part_for(what), old->part);
    }
}
