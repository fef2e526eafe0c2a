// Each editor's steps of undo and redo, the bounds on them, and playing one back.
//
// An undo is an edit like any other: it declares its writes, so its own mementos become the
// opposite step. It first asks the ledger whether another client has been there since.
#include "server/editing/workspace.h"

#include <inttypes.h>

// ---- Keeping steps -----------------------------------------------------------------------------

static void add_size(editor *self, step *grown, size_t size) {
    grown->size += size;
    self->history_size += size;
    self->space->history_size += size;
}

static void free_mementos(editor *self, step *emptied) {
    while (emptied->latest) {
        add_size(self, emptied, -emptied->latest->size);
        emptied->latest = memento_free(emptied->latest, self->space->scene, &self->space->entries);
    }
}

static void history_drop(editor *self, step_list *list, step *dropped) {
    TAILQ_REMOVE(list, dropped, link);
    free_mementos(self, dropped);
    add_size(self, dropped, -dropped->size);
    self->step_count--;
    free(dropped);
}

void history_drop_all(editor *self, step_list *list) {
    for (step *each = TAILQ_FIRST(list), *next; each; each = next) {
        next = TAILQ_NEXT(each, link);
        history_drop(self, list, each);
    }
}

/// Moves the mementos of the edit under way into a step. A drag writes the same fields over and
/// over, and only the first of those is worth keeping.
static void take_mementos(editor *self, step *into) {
    workspace *space = self->space;
    memento **link = &space->current.latest;
    while (*link) {
        if (into->latest && memento_is_covered(*link, self, into->first_edit)) {
            *link = memento_free(*link, space->scene, &space->entries);
            continue;
        }
        (*link)->edit_number = space->edit_count;
        add_size(self, into, (*link)->size);
        link = &(*link)->earlier;
    }
    *link = into->latest;
    into->latest = space->current.latest;
    space->current.latest = NULL;
}

static step *begin_step(editor *self, const caption *shown) {
    const char *label = shown->label ? shown->label : shown->command;
    size_t label_size = strlen(label) + 1;
    size_t gesture_size = shown->gesture ? strlen(shown->gesture) + 1 : 0;
    step *begun = malloc(sizeof *begun + label_size + gesture_size);
    if (!begun)
        return NULL;
    *begun = (step){.first_edit = self->space->edit_count,
                    .command = shown->command,
                    .node = self->space->current.first_subject};
    memcpy(begun->label, label, label_size);
    if (shown->gesture)
        begun->gesture = memcpy(begun->label + label_size, shown->gesture, gesture_size);
    add_size(self, begun, sizeof *begun + label_size + gesture_size);
    TAILQ_INSERT_HEAD(&self->undo, begun, link);
    self->step_count++;
    return begun;
}

bool history_add(editor *self, const caption *shown) {
    step *latest = TAILQ_FIRST(&self->undo);
    bool joins =
        latest && latest->gesture && shown->gesture && strcmp(latest->gesture, shown->gesture) == 0;
    if (!joins) {
        if (latest)
            latest->gesture = NULL;
        if (!(latest = begin_step(self, shown)))
            return false;
    }
    take_mementos(self, latest);
    return true;
}

/// Gives the first step of `from` the edit under way in place of its own, and moves it to `to`.
static void history_turn_over(editor *self, step_list *from, step_list *to) {
    step *turned = TAILQ_FIRST(from);
    free_mementos(self, turned);
    take_mementos(self, turned);
    turned->gesture = NULL;
    TAILQ_REMOVE(from, turned, link);
    TAILQ_INSERT_HEAD(to, turned, link);
}

static void drop_oldest(editor *self) {
    step_list *list = TAILQ_EMPTY(&self->undo) ? &self->redo : &self->undo;
    // The analyzer cannot see that TAILQ_REMOVE() updates the head.
    history_drop(self, list, TAILQ_LAST(list, step_list)); // NOLINT(clang-analyzer-unix.Malloc)
}

/// The editor with the most to spare. The step that was just made is the last to go.
static editor *largest_keeper(editor *author) {
    editor *largest = author;
    size_t most = author->step_count > 1 ? author->history_size : 0;
    for (editor *each = LIST_FIRST(&author->space->keepers); each;
         each = LIST_NEXT(each, among_keepers)) {
        if (each != author && each->history_size > most) {
            largest = each;
            most = each->history_size;
        }
    }
    return largest;
}

