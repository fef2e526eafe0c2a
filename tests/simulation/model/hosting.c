// The server as a whole: its scenes, its files, and what outlasts a restart.
#include "tests/simulation/model/call.h"

#include <stdio.h>

struct model model;

const token file_tokens[8] = {
    {"admin", 1, SCENED_ROLE_ADMIN, EVERY_SCENE},
    {"editor-1", 2, SCENED_ROLE_EDITOR, EVERY_SCENE},
    {"editor-2", 3, SCENED_ROLE_EDITOR, EVERY_SCENE},
    {"player-1", 4, SCENED_ROLE_PLAYER, EVERY_SCENE},
    {"player-2", 5, SCENED_ROLE_PLAYER, BIT(0) | BIT(1)},
    {"viewer", 6, SCENED_ROLE_VIEWER, EVERY_SCENE},
    {"visitor", 7, SCENED_ROLE_EDITOR, BIT(1) | BIT(2)},
    {"host", 8, SCENED_ROLE_ADMIN, BIT(0) | BIT(1)},
};

static const char *const scene_names[SCENE_COUNT] = {"main", "match 7", "é", "main "};

static void scene_create(scene *self) {
    self->born = ++model.moment;
    self->revision_floor = 0;
    self->tick = self->reserved = self->inputs.count = self->perished.count = 0;
    self->last_id = SCENED_ROOT;
    self->is_paused = self->is_published = false;
    self->log.count = 0;
    self->may_have_stream = false;
    tree_reset(&self->tree);
}

static void start_afresh(void) {
    for (size_t i = 0; i < SCENE_COUNT; i++) {
        model.scenes[i].name = scene_names[i];
        model.scenes[i].born = 0;
    }
    scene_create(model.scenes);
    model.epoch = NULL;
    if (member(model.exported, "epoch")) // Its client ids would be dropped.
        model.exported = NULL;
    model.tokens.count = 0;
    for (size_t i = 0; model.setup.has_tokens && i < LENGTH(file_tokens); i++)
        CHECK(ARRAY_PUSH(model.tokens, file_tokens[i]), "out of memory");
    model.last_client = model.tokens.count;
}

void model_begin(setup chosen) {
    memset(&model, 0, sizeof model);
    model.setup = chosen;
    start_afresh();
}

static void skip_revisions(scene *crashed) {
    NODES_EACH(each, &crashed->tree)
    if (each->revision > crashed->revision_floor)
        crashed->revision_floor = each->revision;
    crashed->revision_floor += 1 << 24;
}

void model_restart(bool has_crashed) {
    sessions_forget();
    for (size_t i = 0; has_crashed && i < SCENE_COUNT; i++)
        for (size_t k = 0; k < model.scenes[i].log.count; k++)
            model.scenes[i].log.items[k].may_be_short = true;
    model.has_unsaved_ticks = false;
    for (size_t i = 0; i < SCENE_COUNT; i++)
        model.scenes[i].inputs.count = 0;
    for (size_t i = 0; has_crashed && i < SCENE_COUNT; i++)
        skip_revisions(&model.scenes[i]);
    if (!model.setup.has_data)
        start_afresh();
}

void model_end(void) {
    for (size_t i = 0; i < SCENE_COUNT; i++) {
        free(model.scenes[i].inputs.items);
        free(model.scenes[i].perished.items);
        free(model.scenes[i].log.items);
    }
    sessions_forget();
    free(model.sessions.items);
    while (model.deeds.count)
        free(model.deeds.items[--model.deeds.count]);
    free(model.deeds.items);
    free(model.ages.items);
    free(model.tokens.items);
    forget_values();
}

// ---- Scenes ------------------------------------------------------------------------------------

scene *scene_called(const char *name) {
    scene *found = model.scenes;
    while (strcmp(found->name, name) != 0)
        found++;
    return found;
}

bool exists_for(const scene *named, bool is_guest, scened_role role) {
    return named->born && (!is_guest || role == SCENED_ROLE_ADMIN || named == model.scenes ||
                           named->admits_guests);
}

/// Puts out those for whom a scene no longer exists, in the order in which they came.
static void put_out(const scene *left) {
    for (;;) {
        connection *first = NULL;
        CONNECTIONS_EACH(each)
        if (each->scene == left && !exists_for(left, each->is_guest, each->role) &&
            (!first || each->entered < first->entered))
            first = each;
        if (!first)
            return;
        leave_scene(first);
        first->has_lost_scene = true;
        expect_event(first, "{\"event\":\"sceneDropped\",\"scene\":\"%s\"}", left->name);
    }
}

