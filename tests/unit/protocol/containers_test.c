#include "protocol/support/id_map.h"
#include "protocol/support/id_set.h"

#include "tests/unit/support/check.h"
#include "tests/unit/support/random.h"

static void a_buffer_remembers_a_failure_until_reset(void **state) {
    buffer bytes = {0};
    assert_string_equal(buffer_text(&bytes), "");
    assert_null(buffer_reserve(&bytes, SIZE_MAX));
    buffer_append_text(&bytes, "later");
    assert_null(buffer_text(&bytes));
    buffer_reset(&bytes);
    buffer_append_text(&bytes, "fresh");
    assert_string_equal(buffer_text(&bytes), "fresh");
    buffer_free(&bytes);
}

static void reset_gives_back_a_large_buffer(void **state) {
    buffer bytes = {0};
    assert_non_null(buffer_reserve(&bytes, 16 << 20));
    buffer_reset(&bytes);
    assert_int_equal(bytes.capacity, 0);
}

static void arrays_keep_their_items_as_they_grow(void **state) {
    ARRAY(scened_mat4) array = {0};
    for (int i = 0; i < 1000; i++)
        assert_true(ARRAY_PUSH(array, (scened_mat4){{i}}));
    assert_false(ARRAY_RESERVE(array, SIZE_MAX / 4));
    for (int i = 0; i < 1000; i++)
        assert_near(array.items[i].m[0], i, 0);
    free(array.items);
}

static void pages_stay_sorted_and_trim_the_unused(void **state) {
    const uint64_t numbers[] = {7, 0, UINT64_MAX, 3, 8, 1};
    pages row = {0};
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        page *added = pages_obtain(&row, numbers[i], 64);
        assert_int_equal(*(uint64_t *)added->data, 0);
        *(uint64_t *)added->data = numbers[i];
        added->use = numbers[i] % 2;
    }
    assert_int_equal(pages_search(&row, 2), 2);
    assert_int_equal(pages_search(&row, 9), 5);
    assert_null(pages_find(&row, 2));
    assert_ptr_equal(pages_obtain(&row, 8, 64), &row.items[4]);

    pages_trim(&row);
    assert_int_equal(row.count, 4);
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        if (numbers[i] % 2)
            assert_int_equal(*(uint64_t *)pages_find(&row, numbers[i])->data, numbers[i]);
    pages_free(&row);
}

/// Rising ids in a few runs: a dense one, a sparse one, and one near the largest id.
static scened_id id_number(size_t i) {
    return i < 600 ? i + 1 : i < 700 ? i * 700 : 999999999990000 + i * 9;
}

static void an_id_map_agrees_with_an_array(void **state) {
    uint32_t model[1000] = {0};
    uint64_t seed = 1;
    id_map map = {0};
    for (int round = 0; round < 40; round++) {
        for (int i = 0; i < 3000; i++) {
            size_t at = random_below(&seed, COUNT_OF(model));
            model[at] = random_below(&seed, 4) < round % 4 ? (uint32_t)random_bits(&seed) | 1 : 0;
            if (model[at])
                assert_true(id_map_set(&map, id_number(at), model[at]));
            else
                id_map_remove(&map, id_number(at));
        }
        scened_id walked = 0;
        for (size_t at = 0; at < COUNT_OF(model); at++) {
            assert_int_equal(id_map_get(&map, id_number(at)), model[at]);
            if (model[at])
                assert_int_equal(walked = id_map_next(&map, walked + 1), id_number(at));
        }
        assert_int_equal(id_map_next(&map, walked + 1), SCENED_NO_NODE);
    }
    assert_int_equal(id_map_get(&map, UINT64_MAX), 0);
    assert_true(map.row.count > 0);
    for (size_t at = 0; at < COUNT_OF(model); at++)
        id_map_remove(&map, id_number(at));
    assert_int_equal(map.row.count, 0);
    id_map_free(&map);
}

/// Fills a set and its model with about one id in `rarity`.
static void fill_at_random(id_set *set, bool model[1000], uint64_t *seed, uint64_t rarity) {
    scened_id ids[2000];
    size_t count = 0;
    for (size_t i = 0; i < 1000; i++)
        for (int twice = 0; twice < 2 && (model[i] |= random_below(seed, rarity) == 0); twice++)
            ids[count++] = id_number(i);
    id_set_add_list(set, ids, count);
}

static void an_id_set_agrees_with_an_array(void **state) {
    uint64_t seed = 2;
    for (uint64_t round = 1; round < 200; round++) {
        bool in_a[1000] = {0}, in_b[1000] = {0};
        id_set a = {0}, b = {0}, both = {0};
        fill_at_random(&a, in_a, &seed, 1 + round % 9);
        fill_at_random(&b, in_b, &seed, 1 + round % 4);
        id_set_add_all(&both, &a, &b);
        size_t at = 0, shared = 0;
        ID_EACH (id, &a, &b) {
            while (!(in_a[at] && in_b[at]))
                at++;
            assert_int_equal(id, id_number(at++));
            assert_true(id_set_has(&both, id));
            shared++;
        }
        assert_int_equal(both.count, shared);

        scened_id taken[1000];
        size_t from = random_below(&seed, 1000), room = random_below(&seed, 300), left = 0;
        size_t count = id_set_take(&a, id_number(from), taken, room), seen = 0;
        for (size_t i = 0; i < 1000; i++) {
            bool was_taken = in_a[i] && i >= from && seen < room;
            if (was_taken)
                assert_int_equal(taken[seen++], id_number(i));
            assert_int_equal(id_set_has(&a, id_number(i)), in_a[i] && !was_taken);
            left += in_a[i] && !was_taken;
        }
        assert_int_equal(count, seen);
        assert_int_equal(a.count, left);
        id_set_free(&a);
        id_set_free(&b);
        id_set_free(&both);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_buffer_remembers_a_failure_until_reset),
        cmocka_unit_test(reset_gives_back_a_large_buffer),
        cmocka_unit_test(arrays_keep_their_items_as_they_grow),
        cmocka_unit_test(pages_stay_sorted_and_trim_the_unused),
        cmocka_unit_test(an_id_map_agrees_with_an_array),
        cmocka_unit_test(an_id_set_agrees_with_an_array),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
