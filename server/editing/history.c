// Each editor's steps of undo and redo, the bounds on them, and playing one back.
//
// An undo is an edit like any other: it declares its writes, so its own mementos become the
// opposite step. It first asks the ledger whether the work of another client stands in the way.
#include "server/editing/workspace.h"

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

/// A drag writes the same fields over and over, and only the first of those is worth keeping.
static void drop_covered(editor *self, const step *joined) {
    workspace *space = self->space;
    for (memento **link = &space->current.latest; *link;) {
        memento *each = *link;
        bool is_covered = memento_is_covered(each, self, joined->first_edit);
        // These depend on what else is in their list at the time, so each must be played back.
        bool is_ordered =
            each->what & (FIELD_BIT(FIELD_PARENT) | FIELD_BIT(FIELD_BEHAVIORS) | LINK_FIELDS);
        if (is_covered && !is_ordered) {
            *link = memento_free(each, space);
            continue;
        }
        if (is_covered) {
            each->size -= poses_size(each->poses);
            poses_free(each->poses, space);
            each->poses = NULL;
        }
        link = &each->earlier;
    }
}

/// Moves the mementos of the edit under way into a step.
static void take_mementos(editor *self, step *into) {
    workspace *space = self->space;
    memento **link = &space->current.latest;
    for (; *link; link = &(*link)->earlier)
        add_size(self, into, (*link)->size);
    *link = into->latest;
    into->latest = space->current.latest;
    space->current.latest = NULL;
}

void history_end_gesture(editor *self) {
    if (!TAILQ_EMPTY(&self->undo))
        TAILQ_FIRST(&self->undo)->gesture = NULL;
    history_drop_all(self, &self->shelved);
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
    history_end_gesture(self);
    if (shown->gesture)
        TAILQ_CONCAT(&self->shelved, &self->redo, link);
    history_drop_all(self, &self->redo);
    TAILQ_INSERT_HEAD(&self->undo, begun, link);
    self->step_count++;
    return begun;
}

bool history_add(editor *self, const caption *shown) {
    step *latest = TAILQ_FIRST(&self->undo);
    bool joins =
        latest && latest->gesture && shown->gesture && strcmp(latest->gesture, shown->gesture) == 0;
    if (joins)
        drop_covered(self, latest);
    else if (!(latest = begin_step(self, shown)))
        return false;
    take_mementos(self, latest);
    return true;
}

