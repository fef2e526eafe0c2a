#include "server/scene/passes.h"

#include "server/scene/state.h"

#include <stdlib.h>

enum {
    /// Past one arrival for this many listed, sorting them all beats searching for each place.
    MERGE_SHARE = 16,
};

static bool is_in_pass(const instance *running, pass_kind kind) {
    const scened_behavior *callbacks = &running->type->callbacks;
    if (running->type->is_wanted && !running->type->is_wanted(running->given->settings, kind))
        return false;
    return kind == PASS_PHYSICS   ? callbacks->on_physics_process != NULL
           : kind == PASS_PROCESS ? callbacks->on_process != NULL
                                  : callbacks->on_input != NULL;
}

void passes_place(scened_scene *scene, instance *running, slot node) {
    instance_list *arrivals = &scene->passes.arrivals;
    running->node = node;
    if (running->is_listed)
        scene->passes.has_stale = running->is_stale = true;
    if (!node && running->waiting) {
        instance *last = arrivals->items[--arrivals->count];
        arrivals->items[running->waiting - 1] = last;
        last->waiting = running->waiting;
        running->waiting = 0;
    } else if (node && !running->waiting &&
               (is_in_pass(running, PASS_PHYSICS) || is_in_pass(running, PASS_PROCESS) ||
                is_in_pass(running, PASS_INPUT))) {
        arrivals->items[arrivals->count++] = running;
        running->waiting = (uint32_t)arrivals->count;
    }
}

static void drop_stale(scened_scene *scene) {
    instance_list *listed = &scene->passes.listed;
    size_t kept = 0;
    for (size_t i = 0; i < listed->count; i++) {
        instance *running = listed->items[i];
        if (running->is_stale) {
            running->is_listed = running->is_stale = false;
            instance_free_if_unused(scene, running);
        } else {
            listed->items[kept++] = running;
        }
    }
    listed->count = kept;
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

static bool admit_arrivals(scened_scene *scene) {
    instance_list *listed = &scene->passes.listed, *arrivals = &scene->passes.arrivals;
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
        admitted->is_listed = true;
        admitted->waiting = 0;
    }
    return true;
}

scened_status passes_refresh(scened_scene *scene) {
    pass_lists *lists = &scene->passes;
    if (!lists->has_stale && lists->arrivals.count == 0)
        return SCENED_OK;
    if (lists->has_stale)
        drop_stale(scene);
    if (lists->arrivals.count && !admit_arrivals(scene))
        return FAIL_MEMORY(&scene->error);
    lists->has_stale = false;
    for (pass_kind kind = 0; kind < PASS_KINDS; kind++)
        lists->of[kind].count = 0;
    for (size_t i = 0; i < lists->listed.count; i++)
        for (pass_kind kind = 0; kind < PASS_KINDS; kind++)
            if (is_in_pass(lists->listed.items[i], kind))
                lists->of[kind].items[lists->of[kind].count++] = lists->listed.items[i];
    return SCENED_OK;
}

void passes_free(scened_scene *scene) {
    drop_stale(scene);
    free(scene->passes.listed.items);
    free(scene->passes.arrivals.items);
    for (pass_kind kind = 0; kind < PASS_KINDS; kind++)
        free(scene->passes.of[kind].items);
}
