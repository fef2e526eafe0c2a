// A *report* tells the client that predicts a walker all that the mover needs: the walker's state
// after the last input that the server has applied, and the colliders around it.
//
// It is made of 64-bit words, and builds on the reports before it. It begins with the changes to a
// walker_news, and goes on with records. Each record begins with its kind and a collider's serial.
// docs/formats.md has the layout.
#ifndef COLLISION_REPORT_H
#define COLLISION_REPORT_H

#include "collision/mover.h"
#include "protocol/support/buffer.h"

enum {
    /// Raise it with any change to the layout, and to the structs that are sent as they are.
    REPORT_VERSION = 1,
    /// The inputs that may wait for one walker, and how far their numbers may run ahead.
    MAX_WAITING_INPUTS = 256,
    MAX_REPORTED_COLLIDERS = 1024,
    MAX_TILE_SPAN = 16, ///< Tiles along one side of a tile_range.
    OWN_SERIAL = 0,     ///< Stands for the walker itself.
};

/// How far a client may run ahead of the last report. The colliders cover that much walking.
#define LONGEST_PREDICTION 1.0

typedef enum walker_status {
    WALKER_ABSENT, ///< It has no active character body, so only the first seven members count.
    WALKER_HELD,   ///< It is paused, or waits for a level's file.
    WALKER_RUNNING,
} walker_status;

typedef struct walker_news {
    uint64_t node, tick, status;
    uint64_t applied, received; ///< The numbers of the latest inputs.
    uint64_t least_waiting;     ///< The fewest inputs that a tick has found since the last report.
    double delta;               ///< The seconds of a tick.
    uint64_t teleports;
    double speed, jump_speed, step_height, slope_limit;
    double range; ///< The colliders cover a cube that reaches this far from the walker.
    scened_vec3 gravity;
    scened_vec3 walk;   ///< What a script has added.
    scened_vec3 centre; ///< From the node's origin to the shape's.
    mover_state state;
} walker_news;

typedef struct collider_news {
    uint64_t node, kind; ///< An obstacle_kind.
    rigid_pose pose;
    rigid_motion motion;
} collider_news;

/// A mesh is sent in cubes of its own space, so that a client gets only the part that is near.
typedef struct tile_range {
    double size;
    double low[3], high[3]; ///< Whole numbers of that size. `high` is the first past the end.
} tile_range;

typedef enum record_kind {
    RECORD_GONE,
    RECORD_POSE,   ///< The changes to a collider_news. A new collider begins with this.
    RECORD_CONVEX, ///< Its shape.
    RECORD_RANGE,  ///< The changes to its tile_range. The tiles outside that are forgotten.
    RECORD_TILE,   ///< A tile's corner, a count, and that many triangles relative to the corner.
} record_kind;

static inline bool range_has(const tile_range *range, const double tile[3]) {
    for (int axis = 0; axis < 3; axis++)
        if (tile[axis] < range->low[axis] || tile[axis] >= range->high[axis])
            return false;
    return true;
}

// ---- Writing -----------------------------------------------------------------------------------

static inline void report_put_word(buffer *out, uint64_t word) {
    buffer_append(out, &word, sizeof word);
}

static inline void report_put_record(buffer *out, record_kind kind, uint64_t serial) {
    report_put_word(out, serial << 8 | kind);
}

/// Writes the words of a struct that differ from `known`, and then makes them known.
void report_put_changes(buffer *out, const void *now, void *known, size_t size);

void report_put_convex(buffer *out, const convex *cell);

// ---- Reading -----------------------------------------------------------------------------------

/// Once it has failed it gives zeros, so a caller checks that only before it relies on a value.
typedef struct report_reader {
    const char *at, *end;
    bool has_failed;
} report_reader;

void report_take(report_reader *self, void *to, size_t size);
uint64_t report_take_word(report_reader *self);

/// Fails for a word that is no finite number of a sensible size. Counts and ids pass as tiny ones.
void report_take_changes(report_reader *self, void *known, size_t size);

/// NULL if it has failed, which it also does if memory runs out.
shape *report_take_convex(report_reader *self);

/// Likewise. A tile has at least one triangle.
triangle_mesh *report_take_triangles(report_reader *self);

#endif
