#include "server/assets/gltf_data.h"

#include "server/assets/draco/decoder.h"

#include <inttypes.h>
#include <math.h>
#include <meshoptimizer.h>
#include <stdlib.h>

enum {
    USUAL_MAX_STRIDE = 252, ///< All that glTF allows.
    MAX_STRIDE = 1 << 15,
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
    gltf_accessor *draco; ///< The parts of the mesh that it holds, once they are decoded.
    bool is_unreadable;   ///< Unpacking was tried, and failed.
    bool is_cut;          ///< It claimed more bytes than its buffer has.
} gltf_view;

static const cJSON *meshopt_extension(const cJSON *object) {
    const cJSON *found = gltf_extension(object, "EXT_meshopt_compression");
    return found ? found : gltf_extension(object, "KHR_meshopt_compression");
}

// ---- Checking ----------------------------------------------------------------------------------

/// The bytes that are there count, whatever "byteLength" says.
scened_status gltf_open_buffer(gltf *self, uint32_t index, scened_error *error) {
    const cJSON *json = gltf_item(self, GLTF_BUFFERS, index);
    gltf_buffer *own = &self->buffers[index];
    TRY(gltf_read_size(json, "byteLength", &own->declared_size, error));
    TRY(gltf_read_text(json, "uri", &own->uri, error));
    if (meshopt_extension(json) && cJSON_IsTrue(json_get(meshopt_extension(json), "fallback")) &&
        own->uri && source_read_uri(self->from, own->uri, NULL, &own->size, error) != SCENED_OK)
        own->uri = NULL;
    if (own->uri) {
        TRY(source_read_uri(self->from, own->uri, NULL, &own->size, error));
    } else if (index == 0 && self->from->binary.data) {
        own->data = self->from->binary.data;
        own->size = self->from->binary.size;
    } else if (meshopt_extension(json) || own->declared_size == 0) {
        own->size = own->declared_size;
    } else {
        return GLTF_FAIL(error, "it has no \"uri\", and no binary chunk stands for it");
    }
    if (own->size < own->declared_size)
        GLTF_WARN(self, GLTF_BUFFERS, index, "\"byteLength\" is %zu, but there are %zu bytes",
                  own->declared_size, own->size);
    return SCENED_OK;
}

