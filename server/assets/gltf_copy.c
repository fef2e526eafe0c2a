#include "server/assets/gltf_copy.h"

#include "server/assets/gltf_extras.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct copy_record {
    bool is_done;
    uint32_t copy; ///< GLTF_NONE for a picture that cannot be read, and for its textures.
} copy_record;

void gltf_copier_free(gltf_copier *self) {
    for (gltf_section section = 0; section < GLTF_SECTIONS; section++)
        free(self->records[section]);
    free(self->recent.items);
    free(self->variants.items);
}

static void warn_left_out(gltf_copier *self, const char *what) {
    warnings_add(self->output->warnings, "\"%.200s\": %s was left out: %s", self->file->from->name,
                 what, self->error->message);
}

static void warn_item_left_out(gltf_copier *self, gltf_section section, uint32_t index) {
    char what[64];
    (void)snprintf(what, sizeof what, "%s[%" PRIu32 "]", gltf_section_names[section], index);
    warn_left_out(self, what);
}

static void drop_extension(gltf_copier *self, const char *name) {
    warnings_add(self->output->warnings, "\"%.200s\": the extension %.100s was left out",
                 self->file->from->name, name);
}

void gltf_copier_drop_extensions(gltf_copier *self, const cJSON *object, const char *const *kept) {
    const cJSON *extensions = json_get(object, "extensions");
    for (const cJSON *each = extensions ? extensions->child : NULL; each; each = each->next)
        if (each->string && !gltf_is_listed(kept, each->string))
            drop_extension(self, each->string);
}

void gltf_copier_begin(gltf_copier *self) {
    self->recent.count = 0;
    self->mark = gltf_output_get_mark(self->output);
}

bool gltf_copier_end(gltf_copier *self, scened_status status, gltf_section section,
                     uint32_t index) {
    if (status == SCENED_OK)
        return true;
    gltf_output_rewind(self->output, &self->mark);
    while (self->recent.count > 0)
        self->recent.items[--self->recent.count]->is_done = false;
    warn_item_left_out(self, section, index);
    return false;
}

static bool is_key(const cJSON *member, const char *key) {
    return member->string && strcmp(member->string, key) == 0;
}

static bool begins_with(const char *text, const char *beginning) {
    return strncmp(text, beginning, strlen(beginning)) == 0;
}

static scened_status find_record(gltf_copier *self, gltf_section section, uint32_t index,
                                 copy_record **record) {
    if (!self->records[section] &&
        !(self->records[section] = calloc(self->file->lists[section].count, sizeof **record)))
        return FAIL_MEMORY(self->error);
    *record = &self->records[section][index];
    return (*record)->is_done || ARRAY_PUSH(self->recent, *record) ? SCENED_OK
                                                                   : FAIL_MEMORY(self->error);
}

// ---- Data --------------------------------------------------------------------------------------

static scened_status copy_run(gltf_copier *self, const gltf_run *run, view_use use, buffer *out) {
    byte_span bytes;
    uint32_t view;
    TRY(gltf_read_view(self->file, run->view, &bytes, self->error));
    TRY(gltf_output_add_view(self->output, bytes.data, run, use, &view, self->error));
    gltf_write_index(out, "bufferView", view);
    return SCENED_OK;
}

static scened_status copy_sparse(gltf_copier *self, const gltf_accessor *own, buffer *out) {
    size_t index_size = own->sparse_indices.size;
    buffer_append_text(out, ",\"sparse\":{\"count\":");
    json_write_int(out, (int64_t)own->sparse_indices.count);
    buffer_append_text(out, ",\"indices\":{\"componentType\":");
    json_write_int(out, index_size == 1 ? GLTF_UINT8 : index_size == 2 ? GLTF_UINT16 : GLTF_UINT32);
    TRY(copy_run(self, &own->sparse_indices, VIEW_OTHER, out));
    buffer_append_text(out, "},\"values\":{");
    TRY(copy_run(self, &own->sparse_values, VIEW_OTHER, out));
    buffer_append_text(out, "}}");
    return SCENED_OK;
}

