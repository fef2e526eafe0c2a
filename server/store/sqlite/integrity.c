// A start gives exactly what was acknowledged, or is refused. SQLite alone cannot promise that, so
// four checks each find what the others miss:
//
//  - SQLite checks the shape of its file, but not what the rows hold.
//  - The last column of each row is a checksum of the others, which finds a changed row. The
//    server's row has the sum of them all, which finds one that is missing, stale or back again.
//  - SQLite takes the first bad frame of its log for the end, so the log is read here too.
//  - A database that has lost its last commits, or has been swapped for another, is sound in
//    itself. The receipt, a small file beside it, says how far it had come. It is synced after each
//    commit and before the replies, so it is never ahead of the database or behind a reply.
#include "server/store/sqlite/integrity.h"

#include <assert.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <xxhash.h>

// ---- The receipt --------------------------------------------------------------------------------

static uint64_t checksum_of(const receipt *self) {
    return XXH3_64bits(self, offsetof(receipt, checksum));
}

static scened_status receipt_read(const data_folder *folder, receipt *found, scened_error *error) {
    int file = open(data_folder_file(folder, RECEIPT_FILE).text, O_RDONLY | O_CLOEXEC);
    bool is_missing = file < 0 && errno == ENOENT;
    bool is_whole = file >= 0 && read(file, found, sizeof *found) == sizeof *found;
    if (file >= 0)
        close(file);
    if (is_whole && found->checksum == checksum_of(found))
        return SCENED_OK;
    return FAIL_DAMAGED(error,
                        RECEIPT_FILE " is %s, and the daemon did not stop cleanly, so the last "
                                     "edits may be missing too",
                        is_missing ? "missing" : "damaged");
}

/// It is smaller than a sector, so a power cut leaves either the old one or the new.
scened_status receipt_write(int file, receipt latest, scened_error *error) {
    assert(latest.checkpointed <= latest.commits);
    latest.checksum = checksum_of(&latest);
    errno = ENOSPC; // A short write sets none.
    if (pwrite(file, &latest, sizeof latest, 0) != sizeof latest || fdatasync(file) != 0)
        return FAIL(error, SCENED_IO_ERROR, RECEIPT_FILE ": %s", strerror(errno));
    return SCENED_OK;
}