/// Cuts the range to its buffer, and sets `is_cut` if that made it shorter.
static scened_status open_range(gltf *self, uint32_t view, const cJSON *json, gltf_range *range,
                                scened_error *error) {
    TRY(gltf_require(json, "buffer", error));
    TRY(gltf_require(json, "byteLength", error));
    TRY(gltf_read_index(self, json, "buffer", GLTF_BUFFERS, &range->buffer, error));
    TRY(gltf_read_size(json, "byteOffset", &range->offset, error));
    TRY(gltf_read_size(json, "byteLength", &range->size, error));
    const gltf_buffer *holder = &self->buffers[range->buffer];
    size_t end = range->offset + range->size, most = holder->size;
    if (end > holder->declared_size)
        GLTF_WARN(self, GLTF_BUFFERS, range->buffer, "%s",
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

scened_status gltf_open_view(gltf *self, uint32_t index, scened_error *error) {
    const cJSON *json = gltf_item(self, GLTF_VIEWS, index);
    gltf_view *own = &self->views[index];
    TRY(open_range(self, index, json, &own->range, error));
    TRY(gltf_read_size(json, "byteStride", &own->stride, error));
    if (own->stride > MAX_STRIDE)
        return GLTF_FAIL(error, "\"byteStride\" is %zu, more than %d", own->stride, MAX_STRIDE);
    if (own->stride > USUAL_MAX_STRIDE)
        GLTF_WARN(self, GLTF_VIEWS, index, "\"byteStride\" is more than %d", USUAL_MAX_STRIDE);
    if (has_bytes(&self->buffers[own->range.buffer]) ||
        !(own->compression = meshopt_extension(json)))
        return SCENED_OK;
    return open_range(self, index, own->compression, &own->compressed, error);
}

static scened_status read_component(const cJSON *json, gltf_component *component, size_t *size,
                                    scened_error *error) {
    size_t code = 0;
    TRY(gltf_require(json, "componentType", error));
    TRY(gltf_read_size(json, "componentType", &code, error));
    if (code < GLTF_INT8 || code > GLTF_FLOAT || code == GLTF_UINT32 - 1)
        return GLTF_FAIL(error, "\"componentType\" is %zu, which glTF does not have", code);
    *component = (gltf_component)code;
    *size = code <= GLTF_UINT8 ? 1 : code <= GLTF_UINT16 ? 2 : 4;
    return SCENED_OK;
}

static scened_status read_type(const cJSON *json, gltf_accessor *own, scened_error *error) {
    static const struct {
        const char *name;
        size_t rows, columns;
    } types[] = {{"SCALAR", 1, 1}, {"VEC2", 2, 1}, {"VEC3", 3, 1}, {"VEC4", 4, 1},
                 {"MAT2", 2, 2},   {"MAT3", 3, 3}, {"MAT4", 4, 4}};
    const char *name = "";
    size_t size;
    TRY(read_component(json, &own->component, &size, error));
    TRY(gltf_read_text(json, "type", &name, error));
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        if (strcmp(name, types[i].name) != 0)
            continue;
        size_t column = types[i].rows * size, columns = types[i].columns;
        own->width = types[i].rows * columns;
        // Each column of a matrix is padded to four bytes.
        own->elements.size = columns > 1 ? (column + 3) / 4 * 4 * columns : column;
        return SCENED_OK;
    }
    return GLTF_FAIL(error, "\"type\" is \"%.32s\", which glTF does not have", name);
}

/// The run has its count and size already.
static scened_status open_run(gltf *self, const cJSON *json, gltf_run *run, scened_error *error) {
    TRY(gltf_read_index(self, json, "bufferView", GLTF_VIEWS, &run->view, error));
    TRY(gltf_read_size(json, "byteOffset", &run->offset, error));
    if (run->view == GLTF_NONE)
        return SCENED_OK;
    const gltf_view *view = &self->views[run->view];
    run->stride = view->stride ? view->stride : run->size;
    if (run->stride < run->size)
        return GLTF_FAIL(
            error, "its elements have %zu bytes, more than the stride of bufferViews[%" PRIu32 "]",
            run->size, run->view);
    size_t end = run->offset + (run->count ? (run->count - 1) * run->stride + run->size : 0);
    if (end > view->range.size && view->is_cut)
        return GLTF_FAIL(error,
                         "bufferViews[%" PRIu32 "] runs past the end of buffers[%" PRIu32
                         "], which is cut short at byte %zu",
                         run->view, view->range.buffer, self->buffers[view->range.buffer].size);
    if (end > view->range.size)
        return GLTF_FAIL(error, "it ends at byte %zu, past the %zu of bufferViews[%" PRIu32 "]",
                         end, view->range.size, run->view);
    return SCENED_OK;
}

static scened_status open_sparse(gltf *self, const cJSON *json, gltf_accessor *own,
                                 scened_error *error) {
    const cJSON *indices = json_get(json, "indices"), *values = json_get(json, "values");
    gltf_component component;
    TRY(gltf_require(json, "count", error));
    TRY(gltf_read_size(json, "count", &own->sparse_indices.count, error));
    TRY(gltf_require(indices, "bufferView", error));
    TRY(gltf_require(values, "bufferView", error));
    TRY(read_component(indices, &component, &own->sparse_indices.size, error));
    if (component != GLTF_UINT8 && component != GLTF_UINT16 && component != GLTF_UINT32)
        return GLTF_FAIL(error, "its indices must be unsigned integers");
    own->sparse_values = (gltf_run){.count = own->sparse_indices.count, .size = own->elements.size};
    TRY(open_run(self, indices, &own->sparse_indices, error));
    return open_run(self, values, &own->sparse_values, error);
}

scened_status gltf_open_accessor(gltf *self, uint32_t index, scened_error *error) {
    const cJSON *json = gltf_item(self, GLTF_ACCESSORS, index);
    gltf_accessor *own = &self->accessors[index];
    own->is_normalized = cJSON_IsTrue(json_get(json, "normalized"));
    TRY(read_type(json, own, error));
    TRY(gltf_require(json, "count", error));
    TRY(gltf_read_size(json, "count", &own->elements.count, error));
    TRY(open_run(self, json, &own->elements, error));
    const cJSON *sparse = gltf_field(json, "sparse");
    if (sparse && open_sparse(self, sparse, own, error) != SCENED_OK)
        return error_add_context(error, "\"sparse\"");
    return SCENED_OK;
}

scened_status gltf_data_open(gltf *self, scened_error *error) {
    uint32_t buffers = self->lists[GLTF_BUFFERS].count, views = self->lists[GLTF_VIEWS].count;
    uint32_t accessors = self->lists[GLTF_ACCESSORS].count;
    self->buffers = calloc(buffers + 1, sizeof *self->buffers);
    self->views = calloc(views + 1, sizeof *self->views);
    self->accessors = calloc(accessors + 1, sizeof *self->accessors);
    return self->buffers && self->views && self->accessors ? SCENED_OK : FAIL_MEMORY(error);
}

void gltf_data_close(gltf *self) {
    for (uint32_t i = 0; self->buffers && i < self->lists[GLTF_BUFFERS].count; i++)
        buffer_free(&self->buffers[i].storage);
    for (uint32_t i = 0; self->views && i < self->lists[GLTF_VIEWS].count; i++) {
        gltf_view *own = &self->views[i];
        for (gltf_part part = 0; own->draco && part < GLTF_PARTS; part++)
            free(own->draco[part].floats);
        free(own->draco);
        free(own->unpacked);
    }
    for (uint32_t i = 0; self->accessors && i < self->lists[GLTF_ACCESSORS].count; i++)
        free(self->accessors[i].floats);
    free(self->buffers);
    free(self->views);
    free(self->accessors);
}

// ---- Bytes -------------------------------------------------------------------------------------

static scened_status read_buffer(gltf *self, gltf_buffer *own, scened_error *error) {
    size_t found;
    if (!own->uri)
        return GLTF_FAIL(error, "it has no data");
    // Many buffers may name one large file.
    if (self->bytes_read > self->from->max_file)
        return FAIL(error, SCENED_LIMIT, "the buffers add up to more than --max-file (%zu bytes)",
                    self->from->max_file);
    TRY(source_read_uri(self->from, own->uri, &own->storage, &found, error));
    self->bytes_read += found;
    if (found < own->size)
        return GLTF_FAIL(error, "it shrank while the file was being read");
    own->data = own->storage.data;
    return SCENED_OK;
}

static scened_status read_range(gltf *self, gltf_range range, byte_span *bytes,
                                scened_error *error) {
    gltf_buffer *own = &self->buffers[range.buffer];
    if (!own->data)
        TRY(gltf_within("buffers", range.buffer, read_buffer(self, own, error), error));
    *bytes = (byte_span){own->data + range.offset, range.size};
    return SCENED_OK;
}

/// Gives zeros, or NULL with the cause in `error`.
static void *allocate_decoded(gltf *self, size_t size, scened_error *error) {
    if (size > GLTF_MAX_DECODED - self->bytes_decoded) {
        scened_fail(error, SCENED_LIMIT, "the file's data would take more than 1 GiB once decoded");
        return NULL;
    }
    self->bytes_decoded += size;
    void *memory = calloc(size + 1, 1);
    if (!memory)
        (void)FAIL_MEMORY(error);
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

static scened_status unpack(gltf *self, gltf_view *own, scened_error *error) {
    const char *mode = "", *filter = "NONE";
    size_t count = 0, stride = 0;
    byte_span packed;
    TRY(gltf_read_text(own->compression, "mode", &mode, error));
    TRY(gltf_read_text(own->compression, "filter", &filter, error));
    TRY(gltf_read_size(own->compression, "count", &count, error));
    TRY(gltf_read_size(own->compression, "byteStride", &stride, error));
    if (stride == 0 || stride > 256 || count * stride != own->range.size)
        return GLTF_FAIL(error, "its compressed elements do not add up to its \"byteLength\"");
    TRY(read_range(self, own->compressed, &packed, error));
    if (!(own->unpacked = allocate_decoded(self, own->range.size, error)))
        return error->code;
    own->is_unreadable = !decompress(mode, own->unpacked, count, stride, packed) ||
                         !unfilter(filter, own->unpacked, count, stride);
    return SCENED_OK;
}

scened_status gltf_read_view(gltf *self, uint32_t view, byte_span *bytes, scened_error *error) {
    gltf_view *own = &self->views[view];
    if (!own->compression)
        return read_range(self, own->range, bytes, error);
    if (!own->unpacked)
        TRY(gltf_within("bufferViews", view, unpack(self, own, error), error));
    if (own->is_unreadable)
        return GLTF_FAIL(error,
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
    return view.data + run->offset + index * run->stride;
}

static scened_status apply_sparse(gltf *self, gltf_accessor *own, scened_error *error) {
    byte_span indices, values;
    TRY(gltf_read_view(self, own->sparse_indices.view, &indices, error));
    TRY(gltf_read_view(self, own->sparse_values.view, &values, error));
    for (size_t i = 0; i < own->sparse_indices.count; i++) {
        uint32_t index = 0;
        memcpy(&index, element_at(indices, &own->sparse_indices, i), own->sparse_indices.size);
        if (index < own->elements.count)
            decode_element(own, element_at(values, &own->sparse_values, i),
                           own->floats + index * own->width);
        else
            GLTF_WARN(self, GLTF_ACCESSORS, own - self->accessors,
                      "a sparse index is past its %zu elements", own->elements.count);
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

static scened_status decode(gltf *self, gltf_accessor *own, scened_error *error) {
    size_t count = own->elements.count;
    if (!(own->floats = allocate_decoded(self, count * own->width * sizeof(float), error)))
        return error->code;
    if (own->elements.view != GLTF_NONE) {
        byte_span view;
        TRY(gltf_read_view(self, own->elements.view, &view, error));
        for (size_t i = 0; i < count; i++)
            decode_element(own, element_at(view, &own->elements, i), own->floats + i * own->width);
    }
    if (own->sparse_indices.count > 0)
        TRY(apply_sparse(self, own, error));
    survey_floats(own);
    return SCENED_OK;
}

scened_status gltf_decode(gltf *self, uint32_t accessor, scened_error *error) {
    gltf_accessor *own = &self->accessors[accessor];
    if (own->floats)
        return SCENED_OK;
    scened_status status = decode(self, own, error);
    if (status != SCENED_OK) {
        free(own->floats);
        own->floats = NULL;
    }
    return gltf_within("accessors", accessor, status, error);
}

// ---- Primitives --------------------------------------------------------------------------------

static const struct {
    const char *key, *type;
    size_t width;
} parts[GLTF_PARTS] = {
    [GLTF_INDICES] = {"indices", "SCALAR", 1},
    [GLTF_POSITIONS] = {"POSITION", "VEC3", 3},
    [GLTF_JOINTS] = {"JOINTS_0", "VEC4", 4},
    [GLTF_WEIGHTS] = {"WEIGHTS_0", "VEC4", 4},
};

static const cJSON *draco_extension(const cJSON *primitive) {
    return gltf_extension(primitive, "KHR_draco_mesh_compression");
}

/// Draco's own counts hold, since those in the accessors are often from before it merged vertices.
static scened_status take_draco_part(gltf *self, const cJSON *primitive, const draco_mesh *mesh,
                                     gltf_part part, gltf_accessor *own, scened_error *error) {
    const char *key = parts[part].key;
    uint32_t id = gltf_index_in(json_get(json_get(draco_extension(primitive), "attributes"), key));
    uint32_t accessor = GLTF_NONE;
    if (part != GLTF_INDICES && id == GLTF_NONE)
        return SCENED_OK;
    TRY(gltf_read_index(self, json_get(primitive, "attributes"), key, GLTF_ACCESSORS, &accessor,
                        error));
    own->width = parts[part].width;
    own->elements.count = part == GLTF_INDICES ? draco_index_count(mesh) : draco_vertex_count(mesh);
    size_t count = own->elements.count * own->width;
    if (!(own->floats = allocate_decoded(self, count * sizeof(float), error)))
        return error->code;
    if (part == GLTF_INDICES)
        draco_read_indices(mesh, own->floats);
    else if (!draco_read_attribute(mesh, id, own->width, own->floats))
        return GLTF_FAIL(error, "its Draco data has no %s", key);
    for (size_t i = 0; accessor != GLTF_NONE && i < count; i++)
        own->floats[i] = (float)gltf_component_value(&self->accessors[accessor], own->floats[i]);
    survey_floats(own);
    return SCENED_OK;
}

static scened_status unpack_draco(gltf *self, const cJSON *primitive, uint32_t view,
                                  scened_error *error) {
    gltf_view *own = &self->views[view];
    byte_span bytes;
    draco_mesh *mesh;
    TRY(gltf_read_view(self, view, &bytes, error));
    if (!(own->draco = calloc(GLTF_PARTS, sizeof *own->draco)))
        return FAIL_MEMORY(error);
    own->is_unreadable = true;
    TRY(draco_decode(bytes.data, bytes.size, &mesh, error));
    scened_status status = SCENED_OK;
    for (gltf_part part = 0; part < GLTF_PARTS && status == SCENED_OK; part++)
        status = take_draco_part(self, primitive, mesh, part, &own->draco[part], error);
    draco_free(mesh);
    own->is_unreadable = status != SCENED_OK;
    return status;
}

/// Gives NULL if the primitive has no Draco data, or has plain data as well.
static scened_status decode_draco(gltf *self, const cJSON *primitive, const gltf_accessor **all,
                                  scened_error *error) {
    const cJSON *packing = draco_extension(primitive);
    uint32_t view, points;
    *all = NULL;
    TRY(gltf_read_index(self, json_get(primitive, "attributes"), "POSITION", GLTF_ACCESSORS,
                        &points, error));
    if (!packing || (points != GLTF_NONE && self->accessors[points].elements.view != GLTF_NONE))
        return SCENED_OK;
    TRY(gltf_require(packing, "bufferView", error));
    TRY(gltf_read_index(self, packing, "bufferView", GLTF_VIEWS, &view, error));
    if (!self->views[view].draco)
        TRY(gltf_within("bufferViews", view, unpack_draco(self, primitive, view, error), error));
    if (self->views[view].is_unreadable)
        return GLTF_FAIL(error, "bufferViews[%" PRIu32 "]: its Draco data cannot be decoded", view);
    *all = self->views[view].draco;
    return SCENED_OK;
}

scened_status gltf_decode_part(gltf *self, const cJSON *primitive, gltf_part part,
                               const gltf_accessor **decoded, scened_error *error) {
    const gltf_accessor *unpacked;
    TRY(decode_draco(self, primitive, &unpacked, error));
    if ((*decoded = unpacked && unpacked[part].floats ? &unpacked[part] : NULL))
        return SCENED_OK;
    uint32_t index;
    TRY(gltf_read_index(self, part == GLTF_INDICES ? primitive : json_get(primitive, "attributes"),
                        parts[part].key, GLTF_ACCESSORS, &index, error));
    if (index == GLTF_NONE)
        return SCENED_OK;
    if (self->accessors[index].width != parts[part].width)
        return GLTF_FAIL(error, "accessors[%" PRIu32 "] must be %s", index, parts[part].type);
    TRY(gltf_decode(self, index, error));
    *decoded = &self->accessors[index];
    return SCENED_OK;
}

/// `value` is the index of an accessor, or a list or an object that holds some.
static scened_status check_accessors(gltf *self, const cJSON *value, scened_error *error) {
    for (const cJSON *each = value ? value->child : NULL; each; each = each->next)
        TRY(check_accessors(self, each, error));
    uint32_t index = gltf_index_in(value);
    uint32_t view = index == GLTF_NONE ? GLTF_NONE : self->accessors[index].elements.view;
    byte_span bytes;
    return view != GLTF_NONE && self->views[view].compression
               ? gltf_read_view(self, view, &bytes, error)
               : SCENED_OK;
}

static scened_status check_packing(gltf *self, const cJSON *primitive, scened_error *error) {
    const gltf_accessor *unpacked;
    TRY(check_accessors(self, json_get(primitive, "attributes"), error));
    TRY(check_accessors(self, json_get(primitive, "targets"), error));
    TRY(check_accessors(self, json_get(primitive, "indices"), error));
    return draco_is_built_in() ? decode_draco(self, primitive, &unpacked, error) : SCENED_OK;
}

scened_status gltf_check_packing(gltf *self, uint32_t mesh, scened_error *error) {
    const cJSON *primitive;
    TRY(gltf_check_item(self, GLTF_MESHES, mesh, error));
    TRY(gltf_read_first(gltf_item(self, GLTF_MESHES, mesh), "primitives", &primitive, error));
    for (size_t i = 0; primitive; primitive = primitive->next, i++)
        if (check_packing(self, primitive, error) != SCENED_OK)
            return error_add_context(error, "meshes[%" PRIu32 "]: primitives[%zu]", mesh, i);
    return SCENED_OK;
}
