// What a subscriber has been sent, and what has happened since. It holds sets of ids and never a
// queue, so a subscriber that stops reading costs a few bits a node, however long it stays away.
#ifndef SERVER_STREAM_VIEW_H
#define SERVER_STREAM_VIEW_H

#include "server/stream/filter.h"

/// One pass through the edits and then the moves, in order of id. A large frame takes many parts to
/// finish its lap, and what changes behind it meanwhile waits for the next, unless it is
/// `linked`.
typedef struct lap {
    bool is_running;
    uint64_t tick; ///< When it began.
    scened_id next_edit, next_move;
} lap;

/// Nodes on each of which some of `fields` have changed.
typedef struct rough_edits {
    id_set nodes;
    field_set fields;
} rough_edits;

typedef struct view {
    filter filter;
    id_set known;
    id_set unsure; ///< Nodes that may have to be added, dropped or given a new parent.

    // These hold only known nodes.
    id_set edited;
    id_map edited_fields;
    id_set moved;
    id_set teleported;
    id_set linked; ///< The digest's, since this lap began. The frame must not end without them.
    id_set off_baseline; ///< Nodes for which a delta against the channel's baseline may not fit.
    rough_edits rough_writes, rough_moves; ///< See view_absorb_roughly().

    scened_id camera;
    bool paused;

    bool is_mid_frame; ///< The last part had `more`.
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
/// may repeat fields that have not changed. Call view_refine() before that frame.
void view_absorb_roughly(view *self, const node_storage *nodes, const digest *news);
void view_refine(view *self);

/// Forgets a known node. Follow with view_trim().
void view_forget(view *self, scened_id id);
void view_trim(view *self);

/// The camera as the subscriber should have it.
scened_id view_camera(const view *self, const scened_scene *scene);

/// Whether a frame might have something to say.
bool view_has_news(const view *self, const scened_scene *scene);

static inline bool view_is_due(const view *self) {
    return self->wants_lap || self->lap.is_running;
}

/// Whether memory ran out, and something was lost.
bool view_has_failed(const view *self);

/// For two views with the same options and no news: whether the same frames would serve both.
bool view_equal(const view *a, const view *b);

#endif
