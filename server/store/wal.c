#include "server/store/wal.h"

#include <errno.h>
#include <stdio.h>

// Checksums take words as they lie in the memory of the machine that wrote the log, and pose.c
// holds that to be little-endian. They are stored the other way round.
typedef struct wal_header {
    uint32_t magic, version, page_size, checkpoint, salt[2];
    uint8_t checksum[8];
} wal_header;

typedef struct frame_bytes {
    uint8_t page[4], page_count[4];
    uint32_t salt[2];
    uint8_t checksum[8];
    uint8_t data[DATABASE_PAGE];
} frame_bytes;

static uint64_t extend_checksum(uint64_t checksum, const void *bytes, size_t size) {
    uint32_t first = (uint32_t)(checksum >> 32), second = (uint32_t)checksum, words[2];
    for (size_t at = 0; at < size; at += sizeof words) {
        memcpy(words, (const char *)bytes + at, sizeof words);
        first += words[0] + second;
        second += words[1] + first;
    }
    return (uint64_t)first << 32 | second;
}

static bool read_frames(FILE *file, wal_index *index) {
    wal_header header;
    if (fread(&header, sizeof header, 1, file) != 1)
        return true;
    uint64_t before = big_endian(header.checksum, 8);
    bool is_header_intact = extend_checksum(0, &header, offsetof(wal_header, checksum)) == before;
    size_t first_bad = is_header_intact ? 0 : 1, committed = 0;
    bool was_foreign = false;
    frame_bytes bytes;
    for (size_t number = 1; fread(&bytes, sizeof bytes, 1, file) == 1; number++) {
        if (number == 1 && !is_header_intact)
            memcpy(header.salt, bytes.salt, sizeof header.salt);
        // The log is used over and over, and frames with another salt are left from last time. One
        // such frame alone may be a damaged one of ours.
        bool is_foreign = memcmp(bytes.salt, header.salt, sizeof header.salt) != 0;
        if (is_foreign && was_foreign)
            break;
        was_foreign = is_foreign;
        uint64_t checksum = extend_checksum(before, &bytes, offsetof(frame_bytes, salt));
        before = big_endian(bytes.checksum, 8);
        wal_frame frame = {
            .offset = ftello(file) - DATABASE_PAGE,
            .page = (uint32_t)big_endian(bytes.page, 4),
            .page_count = (uint32_t)big_endian(bytes.page_count, 4),
            .is_intact = extend_checksum(checksum, bytes.data, DATABASE_PAGE) == before,
        };
        // A transaction starts only on top of one that is on disk.
        bool is_sound = frame.is_intact && !is_foreign;
        if (is_sound && first_bad && committed == number - 1 && committed > 0)
            index->first_damaged = first_bad;
        if (!is_sound && !first_bad)
            first_bad = number;
        if (frame.page_count && !is_foreign)
            committed = number;
        if (!ARRAY_PUSH(index->frames, frame))
            return false;
    }
    index->frames.count = committed;
    return true;
}

scened_status wal_read(const data_folder *folder, wal_index *index, scened_error *error) {
    FILE *file = fopen(data_folder_file(folder, WAL_FILE).text, "rbe");
    if (!file)
        return errno == ENOENT ? SCENED_OK : FAIL_SYSTEM(error);
    scened_status status = !read_frames(file, index) ? FAIL_MEMORY(error)
                           : ferror(file)            ? FAIL_SYSTEM(error)
                                                     : SCENED_OK;
    (void)fclose(file);
    return status;
}
