// Turns a scene of a glTF file into nodes.
//
// Geometry stays in the file. A node gets its name and its transform, props that say where it came
// from, its extras, and the bounds of its mesh. Each is set through the scene's own functions, so a
// file is held to the same limits as a command.
#include "collision/space.h"
#include "server/assets/assets.h"
#include "server/assets/clips.h"
#include "server/assets/model.h"
#include "server/assets/props.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    /// Every node that shows a mesh gets a copy of its extras. Larger ones stay in the file.
    MAX_MESH_EXTRAS = 4096,
};

/// What is known of a mesh, or of an accessor of positions.
typedef struct extent {
    bool is_known;
    bool has_long_extras; ///< Of a mesh.
    scened_box box;       ///< Empty if it has no points.
} extent;

typedef struct listed_node {
    uint32_t index;
    uint32_t depth; ///< From 1.
} listed_node;

typedef ARRAY(listed_node) node_list;

typedef struct importer {
    gltf *file;
    scene_image *plan;
    scened_scene *scratch;
    extent *meshes, *accessors;
    buffer props;
    node_list tree;
    affine_list instances;
    part *content; ///< For all the nodes, if the file is kept.
} importer;

/// Passes on the result of a call to the scratch scene.
static scened_status on_scratch(importer *self, scened_status status) {
    if (status != SCENED_OK)
        *self->file->error = *scened_scene_error(self->scratch);
    return status;
}

// ---- The tree ----------------------------------------------------------------------------------
// A file may name a node as the child of several others, or as both a child and a top of its scene.
// A first walk settles which parent each node has, and a second lists them.

typedef enum node_mark {
    UNSEEN,
    ON_PATH,
    SEEN,
    LISTED,
} node_mark;

typedef struct path_step {
    uint32_t node;
    const cJSON *children, *next;
} path_step;

typedef struct tree_reader {
    gltf *file;
    uint32_t *parents;
    uint8_t *marks;
    ARRAY(path_step) path;
    bool is_outside; ///< The scene has been listed, and the other nodes are being checked.
} tree_reader;

static scened_status enter(tree_reader *self, uint32_t node, node_mark mark) {
    path_step step = {.node = node};
    self->marks[node] = (uint8_t)mark;
    TRY(gltf_within(self->file, "nodes", node,
                    gltf_read_first(self->file, gltf_item(self->file, GLTF_NODES, node), "children",
                                    &step.children)));
    step.next = step.children;
    return ARRAY_PUSH(self->path, step) ? SCENED_OK : FAIL_MEMORY(self->file->error);
}

/// As in three.js, the parent that is finished last keeps the child.
static void adopt_children(tree_reader *self, const path_step *done) {
    for (const cJSON *each = done->children; each; each = each->next) {
        uint32_t child = gltf_index_in(each), *parent = &self->parents[child];
        if (self->is_outside && self->marks[child] == LISTED)
            gltf_warn(self->file, GLTF_NODES, child,
                      "it is loaded without its parent nodes[%" PRIu32
                      "], which is not in the scene",
                      done->node);
        else if (*parent != GLTF_NONE)
            gltf_warn(self->file, GLTF_NODES, child,
                      "it is named as a child more than once, and keeps one parent");
        *parent = done->node;
    }
}

static scened_status find_parents(tree_reader *self, uint32_t top) {
    if (self->marks[top] == UNSEEN)
        TRY(enter(self, top, ON_PATH));
    while (self->path.count > 0) {
        path_step *step = &self->path.items[self->path.count - 1];
        if (!step->next) {
            adopt_children(self, step);
            self->marks[step->node] = SEEN;
            self->path.count--;
            continue;
        }
        uint32_t child;
        TRY(gltf_within(self->file, "nodes", step->node,
                        gltf_check_index(self->file, step->next, "children", GLTF_NODES, &child)));
        step->next = step->next->next;
        if (self->marks[child] == ON_PATH)
            return GLTF_FAIL(self->file, "nodes[%" PRIu32 "] is in a cycle: it is its own ancestor",
                             child);
        if (self->marks[child] == UNSEEN)
            TRY(enter(self, child, ON_PATH));
    }
    return SCENED_OK;
}

