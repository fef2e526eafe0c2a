// References, from the edit that writes one to the copies and files that carry it. references.h has
// the rules.
#include "server/scene/references.h"

#include "protocol/json_write.h"
#include "server/scene/internal.h"

#include <inttypes.h>
#include <stdio.h>

/// A reference that the open batch must settle.
struct reference_note {
    scened_id node;
    const behavior_type *type;
    reference_origin origin;
};

// ---- The text ----------------------------------------------------------------------------------

scened_status reference_parse(const behavior_type *type, const cJSON *parameters,
                              scened_id *reference, scened_error *error) {
    const cJSON *value = json_get(parameters, type->reference.parameter);
    *reference = SCENED_NO_NODE;
    if (cJSON_IsString(value))
        *reference = REFERENCE_PATH;
    else if (json_to_uint(value, JSON_ID_LIMIT, reference))
        *reference = *reference ? *reference : REFERENCE_LOST;
    else if (value && !cJSON_IsNull(value))
        return FAIL(error, SCENED_INVALID_ARGUMENT, "\"%s\" must be a node's id or path, or null",
                    type->reference.parameter);
    return SCENED_OK;
}

/// Writes parameters with another value for `key`, which is JSON, or NULL to leave the key out.
static void respell(buffer *out, const char *json, const char *key, const char *value) {
    cJSON *parameters;
    if (json_parse_value(json, &parameters, &(scened_error){0}) != SCENED_OK) {
        out->failed = true;
        return;
    }
    buffer_append_char(out, '{');
    for (const cJSON *each = parameters->child; each; each = each->next) {
        bool is_key = strcmp(each->string, key) == 0;
        if (is_key && !value)
            continue;
        json_write_member(out, each->string);
        if (is_key)
            buffer_append_text(out, value);
        else
            json_write_value(out, each);
    }
    buffer_append_char(out, '}');
    cJSON_Delete(parameters);
}

void reference_write_without(buffer *out, const attachment *entry) {
    respell(out, entry->given->json, entry->running->type->reference.parameter, NULL);
}

/// Leaves the parameters of `entry`, but with another target, in its type's `latest`.
static scened_status prepare_target(scened_scene *scene, const attachment *entry,
                                    scened_id target) {
    behavior_type *type = entry->running->type;
    char number[24];
    (void)snprintf(number, sizeof number, "%" PRIu64, target == REFERENCE_LOST ? 0 : target);
    buffer text = {0};
    respell(&text, entry->given->json, type->reference.parameter, number);
    scened_status status =
        buffer_text(&text) ? parameters_parse(scene, type, text.data) : FAIL_MEMORY(&scene->error);
    buffer_free(&text);
    return status;
}

// ---- Resolving ---------------------------------------------------------------------------------

static const attachment *attachment_of(const scened_scene *scene, slot node,
                                       const behavior_type *type) {
    const attachment *found =
        attachment_named(part_of(&scene->nodes, node, PART_BEHAVIORS), type->name);
    return found && found->running->type == type ? found : NULL;
}

static scened_status retarget(scened_scene *scene, slot node, const attachment *entry,
                              scened_id target) {
    if (target == entry->given->reference)
        return SCENED_OK;
    TRY(prepare_target(scene, entry, target));
    return behavior_attach_latest(scene, node, entry->running->type);
}

/// A path that begins with "." or ".." starts from `node`.
static scened_status find_target(scened_scene *scene, scened_id node, const char *path,
                                 scened_id *target) {
    if (path[0] == '$' && scene->batch_names.find)
        return scene->batch_names.find(scene->batch_names.self, path, target);
    if (path[0] == '/' || path[0] == '#')
        return scened_find_path(scene, path, target);
    const char *rest = path;
    for (size_t dots; (dots = strspn(rest + (rest != path), ".")) == 1 || dots == 2;) {
        const char *end = rest + (rest != path) + dots;
        if (*end && *end != '/')
            break;
        if (dots == 2 && !(node = scened_parent(scene, node)))
            return FAIL(&scene->error, SCENED_NOT_FOUND,
                        "the path \"%.200s\" leads above the top of the tree", path);
        if (!*(rest = end))
            break;
    }
    if (rest == path)
        return FAIL(&scene->error, SCENED_INVALID_ARGUMENT,
                    "the path \"%.200s\" must start with \"/\", \"./\", \"../\", \"#\" and an id, "
                    "or in a batch \"$\" and a name",
                    path);
    return path_follow(scene, node, path, rest, SCENED_SEES_ALL, target);
}

