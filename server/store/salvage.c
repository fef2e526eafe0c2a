#include "server/store/salvage.h"

#include "server/store/schema.h"
#include "server/store/wal.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    // Offsets in the header of the file.
    FIRST_FREE_TRUNK = 32,
    USER_VERSION = 60,

    TABLE_LEAF = 13, ///< The first byte of a page of rows.
    LEAF_HEADER = 8,
    // How much of a row lies in its own page, before the rest goes to a chain of others.
    MOST_LOCAL = DATABASE_PAGE - 35,
    LEAST_LOCAL = (DATABASE_PAGE - 12) * 32 / 255 - 23,
    OVERFLOW_ROOM = DATABASE_PAGE - 4,
};

// ---- Pages -------------------------------------------------------------------------------------

typedef struct page_source {
    off_t in_log; ///< The offset of its newest copy there, or 0.
    bool is_free; ///< It may still hold rows that were deleted.
} page_source;

typedef struct image {
    int database, log;
    page_source *pages; ///< By number, so the first is not used.
    size_t page_count;
    buffer payload;
} image;

static bool read_page(const image *self, uint64_t number, uint8_t page[DATABASE_PAGE]) {
    if (number == 0 || number > self->page_count)
        return false;
    off_t in_log = self->pages[number].in_log;
    return pread(in_log ? self->log : self->database, page, DATABASE_PAGE,
                 in_log ? in_log : (off_t)(number - 1) * DATABASE_PAGE) == DATABASE_PAGE;
}

static void lay_log_over(image *self, const wal_index *log, bool takes_damaged) {
    for (size_t i = 0; i < log->frames.count; i++) {
        const wal_frame *frame = &log->frames.items[i];
        if (frame->page <= self->page_count && (frame->is_intact || takes_damaged))
            self->pages[frame->page].in_log = frame->offset;
    }
}

static int64_t read_version(const image *self) {
    uint8_t header[DATABASE_PAGE];
    return read_page(self, 1, header) ? (int64_t)big_endian(header + USER_VERSION, 4) : 0;
}

static void mark_free_pages(image *self) {
    uint8_t page[DATABASE_PAGE];
    uint64_t trunk = read_page(self, 1, page) ? big_endian(page + FIRST_FREE_TRUNK, 4) : 0;
    for (; read_page(self, trunk, page) && !self->pages[trunk].is_free;
         trunk = big_endian(page, 4)) {
        self->pages[trunk].is_free = true;
        uint64_t count = big_endian(page + 4, 4);
        for (size_t at = 8; count > 0 && at < DATABASE_PAGE; at += 4, count--)
            if (big_endian(page + at, 4) <= self->page_count)
                self->pages[big_endian(page + at, 4)].is_free = true;
    }
}

// ---- Rows --------------------------------------------------------------------------------------

typedef struct cursor {
    const uint8_t *at, *end;
} cursor;

/// NULL if there are not that many bytes.
static const uint8_t *take(cursor *from, uint64_t size) {
    if (size > (uint64_t)(from->end - from->at))
        return NULL;
    from->at += size;
    return from->at - size;
}

static bool take_varint(cursor *from, uint64_t *number) {
    *number = 0;
    const uint8_t *byte;
    for (int i = 0; (byte = take(from, 1)); i++) {
        *number = i == 8 ? *number << 8 | *byte : *number << 7 | (*byte & 0x7F);
        if (i == 8 || *byte < 0x80)
            return true;
    }
    return false;
}

static bool take_value(cursor *body, uint64_t serial_type, found_value *value) {
    static const uint8_t sizes[] = {0, 1, 2, 3, 4, 6, 8, 8, 0, 0, 0, 0};
    size_t size = serial_type < COUNT_OF(sizes) ? sizes[serial_type] : (serial_type - 12) / 2;
    const uint8_t *bytes = take(body, size);
    *value = (found_value){.type = SQLITE_INTEGER, .bytes = bytes, .size = size};
    if (!bytes)
        return false;
    if (serial_type == 0) {
        value->type = SQLITE_NULL;
    } else if (serial_type <= 6) {
        size_t unused = 64 - 8 * size;
        value->whole = (int64_t)(big_endian(bytes, size) << unused) >> unused;
    } else if (serial_type == 7) {
        value->type = SQLITE_FLOAT;
        memcpy(&value->number, &(uint64_t){big_endian(bytes, size)}, sizeof value->number);
    } else if (serial_type < COUNT_OF(sizes)) {
        value->whole = serial_type == 9;
    } else {
        value->type = serial_type % 2 ? SQLITE_TEXT : SQLITE_BLOB;
    }
    return true;
}

