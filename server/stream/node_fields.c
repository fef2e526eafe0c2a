#include "server/stream/node_fields.h"

#include "protocol/json_write.h"
#include "protocol/support/math3d.h"
#include "server/scene/audience.h"

#include <scened/behavior.h>

const char *const node_field_names[FIELD_COUNT] = {
    [FIELD_NODE] = "node",
    [FIELD_PARENT] = "parent",
    [FIELD_PATH] = "path",
    [FIELD_CHILDREN] = "children",
    [FIELD_NAME] = "name",
    [FIELD_TYPE] = "type",
    [FIELD_VISIBLE] = "visible",
    [FIELD_IS_VISIBLE] = "isVisible",
    [FIELD_LAYER] = "layer",
    [FIELD_EFFECTIVE_LAYER] = "effectiveLayer",
    [FIELD_PROCESS_MODE] = "processMode",
    [FIELD_IS_PROCESSED] = "isProcessed",
    [FIELD_GROUPS] = "groups",
    [FIELD_PROPS] = "props",
    [FIELD_BEHAVIORS] = "behaviors",
    [FIELD_BOUNDS] = "bounds",
    [FIELD_WORLD_BOUNDS] = "worldBounds",
    [FIELD_POSITION] = "position",
    [FIELD_ROTATION] = "rotation",
    [FIELD_EULER] = "euler",
    [FIELD_SCALE] = "scale",
    [FIELD_MATRIX] = "matrix",
    [FIELD_WORLD] = "world",
    [FIELD_OWNER] = "owner",
    [FIELD_OWNER_MOVES] = "ownerMoves",
    [FIELD_AUDIENCE] = "audience",
    [FIELD_REVISION] = "revision",
    [FIELD_ERRORS] = "errors",
};

const char *const process_mode_names[] = {"inherit", "pausable", "whenPaused",
                                          "always",  "disabled", NULL};

/// The lowest field of a set, or FIELD_COUNT if it is empty.
static node_field first_field(field_set fields) {
    return (node_field)__builtin_ctz(fields | FIELD_BIT(FIELD_COUNT));
}

#define FIELDS_EACH(field, fields)                                                                 \
    for (node_field field = first_field(fields); (field) < FIELD_COUNT;                            \
         (field) = first_field((fields) & -FIELD_BIT((field) + 1)))

// ---- Fields that are lists of numbers ----------------------------------------------------------

typedef union numbers {
    double values[16];
    scened_vec3 vector;
    scened_quat quat;
    scened_box box;
    scened_mat4 matrix;
} numbers;

static bool is_numeric(node_field field) {
    return field >= FIELD_BOUNDS && field <= FIELD_WORLD;
}

/// Gives their count, or 0 if the field is null.
static uint8_t read_numbers(scened_scene *scene, const scened_node_info *info, scened_id node,
                            node_field field, numbers *list) {
    switch (field) {
    case FIELD_BOUNDS:
        return !info->has_bounds || scened_get_bounds(scene, node, &list->box) ? 0 : 6;
    case FIELD_WORLD_BOUNDS:
        return !info->has_bounds || scened_get_world_bounds(scene, node, &list->box) ? 0 : 6;
    case FIELD_POSITION:
        return scened_get_position(scene, node, &list->vector) ? 0 : 3;
    case FIELD_ROTATION:
        return scened_get_rotation(scene, node, &list->quat) ? 0 : 4;
    case FIELD_EULER:
        return scened_get_euler(scene, node, &list->vector) ? 0 : 3;
    case FIELD_SCALE:
        return scened_get_scale(scene, node, &list->vector) ? 0 : 3;
    case FIELD_MATRIX:
        return scened_get_matrix(scene, node, &list->matrix) ? 0 : 16;
    default:
        return scened_get_world_matrix(scene, node, &list->matrix) ? 0 : 16;
    }
}

/// Whether the scene holds this number as a float. Printed as a double, its 0.1 would not read 0.1.
static bool is_single(node_field field, size_t index, double value) {
    if (!fits_float(value))
        return false;
    if (field == FIELD_ROTATION)
        return (double)(float)value == value;
    return field == FIELD_SCALE || ((field == FIELD_MATRIX || field == FIELD_WORLD) && index < 12);
}

static void write_numbers(buffer *out, node_field field, const numbers *list, size_t count) {
    if (count == 0) {
        buffer_append_text(out, "null");
        return;
    }
    buffer_append_char(out, '[');
    for (size_t i = 0; i < count; i++) {
        json_write_separator(out);
        if (is_single(field, i, list->values[i]))
            json_write_float(out, (float)list->values[i]);
        else
            json_write_double(out, list->values[i]);
    }
    buffer_append_char(out, ']');
}

// ---- The other fields --------------------------------------------------------------------------

static void write_children(buffer *out, const scened_scene *scene, scened_id node,
                           uint64_t onlooker) {
    const node_storage *nodes = &scene->nodes;
    buffer_append_char(out, '[');
    CHILD_EACH (child, nodes, slot_of(nodes, node)) {
        if (!audience_admits(nodes, child, onlooker))
            continue;
        json_write_separator(out);
        json_write_id(out, nodes->ids[child]);
    }
    buffer_append_char(out, ']');
}

static void write_audience(buffer *out, const scened_scene *scene, scened_id node) {
    size_t count;
    const uint64_t *clients = scened_audience(scene, node, &count);
    if (clients)
        json_write_ids(out, clients, count);
    else
        buffer_append_text(out, "null");
}

