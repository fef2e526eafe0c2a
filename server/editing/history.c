#include "server/editing/history.h"

#include <stdlib.h>

static void add_size(editor *self, step *grown, size_t size) {
    grown->size += size;
    self->history_size += size;
    self->space->history_size += size;
}

static void free_mementos(editor *self, step *emptied) {
    while (emptied->latest) {
        add_size(self, emptied, -emptied->latest->size);
        emptied->latest = memento_free(emptied->latest, self->space->scene, &self->space->watches);
    }
}

void history_drop(editor *self, step_list *list, step *dropped) {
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
            *link = memento_free(*link, space->scene, &space->watches);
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

void history_turn_over(editor *self, step_list *from, step_list *to) {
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
