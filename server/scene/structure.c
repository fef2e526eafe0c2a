#include "server/scene/structure.h"

#include "protocol/json_read.h"
#include "server/scene/child_index.h"
#include "server/scene/inherit.h"
#include "server/scene/siblings.h"

#include <inttypes.h>
#include <stdlib.h>

scened_status structure_create_as(scened_scene *scene, scened_id id, slot *node) {
    *node = storage_allocate(&scene->nodes, id);
    if (!*node)
        return FAIL_MEMORY(&scene->error);
    scene->nodes_alive++;
    mark_dirty(&scene->nodes, *node);
    return SCENED_OK;
}

scened_status structure_create(scened_scene *scene, slot *node) {
    TRY(structure_create_as(scene, scene->next_id, node));
    scene->next_id++;
    return SCENED_OK;
}

scened_status structure_revise(scened_scene *scene, slot node) {
    TRY(journal_reserve(scene, 1));
    journal_save(scene, node, UNDO_REVISION);
    scene->nodes.revisions[node]++;
    mark_changed(&scene->nodes, node, CHANGE_REVISION);
    return SCENED_OK;
}

static size_t count_nodes(const node_storage *nodes, slot top) {
    size_t count = 0;
    SUBTREE_EACH (node, nodes, top)
        count++;
    return count;
}

/// Refreshes a subtree whose place has changed, and keeps the count of the scene's nodes.
static void refresh(scened_scene *scene, slot top) {
    node_storage *nodes = &scene->nodes;
    bool was_in_scene = has_flag(nodes, top, NODE_IN_SCENE);
    inherit_refresh(nodes, top);
    if (was_in_scene && !has_flag(nodes, top, NODE_IN_SCENE))
        scene->nodes_in_scene -= count_nodes(nodes, top);
    else if (!was_in_scene && has_flag(nodes, top, NODE_IN_SCENE))
        scene->nodes_in_scene += count_nodes(nodes, top);
}

void structure_link(scened_scene *scene, slot top, slot parent, slot after) {
    node_storage *nodes = &scene->nodes;
    siblings_link(nodes, top, parent, after);
    names_add(&scene->names, nodes, top);
    refresh(scene, top);

    // In depth-first order, the slot before holds the parent or a leaf under the sibling before.
    slot before = top - 1;
    if (after ? before < after || nodes->links[before].first_child || nodes->links[top].next ||
                    nodes->records[before].depth < nodes->records[after].depth ||
                    (nodes->links[parent].next && parent != ROOT_SLOT)
              : before != parent)
        scene->sweep.scattered++;
}

void structure_unlink(scened_scene *scene, slot top) {
    names_remove(&scene->names, &scene->nodes, top);
    siblings_unlink(&scene->nodes, top);
}

void structure_set_dying(scened_scene *scene, slot top, bool is_dying) {
    size_t count = 0;
    SUBTREE_EACH (node, &scene->nodes, top) {
        put_flags(&scene->nodes, node, NODE_DYING, is_dying ? NODE_DYING : 0);
        mark_unsaved(&scene->nodes, node);
        count++;
    }
    if (is_dying) {
        scene->nodes_alive -= count;
        scene->nodes_dying += count;
        refresh(scene, top);
    } else {
        scene->nodes_alive += count;
        scene->nodes_dying -= count;
    }
}

void structure_free_side(scened_scene *scene, slot node) {
    side_record *side = scene->nodes.records[node].side;
    if (!side)
        return;
    names_remove(&scene->names, &scene->nodes, node);
    scene->audience_count -= side->parts[PART_AUDIENCE] != NULL;
    for (part_kind kind = 0; kind < PART_KINDS; kind++)
        structure_release_part(scene, kind, side->parts[kind]);
    child_index_free(side);
    free(side);
}

void structure_destroy(scened_scene *scene, slot top) {
    node_storage *nodes = &scene->nodes;
    for (slot node = first_leaf(nodes->links, top), next; node; node = next) {
        next = walk_children_first(nodes->links, top, node);
        if (nodes->records[node].published & NODE_IN_SCENE)
            scene->destroyed.items[scene->destroyed.count++] = nodes->ids[node];
        structure_free_side(scene, node);
        storage_release(nodes, node);
        scene->nodes_dying--;
    }
}

void structure_bury_dying(scened_scene *scene) {
    while (scene->dying.count)
        structure_destroy(scene, scene->dying.items[--scene->dying.count]);
}

