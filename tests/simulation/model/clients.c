// Connections: who they are, which scene they are in, and what they hear of each other.
#include "tests/simulation/model/call.h"

#include <stdarg.h>
#include <stdio.h>

const char *const role_words[] = {"", "viewer", "player", "editor", "admin"};

bool is_guarded(void) {
    return model.setup.has_tokens || model.setup.guests;
}

uint64_t onlooker_of(const connection *self) {
    return self->role >= SCENED_ROLE_EDITOR ? SEES_ALL : self->client;
}

// ---- Events ------------------------------------------------------------------------------------

void expect_event(connection *listener, const char *format, ...) {
    char text[512];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    CHECK(ARRAY_PUSH(listener->events, cJSON_Parse(text)), "out of memory");
}

static bool hears(const connection *listener, const connection *about, const char *event) {
    return listener->scene == about->scene &&
           lists_text(member(listener->subscription, "events"), event);
}

void announce_lock(const connection *holder, scened_id locked, bool is_held) {
    CONNECTIONS_EACH(each)
    if (hears(each, holder, "lock"))
        expect_event(
            each, "{\"event\":\"lock\",\"client\":%" PRIu64 ",\"node\":%" PRIu64 ",\"locked\":%s}",
            holder->client, locked, is_held ? "true" : "false");
}

void announce_broken_lock(const connection *holder, scened_id locked, const connection *by) {
    CONNECTIONS_EACH(each)
    if (each == holder || hears(each, holder, "lock"))
        expect_event(each,
                     "{\"event\":\"lock\",\"client\":%" PRIu64 ",\"node\":%" PRIu64
                     ",\"locked\":false,\"by\":%" PRIu64 ",\"byName\":\"%s\"}",
                     holder->client, locked, by->client, by->name);
}

void announce_input(const connection *sender, scened_id target, const cJSON *event) {
    char *data = cJSON_PrintUnformatted(event);
    CONNECTIONS_EACH(each)
    if (hears(each, sender, "input"))
        expect_event(
            each, "{\"event\":\"input\",\"client\":%" PRIu64 ",\"node\":%" PRIu64 ",\"data\":%s}",
            sender->client, target, data);
    free(data);
}

static void announce(const connection *about, const char *event) {
    char *state = cJSON_PrintUnformatted(about->presence);
    CONNECTIONS_EACH(each)
    if (each != about && hears(each, about, event))
        expect_event(each, "{\"event\":\"%s\",\"client\":%" PRIu64 ",\"name\":\"%s\",\"state\":%s}",
                     event, about->client, about->name, state ? state : "null");
    free(state);
}

// ---- Coming and going --------------------------------------------------------------------------

/// Whether another connection of the same client came into its scene before `moment`.
static bool has_twin(const connection *self, uint64_t moment) {
    CONNECTIONS_EACH(each)
    if (each != self && each->scene == self->scene && each->client == self->client &&
        each->entered < moment)
        return true;
    return false;
}

static void enter_scene(connection *self, scene *entered) {
    self->scene = entered;
    self->entered = ++model.moment;
    self->has_lost_scene = false;
    self->steps.author = model.moment;
    self->logged_gesture = NULL;
    self->edit_count = 0;
    if (entered)
        session_take_history(self);
    if (entered && !has_twin(self, UINT64_MAX))
        announce(self, "joined");
}

void leave_scene(connection *self) {
    if (!self->scene)
        return;
    self->subscription = self->presence = NULL;
    session_leave_history(self);
    NODES_EACH(each, &self->scene->tree) {
        if (each->holder != self)
            continue;
        announce_lock(self, each->id, false);
        each->holder = NULL;
    }
    if (!has_twin(self, UINT64_MAX))
        announce(self, "disconnected");
    self->scene->vacant_since = model.now;
    self->scene = NULL;
}

static scened_role role_of_stranger(void) {
    return is_guarded() ? model.setup.guests : SCENED_ROLE_ADMIN;
}

bool admit(connection *self) {
    if (!self->role && (self->role = role_of_stranger())) {
        self->is_guest = is_guarded();
        enter_scene(self, model.scenes);
    }
    return self->role;
}

