// Commands that set what is not a transform.
#include "server/commands/patch.h"
#include "server/commands/table.h"
#include "server/scene/props.h"

static scened_status apply_groups(call *self, const arguments *args, scened_id node) {
    size_t count;
    const char **groups = argument_texts(args, KEY_GROUPS, &count);
    if (!groups)
        return FAIL_MEMORY(&self->error);
    scened_status status = scened_set_groups(self->scene, node, groups, count);
    free(groups);
    return call_scene(self, KEY_GROUPS, status);
}

/// The scene would refuse this too, but only after parsing all of it once more.
static scened_status check_parameters_size(call *self, size_t size) {
    size_t most = self->service->options.scene.max_props;
    if (size <= most)
        return SCENED_OK;
    return FAIL(&self->error, SCENED_LIMIT,
                "\"%s\": that would store at least %zu bytes, and --max-props is %zu",
                key_names[KEY_BEHAVIORS], size, most);
}

static scened_status apply_behavior(call *self, const cJSON *parameters, scened_id node) {
    const char *name = parameters->string;
    if (cJSON_IsNull(parameters))
        return call_scene(self, KEY_BEHAVIORS, scened_detach_behavior(self->scene, node, name));
    buffer text = {0};
    scened_status status = call_json_text(self, parameters, &text);
    if (status == SCENED_OK)
        status = check_parameters_size(self, text.size);
    if (status == SCENED_OK)
        status = call_scene(self, KEY_BEHAVIORS,
                            scened_attach_behavior(self->scene, node, name, text.data));
    buffer_free(&text);
    return status;
}

static scened_status apply_behaviors(call *self, const cJSON *behaviors, scened_id node) {
    // The scene sees one name at a time, so it cannot notice one that is repeated.
    if (json_check_value(behaviors, &self->error) != SCENED_OK)
        return error_add_context(&self->error, "\"behaviors\"");
    const cJSON *parameters;
    cJSON_ArrayForEach (parameters, behaviors)
        TRY(apply_behavior(self, parameters, node));
    return SCENED_OK;
}

static scened_status apply_bounds(call *self, const cJSON *bounds, scened_id node) {
    double sides[6] = {0};
    bool is_box = json_to_numbers(bounds, sides, 6) == 6;
    scened_box box = {{sides[0], sides[1], sides[2]}, {sides[3], sides[4], sides[5]}};
    return call_scene(self, KEY_BOUNDS, scened_set_bounds(self->scene, node, is_box ? &box : NULL));
}

static scened_status apply_audience(call *self, const cJSON *list, scened_id node) {
    if (cJSON_IsNull(list))
        return call_scene(self, KEY_AUDIENCE, scened_set_audience(self->scene, node, NULL, 0));
    uint64_t *clients = calloc((size_t)cJSON_GetArraySize(list) + 1, sizeof *clients);
    if (!clients)
        return FAIL_MEMORY(&self->error);
    size_t count = 0;
    for (const cJSON *item = list->child; item; item = item->next)
        clients[count++] = (uint64_t)item->valuedouble;
    scened_status status = scened_set_audience(self->scene, node, clients, count);
    free(clients);
    return call_scene(self, KEY_AUDIENCE, status);
}

static scened_status apply_access(call *self, const arguments *args, scened_id node) {
    if (args->at[KEY_OWNER])
        TRY(call_scene(self, KEY_OWNER,
                       scened_set_owner(self->scene, node, argument_count(args, KEY_OWNER, 0))));
    if (args->at[KEY_OWNER_MOVES]) {
        bool may_move = argument_bool(args, KEY_OWNER_MOVES, false);
        TRY(call_scene(self, KEY_OWNER_MOVES, scened_set_owner_moves(self->scene, node, may_move)));
    }
    return args->at[KEY_AUDIENCE] ? apply_audience(self, args->at[KEY_AUDIENCE], node) : SCENED_OK;
}

