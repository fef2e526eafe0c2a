// One part of a frame before it is encoded: what it says, but not yet how.
#ifndef SERVER_STREAM_DRAFT_H
#define SERVER_STREAM_DRAFT_H

#include "server/scene/state.h"

typedef struct draft_entry {
    scened_id id;
    slot node;
    uint32_t depth;
    size_t start, size; ///< Its fields, as a JSON object in `text`. An added node may have none.
} draft_entry;

typedef ARRAY(draft_entry) entry_list;

/// Starts as {0}. It names slots, so it lasts only until the scene next changes.
typedef struct draft {
    uint64_t seq, tick;
    double time;
    bool reset, paused, more, is_local;
    entry_list added, changed;
    id_array removed, left, placed, teleported; ///< `placed` are those that get a transform.
    bool has_camera;
    scened_id camera;
    buffer text; ///< Its `failed` stands for the whole draft.
} draft;

/// Empties it, and keeps its memory unless that is more than a usual frame needs.
void draft_reset(draft *frame);
void draft_free(draft *frame);

bool draft_says_anything(const draft *frame);

enum {
    DRAFT_BATCH = 64,
};

/// Finds the transforms that this part gives for up to DRAFT_BATCH nodes. `room` holds those that
/// have to be worked out.
void draft_transforms(const draft *frame, const node_storage *nodes, const scened_id *ids,
                      size_t count, const world_transform **found, world_transform *room);

#endif
