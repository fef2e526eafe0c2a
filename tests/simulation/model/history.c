// Undo and locks. Where the server keeps a ledger, the model goes through everyone's steps after
// each edit, and marks those that it has spoiled.
#include "tests/simulation/model/call.h"

// ---- Locks -------------------------------------------------------------------------------------

static bool is_locked_against(const call *self, const node *locked) {
    return locked->holder && locked->holder != self->sender;
}

void check_locks_above(call *self, const node *inner) {
    for (; inner; inner = tree_parent(self->tree, inner))
        refuse_if(self, is_locked_against(self, inner), SCENED_CONFLICT);
}

void check_locks_below(call *self, const node *top) {
    NODES_EACH(each, self->tree)
    refuse_if(self, is_locked_against(self, each) && tree_is_under(self->tree, each, top->id),
              SCENED_CONFLICT);
}

void do_lock(call *self) {
    node *top = named_node(self, self->request, "node", 0);
    if (!top)
        return;
    check_locks_above(self, top);
    check_locks_below(self, top);
    if (is_refused(self) || top->holder)
        return;
    top->holder = self->sender;
    announce_lock(top->holder, top->id, true);
}

void do_unlock(call *self) {
    node *top = named_node(self, self->request, "node", 0);
    refuse_if(self, top && is_locked_against(self, top) && self->sender->role != SCENED_ROLE_ADMIN,
              SCENED_FORBIDDEN);
    if (is_refused(self) || !top->holder)
        return;
    announce_lock(top->holder, top->id, false);
    top->holder = NULL;
}

void do_locks(call *self) {
    if (is_refused(self))
        return;
    const cJSON *locks = member(self->reply, "locks"), *lock;
    size_t count = 0;
    NODES_EACH(each, self->tree)
    count += each->holder != NULL;
    CHECK(length_of(locks) == count, "there are %zu locks", count);
    cJSON_ArrayForEach (lock, locks) {
        const node *locked = tree_find(self->tree, (scened_id)number_or(lock, "node", 0));
        CHECK(locked && locked->holder, "a listed node has no lock");
        expect_number(lock, "client", locked->holder->client);
    }
}

// ---- Declaring writes --------------------------------------------------------------------------

static void touch(call *self, node *written) {
    if (written)
        written->touched[self->sender - model.connections] = model.moment + 1;
    for (; written; written = tree_parent(self->tree, written))
        written->stirred[self->sender - model.connections] = model.moment + 1;
}

static change *record(call *self, node *written, uint32_t fields) {
    change made = {.fields = fields, .edit = model.moment + 1, .old = *written};
    if (fields & (BIT(PLACE) | BIT(REMOVAL)) && written->parent) {
        node_list siblings = tree_children(self->tree, written->parent, SEES_ALL);
        for (size_t i = 1; i < siblings.count; i++) {
            made.previous =
                siblings.items[i] == written ? siblings.items[i - 1]->id : made.previous;
            made.next = siblings.items[i - 1] == written ? siblings.items[i]->id : made.next;
        }
        made.has_open_place = tree_parent(self->tree, written)->has_open_order;
    }
    if (fields & (BIT(CREATION) | BIT(REMOVAL))) {
        node_list all = tree_walk(self->tree, written, SEES_ALL);
        made.subtree = malloc(sizeof(tree));
        made.subtree->count = all.count;
        for (size_t i = 0; i < all.count; i++)
            made.subtree->nodes[i] = *all.items[i];
    }
    change_list *list = &self->edit->changes;
    CHECK(ARRAY_PUSH(*list, made), "out of memory");
    return &list->items[list->count - 1];
}

static uint64_t next_revision(const call *self, uint64_t revision) {
    return (revision > self->scene->revision_floor ? revision : self->scene->revision_floor) + 1;
}

static void revise(call *self, node *written) {
    check_locks_above(self, written);
    if (self->subject != written->id)
        written->revision = next_revision(self, written->revision);
    self->subject = written->id;
}

void check_room(call *self, const node *parent, size_t height, size_t count) {
    refuse_if(self, self->tree->count + self->scene->reserved + count > model.setup.max_nodes,
              SCENED_LIMIT);
    refuse_if(self, parent && tree_depth(self->tree, parent) + 1 + height > model.setup.max_depth,
              SCENED_LIMIT);
}

