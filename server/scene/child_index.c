#include "server/scene/child_index.h"

#include <stdlib.h>

enum {
    RUN_LENGTH = 256,
};

typedef struct run {
    scened_id first;
    uint32_t count;
} run;

typedef struct child_index {
    ARRAY(run) runs;
} child_index;

void child_index_free(side_record *side) {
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

slot child_at(node_storage *nodes, slot parent, uint32_t index) {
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

void child_index_add(node_storage *nodes, slot child) {
    child_index *index = index_of(nodes, nodes->links[child].parent);
    if (!index)
        return;
    run *home = run_of(nodes, index, child);
    home->count++;
    if (!sibling_before(nodes, child))
        home->first = nodes->ids[child];
}

void child_index_remove(node_storage *nodes, slot child) {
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
