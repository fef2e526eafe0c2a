// The shape of the tree, and the edits that change it.
//
// Siblings are a linked list, and no walk recurses, so an edit costs what its subtree costs at any
// depth or width. Each sibling also has an *order*, a number that renderers sort by and that seldom
// changes. Whatever a node takes from its ancestors is kept in its flags, and refreshed when its
// place or one of their fields changes.
#include "server/scene/internal.h"

#include <inttypes.h>

#define ORDER_STEP ((int64_t)1 << 20)

enum {
    RUN_LENGTH = 256,
    MOST_VALIDATED = 512, ///< Slots. Past that, a test with many frames would take too long.
};

// ---- Finding child number N --------------------------------------------------------------------
//
// For a parent with very many, an index cuts the children into runs and counts each. It is made on
// first need and is only an aid: where memory runs out, the answer is the same and slower.

typedef struct run {
    scened_id first;
    uint32_t count;
} run;

typedef struct child_index {
    ARRAY(run) runs;
} child_index;

static void child_index_free(side_record *side) {
    if (side->child_index)
        free(side->child_index->runs.items);
    free(side->child_index);
    side->child_index = NULL;
}

static child_index *index_of(const node_storage *nodes, slot parent) {
    const side_record *side = nodes->records[parent].side;
    return side ? side->child_index : NULL;
}

static slot step_forward(const node_storage *nodes, slot child, uint32_t steps) {
    while (steps--)
        child = nodes->links[child].next;
    return child;
}

/// Cuts a long run into runs of RUN_LENGTH, the last of which takes the remainder.
static void split_run(const node_storage *nodes, child_index *index, size_t at) {
    run whole = index->runs.items[at];
    size_t pieces = whole.count / RUN_LENGTH;
    if (pieces < 2 || !ARRAY_RESERVE(index->runs, pieces - 1))
        return;
    run *place = &index->runs.items[at];
    memmove(place + pieces, place + 1, (index->runs.count - at - 1) * sizeof *place);
    index->runs.count += pieces - 1;
    slot child = slot_of(nodes, whole.first);
    for (size_t i = 0; i < pieces; i++, child = step_forward(nodes, child, RUN_LENGTH))
        place[i] = (run){nodes->ids[child], RUN_LENGTH};
    place[pieces - 1].count += whole.count % RUN_LENGTH;
}

static child_index *obtain_index(node_storage *nodes, slot parent) {
    side_record *side = side_obtain(nodes, parent);
    if (!side || side->child_index)
        return side ? side->child_index : NULL;
    run all = {nodes->ids[nodes->links[parent].first_child], nodes->records[parent].child_count};
    side->child_index = calloc(1, sizeof *side->child_index);
    if (side->child_index && !ARRAY_PUSH(side->child_index->runs, all))
        child_index_free(side);
    return side->child_index;
}

/// `index` is less than the parent's child count.
static slot child_at(node_storage *nodes, slot parent, uint32_t index) {
    slot child = nodes->links[parent].first_child;
    uint32_t from_end = nodes->records[parent].child_count - index;
    if (from_end <= RUN_LENGTH && from_end < index) {
        while (from_end--)
            child = nodes->links[child].previous;
        return child;
    }
    child_index *counted = index > RUN_LENGTH ? obtain_index(nodes, parent) : NULL;
    if (counted) {
        size_t at = 0;
        for (; index >= counted->runs.items[at].count; at++)
            index -= counted->runs.items[at].count;
        child = slot_of(nodes, counted->runs.items[at].first);
        split_run(nodes, counted, at);
    }
    return step_forward(nodes, child, index);
}

/// The last run that starts at or before `child`, or else the first.
static run *run_of(const node_storage *nodes, const child_index *index, slot child) {
    size_t low = 0, high = index->runs.count;
    while (high - low > 1) {
        size_t middle = low + (high - low) / 2;
        slot first = slot_of(nodes, index->runs.items[middle].first);
        if (nodes->records[first].order <= nodes->records[child].order)
            low = middle;
        else
            high = middle;
    }
    return &index->runs.items[low];
}

