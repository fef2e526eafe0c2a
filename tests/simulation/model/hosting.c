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
    self->is_temporary = self->is_past = false;
    self->original = NULL;
    self->vacant_since = model.now;
    versions_forget(self);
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
    for (scene *each = model.scenes; each < model.scenes + SCENE_COUNT; each++) {
        each->inputs.count = 0;
        each->born = each->is_temporary ? 0 : each->born;
    }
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
        versions_forget(&model.scenes[i]);
        free(model.scenes[i].versions.items);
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

const scene *granted_as(const scene *named) {
    return named->original ? named->original : named;
}

static bool admits_guests(const scene *named) {
    return named == model.scenes || named->admits_guests;
}

bool is_open_to(const scene *named, const connection *rights) {
    bool is_editor = rights->role >= SCENED_ROLE_EDITOR;
    if (!named->born || !(rights->scenes & BIT(granted_as(named) - model.scenes)) ||
        (named->is_past && !is_editor))
        return false;
    if (!rights->is_guest || rights->role == SCENED_ROLE_ADMIN)
        return true;
    return named->original
               ? named->does_original_admit_guests && (is_editor || admits_guests(named))
               : admits_guests(named);
}

scene *usable_scene(call *self, const char *key, const connection *rights) {
    scene *named = scene_called(text_or(self->request, key, ""));
    named->was_addressed = true;
    refuse_if(self, !is_open_to(named, rights),
              rights->scenes & BIT(named - model.scenes) ? SCENED_NOT_FOUND : SCENED_FORBIDDEN);
    return named;
}

/// Puts out those for whom a scene no longer exists, in the order in which they came.
static void put_out(const scene *left) {
    for (;;) {
        connection *first = NULL;
        CONNECTIONS_EACH(each)
        if (each->scene == left && !is_open_to(left, each) &&
            (!first || each->entered < first->entered))
            first = each;
        if (!first)
            return;
        leave_scene(first);
        first->has_lost_scene = true;
        expect_event(first, "{\"event\":\"sceneDropped\",\"scene\":\"%s\"}", left->name);
    }
}

void expire_scenes(void) {
    for (scene *named = model.scenes; named < model.scenes + SCENE_COUNT; named++) {
        bool is_vacant = true;
        CONNECTIONS_EACH(each)
        is_vacant &= each->scene != named;
        if (named->is_temporary && is_vacant && named->vacant_since + VACANT_TIME <= model.now)
            named->born = 0;
    }
}

static void check_new_scene(call *self, const scene *made, bool is_temporary_copy) {
    size_t count = 0;
    for (size_t i = 0; i < SCENE_COUNT; i++)
        count += model.scenes[i].born != 0;
    refuse_if(self,
              !is_temporary_copy && (self->sender->role < SCENED_ROLE_ADMIN ||
                                     !(self->sender->scenes & BIT(made - model.scenes))),
              SCENED_FORBIDDEN);
    refuse_if(self, made->born, SCENED_CONFLICT);
    refuse_if(self, count == MAX_SCENES, SCENED_LIMIT);
    // A scene also counts while a file is being loaded into it or a version of it is being written,
    // even if it is new or was dropped.
    CONNECTIONS_EACH(each)
    if ((each->is_interrupted && each != self->sender) || model.setup.has_automatic_versions)
        may_refuse(self, SCENED_LIMIT);
}

static void follow_original(scene *copy) {
    copy->does_original_admit_guests =
        copy->original->born == copy->original_born && admits_guests(copy->original);
}

static void tie_to_original(call *self, scene *made, const scene *source) {
    made->original = granted_as(source);
    made->original_born = source->original ? source->original_born : source->born;
    made->is_past = source->is_past || member(self->request, "version");
    follow_original(made);
}

void do_create_scene(call *self) {
    const cJSON *request = self->request;
    scene *made = scene_called(text_or(request, "scene", ""));
    made->was_addressed = true;
    bool is_temporary = flag_or(request, "temporary", false);
    scene *source = member(request, "from") ? usable_scene(self, "from", self->sender) : NULL;
    const snapshot *copied = source && !self->refusals ? snapshot_to_copy(self, source) : NULL;
    check_new_scene(self, made, source && is_temporary);
    if (self->refusals)
        return;
    scene_create(made);
    made->is_temporary = is_temporary;
    made->admits_guests = flag_or(request, "guests", false);
    if (copied) {
        open_copy(made, copied);
        made->is_paused = flag_or(request, "paused", made->is_paused);
        if (is_temporary)
            tie_to_original(self, made, source);
    } else if (member(request, "file") || member(request, "document")) {
        self->scene = made;
        self->tree = &made->tree;
        if (flag_or(member(request, "document"), "whole", false))
            open_whole_scene(self, member(request, "document"));
        else
            load_into(self, made->tree.nodes);
        made->last_id = self->edit->last_id;
        scrub_clips(&made->tree);
    }
    if (is_refused(self))
        made->born = 0;
}

void do_drop_scene(call *self) {
    scene *dropped = usable_scene(self, "scene", self->sender);
    refuse_if(self, self->sender->role < SCENED_ROLE_ADMIN && !dropped->original, SCENED_FORBIDDEN);
    refuse_if(self, dropped == model.scenes, SCENED_INVALID_ARGUMENT);
    if (is_refused(self))
        return;
    dropped->born = 0;
    put_out(dropped);
}

void do_set_scene(call *self) {
    scene *named = usable_scene(self, "scene", self->sender);
    bool is_open = flag_or(self->request, "guests", true);
    refuse_if(self, named == model.scenes && !is_open, SCENED_INVALID_ARGUMENT);
    if (is_refused(self))
        return;
    named->admits_guests = is_open;
    put_out(named);
    for (scene *each = model.scenes; each < model.scenes + SCENE_COUNT; each++) {
        if (!each->born || each->original != named || each->original_born != named->born)
            continue;
        follow_original(each);
        put_out(each);
    }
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
        wanted |= is_open_to(&model.scenes[i], self->sender) ? BIT(i) : 0;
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
