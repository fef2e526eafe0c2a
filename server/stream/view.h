// What one feed of subscribers should have (its filter), and what it has been sent (its view).
#ifndef SERVER_STREAM_VIEW_H
#define SERVER_STREAM_VIEW_H

#include "server/stream/frame.h"
#include "server/stream/grid.h"
#include "server/stream/stream.h"

// ---- Options (filter.c) ------------------------------------------------------------------------

scened_status stream_options_check(const stream_options *options, scened_scene *scene,
                                   scened_error *error);

/// A copy that owns its texts: free() it. In the copy, `fields` is every field that frames carry,
/// and what has no effect is zero. NULL if memory ran out.
stream_options *stream_options_copy(const stream_options *options);

/// Whether two copies select the same nodes and fields, audiences aside. The rest is for a channel
/// to compare.
bool stream_options_select_alike(const stream_options *a, const stream_options *b);

// ---- Filters (filter.c) ------------------------------------------------------------------------

typedef struct filter {
    stream_options *options;
    id_array path; ///< From the root down to `under`. Empty while that is not in the scene.
    bool is_root_out;

    grid_list *grids;
    grid *index; ///< NULL without `near`, and from filter_drop_index() to filter_catch_up().
    sphere range;
    bool has_centre_moved;
} filter;

/// World transforms must be up to date. Free the filter whether this fails or not.
scened_status filter_init(filter *self, const stream_options *options, scened_scene *scene,
                          grid_list *grids, scened_error *error);
bool filter_copy(filter *copy, const filter *original);
void filter_free(filter *self);

/// Takes in a change set, after the grid has. A failure is noted in `candidates`.
void filter_absorb(filter *self, const node_storage *nodes, const digest *news, const id_set *known,
                   id_set *candidates);

/// Spares the scene the upkeep of its index while no frames are made.
void filter_drop_index(filter *self);

/// Finishes what filter_absorb() put off, because it is only worth doing once for each frame.
void filter_catch_up(filter *self, const node_storage *nodes, const id_set *known,
                     id_set *candidates);

/// Whether a node of the scene, other than the root, is in if its parent is.
bool filter_admits(const filter *self, const node_storage *nodes, slot node, const id_set *known);

/// Adds the children of a node that has just become known, or those of them that may be in.
void filter_offer_children(const filter *self, const node_storage *nodes, slot parent,
                           const id_set *known, id_set *candidates);

// ---- Views (view.c) ----------------------------------------------------------------------------

/// One pass through the edits and then the moves, in order of id.
typedef struct lap {
    bool is_running;
    uint64_t tick; ///< When it began.
    scened_id next_edit, next_move;
} lap;

/// Nodes on each of which some of `fields` have changed.
typedef struct coarse_edits {
    id_set nodes;
    field_set fields;
} coarse_edits;

typedef struct view {
    filter filter;
    id_set known;
    id_set candidates; ///< Nodes that may have to be added, dropped or given a new parent.

    // These hold only known nodes.
    id_set edited;
    id_map edited_fields[2]; ///< The low and the high half of a field_set for each.
    id_set moved;
    id_set teleported;
    id_set linked; ///< The digest's, since this lap began. The frame must not end without them.
    id_set off_baseline; ///< Nodes for which a delta against the channel's baseline may not fit.
    coarse_edits coarse_writes, coarse_moves; ///< See view_absorb_coarsely().

    scened_id camera;
    bool paused;

    bool is_mid_frame; ///< The last message had `more`.
    bool wants_lap;    ///< A frame has fallen due since the last lap began.
    bool is_awaited;   ///< The next beat must end a frame, even one with nothing to say.
    unsigned laps;     ///< In this frame.
    lap lap;
} view;

/// Free the copy whether this fails or not.
bool view_copy(view *copy, const view *original);
void view_free(view *self);

/// Whether view_absorb() needs the digest's `written`.
bool view_wants_written(const view *self);

void view_absorb(view *self, const node_storage *nodes, const digest *news);

/// The same for a view that gets no frames for now. It looks at no single node, so the next frame
/// may repeat fields that have not changed.
void view_absorb_coarsely(view *self, const node_storage *nodes, const digest *news);

/// Whether a frame might have something to say.
bool view_has_news(const view *self, const scened_scene *scene);

static inline bool view_is_due(const view *self) {
    return self->wants_lap || self->lap.is_running;
}

/// Whether memory ran out, and something was lost.
bool view_has_failed(const view *self);

/// For two views with the same options and no news: whether the same frames would serve both.
bool view_equal(const view *a, const view *b);

/// Moves about 256 KiB, or 16 if it `is_small`, of what is pending from a view that is due into an
/// empty draft, all but its `seq` and `time`. The view must have absorbed every change. False if
/// there is nothing to send.
bool view_draft(view *self, scened_scene *scene, bool is_small, draft *frame);

/// Asserts how its sets relate to each other.
void view_check(const view *self);

#endif
