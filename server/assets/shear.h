// glTF has no shear, but any axes are a rotation, then a scale, then another rotation.
#ifndef SERVER_ASSETS_SHEAR_H
#define SERVER_ASSETS_SHEAR_H

#include "protocol/support/math3d.h"

/// Whether the axes are further from square than rounding to floats would leave them.
bool shear_is_present(const basis *axes);

/// Makes `axes` square, and gives the rotation to nest inside them so that the product is as
/// before.
scened_quat shear_split(basis *axes);

#endif
