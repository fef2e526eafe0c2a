#include "server/assets/gltf_output.h"

#include "protocol/base64.h"

#include <math.h>
#include <stdlib.h>

enum {
    MAX_EXTENSIONS = 256,
    MAX_VARIANTS = 4096,
    ENCODED_AT_ONCE = 3 << 20,
};

void gltf_output_free(gltf_output *self) {
    for (gltf_section section = 0; section < GLTF_SECTIONS; section++)
        buffer_free(&self->sections[section]);
    buffer_free(&self->binary);
    for (size_t i = 0; i < self->extensions.count; i++)
        free(self->extensions.items[i].name);
    free(self->extensions.items);
    for (size_t i = 0; i < self->variants.count; i++)
        free(self->variants.items[i]);
    free(self->variants.items);
}

buffer *gltf_output_open(gltf_output *self, gltf_section section, uint32_t *index) {
    *index = self->counts[section]++;
    json_write_separator(&self->sections[section]);
    buffer_append_char(&self->sections[section], '{');
    return &self->sections[section];
}

scened_status gltf_output_check(const gltf_output *self, size_t extra, scened_error *error) {
    size_t size = (self->binary.size + extra) / 3 * 4;
    bool has_failed = self->binary.failed;
    for (gltf_section section = 0; section < GLTF_SECTIONS; section++) {
        size += self->sections[section].size;
        has_failed |= self->sections[section].failed;
    }
    if (has_failed)
        return FAIL_MEMORY(error);
    if (size > self->max_size)
        return FAIL(error, SCENED_LIMIT,
                    "the document would be longer than --max-reply (%zu bytes); export less at a "
                    "time",
                    self->max_size);
    return SCENED_OK;
}

static size_t round_to_words(size_t size) {
    return (size + 3) / 4 * 4;
}

scened_status gltf_output_add_view(gltf_output *self, const char *bytes, const gltf_run *run,
                                   view_use use, uint32_t *view, scened_error *error) {
    size_t stride = use == VIEW_VERTICES ? round_to_words(run->size) : run->size;
    size_t size = stride * run->count, padded = round_to_words(size);
    TRY(gltf_output_check(self, padded, error));
    char *at = buffer_reserve(&self->binary, padded);
    if (!at)
        return FAIL_MEMORY(error);
    memset(at, 0, padded);
    for (size_t i = 0; i < run->count; i++)
        memcpy(at + i * stride, bytes + run->offset + i * run->stride, run->size);

    buffer *out = gltf_output_open(self, GLTF_VIEWS, view);
    buffer_append_text(out, "\"buffer\":0,\"byteOffset\":");
    json_write_int(out, (int64_t)self->binary.size);
    json_write_key(out, "byteLength");
    json_write_int(out, (int64_t)size);
    gltf_write_index(out, "byteStride", stride != run->size ? (uint32_t)stride : GLTF_NONE);
    gltf_write_index(out, "target", use == VIEW_OTHER ? GLTF_NONE : use);
    buffer_append_char(out, '}');
    self->binary.size += padded;
    return SCENED_OK;
}

void gltf_write_range(buffer *out, const float *values, size_t count, size_t width) {
    double min[3] = {INFINITY, INFINITY, INFINITY}, max[3] = {-INFINITY, -INFINITY, -INFINITY};
    for (size_t i = 0; i < width * count; i++) {
        min[i % width] = fmin(min[i % width], values[i]);
        max[i % width] = fmax(max[i % width], values[i]);
    }
    json_write_key(out, "min");
    json_write_doubles(out, min, width);
    json_write_key(out, "max");
    json_write_doubles(out, max, width);
}

const char *gltf_image_type(byte_span bytes) {
    static const struct {
        size_t offset;
        const char *mark, *type;
    } kinds[] = {
        {0, "\x89PNG", "image/png"},   {0, "\xFF\xD8\xFF", "image/jpeg"}, {8, "WEBP", "image/webp"},
        {4, "ftypavif", "image/avif"}, {1, "KTX 20", "image/ktx2"},
    };
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        size_t size = strlen(kinds[i].mark);
        if (bytes.size >= kinds[i].offset + size &&
            memcmp(bytes.data + kinds[i].offset, kinds[i].mark, size) == 0)
            return kinds[i].type;
    }
    return NULL;
}

scened_status gltf_output_add_image(gltf_output *self, byte_span bytes, const cJSON *original,
                                    uint32_t *image, scened_error *error) {
    uint32_t view;
    TRY(gltf_output_add_view(self, bytes.data, &(gltf_run){.count = 1, .size = bytes.size},
                             VIEW_OTHER, &view, error));
    buffer *out = gltf_output_open(self, GLTF_IMAGES, image);
    gltf_write_field(out, original, "name");
    gltf_write_field(out, original, "extras");
    gltf_write_index(out, "bufferView", view);
    json_write_key(out, "mimeType");
    json_write_string(out, gltf_image_type(bytes));
    buffer_append_char(out, '}');
    return SCENED_OK;
}

