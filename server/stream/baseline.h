// The transform of each node as the subscribers of one binary channel were last sent it.
#ifndef SERVER_STREAM_BASELINE_H
#define SERVER_STREAM_BASELINE_H

#include "protocol/support/id_set.h"

enum {
    BASELINE_PAGE = 64, ///< A page's `use` has a bit for each of its poses.
    DELTA_ROOM = 12,
    NO_DELTA = 0xFF,
};

/// A transform as a decoder holds it. It fills one cache line.
typedef struct wire_pose {
    int64_t steps[3];
    uint32_t rotation;
    uint32_t scale[3];
    uint64_t version;          ///< Of the scene, when this was worked out.
    uint8_t head;              ///< That of a record which gives it whole. 0 if there is no pose.
    uint8_t delta_size;        ///< 0 if it is the same as the pose before, or NO_DELTA.
    uint8_t delta[DELTA_ROOM]; ///< The record that leads here from the pose before.
} wire_pose;

/// Starts as {0}.
typedef struct baseline {
    pages row;
} baseline;

/// Finds the nodes' poses, which are all zero at first, and starts to bring them into the cache.
/// False if memory ran out.
static inline bool baseline_obtain(baseline *poses, const scened_id *ids, size_t count,
                                   wire_pose **found) {
    for (size_t i = 0; i < count;) {
        uint64_t number = ids[i] / BASELINE_PAGE, use = 0;
        page *own = pages_obtain(&poses->row, number, BASELINE_PAGE * sizeof(wire_pose));
        if (!own)
            return false;
        for (wire_pose *first = own->data; i < count && ids[i] / BASELINE_PAGE == number; i++) {
            use |= 1ULL << ids[i] % BASELINE_PAGE;
            __builtin_prefetch(found[i] = first + ids[i] % BASELINE_PAGE);
        }
        own->use |= use;
    }
    return true;
}

static inline void baseline_forget(baseline *poses, const id_set *gone) {
    ID_EACH (id, gone, NULL) {
        page *found = pages_find(&poses->row, id / BASELINE_PAGE);
        if (found) {
            ((wire_pose *)found->data)[id % BASELINE_PAGE] = (wire_pose){0};
            found->use &= ~(1ULL << id % BASELINE_PAGE);
        }
    }
    pages_sweep(&poses->row);
}

static inline void baseline_free(baseline *poses) {
    pages_free(&poses->row);
}

#endif
