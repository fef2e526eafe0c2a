// Commands for undo, for the log of changes and for locks. The work is in server/editing.
#include "server/commands/table.h"
#include "server/editing/workspace.h"

enum {
    DEFAULT_CHANGES = 100,
    MAX_NODES_LISTED = 100, ///< Of one change.
};

// ---- Undo --------------------------------------------------------------------------------------

/// The rest of the reply must be written already.
static scened_status play_first(call *self, step_list *from, step_list *to) {
    editor *own = self->member->editor;
    const char *verb = self->caption.command;
    TRY(call_check_reply(self, strlen("}")));
    size_t steps = own->step_count;
    if (call_scene(self, NULL, undo_play(own, from, to, verb)) != SCENED_OK)
        return error_add_context(&self->error, "cannot %s%s", verb,
                                 own->step_count < steps ? ", so the step was dropped"
                                                         : " for now");
    return SCENED_OK;
}

static scened_status play(call *self, step_list *from, step_list *to) {
    if (TAILQ_EMPTY(from))
        return FAIL(&self->error, SCENED_NOT_FOUND, "there is nothing to %s%s",
                    self->caption.command,
                    self->member->editor->keeps_history
                        ? ""
                        : ": send \"history\":true in \"hello\" to keep edits");
    reply_text(self, "label", TAILQ_FIRST(from)->label);
    return play_first(self, from, to);
}

static scened_status run_undo(call *self, const arguments *args) {
    (void)args;
    return play(self, &self->member->editor->undo, &self->member->editor->redo);
}

static scened_status run_redo(call *self, const arguments *args) {
    (void)args;
    return play(self, &self->member->editor->redo, &self->member->editor->undo);
}

static scened_status run_cancel(call *self, const arguments *args) {
    step_list *steps = &self->member->editor->undo;
    const char *open = TAILQ_EMPTY(steps) ? NULL : TAILQ_FIRST(steps)->gesture;
    bool is_open = open && argument_is(args, "gesture", open);
    reply_bool(self, "cancelled", is_open);
    return is_open ? play_first(self, steps, NULL) : SCENED_OK;
}

static void list_steps(call *self, const char *key, const step_list *steps, size_t limit) {
    reply_open(self, key, '[');
    for (const step *each = TAILQ_FIRST(steps); each && limit--; each = TAILQ_NEXT(each, link)) {
        reply_open(self, NULL, '{');
        reply_text(self, "label", each->label);
        reply_text(self, "cmd", each->command);
        reply_id(self, "node", each->node);
        reply_close(self, '}');
    }
    reply_close(self, ']');
}

static scened_status run_history(call *self, const arguments *args) {
    size_t limit = argument_count(args, "limit", SIZE_MAX);
    list_steps(self, "undo", &self->member->editor->undo, limit);
    list_steps(self, "redo", &self->member->editor->redo, limit);
    return SCENED_OK;
}

// ---- Who did what ------------------------------------------------------------------------------

/// The sorted ids of a subtree, or the one id of a node that is gone. False if memory ran out.
static bool list_subtree(const scened_scene *scene, scened_id top, id_array *ids) {
    const node_storage *nodes = &scene->nodes;
    slot from = readable_slot(scene, top);
    if (!from)
        return ARRAY_PUSH(*ids, top);
    id_set found = {0};
    SUBTREE_EACH (each, nodes, from)
        id_set_add(&found, node_id(nodes, each));
    bool has_room = !found.failed && ARRAY_RESERVE(*ids, found.count);
    if (has_room)
        ids->count = id_set_take(&found, 0, ids->items, found.count);
    id_set_free(&found);
    return has_room;
}

static void reply_change(call *self, const log_record *record) {
    scened_id nodes[MAX_NODES_LISTED];
    size_t count = log_record_nodes(record, nodes, COUNT_OF(nodes));
    reply_open(self, NULL, '{');
    reply_int(self, "change", record->number);
    reply_int(self, "client", record->client);
    reply_text(self, "name", record->name);
    reply_number(self, "time", record->time);
    reply_text(self, "label", record->label);
    reply_text(self, "command", record->command);
    reply_ids(self, "nodes", nodes, count < COUNT_OF(nodes) ? count : COUNT_OF(nodes));
    reply_int(self, "nodeCount", count);
    reply_int(self, "edits", record->edits);
    reply_close(self, '}');
}

/// With no `wanted` nodes, it lists every change.
static scened_status list_changes(call *self, const arguments *args, const id_array *wanted) {
    edit_log *log = &self->member->editor->space->log;
    size_t left = argument_count(args, "limit", DEFAULT_CHANGES);
    uint64_t before = argument_count(args, "before", SIZE_MAX);
    reply_open(self, "changes", '[');
    log_entry *each;
    TAILQ_FOREACH (each, &log->entries, link) {
        if (each->record.number >= before)
            continue;
        if (!edit_log_refresh(log, each))
            return FAIL_MEMORY(&self->error);
        if (wanted->count > 0 && !log_record_concerns(&each->record, wanted->items, wanted->count))
            continue;
        if (left-- == 0)
            break;
        reply_change(self, &each->record);
        TRY(call_check_reply(self, 0));
    }
    reply_close(self, ']');
    reply_bool(self, "more", each);
    return SCENED_OK;
}

