// A set of node ids, one bit each. Walking it gives ids in rising order, and skips the gaps.
#ifndef PROTOCOL_SUPPORT_ID_SET_H
#define PROTOCOL_SUPPORT_ID_SET_H

#include "protocol/support/pages.h"

#include <scened/types.h>

enum {
    ID_SET_WORDS = 64, ///< In a page, whose `use` has a bit for each word that is not zero.
    ID_SET_PAGE = ID_SET_WORDS * 64,
};

/// Starts as {0}. If memory runs out, `failed` is set and stays set.
typedef struct id_set {
    pages row;
    size_t count;
    bool failed;
} id_set;

static inline bool id_set_has(const id_set *set, scened_id id) {
    const page *found = pages_find(&set->row, id / ID_SET_PAGE);
    return found && ((const uint64_t *)found->data)[id % ID_SET_PAGE / 64] >> id % 64 & 1;
}

/// False only if it is empty and has lost no id for lack of memory.
static inline bool id_set_may_have_any(const id_set *set) {
    return set->count > 0 || set->failed;
}

static inline void id_set_add(id_set *set, scened_id id) {
    page *found = pages_obtain(&set->row, id / ID_SET_PAGE, ID_SET_PAGE / 8);
    if (!found) {
        set->failed = true;
        return;
    }
    uint64_t index = id % ID_SET_PAGE / 64, *word = (uint64_t *)found->data + index;
    set->count += ~*word >> id % 64 & 1;
    *word |= 1ULL << id % 64;
    found->use |= 1ULL << index;
}

/// id_set_add() for each, but faster.
void id_set_add_list(id_set *set, const scened_id *ids, size_t count);

/// Whether it was there. Safe while walking the set; its page stays until id_set_trim().
bool id_set_remove(id_set *set, scened_id id);

/// Frees the pages that hold nothing.
static inline void id_set_trim(id_set *set) {
    pages_trim(&set->row);
}

/// Empties the set. It keeps the pages that were in use, which are likely to be needed again.
void id_set_clear(id_set *set);
void id_set_free(id_set *set);

/// Adds the ids of `more`, or, with `within`, those that are in both.
void id_set_add_all(id_set *set, const id_set *more, const id_set *within);

/// Moves the lowest ids that are at least `from` into `ids`, up to `room` of them, and counts them.
size_t id_set_take(id_set *set, scened_id from, scened_id *ids, size_t room);

bool id_set_equal(const id_set *a, const id_set *b);

/// A place in a walk over the ids of `set` that are also in `within`, which may be NULL.
typedef struct id_walk {
    const id_set *set, *within;
    size_t next_page;
    const uint64_t *words, *other_words;
    uint64_t words_left, bits_left;
    scened_id page_start, word_start;
} id_walk;

bool id_walk_turn_page(id_walk *walk);

/// The next id, or SCENED_NO_NODE at the end.
static inline scened_id id_walk_next(id_walk *walk) {
    while (!walk->bits_left) {
        if (!walk->words_left && !id_walk_turn_page(walk))
            return SCENED_NO_NODE;
        unsigned index = (unsigned)__builtin_ctzll(walk->words_left);
        walk->words_left &= walk->words_left - 1;
        walk->bits_left = walk->words[index] & walk->other_words[index];
        walk->word_start = walk->page_start + (scened_id)index * 64;
    }
    scened_id id = walk->word_start + (unsigned)__builtin_ctzll(walk->bits_left);
    walk->bits_left &= walk->bits_left - 1;
    return id;
}

/// Loops over the ids of a walk.
#define ID_EACH(id, ids, among)                                                                    \
    for (id_walk walk_of_##id = {.set = (ids), .within = (among)}; walk_of_##id.set;               \
         walk_of_##id.set = NULL)                                                                  \
        for (scened_id id; ((id) = id_walk_next(&walk_of_##id));)

#endif
