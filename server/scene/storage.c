#include "server/scene/storage.h"

enum {
    FIRST_CAPACITY = 64,
};

static const local_transform identity_local = {.rotation = {0, 0, 0, 1}, .scale = {1, 1, 1}};
static const world_transform identity_world = {.axes = {{1, 0, 0}, {0, 1, 0}, {0, 0, 1}}};

/// Doubles every array. The system backs only the pages that are written, so slack costs nothing.
static bool grow(node_storage *nodes) {
    if (nodes->capacity > UINT32_MAX / 4)
        return false;
    uint32_t wanted = nodes->capacity ? nodes->capacity * 2 : FIRST_CAPACITY;
    const struct {
        void *items;
        size_t item_size;
    } arrays[NODE_ARRAYS] = {
        {&nodes->locals, sizeof(local_transform)},  {&nodes->worlds, sizeof(world_transform)},
        {&nodes->links, sizeof(node_links)},        {&nodes->ids, sizeof(scened_id)},
        {&nodes->details, sizeof(rotation_detail)}, {&nodes->records, sizeof(node_record)},
        {&nodes->revisions, sizeof(uint64_t)},      {&nodes->dirty.items, sizeof(slot)},
        {&nodes->touched.items, sizeof(slot)},      {&nodes->scratch, sizeof(slot)},
    };
    for (size_t i = 0; i < NODE_ARRAYS; i++) {
        if (!mapping_grow(&nodes->memory[i], wanted * arrays[i].item_size))
            return false;
        memcpy(arrays[i].items, &nodes->memory[i].data, sizeof(void *));
    }
    nodes->capacity = wanted;
    return true;
}

static void reset_slot(node_storage *nodes, slot node, scened_id id, uint32_t flags) {
    nodes->locals[node] = identity_local;
    nodes->locals[node].flags = flags;
    nodes->worlds[node] = identity_world;
    nodes->links[node] = (node_links){0};
    nodes->ids[node] = id;
    nodes->revisions[node] = 1;
    nodes->records[node] = (node_record){0};
}

bool storage_init(node_storage *nodes) {
    if (!grow(nodes))
        return false;
    reset_slot(nodes, nodes->slot_count++, SCENED_NO_NODE, 0);
    return true;
}

void storage_free(node_storage *nodes) {
    for (size_t i = 0; i < NODE_ARRAYS; i++)
        mapping_free(&nodes->memory[i]);
    id_map_free(&nodes->slots_by_id);
}

static uint32_t list_flags(const node_storage *nodes, slot node) {
    return nodes->locals[node].flags & (NODE_DIRTY | NODE_TOUCHED);
}

slot storage_allocate_unlisted(node_storage *nodes, scened_id id) {
    bool is_reused = nodes->first_free != NO_SLOT;
    slot node = is_reused ? nodes->first_free : nodes->slot_count;
    // One slot always stays spare, for swapping two nodes. Its lack of a parent ends any run.
    if (node + 1 == nodes->capacity && !grow(nodes))
        return NO_SLOT;
    if (is_reused)
        storage_unchain_free(nodes, node);
    else
        nodes->slot_count++;
    reset_slot(nodes, node, id, is_reused ? list_flags(nodes, node) : 0);
    return node;
}

slot storage_allocate(node_storage *nodes, scened_id id) {
    slot node = storage_allocate_unlisted(nodes, id);
    if (!node || id_map_set(&nodes->slots_by_id, id, node))
        return node;
    storage_release(nodes, node);
    return NO_SLOT;
}

void storage_release(node_storage *nodes, slot node) {
    id_map_remove(&nodes->slots_by_id, nodes->ids[node]);
    nodes->ids[node] = SCENED_NO_NODE;
    nodes->locals[node].flags = list_flags(nodes, node) | NODE_FREE;
    nodes->records[node] = (node_record){0};
    storage_chain_free(nodes, node);
}

void storage_chain_free(node_storage *nodes, slot unused) {
    nodes->links[unused] = (node_links){.next = nodes->first_free};
    if (nodes->first_free)
        nodes->links[nodes->first_free].previous = unused;
    nodes->first_free = unused;
}

void storage_unchain_free(node_storage *nodes, slot unused) {
    node_links own = nodes->links[unused];
    if (own.next)
        nodes->links[own.next].previous = own.previous;
    *(own.previous ? &nodes->links[own.previous].next : &nodes->first_free) = own.next;
}

uint32_t storage_fresh_marks(node_storage *nodes, uint32_t count) {
    if (count > UINT32_MAX - nodes->last_mark) {
        for (slot node = 0; node < nodes->slot_count; node++)
            nodes->records[node].mark = 0;
        nodes->last_mark = 0;
    }
    nodes->last_mark += count;
    return nodes->last_mark - count + 1;
}
