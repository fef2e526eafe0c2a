// The locks of one scene. The nearest lock at or above a node decides who may edit it.
//
// A call that fails leaves its cause in the scene's error.
#ifndef SERVER_EDITING_LOCKS_H
#define SERVER_EDITING_LOCKS_H

#include "server/editing/editor.h"
#include "server/scene/state.h"

enum {
    MAX_LOCKS_EACH = 10000, ///< For one holder.
};

/// One connection.
typedef struct lock_holder {
    uint64_t client;
    void *owner;
    size_t lock_count;
} lock_holder;

typedef struct lock {
    scened_id node;
    lock_holder *holder;
} lock;

/// Set `scene` and the observer, and zero the rest.
typedef struct lock_table {
    scened_scene *scene;
    lock_observer *observer;
    void *observer_data;
    ARRAY(lock) held;
    id_map place_of; ///< In `held`, from 1.
} lock_table;

void locks_free(lock_table *self);

/// Refuses if another holder has a lock at, above or below `node`.
scened_status locks_take(lock_table *self, scened_id node, lock_holder *holder);

/// The lock on the node itself, or NULL.
const lock *locks_find(const lock_table *self, scened_id node);

void locks_release(lock_table *self, scened_id node);
void locks_release_all(lock_table *self, const lock_holder *holder);

/// Releases the locks of nodes that behaviors have removed.
void locks_sweep(lock_table *self);

static inline bool locks_has_others(const lock_table *self, const lock_holder *holder) {
    return self->held.count > holder->lock_count;
}

/// Refuses if the node is in another holder's subtree. Calls that share a fresh `mark` climb no
/// ancestor twice.
scened_status locks_check_above(lock_table *self, slot node, const lock_holder *holder,
                                uint32_t mark);

/// Refuses if another holder has a lock in the subtree of `top`.
scened_status locks_check_below(lock_table *self, slot top, const lock_holder *holder);

/// Whether anyone has locked the node or one of its ancestors.
bool locks_cover(const lock_table *self, slot node);

#endif
