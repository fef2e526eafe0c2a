// What all the keepers of a folder share: the writer, the tokens, backups, and the start and end.
//
// Each keeper queues its commit and then sends the writer a job. The first job to run writes all
// the commits that are queued, and the later ones find theirs done. A keeper with a large commit
// first sends a job for each slice of it. Jobs run in order, so the others wait for one at most.
#include "server/scene/behaviors.h"
#include "server/scene/scene.h"
#include "server/store/writer.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <time.h>

/// Ids last for a thousand backups of backups, and two copies all but never share one.
#define LONGEST_SKIP (1ULL << 40)

enum {
    /// Enough for every token to be replaced at once.
    MAX_WAITING_TOKENS = 1000000,
};

// ---- Tokens ------------------------------------------------------------------------------------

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
    token_row given = change.row;
    change.row.role = given.role ? strdup(given.role) : NULL;
    change.row.scenes = given.scenes ? strdup(given.scenes) : NULL;
    pthread_mutex_lock(&self->lock);
    change.serial = self->token_serial++;
    bool has_room = self->unsaved_tokens < MAX_WAITING_TOKENS;
    bool is_queued = has_room && !change.row.role == !given.role &&
                     !change.row.scenes == !given.scenes && ARRAY_PUSH(self->tokens, change);
    self->unsaved_tokens += is_queued;
    pthread_mutex_unlock(&self->lock);
    if (is_queued)
        return SCENED_OK;
    free_token(&change);
    return has_room ? FAIL_MEMORY(error)
                    : FAIL(error, SCENED_LIMIT, "%d changes to tokens already wait for the disk",
                           MAX_WAITING_TOKENS);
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

// ---- The writer --------------------------------------------------------------------------------

bool store_has_news(store *self) {
    pthread_mutex_lock(&self->lock);
    bool has_tokens = self->unsaved_tokens > 0;
    pthread_mutex_unlock(&self->lock);
    // Each health check takes a client id, and must not cost a commit.
    return has_tokens ||
           reserve_ids(*self->given.last_client_id + 1, RESERVED_IDS / 2) > self->next_client;
}

void store_queue(keeper *ready) {
    store *self = ready->disk;
    pthread_mutex_lock(&self->lock);
    ready->is_queued = true;
    TAILQ_INSERT_TAIL(&self->queue, ready, in_queue);
    pthread_mutex_unlock(&self->lock);
}

static int compare_changes(const void *left, const void *right) {
    const token_change *a = left, *b = right;
    int order = memcmp(a->row.hash, b->row.hash, TOKEN_HASH_SIZE);
    return order ? order : (a->serial > b->serial) - (a->serial < b->serial);
}

/// Under the lock. False if memory ran out.
static bool take_waiting(store *self, keeper_list *taken) {
    commit *changes = &self->changes;
    TAILQ_CONCAT(taken, &self->queue, in_queue);
    bool has_room = ARRAY_RESERVE(changes->tokens, self->tokens.count);
    for (size_t i = 0; has_room && i < self->tokens.count; i++)
        changes->tokens.items[changes->tokens.count++] = self->tokens.items[i];
    if (has_room)
        ARRAY_CLEAR(self->tokens, 0);
    changes->scenes.count = 0;
    for (keeper *each = TAILQ_FIRST(taken); each; each = TAILQ_NEXT(each, in_queue)) {
        each->is_queued = false;
        for (size_t i = 0; has_room && i < each->changes.count; i++)
            has_room = ARRAY_PUSH(changes->scenes, each->changes.items[i]);
    }
    return has_room;
}

static scened_status write_blobs(store *self, scene_change *change, scened_error *error) {
    return blob_backlog_write_some(&change->blobs, self->back_end, &self->blob_visits, error);
}

