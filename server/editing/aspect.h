// The things about a node that an edit can write, each of which undo restores by itself.
#ifndef SERVER_EDITING_ASPECT_H
#define SERVER_EDITING_ASPECT_H

#include <stddef.h>

typedef enum aspect {
    ASPECT_POSITION = 1 << 0,
    ASPECT_ROTATION = 1 << 1,
    ASPECT_SCALE = 1 << 2,
    ASPECT_TRANSFORM = ASPECT_POSITION | ASPECT_ROTATION | ASPECT_SCALE,
    ASPECT_NAME = 1 << 3,
    ASPECT_TYPE = 1 << 4,
    ASPECT_VISIBLE = 1 << 5,
    ASPECT_LAYER = 1 << 6,
    ASPECT_PROCESS_MODE = 1 << 7,
    ASPECT_GROUPS = 1 << 8,
    ASPECT_BOUNDS = 1 << 9,
    ASPECT_OWNER = 1 << 10,
    ASPECT_OWNER_MOVES = 1 << 11,
    ASPECT_AUDIENCE = 1 << 12,
    ASPECT_PROPS = 1 << 13,     ///< Written key by key,
    ASPECT_BEHAVIORS = 1 << 14, ///< as this is.
    ASPECT_PLACE = 1 << 15,     ///< Its parent, and where it is among its siblings.
    ASPECT_CAMERA = 1 << 16,    ///< The scene's. It is filed under the root.
    ASPECT_CREATION = 1 << 17,
    ASPECT_REMOVAL = 1 << 18,
} aspect;

/// The keys of props, or the names of behaviors.
typedef struct key_list {
    const char *const *items;
    size_t count;
} key_list;

/// For a message.
static inline const char *aspect_name(aspect one) {
    static const char *const names[] = {
        "position", "rotation",     "scale",    "name",   "type",   "visibility",
        "layer",    "process mode", "groups",   "bounds", "owner",  "ownerMoves",
        "audience", "prop",         "behavior", "place",  "camera",
    };
    return names[__builtin_ctz(one)];
}

#endif
