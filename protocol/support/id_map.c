#include "protocol/support/id_map.h"

bool id_map_set(id_map *map, scened_id id, uint32_t value) {
    page *found = pages_obtain(&map->row, id / ID_MAP_PAGE, ID_MAP_PAGE * sizeof(uint32_t));
    if (!found)
        return false;
    uint32_t *entry = (uint32_t *)found->data + id % ID_MAP_PAGE;
    found->use += *entry == 0;
    *entry = value;
    return true;
}

void id_map_remove(id_map *map, scened_id id) {
    page *found = pages_find(&map->row, id / ID_MAP_PAGE);
    if (!found)
        return;
    uint32_t *entry = (uint32_t *)found->data + id % ID_MAP_PAGE;
    found->use -= *entry != 0;
    *entry = 0;
    if (found->use == 0)
        pages_remove(&map->row, found);
}

scened_id id_map_next(const id_map *map, scened_id from) {
    for (size_t i = pages_search(&map->row, from / ID_MAP_PAGE); i < map->row.count; i++) {
        const uint32_t *values = map->row.items[i].data;
        scened_id first = map->row.items[i].number * ID_MAP_PAGE;
        for (size_t at = from > first ? from - first : 0; at < ID_MAP_PAGE; at++)
            if (values[at])
                return first + at;
    }
    return SCENED_NO_NODE;
}
