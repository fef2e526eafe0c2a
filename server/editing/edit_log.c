// An edit makes an entry, unless it joins one that is still *open*. The edits of a gesture do that.
// So do those of a *stream*: a program that edits without a pause would otherwise push all else out
// of the log within seconds. After its first hundred edits, it gets one entry a minute for each
// command and label.
//
// An open entry gathers its nodes in sets, so that joining one costs a bit for each node. They are
// packed into runs only when the entry is read, stored or closed.
#include "server/editing/edit_log.h"

#include "protocol/json_read.h"
#include "protocol/support/error.h"

#include <assert.h>
#include <inttypes.h>

// In seconds.
#define STREAM_PAUSE 1.0
#define STREAM_ENTRY_TIME 60.0

enum {
    EDITS_BEFORE_STREAM = 100,
};

typedef struct open_entry {
    id_set named, touched;
    bool is_stale;     ///< The sets may have more than the runs.
    log_entry **owner; ///< The writer's pointer to it, or NULL.
    double began;
    const char *command; ///< As the caption had it, so that it compares by address.
    bool has_label;
    char gesture[];
} open_entry;

// ---- Runs of ids -------------------------------------------------------------------------------

static void write_varint(buffer *out, uint64_t value) {
    for (; value >= 0x80; value >>= 7)
        buffer_append_char(out, (char)(value | 0x80));
    buffer_append_char(out, (char)value);
}

static void write_runs(buffer *out, const id_set *ids) {
    id_walk walk = {.set = ids};
    scened_id end = 0;
    for (scened_id next = id_walk_next(&walk); next;) {
        scened_id first = next;
        write_varint(out, first - end);
        for (end = first + 1; (next = id_walk_next(&walk)) == end;)
            end++;
        write_varint(out, end - first);
    }
}

typedef struct run_reader {
    const uint8_t *at, *stop;
    scened_id first, end; ///< Of the run that was read last.
} run_reader;

static run_reader read_runs(const log_record *record) {
    return (run_reader){.at = record->nodes, .stop = record->nodes + record->nodes_size};
}

static bool read_varint(run_reader *self, uint64_t *value) {
    *value = 0;
    for (unsigned shift = 0; self->at < self->stop && shift < 56; shift += 7) {
        *value |= (uint64_t)(*self->at & 0x7F) << shift;
        if (!(*self->at++ & 0x80))
            return true;
    }
    return false;
}

/// False at the end of a list. The next call then begins the next list.
static bool next_run(run_reader *self) {
    uint64_t gap, length;
    bool is_run = read_varint(self, &gap) && read_varint(self, &length) && length > 0;
    self->first = is_run ? self->end + gap : 0;
    self->end = is_run ? self->first + length : 0;
    return is_run;
}

size_t log_record_nodes(const log_record *self, scened_id *nodes, size_t room) {
    size_t count = 0;
    for (run_reader runs = read_runs(self); next_run(&runs); count += runs.end - runs.first)
        for (size_t i = 0; i < runs.end - runs.first && count + i < room; i++)
            nodes[count + i] = runs.first + i;
    return count;
}

static bool run_has_any(const run_reader *run, const scened_id *ids, size_t count) {
    size_t low = 0, high = count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (ids[middle] < run->first)
            low = middle + 1;
        else
            high = middle;
    }
    return low < count && ids[low] < run->end;
}

bool log_record_concerns(const log_record *self, const scened_id *ids, size_t count) {
    for (run_reader runs = read_runs(self); runs.at < runs.stop;)
        if (next_run(&runs) && run_has_any(&runs, ids, count))
            return true;
    return false;
}

// ---- Entries -----------------------------------------------------------------------------------

/// A closed entry with copies of all that the record points to. NULL if memory ran out.
static log_entry *entry_create(const log_record *record) {
    size_t size = strlen(record->name) + strlen(record->command) + strlen(record->label) + 3;
    log_entry *self = malloc(sizeof *self + size);
    uint8_t *nodes = self ? malloc(record->nodes_size + 1) : NULL;
    if (!nodes) {
        free(self);
        return NULL;
    }
    *self = (log_entry){.record = *record, .text_size = size};
    char *command = stpcpy(self->texts, record->name) + 1;
    char *label = stpcpy(command, record->command) + 1;
    stpcpy(label, record->label);
    self->record.name = self->texts;
    self->record.command = command;
    self->record.label = label;
    self->record.nodes = nodes;
    if (record->nodes_size)
        memcpy(nodes, record->nodes, record->nodes_size);
    return self;
}

static void disown(open_entry *open) {
    if (open->owner)
        *open->owner = NULL;
    open->owner = NULL;
}

