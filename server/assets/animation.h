// The clips of a glTF file, as far as they move nodes, and the behavior `animation` that plays
// them.
#ifndef SERVER_ASSETS_ANIMATION_H
#define SERVER_ASSETS_ANIMATION_H

#include "server/assets/file_cache.h"

#include <scened/scene.h>

typedef enum track_path {
    TRACK_TRANSLATION,
    TRACK_ROTATION,
    TRACK_SCALE,
    TRACK_PATHS,
} track_path;

typedef enum interpolation {
    INTERPOLATION_LINEAR,
    INTERPOLATION_STEP,
    INTERPOLATION_CUBIC, ///< Each key has a tangent in, a value and a tangent out.
} interpolation;

/// Starts as {0}. It does not need the file once it has been read.
typedef struct clip_set {
    ARRAY(struct clip) clips;
    ARRAY(struct clip_target) targets; ///< Sorted by `gltf_node`.
    ARRAY(void *) blocks;              ///< Behind the names and the keys.
    size_t size;                       ///< About the bytes that it takes.
} clip_set;

/// Takes over all the floats that the file has decoded, so call it before other readers do that.
/// End with clip_set_free(), whatever the result.
scened_status clip_set_read(clip_set *self, gltf *file, scened_error *error);
void clip_set_free(clip_set *self);

/// TRACK_PATHS for a name such as "weights", which moves no node.
track_path track_path_named(const char *name);

/// A name that glTF does not have stands for linear.
interpolation interpolation_named(const char *name);
extern const char *const interpolation_names[];

/// Its contents are a clip_set.
extern const file_reader clip_reader;

scened_status animation_register(scened_scene *scene, file_cache *files);

#endif
