// The document of a glTF export, and the meshes that scened makes itself.
//
// Each section grows as JSON text, and all binary data goes into one buffer, which ends up in a
// data URI. Nothing is ever changed once it is written, so taking back an item that failed half way
// is a matter of cutting each text to its earlier size.
#include "protocol/base64.h"
#include "server/assets/export.h"
#include "server/assets/model.h"

#include <stdlib.h>

enum {
    MAX_EXTENSIONS = 256,
    MAX_VARIANTS = 4096,
    ENCODED_AT_ONCE = 3 << 20,
};

// ---- Adding to it ------------------------------------------------------------------------------

scened_status document_check(const exporter *self, size_t extra) {
    const document *own = &self->output;
    size_t size = (own->binary.size + extra) / 3 * 4;
    bool has_failed = own->binary.failed || own->extensions.lines.failed ||
                      own->required_extensions.lines.failed || own->variants.lines.failed;
    for (gltf_section section = 0; section < GLTF_SECTIONS; section++) {
        size += own->sections[section].size;
        has_failed |= own->sections[section].failed;
    }
    if (atomic_load(self->options->is_unwanted))
        return FAIL(self->error, SCENED_CONFLICT, "the export was abandoned");
    if (has_failed)
        return FAIL_MEMORY(self->error);
    if (size > self->options->max_size)
        return FAIL(self->error, SCENED_LIMIT,
                    "the document would be longer than --max-reply (%zu bytes); export less at a "
                    "time",
                    self->options->max_size);
    return SCENED_OK;
}

buffer *document_open(exporter *self, gltf_section section, uint32_t *index) {
    buffer *out = &self->output.sections[section];
    assert(out->failed || out->size == 0 || out->data[out->size - 1] == '}');
    *index = self->output.counts[section]++;
    json_write_separator(out);
    buffer_append_char(out, '{');
    return out;
}

static size_t round_to_words(size_t size) {
    return (size + 3) / 4 * 4;
}

scened_status document_add_view(exporter *self, const char *bytes, const gltf_run *run,
                                view_use use, uint32_t *view) {
    size_t stride = use == VIEW_VERTICES ? round_to_words(run->size) : run->size;
    size_t size = stride * run->count, padded = round_to_words(size);
    TRY(document_check(self, padded));
    char *at = buffer_reserve(&self->output.binary, padded);
    if (!at)
        return FAIL_MEMORY(self->error);
    memset(at, 0, padded);
    for (size_t i = 0; i < run->count; i++)
        memcpy(at + i * stride, bytes + run->offset + i * run->stride, run->size);

    buffer *out = document_open(self, GLTF_VIEWS, view);
    buffer_append_text(out, "\"buffer\":0,\"byteOffset\":");
    json_write_int(out, (int64_t)self->output.binary.size);
    json_write_key(out, "byteLength");
    json_write_int(out, (int64_t)size);
    put_index(out, "byteStride", stride != run->size ? (uint32_t)stride : GLTF_NONE);
    put_index(out, "target", use == VIEW_OTHER ? GLTF_NONE : use);
    buffer_append_char(out, '}');
    self->output.binary.size += padded;
    return SCENED_OK;
}

void put_range(buffer *out, const float *values, size_t count, size_t width) {
    double min[3] = {INFINITY, INFINITY, INFINITY}, max[3] = {-INFINITY, -INFINITY, -INFINITY};
    for (size_t i = 0; i < width * count; i++) {
        min[i % width] = fmin(min[i % width], values[i]);
        max[i % width] = fmax(max[i % width], values[i]);
    }
    put_numbers(out, "min", min, width);
    put_numbers(out, "max", max, width);
}

const char *image_type(byte_span bytes) {
    static const struct {
        size_t offset;
        const char *mark, *type;
    } kinds[] = {
        {0, "\x89PNG", "image/png"},   {0, "\xFF\xD8\xFF", "image/jpeg"}, {8, "WEBP", "image/webp"},
        {4, "ftypavif", "image/avif"}, {1, "KTX 20", "image/ktx2"},
    };
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (span_has(bytes, kinds[i].offset, kinds[i].mark))
            return kinds[i].type;
    return NULL;
}

scened_status document_add_image(exporter *self, byte_span bytes, const cJSON *original,
                                 uint32_t *image) {
    assert(image_type(bytes));
    uint32_t view;
    TRY(document_add_view(self, bytes.data, &(gltf_run){.count = 1, .size = bytes.size}, VIEW_OTHER,
                          &view));
    buffer *out = document_open(self, GLTF_IMAGES, image);
    put_field(out, original, "name");
    put_field(out, original, "extras");
    put_index(out, "bufferView", view);
    put_text(out, "mimeType", image_type(bytes));
    buffer_append_char(out, '}');
    return SCENED_OK;
}

