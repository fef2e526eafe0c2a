#include "protocol/json_read.h"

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

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(parsing_without_memory_is_not_blamed_on_the_text),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
