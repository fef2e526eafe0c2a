#include "server/assets/gltf.h"

#include "server/assets/gltf_data.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    MAX_REQUIRED_EXTENSIONS = 64,
};

const char *const gltf_section_names[GLTF_SECTIONS] = {
    [GLTF_SCENES] = "scenes",       [GLTF_NODES] = "nodes",
    [GLTF_CAMERAS] = "cameras",     [GLTF_MESHES] = "meshes",
    [GLTF_SKINS] = "skins",         [GLTF_ANIMATIONS] = "animations",
    [GLTF_MATERIALS] = "materials", [GLTF_TEXTURES] = "textures",
    [GLTF_IMAGES] = "images",       [GLTF_SAMPLERS] = "samplers",
    [GLTF_ACCESSORS] = "accessors", [GLTF_VIEWS] = "bufferViews",
    [GLTF_BUFFERS] = "buffers",     [GLTF_LIGHTS] = "lights",
};

// ---- Versions and extensions -------------------------------------------------------------------

static scened_status check_version(const cJSON *root, scened_error *error) {
    const cJSON *about = json_get(root, "asset");
    const char *version = cJSON_GetStringValue(json_get(about, "version")), *least = "2.0";
    if (!version)
        return GLTF_FAIL(error, "it is not glTF: there is no \"asset\" with a \"version\"");
    TRY(gltf_read_text(about, "minVersion", &least, error));
    if (strncmp(version, "2.", 2) != 0 || strcmp(least, "2.0") != 0)
        return GLTF_FAIL(error, "it is glTF %.16s, and only 2.0 can be read",
                         strcmp(least, "2.0") != 0 ? least : version);
    return SCENED_OK;
}

static bool is_known_extension(const char *name) {
    static const char *const beginnings[] = {
        "KHR_materials_",
        "KHR_texture_",
        "EXT_texture_",
        "MSFT_texture_",
        "KHR_lights_",
        "EXT_lights_",
        "KHR_draco_",
        "KHR_mesh_",
        "EXT_mesh_",
        "KHR_meshopt_",
        "EXT_meshopt_",
        "KHR_techniques_",
        "KHR_animation_pointer",
        "KHR_node_visibility",
        "KHR_xmp",
        "MSFT_lod",
    };
    for (size_t i = 0; i < COUNT_OF(beginnings); i++)
        if (strncmp(name, beginnings[i], strlen(beginnings[i])) == 0)
            return true;
    return false;
}

static bool uses_extension(const cJSON *value, const char *name) {
    for (const cJSON *item = value ? value->child : NULL; item; item = item->next)
        if (uses_extension(item, name))
            return true;
    return gltf_extension(value, name);
}

/// An extension that is not known here is judged by the parts of the file that it is used in.
static bool only_concerns_rendering(const cJSON *root, const char *name) {
    bool is_used = false;
    for (gltf_section section = 0; section < GLTF_LIGHTS; section++) {
        if (!uses_extension(json_get(root, gltf_section_names[section]), name))
            continue;
        if (section != GLTF_MESHES && (section < GLTF_MATERIALS || section > GLTF_SAMPLERS))
            return false;
        is_used = true;
    }
    return is_used;
}

static scened_status check_extensions(const cJSON *root, scened_error *error) {
    const cJSON *each;
    TRY(gltf_read_first(root, "extensionsRequired", &each, error));
    for (size_t count = 0; each; each = each->next) {
        if (++count > MAX_REQUIRED_EXTENSIONS)
            return FAIL(error, SCENED_LIMIT, "it requires more than %d extensions",
                        MAX_REQUIRED_EXTENSIONS);
        const char *name = cJSON_GetStringValue(each);
        if (!name)
            return GLTF_FAIL(error, "\"extensionsRequired\" must be a list of strings");
        if (!is_known_extension(name) && !only_concerns_rendering(root, name))
            return GLTF_FAIL(error, "it requires the extension %.100s, which is not supported",
                             name);
    }
    return SCENED_OK;
}

