#include "server/store/row_json.h"

#include "protocol/json_read.h"
#include "protocol/json_write.h"
#include "server/scene/propagate.h"
#include "server/stream/node_fields.h"

#include <stdlib.h>

// ---- Writing -----------------------------------------------------------------------------------

static void write_groups(buffer *out, const part *groups) {
    json_write_key(out, "groups");
    buffer_append_char(out, '[');
    for (size_t i = 0; i < groups->count; i++) {
        json_write_separator(out);
        json_write_string(out, part_text(groups, i));
    }
    buffer_append_char(out, ']');
}

static void write_access(buffer *out, const node_row *row) {
    if (row->owner) {
        json_write_key(out, "owner");
        json_write_id(out, *(const uint64_t *)part_data(row->owner));
    }
    if (row->flags & NODE_OWNER_MOVES) {
        json_write_key(out, "ownerMoves");
        json_write_bool(out, true);
    }
    if (!row->audience)
        return;
    json_write_key(out, "audience");
    buffer_append_char(out, '[');
    for (size_t i = 0; i < row->audience->count; i++) {
        json_write_separator(out);
        json_write_id(out, ((const uint64_t *)part_data(row->audience))[i]);
    }
    buffer_append_char(out, ']');
}

void row_write_fields(buffer *out, const node_row *row) {
    buffer_append_char(out, '{');
    if (row->flags & NODE_OWN_HIDDEN) {
        json_write_key(out, "visible");
        json_write_bool(out, false);
    }
    if (row->flags & NODE_OWN_LAYER) {
        json_write_key(out, "layer");
        json_write_int(out, row->flags & NODE_LAYER);
    }
    if (row->flags & NODE_MODE) {
        json_write_key(out, "processMode");
        json_write_string(out, process_mode_names[(row->flags & NODE_MODE) >> NODE_MODE_SHIFT]);
    }
    if (row->groups)
        write_groups(out, row->groups);
    if (row->bounds) {
        json_write_key(out, "bounds");
        json_write_doubles(out, part_data(row->bounds), 6);
    }
    write_access(out, row);
    if (out->size > 1)
        buffer_append_char(out, '}');
    else
        out->size = 0;
}

void row_write_behaviors(buffer *out, const commit *changes, size_t first, size_t count) {
    for (size_t i = 0; i < count; i++) {
        const behavior_row *each = &changes->behaviors.items[first + i];
        buffer_append_text(out, i == 0 ? "[{\"name\":" : ",{\"name\":");
        json_write_string(out, changes->texts.data + each->name_at);
        json_write_key(out, "parameters");
        buffer_append_text(out, each->given->json);
        if (each->is_ready)
            buffer_append_text(out, ",\"ready\":true");
        if (each->state) {
            json_write_key(out, "state");
            buffer_append_text(out, part_text(each->state, 0));
        }
        buffer_append_text(out, i + 1 == count ? "}]" : "}");
    }
}

// ---- Reading -----------------------------------------------------------------------------------

typedef scened_status item_reader(restoration *work, scened_id id, const cJSON *item);

static scened_status refuse(scened_scene *scene, const char *what) {
    return FAIL(&scene->error, SCENED_INVALID_ARGUMENT, "\"%.64s\" cannot be read", what);
}

static scened_status read_mode(scened_scene *scene, scened_id id, const char *name) {
    for (scened_process_mode mode = 0; process_mode_names[mode]; mode++)
        if (strcmp(name, process_mode_names[mode]) == 0)
            return scened_set_process_mode(scene, id, mode);
    return refuse(scene, "processMode");
}

static scened_status read_groups(scened_scene *scene, scened_id id, const cJSON *list) {
    const char *groups[SCENED_MAX_GROUPS];
    size_t count = 0;
    for (const cJSON *item = list->child; item; item = item->next) {
        if (count == SCENED_MAX_GROUPS || !cJSON_IsString(item))
            return refuse(scene, "groups");
        groups[count++] = item->valuestring;
    }
    return scened_set_groups(scene, id, groups, count);
}