static scened_status list_node(tree_reader *self, uint32_t node, node_list *tree) {
    assert(self->marks[node] == SEEN);
    TRY(enter(self, node, LISTED));
    return ARRAY_PUSH(*tree, (listed_node){node, (uint32_t)self->path.count})
               ? SCENED_OK
               : FAIL_MEMORY(self->file->error);
}

static scened_status list_subtree(tree_reader *self, uint32_t top, node_list *tree) {
    TRY(list_node(self, top, tree));
    while (self->path.count > 0) {
        path_step *step = &self->path.items[self->path.count - 1];
        if (!step->next) {
            self->path.count--;
            continue;
        }
        uint32_t child = gltf_index_in(step->next);
        step->next = step->next->next;
        if (self->parents[child] == step->node && self->marks[child] != LISTED)
            TRY(list_node(self, child, tree));
    }
    return SCENED_OK;
}

static scened_status find_all_parents(tree_reader *self) {
    for (uint32_t i = 0; i < self->file->lists[GLTF_NODES].count; i++) {
        TRY(gltf_check_item(self->file, GLTF_NODES, i));
        TRY(find_parents(self, i));
    }
    return SCENED_OK;
}

static scened_status list_all(tree_reader *self, node_list *tree) {
    TRY(find_all_parents(self));
    for (uint32_t i = 0; i < self->file->lists[GLTF_NODES].count; i++)
        if (self->parents[i] == GLTF_NONE)
            TRY(list_subtree(self, i, tree));
    return SCENED_OK;
}

static scened_status list_scene(tree_reader *self, uint32_t scene, node_list *tree) {
    gltf *file = self->file;
    const cJSON *first;
    uint32_t top;
    TRY(gltf_read_first(file, gltf_item(file, GLTF_SCENES, scene), "nodes", &first));
    for (const cJSON *each = first; each; each = each->next) {
        TRY(gltf_check_index(file, each, "nodes", GLTF_NODES, &top));
        TRY(find_parents(self, top));
    }
    for (const cJSON *each = first; each; each = each->next) {
        top = gltf_index_in(each);
        if (self->parents[top] != GLTF_NONE)
            gltf_warn(file, GLTF_SCENES, scene,
                      "it lists nodes[%" PRIu32 "], which stays under its parent nodes[%" PRIu32
                      "]",
                      top, self->parents[top]);
        else if (self->marks[top] == LISTED)
            gltf_warn(file, GLTF_SCENES, scene, "it lists nodes[%" PRIu32 "] twice", top);
        else
            TRY(list_subtree(self, top, tree));
    }
    self->is_outside = true;
    if (find_all_parents(self) != SCENED_OK)
        warnings_add(file->from->warnings, "%s; it is not in the scene",
                     self->file->error->message);
    return SCENED_OK;
}

/// Lists the nodes of a scene depth first, each once, or all the file's if `scene` is GLTF_NONE.
static scened_status read_tree(gltf *file, uint32_t scene, node_list *tree) {
    size_t count = (size_t)file->lists[GLTF_NODES].count + 1;
    tree_reader reader = {
        .file = file, .parents = malloc(count * sizeof(uint32_t)), .marks = calloc(count, 1)};
    scened_status status = reader.parents && reader.marks ? SCENED_OK : FAIL_MEMORY(file->error);
    if (status == SCENED_OK) {
        memset(reader.parents, 0xFF, count * sizeof(uint32_t));
        status = scene == GLTF_NONE
                     ? list_all(&reader, tree)
                     : gltf_within(file, "scenes", scene, list_scene(&reader, scene, tree));
    }
    free(reader.parents);
    free(reader.marks);
    free(reader.path.items);
    return status;
}

// ---- Bounds ------------------------------------------------------------------------------------

