#include "server/assets/gltf_import.h"

#include "server/assets/gltf_optics.h"
#include "server/assets/gltf_output.h"

#include <inttypes.h>
#include <stdlib.h>

typedef struct extent {
    bool is_known, has_points;
    double min[3], max[3];
} extent;

typedef struct importer {
    gltf *file;
    blueprint *plan;
    scened_scene *desk;
    extent *meshes, *accessors;
    buffer props;
    ARRAY(const cJSON *) next_children; ///< At each depth.
    scened_error *error;
} importer;

/// Passes on the result of a call to the desk.
static scened_status on_desk(importer *self, scened_status status) {
    if (status != SCENED_OK)
        *self->error = *scened_scene_error(self->desk);
    return status;
}

// ---- Bounds ------------------------------------------------------------------------------------

static void extend(extent *box, const double point[3]) {
    for (size_t axis = 0; axis < 3; axis++) {
        box->min[axis] = box->has_points ? fmin(box->min[axis], point[axis]) : point[axis];
        box->max[axis] = box->has_points ? fmax(box->max[axis], point[axis]) : point[axis];
    }
    box->has_points = true;
}

static scened_status measure_accessor(importer *self, uint32_t index, extent *box) {
    const cJSON *json = gltf_item(self->file, GLTF_ACCESSORS, index);
    const gltf_accessor *points = &self->file->accessors[index];
    if (points->width != 3)
        return GLTF_FAIL(self->error, "accessors[%" PRIu32 "] holds positions, so it must be VEC3",
                         index);
    box->is_known = true;
    double min[3], max[3];
    if (json_to_numbers(json_get(json, "min"), min, 3) == 3 &&
        json_to_numbers(json_get(json, "max"), max, 3) == 3) {
        for (size_t axis = 0; axis < 3; axis++) {
            min[axis] = gltf_component_value(points, min[axis]);
            max[axis] = gltf_component_value(points, max[axis]);
        }
        extend(box, min);
        extend(box, max);
        return SCENED_OK;
    }
    TRY(gltf_decode(self->file, index, self->error));
    for (const float *at = points->floats; at < points->floats + 3 * points->elements.count;
         at += 3)
        extend(box, (double[]){at[0], at[1], at[2]});
    return SCENED_OK;
}

static scened_status measure_mesh(importer *self, uint32_t mesh, extent *box) {
    box->is_known = true;
    const cJSON *primitive;
    TRY(gltf_read_first(gltf_item(self->file, GLTF_MESHES, mesh), "primitives", &primitive,
                        self->error));
    for (uint32_t index; primitive; primitive = primitive->next) {
        TRY(gltf_read_index(self->file, json_get(primitive, "attributes"), "POSITION",
                            GLTF_ACCESSORS, &index, self->error));
        if (index == GLTF_NONE)
            continue;
        extent *points = &self->accessors[index];
        if (!points->is_known)
            TRY(measure_accessor(self, index, points));
        if (points->has_points) {
            extend(box, points->min);
            extend(box, points->max);
        }
    }
    return SCENED_OK;
}

static scened_status set_bounds(importer *self, uint32_t mesh) {
    extent *box = &self->meshes[mesh];
    if (!box->is_known)
        TRY(gltf_within("meshes", mesh, measure_mesh(self, mesh, box), self->error));
    scened_box bounds = {{box->min[0], box->min[1], box->min[2]},
                         {box->max[0], box->max[1], box->max[2]}};
    return on_desk(self,
                   scened_set_bounds(self->desk, SCENED_ROOT, box->has_points ? &bounds : NULL));
}

// ---- Props -------------------------------------------------------------------------------------

static buffer *begin_props(importer *self) {
    self->props.size = 0;
    buffer_append_char(&self->props, '{');
    return &self->props;
}

static scened_status merge_props(importer *self) {
    buffer_append_char(&self->props, '}');
    if (!buffer_text(&self->props))
        return FAIL_MEMORY(self->error);
    return on_desk(self, scened_merge_props(self->desk, SCENED_ROOT, self->props.data));
}

/// An object gives a prop for each key. Anything else becomes the prop "extras".
static scened_status merge_extras(importer *self, const cJSON *extras) {
    if (!extras)
        return SCENED_OK;
    buffer *props = begin_props(self);
    if (!cJSON_IsObject(extras)) {
        json_write_key(props, "extras");
        json_write_value(props, extras);
    }
    for (const cJSON *each = extras->child; each && each->string; each = each->next) {
        if (strcmp(each->string, GLTF_OWN_EXTRAS) == 0)
            continue;
        json_write_member(props, each->string);
        json_write_value(props, each);
    }
    if (merge_props(self) != SCENED_OK)
        return error_add_context(self->error, "\"extras\"");
    return SCENED_OK;
}

