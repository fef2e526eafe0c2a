#include "protocol/support/pages.h"

#include "protocol/support/cpu.h"

#include <stdlib.h>

void pages_free(pages *row) {
    for (size_t i = 0; i < row->count; i++)
        free(row->items[i].data);
    free(row->items);
    *row = (pages){0};
}

size_t pages_search(const pages *row, uint64_t number) {
    if (row->count == 0 || number > row->items[row->count - 1].number)
        return row->count;
    // The newest pages are a dense run too, so try counting back from the last.
    uint64_t back = row->items[row->count - 1].number - number;
    if (back < row->count && row->items[row->count - 1 - back].number == number)
        return row->count - 1 - back;

    size_t low = 0, high = row->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (row->items[middle].number < number)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

page *pages_insert(pages *row, uint64_t number, size_t size) {
    if (!ARRAY_RESERVE(*row, 1))
        return NULL;
    void *data = aligned_alloc(CACHE_LINE, size);
    if (!data)
        return NULL;
    memset(data, 0, size);
    size_t index = pages_search(row, number);
    page *place = &row->items[index];
    memmove(place + 1, place, (row->count++ - index) * sizeof *place);
    *place = (page){.number = number, .data = data};
    return place;
}

void pages_remove(pages *row, page *unwanted) {
    free(unwanted->data);
    size_t later = --row->count - (size_t)(unwanted - row->items);
    memmove(unwanted, unwanted + 1, later * sizeof *unwanted);
}

void pages_trim(pages *row) {
    size_t kept = 0;
    for (size_t i = 0; i < row->count; i++) {
        if (row->items[i].use)
            row->items[kept++] = row->items[i];
        else
            free(row->items[i].data);
    }
    row->count = kept;
}
