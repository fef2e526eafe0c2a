// A scene that is stored in a fresh folder. The test itself runs the writer's jobs, so it
// decides how long a commit takes.
#ifndef TESTS_UNIT_STORE_FIXTURE_H
#define TESTS_UNIT_STORE_FIXTURE_H

#include "server/store/sqlite/integrity.h"
#include "server/store/store.h"
#include "tests/unit/scene/edits.h"
#include "tests/unit/scene/snapshot.h"
#include "tests/unit/store/disk.h"

#include <dirent.h>
#include <ftw.h>
#include <unistd.h>

#define STORE_TEST(test) cmocka_unit_test_setup_teardown(test, make_folder, remove_folder)

static char folder[64];
static store *opened;
static keeper *kept;
static job_inbox inbox;
static char epoch[17];
static _Atomic uint64_t last_client_id;
static scened_error refusal;
static job *unfinished, *waiting; ///< The next job, and that of a second keeper.
static uint8_t secret[SECRET_SIZE];

static inline void start_job(void *owner, job *wanted) {
    assert_null(waiting);
    *(unfinished ? &waiting : &unfinished) = wanted;
}

static inline void run_job(void *owner) {
    job *next = unfinished;
    assert_non_null(next);
    unfinished = waiting;
    waiting = NULL;
    job_run(next);
    job_return(next);
}

static inline void finish_job(void) {
    run_job(NULL);
    job_inbox_collect(&inbox, false);
}

/// False if no job was under way.
static inline bool try_job(void) {
    if (!unfinished)
        return false;
    finish_job();
    return true;
}

static inline void ignore(void *owner) {
}

static inline double time_zero(void) {
    return 0;
}

/// Gives a stored scene other than the main one, if the test expects any.
static scened_scene *(*make_other)(const char *name);

static inline scened_status give_scene(void *owner, const char *name, uint64_t serial,
                                       scened_scene **made, keeper **kept_by, scened_error *error) {
    if (serial > 0 && !make_other)
        return FAIL(error, SCENED_CONFLICT, "this server holds only one scene");
    *made = serial > 0 ? make_other(name) : scene;
    *kept_by = kept;
    return SCENED_OK;
}

static inline void log_to_scene(void *owner, scened_log_level level, const char *message) {
    scene_log(scene, level, "%s", message);
}

/// What a test may add to the options.
static store_options extras;
static blob_store blobs;

/// Opens the store for the present scene.
static inline scened_status try_open(void) {
    static int runs;
    static histogram commit_time;
    snprintf(epoch, sizeof epoch, "%016x", ++runs);
    store_options options = extras;
    options.folder = folder;
    static logger log = {.write = log_to_scene, .lock = PTHREAD_MUTEX_INITIALIZER};
    options.log = &log;
    if (!blobs.find)
        blob_store_init(&blobs, SIZE_MAX);
    options.blobs = &blobs;
    options.make_scene = give_scene;
    options.workers = (job_runner){start_job, run_job};
    options.now = time_zero;
    options.commit_time = &commit_time;
    options.secret = &secret;
    options.epoch = &epoch;
    options.last_client_id = &last_client_id;
    job_inbox_init(&inbox, ignore, NULL);
    store *before = opened;
    keeper *kept_before = kept;
    kept = (opened = store_create(&options)) ? keeper_create(opened, &inbox, ignore, NULL) : NULL;
    scened_status status = kept ? store_open(opened, &refusal) : FAIL_MEMORY(&refusal);
    if (status != SCENED_OK) {
        store_close(opened);
        opened = before;
        kept = kept_before;
    }
    return status;
}

static inline void start(void) {
    open_scene(NULL);
    if (try_open() != SCENED_OK)
        fail_msg("%s", refusal.message);
}

static inline void stop(void) {
    store_close(opened);
    opened = NULL;
    kept = NULL;
}

static inline scened_status try_commit(void) {
    return keeper_wait(kept, keeper_request(kept), &refusal);
}

static inline void commit_edits(void) {
    assert_ok(try_commit());
}

// ---- Files -------------------------------------------------------------------------------------

static inline const char *in_folder(const char *name) {
    static char path[512];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    return path;
}