static scened_status measure_accessor(importer *self, gltf_accessor *points, extent *found) {
    const cJSON *json = gltf_item(self->file, GLTF_ACCESSORS, points->index);
    if (points->width != 3)
        return GLTF_FAIL(self->file, "accessors[%" PRIu32 "] holds positions, so it must be VEC3",
                         points->index);
    *found = (extent){.is_known = true, .box = BOX_EMPTY};
    double ends[6];
    if (json_to_numbers(json_get(json, "min"), ends, 3) == 3 &&
        json_to_numbers(json_get(json, "max"), ends + 3, 3) == 3) {
        for (size_t i = 0; i < COUNT_OF(ends); i++)
            ends[i] = gltf_component_value(points, ends[i]);
        found->box = box_include(found->box, (scened_vec3){ends[0], ends[1], ends[2]});
        found->box = box_include(found->box, (scened_vec3){ends[3], ends[4], ends[5]});
        return SCENED_OK;
    }
    // If they cannot be decoded, checking the mesh warns of that.
    if (gltf_decode(self->file, points) != SCENED_OK)
        return self->file->error->code == SCENED_LIMIT ? SCENED_LIMIT : SCENED_OK;
    for (size_t i = 0; i < points->elements.count; i++) {
        scened_vec3 point = vec3_from_floats(&points->floats[3 * i]);
        if (vec3_is_finite(point))
            found->box = box_include(found->box, point);
    }
    return SCENED_OK;
}

static scened_status measure_mesh(importer *self, uint32_t mesh, extent *found) {
    gltf *file = self->file;
    found->is_known = true;
    found->box = BOX_EMPTY;
    if (triangles_check(file, mesh) != SCENED_OK)
        warnings_add(file->from->warnings, "%s, so the mesh cannot be decoded",
                     self->file->error->message);
    const cJSON *each, *primitives = gltf_field(gltf_item(file, GLTF_MESHES, mesh), "primitives");
    cJSON_ArrayForEach (each, primitives) {
        gltf_accessor *points;
        TRY(gltf_read_accessor(file, json_get(each, "attributes"), "POSITION", &points));
        if (!points)
            continue;
        extent *own = &self->accessors[points->index];
        if (!own->is_known)
            TRY(measure_accessor(self, points, own));
        found->box = box_join(found->box, own->box);
    }
    return SCENED_OK;
}

/// Widens the box of a mesh to that of all the node's instances of it.
static scened_status measure_instances(importer *self, uint32_t node, scened_box *box) {
    self->instances.count = 0;
    if (gltf_read_instances(self->file, node, &self->instances) != SCENED_OK) {
        if (self->file->error->code == SCENED_LIMIT)
            return self->file->error->code;
        gltf_warn(self->file, GLTF_NODES, node, "%s, so its instances cannot be decoded",
                  self->file->error->message);
        return SCENED_OK;
    }
    scened_box all = BOX_EMPTY;
    for (size_t i = 0; i < self->instances.count; i++)
        all = box_join(all, affine_apply_box(&self->instances.items[i], box));
    *box = all;
    return SCENED_OK;
}

static scened_status set_bounds(importer *self, uint32_t node, uint32_t mesh) {
    if (!self->meshes[mesh].is_known)
        TRY(gltf_within(self->file, "meshes", mesh, measure_mesh(self, mesh, &self->meshes[mesh])));
    scened_box box = self->meshes[mesh].box;
    if (!box_is_empty(&box) && gltf_has_instances(gltf_item(self->file, GLTF_NODES, node)))
        TRY(measure_instances(self, node, &box));
    return box_is_empty(&box)
               ? SCENED_OK
               : on_scratch(self, scened_set_bounds(self->scratch, SCENED_ROOT, &box));
}

// ---- Props -------------------------------------------------------------------------------------

static scened_status set_content(importer *self) {
    return on_scratch(self, content_put(self->scratch, ROOT_SLOT, self->content));
}

