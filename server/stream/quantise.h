// Turns transforms into whole steps, a packed rotation and a scale, many at a time.
#ifndef SERVER_STREAM_QUANTISE_H
#define SERVER_STREAM_QUANTISE_H

#include "server/scene/storage.h"

enum {
    /// Enough to keep many loads in flight, and few enough to stay in the cache.
    QUANTISE_BATCH = 64,
};

/// Each array has a place for each transform. What its `head` does not call for is void.
typedef struct quantised {
    int64_t steps[3][QUANTISE_BATCH];
    uint32_t head[QUANTISE_BATCH]; ///< That of a record which gives the transform whole.
    uint32_t rotation[QUANTISE_BATCH];
    uint32_t scale[3][QUANTISE_BATCH]; ///< The bits of floats.
} quantised;

/// Takes 1 to QUANTISE_BATCH transforms, and may fill the rest of that list with copies. The same
/// transform always gives the same bits, wherever it stands.
void quantise(const world_transform *transforms[QUANTISE_BATCH], size_t count,
              double steps_per_unit, quantised *result);

#endif
