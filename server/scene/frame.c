// The steps of a frame: input, physics, process, and its end.
#include "server/scene/notices.h"
#include "server/scene/structure.h"

static inline scened_status run_pass(scened_scene *scene, pass_kind kind, double delta,
                                     double alpha) {
    TRY(passes_refresh(scene, kind));
    scene->lifecycle.runs++;
    const instance_list *list = &scene->passes[kind].members;
    for (size_t i = 0, count = list->count; i < count;) {
        instance *running = instance_in_turn(list->items, count, i);
        if (running->node && running->type->bulk.run) {
            i += running->type->bulk.run(scene, list->items + i, count - i,
                                         &(pass_step){kind, delta, alpha});
            after_callback(scene, list->items[i - 1]);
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
    scened_status status = notices_deliver_queued(scene);
    if (status == SCENED_OK)
        status = run_pass(scene, PASS_PHYSICS, delta, 0);
    if (status == SCENED_OK && scene->simulation.step)
        status = scene->simulation.step(scene->simulation.self, delta);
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

scened_status scened_end_frame(scened_scene *scene) {
    TRY(scene_check_at_rest(scene));
    TRY(scene_publish_frame(scene));
    compact_slice(&scene->sweep, &scene->nodes, scene->nodes_in_scene);
    scene->is_calling = true;
    for (size_t i = 0; i < scene->moved.count && scene->world_watchers; i++)
        scene_tell_node(scene, scene->moved.items[i], NOTICE_WORLD_CHANGED, NULL);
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
