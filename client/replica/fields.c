// A node's fields: in from frames, and out to the renderer.
#include "client/replica/copy.h"

#include "protocol/json_read.h"
#include "protocol/json_write.h"

#include <stdlib.h>

enum {
    MAX_EXTRA_FIELDS = 256,
};

typedef struct extra_field {
    char *key, *json;
} extra_field;

/// A NULL text is at its default.
struct node_details {
    char *name, *type, *props;
    char **groups; ///< One block, with the names after the pointers.
    size_t group_count;
    bool has_bounds;
    scened_box bounds;
    ARRAY(extra_field) extras;
};

void replica_free_details(node_details *details) {
    if (!details)
        return;
    for (size_t i = 0; i < details->extras.count; i++) {
        free(details->extras.items[i].key);
        free(details->extras.items[i].json);
    }
    free(details->extras.items);
    free(details->groups);
    free(details->name);
    free(details->type);
    free(details->props);
    free(details);
}

// ---- In ----------------------------------------------------------------------------------------
// Null puts any field back to its default. A reader gives SCENED_PARSE_ERROR for a value of the
// wrong kind and SCENED_LIMIT if it has no room, and leaves the message to its caller.

static scened_status read_text(const cJSON *value, char **text) {
    if (!cJSON_IsString(value) && !cJSON_IsNull(value))
        return SCENED_PARSE_ERROR;
    free(*text);
    *text = cJSON_IsString(value) ? strdup(value->valuestring) : NULL;
    return *text || cJSON_IsNull(value) ? SCENED_OK : SCENED_LIMIT;
}

static scened_status read_json(const cJSON *value, char **json) {
    buffer text = {0};
    json_write_value(&text, value);
    if (!buffer_text(&text)) {
        buffer_free(&text);
        return SCENED_LIMIT;
    }
    free(*json);
    *json = text.data;
    return SCENED_OK;
}

static scened_status read_groups(const cJSON *value, node_details *details) {
    if (!cJSON_IsArray(value) && !cJSON_IsNull(value))
        return SCENED_PARSE_ERROR;
    size_t count = 0, text_size = 0;
    const cJSON *group;
    cJSON_ArrayForEach (group, value) {
        if (!cJSON_IsString(group))
            return SCENED_PARSE_ERROR;
        text_size += strlen(group->valuestring) + 1;
        count++;
    }
    free(details->groups);
    details->group_count = 0;
    details->groups = count ? malloc(count * sizeof(char *) + text_size) : NULL;
    if (!details->groups)
        return count ? SCENED_LIMIT : SCENED_OK;
    char *text = (char *)(details->groups + count);
    cJSON_ArrayForEach (group, value) {
        details->groups[details->group_count++] = text;
        text = stpcpy(text, group->valuestring) + 1;
    }
    return SCENED_OK;
}

static scened_status read_bounds(const cJSON *value, node_details *details) {
    double n[6];
    details->has_bounds = json_to_numbers(value, n, 6) == 6;
    if (details->has_bounds)
        details->bounds = (scened_box){{n[0], n[1], n[2]}, {n[3], n[4], n[5]}};
    return details->has_bounds || cJSON_IsNull(value) ? SCENED_OK : SCENED_PARSE_ERROR;
}

static extra_field *find_extra(const node_details *details, const char *key) {
    for (size_t i = 0; i < details->extras.count; i++)
        if (strcmp(details->extras.items[i].key, key) == 0)
            return &details->extras.items[i];
    return NULL;
}

static scened_status read_extra(const cJSON *value, node_details *details) {
    extra_field *extra = find_extra(details, value->string);
    if (!extra) {
        if (details->extras.count == MAX_EXTRA_FIELDS || !ARRAY_RESERVE(details->extras, 1))
            return SCENED_LIMIT;
        extra = &details->extras.items[details->extras.count];
        *extra = (extra_field){.key = strdup(value->string)};
        if (!extra->key)
            return SCENED_LIMIT;
        details->extras.count++;
    }
    return read_json(value, &extra->json);
}

static scened_status read_detail(const cJSON *value, replica_node *node) {
    if (!node->details)
        node->details = calloc(1, sizeof *node->details);
    node_details *details = node->details;
    const char *key = value->string;
    if (!details)
        return SCENED_LIMIT;
    if (strcmp(key, "name") == 0)
        return read_text(value, &details->name);
    if (strcmp(key, "type") == 0)
        return read_text(value, &details->type);
    if (strcmp(key, "groups") == 0)
        return read_groups(value, details);
    if (strcmp(key, "bounds") == 0)
        return read_bounds(value, details);
    if (strcmp(key, "props") != 0)
        return read_extra(value, details);
    if (cJSON_IsObject(value))
        return read_json(value, &details->props);
    return cJSON_IsNull(value) ? read_text(value, &details->props) : SCENED_PARSE_ERROR;
}

/// A mode from a later version reads as SCENED_PROCESS_INHERIT.
static scened_status read_process_mode(const cJSON *value, replica_node *node) {
    static const char *const names[] = {
        [SCENED_PROCESS_INHERIT] = "inherit",        [SCENED_PROCESS_PAUSABLE] = "pausable",
        [SCENED_PROCESS_WHEN_PAUSED] = "whenPaused", [SCENED_PROCESS_ALWAYS] = "always",
        [SCENED_PROCESS_DISABLED] = "disabled",
    };
    node->process_mode = SCENED_PROCESS_INHERIT;
    if (!cJSON_IsString(value))
        return cJSON_IsNull(value) ? SCENED_OK : SCENED_PARSE_ERROR;
    for (size_t mode = 0; mode < COUNT_OF(names); mode++)
        if (strcmp(value->valuestring, names[mode]) == 0)
            node->process_mode = (uint8_t)mode;
    return SCENED_OK;
}

