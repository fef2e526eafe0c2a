// One write of an edit, as its history remembers it: the old value, and watches on all that must
// stay untouched for it to be undone.
#ifndef SERVER_EDITING_MEMENTO_H
#define SERVER_EDITING_MEMENTO_H

#include "server/editing/ledger.h"
#include "server/editing/values.h"

typedef struct memento {
    struct memento *earlier;
    scened_id node;
    aspect what;
    uint64_t edit_number;
    size_t size; ///< The bytes that it keeps alive, roughly.
    old_value old;

    size_t node_count, field_count;
    scened_id *nodes; ///< Those that it needs, or for a creation all that were created.
    field_watch **fields;
    const char **keys; ///< Of those fields.
} memento;

/// Call it before the write, or after a creation. `what` is as for value_save().
scened_status memento_create(scened_scene *scene, ledger *watches, slot node, aspect what,
                             key_list keys, memento **created);

/// Frees one, and gives the one before it.
memento *memento_free(memento *self, scened_scene *scene, ledger *watches);

static inline key_list memento_keys(const memento *self) {
    return (key_list){self->keys, self->field_count};
}

/// Whether `writer` has written all of its fields in edit `first` or later. An earlier memento of
/// that step then restores them.
bool memento_is_covered(const memento *self, const void *writer, uint64_t first);

/// Gives SCENED_CONFLICT if anyone but `writer` has since written its fields or removed its nodes.
scened_status memento_check(const memento *self, scened_scene *scene, const ledger *watches,
                            const void *writer);

#endif