/// For a child that has just been linked.
static void child_index_add(node_storage *nodes, slot child) {
    child_index *index = index_of(nodes, nodes->links[child].parent);
    if (!index)
        return;
    run *home = run_of(nodes, index, child);
    home->count++;
    if (!sibling_before(nodes, child))
        home->first = nodes->ids[child];
}

/// For one that is about to be unlinked.
static void child_index_remove(node_storage *nodes, slot child) {
    slot parent = nodes->links[child].parent;
    child_index *index = index_of(nodes, parent);
    if (!index)
        return;
    // Once most runs are nearly empty, starting again is cheaper than counting through them.
    if (nodes->records[parent].child_count <= index->runs.count * (RUN_LENGTH / 8)) {
        child_index_free(nodes->records[parent].side);
        return;
    }
    run *home = run_of(nodes, index, child);
    if (--home->count == 0) {
        size_t later = --index->runs.count - (size_t)(home - index->runs.items);
        memmove(home, home + 1, later * sizeof *home);
    } else if (home->first == nodes->ids[child]) {
        home->first = nodes->ids[nodes->links[child].next];
    }
}

// ---- Siblings ----------------------------------------------------------------------------------

static void renumber(node_storage *nodes, slot first, slot stop, int64_t order, int64_t step) {
    for (slot node = first; node != stop; node = nodes->links[node].next, order += step) {
        nodes->records[node].order = order;
        nodes->locals[node].flags |= NODE_RENUMBERED;
        mark_touched(nodes, node);
        report_write(nodes, node, FIELD_BIT(CHANGE_ORDER));
    }
}

/// Spreads out `node` and as few later siblings as will leave them well apart. Asking for more room
/// the more of them move keeps the cost logarithmic on average (Dietz and Sleator's rule).
static void make_room(node_storage *nodes, slot node, int64_t order_before) {
    int64_t gaps = 2;
    slot stop = nodes->links[node].next;
    for (; stop && nodes->records[stop].order - order_before < gaps * (gaps + 64); gaps++)
        stop = nodes->links[stop].next;
    int64_t step = stop ? (nodes->records[stop].order - order_before) / gaps : ORDER_STEP;
    renumber(nodes, node, stop, order_before + step, step);
}

static void assign_order(node_storage *nodes, slot node, slot after) {
    slot before = nodes->links[node].next, parent = nodes->links[node].parent;
    int64_t low = nodes->records[after].order, high = nodes->records[before].order;
    int64_t *order = &nodes->records[node].order;
    if ((!after || low < *order) && (!before || *order < high))
        return;
    if (!before)
        *order = low + ORDER_STEP;
    else if (!after)
        *order = high - ORDER_STEP;
    else if (high - low > 1)
        *order = low + (high - low) / 2;
    else
        make_room(nodes, node, low);
    if (*order > ORDER_LIMIT || *order < -ORDER_LIMIT)
        renumber(nodes, nodes->links[parent].first_child, NO_SLOT, 0, ORDER_STEP);
}

void siblings_link(node_storage *nodes, slot node, slot parent, slot after) {
    node_links *links = nodes->links;
    assert(!after || (links[after].parent == parent && after != node));
    slot last = last_child(nodes, parent);
    slot *way_in = after ? &links[after].next : &links[parent].first_child;
    slot before = *way_in;
    *way_in = node;
    links[node].parent = parent;
    links[node].next = before;
    links[node].previous = after ? after : last;
    links[before ? before : links[parent].first_child].previous = node;
    nodes->records[parent].child_count++;
    assign_order(nodes, node, after);
    child_index_add(nodes, node);
}

void siblings_unlink(node_storage *nodes, slot node) {
    child_index_remove(nodes, node);
    node_links *links = nodes->links, own = links[node];
    slot first = links[own.parent].first_child;
    links[own.next ? own.next : first].previous = own.previous;
    *(node == first ? &links[own.parent].first_child : &links[own.previous].next) = own.next;
    links[node].next = links[node].previous = NO_SLOT;
    nodes->records[own.parent].child_count--;
}

