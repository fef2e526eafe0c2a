// A map from node ids to non-zero 32-bit values. Pages that fall empty are freed.
#ifndef PROTOCOL_SUPPORT_ID_MAP_H
#define PROTOCOL_SUPPORT_ID_MAP_H

#include "protocol/support/pages.h"

#include <scened/types.h>

enum {
    ID_MAP_PAGE = 256,
};

/// Starts as {0}.
typedef struct id_map {
    pages row;
} id_map;

/// The value at `id`, or 0.
static inline uint32_t id_map_get(const id_map *map, scened_id id) {
    const page *found = pages_find(&map->row, id / ID_MAP_PAGE);
    return found ? ((const uint32_t *)found->data)[id % ID_MAP_PAGE] : 0;
}

/// id_map_get() for a fast path that must make no call. It gives 0 for what it would have to
/// search.
static inline uint32_t id_map_peek(const id_map *map, scened_id id) {
    return pages_are_dense_to(&map->row, id / ID_MAP_PAGE) ? id_map_get(map, id) : 0;
}

/// Looks up `count` ids, faster than one by one. Gives how many it found before one was missing.
size_t id_map_get_many(const id_map *map, const scened_id *ids, size_t count, uint32_t *values);

/// `value` is not 0. False if memory ran out, which replacing a value never does.
bool id_map_set(id_map *map, scened_id id, uint32_t value);

void id_map_remove(id_map *map, scened_id id);

/// The lowest id in the map that is at least `from`, or SCENED_NO_NODE.
scened_id id_map_next(const id_map *map, scened_id from);

static inline void id_map_free(id_map *map) {
    pages_free(&map->row);
}

#endif
