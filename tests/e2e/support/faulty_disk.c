// Loaded into the daemon with LD_PRELOAD. While a file of one of these names is in the folder
// $DISK_FAULTS, the daemon's writes and syncs behave accordingly.
#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int has_fault(const char *name) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%s", getenv("DISK_FAULTS"), name);
    return access(path, F_OK) == 0;
}

static int fail(int cause) {
    errno = cause;
    return -1;
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved.
ssize_t pwrite64(int file, const void *bytes, size_t size, off64_t offset) {
    if (has_fault("full"))
        return fail(ENOSPC);
    if (has_fault("broken"))
        return fail(EIO);
    return ((__typeof__(pwrite64) *)dlsym(RTLD_NEXT, "pwrite64"))(file, bytes, size, offset);
}

/// Keeps what a power cut would leave of the receipt, in the file "synced".
static void note_receipt(int file) {
    char link[64], path[4096] = {0}, bytes[512];
    snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    if (readlink(link, path, sizeof path - 1) < 0 || !strstr(path, "scened.receipt"))
        return;
    snprintf(path, sizeof path, "%s/synced", getenv("DISK_FAULTS"));
    FILE *from = fopen(link, "rb"), *to = fopen(path, "wb");
    if (!from || !to)
        abort();
    fwrite(bytes, 1, fread(bytes, 1, sizeof bytes, from), to);
    fclose(from);
    fclose(to);
}

static int sync_with(const char *function, int file) {
    note_receipt(file);
    if (has_fault("stalled"))
        fputs("the disk has stalled\n", stderr);
    while (has_fault("stalled"))
        usleep(1000);
    return has_fault("unsynced") ? fail(EIO) : ((int (*)(int))dlsym(RTLD_NEXT, function))(file);
}

int fsync(int file) {
    return sync_with("fsync", file);
}

int fdatasync(int file) {
    return sync_with("fdatasync", file);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
