// The convex hull of meshes.
#ifndef SERVER_PHYSICS_HULL_H
#define SERVER_PHYSICS_HULL_H

#include "collision/shape.h"

/// The shape's origin is its centre of mass, which is at `centre` among the pieces. Gives NULL if
/// memory ran out, or if the pieces enclose no volume, which sets `is_flat`.
shape *hull_create(const mesh_piece *pieces, size_t count, scened_vec3 *centre, bool *is_flat);

#endif
