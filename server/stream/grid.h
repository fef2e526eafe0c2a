// The spatial index behind `near`: a hashed uniform grid over the origins of one set of nodes.
// Subscribers that ask about the same nodes with a similar radius share one.
#ifndef SERVER_STREAM_GRID_H
#define SERVER_STREAM_GRID_H

#include "server/stream/digest.h"

#include <sys/queue.h>

enum {
    MAX_GRIDS = 4096,
    MAX_GRID_MEMBERS = 16 << 20, ///< In all grids together, past which no new one is made.
};

typedef struct grid_point {
    scened_vec3 origin;
    scened_id id;
} grid_point;

typedef struct grid {
    LIST_ENTRY(grid) in_list;
    size_t holders;
    char *group;      ///< Its members are those of this group,
    scened_id parent; ///< or else this node's children.
    double cells_per_unit;

    id_set members;
    id_map bucket_of, place_of; ///< Both count from 1.
    struct grid_bucket *buckets;
    size_t bucket_count;
    ARRAY(struct grid_mover) movers; ///< In the last change set.
    bool failed;
} grid;

typedef LIST_HEAD(grid_list, grid) grid_list;

typedef struct sphere {
    scened_vec3 centre;
    double radius;
} sphere;

static inline bool sphere_holds(const sphere *ball, scened_vec3 point) {
    scened_vec3 offset = vec3_sub(point, ball->centre);
    return vec3_dot(offset, offset) <= ball->radius * ball->radius;
}

/// Finds or builds the grid for searches of this radius. World transforms must be up to date.
scened_status grid_obtain(grid_list *grids, const node_storage *nodes, const char *group,
                          scened_id parent, double radius, grid **found, scened_error *error);
void grid_release(grid *index);

/// Sets `failed` if memory runs out.
void grid_update(grid *index, const node_storage *nodes, const digest *news);

// Each adds members within `ball`, but not in `known`, to `found`. The second looks only at those
// that moved in the last update.
void grid_search(const grid *index, const sphere *ball, const id_set *known, id_set *found);
void grid_search_movers(const grid *index, const sphere *ball, const id_set *known, id_set *found);

#endif
