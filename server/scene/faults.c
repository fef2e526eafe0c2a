// What behaviors report about themselves, for `get` to show.
#include "protocol/json_write.h"
#include "server/scene/state.h"

#include <stdlib.h>

static scened_status write_text(scened_scene *scene, buffer *out, const char *key,
                                const char *text) {
    TRY(scene_check_utf8(scene, key, text));
    json_write_key(out, key);
    json_write_string(out, text);
    return SCENED_OK;
}

static scened_status write_fault(scened_scene *scene, buffer *out, const scened_fault *fault) {
    buffer_append_char(out, '{');
    TRY(write_text(scene, out, "message", fault->message));
    if (fault->file)
        TRY(write_text(scene, out, "file", fault->file));
    if (fault->line > 0) {
        json_write_key(out, "line");
        json_write_int(out, fault->line);
    }
    if (fault->traceback)
        TRY(write_text(scene, out, "traceback", fault->traceback));
    buffer_append_char(out, '}');
    return buffer_text(out) ? SCENED_OK : FAIL_MEMORY(&scene->error);
}

scened_status scened_report_fault(const scened_context *self, const scened_fault *fault) {
    scened_scene *scene = self->scene;
    REQUIRE(scene, self->state);
    instance *running = instance_of(self);
    if (!fault && !(running->extras && running->extras->fault))
        return SCENED_OK;
    buffer text = {0};
    scened_status status = fault ? write_fault(scene, &text, fault) : SCENED_OK;
    if (status == SCENED_OK && !instance_obtain_extras(running))
        status = FAIL_MEMORY(&scene->error);
    if (status != SCENED_OK) {
        buffer_free(&text);
        return status;
    }
    free(running->extras->fault);
    running->extras->fault = text.data;
    slot node = slot_of(&scene->nodes, running->id);
    if (node && !has_flag(&scene->nodes, node, NODE_DYING))
        mark_changed(&scene->nodes, node, CHANGE_BEHAVIORS);
    return SCENED_OK;
}

const char *scened_behavior_fault(const scened_scene *scene, scened_id node, const char *name) {
    const instance *running = registry_instance(scene, node, name);
    return running && running->extras ? running->extras->fault : NULL;
}
