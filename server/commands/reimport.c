// The command `reimport`. A worker reads the file as the subtree has it and as it is now, and
// matches the two. The loop then merges them into the scene in one edit.
//
// A dry run makes that same edit and rolls it back, so it can foresee nothing but what would
// happen.
#include "server/editing/reimport.h"
#include "server/assets/props.h"
#include "server/commands/table.h"
#include "server/scene/links.h"

#include <inttypes.h>

typedef struct reimport_job {
    job base;
    stage *stage; ///< Held, since the scene comes to share the parts of the editions.
    scened_id top;
    bool is_dry;
    blob *content; ///< What the top had when the command began.
    size_t gltf_scene;
    char *file;
    bool is_same; ///< The file still has that content.
    edition last, next;
    warning_list warnings;
    kept_caption caption;
} reimport_job;

static bool release_reimport(job *base) {
    reimport_job *own = (reimport_job *)base;
    if (!edition_free_some(&own->last) || !edition_free_some(&own->next))
        return false;
    blob_release(own->content);
    free(own->file);
    buffer_free(&own->warnings.lines);
    kept_caption_free(&own->caption);
    stage_release(own->stage);
    return true;
}

// ---- Reading, on a worker ----------------------------------------------------------------------

static scened_status read_next(reimport_job *own, const source *last, const source *next,
                               scened_error *error) {
    TRY(edition_read(&own->next, next, edition_follow_scene(last, own->gltf_scene, next),
                     &own->stage->service->options.scene, error));
    // A load forgives these, but here they would replace meshes that work.
    if (own->next.broken_meshes > own->last.broken_meshes)
        return FAIL(error, SCENED_INVALID_ARGUMENT, "%s, so a mesh cannot be decoded",
                    own->next.first_fault.message);
    return SCENED_OK;
}

static scened_status read_editions(reimport_job *own, source *last, source *next,
                                   scened_error *error) {
    TRY(source_read(next, own->file, error));
    if (!next->kept)
        return FAIL(error, SCENED_INVALID_ARGUMENT, "\"%.200s\" is not glTF", own->file);
    if ((own->is_same = next->kept == own->content))
        return SCENED_OK;
    if (source_read_kept(last, own->content, error) != SCENED_OK ||
        edition_read(&own->last, last, own->gltf_scene, &own->stage->service->options.scene,
                     error) != SCENED_OK)
        return error_add_context(error, "the file as it was loaded");
    if (read_next(own, last, next, error) != SCENED_OK)
        return source_blame(next, error);
    return editions_match(&own->last, &own->next) ? SCENED_OK : FAIL_MEMORY(error);
}

static scened_status read_away(job *base, scened_error *error) {
    reimport_job *own = (reimport_job *)base;
    service *shared = own->stage->service;
    warning_list old_warnings = {0};
    source last = {.max_file = shared->options.max_file, .warnings = &old_warnings};
    source next = {.folder = shared->assets,
                   .max_file = shared->options.max_file,
                   .warnings = &own->warnings,
                   .blobs = &shared->blobs};
    scened_status status = read_editions(own, &last, &next, error);
    source_free(&last);
    source_free(&next);
    buffer_free(&old_warnings.lines);
    return status;
}

// ---- Merging, on the loop ----------------------------------------------------------------------

/// Gives the content of a node that can be reimported.
static scened_status check_top(call *self, scened_id top, blob **content) {
    slot node;
    TRY(call_scene(self, "node", find_to_edit(self->scene, top, &node)));
    if (!origin_holds_file(self->scene, top))
        return FAIL(&self->error, SCENED_INVALID_ARGUMENT,
                    "node %" PRIu64 " is not one that \"load\" returned for a .gltf or .glb file",
                    top);
    if (link_of(&self->scene->nodes, node))
        return FAIL(&self->error, SCENED_INVALID_ARGUMENT,
                    "node %" PRIu64 " is an instance: reimport its source, node %" PRIu64, top,
                    link_of(&self->scene->nodes, node)->source);
    if (!(*content = origin_content(self->scene, top)))
        return FAIL(&self->error, SCENED_NOT_FOUND,
                    "the server lacks the content that node %" PRIu64
                    " was loaded from, so it cannot tell what has changed",
                    top);
    return SCENED_OK;
}