static scened_status resolve(scened_scene *scene, slot node, const attachment *entry) {
    if (entry->given->reference != REFERENCE_PATH)
        return SCENED_OK;
    cJSON *parameters;
    TRY(json_parse_value(entry->given->json, &parameters, &scene->error));
    const char *path = json_get(parameters, entry->running->type->reference.parameter)->valuestring;
    scened_id target = SCENED_NO_NODE;
    scened_status status = find_target(scene, node_id(&scene->nodes, node), path, &target);
    cJSON_Delete(parameters);
    TRY(status);
    return retarget(scene, node, entry, target);
}

/// The node of the same instance that follows `target`, or else `target` itself.
static scened_id find_counterpart(const node_storage *nodes, slot node, scened_id target) {
    slot top = link_top(nodes, node);
    for (slot each = top; each;) {
        bool belongs = each == top || is_inner(nodes, each);
        if (belongs && link_of(nodes, each)->source == target)
            return node_id(nodes, each);
        each = belongs ? walk_parents_first(nodes, top, each) : walk_past(nodes, top, each);
    }
    return target;
}

static scened_status follow(scened_scene *scene, slot node, const attachment *entry) {
    const node_storage *nodes = &scene->nodes;
    const behavior_type *type = entry->running->type;
    const attachment *original = attachment_of(scene, link_source(nodes, node), type);
    if (!original || link_overrides(part_of(nodes, node, PART_LINK), FIELD_BEHAVIORS, type->name))
        return resolve(scene, node, entry);
    scened_id target = original->given->reference;
    if (!target || target == REFERENCE_PATH)
        return SCENED_OK;
    return retarget(scene, node, entry, find_counterpart(nodes, node, target));
}

static bool is_fit(const scened_scene *scene, scened_id node, const behavior_type *type) {
    return scened_exists(scene, node) &&
           scened_behavior_parameters(scene, node, type->reference.needs);
}

static scened_status check_target(scened_scene *scene, const struct reference_note *note,
                                  scened_id target) {
    if (!target || (target == REFERENCE_LOST && note->origin == REFERENCE_LOADED))
        return SCENED_OK;
    if (target == note->node)
        return FAIL(&scene->error, SCENED_INVALID_ARGUMENT, "it names the node itself");
    if (!scened_exists(scene, target))
        return FAIL(&scene->error, SCENED_NOT_FOUND, "there is no node %" PRIu64,
                    target == REFERENCE_LOST ? 0 : target);
    if (note->origin != REFERENCE_LOADED && !is_fit(scene, target, note->type))
        return FAIL(&scene->error, SCENED_NOT_FOUND, "node %" PRIu64 " has no %s", target,
                    note->type->reference.needs);
    return SCENED_OK;
}

static scened_status settle(scened_scene *scene, const struct reference_note *note) {
    const reference_rule *rule = &note->type->reference;
    slot node = slot_of(&scene->nodes, note->node);
    const attachment *entry = attachment_of(scene, node, note->type);
    if (!entry || has_flag(&scene->nodes, node, NODE_DYING))
        return SCENED_OK;
    if (note->origin == REFERENCE_FOLLOWED)
        return follow(scene, node, entry);
    if (note->origin == REFERENCE_WRITTEN && !is_fit(scene, note->node, note->type))
        return FAIL(&scene->error, SCENED_INVALID_ARGUMENT, "the node needs a \"%s\" too",
                    rule->needs);
    if (resolve(scene, node, entry) != SCENED_OK ||
        check_target(scene, note, attachment_of(scene, node, note->type)->given->reference))
        return error_add_context(&scene->error, "\"%s\"", rule->parameter);
    return SCENED_OK;
}

scened_status references_settle(scened_scene *scene) {
    assert(scene_is_in_batch(scene));
    for (size_t i = 0; i < scene->references.count; i++) {
        const struct reference_note *note = &scene->references.items[i];
        if (settle(scene, note) != SCENED_OK)
            return error_add_context(&scene->error, "behavior \"%s\" of node %" PRIu64,
                                     note->type->name, note->node);
    }
    // An inner batch that is rolled back must find its place in the list.
    if (scene->journal.depth == 1)
        scene->references.count = 0;
    return SCENED_OK;
}

static scened_status add_note(scened_scene *scene, slot node, const behavior_type *type,
                              reference_origin origin) {
    assert(scene_is_in_batch(scene));
    struct reference_note note = {node_id(&scene->nodes, node), type, origin};
    return ARRAY_PUSH(scene->references, note) ? SCENED_OK : FAIL_MEMORY(&scene->error);
}

