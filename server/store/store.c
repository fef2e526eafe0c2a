#include "server/store/store.h"

#include "server/scene/behaviors.h"
#include "server/scene/scene.h"
#include "server/store/commit.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

/// Ids last for a thousand backups of backups, and two copies all but never share one.
#define LONGEST_SKIP (1ULL << 40)

enum {
    /// Enough for every token to be replaced at once.
    MAX_WAITING_TOKENS = 1000000,
};

typedef enum chore {
    CHORE_NONE,
    CHORE_COMMIT,
    CHORE_FOLD, ///< One slice of it.
} chore;

struct store {
    job away; ///< First, so that each converts to the other.
    store_options given;
    ARRAY(kept_scene *) scenes; ///< Oldest first, so a name is dropped before it is used again.
    int64_t last_key;
    server_row stored; ///< As of the last commit that succeeded.
    token_changes tokens;
    ticket begun, saved, wanted;
    commit_scope scope; ///< Of the next commit.
    double next_save, commit_began;
    bool was_used, has_started;
    bool is_gathering;    ///< A commit is due, and waits for gather_state().
    scened_error failure; ///< Of the last commit.

    chore under_way, last_chore;
    // These belong to the writer's thread while a chore is under way.
    backend *disk;
    commit changes;
    scened_error outcome;
};

static bool is_failing(const store *self) {
    return self->failure.code != SCENED_OK;
}

/// False inside a callback or a batch of any scene.
static bool is_at_rest(const store *self) {
    for (size_t i = 0; i < self->scenes.count; i++) {
        const scened_scene *scene = self->scenes.items[i]->scene;
        if (scene && (scene->is_calling || scene_is_in_batch(scene)))
            return false;
    }
    return true;
}

// ---- Scenes and tokens -------------------------------------------------------------------------

/// NULL if memory ran out.
static kept_scene *keep(store *self, const char *name, scened_scene *scene) {
    kept_scene *kept = ARRAY_RESERVE(self->scenes, 1) ? kept_scene_create(name, scene) : NULL;
    if (kept)
        self->scenes.items[self->scenes.count++] = kept;
    return kept;
}

scened_status store_add_scene(store *self, const char *name, scened_scene *scene,
                              scened_error *error) {
    kept_scene *kept = keep(self, name, scene);
    if (!kept)
        return FAIL_MEMORY(error);
    kept->stored.key = ++self->last_key;
    kept->is_new = true;
    kept_scene_watch(kept);
    return SCENED_OK;
}

uint64_t store_scene_serial(const store *self, const scened_scene *scene) {
    size_t at = self->scenes.count - 1;
    while (at > 0 && self->scenes.items[at]->scene != scene)
        at--;
    return (uint64_t)self->scenes.items[at]->stored.key - MAIN_SCENE;
}

void store_drop_scene(store *self, scened_scene *scene) {
    for (size_t i = 1; i < self->scenes.count; i++)
        if (self->scenes.items[i]->scene == scene)
            kept_scene_drop(self->scenes.items[i]);
}

static void free_tokens(token_changes *list) {
    for (size_t i = 0; i < list->count; i++) {
        free((void *)list->items[i].row.role);
        free((void *)list->items[i].row.scenes);
    }
    free(list->items);
    *list = (token_changes){0};
}

static scened_status queue_token(store *self, token_change change, scened_error *error) {
    if (self->tokens.count >= MAX_WAITING_TOKENS)
        return FAIL(error, SCENED_LIMIT, "%d changes to tokens already wait for the disk",
                    MAX_WAITING_TOKENS);
    char *role = change.row.role ? strdup(change.row.role) : NULL;
    char *scenes = change.row.scenes ? strdup(change.row.scenes) : NULL;
    // Room for those of the commit under way lets a failure put them back.
    if (!role != !change.row.role || !scenes != !change.row.scenes ||
        !ARRAY_RESERVE(self->tokens, self->changes.tokens.count + 1)) {
        free(role);
        free(scenes);
        return FAIL_MEMORY(error);
    }
    change.row.role = role;
    change.row.scenes = scenes;
    self->tokens.items[self->tokens.count++] = change;
    return SCENED_OK;
}

scened_status store_put_token(store *self, const token_row *token, scened_error *error) {
    return queue_token(self, (token_change){.row = *token}, error);
}

scened_status store_delete_token(store *self, const uint8_t hash[TOKEN_HASH_SIZE],
                                 scened_error *error) {
    token_change change = {.is_deleted = true};
    memcpy(change.row.hash, hash, TOKEN_HASH_SIZE);
    return queue_token(self, change, error);
}