scened_status document_use(exporter *self, const char *extension, bool is_required) {
    if (text_list_add(&self->output.extensions, extension) >= MAX_EXTENSIONS)
        return FAIL(self->error, SCENED_LIMIT, "more than %d extensions are in use",
                    MAX_EXTENSIONS);
    if (is_required)
        text_list_add(&self->output.required_extensions, extension);
    return SCENED_OK;
}

scened_status document_add_variant(exporter *self, const char *name, uint32_t *variant) {
    if ((*variant = (uint32_t)text_list_add(&self->output.variants, name)) >= MAX_VARIANTS)
        return FAIL(self->error, SCENED_LIMIT, "there are more than %d material variants",
                    MAX_VARIANTS);
    return SCENED_OK;
}

static void rewind_list(text_list *list, const text_list *mark) {
    list->lines.size = mark->lines.size;
    list->count = mark->count;
}

void document_rewind(document *self, const document *mark) {
    for (gltf_section section = 0; section < GLTF_SECTIONS; section++) {
        assert(mark->counts[section] <= self->counts[section]);
        self->sections[section].size = mark->sections[section].size;
        self->counts[section] = mark->counts[section];
    }
    self->binary.size = mark->binary.size;
    rewind_list(&self->extensions, &mark->extensions);
    rewind_list(&self->required_extensions, &mark->required_extensions);
}

// ---- Built-in shapes ---------------------------------------------------------------------------

/// Only doubles, so that two can be compared as lists.
typedef struct surface {
    double color[4], roughness, metalness, is_unlit, is_two_sided;
} surface;

/// They are sorted, so that equal ones are neighbours.
typedef struct shape_use {
    shape_form form;
    surface look;
    char *image; ///< Or NULL.
    blob *kept;  ///< Its content, which the image of the nodes holds. Or NULL.
    uint32_t material, *mesh;
} shape_use;

scened_status document_note_shape(exporter *self, uint32_t *mesh) {
    const cJSON *props = self->props;
    shape_form form = shape_form_of(self->plan->scratch, SCENED_ROOT, props);
    if (form.kind == SHAPE_KINDS || !vec3_fits_float(form.bounds.min) ||
        !vec3_fits_float(form.bounds.max)) {
        warnings_add(self->warnings, "node \"%.100s\": its shape was left out: %s", self->info.name,
                     form.kind == SHAPE_KINDS ? "it is not a known one" : "it is too large");
        return SCENED_OK;
    }
    const char *image = cJSON_GetStringValue(json_get(props, "image"));
    shape_use use = {
        .form = form,
        .look = {.color = {1, 1, 1, shape_fraction(props, "opacity", 1)},
                 .roughness = shape_fraction(props, "roughness", 0.65),
                 .metalness = shape_fraction(props, "metalness", 0),
                 .is_unlit = cJSON_IsTrue(json_get(props, "unlit")),
                 .is_two_sided = form.kind >= SHAPE_PLANE},
    };
    use.mesh = mesh;
    use.kept = content_of_prop(&self->plan->scratch->nodes, ROOT_SLOT, "image");
    if (!image)
        color_read(&(cJSON){.type = cJSON_Number, .valuedouble = 0xC9CED8}, use.look.color);
    if (json_get(props, "color") && !color_read(json_get(props, "color"), use.look.color))
        warnings_add(self->warnings,
                     "node \"%.100s\": its color was left out: it is not a known one",
                     self->info.name);
    if (!ARRAY_RESERVE(self->shapes, 1) || (image && !(use.image = strdup(image))))
        return FAIL_MEMORY(self->error);
    self->shapes.items[self->shapes.count++] = use;
    return SCENED_OK;
}

static int compare_doubles(const void *a, const void *b, size_t size) {
    for (const double *x = a, *y = b; size > 0; x++, y++, size -= sizeof *x)
        if (*x != *y)
            return *x < *y ? -1 : 1;
    return 0;
}

static int compare_images(const shape_use *a, const shape_use *b) {
    int order = a->image && b->image ? strcmp(a->image, b->image) : !b->image - !a->image;
    return order ? order : kept_compare(a->kept, b->kept);
}

static int compare_looks(const void *first, const void *second) {
    const shape_use *a = first, *b = second;
    int order = compare_images(a, b);
    return order ? order : compare_doubles(&a->look, &b->look, sizeof a->look);
}

static int compare_forms(const shape_use *a, const shape_use *b) {
    const shape_form *x = &a->form, *y = &b->form;
    if (x->kind != y->kind || x->hole != y->hole)
        return (x->kind != y->kind ? x->kind < y->kind : x->hole < y->hole) ? -1 : 1;
    return compare_doubles(&x->bounds, &y->bounds, sizeof x->bounds);
}

