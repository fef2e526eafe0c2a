// The part of <scened/physics.h> that every build has.
#include <scened/physics.h>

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