static buffer *begin_props(importer *self) {
    self->props.size = 0;
    buffer_append_char(&self->props, '{');
    return &self->props;
}

static scened_status merge_props(importer *self) {
    buffer_append_char(&self->props, '}');
    if (!buffer_text(&self->props))
        return FAIL_MEMORY(self->file->error);
    return on_scratch(self, scened_merge_props(self->scratch, SCENED_ROOT, self->props.data));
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
    if (!cJSON_IsObject(extras))
        put_value(props, "extras", extras);
    const cJSON *first = cJSON_IsObject(extras) ? extras->child : NULL;
    const cJSON *own = gltf_own_extras(extras);
    for (const cJSON *each = first; each; each = each->next)
        if (!is_set_aside(each, role, has_optics))
            put_value(props, each->string, each);
    size_t aside = put_object(props, "nodeExtras");
    for (const cJSON *each = first; each; each = each->next)
        if (each != own && is_set_aside(each, role, has_optics))
            put_value(props, each->string, each);
    put_end(props, aside, '}');
    if (merge_props(self) != SCENED_OK)
        return error_add_context(self->file->error, "\"extras\"");
    return SCENED_OK;
}

/// Gives back props that an export kept under GLTF_OWN_EXTRAS. `props` may be NULL.
static scened_status restore_props(importer *self, const cJSON *props) {
    return props ? on_scratch(self, props_merge(self->scratch, SCENED_ROOT, props)) : SCENED_OK;
}

static scened_status restore_content(importer *self, const cJSON *hash) {
    const cJSON *values[FIELD_COUNT] = {[FIELD_CONTENT] = hash};
    return on_scratch(
        self, node_fields_set(self->scratch, SCENED_ROOT, FIELD_BIT(FIELD_CONTENT), values));
}

static void write_mesh_props(importer *self, uint32_t mesh, uint32_t skin) {
    buffer *props = &self->props;
    size_t start = props->size;
    if (!self->meshes[mesh].has_long_extras)
        put_value(props, "meshExtras",
                  gltf_field(gltf_item(self->file, GLTF_MESHES, mesh), "extras"));
    if (props->size - start > MAX_MESH_EXTRAS) {
        props->size = start;
        self->meshes[mesh].has_long_extras = true;
        gltf_warn(self->file, GLTF_MESHES, mesh,
                  "its extras have more than %d bytes, so they stay in the file", MAX_MESH_EXTRAS);
    }
    if (!self->file->from->name[0])
        return;
    put_text(props, "asset", self->file->from->name);
    put_index(props, "mesh", mesh);
    put_index(props, "skin", skin);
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
    if (gltf_optics_to_props(self->file, section, *index, &self->props) == SCENED_OK)
        return;
    gltf_warn(self->file, section, *index, "%s, so it is left out", self->file->error->message);
    *index = GLTF_NONE;
}

static scened_status read_contents(importer *self, const cJSON *node, node_contents *held) {
    gltf *file = self->file;
    held->skin = GLTF_NONE;
    TRY(gltf_read_index(file, node, "mesh", GLTF_MESHES, &held->mesh));
    if (held->mesh != GLTF_NONE)
        TRY(gltf_read_index(file, node, "skin", GLTF_SKINS, &held->skin));
    TRY(gltf_read_index(file, node, "camera", GLTF_CAMERAS, &held->camera));
    TRY(gltf_read_index(file, gltf_extension(node, "KHR_lights_punctual"), "light", GLTF_LIGHTS,
                        &held->light));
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
    put_value(&self->props, is_camera ? "cameraExtras" : "lightExtras",
              gltf_field(gltf_item(self->file, section, index), "extras"));
    if (*type)
        put_object(&self->props, own_type);
    TRY(gltf_optics_to_props(self->file, section, index, &self->props));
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
        gltf_warn(self->file, GLTF_MESHES, held.mesh,
                  "a document has no file to draw it from, so it is a box");
    TRY(merge_extras(self, extras, role, has_mesh + has_camera + has_light > 1));
    TRY(restore_props(self, json_get(own, "props")));
    TRY(restore_props(self, origin));
    if (has_mesh)
        TRY(set_bounds(self, index, held.mesh));

    const char *type = has_mesh ? "mesh" : NULL;
    put_index(begin_props(self), "gltfNode", index);
    if (has_mesh)
        write_mesh_props(self, held.mesh, held.skin);
    TRY(write_optics(self, GLTF_CAMERAS, held.camera, &type));
    TRY(write_optics(self, GLTF_LIGHTS, held.light, &type));
    TRY(merge_props(self));
    const cJSON *saved = origin ? json_get(own, "content") : NULL;
    TRY(saved ? restore_content(self, saved) : set_content(self));
    TRY(gltf_read_text(self->file, own, "type", &type));
    return type ? on_scratch(self, scened_set_type(self->scratch, SCENED_ROOT, type)) : SCENED_OK;
}

