// A map from node ids to parts that are lists of texts, such as props.
#ifndef SERVER_SCENE_PART_MAP_H
#define SERVER_SCENE_PART_MAP_H

#include "protocol/support/id_set.h"
#include "server/scene/nodes.h"

/// Starts as {0}. It holds its parts, of which any may be NULL.
typedef struct part_map {
    pages row;
    size_t part_bytes;
} part_map;

/// Where a node's part is, or NULL if it has no entry.
part *const *part_map_find(const part_map *map, scened_id id);

/// Adds or replaces an entry. False if memory ran out, which replacing never does.
bool part_map_put(part_map *map, scened_id id, part *value);

/// Its page stays until part_map_free().
void part_map_remove(part_map *map, scened_id id);
void part_map_free(part_map *map);

/// The bytes that it keeps alive.
size_t part_map_size(const part_map *map);

#endif