static scened_status merge(call *self, reimport_job *own) {
    static const char *const keys[REPORT_LISTS] = {"added", "removed", "changed", "conflicts"};
    reimport work = {.scene = self->scene,
                     .author = self->member->editor,
                     .top = own->top,
                     .last = &own->last,
                     .next = &own->next,
                     .max_report = self->service->options.max_reply};
    scened_status status = own->is_same ? SCENED_OK : call_scene(self, NULL, reimport_merge(&work));
    for (report_list list = 0; list < REPORT_LISTS; list++) {
        reply_open(self, keys[list], '[');
        buffer_append(&self->reply, work.report[list].data, work.report[list].size);
        reply_close(self, ']');
        buffer_free(&work.report[list]);
    }
    text_list_write(&own->warnings, "warnings", &self->reply);
    TRY(status);
    return call_check_reply(self, strlen("}"));
}

static scened_status merge_as_edit(call *self, void *own) {
    edit_next_command(self->member->editor);
    return merge(self, own);
}

static scened_status finish(call *self, reimport_job *own) {
    blob *content;
    TRY(check_top(self, own->top, &content));
    if (content != own->content)
        return FAIL(&self->error, SCENED_CONFLICT,
                    "node %" PRIu64 " was given other content while its file was being read",
                    own->top);
    if (own->is_same)
        return merge(self, own);
    // Before the edit, in which players ask for their clips.
    file_cache_put(&self->service->files, file_cache_share(own->next.clips));
    if (own->is_dry) {
        TRY(call_scene(self, NULL, edit_begin_trial(self->member->editor)));
        scened_status status = merge(self, own);
        edit_abort(self->member->editor);
        return status;
    }
    return call_make_edit(self, merge_as_edit, own);
}

static job_state finish_step(call *self, job *base) {
    return finish(self, (reimport_job *)base) == SCENED_OK ? JOB_DONE : JOB_FAILED;
}

static job_state send_to_read(call *self, job *base) {
    (void)base;
    return call_offload(self, read_away, finish_step);
}

static scened_status run_reimport(call *self, const arguments *args) {
    blob *content;
    TRY(check_top(self, args->node, &content));
    reimport_job *own = call_start_large_job(self, sizeof *own, send_to_read, release_reimport);
    if (!own)
        return FAIL_MEMORY(&self->error);
    uint32_t gltf_scene = origin_index(self->scene, args->node, "gltfScene");
    own->stage = stage_hold(self->member->stage);
    own->top = args->node;
    own->is_dry = argument_bool(args, "dryRun", false);
    own->content = blob_hold(content);
    own->gltf_scene = gltf_scene == GLTF_NONE ? GLTF_DEFAULT_SCENE : gltf_scene;
    own->file = strdup(argument_text(args, "file", content->name));
    return own->file ? call_keep_caption(self, &own->caption) : FAIL_MEMORY(&self->error);
}

// ---- Declarations -------------------------------------------------------------------------------

// clang-format off
static const value_type conflict_type = {.name = "ReimportConflict", .summary = "A change in the file that gave way to work done here.", MEMBERS(
    HAS("path", &type_text, NULL),
    MAY_HAVE("node", &type_node_id, "Absent for `removedHere`."),
    HAS("reason", TYPE(KIND_CHOICE, .choices = conflict_reasons), NULL),
    MAY_HAVE("fields", &type_texts, "For `edited`, those that both sides changed, such as `position` or `props.hp`."))};

const command reimport_commands[] = {
    {"reimport", run_reimport, EDITOR, EDITS,
     "Brings a loaded subtree to its file as that is now, and keeps what was edited and added here.",
     TAKES(HAS("node", &type_node, "One that `load` returned for a glTF file, or a copy of one."),
           MAY_HAVE("file", &type_text, "A `.gltf` or `.glb` in the `--assets` folder. Default: the node's own."),
           MAY_HAVE("dryRun", &type_bool, "Give the reply, and change nothing."),
           ALL_OF(&step_fields)),
     REPLIES(HAS("added", &type_texts, "The path of each new node."),
             HAS("removed", &type_texts, "The paths that they had."),
             HAS("changed", &type_texts, "Those that took a field, a parent, triangles or materials from the file."),
             HAS("conflicts", LIST_OF(&conflict_type), NULL),
             MAY_HAVE("warnings", &type_texts, "The faults in the file that were forgiven."))},

    {0},
};
// clang-format on
