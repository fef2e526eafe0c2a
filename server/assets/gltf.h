// A glTF 2.0 file whose indices and byte ranges have been checked.
//
// As in other loaders, a broken item spoils only what needs it. Opening a file records the fault
// and warns of it, and following an index to that item then fails with that fault.
//
// A message says where in the file the fault is, as in `nodes[3]: "mesh" is 9, but ...`. The caller
// adds the name of the file.
#ifndef SERVER_ASSETS_GLTF_H
#define SERVER_ASSETS_GLTF_H

#include "protocol/support/math3d.h"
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

/// What a channel of a clip may move, and how it may go from key to key. Each ends with NULL.
extern const char *const gltf_channel_paths[], *const gltf_interpolations[];

/// A list of objects that can be indexed at once, as cJSON's cannot.
typedef struct gltf_list {
    const cJSON **items;
    uint32_t count;
} gltf_list;

typedef struct gltf {
    const source *from;
    scened_error *error; ///< Where every call that is given the file leaves the cause of a failure.
    gltf_list lists[GLTF_SECTIONS];
    ARRAY(scened_error) faults;
    uint32_t *fault_of[GLTF_SECTIONS]; ///< For each item, 0 or its place in `faults` from 1.
    uint32_t last_met;                 ///< The same, of the last that an index led to.
    size_t instances_read;
    gltf_list samplers; ///< Of the clip that was opened last.

    struct gltf_buffer *buffers;
    struct gltf_view *views;
    struct gltf_accessor *accessors;
    size_t bytes_read, bytes_decoded;
} gltf;

/// `from` and `error` must outlive it. End with gltf_close(), whatever the result.
scened_status gltf_open(gltf *self, const source *from, scened_error *error);
void gltf_close(gltf *self);

static inline const cJSON *gltf_item(const gltf *self, gltf_section section, uint32_t index) {
    assert(index < self->lists[section].count);
    return self->lists[section].items[index];
}

static inline const cJSON *gltf_extension(const cJSON *object, const char *name) {
    return json_get(json_get(object, "extensions"), name);
}

/// The name of an item, or "".
static inline const char *gltf_name(const cJSON *item) {
    const char *name = cJSON_GetStringValue(json_get(item, "name"));
    return name ? name : "";
}

/// Whether "extensionsRequired" names it.
bool gltf_requires(const gltf *self, const char *extension);

/// Gives the fault of an item, if it has one.
scened_status gltf_check_item(gltf *self, gltf_section section, uint32_t index);

/// If a failure came from a broken item, leaves only that item's own message. Gives its code.
scened_status gltf_root_cause(const gltf *self);

/// Warns of something that was forgiven in an item.
void gltf_warn(const gltf *self, gltf_section section, size_t index, const char *format, ...)
    __attribute__((format(printf, 4, 5)));

/// Passes on a result, and says which item a failure belongs to.
static inline scened_status gltf_within(const gltf *self, const char *list, size_t index,
                                        scened_status status) {
    if (status != SCENED_OK)
        error_add_context(self->error, "%s[%zu]", list, index);
    return status;
}

#define GLTF_FAIL(file, ...) FAIL((file)->error, SCENED_INVALID_ARGUMENT, __VA_ARGS__)

// ---- Fields ------------------------------------------------------------------------------------
// `object` may be NULL. A field that is absent or null leaves the result as it was, except that an
// index becomes GLTF_NONE.

/// The field, or NULL if it is absent or null.
const cJSON *gltf_field(const cJSON *object, const char *key);

scened_status gltf_require(const gltf *self, const cJSON *object, const char *key);
scened_status gltf_read_text(const gltf *self, const cJSON *object, const char *key,
                             const char **text);
scened_status gltf_read_size(const gltf *self, const cJSON *object, const char *key, size_t *size);
scened_status gltf_read_number(const gltf *self, const cJSON *object, const char *key,
                               double *number);