bool gltf_requires(const gltf *self, const char *extension) {
    const cJSON *each, *required = gltf_field(self->from->json, "extensionsRequired");
    cJSON_ArrayForEach (each, required)
        if (strcmp(each->valuestring, extension) == 0)
            return true;
    return false;
}

// ---- References --------------------------------------------------------------------------------

typedef scened_status item_check(gltf *self, const cJSON *item, uint32_t index,
                                 scened_error *error);

static scened_status check_field(const gltf *self, const cJSON *object, const char *key,
                                 gltf_section section, scened_error *error) {
    uint32_t index;
    return gltf_read_index(self, object, key, section, &index, error);
}

static scened_status check_node(gltf *self, const cJSON *node, uint32_t index,
                                scened_error *error) {
    const cJSON *each;
    TRY(gltf_read_first(node, "children", &each, error));
    for (uint32_t child; each; each = each->next) {
        TRY(gltf_check_index(self, each, "children", GLTF_NODES, &child, error));
        if (self->parents[child] != GLTF_NONE)
            return GLTF_FAIL(
                error, "its child nodes[%" PRIu32 "] already has the parent nodes[%" PRIu32 "]",
                child, self->parents[child]);
        self->parents[child] = index;
    }
    TRY(check_field(self, node, "mesh", GLTF_MESHES, error));
    TRY(check_field(self, node, "skin", GLTF_SKINS, error));
    TRY(check_field(self, node, "camera", GLTF_CAMERAS, error));
    return check_field(self, gltf_extension(node, "KHR_lights_punctual"), "light", GLTF_LIGHTS,
                       error);
}

/// Climbs from each node in turn, and leaves a mark. Only in a cycle does it meet its own.
static scened_status check_cycles(const gltf *self, uint32_t *marks, scened_error *error) {
    for (uint32_t start = 0; start < self->lists[GLTF_NODES].count; start++) {
        uint32_t node = start;
        for (; node != GLTF_NONE && !marks[node]; node = self->parents[node])
            marks[node] = start + 1;
        if (node != GLTF_NONE && marks[node] == start + 1)
            return GLTF_FAIL(error, "nodes[%" PRIu32 "] is in a cycle: it is its own ancestor",
                             node);
    }
    return SCENED_OK;
}

/// Leaves `mark` on the scene's nodes.
static scened_status check_scene(const gltf *self, const cJSON *scene, uint32_t *marks,
                                 uint32_t mark, scened_error *error) {
    const cJSON *each;
    TRY(gltf_read_first(scene, "nodes", &each, error));
    for (uint32_t node; each; each = each->next) {
        TRY(gltf_check_index(self, each, "nodes", GLTF_NODES, &node, error));
        if (self->parents[node] != GLTF_NONE)
            return GLTF_FAIL(error,
                             "it lists nodes[%" PRIu32 "], which has the parent nodes[%" PRIu32 "]",
                             node, self->parents[node]);
        if (marks[node] == mark)
            return GLTF_FAIL(error, "it lists nodes[%" PRIu32 "] twice", node);
        marks[node] = mark;
    }
    return SCENED_OK;
}

static scened_status check_hierarchy(const gltf *self, scened_error *error) {
    uint32_t count = self->lists[GLTF_NODES].count, *marks = calloc(count + 1, sizeof *marks);
    scened_status status = marks ? check_cycles(self, marks, error) : FAIL_MEMORY(error);
    for (uint32_t i = 0; i < self->lists[GLTF_SCENES].count && status == SCENED_OK; i++) {
        status = check_scene(self, gltf_item(self, GLTF_SCENES, i), marks, count + 1 + i, error);
        gltf_within("scenes", i, status, error);
    }
    free(marks);
    return status;
}

static scened_status check_attributes(const gltf *self, const cJSON *attributes,
                                      scened_error *error) {
    if (!cJSON_IsObject(attributes))
        return GLTF_FAIL(error, "its attributes must be an object, not %s", json_kind(attributes));
    uint32_t index;
    for (const cJSON *each = attributes->child; each; each = each->next)
        TRY(gltf_check_index(self, each, each->string, GLTF_ACCESSORS, &index, error));
    return SCENED_OK;
}

