// Opens a glTF file, and decodes its data.
//
// Opening checks each section after those that it refers to: buffers, views, accessors, images,
// textures, meshes and skins. An item that fails is marked with its fault, and so is each one that
// refers to it. From then on an index that could be read is safe to follow, and a run of elements
// lies inside its view. Bytes are read, unpacked and turned into floats only on demand.
#include "server/assets/gltf.h"

#include "server/assets/draco/decoder.h"

#include <inttypes.h>
#include <meshoptimizer.h>
#include <stdlib.h>

/// Far above any file, and so far below SIZE_MAX that a size times a stride cannot overflow.
#define MAX_SIZE ((uint64_t)1 << 48)

/// Of all that is decompressed or turned into floats from one file, whose own size does not bound
/// that.
#define MAX_DECODED ((size_t)1 << 30)

enum {
    USUAL_MAX_STRIDE = 252, ///< All that glTF allows.
    MAX_STRIDE = 1 << 15,
    MAX_REQUIRED_EXTENSIONS = 64,
    MAX_FAULTS = 10000,
};

typedef struct gltf_buffer {
    const char *uri;
    size_t size, declared_size;
    const char *data; ///< NULL until it is read.
    buffer storage;
} gltf_buffer;

typedef struct gltf_range {
    uint32_t buffer;
    size_t offset, size;
} gltf_range;

typedef struct gltf_view {
    gltf_range range;
    size_t stride;            ///< 0 if the elements are packed.
    const cJSON *compression; ///< If set, `range` is unpacked from `compressed`.
    gltf_range compressed;
    char *unpacked;
    gltf_accessor *draco; ///< The arrays of the mesh that it holds, once they are decoded.
    bool is_unreadable;   ///< Unpacking was tried, and failed.
    bool is_cut;          ///< It claimed more bytes than its buffer has.
} gltf_view;

static const cJSON *meshopt_extension(const cJSON *object) {
    const cJSON *found = gltf_extension(object, "EXT_meshopt_compression");
    return found ? found : gltf_extension(object, "KHR_meshopt_compression");
}

const char *const gltf_section_names[GLTF_SECTIONS] = {
    [GLTF_SCENES] = "scenes",       [GLTF_NODES] = "nodes",
    [GLTF_CAMERAS] = "cameras",     [GLTF_MESHES] = "meshes",
    [GLTF_SKINS] = "skins",         [GLTF_ANIMATIONS] = "animations",
    [GLTF_MATERIALS] = "materials", [GLTF_TEXTURES] = "textures",
    [GLTF_IMAGES] = "images",       [GLTF_SAMPLERS] = "samplers",
    [GLTF_ACCESSORS] = "accessors", [GLTF_VIEWS] = "bufferViews",
    [GLTF_BUFFERS] = "buffers",     [GLTF_LIGHTS] = "lights",
};

const char *const gltf_channel_paths[] = {"translation", "rotation", "scale", "weights", NULL};
const char *const gltf_interpolations[] = {"LINEAR", "STEP", "CUBICSPLINE", NULL};

// ---- Fields ------------------------------------------------------------------------------------

void gltf_warn(const gltf *self, gltf_section section, size_t index, const char *format, ...) {
    char line[1024];
    FORMAT_ARGUMENTS(line, format);
    warnings_add(self->from->warnings, "%s[%zu]: %s", gltf_section_names[section], index, line);
}

const cJSON *gltf_field(const cJSON *object, const char *key) {
    const cJSON *value = json_get(object, key);
    return cJSON_IsNull(value) ? NULL : value;
}

static scened_status refuse(const gltf *self, const cJSON *value, const char *key,
                            const char *wanted) {
    if (cJSON_IsNumber(value))
        return GLTF_FAIL(self, "\"%.64s\" must be %s, not %.15g", key, wanted, value->valuedouble);
    return GLTF_FAIL(self, "\"%.64s\" must be %s, not %s", key, wanted, json_kind(value));
}

scened_status gltf_require(const gltf *self, const cJSON *object, const char *key) {
    return gltf_field(object, key) ? SCENED_OK : GLTF_FAIL(self, "\"%s\" is missing", key);
}

scened_status gltf_read_text(const gltf *self, const cJSON *object, const char *key,
                             const char **text) {
    const cJSON *value = gltf_field(object, key);
    if (value && !cJSON_IsString(value))
        return refuse(self, value, key, "a string");
    *text = value ? value->valuestring : *text;
    return SCENED_OK;
}

scened_status gltf_read_size(const gltf *self, const cJSON *object, const char *key, size_t *size) {
    const cJSON *value = gltf_field(object, key);
    uint64_t whole = *size;
    if (value && !json_to_uint(value, MAX_SIZE, &whole))
        return refuse(self, value, key, "a whole number from 0 to 2^48");
    *size = whole;
    return SCENED_OK;
}

scened_status gltf_read_number(const gltf *self, const cJSON *object, const char *key,
                               double *number) {
    const cJSON *value = gltf_field(object, key);
    if (value && !(cJSON_IsNumber(value) && isfinite(value->valuedouble)))
        return refuse(self, value, key, "a finite number");
    *number = value ? value->valuedouble : *number;
    return SCENED_OK;
}