static int compare_meshes(const void *first, const void *second) {
    const shape_use *a = first, *b = second;
    int order = compare_forms(a, b);
    return order ? order : (a->material > b->material) - (a->material < b->material);
}

static scened_status read_picture(const exporter *self, const shape_use *use, buffer *bytes) {
    const char *image = use->image;
    scened_error *error = self->error;
    size_t size;
    if (strncmp(image, "data:", strlen("data:")) == 0) {
        TRY(source_read_uri(&(source){0}, image, bytes, &size, error));
    } else if (use->kept && use->kept->link_count > 0) {
        TRY(blob_read(use->kept->links[0], 0, use->kept->links[0]->size, bytes, error));
    } else {
        asset_file file;
        TRY(sharing_open(self->options->folder, image, true, &file, error));
        TRY(source_read_file(&file, bytes, error));
    }
    const char *type = image_type((byte_span){bytes->data, bytes->size});
    if (!type || (strcmp(type, "image/png") != 0 && strcmp(type, "image/jpeg") != 0))
        return FAIL(error, SCENED_INVALID_ARGUMENT, "it is neither PNG nor JPEG");
    return SCENED_OK;
}

static scened_status write_texture(exporter *self, const shape_use *use, uint32_t *texture) {
    buffer bytes = {0};
    uint32_t picture = GLTF_NONE;
    scened_status status = read_picture(self, use, &bytes);
    if (status == SCENED_OK) {
        status = document_add_image(self, (byte_span){bytes.data, bytes.size}, NULL, &picture);
    } else if (status != SCENED_LIMIT) {
        warnings_add(self->warnings, "the image \"%.100s\" was left out: %s", use->image,
                     self->error->message);
        status = SCENED_OK;
    }
    buffer_free(&bytes);
    if (picture != GLTF_NONE) {
        buffer *out = document_open(self, GLTF_TEXTURES, texture);
        put_index(out, "source", picture);
        buffer_append_char(out, '}');
    }
    return status;
}

static scened_status write_material(exporter *self, const surface *look, uint32_t texture,
                                    uint32_t *material) {
    buffer *out = document_open(self, GLTF_MATERIALS, material);
    buffer_append_text(out, "\"pbrMetallicRoughness\":{\"baseColorFactor\":");
    json_write_doubles(out, look->color, 4);
    put_number(out, "metallicFactor", look->metalness);
    put_number(out, "roughnessFactor", look->roughness);
    if (texture != GLTF_NONE) {
        buffer_append_text(out, ",\"baseColorTexture\":{");
        put_index(out, "index", texture);
        buffer_append_char(out, '}');
    }
    buffer_append_char(out, '}');
    if (look->color[3] < 1)
        buffer_append_text(out, ",\"alphaMode\":\"BLEND\"");
    if (look->is_two_sided != 0)
        buffer_append_text(out, ",\"doubleSided\":true");
    if (look->is_unlit != 0) {
        buffer_append_text(out, ",\"extensions\":{\"KHR_materials_unlit\":{}}");
        TRY(document_use(self, "KHR_materials_unlit", false));
    }
    buffer_append_char(out, '}');
    return document_check(self, 0);
}

static scened_status write_materials(exporter *self) {
    shape_use *uses = self->shapes.items;
    qsort(uses, self->shapes.count, sizeof *uses, compare_looks);
    uint32_t texture = GLTF_NONE, material = GLTF_NONE;
    for (size_t i = 0; i < self->shapes.count; i++) {
        if (uses[i].image && (i == 0 || compare_images(&uses[i - 1], &uses[i]) != 0)) {
            texture = GLTF_NONE;
            TRY(write_texture(self, &uses[i], &texture));
        }
        if (i == 0 || compare_looks(&uses[i - 1], &uses[i]) != 0)
            TRY(write_material(self, &uses[i].look, texture, &material));
        uses[i].material = material;
    }
    return SCENED_OK;
}

/// `width` is 1 for indices, and otherwise the floats of a vertex.
static scened_status write_accessor(exporter *self, const void *data, size_t count, size_t width,
                                    bool has_range) {
    static const char *const types[] = {[1] = "SCALAR", [2] = "VEC2", [3] = "VEC3"};
    size_t size = width == 1 ? sizeof(uint16_t) : width * sizeof(float);
    uint32_t view, accessor;
    TRY(document_add_view(self, data, &(gltf_run){.count = count, .size = size, .stride = size},
                          width == 1 ? VIEW_INDICES : VIEW_VERTICES, &view));
    buffer *out = document_open(self, GLTF_ACCESSORS, &accessor);
    put_index(out, "bufferView", view);
    put_index(out, "componentType", width == 1 ? GLTF_UINT16 : GLTF_FLOAT);
    put_index(out, "count", (uint32_t)count);
    put_text(out, "type", types[width]);
    if (has_range)
        put_range(out, data, count, width);
    buffer_append_char(out, '}');
    return SCENED_OK;
}

