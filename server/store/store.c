#include "server/store/store.h"

#include "protocol/json_read.h"
#include "server/scene/dormant.h"
#include "server/store/reader.h"
#include "server/store/writer.h"

#include <stdlib.h>

enum {
    /// Each commit sets this many ids aside beyond those in use, and a crash skips them.
    RESERVED_IDS = 1 << 24,
};

typedef enum chore {
    CHORE_NONE,
    CHORE_COMMIT,
    CHORE_FOLD, ///< One slice of it.
} chore;

struct store {
    errand away; ///< First, so that each converts to the other.
    store_options given;
    data_folder folder;
    unsaved pending;
    summary stored; ///< As of the last commit that succeeded.
    uint64_t last_stamp;
    ticket begun, saved, wanted;
    bool wants_drift;
    double next_save;
    bool was_used, has_started, is_closing;
    scened_error failure; ///< Of the last commit.

    chore under_way, last_chore;
    id_set edited, moved; ///< What the commit under way took from `pending`.
    // These belong to the writer's thread while a chore is under way.
    writer disk;
    commit changes;
    scened_error outcome;
};

static bool is_failing(const store *self) {
    return self->failure.code != SCENED_OK;
}

// ---- Commits -----------------------------------------------------------------------------------

static uint64_t reserve(uint64_t next, uint64_t count) {
    return next + count < JSON_ID_LIMIT ? next + count : JSON_ID_LIMIT;
}

/// The last commit of a run gives back the ids that were set aside.
static summary summarise(const store *self) {
    const scened_scene *scene = self->given.scene;
    uint64_t spare = self->is_closing ? 0 : RESERVED_IDS;
    summary state = {
        .next_client = reserve(*self->given.last_client_id + 1, spare),
        .stamp = self->last_stamp,
        .tick = scene->tick,
        .next_id = reserve(scene->next_id, spare ? spare + scene->options.max_nodes : 0),
        .camera = scene->camera,
        .paused = scene->paused,
    };
    memcpy(state.epoch, *self->given.epoch, sizeof state.epoch);
    return state;
}

static bool has_ids(const id_set *set) {
    return set->count > 0 || set->failed;
}

static bool has_news(const store *self) {
    const summary now = summarise(self), *then = &self->stored;
    return has_ids(&self->pending.edited) || has_ids(&self->pending.moved) ||
           has_ids(&self->pending.drifted) || now.tick != then->tick ||
           now.paused != then->paused || now.camera != then->camera ||
           now.next_id != then->next_id || now.next_client != then->next_client;
}

static void pour(id_set *from, id_set *into) {
    id_set_add_all(into, from, NULL);
    into->failed |= from->failed;
    id_set_free(from);
}

static void end_commit(store *self) {
    const scened_scene *scene = self->given.scene;
    if (self->outcome.code == SCENED_OK) {
        if (is_failing(self))
            scene_log(scene, SCENED_LOG_INFO, "the disk works again, and everything is saved");
        self->saved = self->begun;
        self->stored = self->changes.state;
        self->pending.id_limit = self->stored.next_id;
        id_set_free(&self->edited);
        id_set_free(&self->moved);
    } else {
        if (!is_failing(self) && self->saved > 0)
            scene_log(scene, SCENED_LOG_ERROR,
                      "cannot save the scene, and edits are refused until that works again: %s",
                      self->outcome.message);
        pour(&self->edited, &self->pending.edited);
        pour(&self->moved, &self->pending.moved);
    }
    self->failure = self->outcome;
    commit_clear(&self->changes);
}

static void do_chore(errand *away) {
    store *self = (store *)away;
    self->outcome.code = self->under_way == CHORE_FOLD
                             ? writer_fold_some(&self->disk, &self->outcome)
                             : writer_commit(&self->disk, &self->changes, &self->outcome);
}

static void end_chore(errand *away) {
    store *self = (store *)away;
    if (self->under_way == CHORE_COMMIT)
        end_commit(self);
    else if (self->outcome.code != SCENED_OK)
        scene_log(self->given.scene, SCENED_LOG_WARN,
                  "cannot tidy the database, which will be larger for a while: %s",
                  self->outcome.message);
    self->under_way = CHORE_NONE;
    if (self->given.on_change)
        self->given.on_change(self->given.owner);
}

static void start_chore(store *self, chore next) {
    self->under_way = self->last_chore = next;
    self->given.errands.start(self->given.errands.owner, &self->away);
}

static void start_commit(store *self) {
    if (self->wants_drift)
        pour(&self->pending.drifted, &self->pending.moved);
    self->wants_drift = false;
    self->edited = self->pending.edited;
    self->moved = self->pending.moved;
    self->pending.edited = self->pending.moved = (id_set){0};
    self->begun++;

    bool is_captured =
        commit_capture(&self->changes, self->given.scene, &self->edited, &self->moved);
    self->last_stamp += commit_has_nodes(&self->changes);
    self->changes.state = summarise(self);
    if (is_captured) {
        start_chore(self, CHORE_COMMIT);
        return;
    }
    self->outcome.code = FAIL_MEMORY(&self->outcome);
    self->under_way = CHORE_COMMIT;
    end_chore(&self->away);
}

// ---- When to commit ----------------------------------------------------------------------------

ticket store_request(store *self) {
    return self->wanted = self->begun + 1;
}