void do_create_scene(call *self) {
    scene *made = usable_scene(self, self->sender->scenes);
    size_t count = 0;
    for (size_t i = 0; i < SCENE_COUNT; i++)
        count += model.scenes[i].born != 0;
    refuse_if(self, self->sender->role < SCENED_ROLE_ADMIN, SCENED_FORBIDDEN);
    refuse_if(self, made->born, SCENED_CONFLICT);
    refuse_if(self, count == MAX_SCENES, SCENED_LIMIT);
    // A scene also counts while a file is being loaded into it, even if it is new or was dropped.
    CONNECTIONS_EACH(each)
    if (each->is_interrupted && each != self->sender)
        may_refuse(self, SCENED_LIMIT);
    if (self->refusals)
        return;
    scene_create(made);
    made->admits_guests = flag_or(self->request, "guests", false);
    if (member(self->request, "file") || member(self->request, "document")) {
        self->scene = made;
        self->tree = &made->tree;
        if (flag_or(member(self->request, "document"), "whole", false))
            open_whole_scene(self, member(self->request, "document"));
        else
            load_into(self, made->tree.nodes);
        made->last_id = self->edit->last_id;
    }
    if (is_refused(self))
        made->born = 0;
}

void do_drop_scene(call *self) {
    scene *dropped = usable_scene(self, self->sender->scenes);
    refuse_if(self, self->sender->role < SCENED_ROLE_ADMIN, SCENED_FORBIDDEN);
    refuse_if(self, !dropped->born, SCENED_NOT_FOUND);
    refuse_if(self, dropped == model.scenes, SCENED_INVALID_ARGUMENT);
    if (is_refused(self))
        return;
    dropped->born = 0;
    put_out(dropped);
}

void do_set_scene(call *self) {
    scene *named = usable_scene(self, self->sender->scenes);
    bool is_open = flag_or(self->request, "guests", true);
    refuse_if(self, !named->born, SCENED_NOT_FOUND);
    refuse_if(self, named == model.scenes && !is_open, SCENED_INVALID_ARGUMENT);
    if (is_refused(self))
        return;
    named->admits_guests = is_open;
    put_out(named);
}

void do_scenes(call *self) {
    if (is_refused(self))
        return;
    const cJSON *listed = member(self->reply, "scenes"), *name;
    unsigned found = 0, wanted = 0;
    uint64_t born = 0;
    cJSON_ArrayForEach (name, listed) {
        const scene *each = scene_called(name->valuestring);
        CHECK(each->born > born, "\"%s\" is gone or out of order", each->name);
        born = each->born;
        found |= BIT(each - model.scenes);
    }
    for (size_t i = 0; i < SCENE_COUNT; i++)
        wanted |= exists_for(&model.scenes[i], self->sender->is_guest, self->sender->role)
                      ? BIT(i) & self->sender->scenes
                      : 0;
    CHECK(found == wanted, "the list of scenes is wrong");
}

// ---- Files -------------------------------------------------------------------------------------

/// Uploads are called "upN.bin", and come whole or in two halves.
void do_upload(call *self) {
    connection *sender = self->sender;
    int file = text_or(self->request, "file", "")[2] - '0', begun = sender->upload;
    size_t offset = (size_t)number_or(self->request, "offset", 0);
    size_t received = offset + strlen(text_or(self->request, "data", "")) / 4 * 3;
    sender->upload = -1;
    refuse_if(self, offset && begun != file, SCENED_NOT_FOUND);
    refuse_if(self, model.uploaded & BIT(file), SCENED_CONFLICT);
    refuse_if(self, model.is_disk_failing && received == UPLOAD_SIZE, SCENED_IO_ERROR);
    if (is_refused(self))
        return;
    expect_number(self->reply, "received", received);
    expect_flag(self->reply, "done", received == UPLOAD_SIZE);
    if (received == UPLOAD_SIZE)
        model.uploaded |= BIT(file);
    else
        sender->upload = file;
}

void do_assets(call *self) {
    if (is_refused(self))
        return;
    const cJSON *file = member(self->reply, "files")->child;
    for (size_t i = 0; i < LENGTH(first_assets); i++, file = file->next) {
        expect_text(file, "file", first_assets[i].name);
        expect_number(file, "size", strlen(first_assets[i].content));
    }
    for (char name[] = "up0.bin"; name[2] < '0' + UPLOAD_COUNT; name[2]++) {
        if (!(model.uploaded & BIT(name[2] - '0')))
            continue;
        expect_text(file, "file", name);
        expect_number(file, "size", UPLOAD_SIZE);
        file = file->next;
    }
    CHECK(!file, "there is a file too many");
}

/// Backups are called by one digit.
void do_backup(call *self) {
    char digit = *text_or(self->request, "name", ""), file[32];
    refuse_if(self, !model.setup.has_data || model.backed_up & BIT(digit - '0'), SCENED_CONFLICT);
    refuse_if(self, model.is_disk_failing, SCENED_IO_ERROR);
    if (is_refused(self))
        return;
    model.backed_up |= BIT(digit - '0');
    (void)snprintf(file, sizeof file, "backups/%c.db", digit);
    expect_text(self->reply, "file", file);
}
