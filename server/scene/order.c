// The depth-first order of the tree, and the two things that are kept in it.
//
// No node stores its place in that order, which one edit could change for all of them. Two nodes
// are compared by climbing to their common ancestor, and many are ranked at once by sorting just
// them and their ancestors.
//
// Each pass has a list of the instances with its callback, children first. An edit only marks an
// instance as stale or lists it as an arrival, and the list is mended before the pass next runs.
//
// Slots are kept parents first, so that propagation reads its arrays from front to back. That is
// only for speed: edits scatter the nodes, and the compactor swaps them back, a slice each frame.
#include "server/scene/internal.h"

enum {
    /// Past one arrival for this many listed, sorting them all beats searching for each place.
    MERGE_SHARE = 16,
    ALL_PASSES = (1 << PASS_KINDS) - 1,

    SLICE_WORK = 1 << 15, ///< Links touched in one frame: about a millisecond when all are cold.
    SWAP_WORK = 12,
    MOST_CHILDREN_TO_MOVE = 1024, ///< Each child names its parent's slot.
    SCATTERED_SHARE = 16,         ///< A run starts when one node in this many is out of order.
};

// ---- Comparing and ranking nodes ---------------------------------------------------------------

static slot ancestor_at(const node_storage *nodes, slot node, uint32_t depth) {
    for (uint32_t at = nodes->records[node].depth; at > depth; at--)
        node = nodes->links[node].parent;
    return node;
}

/// Whether `a` comes strictly before `b` when children go first.
static bool tree_order_precedes(const node_storage *nodes, slot a, slot b) {
    uint32_t depth_a = nodes->records[a].depth, depth_b = nodes->records[b].depth;
    a = ancestor_at(nodes, a, depth_b);
    b = ancestor_at(nodes, b, depth_a);
    if (a == b)
        return depth_a > depth_b;
    while (nodes->links[a].parent != nodes->links[b].parent) {
        a = nodes->links[a].parent;
        b = nodes->links[b].parent;
    }
    return nodes->records[a].order < nodes->records[b].order;
}

bool tree_contains(const node_storage *nodes, slot top, slot node) {
    return ancestor_at(nodes, node, nodes->records[top].depth) == top;
}

/// One of the given nodes or their ancestors, which together form a smaller tree.
typedef struct branch {
    int64_t order;
    uint32_t depth;
    slot node;
    uint32_t size;      ///< Of its subtree in that smaller tree.
    uint32_t rank;      ///< Parents first.
    uint32_t next_rank; ///< For its next child.
} branch;

static int compare_branches(const void *left, const void *right) {
    const branch *a = left, *b = right;
    if (a->depth != b->depth)
        return a->depth < b->depth ? -1 : 1;
    return (a->order > b->order) - (a->order < b->order);
}

/// Lists the instances' nodes and their ancestors in the scratch array, each once.
static uint32_t gather_branches(node_storage *nodes, instance *const *items, size_t count) {
    uint32_t mark = storage_fresh_marks(nodes, 1), total = 0;
    for (size_t i = 0; i < count; i++)
        for (slot at = items[i]->node; at && node_visit(nodes, at, mark);
             at = node_parent(nodes, at))
            nodes->scratch[total++] = at;
    return total;
}

/// Ranks the nodes that were gathered. Gives the mark of the first branch's node, from which the
/// marks of the others count up.
static uint32_t rank_branches(node_storage *nodes, branch *branches, uint32_t total) {
    node_record *records = nodes->records;
    for (uint32_t i = 0; i < total; i++) {
        slot node = nodes->scratch[i];
        branches[i] = (branch){records[node].order, records[node].depth, node, 1, 0, 1};
    }
    qsort(branches, total, sizeof *branches, compare_branches);

    // Parents now come before children and siblings are in order. Marks lead back to the branches.
    assert(branches[0].node == ROOT_SLOT);
    uint32_t base = storage_fresh_marks(nodes, total);
    for (uint32_t i = 0; i < total; i++)
        records[branches[i].node].mark = base + i;
    for (uint32_t i = total - 1; i > 0; i--)
        branches[records[nodes->links[branches[i].node].parent].mark - base].size +=
            branches[i].size;
    for (uint32_t i = 1; i < total; i++) {
        branch *parent = &branches[records[nodes->links[branches[i].node].parent].mark - base];
        branches[i].rank = parent->next_rank;
        branches[i].next_rank = parent->next_rank + 1;
        parent->next_rank += branches[i].size;
    }
    return base;
}

