// What tells a database that is as the daemon left it from one that is not.
//
// SQLite checks the shape of its file, but not what the rows hold. So the last column of each row
// is a checksum of the others, which finds a changed row, and the server's row has the sum of them
// all, which finds a row that is missing, out of date or back from the dead.
#ifndef SERVER_STORE_CHECKSUMS_H
#define SERVER_STORE_CHECKSUMS_H

#include "server/store/sql.h"

/// Gives a connection the SQL function row_checksum(TABLE, VALUE...).
scened_status checksums_define(sqlite3 *db, scened_error *error);

/// A sum of checksums that follows what a connection writes.
typedef struct checksum_total {
    uint64_t sum;
    bool has_failed; ///< Memory ran out, so `sum` is wrong.
} checksum_total;

/// From now on, each write to a table other than `server` adjusts `total`.
void checksums_follow(sqlite3 *db, checksum_total *total);

/// What the server's `total` should be, going by the checksums that the rows have.
scened_status checksums_add_up(sqlite3 *db, uint64_t *sum, scened_error *error);

/// Reads the whole database, and names the first damage in it.
scened_status checksums_verify(sqlite3 *db, scened_error *error);

/// Vouches for every row as it now is.
scened_status checksums_seal(sqlite3 *db, scened_error *error);

/// Vouches for the server's row alone.
#define SEAL_SERVER "UPDATE server SET checksum = row_checksum('server', " SERVER_COLUMNS ")"

#endif