/// Leaves out the name, which a new node is given as it is made.
scened_status apply_node_fields(call *self, const arguments *args, scened_id node) {
    scened_scene *scene = self->scene;
    const cJSON *const *given = args->at;
    if (given[KEY_TYPE])
        TRY(call_scene(self, KEY_TYPE, scened_set_type(scene, node, given[KEY_TYPE]->valuestring)));
    if (given[KEY_VISIBLE]) {
        bool visible = argument_bool(args, KEY_VISIBLE, true);
        TRY(call_scene(self, KEY_VISIBLE, scened_set_visible(scene, node, visible)));
    }
    if (given[KEY_LAYER]) {
        int layer = (int)argument_number(args, KEY_LAYER, SCENED_INHERIT_LAYER);
        TRY(call_scene(self, KEY_LAYER, scened_set_layer(scene, node, layer)));
    }
    if (given[KEY_PROCESS_MODE]) {
        int mode = choice_index(process_mode_names, given[KEY_PROCESS_MODE]->valuestring);
        TRY(call_scene(self, KEY_PROCESS_MODE,
                       scened_set_process_mode(scene, node, (scened_process_mode)mode)));
    }
    if (given[KEY_GROUPS])
        TRY(apply_groups(self, args, node));
    if (given[KEY_PROPS])
        TRY(call_scene(self, KEY_PROPS, props_merge(scene, node, given[KEY_PROPS])));
    if (given[KEY_BOUNDS])
        TRY(apply_bounds(self, given[KEY_BOUNDS], node));
    TRY(apply_access(self, args, node));
    if (given[KEY_BEHAVIORS])
        TRY(apply_behaviors(self, given[KEY_BEHAVIORS], node));
    return SCENED_OK;
}

static scened_status declare_keys(call *self, const cJSON *object, scened_id node, aspect what) {
    const char **keys = calloc((size_t)cJSON_GetArraySize(object) + 1, sizeof *keys);
    if (!keys)
        return FAIL_MEMORY(&self->error);
    size_t count = 0;
    for (const cJSON *member = object->child; member; member = member->next)
        keys[count++] = member->string;
    scened_status status =
        edit_will_write_keys(self->member->editor, node, what, (key_list){keys, count});
    free(keys);
    return call_scene(self, KEY_NONE, status);
}

static scened_status declare_fields(call *self, const arguments *args, scened_id node) {
    static const struct {
        request_key key;
        aspect what;
    } aspects[] = {
        {KEY_NAME, ASPECT_NAME},
        {KEY_TYPE, ASPECT_TYPE},
        {KEY_VISIBLE, ASPECT_VISIBLE},
        {KEY_LAYER, ASPECT_LAYER},
        {KEY_GROUPS, ASPECT_GROUPS},
        {KEY_BOUNDS, ASPECT_BOUNDS},
        {KEY_PROCESS_MODE, ASPECT_PROCESS_MODE},
        {KEY_OWNER, ASPECT_OWNER},
        {KEY_OWNER_MOVES, ASPECT_OWNER_MOVES},
        {KEY_AUDIENCE, ASPECT_AUDIENCE},
    };
    aspect what = 0;
    for (size_t i = 0; i < COUNT_OF(aspects); i++)
        what |= args->at[aspects[i].key] ? aspects[i].what : 0;
    TRY(call_will_write(self, node, what));
    if (args->at[KEY_PROPS])
        TRY(declare_keys(self, args->at[KEY_PROPS], node, ASPECT_PROPS));
    if (args->at[KEY_BEHAVIORS])
        TRY(declare_keys(self, args->at[KEY_BEHAVIORS], node, ASPECT_BEHAVIORS));
    return SCENED_OK;
}

static scened_status set_fields(call *self, const arguments *args, scened_id node) {
    TRY(declare_fields(self, args, node));
    const char *name = argument_text(args, KEY_NAME, NULL);
    if (name)
        TRY(call_scene(self, KEY_NAME, scened_set_name(self->scene, node, name)));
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