typedef struct ranked {
    uint64_t key;
    instance *running;
} ranked;

static int compare_ranked(const void *left, const void *right) {
    const ranked *a = left, *b = right;
    return (a->key > b->key) - (a->key < b->key);
}

bool instances_sort(node_storage *nodes, instance **items, size_t count, tree_order order) {
    if (count < 2)
        return true;
    uint32_t total = gather_branches(nodes, items, count);
    ranked *sorted = malloc(count * sizeof *sorted + total * sizeof(branch));
    if (!sorted)
        return false;
    branch *branches = (branch *)(sorted + count);
    uint32_t base = rank_branches(nodes, branches, total);
    for (size_t i = 0; i < count; i++) {
        const branch *own = &branches[nodes->records[items[i]->node].mark - base];
        uint64_t rank = order == PARENTS_FIRST ? own->rank : own->rank + own->size - 1 - own->depth;
        sorted[i] = (ranked){rank << 32 | items[i]->position, items[i]};
    }
    qsort(sorted, count, sizeof *sorted, compare_ranked);
    for (size_t i = 0; i < count; i++)
        items[i] = sorted[i].running;
    free(sorted);
    return true;
}

// ---- The lists of the passes -------------------------------------------------------------------

static bool is_in_pass(const instance *running, pass_kind kind) {
    const scened_behavior *callbacks = &running->type->callbacks;
    const bulk_behavior *bulk = &running->type->bulk;
    if (bulk->is_in && !bulk->is_in(running, kind))
        return false;
    switch (kind) {
    case PASS_PHYSICS:
        return bulk->run || callbacks->on_physics_process;
    case PASS_PROCESS:
        return bulk->run || callbacks->on_process;
    case PASS_INPUT:
        return callbacks->on_input;
    default:
        return callbacks->on_signal || callbacks->on_player_signal || callbacks->on_client_joined ||
               callbacks->on_client_left;
    }
}

static void place_in(pass_list *list, pass_kind kind, instance *running) {
    instance_list *arrivals = &list->arrivals;
    uint32_t *waiting = &running->waiting[kind];
    bool belongs = running->node && is_in_pass(running, kind);
    if (belongs && !*waiting) {
        assert(arrivals->count < arrivals->capacity);
        arrivals->items[arrivals->count++] = running;
        *waiting = (uint32_t)arrivals->count;
    } else if (!belongs && *waiting) {
        assert(arrivals->items[*waiting - 1] == running);
        instance *last = arrivals->items[--arrivals->count];
        arrivals->items[*waiting - 1] = last;
        last->waiting[kind] = *waiting;
        *waiting = 0;
    }
    list->has_stale |= running->listed >> kind & 1;
}

void passes_place(scened_scene *scene, instance *running, slot node) {
    running->node = node;
    running->stale = running->listed;
    for (pass_kind kind = 0; kind < PASS_KINDS; kind++)
        place_in(&scene->passes[kind], kind, running);
}

static void drop_stale(scened_scene *scene, pass_kind kind) {
    instance_list *members = &scene->passes[kind].members;
    const unsigned bit = 1U << kind;
    size_t kept = 0;
    for (size_t i = 0; i < members->count; i++) {
        instance *running = instance_in_turn(members->items, members->count, i);
        if (running->stale & bit) {
            running->listed &= ~bit & ALL_PASSES;
            running->stale &= ~bit & ALL_PASSES;
            instance_free_if_unused(scene, running);
        } else {
            members->items[kept++] = running;
        }
    }
    members->count = kept;
    scene->passes[kind].has_stale = false;
}

