#include "protocol/support/id_map.h"

size_t id_map_get_many(const id_map *map, const scened_id *ids, size_t count, uint32_t *values) {
    size_t done = 0;
    while (done < count) {
        const page *found = pages_find(&map->row, ids[done] / ID_MAP_PAGE);
        if (!found)
            break;
        // The next ids most likely share this page.
        const uint32_t *entries = found->data;
        for (scened_id first = found->number * ID_MAP_PAGE;
             done < count && ids[done] - first < ID_MAP_PAGE; done++)
            if (!(values[done] = entries[ids[done] - first]))
                return done;
    }
    return done;
}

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
