// Edits to the shape of the tree.
#include "server/scene/child_index.h"
#include "server/scene/structure.h"
#include "server/scene/transform.h"

#include <inttypes.h>

/// The child to follow so as to become child number `index`.
static slot place_after(node_storage *nodes, slot parent, size_t index) {
    if (index >= nodes->records[parent].child_count)
        return last_child(nodes, parent);
    return index ? child_at(nodes, parent, (uint32_t)index - 1) : NO_SLOT;
}

static scened_status find_movable(scened_scene *scene, scened_id id, const char *verb, slot *node) {
    if (id == SCENED_ROOT)
        return FAIL(&scene->error, SCENED_INVALID_ARGUMENT, "the root cannot be %s", verb);
    return find_to_edit(scene, id, node);
}

static scened_status add_plain(scened_scene *scene, slot parent, size_t index, slot *node) {
    TRY(journal_reserve(scene, 1));
    TRY(structure_create(scene, node));
    journal_save(scene, *node, UNDO_ADD);
    structure_link(scene, *node, parent, place_after(&scene->nodes, parent, index));
    return SCENED_OK;
}

scened_status scened_insert(scened_scene *scene, scened_id parent, size_t index, const char *name,
                            scened_id *node) {
    slot under, added;
    TRY(find_to_edit(scene, parent, &under));
    TRY(structure_check_depth(scene, under, 0));
    TRY(structure_check_count(scene, 1));
    scened_id id = scene->next_id;
    journal_begin(scene);
    scened_status status = add_plain(scene, under, index, &added);
    if (status == SCENED_OK && name)
        status = scened_set_name(scene, id, name);
    if (status == SCENED_OK && node)
        *node = id;
    return journal_finish(scene, status);
}

scened_status scened_add(scened_scene *scene, scened_id parent, const char *name, scened_id *node) {
    return scened_insert(scene, parent, SCENED_LAST, name, node);
}

/// Takes a subtree out of its place, with all that a rollback and its behaviors need to know.
static scened_status lift(scened_scene *scene, slot top, subtree_size size, bool has_left) {
    TRY(journal_reserve(scene, 1));
    TRY(lifecycle_reserve(scene, size.instances));
    journal_save(scene, top, UNDO_PLACE);
    if (size.instances)
        lifecycle_note_subtree(scene, top, has_left);
    structure_unlink(scene, top);
    return SCENED_OK;
}

scened_status scened_remove(scened_scene *scene, scened_id node) {
    slot top;
    TRY(find_movable(scene, node, "removed", &top));
    subtree_size size = structure_measure(&scene->nodes, top);
    if (!ARRAY_RESERVE(scene->dying, 1) ||
        !ARRAY_RESERVE(scene->destroyed, scene->nodes_dying + size.nodes))
        return FAIL_MEMORY(&scene->error);
    TRY(lift(scene, top, size, true));
    structure_set_dying(scene, top, true);
    scene->dying.items[scene->dying.count++] = top;
    return lifecycle_settle(scene);
}

/// The first half of a move. The node still names its old parent afterwards.
static scened_status lift_towards(scened_scene *scene, slot top, slot parent) {
    node_storage *nodes = &scene->nodes;
    bool is_reparented = nodes->links[top].parent != parent;
    subtree_size size = {0};
    if (is_reparented || scene->instance_count)
        size = structure_measure(nodes, top);
    if (is_reparented) {
        // Only a node as deep as the subtree reaches can be inside it, so this climb is short.
        if (parent && nodes->records[parent].depth <= nodes->records[top].depth + size.height &&
            tree_contains(nodes, top, parent))
            return FAIL(&scene->error, SCENED_CYCLE,
                        "node %" PRIu64 " cannot go under node %" PRIu64
                        ", which is itself or one of its descendants",
                        nodes->ids[top], nodes->ids[parent]);
        TRY(structure_check_depth(scene, parent, size.height));
    }
    return lift(scene, top, size, is_reparented);
}

static void put_down(scened_scene *scene, slot top, slot parent, slot after) {
    node_storage *nodes = &scene->nodes;
    bool is_reparented = nodes->links[top].parent != parent;
    structure_link(scene, top, parent, after);
    mark_changed(nodes, top, is_reparented ? CHANGE_PARENT | CHANGE_ORDER : CHANGE_ORDER);
    if (is_reparented)
        mark_dirty(nodes, top);
}

static scened_status move(scened_scene *scene, slot top, slot parent, size_t index) {
    TRY(lift_towards(scene, top, parent));
    put_down(scene, top, parent, place_after(&scene->nodes, parent, index));
    return SCENED_OK;
}

scened_status tree_move_after(scened_scene *scene, slot top, slot parent, slot after) {
    TRY(lift_towards(scene, top, parent));
    put_down(scene, top, parent, after);
    return SCENED_OK;
}

