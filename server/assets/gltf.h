// A glTF 2.0 file whose indices and byte ranges have been checked.
//
// As in other loaders, a broken item spoils only what needs it. Opening a file records the fault
// and warns of it, and following an index to that item then fails with that fault.
//
// A message says where in the file the fault is, as in `nodes[3]: "mesh" is 9, but ...`. The caller
// adds the name of the file.
#ifndef SERVER_ASSETS_GLTF_H
#define SERVER_ASSETS_GLTF_H

#include "protocol/support/error.h"
#include "server/assets/source.h"

/// Stands for an index that is absent.
#define GLTF_NONE UINT32_MAX

typedef enum gltf_section {
    GLTF_SCENES,
    GLTF_NODES,
    GLTF_CAMERAS,
    GLTF_MESHES,
    GLTF_SKINS,
    GLTF_ANIMATIONS,
    GLTF_MATERIALS,
    GLTF_TEXTURES,
    GLTF_IMAGES,
    GLTF_SAMPLERS,
    GLTF_ACCESSORS,
    GLTF_VIEWS,
    GLTF_BUFFERS,
    GLTF_LIGHTS, ///< Those of KHR_lights_punctual.
    GLTF_SECTIONS,
} gltf_section;

extern const char *const gltf_section_names[GLTF_SECTIONS];

/// A list of objects that can be indexed at once, as cJSON's cannot.
typedef struct gltf_list {
    const cJSON **items;
    uint32_t count;
} gltf_list;

typedef struct gltf {
    const source *from;
    gltf_list lists[GLTF_SECTIONS];
    ARRAY(scened_error) faults;
    uint32_t *fault_of[GLTF_SECTIONS]; ///< For each item, 0 or its place in `faults` from 1.
    uint32_t last_met;                 ///< The same, of the last that an index led to.
    size_t instances_read;

    // See gltf_data.h.
    struct gltf_buffer *buffers;
    struct gltf_view *views;
    struct gltf_accessor *accessors;
    size_t bytes_read, bytes_decoded;
} gltf;

/// `from` must outlive it. End with gltf_close(), whatever the result.
scened_status gltf_open(gltf *self, const source *from, scened_error *error);
void gltf_close(gltf *self);

static inline const cJSON *gltf_item(const gltf *self, gltf_section section, uint32_t index) {
    return self->lists[section].items[index];
}

static inline const cJSON *gltf_extension(const cJSON *object, const char *name) {
    return json_get(json_get(object, "extensions"), name);
}

/// Whether "extensionsRequired" names it.
bool gltf_requires(const gltf *self, const char *extension);

/// Gives the fault of an item, if it has one.
scened_status gltf_check_item(gltf *self, gltf_section section, uint32_t index,
                              scened_error *error);

/// If a failure came from a broken item, leaves only that item's own message. Gives its code.
scened_status gltf_root_cause(const gltf *self, scened_error *error);

/// Warns of something that was forgiven in an item. `format` is a literal.
#define GLTF_WARN(file, section, index, format, ...)                                               \
    warnings_add((file)->from->warnings, "%s[%zu]: " format, gltf_section_names[section],          \
                 (size_t)(index), __VA_ARGS__)

/// Passes on a result, and says which item a failure belongs to.
static inline scened_status gltf_within(const char *list, size_t index, scened_status status,
                                        scened_error *error) {
    if (status != SCENED_OK)
        error_add_context(error, "%s[%zu]", list, index);
    return status;
}

#define GLTF_FAIL(error, ...) FAIL((error), SCENED_INVALID_ARGUMENT, __VA_ARGS__)

// ---- Fields ------------------------------------------------------------------------------------
// `object` may be NULL. A field that is absent or null leaves the result as it was, except that an
// index becomes GLTF_NONE.

/// The field, or NULL if it is absent or null.
const cJSON *gltf_field(const cJSON *object, const char *key);

scened_status gltf_require(const cJSON *object, const char *key, scened_error *error);
scened_status gltf_read_text(const cJSON *object, const char *key, const char **text,
                             scened_error *error);
scened_status gltf_read_size(const cJSON *object, const char *key, size_t *size,
                             scened_error *error);
scened_status gltf_read_number(const cJSON *object, const char *key, double *number,
                               scened_error *error);

/// Takes the first `count` of a longer list, 0 for a null, and nothing from an empty list. It sets
/// `is_odd` if it had to.
scened_status gltf_read_numbers(const cJSON *object, const char *key, double *numbers, int count,
                                bool *is_odd, scened_error *error);

/// Gives the first item of a list, or NULL.
scened_status gltf_read_first(const cJSON *object, const char *key, const cJSON **first,
                              scened_error *error);

/// Free the list's `items` whatever the result. They need not be objects.
scened_status gltf_read_list(const cJSON *object, const char *key, gltf_list *list,
                             scened_error *error);

/// Fails if the item is broken.
scened_status gltf_read_index(gltf *self, const cJSON *object, const char *key,
                              gltf_section section, uint32_t *index, scened_error *error);

/// The same for a value that is at hand, such as an item of the list `key`.
scened_status gltf_check_index(gltf *self, const cJSON *value, const char *key,
                               gltf_section section, uint32_t *index, scened_error *error);

/// A value as an index, or GLTF_NONE. JavaScript also indexes with "3", so that counts too.
uint32_t gltf_index_in(const cJSON *value);

#endif
