// Decides whether a data folder holds exactly what was acknowledged. integrity.c says how.
#ifndef SERVER_STORE_SQLITE_INTEGRITY_H
#define SERVER_STORE_SQLITE_INTEGRITY_H

#include "server/store/sqlite/database.h"

#include <sys/types.h>

/// Has `read` read every row of the folder's database, which is made if the folder is new, in the
/// present format. `*server` is filled in first. What it has read counts only if this succeeds. A
/// refusal names the file at fault, and changes none.
scened_status integrity_read(const data_folder *folder, server_row *server,
                             scened_status (*read)(table_reader *from, scened_error *error),
                             void *owner, scened_error *error);

/// Checks the structure and the checksums of a database in the present format.
scened_status integrity_verify(sqlite3 *db, scened_error *error);

/// Whether rows that were rescued from `source` into `db` are all that had been acknowledged.
/// `version` is that of the source.
bool integrity_is_whole(sqlite3 *db, int64_t version, const data_folder *source);

// ---- The receipt --------------------------------------------------------------------------------

typedef struct receipt {
    char epoch[16];        ///< Zeros while the database has none.
    uint64_t commits;      ///< As the server's row counts them.
    uint64_t checkpointed; ///< How many of them the database file has without its log.
    uint64_t checksum;
} receipt;

/// Writes the first receipt of a run. Close `*file` if it is not negative, whatever the result.
scened_status receipt_open(const data_folder *folder, receipt first, int *file,
                           scened_error *error);

/// Waits until it is on disk.
scened_status receipt_write(int file, receipt latest, scened_error *error);

// ---- The log ------------------------------------------------------------------------------------

typedef struct wal_frame {
    off_t offset;        ///< Of its copy of the page.
    uint32_t page;       ///< Counted from 1.
    uint32_t page_count; ///< Of the database, if this frame ends a transaction. Otherwise 0.
    bool is_intact;      ///< Its checksum follows from that of the frame before.
} wal_frame;

/// Starts as {0}.
typedef struct wal_index {
    ARRAY(wal_frame) frames; ///< Up to the end of the last transaction, damaged ones included.
    /// The frame, from 1, at which SQLite would stop short of a transaction that was committed. 0
    /// if there is none, or if only the last is hit, which looks just like a write that was cut
    /// off.
    size_t first_damaged;
} wal_index;

/// A missing file has no frames. Free `frames.items` whatever the result.
scened_status wal_read(const data_folder *folder, wal_index *index, scened_error *error);

/// SQLite's files have their numbers with the highest byte first.
static inline uint64_t big_endian(const uint8_t *bytes, size_t size) {
    uint64_t number = 0;
    for (size_t i = 0; i < size; i++)
        number = number << 8 | bytes[i];
    return number;
}

#endif
