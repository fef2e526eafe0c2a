#include "server/assets/gltf.h"

#include "server/assets/gltf_data.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    MAX_REQUIRED_EXTENSIONS = 64,
    MAX_FAULTS = 10000,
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

static scened_status check_version(const source *from, scened_error *error) {
    const cJSON *about = json_get(from->json, "asset"), *version = json_get(about, "version");
    const char *text = cJSON_GetStringValue(version);
    const char *least = cJSON_GetStringValue(json_get(about, "minVersion"));
    if (!text && !cJSON_IsNumber(version))
        return GLTF_FAIL(error, "it is not glTF: there is no \"asset\" with a \"version\"");
    if (text ? text[0] < '2' || text[0] > '9' : version->valuedouble < 2)
        return GLTF_FAIL(error, "it is glTF %.16s, and only 2.0 can be read", text ? text : "1");
    if (!text || strncmp(text, "2.", 2) != 0 || (least && strcmp(least, "2.0") != 0))
        warnings_add(from->warnings, "its version is not \"2.0\", but it is read as that");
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

static scened_status check_extensions(const source *from, scened_error *error) {
    const cJSON *each;
    TRY(gltf_read_first(from->json, "extensionsRequired", &each, error));
    for (size_t count = 0; each; each = each->next) {
        if (++count > MAX_REQUIRED_EXTENSIONS)
            return FAIL(error, SCENED_LIMIT, "it requires more than %d extensions",
                        MAX_REQUIRED_EXTENSIONS);
        const char *name = cJSON_GetStringValue(each);
        if (!name)
            return GLTF_FAIL(error, "\"extensionsRequired\" must be a list of strings");
        if (!is_known_extension(name))
            warnings_add(from->warnings, "it requires the extension %.100s, which is ignored",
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

static scened_status check_field(gltf *self, const cJSON *object, const char *key,
                                 gltf_section section, scened_error *error) {
    uint32_t index;
    return gltf_read_index(self, object, key, section, &index, error);
}

static scened_status check_attributes(gltf *self, const cJSON *attributes, scened_error *error) {
    if (!cJSON_IsObject(attributes))
        return GLTF_FAIL(error, "its attributes must be an object, not %s", json_kind(attributes));
    uint32_t index;
    for (const cJSON *each = attributes->child; each; each = each->next)
        TRY(gltf_check_index(self, each, each->string, GLTF_ACCESSORS, &index, error));
    return SCENED_OK;
}

static scened_status check_primitive(gltf *self, const cJSON *primitive, scened_error *error) {
    TRY(check_attributes(self, json_get(primitive, "attributes"), error));
    const cJSON *target;
    TRY(gltf_read_first(primitive, "targets", &target, error));
    for (size_t i = 0; target; target = target->next, i++)
        TRY(gltf_within("targets", i, check_attributes(self, target, error), error));
    TRY(check_field(self, primitive, "indices", GLTF_ACCESSORS, error));
    return check_field(self, primitive, "material", GLTF_MATERIALS, error);
}

static scened_status check_mesh(gltf *self, uint32_t index, scened_error *error) {
    const cJSON *primitive;
    TRY(gltf_read_first(gltf_item(self, GLTF_MESHES, index), "primitives", &primitive, error));
    for (size_t i = 0; primitive; primitive = primitive->next, i++)
        TRY(gltf_within("primitives", i, check_primitive(self, primitive, error), error));
    return SCENED_OK;
}

static scened_status check_skin(gltf *self, uint32_t index, scened_error *error) {
    const cJSON *skin = gltf_item(self, GLTF_SKINS, index), *each;
    TRY(gltf_read_first(skin, "joints", &each, error));
    for (uint32_t joint; each; each = each->next)
        TRY(gltf_check_index(self, each, "joints", GLTF_NODES, &joint, error));
    if (check_field(self, skin, "skeleton", GLTF_NODES, error) != SCENED_OK)
        GLTF_WARN(self, GLTF_SKINS, index, "%s", error->message);
    return check_field(self, skin, "inverseBindMatrices", GLTF_ACCESSORS, error);
}

static scened_status check_texture(gltf *self, uint32_t index, scened_error *error) {
    const cJSON *texture = gltf_item(self, GLTF_TEXTURES, index);
    if (check_field(self, texture, "sampler", GLTF_SAMPLERS, error) != SCENED_OK)
        GLTF_WARN(self, GLTF_TEXTURES, index, "%s", error->message);
    return check_field(self, texture, "source", GLTF_IMAGES, error);
}

/// Renderers fetch pictures, so one that is absent here only earns a warning.
static scened_status check_image(gltf *self, uint32_t index, scened_error *error) {
    const cJSON *image = gltf_item(self, GLTF_IMAGES, index);
    const char *uri = cJSON_GetStringValue(json_get(image, "uri"));
    size_t size;
    if (self->from->warnings && uri && uri[strcspn(uri, ":/")] != ':' &&
        source_read_uri(self->from, uri, NULL, &size, error) != SCENED_OK)
        GLTF_WARN(self, GLTF_IMAGES, index, "%s", error->message);
    return check_field(self, image, "bufferView", GLTF_VIEWS, error);
}

// ---- Broken items ------------------------------------------------------------------------------

scened_status gltf_check_item(gltf *self, gltf_section section, uint32_t index,
                              scened_error *error) {
    const cJSON *item = gltf_item(self, section, index);
    if (!cJSON_IsObject(item))
        return GLTF_FAIL(error, "%s[%" PRIu32 "] must be an object, not %s",
                         gltf_section_names[section], index, json_kind(item));
    uint32_t fault = self->fault_of[section] ? self->fault_of[section][index] : 0;
    if (!fault)
        return SCENED_OK;
    self->last_met = fault;
    *error = self->faults.items[fault - 1];
    return error->code;
}

scened_status gltf_root_cause(const gltf *self, scened_error *error) {
    if (self->last_met && strstr(error->message, self->faults.items[self->last_met - 1].message))
        *error = self->faults.items[self->last_met - 1];
    return error->code;
}

/// An item that needs a broken one shares its fault.
static scened_status record_fault(gltf *self, gltf_section section, uint32_t index,
                                  scened_error *error) {
    if (error->code == SCENED_LIMIT || self->faults.count == MAX_FAULTS)
        return error->code;
    uint32_t **marks = &self->fault_of[section];
    if ((!*marks && !(*marks = calloc(self->lists[section].count, sizeof **marks))) ||
        (!self->last_met && !ARRAY_PUSH(self->faults, *error)))
        return FAIL_MEMORY(error);
    (*marks)[index] = self->last_met ? self->last_met : (uint32_t)self->faults.count;
    if (!self->last_met)
        warnings_add(self->from->warnings, "%s; it is not used", error->message);
    return SCENED_OK;
}

typedef scened_status item_check(gltf *self, uint32_t index, scened_error *error);

static scened_status check_section(gltf *self, gltf_section section, item_check *check,
                                   scened_error *error) {
    for (uint32_t i = 0; i < self->lists[section].count; i++) {
        self->last_met = 0;
        if (gltf_check_item(self, section, i, error) != SCENED_OK ||
            gltf_within(gltf_section_names[section], i, check(self, i, error), error) != SCENED_OK)
            TRY(record_fault(self, section, i, error));
    }
    return SCENED_OK;
}

// ---- Opening and closing -----------------------------------------------------------------------

scened_status gltf_open(gltf *self, const source *from, scened_error *error) {
    // Each comes after those that it refers to.
    static const struct {
        gltf_section section;
        item_check *check;
    } checks[] = {
        {GLTF_BUFFERS, gltf_open_buffer},
        {GLTF_VIEWS, gltf_open_view},
        {GLTF_ACCESSORS, gltf_open_accessor},
        {GLTF_IMAGES, check_image},
        {GLTF_TEXTURES, check_texture},
        {GLTF_MESHES, check_mesh},
        {GLTF_SKINS, check_skin},
    };
    *self = (gltf){.from = from};
    const cJSON *root = from->json;
    TRY(check_version(from, error));
    TRY(check_extensions(from, error));
    for (gltf_section section = 0; section < GLTF_SECTIONS; section++)
        TRY(gltf_read_list(section == GLTF_LIGHTS ? gltf_extension(root, "KHR_lights_punctual")
                                                  : root,
                           gltf_section_names[section], &self->lists[section], error));
    TRY(gltf_data_open(self, error));
    for (size_t i = 0; i < COUNT_OF(checks); i++)
        TRY(check_section(self, checks[i].section, checks[i].check, error));
    return SCENED_OK;
}

void gltf_close(gltf *self) {
    gltf_data_close(self);
    for (gltf_section section = 0; section < GLTF_SECTIONS; section++) {
        free(self->lists[section].items);
        free(self->fault_of[section]);
    }
    free(self->faults.items);
    *self = (gltf){0};
}
