// The spatial index behind `near`: a hashed uniform grid over the origins of one set of nodes.
// Subscribers that ask about the same nodes with a similar radius share one.
#ifndef SERVER_STREAM_GRID_H
#define SERVER_STREAM_GRID_H

#include "server/stream/digest.h"

#include <sys/queue.h>

enum {
    // The limits on the grids that editors and admins have made, past which they get no new one.
    MAX_GRIDS = 4096,
    MAX_GRID_MEMBERS = 16 << 20,
    /// With this many grids over the same nodes, a viewer or a player gets the one that fits best.
    /// So each causes one grid at most, and all of them together index a node only a few times.
    MAX_SHARED_SIZES = 4,
};

typedef struct grid_point {
    scened_vec3 origin;
    scened_id id;
} grid_point;

/// The grids over one set of nodes.
typedef struct grid_family {
    const char *group; ///< The set is the members of this group,
    scened_id parent;  ///< or else this node's children.
    struct grid_list *list;
    LIST_HEAD(, grid) grids;
} grid_family;

typedef struct grid {
    LIST_ENTRY(grid) in_list, in_family;
    grid_family *family;
    size_t holders;
    bool is_trusted; ///< It counts towards MAX_GRIDS.
    double cells_per_unit;
    double upkeep; ///< The seconds that the last update took, for each holder.

    id_set members;
    id_map bucket_of, place_of; ///< Both count from 1.
    struct grid_bucket *buckets;
    size_t bucket_count;
    ARRAY(struct grid_mover) movers; ///< In the last change set.
    bool failed;
} grid;

/// Starts as {0}.
typedef struct grid_list {
    LIST_HEAD(, grid) all;
    void *families; ///< A tsearch() tree.
} grid_list;

typedef struct sphere {
    scened_vec3 centre;
    double radius;
} sphere;

static inline bool sphere_holds(const sphere *ball, scened_vec3 point) {
    scened_vec3 offset = vec3_sub(point, ball->centre);
    return vec3_dot(offset, offset) <= ball->radius * ball->radius;
}

typedef struct grid_request {
    const char *group; ///< Or NULL for the children of `parent`.
    scened_id parent;
    double radius;
    bool is_trusted;
} grid_request;

/// Finds or builds a grid for searches of this radius. World transforms must be up to date.
scened_status grid_obtain(grid_list *grids, const node_storage *nodes, const grid_request *wanted,
                          grid **found, scened_error *error);
void grid_release(grid *index);

// A change set goes to the first, which adds new members, and then to the second for each grid.
// Both set `failed` if memory runs out.
void grids_admit(grid_list *grids, const node_storage *nodes, const digest *news);
void grid_update(grid *index, const node_storage *nodes, const digest *news);

// Each adds members within `ball`, but not in `known`, to `found`. The second looks only at those
// that moved in the last update.
void grid_search(const grid *index, const sphere *ball, const id_set *known, id_set *found);
void grid_search_movers(const grid *index, const sphere *ball, const id_set *known, id_set *found);

#endif
