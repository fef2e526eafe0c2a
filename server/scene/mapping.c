#include "server/scene/mapping.h"

#include <sys/mman.h>

enum {
    HUGE_PAGE = 2 << 20,
};

bool mapping_grow(mapping *memory, size_t size) {
    if (size <= memory->size)
        return true;
    // Whole huge pages get an aligned address, and a scattered read then seldom misses the TLB.
    bool is_huge = size >= HUGE_PAGE;
    if (is_huge)
        size = (size + HUGE_PAGE - 1) / HUGE_PAGE * HUGE_PAGE;
    void *data = memory->data
                     ? mremap(memory->data, memory->size, size, MREMAP_MAYMOVE)
                     : mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (data == MAP_FAILED)
        return false;
    if (is_huge)
        madvise(data, size, MADV_HUGEPAGE);
    *memory = (mapping){data, size};
    return true;
}

void mapping_free(mapping *memory) {
    if (memory->data)
        munmap(memory->data, memory->size);
}