static scened_status run_changes(call *self, const arguments *args) {
    id_array wanted = {0};
    if (args->node != SCENED_ROOT && !list_subtree(self->scene, args->node, &wanted))
        return FAIL_MEMORY(&self->error);
    scened_status status = list_changes(self, args, &wanted);
    free(wanted.items);
    return status;
}

// ---- Locks -------------------------------------------------------------------------------------

static scened_status run_lock(call *self, const arguments *args) {
    return locks_take(self->member->editor, args->node);
}

static scened_status run_unlock(call *self, const arguments *args) {
    const editor *own = self->member->editor;
    const lock *found = locks_find(own->space, args->node);
    if (found && found->holder != own && self->client->rights->role != SCENED_ROLE_ADMIN)
        return FAIL(&self->error, SCENED_FORBIDDEN,
                    "%s is locked by %s, and only an admin can end another's lock",
                    mention_node(self->scene, args->node).text, mention_editor(found->holder).text);
    locks_release(own->space, args->node, own);
    return SCENED_OK;
}

static scened_status run_locks(call *self, const arguments *args) {
    (void)args;
    workspace *space = self->member->editor->space;
    workspace_prune_locks(space);
    reply_open(self, "locks", '[');
    for (size_t i = 0; i < space->locks.count; i++) {
        reply_open(self, NULL, '{');
        reply_int(self, "node", space->locks.items[i].node);
        reply_int(self, "client", space->locks.items[i].holder->client);
        reply_close(self, '}');
    }
    reply_close(self, ']');
    return SCENED_OK;
}

// ---- Declarations -------------------------------------------------------------------------------

// clang-format off
static const value_type undo_reply = {.name = "UndoReply", MEMBERS(
    HAS("label", &type_text, "That of the step."))};

static const value_type history_step_type = {.name = "HistoryStep", .summary = "What one `undo` or `redo` would play.", MEMBERS(
    HAS("label", &type_text, NULL),
    HAS("cmd", &type_text, NULL),
    HAS("node", OR_NULL(&type_node_id), NULL))};

static const value_type change_type = {.name = "Change", .summary = "What one client did: an edit, a gesture, an `undo`, a `redo` or a `cancel`.", MEMBERS(
    HAS("change", &type_count, "Its number. Later ones are higher."),
    HAS("client", &type_client, NULL),
    HAS("name", &type_text, "The name that the client had then."),
    HAS("time", &type_number, "When it began, in seconds since 1970."),
    HAS("label", &type_text, "As in `history`. For an `undo`, a `redo` or a `cancel`, that of the step."),
    HAS("command", &type_text, "That of its first edit."),
    HAS("nodes", &type_node_ids, "Those that it wrote, added or removed, without their descendants: the first 100 by id."),
    HAS("nodeCount", &type_count, "How many there are in all."),
    HAS("edits", &type_count, "How many edits it stands for."))};

static const value_type lock_type = {.name = "Lock", MEMBERS(
    HAS("node", &type_node_id, NULL),
    HAS("client", &type_client, NULL))};

const command editing_commands[] = {
    {"undo", run_undo, EDITOR, EDITS,
     "Takes back this connection's last step. It needs `history` in `hello`.",
     .reply = &undo_reply},

    {"redo", run_redo, EDITOR, EDITS,
     "Does the last undone step again.",
     .reply = &undo_reply},

    {"cancel", run_cancel, EDITOR, EDITS,
     "Takes back a gesture that is still open, and leaves the steps as they were before it. It needs `history` in `hello`.",
     TAKES(HAS("gesture", &type_text, "The gesture.")),
     REPLIES(HAS("cancelled", &type_bool, "False if the latest step is not that gesture, so that nothing was done."))},

    {"history", run_history, EDITOR, 0,
     "Lists this connection's steps.",
     TAKES(MAY_HAVE("limit", &type_count, "The most steps to give of each.")),
     REPLIES(HAS("undo", LIST_OF(&history_step_type), "The next step first."),
             HAS("redo", LIST_OF(&history_step_type), "The next step first."))},

    {"changes", run_changes, EDITOR, NODE_MAY_BE_GONE,
     "Lists who did what in the scene.",
     TAKES(MAY_HAVE("node", &type_node, "Only what concerns this subtree. The id of a removed node will do. Default: everything."),
           MAY_HAVE("limit", &type_count, "The most to give. Default: 100."),
           MAY_HAVE("before", &type_count, "Only those whose `change` is lower.")),
     REPLIES(HAS("changes", LIST_OF(&change_type), "Newest first."),
             HAS("more", &type_bool, "Whether `limit` has left any out."))},

    {"lock", run_lock, EDITOR, 0,
     "Keeps other connections from editing a subtree.",
     TAKES(HAS("node", &type_node, "The top of the subtree."))},

    {"unlock", run_unlock, EDITOR, 0,
     "Ends the lock on a node, if it has one.",
     TAKES(HAS("node", &type_node, "The node that was locked."))},

    {"locks", run_locks, EDITOR, 0,
     "Lists the scene's locks.",
     REPLIES(HAS("locks", LIST_OF(&lock_type), NULL))},

    {0},
};
// clang-format on
