// Commands for undo and for locks. The work behind them is in server/editing.
#include "server/commands/table.h"
#include "server/editing/workspace.h"

#include <inttypes.h>

static scened_status play(call *self, step_list *from, step_list *to) {
    editor *own = self->member->editor;
    const char *verb = self->caption.command;
    if (TAILQ_EMPTY(from))
        return FAIL(&self->error, SCENED_NOT_FOUND, "there is nothing to %s%s", verb,
                    own->keeps_history ? "" : ": send \"history\":true in \"hello\" to keep edits");
    reply_text(self, "label", TAILQ_FIRST(from)->label);
    TRY(call_check_reply(self, strlen("}")));
    size_t steps = own->step_count;
    if (call_scene(self, NULL, undo_play(own, from, to)) != SCENED_OK)
        return error_add_context(&self->error, "cannot %s%s", verb,
                                 own->step_count < steps ? ", so the step was dropped"
                                                         : " for now");
    return SCENED_OK;
}

static scened_status run_undo(call *self, const arguments *args) {
    (void)args;
    return play(self, &self->member->editor->undo, &self->member->editor->redo);
}

static scened_status run_redo(call *self, const arguments *args) {
    (void)args;
    return play(self, &self->member->editor->redo, &self->member->editor->undo);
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

static scened_status run_lock(call *self, const arguments *args) {
    return locks_take(self->member->editor, args->node);
}

static scened_status run_unlock(call *self, const arguments *args) {
    const editor *own = self->member->editor;
    const lock *found = locks_find(own->space, args->node);
    if (found && found->holder != own && self->client->rights->role != SCENED_ROLE_ADMIN)
        return FAIL(&self->error, SCENED_FORBIDDEN,
                    "node %" PRIu64 " is locked by client %" PRIu64
                    ", and only an admin can end another's lock",
                    args->node, found->holder->client);
    locks_release(own->space, args->node);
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

    {"history", run_history, EDITOR, 0,
     "Lists this connection's steps.",
     TAKES(MAY_HAVE("limit", &type_count, "The most steps to give of each.")),
     REPLIES(HAS("undo", LIST_OF(&history_step_type), "The next step first."),
             HAS("redo", LIST_OF(&history_step_type), "The next step first."))},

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
