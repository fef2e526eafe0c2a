// An export copies its subtree at one moment, which is quick, and writes that copy off the loop.
#include "server/assets/gltf_export.h"
#include "server/assets/origin.h"
#include "server/commands/scene_file.h"
#include "server/commands/table.h"
#include "server/commands/task.h"

#include <inttypes.h>

typedef struct export_task {
    task base;
    scened_id top;
    bool is_gltf;
    size_t count; ///< Of the nodes, when it was asked for.
    gltf_export_options options;
    char *asset_above;
    blueprint plan;
    whole_scene whole;
    warning_list warnings;
    buffer reply; ///< The whole of it, so that the loop need not copy the document.
} export_task;

static bool clean_export(task *base) {
    export_task *own = (export_task *)base;
    buffer_free(&own->reply);
    buffer_free(&own->warnings.lines);
    free(own->asset_above);
    own->asset_above = NULL;
    return blueprint_free_some(&own->plan);
}

static job_state hand_over(call *self, task *base) {
    export_task *own = (export_task *)base;
    buffer_free(&self->reply);
    self->reply = own->reply;
    own->reply = (buffer){0};
    return JOB_DONE;
}

static scened_status write_document(task *base, scened_error *error) {
    export_task *own = (export_task *)base;
    size_t most = base->service->options.max_reply;
    scened_status status = SCENED_OK;
    json_write_key(&own->reply, "document");
    if (own->is_gltf)
        status = gltf_export(&own->plan, &own->options, &own->reply, &own->warnings, error);
    else
        scene_file_write(&own->plan, &own->whole, base->service->epoch, &own->reply, most);
    warnings_write(&own->warnings, &own->reply);
    if (status == SCENED_OK && (own->reply.failed || own->warnings.lines.failed))
        status = FAIL_MEMORY(error);
    return status;
}

static scened_status check_top(call *self, const export_task *own) {
    if (scened_exists(self->scene, own->top))
        return SCENED_OK;
    return FAIL(&self->error, SCENED_NOT_FOUND, "\"node\": node %" PRIu64 " was removed", own->top);
}

/// What a scene has besides its tree, and glTF has no place for.
static void warn_of_scene(scened_scene *scene, warning_list *warnings) {
    scened_id detached = SCENED_NO_NODE;
    scened_find_first(scene, &(scened_query){.detached = true}, &detached);
    if (detached)
        warnings_add(warnings, "the detached nodes were left out");
    if (scened_camera(scene))
        warnings_add(warnings, "which camera is active was left out");
}

static scened_status capture_nodes(call *self, export_task *own) {
    if (own->top == SCENED_ROOT && !own->is_gltf)
        return scene_file_capture(self->scene, &own->plan, &own->whole, &self->error);
    return blueprint_capture(&own->plan, self->scene, own->top, &self->error);
}

static job_state capture(call *self, task *base) {
    export_task *own = (export_task *)base;
    if (check_top(self, own) != SCENED_OK || capture_nodes(self, own) != SCENED_OK)
        return JOB_FAILED;
    const scened_server_options *limits = &self->service->options;
    own->options = (gltf_export_options){.folder = self->service->assets,
                                         .max_file = limits->max_file,
                                         .max_size = limits->max_reply,
                                         .is_whole_scene = own->top == SCENED_ROOT,
                                         .above = {.axes = BASIS_IDENTITY},
                                         .is_unwanted = &base->is_unwanted};
    scened_id parent = scened_parent(self->scene, own->top);
    scened_mat4 above;
    if (parent && scened_get_world_matrix(self->scene, parent, &above) == SCENED_OK)
        own->options.above = affine_from_mat4(&above);
    while (parent && !origin_holds_file(self->scene, parent))
        parent = scened_parent(self->scene, parent);
    if (parent && !(own->asset_above = strdup(origin_asset(self->scene, parent)))) {
        (void)FAIL_MEMORY(&self->error);
        return JOB_FAILED;
    }
    own->options.asset_above = own->asset_above;
    if (own->is_gltf && own->top == SCENED_ROOT)
        warn_of_scene(self->scene, &own->warnings);
    buffer_append(&own->reply, self->reply.data, self->reply.size);
    return task_send_away(base, write_document, hand_over);
}

static scened_status prepare(task *base, scened_error *error) {
    export_task *own = (export_task *)base;
    TRY(blueprint_open(&own->plan, &base->service->options.scene, error));
    return blueprint_prepare(&own->plan, own->count, error);
}

static job_state send_to_prepare(call *self, task *base) {
    (void)self;
    return task_send_away(base, prepare, capture);
}

scened_status run_export(call *self, const arguments *args) {
    scened_id top;
    TRY(call_node(self, args, KEY_NODE, SCENED_ROOT, &top));
    size_t count = blueprint_measure(self->scene, top);
    bool is_gltf = argument_is(args, KEY_FORMAT, "gltf");
    TRY(call_check_reply(self, count * strlen(is_gltf ? "{},0," : "{\"depth\":1},")));
    export_task *own = task_start(self, sizeof *own, send_to_prepare, clean_export);
    if (!own)
        return FAIL_MEMORY(&self->error);
    own->top = top;
    own->count = count;
    own->is_gltf = is_gltf;
    return SCENED_OK;
}