// ---- What a node inherits ----------------------------------------------------------------------

static uint32_t inherited_flags(const node_storage *nodes, slot node) {
    static const uint32_t runs_in_mode[] = {
        [SCENED_PROCESS_PAUSABLE] = NODE_RUNS_UNPAUSED,
        [SCENED_PROCESS_WHEN_PAUSED] = NODE_RUNS_PAUSED,
        [SCENED_PROCESS_ALWAYS] = NODE_RUNS_UNPAUSED | NODE_RUNS_PAUSED,
        [SCENED_PROCESS_DISABLED] = 0,
    };
    const uint32_t runs = NODE_RUNS_UNPAUSED | NODE_RUNS_PAUSED;
    uint32_t own = nodes->locals[node].flags;
    uint32_t flags = node == ROOT_SLOT ? NODE_IN_SCENE | NODE_RUNS_UNPAUSED
                                       : nodes->locals[nodes->links[node].parent].flags;
    if (own & NODE_OWN_HIDDEN)
        flags |= NODE_HIDDEN;
    if (own & NODE_OWN_LAYER)
        flags = (flags & ~(uint32_t)NODE_LAYER) | (own & NODE_LAYER);
    if (own & NODE_MODE)
        flags = (flags & ~runs) | runs_in_mode[(own & NODE_MODE) >> NODE_MODE_SHIFT];
    if ((own & NODE_DYING) || !(flags & NODE_IN_SCENE))
        flags &= ~(runs | NODE_IN_SCENE);
    return flags & NODE_INHERITED;
}

bool inherit_from_parent(node_storage *nodes, slot node) {
    slot parent = node_parent(nodes, node);
    uint32_t depth = parent ? node_depth(nodes, parent) + 1 : 0;
    uint32_t flags = inherited_flags(nodes, node);
    if (depth == node_depth(nodes, node) && flags == (nodes->locals[node].flags & NODE_INHERITED))
        return false;
    nodes->records[node].depth = depth;
    put_flags(nodes, node, NODE_INHERITED, flags);
    return true;
}

void inherit_refresh(node_storage *nodes, slot top) {
    for (slot node = top; node;) {
        // A new layer is written straight into the top's flags, so those prove nothing.
        if (inherit_from_parent(nodes, node) || node == top) {
            mark_touched(nodes, node);
            node = walk_parents_first(nodes, top, node);
        } else {
            node = walk_past(nodes, top, node);
        }
    }
}

// ---- The steps of an edit ----------------------------------------------------------------------

