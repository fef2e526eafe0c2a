// Runs on_exit_scene, on_enter_scene, on_ready and on_parameters, once the edits that call for them
// are final.
//
// An edit only takes note of the instances that it affects. Settling then compares where each one
// is with what it has been told, so a node that a batch adds and removes hears nothing.
#include "server/scene/internal.h"

#include <inttypes.h>

// ---- Taking notes ------------------------------------------------------------------------------

scened_status lifecycle_reserve(scened_scene *scene, size_t count) {
    return ARRAY_RESERVE(scene->lifecycle.notes, count) ? SCENED_OK : FAIL_MEMORY(&scene->error);
}

static void set_noted(lifecycle_note note, bool is_noted) {
    if (note.has_left)
        note.running->is_noted_leaving = is_noted;
    else
        note.running->is_noted = is_noted;
}

/// A note that is waiting already does for a second like it, so there are at most two an instance.
void lifecycle_note_instance(scened_scene *scene, instance *running, bool has_left) {
    has_left = has_left && running->has_entered;
    if (has_left ? running->is_noted_leaving : running->is_noted)
        return;
    assert(scene->lifecycle.notes.count < scene->lifecycle.notes.capacity);
    lifecycle_note note = {running, has_left};
    set_noted(note, true);
    running->holders++;
    scene->lifecycle.notes.items[scene->lifecycle.notes.count++] = note;
}

void lifecycle_note_node(scened_scene *scene, slot node, bool has_left) {
    const part *list = part_of(&scene->nodes, node, PART_BEHAVIORS);
    for (size_t i = 0; i < part_count(list); i++)
        lifecycle_note_instance(scene, attachment_at(list, i)->running, has_left);
}

void lifecycle_note_subtree(scened_scene *scene, slot top, bool has_left) {
    const node_storage *nodes = &scene->nodes;
    for (slot node = first_leaf(nodes, top); node; node = walk_children_first(nodes, top, node))
        lifecycle_note_node(scene, node, has_left);
}

void lifecycle_forget(scened_scene *scene, size_t count) {
    while (scene->lifecycle.notes.count > count) {
        lifecycle_note note = scene->lifecycle.notes.items[--scene->lifecycle.notes.count];
        set_noted(note, false);
        instance_release(scene, note.running);
    }
}

// ---- Settling ----------------------------------------------------------------------------------

/// Rolls back the batches that a callback left open.
static void close_batches(scened_scene *scene, const instance *culprit) {
    if (scene->journal.depth)
        scene_log(scene, SCENED_LOG_WARN,
                  "behavior \"%s\" on node %" PRIu64 " left a batch open; it was rolled back",
                  culprit->type->name, culprit->id);
    while (scene->journal.depth)
        journal_rollback(scene);
}

static bool is_stopped(const lifecycle *work) {
    return work->rounds > SCENED_MAX_CALLBACK_ROUNDS ||
           work->chained_calls > SCENED_MAX_CHAINED_CALLBACKS;
}

static void call(scened_scene *scene, instance *running, void (*callback)(const scened_context *)) {
    lifecycle *work = &scene->lifecycle;
    if (!callback)
        return;
    work->chained_calls += work->rounds > 1;
    if (is_stopped(work))
        return;
    scened_context self = context_for(scene, running);
    callback(&self);
    close_batches(scene, running);
}

/// Looks at where an instance is now. True if it is attached to a node in the scene.
static bool locate(scened_scene *scene, instance *running) {
    slot node = slot_of(&scene->nodes, running->id);
    const part *list = part_of(&scene->nodes, node, PART_BEHAVIORS);
    size_t position = 0;
    while (position < part_count(list) && attachment_at(list, position)->running != running)
        position++;
    bool is_attached = position < part_count(list);
    if (is_attached) {
        parameter_set *given = attachment_at(list, position)->given;
        running->has_new_parameters |= given != running->given;
        given->holders++;
        parameters_release(running->given);
        running->given = given;
        running->position = (uint16_t)position;
    }
    bool in_scene = is_attached && has_flag(&scene->nodes, node, NODE_IN_SCENE);
    passes_place(scene, running, in_scene ? node : NO_SLOT);
    return in_scene;
}

static void hold_in(instance_list *list, instance *running) {
    assert(list->count < list->capacity);
    running->holders++;
    list->items[list->count++] = running;
}