static scened_status check_primitive(const gltf *self, const cJSON *primitive,
                                     scened_error *error) {
    TRY(check_attributes(self, json_get(primitive, "attributes"), error));
    const cJSON *target;
    TRY(gltf_read_first(primitive, "targets", &target, error));
    for (size_t i = 0; target; target = target->next, i++)
        TRY(gltf_within("targets", i, check_attributes(self, target, error), error));
    TRY(check_field(self, primitive, "indices", GLTF_ACCESSORS, error));
    return check_field(self, primitive, "material", GLTF_MATERIALS, error);
}

static scened_status check_mesh(gltf *self, const cJSON *mesh, uint32_t index,
                                scened_error *error) {
    (void)index;
    const cJSON *primitive;
    TRY(gltf_read_first(mesh, "primitives", &primitive, error));
    for (size_t i = 0; primitive; primitive = primitive->next, i++)
        TRY(gltf_within("primitives", i, check_primitive(self, primitive, error), error));
    return SCENED_OK;
}

static scened_status check_skin(gltf *self, const cJSON *skin, uint32_t index,
                                scened_error *error) {
    const cJSON *joint;
    TRY(gltf_read_first(skin, "joints", &joint, error));
    for (; joint; joint = joint->next)
        TRY(gltf_check_index(self, joint, "joints", GLTF_NODES, &index, error));
    TRY(check_field(self, skin, "skeleton", GLTF_NODES, error));
    return check_field(self, skin, "inverseBindMatrices", GLTF_ACCESSORS, error);
}

static scened_status check_texture(gltf *self, const cJSON *texture, uint32_t index,
                                   scened_error *error) {
    (void)index;
    TRY(check_field(self, texture, "sampler", GLTF_SAMPLERS, error));
    return check_field(self, texture, "source", GLTF_IMAGES, error);
}

static scened_status check_image(gltf *self, const cJSON *image, uint32_t index,
                                 scened_error *error) {
    (void)index;
    return check_field(self, image, "bufferView", GLTF_VIEWS, error);
}

static scened_status check_references(gltf *self, scened_error *error) {
    static item_check *const checks[GLTF_SECTIONS] = {
        [GLTF_NODES] = check_node,       [GLTF_MESHES] = check_mesh,  [GLTF_SKINS] = check_skin,
        [GLTF_TEXTURES] = check_texture, [GLTF_IMAGES] = check_image,
    };
    for (gltf_section section = 0; section < GLTF_SECTIONS; section++)
        for (uint32_t i = 0; checks[section] && i < self->lists[section].count; i++)
            TRY(gltf_within(gltf_section_names[section], i,
                            checks[section](self, gltf_item(self, section, i), i, error), error));
    return check_field(self, self->from->json, "scene", GLTF_SCENES, error);
}

// ---- Opening and closing -----------------------------------------------------------------------

scened_status gltf_open(gltf *self, const source *from, scened_error *error) {
    *self = (gltf){.from = from};
    const cJSON *root = from->json;
    TRY(check_version(root, error));
    TRY(check_extensions(root, error));
    for (gltf_section section = 0; section < GLTF_SECTIONS; section++)
        TRY(gltf_read_list(section == GLTF_LIGHTS ? gltf_extension(root, "KHR_lights_punctual")
                                                  : root,
                           gltf_section_names[section], &self->lists[section], error));
    size_t size = ((size_t)self->lists[GLTF_NODES].count + 1) * sizeof *self->parents;
    if (!(self->parents = malloc(size)))
        return FAIL_MEMORY(error);
    memset(self->parents, 0xFF, size);
    TRY(check_references(self, error));
    TRY(check_hierarchy(self, error));
    return gltf_data_open(self, error);
}

void gltf_close(gltf *self) {
    gltf_data_close(self);
    for (gltf_section section = 0; section < GLTF_SECTIONS; section++)
        free(self->lists[section].items);
    free(self->parents);
    *self = (gltf){0};
}