scened_status gltf_output_use(gltf_output *self, const char *extension, bool is_required,
                              scened_error *error) {
    for (size_t i = 0; i < self->extensions.count; i++) {
        if (strcmp(self->extensions.items[i].name, extension) == 0) {
            self->extensions.items[i].is_required |= is_required;
            return SCENED_OK;
        }
    }
    if (self->extensions.count == MAX_EXTENSIONS)
        return FAIL(error, SCENED_LIMIT, "more than %d extensions are in use", MAX_EXTENSIONS);
    char *name = ARRAY_RESERVE(self->extensions, 1) ? strdup(extension) : NULL;
    if (!name)
        return FAIL_MEMORY(error);
    self->extensions.items[self->extensions.count++] = (used_extension){name, is_required};
    return SCENED_OK;
}

scened_status gltf_output_add_variant(gltf_output *self, const char *name, uint32_t *variant,
                                      scened_error *error) {
    for (*variant = 0; *variant < self->variants.count; ++*variant)
        if (strcmp(self->variants.items[*variant], name) == 0)
            return SCENED_OK;
    if (self->variants.count == MAX_VARIANTS)
        return FAIL(error, SCENED_LIMIT, "there are more than %d material variants", MAX_VARIANTS);
    char *copy = ARRAY_RESERVE(self->variants, 1) ? strdup(name) : NULL;
    if (!copy)
        return FAIL_MEMORY(error);
    self->variants.items[self->variants.count++] = copy;
    return SCENED_OK;
}

gltf_output_mark gltf_output_get_mark(const gltf_output *self) {
    gltf_output_mark mark = {.binary_size = self->binary.size,
                             .extension_count = self->extensions.count};
    for (gltf_section section = 0; section < GLTF_SECTIONS; section++) {
        mark.sizes[section] = self->sections[section].size;
        mark.counts[section] = self->counts[section];
    }
    return mark;
}

void gltf_output_rewind(gltf_output *self, const gltf_output_mark *mark) {
    for (gltf_section section = 0; section < GLTF_SECTIONS; section++) {
        self->sections[section].size = mark->sizes[section];
        self->counts[section] = mark->counts[section];
    }
    self->binary.size = mark->binary_size;
    while (self->extensions.count > mark->extension_count)
        free(self->extensions.items[--self->extensions.count].name);
}

// ---- The document ------------------------------------------------------------------------------

/// glTF allows no empty list.
static void write_extensions(const gltf_output *self, bool only_required, buffer *out) {
    bool is_open = false;
    for (size_t i = 0; i < self->extensions.count; i++) {
        if (only_required && !self->extensions.items[i].is_required)
            continue;
        if (!is_open)
            buffer_append_text(out, only_required ? ",\"extensionsRequired\":["
                                                  : ",\"extensionsUsed\":[");
        is_open = true;
        json_write_separator(out);
        json_write_string(out, self->extensions.items[i].name);
    }
    if (is_open)
        buffer_append_char(out, ']');
}

static void write_section(const gltf_output *self, gltf_section section, buffer *out) {
    json_write_key(out, gltf_section_names[section]);
    buffer_append_char(out, '[');
    buffer_append(out, self->sections[section].data, self->sections[section].size);
    buffer_append_char(out, ']');
}

static bool uses(const gltf_output *self, const char *extension) {
    for (size_t i = 0; i < self->extensions.count; i++)
        if (strcmp(self->extensions.items[i].name, extension) == 0)
            return true;
    return false;
}

static void write_root_extensions(const gltf_output *self, buffer *out) {
    bool has_variants = uses(self, "KHR_materials_variants");
    if (self->counts[GLTF_LIGHTS] == 0 && !has_variants)
        return;
    buffer_append_text(out, ",\"extensions\":{");
    if (self->counts[GLTF_LIGHTS] > 0) {
        buffer_append_text(out, "\"KHR_lights_punctual\":{");
        write_section(self, GLTF_LIGHTS, out);
        buffer_append_char(out, '}');
    }
    if (has_variants) {
        json_write_key(out, "KHR_materials_variants");
        buffer_append_text(out, "{\"variants\":[");
        for (size_t i = 0; i < self->variants.count; i++) {
            json_write_separator(out);
            buffer_append_text(out, "{\"name\":");
            json_write_string(out, self->variants.items[i]);
            buffer_append_char(out, '}');
        }
        buffer_append_text(out, "]}");
    }
    buffer_append_char(out, '}');
}

static void write_buffer(const buffer *binary, buffer *out) {
    buffer_append_text(out, ",\"buffers\":[{\"byteLength\":");
    json_write_int(out, (int64_t)binary->size);
    buffer_append_text(out, ",\"uri\":\"data:application/octet-stream;base64,");
    for (size_t done = 0; done < binary->size; done += ENCODED_AT_ONCE) {
        size_t left = binary->size - done;
        base64_encode(out, binary->data + done, left < ENCODED_AT_ONCE ? left : ENCODED_AT_ONCE);
    }
    buffer_append_text(out, "\"}]");
}

scened_status gltf_output_write(const gltf_output *self, buffer *out, scened_error *error) {
    TRY(gltf_output_check(self, 0, error));
    buffer_append_text(out, "{\"asset\":{\"version\":\"2.0\",\"generator\":\"scened " SCENED_VERSION
                            "\"},\"scene\":0");
    write_extensions(self, false, out);
    write_extensions(self, true, out);
    for (gltf_section section = 0; section < GLTF_LIGHTS; section++)
        if (self->counts[section] > 0)
            write_section(self, section, out);
    write_root_extensions(self, out);
    if (self->binary.size > 0)
        write_buffer(&self->binary, out);
    buffer_append_char(out, '}');
    return SCENED_OK;
}
