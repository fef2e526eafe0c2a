// A glTF document as it is put together: each section as JSON text, and one buffer.
#ifndef SERVER_ASSETS_GLTF_OUTPUT_H
#define SERVER_ASSETS_GLTF_OUTPUT_H

#include "protocol/json_write.h"
#include "server/assets/gltf_data.h"

typedef enum view_use {
    VIEW_OTHER,
    VIEW_VERTICES = 34962,
    VIEW_INDICES = 34963,
} view_use;

typedef struct used_extension {
    char *name;
    bool is_required;
} used_extension;

/// Set `max_size` and `warnings`, and zero the rest.
typedef struct gltf_output {
    size_t max_size;
    warning_list *warnings; ///< For all that is left out.
    buffer sections[GLTF_SECTIONS];
    uint32_t counts[GLTF_SECTIONS];
    buffer binary;
    ARRAY(used_extension) extensions;
    ARRAY(char *) variants; ///< The names of KHR_materials_variants.
} gltf_output;

void gltf_output_free(gltf_output *self);

/// Opens the next object of a section, and gives the text to write its keys to. Close it before the
/// next one of that section.
buffer *gltf_output_open(gltf_output *self, gltf_section section, uint32_t *index);

/// Refuses if memory has run out, or if `extra` more bytes of data would make it too large.
scened_status gltf_output_check(const gltf_output *self, size_t extra, scened_error *error);

/// Copies the elements of a run into a view of their own. `bytes` is the view that the run is in.
scened_status gltf_output_add_view(gltf_output *self, const char *bytes, const gltf_run *run,
                                   view_use use, uint32_t *view, scened_error *error);

/// The media type of a picture by its first bytes, or NULL.
const char *gltf_image_type(byte_span bytes);

/// `bytes` is of a known type, and `original`, which has its name and its extras, may be NULL.
scened_status gltf_output_add_image(gltf_output *self, byte_span bytes, const cJSON *original,
                                    uint32_t *image, scened_error *error);

scened_status gltf_output_use(gltf_output *self, const char *extension, bool is_required,
                              scened_error *error);

/// Gives the index of the material variant called `name`. Files that have the same name share it.
scened_status gltf_output_add_variant(gltf_output *self, const char *name, uint32_t *variant,
                                      scened_error *error);

/// How far the document has come.
typedef struct gltf_output_mark {
    size_t sizes[GLTF_SECTIONS], binary_size, extension_count;
    uint32_t counts[GLTF_SECTIONS];
} gltf_output_mark;

gltf_output_mark gltf_output_get_mark(const gltf_output *self);

/// Takes back the items and the extensions that were added since a mark.
void gltf_output_rewind(gltf_output *self, const gltf_output_mark *mark);

/// Appends the whole document.
scened_status gltf_output_write(const gltf_output *self, buffer *out, scened_error *error);

/// Writes the "min" and "max" of an accessor of `count` finite elements, at least one, of up to
/// three numbers each.
void gltf_write_range(buffer *out, const float *values, size_t count, size_t width);

/// Writes a member of `object` as it is, if it has that. `object` may be NULL.
static inline void gltf_write_field(buffer *out, const cJSON *object, const char *key) {
    if (!gltf_field(object, key))
        return;
    json_write_key(out, key);
    json_write_value(out, gltf_field(object, key));
}

/// Writes nothing for GLTF_NONE.
static inline void gltf_write_index(buffer *out, const char *key, uint32_t index) {
    if (index == GLTF_NONE)
        return;
    json_write_member(out, key);
    json_write_int(out, index);
}

#endif
