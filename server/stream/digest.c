#include "server/stream/digest.h"

#define SETS_OF(news)                                                                              \
    {                                                                                              \
        &(news)->gone, &(news)->placed, &(news)->regrouped, &(news)->screened,                     \
            &(news)->shown_or_hidden, &(news)->edited, &(news)->moved, &(news)->written,           \
            &(news)->revised, &(news)->teleported, &(news)->linked                                 \
    }

static field_set fields_changed_by(uint32_t changes) {
    static const struct {
        uint32_t change;
        field_set fields;
    } effects[] = {
        // Edits to a detached node go unreported, so one that is back may differ in any way.
        {CHANGE_PRESENCE, ALL_FIELDS | ORDER_BIT},
        {CHANGE_PARENT, FIELD_BIT(FIELD_PARENT) | ORDER_BIT},
        {CHANGE_ORDER, ORDER_BIT},
        {CHANGE_NAME, FIELD_BIT(FIELD_NAME)},
        {CHANGE_TYPE, FIELD_BIT(FIELD_TYPE)},
        {CHANGE_VISIBLE, FIELD_BIT(FIELD_VISIBLE)},
        {CHANGE_IS_VISIBLE, FIELD_BIT(FIELD_IS_VISIBLE)},
        {CHANGE_LAYER, FIELD_BIT(FIELD_LAYER)},
        {CHANGE_EFFECTIVE_LAYER, FIELD_BIT(FIELD_EFFECTIVE_LAYER)},
        {CHANGE_PROCESS_MODE, FIELD_BIT(FIELD_PROCESS_MODE)},
        {CHANGE_RUNS, FIELD_BIT(FIELD_IS_PROCESSED)},
        {CHANGE_GROUPS, FIELD_BIT(FIELD_GROUPS)},
        {CHANGE_PROPS, FIELD_BIT(FIELD_PROPS)},
        {CHANGE_BEHAVIORS, FIELD_BIT(FIELD_BEHAVIORS) | FIELD_BIT(FIELD_ERRORS)},
        {CHANGE_OWNER, FIELD_BIT(FIELD_OWNER)},
        {CHANGE_OWNER_MOVES, FIELD_BIT(FIELD_OWNER_MOVES)},
        {CHANGE_AUDIENCE, FIELD_BIT(FIELD_AUDIENCE)},
        {CHANGE_BOUNDS, FIELD_BIT(FIELD_BOUNDS) | FIELD_BIT(FIELD_WORLD_BOUNDS)},
    };
    field_set fields = 0;
    for (size_t i = 0; i < COUNT_OF(effects); i++)
        fields |= changes & effects[i].change ? effects[i].fields : 0;
    return fields;
}

field_set digest_edited_fields(const node_storage *nodes, scened_id id) {
    return fields_changed_by(nodes->records[slot_of(nodes, id)].changes);
}

field_set digest_all_edited_fields(const digest *news) {
    return fields_changed_by(news->changes);
}

static void add_subtree(id_set *set, const node_storage *nodes, slot top) {
    for (slot node = top; node;) {
        bool is_new = !id_set_has(set, nodes->ids[node]);
        id_set_add(set, nodes->ids[node]);
        node = is_new ? walk_parents_first(nodes->links, top, node)
                      : walk_past(nodes->links, top, node);
    }
}

static void read_edit(digest *news, const node_storage *nodes, slot node) {
    scened_id id = nodes->ids[node];
    uint32_t changes = nodes->records[node].changes;
    if (!has_flag(nodes, node, NODE_IN_SCENE)) {
        id_set_add(&news->gone, id);
        return;
    }
    // Every command raises a revision, and few subscribers care, so those are kept apart.
    if (changes & CHANGE_REVISION)
        id_set_add(&news->revised, id);
    if (changes == CHANGE_REVISION)
        return;
    id_set_add(&news->edited, id);
    news->changes |= changes;
    if (changes & CHANGE_PRESENCE)
        id_set_add(&news->written, id);
    if (changes & (CHANGE_PRESENCE | CHANGE_PARENT))
        id_set_add(&news->placed, id);
    if (changes & CHANGE_GROUPS)
        id_set_add(&news->regrouped, id);
    if (changes & CHANGE_AUDIENCE)
        id_set_add(&news->screened, id);
    if (changes & CHANGE_IS_VISIBLE)
        id_set_add(&news->shown_or_hidden, id);
    if (changes & CHANGE_TELEPORT)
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
            id_set_add(&news->written, nodes->ids[changes->written.items[i]]);

    bool has_failed = false;
    for (size_t i = 0; i < COUNT_OF(sets); i++)
        has_failed |= sets[i]->failed;
    return !has_failed;
}

/// Where a change is handed down, the descendants changed too, so the walk adds little.
static void link_node(digest *news, id_set *subtrees, const node_storage *nodes, slot node) {
    const uint32_t handed_down = CHANGE_IS_VISIBLE | CHANGE_EFFECTIVE_LAYER | CHANGE_RUNS;
    if (id_set_has(&news->moved, nodes->ids[node]) || nodes->records[node].changes & handed_down)
        add_subtree(subtrees, nodes, node);
    else
        id_set_add(&news->linked, nodes->ids[node]);
}

bool digest_find_linked(digest *news, const node_storage *nodes, const change_set *changes) {
    id_set subtrees = {0};
    ID_EACH (id, changes->batched, &news->moved)
        link_node(news, &subtrees, nodes, slot_of(nodes, id));
    ID_EACH (id, &news->edited, NULL) {
        slot node = slot_of(nodes, id);
        if (nodes->records[node].changes & (CHANGE_PRESENCE | CHANGE_PARENT | CHANGE_ORDER) ||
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
