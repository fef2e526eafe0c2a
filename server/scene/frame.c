// The steps of a frame: input, physics, process, and its end.
#include "protocol/json_read.h"
#include "server/scene/structure.h"

/// In the input queue, each is followed by its JSON.
typedef struct queued_input {
    scened_id node;
    uint64_t client;
    size_t size;
} queued_input;

/// Carries out what a callback has just set off, before the next one runs.
static inline void after_callback(scened_scene *scene, const instance *running) {
    if (!scene->journal.depth && !scene_needs_settling(scene))
        return;
    lifecycle_close_batches(scene, running);
    scene->is_calling = false;
    lifecycle_settle(scene);
    scene->is_calling = true;
}

scened_status scened_send_input(scened_scene *scene, scened_id node, const char *event,
                                uint64_t client) {
    slot at;
    TRY(find_to_edit(scene, node, &at));
    REQUIRE(scene, event);
    queued_input queued = {node, client, strlen(event)};
    if (queued.size > SCENED_MAX_INPUT_SIZE)
        return FAIL(&scene->error, SCENED_LIMIT, "the event is %zu bytes, and the limit is %d",
                    queued.size, SCENED_MAX_INPUT_SIZE);
    if (scene->input_size + queued.size > (size_t)SCENED_MAX_INPUT_QUEUE)
        return FAIL(&scene->error, SCENED_LIMIT,
                    "the input that waits for the next tick has reached its limit of %d bytes",
                    SCENED_MAX_INPUT_QUEUE);
    cJSON *parsed;
    TRY(json_parse_value(event, &parsed, &scene->error));
    bool has_type = cJSON_IsString(json_get(parsed, "type"));
    cJSON_Delete(parsed);
    if (!has_type)
        return FAIL(&scene->error, SCENED_INVALID_ARGUMENT,
                    "the event must be an object with a string \"type\"");
    if (!buffer_reserve(&scene->input, sizeof queued + queued.size))
        return FAIL_MEMORY(&scene->error);
    buffer_append(&scene->input, &queued, sizeof queued);
    buffer_append(&scene->input, event, queued.size);
    scene->input_size += queued.size;
    return SCENED_OK;
}

/// With children first, a subtree's instances are one run of the list, which ends with its top's.
static void find_listeners(const scened_scene *scene, slot top, size_t *first, size_t *end) {
    const instance_list *list = &scene->passes[PASS_INPUT].members;
    *first = *end = passes_search(&scene->nodes, list->items, list->count, top);
    while (*end < list->count && list->items[*end]->node == top)
        ++*end;
    for (size_t low = 0; low < *first;) {
        size_t middle = low + (*first - low) / 2;
        if (tree_contains(&scene->nodes, top, list->items[middle]->node))
            *first = middle;
        else
            low = middle + 1;
    }
}

static scened_status deliver(scened_scene *scene, const queued_input *queued, const char *text) {
    slot top = slot_of(&scene->nodes, queued->node);
    if (!has_flag(&scene->nodes, top, NODE_IN_SCENE))
        return SCENED_OK;
    TRY(passes_refresh(scene, PASS_INPUT));
    size_t at, end;
    find_listeners(scene, top, &at, &end);
    if (at == end)
        return SCENED_OK;
    cJSON *event;
    if (json_parse(text, queued->size, &event, NULL) != SCENED_OK)
        return FAIL_MEMORY(&scene->error);
    scened_input input = {json_get(event, "type")->valuestring, (const scened_json *)event,
                          queued->client};
    for (bool is_handled = false; at < end && !is_handled; at++) {
        instance *running = scene->passes[PASS_INPUT].members.items[at];
        if (!is_processed(scene, running->node))
            continue;
        scened_context self = context_for(scene, running);
        is_handled = running->type->callbacks.on_input(&self, &input);
        after_callback(scene, running);
    }
    cJSON_Delete(event);
    return SCENED_OK;
}

