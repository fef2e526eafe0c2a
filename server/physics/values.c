// What every build has, with physics or without: names, and values that need no engine.
#include "server/physics/physics.h"

const char *scened_body_kind_name(scened_body_kind kind) {
    static const char *const names[] = {
        [SCENED_BODY_STATIC] = "static",   [SCENED_BODY_KINEMATIC] = "kinematic",
        [SCENED_BODY_DYNAMIC] = "dynamic", [SCENED_BODY_CHARACTER] = "character",
        [SCENED_BODY_AREA] = "area",
    };
    return (unsigned)kind <= SCENED_BODY_AREA ? names[kind] : "unknown";
}

scened_ray scened_ray_between(scened_vec3 from, scened_vec3 to) {
    return (scened_ray){.from = from, .to = to, .mask = SCENED_ALL_LAYERS};
}

scened_status layers_read(const cJSON *list, uint32_t *bits, scened_error *error) {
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
