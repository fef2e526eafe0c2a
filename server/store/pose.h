// A local transform as bytes. docs/formats.md has the layout.
#ifndef SERVER_STORE_POSE_H
#define SERVER_STORE_POSE_H

#include "server/scene/restore.h"

/// Appends a node's pose, which is at least one byte.
void pose_write(buffer *out, const node_storage *nodes, slot node);

/// The size of the pose that starts with this byte.
size_t pose_size(const char *pose);

/// False if these bytes are not exactly one pose that a scene could have held.
bool pose_read(const char *bytes, size_t size, node_pose *pose);

#endif
