// Decides whether a data folder holds exactly what was acknowledged.
#ifndef SERVER_STORE_INSPECTION_H
#define SERVER_STORE_INSPECTION_H

#include "server/store/data_folder.h"

/// Opens the database if it does, inside a transaction in which it has the present format. Only
/// committing that changes a file. A refusal names the file at fault. Close `*db` whatever the
/// result.
scened_status inspection_open(const data_folder *folder, sqlite3 **db, scened_error *error);

/// Checks the structure and the checksums of a database in the present format.
scened_status inspection_verify(sqlite3 *db, scened_error *error);

/// Words a failure that reading the database has met. Damage stays SCENED_PARSE_ERROR.
scened_status inspection_blame_database(scened_status status, scened_error *error);

#endif
