// Finding nodes: by walking the tree and by a path, among those that a client can see.
//
// An index of names makes a path cost the same among a million siblings. Its chains run through the
// side records themselves. Adding a node therefore needs no memory, which a rollback relies on.
#include "server/scene/internal.h"

enum {
    FIRST_BUCKETS = 64,
};

// ---- Walking -----------------------------------------------------------------------------------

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
    slot next = walk_past(nodes, slot_of(nodes, top), readable_slot(scene, node));
    // Detached subtrees are chained together, but are not each other's siblings.
    return nodes->links[next].parent ? nodes->ids[next] : SCENED_NO_NODE;
}

scened_id scened_next(const scened_scene *scene, scened_id top, scened_id node) {
    scened_id child = scened_first_child(scene, node);
    return child ? child : scened_skip(scene, top, node);
}

// ---- Audiences ---------------------------------------------------------------------------------

int compare_client_ids(const void *left, const void *right) {
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

bool audience_has(const part *list, uint64_t seen_by) {
    return !list ||
           bsearch(&seen_by, part_data(list), list->count, sizeof seen_by, compare_client_ids);
}

static bool is_in_audience(const node_storage *nodes, slot node, uint64_t seen_by) {
    return audience_has(part_of(nodes, node, PART_AUDIENCE), seen_by);
}

bool audience_admits(const node_storage *nodes, slot node, uint64_t seen_by) {
    return seen_by == SCENED_SEES_ALL || node == ROOT_SLOT ||
           (is_in_audience(nodes, node, seen_by) &&
            (nodes->links[node].parent != ROOT_SLOT || is_in_audience(nodes, ROOT_SLOT, seen_by)));
}

bool audience_reaches(const node_storage *nodes, slot node, uint64_t seen_by) {
    for (; node && seen_by != SCENED_SEES_ALL; node = nodes->links[node].parent)
        if (!audience_admits(nodes, node, seen_by))
            return false;
    return true;
}

slot audience_walk(const node_storage *nodes, slot top, slot node, uint64_t seen_by) {
    node = walk_parents_first(nodes, top, node);
    while (node && !audience_admits(nodes, node, seen_by))
        node = walk_past(nodes, top, node);
    return node;
}

bool scened_can_see(const scened_scene *scene, scened_id node, uint64_t client) {
    return scened_exists(scene, node) &&
           audience_reaches(&scene->nodes, slot_of(&scene->nodes, node),
                            audience_client(scene, client));
}

size_t scened_node_count_seen_by(const scened_scene *scene, uint64_t client) {
    if (audience_client(scene, client) == SCENED_SEES_ALL)
        return scene->nodes_in_scene;
    size_t count = 0;
    for (slot node = ROOT_SLOT; node; node = audience_walk(&scene->nodes, ROOT_SLOT, node, client))
        count++;
    return count;
}

// ---- Lists -------------------------------------------------------------------------------------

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

scened_status scened_draw_order(scened_scene *scene, scened_id_list *order) {
    return scened_draw_order_seen_by(scene, SCENED_SEES_ALL, order);
}

scened_status scened_draw_order_seen_by(scened_scene *scene, uint64_t client,
                                        scened_id_list *order) {
    uint64_t seen_by = audience_client(scene, client);
    REQUIRE(scene, order);
    const node_storage *nodes = &scene->nodes;
    // Breadth first is by depth and then tree order. Counting then sorts by layer, and keeps that.
    slot *queue = nodes->scratch;
    size_t count = !has_flag(nodes, ROOT_SLOT, NODE_HIDDEN), starts[NODE_LAYER + 2] = {0};
    queue[0] = ROOT_SLOT;
    for (size_t i = 0; i < count; i++) {
        starts[(nodes->locals[queue[i]].flags & NODE_LAYER) + 1]++;
        CHILD_EACH (child, nodes, queue[i])
            if (!has_flag(nodes, child, NODE_HIDDEN) && audience_admits(nodes, child, seen_by))
                queue[count++] = child;
    }
    TRY(fill_list(scene, order, count));
    for (size_t layer = 1; layer <= NODE_LAYER; layer++)
        starts[layer] += starts[layer - 1];
    for (size_t i = 0; i < count; i++)
        order->ids[starts[nodes->locals[queue[i]].flags & NODE_LAYER]++] = nodes->ids[queue[i]];
    return SCENED_OK;
}

// ---- The index of names ------------------------------------------------------------------------

bool names_init(name_index *names) {
    names->buckets = calloc(FIRST_BUCKETS, sizeof(side_record *));
    names->bucket_count = FIRST_BUCKETS;
    // Addresses differ from run to run, so a client cannot prepare names that collide.
    names->seed = (uintptr_t)names->buckets;
    return names->buckets;
}

void names_free(name_index *names) {
    free(names->buckets);
}

static uint64_t mix(uint64_t hash, uint64_t value) {
    hash = (hash ^ value) * 0x9E3779B97F4A7C15;
    return hash ^ hash >> 32;
}

static uint32_t hash_name(const name_index *names, scened_id parent, const char *name,
                          size_t length) {
    uint64_t hash = mix(mix(0, names->seed), parent);
    for (size_t i = 0; i < length; i++)
        hash = mix(hash, (unsigned char)name[i]);
    return (uint32_t)hash;
}

static void chain(name_index *names, side_record *side) {
    side_record **bucket = &names->buckets[side->name_hash & (names->bucket_count - 1)];
    side->next_named = *bucket;
    side->link_to_here = bucket;
    if (*bucket)
        (*bucket)->link_to_here = &side->next_named;
    *bucket = side;
}

/// If memory runs out, the chains just get longer.
static bool grow(name_index *names) {
    name_index old = *names;
    side_record **buckets = calloc(old.bucket_count * 2, sizeof(side_record *));
    if (!buckets)
        return false;
    names->buckets = buckets;
    names->bucket_count *= 2;
    for (size_t i = 0; i < old.bucket_count; i++) {
        for (side_record *side = old.buckets[i], *next; side; side = next) {
            next = side->next_named;
            chain(names, side);
        }
    }
    names_free(&old);
    return true;
}

void names_reserve(name_index *names, size_t count) {
    while (names->bucket_count < count && grow(names))
        continue;
}

void names_add(name_index *names, const node_storage *nodes, slot node) {
    const char *name = node_name(nodes, node);
    if (!*name || !nodes->links[node].parent)
        return;
    if (++names->count > names->bucket_count)
        grow(names);
    side_record *side = nodes->records[node].side;
    side->name_hash = hash_name(names, nodes->ids[nodes->links[node].parent], name, strlen(name));
    chain(names, side);
}

void names_remove(name_index *names, const node_storage *nodes, slot node) {
    side_record *side = nodes->records[node].side;
    if (!side || !side->link_to_here)
        return;
    *side->link_to_here = side->next_named;
    if (side->next_named)
        side->next_named->link_to_here = side->link_to_here;
    side->link_to_here = NULL;
    names->count--;
}

/// Writes at most `max` children of `parent` with this name to `found`, and counts them.
static size_t names_find(const name_index *names, const node_storage *nodes, slot parent,
                         const char *name, size_t length, slot *found, size_t max) {
    uint32_t hash = hash_name(names, nodes->ids[parent], name, length);
    const side_record *side = names->buckets[hash & (names->bucket_count - 1)];
    size_t count = 0;
    for (; side && count < max; side = side->next_named) {
        if (side->name_hash != hash || nodes->links[side->node].parent != parent)
            continue;
        const char *own = node_name(nodes, side->node);
        if (strncmp(own, name, length) == 0 && own[length] == '\0')
            found[count++] = side->node;
    }
    return count;
}

// ---- Paths -------------------------------------------------------------------------------------

static size_t keep_admitted(const node_storage *nodes, slot *list, size_t count, uint64_t seen_by) {
    size_t kept = 0;
    for (size_t i = 0; i < count; i++)
        if (audience_admits(nodes, list[i], seen_by))
            list[kept++] = list[i];
    return kept;
}

scened_status scened_find_path(scened_scene *scene, const char *path, scened_id *found) {
    return scened_find_path_seen_by(scene, path, SCENED_SEES_ALL, found);
}

/// Reads the "#42" that begins a path, and gives what follows it.
static scened_status find_start(scened_scene *scene, const char *path, uint64_t client,
                                scened_id *start, const char **rest) {
    size_t digits = strspn(path + 1, "0123456789");
    *rest = path + 1 + digits;
    if (digits == 0 || (**rest && **rest != '/'))
        return FAIL(&scene->error, SCENED_INVALID_ARGUMENT,
                    "the path \"%.200s\" must have a node's id after its \"#\"", path);
    *start = strtoull(path + 1, NULL, 10);
    if (!scened_can_see(scene, *start, client))
        return FAIL(&scene->error, SCENED_NOT_FOUND, "there is no node %.*s",
                    (int)(digits < 20 ? digits : 20), path + 1);
    return SCENED_OK;
}

scened_status scened_find_path_seen_by(scened_scene *scene, const char *path, uint64_t client,
                                       scened_id *found) {
    REQUIRE(scene, path);
    REQUIRE(scene, found);
    scened_id start = SCENED_ROOT;
    const char *rest = strcmp(path, "/") == 0 ? "" : path;
    if (path[0] == '#')
        TRY(find_start(scene, path, client, &start, &rest));
    else if (path[0] != '/')
        return FAIL(&scene->error, SCENED_INVALID_ARGUMENT,
                    "the path \"%.200s\" does not start with \"/\", or with \"#\" and an id", path);
    return path_follow(scene, start, path, rest, client, found);
}

scened_status path_follow(scened_scene *scene, scened_id start, const char *path, const char *rest,
                          uint64_t client, scened_id *found) {
    assert(scened_exists(scene, start) && (!*rest || *rest == '/'));
    uint64_t seen_by = audience_client(scene, client);
    // Names may repeat along the way, so each step goes on from all the matches of the last.
    const node_storage *nodes = &scene->nodes;
    slot *level = nodes->scratch;
    size_t count = 1;
    level[0] = slot_of(nodes, start);
    for (const char *at = rest; *at;) {
        const char *name = at + 1;
        at = strchrnul(name, '/');
        slot *next = level + count;
        size_t length = (size_t)(at - name), max = *at || seen_by ? SIZE_MAX : 2, matched = 0;
        for (size_t i = 0; i < count && matched < max; i++)
            matched += names_find(&scene->names, nodes, level[i], name, length, next + matched,
                                  max - matched);
        matched = keep_admitted(nodes, next, matched, seen_by);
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