void model_connect(connection *self, uint64_t client) {
    CHECK(client > model.last_client, "the client id %" PRIu64 " is not new", client);
    model.last_client = client;
    *self = (connection){.is_open = true,
                         .client = client,
                         .scenes = EVERY_SCENE,
                         .opened = model.now,
                         .name = "",
                         .upload = -1};
}

void model_disconnect(connection *self) {
    leave_scene(self);
    session_end(self, RESUME_TIME);
    for (size_t i = 0; i < self->events.count; i++)
        cJSON_Delete(self->events.items[i]);
    free(self->events.items);
    *self = (connection){0};
}

void dismiss(connection *self, const char *reason) {
    if (!self->is_open || self->dismissal)
        return;
    self->dismissal = reason;
    expect_event(self, "{\"event\":\"closing\",\"reason\":\"%s\"}", reason);
}

// ---- Tokens ------------------------------------------------------------------------------------

#define TOKENS_EACH(each)                                                                          \
    for (token * (each) = model.tokens.items;                                                      \
         (each) && (each) < model.tokens.items + model.tokens.count; (each)++)

static token *valid_token(const char *text) {
    TOKENS_EACH(each)
    if (!each->has_ended && strcmp(each->text, text) == 0)
        return each;
    return NULL;
}

static void end_tokens(uint64_t client, const char *reason) {
    TOKENS_EACH(each)
    each->has_ended |= each->client == client;
    CONNECTIONS_EACH(each)
    if (each->client == client)
        dismiss(each, reason);
}

static void add_token(call *self, token made) {
    CHECK(text_or(self->reply, "token", NULL), "the reply has no token");
    made.text = keep_value(member(self->reply, "token"))->valuestring;
    CHECK(ARRAY_PUSH(model.tokens, made), "out of memory");
}

void model_pass_time(double seconds) {
    model.now += seconds;
    model.has_unsaved_ticks = false;
    expire_scenes();
    TOKENS_EACH(each)
    if (!each->has_ended && each->expires && each->expires <= model.now)
        end_tokens(each->client, "expired");
    CONNECTIONS_EACH(each)
    if (is_guarded() && !each->role && each->opened + HELLO_TIMEOUT <= model.now)
        dismiss(each, "timeout");
}

static bool covers(const connection *admin, unsigned scenes) {
    return (scenes & ~admin->scenes) == 0;
}

void do_create_token(call *self) {
    token made = {.origin = CREATED, .scenes = member(self->request, "scenes") ? 0 : EVERY_SCENE};
    for (size_t i = 0; i < SCENE_COUNT; i++)
        made.scenes |=
            lists_text(member(self->request, "scenes"), model.scenes[i].name) ? BIT(i) : 0;
    while (!says(self->request, "role", role_words[made.role]))
        made.role++;
    if (member(self->request, "expiresIn"))
        made.expires = model.now + number_or(self->request, "expiresIn", 0);
    refuse_if(self, !is_guarded(), SCENED_CONFLICT);
    refuse_if(self, !covers(self->sender, made.scenes), SCENED_FORBIDDEN);
    if (is_refused(self))
        return;
    made.client = (uint64_t)number_or(self->reply, "client", 0);
    CHECK(made.client > model.last_client, "the client id is not new");
    model.last_client = made.client;
    add_token(self, made);
}

void do_revoke_token(call *self) {
    const char *text = text_or(self->request, "token", NULL);
    const token *known = text ? valid_token(text) : NULL;
    uint64_t client = known ? known->client : (uint64_t)number_or(self->request, "client", 0);
    TOKENS_EACH(each)
    known = each->client == client && !each->has_ended ? each : known;
    bool may_be_guest = model.setup.guests && client && client <= model.last_client;
    if (model.setup.guests && client > model.last_client)
        may_refuse(self, SCENED_NOT_FOUND);
    refuse_if(self, !is_guarded(), SCENED_CONFLICT);
    refuse_if(self, !known && !may_be_guest, SCENED_NOT_FOUND);
    refuse_if(self, known && known->origin == FROM_FILE, SCENED_CONFLICT);
    refuse_if(self, !covers(self->sender, known ? known->scenes : EVERY_SCENE), SCENED_FORBIDDEN);
    if (!is_refused(self))
        end_tokens(client, "revoked");
}

