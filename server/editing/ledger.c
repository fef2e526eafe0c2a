// The *ledger* says whose write stands on each field, for just the nodes and fields that some
// memento mentions. So a conflict with another client is found by comparing two numbers.
//
// A memento keeps the stamp that its write replaced, and an undo puts that back with the value. A
// write that has been undone thus leaves no trace, and those who took turns can undo in turn.
//
// The ledger is written as an edit goes, and keeps the old values until that ends.
#include "server/editing/workspace.h"

#include <search.h>

enum {
    ENTRIES_PER_PAGE = 64,
    KEPT_AMENDMENTS = 4096,
};

// ---- Stamps ------------------------------------------------------------------------------------

static stamp stamp_after(const stamp *old, uint64_t author, signature written) {
    return (stamp){author, written, stamp_latest_other(old, author)};
}

/// Makes `self` what it would be had it also been given the writes of `other`.
static void stamp_merge(stamp *self, const stamp *other) {
    const stamp *newer = other->latest.edit > self->latest.edit ? other : self;
    signature own = stamp_latest_other(self, newer->author);
    signature theirs = stamp_latest_other(other, newer->author);
    *self = (stamp){newer->author, newer->latest, own.edit > theirs.edit ? own : theirs};
}

// ---- Entries -----------------------------------------------------------------------------------

static node_entry *entry_in(const page *found, scened_id node) {
    return (node_entry *)found->data + node % ENTRIES_PER_PAGE;
}

node_entry *ledger_node(const workspace *space, scened_id node) {
    const page *found = pages_find(&space->node_entries, node / ENTRIES_PER_PAGE);
    return found && entry_in(found, node)->holders ? entry_in(found, node) : NULL;
}

/// The entry that stands for a node: its own, or else its nearest ancestor's. NULL if there is
/// none, or if a call with the same `mark` has been that way.
static node_entry *nearest_entry(const workspace *space, slot node, uint32_t mark) {
    node_storage *nodes = &space->scene->nodes;
    for (; node && node_visit(nodes, node, mark); node = node_parent(nodes, node)) {
        node_entry *entry = ledger_node(space, node_id(nodes, node));
        if (entry)
            return entry;
    }
    return NULL;
}

node_entry *ledger_hold_node(workspace *space, scened_id node) {
    page *found = pages_obtain(&space->node_entries, node / ENTRIES_PER_PAGE,
                               ENTRIES_PER_PAGE * sizeof(node_entry));
    if (!found)
        return NULL;
    found->use++;
    entry_in(found, node)->holders++;
    return entry_in(found, node);
}

/// A write to a node without an entry counts as one to its nearest ancestor that has one. So when
/// an entry ends, that ancestor must take over what it knew, or undoing its creation would lose
/// that work.
void ledger_release_node(workspace *space, scened_id id) {
    page *found = pages_find(&space->node_entries, id / ENTRIES_PER_PAGE);
    node_entry *entry = entry_in(found, id);
    if (--entry->holders == 0) {
        assert(LIST_EMPTY(&entry->fields));
        slot node = entry->settled.latest.edit ? readable_slot(space->scene, id) : NO_SLOT;
        node_entry *heir = nearest_entry(space, node, fresh_mark(space));
        if (heir)
            stamp_merge(&heir->settled, &entry->settled);
        *entry = (node_entry){0};
    }
    if (--found->use == 0)
        pages_remove(&space->node_entries, found);
    if (space->node_entries.count == 0)
        pages_free(&space->node_entries);
}

static int compare_fields(const void *left, const void *right) {
    const field_entry *a = left, *b = right;
    if (a->node != b->node)
        return a->node < b->node ? -1 : 1;
    return a->field != b->field ? (int)a->field - (int)b->field : strcmp(a->key, b->key);
}

field_entry *ledger_hold_field(workspace *space, scened_id node, node_field field,
                               const char *key) {
    size_t size = strlen(key) + 1;
    field_entry *made = malloc(sizeof *made + size);
    if (!made)
        return NULL;
    *made = (field_entry){.node = node, .field = field, .key = memcpy(made + 1, key, size)};
    field_entry **stored = tsearch(made, &space->field_entries, compare_fields);
    if (stored && *stored == made)
        LIST_INSERT_HEAD(&ledger_node(space, node)->fields, made, of_node);
    else
        free(made);
    if (!stored)
        return NULL;
    (*stored)->holders++;
    return *stored;
}

