#include "server/scene/parts.h"

#include <stdlib.h>

part *part_create(const void *data, size_t size, size_t count) {
    part *created = size < UINT32_MAX ? malloc(sizeof *created + size) : NULL;
    if (!created)
        return NULL;
    *created = (part){.holders = 1, .count = (uint32_t)count};
    if (data)
        memcpy(created->data, data, size);
    return created;
}

part *part_from_texts(const char *const *texts, size_t count) {
    size_t size = count * sizeof(uint32_t);
    for (size_t i = 0; i < count; i++)
        size += strlen(texts[i]) + 1;
    part *created = part_create(NULL, size, count);
    if (!created)
        return NULL;
    uint32_t *offsets = (uint32_t *)(void *)created->data;
    char *at = (char *)(offsets + count);
    for (size_t i = 0; i < count; i++) {
        offsets[i] = (uint32_t)(at - created->data);
        at = stpcpy(at, texts[i]) + 1;
    }
    return created;
}

side_record *side_obtain(node_storage *nodes, slot node) {
    side_record **side = &nodes->records[node].side;
    if (!*side && (*side = calloc(1, sizeof **side)))
        (*side)->node = node;
    return *side;
}

const char *node_name(const node_storage *nodes, slot node) {
    const part *name = part_of(nodes, node, PART_NAME);
    return name ? part_text(name, 0) : "";
}

const char *node_type(const node_storage *nodes, slot node) {
    const part *type = part_of(nodes, node, PART_TYPE);
    return type ? part_text(type, 0) : "node";
}

bool node_in_group(const node_storage *nodes, slot node, const char *group) {
    const part *groups = part_of(nodes, node, PART_GROUPS);
    for (size_t i = 0; i < part_count(groups); i++)
        if (strcmp(part_text(groups, i), group) == 0)
            return true;
    return false;
}