/// Empty if there is no such file.
static inline buffer read_file(const char *name) {
    buffer bytes = {0};
    FILE *file = fopen(in_folder(name), "rb");
    for (char part[4096]; file && !feof(file);)
        buffer_append(&bytes, part, fread(part, 1, sizeof part, file));
    if (file)
        fclose(file);
    return bytes;
}

static inline void write_file(const char *name, const void *bytes, size_t size) {
    FILE *file = fopen(in_folder(name), "wb");
    if (size > 0)
        assert_int_equal(fwrite(bytes, 1, size, file), size);
    fclose(file);
}

/// Ends the store, and leaves its files as they were just now.
static inline void crash(void) {
    buffer database = read_file("scened.db"), log = read_file("scened.db-wal");
    buffer receipt = read_file("scened.receipt");
    disk_mend();
    stop();
    write_file("scened.db", database.data, database.size);
    write_file("scened.db-wal", log.data, log.size);
    write_file("scened.receipt", receipt.data, receipt.size);
    buffer_free(&receipt);
    buffer_free(&database);
    buffer_free(&log);
}

/// Gives the first number that the statements come up with, or 0.
static inline int64_t query(const char *text) {
    sqlite3 *db;
    char **table;
    int rows, columns;
    assert_int_equal(sqlite3_open(in_folder("scened.db"), &db), SQLITE_OK);
    if (sqlite3_get_table(db, text, &table, &rows, &columns, NULL) != SQLITE_OK)
        fail_msg("%s: %s", text, sqlite3_errmsg(db));
    int64_t number = rows > 0 && table[columns] ? strtoll(table[columns], NULL, 10) : 0;
    sqlite3_free_table(table);
    sqlite3_close(db);
    return number;
}

/// Gives whatever the database holds the right checksums, as a faulty daemon would.
static inline void vouch_for_rows(void) {
    sqlite3 *db;
    assert_ok(database_open(&(data_folder){.path = folder}, DATABASE_WRITE, &db, NULL));
    checksums_seal(db, &(scened_error){0});
    sqlite3_close(db);
}

static inline int make_folder(void **state) {
    disk_install();
    assert_non_null(mkdtemp(strcpy(folder, "/tmp/scened-store-XXXXXX")));
    memset(&calls, 0, sizeof calls);
    return 0;
}

static inline int remove_file(const char *path, const struct stat *facts, int kind,
                              struct FTW *place) {
    return remove(path);
}

static inline int remove_folder(void **state) {
    disk_mend();
    stop();
    close_scene(NULL);
    return nftw(folder, remove_file, 8, FTW_DEPTH | FTW_PHYS);
}

static inline void start_afresh(void) {
    assert_int_equal(remove_folder(NULL), 0);
    make_folder(NULL);
    start();
}

// ---- Comparing ---------------------------------------------------------------------------------

/// A snapshot without the addresses of behaviors' state, which differ from run to run.
static inline char *portrait(void) {
    char *text = snapshot(), *to = text;
    for (const char *at = text; *at;) {
        if (strncmp(at, "} 0x", 4) == 0 || strncmp(at, "} (nil)", 7) == 0)
            at += 2 + strcspn(at + 2, " \n");
        *to++ = *at++;
    }
    *to = '\0';
    return text;
}

static inline bool looks_like(const char *wanted) {
    char *now = portrait();
    bool is_same = strcmp(now, wanted) == 0;
    free(now);
    return is_same;
}

/// Frees `wanted`.
static inline void assert_portrait(char *wanted) {
    char *now = portrait();
    size_t start = 0, at = 0;
    for (; wanted[at] && wanted[at] == now[at]; at++)
        start = wanted[at] == '\n' ? at + 1 : start;
    if (wanted[at] != now[at])
        fail_msg("was: %.200s\nnow: %.200s", wanted + start, now + start);
    free(now);
    free(wanted);
}

static inline void register_counted(void) {
    assert_ok(scened_register_behavior(scene, &(scened_behavior){.name = "counted",
                                                                 .state_size = 8,
                                                                 .on_enter_scene = count_enter,
                                                                 .on_ready = count_ready}));
}

static inline void assert_survives(void (*end)(void)) {
    char *before = portrait();
    end();
    start();
    assert_portrait(before);
}

#endif