part *structure_swap_part(scened_scene *scene, slot node, part_kind kind, part *value) {
    node_storage *nodes = &scene->nodes;
    part **place = &nodes->records[node].side->parts[kind], *old = *place;
    *place = value;
    if (kind == PART_NAME) {
        names_remove(&scene->names, nodes, node);
        names_add(&scene->names, nodes, node);
    } else if (kind == PART_MATRIX) {
        put_flags(nodes, node, NODE_HAS_MATRIX, value ? NODE_HAS_MATRIX : 0);
    } else if (kind == PART_AUDIENCE) {
        scene->audience_count += (size_t)(value != NULL) - (old != NULL);
    } else if (kind == PART_BEHAVIORS) {
        mark_disturbed(nodes, node);
    }
    return old;
}

void structure_release_part(scened_scene *scene, part_kind kind, part *value) {
    if (!value || --value->holders)
        return;
    if (kind == PART_BEHAVIORS)
        attachments_release(scene, value);
    free(value);
}

scened_status structure_replace_part(scened_scene *scene, slot node, part_kind kind, part *value) {
    static const uint16_t change_of[PART_KINDS] = {
        [PART_NAME] = CHANGE_NAME,     [PART_TYPE] = CHANGE_TYPE,
        [PART_GROUPS] = CHANGE_GROUPS, [PART_PROPS] = CHANGE_PROPS,
        [PART_BOUNDS] = CHANGE_BOUNDS, [PART_BEHAVIORS] = CHANGE_BEHAVIORS,
        [PART_OWNER] = CHANGE_OWNER,   [PART_AUDIENCE] = CHANGE_AUDIENCE,
    };
    if (!value && !part_of(&scene->nodes, node, kind))
        return SCENED_OK;
    if (!side_obtain(&scene->nodes, node) || journal_reserve(scene, 1) != SCENED_OK) {
        structure_release_part(scene, kind, value);
        return FAIL_MEMORY(&scene->error);
    }
    journal_keep_part(scene, node, kind, structure_swap_part(scene, node, kind, value));
    mark_changed(&scene->nodes, node, change_of[kind]);
    return SCENED_OK;
}

scened_status structure_set_part(scened_scene *scene, slot node, part_kind kind, part *made) {
    return made ? structure_replace_part(scene, node, kind, made) : FAIL_MEMORY(&scene->error);
}

subtree_size structure_measure(const node_storage *nodes, slot top) {
    subtree_size size = {0};
    SUBTREE_EACH (node, nodes, top) {
        uint32_t level = nodes->records[node].depth - nodes->records[top].depth;
        size.nodes++;
        size.instances += part_count(part_of(nodes, node, PART_BEHAVIORS));
        size.height = level > size.height ? level : size.height;
    }
    return size;
}

scened_status structure_check_depth(scened_scene *scene, slot parent, uint32_t height) {
    uint64_t depth = (uint64_t)scene->nodes.records[parent].depth + 1 + height;
    if (parent && depth > scene->options.max_depth)
        return FAIL(&scene->error, SCENED_LIMIT,
                    "under node %" PRIu64 " the tree would be %" PRIu64
                    " levels deep, and --max-depth is %" PRIu32,
                    scene->nodes.ids[parent], depth, scene->options.max_depth);
    return SCENED_OK;
}

scened_status structure_check_count(scened_scene *scene, size_t more_nodes) {
    if (scene->nodes_alive + more_nodes > scene->options.max_nodes)
        return FAIL(&scene->error, SCENED_LIMIT,
                    "the scene would have %zu nodes, and --max-nodes is %" PRIu32,
                    scene->nodes_alive + more_nodes, scene->options.max_nodes);
    if (scene->nodes_dying > scene->options.max_nodes)
        return FAIL(&scene->error, SCENED_LIMIT,
                    "%zu removed nodes wait for the batch or callback to end, and --max-nodes is "
                    "%" PRIu32,
                    scene->nodes_dying, scene->options.max_nodes);
    if (scene->next_id + more_nodes > JSON_ID_LIMIT)
        return FAIL(&scene->error, SCENED_LIMIT, "the scene has used up its node ids");
    if (scene->nodes.unsaved && scene->next_id + more_nodes > scene->nodes.unsaved->id_limit)
        return FAIL(&scene->error, SCENED_IO_ERROR,
                    "no node ids are left until the disk has caught up");
    return SCENED_OK;
}
