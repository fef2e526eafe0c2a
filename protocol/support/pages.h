// A sparse row of numbered pages: the base of everything that is keyed by node id.
//
// Ids are handed out in order and never reused, so the live ones form a few dense runs. A page is
// then found by arithmetic, without hashing, and walking the pages gives ids in rising order.
#ifndef PROTOCOL_SUPPORT_PAGES_H
#define PROTOCOL_SUPPORT_PAGES_H

#include "protocol/support/buffer.h"

#include <stdint.h>

typedef struct page {
    uint64_t number;
    uint64_t use; ///< The owner's record of what the page holds: a count or a mask.
    void *data;
} page;

/// Sorted by number. Starts as {0}.
typedef ARRAY(page) pages;

void pages_free(pages *row);

/// The index of the first page whose number is at least `number`.
size_t pages_search(const pages *row, uint64_t number);

/// Whether that page is there with every one before it, so that its number is its index.
static inline bool pages_are_dense_to(const pages *row, uint64_t number) {
    return number < row->count && row->items[number].number == number;
}

static inline page *pages_find(const pages *row, uint64_t number) {
    if (pages_are_dense_to(row, number))
        return &row->items[number];
    size_t index = pages_search(row, number);
    return index < row->count && row->items[index].number == number ? &row->items[index] : NULL;
}

/// Adds a page that is not there yet: `size` zero bytes, in whole cache lines. NULL if memory ran
/// out.
page *pages_insert(pages *row, uint64_t number, size_t size);

static inline page *pages_obtain(pages *row, uint64_t number, size_t size) {
    page *found = pages_find(row, number);
    return found ? found : pages_insert(row, number, size);
}

void pages_remove(pages *row, page *unwanted);

/// Frees every page whose `use` is 0.
void pages_trim(pages *row);

#endif
