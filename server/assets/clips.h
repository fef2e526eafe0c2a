// The animations of a glTF file, as far as they move nodes.
#ifndef SERVER_ASSETS_CLIPS_H
#define SERVER_ASSETS_CLIPS_H

#include "server/assets/gltf.h"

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

/// A node that some clip moves.
typedef struct clip_target {
    uint32_t gltf_node;
    const char *name;
    double rest[TRACK_PATHS][4]; ///< Its transform in the file.
} clip_target;

typedef struct track {
    uint32_t target; ///< An index into the set's targets.
    track_path path;
    interpolation between;
    size_t key_count; ///< At least 1.
    const float *times, *values;
} track;

typedef struct clip {
    const char *name;
    double duration;
    const char *fault; ///< Why its keys could not be decoded, or NULL. That does not stop a load.
    ARRAY(track) tracks;
} clip;

/// Starts as {0}. It does not need the file once it has been read.
typedef struct clip_set {
    ARRAY(clip) clips;
    ARRAY(clip_target) targets; ///< Sorted by `gltf_node`.
    ARRAY(void *) blocks;       ///< Behind the names and the keys.
    size_t size;                ///< About the bytes that it takes.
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

/// The target that is this glTF node, or NULL.
const clip_target *clip_set_find_target(const clip_set *self, uint32_t gltf_node);

/// Gives three numbers, or the four of a rotation, which may not be of unit length.
void track_sample(const track *self, double time, double value[4]);

#endif
