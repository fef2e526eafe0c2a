// The list of a parent's children, and the numbers that renderers sort them by.
#ifndef SERVER_SCENE_SIBLINGS_H
#define SERVER_SCENE_SIBLINGS_H

#include "server/scene/storage.h"

#define ORDER_LIMIT ((int64_t)1 << 49) // Well within what JSON readers hold exactly.

/// Links `node` under `parent`, after the child `after`, or first if that is NO_SLOT. It keeps its
/// order if that fits there. Cannot fail.
void siblings_link(node_storage *nodes, slot node, slot parent, slot after);

/// Takes `node` out of its parent's list. It still names that parent.
void siblings_unlink(node_storage *nodes, slot node);

#endif