/// Each gets a view of its own, because a file's views may also hold meshes that are not in use.
static scened_status write_accessor(gltf_copier *self, uint32_t index, view_use use,
                                    bool needs_range, uint32_t *copy) {
    const cJSON *json = gltf_item(self->file, GLTF_ACCESSORS, index);
    const gltf_accessor *own = &self->file->accessors[index];
    bool lacks_range = needs_range && own->width <= 3 && !own->is_normalized &&
                       own->elements.count > 0 && !(json_get(json, "min") && json_get(json, "max"));
    if (lacks_range)
        TRY(gltf_decode(self->file, index, self->error));
    gltf_copier_drop_extensions(self, json, NULL);
    buffer *out = gltf_output_open(self->output, GLTF_ACCESSORS, copy);
    for (const cJSON *each = json->child; each; each = each->next) {
        if (is_key(each, "bufferView") || is_key(each, "byteOffset") || is_key(each, "sparse") ||
            is_key(each, "extensions") || cJSON_IsNull(each) ||
            (lacks_range && (is_key(each, "min") || is_key(each, "max"))))
            continue;
        json_write_member(out, each->string);
        json_write_value(out, each);
    }
    if (own->elements.view != GLTF_NONE)
        TRY(copy_run(self, &own->elements, use, out));
    if (own->sparse_indices.count > 0)
        TRY(copy_sparse(self, own, out));
    if (lacks_range && own->is_finite)
        gltf_write_range(out, own->floats, own->elements.count, own->width);
    buffer_append_char(out, '}');
    return SCENED_OK;
}

scened_status gltf_copy_accessor(gltf_copier *self, const cJSON *member, view_use use,
                                 buffer *out) {
    uint32_t index;
    copy_record *record;
    TRY(gltf_check_index(self->file, member, member->string, GLTF_ACCESSORS, &index, self->error));
    TRY(find_record(self, GLTF_ACCESSORS, index, &record));
    // glTF requires the range of positions and of times, but not every file has it.
    bool needs_range = is_key(member, "POSITION") || is_key(member, "input");
    if (!record->is_done)
        TRY(write_accessor(self, index, use, needs_range, &record->copy));
    record->is_done = true;
    gltf_write_index(out, member->string, record->copy);
    return SCENED_OK;
}

static scened_status write_view(gltf_copier *self, uint32_t index, uint32_t *copy) {
    byte_span bytes;
    TRY(gltf_read_view(self->file, index, &bytes, self->error));
    return gltf_output_add_view(self->output, bytes.data,
                                &(gltf_run){.count = 1, .size = bytes.size}, VIEW_OTHER, copy,
                                self->error);
}

static scened_status read_image(gltf_copier *self, const cJSON *json, buffer *storage,
                                byte_span *bytes) {
    const char *uri = NULL;
    uint32_t view;
    TRY(gltf_read_text(json, "uri", &uri, self->error));
    TRY(gltf_read_index(self->file, json, "bufferView", GLTF_VIEWS, &view, self->error));
    if (view != GLTF_NONE) {
        TRY(gltf_read_view(self->file, view, bytes, self->error));
    } else if (uri) {
        TRY(source_read_uri(self->file->from, uri, storage, &bytes->size, self->error));
        bytes->data = storage->data;
    }
    return gltf_image_type(*bytes) ? SCENED_OK
                                   : GLTF_FAIL(self->error, "it is no picture that glTF allows");
}

/// A level is still worth having without one of its pictures.
static scened_status write_image(gltf_copier *self, uint32_t index, uint32_t *copy) {
    const cJSON *json = gltf_item(self->file, GLTF_IMAGES, index);
    buffer storage = {0};
    byte_span bytes = {0};
    scened_status status = read_image(self, json, &storage, &bytes);
    if (status == SCENED_OK) {
        gltf_copier_drop_extensions(self, json, NULL);
        status = gltf_output_add_image(self->output, bytes, json, copy, self->error);
    } else if (status != SCENED_LIMIT) {
        warn_item_left_out(self, GLTF_IMAGES, index);
        status = SCENED_OK;
    }
    buffer_free(&storage);
    return status;
}

// ---- JSON --------------------------------------------------------------------------------------

/// A member of an item of `section` under the key `key` is an index into `target`.
static const struct {
    const char *key;
    gltf_section section, target;
} references[] = {
    {"material", GLTF_MESHES, GLTF_MATERIALS}, {"bufferView", GLTF_MESHES, GLTF_VIEWS},
    {"index", GLTF_MATERIALS, GLTF_TEXTURES},  {"source", GLTF_TEXTURES, GLTF_IMAGES},
    {"sampler", GLTF_TEXTURES, GLTF_SAMPLERS},
};

