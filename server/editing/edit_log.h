// A scene's *log* says who did what, for the command `changes`. It holds no values, so it is small,
// and can be kept for every editor and stored.
#ifndef SERVER_EDITING_EDIT_LOG_H
#define SERVER_EDITING_EDIT_LOG_H

#include "protocol/support/id_set.h"
#include "server/editing/editor.h"
#include "server/scene/scene.h"

#include <sys/queue.h>

enum {
    MAX_LOG_ENTRIES = 10000,
    MAX_LOG_SIZE = 4 << 20, ///< Of their texts and their nodes.
    MAX_STREAMS = 4,        ///< For each editor.
};

/// All that is told and stored of an entry.
typedef struct log_record {
    uint64_t number, client;
    uint64_t edits; ///< How many it stands for.
    double time;    ///< Of the first of those, since 1970.
    const char *name, *command, *label;
    /// Runs of ids: first of those that it named, and then of others that it touched. Each is the
    /// gap before it and its length, as varints. A run of no length ends the first list.
    const uint8_t *nodes;
    size_t nodes_size;
} log_record;

typedef struct log_entry {
    log_record record;
    TAILQ_ENTRY(log_entry) link;
    struct open_entry *open; ///< NULL once no further edit can join it.
    bool is_unsaved;
    size_t text_size;
    char texts[];
} log_entry;

typedef struct edit_log {
    TAILQ_HEAD(log_entries, log_entry) entries; ///< Newest first.
    size_t count, size;
    uint64_t last_number;
    uint64_t first_unsaved; ///< No earlier entry is. 0 if none is.
    bool has_new_entry;     ///< Among those, where the others have only grown.
} edit_log;

void edit_log_init(edit_log *self);

/// No writer may have an open entry.
void edit_log_free(edit_log *self);

// ---- Writing -----------------------------------------------------------------------------------

/// One editor's part. Starts as {0}, and stays where it is.
typedef struct log_writer {
    log_entry *gesture;
    log_entry *streams[MAX_STREAMS];
    size_t next_stream;
    size_t streak; ///< Its edits in a row with no gesture and no pause.
    double last_edit;
} log_writer;

/// One edit.
typedef struct log_news {
    uint64_t client;
    const char *name;
    const caption *shown;
    const id_array *named;
    const id_set *touched;
    double now; ///< On a steady clock.
    time_source *unix_time;
} log_news;

/// Gives the entry that an edit belongs to, or NULL if memory ran out. Follow a success with one of
/// the next two, which cannot fail.
log_entry *edit_log_prepare(edit_log *self, log_writer *writer, const log_news *news);
void edit_log_commit(edit_log *self, log_entry *entry);
void edit_log_cancel(log_entry *entry); ///< NULL is ignored.

/// Lets no further edit join the writer's entries.
void edit_log_close(edit_log *self, log_writer *writer);

// ---- Reading -----------------------------------------------------------------------------------

/// Call it before reading the nodes of an entry. False if memory ran out.
bool edit_log_refresh(edit_log *self, log_entry *entry);

/// Gives the count of the nodes that it named, and the first `room` of them.
size_t log_record_nodes(const log_record *self, scened_id *nodes, size_t room);

/// Whether it named or touched any of these ids, which are sorted.
bool log_record_concerns(const log_record *self, const scened_id *ids, size_t count);

/// The name that a client had at its latest entry, or NULL.
const char *edit_log_name_of(const edit_log *self, uint64_t client);

// ---- Storing -----------------------------------------------------------------------------------

/// What a store lacks of a log. It has nothing in common with the log, so any thread may read it.
typedef struct log_update {
    ARRAY(log_entry *) entries; ///< Newest first.
    uint64_t oldest;            ///< Earlier entries are gone. 0 if nothing has changed.
} log_update;

/// Fills an empty update. False if memory ran out. Follow with the next call in any case.
bool edit_log_take_update(edit_log *self, log_update *update);

/// Empties it. Unless it `is_saved`, the next one has its entries again. `self` may be NULL.
void edit_log_end_update(edit_log *self, log_update *update, bool is_saved);

/// Adds a stored entry. SCENED_PARSE_ERROR if it is malformed, or is not the newest.
scened_status edit_log_restore(edit_log *self, const log_record *stored, scened_error *error);

#endif
