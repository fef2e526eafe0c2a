// Registering behaviors, and attaching them to nodes.
#include "protocol/json_read.h"
#include "protocol/json_write.h"
#include "server/scene/dormant.h"
#include "server/scene/saved_state.h"
#include "server/scene/structure.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    MAX_BEHAVIOR_TYPES = UINT16_MAX,
    MAX_BEHAVIOR_BYTES = 1 << 30, ///< Of its settings, and of its state.
};

behavior_type *registry_find(const scened_scene *scene, const char *name, bool is_dormant) {
    for (size_t i = 0; i < scene->types.count; i++)
        if (scene->types.items[i]->is_dormant == is_dormant &&
            strcmp(scene->types.items[i]->name, name) == 0)
            return scene->types.items[i];
    return NULL;
}

static scened_status require_type(scened_scene *scene, const char *name, behavior_type **type) {
    REQUIRE(scene, name);
    *type = registry_find(scene, name, false);
    return *type ? SCENED_OK
                 : FAIL(&scene->error, SCENED_NOT_FOUND, "no behavior is named \"%.100s\"", name);
}

scened_status registry_add(scened_scene *scene, const scened_behavior *behavior, bool is_dormant) {
    if (!behavior->name || !*behavior->name)
        return FAIL(&scene->error, SCENED_INVALID_ARGUMENT, "a behavior needs a name");
    TRY(scene_check_utf8(scene, "behavior's name", behavior->name));
    if (registry_find(scene, behavior->name, is_dormant))
        return FAIL(&scene->error, SCENED_CONFLICT, "a behavior is already named \"%.100s\"",
                    behavior->name);
    if (scene->types.count == MAX_BEHAVIOR_TYPES || behavior->state_size > MAX_BEHAVIOR_BYTES ||
        behavior->settings_size > MAX_BEHAVIOR_BYTES)
        return FAIL(&scene->error, SCENED_LIMIT,
                    "a scene takes %d behaviors, with at most 1 GiB of state or settings each",
                    MAX_BEHAVIOR_TYPES);
    size_t size = strlen(behavior->name) + 1;
    behavior_type *type = ARRAY_RESERVE(scene->types, 1) ? malloc(sizeof *type + size) : NULL;
    if (!type)
        return FAIL_MEMORY(&scene->error);
    *type = (behavior_type){.callbacks = *behavior, .is_dormant = is_dormant};
    type->callbacks.name = memcpy(type->name, behavior->name, size);
    scene->types.items[scene->types.count++] = type;
    return SCENED_OK;
}

scened_status scened_register_behavior(scened_scene *scene, const scened_behavior *behavior) {
    REQUIRE(scene, behavior);
    TRY(registry_add(scene, behavior, false));
    dormant_wake(scene, behavior->name);
    return SCENED_OK;
}

void registry_replace_callbacks(scened_scene *scene, behavior_type *type,
                                const scened_behavior *callbacks) {
    scene->world_watchers -= type->callbacks.on_world_changed ? type->instance_count : 0;
    scene->world_watchers += callbacks->on_world_changed ? type->instance_count : 0;
    type->callbacks = *callbacks;
    type->callbacks.name = type->name;
    parameters_release(type->latest);
    type->latest = NULL;
}

scened_status registry_revisit(scened_scene *scene, scened_id node) {
    slot at = slot_of(&scene->nodes, node);
    TRY(lifecycle_reserve(scene, part_count(part_of(&scene->nodes, at, PART_BEHAVIORS))));
    lifecycle_note_node(scene, at, false);
    return SCENED_OK;
}

void registry_free(scened_scene *scene) {
    for (size_t i = 0; i < scene->types.count; i++) {
        parameters_release(scene->types.items[i]->latest);
        free(scene->types.items[i]);
    }
    free(scene->types.items);
}

