#include "protocol/json_read.h"
#include "protocol/support/id_map.h"

#include "tests/unit/support/allocation.h"
#include "tests/unit/support/check.h"

static void parsing_without_memory_is_not_blamed_on_the_text(void **state) {
    for (size_t allowed = 0;; allowed++) {
        cJSON *value;
        fail_allocations_after(allowed, false);
        scened_status status = json_parse_value("{\"a\":[1,\"x\"],\"b\":{}}", &value, NULL);
        bool failed = allow_allocations();
        assert_status(status, failed ? SCENED_LIMIT : SCENED_OK);
        cJSON_Delete(value);
        if (!failed)
            break;
    }
}

static void a_failed_copy_is_empty(void **state) {
    id_map map = {0}, copy = {0};
    for (scened_id id = 1; id < 5000; id += 500)
        assert_true(id_map_set(&map, id, 1));
    for (size_t allowed = 0;; allowed++) {
        fail_allocations_after(allowed, false);
        bool copied = id_map_copy(&copy, &map);
        assert_int_equal(copied, !allow_allocations());
        assert_int_equal(copy.row.count > 0, copied);
        if (copied)
            break;
    }
    id_map_free(&map);
    id_map_free(&copy);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(parsing_without_memory_is_not_blamed_on_the_text),
        cmocka_unit_test(a_failed_copy_is_empty),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
