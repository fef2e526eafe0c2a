// Real files under SQLite, with a layer that counts writes and syncs and can fail them.
#ifndef TESTS_UNIT_STORE_DISK_H
#define TESTS_UNIT_STORE_DISK_H

#include <limits.h>
#include <sqlite3.h>
#include <stdbool.h>
#include <stddef.h>

static struct {
    long calls_left; ///< Writes and syncs that succeed before all the rest fail.
    int failure;     ///< What a write then gives.
    bool has_failed;
    size_t bytes_written;
    bool has_unsynced_log;
} disk;

static sqlite3_vfs *real_vfs;

/// The database and its log have different methods.
static struct {
    sqlite3_io_methods watched;
    const sqlite3_io_methods *real;
} method_tables[2];

static inline bool is_log(const sqlite3_file *file) {
    return file->pMethods == &method_tables[1].watched;
}

static inline bool should_fail(void) {
    bool fails = disk.calls_left-- <= 0;
    disk.has_failed |= fails;
    return fails;
}

static inline int watched_write(sqlite3_file *file, const void *bytes, int size, sqlite3_int64 at) {
    const sqlite3_io_methods *real = method_tables[is_log(file)].real;
    disk.has_unsynced_log |= is_log(file);
    if (should_fail()) {
        real->xWrite(file, bytes, size / 2, at);
        return disk.failure;
    }
    disk.bytes_written += (size_t)size;
    return real->xWrite(file, bytes, size, at);
}

/// No test cuts the power, so none waits for a real sync.
static inline int watched_sync(sqlite3_file *file, int flags) {
    if (should_fail())
        return SQLITE_IOERR_FSYNC;
    disk.has_unsynced_log &= !is_log(file);
    return SQLITE_OK;
}

static inline int watched_open(sqlite3_vfs *vfs, const char *name, sqlite3_file *file, int flags,
                               int *opened_as) {
    int result = real_vfs->xOpen(real_vfs, name, file, flags, opened_as);
    if (result != SQLITE_OK || !(flags & (SQLITE_OPEN_MAIN_DB | SQLITE_OPEN_WAL)))
        return result;
    __auto_type table = &method_tables[(flags & SQLITE_OPEN_WAL) != 0];
    table->real = file->pMethods;
    table->watched = *file->pMethods;
    table->watched.xWrite = watched_write;
    table->watched.xSync = watched_sync;
    file->pMethods = &table->watched;
    return SQLITE_OK;
}

static inline void disk_fail_after(long calls, int failure) {
    disk.calls_left = calls;
    disk.failure = failure;
    disk.has_failed = false;
}

static inline void disk_mend(void) {
    disk.calls_left = LONG_MAX;
}

static inline void disk_install(void) {
    static sqlite3_vfs watched;
    disk_mend();
    if (real_vfs)
        return;
    real_vfs = sqlite3_vfs_find(NULL);
    watched = *real_vfs;
    watched.zName = "watched";
    watched.xOpen = watched_open;
    sqlite3_vfs_register(&watched, true);
}

#endif