static scened_status write_taken(store *self, scened_error *error) {
    commit *changes = &self->changes;
    // Only a commit for all the keepers, which no reply waits behind, has not written them by now.
    for (size_t i = 0; i < changes->scenes.count; i++)
        while (blob_backlog_has_work(&changes->scenes.items[i]->blobs))
            TRY(write_blobs(self, changes->scenes.items[i], error));
    uint64_t spare = self->is_closing ? 0 : RESERVED_IDS;
    changes->server.is_running = !self->is_closing;
    changes->server.next_client = reserve_ids(*self->given.last_client_id + 1, spare);
    changes->server.next_scene = reserve_ids(self->last_key + 1, spare);
    // Hashes are random, so in any order but their own each would touch another page of an index.
    if (changes->tokens.count > 0)
        qsort(changes->tokens.items, changes->tokens.count, sizeof(token_change), compare_changes);
    TRY(backend_commit(self->back_end, changes, error));
    self->next_client = changes->server.next_client;
    self->wants_tidying = backend_should_tidy(self->back_end);
    pthread_mutex_lock(&self->lock);
    self->unsaved_tokens -= changes->tokens.count;
    pthread_mutex_unlock(&self->lock);
    free_tokens(&changes->tokens);
    return SCENED_OK;
}

scened_status store_write(job *writing, scened_error *error) {
    keeper *own = (keeper *)writing;
    store *self = own->disk;
    keeper_list taken = TAILQ_HEAD_INITIALIZER(taken);
    pthread_mutex_lock(&self->lock);
    bool has_room = !own->is_queued || take_waiting(self, &taken);
    pthread_mutex_unlock(&self->lock);
    if (!TAILQ_EMPTY(&taken)) {
        error->code = has_room ? write_taken(self, error) : FAIL_MEMORY(error);
        for (keeper *each = TAILQ_FIRST(&taken); each; each = TAILQ_NEXT(each, in_queue))
            each->outcome = *error;
    }
    *error = own->outcome;
    return error->code;
}

static void warn_untidy(const store *self, const scened_error *cause) {
    logger_write(self->given.log, SCENED_LOG_WARN,
                 "cannot tidy the database, which will be larger for a while: %s", cause->message);
}

scened_status store_tidy(job *writing, scened_error *error) {
    store *self = ((keeper *)writing)->disk;
    if (blob_garbage_delete_some(self->given.blobs, self->back_end, error) != SCENED_OK)
        warn_untidy(self, error);
    if (backend_should_tidy(self->back_end) &&
        backend_tidy_some(self->back_end, error) != SCENED_OK)
        warn_untidy(self, error);
    self->wants_tidying = backend_should_tidy(self->back_end);
    return SCENED_OK;
}

bool store_needs_slices(const scene_change *change) {
    return blob_backlog_has_work(&change->blobs) || backend_needs_slices(change);
}

scened_status store_write_slice(job *writing, scened_error *error) {
    keeper *own = (keeper *)writing;
    // No other keeper may be awake to move the log, which would grow by the whole commit.
    TRY(store_tidy(writing, error));
    scene_change *change = own->changes.items[own->sliced];
    TRY(blob_backlog_has_work(&change->blobs)
            ? write_blobs(own->disk, change, error)
            : backend_write_slice(own->disk->back_end, change, error));
    if (store_needs_slices(change))
        job_repeat(writing, &own->disk->given.workers);
    return SCENED_OK;
}

// ---- What is known -----------------------------------------------------------------------------

void store_note_outcome(keeper *ended, const scened_error *error) {
    store *self = ended->disk;
    if (!error && !ended->is_failing)
        return;
    pthread_mutex_lock(&self->lock);
    size_t before = self->failing, after = before - ended->is_failing + (error != NULL);
    if (error)
        self->failure = *error;
    self->failing = after;
    pthread_mutex_unlock(&self->lock);
    ended->is_failing = error;
    if (after == 0)
        logger_write(self->given.log, SCENED_LOG_INFO,
                     "the disk works again, and everything is saved");
    else if (error && before == 0 && self->is_open)
        logger_write(self->given.log, SCENED_LOG_ERROR,
                     "cannot save the scene, and edits are refused until that works again: %s",
                     error->message);
}

bool store_was_used(const store *self) {
    return self->was_used;
}

uint64_t store_draw_serial(store *self) {
    return ++self->last_key - MAIN_SCENE;
}

scened_status store_check(store *self, scened_error *error) {
    if (!self->failing)
        return SCENED_OK;
    pthread_mutex_lock(&self->lock);
    scened_fail(error, SCENED_IO_ERROR, "the scene cannot be saved: %s", self->failure.message);
    pthread_mutex_unlock(&self->lock);
    return SCENED_IO_ERROR;
}

scened_status store_check_client(const store *self, uint64_t id, scened_error *error) {
    if (id < self->next_client)
        return SCENED_OK;
    return FAIL(error, SCENED_IO_ERROR, "no client ids are left until the disk has caught up");
}

