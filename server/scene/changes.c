// Readers, and the change set.
//
// A write tells the readers at once. For the change set it only puts the node on a list, and what
// differs is worked out when the set is published: own fields from the bits that the writes have
// left, and inherited ones by comparing the node's flags with those of the last set.
#include "server/scene/internal.h"

// ---- Readers -----------------------------------------------------------------------------------

static void review_readers(node_storage *nodes) {
    nodes->are_moves_read = false;
    for (const change_reader *reader = nodes->readers; reader; reader = reader->next)
        nodes->are_moves_read |= (reader->fields & TRANSFORM_FIELDS) != 0;
}

void scene_add_reader(scened_scene *scene, change_reader *reader) {
    assert(reader->on_write || !(reader->fields | reader->watched_fields));
    reader->next = scene->nodes.readers;
    scene->nodes.readers = reader;
    review_readers(&scene->nodes);
}

void scene_remove_reader(scened_scene *scene, change_reader *reader) {
    change_reader **link = &scene->nodes.readers;
    while (*link && *link != reader)
        link = &(*link)->next;
    if (*link)
        *link = reader->next;
    review_readers(&scene->nodes);
}

/// Readers share one flag for their watches. So when a write ends a watch, all of them hear of it.
static bool ends_watch(node_storage *nodes, slot node, field_set written) {
    if (!has_flag(nodes, node, NODE_WATCHED))
        return false;
    for (const change_reader *reader = nodes->readers; reader; reader = reader->next) {
        if (reader->watched_fields & written) {
            put_flags(nodes, node, NODE_WATCHED, 0);
            return true;
        }
    }
    return false;
}

static void tell_readers(const node_storage *nodes, scened_id id, field_set written,
                         bool was_watched) {
    for (const change_reader *reader = nodes->readers; reader; reader = reader->next)
        if (reader->fields & written || (was_watched && reader->watched_fields))
            reader->on_write(reader->self, id, written);
}

void report_write(node_storage *nodes, slot node, field_set written) {
    tell_readers(nodes, nodes->ids[node], written, ends_watch(nodes, node, written));
}

void report_move(node_storage *nodes, slot node) {
    report_write(nodes, node, TRANSFORM_FIELDS);
}

void scened_mark_unsaved(const scened_context *self) {
    tell_readers(&self->scene->nodes, self->node, FIELD_BIT(CHANGE_STATE), false);
}

void scene_wake(const scened_scene *scene) {
    if (scene->is_asleep)
        tell_readers(&scene->nodes, SCENED_ROOT, FIELD_BIT(CHANGE_WAKE), false);
}

void mark_changed(node_storage *nodes, slot node, field_set written) {
    report_write(nodes, node, written);
    // A node that the last change set lacks will be new in every way.
    if (nodes->records[node].published & NODE_IN_SCENE || written & FIELD_BIT(CHANGE_TELEPORT))
        nodes->changes[node] |= written;
    mark_touched(nodes, node);
}

// ---- The change set ----------------------------------------------------------------------------

field_set node_changes(const node_storage *nodes, slot node) {
    uint32_t flags = nodes->locals[node].flags;
    uint32_t differences = flags ^ nodes->records[node].published;
    if (!(flags & NODE_IN_SCENE))
        return differences & NODE_IN_SCENE ? FIELD_BIT(CHANGE_PRESENCE) : 0;
    if (differences & NODE_IN_SCENE)
        return FIELD_BIT(CHANGE_PRESENCE) | (nodes->changes[node] & FIELD_BIT(CHANGE_TELEPORT));
    const uint32_t runs = NODE_RUNS_PAUSED | NODE_RUNS_UNPAUSED;
    return nodes->changes[node] | (flags & NODE_RENUMBERED ? FIELD_BIT(CHANGE_ORDER) : 0) |
           (differences & NODE_HIDDEN ? FIELD_BIT(FIELD_IS_VISIBLE) : 0) |
           (differences & NODE_LAYER ? FIELD_BIT(FIELD_EFFECTIVE_LAYER) : 0) |
           (differences & runs ? FIELD_BIT(FIELD_IS_PROCESSED) : 0);
}