void ledger_release_field(workspace *space, field_entry *entry) {
    if (--entry->holders)
        return;
    stamp_merge(&ledger_node(space, entry->node)->settled, &entry->written);
    LIST_REMOVE(entry, of_node);
    tdelete(entry, &space->field_entries, compare_fields);
    free(entry);
}

signature ledger_latest_other(const node_entry *entry, const editor *asker) {
    stamp all = entry->settled;
    const field_entry *each;
    LIST_FOREACH (each, &entry->fields, of_node)
        stamp_merge(&all, &each->written);
    return stamp_latest_other(&all, asker->author);
}

// ---- Writing -----------------------------------------------------------------------------------

/// Writes a part of an entry, in a way that ledger_roll_back() can reverse.
static scened_status amend(workspace *space, void *at, const void *value, size_t size) {
    amendment made = {.at = at, .size = size};
    assert(size <= sizeof made.old);
    memcpy(&made.old, at, size);
    if (!ARRAY_PUSH(space->current.amendments, made))
        return FAIL_MEMORY(&space->scene->error);
    memcpy(at, value, size);
    return SCENED_OK;
}

/// An echo is nobody's work on the instance, so it stands in the way of no undo.
static scened_status sign(const editor *self, stamp *at) {
    if (self->space->prefabs.manner == WRITE_ECHO)
        return SCENED_OK;
    stamp next = stamp_after(at, self->author, (signature){self->space->edit_count, self->client});
    return amend(self->space, at, &next, sizeof next);
}

void ledger_sign_scene(const editor *self) {
    workspace *space = self->space;
    space->edited =
        stamp_after(&space->edited, self->author, (signature){space->edit_count, self->client});
}

void ledger_keep(workspace *space) {
    ARRAY_CLEAR(space->current.amendments, KEPT_AMENDMENTS);
}

void ledger_roll_back(workspace *space) {
    for (size_t i = space->current.amendments.count; i-- > 0;) {
        const amendment *each = &space->current.amendments.items[i];
        memcpy(each->at, &each->old, each->size);
    }
    ledger_keep(space);
}

static scened_status put_placed(workspace *space, node_entry *entry, node_field field,
                                uint64_t edit_number) {
    if (!(FIELD_BIT(field) & TRANSFORM_FIELDS))
        return SCENED_OK;
    return amend(space, &entry->placed[placed_index(field)], &edit_number, sizeof edit_number);
}

scened_status ledger_sign_field(const editor *self, scened_id node, node_field field,
                                const char *key) {
    workspace *space = self->space;
    node_entry *entry = ledger_node(space, node);
    if (!entry)
        return SCENED_OK;
    TRY(put_placed(space, entry, field, space->edit_count));
    field_entry wanted = {.node = node, .field = field, .key = key};
    field_entry **found = tfind(&wanted, &space->field_entries, compare_fields);
    return found ? sign(self, &(*found)->written) : SCENED_OK;
}

scened_status ledger_sign_node(const editor *self, slot node, uint32_t mark) {
    node_entry *entry = nearest_entry(self->space, node, mark);
    return entry ? sign(self, &entry->settled) : SCENED_OK;
}

scened_status ledger_sign_removal(const editor *self, scened_id node) {
    node_entry *entry = ledger_node(self->space, node);
    return entry ? amend(self->space, &entry->removed_by, &self->client, sizeof self->client)
                 : SCENED_OK;
}

scened_status ledger_sign_return(const editor *self, scened_id node) {
    workspace *space = self->space;
    node_entry *entry = ledger_node(space, node);
    if (!entry || !entry->removed_by)
        return SCENED_OK;
    TRY(amend(space, &entry->removed_by, &(uint64_t){0}, sizeof entry->removed_by));
    // Only an undo brings a node back as it left. Any other edit has written all of it.
    if (space->current.is_playback)
        return SCENED_OK;
    FIELDS_EACH (field, TRANSFORM_FIELDS)
        TRY(put_placed(space, entry, field, space->edit_count));
    field_entry *each;
    LIST_FOREACH (each, &entry->fields, of_node)
        TRY(sign(self, &each->written));
    return SCENED_OK;
}

scened_status ledger_take_back(workspace *space, const replaced_stamp *old) {
    field_entry *entry = old->entry;
    TRY(put_placed(space, ledger_node(space, entry->node), entry->field, old->placed));
    return amend(space, &entry->written, &old->written, sizeof old->written);
}

void ledger_protect(workspace *space, slot node) {
    node_entry *entry = nearest_entry(space, node, fresh_mark(space));
    if (entry)
        entry->settled = stamp_after(&entry->settled, 0, (signature){space->edit_count, 0});
}