scened_status gltf_read_numbers(const gltf *self, gltf_section section, uint32_t index,
                                const char *key, double *numbers, int count) {
    const cJSON *value = gltf_field(gltf_item(self, section, index), key);
    bool is_odd = false;
    if (!value)
        return SCENED_OK;
    const cJSON *each = cJSON_IsArray(value) ? value->child : NULL;
    int found = 0;
    for (; each && found < count; each = each->next) {
        if (!cJSON_IsNull(each) && !(cJSON_IsNumber(each) && isfinite(each->valuedouble)))
            break;
        is_odd |= cJSON_IsNull(each);
        numbers[found++] = cJSON_IsNull(each) ? 0 : each->valuedouble;
    }
    if (found < count && (!cJSON_IsArray(value) || value->child))
        return GLTF_FAIL(self, "\"%s\" must be a list of %d finite numbers", key, count);
    if (is_odd || each || found == 0)
        gltf_warn(self, section, index, "\"%s\" should be a list of %d numbers", key, count);
    return SCENED_OK;
}

scened_status gltf_read_first(const gltf *self, const cJSON *object, const char *key,
                              const cJSON **first) {
    const cJSON *value = gltf_field(object, key);
    *first = value ? value->child : NULL;
    return !value || cJSON_IsArray(value) ? SCENED_OK : refuse(self, value, key, "a list");
}

static scened_status read_list(const gltf *self, const cJSON *object, const char *key,
                               gltf_list *list) {
    const cJSON *item;
    free(list->items);
    *list = (gltf_list){0};
    TRY(gltf_read_first(self, object, key, &item));
    size_t count = (size_t)cJSON_GetArraySize(gltf_field(object, key));
    if (!(list->items = calloc(count + 1, sizeof(const cJSON *))))
        return FAIL_MEMORY(self->error);
    for (; item; item = item->next)
        list->items[list->count++] = item;
    return SCENED_OK;
}

scened_status gltf_open_clip(gltf *self, const cJSON *animation, const cJSON **channel) {
    TRY(gltf_read_first(self, animation, "channels", channel));
    return read_list(self, animation, "samplers", &self->samplers);
}

uint32_t gltf_index_in(const cJSON *value) {
    const char *text = cJSON_GetStringValue(value);
    uint64_t whole = GLTF_NONE;
    if (text && *text && !text[strspn(text, "0123456789")])
        whole = strtoull(text, NULL, 10);
    else
        json_to_uint(value, GLTF_NONE, &whole);
    return whole < GLTF_NONE ? (uint32_t)whole : GLTF_NONE;
}

scened_status gltf_check_index(gltf *self, const cJSON *value, const char *key,
                               gltf_section section, uint32_t *index) {
    uint32_t read = gltf_index_in(value);
    if (read == GLTF_NONE)
        return refuse(self, value, key, "an index");
    if (read >= self->lists[section].count)
        return GLTF_FAIL(self, "\"%.64s\" refers to %s[%" PRIu32 "], but the file has %" PRIu32,
                         key, gltf_section_names[section], read, self->lists[section].count);
    if (cJSON_IsString(value))
        warnings_add(self->from->warnings, "\"%.64s\" gives an index as a string", key);
    TRY(gltf_check_item(self, section, read));
    *index = read;
    return SCENED_OK;
}

scened_status gltf_read_index(gltf *self, const cJSON *object, const char *key,
                              gltf_section section, uint32_t *index) {
    const cJSON *value = gltf_field(object, key);
    *index = GLTF_NONE;
    return value ? gltf_check_index(self, value, key, section, index) : SCENED_OK;
}

// ---- Versions and extensions -------------------------------------------------------------------