/// Any other extension might hold indices that are not known to be such.
static bool is_copied_extension(gltf_section section, const char *name) {
    if (section == GLTF_MESHES)
        return strcmp(name, "KHR_draco_mesh_compression") == 0 ||
               strcmp(name, "KHR_materials_variants") == 0;
    return begins_with(name, "KHR_materials_") || begins_with(name, "KHR_texture_") ||
           begins_with(name, "EXT_texture_");
}

/// Where in an item a value is.
typedef struct place {
    gltf_section section;
    bool is_in_extension;
    buffer *out;
    bool
        *is_whole; ///< Cleared if the nearest texture reference, or else the item, lacks a picture.
} place;

static scened_status copy_item(gltf_copier *self, gltf_section section, uint32_t index,
                               uint32_t *copy);
static scened_status copy_value(gltf_copier *self, const cJSON *value, place at);

/// Copies a primitive's attributes, or its list of morph targets.
static scened_status copy_attributes(gltf_copier *self, const cJSON *value, buffer *out) {
    bool is_object = cJSON_IsObject(value);
    buffer_append_char(out, is_object ? '{' : '[');
    for (const cJSON *each = value->child; each; each = each->next) {
        if (!is_object)
            json_write_separator(out);
        TRY(is_object ? gltf_copy_accessor(self, each, VIEW_VERTICES, out)
                      : copy_attributes(self, each, out));
    }
    buffer_append_char(out, is_object ? '}' : ']');
    return SCENED_OK;
}

static scened_status copy_extensions(gltf_copier *self, const cJSON *extensions, place at) {
    bool is_open = false;
    at.is_in_extension = true;
    for (const cJSON *each = extensions->child; each && each->string; each = each->next) {
        if (!is_copied_extension(at.section, each->string)) {
            drop_extension(self, each->string);
            continue;
        }
        if (!is_open) {
            json_write_key(at.out, "extensions");
            buffer_append_char(at.out, '{');
        }
        is_open = true;
        json_write_member(at.out, each->string);
        TRY(copy_value(self, each, at));
        TRY(gltf_output_use(self->output, each->string, gltf_requires(self->file, each->string),
                            self->error));
    }
    if (is_open)
        buffer_append_char(at.out, '}');
    return SCENED_OK;
}

static scened_status copy_reference(gltf_copier *self, const cJSON *member, gltf_section target,
                                    place at) {
    uint32_t index, copy;
    scened_status status =
        gltf_check_index(self->file, member, member->string, target, &index, self->error);
    if (status != SCENED_OK && at.section != GLTF_MESHES) {
        warn_left_out(self, target == GLTF_SAMPLERS ? "a sampler" : "a texture");
        *at.is_whole &= target == GLTF_SAMPLERS;
        return SCENED_OK;
    }
    TRY(status);
    TRY(copy_item(self, target, index, &copy));
    gltf_write_index(at.out, member->string, copy);
    *at.is_whole &= copy != GLTF_NONE;
    return SCENED_OK;
}

/// All of a file's variants come along, in its order, when the first is needed.
static scened_status list_variants(gltf_copier *self) {
    const cJSON *each;
    TRY(gltf_read_first(gltf_extension(self->file->from->json, "KHR_materials_variants"),
                        "variants", &each, self->error));
    for (uint32_t copy; each; each = each->next) {
        const char *name = cJSON_GetStringValue(json_get(each, "name"));
        TRY(gltf_output_add_variant(self->output, name ? name : "", &copy, self->error));
        if (!ARRAY_PUSH(self->variants, copy))
            return FAIL_MEMORY(self->error);
    }
    return SCENED_OK;
}

/// Copies the list of the variants that a material is for.
static scened_status copy_variants(gltf_copier *self, const cJSON *list, buffer *out) {
    if (self->variants.count == 0)
        TRY(list_variants(self));
    buffer_append_char(out, '[');
    for (const cJSON *each = list->child; each; each = each->next) {
        if (gltf_index_in(each) >= self->variants.count) {
            warnings_add(self->output->warnings,
                         "\"%.200s\": a variant that the file does not list was left out",
                         self->file->from->name);
            continue;
        }
        json_write_separator(out);
        json_write_int(out, self->variants.items[gltf_index_in(each)]);
    }
    buffer_append_char(out, ']');
    return SCENED_OK;
}

