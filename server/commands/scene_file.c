// Reads and writes the format of scene_file.h.
//
// Reading runs the code of `add` on an image's scratch node, and writing that of `get`, so a file
// has the same fields, checks and messages as those commands.
#include "server/commands/scene_file.h"

#include "protocol/base64.h"
#include "server/commands/table.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>
#include <xxhash.h>

enum {
    MAX_STATES = 1024, ///< Of one node, each of which is searched for by name.
    HASH_ROOM = 17,
};

// clang-format off
static const value_type scene_file_type = {MEMBERS(
    MAY_HAVE("format", ONE_OF(SCENE_FILE_FORMAT), "Tells it from other JSON."),
    HAS("version", &type_count, "Of the format."),
    MAY_HAVE("epoch", &type_text, "That of the server which gave out its client ids."),
    MAY_HAVE("whole", &type_bool, "The first node is the root of a scene."),
    MAY_HAVE("paused", &type_bool, "That scene is paused."),
    MAY_HAVE("nextNode", &type_count, "That scene has given out no id from here on."),
    MAY_HAVE("tick", &type_count, "That scene was saved with its state, at this tick."),
    MAY_HAVE("heap", &type_base64, "The heap log that goes with that state."),
    MAY_HAVE("heapHash", &type_text, "Shows whether that has been changed."),
    HAS("nodes", &type_list, "Depth first."),
    MAY_HAVE("detached", &type_list, "That scene's detached subtrees, each depth first."))};

static const value_type saved_node_type = {MEMBERS(
    HAS("depth", &type_count, "How far it is below its top."),
    MAY_HAVE("node", &type_count, "Its id in a whole scene, or the number by which links and joints name it."),
    MAY_HAVE("instanceOf", &type_node_id, "Its source, if it is the top of an instance."),
    MAY_HAVE("source", &type_node_id, "Its source, if it is an inner node of one."),
    MAY_HAVE("overrides", &type_texts, "Where it does not follow that."),
    MAY_HAVE("camera", &type_bool, "It is the active camera of a whole scene."),
    MAY_HAVE("state", MAP_OF(&type_object), "By behavior: `ready` if it has had onReady, and what it has `saved`."),
    ALL_OF(&node_fields_type),
    ALL_OF(&transform_fields_type))};
// clang-format on

static const char *hash_heap(const buffer *heap, char text[HASH_ROOM]) {
    (void)snprintf(text, HASH_ROOM, "%016" PRIx64, (uint64_t)XXH3_64bits(heap->data, heap->size));
    return text;
}

// ---- Reading -----------------------------------------------------------------------------------

/// Its call runs the code of `add` on the image's scratch node.
typedef struct scene_reader {
    call adding;
    const scene_file_reading *how;
    scene_image *plan;
    size_t last_depth, count; ///< In the list that is being read.
    bool is_detached;         ///< That is the list of detached subtrees.
    size_t camera;            ///< One more than its index in the image, or 0.
    bool may_have_links;
    id_map ids;        ///< Those that its nodes have claimed.
    const char *epoch; ///< In which its client ids were given out. NULL if it does not say.
    bool is_foreign;   ///< That is not this server's.
} scene_reader;

