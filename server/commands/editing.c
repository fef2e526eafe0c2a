// Commands for undo and for locks.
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
    if (call_scene(self, KEY_NONE, undo_play(own, from, to)) != SCENED_OK)
        return error_add_context(&self->error, "cannot %s%s", verb,
                                 own->step_count < steps ? ", so the step was dropped"
                                                         : " for now");
    return SCENED_OK;
}

scened_status run_undo(call *self, const arguments *args) {
    (void)args;
    return play(self, &self->member->editor->undo, &self->member->editor->redo);
}

scened_status run_redo(call *self, const arguments *args) {
    (void)args;
    return play(self, &self->member->editor->redo, &self->member->editor->undo);
}

static void list_steps(call *self, const char *key, const step_list *steps, size_t limit) {
    reply_open(self, key, '[');
    for (const step *each = TAILQ_FIRST(steps); each && limit--; each = TAILQ_NEXT(each, link)) {
        reply_open(self, NULL, '{');
        reply_text(self, "label", each->label);
        reply_text(self, "cmd", each->command);
        json_write_key(&self->reply, "node");
        json_write_id(&self->reply, each->node);
        reply_close(self, '}');
    }
    reply_close(self, ']');
}

scened_status run_history(call *self, const arguments *args) {
    size_t limit = argument_count(args, KEY_LIMIT, SIZE_MAX);
    list_steps(self, "undo", &self->member->editor->undo, limit);
    list_steps(self, "redo", &self->member->editor->redo, limit);
    return SCENED_OK;
}

static lock_table *locks_of(call *self) {
    return &self->member->editor->space->locks;
}

scened_status run_lock(call *self, const arguments *args) {
    scened_id node;
    TRY(call_node(self, args, KEY_NODE, SCENED_NO_NODE, &node));
    return call_scene(self, KEY_NONE,
                      locks_take(locks_of(self), node, &self->member->editor->holder));
}

scened_status run_unlock(call *self, const arguments *args) {
    scened_id node;
    TRY(call_node(self, args, KEY_NODE, SCENED_NO_NODE, &node));
    const lock *found = locks_find(locks_of(self), node);
    if (found && found->holder != &self->member->editor->holder &&
        self->client->rights->role != SCENED_ROLE_ADMIN)
        return FAIL(&self->error, SCENED_FORBIDDEN,
                    "node %" PRIu64 " is locked by client %" PRIu64
                    ", and only an admin can end another's lock",
                    node, found->holder->client);
    locks_release(locks_of(self), node);
    return SCENED_OK;
}

scened_status run_locks(call *self, const arguments *args) {
    (void)args;
    lock_table *locks = locks_of(self);
    locks_prune(locks);
    reply_open(self, "locks", '[');
    for (size_t i = 0; i < locks->held.count; i++) {
        reply_open(self, NULL, '{');
        reply_int(self, "node", locks->held.items[i].node);
        reply_int(self, "client", locks->held.items[i].holder->client);
        reply_close(self, '}');
    }
    reply_close(self, ']');
    return SCENED_OK;
}
