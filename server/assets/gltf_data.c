#include "server/assets/gltf_data.h"

#include <inttypes.h>
#include <math.h>
#include <meshoptimizer.h>
#include <stdlib.h>

enum {
    MAX_STRIDE = 252,
};

typedef struct gltf_buffer {
    const char *uri;
    size_t size;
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
    bool is_unreadable; ///< Unpacking was tried, and failed.
} gltf_view;

static const cJSON *meshopt_extension(const cJSON *object) {
    const cJSON *found = gltf_extension(object, "EXT_meshopt_compression");
    return found ? found : gltf_extension(object, "KHR_meshopt_compression");
}

// ---- Checking ----------------------------------------------------------------------------------

static scened_status check_buffer_size(const gltf_buffer *own, size_t found, scened_error *error) {
    if (found >= own->size)
        return SCENED_OK;
    return GLTF_FAIL(error, "it is cut short: \"byteLength\" is %zu, but there are %zu bytes",
                     own->size, found);
}

static scened_status open_buffer(gltf *self, uint32_t index, scened_error *error) {
    const cJSON *json = gltf_item(self, GLTF_BUFFERS, index);
    gltf_buffer *own = &self->buffers[index];
    TRY(gltf_require(json, "byteLength", error));
    TRY(gltf_read_size(json, "byteLength", &own->size, error));
    TRY(gltf_read_text(json, "uri", &own->uri, error));
    size_t found = self->from->binary.size;
    if (own->uri)
        TRY(source_read_uri(self->from, own->uri, NULL, &found, error));
    else if (index == 0 && self->from->binary.data)
        own->data = self->from->binary.data;
    else if (meshopt_extension(json) || own->size == 0)
        return SCENED_OK;
    else
        return GLTF_FAIL(error, "it has no \"uri\", and no binary chunk stands for it");
    return check_buffer_size(own, found, error);
}

static scened_status open_range(const gltf *self, const cJSON *json, gltf_range *range,
                                scened_error *error) {
    TRY(gltf_require(json, "buffer", error));
    TRY(gltf_require(json, "byteLength", error));
    TRY(gltf_read_index(self, json, "buffer", GLTF_BUFFERS, &range->buffer, error));
    TRY(gltf_read_size(json, "byteOffset", &range->offset, error));
    TRY(gltf_read_size(json, "byteLength", &range->size, error));
    size_t end = range->offset + range->size, most = self->buffers[range->buffer].size;
    if (end > most)
        return GLTF_FAIL(error, "it ends at byte %zu, past the %zu of buffers[%" PRIu32 "]", end,
                         most, range->buffer);
    return SCENED_OK;
}

static bool has_bytes(const gltf_buffer *own) {
    return own->uri || own->data;
}

static scened_status open_view(gltf *self, uint32_t index, scened_error *error) {
    const cJSON *json = gltf_item(self, GLTF_VIEWS, index);
    gltf_view *own = &self->views[index];
    TRY(open_range(self, json, &own->range, error));
    TRY(gltf_read_size(json, "byteStride", &own->stride, error));
    if (own->stride > MAX_STRIDE)
        return GLTF_FAIL(error, "\"byteStride\" is %zu, more than %d", own->stride, MAX_STRIDE);
    if (has_bytes(&self->buffers[own->range.buffer]) ||
        !(own->compression = meshopt_extension(json)))
        return SCENED_OK;
    return open_range(self, own->compression, &own->compressed, error);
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
static scened_status open_run(const gltf *self, const cJSON *json, gltf_run *run,
                              scened_error *error) {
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
    if (end > view->range.size)
        return GLTF_FAIL(error, "it ends at byte %zu, past the %zu of bufferViews[%" PRIu32 "]",
                         end, view->range.size, run->view);
    return SCENED_OK;
}

static scened_status open_sparse(const gltf *self, const cJSON *json, gltf_accessor *own,
                                 scened_error *error) {
    const cJSON *indices = json_get(json, "indices"), *values = json_get(json, "values");
    gltf_component component;
    TRY(gltf_require(json, "count", error));
    TRY(gltf_read_size(json, "count", &own->sparse_indices.count, error));
    if (own->sparse_indices.count > own->elements.count)
        return GLTF_FAIL(error, "its \"count\" is more than the accessor's");
    TRY(gltf_require(indices, "bufferView", error));
    TRY(gltf_require(values, "bufferView", error));
    TRY(read_component(indices, &component, &own->sparse_indices.size, error));
    if (component != GLTF_UINT8 && component != GLTF_UINT16 && component != GLTF_UINT32)
        return GLTF_FAIL(error, "its indices must be unsigned integers");
    own->sparse_values = (gltf_run){.count = own->sparse_indices.count, .size = own->elements.size};
    TRY(open_run(self, indices, &own->sparse_indices, error));
    return open_run(self, values, &own->sparse_values, error);
}

static scened_status open_accessor(gltf *self, uint32_t index, scened_error *error) {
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
    if (!self->buffers || !self->views || !self->accessors)
        return FAIL_MEMORY(error);
    for (uint32_t i = 0; i < buffers; i++)
        TRY(gltf_within("buffers", i, open_buffer(self, i, error), error));
    for (uint32_t i = 0; i < views; i++)
        TRY(gltf_within("bufferViews", i, open_view(self, i, error), error));
    for (uint32_t i = 0; i < accessors; i++)
        TRY(gltf_within("accessors", i, open_accessor(self, i, error), error));
    return SCENED_OK;
}

void gltf_data_close(gltf *self) {
    for (uint32_t i = 0; self->buffers && i < self->lists[GLTF_BUFFERS].count; i++)
        buffer_free(&self->buffers[i].storage);
    for (uint32_t i = 0; self->views && i < self->lists[GLTF_VIEWS].count; i++)
        free(self->views[i].unpacked);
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
    TRY(check_buffer_size(own, found, error));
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
    self->met_packed_view |= own->is_unreadable;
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
        int8_t int8[4];
        uint8_t uint8[4];
        int16_t int16[4];
        uint16_t uint16[4];
        uint32_t uint32[4];
        float real[4];
    } element;
    memcpy(&element, bytes, own->elements.size);
    for (size_t i = 0; i < own->width; i++) {
        double stored = own->component == GLTF_FLOAT    ? (double)element.real[i]
                        : own->component == GLTF_UINT32 ? (double)element.uint32[i]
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
        if (index >= own->elements.count)
            return GLTF_FAIL(error, "sparse index %zu is %" PRIu32 ", but it has %zu elements", i,
                             index, own->elements.count);
        decode_element(own, element_at(values, &own->sparse_values, i),
                       own->floats + index * own->width);
    }
    return SCENED_OK;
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
    for (size_t i = 0; i < count * own->width; i++)
        if (!isfinite(own->floats[i]))
            return GLTF_FAIL(error, "element %zu is not finite", i / own->width);
    return SCENED_OK;
}

scened_status gltf_decode(gltf *self, uint32_t accessor, scened_error *error) {
    gltf_accessor *own = &self->accessors[accessor];
    if (own->floats)
        return SCENED_OK;
    if (own->width > 4 || own->elements.size > 4 * sizeof(float))
        return GLTF_FAIL(error, "accessors[%" PRIu32 "] must not hold matrices", accessor);
    scened_status status = decode(self, own, error);
    if (status != SCENED_OK) {
        free(own->floats);
        own->floats = NULL;
    }
    return gltf_within("accessors", accessor, status, error);
}