static void write_groups(buffer *out, const scened_scene *scene, scened_id node, size_t count) {
    buffer_append_char(out, '[');
    for (size_t i = 0; i < count; i++) {
        json_write_separator(out);
        json_write_string(out, scened_group_at(scene, node, i));
    }
    buffer_append_char(out, ']');
}

/// An object with what `read` gives for each behavior, unless that is NULL.
static void write_behaviors(buffer *out, const scened_scene *scene, scened_id node, size_t count,
                            const char *(*read)(const scened_scene *, scened_id, const char *)) {
    buffer_append_char(out, '{');
    for (size_t i = 0; i < count; i++) {
        const char *name = scened_behavior_at(scene, node, i), *json = read(scene, node, name);
        if (!json)
            continue;
        json_write_separator(out);
        json_write_string(out, name);
        buffer_append_char(out, ':');
        buffer_append_text(out, json);
    }
    buffer_append_char(out, '}');
}

static void write_value(buffer *out, scened_scene *scene, const scened_node_info *info,
                        scened_id node, node_field field, uint64_t onlooker) {
    const char *text = NULL;
    switch (field) {
    case FIELD_NODE:
        json_write_id(out, node);
        break;
    case FIELD_PARENT:
        json_write_id(out, info->parent);
        break;
    case FIELD_PATH:
        out->failed |= scened_get_path(scene, node, &text) != SCENED_OK;
        json_write_string(out, text);
        break;
    case FIELD_CHILDREN:
        write_children(out, scene, node, onlooker);
        break;
    case FIELD_NAME:
        json_write_string(out, info->name);
        break;
    case FIELD_TYPE:
        json_write_string(out, info->type);
        break;
    case FIELD_VISIBLE:
        json_write_bool(out, info->visible);
        break;
    case FIELD_IS_VISIBLE:
        json_write_bool(out, info->is_visible);
        break;
    case FIELD_LAYER:
        if (info->layer == SCENED_INHERIT_LAYER)
            buffer_append_text(out, "null");
        else
            json_write_int(out, info->layer);
        break;
    case FIELD_EFFECTIVE_LAYER:
        json_write_int(out, info->effective_layer);
        break;
    case FIELD_PROCESS_MODE:
        json_write_string(out, process_mode_names[info->process_mode]);
        break;
    case FIELD_IS_PROCESSED:
        json_write_bool(out, info->is_processed);
        break;
    case FIELD_OWNER:
        json_write_id(out, info->owner);
        break;
    case FIELD_OWNER_MOVES:
        json_write_bool(out, info->owner_moves);
        break;
    case FIELD_AUDIENCE:
        write_audience(out, scene, node);
        break;
    case FIELD_REVISION:
        json_write_int(out, (int64_t)info->revision);
        break;
    case FIELD_GROUPS:
        write_groups(out, scene, node, info->group_count);
        break;
    case FIELD_PROPS:
        if (scened_get_props(scene, node, &text) == SCENED_OK)
            buffer_append_text(out, text);
        else
            out->failed = true;
        break;
    default:
        write_behaviors(out, scene, node, info->behavior_count,
                        field == FIELD_ERRORS ? scened_behavior_fault : scened_behavior_parameters);
    }
}

// ---- Sets of fields ----------------------------------------------------------------------------

void node_fields_write(buffer *out, scened_scene *scene, scened_id node, field_set fields) {
    node_fields_write_for(out, scene, node, fields, SCENED_SEES_ALL);
}

void node_fields_write_for(buffer *out, scened_scene *scene, scened_id node, field_set fields,
                           uint64_t onlooker) {
    scened_node_info info;
    if (!fields || scened_get_info(scene, node, &info) != SCENED_OK)
        return;
    FIELDS_EACH (field, fields) {
        numbers list;
        json_write_key(out, node_field_names[field]);
        if (is_numeric(field))
            write_numbers(out, field, &list, read_numbers(scene, &info, node, field, &list));
        else
            write_value(out, scene, &info, node, field, onlooker);
    }
}

size_t node_fields_key_size(field_set fields) {
    size_t size = 0;
    FIELDS_EACH (field, fields)
        size += strlen(node_field_names[field]) + strlen(",\"\":");
    return size;
}

// A record holds, for each field, a count and that many doubles, or else its text and a NUL.

size_t node_fields_capture(buffer *records, scened_scene *scene, scened_id node, field_set fields,
                           uint64_t onlooker) {
    scened_node_info info;
    if (scened_get_info(scene, node, &info) != SCENED_OK) {
        records->failed = true;
        return 0;
    }
    size_t least_size = 0;
    FIELDS_EACH (field, fields) {
        if (is_numeric(field)) {
            numbers list;
            size_t count = read_numbers(scene, &info, node, field, &list);
            buffer_append_char(records, (char)count);
            buffer_append(records, list.values, count * sizeof(double));
            least_size += count * strlen("0,");
        } else {
            size_t start = records->size;
            write_value(records, scene, &info, node, field, onlooker);
            least_size += records->size - start;
            buffer_append_char(records, '\0');
        }
    }
    return least_size;
}

const char *node_fields_print(buffer *out, const char *record, field_set fields) {
    FIELDS_EACH (field, fields) {
        json_write_key(out, node_field_names[field]);
        if (is_numeric(field)) {
            numbers list;
            size_t count = (uint8_t)*record++;
            memcpy(list.values, record, count * sizeof(double));
            write_numbers(out, field, &list, count);
            record += count * sizeof(double);
        } else {
            buffer_append_text(out, record);
            record += strlen(record) + 1;
        }
    }
    return record;
}