/// Puts the tokens of a failed commit before those that have come since.
static void take_back_tokens(store *self) {
    token_changes older = self->changes.tokens, *newer = &self->tokens;
    if (newer->count == 0) {
        free(newer->items);
        *newer = older;
        return;
    }
    memmove(newer->items + older.count, newer->items, newer->count * sizeof(token_change));
    for (size_t i = 0; i < older.count; i++)
        newer->items[i] = older.items[i];
    newer->count += older.count;
    free(older.items);
}

// ---- Commits -----------------------------------------------------------------------------------

static server_row server_now(const store *self) {
    server_row row = self->stored;
    row.is_running = self->scope != SCOPE_LAST;
    uint64_t spare = row.is_running ? RESERVED_IDS : 0;
    row.next_client = reserve_ids(*self->given.last_client_id + 1, spare);
    row.next_scene = reserve_ids((uint64_t)self->last_key + 1, spare);
    return row;
}

static bool has_news(const store *self) {
    for (size_t i = 0; i < self->scenes.count; i++)
        if (kept_scene_has_news(self->scenes.items[i], SCOPE_ALL))
            return true;
    return self->tokens.count > 0 || server_now(self).next_client != self->stored.next_client;
}

static void settle_scenes(store *self, bool has_succeeded) {
    size_t left = 0;
    for (size_t i = 0; i < self->scenes.count; i++) {
        kept_scene *each = self->scenes.items[i];
        if (kept_scene_settle(each, has_succeeded))
            kept_scene_destroy(each);
        else
            self->scenes.items[left++] = each;
    }
    self->scenes.count = left;
}

static void end_commit(store *self) {
    const scened_scene *scene = self->given.scene;
    settle_scenes(self, self->outcome.code == SCENED_OK);
    if (self->given.commit_time)
        histogram_add(self->given.commit_time, self->given.now() - self->commit_began);
    if (self->outcome.code == SCENED_OK) {
        if (is_failing(self))
            scene_log(scene, SCENED_LOG_INFO, "the disk works again, and everything is saved");
        self->saved = self->begun;
        self->stored = self->changes.server;
        free_tokens(&self->changes.tokens);
    } else {
        if (!is_failing(self) && self->saved > 0)
            scene_log(scene, SCENED_LOG_ERROR,
                      "cannot save the scene, and edits are refused until that works again: %s",
                      self->outcome.message);
        take_back_tokens(self);
    }
    self->failure = self->outcome;
    commit_clear(&self->changes);
}

static scened_status do_chore(job *away, scened_error *error) {
    (void)error;
    store *self = (store *)away;
    self->outcome.code = self->under_way == CHORE_FOLD
                             ? backend_fold_some(self->disk, &self->outcome)
                             : backend_commit(self->disk, &self->changes, &self->outcome);
    return self->outcome.code;
}

static void end_chore(job *away) {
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
    assert(!self->under_way && next != CHORE_NONE);
    self->under_way = self->last_chore = next;
    job_offload(&self->away, &self->given.workers, do_chore);
}

static void start_commit(store *self) {
    assert(is_at_rest(self) && self->saved <= self->begun && self->changes.scenes.count == 0);
    if (self->given.commit_time)
        self->commit_began = self->given.now();
    self->begun++;
    self->is_gathering = false;
    self->changes.server = server_now(self);
    self->changes.tokens = self->tokens;
    self->tokens = (token_changes){0};
    bool is_captured = true;
    for (size_t i = 0; i < self->scenes.count && is_captured; i++)
        is_captured = kept_scene_capture(self->scenes.items[i], &self->changes, self->scope);
    self->scope = SCOPE_EDITS;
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
    self->scope = SCOPE_ALL;
    return store_request(self);
}

/// A disk that has failed is tried only at intervals.
static bool is_commit_wanted(const store *self) {
    return self->wanted > self->begun && !is_failing(self);
}

static bool is_fold_wanted(const store *self) {
    return !is_failing(self) && backend_should_fold(self->disk);
}

double store_deadline(const store *self) {
    if (self->under_way)
        return INFINITY;
    bool has_work = self->is_gathering || is_commit_wanted(self) || is_fold_wanted(self);
    return has_work ? -INFINITY : self->next_save;
}

/// Takes a slice of behaviors' state, so that ticks go on while there is much. True once a commit
/// can take the rest at once.
static bool gather_state(store *self) {
    self->is_gathering = false;
    for (size_t i = 0; i < self->scenes.count; i++)
        self->is_gathering |= !kept_scene_gather(self->scenes.items[i], self->scope);
    return !self->is_gathering;
}