/// Makes `object`, whose text is `json`, the type's latest parameters.
static scened_status adopt(scened_scene *scene, behavior_type *type, const cJSON *object,
                           buffer *json) {
    if (!buffer_text(json))
        return FAIL_MEMORY(&scene->error);
    if (json->size > scene->options.max_props && object->child)
        return FAIL(&scene->error, SCENED_LIMIT,
                    "its parameters are %zu bytes, and --max-props is %" PRIu32, json->size,
                    scene->options.max_props);
    const scened_behavior *callbacks = &type->callbacks;
    parameter_set *made = calloc(1, sizeof *made + callbacks->settings_size + json->size + 1);
    if (!made)
        return FAIL_MEMORY(&scene->error);
    made->holders = 1;
    made->json = memcpy((char *)made->settings + callbacks->settings_size, json->data, json->size);
    scened_error refusal = {.message = "its parameters were refused"};
    scened_status status = callbacks->parse
                               ? callbacks->parse((const scened_json *)object, made->settings,
                                                  callbacks->user_data, &refusal)
                               : SCENED_OK;
    if (status != SCENED_OK) {
        free(made);
        return FAIL(&scene->error, status, "%s", refusal.message);
    }
    parameters_release(type->latest);
    type->latest = made;
    return SCENED_OK;
}

/// Leaves the result in `type->latest`. Nodes tend to come in runs with equal parameters, which
/// then are parsed and stored once.
static scened_status parse_parameters(scened_scene *scene, behavior_type *type, const char *text) {
    if (type->latest && strcmp(type->latest->json, text) == 0)
        return SCENED_OK;
    cJSON *object;
    TRY(json_parse_value(text, &object, &scene->error));
    buffer json = {0};
    json_write_value(&json, object);
    scened_status status = cJSON_IsObject(object) ? adopt(scene, type, object, &json)
                                                  : FAIL(&scene->error, SCENED_INVALID_ARGUMENT,
                                                         "its parameters must be an object, not %s",
                                                         json_kind(object));
    buffer_free(&json);
    cJSON_Delete(object);
    return status;
}

static scened_status prepare_type(scened_scene *scene, behavior_type *type,
                                  const char *parameters) {
    if (parse_parameters(scene, type, parameters) != SCENED_OK)
        return error_add_context(&scene->error, "behavior \"%.100s\"", type->name);
    return SCENED_OK;
}

static scened_status append_attachment(scened_scene *scene, part *list, const char *name,
                                       const char *parameters, scened_id id) {
    behavior_type *type;
    TRY(require_type(scene, name, &type));
    TRY(prepare_type(scene, type, parameters));
    instance *fresh = instance_create(scene, type, type->latest, id);
    if (!fresh)
        return FAIL_MEMORY(&scene->error);
    type->latest->holders++;
    ((attachment *)(void *)list->data)[list->count++] = (attachment){fresh, type->latest};
    return SCENED_OK;
}

scened_status attachments_from_texts(scened_scene *scene, const part *texts, scened_id id,
                                     part **list) {
    if (!(*list = part_create(NULL, texts->count / 2 * sizeof(attachment), 0)))
        return FAIL_MEMORY(&scene->error);
    scened_status status = SCENED_OK;
    for (size_t i = 0; i < texts->count && status == SCENED_OK; i += 2)
        status = append_attachment(scene, *list, part_text(texts, i), part_text(texts, i + 1), id);
    if (status != SCENED_OK)
        structure_release_part(scene, PART_BEHAVIORS, *list);
    return status;
}

/// The index of the behavior `name` in `list`, or its count.
static size_t position_of(const part *list, const char *name) {
    size_t position = 0;
    while (position < part_count(list) &&
           strcmp(attachment_at(list, position)->running->type->name, name) != 0)
        position++;
    return position;
}

