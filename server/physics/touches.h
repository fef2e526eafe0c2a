// Which bodies touch which, from one tick to the next, and the callbacks for what has changed.
#ifndef SERVER_PHYSICS_TOUCHES_H
#define SERVER_PHYSICS_TOUCHES_H

#include "protocol/support/buffer.h"
#include "server/physics/engine/engine.h"

struct physics_world;

/// A pair is listed twice, once for each of its nodes.
typedef struct touch {
    scened_id node, other;
    uint32_t sighting; ///< Where its details are, in the tick that found it.
    bool is_area;
} touch;

typedef ARRAY(touch) touch_list;

/// Starts as {0}.
typedef struct touch_book {
    ARRAY(engine_contact) sightings; ///< In this tick.
    touch_list known;                ///< Sorted by node and then by the other.
    touch_list next, found, ended;   ///< For the length of touches_settle().
} touch_book;

void touches_note(touch_book *self, const engine_contact *contact);

/// Compares what has been noted with the last tick, and runs the callbacks: all exits, and then all
/// entries, each in order of id.
scened_status touches_settle(struct physics_world *owner);

/// The last tick's pairs, less those with a body that has since gone. False if memory ran out.
bool touches_list(const struct physics_world *owner, scened_id node, scened_id_list *found);
void touches_free(touch_book *self);

#endif
