#include "server/scene/changes.h"

#include "server/scene/propagate.h"
#include "server/scene/state.h"

void scene_observe(scened_scene *scene, change_observer *observer, void *user_data) {
    scene->observer = observer;
    scene->observer_data = user_data;
}

static uint32_t changes_of(const node_storage *nodes, slot node) {
    uint32_t flags = nodes->locals[node].flags;
    uint32_t differences = flags ^ nodes->records[node].published;
    if (differences & NODE_IN_SCENE)
        return CHANGE_PRESENCE;
    if (!(flags & NODE_IN_SCENE))
        return 0;
    return (uint32_t)(nodes->records[node].changes | (flags & NODE_RENUMBERED ? CHANGE_ORDER : 0) |
                      (differences & NODE_HIDDEN ? CHANGE_IS_VISIBLE : 0) |
                      (differences & NODE_LAYER ? CHANGE_EFFECTIVE_LAYER : 0) |
                      (differences & (NODE_RUNS_PAUSED | NODE_RUNS_UNPAUSED) ? CHANGE_RUNS : 0));
}

/// Narrows the touched nodes down to those that really changed.
static slot_list gather_edited(node_storage *nodes) {
    slot_list edited = {nodes->touched.items, 0};
    for (uint32_t i = 0; i < nodes->touched.count; i++) {
        slot node = nodes->touched.items[i];
        node_record *record = &nodes->records[node];
        uint32_t teleport = has_flag(nodes, node, NODE_IN_SCENE) ? CHANGE_TELEPORT : 0;
        record->changes = (changes_of(nodes, node) | (record->changes & teleport)) & ANY_CHANGE;
        record->published = nodes->locals[node].flags & NODE_INHERITED;
        put_flags(nodes, node, NODE_TOUCHED | NODE_RENUMBERED, 0);
        if (record->changes)
            edited.items[edited.count++] = node;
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
    if (scene->observer)
        scene->observer(scene->observer_data, &changes);
    for (uint32_t i = 0; i < changes.edited.count; i++)
        nodes->records[changes.edited.items[i]].changes = 0;
    scene->destroyed.count = 0;
    id_set_clear(&scene->batched);
    scene->batched.failed = false;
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
