// Memory for the arrays that hold something for every node, straight from the system.
//
// realloc() may copy such an array, which stalls a frame and makes its unused parts resident.
#ifndef SERVER_SCENE_MAPPING_H
#define SERVER_SCENE_MAPPING_H

#include <stdbool.h>
#include <stddef.h>

/// Starts as {0}.
typedef struct mapping {
    void *data;
    size_t size;
} mapping;

/// Grows to at least `size` bytes, and may move. False if memory ran out, which changes nothing.
bool mapping_grow(mapping *memory, size_t size);
void mapping_free(mapping *memory);

#endif
