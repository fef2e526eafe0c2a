#include "server/commands/patch.h"

#include "server/commands/table.h"

#include <scened/behavior.h>

enum {
    MAX_PATCH_ENTRIES = 256,
};

/// Takes over `value`, which is NULL if memory ran out. `old` is what it replaces, or NULL.
static scened_status put(call *self, cJSON *container, const char *key, cJSON *old, cJSON *value) {
    if (!value || (cJSON_IsObject(container) && !cJSON_AddItemToObject(container, key, value))) {
        cJSON_Delete(value);
        return FAIL_MEMORY(&self->error);
    }
    // In an object, adding it has given it its key. It now takes the place of the old value.
    if (old && cJSON_IsObject(container))
        cJSON_DetachItemViaPointer(container, value);
    if (old)
        cJSON_ReplaceItemViaPointer(container, old, value);
    return SCENED_OK;
}

/// Gives NULL for a key that an object lacks. A list must have the item already.
static scened_status find_member(call *self, cJSON *container, const char *key, cJSON **member) {
    if (cJSON_IsObject(container)) {
        *member = cJSON_GetObjectItemCaseSensitive(container, key);
        return SCENED_OK;
    }
    if (!cJSON_IsArray(container))
        return FAIL(&self->error, SCENED_INVALID_ARGUMENT,
                    "there is %s where an object with the key \"%.64s\" would be",
                    json_kind(container), key);
    size_t digits = strspn(key, "0123456789");
    long size = cJSON_GetArraySize(container), index = strtol(key, NULL, 10);
    if (digits == 0 || key[digits] || index >= size)
        return FAIL(&self->error, SCENED_INVALID_ARGUMENT,
                    "\"%.64s\" is not an index in a list of %ld items, which counts from 0", key,
                    size);
    *member = cJSON_GetArrayItem(container, (int)index);
    return SCENED_OK;
}

/// Copies one prop, or one behavior's parameters, into `field` if the node has that.
static scened_status fetch(call *self, scened_id node, node_field kind, const char *key,
                           cJSON *field) {
    const char *text = NULL;
    if (kind == FIELD_PROPS)
        TRY(call_scene(self, KEY_NODE, scened_get_prop(self->scene, node, key, &text)));
    else
        text = scened_behavior_parameters(self->scene, node, key);
    if (!text)
        return SCENED_OK;
    cJSON *value;
    TRY(json_parse_value(text, &value, &self->error));
    return put(self, field, key, NULL, value);
}

/// `step` is the first of the keys that lead from `field` to the value.
static scened_status write_value(call *self, cJSON *field, const cJSON *step, const cJSON *value) {
    cJSON *container = field, *member;
    for (;; step = step->next) {
        TRY(find_member(self, container, step->valuestring, &member));
        if (!step->next)
            break;
        if (!member || cJSON_IsNull(member)) {
            if (cJSON_IsNull(value))
                return SCENED_OK;
            cJSON *made = cJSON_CreateObject();
            TRY(put(self, container, step->valuestring, member, made));
            member = made;
        }
        container = member;
    }
    // In the field itself, it is a null that makes `set` delete the key.
    if (!cJSON_IsNull(value) || container == field || cJSON_IsArray(container))
        return put(self, container, step->valuestring, member, cJSON_Duplicate(value, true));
    cJSON_Delete(cJSON_DetachItemViaPointer(container, member));
    return SCENED_OK;
}

/// The copy of a field that the patch is written into.
static scened_status own_field(call *self, arguments *args, node_field kind, cJSON *holder,
                               cJSON **field) {
    if ((*field = cJSON_GetObjectItemCaseSensitive(holder, field_table[kind].name)))
        return SCENED_OK;
    *field = args->at[KEY_OF_FIELD(kind)] ? cJSON_Duplicate(args->at[KEY_OF_FIELD(kind)], true)
                                          : cJSON_CreateObject();
    TRY(put(self, holder, field_table[kind].name, NULL, *field));
    args->at[KEY_OF_FIELD(kind)] = *field;
    args->fields |= FIELD_BIT(kind);
    return SCENED_OK;
}

static scened_status expand_entry(call *self, scened_id node, arguments *args, cJSON *holder,
                                  const cJSON *entry) {
    if (!cJSON_IsObject(entry))
        return FAIL(&self->error, SCENED_INVALID_ARGUMENT, "it must be an object, not %s",
                    json_kind(entry));
    arguments given;
    TRY(arguments_read(&given, entry, &patch_type, &self->error));
    const cJSON *first = given.at[KEY_PATH]->child;
    const cJSON *top = first ? first->next : NULL;
    const char *name = top ? first->valuestring : "";
    node_field kind =
        strcmp(name, field_table[FIELD_PROPS].name) == 0 ? FIELD_PROPS : FIELD_BEHAVIORS;
    if (!top || strcmp(name, field_table[kind].name) != 0)
        return FAIL(&self->error, SCENED_INVALID_ARGUMENT,
                    "\"path\" must be \"props\" or \"behaviors\", followed by at least one key");
    if (cJSON_GetArraySize(given.at[KEY_PATH]) > JSON_MAX_VALUE_DEPTH)
        return FAIL(&self->error, SCENED_LIMIT, "\"path\" has more than %d keys",
                    JSON_MAX_VALUE_DEPTH);
    cJSON *field;
    TRY(own_field(self, args, kind, holder, &field));
    if (top->next && !json_get(field, top->valuestring))
        TRY(fetch(self, node, kind, top->valuestring, field));
    return write_value(self, field, top, given.at[KEY_VALUE]);
}

scened_status patch_expand(call *self, scened_id node, arguments *args, cJSON *holder) {
    const cJSON *patch = args->at[KEY_PATCH];
    if (cJSON_GetArraySize(patch) > MAX_PATCH_ENTRIES)
        return FAIL(&self->error, SCENED_LIMIT, "\"patch\" has more than %d entries",
                    MAX_PATCH_ENTRIES);
    int index = 0;
    for (const cJSON *entry = patch->child; entry; entry = entry->next, index++)
        if (expand_entry(self, node, args, holder, entry) != SCENED_OK)
            return error_add_context(&self->error, "patch[%d]", index);
    return SCENED_OK;
}