static void free_open_part(log_entry *self) {
    if (!self->open)
        return;
    disown(self->open);
    id_set_free(&self->open->named);
    id_set_free(&self->open->touched);
    free(self->open);
    self->open = NULL;
}

static void entry_free(log_entry *self) {
    free_open_part(self);
    free((void *)self->record.nodes);
    free(self);
}

bool edit_log_refresh(edit_log *self, log_entry *entry) {
    if (!entry->open || !entry->open->is_stale)
        return true;
    buffer runs = {0};
    write_runs(&runs, &entry->open->named);
    buffer_append(&runs, (uint8_t[]){0, 0}, 2);
    write_runs(&runs, &entry->open->touched);
    uint8_t *nodes = runs.failed ? NULL : realloc((void *)entry->record.nodes, runs.size);
    if (nodes) {
        self->size += runs.size - entry->record.nodes_size;
        entry->record.nodes = memcpy(nodes, runs.data, runs.size);
        entry->record.nodes_size = runs.size;
        entry->open->is_stale = false;
    }
    buffer_free(&runs);
    return nodes;
}

/// If memory runs out it keeps its sets, for a reader to try again. NULL is ignored.
static void close_entry(edit_log *self, log_entry *entry) {
    if (!entry)
        return;
    assert(entry->open);
    disown(entry->open);
    if (edit_log_refresh(self, entry))
        free_open_part(entry);
}

// ---- The log -----------------------------------------------------------------------------------

void edit_log_init(edit_log *self) {
    *self = (edit_log){0};
    TAILQ_INIT(&self->entries);
}

static void append(edit_log *self, log_entry *entry) {
    TAILQ_INSERT_HEAD(&self->entries, entry, link);
    self->last_number = entry->record.number;
    self->count++;
    self->size += entry->text_size + entry->record.nodes_size;
}

static void drop_oldest(edit_log *self) {
    log_entry *oldest = TAILQ_LAST(&self->entries, log_entries);
    // The analyzer cannot see that TAILQ_REMOVE() updates the head.
    TAILQ_REMOVE(&self->entries, oldest, link); // NOLINT(clang-analyzer-unix.Malloc)
    self->count--;
    self->size -= oldest->text_size + oldest->record.nodes_size;
    entry_free(oldest);
}

void edit_log_free(edit_log *self) {
    while (self->count > 0)
        drop_oldest(self);
    assert(self->size == 0);
}

const char *edit_log_name_of(const edit_log *self, uint64_t client) {
    const log_entry *each = TAILQ_FIRST(&self->entries);
    while (each && each->record.client != client)
        each = TAILQ_NEXT(each, link);
    return each ? each->record.name : NULL;
}

static void mark_unsaved(edit_log *self, log_entry *entry) {
    entry->is_unsaved = true;
    if (!self->first_unsaved || entry->record.number < self->first_unsaved)
        self->first_unsaved = entry->record.number;
}

// ---- Writing -----------------------------------------------------------------------------------

void edit_log_close(edit_log *self, log_writer *writer) {
    close_entry(self, writer->gesture);
    for (size_t i = 0; i < MAX_STREAMS; i++)
        close_entry(self, writer->streams[i]);
    writer->streak = 0;
}

static bool is_like(const log_entry *entry, const caption *shown) {
    return entry->open->command == shown->command &&
           (shown->label ? strcmp(entry->record.label, shown->label) == 0
                         : !entry->open->has_label);
}

static log_entry *find_stream(edit_log *self, log_writer *writer, const log_news *news) {
    for (size_t i = 0; i < MAX_STREAMS; i++) {
        log_entry *each = writer->streams[i];
        if (!each || !is_like(each, news->shown))
            continue;
        if (news->now - each->open->began < STREAM_ENTRY_TIME)
            return each;
        close_entry(self, each);
    }
    return NULL;
}

/// The entry that an edit joins, or NULL. It closes those that the edit puts an end to.
static log_entry *find_open(edit_log *self, log_writer *writer, const log_news *news) {
    const char *gesture = news->shown->gesture;
    if (gesture && writer->gesture && strcmp(gesture, writer->gesture->open->gesture) == 0)
        return writer->gesture;
    close_entry(self, writer->gesture);
    if (gesture || news->now - writer->last_edit >= STREAM_PAUSE)
        edit_log_close(self, writer);
    writer->last_edit = news->now;
    writer->streak += !gesture;
    return find_stream(self, writer, news);
}