/// Writes four accessors in a row: positions, normals, texture coordinates and indices.
static scened_status write_geometry(exporter *self, const shape_form *form) {
    shape_mesh mesh;
    shape_build(form, &mesh);
    TRY(write_accessor(self, mesh.positions, mesh.vertex_count, 3, true));
    TRY(write_accessor(self, mesh.normals, mesh.vertex_count, 3, false));
    TRY(write_accessor(self, mesh.uvs, mesh.vertex_count, 2, false));
    return write_accessor(self, mesh.indices, mesh.index_count, 1, false);
}

static void write_mesh(exporter *self, const shape_use *use, uint32_t positions, uint32_t *mesh) {
    buffer *out = document_open(self, GLTF_MESHES, mesh);
    put_text(out, "name", shape_names[use->form.kind]);
    buffer_append_text(out, ",\"primitives\":[{\"attributes\":{");
    put_index(out, "POSITION", positions);
    put_index(out, "NORMAL", positions + 1);
    put_index(out, "TEXCOORD_0", positions + 2);
    buffer_append_char(out, '}');
    put_index(out, "indices", positions + 3);
    put_index(out, "material", use->material);
    buffer_append_text(out, "}]}");
}

scened_status document_add_shapes(exporter *self) {
    shape_use *uses = self->shapes.items;
    if (!uses)
        return SCENED_OK;
    TRY(write_materials(self));
    qsort(uses, self->shapes.count, sizeof *uses, compare_meshes);
    uint32_t positions = 0, mesh = 0;
    for (size_t i = 0; i < self->shapes.count; i++) {
        if (i == 0 || compare_forms(&uses[i - 1], &uses[i]) != 0) {
            positions = self->output.counts[GLTF_ACCESSORS];
            TRY(write_geometry(self, &uses[i].form));
        }
        if (i == 0 || compare_meshes(&uses[i - 1], &uses[i]) != 0)
            write_mesh(self, &uses[i], positions, &mesh);
        *uses[i].mesh = mesh;
    }
    return SCENED_OK;
}

// ---- The whole ---------------------------------------------------------------------------------

static void write_section(const document *self, gltf_section section, buffer *out) {
    size_t start = put_list(out, gltf_section_names[section]);
    buffer_append(out, self->sections[section].data, self->sections[section].size);
    put_end(out, start, ']');
}

static void write_root_extensions(const document *self, buffer *out) {
    size_t start = put_object(out, "extensions"), lights = put_object(out, "KHR_lights_punctual");
    write_section(self, GLTF_LIGHTS, out);
    put_end(out, lights, '}');
    if (text_list_find(&self->extensions, "KHR_materials_variants") < self->extensions.count) {
        put_object(out, "KHR_materials_variants");
        put_list(out, "variants");
        for (const char *name = NULL; (name = text_list_next(&self->variants, name));) {
            json_write_separator(out);
            buffer_append_char(out, '{');
            put_text(out, "name", name);
            buffer_append_char(out, '}');
        }
        buffer_append_text(out, "]}");
    }
    put_end(out, start, '}');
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

scened_status document_write(const exporter *self, buffer *out) {
    const document *own = &self->output;
    TRY(document_check(self, 0));
    buffer_append_text(out, "{\"asset\":{\"version\":\"2.0\",\"generator\":\"scened " SCENED_VERSION
                            "\"},\"scene\":0");
    text_list_write(&own->extensions, "extensionsUsed", out);
    text_list_write(&own->required_extensions, "extensionsRequired", out);
    for (gltf_section section = 0; section < GLTF_LIGHTS; section++)
        write_section(own, section, out);
    write_root_extensions(own, out);
    if (own->binary.size > 0)
        write_buffer(&own->binary, out);
    buffer_append_char(out, '}');
    return SCENED_OK;
}

void document_free(exporter *self) {
    document *own = &self->output;
    for (gltf_section section = 0; section < GLTF_SECTIONS; section++)
        buffer_free(&own->sections[section]);
    buffer_free(&own->binary);
    buffer_free(&own->extensions.lines);
    buffer_free(&own->required_extensions.lines);
    buffer_free(&own->variants.lines);
    for (size_t i = 0; i < self->shapes.count; i++)
        free(self->shapes.items[i].image);
    free(self->shapes.items);
}
