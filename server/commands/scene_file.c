#include "server/commands/scene_file.h"

#include "server/commands/table.h"
#include "server/scene/state.h"

#include <inttypes.h>
#include <sys/param.h>

// ---- Reading -----------------------------------------------------------------------------------

/// Its call runs the code of `add` at the blueprint's desk.
typedef struct scene_reader {
    call at_desk;
    const scene_file_reading *how;
    whole_scene *whole; ///< NULL unless it is read as one.
    blueprint *plan;
    size_t last_depth, count; ///< In the list that is being read.
    bool is_detached;         ///< That is the list of detached subtrees.
    buffer behaviors;         ///< Names and parameters, each ended by a NUL.
    ARRAY(const char *) texts;
    id_map ids;        ///< Those that the nodes of a whole scene have claimed.
    const char *epoch; ///< In which its client ids were given out. NULL if it does not say.
    bool is_foreign;   ///< That is not this server's.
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

static scened_status check_depth(const scene_reader *self, size_t depth, scened_error *error) {
    size_t least = self->is_detached ? 0 : 1, most = self->last_depth + 1;
    if (self->count == 0 && depth > 0)
        return FAIL(error, SCENED_INVALID_ARGUMENT, "the first node's \"depth\" must be 0");
    if (self->count > 0 && (depth < least || depth > most))
        return FAIL(error, SCENED_INVALID_ARGUMENT,
                    "\"depth\" must be from %zu to %zu here, not %zu", least, most, depth);
    return SCENED_OK;
}

/// Leaves a node with no owner, and hides it from all players if it was hidden from any.
static void forget_clients(arguments *args) {
    static const cJSON nobody = {.type = cJSON_Array};
    args->at[KEY_OWNER] = NULL;
    if (cJSON_IsArray(args->at[KEY_AUDIENCE]))
        args->at[KEY_AUDIENCE] = &nobody;
}

/// A client id stands for the same person only within one epoch.
static void review_clients(scene_reader *self, arguments *args) {
    uint64_t highest = argument_count(args, KEY_OWNER, 0);
    const cJSON *member, *audience = args->at[KEY_AUDIENCE];
    cJSON_ArrayForEach (member, audience)
        highest = MAX(highest, (uint64_t)member->valuedouble);
    if (highest && self->is_foreign) {
        forget_clients(args);
        warnings_add(self->how->warnings,
                     "its client ids are from another \"epoch\", so its nodes have no owner and "
                     "their audiences are empty");
    } else if (highest && !self->epoch) {
        *self->how->last_client = MAX(*self->how->last_client, highest);
        warnings_add(self->how->warnings,
                     "it has no \"epoch\", so the client ids in \"owner\" and \"audience\" are "
                     "taken to be this server's");
    }
}

/// Gives the root of a call's scene the fields of a saved node.
static scened_status apply_saved(call *self, const arguments *args, const char *name) {
    TRY(call_scene(self, KEY_NAME, scened_set_name(self->scene, SCENED_ROOT, name)));
    TRY(apply_transform(self, args, SCENED_ROOT));
    return apply_node_fields(self, args, SCENED_ROOT);
}

/// Gives 0 for a node that has none, such as one that was added by hand.
static scened_status read_id(scene_reader *self, const arguments *args, bool is_root,
                             scened_id *id) {
    scened_error *error = &self->at_desk.error;
    *id = SCENED_NO_NODE;
    if (!self->whole || !args->at[KEY_NODE])
        return SCENED_OK;
    if (!json_to_uint(args->at[KEY_NODE], JSON_ID_LIMIT - 1, id) || *id == SCENED_NO_NODE ||
        (*id == SCENED_ROOT) != is_root)
        return FAIL(error, SCENED_INVALID_ARGUMENT,
                    "\"node\" must be 1 for the root, and from 2 to below 10^15 for the others");
    if (id_map_get(&self->ids, *id))
        return FAIL(error, SCENED_INVALID_ARGUMENT,
                    "an earlier node has the id %" PRIu64 " too: leave \"node\" out of one of them",
                    *id);
    if (*id >= self->plan->next_id)
        self->plan->next_id = *id + 1;
    return id_map_set(&self->ids, *id, 1) ? SCENED_OK : FAIL_MEMORY(error);
}

/// Gives new ids to the nodes that have none.
static scened_status complete_ids(blueprint *plan, size_t next_id, scened_error *error) {
    next_id = next_id > plan->next_id ? next_id : plan->next_id;
    next_id = next_id > SCENED_ROOT ? next_id : SCENED_ROOT + 1;
    for (size_t i = 0; i < plan->nodes.count && next_id <= JSON_ID_LIMIT; i++)
        if (!plan->nodes.items[i].id)
            plan->nodes.items[i].id = next_id++;
    plan->next_id = next_id;
    return next_id <= JSON_ID_LIMIT ? SCENED_OK
                                    : FAIL(error, SCENED_LIMIT, "it has used up its node ids");
}

static scened_status read_node(scene_reader *self, const cJSON *node) {
    call *desk = &self->at_desk;
    if (!cJSON_IsObject(node))
        return FAIL(&desk->error, SCENED_INVALID_ARGUMENT, "a node must be an object, not %s",
                    json_kind(node));
    arguments args;
    TRY(arguments_read(&args, node, &saved_node_type, &desk->error));
    size_t depth = argument_count(&args, KEY_DEPTH, 0);
    TRY(check_depth(self, depth, &desk->error));
    self->last_depth = depth;
    review_clients(self, &args);
    bool is_first = self->count == 0 && !self->is_detached;
    scened_id id;
    TRY(read_id(self, &args, is_first, &id));
    if (self->whole && argument_bool(&args, KEY_CAMERA, false)) {
        if (self->whole->camera)
            return FAIL(&desk->error, SCENED_INVALID_ARGUMENT,
                        "only one node can be the \"camera\"");
        self->whole->camera = is_first ? 1 : self->plan->nodes.count + 2;
    }
    // The root is there already, so its fields wait until the scene is opened.
    if (self->whole && is_first)
        return (self->whole->root = cJSON_Duplicate(node, true)) ? SCENED_OK
                                                                 : FAIL_MEMORY(&desk->error);
    TRY(read_behaviors(self, args.at[KEY_BEHAVIORS]));
    args.at[KEY_BEHAVIORS] = NULL;
    const char *name = argument_text(&args, KEY_NAME, is_first ? self->how->default_name : "");
    TRY(apply_saved(desk, &args, is_first && self->how->name ? self->how->name : name));
    if (self->whole && self->is_detached)
        self->whole->detached_count += depth == 0;
    else if (self->whole)
        depth--;
    TRY(blueprint_add(self->plan, (uint32_t)depth, self->texts.items, self->texts.count,
                      &desk->error));
    self->plan->nodes.items[self->plan->nodes.count - 1].id = id;
    return SCENED_OK;
}

static scened_status read_list(scene_reader *self, const cJSON *list) {
    self->count = 0;
    for (const cJSON *node = list ? list->child : NULL; node; node = node->next, self->count++)
        if (read_node(self, node) != SCENED_OK)
            return error_add_context(&self->at_desk.error, "%s[%zu]", list->string, self->count);
    return SCENED_OK;
}

static scened_status read_nodes(scene_reader *self, const cJSON *document) {
    scened_error *error = &self->at_desk.error;
    // A later version may have other fields, and its number is the better thing to complain about.
    const cJSON *version = json_get(document, "version");
    if (cJSON_IsNumber(version) && version->valuedouble != SCENE_FILE_VERSION)
        return FAIL(error, SCENED_INVALID_ARGUMENT,
                    "it is version %.15g of the scene format, and this server reads version %d",
                    version->valuedouble, SCENE_FILE_VERSION);
    arguments args;
    TRY(arguments_read(&args, document, &scene_file_type, error));
    if (!args.at[KEY_NODES]->child)
        return FAIL(error, SCENED_INVALID_ARGUMENT, "\"nodes\" must hold at least the top node");
    self->epoch = argument_text(&args, KEY_EPOCH, NULL);
    self->is_foreign = self->epoch && strcmp(self->epoch, self->at_desk.service->epoch) != 0;
    self->whole = argument_bool(&args, KEY_WHOLE, false) ? self->how->whole : NULL;
    TRY(read_list(self, args.at[KEY_NODES]));
    if (!self->whole) {
        if (args.at[KEY_DETACHED] && args.at[KEY_DETACHED]->child)
            warnings_add(self->how->warnings,
                         "its detached nodes were left out: they come only with a whole scene, "
                         "as \"createScene\" opens it");
        return SCENED_OK;
    }
    self->whole->is_whole = true;
    self->whole->is_foreign = self->is_foreign;
    self->whole->is_paused = argument_bool(&args, KEY_PAUSED, false);
    self->whole->attached_count = self->count;
    self->is_detached = true;
    TRY(read_list(self, args.at[KEY_DETACHED]));
    return complete_ids(self->plan, argument_count(&args, KEY_NEXT_NODE, 0), error);
}

scened_status scene_file_read(const cJSON *document, const scene_file_reading *how, service *shared,
                              blueprint *plan, scened_error *error) {
    scene_reader self = {
        .at_desk = {.service = shared, .scene = plan->desk}, .how = how, .plan = plan};
    scened_status status = read_nodes(&self, document);
    if (status != SCENED_OK)
        *error = self.at_desk.error;
    buffer_free(&self.behaviors);
    free(self.texts.items);
    id_map_free(&self.ids);
    return status;
}

// ---- Opening a whole scene ---------------------------------------------------------------------

static scened_status open_in_batch(call *self, const whole_scene *whole, graft *built) {
    arguments args;
    TRY(arguments_read(&args, whole->root, &saved_node_type, &self->error));
    if (whole->is_foreign)
        forget_clients(&args);
    if (apply_saved(self, &args, argument_text(&args, KEY_NAME, "")) != SCENED_OK)
        return error_add_context(&self->error, "nodes[0]");
    TRY(call_scene(self, KEY_NONE, graft_attach(built, SCENED_ROOT, whole->detached_count)));
    if (!whole->camera)
        return SCENED_OK;
    scened_id camera =
        whole->camera == 1 ? SCENED_ROOT : built->plan->nodes.items[whole->camera - 2].id;
    return call_scene(self, KEY_NONE, scened_set_camera(self->scene, camera));
}

/// In a batch, no behavior starts until the root, the camera and all the templates are there.
scened_status scene_file_open(const whole_scene *whole, graft *built, service *shared,
                              scened_error *error) {
    call opening = {.service = shared, .scene = built->scene};
    scened_status status = call_scene(&opening, KEY_NONE, scened_begin_batch(opening.scene));
    if (status == SCENED_OK && (status = open_in_batch(&opening, whole, built)) != SCENED_OK)
        scened_rollback_batch(opening.scene);
    if (status != SCENED_OK) {
        *error = opening.error;
        return status;
    }
    TRY(scened_commit_batch(opening.scene));
    if (whole->is_paused)
        scened_set_paused(opening.scene, true);
    return SCENED_OK;
}

// ---- Writing -----------------------------------------------------------------------------------

/// `first` is the place of `top` in the blueprint.
static void find_camera(scened_scene *scene, scened_id top, size_t first, whole_scene *whole) {
    slot camera = slot_of(&scene->nodes, scene->camera), above = camera;
    while (above && scene->nodes.links[above].parent)
        above = scene->nodes.links[above].parent;
    if (!camera || scene->nodes.ids[above] != top)
        return;
    whole->camera = first + 1;
    for (slot node = above; node != camera; whole->camera++)
        node = walk_parents_first(scene->nodes.links, above, node);
}

scened_status scene_file_capture(scened_scene *scene, blueprint *plan, whole_scene *whole,
                                 scened_error *error) {
    TRY(blueprint_capture(plan, scene, SCENED_ROOT, error));
    *whole = (whole_scene){.is_whole = true,
                           .is_paused = scened_is_paused(scene),
                           .attached_count = plan->nodes.count};
    plan->next_id = scene->next_id;
    find_camera(scene, SCENED_ROOT, 0, whole);
    scened_id_list tops = {0};
    scened_status status = scened_find_all(scene, &(scened_query){.detached = true}, &tops);
    if (status != SCENED_OK)
        *error = *scened_scene_error(scene);
    for (size_t i = 0; i < tops.count && status == SCENED_OK; i++) {
        find_camera(scene, tops.ids[i], plan->nodes.count, whole);
        status = blueprint_capture(plan, scene, tops.ids[i], error);
    }
    scened_id_list_free(&tops);
    return status;
}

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

static bool names_clients(const blueprint *plan) {
    for (size_t i = 0; i < plan->nodes.count; i++) {
        part *const *parts = plan->nodes.items[i].parts;
        if (parts[PART_OWNER] || part_count(parts[PART_AUDIENCE]) > 0)
            return true;
    }
    return false;
}

void scene_file_write(blueprint *plan, const whole_scene *whole, const char *epoch, buffer *out,
                      size_t most) {
    buffer_append_text(out, "{\"format\":\"" SCENE_FILE_FORMAT "\",\"version\":");
    json_write_int(out, SCENE_FILE_VERSION);
    // Only where it matters, so that other files do not change with each run of the server.
    if (names_clients(plan)) {
        json_write_key(out, "epoch");
        json_write_string(out, epoch);
    }
    if (whole->is_whole) {
        buffer_append_text(out, ",\"whole\":true,\"nextNode\":");
        json_write_int(out, (int64_t)plan->next_id);
    }
    if (whole->is_paused)
        buffer_append_text(out, ",\"paused\":true");
    buffer_append_text(out, ",\"nodes\":[");
    for (size_t i = 0; i < plan->nodes.count && out->size <= most; i++) {
        if (whole->is_whole && i == whole->attached_count)
            buffer_append_text(out, "],\"detached\":[");
        transform_form form = blueprint_show(plan, i);
        json_write_separator(out);
        buffer_append_text(out, "{\"depth\":");
        json_write_int(out, plan->nodes.items[i].depth);
        if (whole->is_whole) {
            json_write_key(out, "node");
            json_write_int(out, (int64_t)plan->nodes.items[i].id);
        }
        node_fields_write(out, plan->desk, SCENED_ROOT, changed_fields(plan->desk));
        write_transform(out, plan, form);
        write_behaviors(out, plan->nodes.items[i].parts[PART_BEHAVIORS]);
        if (i + 1 == whole->camera)
            buffer_append_text(out, ",\"camera\":true");
        buffer_append_char(out, '}');
    }
    buffer_append_text(out, "]}");
}
