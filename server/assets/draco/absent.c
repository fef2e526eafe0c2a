// Stands in for the decoder in a build without it.
#include "server/assets/draco/decoder.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

const bool draco_is_built_in = false;

scened_status draco_decode(const char *bytes, size_t size, draco_array *arrays, size_t count,
                           void *(*allocate)(void *owner, size_t size), void *owner,
                           scened_error *error) {
    return scened_fail(error, SCENED_NOT_FOUND, "reading Draco takes -DSCENED_PHYSICS=ON");
}