static scened_status read_field(scened_replica *replica, slot at, const cJSON *value) {
    static const char *const handled_elsewhere[] = {"node", "parent", "order", "isVisible",
                                                    "effectiveLayer"};
    replica_node *node = node_at(replica, at);
    const char *key = value->string;
    for (size_t i = 0; i < COUNT_OF(handled_elsewhere); i++)
        if (strcmp(key, handled_elsewhere[i]) == 0)
            return SCENED_OK;
    if (strcmp(key, "visible") == 0) {
        if (!cJSON_IsBool(value) && !cJSON_IsNull(value))
            return SCENED_PARSE_ERROR;
        node->visible = !cJSON_IsFalse(value);
        return replica_note_inheritance(replica, at);
    }
    if (strcmp(key, "layer") == 0) {
        uint64_t layer = 0;
        if (!json_to_uint(value, UINT8_MAX, &layer) && !cJSON_IsNull(value))
            return SCENED_PARSE_ERROR;
        node->layer = (int16_t)(cJSON_IsNull(value) ? SCENED_INHERIT_LAYER : (int)layer);
        return replica_note_inheritance(replica, at);
    }
    if (strcmp(key, "processMode") == 0)
        return read_process_mode(value, node);
    return read_detail(value, node);
}

scened_status replica_read_fields(scened_replica *replica, slot at, const cJSON *fields) {
    const cJSON *value;
    cJSON_ArrayForEach (value, fields) {
        scened_status status = read_field(replica, at, value);
        if (status != SCENED_OK)
            return FAIL(&replica->error, status, "%s \"%.64s\" of node %" PRIu64,
                        status == SCENED_LIMIT ? "no room for" : "a wrong value in", value->string,
                        node_at(replica, at)->id);
    }
    return SCENED_OK;
}

// ---- Out ---------------------------------------------------------------------------------------

static const node_details *details_at(const scened_replica *replica, slot at) {
    static const node_details defaults;
    const node_details *details = node_at(replica, at)->details;
    return details ? details : &defaults;
}

scened_status scened_replica_get_info(scened_replica *replica, scened_id node,
                                      scened_replica_info *info) {
    slot at;
    TRY(replica_find(replica, node, &at));
    const replica_node *found = node_at(replica, at);
    const node_details *details = details_at(replica, at);
    *info = (scened_replica_info){
        .name = details->name ? details->name : "",
        .type = details->type ? details->type : "node",
        .parent = node_at(replica, found->parent)->id,
        .order = found->order,
        .child_count = found->child_count,
        .depth = found->depth,
        .visible = found->visible,
        .is_visible = found->is_visible,
        .layer = found->layer,
        .effective_layer = found->effective_layer,
        .process_mode = (scened_process_mode)found->process_mode,
        .has_bounds = details->has_bounds,
        .groups = (const char *const *)details->groups,
        .group_count = details->group_count,
        .props = details->props ? details->props : "{}",
    };
    return SCENED_OK;
}

scened_status replica_parse_props(scened_replica *replica, scened_id node, cJSON **props) {
    scened_replica_info info;
    TRY(scened_replica_get_info(replica, node, &info));
    return json_parse(info.props, strlen(info.props), props, NULL) ? FAIL_MEMORY(&replica->error)
                                                                   : SCENED_OK;
}

scened_status scened_replica_get_prop(scened_replica *replica, scened_id node, const char *key,
                                      const char **json) {
    *json = NULL;
    cJSON *props;
    TRY(replica_parse_props(replica, node, &props));
    const cJSON *value = json_get(props, key);
    buffer_reset(&replica->prop);
    if (value) {
        json_write_value(&replica->prop, value);
        *json = buffer_text(&replica->prop);
    }
    cJSON_Delete(props);
    return replica->prop.failed ? FAIL_MEMORY(&replica->error) : SCENED_OK;
}

scened_status scened_replica_get_field(scened_replica *replica, scened_id node, const char *field,
                                       const char **json) {
    *json = NULL;
    slot at;
    TRY(replica_find(replica, node, &at));
    const extra_field *extra = field ? find_extra(details_at(replica, at), field) : NULL;
    if (extra)
        *json = extra->json;
    return SCENED_OK;
}

scened_status scened_replica_get_bounds(scened_replica *replica, scened_id node,
                                        scened_box *bounds) {
    slot at;
    TRY(replica_find(replica, node, &at));
    const node_details *details = details_at(replica, at);
    if (!details->has_bounds)
        return FAIL(&replica->error, SCENED_NOT_FOUND, "node %" PRIu64 " has no bounds", node);
    *bounds = details->bounds;
    return SCENED_OK;
}

scened_status scened_replica_get_world_bounds(scened_replica *replica, scened_id node,
                                              scened_box *bounds) {
    scened_box local;
    TRY(scened_replica_get_bounds(replica, node, &local));
    *bounds = affine_apply_box(shown_world(replica, slot_of(replica, node)), &local);
    return SCENED_OK;
}