scened_status store_save_all(store *self, scened_error *error) {
    return keepers_commit_all(self, SCOPE_ALL, error);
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
    if (backend_backup(from->back_end, self->file, is_unwanted, &self->size, error) == SCENED_OK)
        return SCENED_OK;
    error->code = error->code == SCENED_CONFLICT ? SCENED_CONFLICT : SCENED_IO_ERROR;
    return error_add_context(error, "cannot write %s", self->file);
}

// ---- Bringing back what is stored ---------------------------------------------------------------

/// No callback of a behavior runs until all of it is there.
typedef struct restoration {
    store *into;
    blob_loader *blobs;
    scened_scene *scene; ///< The one that is being filled.
    kept_scene *kept;
    scene_image stored;
    graft growth;
    uint64_t top_revision;
} restoration;

static scened_status take_blob(void *owner, const blob_row *row, scened_error *error) {
    return blob_loader_add(((restoration *)owner)->blobs, row) ? SCENED_OK : FAIL_MEMORY(error);
}

static scened_status end_blobs(void *owner, scened_error *error) {
    return blob_loader_finish(((restoration *)owner)->blobs) ? SCENED_OK : FAIL_MEMORY(error);
}

static scened_status fetch_piece(void *owner, const blob_hash *hash, size_t piece, buffer *out,
                                 scened_error *error) {
    if (backend_read_blob(((store *)owner)->back_end, hash, piece, out, error) == SCENED_OK)
        return SCENED_OK;
    error->code = SCENED_IO_ERROR;
    return error_add_context(error, "its content cannot be read from --data");
}

static scened_status begin_scene(void *owner, const scene_row *row, scened_error *error) {
    restoration *self = owner;
    const store_options *given = &self->into->given;
    if (row->key == MAIN_SCENE)
        self->into->was_used = row->stamp > 0;
    keeper *kept_by;
    TRY(given->make_scene(given->owner, row->name, row->key - MAIN_SCENE, &self->scene, &kept_by,
                          error));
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
    if (!(self->kept = keeper_keep(kept_by, self->scene, row, false)) ||
        !image_open(&self->stored, &self->scene->options))
        return FAIL_MEMORY(error);
    self->stored.scratch->blobs = given->blobs;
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
    image_clear(&self->stored);
    if (row_parse(row, 0, &self->stored) != SCENED_OK)
        return fail_as(self->stored.scratch, error);
    if (graft_add_row(&self->growth, &self->stored.nodes.items[0]) != SCENED_OK)
        return fail_as(self->scene, error);
    blob *file = content_blob(self->stored.nodes.items[0].parts[PART_CONTENT]);
    return stored_files_note(&self->kept->files, row->id, file) ? SCENED_OK : FAIL_MEMORY(error);
}

/// A daemon without scripts leaves their state in the database for one that has them.
static scened_status take_heap(void *owner, const heap_record *record, scened_error *error) {
    restoration *self = owner;
    return !self->scene->heap.self || heap_log_append(&self->stored.heap, *record)
               ? SCENED_OK
               : FAIL_MEMORY(error);
}

static scened_status take_change(void *owner, const log_record *record, scened_error *error) {
    edit_log *log = ((restoration *)owner)->scene->edits;
    return log ? edit_log_restore(log, record, error) : SCENED_OK;
}

static void take_version_count(void *owner, const version_count_row *row) {
    scened_scene *scene = ((restoration *)owner)->scene;
    scene->versions.last_number = row->last_version;
    scene->removed_revision = row->removed_revision;
}

static scened_status take_version(void *owner, const version_row *row, scened_error *error) {
    restoration *self = owner;
    version_list *listed = &self->scene->versions;
    uint64_t number = row->facts.number;
    if (number <= self->kept->versions.last_saved || row->facts.reason >= VERSION_REASONS ||
        !row->facts.name != (row->facts.reason != VERSION_SAVED))
        return FAIL_DAMAGED(error, "a version's row cannot be read");
    self->kept->versions.last_saved = number;
    listed->last_number = MAX(listed->last_number, number);
    scene_version *found = version_create(&row->facts);
    if (!found)
        return FAIL_MEMORY(error);
    found->image = blobs_find(self->into->given.blobs, &row->image);
    bool has_room =
        version_list_add(&self->kept->versions.listed, found) && version_list_add(listed, found);
    self->kept->versions.saved_changes++;
    bool is_lost = !found->image;
    version_release(found);
    if (is_lost) {
        scene_log(self->scene, SCENED_LOG_WARN,
                  "version %" PRIu64 " is deleted, since a rescue has lost a part of it", number);
        version_list_remove(listed, number);
    }
    return has_room ? SCENED_OK : FAIL_MEMORY(error);
}

