// Moves nodes back into depth-first order in memory, a slice each frame, after edits have scattered
// them. Propagation then reads its arrays front to back.
#ifndef SERVER_SCENE_COMPACT_H
#define SERVER_SCENE_COMPACT_H

#include "server/scene/storage.h"

typedef struct compactor {
    size_t scattered; ///< Nodes that edits have put out of order since the last sweep began.
    slot target;      ///< Where the next node goes, or NO_SLOT between sweeps.
    scened_id last;   ///< The node that was placed last.
    size_t holds;     ///< Grafts under way. They keep slots across frames, so nothing may move.
} compactor;

/// Slots change, so nothing may hold one: call it right after a change set.
void compact_slice(compactor *sweep, node_storage *nodes, size_t nodes_in_scene);

#endif
