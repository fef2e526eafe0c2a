#include "server/scene/names.h"

#include <stdlib.h>

enum {
    FIRST_BUCKETS = 64,
};

bool names_init(name_index *names) {
    names->buckets = calloc(FIRST_BUCKETS, sizeof(side_record *));
    names->bucket_count = FIRST_BUCKETS;
    // Addresses differ from run to run, so a client cannot prepare names that collide.
    names->seed = (uintptr_t)names->buckets;
    return names->buckets;
}

void names_free(name_index *names) {
    free(names->buckets);
}

static uint64_t stir(uint64_t hash, uint64_t value) {
    hash = (hash ^ value) * 0x9E3779B97F4A7C15;
    return hash ^ hash >> 32;
}

static uint32_t hash_name(const name_index *names, scened_id parent, const char *name,
                          size_t length) {
    uint64_t hash = stir(stir(0, names->seed), parent);
    for (size_t i = 0; i < length; i++)
        hash = stir(hash, (unsigned char)name[i]);
    return (uint32_t)hash;
}

static void chain(name_index *names, side_record *side) {
    side_record **bucket = &names->buckets[side->name_hash & (names->bucket_count - 1)];
    side->next_named = *bucket;
    side->link_to_here = bucket;
    if (*bucket)
        (*bucket)->link_to_here = &side->next_named;
    *bucket = side;
}

/// If memory runs out, the chains just get longer.
static bool grow(name_index *names) {
    name_index old = *names;
    side_record **buckets = calloc(old.bucket_count * 2, sizeof(side_record *));
    if (!buckets)
        return false;
    names->buckets = buckets;
    names->bucket_count *= 2;
    for (size_t i = 0; i < old.bucket_count; i++) {
        for (side_record *side = old.buckets[i], *next; side; side = next) {
            next = side->next_named;
            chain(names, side);
        }
    }
    names_free(&old);
    return true;
}

void names_reserve(name_index *names, size_t count) {
    while (names->bucket_count < count && grow(names))
        continue;
}

void names_add(name_index *names, const node_storage *nodes, slot node) {
    const char *name = node_name(nodes, node);
    if (!*name || !nodes->links[node].parent)
        return;
    if (++names->count > names->bucket_count)
        grow(names);
    side_record *side = nodes->records[node].side;
    side->name_hash = hash_name(names, nodes->ids[nodes->links[node].parent], name, strlen(name));
    chain(names, side);
}

void names_remove(name_index *names, const node_storage *nodes, slot node) {
    side_record *side = nodes->records[node].side;
    if (!side || !side->link_to_here)
        return;
    *side->link_to_here = side->next_named;
    if (side->next_named)
        side->next_named->link_to_here = side->link_to_here;
    side->link_to_here = NULL;
    names->count--;
}

size_t names_find(const name_index *names, const node_storage *nodes, slot parent, const char *name,
                  size_t length, slot *found, size_t max) {
    uint32_t hash = hash_name(names, nodes->ids[parent], name, length);
    const side_record *side = names->buckets[hash & (names->bucket_count - 1)];
    size_t count = 0;
    for (; side && count < max; side = side->next_named) {
        if (side->name_hash != hash || nodes->links[side->node].parent != parent)
            continue;
        const char *own = node_name(nodes, side->node);
        if (strncmp(own, name, length) == 0 && own[length] == '\0')
            found[count++] = side->node;
    }
    return count;
}