void will_write(call *self, node *written, uint32_t fields) {
    const uint32_t both = BIT(ROTATION) | BIT(SCALE);
    answer is_joined = fields & both ? written->local.has_matrix : NO;
    revise(self, written);
    touch(self, written);
    if (fields)
        record(self, written, is_joined == YES ? fields | both : fields)->unsure =
            is_joined == MAYBE ? both : 0;
}

void will_move(call *self, node *moved, node *parent) {
    will_write(self, moved, BIT(PLACE));
    check_locks_above(self, parent);
    touch(self, parent);
    const node *locked = parent;
    while (locked && !locked->holder)
        locked = tree_parent(self->tree, locked);
    if (!parent || locked)
        check_locks_below(self, moved);
}

void will_remove(call *self, node *top) {
    revise(self, top);
    check_locks_below(self, top);
    record(self, top, BIT(REMOVAL));
}

void will_set_camera(call *self) {
    record(self, self->tree->nodes, BIT(CAMERA))->old_camera = self->tree->camera;
}

void has_created(call *self, node *top) {
    check_locks_above(self, tree_parent(self->tree, top));
    touch(self, tree_parent(self->tree, top));
    record(self, top, BIT(CREATION));
    self->subject = top->id;
}

// ---- Steps -------------------------------------------------------------------------------------

void changes_free(change_list *list) {
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i].subtree);
    free(list->items);
    *list = (change_list){0};
}

static void steps_free(step_list *list) {
    for (size_t i = 0; i < list->count; i++)
        changes_free(&list->items[i].changes);
    free(list->items);
    *list = (step_list){0};
}

void history_forget(connection *self) {
    steps_free(&self->undo);
    steps_free(&self->redo);
}

bool keeps_history(const connection *self) {
    return self->wants_history && self->role >= SCENED_ROLE_EDITOR;
}

static answer spoils(const change *later, const change *kept) {
    if (later->fields == BIT(REMOVAL)) {
        bool needs_parent = kept->fields & (BIT(PLACE) | BIT(REMOVAL));
        return tree_find(later->subtree, kept->old.id) ||
                       (needs_parent && tree_find(later->subtree, kept->old.parent))
                   ? YES
                   : NO;
    }
    if (later->old.id != kept->old.id || later->fields == BIT(CREATION))
        return NO;
    if (later->fields & kept->fields)
        return YES;
    return (later->fields | later->unsure) & (kept->fields | kept->unsure) ? MAYBE : NO;
}

static void spoil(step_list *steps, const change_list *later) {
    for (step *each = steps->items; each && each < steps->items + steps->count; each++)
        for (size_t i = 0; i < each->changes.count; i++)
            for (size_t j = 0; j < later->count; j++) {
                answer clash = spoils(&later->items[j], &each->changes.items[i]);
                each->is_spoiled = clash > each->is_spoiled ? clash : each->is_spoiled;
            }
}

static void publish_changes(call *self, tree *before) {
    model.moment++;
    self->scene->is_published = false;
    if (self->edit->last_id > self->scene->last_id && !self->edit->has_made_up_ids)
        self->scene->last_id = self->edit->last_id;
    CONNECTIONS_EACH(each) {
        if (each == self->sender || each->scene != self->scene)
            continue;
        spoil(&each->undo, &self->edit->changes);
        spoil(&each->redo, &self->edit->changes);
    }
    NODES_EACH(each, before) {
        const node *now = each->holder ? tree_find(self->tree, each->id) : each;
        if (!now || now->holder != each->holder)
            announce_lock(each->holder, each->id, false);
    }
}

static const char *keep_text(const cJSON *request, const char *key) {
    return member(request, key) ? keep_value(member(request, key))->valuestring : NULL;
}

