// The file that says how far the database had come when an edit was last acknowledged.
//
// A database that has lost its last commits, or has been swapped for an older one, is sound in
// itself. Only something outside it can tell. The receipt is written between a commit and its
// replies, but not synced: after a power cut it may be behind, which blames no sound database.
#ifndef SERVER_STORE_RECEIPT_H
#define SERVER_STORE_RECEIPT_H

#include "server/store/data_folder.h"

typedef struct receipt {
    char epoch[16];        ///< Zeros while the database has none.
    uint64_t commits;      ///< As the server's row counts them.
    uint64_t checkpointed; ///< How many of them the database file has without its log.
    uint64_t checksum;
} receipt;

typedef enum receipt_state {
    RECEIPT_VALID,
    RECEIPT_MISSING,
    RECEIPT_DAMAGED,
} receipt_state;

receipt_state receipt_read(const data_folder *folder, receipt *found);

/// Writes the first receipt of a run, so that it outlasts a power cut. Close `*file` if it is not
/// negative, whatever the result.
scened_status receipt_open(const data_folder *folder, receipt first, int *file,
                           scened_error *error);

scened_status receipt_write(int file, receipt latest, scened_error *error);

#endif
