// The animations of a glTF file, ready to be sampled as three.js would.
#ifndef SERVER_ASSETS_CLIPS_H
#define SERVER_ASSETS_CLIPS_H

#include "protocol/support/id_map.h"
#include "server/assets/file_cache.h"

/// In the order of gltf_channel_paths, whose last moves no node.
typedef enum track_path {
    TRACK_TRANSLATION,
    TRACK_ROTATION,
    TRACK_SCALE,
    TRACK_PATHS,
} track_path;

/// In the order of gltf_interpolations.
typedef enum interpolation {
    INTERPOLATION_LINEAR,
    INTERPOLATION_STEP,
    INTERPOLATION_CUBIC, ///< Each key has a tangent in, a value and a tangent out.
} interpolation;

/// A node that some clip moves.
typedef struct clip_target {
    const char *name;
    uint32_t node;               ///< Its index in the file.
    uint32_t first_clip;         ///< The first that moves it.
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

/// It does not need the file once it has been read.
typedef struct clip_set {
    ARRAY(clip) clips;
    ARRAY(clip_target) targets;
    id_map target_numbers; ///< For each glTF node that has one, its place among those from 1.
    ARRAY(void *) blocks;  ///< Behind the names and the keys.
} clip_set;

/// Makes a clip_set.
extern const file_reader clip_reader;

/// The file must be ready.
static inline const clip_set *clips_of(const cached_file *file) {
    return (const void *)file->contents;
}

/// Gives three numbers, or the four of a rotation, which may not be of unit length.
void track_sample(const track *self, double time, double value[4]);

#endif
