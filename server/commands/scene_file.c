#include "server/commands/scene_file.h"

#include "server/commands/table.h"

// ---- Reading -----------------------------------------------------------------------------------

/// Its call runs the code of `add` at the blueprint's desk.
typedef struct scene_reader {
    call at_desk;
    blueprint *plan;
    buffer behaviors; ///< Names and parameters, each ended by a NUL.
    ARRAY(const char *) texts;
} scene_reader;

/// The desk knows no behaviors. They are checked when the nodes are built.
static scened_status read_behaviors(scene_reader *self, const cJSON *behaviors) {
    scened_error *error = &self->at_desk.error;
    buffer *all = &self->behaviors;
    all->size = self->texts.count = 0;
    if (!behaviors)
        return SCENED_OK;
    if (json_check_value(behaviors, error) != SCENED_OK)
        return error_add_context(error, "\"behaviors\"");
    for (const cJSON *each = behaviors->child; each; each = each->next) {
        if (cJSON_IsNull(each))
            continue;
        buffer_append(all, each->string, strlen(each->string) + 1);
        json_write_value(all, each);
        buffer_append_char(all, '\0');
    }
    if (all->failed)
        return FAIL_MEMORY(error);
    for (size_t at = 0; at < all->size; at += strlen(all->data + at) + 1)
        if (!ARRAY_PUSH(self->texts, all->data + at))
            return FAIL_MEMORY(error);
    return SCENED_OK;
}

static scened_status check_depth(const blueprint *plan, size_t depth, scened_error *error) {
    size_t count = plan->nodes.count;
    size_t most = count ? plan->nodes.items[count - 1].depth + 1 : 0;
    if (depth <= most && (depth > 0 || count == 0))
        return SCENED_OK;
    if (count == 0)
        return FAIL(error, SCENED_INVALID_ARGUMENT, "the first node's \"depth\" must be 0");
    return FAIL(error, SCENED_INVALID_ARGUMENT, "\"depth\" must be from 1 to %zu here, not %zu",
                most, depth);
}

static scened_status read_node(scene_reader *self, const cJSON *node, const char *name,
                               const char *default_name) {
    call *desk = &self->at_desk;
    if (!cJSON_IsObject(node))
        return FAIL(&desk->error, SCENED_INVALID_ARGUMENT, "a node must be an object, not %s",
                    json_kind(node));
    arguments args;
    TRY(arguments_read(&args, node, &saved_node_signature, &desk->error));
    size_t depth = argument_count(&args, KEY_DEPTH, 0);
    TRY(check_depth(self->plan, depth, &desk->error));
    TRY(read_behaviors(self, args.at[KEY_BEHAVIORS]));
    args.at[KEY_BEHAVIORS] = NULL;
    name = name ? name : argument_text(&args, KEY_NAME, default_name);
    TRY(call_scene(desk, KEY_NAME, scened_set_name(desk->scene, SCENED_ROOT, name)));
    TRY(apply_transform(desk, &args, SCENED_ROOT));
    TRY(apply_node_fields(desk, &args, SCENED_ROOT));
    return blueprint_add(self->plan, (uint32_t)depth, self->texts.items, self->texts.count,
                         &desk->error);
}

static scened_status read_nodes(scene_reader *self, const cJSON *document, const char *name,
                                const char *default_name) {
    scened_error *error = &self->at_desk.error;
    // A later version may have other fields, and its number is the better thing to complain about.
    const cJSON *version = json_get(document, "version");
    if (cJSON_IsNumber(version) && version->valuedouble != SCENE_FILE_VERSION)
        return FAIL(error, SCENED_INVALID_ARGUMENT,
                    "it is version %.15g of the scene format, and this server reads version %d",
                    version->valuedouble, SCENE_FILE_VERSION);
    arguments args;
    TRY(arguments_read(&args, document, &scene_file_signature, error));
    const cJSON *node = args.at[KEY_NODES]->child;
    if (!node)
        return FAIL(error, SCENED_INVALID_ARGUMENT, "\"nodes\" must hold at least the top node");
    for (size_t i = 0; node; node = node->next, i++)
        if (read_node(self, node, i ? NULL : name, i ? "" : default_name) != SCENED_OK)
            return error_add_context(error, "nodes[%zu]", i);
    return SCENED_OK;
}