void edit_succeed(call *self, tree *before) {
    publish_changes(self, before);
    if (!keeps_history(self->sender))
        return;
    step_list *steps = &self->sender->undo;
    step made = {.command = keep_text(self->request, "cmd"),
                 .label =
                     keep_text(self->request, member(self->request, "label") ? "label" : "cmd"),
                 .gesture = keep_text(self->request, "gesture")};
    step *last = steps->count ? &steps->items[steps->count - 1] : NULL;
    if (!last || !made.gesture || last->gesture != made.gesture) {
        if (last)
            last->gesture = NULL;
        CHECK(ARRAY_PUSH(*steps, made), "out of memory");
        last = &steps->items[steps->count - 1];
    }
    for (size_t i = 0; i < self->edit->changes.count; i++)
        CHECK(ARRAY_PUSH(last->changes, self->edit->changes.items[i]), "out of memory");
    self->edit->changes.count = 0;
    steps_free(&self->sender->redo);
    if (steps->count > model.setup.max_history) {
        changes_free(&steps->items[0].changes);
        memmove(steps->items, steps->items + 1, --steps->count * sizeof(step));
    }
}

// ---- Playing a step back -----------------------------------------------------------------------

static void restore_fields(node *written, const change *played) {
    const pose *old = &played->old.local;
    pose *now = &written->local;
    for (field which = 0; which < VALUE_COUNT; which++)
        if (played->fields & BIT(which))
            written->values[which] = played->old.values[which];
    if (played->fields & BIT(CRITTER))
        written->critter = played->old.critter;
    if (played->fields & BIT(POSITION))
        now->position = old->position;
    bool turns = played->fields & BIT(ROTATION), scales = played->fields & BIT(SCALE);
    if (turns && scales) {
        *now = (pose){now->position, old->scale, old->rotation, old->axes, old->has_matrix};
    } else if ((turns || scales) && (old->has_matrix || now->has_matrix)) {
        pose_forget(now);
    } else if (turns || scales) {
        now->rotation = turns ? old->rotation : now->rotation;
        now->scale = scales ? old->scale : now->scale;
        pose_compose(now);
    }
}

/// Next to an old neighbour. If both have gone, the place is the server's choice.
static void restore_place(call *self, node *moved, const change *played) {
    moved->parent = 0;
    node_list siblings = tree_children(self->tree, played->old.parent, SEES_ALL);
    size_t index = played->previous ? SIZE_MAX : 0;
    for (size_t i = 0; played->previous && i < siblings.count; i++) {
        if (siblings.items[i]->id == played->previous)
            index = i + 1;
        else if (siblings.items[i]->id == played->next && index == SIZE_MAX)
            index = i;
    }
    tree_place(self->tree, moved, played->old.parent, index);
    if (moved->parent && (index == SIZE_MAX || played->has_open_place))
        tree_parent(self->tree, moved)->has_open_order = true;
}

static void revive(call *self, const change *played, node *parent) {
    tree *remains = played->subtree;
    check_room(self, parent, tree_height(remains, remains->nodes), remains->count);
    if (self->refusals)
        return;
    node *top = &self->tree->nodes[self->tree->count];
    NODES_EACH(each, remains) {
        node *back = &self->tree->nodes[self->tree->count++];
        *back = *each;
        back->holder = NULL;
    }
    restore_place(self, top, played);
    top->has_open_revision = true;
    has_created(self, top);
}

/// The server may also spare a node that the step did not create, or one that held an edited node.
static answer would_lose_work(call *self, const change *played, node *top) {
    node_list doomed = tree_walk(self->tree, top, SEES_ALL);
    answer verdict = NO;
    for (size_t i = 0; i < doomed.count; i++) {
        for (size_t other = 0; other < MAX_CONNECTIONS; other++) {
            if (&model.connections[other] == self->sender)
                continue;
            if (doomed.items[i]->touched[other] > played->edit)
                return YES;
            if (doomed.items[i]->stirred[other] > played->edit)
                verdict = MAYBE;
        }
        if (!tree_find(played->subtree, doomed.items[i]->id))
            verdict = MAYBE;
    }
    return verdict;
}

static bool was_dropped(const call *self) {
    return self->actual == SCENED_CONFLICT && strstr(self->message, "dropped");
}

/// The server may play several writes to a node as one, so they are not counted.
static void open_revision(call *self, node *written) {
    written->has_open_revision = true;
    self->subject = written->id;
}

