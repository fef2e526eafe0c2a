#include "server/editing/undo.h"

#include "server/editing/history.h"

#include <inttypes.h>

typedef struct playback {
    editor *author;
    scened_scene *scene;
    const ledger *watches;
    bool is_hopeless; ///< Whether the failure would only repeat.
} playback;

/// Sets `*is_gone` if a node that the memento needs was removed by a behavior, which is no
/// conflict. If a client removed it, that was this one, in a step that is no longer there.
static scened_status check_nodes(playback *self, const memento *played, bool *is_gone) {
    size_t needed = played->what == ASPECT_CREATION ? 1 : played->node_count;
    for (size_t i = 0; i < needed; i++) {
        if (scened_exists(self->scene, played->nodes[i]))
            continue;
        const node_watch *watch = ledger_node(self->watches, played->nodes[i]);
        if (watch->removed.latest && watch->removed.latest >= watch->written.latest)
            return FAIL(&self->scene->error, SCENED_CONFLICT, "node %" PRIu64 " is gone",
                        played->nodes[i]);
        *is_gone = true;
    }
    return SCENED_OK;
}

/// Undoing a creation must not take another client's work with it.
static scened_status check_doomed(playback *self, const memento *played) {
    const node_storage *nodes = &self->scene->nodes;
    slot top = slot_of(nodes, played->node);
    SUBTREE_EACH (node, nodes, top) {
        const node_watch *watch = ledger_node(self->watches, nodes->ids[node]);
        if (watch && stamp_has_other_since(&watch->written, self->author, played->edit_number))
            return FAIL(&self->scene->error, SCENED_CONFLICT,
                        "node %" PRIu64 " would go, and another client has since edited it or put "
                        "a node under it",
                        nodes->ids[node]);
    }
    return SCENED_OK;
}

static scened_status declare(editor *author, const memento *played) {
    switch (played->what) {
    case ASPECT_PROPS:
    case ASPECT_BEHAVIORS:
        return edit_will_write_keys(author, played->node, played->what, memento_keys(played));
    case ASPECT_PLACE:
        return edit_will_move(author, played->node, played->old.place.parent);
    case ASPECT_CAMERA:
        return edit_will_set_camera(author);
    case ASPECT_CREATION:
        return edit_will_remove(author, played->node);
    case ASPECT_REMOVAL:
        return SCENED_OK;
    default:
        return edit_will_write(author, played->node, played->what);
    }
}

static scened_status play_one(playback *self, const memento *played) {
    scened_scene *scene = self->scene;
    bool is_gone = false;
    self->is_hopeless = true;
    TRY(check_nodes(self, played, &is_gone));
    if (is_gone)
        return SCENED_OK;
    if (played->what == ASPECT_CREATION)
        TRY(check_doomed(self, played));
    self->is_hopeless = false;

    TRY(declare(self->author, played));
    scened_status status =
        value_restore(&played->old, scene, played->node, played->what, memento_keys(played));
    if (status == SCENED_CYCLE) {
        self->is_hopeless = true;
        return FAIL(&scene->error, SCENED_CONFLICT,
                    "the old parent of node %" PRIu64 " has since been moved under it",
                    played->node);
    }
    if (status != SCENED_OK || played->what != ASPECT_REMOVAL)
        return status;
    TRY(structure_revise(scene, slot_of(&scene->nodes, played->node)));
    return edit_has_created(self->author, played->node);
}

static scened_status play_all(playback *self, const step *played) {
    self->is_hopeless = true;
    for (const memento *each = played->latest; each; each = each->earlier)
        TRY(memento_check(each, self->scene, self->watches, self->author));
    for (const memento *each = played->latest; each; each = each->earlier)
        TRY(play_one(self, each));
    return SCENED_OK;
}

/// The nodes that a dropped step has moved stay where they are for good. They must not vanish when
/// an earlier step, which created their new parent, is undone.
static void protect_moved(workspace *space, const step *dropped) {
    const node_storage *nodes = &space->scene->nodes;
    for (const memento *each = dropped->latest; each; each = each->earlier) {
        slot node = each->what == ASPECT_PLACE ? slot_of(nodes, each->node) : NO_SLOT;
        if (!node || nodes->ids[nodes->links[node].parent] == each->old.place.parent)
            continue;
        node_watch *watch = edit_nearest_watch(space, nodes->links[node].parent,
                                               storage_fresh_marks(&space->scene->nodes, 1));
        if (watch)
            stamp_write(&watch->written, NULL, space->edit_count);
    }
}

scened_status undo_play(editor *self, step_list *from, step_list *to) {
    workspace *space = self->space;
    step *played = TAILQ_FIRST(from);
    TRY(edit_begin(self));
    playback run = {self, space->scene, &space->watches, false};
    scened_status status = play_all(&run, played);
    if (status == SCENED_OK) {
        edit_write_stamps(self);
        history_turn_over(self, from, to);
        return edit_commit(self, NULL);
    }
    edit_abort(self);
    if (!run.is_hopeless)
        return status;
    protect_moved(space, played);
    history_drop(self, from, played);
    return status;
}
