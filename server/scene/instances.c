// The life of a behavior's instances, from allocation to on_free.
#include "server/scene/instances.h"

#include "server/scene/saved_state.h"
#include "server/scene/state.h"

#include <stdlib.h>

void parameters_release(parameter_set *given) {
    if (given && --given->holders == 0)
        free(given);
}

/// Every list of instances has room for them all, so that running callbacks needs no memory.
static bool reserve_list(const scened_scene *scene, instance_list *list) {
    return ARRAY_RESERVE(*list, scene->instance_count + 1 - list->count);
}

static bool reserve_lists(scened_scene *scene) {
    for (pass_kind kind = 0; kind < PASS_KINDS; kind++)
        if (!reserve_list(scene, &scene->passes[kind].members) ||
            !reserve_list(scene, &scene->passes[kind].arrivals))
            return false;
    return reserve_list(scene, &scene->lifecycle.entering) &&
           reserve_list(scene, &scene->lifecycle.readying);
}

instance *instance_create(scened_scene *scene, behavior_type *type, parameter_set *given,
                          scened_id id) {
    instance *created =
        reserve_lists(scene) ? calloc(1, sizeof *created + type->callbacks.state_size) : NULL;
    if (!created)
        return NULL;
    *created = (instance){.type = type, .given = given, .id = id, .holders = 1};
    given->holders++;
    scene->instance_count++;
    type->instance_count++;
    scene->world_watchers += type->callbacks.on_world_changed != NULL;
    return created;
}

instance_extras *instance_obtain_extras(instance *running) {
    if (!running->extras)
        running->extras = calloc(1, sizeof *running->extras);
    return running->extras;
}

static void free_extras(instance *running) {
    if (!running->extras)
        return;
    saved_state_release(running->extras->saved);
    free(running->extras->fault);
    free(running->extras);
    running->extras = NULL;
}

void instance_free_if_unused(scened_scene *scene, instance *running) {
    if (running->holders || running->listed)
        return;
    free(running);
    scene->instance_count--;
}

void instance_release(scened_scene *scene, instance *running) {
    if (--running->holders)
        return;
    const scened_behavior *callbacks = &running->type->callbacks;
    if (callbacks->on_free)
        callbacks->on_free(running->state, callbacks->user_data);
    scene->world_watchers -= callbacks->on_world_changed != NULL;
    running->type->instance_count--;
    free_extras(running);
    passes_place(scene, running, NO_SLOT);
    parameters_release(running->given);
    running->given = NULL;
    instance_free_if_unused(scene, running);
}

void attachments_release(scened_scene *scene, const part *list) {
    for (size_t i = 0; i < list->count; i++) {
        instance_release(scene, attachment_at(list, i)->running);
        parameters_release(attachment_at(list, i)->given);
    }
}

part *attachments_duplicate(scened_scene *scene, const part *list, scened_id id) {
    part *copy = part_create(NULL, list->count * sizeof(attachment), 0);
    for (attachment *items = copy ? (void *)copy->data : NULL; copy && copy->count < list->count;) {
        const attachment *original = attachment_at(list, copy->count);
        instance *fresh = instance_create(scene, original->running->type, original->given, id);
        if (!fresh) {
            attachments_release(scene, copy);
            free(copy);
            return NULL;
        }
        original->given->holders++;
        items[copy->count++] = (attachment){fresh, original->given};
    }
    return copy;
}

void behaviors_follow(const node_storage *nodes, slot node) {
    const part *list = part_of(nodes, node, PART_BEHAVIORS);
    for (size_t i = 0; i < part_count(list); i++)
        if (attachment_at(list, i)->running->node)
            attachment_at(list, i)->running->node = node;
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
    ranked *sorted = malloc(count * (sizeof *sorted + sizeof(uint32_t)));
    if (!sorted)
        return false;
    uint32_t *ranks = (uint32_t *)(sorted + count);
    for (size_t i = 0; i < count; i++)
        ranks[i] = items[i]->node;
    bool is_ranked = tree_order_rank(nodes, ranks, count, order);
    if (is_ranked) {
        for (size_t i = 0; i < count; i++)
            sorted[i] = (ranked){(uint64_t)ranks[i] << 32 | items[i]->position, items[i]};
        qsort(sorted, count, sizeof *sorted, compare_ranked);
        for (size_t i = 0; i < count; i++)
            items[i] = sorted[i].running;
    }
    free(sorted);
    return is_ranked;
}