static void let_go_of_scene(restoration *self) {
    graft_clear_some(&self->growth);
    image_free(&self->stored);
    *self = (restoration){.into = self->into, .blobs = self->blobs};
}

static scened_status end_scene(void *owner, scened_error *error) {
    restoration *self = owner;
    if (graft_link_rows(&self->growth) != SCENED_OK)
        return fail_as(self->scene, error);
    // Clients may have seen later revisions, which must never come to stand for other edits.
    if (self->into->changes.server.is_running)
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

// ---- Opening and closing -----------------------------------------------------------------------

/// Calls `act` for each scene that has not been dropped.
static void for_each_scene(store *self, void (*act)(kept_scene *)) {
    for (keeper *each = TAILQ_FIRST(&self->keepers); each; each = TAILQ_NEXT(each, in_store))
        for (size_t i = 0; i < each->scenes.count; i++)
            if (each->scenes.items[i]->scene)
                act(each->scenes.items[i]);
}

static void start_scene(kept_scene *restored) {
    kept_scene_watch(restored);
    lifecycle_settle(restored->scene);
}

static scened_status take_over(store *self, scened_error *error) {
    blob_loader blobs = {.into = self->given.blobs};
    blobs.into->fetch = fetch_piece;
    blobs.into->fetch_owner = self;
    restoration work = {.into = self, .blobs = &blobs};
    row_sink sink = {take_blob,   end_blobs,          begin_scene,  take_node, take_heap,
                     take_change, take_version_count, take_version, end_scene, take_token,
                     &work};
    server_row *stored = &self->changes.server;
    scened_status status = backend_open(self->given.folder, &sink, stored, &self->back_end, error);
    let_go_of_scene(&work);
    blob_loader_free(&blobs);
    TRY(status);
    self->last_key = stored->next_scene - 1;
    agree_on_server(&self->given, stored);

    // The first commit sets ids aside, before any can be given out.
    TRY(keepers_commit_all(self, SCOPE_EDITS, error));
    // Now the database file tells by itself that it needs its log and its receipt.
    backend_checkpoint(self->back_end);
    self->is_open = true;
    for_each_scene(self, start_scene);
    return SCENED_OK;
}

store *store_create(const store_options *options) {
    store *self = malloc(sizeof *self);
    if (!self)
        return NULL;
    *self = (store){.given = *options, .lock = PTHREAD_MUTEX_INITIALIZER};
    TAILQ_INIT(&self->keepers);
    TAILQ_INIT(&self->queue);
    return self;
}

scened_status store_open(store *self, scened_error *error) {
    if (take_over(self, error) != SCENED_OK)
        return error_add_context(error, "cannot use --data \"%.200s\"", self->given.folder);
    return SCENED_OK;
}

static void end_batches(kept_scene *kept) {
    while (scene_is_in_batch(kept->scene))
        scened_rollback_batch(kept->scene);
}

static void save_for_good(store *self) {
    for_each_scene(self, end_batches);
    scened_error error;
    if (keepers_commit_all(self, SCOPE_LAST, &error) != SCENED_OK) {
        logger_write(self->given.log, SCENED_LOG_ERROR,
                     "changes that were not acknowledged are lost: %s", error.message);
        return;
    }
    while (self->given.blobs->has_garbage)
        if (blob_garbage_delete_some(self->given.blobs, self->back_end, &error) != SCENED_OK)
            warn_untidy(self, &error);
    if (backend_tidy_all(self->back_end, &error) != SCENED_OK)
        warn_untidy(self, &error);
    backend_checkpoint(self->back_end);
}

void store_close(store *self) {
    if (!self)
        return;
    if (self->is_open)
        save_for_good(self);
    while (!TAILQ_EMPTY(&self->keepers))
        keeper_destroy(TAILQ_FIRST(&self->keepers));
    free_tokens(&self->tokens);
    free_tokens(&self->changes.tokens);
    free(self->changes.scenes.items);
    backend_close(self->back_end);
    free(self);
}