/// Gives a node its present behaviors, with `entry` at `position`, or with that one left out.
static scened_status rewrite_list(scened_scene *scene, slot node, size_t position,
                                  const attachment *entry) {
    const part *old = part_of(&scene->nodes, node, PART_BEHAVIORS);
    size_t old_count = part_count(old);
    TRY(lifecycle_reserve(scene, old_count + 1));
    part *list = part_create(NULL, (old_count + 1) * sizeof(attachment), 0);
    if (!list)
        return FAIL_MEMORY(&scene->error);
    for (size_t i = 0; i < old_count || i == position; i++) {
        const attachment *kept = i == position ? entry : attachment_at(old, i);
        if (!kept)
            continue;
        kept->running->holders++;
        kept->given->holders++;
        ((attachment *)(void *)list->data)[list->count++] = *kept;
    }
    if (list->count == 0) {
        free(list);
        list = NULL;
    }

    journal_begin(scene);
    if (!entry)
        lifecycle_note_instance(scene, attachment_at(old, position)->running, true);
    scened_status status = structure_replace_part(scene, node, PART_BEHAVIORS, list);
    if (status == SCENED_OK)
        lifecycle_note_node(scene, node, false);
    return journal_finish(scene, status);
}

scened_status registry_attach(scened_scene *scene, slot node, behavior_type *type,
                              const char *parameters) {
    scened_id id = scene->nodes.ids[node];
    TRY(prepare_type(scene, type, parameters));
    if (type->check_node) {
        scened_context asked = {scene, id, type->latest->settings, NULL, type->callbacks.user_data};
        if (type->check_node(&asked, &scene->error) != SCENED_OK)
            return error_add_context(&scene->error, "behavior \"%.100s\"", type->name);
    }

    const part *list = part_of(&scene->nodes, node, PART_BEHAVIORS);
    size_t position = position_of(list, type->name);
    instance *old = position < part_count(list) ? attachment_at(list, position)->running : NULL;
    if (old && old->type == type)
        return rewrite_list(scene, node, position, &(attachment){old, type->latest});
    instance *fresh = instance_create(scene, type, type->latest, id);
    if (!fresh)
        return FAIL_MEMORY(&scene->error);
    fresh->is_ready = old && old->is_ready; // It takes over from its dormant form.
    scened_status status = old && instance_saved(old)
                               ? saved_state_put(scene, fresh, part_text(instance_saved(old), 0))
                               : SCENED_OK;
    if (status == SCENED_OK)
        status = rewrite_list(scene, node, position, &(attachment){fresh, type->latest});
    instance_release(scene, fresh);
    return status;
}

scened_status scened_attach_behavior(scened_scene *scene, scened_id node, const char *name,
                                     const char *parameters) {
    slot at;
    behavior_type *type;
    TRY(find_to_edit(scene, node, &at));
    TRY(require_type(scene, name, &type));
    return registry_attach(scene, at, type, parameters ? parameters : "{}");
}

scened_status scened_detach_behavior(scened_scene *scene, scened_id node, const char *name) {
    slot at;
    behavior_type *type;
    TRY(find_to_edit(scene, node, &at));
    if (!name || !registry_find(scene, name, true))
        TRY(require_type(scene, name, &type));
    const part *list = part_of(&scene->nodes, at, PART_BEHAVIORS);
    size_t position = position_of(list, name);
    return position < part_count(list) ? rewrite_list(scene, at, position, NULL) : SCENED_OK;
}

const char *scened_behavior_at(const scened_scene *scene, scened_id node, size_t index) {
    const part *list = part_of(&scene->nodes, readable_slot(scene, node), PART_BEHAVIORS);
    return index < part_count(list) ? attachment_at(list, index)->running->type->name : NULL;
}

static const attachment *find_attachment(const scened_scene *scene, scened_id node,
                                         const char *name) {
    const part *list = part_of(&scene->nodes, readable_slot(scene, node), PART_BEHAVIORS);
    size_t position = name ? position_of(list, name) : SIZE_MAX;
    return position < part_count(list) ? attachment_at(list, position) : NULL;
}

const char *scened_behavior_parameters(const scened_scene *scene, scened_id node,
                                       const char *name) {
    const attachment *found = find_attachment(scene, node, name);
    return found ? found->given->json : NULL;
}

instance *registry_instance(const scened_scene *scene, scened_id node, const char *name) {
    const attachment *found = find_attachment(scene, node, name);
    return found && !found->running->type->is_dormant ? found->running : NULL;
}

void *scened_behavior_state(scened_scene *scene, scened_id node, const char *name) {
    instance *running = registry_instance(scene, node, name);
    return running ? running->state : NULL;
}