static void drop_oldest(editor *self) {
    step_list *list = TAILQ_EMPTY(&self->undo) ? &self->redo : &self->undo;
    if (!TAILQ_EMPTY(&self->shelved))
        list = &self->shelved;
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

// ---- Conflicts ---------------------------------------------------------------------------------

static mention mention_client(const workspace *space, uint64_t client) {
    return mention_of("client", client, edit_log_name_of(&space->log, client));
}

/// A node of a memento, which may be gone.
static mention mention_needed(const scened_scene *scene, const memento *played, scened_id node) {
    if (node == played->node && played->name && !scened_exists(scene, node))
        return mention_of("node", node, part_text(played->name, 0));
    return mention_node(scene, node);
}

/// The latest write to a field by anyone else must still be the one that the memento was made on.
static scened_status check_field(const editor *self, const memento *played,
                                 const replaced_stamp *old) {
    const field_entry *field = old->entry;
    signature then = stamp_latest_other(&old->written, self->author);
    signature now = stamp_latest_other(&field->written, self->author);
    if (now.edit == then.edit)
        return SCENED_OK;
    scened_scene *scene = self->space->scene;
    bool is_newer = now.edit > then.edit;
    mention who = mention_client(self->space, is_newer ? now.client : then.client);
    if (field->field == CHANGE_CAMERA)
        return FAIL(&scene->error, SCENED_CONFLICT, "%s has since %s the camera", who.text,
                    is_newer ? "set" : "taken back a change of");
    const field_row *row = &field_table[field->field];
    const char *quote = FIELD_BIT(field->field) & KEYED_FIELDS ? "\"" : "";
    return FAIL(&scene->error, SCENED_CONFLICT, "%s has since %s the %s%s%s%.64s%s of %s", who.text,
                is_newer ? "written" : "taken back a change of", row->noun ? row->noun : row->name,
                *quote ? " " : "", quote, field->key, quote,
                mention_needed(scene, played, field->node).text);
}

/// Sets `*is_gone` if a node that the memento needs was removed by a behavior, which is no
/// conflict.
static scened_status check_nodes(const workspace *space, const memento *played, bool *is_gone) {
    scened_scene *scene = space->scene;
    for (size_t i = 0; i < played->needed_count; i++) {
        scened_id node = played->nodes[i];
        if (scened_exists(scene, node))
            continue;
        uint64_t remover = ledger_node(space, node)->removed_by;
        if (remover)
            return FAIL(&scene->error, SCENED_CONFLICT, "%s has since removed %s",
                        mention_client(space, remover).text,
                        mention_needed(scene, played, node).text);
        *is_gone = true;
    }
    return SCENED_OK;
}

/// An id cannot be there twice.
static scened_status check_still_removed(scened_scene *scene, const scene_image *removed) {
    for (size_t i = 0; i < removed->nodes.count; i++)
        if (scened_exists(scene, removed->nodes.items[i].id))
            return FAIL(&scene->error, SCENED_CONFLICT,
                        "%s is back already, since a version was restored",
                        mention_node(scene, removed->nodes.items[i].id).text);
    return SCENED_OK;
}

/// Undoing a creation must not take with it what another client has done since `first_edit`.
static scened_status check_doomed(const editor *self, scened_id top, uint64_t first_edit) {
    scened_scene *scene = self->space->scene;
    const node_storage *nodes = &scene->nodes;
    slot from = slot_of(nodes, top);
    SUBTREE_EACH (node, nodes, from) {
        const node_entry *entry = ledger_node(self->space, node_id(nodes, node));
        signature work = entry ? ledger_latest_other(entry, self) : (signature){0};
        if (work.edit <= first_edit)
            continue;
        mention doomed = mention_node(scene, node_id(nodes, node));
        if (!work.client)
            return FAIL(&scene->error, SCENED_CONFLICT,
                        "%s would go, and it holds a node whose move can no longer be undone",
                        doomed.text);
        return FAIL(&scene->error, SCENED_CONFLICT,
                    "%s would go, and %s has since worked on it or under it", doomed.text,
                    mention_client(self->space, work.client).text);
    }
    return SCENED_OK;
}

/// It blames whoever else has last written a node on the way from the old parent up to the node.
static scened_status refuse_cycle(const editor *self, const memento *played) {
    scened_scene *scene = self->space->scene;
    signature last = {0};
    for (scened_id at = played->place.parent; at && at != played->node;
         at = scened_parent(scene, at)) {
        const node_entry *entry = ledger_node(self->space, at);
        signature work = entry ? ledger_latest_other(entry, self) : last;
        last = work.edit > last.edit ? work : last;
    }
    return FAIL(&scene->error, SCENED_CONFLICT,
                "the old parent of %s has since been moved under it%s%s",
                mention_node(scene, played->node).text, last.client ? " by " : "",
                last.client ? mention_client(self->space, last.client).text : "");
}

// ---- Playing one back --------------------------------------------------------------------------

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

static scened_status check_fields(const editor *self, const memento *played) {
    for (size_t i = 0; i < played->field_count; i++)
        TRY(check_field(self, played, &played->fields[i]));
    return SCENED_OK;
}

static scened_status check_playable(const editor *self, const memento *played, uint64_t first_edit,
                                    bool *is_gone) {
    TRY(check_nodes(self->space, played, is_gone));
    if (*is_gone)
        return SCENED_OK;
    if (played->what == FIELD_BIT(CHANGE_CREATION))
        return check_doomed(self, played->node, first_edit);
    return played->removed ? check_still_removed(self->space->scene, played->removed) : SCENED_OK;
}

/// Leaves `*is_hopeless` set if a failure would only repeat.
static scened_status play_one(editor *self, const memento *played, uint64_t first_edit,
                              bool *is_hopeless) {
    scened_scene *scene = self->space->scene;
    bool is_gone = false;
    *is_hopeless = false;
    scened_status verdict = check_playable(self, played, first_edit, &is_gone);
    if (played->manner == WRITE_ECHO &&
        (verdict || check_fields(self, played) || prefabs_echo_is_void(scene, played)))
        return SCENED_OK;
    if (verdict != SCENED_OK || is_gone) {
        *is_hopeless = true;
        return verdict;
    }

    TRY(prefabs_will_play(self, played));
    self->space->current.skips_poses = !played->poses;
    TRY(declare(self, played));
    for (size_t i = 0; i < played->field_count; i++)
        TRY(ledger_take_back(self->space, &played->fields[i]));
    scened_status status = memento_restore(played, scene);
    *is_hopeless = status == SCENED_CYCLE;
    if (*is_hopeless)
        return refuse_cycle(self, played);
    if (status == SCENED_OK && played->poses)
        return poses_restore(played->poses, self);
    if (status != SCENED_OK || played->what != FIELD_BIT(CHANGE_REMOVAL))
        return status;
    TRY(scene_revise(scene, slot_of(&scene->nodes, played->node)));
    return edit_has_created(self, played->node);
}

static scened_status play_all(editor *self, const step *played, bool *is_hopeless) {
    for (const memento *each = played->latest; each; each = each->earlier)
        if (each->manner != WRITE_ECHO)
            TRY(check_fields(self, each));
    for (const memento *each = played->latest; each; each = each->earlier)
        TRY(play_one(self, each, played->first_edit, is_hopeless));
    self->space->current.skips_poses = false;
    return SCENED_OK;
}

/// The nodes that a dropped step has moved stay where they are for good. They must not vanish when
/// an earlier step, which created their new parent, is undone.
static void protect_moved(workspace *space, const step *dropped) {
    const node_storage *nodes = &space->scene->nodes;
    for (const memento *each = dropped->latest; each; each = each->earlier) {
        slot node = each->what == FIELD_BIT(FIELD_PARENT) ? slot_of(nodes, each->node) : NO_SLOT;
        if (node && node_parent_id(nodes, node) != each->place.parent)
            ledger_protect(space, node_parent(nodes, node));
    }
}

scened_status undo_play(editor *self, step_list *from, step_list *to, const char *command) {
    step *played = TAILQ_FIRST(from);
    TRY(edit_begin(self));
    self->space->current.is_playback = true;
    bool is_hopeless = true;
    scened_status status = play_all(self, played, &is_hopeless);
    if (status != SCENED_OK) {
        edit_abort(self);
        if (is_hopeless) {
            protect_moved(self->space, played);
            history_end_gesture(self);
            history_drop(self, from, played);
        }
        return status;
    }
    TRY(edit_accept(self, &(caption){.command = command, .label = played->label}));
    // The step takes the edit under way in place of its own.
    free_mementos(self, played);
    take_mementos(self, played);
    if (to) {
        history_end_gesture(self);
        TAILQ_REMOVE(from, played, link);
        TAILQ_INSERT_HEAD(to, played, link);
    } else {
        assert(played->gesture && TAILQ_EMPTY(&self->redo));
        TAILQ_CONCAT(&self->redo, &self->shelved, link);
        history_drop(self, from, played);
    }
    return edit_finish(self);
}