static bool read_record(const buffer *payload, found_row *row) {
    const uint8_t *start = (const uint8_t *)payload->data;
    cursor types = {start, start + payload->size}, body = types;
    uint64_t header_size, serial_type;
    if (!take_varint(&types, &header_size) || !take(&body, header_size))
        return false;
    types.end = body.at;
    for (row->count = 0; types.at < types.end; row->count++)
        if (row->count == MAX_FOUND_COLUMNS || !take_varint(&types, &serial_type) ||
            !take_value(&body, serial_type, &row->values[row->count]))
            return false;
    return true;
}

/// Gathers a cell's payload from its own page and from those that it runs over into.
static bool read_cell(image *self, cursor cell, found_row *row) {
    uint64_t size, rowid;
    if (!take_varint(&cell, &size) || !take_varint(&cell, &rowid) || size == 0 ||
        size / DATABASE_PAGE > self->page_count)
        return false;
    row->rowid = (int64_t)rowid;
    uint64_t local = size <= MOST_LOCAL ? size : LEAST_LOCAL + (size - LEAST_LOCAL) % OVERFLOW_ROOM;
    local = local <= MOST_LOCAL ? local : LEAST_LOCAL;
    const uint8_t *bytes = take(&cell, local), *next = take(&cell, 4);
    if (!bytes)
        return false;
    self->payload.size = 0;
    buffer_append(&self->payload, bytes, local);
    uint8_t page[DATABASE_PAGE];
    for (size_t left = size - local, part; left > 0; left -= part, next = page) {
        if (!next || !read_page(self, big_endian(next, 4), page))
            return false;
        part = left < OVERFLOW_ROOM ? left : OVERFLOW_ROOM;
        buffer_append(&self->payload, page + 4, part);
    }
    return !self->payload.failed && read_record(&self->payload, row);
}

static scened_status read_leaves(image *self, const salvage_sink *sink, scened_error *error) {
    uint8_t page[DATABASE_PAGE];
    // The first page has only the schema.
    for (size_t number = 2; number <= self->page_count; number++) {
        if (self->pages[number].is_free || !read_page(self, number, page) || *page != TABLE_LEAF)
            continue;
        uint64_t count = big_endian(page + 3, 2);
        for (size_t at = LEAF_HEADER; count > 0 && at < DATABASE_PAGE; at += 2, count--) {
            uint64_t start = big_endian(page + at, 2);
            found_row row;
            if (start < DATABASE_PAGE &&
                read_cell(self, (cursor){page + start, page + DATABASE_PAGE}, &row))
                TRY(sink->take_row(sink->owner, &row, error));
        }
    }
    return self->payload.failed ? FAIL_MEMORY(error) : SCENED_OK;
}

// ---- The whole ---------------------------------------------------------------------------------

static scened_status read_image(image *self, const wal_index *log, const salvage_sink *sink,
                                scened_error *error) {
    struct stat facts = {0};
    bool has_only_log = self->database < 0 && errno == ENOENT && log->frames.count > 0;
    if (!has_only_log && (self->database < 0 || fstat(self->database, &facts) != 0))
        return FAIL(error, SCENED_IO_ERROR, DATABASE_FILE ": %s", strerror(errno));
    // The header's count may be damaged, and each frame adds a page at most.
    self->page_count = (size_t)facts.st_size / DATABASE_PAGE + log->frames.count;
    // A database that is gone or cut short had more pages than that.
    for (size_t i = 0; i < log->frames.count; i++)
        if (log->frames.items[i].is_intact && log->frames.items[i].page > self->page_count)
            self->page_count = log->frames.items[i].page;
    if (!(self->pages = calloc(self->page_count + 1, sizeof *self->pages)))
        return FAIL_MEMORY(error);
    lay_log_over(self, log, false);
    int64_t version = read_version(self);
    // Most rows of a damaged frame are sound, if there are checksums to tell which.
    if (version != FIRST_CHECKED_FORMAT - 1)
        lay_log_over(self, log, true);
    mark_free_pages(self);
    TRY(sink->take_version(sink->owner, version, error));
    return read_leaves(self, sink, error);
}

scened_status salvage_rows(const data_folder *folder, const salvage_sink *sink,
                           scened_error *error) {
    wal_index log = {0};
    scened_status status = wal_read(folder, &log, error);
    image whole = {.log = open(data_folder_file(folder, WAL_FILE).text, O_RDONLY | O_CLOEXEC)};
    whole.database = open(data_folder_file(folder, DATABASE_FILE).text, O_RDONLY | O_CLOEXEC);
    if (status == SCENED_OK)
        status = read_image(&whole, &log, sink, error);
    if (whole.database >= 0)
        close(whole.database);
    if (whole.log >= 0)
        close(whole.log);
    buffer_free(&whole.payload);
    free(whole.pages);
    free(log.frames.items);
    return status;
}
