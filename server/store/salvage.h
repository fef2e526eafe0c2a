// Finds the rows in a database that SQLite cannot read any more.
//
// SQLite reaches a row through the header, the schema and a path of pages, and damage to any of
// them hides it. This looks at every page that holds rows by itself, with the log laid over the
// file. The layout is at https://www.sqlite.org/fileformat.html.
#ifndef SERVER_STORE_SALVAGE_H
#define SERVER_STORE_SALVAGE_H

#include "server/store/data_folder.h"

enum {
    MAX_FOUND_COLUMNS = 16,
};

typedef struct found_value {
    int type; ///< SQLITE_INTEGER and so on.
    int64_t whole;
    double number;
    const void *bytes;
    size_t size;
} found_value;

/// It may be damaged, and nothing says which table it is from.
typedef struct found_row {
    int64_t rowid;
    int count;
    found_value values[MAX_FOUND_COLUMNS];
} found_row;

typedef struct salvage_sink {
    /// Comes first, with the `user_version` in the header, which may be damaged too.
    scened_status (*take_version)(void *owner, int64_t version, scened_error *error);
    scened_status (*take_row)(void *owner, const found_row *row, scened_error *error);
    void *owner;
} salvage_sink;

/// It only reads.
scened_status salvage_rows(const data_folder *folder, const salvage_sink *sink,
                           scened_error *error);

#endif
