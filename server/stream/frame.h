// A frame goes out as one or more messages. A view writes a draft of each, which lists what the
// message says, and an encoder turns the draft into JSON or into binary.
#ifndef SERVER_STREAM_FRAME_H
#define SERVER_STREAM_FRAME_H

#include "server/scene/scene.h"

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
    id_array removed, left, teleported;
    id_array posed; ///< The nodes that get a transform.
    bool has_camera;
    scened_id camera;
    buffer text; ///< Its `failed` stands for the whole draft.
} draft;

/// Empties it, and keeps its memory unless that is more than a usual frame needs.
void draft_reset(draft *frame);
void draft_free(draft *frame);

enum {
    /// The transforms that are encoded together: enough to keep many loads in flight, and few
    /// enough to stay in the cache.
    DRAFT_ROWS = 64,
    DRAFT_LANES = 8, ///< Those of them that are worked on at once.
};

/// Transforms with a column for each number, as vector instructions need them.
typedef struct columns {
    float axes[3][3][DRAFT_ROWS];
    double origin[3][DRAFT_ROWS];
} columns;

/// The transform that the draft gives a node. `room` holds it if it has to be worked out.
const world_transform *draft_transform(const draft *frame, const node_storage *nodes, slot node,
                                       world_transform *room);

/// The same for 1 to DRAFT_ROWS nodes. Gives how many rows it has filled, which is a multiple of
/// DRAFT_LANES: the rest are copies.
size_t draft_columns(const draft *frame, const node_storage *nodes, const scened_id *ids,
                     size_t count, columns *found);

/// Appends a draft as one line of JSON.
void json_frame_write(buffer *out, const draft *frame, const node_storage *nodes);

/// The pose of each node as the subscribers of one binary channel were last sent it. Starts as {0}.
typedef struct baseline {
    pages row;
    bool is_packed; ///< It keeps each node's trends too. Set it while there are no poses.
} baseline;

void baseline_forget(baseline *poses, const id_set *gone);

/// Whether every node that it has a pose for still exists.
bool baseline_has_only_live_nodes(const baseline *poses, const node_storage *nodes);

typedef struct pose_coding {
    double precision;
    bool is_packed;
    baseline *shared;     ///< NULL where deltas cannot be used, so that each transform goes whole.
    uint64_t version;     ///< Of the scene. It is not 0, and rises whenever a node moves.
    id_set *off_baseline; ///< The view's, which is kept up to date.
} pose_coding;

/// Appends a draft as one binary message.
void binary_frame_write(buffer *out, const draft *frame, const node_storage *nodes,
                        const pose_coding *coding);

#endif
