// A scene's life, and the steps that move it through time.
//
// A tick delivers the input that has waited, runs the physics pass and steps the bodies. A frame
// runs the process pass, and then ends: it propagates transforms, publishes the change set and
// tidies memory. Whoever owns the scene decides when each is due.
//
// While those would do nothing, the owner may let the scene sleep. It then adds a reader that hears
// of any change, so a scene that is awake pays nothing for being able to sleep.
#include "protocol/support/cpu.h"
#include "server/scene/internal.h"

#include <inttypes.h>
#include <unistr.h>

scened_scene_options scened_default_scene_options(void) {
    return (scened_scene_options){
        .max_nodes = 4000000,
        .max_depth = 1024,
        .max_name = 1024,
        .max_props = 1 << 20,
        .use_simd = true,
        .rewind = 1,
    };
}

scened_scene *scene_create_bare(const scened_scene_options *options) {
    scened_scene *scene = calloc(1, sizeof *scene);
    if (!scene)
        return NULL;
    scene->options = options ? *options : scened_default_scene_options();
    scene->options.rewind = fmin(fmax(scene->options.rewind, 0), MAX_PAST_SECONDS);
    scene->next_id = SCENED_ROOT;
    scene->id_limit = JSON_ID_LIMIT;
    scene->last_turn.about_x.w = 1;
    slot root;
    if (!storage_init(&scene->nodes) || !names_init(&scene->names) ||
        tree_create_node(scene, &root) != SCENED_OK) {
        scened_scene_destroy(scene);
        return NULL;
    }
    inherit_refresh(&scene->nodes, root);
    scene->nodes_in_scene = 1;
    return scene;
}

void scened_scene_destroy(scened_scene *scene) {
    if (!scene)
        return;
    scene->nodes.readers = NULL;
    while (scene->journal.depth)
        journal_rollback(scene);
    for (slot node = 0; node < scene->nodes.slot_count; node++)
        tree_free_side(scene, node);
    lifecycle_free(scene);
    passes_free(scene);
    registry_free(scene);
    free(scene->references.items);
    past_free(&scene->past);
    if (scene->simulation.destroy)
        scene->simulation.destroy(scene->simulation.self);
    names_free(&scene->names);
    links_free_index(&scene->followers);
    storage_free(&scene->nodes);
    free(scene->journal.steps.items);
    free(scene->dying.items);
    free(scene->destroyed.items);
    part_map_free(&scene->old_props.by_node);
    free(scene->moved.items);
    free(scene->moved_just_now.items);
    id_set_free(&scene->moved_earlier);
    id_set_free(&scene->batched);
    free(scene->pose_slots.items);
    notices_free(scene);
    version_list_free(&scene->versions);
    buffer_free(&scene->path);
    free(scene);
}

const scened_error *scened_scene_error(const scened_scene *scene) {
    return &scene->error;
}

size_t scened_node_count(const scened_scene *scene) {
    return scene->nodes_in_scene;
}

void scene_log(const scened_scene *scene, scened_log_level level, const char *format, ...) {
    if (!scene->options.log)
        return;
    char line[1024]; // Room for the longest that a script may log.
    FORMAT_ARGUMENTS(line, format);
    scene->options.log(scene->options.log_data, level, line);
}

// ---- Checks ------------------------------------------------------------------------------------

scened_status scene_check_at_rest(scened_scene *scene) {
    if (scene->is_calling || scene->journal.depth)
        return FAIL(&scene->error, SCENED_CONFLICT, "time cannot move %s",
                    scene->is_calling ? "from a callback" : "inside a batch");
    return SCENED_OK;
}

scened_status scene_check_utf8(scened_scene *scene, const char *what, const char *text) {
    if (!text || u8_check((const uint8_t *)text, strlen(text)))
        return FAIL(&scene->error, SCENED_INVALID_ARGUMENT, "the %s is %s", what,
                    text ? "not valid UTF-8" : "NULL");
    return SCENED_OK;
}

scened_status scene_check_text(scened_scene *scene, const char *what, const char *text) {
    TRY(scene_check_utf8(scene, what, text));
    size_t size = strlen(text);
    if (size > scene->options.max_name)
        return FAIL(&scene->error, SCENED_LIMIT, "the %s is %zu bytes, and --max-name is %" PRIu32,
                    what, size, scene->options.max_name);
    return SCENED_OK;
}