scened_status receipt_open(const data_folder *folder, receipt first, int *file,
                           scened_error *error) {
    *file = open(data_folder_file(folder, RECEIPT_FILE).text, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (*file < 0 || fsync(folder->lock) != 0)
        return FAIL(error, SCENED_IO_ERROR, RECEIPT_FILE ": %s", strerror(errno));
    return receipt_write(*file, first, error);
}

static scened_status fail_as_replaced(scened_error *error) {
    return FAIL_DAMAGED(error, DATABASE_FILE " is damaged, or has been replaced: it is not the one "
                                             "that this folder's last daemon used");
}

/// A database that was stopped cleanly needs no receipt, and `last` is then zeros.
static scened_status check_receipt(const data_folder *folder, const server_row *found,
                                   receipt *last, scened_error *error) {
    if (receipt_read(folder, last, found->is_running ? error : NULL) != SCENED_OK) {
        *last = (receipt){0};
        return found->is_running ? SCENED_PARSE_ERROR : SCENED_OK;
    }
    if (found->commits < last->commits)
        return FAIL_DAMAGED(error,
                            "%" PRIu64 " commits were acknowledged, and only %" PRIu64
                            " are left: " WAL_FILE " is damaged or missing, or " DATABASE_FILE
                            " has been replaced by an older one",
                            last->commits, found->commits);
    bool is_other = last->epoch[0] && memcmp(last->epoch, found->epoch, sizeof last->epoch) != 0;
    return is_other ? fail_as_replaced(error) : SCENED_OK;
}

/// A log can hide that the file under it has been swapped for an older one. That file may be in the
/// middle of a checkpoint, so it is no fault if it cannot be read alone.
static bool is_older_than(const data_folder *folder, uint64_t commits) {
    sqlite3 *db;
    int64_t version = 0;
    server_row found = {0};
    scened_error ignored;
    bool is_read =
        database_open(folder, DATABASE_READ_WITHOUT_LOG, &db, NULL) == SCENED_OK &&
        sql_number(db, "PRAGMA user_version", &version, NULL) == SCENED_OK &&
        (version <= UNCHECKED_VERSION || table_read_server(db, &found, &ignored) == SCENED_OK);
    sqlite3_close(db);
    return is_read && found.commits < commits;
}

bool integrity_is_whole(sqlite3 *db, int64_t version, const data_folder *source) {
    server_row found;
    scened_error ignored;
    return checksums_verify(db, version, &ignored) == SCENED_OK &&
           table_read_server(db, &found, &ignored) == SCENED_OK &&
           check_receipt(source, &found, &(receipt){0}, NULL) == SCENED_OK;
}

// ---- The log ------------------------------------------------------------------------------------

// The layout is at https://www.sqlite.org/fileformat.html#the_write_ahead_log.
// Checksums take words as they lie in the memory of the machine that wrote the log, which is
// little-endian. They are stored the other way round.
typedef struct wal_header {
    uint32_t magic, version, page_size, checkpoint, salt[2];
    uint8_t checksum[8];
} wal_header;

typedef struct frame_bytes {
    uint8_t page[4], page_count[4];
    uint32_t salt[2];
    uint8_t checksum[8];
    uint8_t data[DATABASE_PAGE];
} frame_bytes;

static uint64_t extend_checksum(uint64_t checksum, const void *bytes, size_t size) {
    uint32_t first = (uint32_t)(checksum >> 32), second = (uint32_t)checksum, words[2];
    for (size_t at = 0; at < size; at += sizeof words) {
        memcpy(words, (const char *)bytes + at, sizeof words);
        first += words[0] + second;
        second += words[1] + first;
    }
    return (uint64_t)first << 32 | second;
}

static bool read_frames(FILE *file, wal_index *index) {
    wal_header header;
    if (fread(&header, sizeof header, 1, file) != 1)
        return true;
    uint64_t before = big_endian(header.checksum, 8);
    bool is_header_intact = extend_checksum(0, &header, offsetof(wal_header, checksum)) == before;
    size_t first_bad = is_header_intact ? 0 : 1, committed = 0;
    bool was_foreign = false;
    frame_bytes bytes;
    for (size_t number = 1; fread(&bytes, sizeof bytes, 1, file) == 1; number++) {
        if (number == 1 && !is_header_intact)
            memcpy(header.salt, bytes.salt, sizeof header.salt);
        // The log is used over and over, and frames with another salt are left from last time. One
        // such frame alone may be a damaged one of ours.
        bool is_foreign = memcmp(bytes.salt, header.salt, sizeof header.salt) != 0;
        if (is_foreign && was_foreign)
            break;
        was_foreign = is_foreign;
        uint64_t checksum = extend_checksum(before, &bytes, offsetof(frame_bytes, salt));
        before = big_endian(bytes.checksum, 8);
        wal_frame frame = {
            .offset = ftello(file) - DATABASE_PAGE,
            .page = (uint32_t)big_endian(bytes.page, 4),
            .page_count = (uint32_t)big_endian(bytes.page_count, 4),
            .is_intact = extend_checksum(checksum, bytes.data, DATABASE_PAGE) == before,
        };
        // A transaction starts only on top of one that is on disk.
        bool is_sound = frame.is_intact && !is_foreign;
        if (is_sound && first_bad && committed == number - 1 && committed > 0)
            index->first_damaged = first_bad;
        if (!is_sound && !first_bad)
            first_bad = number;
        if (frame.page_count && !is_foreign)
            committed = number;
        if (!ARRAY_PUSH(index->frames, frame))
            return false;
    }
    index->frames.count = committed;
    return true;
}

scened_status wal_read(const data_folder *folder, wal_index *index, scened_error *error) {
    FILE *file = fopen(data_folder_file(folder, WAL_FILE).text, "rbe");
    if (!file)
        return errno == ENOENT ? SCENED_OK : FAIL_SYSTEM(error);
    scened_status status = !read_frames(file, index) ? FAIL_MEMORY(error)
                           : ferror(file)            ? FAIL_SYSTEM(error)
                                                     : SCENED_OK;
    (void)fclose(file);
    return status;
}

static scened_status check_log(const data_folder *folder, bool is_unused, scened_error *error) {
    wal_index log = {0};
    scened_status status = wal_read(folder, &log, error);
    free(log.frames.items);
    if (status != SCENED_OK)
        return error_add_context(error, WAL_FILE);
    if (is_unused && log.frames.count > 0)
        return FAIL(error, SCENED_CONFLICT,
                    DATABASE_FILE " is a backup, and " WAL_FILE " belongs to the database that it "
                                  "replaced: restore a backup into a new folder");
    if (log.first_damaged)
        return FAIL_DAMAGED(error, WAL_FILE " is damaged: frame %zu of %zu fails its checksum",
                            log.first_damaged, log.frames.count);
    return SCENED_OK;
}

// ---- The structure ------------------------------------------------------------------------------

/// `is_unused` is for a backup or a new database: no daemon has yet switched it to keeping a log.
static scened_status check_header(const data_folder *folder, bool *is_unused, scened_error *error) {
    // The page size, whether there is a log (twice), and four values that never change.
    static const uint8_t usual[] = {DATABASE_PAGE >> 8, 0, 2, 2, 0, 64, 32, 32};
    static const uint8_t unused[] = {DATABASE_PAGE >> 8, 0, 1, 1, 0, 64, 32, 32};
    struct {
        char magic[16];
        uint8_t layout[sizeof usual];
    } header = {0};
    FILE *file = fopen(data_folder_file(folder, DATABASE_FILE).text, "rbe");
    if (!file)
        return FAIL_SYSTEM(error);
    bool is_whole = fread(&header, sizeof header, 1, file) == 1;
    (void)fclose(file);
    if (!is_whole || memcmp(header.magic, "SQLite format 3", sizeof header.magic) != 0)
        return FAIL_DAMAGED(error, "it is empty, or is not a database");
    *is_unused = memcmp(header.layout, unused, sizeof unused) == 0;
    if (!*is_unused && memcmp(header.layout, usual, sizeof usual) != 0)
        return FAIL_DAMAGED(error, "its header cannot be read");
    return SCENED_OK;
}

static scened_status read_verdict(void *context, sqlite3_stmt *row, scened_error *error) {
    (void)context;
    const char *verdict = (const char *)sqlite3_column_text(row, 0);
    if (!verdict)
        return FAIL_MEMORY(error);
    const char *last_line = strrchr(verdict, '\n');
    if (strcmp(verdict, "ok") != 0)
        return FAIL_DAMAGED(error, "%s", last_line ? last_line + 1 : verdict);
    return SCENED_OK;
}

/// The quicker quick_check would pass an index that leads to the wrong rows.
static scened_status check_structure(sqlite3 *db, scened_error *error) {
    return sql_each(db, "PRAGMA integrity_check(1)", 0, read_verdict, NULL, error);
}

/// Words a failure that reading the database has met. Damage stays SCENED_PARSE_ERROR.
static scened_status blame_database(scened_status status, scened_error *error) {
    if (status == SCENED_OK)
        return status;
    return error_add_context(error, status == SCENED_PARSE_ERROR ? DATABASE_FILE " is damaged"
                                                                 : DATABASE_FILE);
}

scened_status integrity_verify(sqlite3 *db, scened_error *error) {
    TRY(blame_database(check_structure(db, error), error));
    return blame_database(checksums_verify(db, SCHEMA_VERSION, error), error);
}

// ---- A start ------------------------------------------------------------------------------------

typedef struct inspection {
    const data_folder *folder;
    table_reader reader;

    // The structure is checked meanwhile, with a thread and a connection of its own.
    sqlite3 *aside;
    pthread_t thread;
    bool has_thread;
    scened_error verdict;
} inspection;

static void *check_aside(void *context) {
    inspection *self = context;
    check_structure(self->aside, &self->verdict);
    return NULL;
}

static scened_status bring_up_to_date(sqlite3 *db, void *context, scened_error *error) {
    (void)context;
    TRY(schema_migrate(db, SCHEMA_VERSION, error));
    return checksums_seal(db, error);
}

/// The sums are checked first, or the new total would vouch for damage.
static scened_status add_tables(sqlite3 *db, int64_t version, scened_error *error) {
    TRY(checksums_verify(db, version, error));
    TRY(schema_migrate(db, SCHEMA_VERSION, error));
    TRY(checksums_seal_total(db, error));
    return unfinished_settle(db, error);
}

/// Opens the transaction in which the database has the present format, and only whole commits.
static scened_status begin_reading(inspection *self, scened_error *error) {
    TRY(database_open(self->folder, DATABASE_READ, &self->reader.db, error));
    sqlite3 *db = self->reader.db;
    int64_t version;
    TRY(schema_check(db, &version, error));
    TRY(sql_run(db, "BEGIN", error));
    if (version < SCHEMA_VERSION) {
        TRY(check_structure(db, error));
        return version == UNCHECKED_VERSION ? bring_up_to_date(db, NULL, error)
                                            : add_tables(db, version, error);
    }
    TRY(database_open(self->folder, DATABASE_READ_ASIDE, &self->aside, error));
    self->has_thread = pthread_create(&self->thread, NULL, check_aside, self) == 0;
    if (!self->has_thread)
        TRY(check_structure(db, error));
    return unfinished_settle(db, error);
}

static scened_status inspect(inspection *self, server_row *found, scened_error *error) {
    bool is_unused = false;
    TRY(blame_database(check_header(self->folder, &is_unused, error), error));
    TRY(check_log(self->folder, is_unused, error));
    TRY(blame_database(begin_reading(self, error), error));
    TRY(blame_database(table_read_server(self->reader.db, found, error), error));
    // Whoever puts a backup in the place of a database that has no log means to go back to it.
    if (is_unused && !found->epoch[0])
        return SCENED_OK;
    receipt last;
    TRY(check_receipt(self->folder, found, &last, error));
    return is_older_than(self->folder, last.checkpointed) ? fail_as_replaced(error) : SCENED_OK;
}

static scened_status create_if_new(const data_folder *folder, scened_error *error) {
    if (data_folder_has(folder, DATABASE_FILE))
        return SCENED_OK;
    if (errno != ENOENT)
        return FAIL_SYSTEM(error);
    bool has_log = data_folder_has(folder, WAL_FILE);
    if (has_log || data_folder_has(folder, RECEIPT_FILE))
        return FAIL_DAMAGED(error,
                            "it holds %s, but the " DATABASE_FILE " that goes with it is missing",
                            has_log ? WAL_FILE : RECEIPT_FILE);
    return database_create(data_folder_file(folder, DATABASE_FILE).text, NULL, bring_up_to_date,
                           NULL, error);
}

scened_status integrity_read(const data_folder *folder, server_row *server,
                             scened_status (*read)(table_reader *from, scened_error *error),
                             void *owner, scened_error *error) {
    TRY(create_if_new(folder, error));
    inspection self = {.folder = folder, .reader.owner = owner};
    scened_status status = inspect(&self, server, error);
    if (status == SCENED_OK)
        status = blame_database(read(&self.reader, error), error);
    if (status == SCENED_OK)
        status = blame_database(checksums_compare(&self.reader, error), error);
    if (self.has_thread)
        pthread_join(self.thread, NULL);
    // A fault in the structure is the cause of whatever else went wrong.
    if (self.verdict.code != SCENED_OK) {
        *error = self.verdict;
        status = blame_database(error->code, error);
    }
    // Only a migration or unfinished work leaves anything to commit.
    if (status == SCENED_OK)
        status = blame_database(sql_end(self.reader.db, status, error), error);
    sqlite3_close(self.reader.db);
    sqlite3_close(self.aside);
    return status;
}