scened_status scene_file_read(const cJSON *document, const char *name, const char *default_name,
                              service *shared, blueprint *plan, scened_error *error) {
    scene_reader self = {.at_desk = {.service = shared, .scene = plan->desk}, .plan = plan};
    scened_status status = read_nodes(&self, document, name, default_name);
    if (status != SCENED_OK)
        *error = self.at_desk.error;
    buffer_free(&self.behaviors);
    free(self.texts.items);
    return status;
}

// ---- Writing -----------------------------------------------------------------------------------

static field_set bit_if(bool is_wanted, node_field field) {
    return is_wanted ? FIELD_BIT(field) : 0;
}

/// Those fields of the node on the desk that are not at their defaults, less its transform.
static field_set changed_fields(scened_scene *desk) {
    scened_node_info info;
    const char *props;
    scened_get_info(desk, SCENED_ROOT, &info);
    scened_get_props(desk, SCENED_ROOT, &props);
    return bit_if(info.name[0], FIELD_NAME) | bit_if(strcmp(info.type, "node") != 0, FIELD_TYPE) |
           bit_if(!info.visible, FIELD_VISIBLE) |
           bit_if(info.layer != SCENED_INHERIT_LAYER, FIELD_LAYER) |
           bit_if(info.process_mode != SCENED_PROCESS_INHERIT, FIELD_PROCESS_MODE) |
           bit_if(info.group_count > 0, FIELD_GROUPS) |
           bit_if(strcmp(props, "{}") != 0, FIELD_PROPS) | bit_if(info.has_bounds, FIELD_BOUNDS) |
           bit_if(info.owner, FIELD_OWNER) | bit_if(info.owner_moves, FIELD_OWNER_MOVES) |
           bit_if(scened_audience(desk, SCENED_ROOT, NULL), FIELD_AUDIENCE);
}

/// The transform keeps the form that it was given in.
static void write_transform(buffer *out, blueprint *plan, transform_form form) {
    scened_vec3 position, scale;
    scened_quat rotation;
    scened_get_position(plan->desk, SCENED_ROOT, &position);
    if (form == FORM_MATRIX) {
        scened_mat4 matrix = affine_to_mat4(&(affine){blueprint_axes(plan), position});
        json_write_key(out, "matrix");
        json_write_doubles(out, matrix.m, COUNT_OF(matrix.m));
        return;
    }
    scened_get_rotation(plan->desk, SCENED_ROOT, &rotation);
    scened_get_scale(plan->desk, SCENED_ROOT, &scale);
    node_fields_write(out, plan->desk, SCENED_ROOT,
                      bit_if(!vec3_equal(position, (scened_vec3){0}), FIELD_POSITION) |
                          bit_if(!quat_equal(rotation, QUAT_IDENTITY),
                                 form == FORM_EULER ? FIELD_EULER : FIELD_ROTATION) |
                          bit_if(!vec3_equal(scale, (scened_vec3){1, 1, 1}), FIELD_SCALE));
}

static void write_behaviors(buffer *out, const part *texts) {
    if (!texts)
        return;
    json_write_key(out, "behaviors");
    buffer_append_char(out, '{');
    for (size_t i = 0; i < part_count(texts); i += 2) {
        json_write_member(out, part_text(texts, i));
        buffer_append_text(out, part_text(texts, i + 1));
    }
    buffer_append_char(out, '}');
}

void scene_file_write(blueprint *plan, buffer *out, size_t most) {
    buffer_append_text(out, "{\"format\":\"" SCENE_FILE_FORMAT "\",\"version\":");
    json_write_int(out, SCENE_FILE_VERSION);
    buffer_append_text(out, ",\"nodes\":[");
    for (size_t i = 0; i < plan->nodes.count && out->size <= most; i++) {
        transform_form form = blueprint_show(plan, i);
        json_write_separator(out);
        buffer_append_text(out, "{\"depth\":");
        json_write_int(out, plan->nodes.items[i].depth);
        node_fields_write(out, plan->desk, SCENED_ROOT, changed_fields(plan->desk));
        write_transform(out, plan, form);
        write_behaviors(out, plan->nodes.items[i].parts[PART_BEHAVIORS]);
        buffer_append_char(out, '}');
    }
    buffer_append_text(out, "]}");
}
