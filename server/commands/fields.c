// Commands that set what is not a transform.
#include "server/scene/fields.h"
#include "server/commands/patch.h"
#include "server/commands/table.h"

scened_status apply_node_fields(call *self, const arguments *args, scened_id node) {
    return call_scene(self, KEY_NONE,
                      node_fields_set(self->scene, node, args->fields, argument_fields(args)));
}

static scened_status set_fields(call *self, const arguments *args, scened_id node) {
    TRY(call_scene(self, KEY_NONE,
                   edit_will_set(self->member->editor, node, args->fields, argument_fields(args))));
    return apply_node_fields(self, args, node);
}

scened_status run_set(call *self, const arguments *args) {
    scened_id node;
    TRY(call_node(self, args, KEY_NODE, SCENED_NO_NODE, &node));
    if (!args->at[KEY_PATCH])
        return set_fields(self, args, node);
    cJSON *holder = cJSON_CreateObject();
    if (!holder)
        return FAIL_MEMORY(&self->error);
    arguments expanded = *args;
    scened_status status = patch_expand(self, node, &expanded, holder);
    if (status == SCENED_OK)
        status = set_fields(self, &expanded, node);
    cJSON_Delete(holder);
    return status;
}

scened_status run_set_camera(call *self, const arguments *args) {
    scened_id node = SCENED_NO_NODE;
    if (!cJSON_IsNull(args->at[KEY_NODE]))
        TRY(call_node(self, args, KEY_NODE, SCENED_NO_NODE, &node));
    TRY(call_scene(self, KEY_NONE, edit_will_set_camera(self->member->editor)));
    return call_scene(self, KEY_NODE, scened_set_camera(self->scene, node));
}
