// Finds a parent's children by name, so that a path costs the same among a million siblings.
//
// The chains run through the side records themselves. Adding a node therefore needs no memory,
// which a rollback relies on.
#ifndef SERVER_SCENE_NAMES_H
#define SERVER_SCENE_NAMES_H

#include "server/scene/parts.h"

typedef struct name_index {
    side_record **buckets;
    size_t bucket_count, count;
    uint64_t seed;
} name_index;

/// False if memory ran out.
bool names_init(name_index *names);
void names_free(name_index *names);

// Neither does anything for a node that has no name.
/// Makes room for `count` names, which spares the index being rebuilt as it grows.
void names_reserve(name_index *names, size_t count);

void names_add(name_index *names, const node_storage *nodes, slot node);
void names_remove(name_index *names, const node_storage *nodes, slot node);

/// Writes at most `max` children of `parent` with this name to `found`, and counts them.
size_t names_find(const name_index *names, const node_storage *nodes, slot parent, const char *name,
                  size_t length, slot *found, size_t max);

#endif