static scened_status check_version(const gltf *self) {
    const source *from = self->from;
    const cJSON *about = json_get(from->json, "asset"), *version = json_get(about, "version");
    const char *text = cJSON_GetStringValue(version);
    const char *least = cJSON_GetStringValue(json_get(about, "minVersion"));
    if (!text && !cJSON_IsNumber(version))
        return GLTF_FAIL(self, "it is not glTF: there is no \"asset\" with a \"version\"");
    if (text ? text[0] < '2' || text[0] > '9' : version->valuedouble < 2)
        return GLTF_FAIL(self, "it is glTF %.16s, and only 2.0 can be read", text ? text : "1");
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

static scened_status check_extensions(const gltf *self) {
    const source *from = self->from;
    const cJSON *each;
    TRY(gltf_read_first(self, from->json, "extensionsRequired", &each));
    for (size_t count = 0; each; each = each->next) {
        if (++count > MAX_REQUIRED_EXTENSIONS)
            return FAIL(self->error, SCENED_LIMIT, "it requires more than %d extensions",
                        MAX_REQUIRED_EXTENSIONS);
        const char *name = cJSON_GetStringValue(each);
        if (!name)
            return GLTF_FAIL(self, "\"extensionsRequired\" must be a list of strings");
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

// ---- Buffers, views and accessors --------------------------------------------------------------

/// The bytes that are there count, whatever "byteLength" says.
static scened_status check_buffer(gltf *self, uint32_t index) {
    const cJSON *json = gltf_item(self, GLTF_BUFFERS, index);
    gltf_buffer *own = &self->buffers[index];
    TRY(gltf_read_size(self, json, "byteLength", &own->declared_size));
    TRY(gltf_read_text(self, json, "uri", &own->uri));
    if (meshopt_extension(json) && cJSON_IsTrue(json_get(meshopt_extension(json), "fallback")) &&
        own->uri &&
        source_read_uri(self->from, own->uri, NULL, &own->size, self->error) != SCENED_OK)
        own->uri = NULL;
    if (own->uri) {
        TRY(source_read_uri(self->from, own->uri, NULL, &own->size, self->error));
    } else if (index == 0 && self->from->binary.data) {
        own->data = self->from->binary.data;
        own->size = self->from->binary.size;
    } else if (meshopt_extension(json) || own->declared_size == 0) {
        own->size = own->declared_size;
    } else {
        return GLTF_FAIL(self, "it has no \"uri\", and no binary chunk stands for it");
    }
    if (own->size < own->declared_size)
        gltf_warn(self, GLTF_BUFFERS, index, "\"byteLength\" is %zu, but there are %zu bytes",
                  own->declared_size, own->size);
    return SCENED_OK;
}

/// Cuts the range to its buffer, and sets `is_cut` if that made it shorter.
static scened_status open_range(gltf *self, uint32_t view, const cJSON *json, gltf_range *range) {
    TRY(gltf_require(self, json, "buffer"));
    TRY(gltf_require(self, json, "byteLength"));
    TRY(gltf_read_index(self, json, "buffer", GLTF_BUFFERS, &range->buffer));
    TRY(gltf_read_size(self, json, "byteOffset", &range->offset));
    TRY(gltf_read_size(self, json, "byteLength", &range->size));
    const gltf_buffer *holder = &self->buffers[range->buffer];
    size_t end = range->offset + range->size, most = holder->size;
    if (end > holder->declared_size)
        gltf_warn(self, GLTF_BUFFERS, range->buffer,
                  "a view ends past its \"byteLength\", and gets the bytes that there are");
    if (end > most) {
        self->views[view].is_cut = true;
        range->offset = range->offset < most ? range->offset : most;
        range->size = most - range->offset;
    }
    return SCENED_OK;
}

static bool has_bytes(const gltf_buffer *own) {
    return own->uri || own->data;
}

static scened_status check_view(gltf *self, uint32_t index) {
    const cJSON *json = gltf_item(self, GLTF_VIEWS, index);
    gltf_view *own = &self->views[index];
    TRY(open_range(self, index, json, &own->range));
    TRY(gltf_read_size(self, json, "byteStride", &own->stride));
    if (own->stride > MAX_STRIDE)
        return GLTF_FAIL(self, "\"byteStride\" is %zu, more than %d", own->stride, MAX_STRIDE);
    if (own->stride > USUAL_MAX_STRIDE)
        gltf_warn(self, GLTF_VIEWS, index, "\"byteStride\" is more than %d", USUAL_MAX_STRIDE);
    if (has_bytes(&self->buffers[own->range.buffer]) ||
        !(own->compression = meshopt_extension(json)))
        return SCENED_OK;
    return open_range(self, index, own->compression, &own->compressed);
}

static scened_status read_component(const gltf *self, const cJSON *json, gltf_component *component,
                                    size_t *size) {
    size_t code = 0;
    TRY(gltf_require(self, json, "componentType"));
    TRY(gltf_read_size(self, json, "componentType", &code));
    if (code < GLTF_INT8 || code > GLTF_FLOAT || code == GLTF_UINT32 - 1)
        return GLTF_FAIL(self, "\"componentType\" is %zu, which glTF does not have", code);
    *component = (gltf_component)code;
    *size = code <= GLTF_UINT8 ? 1 : code <= GLTF_UINT16 ? 2 : 4;
    return SCENED_OK;
}

static scened_status read_type(const gltf *self, const cJSON *json, gltf_accessor *own) {
    static const struct {
        const char *name;
        size_t rows, columns;
    } types[] = {{"SCALAR", 1, 1}, {"VEC2", 2, 1}, {"VEC3", 3, 1}, {"VEC4", 4, 1},
                 {"MAT2", 2, 2},   {"MAT3", 3, 3}, {"MAT4", 4, 4}};
    const char *name = "";
    size_t size;
    TRY(read_component(self, json, &own->component, &size));
    TRY(gltf_read_text(self, json, "type", &name));
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        if (strcmp(name, types[i].name) != 0)
            continue;
        size_t column = types[i].rows * size, columns = types[i].columns;
        own->width = types[i].rows * columns;
        // Each column of a matrix is padded to four bytes.
        own->elements.size = columns > 1 ? (column + 3) / 4 * 4 * columns : column;
        return SCENED_OK;
    }
    return GLTF_FAIL(self, "\"type\" is \"%.32s\", which glTF does not have", name);
}

/// The run has its count and size already.
static scened_status open_run(gltf *self, const cJSON *json, gltf_run *run) {
    TRY(gltf_read_index(self, json, "bufferView", GLTF_VIEWS, &run->view));
    TRY(gltf_read_size(self, json, "byteOffset", &run->offset));
    if (run->view == GLTF_NONE)
        return SCENED_OK;
    const gltf_view *view = &self->views[run->view];
    run->stride = view->stride ? view->stride : run->size;
    if (run->stride < run->size)
        return GLTF_FAIL(
            self, "its elements have %zu bytes, more than the stride of bufferViews[%" PRIu32 "]",
            run->size, run->view);
    size_t end = run->offset + (run->count ? (run->count - 1) * run->stride + run->size : 0);
    if (end > view->range.size && view->is_cut)
        return GLTF_FAIL(self,
                         "bufferViews[%" PRIu32 "] runs past the end of buffers[%" PRIu32
                         "], which is cut short at byte %zu",
                         run->view, view->range.buffer, self->buffers[view->range.buffer].size);
    if (end > view->range.size)
        return GLTF_FAIL(self, "it ends at byte %zu, past the %zu of bufferViews[%" PRIu32 "]", end,
                         view->range.size, run->view);
    return SCENED_OK;
}

static scened_status open_sparse(gltf *self, const cJSON *json, gltf_accessor *own) {
    const cJSON *indices = json_get(json, "indices"), *values = json_get(json, "values");
    gltf_component component;
    TRY(gltf_require(self, json, "count"));
    TRY(gltf_read_size(self, json, "count", &own->sparse_indices.count));
    TRY(gltf_require(self, indices, "bufferView"));
    TRY(gltf_require(self, values, "bufferView"));
    TRY(read_component(self, indices, &component, &own->sparse_indices.size));
    if (component != GLTF_UINT8 && component != GLTF_UINT16 && component != GLTF_UINT32)
        return GLTF_FAIL(self, "its indices must be unsigned integers");
    own->sparse_values = (gltf_run){.count = own->sparse_indices.count, .size = own->elements.size};
    TRY(open_run(self, indices, &own->sparse_indices));
    return open_run(self, values, &own->sparse_values);
}

static scened_status check_accessor(gltf *self, uint32_t index) {
    const cJSON *json = gltf_item(self, GLTF_ACCESSORS, index);
    gltf_accessor *own = &self->accessors[index];
    own->index = index;
    own->is_normalized = cJSON_IsTrue(json_get(json, "normalized"));
    TRY(read_type(self, json, own));
    TRY(gltf_require(self, json, "count"));
    TRY(gltf_read_size(self, json, "count", &own->elements.count));
    TRY(open_run(self, json, &own->elements));
    const cJSON *sparse = gltf_field(json, "sparse");
    if (sparse && open_sparse(self, sparse, own) != SCENED_OK)
        return error_add_context(self->error, "\"sparse\"");
    return SCENED_OK;
}

// ---- References --------------------------------------------------------------------------------

static scened_status check_field(gltf *self, const cJSON *object, const char *key,
                                 gltf_section section) {
    uint32_t index;
    return gltf_read_index(self, object, key, section, &index);
}

static scened_status check_attributes(gltf *self, const cJSON *attributes) {
    if (!cJSON_IsObject(attributes))
        return GLTF_FAIL(self, "its attributes must be an object, not %s", json_kind(attributes));
    uint32_t index;
    for (const cJSON *each = attributes->child; each; each = each->next)
        TRY(gltf_check_index(self, each, each->string, GLTF_ACCESSORS, &index));
    return SCENED_OK;
}

static scened_status check_primitive(gltf *self, const cJSON *primitive) {
    TRY(check_attributes(self, json_get(primitive, "attributes")));
    const cJSON *target;
    TRY(gltf_read_first(self, primitive, "targets", &target));
    for (size_t i = 0; target; target = target->next, i++)
        TRY(gltf_within(self, "targets", i, check_attributes(self, target)));
    TRY(check_field(self, primitive, "indices", GLTF_ACCESSORS));
    return check_field(self, primitive, "material", GLTF_MATERIALS);
}

static scened_status check_mesh(gltf *self, uint32_t index) {
    const cJSON *primitive;
    TRY(gltf_read_first(self, gltf_item(self, GLTF_MESHES, index), "primitives", &primitive));
    for (size_t i = 0; primitive; primitive = primitive->next, i++)
        TRY(gltf_within(self, "primitives", i, check_primitive(self, primitive)));
    return SCENED_OK;
}

static scened_status check_skin(gltf *self, uint32_t index) {
    const cJSON *skin = gltf_item(self, GLTF_SKINS, index), *each;
    TRY(gltf_read_first(self, skin, "joints", &each));
    for (uint32_t joint; each; each = each->next)
        TRY(gltf_check_index(self, each, "joints", GLTF_NODES, &joint));
    if (check_field(self, skin, "skeleton", GLTF_NODES) != SCENED_OK)
        gltf_warn(self, GLTF_SKINS, index, "%s", self->error->message);
    return check_field(self, skin, "inverseBindMatrices", GLTF_ACCESSORS);
}

static scened_status check_texture(gltf *self, uint32_t index) {
    const cJSON *texture = gltf_item(self, GLTF_TEXTURES, index);
    if (check_field(self, texture, "sampler", GLTF_SAMPLERS) != SCENED_OK)
        gltf_warn(self, GLTF_TEXTURES, index, "%s", self->error->message);
    return check_field(self, texture, "source", GLTF_IMAGES);
}

/// Renderers fetch pictures, so one that is absent here only earns a warning.
static scened_status check_image(gltf *self, uint32_t index) {
    const cJSON *image = gltf_item(self, GLTF_IMAGES, index);
    const char *uri = cJSON_GetStringValue(json_get(image, "uri"));
    size_t size;
    if (self->from->warnings && uri && uri[strcspn(uri, ":/")] != ':' &&
        source_read_uri(self->from, uri, NULL, &size, self->error) != SCENED_OK)
        gltf_warn(self, GLTF_IMAGES, index, "%s", self->error->message);
    return check_field(self, image, "bufferView", GLTF_VIEWS);
}

// ---- Broken items ------------------------------------------------------------------------------

scened_status gltf_check_item(gltf *self, gltf_section section, uint32_t index) {
    const cJSON *item = gltf_item(self, section, index);
    if (!cJSON_IsObject(item))
        return GLTF_FAIL(self, "%s[%" PRIu32 "] must be an object, not %s",
                         gltf_section_names[section], index, json_kind(item));
    uint32_t fault = self->fault_of[section] ? self->fault_of[section][index] : 0;
    if (!fault)
        return SCENED_OK;
    self->last_met = fault;
    *self->error = self->faults.items[fault - 1];
    return self->error->code;
}

scened_status gltf_root_cause(const gltf *self) {
    if (self->last_met &&
        strstr(self->error->message, self->faults.items[self->last_met - 1].message))
        *self->error = self->faults.items[self->last_met - 1];
    return self->error->code;
}

/// An item that needs a broken one shares its fault.
static scened_status record_fault(gltf *self, gltf_section section, uint32_t index) {
    if (self->error->code == SCENED_LIMIT || self->faults.count == MAX_FAULTS)
        return self->error->code;
    uint32_t **marks = &self->fault_of[section];
    if ((!*marks && !(*marks = calloc(self->lists[section].count, sizeof **marks))) ||
        (!self->last_met && !ARRAY_PUSH(self->faults, *self->error)))
        return FAIL_MEMORY(self->error);
    (*marks)[index] = self->last_met ? self->last_met : (uint32_t)self->faults.count;
    if (!self->last_met)
        warnings_add(self->from->warnings, "%s; it is not used", self->error->message);
    return SCENED_OK;
}

typedef scened_status item_check(gltf *self, uint32_t index);

static scened_status check_section(gltf *self, gltf_section section, item_check *check) {
    for (uint32_t i = 0; i < self->lists[section].count; i++) {
        self->last_met = 0;
        if (gltf_check_item(self, section, i) != SCENED_OK ||
            gltf_within(self, gltf_section_names[section], i, check(self, i)) != SCENED_OK)
            TRY(record_fault(self, section, i));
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
        {GLTF_BUFFERS, check_buffer},     {GLTF_VIEWS, check_view},
        {GLTF_ACCESSORS, check_accessor}, {GLTF_IMAGES, check_image},
        {GLTF_TEXTURES, check_texture},   {GLTF_MESHES, check_mesh},
        {GLTF_SKINS, check_skin},
    };
    *self = (gltf){.from = from, .error = error};
    const cJSON *root = from->json;
    TRY(check_version(self));
    TRY(check_extensions(self));
    for (gltf_section section = 0; section < GLTF_SECTIONS; section++)
        TRY(read_list(self,
                      section == GLTF_LIGHTS ? gltf_extension(root, "KHR_lights_punctual") : root,
                      gltf_section_names[section], &self->lists[section]));
    self->buffers = calloc(self->lists[GLTF_BUFFERS].count + 1, sizeof *self->buffers);
    self->views = calloc(self->lists[GLTF_VIEWS].count + 1, sizeof *self->views);
    self->accessors = calloc(self->lists[GLTF_ACCESSORS].count + 1, sizeof *self->accessors);
    if (!self->buffers || !self->views || !self->accessors)
        return FAIL_MEMORY(error);
    for (size_t i = 0; i < COUNT_OF(checks); i++)
        TRY(check_section(self, checks[i].section, checks[i].check));
    return SCENED_OK;
}

void gltf_close(gltf *self) {
    for (uint32_t i = 0; self->buffers && i < self->lists[GLTF_BUFFERS].count; i++)
        buffer_free(&self->buffers[i].storage);
    for (uint32_t i = 0; self->views && i < self->lists[GLTF_VIEWS].count; i++) {
        gltf_view *own = &self->views[i];
        for (gltf_array kind = 0; own->draco && kind < GLTF_ARRAYS; kind++)
            free(own->draco[kind].floats);
        free(own->draco);
        free(own->unpacked);
    }
    for (uint32_t i = 0; self->accessors && i < self->lists[GLTF_ACCESSORS].count; i++)
        free(self->accessors[i].floats);
    free(self->buffers);
    free(self->views);
    free(self->accessors);
    for (gltf_section section = 0; section < GLTF_SECTIONS; section++) {
        free(self->lists[section].items);
        free(self->fault_of[section]);
    }
    free(self->faults.items);
    free(self->samplers.items);
    *self = (gltf){0};
}

// ---- Bytes -------------------------------------------------------------------------------------

static scened_status read_buffer(gltf *self, gltf_buffer *own) {
    size_t found;
    if (!own->uri)
        return GLTF_FAIL(self, "it has no data");
    // Many buffers may name one large file.
    if (self->bytes_read > self->from->max_file)
        return FAIL(self->error, SCENED_LIMIT,
                    "the buffers add up to more than --max-file (%zu bytes)", self->from->max_file);
    TRY(source_read_uri(self->from, own->uri, &own->storage, &found, self->error));
    self->bytes_read += found;
    if (found < own->size)
        return GLTF_FAIL(self, "it shrank while the file was being read");
    own->data = own->storage.data;
    return SCENED_OK;
}

static scened_status read_range(gltf *self, gltf_range range, byte_span *bytes) {
    gltf_buffer *own = &self->buffers[range.buffer];
    if (!own->data)
        TRY(gltf_within(self, "buffers", range.buffer, read_buffer(self, own)));
    assert(range.offset + range.size <= own->size);
    *bytes = (byte_span){own->data + range.offset, range.size};
    return SCENED_OK;
}

/// Gives zeros, or NULL with the cause in the file's error.
static void *allocate_decoded(void *file, size_t size) {
    gltf *self = file;
    if (size > MAX_DECODED - self->bytes_decoded) {
        scened_fail(self->error, SCENED_LIMIT,
                    "the file's data would take more than 1 GiB once decoded");
        return NULL;
    }
    self->bytes_decoded += size;
    void *memory = calloc(size + 1, 1);
    if (!memory)
        (void)FAIL_MEMORY(self->error);
    return memory;
}

/// The library asserts what these two check.
static bool decompress(const char *mode, void *out, size_t count, size_t stride, byte_span packed) {
    const unsigned char *data = (const unsigned char *)packed.data;
    bool is_index = stride == 2 || stride == 4;
    if (strcmp(mode, "ATTRIBUTES") == 0 && stride % 4 == 0)
        return meshopt_decodeVertexBuffer(out, count, stride, data, packed.size) == 0;
    if (strcmp(mode, "TRIANGLES") == 0 && is_index && count % 3 == 0)
        return meshopt_decodeIndexBuffer(out, count, stride, data, packed.size) == 0;
    return strcmp(mode, "INDICES") == 0 && is_index &&
           meshopt_decodeIndexSequence(out, count, stride, data, packed.size) == 0;
}

static bool unfilter(const char *filter, void *data, size_t count, size_t stride) {
    if (strcmp(filter, "OCTAHEDRAL") == 0 && (stride == 4 || stride == 8))
        meshopt_decodeFilterOct(data, count, stride);
    else if (strcmp(filter, "QUATERNION") == 0 && stride == 8)
        meshopt_decodeFilterQuat(data, count, stride);
    else if (strcmp(filter, "EXPONENTIAL") == 0 && stride % 4 == 0)
        meshopt_decodeFilterExp(data, count, stride);
    else
        return strcmp(filter, "NONE") == 0;
    return true;
}

static scened_status unpack(gltf *self, gltf_view *own) {
    const char *mode = "", *filter = "NONE";
    size_t count = 0, stride = 0;
    byte_span packed;
    TRY(gltf_read_text(self, own->compression, "mode", &mode));
    TRY(gltf_read_text(self, own->compression, "filter", &filter));
    TRY(gltf_read_size(self, own->compression, "count", &count));
    TRY(gltf_read_size(self, own->compression, "byteStride", &stride));
    if (stride == 0 || stride > 256 || count * stride != own->range.size)
        return GLTF_FAIL(self, "its compressed elements do not add up to its \"byteLength\"");
    TRY(read_range(self, own->compressed, &packed));
    if (!(own->unpacked = allocate_decoded(self, own->range.size)))
        return self->error->code;
    own->is_unreadable = !decompress(mode, own->unpacked, count, stride, packed) ||
                         !unfilter(filter, own->unpacked, count, stride);
    return SCENED_OK;
}

scened_status gltf_read_view(gltf *self, uint32_t view, byte_span *bytes) {
    gltf_view *own = &self->views[view];
    if (!own->compression)
        return read_range(self, own->range, bytes);
    if (!own->unpacked)
        TRY(gltf_within(self, "bufferViews", view, unpack(self, own)));
    if (own->is_unreadable)
        return GLTF_FAIL(self,
                         "bufferViews[%" PRIu32
                         "] is damaged, or its compression is newer than EXT_meshopt_compression",
                         view);
    *bytes = (byte_span){own->unpacked, own->range.size};
    return SCENED_OK;
}

// ---- Numbers -----------------------------------------------------------------------------------

double gltf_component_value(const gltf_accessor *accessor, double stored) {
    static const double largest[] = {INT8_MAX, UINT8_MAX, INT16_MAX, UINT16_MAX};
    if (!accessor->is_normalized || accessor->component > GLTF_UINT16)
        return stored;
    return fmax(stored / largest[accessor->component - GLTF_INT8], -1);
}

static void decode_element(const gltf_accessor *own, const char *bytes, float *out) {
    union {
        int8_t int8[16];
        uint8_t uint8[16];
        int16_t int16[16];
        uint16_t uint16[16];
        uint32_t uint32[16];
    } element;
    if (own->component == GLTF_FLOAT) {
        memcpy(out, bytes, own->elements.size);
        return;
    }
    memcpy(&element, bytes, own->elements.size);
    for (size_t i = 0; i < own->width; i++) {
        double stored = own->component == GLTF_UINT32   ? (double)element.uint32[i]
                        : own->component == GLTF_UINT16 ? element.uint16[i]
                        : own->component == GLTF_INT16  ? element.int16[i]
                        : own->component == GLTF_UINT8  ? element.uint8[i]
                                                        : element.int8[i];
        out[i] = (float)gltf_component_value(own, stored);
    }
}

static const char *element_at(byte_span view, const gltf_run *run, size_t index) {
    assert(run->offset + index * run->stride + run->size <= view.size);
    return view.data + run->offset + index * run->stride;
}

static scened_status apply_sparse(gltf *self, gltf_accessor *own) {
    byte_span indices, values;
    TRY(gltf_read_view(self, own->sparse_indices.view, &indices));
    TRY(gltf_read_view(self, own->sparse_values.view, &values));
    for (size_t i = 0; i < own->sparse_indices.count; i++) {
        uint32_t index = 0;
        memcpy(&index, element_at(indices, &own->sparse_indices, i), own->sparse_indices.size);
        if (index < own->elements.count)
            decode_element(own, element_at(values, &own->sparse_values, i),
                           own->floats + index * own->width);
        else
            gltf_warn(self, GLTF_ACCESSORS, own->index, "a sparse index is past its %zu elements",
                      own->elements.count);
    }
    return SCENED_OK;
}

static void survey_floats(gltf_accessor *own) {
    bool is_finite = true;
    float largest = 0;
    for (size_t i = 0; i < own->elements.count * own->width; i++) {
        is_finite &= isfinite(own->floats[i]) != 0;
        largest = own->floats[i] > largest ? own->floats[i] : largest;
    }
    own->is_finite = is_finite;
    own->largest = largest;
}

static scened_status decode(gltf *self, gltf_accessor *own) {
    size_t count = own->elements.count;
    if (!(own->floats = allocate_decoded(self, count * own->width * sizeof(float))))
        return self->error->code;
    if (own->elements.view != GLTF_NONE) {
        byte_span view;
        TRY(gltf_read_view(self, own->elements.view, &view));
        for (size_t i = 0; i < count; i++)
            decode_element(own, element_at(view, &own->elements, i), own->floats + i * own->width);
    }
    if (own->sparse_indices.count > 0)
        TRY(apply_sparse(self, own));
    survey_floats(own);
    return SCENED_OK;
}

scened_status gltf_read_accessor(gltf *self, const cJSON *object, const char *key,
                                 gltf_accessor **found) {
    uint32_t index;
    TRY(gltf_read_index(self, object, key, GLTF_ACCESSORS, &index));
    *found = index == GLTF_NONE ? NULL : &self->accessors[index];
    return SCENED_OK;
}

scened_status gltf_decode(gltf *self, gltf_accessor *own) {
    assert(own == &self->accessors[own->index]);
    if (own->floats)
        return SCENED_OK;
    scened_status status = decode(self, own);
    if (status != SCENED_OK) {
        free(own->floats);
        own->floats = NULL;
    }
    return gltf_within(self, "accessors", own->index, status);
}

// ---- Primitives --------------------------------------------------------------------------------

static const struct {
    const char *key, *type;
    size_t width;
} arrays[GLTF_ARRAYS] = {
    [GLTF_INDICES] = {"indices", "SCALAR", 1},
    [GLTF_POSITIONS] = {"POSITION", "VEC3", 3},
    [GLTF_JOINTS] = {"JOINTS_0", "VEC4", 4},
    [GLTF_WEIGHTS] = {"WEIGHTS_0", "VEC4", 4},
};

static const cJSON *draco_extension(const cJSON *primitive) {
    return gltf_extension(primitive, "KHR_draco_mesh_compression");
}

/// Draco's own counts hold, since those in the accessors are often from before it merged vertices.
static void take_draco_array(const gltf *self, const cJSON *primitive, const draco_array *found,
                             gltf_accessor *own) {
    uint32_t described = gltf_index_in(json_get(json_get(primitive, "attributes"), found->name));
    *own = (gltf_accessor){
        .width = found->width, .elements.count = found->count, .floats = found->values};
    for (size_t i = 0; described != GLTF_NONE && i < found->count * found->width; i++)
        own->floats[i] = (float)gltf_component_value(&self->accessors[described], own->floats[i]);
    survey_floats(own);
}

static scened_status unpack_draco(gltf *self, const cJSON *primitive, uint32_t view) {
    const cJSON *ids = json_get(draco_extension(primitive), "attributes");
    gltf_view *own = &self->views[view];
    byte_span bytes;
    TRY(gltf_read_view(self, view, &bytes));
    if (!(own->draco = calloc(GLTF_ARRAYS, sizeof *own->draco)))
        return FAIL_MEMORY(self->error);
    draco_array wanted[GLTF_ARRAYS] = {0};
    for (gltf_array kind = 0; kind < GLTF_ARRAYS; kind++) {
        uint32_t id = gltf_index_in(json_get(ids, arrays[kind].key));
        if (kind == GLTF_INDICES || id != GLTF_NONE)
            wanted[kind] =
                (draco_array){.name = arrays[kind].key, .id = id, .width = arrays[kind].width};
    }
    scened_status status = draco_decode(bytes.data, bytes.size, wanted, GLTF_ARRAYS,
                                        allocate_decoded, self, self->error);
    for (gltf_array kind = 0; kind < GLTF_ARRAYS; kind++)
        if (wanted[kind].values)
            take_draco_array(self, primitive, &wanted[kind], &own->draco[kind]);
    own->is_unreadable = status != SCENED_OK;
    return status;
}

/// Gives NULL if the primitive has no Draco data, or has plain data as well.
static scened_status decode_draco(gltf *self, const cJSON *primitive, const gltf_accessor **all) {
    const cJSON *packing = draco_extension(primitive);
    gltf_accessor *points;
    uint32_t view;
    *all = NULL;
    TRY(gltf_read_accessor(self, json_get(primitive, "attributes"), "POSITION", &points));
    if (!packing || (points && points->elements.view != GLTF_NONE))
        return SCENED_OK;
    TRY(gltf_require(self, packing, "bufferView"));
    TRY(gltf_read_index(self, packing, "bufferView", GLTF_VIEWS, &view));
    if (!self->views[view].draco)
        TRY(gltf_within(self, "bufferViews", view, unpack_draco(self, primitive, view)));
    if (self->views[view].is_unreadable)
        return GLTF_FAIL(self, "bufferViews[%" PRIu32 "]: its Draco data cannot be decoded", view);
    *all = self->views[view].draco;
    return SCENED_OK;
}

scened_status gltf_decode_array(gltf *self, const cJSON *primitive, gltf_array kind,
                                const gltf_accessor **decoded) {
    const gltf_accessor *unpacked;
    TRY(decode_draco(self, primitive, &unpacked));
    if ((*decoded = unpacked && unpacked[kind].floats ? &unpacked[kind] : NULL))
        return SCENED_OK;
    const cJSON *holder = kind == GLTF_INDICES ? primitive : json_get(primitive, "attributes");
    gltf_accessor *plain;
    TRY(gltf_read_accessor(self, holder, arrays[kind].key, &plain));
    if (plain && plain->width != arrays[kind].width)
        return GLTF_FAIL(self, "accessors[%" PRIu32 "] must be %s", plain->index,
                         arrays[kind].type);
    *decoded = plain;
    return plain ? gltf_decode(self, plain) : SCENED_OK;
}

scened_status gltf_each_primitive(gltf *self, uint32_t mesh, gltf_primitive_step *step,
                                  void *context) {
    const cJSON *primitive;
    TRY(gltf_check_item(self, GLTF_MESHES, mesh));
    TRY(gltf_read_first(self, gltf_item(self, GLTF_MESHES, mesh), "primitives", &primitive));
    for (size_t i = 0; primitive; primitive = primitive->next, i++)
        if (step(self, mesh, primitive, context) != SCENED_OK)
            return error_add_context(self->error, "meshes[%" PRIu32 "]: primitives[%zu]", mesh, i);
    return SCENED_OK;
}

/// `value` is the index of an accessor, or a list or an object that holds some.
static scened_status unpack_accessors(gltf *self, const cJSON *value) {
    for (const cJSON *each = value ? value->child : NULL; each; each = each->next)
        TRY(unpack_accessors(self, each));
    uint32_t index = gltf_index_in(value);
    uint32_t view = index == GLTF_NONE ? GLTF_NONE : self->accessors[index].elements.view;
    byte_span bytes;
    return view != GLTF_NONE && self->views[view].compression ? gltf_read_view(self, view, &bytes)
                                                              : SCENED_OK;
}

static scened_status check_packing(gltf *self, uint32_t mesh, const cJSON *primitive,
                                   void *context) {
    (void)mesh, (void)context;
    const gltf_accessor *unpacked;
    TRY(unpack_accessors(self, json_get(primitive, "attributes")));
    TRY(unpack_accessors(self, json_get(primitive, "targets")));
    TRY(unpack_accessors(self, json_get(primitive, "indices")));
    return draco_is_built_in ? decode_draco(self, primitive, &unpacked) : SCENED_OK;
}

scened_status gltf_check_packing(gltf *self, uint32_t mesh) {
    return gltf_each_primitive(self, mesh, check_packing, NULL);
}

// ---- Transforms --------------------------------------------------------------------------------

static scened_status read_matrix(gltf *self, uint32_t node, gltf_pose *pose) {
    scened_mat4 given = affine_to_mat4(&(affine){.axes = BASIS_IDENTITY});
    TRY(gltf_read_numbers(self, GLTF_NODES, node, "matrix", given.m, 16));
    affine transform = affine_from_mat4(&given);
    const double noise = 1e-6, *m = given.m;
    if (fabs(m[3]) + fabs(m[7]) + fabs(m[11]) + fabs(m[15] - 1) > 4 * noise)
        gltf_warn(self, GLTF_NODES, node,
                  "its \"matrix\" is not affine, so its last row is ignored");
    *pose = (gltf_pose){
        .position = transform.origin, .has_matrix = true, .matrix = affine_to_mat4(&transform)};
    basis_decompose(&transform.axes, &pose->rotation, &pose->scale);
    return SCENED_OK;
}

scened_status gltf_read_pose(gltf *self, uint32_t node, gltf_pose *pose) {
    if (gltf_field(gltf_item(self, GLTF_NODES, node), "matrix"))
        return read_matrix(self, node, pose);
    double t[3] = {0}, r[4] = {0, 0, 0, 1}, s[3] = {1, 1, 1};
    TRY(gltf_read_numbers(self, GLTF_NODES, node, "translation", t, 3));
    TRY(gltf_read_numbers(self, GLTF_NODES, node, "rotation", r, 4));
    TRY(gltf_read_numbers(self, GLTF_NODES, node, "scale", s, 3));
    *pose = (gltf_pose){.position = {t[0], t[1], t[2]},
                        .rotation = {r[0], r[1], r[2], r[3]},
                        .scale = {s[0], s[1], s[2]}};
    if (quat_equal(pose->rotation, (scened_quat){0})) {
        gltf_warn(self, GLTF_NODES, node, "its \"rotation\" is zero, so it is not turned");
        pose->rotation = QUAT_IDENTITY;
    }
    return SCENED_OK;
}
