// Which nodes a subscriber should have, and which ones that may have changed for.
//
// A node is in when it and all its ancestors are admitted. The filter never decides for a whole
// scene at once: it adds nodes to a set of `unsure` ones, which are looked at when a frame is made.
#ifndef SERVER_STREAM_FILTER_H
#define SERVER_STREAM_FILTER_H

#include "server/stream/grid.h"
#include "server/stream/options.h"

typedef struct filter {
    stream_options *options;
    id_array path; ///< From the root down to `under`. Empty while that is not in the scene.
    bool is_root_out;

    grid_list *grids;
    grid *index; ///< NULL without `near`, and from filter_drop_index() to filter_catch_up().
    sphere reach;
    bool has_centre_moved;
} filter;

/// World transforms must be up to date. Free the filter whether this fails or not.
scened_status filter_init(filter *self, const stream_options *options, scened_scene *scene,
                          grid_list *grids, scened_error *error);
bool filter_copy(filter *copy, const filter *original);
void filter_free(filter *self);

/// Takes in a change set, after the grid has. A failure is noted in `unsure`.
void filter_absorb(filter *self, const node_storage *nodes, const digest *news, const id_set *known,
                   id_set *unsure);

/// Spares the scene the upkeep of its index while no frames are made.
void filter_drop_index(filter *self);

/// Finishes what filter_absorb() put off, because it is only worth doing once for each frame.
void filter_catch_up(filter *self, const node_storage *nodes, const id_set *known, id_set *unsure);

/// Whether a node of the scene, other than the root, is in if its parent is.
bool filter_admits(const filter *self, const node_storage *nodes, slot node, const id_set *known);

/// Adds the children of a node that has just become known, or those of them that may be in.
void filter_offer_children(const filter *self, const node_storage *nodes, slot parent,
                           const id_set *known, id_set *unsure);

#endif