void do_kick(call *self) {
    size_t count = 0;
    CONNECTIONS_EACH(each) {
        if (!each->is_open || (double)each->client != number_or(self->request, "client", 0) ||
            !covers(self->sender,
                    each->scene ? BIT(granted_as(each->scene) - model.scenes) : EVERY_SCENE))
            continue;
        dismiss(each, "kicked");
        count++;
    }
    refuse_if(self, count == 0, SCENED_NOT_FOUND);
    if (!is_refused(self))
        expect_number(self->reply, "connections", count);
}

// ---- Hello, and presence -----------------------------------------------------------------------

void do_hello(call *self) {
    connection *sender = self->sender;
    const char *text = text_or(self->request, "token", NULL);
    token own = {.client = sender->client, .scenes = sender->scenes, .origin = GUEST};
    own.role = sender->role ? sender->role : role_of_stranger();
    const token *who = text && is_guarded() ? valid_token(text) : &own;
    if (refuse_if(self, !who || !who->role, SCENED_UNAUTHORIZED))
        return;
    bool is_guest =
        who == &own && sender->role ? sender->is_guest : is_guarded() && who->origin == GUEST;
    connection rights = {.role = who->role, .scenes = who->scenes, .is_guest = is_guest};
    scene *target = member(self->request, "scene") ? usable_scene(self, "scene", &rights) : NULL;
    refuse_if(self, strlen(text_or(self->request, "name", "")) > MAX_NAME, SCENED_LIMIT);
    if (is_refused(self))
        return;

    bool is_another = !sender->role || who->client != sender->client;
    bool moves = is_another || (target && target != sender->scene);
    sender->wants_history =
        flag_or(self->request, "history", sender->wants_history || member(self->request, "resume"));
    bool may_resume = sender->wants_history && who->role >= SCENED_ROLE_EDITOR;
    undo_session *resumed = may_resume ? session_to_resume(self, who->client) : NULL;
    if (moves)
        leave_scene(sender);
    if (is_another)
        sender->listened = NULL;
    sender->client = who->client;
    sender->role = who->role;
    sender->is_guest = is_guest;
    sender->scenes = who->scenes;
    sender->has_token |= text != NULL;
    session_change(self, resumed, is_another);
    if (!keeps_history(sender))
        history_forget(&sender->steps);
    if (sender->scene)
        session_take_history(sender);
    if (member(self->request, "name"))
        sender->name = keep_value(member(self->request, "name"))->valuestring;
    if (moves)
        enter_scene(sender, target || !(who->scenes & 1) ? target : model.scenes);
    else if (member(self->request, "name") && sender->scene)
        announce(sender, "presence");

    const char *epoch = keep_value(member(self->reply, "epoch"))->valuestring;
    CHECK(!model.epoch || model.epoch == epoch, "the epoch has changed");
    model.epoch = epoch;
    expect_number(self->reply, "client", sender->client);
    expect_text(self->reply, "role", role_words[sender->role]);
    expect_text(self->reply, "scene", sender->scene ? sender->scene->name : NULL);
    if (model.setup.guests && !sender->has_token)
        add_token(self, own);
}

void do_use(call *self) {
    scene *target = usable_scene(self, "scene", self->sender);
    if (is_refused(self))
        return;
    leave_scene(self->sender);
    enter_scene(self->sender, target);
}

void do_set_presence(call *self) {
    if (is_refused(self))
        return;
    self->sender->presence = keep_value(member(self->request, "state"));
    announce(self->sender, "presence");
}

void do_clients(call *self) {
    if (is_refused(self))
        return;
    const cJSON *listed = member(self->reply, "clients");
    size_t count = 0;
    CONNECTIONS_EACH(each) {
        if (each->scene != self->scene || has_twin(each, each->entered))
            continue;
        const cJSON *entry = listed->child;
        while (entry && number_or(entry, "client", 0) != (double)each->client)
            entry = entry->next;
        CHECK(entry, "client %" PRIu64 " is missing", each->client);
        expect_text(entry, "name", each->name);
        expect_value(entry, "state", each->presence ? each->presence : keep_json("null"));
        count++;
    }
    CHECK(length_of(listed) == count, "there are %zu clients", count);
}