/// A target that is not there yet gets another chance at the end of the batch.
static scened_status unless_early(scened_status status) {
    return status == SCENED_LIMIT ? status : SCENED_OK;
}

scened_status reference_note(scened_scene *scene, slot node, const behavior_type *type,
                             reference_origin origin) {
    const attachment *entry = attachment_of(scene, node, type);
    TRY(add_note(scene, node, type, origin));
    return unless_early(origin == REFERENCE_FOLLOWED ? follow(scene, node, entry)
                                                     : resolve(scene, node, entry));
}

// ---- Copies ------------------------------------------------------------------------------------

bool references_are_in(const part *list) {
    for (size_t i = 0; i < part_count(list); i++)
        if (attachment_at(list, i)->given->reference)
            return true;
    return false;
}

scened_status references_hasten(scened_scene *scene, slot top) {
    const node_storage *nodes = &scene->nodes;
    SUBTREE_EACH (node, nodes, top)
        for (size_t i = 0; i < part_count(part_of(nodes, node, PART_BEHAVIORS)); i++)
            TRY(unless_early(
                resolve(scene, node, attachment_at(part_of(nodes, node, PART_BEHAVIORS), i))));
    return SCENED_OK;
}

static void replace_parameters(parameter_set **held, parameter_set *given) {
    given->holders++;
    parameters_release(*held);
    *held = given;
}

scened_status references_rename(scened_scene *scene, slot node, const id_map *places,
                                scened_id first_id, bool is_from_file) {
    part *list = part_of(&scene->nodes, node, PART_BEHAVIORS);
    for (size_t i = 0; i < part_count(list); i++) {
        attachment *entry = (attachment *)(void *)list->data + i;
        const behavior_type *type = entry->running->type;
        scened_id target = entry->given->reference;
        uint32_t place = target ? id_map_get(places, target) : 0;
        if (place) {
            assert(list->holders == 1);
            TRY(prepare_target(scene, entry, first_id + place - 1));
            replace_parameters(&entry->given, type->latest);
            replace_parameters(&entry->running->given, type->latest);
        }
        if (target && (is_from_file || target == REFERENCE_PATH))
            TRY(add_note(scene, node, type, REFERENCE_LOADED));
    }
    return SCENED_OK;
}

// ---- Files -------------------------------------------------------------------------------------

/// The path of a target, if that leads to it alone. Otherwise NULL.
static const char *find_path_to(scened_scene *scene, scened_id target) {
    const char *path = NULL;
    scened_id found = SCENED_NO_NODE;
    if (scened_get_path(scene, target, &path) == SCENED_OK && path)
        scened_find_path(scene, path, &found);
    return found == target ? path : NULL;
}

/// Nodes may share a list, and then the first of them does this for all.
static bool close_reference(saved_behavior *saved, scened_scene *scene, const id_set *inside,
                            size_t *lost) {
    const parameter_set *given = saved->given;
    const behavior_type *type = registry_find(scene, given->name, false);
    bool is_there = scened_exists(scene, given->reference);
    if (is_there && id_set_has(inside, given->reference))
        return true;
    const char *path = is_there ? find_path_to(scene, given->reference) : NULL;
    *lost += is_there && !path;
    buffer value = {0}, text = {0};
    if (path)
        json_write_string(&value, path);
    else
        buffer_append_char(&value, '0');
    if (buffer_text(&value))
        respell(&text, given->json, type->reference.parameter, value.data);
    parameter_set *made =
        text.size && buffer_text(&text) ? parameters_create(given->name, text.data, 0) : NULL;
    buffer_free(&value);
    buffer_free(&text);
    if (made) {
        parameters_release(saved->given);
        saved->given = made;
    }
    return made;
}

bool references_close(scene_image *image, scened_scene *scene, size_t *lost) {
    assert(image->content != IMAGE_INSTANCES);
    id_set inside = {0};
    bool has_memory = true;
    for (size_t i = 0; i < image->nodes.count && has_memory; i++) {
        part *list = image->nodes.items[i].parts[PART_BEHAVIORS];
        for (size_t j = 0; j < part_count(list); j++) {
            saved_behavior *saved = (saved_behavior *)(void *)list->data + j;
            if (!saved->given->reference)
                continue;
            for (size_t k = inside.count; k < image->nodes.count && !inside.failed; k++)
                id_set_add(&inside, image->nodes.items[k].id);
            has_memory &= !inside.failed && close_reference(saved, scene, &inside, lost);
        }
    }
    id_set_free(&inside);
    return has_memory;
}
