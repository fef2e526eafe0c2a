// Puts commits on disk. Every call blocks, and is for one thread at a time.
#ifndef SERVER_STORE_WRITER_H
#define SERVER_STORE_WRITER_H

#include "server/store/commit.h"
#include "server/store/database.h"
#include "server/store/integrity.h"
#include "server/store/patches.h"

typedef enum writer_statement {
    BEGIN_COMMIT,
    PUT_SERVER,
    PUT_TOKEN,
    DELETE_TOKEN,
    PUT_SCENE,
    PUT_NODE,
    DELETE_NODE,
    ADD_PATCHES,
    PUT_PART,
    DELETE_PART,
    DELETE_OBJECT,
    WRITER_STATEMENTS,
} writer_statement;

/// Starts as {.receipt_file = -1}.
typedef struct writer {
    sqlite3 *db;
    sqlite3_stmt *statements[WRITER_STATEMENTS];
    row_speller speller;
    server_row server; ///< As of the last transaction that succeeded.
    checksum_total running_total;
    receipt latest;
    int receipt_file;
    int64_t last_entry;  ///< Of the table of patches.
    int64_t patch_bytes; ///< Added to the table of patches since the last fold began.
    int64_t fold_at;
    patch_list folding; ///< Empty unless a fold is under way.
} writer;

/// `stored` is what the reader found. Close the writer whatever the result.
scened_status writer_open(writer *self, const data_folder *folder, const server_row *stored,
                          scened_error *error);
void writer_close(writer *self);

/// Success means that all of it is on disk. After a failure, all of it or none may be.
scened_status writer_commit(writer *self, const commit *changes, scened_error *error);

/// Moves the log into the database file, as far as other programs that are reading allow. A failure
/// loses nothing.
void writer_checkpoint(writer *self);

static inline bool writer_can_fold(const writer *self) {
    return self->folding.latest.count > 0 || self->patch_bytes > 0;
}

/// Whether a fold is under way, or patches take up enough of the file for one to pay.
static inline bool writer_should_fold(const writer *self) {
    return self->folding.latest.count > 0 || self->patch_bytes > self->fold_at;
}

/// Folds a slice of the patches into their rows. A failure ends the fold, and loses nothing.
scened_status writer_fold_some(writer *self, scened_error *error);

#endif