scened_status tree_create_node(scened_scene *scene, slot *node) {
    node_storage *nodes = &scene->nodes;
    if (!(*node = storage_allocate(nodes, scene->next_id)))
        return FAIL_MEMORY(&scene->error);
    if (!id_map_set(&nodes->slots_by_id, scene->next_id, *node)) {
        storage_release(nodes, *node);
        return FAIL_MEMORY(&scene->error);
    }
    scene->next_id++;
    scene->nodes_alive++;
    mark_dirty(nodes, *node);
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

void tree_link(scened_scene *scene, slot top, slot parent, slot after) {
    node_storage *nodes = &scene->nodes;
    siblings_link(nodes, top, parent, after);
    names_add(&scene->names, nodes, top);
    refresh(scene, top);
    report_write(nodes, top, FIELD_BIT(FIELD_PARENT));

    // In depth-first order, the slot before holds the parent or a leaf under the sibling before.
    slot before = top - 1;
    if (after ? before < after || nodes->links[before].first_child || nodes->links[top].next ||
                    nodes->records[before].depth < nodes->records[after].depth ||
                    (nodes->links[parent].next && parent != ROOT_SLOT)
              : before != parent)
        scene->compactor.scattered++;
}

void tree_unlink(scened_scene *scene, slot top) {
    names_remove(&scene->names, &scene->nodes, top);
    siblings_unlink(&scene->nodes, top);
}

void tree_set_dying(scened_scene *scene, slot top, bool is_dying) {
    size_t count = 0;
    SUBTREE_EACH (node, &scene->nodes, top) {
        put_flags(&scene->nodes, node, NODE_DYING, is_dying ? NODE_DYING : 0);
        report_write(&scene->nodes, node, FIELD_BIT(is_dying ? CHANGE_REMOVAL : CHANGE_CREATION));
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

void tree_free_side(scened_scene *scene, slot node) {
    side_record *side = scene->nodes.records[node].side;
    if (!side)
        return;
    names_remove(&scene->names, &scene->nodes, node);
    scene->audience_count -= side->parts[PART_AUDIENCE] != NULL;
    scene->followers.link_count -= side->parts[PART_LINK] != NULL;
    for (part_kind kind = 0; kind < PART_KINDS; kind++)
        scene_release_part(scene, kind, side->parts[kind]);
    child_index_free(side);
    free(side);
}

void tree_destroy(scened_scene *scene, slot top) {
    node_storage *nodes = &scene->nodes;
    for (slot node = first_leaf(nodes, top), next; node; node = next) {
        next = walk_children_first(nodes, top, node);
        assert(has_flag(nodes, node, NODE_DYING));
        if (nodes->records[node].published & NODE_IN_SCENE) {
            assert(scene->destroyed.count < scene->destroyed.capacity);
            scene->destroyed.items[scene->destroyed.count++] = nodes->ids[node];
        }
        if (nodes->revisions[node] > scene->removed_revision)
            scene->removed_revision = nodes->revisions[node];
        tree_free_side(scene, node);
        storage_release(nodes, node);
        scene->nodes_dying--;
    }
}

subtree_size tree_measure(const node_storage *nodes, slot top) {
    subtree_size size = {0};
    SUBTREE_EACH (node, nodes, top) {
        uint32_t level = nodes->records[node].depth - nodes->records[top].depth;
        size.nodes++;
        size.instances += part_count(part_of(nodes, node, PART_BEHAVIORS));
        size.height = level > size.height ? level : size.height;
    }
    return size;
}

scened_status tree_check_depth(scened_scene *scene, slot parent, uint32_t height) {
    uint64_t depth = (uint64_t)scene->nodes.records[parent].depth + 1 + height;
    if (parent && depth > scene->options.max_depth)
        return FAIL(&scene->error, SCENED_LIMIT,
                    "under node %" PRIu64 " the tree would be %" PRIu64
                    " levels deep, and --max-depth is %" PRIu32,
                    scene->nodes.ids[parent], depth, scene->options.max_depth);
    return SCENED_OK;
}

scened_status tree_check_count(scened_scene *scene, size_t more_nodes) {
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
    if (scene->next_id + more_nodes > scene->id_limit)
        return FAIL(&scene->error, SCENED_IO_ERROR,
                    "no node ids are left until the disk has caught up");
    return SCENED_OK;
}

// ---- Whole edits -------------------------------------------------------------------------------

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
    TRY(tree_create_node(scene, node));
    journal_save(scene, *node, CHANGE_CREATION);
    tree_link(scene, *node, parent, place_after(&scene->nodes, parent, index));
    return SCENED_OK;
}

scened_status scened_insert(scened_scene *scene, scened_id parent, size_t index, const char *name,
                            scened_id *node) {
    slot under, added;
    TRY(find_to_edit(scene, parent, &under));
    TRY(tree_check_depth(scene, under, 0));
    TRY(tree_check_count(scene, 1));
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
    journal_save(scene, top, FIELD_PARENT);
    if (size.instances)
        lifecycle_note_subtree(scene, top, has_left);
    tree_unlink(scene, top);
    return SCENED_OK;
}

scened_status scened_remove(scened_scene *scene, scened_id node) {
    slot top;
    TRY(find_movable(scene, node, "removed", &top));
    subtree_size size = tree_measure(&scene->nodes, top);
    if (!ARRAY_RESERVE(scene->dying, 1) ||
        !ARRAY_RESERVE(scene->destroyed, scene->nodes_dying + size.nodes))
        return FAIL_MEMORY(&scene->error);
    TRY(lift(scene, top, size, true));
    tree_set_dying(scene, top, true);
    scene->dying.items[scene->dying.count++] = top;
    return lifecycle_settle(scene);
}

/// The first half of a move. The node still names its old parent afterwards.
static scened_status lift_towards(scened_scene *scene, slot top, slot parent) {
    node_storage *nodes = &scene->nodes;
    bool is_reparented = nodes->links[top].parent != parent;
    subtree_size size = {0};
    if (is_reparented || scene->instance_count)
        size = tree_measure(nodes, top);
    if (is_reparented) {
        // Only a node as deep as the subtree reaches can be inside it, so this climb is short.
        if (parent && nodes->records[parent].depth <= nodes->records[top].depth + size.height &&
            tree_contains(nodes, top, parent))
            return FAIL(&scene->error, SCENED_CYCLE,
                        "node %" PRIu64 " cannot go under node %" PRIu64
                        ", which is itself or one of its descendants",
                        nodes->ids[top], nodes->ids[parent]);
        TRY(tree_check_depth(scene, parent, size.height));
    }
    return lift(scene, top, size, is_reparented);
}

static void put_down(scened_scene *scene, slot top, slot parent, slot after) {
    node_storage *nodes = &scene->nodes;
    bool is_reparented = nodes->links[top].parent != parent;
    tree_link(scene, top, parent, after);
    mark_changed(nodes, top,
                 FIELD_BIT(CHANGE_ORDER) | (is_reparented ? FIELD_BIT(FIELD_PARENT) : 0));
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
    if (status == SCENED_OK && scene->followers.link_count)
        status = links_check_cycle(scene, top, under);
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

// ---- Invariants --------------------------------------------------------------------------------

#ifndef NDEBUG
static void validate_children(const node_storage *nodes, slot parent) {
    uint32_t count = 0;
    slot before = NO_SLOT;
    CHILD_EACH (child, nodes, parent) {
        assert(node_parent(nodes, child) == parent && sibling_before(nodes, child) == before);
        assert(!before || node_order(nodes, before) < node_order(nodes, child));
        before = child;
        count++;
    }
    assert(last_child(nodes, parent) == before && nodes->records[parent].child_count == count);
}

static void validate_node(const node_storage *nodes, slot node) {
    slot parent = node_parent(nodes, node);
    const side_record *side = nodes->records[node].side;
    assert(slot_of(nodes, node_id(nodes, node)) == node && (!side || side->node == node));
    assert(node_depth(nodes, node) == (parent ? node_depth(nodes, parent) + 1 : 0));
    assert(inherited_flags(nodes, node) == (nodes->locals[node].flags & NODE_INHERITED));
    assert(has_flag(nodes, node, NODE_HAS_MATRIX) == (part_of(nodes, node, PART_MATRIX) != NULL));
    assert(!(side && side->link_to_here) == !(parent && part_of(nodes, node, PART_NAME)));
    assert(has_flag(nodes, node, NODE_TOUCHED) ||
           (!node_changes(nodes, node) && !nodes->changes[node]));
    validate_children(nodes, node);
}
#endif

void tree_validate(const scened_scene *scene) {
#ifndef NDEBUG
    const node_storage *nodes = &scene->nodes;
    if (nodes->slot_count > MOST_VALIDATED || scene->compactor.holds)
        return;
    size_t alive = 0, in_scene = 0, with_audience = 0, linked = 0;
    validate_children(nodes, NO_SLOT);
    for (slot node = ROOT_SLOT; node < nodes->slot_count; node++) {
        if (has_flag(nodes, node, NODE_FREE))
            continue;
        validate_node(nodes, node);
        alive++;
        in_scene += has_flag(nodes, node, NODE_IN_SCENE);
        with_audience += part_of(nodes, node, PART_AUDIENCE) != NULL;
        linked += link_of(nodes, node) != NULL;
    }
    assert(alive == scene->nodes_alive && scene->nodes_dying == 0);
    assert(linked == scene->followers.link_count);
    assert(in_scene == scene->nodes_in_scene && with_audience == scene->audience_count);
#else
    (void)scene;
#endif
}