scened_status scened_detach(scened_scene *scene, scened_id node) {
    slot top;
    TRY(find_movable(scene, node, "detached", &top));
    if (scene->nodes.links[top].parent)
        TRY(move(scene, top, NO_SLOT, SCENED_LAST));
    return lifecycle_settle(scene);
}

scened_status scened_reparent(scened_scene *scene, scened_id node, scened_id parent, size_t index,
                              scened_keep keep) {
    slot top, under;
    TRY(find_movable(scene, node, "reparented", &top));
    TRY(find_to_edit(scene, parent, &under));
    if (keep != SCENED_KEEP_LOCAL && keep != SCENED_KEEP_WORLD)
        return FAIL(&scene->error, SCENED_INVALID_ARGUMENT, "keep is neither local nor world");
    bool keeps_world = keep == SCENED_KEEP_WORLD && scene->nodes.links[top].parent != under;
    affine world = {0};
    if (keeps_world)
        world = node_world(&scene->nodes, top);
    journal_begin(scene);
    scened_status status = move(scene, top, under, index);
    if (status == SCENED_OK && keeps_world)
        status = transform_set_world(scene, top, &world);
    return journal_finish(scene, status);
}

scened_status scened_reorder(scened_scene *scene, scened_id node, size_t index) {
    slot top;
    TRY(find_movable(scene, node, "reordered", &top));
    slot parent = scene->nodes.links[top].parent;
    if (!parent)
        return FAIL(&scene->error, SCENED_INVALID_ARGUMENT,
                    "node %" PRIu64 " is detached, so it has no siblings", node);
    TRY(move(scene, top, parent, index));
    return lifecycle_settle(scene);
}

/// Gives `copy` the fields of `original`. A rollback frees the whole copy, so none is journaled.
static scened_status copy_fields(scened_scene *scene, slot original, slot copy) {
    node_storage *nodes = &scene->nodes;
    if (nodes->records[original].side && !side_obtain(nodes, copy))
        return FAIL_MEMORY(&scene->error);
    for (part_kind kind = 0; kind < PART_KINDS; kind++) {
        part *value = part_of(nodes, original, kind);
        if (!value)
            continue;
        if (kind != PART_BEHAVIORS)
            value->holders++;
        else if (!(value = attachments_duplicate(scene, value, nodes->ids[copy])))
            return FAIL_MEMORY(&scene->error);
        structure_swap_part(scene, copy, kind, value);
    }
    return SCENED_OK;
}

/// Makes a node like `original`, but without its parts, as the last child of `parent`.
static scened_status copy_plain(scened_scene *scene, slot original, slot parent, slot *copy) {
    node_storage *nodes = &scene->nodes;
    TRY(structure_create(scene, copy));
    storage_set_own(nodes, *copy, &nodes->locals[original], &nodes->details[original]);
    structure_link(scene, *copy, parent, last_child(nodes, parent));
    return SCENED_OK;
}

/// The copy is built detached, so that it can go inside its own original.
static scened_status copy_subtree(scened_scene *scene, slot top, slot parent) {
    const node_storage *nodes = &scene->nodes;
    slot copy_top, copy;
    TRY(journal_reserve(scene, 1));
    TRY(copy_plain(scene, top, NO_SLOT, &copy_top));
    journal_save(scene, copy_top, UNDO_ADD);
    TRY(copy_fields(scene, top, copy_top));
    copy = copy_top;
    for (slot original = top; (original = walk_parents_first(nodes->links, top, original));) {
        uint32_t level = nodes->records[original].depth - nodes->records[top].depth;
        while (nodes->records[copy].depth >= level)
            copy = nodes->links[copy].parent;
        TRY(copy_plain(scene, original, copy, &copy));
        TRY(copy_fields(scene, original, copy));
    }
    return parent ? move(scene, copy_top, parent, SCENED_LAST) : SCENED_OK;
}

scened_status scened_duplicate(scened_scene *scene, scened_id node, scened_id parent,
                               scened_id *copy) {
    if (node == SCENED_ROOT)
        return FAIL(&scene->error, SCENED_INVALID_ARGUMENT, "the root cannot be duplicated");
    slot top, under = NO_SLOT;
    TRY(find_to_read(scene, node, &top));
    if (!parent)
        parent = scened_parent(scene, node);
    if (parent)
        TRY(find_to_edit(scene, parent, &under));
    subtree_size size = structure_measure(&scene->nodes, top);
    TRY(structure_check_depth(scene, under, size.height));
    TRY(structure_check_count(scene, size.nodes));
    scened_id id = scene->next_id;
    journal_begin(scene);
    scened_status status = copy_subtree(scene, top, under);
    if (status == SCENED_OK && copy)
        *copy = id;
    return journal_finish(scene, status);
}
