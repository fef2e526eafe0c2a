// What shape.c needs of mesh.c.
#ifndef COLLISION_MESH_H
#define COLLISION_MESH_H

#include "collision/shape.h"

mesh_group *mesh_group_create(const mesh_piece *pieces, size_t count, scened_box *bounds);
void mesh_group_free(mesh_group *group);
void mesh_group_visit(const mesh_group *group, const box_path *path,
                      void (*visit)(void *context, const convex *part), void *context);

#endif
