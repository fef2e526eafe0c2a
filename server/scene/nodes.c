// The arrays behind a scene's nodes, and the parts that hang from them.
//
// A large array is mapped straight from the system, because realloc() may copy it, which stalls a
// frame and makes its unused pages resident. A small one comes from the heap, or a scene of two
// nodes would take a page for each. A freed slot goes on a list and is the next to be used.
#include "server/base/blobs.h"
#include "server/scene/internal.h"

#include <sys/mman.h>

enum {
    FIRST_CAPACITY = 16,
    CACHE_LINE = 64,
    LEAST_MAPPED = 16 << 10, ///< Bytes.
    HUGE_PAGE = 2 << 20,
};

// ---- Slots -------------------------------------------------------------------------------------

static void mapping_free(const struct mapping *memory) {
    if (memory->size < LEAST_MAPPED)
        free(memory->data);
    else
        munmap(memory->data, memory->size);
}

/// Zeros, or MAP_FAILED.
static void *allocate_zeros(size_t size) {
    if (size >= LEAST_MAPPED)
        return mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    void *data = aligned_alloc(CACHE_LINE, size);
    return data ? memset(data, 0, size) : MAP_FAILED;
}

/// Grows to at least `size` bytes, and may move. False if memory ran out, which changes nothing.
static bool mapping_grow(struct mapping *memory, size_t size) {
    if (size <= memory->size)
        return true;
    // Whole huge pages get an aligned address, and a scattered read then seldom misses the TLB.
    bool is_huge = size >= HUGE_PAGE;
    if (is_huge)
        size = (size + HUGE_PAGE - 1) / HUGE_PAGE * HUGE_PAGE;
    bool was_mapped = memory->size >= LEAST_MAPPED;
    void *data = was_mapped ? mremap(memory->data, memory->size, size, MREMAP_MAYMOVE)
                            : allocate_zeros(size);
    if (data == MAP_FAILED)
        return false;
    if (!was_mapped && memory->data) {
        memcpy(data, memory->data, memory->size);
        mapping_free(memory);
    }
    if (is_huge)
        madvise(data, size, MADV_HUGEPAGE);
    *memory = (struct mapping){data, size};
    return true;
}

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
        {&nodes->changes, sizeof(field_set)},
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
    nodes->locals[node] = LOCAL_IDENTITY;
    nodes->locals[node].flags = flags;
    nodes->worlds[node] = (world_transform){.axes = {{1, 0, 0}, {0, 1, 0}, {0, 0, 1}}};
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

slot storage_allocate(node_storage *nodes, scened_id id) {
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

void storage_release(node_storage *nodes, slot node) {
    assert(node != NO_SLOT && !has_flag(nodes, node, NODE_FREE));
    put_changes(nodes, node, 0);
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
    assert(has_flag(nodes, unused, NODE_FREE));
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

// ---- Parts -------------------------------------------------------------------------------------

part *part_create(const void *data, size_t size, size_t count) {
    part *created = size <= INT32_MAX ? malloc(sizeof *created + size) : NULL;
    if (!created)
        return NULL;
    *created = (part){.holders = 1, .count = (uint32_t)count, .size = size & INT32_MAX};
    if (data)
        memcpy(created->data, data, size);
    return created;
}

void part_free(part *value) {
    if (value->holds_blob)
        blob_release(*(blob *const *)part_data(value));
    free(value);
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
