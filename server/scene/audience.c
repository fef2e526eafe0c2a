// Whose a node is, and who can see it.
#include "server/scene/audience.h"

#include "protocol/json_read.h"
#include "server/scene/structure.h"

#include <inttypes.h>
#include <stdlib.h>

static int compare_clients(const void *left, const void *right) {
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

static bool is_in_audience(const node_storage *nodes, slot node, uint64_t onlooker) {
    const part *list = part_of(nodes, node, PART_AUDIENCE);
    return !list ||
           bsearch(&onlooker, part_data(list), list->count, sizeof onlooker, compare_clients);
}

bool audience_admits(const node_storage *nodes, slot node, uint64_t onlooker) {
    return onlooker == SCENED_SEES_ALL || node == ROOT_SLOT ||
           (is_in_audience(nodes, node, onlooker) &&
            (nodes->links[node].parent != ROOT_SLOT || is_in_audience(nodes, ROOT_SLOT, onlooker)));
}

bool audience_reaches(const node_storage *nodes, slot node, uint64_t onlooker) {
    for (; node && onlooker != SCENED_SEES_ALL; node = nodes->links[node].parent)
        if (!audience_admits(nodes, node, onlooker))
            return false;
    return true;
}

slot audience_walk(const node_storage *nodes, slot top, slot node, uint64_t onlooker) {
    node = walk_parents_first(nodes->links, top, node);
    while (node && !audience_admits(nodes, node, onlooker))
        node = walk_past(nodes->links, top, node);
    return node;
}

bool scened_can_see(const scened_scene *scene, scened_id node, uint64_t client) {
    return scened_exists(scene, node) &&
           audience_reaches(&scene->nodes, slot_of(&scene->nodes, node),
                            audience_onlooker(scene, client));
}

size_t scened_node_count_seen_by(const scened_scene *scene, uint64_t client) {
    if (audience_onlooker(scene, client) == SCENED_SEES_ALL)
        return scene->nodes_in_scene;
    size_t count = 0;
    for (slot node = ROOT_SLOT; node; node = audience_walk(&scene->nodes, ROOT_SLOT, node, client))
        count++;
    return count;
}

static scened_status check_client(scened_scene *scene, uint64_t client) {
    if (client > 0 && client < JSON_ID_LIMIT)
        return SCENED_OK;
    return FAIL(&scene->error, SCENED_INVALID_ARGUMENT,
                "%" PRIu64 " is not a client id: those are from 1 to below 10^15", client);
}

scened_status scened_set_owner(scened_scene *scene, scened_id node, uint64_t client) {
    slot at;
    TRY(find_to_edit(scene, node, &at));
    if (!client)
        return structure_replace_part(scene, at, PART_OWNER, NULL);
    TRY(check_client(scene, client));
    return structure_set_part(scene, at, PART_OWNER, part_create(&client, sizeof client, 1));
}

scened_status scened_set_audience(scened_scene *scene, scened_id node, const uint64_t *clients,
                                  size_t count) {
    slot at;
    TRY(find_to_edit(scene, node, &at));
    if (!clients)
        return structure_replace_part(scene, at, PART_AUDIENCE, NULL);
    if (count > SCENED_MAX_AUDIENCE)
        return FAIL(&scene->error, SCENED_LIMIT, "an audience has at most %d clients, not %zu",
                    SCENED_MAX_AUDIENCE, count);
    for (size_t i = 0; i < count; i++)
        TRY(check_client(scene, clients[i]));
    part *list = part_create(clients, count * sizeof *clients, 0);
    if (!list)
        return FAIL_MEMORY(&scene->error);
    uint64_t *items = (void *)list->data;
    qsort(items, count, sizeof *items, compare_clients);
    for (size_t i = 0; i < count; i++)
        if (i == 0 || items[i] != items[list->count - 1])
            items[list->count++] = items[i];
    return structure_replace_part(scene, at, PART_AUDIENCE, list);
}

const uint64_t *scened_audience(const scened_scene *scene, scened_id node, size_t *count) {
    const part *list = part_of(&scene->nodes, readable_slot(scene, node), PART_AUDIENCE);
    if (count)
        *count = part_count(list);
    return list ? part_data(list) : NULL;
}
