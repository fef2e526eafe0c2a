// Walking the tree, searching it, and paths.
#include "server/scene/audience.h"

#include <stdlib.h>

bool scened_exists(const scened_scene *scene, scened_id node) {
    slot found = slot_of(&scene->nodes, node);
    return found && !has_flag(&scene->nodes, found, NODE_DYING);
}

scened_id scened_parent(const scened_scene *scene, scened_id node) {
    return scene->nodes.ids[scene->nodes.links[readable_slot(scene, node)].parent];
}

scened_id scened_first_child(const scened_scene *scene, scened_id node) {
    slot found = readable_slot(scene, node);
    return found ? scene->nodes.ids[scene->nodes.links[found].first_child] : SCENED_NO_NODE;
}

scened_id scened_next_sibling(const scened_scene *scene, scened_id node) {
    const node_links *own = &scene->nodes.links[readable_slot(scene, node)];
    return own->parent ? scene->nodes.ids[own->next] : SCENED_NO_NODE;
}

scened_id scened_skip(const scened_scene *scene, scened_id top, scened_id node) {
    const node_storage *nodes = &scene->nodes;
    slot next = walk_past(nodes->links, slot_of(nodes, top), readable_slot(scene, node));
    // Detached subtrees are chained together, but are not each other's siblings.
    return nodes->links[next].parent ? nodes->ids[next] : SCENED_NO_NODE;
}

scened_id scened_next(const scened_scene *scene, scened_id top, scened_id node) {
    scened_id child = scened_first_child(scene, node);
    return child ? child : scened_skip(scene, top, node);
}

void scened_id_list_free(scened_id_list *list) {
    if (!list)
        return;
    free(list->ids);
    *list = (scened_id_list){0};
}

/// Copies the ids of the first `count` scratch slots to a list.
static scened_status fill_list(scened_scene *scene, scened_id_list *list, size_t count) {
    if (count > list->capacity &&
        !array_grow(&list->ids, &list->capacity, count, sizeof(scened_id)))
        return FAIL_MEMORY(&scene->error);
    for (list->count = 0; list->count < count; list->count++)
        list->ids[list->count] = scene->nodes.ids[scene->nodes.scratch[list->count]];
    return SCENED_OK;
}

static bool matches(const node_storage *nodes, slot node, const scened_query *query) {
    return (!query->name || strcmp(node_name(nodes, node), query->name) == 0) &&
           (!query->type || strcmp(node_type(nodes, node), query->type) == 0) &&
           (!query->group || node_in_group(nodes, node, query->group));
}

/// Puts at most `*count` matches in the scratch array.
static scened_status search(scened_scene *scene, const scened_query *query, size_t *count) {
    REQUIRE(scene, query);
    const node_storage *nodes = &scene->nodes;
    slot top = NO_SLOT;
    if (!query->detached)
        TRY(find_to_read(scene, query->under ? query->under : SCENED_ROOT, &top));
    size_t max = *count;
    *count = 0;
    uint64_t onlooker = audience_onlooker(scene, query->seen_by);
    if (!audience_reaches(nodes, top, onlooker))
        return SCENED_OK;
    for (slot node = top ? audience_walk(nodes, top, top, onlooker) : nodes->links[top].first_child;
         node && *count < max;
         node = top ? audience_walk(nodes, top, node, onlooker) : nodes->links[node].next)
        if (matches(nodes, node, query) && (top || audience_admits(nodes, node, onlooker)))
            nodes->scratch[(*count)++] = node;
    return SCENED_OK;
}

scened_status scened_find_all(scened_scene *scene, const scened_query *query,
                              scened_id_list *found) {
    REQUIRE(scene, found);
    size_t count = SIZE_MAX;
    TRY(search(scene, query, &count));
    return fill_list(scene, found, count);
}

scened_status scened_find_first(scened_scene *scene, const scened_query *query, scened_id *found) {
    REQUIRE(scene, found);
    size_t count = 1;
    TRY(search(scene, query, &count));
    *found = count ? scene->nodes.ids[scene->nodes.scratch[0]] : SCENED_NO_NODE;
    return SCENED_OK;
}

static size_t keep_admitted(const node_storage *nodes, slot *list, size_t count,
                            uint64_t onlooker) {
    size_t kept = 0;
    for (size_t i = 0; i < count; i++)
        if (audience_admits(nodes, list[i], onlooker))
            list[kept++] = list[i];
    return kept;
}

