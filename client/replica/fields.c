// A node's fields: in from frames, and out to the renderer, with the matrices of cameras.
//
// What every node needs for drawing is in the node itself. The rest is in its details, which a
// plain node lacks. Props and unknown fields are kept as JSON text, and parsed when they are asked
// for.
#include "client/replica/copy.h"

#include "protocol/json_write.h"

#include <cglm/clipspace/ortho_rh_no.h>
#include <cglm/clipspace/ortho_rh_zo.h>
#include <cglm/clipspace/persp_rh_no.h>
#include <cglm/clipspace/persp_rh_zo.h>

enum {
    MAX_EXTRA_FIELDS = 256,
};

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

typedef struct prop {
    const cJSON *member;
    bool is_new;
} prop;

static int compare_props(const void *left, const void *right) {
    const prop *a = left, *b = right;
    int order = strcmp(a->member->string, b->member->string);
    return order ? order : a->is_new - b->is_new;
}

/// Writes the keys in the server's order, so that the text is the same as if it had come whole.
static void write_merged(buffer *out, const cJSON *old, const cJSON *changes) {
    ARRAY(prop) all = {0};
    const cJSON *member;
    cJSON_ArrayForEach (member, old)
        out->failed |= !ARRAY_PUSH(all, ((prop){member, false}));
    cJSON_ArrayForEach (member, changes)
        out->failed |= !ARRAY_PUSH(all, ((prop){member, true}));
    if (all.count > 1)
        qsort(all.items, all.count, sizeof(prop), compare_props);
    buffer_append_char(out, '{');
    for (size_t i = 0; i < all.count; i++) {
        member = all.items[i].member;
        if (cJSON_IsNull(member) ||
            (i + 1 < all.count && strcmp(member->string, all.items[i + 1].member->string) == 0))
            continue;
        json_write_member(out, member->string);
        json_write_value(out, member);
    }
    buffer_append_char(out, '}');
    free(all.items);
}