/// A node has one type. A camera or a light that shares its node gets a prop of its own.
static scened_status write_optics(importer *self, gltf_section section, uint32_t index,
                                  const char **type) {
    if (index == GLTF_NONE)
        return SCENED_OK;
    const char *own_type = section == GLTF_CAMERAS ? "camera" : "light";
    const cJSON *json = gltf_item(self->file, section, index);
    if (*type) {
        json_write_key(&self->props, own_type);
        buffer_append_char(&self->props, '{');
    }
    scened_status status = section == GLTF_CAMERAS
                               ? gltf_camera_to_props(json, &self->props, self->error)
                               : gltf_light_to_props(json, &self->props, self->error);
    if (*type)
        buffer_append_char(&self->props, '}');
    else
        *type = own_type;
    return gltf_within(gltf_section_names[section], index, status, self->error);
}

/// Sets the type, the props and the bounds.
static scened_status set_contents(importer *self, const cJSON *node, uint32_t index) {
    const gltf *file = self->file;
    uint32_t mesh, skin, camera, light;
    TRY(gltf_read_index(file, node, "mesh", GLTF_MESHES, &mesh, self->error));
    TRY(gltf_read_index(file, node, "skin", GLTF_SKINS, &skin, self->error));
    TRY(gltf_read_index(file, node, "camera", GLTF_CAMERAS, &camera, self->error));
    TRY(gltf_read_index(file, gltf_extension(node, "KHR_lights_punctual"), "light", GLTF_LIGHTS,
                        &light, self->error));
    const cJSON *extras = gltf_field(node, "extras"), *own = json_get(extras, GLTF_OWN_EXTRAS);
    TRY(merge_extras(self, extras));
    // Nothing can refer to a document, so its meshes go back to what they were exported from.
    bool is_file = file->from->name[0];
    if (mesh != GLTF_NONE && !is_file)
        TRY(merge_extras(self, gltf_field(own, "mesh")));

    buffer *props = begin_props(self);
    const char *type = mesh != GLTF_NONE ? "mesh" : NULL;
    gltf_write_index(props, "gltfNode", index);
    if (mesh != GLTF_NONE)
        TRY(set_bounds(self, mesh));
    if (mesh != GLTF_NONE && is_file) {
        json_write_key(props, "asset");
        json_write_string(props, file->from->name);
        gltf_write_index(props, "mesh", mesh);
        gltf_write_index(props, "skin", skin);
    }
    TRY(write_optics(self, GLTF_CAMERAS, camera, &type));
    TRY(write_optics(self, GLTF_LIGHTS, light, &type));
    TRY(merge_props(self));
    TRY(gltf_read_text(own, "type", &type, self->error));
    return type ? on_desk(self, scened_set_type(self->desk, SCENED_ROOT, type)) : SCENED_OK;
}

// ---- Nodes -------------------------------------------------------------------------------------

static scened_status set_transform(importer *self, const cJSON *node) {
    scened_scene *desk = self->desk;
    if (gltf_field(node, "matrix")) {
        scened_mat4 matrix;
        TRY(gltf_read_numbers(node, "matrix", matrix.m, 16, self->error));
        return on_desk(self, scened_set_matrix(desk, SCENED_ROOT, &matrix));
    }
    double t[3] = {0}, r[4] = {0, 0, 0, 1}, s[3] = {1, 1, 1};
    TRY(gltf_read_numbers(node, "translation", t, 3, self->error));
    TRY(gltf_read_numbers(node, "rotation", r, 4, self->error));
    TRY(gltf_read_numbers(node, "scale", s, 3, self->error));
    TRY(on_desk(self, scened_set_position(desk, SCENED_ROOT, (scened_vec3){t[0], t[1], t[2]})));
    if (gltf_field(node, "rotation"))
        TRY(on_desk(self,
                    scened_set_rotation(desk, SCENED_ROOT, (scened_quat){r[0], r[1], r[2], r[3]})));
    return on_desk(self, scened_set_scale(desk, SCENED_ROOT, (scened_vec3){s[0], s[1], s[2]}));
}

