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

struct store {
    job writer; ///< A commit, or a slice of tidying. It is first, so each converts to the other.
    store_options given;
    ARRAY(kept_scene *) scenes; ///< Oldest first, so a name is dropped before it is used again.
    uint64_t last_key;
    server_row stored;    ///< As of the last commit that succeeded.
    token_changes tokens; ///< Those that no commit has taken yet.
    uint64_t token_serial;
    ticket begun, ended, saved, wanted;
    commit_scope scope; ///< Of the next commit.
    double next_save, commit_began;
    bool was_used, has_started;
    bool is_gathering;    ///< A commit is due, and waits for gather_state().
    scened_error failure; ///< Of the last commit.

    // These belong to the writer's thread while its job is offloaded.
    backend *disk;
    commit changes; ///< After a failure its tokens stay, and the next commit adds to them.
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
static kept_scene *keep(store *self, scened_scene *scene, const scene_row *row, bool is_new) {
    if (!ARRAY_RESERVE(self->scenes, 1))
        return NULL;
    kept_scene *kept = kept_scene_create(scene, row, is_new);
    if (kept)
        self->scenes.items[self->scenes.count++] = kept;
    return kept;
}

scened_status store_add_scene(store *self, const char *name, scened_scene *scene,
                              scened_error *error) {
    kept_scene *kept = keep(self, scene, &(scene_row){.key = ++self->last_key, .name = name}, true);
    if (!kept)
        return FAIL_MEMORY(error);
    kept_scene_watch(kept);
    return SCENED_OK;
}

uint64_t store_scene_serial(const store *self, const scened_scene *scene) {
    size_t at = self->scenes.count - 1;
    while (at > 0 && self->scenes.items[at]->scene != scene)
        at--;
    return self->scenes.items[at]->stored.key - MAIN_SCENE;
}

void store_drop_scene(store *self, scened_scene *scene) {
    for (size_t i = 1; i < self->scenes.count; i++)
        if (self->scenes.items[i]->scene == scene)
            kept_scene_drop(self->scenes.items[i]);
}

static void free_token(token_change *change) {
    free((void *)change->row.role);
    free((void *)change->row.scenes);
}

static void free_tokens(token_changes *list) {
    for (size_t i = 0; i < list->count; i++)
        free_token(&list->items[i]);
    free(list->items);
    *list = (token_changes){0};
}

static scened_status queue_token(store *self, token_change change, scened_error *error) {
    if (self->tokens.count + self->changes.tokens.count >= MAX_WAITING_TOKENS)
        return FAIL(error, SCENED_LIMIT, "%d changes to tokens already wait for the disk",
                    MAX_WAITING_TOKENS);
    token_row given = change.row;
    change.row.role = given.role ? strdup(given.role) : NULL;
    change.row.scenes = given.scenes ? strdup(given.scenes) : NULL;
    change.serial = self->token_serial++;
    if (!change.row.role == !given.role && !change.row.scenes == !given.scenes &&
        ARRAY_PUSH(self->tokens, change))
        return SCENED_OK;
    free_token(&change);
    return FAIL_MEMORY(error);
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

// ---- Commits -----------------------------------------------------------------------------------

static server_row server_now(const store *self) {
    server_row row = self->stored;
    row.is_running = self->scope != SCOPE_LAST;
    uint64_t spare = row.is_running ? RESERVED_IDS : 0;
    row.next_client = reserve_ids(*self->given.last_client_id + 1, spare);
    row.next_scene = reserve_ids(self->last_key + 1, spare);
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

static void end_commit(job *writer) {
    store *self = (store *)writer;
    const scened_scene *scene = self->given.scene;
    settle_scenes(self, writer->status == SCENED_OK);
    self->changes.scenes.count = 0;
    self->ended = self->begun;
    histogram_add(self->given.commit_time, self->given.now() - self->commit_began);
    if (writer->status == SCENED_OK) {
        if (is_failing(self))
            scene_log(scene, SCENED_LOG_INFO, "the disk works again, and everything is saved");
        self->saved = self->begun;
        self->stored = self->changes.server;
        self->failure.code = SCENED_OK;
        free_tokens(&self->changes.tokens);
    } else {
        if (!is_failing(self) && self->saved > 0)
            scene_log(scene, SCENED_LOG_ERROR,
                      "cannot save the scene, and edits are refused until that works again: %s",
                      writer->error.message);
        self->failure = writer->error;
    }
    if (self->given.on_change)
        self->given.on_change(self->given.owner);
}

static int compare_changes(const void *left, const void *right) {
    const token_change *a = left, *b = right;
    int order = memcmp(a->row.hash, b->row.hash, TOKEN_HASH_SIZE);
    return order ? order : (a->serial > b->serial) - (a->serial < b->serial);
}

static scened_status write_commit(job *writer, scened_error *error) {
    store *self = (store *)writer;
    // Hashes are random, so in any order but their own each would touch another page of an index.
    token_changes *tokens = &self->changes.tokens;
    if (tokens->count > 0)
        qsort(tokens->items, tokens->count, sizeof(token_change), compare_changes);
    return backend_commit(self->disk, &self->changes, error);
}

/// False if memory ran out.
static bool capture(store *self, commit_scope scope) {
    commit *changes = &self->changes;
    if (!ARRAY_RESERVE(changes->tokens, self->tokens.count))
        return false;
    for (size_t i = 0; i < self->tokens.count; i++)
        changes->tokens.items[changes->tokens.count++] = self->tokens.items[i];
    ARRAY_CLEAR(self->tokens, 0);
    for (size_t i = 0; i < self->scenes.count; i++)
        if (!kept_scene_capture(self->scenes.items[i], changes, scope))
            return false;
    return true;
}

static void start_commit(store *self) {
    assert(is_at_rest(self) && !self->writer.is_offloaded && self->ended == self->begun);
    self->commit_began = self->given.now();
    self->begun++;
    self->is_gathering = false;
    self->changes.server = server_now(self);
    bool is_captured = capture(self, self->scope);
    self->scope = SCOPE_EDITS;
    if (is_captured) {
        self->writer.on_ready = end_commit;
        job_offload(&self->writer, &self->given.workers, write_commit);
    } else {
        self->writer.status = FAIL_MEMORY(&self->writer.error);
        end_commit(&self->writer);
    }
}

static scened_status tidy(job *writer, scened_error *error) {
    return backend_tidy_some(((store *)writer)->disk, error);
}

static void warn_untidy(const store *self, const scened_error *cause) {
    scene_log(self->given.scene, SCENED_LOG_WARN,
              "cannot tidy the database, which will be larger for a while: %s", cause->message);
}

static void end_tidying(job *writer) {
    store *self = (store *)writer;
    if (writer->status != SCENED_OK)
        warn_untidy(self, &writer->error);
    if (self->given.on_change)
        self->given.on_change(self->given.owner);
}

static void start_tidying(store *self) {
    self->writer.on_ready = end_tidying;
    job_offload(&self->writer, &self->given.workers, tidy);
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

static bool is_tidying_wanted(const store *self) {
    return !is_failing(self) && backend_should_tidy(self->disk);
}

double store_deadline(const store *self) {
    if (self->writer.is_offloaded)
        return INFINITY;
    bool has_work = self->is_gathering || is_commit_wanted(self) || is_tidying_wanted(self);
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
    if (self->writer.is_offloaded)
        return;
    bool is_time = now >= self->next_save;
    if (is_time)
        self->next_save = now + STORE_INTERVAL;
    if (is_time && (is_failing(self) || has_news(self)))
        store_request_all(self);
    // When both are wanted, they take turns.
    bool is_commit_due =
        self->is_gathering || is_commit_wanted(self) || (is_time && is_failing(self));
    if (is_tidying_wanted(self) && !(is_commit_due && self->writer.work == tidy))
        start_tidying(self);
    else if (is_commit_due && is_at_rest(self) && gather_state(self))
        start_commit(self);
}

void store_collect(store *self) {
    self->given.workers.collect(self->given.workers.owner, false);
}

static void await_writer(store *self) {
    while (self->writer.is_offloaded)
        self->given.workers.collect(self->given.workers.owner, true);
}

scened_status store_wait(store *self, ticket wanted, scened_error *error) {
    if (!is_at_rest(self))
        return FAIL(error, SCENED_CONFLICT, "the scene cannot be saved from a callback or a batch");
    await_writer(self);
    if (self->begun < wanted)
        start_commit(self);
    await_writer(self);
    if (is_tidying_wanted(self))
        start_tidying(self);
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
    return wanted > self->saved && wanted <= self->ended;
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

static scened_status begin_scene(void *owner, const scene_row *row, scened_error *error) {
    restoration *self = owner;
    const store_options *given = &self->into->given;
    if (row->key == MAIN_SCENE) {
        self->scene = given->scene;
        self->into->was_used = row->stamp > 0;
    } else {
        TRY(given->make_scene(given->owner, row->name, &self->scene, error));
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
    if (!keep(self->into, self->scene, row, false) ||
        !image_open(&self->stored, &self->scene->options))
        return FAIL_MEMORY(error);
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
    if (row_parse(row, &self->stored) != SCENED_OK)
        return fail_as(self->stored.scratch, error);
    if (graft_add_row(&self->growth, &self->stored.nodes.items[0]) != SCENED_OK)
        return fail_as(self->scene, error);
    return SCENED_OK;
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
    return given->take_token(given->owner, token, error);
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
    if (memcmp(row->secret, (uint8_t[SECRET_SIZE]){0}, SECRET_SIZE) != 0)
        memcpy(*given->secret, row->secret, SECRET_SIZE);
    memcpy(row->secret, *given->secret, SECRET_SIZE);
}

static scened_status take_over(store *self, scened_error *error) {
    restoration work = {.into = self};
    row_sink sink = {begin_scene, take_node, take_heap, end_scene, take_token, &work};
    scened_status status =
        backend_open(self->given.folder, &sink, &self->stored, &self->disk, error);
    let_go_of_scene(&work);
    TRY(status);
    self->last_key = self->stored.next_scene - 1;
    agree_on_server(&self->given, &self->stored);

    // The first commit sets ids aside, before any can be given out.
    TRY(store_wait(self, store_request(self), error));
    // Now the database file tells by itself that it needs its log and its receipt.
    await_writer(self);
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
    free_tokens(&self->changes.tokens);
    free(self->changes.scenes.items);
    backend_close(self->disk);
    free(self);
}

scened_status store_open(const store_options *options, store **opened, scened_error *error) {
    store *self = calloc(1, sizeof *self);
    if (!self)
        return FAIL_MEMORY(error);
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
    await_writer(self);
    if (!is_failing(self) && backend_fold_all(self->disk, &error) != SCENED_OK)
        warn_untidy(self, &error);
    if (!is_failing(self))
        backend_checkpoint(self->disk);
    release(self);
}