static scened_status copy_member(gltf_copier *self, const cJSON *member, place at) {
    if (is_key(member, "extensions"))
        return copy_extensions(self, member, at);
    for (size_t i = 0; i < COUNT_OF(references); i++)
        if (references[i].section == at.section && is_key(member, references[i].key))
            return copy_reference(self, member, references[i].target, at);
    bool is_in_primitive = at.section == GLTF_MESHES && !at.is_in_extension;
    if (is_in_primitive && is_key(member, "indices"))
        return gltf_copy_accessor(self, member, VIEW_INDICES, at.out);

    size_t start = at.out->size;
    json_write_member(at.out, member->string);
    if (is_key(member, "extras")) {
        json_write_value(at.out, member);
        return SCENED_OK;
    }
    if (is_in_primitive && (is_key(member, "attributes") || is_key(member, "targets")))
        return copy_attributes(self, member, at.out);
    if (at.section == GLTF_MESHES && at.is_in_extension && is_key(member, "variants"))
        return copy_variants(self, member, at.out);
    bool is_whole = true;
    if (at.section == GLTF_MATERIALS && json_get(member, "index"))
        at.is_whole = &is_whole;
    TRY(copy_value(self, member, at));
    if (!is_whole)
        at.out->size = start;
    return SCENED_OK;
}

static scened_status copy_members(gltf_copier *self, const cJSON *object, place at) {
    for (const cJSON *each = object->child; each; each = each->next)
        if (!cJSON_IsNull(each))
            TRY(copy_member(self, each, at));
    buffer_append_char(at.out, '}');
    return SCENED_OK;
}

static scened_status copy_value(gltf_copier *self, const cJSON *value, place at) {
    if (cJSON_IsObject(value)) {
        buffer_append_char(at.out, '{');
        return copy_members(self, value, at);
    }
    if (!cJSON_IsArray(value)) {
        json_write_value(at.out, value);
        return SCENED_OK;
    }
    buffer_append_char(at.out, '[');
    for (const cJSON *each = value->child; each; each = each->next) {
        json_write_separator(at.out);
        TRY(copy_value(self, each, at));
    }
    buffer_append_char(at.out, ']');
    return SCENED_OK;
}

/// No item refers to another of its own section, so it is the only one open there.
static scened_status write_item(gltf_copier *self, gltf_section section, uint32_t index,
                                uint32_t *copy) {
    if (section == GLTF_IMAGES)
        return write_image(self, index, copy);
    if (section == GLTF_VIEWS)
        return write_view(self, index, copy);
    size_t start = self->output->sections[section].size;
    bool is_whole = true;
    place at = {section, false, gltf_output_open(self->output, section, copy), &is_whole};
    TRY(copy_members(self, gltf_item(self->file, section, index), at));
    if (!is_whole) {
        at.out->size = start;
        self->output->counts[section]--;
        *copy = GLTF_NONE;
    }
    return SCENED_OK;
}

static scened_status copy_item(gltf_copier *self, gltf_section section, uint32_t index,
                               uint32_t *copy) {
    copy_record *record;
    TRY(find_record(self, section, index, &record));
    if (!record->is_done) {
        *record = (copy_record){.is_done = true, .copy = GLTF_NONE};
        TRY(gltf_within(gltf_section_names[section], index,
                        write_item(self, section, index, &record->copy), self->error));
    }
    *copy = record->copy;
    return SCENED_OK;
}

static scened_status write_mesh(gltf_copier *self, uint32_t mesh, uint32_t *copy) {
    TRY(gltf_check_packing(self->file, mesh, self->error));
    if (gltf_requires(self->file, "KHR_mesh_quantization"))
        TRY(gltf_output_use(self->output, "KHR_mesh_quantization", true, self->error));
    return write_item(self, GLTF_MESHES, mesh, copy);
}

scened_status gltf_copy_mesh(gltf_copier *self, uint32_t mesh, uint32_t *copy) {
    copy_record *record;
    TRY(find_record(self, GLTF_MESHES, mesh, &record));
    if (!record->is_done) {
        gltf_copier_begin(self);
        scened_status status = write_mesh(self, mesh, &record->copy);
        if (status == SCENED_LIMIT)
            return status;
        if (!gltf_copier_end(self, status, GLTF_MESHES, mesh))
            record->copy = GLTF_NONE;
        record->is_done = true;
    }
    *copy = record->copy;
    return SCENED_OK;
}