// ---- Nodes -------------------------------------------------------------------------------------

static scened_status set_transform(importer *self, uint32_t node) {
    scened_scene *scratch = self->scratch;
    gltf_pose pose;
    TRY(gltf_read_pose(self->file, node, &pose));
    if (pose.has_matrix)
        return on_scratch(self, scened_set_matrix(scratch, SCENED_ROOT, &pose.matrix));
    TRY(on_scratch(self, scened_set_position(scratch, SCENED_ROOT, pose.position)));
    if (!quat_equal(pose.rotation, QUAT_IDENTITY))
        TRY(on_scratch(self, scened_set_rotation(scratch, SCENED_ROOT, pose.rotation)));
    return on_scratch(self, scened_set_scale(scratch, SCENED_ROOT, pose.scale));
}

static scened_status add_node(importer *self, listed_node listed) {
    const cJSON *node = gltf_item(self->file, GLTF_NODES, listed.index);
    const char *name = "";
    TRY(gltf_read_text(self->file, node, "name", &name));
    TRY(on_scratch(self, scened_set_name(self->scratch, SCENED_ROOT, name)));
    TRY(set_transform(self, listed.index));
    TRY(set_contents(self, node, listed.index));
    if (cJSON_IsFalse(json_get(gltf_extension(node, "KHR_node_visibility"), "visible")))
        TRY(on_scratch(self, scened_set_visible(self->scratch, SCENED_ROOT, false)));
    return on_scratch(self, image_add(self->plan, listed.depth));
}

/// The list is only there to be read, so it ends where it would take half of the room for props.
static void list_clips(importer *self, buffer *props) {
    const gltf_list *clips = &self->file->lists[GLTF_ANIMATIONS];
    if (clips->count == 0)
        return;
    put_list(props, "clips");
    uint32_t listed = 0;
    for (; listed < clips->count; listed++) {
        size_t end = props->size;
        json_write_separator(props);
        json_write_string(props, gltf_name(clips->items[listed]));
        if (props->size >= self->plan->scratch->options.max_props / 2) {
            props->size = end;
            break;
        }
    }
    buffer_append_char(props, ']');
    if (listed == clips->count)
        return;
    put_index(props, "clipsLeftOut", clips->count - listed);
    warnings_add(self->file->from->warnings,
                 "the prop \"clips\" names only %" PRIu32 " of its %" PRIu32
                 " clips, for lack of room in --max-props; all of them can be played",
                 listed, clips->count);
}

/// The scene that a file would be loaded with if none were asked for.
static uint32_t preferred_scene(const gltf *file) {
    uint32_t given = gltf_index_in(json_get(file->from->json, "scene"));
    return given < file->lists[GLTF_SCENES].count ? given : 0;
}