/// The scratch scene knows no behaviors. They are checked when the nodes are grafted.
static scened_status read_behaviors(scene_reader *self, const cJSON *behaviors,
                                    const cJSON *states) {
    scened_error *error = &self->adding.error;
    if (behaviors && json_check_value(behaviors, error) != SCENED_OK)
        return error_add_context(error, "\"behaviors\"");
    if (cJSON_GetArraySize(states) > MAX_STATES)
        return FAIL(error, SCENED_LIMIT, "\"state\" has more than %d behaviors", MAX_STATES);
    if (states && json_check_value(states, error) != SCENED_OK)
        return error_add_context(error, "\"state\"");
    const cJSON *each;
    cJSON_ArrayForEach (each, behaviors) {
        const cJSON *own = json_get(states, each->string);
        if (!cJSON_IsNull(each) &&
            !image_add_behavior(self->plan, each->string, each,
                                cJSON_IsTrue(json_get(own, "ready")), json_get(own, "saved")))
            return FAIL_MEMORY(error);
    }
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

/// A client id stands for the same person only within one epoch. From another, a node gets no
/// owner, and is hidden from all players if it was hidden from any.
static void review_clients(scene_reader *self, arguments *args) {
    static const cJSON nobody = {.type = cJSON_Array};
    uint64_t highest = argument_count(args, "owner", 0);
    const cJSON *member, **audience = &args->values[FIELD_AUDIENCE];
    cJSON_ArrayForEach (member, (*audience))
        highest = MAX(highest, (uint64_t)member->valuedouble);
    if (highest && self->is_foreign) {
        args->fields &= ~FIELD_BIT(FIELD_OWNER);
        if (cJSON_IsArray(*audience))
            *audience = &nobody;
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

/// Gives 0 for a node that has none, such as one that was added by hand.
static scened_status read_id(scene_reader *self, const arguments *args, bool is_root,
                             scened_id *id) {
    scened_error *error = &self->adding.error;
    *id = SCENED_NO_NODE;
    if (!argument(args, "node"))
        return SCENED_OK;
    if (!json_to_uint(argument(args, "node"), JSON_ID_LIMIT - 1, id) || *id == SCENED_NO_NODE ||
        (self->plan->is_whole && (*id == SCENED_ROOT) != is_root))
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
static scened_status complete_ids(scene_image *plan, size_t next_id, scened_error *error) {
    next_id = next_id > plan->next_id ? next_id : plan->next_id;
    next_id = next_id > SCENED_ROOT ? next_id : SCENED_ROOT + 1;
    for (size_t i = 0; i < plan->nodes.count && next_id <= JSON_ID_LIMIT; i++)
        if (!plan->nodes.items[i].id)
            plan->nodes.items[i].id = next_id++;
    plan->next_id = next_id;
    return next_id <= JSON_ID_LIMIT ? SCENED_OK
                                    : FAIL(error, SCENED_LIMIT, "it has used up its node ids");
}

/// Gives the scratch node the fields of a saved one.
static scened_status read_fields(scene_reader *self, arguments *args, bool is_top) {
    call *adding = &self->adding;
    const char *name = is_top ? self->how->name : NULL;
    if (is_top && !name && !(args->fields & FIELD_BIT(FIELD_NAME)))
        name = self->how->default_name;
    if (name) {
        args->fields &= ~FIELD_BIT(FIELD_NAME);
        TRY(call_scene(adding, "name", scened_set_name(adding->scene, SCENED_ROOT, name)));
    }
    review_clients(self, args);
    TRY(read_behaviors(self, args->values[FIELD_BEHAVIORS], argument(args, "state")));
    args->fields &= ~FIELD_BIT(FIELD_BEHAVIORS);
    FIELDS_EACH (field, LINK_FIELDS)
        if ((args->values[field] = argument(args, field_table[field].name)))
            args->fields |= FIELD_BIT(field);
    if (args->fields & LINK_FIELDS && !self->may_have_links)
        return FAIL(&adding->error, SCENED_INVALID_ARGUMENT, "a link needs \"version\" %d",
                    SCENE_FILE_WITH_LINKS);
    TRY(apply_transform(adding, args, SCENED_ROOT));
    return apply_node_fields(adding, args, SCENED_ROOT);
}

static scened_status read_node(scene_reader *self, const cJSON *node) {
    scened_error *error = &self->adding.error;
    scene_image *plan = self->plan;
    if (!cJSON_IsObject(node))
        return FAIL(error, SCENED_INVALID_ARGUMENT, "a node must be an object, not %s",
                    json_kind(node));
    arguments args;
    TRY(arguments_read(&args, node, &saved_node_type, error));
    size_t depth = argument_count(&args, "depth", 0);
    TRY(check_depth(self, depth, error));
    self->last_depth = depth;
    bool is_first = plan->nodes.count == 0;
    scened_id id;
    TRY(read_id(self, &args, is_first, &id));
    if (plan->is_whole && argument_bool(&args, "camera", false)) {
        if (self->camera)
            return FAIL(error, SCENED_INVALID_ARGUMENT, "only one node can be the \"camera\"");
        self->camera = plan->nodes.count + 1;
    }
    TRY(read_fields(self, &args, is_first && !plan->is_whole));
    TRY(call_scene(&self->adding, NULL, image_add(plan, (uint32_t)depth)));
    plan->nodes.items[plan->nodes.count - 1].id = is_first && plan->is_whole ? SCENED_ROOT : id;
    return SCENED_OK;
}

static scened_status read_list(scene_reader *self, const cJSON *list) {
    self->count = 0;
    for (const cJSON *node = list ? list->child : NULL; node; node = node->next, self->count++)
        if (read_node(self, node) != SCENED_OK)
            return error_add_context(&self->adding.error, "%s[%zu]", list->string, self->count);
    return SCENED_OK;
}

/// The source may have been deleted by hand, or be among the detached nodes that were left out.
static void drop_loose_links(scene_reader *self) {
    scene_image *plan = self->plan;
    for (size_t i = 0; i < plan->nodes.count; i++) {
        part **held = &plan->nodes.items[i].parts[PART_LINK];
        const prefab_link *link = part_data(*held);
        bool involves_root = plan->is_whole && link && (i == 0 || link->source == SCENED_ROOT);
        if (!link || (id_map_get(&self->ids, link->source) && !involves_root))
            continue;
        part_release(*held);
        *held = NULL;
        warnings_add(self->how->warnings, "an instance whose source is not among its nodes was "
                                          "made ordinary nodes");
    }
}

static scened_status read_state(scene_image *plan, const arguments *args, scened_error *error) {
    const char *heap = argument_text(args, "heap", ""),
               *hash = argument_text(args, "heapHash", NULL);
    char found[HASH_ROOM];
    plan->content = IMAGE_STATE;
    if (!json_to_uint(argument(args, "tick"), JSON_ID_LIMIT, &plan->tick))
        return FAIL(error, SCENED_INVALID_ARGUMENT, "\"tick\" must be at most 10^15");
    if (!base64_decode(&plan->heap, heap, strlen(heap)) || !heap_log_is_whole(&plan->heap) ||
        (hash && strcmp(hash, hash_heap(&plan->heap, found)) != 0))
        return plan->heap.failed ? FAIL_MEMORY(error)
                                 : FAIL(error, SCENED_INVALID_ARGUMENT, "its \"heap\" is damaged");
    return heap_log_compact(&plan->heap) ? SCENED_OK : FAIL_MEMORY(error);
}

static scened_status read_nodes(scene_reader *self, const cJSON *document) {
    scened_error *error = &self->adding.error;
    // A later version may have other fields, and its number is the better thing to complain about.
    const cJSON *version = json_get(document, "version");
    if (cJSON_IsNumber(version) && version->valuedouble != SCENE_FILE_PLAIN &&
        version->valuedouble != SCENE_FILE_WITH_LINKS)
        return FAIL(error, SCENED_INVALID_ARGUMENT,
                    "it is version %.15g of the scene format, and this server reads %d to %d",
                    version->valuedouble, SCENE_FILE_PLAIN, SCENE_FILE_WITH_LINKS);
    arguments args;
    TRY(arguments_read(&args, document, &scene_file_type, error));
    if (!argument(&args, "nodes")->child)
        return FAIL(error, SCENED_INVALID_ARGUMENT, "\"nodes\" must hold at least the top node");
    self->may_have_links = version->valuedouble == SCENE_FILE_WITH_LINKS;
    self->epoch = argument_text(&args, "epoch", NULL);
    self->is_foreign = self->epoch && strcmp(self->epoch, self->adding.service->epoch) != 0;
    scene_image *plan = self->plan;
    plan->is_whole = self->how->may_be_whole && argument_bool(&args, "whole", false);
    if (plan->is_whole && argument(&args, "tick"))
        TRY(read_state(plan, &args, error));
    else if (argument(&args, "tick"))
        warnings_add(self->how->warnings, "the state of its behaviors was left out: it comes only "
                                          "with a whole scene, as \"createScene\" opens it");
    TRY(read_list(self, argument(&args, "nodes")));
    if (!plan->is_whole) {
        if (argument(&args, "detached") && argument(&args, "detached")->child)
            warnings_add(self->how->warnings,
                         "its detached nodes were left out: they come only with a whole scene, "
                         "as \"createScene\" opens it");
        return SCENED_OK;
    }
    plan->paused = argument_bool(&args, "paused", false);
    self->is_detached = true;
    TRY(read_list(self, argument(&args, "detached")));
    TRY(complete_ids(plan, argument_count(&args, "nextNode", 0), error));
    plan->camera = self->camera ? plan->nodes.items[self->camera - 1].id : SCENED_NO_NODE;
    return SCENED_OK;
}

scened_status scene_file_read(const cJSON *document, const scene_file_reading *how, service *shared,
                              scene_image *plan, scened_error *error) {
    scene_reader self = {
        .adding = {.service = shared, .scene = plan->scratch}, .how = how, .plan = plan};
    scened_status status = read_nodes(&self, document);
    if (status != SCENED_OK)
        *error = self.adding.error;
    else if (self.may_have_links)
        drop_loose_links(&self);
    id_map_free(&self.ids);
    return status;
}

// ---- Writing -----------------------------------------------------------------------------------

static field_set bit_if(bool is_wanted, node_field field) {
    return is_wanted ? FIELD_BIT(field) : 0;
}

/// The transform keeps the form that it was given in.
static void write_transform(buffer *out, scene_image *plan, transform_form form) {
    scened_vec3 position, scale;
    scened_quat rotation;
    scened_get_position(plan->scratch, SCENED_ROOT, &position);
    if (form == FORM_MATRIX) {
        scened_mat4 matrix = affine_to_mat4(&(affine){image_shown_axes(plan), position});
        json_write_key(out, "matrix");
        json_write_doubles(out, matrix.m, COUNT_OF(matrix.m));
        return;
    }
    scened_get_rotation(plan->scratch, SCENED_ROOT, &rotation);
    scened_get_scale(plan->scratch, SCENED_ROOT, &scale);
    node_fields_write(out, plan->scratch, SCENED_ROOT,
                      bit_if(!vec3_equal(position, (scened_vec3){0}), FIELD_POSITION) |
                          bit_if(!quat_equal(rotation, QUAT_IDENTITY),
                                 form == FORM_EULER ? FIELD_EULER : FIELD_ROTATION) |
                          bit_if(!vec3_equal(scale, (scened_vec3){1, 1, 1}), FIELD_SCALE),
                      SCENED_SEES_ALL);
}

static void write_behaviors(buffer *out, const part *list) {
    if (!list)
        return;
    json_write_key(out, "behaviors");
    buffer_append_char(out, '{');
    for (size_t i = 0; i < list->count; i++) {
        json_write_member(out, saved_behavior_at(list, i)->given->name);
        buffer_append_text(out, saved_behavior_at(list, i)->given->json);
    }
    buffer_append_char(out, '}');
}

static void write_states(buffer *out, const part *list) {
    bool has_any = false;
    for (size_t i = 0; i < part_count(list); i++) {
        const saved_behavior *each = saved_behavior_at(list, i);
        if (!each->is_ready && !each->state)
            continue;
        if (!has_any)
            buffer_append_text(out, ",\"state\":{");
        has_any = true;
        json_write_member(out, each->given->name);
        buffer_append_text(out, each->is_ready ? "{\"ready\":true" : "{");
        if (each->state) {
            json_write_key(out, "saved");
            buffer_append_text(out, part_text(each->state, 0));
        }
        buffer_append_char(out, '}');
    }
    if (has_any)
        buffer_append_char(out, '}');
}

/// The fields that say all of a node's link, or none if its source is not in `ids`.
static field_set link_fields_of(const image_node *node, const id_set *ids) {
    const prefab_link *link = part_data(node->parts[PART_LINK]);
    if (!link || !id_set_has(ids, link->source))
        return 0;
    return FIELD_BIT(link->is_top ? FIELD_INSTANCE_OF : FIELD_SOURCE) | FIELD_BIT(FIELD_OVERRIDES);
}

/// Gives the ids of those nodes that others in the image follow.
static id_set find_sources(const scene_image *plan, warning_list *warnings) {
    id_set wanted = {0}, found = {0};
    for (size_t i = 0; i < plan->nodes.count; i++) {
        const prefab_link *link = part_data(plan->nodes.items[i].parts[PART_LINK]);
        if (link)
            id_set_add(&wanted, link->source);
    }
    for (size_t i = 0; i < plan->nodes.count && wanted.count > 0; i++)
        if (id_set_has(&wanted, plan->nodes.items[i].id))
            id_set_add(&found, plan->nodes.items[i].id);
    if (found.count < wanted.count)
        warnings_add(warnings, "an instance whose source is not among these nodes was written as "
                               "ordinary nodes");
    found.failed |= wanted.failed;
    id_set_free(&wanted);
    return found;
}

/// Gives the ids that the behaviors in the image refer to.
static id_set find_targets(const scene_image *plan) {
    id_set found = {0};
    for (size_t i = 0; i < plan->nodes.count; i++) {
        const part *list = plan->nodes.items[i].parts[PART_BEHAVIORS];
        for (size_t j = 0; j < part_count(list); j++)
            if (saved_behavior_at(list, j)->given->reference)
                id_set_add(&found, saved_behavior_at(list, j)->given->reference);
    }
    return found;
}

static void write_node(buffer *out, scene_image *plan, const image_node *node,
                       const id_set *sources, const id_set *targets) {
    transform_form form = image_show(plan, node);
    json_write_separator(out);
    buffer_append_text(out, "{\"depth\":");
    json_write_int(out, node->depth);
    if (plan->is_whole || id_set_has(sources, node->id) || id_set_has(targets, node->id)) {
        json_write_key(out, "node");
        json_write_id(out, node->id);
    }
    field_set fields = node_fields_not_default(&plan->scratch->nodes, ROOT_SLOT,
                                               settable_fields() | link_fields_of(node, sources));
    node_fields_write(out, plan->scratch, SCENED_ROOT, fields, SCENED_SEES_ALL);
    write_transform(out, plan, form);
    write_behaviors(out, node->parts[PART_BEHAVIORS]);
    write_states(out, node->parts[PART_BEHAVIORS]);
    if (node->id && node->id == plan->camera)
        buffer_append_text(out, ",\"camera\":true");
    buffer_append_char(out, '}');
}

static bool names_clients(const scene_image *plan) {
    for (size_t i = 0; i < plan->nodes.count; i++) {
        part *const *parts = plan->nodes.items[i].parts;
        if (parts[PART_OWNER] || part_count(parts[PART_AUDIENCE]) > 0)
            return true;
    }
    return false;
}

void scene_file_write(scene_image *plan, const char *epoch, buffer *out, size_t most,
                      warning_list *warnings) {
    id_set sources = find_sources(plan, warnings), targets = find_targets(plan);
    out->failed |= sources.failed || targets.failed;
    buffer_append_text(out, "{\"format\":\"" SCENE_FILE_FORMAT "\",\"version\":");
    json_write_int(out, sources.count > 0 ? SCENE_FILE_WITH_LINKS : SCENE_FILE_PLAIN);
    // Only where it matters, so that other files do not change with each run of the server.
    if (names_clients(plan)) {
        json_write_key(out, "epoch");
        json_write_string(out, epoch);
    }
    if (plan->is_whole) {
        buffer_append_text(out, ",\"whole\":true,\"nextNode\":");
        json_write_int(out, (int64_t)plan->next_id);
    }
    if (plan->paused)
        buffer_append_text(out, ",\"paused\":true");
    if (plan->content == IMAGE_STATE) {
        json_write_key(out, "tick");
        json_write_int(out, (int64_t)plan->tick);
    }
    if (plan->heap.size > 0) {
        buffer_append_text(out, ",\"heap\":\"");
        base64_encode(out, plan->heap.data, plan->heap.size);
        buffer_append_text(out, "\",\"heapHash\":");
        json_write_string(out, hash_heap(&plan->heap, (char[HASH_ROOM]){0}));
    }
    buffer_append_text(out, ",\"nodes\":[");
    size_t first_detached = image_second_top(plan);
    for (size_t i = 0; i < plan->nodes.count && out->size <= most; i++) {
        if (i == first_detached)
            buffer_append_text(out, "],\"detached\":[");
        write_node(out, plan, &plan->nodes.items[i], &sources, &targets);
    }
    buffer_append_text(out, "]}");
    id_set_free(&sources);
    id_set_free(&targets);
}
