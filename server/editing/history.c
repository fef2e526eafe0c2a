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
        emptied->latest = memento_free(emptied->latest, self->space);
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
            *link = memento_free(*link, space);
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

/// Sets `*is_gone` if a node that the memento needs was removed by a behavior, which is no
/// conflict. If a client removed it, that was this one, in a step that is no longer there.
static scened_status check_nodes(const workspace *space, const memento *played, bool *is_gone) {
    for (size_t i = 0; i < memento_needed_nodes(played); i++) {
        if (scened_exists(space->scene, played->nodes[i]))
            continue;
        const node_entry *entry = ledger_node(space, played->nodes[i]);
        if (entry->removed.latest && entry->removed.latest >= entry->written.latest)
            return FAIL(&space->scene->error, SCENED_CONFLICT, "node %" PRIu64 " is gone",
                        played->nodes[i]);
        *is_gone = true;
    }
    return SCENED_OK;
}

/// Undoing a creation must not take another client's work with it.
static scened_status check_doomed(const editor *self, const memento *played) {
    const node_storage *nodes = &self->space->scene->nodes;
    slot top = slot_of(nodes, played->node);
    SUBTREE_EACH (node, nodes, top) {
        const node_entry *entry = ledger_node(self->space, node_id(nodes, node));
        if (entry && stamp_latest_other(&entry->written, self) > played->edit_number)
            return FAIL(&self->space->scene->error, SCENED_CONFLICT,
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
        return edit_will_write_keys(author, played->node, field,
                                    (key_list){played->keys, played->field_count});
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

/// Leaves `*is_hopeless` set if a failure would only repeat.
static scened_status play_one(editor *self, const memento *played, bool *is_hopeless) {
    scened_scene *scene = self->space->scene;
    bool is_gone = false;
    *is_hopeless = true;
    TRY(check_nodes(self->space, played, &is_gone));
    if (is_gone)
        return SCENED_OK;
    if (played->what == FIELD_BIT(CHANGE_CREATION))
        TRY(check_doomed(self, played));
    *is_hopeless = false;

    TRY(declare(self, played));
    scened_status status = memento_restore(played, scene);
    *is_hopeless = status == SCENED_CYCLE;
    if (*is_hopeless)
        return FAIL(&scene->error, SCENED_CONFLICT,
                    "the old parent of node %" PRIu64 " has since been moved under it",
                    played->node);
    if (status != SCENED_OK || played->what != FIELD_BIT(CHANGE_REMOVAL))
        return status;
    TRY(scene_revise(scene, slot_of(&scene->nodes, played->node)));
    return edit_has_created(self, played->node);
}

static scened_status play_all(editor *self, const step *played, bool *is_hopeless) {
    for (const memento *each = played->latest; each; each = each->earlier)
        TRY(memento_check(each, self));
    for (const memento *each = played->latest; each; each = each->earlier)
        TRY(play_one(self, each, is_hopeless));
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
        node_entry *entry = ledger_nearest(space, node_parent(nodes, node), fresh_mark(space));
        if (entry)
            stamp_write(&entry->written, NULL, space->edit_count);
    }
}

scened_status undo_play(editor *self, step_list *from, step_list *to) {
    step *played = TAILQ_FIRST(from);
    TRY(edit_begin(self));
    bool is_hopeless = true;
    scened_status status = play_all(self, played, &is_hopeless);
    if (status != SCENED_OK) {
        edit_abort(self);
        if (is_hopeless) {
            protect_moved(self->space, played);
            history_drop(self, from, played);
        }
        return status;
    }
    // The step takes the edit under way in place of its own. Stamps go before any memento does.
    edit_write_stamps(self);
    free_mementos(self, played);
    take_mementos(self, played);
    played->gesture = NULL;
    TAILQ_REMOVE(from, played, link);
    TAILQ_INSERT_HEAD(to, played, link);
    return edit_commit(self, NULL);
}