/// Events that callbacks send meanwhile wait for the next tick, as do the rest after a failure.
static scened_status deliver_input(scened_scene *scene) {
    buffer *queue = &scene->input;
    scened_status status = SCENED_OK;
    size_t done = 0;
    for (size_t end = queue->size; done < end;) {
        queued_input queued;
        memcpy(&queued, queue->data + done, sizeof queued);
        if ((status = deliver(scene, &queued, queue->data + done + sizeof queued)) != SCENED_OK)
            break;
        done += sizeof queued + queued.size;
        scene->input_size -= queued.size;
    }
    queue->size -= done;
    if (queue->size)
        memmove(queue->data, queue->data + done, queue->size);
    else
        buffer_reset(queue);
    return status;
}

static inline scened_status run_pass(scened_scene *scene, pass_kind kind, double delta,
                                     double alpha) {
    TRY(passes_refresh(scene, kind));
    const instance_list *list = &scene->passes[kind].members;
    for (size_t i = 0, count = list->count; i < count;) {
        instance *running = instance_in_turn(list->items, count, i);
        if (running->node && running->type->bulk.run) {
            i += running->type->bulk.run(scene, list->items + i, count - i, delta);
            continue;
        }
        i++;
        if (!is_processed(scene, running->node))
            continue;
        scened_context self = context_for(scene, running);
        if (kind == PASS_PHYSICS)
            running->type->callbacks.on_physics_process(&self, delta);
        else
            running->type->callbacks.on_process(&self, delta, alpha);
        after_callback(scene, running);
    }
    return SCENED_OK;
}

static scened_status check_pass(scened_scene *scene, double delta, double alpha) {
    TRY(scene_check_at_rest(scene));
    if (!isfinite(delta) || delta < 0)
        return FAIL(&scene->error, SCENED_INVALID_ARGUMENT, "delta is negative or not finite");
    if (!(alpha >= 0 && alpha <= 1))
        return FAIL(&scene->error, SCENED_INVALID_ARGUMENT, "alpha is not from 0 to 1");
    return SCENED_OK;
}

scened_status scened_physics_tick(scened_scene *scene, double delta) {
    TRY(check_pass(scene, delta, 0));
    scene->is_calling = true;
    scened_status status = deliver_input(scene);
    if (status == SCENED_OK)
        status = run_pass(scene, PASS_PHYSICS, delta, 0);
    scene->is_calling = false;
    scene->tick += status == SCENED_OK;
    return status;
}

scened_status scened_process(scened_scene *scene, double delta, double alpha) {
    TRY(check_pass(scene, delta, alpha));
    scene->is_calling = true;
    scened_status status = run_pass(scene, PASS_PROCESS, delta, alpha);
    scene->is_calling = false;
    return status;
}

static void tell_world_changed(scened_scene *scene, scened_id id) {
    // Holding the list keeps its instances alive, whatever the callbacks do to the node.
    part *list = part_of(&scene->nodes, slot_of(&scene->nodes, id), PART_BEHAVIORS);
    if (!list)
        return;
    list->holders++;
    for (size_t i = 0; i < list->count; i++) {
        instance *running = attachment_at(list, i)->running;
        if (!running->node || !running->type->callbacks.on_world_changed)
            continue;
        scened_context self = context_for(scene, running);
        running->type->callbacks.on_world_changed(&self);
        after_callback(scene, running);
    }
    structure_release_part(scene, PART_BEHAVIORS, list);
}

scened_status scened_end_frame(scened_scene *scene) {
    TRY(scene_check_at_rest(scene));
    TRY(scene_publish_frame(scene));
    compact_slice(&scene->sweep, &scene->nodes, scene->nodes_in_scene);
    scene->is_calling = true;
    for (size_t i = 0; i < scene->moved.count && scene->world_watchers; i++)
        tell_world_changed(scene, scene->moved.items[i]);
    scene->is_calling = false;
    return SCENED_OK;
}

const scened_id *scened_moved_nodes(const scened_scene *scene, size_t *count) {
    if (count)
        *count = scene->moved.count;
    return scene->moved.items;
}

uint64_t scened_tick_count(const scened_scene *scene) {
    return scene->tick;
}

void scened_set_paused(scened_scene *scene, bool paused) {
    scene->paused = paused;
}

bool scened_is_paused(const scened_scene *scene) {
    return scene->paused;
}
