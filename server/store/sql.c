#include "server/store/sql.h"

scened_status sql_check(sqlite3 *db, int result, scened_error *error) {
    switch (result) {
    case SQLITE_OK:
    case SQLITE_DONE:
        return SCENED_OK;
    case SQLITE_ERROR: // The statements are fixed, so it is the schema that is wrong.
    case SQLITE_CORRUPT:
    case SQLITE_NOTADB:
        return FAIL_DAMAGED(error, "%s", sqlite3_errmsg(db));
    case SQLITE_IOERR:
    case SQLITE_CANTOPEN:
        if (sqlite3_system_errno(db) != 0)
            return FAIL(error, SCENED_IO_ERROR, "%s (%s)", sqlite3_errstr(result),
                        strerror(sqlite3_system_errno(db)));
        break;
    default:
        break;
    }
    return FAIL(error, SCENED_IO_ERROR, "%s", sqlite3_errstr(result));
}

scened_status sql_open(const char *path, int flags, sqlite3 **db, scened_error *error) {
    int result = sqlite3_open_v2(path, db, flags | SQLITE_OPEN_NOMUTEX, NULL);
    TRY(sql_check(*db, result, error));
    sqlite3_busy_timeout(*db, LOCK_WAIT_MILLISECONDS);
    // The file may come from anywhere, and ours has neither of these.
    sqlite3_db_config(*db, SQLITE_DBCONFIG_ENABLE_TRIGGER, 0, NULL);
    sqlite3_db_config(*db, SQLITE_DBCONFIG_ENABLE_VIEW, 0, NULL);
    return SCENED_OK;
}

scened_status sql_run(sqlite3 *db, const char *text, scened_error *error) {
    return sql_check(db, sqlite3_exec(db, text, NULL, NULL, NULL), error);
}

scened_status sql_prepare(sqlite3 *db, const char *text, sqlite3_stmt **made, scened_error *error) {
    return sql_check(db, sqlite3_prepare_v2(db, text, -1, made, NULL), error);
}

scened_status sql_finish(sqlite3_stmt *statement, scened_error *error) {
    scened_status status = sql_check(sqlite3_db_handle(statement), sqlite3_step(statement), error);
    sqlite3_reset(statement);
    return status;
}

scened_status sql_each(sqlite3 *db, const char *text, int64_t parameter, row_reader *read,
                       void *context, scened_error *error) {
    sqlite3_stmt *query;
    TRY(sql_prepare(db, text, &query, error));
    if (sqlite3_bind_parameter_count(query) > 0)
        sqlite3_bind_int64(query, 1, parameter);
    scened_status status = SCENED_OK;
    for (int result = SQLITE_ROW; result == SQLITE_ROW && status == SCENED_OK;) {
        result = sqlite3_step(query);
        status = result == SQLITE_ROW ? read(context, query, error) : sql_check(db, result, error);
    }
    sqlite3_finalize(query);
    return status;
}

static scened_status read_number(void *number, sqlite3_stmt *row, scened_error *error) {
    (void)error;
    *(int64_t *)number = sqlite3_column_int64(row, 0);
    return SCENED_OK;
}

scened_status sql_run_with(sqlite3 *db, const char *text, int64_t parameter, scened_error *error) {
    return sql_each(db, text, parameter, read_number, &(int64_t){0}, error);
}

scened_status sql_number(sqlite3 *db, const char *text, int64_t *number, scened_error *error) {
    *number = 0;
    return sql_each(db, text, 0, read_number, number, error);
}

scened_status sql_end(sqlite3 *db, scened_status status, scened_error *error) {
    if (status == SCENED_OK)
        status = sql_run(db, "COMMIT", error);
    if (!sqlite3_get_autocommit(db))
        sql_run(db, "ROLLBACK", NULL);
    return status;
}