static scened_status read_prop_keys(const cJSON *value, char **props) {
    if (!cJSON_IsObject(value))
        return cJSON_IsNull(value) ? SCENED_OK : SCENED_PARSE_ERROR;
    cJSON *old = NULL;
    if (*props && json_parse(*props, strlen(*props), &old, NULL) != SCENED_OK)
        return SCENED_LIMIT;
    buffer text = {0};
    write_merged(&text, old, value);
    cJSON_Delete(old);
    if (!buffer_text(&text)) {
        buffer_free(&text);
        return SCENED_LIMIT;
    }
    free(*props);
    *props = text.data;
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
    if (strcmp(key, "propKeys") == 0)
        return read_prop_keys(value, &details->props);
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
        .is_shown = found->is_shown,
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

/// The caller frees them with cJSON_Delete().
static scened_status parse_props(scened_replica *replica, scened_id node, cJSON **props) {
    scened_replica_info info;
    TRY(scened_replica_get_info(replica, node, &info));
    return json_parse(info.props, strlen(info.props), props, NULL) ? FAIL_MEMORY(&replica->error)
                                                                   : SCENED_OK;
}

scened_status scened_replica_get_prop(scened_replica *replica, scened_id node, const char *key,
                                      const char **json) {
    *json = NULL;
    cJSON *props;
    TRY(parse_props(replica, node, &props));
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

scened_status scened_replica_get_world_matrix(scened_replica *replica, scened_id node,
                                              scened_mat4 *matrix) {
    slot at;
    TRY(replica_find(replica, node, &at));
    affine world = replica_drawn_world(replica, at);
    *matrix = affine_to_mat4(&world);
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
    affine world = replica_drawn_world(replica, slot_of(replica, node));
    *bounds = affine_apply_box(&world, &local);
    return SCENED_OK;
}

// ---- Cameras -----------------------------------------------------------------------------------

/// A value that is not a number, or is too large for a float, is NaN and so fails every check.
typedef struct lens {
    bool is_orthographic, is_known_kind;
    float near, far, fov, height;
} lens;

static scened_status choose_camera(scened_replica *replica, scened_id *camera) {
    if (*camera == SCENED_NO_NODE)
        *camera = replica->copy.state.camera;
    return *camera ? SCENED_OK
                   : FAIL(&replica->error, SCENED_NOT_FOUND, "the replica has no active camera");
}

scened_status scened_replica_get_view(scened_replica *replica, scened_id camera,
                                      scened_mat4 *view) {
    slot at;
    TRY(choose_camera(replica, &camera));
    TRY(replica_find(replica, camera, &at));
    affine drawn = replica_drawn_world(replica, at), *world = &drawn;
    affine inverse;
    if (basis_invert(&world->axes, &inverse.axes)) {
        inverse.origin = basis_apply(&inverse.axes, vec3_scale(world->origin, -1));
        if (vec3_is_finite(inverse.origin)) {
            *view = affine_to_mat4(&inverse);
            return SCENED_OK;
        }
    }
    return FAIL(&replica->error, SCENED_SINGULAR,
                "the world matrix of camera %" PRIu64 " cannot be inverted", camera);
}

static float read_number(const cJSON *props, const char *key, double otherwise) {
    const cJSON *value = json_get(props, key);
    double number = value ? cJSON_GetNumberValue(value) : otherwise;
    return fits_float(number) ? (float)number : NAN;
}

static lens read_lens(const cJSON *props) {
    const cJSON *projection = json_get(props, "projection");
    const char *kind = projection ? cJSON_GetStringValue(projection) : "perspective";
    bool is_orthographic = kind && strcmp(kind, "orthographic") == 0;
    // As in glTF, a loaded camera sees without end unless it says otherwise.
    bool is_endless = !is_orthographic && json_get(props, "gltfNode") && !json_get(props, "far");
    return (lens){.is_orthographic = is_orthographic,
                  .is_known_kind = is_orthographic || (kind && strcmp(kind, "perspective") == 0),
                  .near = read_number(props, "near", 0.1),
                  .far = is_endless ? INFINITY : read_number(props, "far", 2000),
                  .fov = read_number(props, "fov", 50 * M_PI / 180),
                  .height = read_number(props, "height", 2)};
}

static const char *fault_of(const lens *glass) {
    if (!glass->is_known_kind)
        return "projection must be \"perspective\" or \"orthographic\"";
    if (!(glass->near < glass->far))
        return "near and far must be numbers, and near the smaller";
    if (glass->is_orthographic)
        return glass->height > 0 ? NULL : "height must be a number above 0";
    if (!(glass->near > 0))
        return "near must be above 0";
    return glass->fov > 0 && glass->fov < GLM_PIf ? NULL : "fov must be radians between 0 and pi";
}

/// False if the result is not finite.
static bool project(const lens *glass, float aspect, scened_depth_range range, scened_mat4 *out) {
    bool is_reversed = range == SCENED_DEPTH_REVERSED;
    bool is_signed = range == SCENED_DEPTH_MINUS_ONE_TO_ONE;
    float near = is_reversed ? glass->far : glass->near;
    float far = is_reversed ? glass->near : glass->far;
    float top = glass->height / 2, right = top * aspect;
    mat4 matrix;
    if (glass->is_orthographic && is_signed)
        glm_ortho_rh_no(-right, right, -top, top, near, far, matrix);
    else if (glass->is_orthographic)
        glm_ortho_rh_zo(-right, right, -top, top, near, far, matrix);
    else if (is_signed)
        glm_perspective_rh_no(glass->fov, aspect, near, far, matrix);
    else
        glm_perspective_rh_zo(glass->fov, aspect, near, far, matrix);
    if (isinf(glass->far)) {
        matrix[2][2] = is_reversed ? 0 : -1;
        matrix[3][2] = glass->near * (is_reversed ? 1.0f : is_signed ? -2.0f : -1.0f);
    }

    scened_mat4 result;
    for (int i = 0; i < 16; i++) {
        result.m[i] = matrix[i / 4][i % 4];
        if (!isfinite(result.m[i]))
            return false;
    }
    *out = result;
    return true;
}

scened_status scened_replica_get_projection(scened_replica *replica, scened_id camera,
                                            double aspect, scened_depth_range range,
                                            scened_mat4 *projection) {
    if (!(aspect > 0 && fits_float(aspect)))
        return FAIL(&replica->error, SCENED_INVALID_ARGUMENT, "aspect must be finite and above 0");
    if ((unsigned)range > SCENED_DEPTH_REVERSED)
        return FAIL(&replica->error, SCENED_INVALID_ARGUMENT, "there is no depth range %d", range);
    cJSON *props;
    TRY(choose_camera(replica, &camera));
    TRY(parse_props(replica, camera, &props));
    lens glass = read_lens(props);
    cJSON_Delete(props);
    const char *fault = fault_of(&glass);
    if (!fault && project(&glass, (float)aspect, range, projection))
        return SCENED_OK;
    return FAIL(&replica->error, SCENED_INVALID_ARGUMENT, "the props of camera %" PRIu64 ": %s",
                camera, fault ? fault : "the projection overflows");
}
