#include "protocol/support/id_map.h"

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

static void pages_stay_sorted_and_sweep_the_unused(void **state) {
    const uint64_t numbers[] = {7, 0, UINT64_MAX, 3, 8, 1};
    pages row = {0}, copy = {0};
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        page *added = pages_obtain(&row, numbers[i], sizeof(uint64_t));
        assert_int_equal(*(uint64_t *)added->data, 0);
        *(uint64_t *)added->data = numbers[i];
        added->use = numbers[i] % 2;
    }
    assert_int_equal(pages_search(&row, 2), 2);
    assert_int_equal(pages_search(&row, 9), 5);
    assert_null(pages_find(&row, 2));
    assert_ptr_equal(pages_obtain(&row, 8, sizeof(uint64_t)), &row.items[4]);

    assert_true(pages_copy(&copy, &row, sizeof(uint64_t)));
    pages_sweep(&row);
    assert_int_equal(row.count, 4);
    pages_free(&row);
    assert_int_equal(copy.count, 4);
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        if (numbers[i] % 2)
            assert_int_equal(*(uint64_t *)pages_find(&copy, numbers[i])->data, numbers[i]);
    pages_free(&copy);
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
        id_map copy = {0};
        assert_true(id_map_copy(&copy, &map));
        scened_id walked = 0;
        for (size_t at = 0; at < COUNT_OF(model); at++) {
            assert_int_equal(id_map_get(&map, id_number(at)), model[at]);
            if (model[at])
                assert_int_equal(walked = id_map_next(&copy, walked + 1), id_number(at));
        }
        assert_int_equal(id_map_next(&copy, walked + 1), SCENED_NO_NODE);
        id_map_free(&copy);
    }
    assert_int_equal(id_map_get(&map, UINT64_MAX), 0);
    assert_false(id_map_is_empty(&map));
    for (size_t at = 0; at < COUNT_OF(model); at++)
        id_map_remove(&map, id_number(at));
    assert_true(id_map_is_empty(&map));
    id_map_free(&map);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_buffer_remembers_a_failure_until_reset),
        cmocka_unit_test(reset_gives_back_a_large_buffer),
        cmocka_unit_test(arrays_keep_their_items_as_they_grow),
        cmocka_unit_test(pages_stay_sorted_and_sweep_the_unused),
        cmocka_unit_test(an_id_map_agrees_with_an_array),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
