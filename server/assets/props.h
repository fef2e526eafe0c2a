// The props that tie a node to glTF: where it came from, its extras, its color and its optics.
#ifndef SERVER_ASSETS_PROPS_H
#define SERVER_ASSETS_PROPS_H

#include "protocol/json_write.h"
#include "server/assets/gltf.h"
#include "server/scene/scene.h"

// ---- Where a node came from --------------------------------------------------------------------

/// A prop that is an index, such as "gltfNode", or GLTF_NONE.
uint32_t origin_index(scened_scene *scene, scened_id node, const char *key);

/// The prop "asset" as JSON, or NULL unless it is a string.
const char *origin_asset(scened_scene *scene, scened_id node);

/// What is kept of that file, or NULL.
blob *origin_content(scened_scene *scene, scened_id node);

#define LOST_CONTENT "the file that it was loaded from is missing or has changed"

/// Whether it was loaded from content that this server lacks, so that its file must not stand in.
bool origin_is_lost(scened_scene *scene, scened_id node);

bool origin_is_mesh(scened_scene *scene, scened_id node);

/// Which mesh of its asset a node names, or GLTF_NONE. For a node of type "mesh", the default is 0.
uint32_t origin_mesh(scened_scene *scene, scened_id node);

/// Whether the node holds a glTF file's scene, as the one that `load` returns does.
bool origin_holds_file(scened_scene *scene, scened_id node);

/// A prop that `reimport` gives a node that is needed in other contents of its file than its own.
/// It has the node's number in each, by hash.
#define GLTF_ALIASES "gltfNodeIn"

/// Which node of `content` this one is, or GLTF_NONE. If either has no content, that is simply its
/// prop "gltfNode".
uint32_t origin_number(scened_scene *scene, scened_id node, const blob *content);

/// The node that says which file this one is from: itself or a relative. SCENED_NO_NODE if it is
/// from none.
scened_id origin_find_file(scened_scene *scene, scened_id node);

/// Finds the nodes that stand for a skin's joints, as renderers do: the nearest relatives of `mesh`
/// that have those "gltfNode" numbers. One that is missing is SCENED_NO_NODE. False if memory ran
/// out.
bool origin_find_joints(scened_scene *scene, scened_id mesh, const uint32_t *joints, size_t count,
                        scened_id *found);

// ---- The file that a node wants kept -----------------------------------------------------------

typedef struct file_wish {
    const char *json; ///< The prop that names it, or NULL if the node wants none.
    bool is_image;
} file_wish;

/// The model in "asset", or else the image in "image", unless `content` is of that file already.
file_wish file_wish_of(const part *props, const part *content);

/// Reads and keeps that file. Set `blobs` in `from`, which is then as after source_read().
scened_status file_wish_read(file_wish wish, source *from, scened_error *error);

/// Whether a node should take `holders`, the content of the node above it that holds a file.
bool file_is_inherited(const part *props, const part *content, const part *holders);

// ---- Extras ------------------------------------------------------------------------------------
// A node's extras become its props. Those that scened would read as its own go into the prop
// "nodeExtras" instead, and an export puts them back. In the other direction, a prop that a load
// would set aside in that way is exported under GLTF_OWN_EXTRAS.

/// The key in a node's `extras` under which an export keeps what glTF has no place for: "type",
/// "props", in "mesh" the props that its mesh was made from, and in "content" that file's hash.
#define GLTF_OWN_EXTRAS "scened"

/// What a glTF node is loaded as, which decides the props that mean something on it.
typedef enum gltf_role {
    ROLE_EMPTY,
    ROLE_SCENE, ///< The node that holds a file's scene.
    ROLE_MODEL, ///< A mesh from a file.
    ROLE_SHAPE, ///< A mesh without a file.
    ROLE_CAMERA,
    ROLE_LIGHT,
} gltf_role;

/// The props that an export makes each of these from. Each list ends with NULL.
extern const char *const gltf_camera_props[], *const gltf_light_props[], *const gltf_shape_props[];

/// `keys` ends with NULL, or is NULL.
static inline bool gltf_is_listed(const char *const *keys, const char *key) {
    return keys && choice_index(keys, key) >= 0;
}

/// Whether scened would take this member of a node's extras for one of its own props.
bool gltf_is_own_prop(gltf_role role, const cJSON *member);

/// The member GLTF_OWN_EXTRAS of `extras`, if it has the form that an export gives it, or NULL.
const cJSON *gltf_own_extras(const cJSON *extras);

// ---- Colors, cameras and lights ----------------------------------------------------------------

/// Reads a number, and CSS's names, "#rrggbb", "#rgb", "rgb(...)" and "hsl(...)" as sRGB, and
/// [r,g,b] as linear. Gives linear channels from 0 to 1, or false and leaves them as they were.
bool color_read(const cJSON *value, double linear[3]);

/// Appends members to an open object, as the next two do. `section` is that of the cameras or of
/// the lights.
scened_status gltf_optics_to_props(gltf *file, gltf_section section, uint32_t index, buffer *props);

// A prop that glTF would not allow gives way to its default. These give the key of one that did, or
// else NULL. `is_loaded` is for a camera that came from glTF, which is infinite unless it has
// "far".
const char *gltf_camera_from_props(const cJSON *props, bool is_loaded, buffer *camera);
const char *gltf_light_from_props(const cJSON *props, buffer *light);

/// Whether glTF has this kind of light, as gltf_light_from_props() needs.
bool gltf_has_light_for(const cJSON *props);

// ---- Writing members of an open object ---------------------------------------------------------

/// Opens an object, and gives where it began.
static inline size_t put_object(buffer *out, const char *key) {
    size_t start = out->size;
    json_write_member(out, key);
    buffer_append_char(out, '{');
    return start;
}

static inline size_t put_list(buffer *out, const char *key) {
    size_t start = out->size;
    json_write_key(out, key);
    buffer_append_char(out, '[');
    return start;
}

/// Closes such an object or list with `bracket`, or takes it back if it is empty, as glTF wants.
static inline void put_end(buffer *out, size_t start, char bracket) {
    if (out->size && out->data[out->size - 1] == (bracket == '}' ? '{' : '['))
        out->size = start;
    else
        buffer_append_char(out, bracket);
}

static inline void put_text(buffer *out, const char *key, const char *text) {
    json_write_key(out, key);
    json_write_string(out, text);
}

static inline void put_numbers(buffer *out, const char *key, const double *values, size_t count) {
    json_write_key(out, key);
    json_write_doubles(out, values, count);
}

// These write nothing for what is absent: NAN, GLTF_NONE or NULL.

static inline void put_number(buffer *out, const char *key, double value) {
    if (isfinite(value)) {
        json_write_key(out, key);
        json_write_double(out, value);
    }
}

static inline void put_index(buffer *out, const char *key, uint32_t index) {
    if (index != GLTF_NONE) {
        json_write_member(out, key);
        json_write_int(out, index);
    }
}

static inline void put_value(buffer *out, const char *key, const cJSON *value) {
    if (value) {
        json_write_member(out, key);
        json_write_value(out, value);
    }
}

/// Copies a member of `object`, unless that is null.
static inline void put_field(buffer *out, const cJSON *object, const char *key) {
    put_value(out, key, gltf_field(object, key));
}

#endif