/// False if the step can never be played.
static bool play_change(call *self, const change *played) {
    node *subject = tree_find(self->tree, played->old.id);
    node *parent = tree_find(self->tree, played->old.parent);
    bool needs_parent = played->fields & (BIT(PLACE) | BIT(REMOVAL)) && played->old.parent;
    bool has_lost_subject = has_perished(self->scene, played->old.id);
    bool has_lost_parent = needs_parent && has_perished(self->scene, played->old.parent);
    if (needs_parent && !parent && !has_lost_parent)
        return false;
    if (played->fields != BIT(REMOVAL) && !subject && !has_lost_subject)
        return false;
    if (has_lost_subject || has_lost_parent)
        return true;
    if (played->fields == BIT(REMOVAL)) {
        revive(self, played, parent);
    } else if (played->fields == BIT(CREATION)) {
        answer loses = would_lose_work(self, played, subject);
        if (loses == YES || (loses == MAYBE && was_dropped(self)))
            return false;
        self->subject = 0;
        will_remove(self, subject);
        tree_remove(self->tree, subject->id);
    } else if (played->fields == BIT(CAMERA)) {
        will_set_camera(self);
        self->tree->camera = played->old_camera;
    } else if (played->fields == BIT(PLACE)) {
        open_revision(self, subject);
        will_move(self, subject, parent);
        if (tree_is_under(self->tree, parent, subject->id))
            return self->refusals;
        check_room(self, parent, tree_height(self->tree, subject), 0);
        restore_place(self, subject, played);
    } else {
        open_revision(self, subject);
        will_write(self, subject, played->fields);
        if (played->unsure && self->edit->changes.count)
            self->edit->changes.items[self->edit->changes.count - 1].unsure |= played->unsure;
        restore_fields(subject, played);
    }
    return true;
}

/// The nodes that it has moved stay where they are, so the server may spare what holds them.
static void drop_step(call *self, step_list *from) {
    change_list *changes = &from->items[--from->count].changes;
    model.moment++;
    for (const change *each = changes->items; each && each < changes->items + changes->count;
         each++) {
        node *above = each->fields == BIT(PLACE) ? tree_find(self->tree, each->old.id) : NULL;
        for (; above; above = tree_parent(self->tree, above))
            for (size_t i = 0; i < MAX_CONNECTIONS; i++)
                above->stirred[i] = model.moment;
    }
    changes_free(changes);
}

static void play(call *self, step_list *from, step_list *to) {
    static tree before;
    if (refuse_if(self, from->count == 0, SCENED_NOT_FOUND))
        return;
    step played = from->items[from->count - 1];
    tree_copy(&before, self->tree);
    bool is_playable =
        played.is_spoiled == NO || (played.is_spoiled == MAYBE && !was_dropped(self));
    for (size_t i = played.changes.count; i-- > 0 && is_playable && !self->refusals;)
        is_playable = play_change(self, &played.changes.items[i]);
    refuse_if(self, !is_playable, SCENED_CONFLICT);
    CHECK(is_playable != was_dropped(self), "the step should be %s",
          is_playable ? "kept" : "dropped");
    if (is_refused(self)) {
        tree_copy(self->tree, &before);
        if (!is_playable)
            drop_step(self, from);
        return;
    }
    expect_text(self->reply, "label", played.label);
    NODES_EACH(each, self->tree) {
        const node *old = each->has_open_revision ? tree_find(&before, each->id) : NULL;
        each->revision = old ? next_revision(self, old->revision) : each->revision;
    }
    publish_changes(self, &before);
    changes_free(&from->items[--from->count].changes);
    CHECK(ARRAY_PUSH(*to, (step){self->edit->changes, played.command, played.label, NULL, NO}),
          "out of memory");
    self->edit->changes = (change_list){0};
}

void do_undo(call *self) {
    play(self, &self->sender->undo, &self->sender->redo);
}

void do_redo(call *self) {
    play(self, &self->sender->redo, &self->sender->undo);
}

static void expect_steps(call *self, const char *key, const step_list *steps) {
    size_t limit = (size_t)number_or(self->request, "limit", 1000), left = steps->count;
    const cJSON *listed = member(self->reply, key), *each;
    CHECK(length_of(listed) == (limit < left ? limit : left), "%s has %zu steps", key, left);
    cJSON_ArrayForEach (each, listed) {
        expect_text(each, "label", steps->items[--left].label);
        expect_text(each, "cmd", steps->items[left].command);
    }
}

void do_history(call *self) {
    if (is_refused(self))
        return;
    expect_steps(self, "undo", &self->sender->undo);
    expect_steps(self, "redo", &self->sender->redo);
}
