// Draco's mesh decoder, behind a C interface.
#ifndef SERVER_ASSETS_DRACO_DECODER_H
#define SERVER_ASSETS_DRACO_DECODER_H

#include <scened/types.h>

#ifdef __cplusplus
extern "C" {
#endif

/// Only bodies need the triangles, so a build without physics has no decoder.
extern const bool draco_is_built_in;

/// Numbers that are wanted from a mesh: its indices if `width` is 1, and otherwise the attribute
/// with this `id`, as it is stored.
typedef struct draco_array {
    const char *name; ///< NULL if it is not wanted after all.
    uint32_t id;
    size_t width;
    size_t count;  ///< Of the elements that were found.
    float *values; ///< They are the caller's, whatever the result.
} draco_array;

/// `allocate` gives NULL only with a cause in `error`.
scened_status draco_decode(const char *bytes, size_t size, draco_array *arrays, size_t count,
                           void *(*allocate)(void *owner, size_t size), void *owner,
                           scened_error *error);

#ifdef __cplusplus
}
#endif

#endif
