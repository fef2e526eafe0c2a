#include "server/store/receipt.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>
#include <xxhash.h>

static uint64_t checksum_of(const receipt *self) {
    return XXH3_64bits(self, offsetof(receipt, checksum));
}

receipt_state receipt_read(const data_folder *folder, receipt *found) {
    int file = open(data_folder_file(folder, RECEIPT_FILE).text, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return errno == ENOENT ? RECEIPT_MISSING : RECEIPT_DAMAGED;
    bool is_whole = read(file, found, sizeof *found) == sizeof *found;
    close(file);
    return is_whole && found->checksum == checksum_of(found) ? RECEIPT_VALID : RECEIPT_DAMAGED;
}

scened_status receipt_write(int file, receipt latest, scened_error *error) {
    latest.checksum = checksum_of(&latest);
    errno = ENOSPC; // A short write sets none.
    if (pwrite(file, &latest, sizeof latest, 0) != sizeof latest)
        return FAIL(error, SCENED_IO_ERROR, RECEIPT_FILE ": %s", strerror(errno));
    return SCENED_OK;
}

scened_status receipt_open(const data_folder *folder, receipt first, int *file,
                           scened_error *error) {
    *file = open(data_folder_file(folder, RECEIPT_FILE).text, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (*file >= 0)
        TRY(receipt_write(*file, first, error));
    if (*file < 0 || fsync(*file) != 0 || fsync(folder->lock) != 0)
        return FAIL(error, SCENED_IO_ERROR, RECEIPT_FILE ": %s", strerror(errno));
    return SCENED_OK;
}
