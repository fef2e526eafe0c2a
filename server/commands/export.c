// An export copies its subtree at one moment, which is quick, and writes that copy off the loop.
#include "server/assets/convert.h"
#include "server/assets/props.h"
#include "server/commands/scene_file.h"
#include "server/commands/table.h"

#include <inttypes.h>

typedef struct export_job {
    job base;
    stage *stage; ///< Held, since the copy may outlast the scene's place in the server.
    scened_id top;
    bool is_gltf;
    size_t count; ///< Of the nodes, when it was asked for.
    gltf_export_options options;
    char *asset_above;
    scene_image plan;
    warning_list warnings;
    buffer reply; ///< The whole of it, so that the loop need not copy the document.
} export_job;

static bool release_export(job *base) {
    export_job *own = (export_job *)base;
    buffer_free(&own->reply);
    buffer_free(&own->warnings.lines);
    free(own->asset_above);
    own->asset_above = NULL;
    if (!image_free_some(&own->plan))
        return false;
    stage_release(own->stage);
    return true;
}

static job_state hand_over(call *self, job *base) {
    export_job *own = (export_job *)base;
    buffer_free(&self->reply);
    self->reply = own->reply;
    own->reply = (buffer){0};
    return JOB_DONE;
}

static scened_status write_document(job *base, scened_error *error) {
    export_job *own = (export_job *)base;
    size_t most = own->stage->service->options.max_reply;
    scened_status status = SCENED_OK;
    json_write_key(&own->reply, "document");
    if (own->is_gltf)
        status = gltf_export(&own->plan, &own->options, &own->reply, &own->warnings, error);
    else
        scene_file_write(&own->plan, own->stage->service->epoch, &own->reply, most);
    warnings_write(&own->warnings, &own->reply);
    if (status == SCENED_OK && (own->reply.failed || own->warnings.lines.failed))
        status = FAIL_MEMORY(error);
    return status;
}

static scened_status check_top(call *self, const export_job *own) {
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

static scened_status capture_nodes(call *self, export_job *own) {
    bool has_room =
        own->top == SCENED_ROOT && !own->is_gltf
            ? image_take_scene(&own->plan, self->scene)
            : image_take_subtree(&own->plan, self->scene, slot_of(&self->scene->nodes, own->top));
    if (!has_room)
        return FAIL_MEMORY(&self->error);
    if (own->plan.is_whole && own->plan.has_left_ready)
        warnings_add(&own->warnings, "the state of its scripts was left out, so they will start "
                                     "afresh: ask for \"state\" to keep it");
    return call_check_reply(self, own->plan.heap.size);
}

static job_state capture(call *self, job *base) {
    export_job *own = (export_job *)base;
    if (check_top(self, own) != SCENED_OK || capture_nodes(self, own) != SCENED_OK)
        return JOB_FAILED;
    const scened_server_options *limits = &self->service->options;
    own->options = (gltf_export_options){.folder = self->service->assets,
                                         .max_file = limits->max_file,
                                         .max_size = limits->max_reply,
                                         .is_whole_scene = own->top == SCENED_ROOT,
                                         .above = {.axes = BASIS_IDENTITY},
                                         .is_unwanted = &base->is_ended};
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
    return call_offload(self, write_document, hand_over);
}

static scened_status prepare(job *base, scened_error *error) {
    export_job *own = (export_job *)base;
    bool has_room = image_open(&own->plan, &own->stage->service->options.scene) &&
                    image_prepare(&own->plan, own->count);
    return has_room ? SCENED_OK : FAIL_MEMORY(error);
}

static job_state send_to_prepare(call *self, job *base) {
    (void)base;
    return call_offload(self, prepare, capture);
}

scened_status run_export(call *self, const arguments *args) {
    scened_id top;
    TRY(call_node(self, args, KEY_NODE, SCENED_ROOT, &top));
    const node_storage *nodes = &self->scene->nodes;
    bool is_gltf = argument_is(args, KEY_FORMAT, "gltf"),
         has_state = argument_bool(args, KEY_STATE, false);
    if (has_state && (is_gltf || top != SCENED_ROOT))
        return FAIL(&self->error, SCENED_INVALID_ARGUMENT,
                    "\"state\" goes only with the whole scene, in the format \"scene\"");
    size_t count = top == SCENED_ROOT ? scened_node_count(self->scene)
                                      : tree_measure(nodes, slot_of(nodes, top)).nodes;
    TRY(call_check_reply(self, count * strlen(is_gltf ? "{},0," : "{\"depth\":1},")));
    export_job *own = call_start_large_job(self, sizeof *own, send_to_prepare, release_export);
    if (!own)
        return FAIL_MEMORY(&self->error);
    own->stage = stage_hold(self->member->stage);
    own->top = top;
    own->plan.content = has_state ? IMAGE_STATE : IMAGE_PARAMETERS;
    own->count = count;
    own->is_gltf = is_gltf;
    return SCENED_OK;
}
