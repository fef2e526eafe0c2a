// SQLite's write-ahead log, read without SQLite, which takes the first bad frame for the end.
// The layout is at https://www.sqlite.org/fileformat.html#the_write_ahead_log.
#ifndef SERVER_STORE_WAL_H
#define SERVER_STORE_WAL_H

#include "protocol/support/buffer.h"
#include "server/store/data_folder.h"

#include <sys/types.h>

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