ticket store_request_all(store *self) {
    self->wants_drift = true;
    return store_request(self);
}

/// A disk that has failed is tried only at intervals.
static bool is_commit_wanted(const store *self) {
    return self->wanted > self->begun && !is_failing(self);
}

static bool is_fold_wanted(const store *self) {
    return !is_failing(self) && writer_should_fold(&self->disk);
}

double store_deadline(const store *self) {
    if (self->under_way)
        return INFINITY;
    return is_commit_wanted(self) || is_fold_wanted(self) ? -INFINITY : self->next_save;
}

void store_advance(store *self, double now) {
    // By now an embedding program has had the time to register its behaviors.
    if (!self->has_started)
        dormant_warn(self->given.scene);
    self->has_started = true;
    if (self->under_way)
        return;
    bool is_time = now >= self->next_save;
    if (is_time)
        self->next_save = now + STORE_INTERVAL;
    if (self->given.scene->journal.depth)
        return;
    if (is_time && (is_failing(self) || has_news(self)))
        store_request_all(self);
    // When both are wanted, they take turns.
    bool is_commit_due = is_commit_wanted(self) || (is_time && is_failing(self));
    if (is_fold_wanted(self) && !(is_commit_due && self->last_chore == CHORE_FOLD))
        start_chore(self, CHORE_FOLD);
    else if (is_commit_due)
        start_commit(self);
}

void store_collect(store *self) {
    self->given.errands.collect(self->given.errands.owner, false);
}

static void finish_chore(store *self) {
    while (self->under_way)
        self->given.errands.collect(self->given.errands.owner, true);
}

scened_status store_wait(store *self, ticket wanted, scened_error *error) {
    const scened_scene *scene = self->given.scene;
    if (scene->is_calling || scene->journal.depth)
        return FAIL(error, SCENED_CONFLICT, "the scene cannot be saved from a callback or a batch");
    finish_chore(self);
    if (self->begun < wanted)
        start_commit(self);
    finish_chore(self);
    if (is_fold_wanted(self))
        start_chore(self, CHORE_FOLD);
    return store_is_saved(self, wanted) ? SCENED_OK : store_check(self, error);
}

// ---- What is known -----------------------------------------------------------------------------

bool store_was_used(const store *self) {
    return self->was_used;
}

const data_folder *store_folder(const store *self) {
    return &self->folder;
}

bool store_is_saved(const store *self, ticket wanted) {
    return wanted <= self->saved;
}

bool store_has_failed(const store *self, ticket wanted) {
    return wanted > self->saved && wanted <= self->begun - (self->under_way == CHORE_COMMIT);
}

scened_status store_check(const store *self, scened_error *error) {
    if (!is_failing(self))
        return SCENED_OK;
    return FAIL(error, SCENED_IO_ERROR, "the scene cannot be saved: %s", self->failure.message);
}

scened_status store_check_client(const store *self, uint64_t id, scened_error *error) {
    if (id < self->stored.next_client)
        return SCENED_OK;
    return FAIL(error, SCENED_IO_ERROR, "no client ids are left until the disk has caught up");
}

// ---- Opening and closing -----------------------------------------------------------------------

static void release(store *self) {
    self->given.scene->nodes.unsaved = NULL;
    writer_close(&self->disk);
    data_folder_close(&self->folder);
    commit_free(&self->changes);
    id_set_free(&self->pending.edited);
    id_set_free(&self->pending.moved);
    id_set_free(&self->pending.drifted);
    free(self);
}

static scened_status take_over(store *self, scened_error *error) {
    const store_options *given = &self->given;
    TRY(data_folder_open(&self->folder, given->folder, error));
    TRY(reader_load(&self->folder, given->scene, &self->stored, error));
    if (self->stored.epoch[0])
        memcpy(*given->epoch, self->stored.epoch, sizeof *given->epoch);
    *given->last_client_id = self->stored.next_client - 1;
    self->last_stamp = self->stored.stamp;
    self->was_used = self->stored.stamp > 0;

    // The first commit sets ids aside, before any can be given out.
    TRY(writer_open(&self->disk, &self->folder, error));
    TRY(store_wait(self, store_request(self), error));
    given->scene->nodes.unsaved = &self->pending;
    return lifecycle_settle(given->scene);
}

scened_status store_open(const store_options *options, store **opened, scened_error *error) {
    store *self = calloc(1, sizeof *self);
    if (!self)
        return FAIL_MEMORY(error);
    self->away = (errand){.work = do_chore, .done = end_chore};
    self->given = *options;
    self->pending.scene = options->scene;
    if (take_over(self, error) != SCENED_OK) {
        release(self);
        return error_add_context(error, "cannot use --data \"%.200s\"", options->folder);
    }
    *opened = self;
    return SCENED_OK;
}

void store_close(store *self) {
    if (!self)
        return;
    scened_scene *scene = self->given.scene;
    while (scene->journal.depth)
        journal_rollback(scene);
    self->given.on_change = NULL;
    self->is_closing = true;
    scened_error error;
    if (store_wait(self, store_request_all(self), &error) != SCENED_OK)
        scene_log(scene, SCENED_LOG_ERROR, "changes that were not acknowledged are lost: %s",
                  error.message);
    finish_chore(self);
    while (!is_failing(self) && writer_can_fold(&self->disk)) {
        start_chore(self, CHORE_FOLD);
        finish_chore(self);
    }
    release(self);
}