void store_advance(store *self, double now) {
    // By now an embedding program has had the time to register its behaviors.
    for (size_t i = 0; !self->has_started && i < self->scenes.count; i++)
        if (self->scenes.items[i]->scene)
            dormant_warn(self->scenes.items[i]->scene);
    self->has_started = true;
    if (self->under_way)
        return;
    bool is_time = now >= self->next_save;
    if (is_time)
        self->next_save = now + STORE_INTERVAL;
    if (is_time && (is_failing(self) || has_news(self)))
        store_request_all(self);
    // When both are wanted, they take turns.
    bool is_commit_due =
        self->is_gathering || is_commit_wanted(self) || (is_time && is_failing(self));
    if (is_fold_wanted(self) && !(is_commit_due && self->last_chore == CHORE_FOLD))
        start_chore(self, CHORE_FOLD);
    else if (is_commit_due && is_at_rest(self) && gather_state(self))
        start_commit(self);
}

void store_collect(store *self) {
    self->given.workers.collect(self->given.workers.owner, false);
}

static void finish_chore(store *self) {
    while (self->under_way)
        self->given.workers.collect(self->given.workers.owner, true);
}

scened_status store_wait(store *self, ticket wanted, scened_error *error) {
    if (!is_at_rest(self))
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

// ---- Backups ------------------------------------------------------------------------------------

#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_."

scened_status backup_plan(backup *self, const char *name, scened_error *error) {
    char moment[MAX_BACKUP_NAME];
    if (!name) {
        struct timespec now;
        clock_gettime(CLOCK_REALTIME, &now);
        size_t size = strftime(moment, sizeof moment, "%Y-%m-%dT%H-%M-%S",
                               gmtime_r(&now.tv_sec, &(struct tm){0}));
        (void)snprintf(moment + size, sizeof moment - size, ".%06ldZ", now.tv_nsec / 1000);
        name = moment;
    }
    size_t size = strspn(name, NAME_CHARACTERS);
    if (name[size] != '\0' || size == 0 || size > MAX_BACKUP_NAME || *name == '.' || *name == '-')
        return FAIL(error, SCENED_INVALID_ARGUMENT,
                    "\"name\" must be 1 to %d ASCII letters, digits, \"-\", \"_\" and \".\", and "
                    "must not start with \"-\" or \".\"",
                    MAX_BACKUP_NAME);
    bool has_ending = size > 3 && strcmp(name + size - 3, ".db") == 0;
    (void)snprintf(self->file, sizeof self->file, "backups/%.*s%s", MAX_BACKUP_NAME, name,
                   has_ending ? "" : ".db");
    return SCENED_OK;
}

scened_status backup_write(backup *self, const store *from, atomic_bool *is_unwanted,
                           scened_error *error) {
    if (backend_backup(from->disk, self->file, is_unwanted, &self->size, error) == SCENED_OK)
        return SCENED_OK;
    error->code = error->code == SCENED_CONFLICT ? SCENED_CONFLICT : SCENED_IO_ERROR;
    return error_add_context(error, "cannot write %s", self->file);
}

// ---- Bringing back what is stored ---------------------------------------------------------------

/// No callback of a behavior runs until all of it is there.
typedef struct restoration {
    store *into;
    scened_scene *scene; ///< The one that is being filled.
    scene_image stored;
    graft growth;
    uint64_t top_revision;
} restoration;

static scened_status begin_scene(void *owner, const char *name, const scene_row *row,
                                 scened_error *error) {
    restoration *self = owner;
    const store_options *given = &self->into->given;
    if (row->key == MAIN_SCENE) {
        self->scene = given->scene;
        self->into->was_used = row->stamp > 0;
    } else if (given->make_scene) {
        TRY(given->make_scene(given->owner, name, &self->scene, error));
    } else {
        return FAIL(error, SCENED_CONFLICT, "this server holds only one scene");
    }
    self->scene->admits_guests = row->admits_guests;
    self->scene->revision_floor = self->top_revision = row->revision_floor;
    self->stored = (scene_image){.content = IMAGE_STATE,
                                 .is_whole = true,
                                 .was_accepted = true,
                                 .is_heap_stored = true,
                                 .next_id = row->next_id,
                                 .camera = row->camera,
                                 .paused = row->paused,
                                 .tick = row->tick};
    kept_scene *kept = keep(self->into, name, self->scene);
    if (!kept || !image_open(&self->stored, &self->scene->options))
        return FAIL_MEMORY(error);
    kept->stored = *row;
    graft_begin_rows(&self->growth, self->scene, &self->stored);
    return SCENED_OK;
}

/// The scene once took all that is stored. Unless a limit is now lower, a refusal means damage.
static scened_status fail_as(const scened_scene *scene, scened_error *error) {
    scened_status code = scene->error.code;
    return FAIL(error, code == SCENED_LIMIT || code == SCENED_IO_ERROR ? code : SCENED_PARSE_ERROR,
                "%s", scene->error.message);
}

static scened_status take_node(void *owner, const node_row *row, scened_error *error) {
    restoration *self = owner;
    if (row->revision > self->top_revision)
        self->top_revision = row->revision;
    return row_graft(row, &self->stored, &self->growth) ? fail_as(self->scene, error) : SCENED_OK;
}

/// A daemon without scripts leaves their state in the database for one that has them.
static scened_status take_heap(void *owner, const heap_record *record, scened_error *error) {
    restoration *self = owner;
    return !self->scene->heap.self || heap_log_append(&self->stored.heap, *record)
               ? SCENED_OK
               : FAIL_MEMORY(error);
}

static void let_go_of_scene(restoration *self) {
    graft_clear_some(&self->growth);
    image_free(&self->stored);
    *self = (restoration){.into = self->into};
}

static scened_status end_scene(void *owner, scened_error *error) {
    restoration *self = owner;
    if (graft_link_rows(&self->growth) != SCENED_OK)
        return fail_as(self->scene, error);
    // Clients may have seen later revisions, which must never come to stand for other edits.
    if (self->into->stored.is_running)
        self->scene->revision_floor = reserve_ids(self->top_revision, RESERVED_IDS);
    let_go_of_scene(self);
    return SCENED_OK;
}

static scened_status take_token(void *owner, const token_row *token, scened_error *error) {
    const store_options *given = &((restoration *)owner)->into->given;
    return given->take_token ? given->take_token(given->owner, token, error) : SCENED_OK;
}

/// A backup's original, and its other copies, go on from the same client id, and their guests'
/// tokens are valid here too. So each copy jumps ahead by as much as its new epoch says.
static void skip_shared_ids(server_row *row, const char *epoch) {
    row->next_client = reserve_ids(row->next_client, strtoull(epoch, NULL, 16) % LONGEST_SKIP);
}

/// What is stored wins over what the owner has drawn.
static void agree_on_server(const store_options *given, server_row *row) {
    if (row->epoch[0])
        memcpy(*given->epoch, row->epoch, sizeof row->epoch);
    else if (row->next_client > 1)
        skip_shared_ids(row, *given->epoch);
    memcpy(row->epoch, *given->epoch, sizeof row->epoch);
    *given->last_client_id = row->next_client - 1;
    if (!given->secret)
        return;
    if (row->has_secret)
        memcpy(*given->secret, row->secret, SECRET_SIZE);
    memcpy(row->secret, *given->secret, SECRET_SIZE);
    row->has_secret = true;
}

static scened_status take_over(store *self, scened_error *error) {
    restoration work = {.into = self};
    row_sink sink = {begin_scene, take_node, take_heap, end_scene, take_token, &work};
    scened_status status =
        backend_open(self->given.folder, &sink, &self->stored, &self->disk, error);
    let_go_of_scene(&work);
    TRY(status);
    self->last_key = (int64_t)self->stored.next_scene - 1;
    agree_on_server(&self->given, &self->stored);

    // The first commit sets ids aside, before any can be given out.
    TRY(store_wait(self, store_request(self), error));
    // Now the database file tells by itself that it needs its log and its receipt.
    finish_chore(self);
    backend_checkpoint(self->disk);
    for (size_t i = 0; i < self->scenes.count; i++) {
        kept_scene_watch(self->scenes.items[i]);
        lifecycle_settle(self->scenes.items[i]->scene);
    }
    return SCENED_OK;
}

// ---- Opening and closing ------------------------------------------------------------------------

static void release(store *self) {
    for (size_t i = 0; i < self->scenes.count; i++)
        kept_scene_destroy(self->scenes.items[i]);
    free(self->scenes.items);
    free_tokens(&self->tokens);
    backend_close(self->disk);
    commit_free(&self->changes);
    free(self);
}

scened_status store_open(const store_options *options, store **opened, scened_error *error) {
    store *self = calloc(1, sizeof *self);
    if (!self)
        return FAIL_MEMORY(error);
    self->away.on_ready = end_chore;
    self->given = *options;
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
    for (size_t i = 0; i < self->scenes.count; i++) {
        scened_scene *scene = self->scenes.items[i]->scene;
        while (scene && scene_is_in_batch(scene))
            scened_rollback_batch(scene);
    }
    self->given.on_change = NULL;
    self->scope = SCOPE_LAST;
    scened_error error;
    if (store_wait(self, store_request(self), &error) != SCENED_OK)
        scene_log(self->given.scene, SCENED_LOG_ERROR,
                  "changes that were not acknowledged are lost: %s", error.message);
    finish_chore(self);
    while (!is_failing(self) && backend_has_patches(self->disk)) {
        start_chore(self, CHORE_FOLD);
        finish_chore(self);
    }
    if (!is_failing(self))
        backend_checkpoint(self->disk);
    release(self);
}