void history_trim(editor *self) {
    while (self->step_count > self->space->max_steps)
        drop_oldest(self);
    while (self->space->history_size > self->space->max_size)
        drop_oldest(largest_keeper(self));
}

// ---- Playing one back --------------------------------------------------------------------------

typedef struct playback {
    editor *author;
    scened_scene *scene;
    const ledger *entries;
    bool is_hopeless; ///< Whether the failure would only repeat.
} playback;

/// Sets `*is_gone` if a node that the memento needs was removed by a behavior, which is no
/// conflict. If a client removed it, that was this one, in a step that is no longer there.
static scened_status check_nodes(playback *self, const memento *played, bool *is_gone) {
    size_t needed = played->what == FIELD_BIT(CHANGE_CREATION) ? 1 : played->node_count;
    for (size_t i = 0; i < needed; i++) {
        if (scened_exists(self->scene, played->nodes[i]))
            continue;
        const node_entry *entry = ledger_node(self->entries, played->nodes[i]);
        if (entry->removed.latest && entry->removed.latest >= entry->written.latest)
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
        const node_entry *entry = ledger_node(self->entries, node_id(nodes, node));
        if (entry && stamp_has_other_since(&entry->written, self->author, played->edit_number))
            return FAIL(&self->scene->error, SCENED_CONFLICT,
                        "node %" PRIu64 " would go, and another client has since edited it or put "
                        "a node under it",
                        node_id(nodes, node));
    }
    return SCENED_OK;
}

static scened_status declare(editor *author, const memento *played) {
    node_field field = first_field(played->what);
    switch (field) {
    case FIELD_PROPS:
    case FIELD_BEHAVIORS:
        return edit_will_write_keys(author, played->node, field, memento_keys(played));
    case FIELD_PARENT:
        return edit_will_move(author, played->node, played->place.parent);
    case CHANGE_CAMERA:
        return edit_will_set_camera(author);
    case CHANGE_CREATION:
        return edit_will_remove(author, played->node);
    case CHANGE_REMOVAL:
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
    if (played->what == FIELD_BIT(CHANGE_CREATION))
        TRY(check_doomed(self, played));
    self->is_hopeless = false;

    TRY(declare(self->author, played));
    scened_status status = memento_restore(played, scene);
    if (status == SCENED_CYCLE) {
        self->is_hopeless = true;
        return FAIL(&scene->error, SCENED_CONFLICT,
                    "the old parent of node %" PRIu64 " has since been moved under it",
                    played->node);
    }
    if (status != SCENED_OK || played->what != FIELD_BIT(CHANGE_REMOVAL))
        return status;
    TRY(scene_revise(scene, slot_of(&scene->nodes, played->node)));
    return edit_has_created(self->author, played->node);
}

static scened_status play_all(playback *self, const step *played) {
    self->is_hopeless = true;
    for (const memento *each = played->latest; each; each = each->earlier)
        TRY(memento_check(each, self->scene, self->entries, self->author));
    for (const memento *each = played->latest; each; each = each->earlier)
        TRY(play_one(self, each));
    return SCENED_OK;
}

/// The nodes that a dropped step has moved stay where they are for good. They must not vanish when
/// an earlier step, which created their new parent, is undone.
static void protect_moved(workspace *space, const step *dropped) {
    const node_storage *nodes = &space->scene->nodes;
    for (const memento *each = dropped->latest; each; each = each->earlier) {
        slot node = each->what == FIELD_BIT(FIELD_PARENT) ? slot_of(nodes, each->node) : NO_SLOT;
        if (!node || node_parent_id(nodes, node) == each->place.parent)
            continue;
        node_entry *entry = edit_nearest_entry(space, node_parent(nodes, node),
                                               storage_fresh_marks(&space->scene->nodes, 1));
        if (entry)
            stamp_write(&entry->written, NULL, space->edit_count);
    }
}

scened_status undo_play(editor *self, step_list *from, step_list *to) {
    workspace *space = self->space;
    step *played = TAILQ_FIRST(from);
    TRY(edit_begin(self));
    playback run = {self, space->scene, &space->entries, false};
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
