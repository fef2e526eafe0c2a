#include "server/assets/gltf_import.h"

#include "server/assets/gltf_extras.h"
#include "server/assets/gltf_nodes.h"
#include "server/assets/gltf_optics.h"
#include "server/assets/gltf_output.h"
#include "server/assets/triangles.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    /// Every node that shows a mesh gets a copy of its extras. Larger ones stay in the file.
    MAX_MESH_EXTRAS = 4096,
};

typedef struct extent {
    bool is_known, has_points;
    bool has_long_extras; ///< Of a mesh.
    double min[3], max[3];
} extent;

typedef struct importer {
    gltf *file;
    blueprint *plan;
    scened_scene *desk;
    extent *meshes, *accessors;
    buffer props;
    gltf_tree tree;
    affine_list instances;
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
    // If they cannot be decoded, checking the mesh warns of that.
    if (gltf_decode(self->file, index, self->error) != SCENED_OK)
        return self->error->code == SCENED_LIMIT ? SCENED_LIMIT : SCENED_OK;
    for (const float *at = points->floats; at < points->floats + 3 * points->elements.count;
         at += 3)
        if (vec3_is_finite(vec3_from_floats(at)))
            extend(box, (double[]){at[0], at[1], at[2]});
    return SCENED_OK;
}

static scened_status measure_mesh(importer *self, uint32_t mesh, extent *box) {
    box->is_known = true;
    if (triangles_check(self->file, mesh, self->error) != SCENED_OK)
        warnings_add(self->file->from->warnings, "%s, so the mesh cannot be decoded",
                     self->error->message);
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

static scened_box box_of(const extent *box) {
    return (scened_box){{box->min[0], box->min[1], box->min[2]},
                        {box->max[0], box->max[1], box->max[2]}};
}

/// Widens the box of a mesh to that of all the node's instances of it.
static scened_status measure_instances(importer *self, uint32_t node, extent *box) {
    self->instances.count = 0;
    if (gltf_read_instances(self->file, node, &self->instances, self->error) != SCENED_OK) {
        if (self->error->code == SCENED_LIMIT)
            return self->error->code;
        GLTF_WARN(self->file, GLTF_NODES, node, "%s, so its instances cannot be decoded",
                  self->error->message);
        return SCENED_OK;
    }
    scened_box one = box_of(box);
    box->has_points = false;
    for (size_t i = 0; i < self->instances.count; i++) {
        scened_box each = affine_apply_box(&self->instances.items[i], &one);
        extend(box, (double[]){each.min.x, each.min.y, each.min.z});
        extend(box, (double[]){each.max.x, each.max.y, each.max.z});
    }
    return SCENED_OK;
}

static scened_status set_bounds(importer *self, uint32_t node, uint32_t mesh) {
    if (!self->meshes[mesh].is_known)
        TRY(gltf_within("meshes", mesh, measure_mesh(self, mesh, &self->meshes[mesh]),
                        self->error));
    extent box = self->meshes[mesh];
    if (box.has_points && gltf_has_instances(gltf_item(self->file, GLTF_NODES, node)))
        TRY(measure_instances(self, node, &box));
    scened_box bounds = box_of(&box);
    return on_desk(self,
                   scened_set_bounds(self->desk, SCENED_ROOT, box.has_points ? &bounds : NULL));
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

/// Whether a member of a node's extras cannot be a prop as it is. Props hold no null.
static bool is_set_aside(const cJSON *member, gltf_role role, bool has_optics) {
    return cJSON_IsNull(member) || gltf_is_own_prop(role, member) ||
           (has_optics &&
            (strcmp(member->string, "camera") == 0 || strcmp(member->string, "light") == 0));
}

/// An object gives a prop for each key. Anything else becomes the prop "extras". `has_optics` is
/// for a node that has a camera or a light besides what gives it its type.
static scened_status merge_extras(importer *self, const cJSON *extras, gltf_role role,
                                  bool has_optics) {
    if (!extras)
        return SCENED_OK;
    buffer *props = begin_props(self);
    if (!cJSON_IsObject(extras)) {
        json_write_key(props, "extras");
        json_write_value(props, extras);
    }
    const cJSON *first = cJSON_IsObject(extras) ? extras->child : NULL;
    const cJSON *own = gltf_own_extras(extras);
    bool has_aside = false;
    for (const cJSON *each = first; each; each = each->next) {
        if (is_set_aside(each, role, has_optics)) {
            has_aside |= each != own;
            continue;
        }
        json_write_member(props, each->string);
        json_write_value(props, each);
    }
    if (has_aside) {
        json_write_key(props, "nodeExtras");
        buffer_append_char(props, '{');
        for (const cJSON *each = first; each; each = each->next) {
            if (each == own || !is_set_aside(each, role, has_optics))
                continue;
            json_write_member(props, each->string);
            json_write_value(props, each);
        }
        buffer_append_char(props, '}');
    }
    if (merge_props(self) != SCENED_OK)
        return error_add_context(self->error, "\"extras\"");
    return SCENED_OK;
}

/// Gives back props that an export kept under GLTF_OWN_EXTRAS. `props` may be NULL.
static scened_status restore_props(importer *self, const cJSON *props) {
    if (!props)
        return SCENED_OK;
    self->props.size = 0;
    json_write_value(&self->props, props);
    self->props.size -= self->props.size > 0;
    return merge_props(self);
}

static void write_extras_of(importer *self, const char *prop, const cJSON *item) {
    const cJSON *extras = gltf_field(item, "extras");
    if (!extras)
        return;
    json_write_key(&self->props, prop);
    json_write_value(&self->props, extras);
}

static void write_mesh_props(importer *self, uint32_t mesh, uint32_t skin) {
    buffer *props = &self->props;
    size_t start = props->size;
    if (!self->meshes[mesh].has_long_extras)
        write_extras_of(self, "meshExtras", gltf_item(self->file, GLTF_MESHES, mesh));
    if (props->size - start > MAX_MESH_EXTRAS) {
        props->size = start;
        self->meshes[mesh].has_long_extras = true;
        GLTF_WARN(self->file, GLTF_MESHES, mesh,
                  "its extras have more than %d bytes, so they stay in the file", MAX_MESH_EXTRAS);
    }
    if (!self->file->from->name[0])
        return;
    json_write_key(props, "asset");
    json_write_string(props, self->file->from->name);
    gltf_write_index(props, "mesh", mesh);
    gltf_write_index(props, "skin", skin);
}

/// What a node holds. Each is an index, or GLTF_NONE.
typedef struct node_contents {
    uint32_t mesh, skin, camera, light;
} node_contents;

/// A camera or a light that makes no sense is left out, and the node stays.
static void check_optics(importer *self, gltf_section section, uint32_t *index) {
    if (*index == GLTF_NONE)
        return;
    begin_props(self);
    if (gltf_optics_to_props(self->file, section, *index, &self->props, self->error) == SCENED_OK)
        return;
    GLTF_WARN(self->file, section, *index, "%s, so it is left out", self->error->message);
    *index = GLTF_NONE;
}

static scened_status read_contents(importer *self, const cJSON *node, node_contents *held) {
    gltf *file = self->file;
    held->skin = GLTF_NONE;
    TRY(gltf_read_index(file, node, "mesh", GLTF_MESHES, &held->mesh, self->error));
    if (held->mesh != GLTF_NONE)
        TRY(gltf_read_index(file, node, "skin", GLTF_SKINS, &held->skin, self->error));
    TRY(gltf_read_index(file, node, "camera", GLTF_CAMERAS, &held->camera, self->error));
    TRY(gltf_read_index(file, gltf_extension(node, "KHR_lights_punctual"), "light", GLTF_LIGHTS,
                        &held->light, self->error));
    check_optics(self, GLTF_CAMERAS, &held->camera);
    check_optics(self, GLTF_LIGHTS, &held->light);
    return SCENED_OK;
}

/// A node has one type. A camera or a light that shares its node gets a prop of its own.
static scened_status write_optics(importer *self, gltf_section section, uint32_t index,
                                  const char **type) {
    if (index == GLTF_NONE)
        return SCENED_OK;
    bool is_camera = section == GLTF_CAMERAS;
    const char *own_type = is_camera ? "camera" : "light";
    write_extras_of(self, is_camera ? "cameraExtras" : "lightExtras",
                    gltf_item(self->file, section, index));
    if (*type) {
        json_write_key(&self->props, own_type);
        buffer_append_char(&self->props, '{');
    }
    TRY(gltf_optics_to_props(self->file, section, index, &self->props, self->error));
    if (*type)
        buffer_append_char(&self->props, '}');
    else
        *type = own_type;
    return SCENED_OK;
}

/// Sets the type, the props and the bounds.
static scened_status set_contents(importer *self, const cJSON *node, uint32_t index) {
    node_contents held;
    TRY(read_contents(self, node, &held));
    bool has_mesh = held.mesh != GLTF_NONE, has_camera = held.camera != GLTF_NONE;
    bool has_light = held.light != GLTF_NONE, is_file = self->file->from->name[0];
    const cJSON *extras = gltf_field(node, "extras"), *own = gltf_own_extras(extras);
    // Nothing can refer to a document, so its meshes go back to what they were exported from.
    const cJSON *origin = has_mesh && !is_file ? json_get(own, "mesh") : NULL;
    gltf_role role = has_mesh     ? (is_file || origin ? ROLE_MODEL : ROLE_SHAPE)
                     : has_camera ? ROLE_CAMERA
                     : has_light  ? ROLE_LIGHT
                                  : ROLE_EMPTY;
    if (role == ROLE_SHAPE && !own)
        GLTF_WARN(self->file, GLTF_MESHES, held.mesh, "%s",
                  "a document has no file to draw it from, so it is a box");
    TRY(merge_extras(self, extras, role, has_mesh + has_camera + has_light > 1));
    TRY(restore_props(self, json_get(own, "props")));
    TRY(restore_props(self, origin));
    if (has_mesh)
        TRY(set_bounds(self, index, held.mesh));

    const char *type = has_mesh ? "mesh" : NULL;
    gltf_write_index(begin_props(self), "gltfNode", index);
    if (has_mesh)
        write_mesh_props(self, held.mesh, held.skin);
    TRY(write_optics(self, GLTF_CAMERAS, held.camera, &type));
    TRY(write_optics(self, GLTF_LIGHTS, held.light, &type));
    TRY(merge_props(self));
    TRY(gltf_read_text(own, "type", &type, self->error));
    return type ? on_desk(self, scened_set_type(self->desk, SCENED_ROOT, type)) : SCENED_OK;
}

// ---- Nodes -------------------------------------------------------------------------------------

static scened_status set_transform(importer *self, uint32_t node) {
    scened_scene *desk = self->desk;
    gltf_pose pose;
    TRY(gltf_read_pose(self->file, node, &pose, self->error));
    if (pose.has_matrix)
        return on_desk(self, scened_set_matrix(desk, SCENED_ROOT, &pose.matrix));
    TRY(on_desk(self, scened_set_position(desk, SCENED_ROOT, pose.position)));
    if (!quat_equal(pose.rotation, QUAT_IDENTITY))
        TRY(on_desk(self, scened_set_rotation(desk, SCENED_ROOT, pose.rotation)));
    return on_desk(self, scened_set_scale(desk, SCENED_ROOT, pose.scale));
}

static scened_status add_node(importer *self, gltf_tree_node listed) {
    const cJSON *node = gltf_item(self->file, GLTF_NODES, listed.index);
    const char *name = "";
    TRY(gltf_read_text(node, "name", &name, self->error));
    TRY(on_desk(self, scened_set_name(self->desk, SCENED_ROOT, name)));
    TRY(set_transform(self, listed.index));
    TRY(set_contents(self, node, listed.index));
    if (cJSON_IsFalse(json_get(gltf_extension(node, "KHR_node_visibility"), "visible")))
        TRY(on_desk(self, scened_set_visible(self->desk, SCENED_ROOT, false)));
    return blueprint_add(self->plan, listed.depth, NULL, 0, self->error);
}

/// The list is only there to be read, so it ends where it would take half of the room for props.
static void list_clips(importer *self, buffer *props) {
    const gltf_list *clips = &self->file->lists[GLTF_ANIMATIONS];
    if (clips->count == 0)
        return;
    json_write_key(props, "clips");
    buffer_append_char(props, '[');
    uint32_t listed = 0;
    for (; listed < clips->count; listed++) {
        const char *name = cJSON_GetStringValue(json_get(clips->items[listed], "name"));
        size_t end = props->size;
        json_write_separator(props);
        json_write_string(props, name ? name : "");
        if (props->size >= self->plan->limits.max_props / 2) {
            props->size = end;
            break;
        }
    }
    buffer_append_char(props, ']');
    if (listed == clips->count)
        return;
    gltf_write_index(props, "clipsLeftOut", clips->count - listed);
    warnings_add(self->file->from->warnings,
                 "the prop \"clips\" names only %" PRIu32 " of its %" PRIu32
                 " clips, for lack of room in --max-props; all of them can be played",
                 listed, clips->count);
}

static scened_status add_top(importer *self, const cJSON *scene, const char *name) {
    const source *from = self->file->from;
    const cJSON *extras = gltf_field(scene, "extras");
    TRY(on_desk(self, scened_set_name(self->desk, SCENED_ROOT, name)));
    TRY(merge_extras(self, extras, ROLE_SCENE, false));
    TRY(restore_props(self, json_get(gltf_own_extras(extras), "props")));
    buffer *props = begin_props(self);
    if (from->name[0]) {
        json_write_key(props, "asset");
        json_write_string(props, from->name);
        buffer_append_text(props, ",\"gltfNode\":null");
        list_clips(self, props);
    } else if (self->file->lists[GLTF_ANIMATIONS].count > 0) {
        warnings_add(from->warnings, "its clips are left out: they play only from a file");
    }
    write_extras_of(self, "fileExtras", from->json);
    TRY(merge_props(self));
    return blueprint_add(self->plan, 0, NULL, 0, self->error);
}

/// Gives GLTF_NONE for a file without scenes.
static scened_status choose_scene(importer *self, size_t wanted, uint32_t *scene) {
    gltf *file = self->file;
    uint32_t count = file->lists[GLTF_SCENES].count;
    if (wanted != GLTF_DEFAULT_SCENE && wanted >= count)
        return FAIL(self->error, SCENED_NOT_FOUND, "there is no scene %zu: the file has %" PRIu32,
                    wanted, count);
    *scene = (uint32_t)wanted;
    if (wanted == GLTF_DEFAULT_SCENE &&
        gltf_read_index(file, file->from->json, "scene", GLTF_SCENES, scene, self->error) !=
            SCENED_OK)
        warnings_add(file->from->warnings, "%s, so it is ignored", self->error->message);
    if (*scene == GLTF_NONE && count > 0)
        *scene = 0;
    return count > 0 ? gltf_check_item(file, GLTF_SCENES, *scene, self->error) : SCENED_OK;
}

static scened_status add_scene(importer *self, size_t wanted, const char *name) {
    uint32_t scene;
    TRY(choose_scene(self, wanted, &scene));
    TRY(gltf_read_tree(self->file, scene, &self->tree, self->error));
    TRY(add_top(self, scene == GLTF_NONE ? NULL : gltf_item(self->file, GLTF_SCENES, scene), name));
    for (size_t i = 0; i < self->tree.count; i++)
        TRY(gltf_within("nodes", self->tree.items[i].index, add_node(self, self->tree.items[i]),
                        self->error));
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
    free(self.tree.items);
    free(self.instances.items);
    buffer_free(&self.props);
    return status;
}
