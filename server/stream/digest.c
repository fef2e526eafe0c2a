#include "server/stream/digest.h"

#define SETS_OF(news)                                                                              \
    {                                                                                              \
        &(news)->gone, &(news)->placed, &(news)->regrouped, &(news)->screened,                     \
            &(news)->shown_or_hidden, &(news)->edited, &(news)->moved, &(news)->written,           \
            &(news)->revised, &(news)->teleported, &(news)->linked                                 \
    }

static field_set fields_changed_by(field_set changes) {
    const field_set all = ALL_FIELDS | FIELD_BIT(CHANGE_ORDER);
    // Edits to a detached node go unreported, so one that is back may differ in any way.
    return changes & FIELD_BIT(CHANGE_PRESENCE) ? all : changes & all;
}

field_set digest_edited_fields(const node_storage *nodes, scened_id id) {
    return fields_changed_by(node_changes(nodes, slot_of(nodes, id)));
}

field_set digest_all_edited_fields(const digest *news) {
    return fields_changed_by(news->changes);
}

static void add_subtree(id_set *set, const node_storage *nodes, slot top) {
    for (slot node = top; node;) {
        bool is_new = !id_set_has(set, node_id(nodes, node));
        id_set_add(set, node_id(nodes, node));
        node = is_new ? walk_parents_first(nodes, top, node) : walk_past(nodes, top, node);
    }
}

static void read_edit(digest *news, const node_storage *nodes, slot node) {
    scened_id id = node_id(nodes, node);
    field_set changes = node_changes(nodes, node);
    if (!has_flag(nodes, node, NODE_IN_SCENE)) {
        id_set_add(&news->gone, id);
        return;
    }
    // Every command raises a revision, and few subscribers care, so those are kept apart.
    if (changes & FIELD_BIT(FIELD_REVISION))
        id_set_add(&news->revised, id);
    if (changes == FIELD_BIT(FIELD_REVISION))
        return;
    id_set_add(&news->edited, id);
    news->changes |= changes;
    if (changes & FIELD_BIT(CHANGE_PRESENCE))
        id_set_add(&news->written, id);
    if (changes & (FIELD_BIT(CHANGE_PRESENCE) | FIELD_BIT(FIELD_PARENT)))
        id_set_add(&news->placed, id);
    if (changes & FIELD_BIT(FIELD_GROUPS))
        id_set_add(&news->regrouped, id);
    if (changes & FIELD_BIT(FIELD_AUDIENCE))
        id_set_add(&news->screened, id);
    if (changes & FIELD_BIT(FIELD_IS_VISIBLE))
        id_set_add(&news->shown_or_hidden, id);
    if (changes & FIELD_BIT(CHANGE_TELEPORT))
        add_subtree(&news->teleported, nodes, node);
}

bool digest_read(digest *news, const scened_scene *scene, const change_set *changes,
                 bool wants_written) {
    const node_storage *nodes = &scene->nodes;
    id_set *sets[] = SETS_OF(news);
    for (size_t i = 0; i < COUNT_OF(sets); i++) {
        id_set_clear(sets[i]);
        sets[i]->failed = false;
    }
    news->changes = 0;
    news->pause_changed = news->paused != scene->paused;
    news->paused = scene->paused;

    for (size_t i = 0; i < changes->destroyed_count; i++)
        id_set_add(&news->gone, changes->destroyed[i]);
    for (size_t i = 0; i < changes->edited.count; i++)
        read_edit(news, nodes, changes->edited.items[i]);
    id_set_add_list(&news->moved, changes->moved, changes->moved_count);
    for (size_t i = 0; wants_written && i < changes->written.count; i++)
        if (has_flag(nodes, changes->written.items[i], NODE_IN_SCENE))
            id_set_add(&news->written, node_id(nodes, changes->written.items[i]));

    bool has_failed = false;
    for (size_t i = 0; i < COUNT_OF(sets); i++)
        has_failed |= sets[i]->failed;
    return !has_failed;
}

/// Where a change is handed down, the descendants changed too, so the walk adds little.
static void link_node(digest *news, id_set *subtrees, const node_storage *nodes, slot node) {
    const field_set handed_down = FIELD_BIT(FIELD_IS_VISIBLE) | FIELD_BIT(FIELD_EFFECTIVE_LAYER) |
                                  FIELD_BIT(FIELD_IS_PROCESSED);
    if (id_set_has(&news->moved, node_id(nodes, node)) || node_changes(nodes, node) & handed_down)
        add_subtree(subtrees, nodes, node);
    else
        id_set_add(&news->linked, node_id(nodes, node));
}

bool digest_find_linked(digest *news, const node_storage *nodes, const change_set *changes) {
    id_set subtrees = {0};
    ID_EACH (id, changes->batched, &news->moved)
        link_node(news, &subtrees, nodes, slot_of(nodes, id));
    ID_EACH (id, &news->edited, NULL) {
        slot node = slot_of(nodes, id);
        if (node_changes(nodes, node) &
                (FIELD_BIT(CHANGE_PRESENCE) | FIELD_BIT(FIELD_PARENT) | FIELD_BIT(CHANGE_ORDER)) ||
            id_set_has(changes->batched, id))
            link_node(news, &subtrees, nodes, node);
    }
    id_set_add_all(&news->linked, &subtrees, NULL);
    id_set_free(&subtrees);
    return !news->linked.failed && !changes->batched->failed;
}

void digest_free(digest *news) {
    id_set *sets[] = SETS_OF(news);
    for (size_t i = 0; i < COUNT_OF(sets); i++)
        id_set_free(sets[i]);
}