static scened_status add_top(importer *self, uint32_t index, const char *name) {
    const cJSON *scene = index == GLTF_NONE ? NULL : gltf_item(self->file, GLTF_SCENES, index);
    const source *from = self->file->from;
    const cJSON *extras = gltf_field(scene, "extras");
    TRY(on_scratch(self, scened_set_name(self->scratch, SCENED_ROOT, name)));
    TRY(merge_extras(self, extras, ROLE_SCENE, false));
    TRY(restore_props(self, json_get(gltf_own_extras(extras), "props")));
    buffer *props = begin_props(self);
    if (from->name[0]) {
        put_text(props, "asset", from->name);
        buffer_append_text(props, ",\"gltfNode\":null");
        put_index(props, "gltfScene", index == preferred_scene(self->file) ? GLTF_NONE : index);
        list_clips(self, props);
    } else if (self->file->lists[GLTF_ANIMATIONS].count > 0) {
        warnings_add(from->warnings, "its clips are left out: they play only from a file");
    }
    put_value(props, "fileExtras", gltf_field(from->json, "extras"));
    TRY(merge_props(self));
    TRY(set_content(self));
    return on_scratch(self, image_add(self->plan, 0));
}

/// Gives GLTF_NONE for a file without scenes.
static scened_status choose_scene(importer *self, size_t wanted, uint32_t *scene) {
    gltf *file = self->file;
    uint32_t count = file->lists[GLTF_SCENES].count;
    *scene = GLTF_NONE;
    if (wanted == GLTF_EVERY_NODE)
        return SCENED_OK;
    if (wanted != GLTF_DEFAULT_SCENE && wanted >= count)
        return FAIL(self->file->error, SCENED_NOT_FOUND,
                    "there is no scene %zu: the file has %" PRIu32, wanted, count);
    *scene = (uint32_t)wanted;
    if (wanted == GLTF_DEFAULT_SCENE &&
        gltf_read_index(file, file->from->json, "scene", GLTF_SCENES, scene) != SCENED_OK)
        warnings_add(file->from->warnings, "%s, so it is ignored", self->file->error->message);
    if (*scene == GLTF_NONE && count > 0)
        *scene = 0;
    return count > 0 ? gltf_check_item(file, GLTF_SCENES, *scene) : SCENED_OK;
}

static scened_status add_scene(importer *self, size_t wanted, const char *name) {
    uint32_t scene;
    TRY(choose_scene(self, wanted, &scene));
    TRY(read_tree(self->file, scene, &self->tree));
    TRY(add_top(self, scene, name));
    for (size_t i = 0; i < self->tree.count; i++)
        TRY(gltf_within(self->file, "nodes", self->tree.items[i].index,
                        add_node(self, self->tree.items[i])));
    return SCENED_OK;
}

static scened_status import_scene(gltf *file, size_t scene, const char *name, scene_image *plan) {
    importer self = {
        .file = file,
        .plan = plan,
        .scratch = plan->scratch,
        .meshes = calloc(file->lists[GLTF_MESHES].count + 1, sizeof(extent)),
        .accessors = calloc(file->lists[GLTF_ACCESSORS].count + 1, sizeof(extent)),
        .content = file->from->kept ? content_part(file->from->kept) : NULL,
    };
    bool has_memory = self.meshes && self.accessors && (self.content || !file->from->kept);
    scened_status status = has_memory ? add_scene(&self, scene, name) : FAIL_MEMORY(file->error);
    part_release(self.content);
    free(self.meshes);
    free(self.accessors);
    free(self.tree.items);
    free(self.instances.items);
    buffer_free(&self.props);
    return status;
}

scened_status gltf_import(const source *from, size_t scene, const char *name, scene_image *plan,
                          cached_file **clips, scened_error *error) {
    gltf file;
    scened_status status = gltf_open(&file, from, error);
    if (status == SCENED_OK && from->name[0])
        status = file_cache_prepare(&file, &clip_reader, clips);
    if (status == SCENED_OK)
        status = import_scene(&file, scene, name, plan);
    if (status != SCENED_OK)
        gltf_root_cause(&file);
    gltf_close(&file);
    return status == SCENED_OK && from->warnings->lines.failed ? FAIL_MEMORY(error) : status;
}
