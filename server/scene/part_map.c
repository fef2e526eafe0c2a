// Pages of pointers, whose `use` has a bit for each that is an entry.
#include "server/scene/part_map.h"

enum {
    PAGE_ENTRIES = 64,
    PAGE_BYTES = PAGE_ENTRIES * sizeof(part *),
};

static size_t size_of(const part *texts) {
    if (part_count(texts) == 0)
        return texts ? sizeof *texts : 0;
    const char *last = part_text(texts, texts->count - 1);
    return (size_t)(last - (const char *)texts) + strlen(last) + 1;
}

part *const *part_map_find(const part_map *map, scened_id id) {
    const page *found = pages_find(&map->row, id / PAGE_ENTRIES);
    bool is_entry = found && found->use >> id % PAGE_ENTRIES & 1;
    return is_entry ? (part **)found->data + id % PAGE_ENTRIES : NULL;
}

static void replace(part_map *map, page *within, scened_id id, part *value) {
    part **place = (part **)within->data + id % PAGE_ENTRIES, *old = *place;
    map->part_bytes += size_of(value) - size_of(old);
    *place = part_hold(value);
    part_release(old);
}

bool part_map_put(part_map *map, scened_id id, part *value) {
    page *found = pages_obtain(&map->row, id / PAGE_ENTRIES, PAGE_BYTES);
    if (!found)
        return false;
    replace(map, found, id, value);
    found->use |= 1ULL << id % PAGE_ENTRIES;
    return true;
}

void part_map_remove(part_map *map, scened_id id) {
    page *found = pages_find(&map->row, id / PAGE_ENTRIES);
    if (!found)
        return;
    replace(map, found, id, NULL);
    found->use &= ~(1ULL << id % PAGE_ENTRIES);
}

void part_map_free(part_map *map) {
    for (size_t i = 0; i < map->row.count; i++)
        for (uint64_t left = map->row.items[i].use; left; left &= left - 1)
            part_release(((part **)map->row.items[i].data)[__builtin_ctzll(left)]);
    pages_free(&map->row);
    *map = (part_map){0};
}

size_t part_map_size(const part_map *map) {
    return map->part_bytes + map->row.count * PAGE_BYTES;
}