/// Takes the first `count` of a longer list, 0 for a null, and nothing from an empty list, each
/// with a warning.
scened_status gltf_read_numbers(const gltf *self, gltf_section section, uint32_t index,
                                const char *key, double *numbers, int count);

/// Gives the first item of a list, or NULL.
scened_status gltf_read_first(const gltf *self, const cJSON *object, const char *key,
                              const cJSON **first);

/// Indexes the `samplers` of a clip, which need not be objects, and gives its first channel.
scened_status gltf_open_clip(gltf *self, const cJSON *animation, const cJSON **channel);

/// Fails if the item is broken.
scened_status gltf_read_index(gltf *self, const cJSON *object, const char *key,
                              gltf_section section, uint32_t *index);

/// The same for a value that is at hand, such as an item of the list `key`.
scened_status gltf_check_index(gltf *self, const cJSON *value, const char *key,
                               gltf_section section, uint32_t *index);

/// A value as an index, or GLTF_NONE. JavaScript also indexes with "3", so that counts too.
uint32_t gltf_index_in(const cJSON *value);

// ---- Binary data -------------------------------------------------------------------------------
// Opening checks every range, but a buffer is read only when its bytes are first asked for.

typedef enum gltf_component {
    GLTF_INT8 = 5120,
    GLTF_UINT8 = 5121,
    GLTF_INT16 = 5122,
    GLTF_UINT16 = 5123,
    GLTF_UINT32 = 5125,
    GLTF_FLOAT = 5126,
} gltf_component;

/// Elements at even steps in a view.
typedef struct gltf_run {
    uint32_t view; ///< Or GLTF_NONE.
    size_t offset, count, size, stride;
} gltf_run;

typedef struct gltf_accessor {
    uint32_t index;
    gltf_component component;
    size_t width; ///< The components in an element.
    bool is_normalized;
    gltf_run elements;                      ///< Zeros if there is no view.
    gltf_run sparse_indices, sparse_values; ///< Their count is 0 unless it is sparse.

    // Once it is decoded.
    float *floats;  ///< Whoever takes them sets this to NULL.
    bool is_finite; ///< All of them are.
    float largest;
} gltf_accessor;

/// Gives NULL if the field is absent.
scened_status gltf_read_accessor(gltf *self, const cJSON *object, const char *key,
                                 gltf_accessor **found);

/// The bytes last until the file is closed.
scened_status gltf_read_view(gltf *self, uint32_t view, byte_span *bytes);

/// Fills in the `floats` of an accessor.
scened_status gltf_decode(gltf *self, gltf_accessor *own);

/// The arrays of a primitive that give it its form.
typedef enum gltf_array {
    GLTF_INDICES,
    GLTF_POSITIONS,
    GLTF_JOINTS,
    GLTF_WEIGHTS,
    GLTF_ARRAYS,
} gltf_array;

/// Decodes an array of a primitive, from its accessor or from Draco. Gives NULL if it has none.
scened_status gltf_decode_array(gltf *self, const cJSON *primitive, gltf_array kind,
                                const gltf_accessor **decoded);

typedef scened_status gltf_primitive_step(gltf *file, uint32_t mesh, const cJSON *primitive,
                                          void *context);

/// Stops at the first failure, and says which primitive that was.
scened_status gltf_each_primitive(gltf *self, uint32_t mesh, gltf_primitive_step *step,
                                  void *context);

/// Fails unless all the bytes of a mesh can be unpacked.
scened_status gltf_check_packing(gltf *self, uint32_t mesh);

/// What a stored component stands for, which differs if the accessor is normalised.
double gltf_component_value(const gltf_accessor *accessor, double stored);

// ---- Nodes -------------------------------------------------------------------------------------

/// A node's own transform. If the file gives a matrix, the other three are made from that.
typedef struct gltf_pose {
    scened_vec3 position, scale;
    scened_quat rotation;
    bool has_matrix;
    scened_mat4 matrix;
} gltf_pose;

scened_status gltf_read_pose(gltf *self, uint32_t node, gltf_pose *pose);

#endif
