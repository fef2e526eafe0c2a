// Turns a transform's axes into a packed rotation and a scale, four at a time.
#ifndef SERVER_STREAM_QUANTISE_H
#define SERVER_STREAM_QUANTISE_H

#include "server/scene/storage.h"

enum {
    QUANTISE_LANES = 4,
};

/// Each member has a lane for each transform. Where `forms` has ROTATION_AXES, the rest is void.
typedef struct quantised_axes {
    uint32_t forms[QUANTISE_LANES]; ///< The rotation and scale bits of a head byte.
    uint32_t rotation[QUANTISE_LANES];
    uint32_t scale[3][QUANTISE_LANES]; ///< The bits of floats.
} quantised_axes;

/// The same axes always give the same bits, whichever lane they are in.
void quantise_axes(const world_transform *const transforms[QUANTISE_LANES], quantised_axes *result);

#endif