static scened_status read_audience(scened_scene *scene, scened_id id, const cJSON *list) {
    uint64_t *clients = calloc((size_t)cJSON_GetArraySize(list) + 1, sizeof *clients);
    if (!clients)
        return FAIL_MEMORY(&scene->error);
    size_t count = 0;
    const cJSON *item = list->child;
    for (; item && json_to_uint(item, JSON_ID_LIMIT, &clients[count]); item = item->next)
        count++;
    scened_status status =
        item ? refuse(scene, "audience") : scened_set_audience(scene, id, clients, count);
    free(clients);
    return status;
}

static scened_status read_field(restoration *work, scened_id id, const cJSON *item) {
    scened_scene *scene = work->scene;
    const char *key = item->string;
    uint64_t layer, owner;
    double box[6];
    if (strcmp(key, "visible") == 0 && cJSON_IsBool(item))
        return scened_set_visible(scene, id, cJSON_IsTrue(item));
    if (strcmp(key, "layer") == 0 && json_to_uint(item, NODE_LAYER, &layer))
        return scened_set_layer(scene, id, (int)layer);
    if (strcmp(key, "processMode") == 0 && cJSON_IsString(item))
        return read_mode(scene, id, item->valuestring);
    if (strcmp(key, "groups") == 0 && cJSON_IsArray(item))
        return read_groups(scene, id, item);
    if (strcmp(key, "bounds") == 0 && json_to_numbers(item, box, 6) == 6)
        return scened_set_bounds(scene, id,
                                 &(scened_box){vec3_from_doubles(box), vec3_from_doubles(box + 3)});
    if (strcmp(key, "owner") == 0 && json_to_uint(item, JSON_ID_LIMIT, &owner))
        return scened_set_owner(scene, id, owner);
    if (strcmp(key, "ownerMoves") == 0 && cJSON_IsBool(item))
        return scened_set_owner_moves(scene, id, cJSON_IsTrue(item));
    if (strcmp(key, "audience") == 0 && cJSON_IsArray(item))
        return read_audience(scene, id, item);
    return refuse(scene, key);
}

static scened_status read_behavior(restoration *work, scened_id id, const cJSON *item) {
    const cJSON *name = json_get(item, "name"), *parameters = json_get(item, "parameters");
    if (!cJSON_IsString(name) || !cJSON_IsObject(parameters))
        return refuse(work->scene, "behaviors");
    buffer text = {0}, state = {0};
    json_write_value(&text, parameters);
    if (json_get(item, "state"))
        json_write_value(&state, json_get(item, "state"));
    scened_status status =
        buffer_text(&text) && (state.size ? buffer_text(&state) != NULL : !state.failed)
            ? restore_behavior(work, id, name->valuestring, text.data,
                               cJSON_IsTrue(json_get(item, "ready")), state.data)
            : FAIL_MEMORY(&work->scene->error);
    buffer_free(&text);
    buffer_free(&state);
    return status;
}

static scened_status read_items(restoration *work, scened_id id, const char *column,
                                const char *text, int kind, item_reader *read) {
    cJSON *whole = NULL;
    scened_status status = json_parse(text, strlen(text), &whole, NULL);
    if (status != SCENED_OK || whole->type != kind)
        status = refuse(work->scene, column);
    else
        for (const cJSON *item = whole->child; item && status == SCENED_OK; item = item->next)
            status = read(work, id, item);
    cJSON_Delete(whole);
    return status;
}

scened_status row_read_fields(restoration *work, scened_id id, const char *text) {
    return read_items(work, id, "fields", text, cJSON_Object, read_field);
}

scened_status row_read_behaviors(restoration *work, scened_id id, const char *text) {
    return read_items(work, id, "behaviors", text, cJSON_Array, read_behavior);
}