size_t passes_search(const node_storage *nodes, instance *const *list, size_t count, slot node) {
    size_t low = 0;
    while (low < count) {
        size_t middle = low + (count - low) / 2;
        if (tree_order_precedes(nodes, list[middle]->node, node))
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}

/// Merges from the back, so that each listed instance moves once. A node's instances always arrive
/// together, so none of the arrivals shares a node with one that is listed.
static void merge(const node_storage *nodes, instance **listed, size_t count, instance **arrivals,
                  size_t arrival_count) {
    while (arrival_count--) {
        size_t place = passes_search(nodes, listed, count, arrivals[arrival_count]->node);
        memmove(&listed[place + arrival_count + 1], &listed[place],
                (count - place) * sizeof(instance *));
        assert(place == count ||
               listed[place + arrival_count + 1]->node != arrivals[arrival_count]->node);
        listed[place + arrival_count] = arrivals[arrival_count];
        count = place;
    }
}

static bool admit_arrivals(scened_scene *scene, pass_kind kind) {
    instance_list *listed = &scene->passes[kind].members, *arrivals = &scene->passes[kind].arrivals;
    assert(listed->count + arrivals->count <= listed->capacity);
    if (arrivals->count * MERGE_SHARE > listed->count) {
        memcpy(&listed->items[listed->count], arrivals->items,
               arrivals->count * sizeof(instance *));
        if (!instances_sort(&scene->nodes, listed->items, listed->count + arrivals->count,
                            CHILDREN_FIRST))
            return false;
    } else {
        if (!instances_sort(&scene->nodes, arrivals->items, arrivals->count, CHILDREN_FIRST))
            return false;
        merge(&scene->nodes, listed->items, listed->count, arrivals->items, arrivals->count);
    }
    listed->count += arrivals->count;
    while (arrivals->count) {
        instance *admitted = arrivals->items[--arrivals->count];
        admitted->listed = (admitted->listed | 1U << kind) & ALL_PASSES;
        admitted->waiting[kind] = 0;
    }
    return true;
}

scened_status passes_refresh(scened_scene *scene, pass_kind kind) {
    pass_list *list = &scene->passes[kind];
    size_t most = list->members.count + list->arrivals.count;
    if (most && (list->has_stale || list->arrivals.count)) {
        if (!ARRAY_RESERVE(list->peers, most))
            return FAIL_MEMORY(&scene->error);
        memset(list->peers.items, 0, most * sizeof(pass_peer));
    }
    if (list->has_stale)
        drop_stale(scene, kind);
    if (list->arrivals.count && !admit_arrivals(scene, kind))
        return FAIL_MEMORY(&scene->error);
    return SCENED_OK;
}

// Instances lie scattered in memory, and reading each would be half of what `spin` costs.
const pass_peer *pass_peers(scened_scene *scene, pass_kind kind, instance *const *items) {
    const pass_list *list = &scene->passes[kind];
    size_t first = (size_t)(items - list->members.items), left = list->members.count - first;
    pass_peer *peers = &list->peers.items[first];
    if (!peers->count || list->has_stale) {
        uint32_t count = 0;
        for (; count < left && instance_in_turn(items, left, count)->given == items[0]->given;
             count++)
            peers[count] = (pass_peer){items[count]->node, 0};
        peers->count = count;
    }
    for (uint32_t i = 0; i < peers->count; i++)
        assert(peers[i].node == items[i]->node && items[i]->given == items[0]->given);
    return peers;
}

void passes_free(scened_scene *scene) {
    for (pass_kind kind = 0; kind < PASS_KINDS; kind++) {
        drop_stale(scene, kind);
        free(scene->passes[kind].members.items);
        free(scene->passes[kind].arrivals.items);
        free(scene->passes[kind].peers.items);
    }
}

// ---- Compacting the slots ----------------------------------------------------------------------

static bool is_pinned(const node_storage *nodes, slot node) {
    return nodes->records[node].child_count > MOST_CHILDREN_TO_MOVE;
}

/// Tells a node's instances its new slot.
static void follow_with_instances(scened_scene *scene, slot node) {
    const part *list = part_of(&scene->nodes, node, PART_BEHAVIORS);
    for (size_t i = 0; i < part_count(list); i++) {
        instance *running = attachment_at(list, i)->running;
        if (running->node)
            running->node = node;
        for (pass_kind kind = 0; kind < PASS_KINDS; kind++) // Their peers hold slots too.
            scene->passes[kind].has_stale |= running->listed >> kind & 1;
    }
}

/// Moves a node to an unused slot, and tells everything that points to it.
static void relocate(scened_scene *scene, slot from, slot to) {
    node_storage *nodes = &scene->nodes;
    // The dirty and touched lists hold slots, so they must be empty.
    assert(from > ROOT_SLOT && to > ROOT_SLOT && !has_flag(nodes, from, NODE_DIRTY | NODE_TOUCHED));
    assert(!nodes->changes[from]);
    node_links *links = nodes->links;
    nodes->locals[to] = nodes->locals[from];
    nodes->worlds[to] = nodes->worlds[from];
    nodes->ids[to] = nodes->ids[from];
    nodes->records[to] = nodes->records[from];
    nodes->revisions[to] = nodes->revisions[from];
    if (has_flag(nodes, from, NODE_DETAIL))
        nodes->details[to] = nodes->details[from];
    node_links own = links[to] = links[from];

    slot *first = &links[own.parent].first_child;
    *(*first == from ? first : &links[own.previous].next) = to;
    links[own.next ? own.next : *first].previous = to;
    CHILD_EACH (child, nodes, to)
        links[child].parent = to;

    id_map_set(&nodes->slots_by_id, nodes->ids[to], to);
    if (nodes->records[to].side)
        nodes->records[to].side->node = to;
    follow_with_instances(scene, to);
}

static void swap(scened_scene *scene, slot node, slot target) {
    node_storage *nodes = &scene->nodes;
    if (has_flag(nodes, target, NODE_FREE)) {
        storage_unchain_free(nodes, target);
        relocate(scene, node, target);
        nodes->ids[node] = SCENED_NO_NODE;
        nodes->locals[node].flags = NODE_FREE;
        nodes->records[node] = (node_record){0};
        storage_chain_free(nodes, node);
    } else {
        slot spare = nodes->slot_count;
        assert(spare < nodes->capacity);
        relocate(scene, target, spare);
        relocate(scene, node, target);
        relocate(scene, spare, node);
        nodes->links[spare] = (node_links){0};
    }
}

/// Where to go on from. If the last node has left the scene, the one before it in memory will do.
static slot resume_point(const compactor *self, const node_storage *nodes) {
    slot node = slot_of(nodes, self->last);
    for (slot before = self->target; !has_flag(nodes, node, NODE_IN_SCENE);)
        node = --before;
    return node;
}

void compact_slice(scened_scene *scene) {
    compactor *self = &scene->compactor;
    node_storage *nodes = &scene->nodes;
    size_t nodes_in_scene = scene->nodes_in_scene;
    if (self->holds)
        return;
    if (!self->target) {
        if (self->scattered * SCATTERED_SHARE <= nodes_in_scene)
            return;
        *self = (compactor){.target = ROOT_SLOT + 1, .last = SCENED_ROOT};
    }
    slot node = resume_point(self, nodes);
    for (size_t work = 0; work < SLICE_WORK; work++) {
        while (self->target < nodes->slot_count && is_pinned(nodes, self->target))
            self->target++;
        node = walk_parents_first(nodes, ROOT_SLOT, node);
        if (!node || self->target == nodes->slot_count) {
            // If the last node was moved ahead between two slices, those in between were missed.
            if (nodes_in_scene > self->target)
                self->scattered += nodes_in_scene - self->target;
            self->target = NO_SLOT;
            return;
        }
        if (is_pinned(nodes, node))
            continue;
        if (node != self->target) {
            work += SWAP_WORK + nodes->records[node].child_count +
                    (size_t)2 * nodes->records[self->target].child_count;
            swap(scene, node, self->target);
        }
        node = self->target++;
    }
    self->last = nodes->ids[node];
}