static void forget_changes(node_storage *nodes, slot node) {
    put_changes(nodes, node, 0);
    nodes->records[node].published = nodes->locals[node].flags & NODE_INHERITED;
    put_flags(nodes, node, NODE_TOUCHED | NODE_RENUMBERED, 0);
}

/// Narrows the touched nodes down to those that really changed.
static slot_list gather_edited(node_storage *nodes) {
    slot_list edited = {nodes->touched.items, 0};
    for (uint32_t i = 0; i < nodes->touched.count; i++) {
        slot node = nodes->touched.items[i];
        if (node_changes(nodes, node))
            edited.items[edited.count++] = node;
        else
            forget_changes(nodes, node);
    }
    nodes->touched.count = 0;
    return edited;
}

/// `moved` has room for every node in the scene.
static void publish(scened_scene *scene, id_array *moved, bool ends_frame) {
    node_storage *nodes = &scene->nodes;
    moved->count = propagate(nodes, moved->items, scene->options.use_simd);
    change_set changes = {
        .ends_frame = ends_frame,
        .edited = gather_edited(nodes),
        .written = nodes->dirty,
        .moved = moved->items,
        .moved_count = moved->count,
        .destroyed = scene->destroyed.items,
        .destroyed_count = scene->destroyed.count,
        .batched = &scene->batched,
    };
    nodes->dirty.count = 0;
    time_account *outer = time_begin(scene->times, TIME_STREAMS);
    for (const change_reader *reader = nodes->readers; reader; reader = reader->next)
        if (reader->on_publish)
            reader->on_publish(reader->self, &changes);
    time_end(scene->times, outer);
    assert(nodes->dirty.count == 0 && nodes->touched.count == 0); // No reader has edited.
    for (uint32_t i = 0; i < changes.edited.count; i++)
        forget_changes(nodes, changes.edited.items[i]);
    scene->destroyed.count = 0;
    id_set_clear(&scene->batched);
    scene->batched.failed = false;
    part_map_free(&scene->old_props.by_node);
    scene->old_props.is_incomplete = false;
}

static scened_status make_room(scened_scene *scene, id_array *moved) {
    if (moved->capacity < scene->nodes_in_scene &&
        !array_grow(&moved->items, &moved->capacity, scene->nodes_in_scene, sizeof(scened_id)))
        return FAIL_MEMORY(&scene->error);
    return SCENED_OK;
}

scened_status scene_publish(scened_scene *scene) {
    TRY(scene_check_at_rest(scene));
    id_array *moved = &scene->moved_just_now;
    TRY(make_room(scene, moved));
    publish(scene, moved, false);
    for (size_t i = 0; i < moved->count; i++)
        id_set_add(&scene->moved_earlier, moved->items[i]);
    return SCENED_OK;
}

scened_status scene_publish_frame(scened_scene *scene) {
    id_array *moved = &scene->moved;
    TRY(make_room(scene, moved));
    publish(scene, moved, true);

    id_set *earlier = &scene->moved_earlier;
    if (earlier->count == 0 && !earlier->failed)
        return SCENED_OK;
    for (size_t i = 0; i < moved->count; i++)
        id_set_remove(earlier, moved->items[i]);
    id_walk walk = {.set = earlier};
    for (scened_id id; (id = id_walk_next(&walk));)
        if (has_flag(&scene->nodes, slot_of(&scene->nodes, id), NODE_IN_SCENE))
            moved->items[moved->count++] = id;
    if (earlier->failed)
        scene_log(scene, SCENED_LOG_ERROR,
                  "out of memory: this frame's moved nodes are incomplete");
    id_set_free(earlier);
    return SCENED_OK;
}
