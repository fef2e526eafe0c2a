// Who last wrote what, for just the nodes and fields that some history mentions. It lets an undo
// tell in constant time whether another client has been there since.
#ifndef SERVER_EDITING_LEDGER_H
#define SERVER_EDITING_LEDGER_H

#include "protocol/support/pages.h"
#include "server/editing/aspect.h"

#include <scened/types.h>

/// Edits are numbered from 1. Two of them are enough to know the latest by anyone but any one
/// writer.
typedef struct stamp {
    const void *writer;
    uint64_t latest;
    uint64_t latest_by_others;
} stamp;

static inline void stamp_write(stamp *self, const void *writer, uint64_t edit_number) {
    if (writer != self->writer)
        self->latest_by_others = self->latest;
    self->writer = writer;
    self->latest = edit_number;
}

/// The latest edit by anyone but `writer`, or 0.
static inline uint64_t stamp_latest_other(const stamp *self, const void *writer) {
    return writer == self->writer ? self->latest_by_others : self->latest;
}

static inline bool stamp_has_other_since(const stamp *self, const void *writer, uint64_t since) {
    return stamp_latest_other(self, writer) > since;
}

/// Makes `self` what it would be had it also been given the edits of `other`.
static inline void stamp_merge(stamp *self, const stamp *other) {
    const stamp *newer = other->latest > self->latest ? other : self;
    uint64_t own = stamp_latest_other(self, newer->writer);
    uint64_t theirs = stamp_latest_other(other, newer->writer);
    *self = (stamp){newer->writer, newer->latest, own > theirs ? own : theirs};
}

typedef struct node_watch {
    size_t holders;
    stamp written; ///< In any way, or given a child.
    stamp removed;
} node_watch;

typedef struct field_watch {
    size_t holders;
    stamp written;
    scened_id node;
    aspect field;
    const char *key; ///< "" unless the aspect has keys.
} field_watch;

/// Starts as {0}, and holds no memory once every watch is released. A watch does not move.
typedef struct ledger {
    pages nodes;
    void *fields; ///< A tsearch() tree.
} ledger;

static inline bool ledger_is_empty(const ledger *self) {
    return self->nodes.count == 0;
}

// Each gives NULL if nobody watches it.
node_watch *ledger_node(const ledger *self, scened_id node);
field_watch *ledger_field(const ledger *self, scened_id node, aspect field, const char *key);

// Each gives NULL if memory ran out.
node_watch *ledger_watch_node(ledger *self, scened_id node);
field_watch *ledger_watch_field(ledger *self, scened_id node, aspect field, const char *key);

void ledger_release_node(ledger *self, scened_id node);
void ledger_release_field(ledger *self, field_watch *watch);

#endif