/// Puts the instances of `list` that are in the scene first, and in order.
static void arrange(scened_scene *scene, instance_list *list, tree_order order) {
    size_t present = 0;
    for (size_t i = 0; i < list->count; i++) {
        instance *running = list->items[i];
        if (!locate(scene, running))
            continue;
        list->items[i] = list->items[present];
        list->items[present++] = running;
    }
    if (!instances_sort(&scene->nodes, list->items, present, order))
        scene_log(scene, SCENED_LOG_ERROR, "out of memory: lifecycle callbacks run out of order");
}

static void tell_of_parameters(scened_scene *scene, instance *running) {
    if (!running->has_new_parameters || !running->has_entered || !running->node)
        return;
    running->has_new_parameters = false;
    call(scene, running, running->type->on_parameters);
}

/// Runs the exits that the present notes call for, and lists who may have to enter.
static void run_exits(scened_scene *scene) {
    lifecycle *work = &scene->lifecycle;
    size_t count = work->notes.count;
    for (size_t i = 0; i < count; i++) {
        lifecycle_note note = work->notes.items[i];
        instance *running = note.running;
        set_noted(note, false);
        locate(scene, running);
        if (running->has_entered && note.has_left) {
            running->has_entered = false;
            call(scene, running, running->type->callbacks.on_exit_scene);
        }
        tell_of_parameters(scene, running);
        if (!running->has_entered && !running->is_entering) {
            running->is_entering = true;
            hold_in(&work->entering, running);
        }
        instance_release(scene, running);
    }
    work->notes.count -= count;
    memmove(work->notes.items, work->notes.items + count,
            work->notes.count * sizeof(lifecycle_note));
}

static void run_enters(scened_scene *scene) {
    lifecycle *work = &scene->lifecycle;
    arrange(scene, &work->entering, PARENTS_FIRST);
    for (size_t i = 0; i < work->entering.count; i++) {
        instance *running = work->entering.items[i];
        running->is_entering = false;
        if (locate(scene, running)) {
            running->has_entered = true;
            if (running->type->callbacks.on_save)
                saved_state_enter(scene, running);
            call(scene, running, running->type->callbacks.on_enter_scene);
            tell_of_parameters(scene, running);
            if (!running->is_ready && !running->is_readying && running->type->callbacks.on_ready) {
                running->is_readying = true;
                hold_in(&work->readying, running);
            }
        }
    }
    while (work->entering.count)
        instance_release(scene, work->entering.items[--work->entering.count]);
}

static void run_readies(scened_scene *scene) {
    lifecycle *work = &scene->lifecycle;
    arrange(scene, &work->readying, CHILDREN_FIRST);
    for (size_t i = 0; i < work->readying.count; i++) {
        instance *running = work->readying.items[i];
        running->is_readying = false;
        if (locate(scene, running) && running->has_entered) {
            running->is_ready = true;
            report_write(&scene->nodes, running->node, FIELD_BIT(CHANGE_SAVED));
            call(scene, running, running->type->callbacks.on_ready);
        }
    }
    while (work->readying.count)
        instance_release(scene, work->readying.items[--work->readying.count]);
}

static void settle(scened_scene *scene) {
    lifecycle *work = &scene->lifecycle;
    scene->is_calling = true;
    work->rounds = work->chained_calls = 0;
    while (work->notes.count) {
        work->rounds++;
        run_exits(scene);
        run_enters(scene);
        // What on_enter_scene adds is part of the subtree that on_ready waits for.
        if (work->notes.count == 0)
            run_readies(scene);
    }
    scene->is_calling = false;
    if (is_stopped(work))
        scene_log(scene, SCENED_LOG_ERROR,
                  "lifecycle callbacks kept setting each other off, and were stopped at the limit "
                  "of %d rounds or %d calls",
                  SCENED_MAX_CALLBACK_ROUNDS, SCENED_MAX_CHAINED_CALLBACKS);
    for (size_t i = 0; i < scene->dying.count && scene->followers.link_count; i++)
        links_end_with(scene, scene->dying.items[i]);
    while (scene->dying.count)
        tree_destroy(scene, scene->dying.items[--scene->dying.count]);
}

scened_status lifecycle_settle(scened_scene *scene) {
    if (scene->journal.depth || scene->is_calling)
        return SCENED_OK;
    scene->lifecycle.runs++;
    settle(scene);
    return SCENED_OK;
}

void lifecycle_settle_in_pass(scened_scene *scene, const instance *last_called) {
    close_batches(scene, last_called);
    settle(scene);
    scene->is_calling = true;
}

void lifecycle_free(scened_scene *scene) {
    lifecycle_forget(scene, 0);
    free(scene->lifecycle.notes.items);
    free(scene->lifecycle.entering.items);
    free(scene->lifecycle.readying.items);
}
