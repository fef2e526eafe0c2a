// Finds child number N of a parent with very many, without walking them all.
//
// The index cuts the children into runs and counts each. It is made on first need and is only an
// aid: where memory runs out, the answer is the same and slower.
#ifndef SERVER_SCENE_CHILD_INDEX_H
#define SERVER_SCENE_CHILD_INDEX_H

#include "server/scene/parts.h"

/// `index` is less than the parent's child count.
slot child_at(node_storage *nodes, slot parent, uint32_t index);

// Call these after linking a child, and before unlinking one.
void child_index_add(node_storage *nodes, slot child);
void child_index_remove(node_storage *nodes, slot child);

void child_index_free(side_record *side);

#endif