static log_entry *begin_entry(const log_news *news) {
    const char *gesture = news->shown->gesture ? news->shown->gesture : "";
    log_entry *entry = entry_create(
        &(log_record){.client = news->client,
                      .time = news->unix_time(),
                      .name = news->name,
                      .command = news->shown->command,
                      .label = news->shown->label ? news->shown->label : news->shown->command});
    if (!entry)
        return NULL;
    if (!(entry->open = malloc(sizeof(open_entry) + strlen(gesture) + 1))) {
        entry_free(entry);
        return NULL;
    }
    *entry->open = (open_entry){.is_stale = true,
                                .began = news->now,
                                .command = news->shown->command,
                                .has_label = news->shown->label};
    stpcpy(entry->open->gesture, gesture);
    return entry;
}

/// Gives a new entry to its writer, if later edits may join it.
static void leave_open(edit_log *self, log_writer *writer, log_entry *entry, bool is_gesture) {
    log_entry **owner = &writer->gesture;
    if (!is_gesture && writer->streak <= EDITS_BEFORE_STREAM)
        return;
    if (!is_gesture)
        owner = &writer->streams[writer->next_stream++ % MAX_STREAMS];
    close_entry(self, *owner);
    *owner = entry;
    entry->open->owner = owner;
}

log_entry *edit_log_prepare(edit_log *self, log_writer *writer, const log_news *news) {
    log_entry *entry = find_open(self, writer, news);
    if (!entry) {
        if (!(entry = begin_entry(news)))
            return NULL;
        leave_open(self, writer, entry, news->shown->gesture);
    }
    open_entry *open = entry->open;
    size_t known = open->named.count + open->touched.count;
    for (size_t i = 0; i < news->named->count; i++)
        id_set_add(&open->named, news->named->items[i]);
    if (news->touched->count > 0)
        id_set_add_all(&open->touched, news->touched, NULL);
    open->is_stale |= open->named.count + open->touched.count > known;
    if (!open->named.failed && !open->touched.failed)
        return entry;
    open->named.failed = open->touched.failed = false;
    edit_log_cancel(entry);
    return NULL;
}

void edit_log_cancel(log_entry *entry) {
    if (entry && entry->record.edits == 0)
        entry_free(entry);
}

void edit_log_commit(edit_log *self, log_entry *entry) {
    if (entry->record.edits++ > 0) {
        mark_unsaved(self, entry);
        return;
    }
    entry->record.number = self->last_number + 1;
    append(self, entry);
    mark_unsaved(self, entry);
    self->has_new_entry = true;
    if (!entry->open->owner)
        close_entry(self, entry);
    while (self->count > MAX_LOG_ENTRIES || (self->size > MAX_LOG_SIZE && self->count > 1))
        drop_oldest(self);
}

// ---- Storing -----------------------------------------------------------------------------------

bool edit_log_take_update(edit_log *self, log_update *update) {
    assert(update->entries.count == 0);
    if (!self->first_unsaved)
        return true;
    for (log_entry *each = TAILQ_FIRST(&self->entries);
         each && each->record.number >= self->first_unsaved; each = TAILQ_NEXT(each, link)) {
        if (!each->is_unsaved)
            continue;
        bool has_room = edit_log_refresh(self, each) && ARRAY_RESERVE(update->entries, 1);
        log_entry *copy = has_room ? entry_create(&each->record) : NULL;
        if (!copy)
            return false;
        update->entries.items[update->entries.count++] = copy;
        each->is_unsaved = false;
    }
    update->oldest = TAILQ_LAST(&self->entries, log_entries)->record.number;
    self->first_unsaved = 0;
    self->has_new_entry = false;
    return true;
}

void edit_log_end_update(edit_log *self, log_update *update, bool is_saved) {
    size_t count = update->entries.count;
    if (self && !is_saved && count > 0) {
        uint64_t first = update->entries.items[count - 1]->record.number;
        for (log_entry *each = TAILQ_FIRST(&self->entries); each && each->record.number >= first;
             each = TAILQ_NEXT(each, link))
            mark_unsaved(self, each);
        self->has_new_entry = true;
    }
    while (count > 0)
        entry_free(update->entries.items[--count]);
    free(update->entries.items);
    *update = (log_update){0};
}

scened_status edit_log_restore(edit_log *self, const log_record *stored, scened_error *error) {
    bool is_sound = stored->number > self->last_number && stored->number < JSON_ID_LIMIT &&
                    stored->edits > 0 && stored->name && stored->command && stored->label &&
                    stored->nodes;
    for (run_reader runs = read_runs(stored); is_sound && runs.at < runs.stop;)
        is_sound = !next_run(&runs) || (runs.first > 0 && runs.end <= JSON_ID_LIMIT);
    if (!is_sound)
        return FAIL(error, SCENED_PARSE_ERROR, "change %" PRIu64 " cannot be read", stored->number);
    log_entry *entry = entry_create(stored);
    if (!entry)
        return FAIL_MEMORY(error);
    append(self, entry);
    return SCENED_OK;
}
