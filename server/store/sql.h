// SQLite calls that give a scened_status.
#ifndef SERVER_STORE_SQL_H
#define SERVER_STORE_SQL_H

#include "protocol/support/error.h"

#include <errno.h>
#include <sqlite3.h>
#include <string.h>

#define FAIL_SYSTEM(error) FAIL((error), SCENED_IO_ERROR, "%s", strerror(errno))

/// Something in the file that this program would never have written.
#define FAIL_DAMAGED(error, ...) FAIL((error), SCENED_PARSE_ERROR, __VA_ARGS__)

enum {
    /// Only a program such as the sqlite3 shell can be holding a lock.
    LOCK_WAIT_MILLISECONDS = 2000,
};

/// Passes on one of SQLite's results: damage as SCENED_PARSE_ERROR, the rest as SCENED_IO_ERROR.
scened_status sql_check(sqlite3 *db, int result, scened_error *error);

/// Opens a file, for one thread at a time. Close `*db` whatever the result.
scened_status sql_open(const char *path, int flags, sqlite3 **db, scened_error *error);

scened_status sql_run(sqlite3 *db, const char *text, scened_error *error);
scened_status sql_prepare(sqlite3 *db, const char *text, sqlite3_stmt **made, scened_error *error);

/// Runs a statement that gives no rows, and leaves it ready for the next time.
scened_status sql_finish(sqlite3_stmt *statement, scened_error *error);

typedef scened_status row_reader(void *context, sqlite3_stmt *row, scened_error *error);

/// Runs a query, with `parameter` if it takes one, until `read` fails or the rows end.
scened_status sql_each(sqlite3 *db, const char *text, int64_t parameter, row_reader *read,
                       void *context, scened_error *error);

/// Runs a statement that takes one number and gives no rows.
scened_status sql_run_with(sqlite3 *db, const char *text, int64_t parameter, scened_error *error);

/// Runs a query that gives one number.
scened_status sql_number(sqlite3 *db, const char *text, int64_t *number, scened_error *error);

/// Commits the open transaction if `status` is SCENED_OK. After any failure it is rolled back.
scened_status sql_end(sqlite3 *db, scened_status status, scened_error *error);

#endif
