// What outlasts a connection: its steps of undo, and its entries in a scene's log.
#include "tests/simulation/model/call.h"

// ---- Sessions ----------------------------------------------------------------------------------

static bool waits_in(const undo_session *self, size_t index) {
    return self->waiting[index].author && self->born[index] == model.scenes[index].born;
}

/// Whether the scene may have had to let a waiting history go.
static bool is_crowded(size_t index) {
    size_t count = 0;
    for (size_t i = 0; i < model.sessions.count; i++)
        count += waits_in(model.sessions.items[i], index);
    return count >= MAX_WAITING;
}

undo_session *session_to_resume(call *self, uint64_t client) {
    for (size_t i = 0; i < model.sessions.count; i++) {
        undo_session *each = model.sessions.items[i];
        if (!says(self->request, "resume", each->secret) ||
            (is_guarded() && each->client != client))
            continue;
        bool is_known = each->user;
        for (size_t index = 0; index < SCENE_COUNT; index++)
            is_known |= waits_in(each, index) && each->expires > model.now;
        return is_known ? each : NULL;
    }
    return NULL;
}

void session_end(connection *self, double seconds_left) {
    if (self->session && self->session->user == self) {
        self->session->user = NULL;
        self->session->expires = model.now + seconds_left;
    }
    self->session = NULL;
}

static undo_session *session_create(call *self) {
    CHECK(text_or(self->reply, "session", NULL), "the reply has no session");
    const char *secret = keep_value(member(self->reply, "session"))->valuestring;
    for (size_t i = 0; i < model.sessions.count; i++)
        CHECK(model.sessions.items[i]->secret != secret, "the session is not new");
    undo_session *made = malloc(sizeof *made);
    CHECK(made && ARRAY_PUSH(model.sessions, made), "out of memory");
    *made = (undo_session){.secret = secret, .client = self->sender->client};
    return made;
}

void session_change(call *self, undo_session *resumed, bool is_another) {
    connection *sender = self->sender;
    if (member(self->request, "resume"))
        expect_flag(self->reply, "resumed", resumed);
    if (!keeps_history(sender)) {
        expect_value(self->reply, "session", NULL);
        session_end(sender, is_another ? RESUME_TIME : 0);
        return;
    }
    undo_session *next = resumed                          ? resumed
                         : sender->session && !is_another ? sender->session
                                                          : session_create(self);
    session_end(sender, RESUME_TIME);
    if (next->user) {
        dismiss(next->user, "resumed");
        leave_scene(next->user);
    }
    next->user = sender;
    sender->session = next;
    expect_text(self->reply, "session", next->secret);
}

void session_leave_history(connection *self) {
    size_t index = (size_t)(self->scene - model.scenes);
    end_gesture(&self->steps);
    if (self->session) {
        CHECK(!is_crowded(index), "the model does not know which history gives way");
        history_forget(&self->session->waiting[index]);
        self->session->waiting[index] = self->steps;
        self->session->born[index] = self->scene->born;
    } else {
        history_forget(&self->steps);
    }
    self->steps = (history){0};
}

void session_take_history(connection *self) {
    size_t index = (size_t)(self->scene - model.scenes);
    if (!self->session || !waits_in(self->session, index))
        return;
    history_forget(&self->steps);
    self->steps = self->session->waiting[index];
    self->session->waiting[index] = (history){0};
}

void sessions_forget(void) {
    while (model.sessions.count) {
        undo_session *last = model.sessions.items[--model.sessions.count];
        for (size_t i = 0; i < SCENE_COUNT; i++)
            history_forget(&last->waiting[i]);
        free(last);
    }
}

// ---- The log -----------------------------------------------------------------------------------

void log_edit(call *self, const char *label, const char *gesture) {
    connection *sender = self->sender;
    scene *edited = self->scene;
    if (sender->role < SCENED_ROLE_EDITOR)
        return;
    edited->may_have_stream |= ++sender->edit_count > 100;
    if (!gesture || gesture != sender->logged_gesture) {
        logged made = {sender->client, sender->name,
                       keep_value(member(self->request, "cmd"))->valuestring, label};
        sender->logged_at = edited->log.count;
        CHECK(ARRAY_PUSH(edited->log, made), "out of memory");
    }
    sender->logged_gesture = gesture;
    edited->log.items[sender->logged_at].edits++;
}

void do_changes(call *self) {
    if (is_refused(self) || self->scene->may_have_stream)
        return;
    size_t left = self->scene->log.count, limit = (size_t)number_or(self->request, "limit", 100);
    size_t before = (size_t)number_or(self->request, "before", (double)left + 1);
    left = before > left ? left : before ? before - 1 : 0;
    const cJSON *listed = member(self->reply, "changes"), *each;
    CHECK(length_of(listed) == (limit < left ? limit : left), "there are %zu changes", left);
    cJSON_ArrayForEach (each, listed) {
        expect_number(each, "change", left);
        const logged *wanted = &self->scene->log.items[--left];
        expect_number(each, "client", wanted->client);
        expect_text(each, "name", wanted->name);
        expect_text(each, "command", wanted->command);
        expect_text(each, "label", wanted->label);
        double edits = number_or(each, "edits", 0), most = (double)wanted->edits;
        CHECK(edits == most || (wanted->may_be_short && edits >= 1 && edits < most),
              "change %zu has %g edits", left + 1, most);
    }
    expect_flag(self->reply, "more", left > 0);
}
