#include "server/scene/passes.h"

#include "server/scene/state.h"

#include <stdlib.h>

enum {
    /// Past one arrival for this many listed, sorting them all beats searching for each place.
    MERGE_SHARE = 16,
    ALL_PASSES = (1 << PASS_KINDS) - 1,
};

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
        arrivals->items[arrivals->count++] = running;
        *waiting = (uint32_t)arrivals->count;
    } else if (!belongs && *waiting) {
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
        listed[place + arrival_count] = arrivals[arrival_count];
        count = place;
    }
}

static bool admit_arrivals(scened_scene *scene, pass_kind kind) {
    instance_list *listed = &scene->passes[kind].members, *arrivals = &scene->passes[kind].arrivals;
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
    if (scene->passes[kind].has_stale)
        drop_stale(scene, kind);
    if (scene->passes[kind].arrivals.count && !admit_arrivals(scene, kind))
        return FAIL_MEMORY(&scene->error);
    return SCENED_OK;
}

void passes_free(scened_scene *scene) {
    for (pass_kind kind = 0; kind < PASS_KINDS; kind++) {
        drop_stale(scene, kind);
        free(scene->passes[kind].members.items);
        free(scene->passes[kind].arrivals.items);
    }
}