void scene_explain_missing(scened_scene *scene, scened_id id) {
    scened_fail(&scene->error, SCENED_NOT_FOUND, "node %" PRIu64 " %s", id,
                id && id < scene->next_id ? "was removed" : "does not exist");
}

// ---- Sleep -------------------------------------------------------------------------------------

static bool has_turns(const scened_scene *scene, pass_kind kind) {
    const pass_list *list = &scene->passes[kind];
    if (list->has_stale || list->arrivals.count)
        return true;
    for (size_t i = 0; i < list->members.count; i++) {
        const instance *each = list->members.items[i];
        if (each->type->is_still ? !each->type->is_still(scene, each)
                                 : is_processed(scene, each->node))
            return true;
    }
    return false;
}

static bool has_moving_bodies(const scened_scene *scene) {
    return scene->simulation.self && !scene->simulation.is_still(scene->simulation.self);
}

static bool needs_frame(const scened_scene *scene) {
    return scene->nodes.dirty.count || scene->nodes.touched.count || scene->destroyed.count ||
           scene->moved.count || scene->moved_earlier.count || scene->compactor.target ||
           scene->compactor.holds;
}

bool scene_is_still(const scened_scene *scene) {
    return !needs_frame(scene) && !scene->input.size && !scene_is_in_batch(scene) &&
           !has_moving_bodies(scene) && !has_turns(scene, PASS_PHYSICS) &&
           !has_turns(scene, PASS_PROCESS);
}

// ---- Ticks and frames --------------------------------------------------------------------------

/// Among many small scenes, each has left the cache by its next tick. Asking for the start of its
/// pass all at once lets the misses overlap.
static ALWAYS_INLINE void prefetch_pass(const node_storage *nodes, const pass_list *pass) {
    size_t count = pass->members.count < INSTANCES_AHEAD ? pass->members.count : INSTANCES_AHEAD;
    for (size_t i = 0; i < count; i++)
        prefetch_bytes(pass->members.items[i], sizeof(instance) + CACHE_LINE);
    for (size_t i = 0; i < count; i++) {
        slot node = pass->members.items[i]->node;
        __builtin_prefetch(pass->members.items[i]->given);
        __builtin_prefetch(&nodes->locals[node]);
        __builtin_prefetch(&nodes->details[node]);
        __builtin_prefetch(&nodes->worlds[node]);
        __builtin_prefetch(&nodes->links[node]);
        __builtin_prefetch(&nodes->ids[node]);
    }
}

static inline scened_status run_pass(scened_scene *scene, pass_kind kind, double delta,
                                     double alpha) {
    TRY(passes_refresh(scene, kind));
    scene->lifecycle.runs++;
    prefetch_pass(&scene->nodes, &scene->passes[kind]);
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
    scene->past.delta = delta > 0 ? delta : scene->past.delta;
    if (!scene->past.has_begun)
        past_capture(scene);
    scene->is_calling = true;
    scened_status status = notices_deliver_queued(scene);
    if (status == SCENED_OK)
        status = run_pass(scene, PASS_PHYSICS, delta, 0);
    if (status == SCENED_OK && has_moving_bodies(scene)) {
        time_account *outer = time_begin(scene->times, TIME_PHYSICS);
        status = scene->simulation.step(scene->simulation.self, delta);
        time_end(scene->times, outer);
    }
    scene->is_calling = false;
    scene->tick += status == SCENED_OK;
    past_capture(scene);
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
    past_capture(scene);
    TRY(scene_publish_frame(scene));
    compact_slice(scene);
    tree_validate(scene);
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
    scene_wake(scene);
    return scene->tick;
}

void scened_set_paused(scened_scene *scene, bool paused) {
    if (paused == scene->paused)
        return;
    scene->paused = paused;
    report_write(&scene->nodes, ROOT_SLOT, FIELD_BIT(FIELD_IS_PROCESSED));
}

bool scened_is_paused(const scened_scene *scene) {
    return scene->paused;
}