scened_status scened_find_path(scened_scene *scene, const char *path, scened_id *found) {
    return scened_find_path_seen_by(scene, path, SCENED_SEES_ALL, found);
}

scened_status scened_find_path_seen_by(scened_scene *scene, const char *path, uint64_t client,
                                       scened_id *found) {
    uint64_t onlooker = audience_onlooker(scene, client);
    REQUIRE(scene, path);
    REQUIRE(scene, found);
    if (path[0] != '/')
        return FAIL(&scene->error, SCENED_INVALID_ARGUMENT,
                    "the path \"%.200s\" does not start with \"/\"", path);

    // Names may repeat along the way, so each step goes on from all the matches of the last.
    const node_storage *nodes = &scene->nodes;
    slot *level = nodes->scratch;
    size_t count = 1;
    level[0] = ROOT_SLOT;
    for (const char *at = path[1] ? path : ""; *at;) {
        const char *name = at + 1;
        at = strchrnul(name, '/');
        slot *next = level + count;
        size_t length = (size_t)(at - name), max = *at || onlooker ? SIZE_MAX : 2, matched = 0;
        for (size_t i = 0; i < count && matched < max; i++)
            matched += names_find(&scene->names, nodes, level[i], name, length, next + matched,
                                  max - matched);
        matched = keep_admitted(nodes, next, matched, onlooker);
        if (matched == 0)
            return FAIL(&scene->error, SCENED_NOT_FOUND,
                        "no node at \"%.200s\": nothing there is named \"%.*s\"", path,
                        (int)(length < 100 ? length : 100), name);
        level = next;
        count = matched;
    }
    if (count > 1)
        return FAIL(&scene->error, SCENED_AMBIGUOUS,
                    "the path \"%.200s\" matches several nodes, such as %llu and %llu", path,
                    (unsigned long long)nodes->ids[level[1]],
                    (unsigned long long)nodes->ids[level[0]]);
    *found = nodes->ids[level[0]];
    return SCENED_OK;
}

scened_status scened_get_path(scened_scene *scene, scened_id node, const char **path) {
    REQUIRE(scene, path);
    const node_storage *nodes = &scene->nodes;
    slot at;
    TRY(find_to_read(scene, node, &at));
    *path = NULL;
    size_t count = 0;
    for (; at != ROOT_SLOT; at = nodes->links[at].parent) {
        const char *name = node_name(nodes, at);
        if (!*name || strchr(name, '/'))
            return SCENED_OK;
        nodes->scratch[count++] = at;
    }
    buffer_reset(&scene->path);
    if (count == 0)
        buffer_append_char(&scene->path, '/');
    while (count--) {
        buffer_append_char(&scene->path, '/');
        buffer_append_text(&scene->path, node_name(nodes, nodes->scratch[count]));
    }
    *path = buffer_text(&scene->path);
    return *path ? SCENED_OK : FAIL_MEMORY(&scene->error);
}

scened_status scened_draw_order(scened_scene *scene, scened_id_list *order) {
    return scened_draw_order_seen_by(scene, SCENED_SEES_ALL, order);
}

scened_status scened_draw_order_seen_by(scened_scene *scene, uint64_t client,
                                        scened_id_list *order) {
    uint64_t onlooker = audience_onlooker(scene, client);
    REQUIRE(scene, order);
    const node_storage *nodes = &scene->nodes;
    // Breadth first is by depth and then tree order. Counting then sorts by layer, and keeps that.
    slot *queue = nodes->scratch;
    size_t count = !has_flag(nodes, ROOT_SLOT, NODE_HIDDEN), starts[NODE_LAYER + 2] = {0};
    queue[0] = ROOT_SLOT;
    for (size_t i = 0; i < count; i++) {
        starts[(nodes->locals[queue[i]].flags & NODE_LAYER) + 1]++;
        CHILD_EACH (child, nodes, queue[i])
            if (!has_flag(nodes, child, NODE_HIDDEN) && audience_admits(nodes, child, onlooker))
                queue[count++] = child;
    }
    TRY(fill_list(scene, order, count));
    for (size_t layer = 1; layer <= NODE_LAYER; layer++)
        starts[layer] += starts[layer - 1];
    for (size_t i = 0; i < count; i++)
        order->ids[starts[nodes->locals[queue[i]].flags & NODE_LAYER]++] = nodes->ids[queue[i]];
    return SCENED_OK;
}
