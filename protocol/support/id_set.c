#include "protocol/support/id_set.h"

void id_set_add_list(id_set *set, const scened_id *ids, size_t count) {
    for (size_t i = 0; i < count;) {
        uint64_t number = ids[i] / ID_SET_PAGE;
        page *target = pages_obtain(&set->row, number, ID_SET_PAGE / 8);
        if (!target) {
            set->failed = true;
            return;
        }
        uint64_t *words = target->data, use = 0, repeats = 0, first = i;
        for (scened_id at; i < count && (at = ids[i] - number * ID_SET_PAGE) < ID_SET_PAGE; i++) {
            uint64_t word = words[at / 64], more = word | 1ULL << at % 64;
            repeats += more == word;
            words[at / 64] = more;
            use |= 1ULL << at / 64;
        }
        target->use |= use;
        set->count += i - first - repeats;
    }
}

bool id_set_remove(id_set *set, scened_id id) {
    page *found = pages_find(&set->row, id / ID_SET_PAGE);
    if (!found)
        return false;
    uint64_t index = id % ID_SET_PAGE / 64, *word = (uint64_t *)found->data + index;
    if (!(*word >> id % 64 & 1))
        return false;
    *word &= ~(1ULL << id % 64);
    if (!*word)
        found->use &= ~(1ULL << index);
    set->count--;
    return true;
}

void id_set_clear(id_set *set) {
    id_set_trim(set);
    for (size_t i = 0; i < set->row.count; i++) {
        page *used = &set->row.items[i];
        for (; used->use; used->use &= used->use - 1)
            ((uint64_t *)used->data)[__builtin_ctzll(used->use)] = 0;
    }
    set->count = 0;
}

void id_set_free(id_set *set) {
    pages_free(&set->row);
    *set = (id_set){0};
}

bool id_walk_turn_page(id_walk *walk) {
    while (walk->next_page < walk->set->row.count) {
        const page *own = &walk->set->row.items[walk->next_page++];
        const page *other = walk->within ? pages_find(&walk->within->row, own->number) : own;
        if (!other || !(own->use & other->use))
            continue;
        walk->words = own->data;
        walk->other_words = other->data;
        walk->words_left = own->use & other->use;
        walk->page_start = own->number * ID_SET_PAGE;
        return true;
    }
    return false;
}

void id_set_add_all(id_set *set, const id_set *more, const id_set *within) {
    set->failed |= more->failed;
    for (id_walk walk = {.set = more, .within = within}; id_walk_turn_page(&walk);) {
        page *target = pages_obtain(&set->row, walk.page_start / ID_SET_PAGE, ID_SET_PAGE / 8);
        if (!target) {
            set->failed = true;
            return;
        }
        uint64_t *words = target->data;
        for (; walk.words_left; walk.words_left &= walk.words_left - 1) {
            int index = __builtin_ctzll(walk.words_left);
            uint64_t fresh = walk.words[index] & walk.other_words[index] & ~words[index];
            if (!fresh)
                continue;
            words[index] |= fresh;
            set->count += (size_t)__builtin_popcountll(fresh);
            target->use |= 1ULL << index;
        }
    }
}

size_t id_set_take(id_set *set, scened_id from, scened_id *ids, size_t room) {
    size_t count = 0;
    for (size_t i = pages_search(&set->row, from / ID_SET_PAGE); i < set->row.count; i++) {
        page *source = &set->row.items[i];
        scened_id start = source->number * ID_SET_PAGE;
        uint64_t *words = source->data, skipped = from > start ? from - start : 0;
        for (uint64_t left = source->use & ~0ULL << skipped / 64; left && count < room;
             left &= left - 1) {
            uint64_t index = (uint64_t)__builtin_ctzll(left);
            uint64_t wanted = index == skipped / 64 ? ~0ULL << skipped % 64 : ~0ULL;
            uint64_t bits = words[index] & wanted;
            for (; bits && count < room; bits &= bits - 1)
                ids[count++] = start + index * 64 + (uint64_t)__builtin_ctzll(bits);
            words[index] = (words[index] & ~wanted) | bits;
            source->use &= ~((uint64_t)(words[index] == 0) << index);
        }
        if (count == room)
            break;
    }
    set->count -= count;
    return count;
}

bool id_set_equal(const id_set *a, const id_set *b) {
    if (a->count != b->count)
        return false;
    for (size_t i = 0; i < a->row.count; i++) {
        const page *own = &a->row.items[i], *other = pages_find(&b->row, own->number);
        if (own->use && (!other || memcmp(own->data, other->data, ID_SET_PAGE / 8) != 0))
            return false;
    }
    return true;
}
