// Collision layers as JSON has them: a list of numbers from 0 to 31.
#ifndef SERVER_PHYSICS_LAYERS_H
#define SERVER_PHYSICS_LAYERS_H

#include "protocol/json_read.h"
#include "protocol/support/error.h"

static inline scened_status layers_read(const cJSON *list, uint32_t *bits, scened_error *error) {
    *bits = 0;
    const cJSON *item = cJSON_IsArray(list) ? list->child : list;
    for (uint64_t layer; cJSON_IsArray(list) && item && json_to_uint(item, 31, &layer);
         item = item->next)
        *bits |= 1U << layer;
    if (item)
        return FAIL(error, SCENED_INVALID_ARGUMENT,
                    "\"%s\" must be a list of layers, which are whole numbers from 0 to 31",
                    list->string);
    return SCENED_OK;
}

#endif