/// Adds one node, and leaves its children to come next.
static scened_status add_node(importer *self, uint32_t index) {
    const cJSON *node = gltf_item(self->file, GLTF_NODES, index), *first_child;
    const char *name = "";
    TRY(gltf_read_text(node, "name", &name, self->error));
    TRY(on_desk(self, scened_set_name(self->desk, SCENED_ROOT, name)));
    TRY(set_transform(self, node));
    TRY(set_contents(self, node, index));
    if (cJSON_IsFalse(json_get(gltf_extension(node, "KHR_node_visibility"), "visible")))
        TRY(on_desk(self, scened_set_visible(self->desk, SCENED_ROOT, false)));
    TRY(blueprint_add(self->plan, (uint32_t)self->next_children.count + 1, NULL, 0, self->error));
    TRY(gltf_read_first(node, "children", &first_child, self->error));
    return ARRAY_PUSH(self->next_children, first_child) ? SCENED_OK : FAIL_MEMORY(self->error);
}

static scened_status add_subtree(importer *self, uint32_t top) {
    TRY(gltf_within("nodes", top, add_node(self, top), self->error));
    while (self->next_children.count > 0) {
        const cJSON **next = &self->next_children.items[self->next_children.count - 1];
        if (!*next) {
            self->next_children.count--;
            continue;
        }
        uint32_t child = (uint32_t)(*next)->valuedouble;
        *next = (*next)->next;
        TRY(gltf_within("nodes", child, add_node(self, child), self->error));
    }
    return SCENED_OK;
}

/// The list is only there to be read, so it is left out if it does not fit.
static scened_status list_clips(importer *self) {
    const gltf_list *clips = &self->file->lists[GLTF_ANIMATIONS];
    buffer *props = begin_props(self);
    buffer_append_text(props, "\"clips\":[");
    for (uint32_t i = 0; i < clips->count; i++) {
        const char *name = cJSON_GetStringValue(json_get(clips->items[i], "name"));
        json_write_separator(props);
        json_write_string(props, name ? name : "");
    }
    buffer_append_char(props, ']');
    bool fits = props->size < self->plan->limits.max_props / 2;
    return clips->count > 0 && fits ? merge_props(self) : SCENED_OK;
}

static scened_status add_top(importer *self, const cJSON *scene, const char *name) {
    TRY(on_desk(self, scened_set_name(self->desk, SCENED_ROOT, name)));
    TRY(merge_extras(self, gltf_field(scene, "extras")));
    const char *asset = self->file->from->name;
    if (*asset) {
        TRY(list_clips(self));
        json_write_key(begin_props(self), "asset");
        json_write_string(&self->props, asset);
        buffer_append_text(&self->props, ",\"gltfNode\":null");
        TRY(merge_props(self));
    }
    return blueprint_add(self->plan, 0, NULL, 0, self->error);
}

static scened_status add_scene(importer *self, size_t chosen, const char *name) {
    const gltf *file = self->file;
    uint32_t count = file->lists[GLTF_SCENES].count, preferred;
    if (count == 0 && chosen == GLTF_DEFAULT_SCENE) {
        TRY(add_top(self, NULL, name));
        for (uint32_t i = 0; i < file->lists[GLTF_NODES].count; i++)
            if (file->parents[i] == GLTF_NONE)
                TRY(add_subtree(self, i));
        return SCENED_OK;
    }
    TRY(gltf_read_index(file, file->from->json, "scene", GLTF_SCENES, &preferred, self->error));
    if (chosen == GLTF_DEFAULT_SCENE)
        chosen = preferred == GLTF_NONE ? 0 : preferred;
    if (chosen >= count)
        return FAIL(self->error, SCENED_NOT_FOUND, "there is no scene %zu: the file has %" PRIu32,
                    chosen, count);
    const cJSON *scene = gltf_item(file, GLTF_SCENES, (uint32_t)chosen), *top;
    TRY(add_top(self, scene, name));
    TRY(gltf_read_first(scene, "nodes", &top, self->error));
    for (; top; top = top->next)
        TRY(add_subtree(self, (uint32_t)top->valuedouble));
    return SCENED_OK;
}

scened_status gltf_import(gltf *file, size_t scene, const char *name, blueprint *plan,
                          scened_error *error) {
    importer self = {
        .file = file,
        .plan = plan,
        .desk = plan->desk,
        .meshes = calloc(file->lists[GLTF_MESHES].count + 1, sizeof(extent)),
        .accessors = calloc(file->lists[GLTF_ACCESSORS].count + 1, sizeof(extent)),
        .error = error,
    };
    scened_status status =
        self.meshes && self.accessors ? add_scene(&self, scene, name) : FAIL_MEMORY(error);
    free(self.meshes);
    free(self.accessors);
    free(self.next_children.items);
    buffer_free(&self.props);
    return status;
}
