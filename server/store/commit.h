// What one transaction writes: the changed nodes as they were at one moment.
//
// It is filled and emptied on the scene's thread, and read on the writer's. It copies no text, but
// holds on to the scene's parts, which never change.
#ifndef SERVER_STORE_COMMIT_H
#define SERVER_STORE_COMMIT_H

#include "server/scene/state.h"
#include "server/store/schema.h"

typedef struct node_row {
    scened_id id, parent;
    int64_t order;
    uint64_t revision;
    uint32_t flags, behavior_count;
    part *name, *type, *groups, *bounds, *props;
} node_row;

typedef struct behavior_row {
    const char *name;
    parameter_set *given;
    bool is_ready;
} behavior_row;

/// Starts as {0}.
typedef struct commit {
    summary state;
    bool replaces_all; ///< Its rows are the whole scene.
    id_array removed;
    ARRAY(node_row) rows;
    buffer poses;                  ///< Those of the rows, in turn.
    ARRAY(behavior_row) behaviors; ///< Likewise.
    buffer moves;                  ///< Records for nodes of which nothing else has changed.
} commit;

/// Takes the nodes of two sets. If memory ran out for either set, it takes every node. False if
/// memory runs out now.
bool commit_capture(commit *self, const scened_scene *scene, const id_set *edited,
                    const id_set *moved);

static inline bool commit_has_nodes(const commit *self) {
    return self->removed.count || self->rows.count || self->moves.size;
}

/// Lets go of the nodes. Only the memory for moves, which the next will want again, is kept.
void commit_clear(commit *self);
void commit_free(commit *self);

#endif
