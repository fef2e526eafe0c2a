// The inside of a stream: what has changed, what each feed of subscribers should have (its filter),
// and what it has been sent (its view).
#ifndef SERVER_STREAM_VIEW_H
#define SERVER_STREAM_VIEW_H

#include "server/stream/frame.h"
#include "server/stream/stream.h"

#include <sys/queue.h>

// ---- Summaries of change sets (view.c) ---------------------------------------------------------

/// A change set, sorted into sets of ids that each view can match against its own. Starts as {0}.
/// All but `gone` hold only nodes that are in the scene.
typedef struct change_summary {
    id_set gone;       ///< Destroyed or detached.
    id_set reparented; ///< New to the scene, or under a new parent.
    id_set regrouped;
    id_set audience_changed; ///< With another audience.
    id_set shown_or_hidden;
    id_set edited; ///< node_changes() says how.
    id_set revised;
    id_set moved;
    id_set written; ///< With a new local transform.
    id_set teleported;
    id_set atomic;     ///< With changes that make sense only together. See summary_find_atomic().
    field_set changes; ///< Those of all of `edited` together.
    bool pause_changed;
    bool paused;
} change_summary;

/// Leaves `written` empty unless it is wanted. False if memory ran out.
bool summary_read(change_summary *news, const scened_scene *scene, const change_set *changes,
                  bool wants_written);

/// Fills `atomic`, after summary_read(): the nodes that a batch changed, and those with a new place
/// in the tree. False if memory ran out.
bool summary_find_atomic(change_summary *news, const node_storage *nodes,
                         const change_set *changes);

void summary_free(change_summary *news);

// ---- The spatial index behind `near` (grid.c) --------------------------------------------------

typedef struct grid {
    LIST_ENTRY(grid) in_list, in_family;
    struct grid_family *family;
    size_t holders;
    bool is_trusted; ///< An editor or an admin made it, so it counts towards their limit.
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
void grids_admit(grid_list *grids, const node_storage *nodes, const change_summary *news);
void grid_update(grid *index, const node_storage *nodes, const change_summary *news);

// Each adds members within `ball`, but not in `known`, to `found`. The second looks only at those
// that moved in the last update.
void grid_search(const grid *index, const sphere *ball, const id_set *known, id_set *found);
void grid_search_movers(const grid *index, const sphere *ball, const id_set *known, id_set *found);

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
void filter_absorb(filter *self, const node_storage *nodes, const change_summary *news,
                   const id_set *known, id_set *candidates);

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
    id_set atomic; ///< The summary's, since this lap began. The frame must not end without them.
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

/// Whether view_absorb() needs the summary's `written`.
bool view_wants_written(const view *self);

void view_absorb(view *self, const node_storage *nodes, const change_summary *news);

/// The same for a view that gets no frames for now. It looks at no single node, so the next frame
/// may repeat fields that have not changed.
void view_absorb_coarsely(view *self, const node_storage *nodes, const change_summary *news);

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
