#include "tests/unit/support/check.h"

#include <unistr.h>

static void codes_and_names_map_both_ways(void **state) {
    for (scened_status code = SCENED_OK + 1; code <= SCENED_OTHER_ERROR; code++)
        assert_int_equal(status_from_name(scened_status_name(code)), code);
    assert_string_equal(scened_status_name(SCENED_NOT_FOUND), "not_found");
    assert_string_equal(scened_status_name((scened_status)-1), "other_error");
    assert_int_equal(status_from_name("from_the_future"), SCENED_OTHER_ERROR);
    assert_int_equal(status_from_name("ok"), SCENED_OTHER_ERROR);
}

static void a_message_is_one_clean_line(void **state) {
    scened_error error;
    assert_status(scened_fail(&error, SCENED_CYCLE, "%s", "é\n\x1B[0m\x7F\xC2\x9B\xFF"),
                  SCENED_CYCLE);
    assert_int_equal(error.code, SCENED_CYCLE);
    assert_string_equal(error.message, "é??[0m????");
    assert_status(scened_fail(NULL, SCENED_LIMIT, "unheard"), SCENED_LIMIT);
}

static void a_long_message_is_cut_to_valid_utf8(void **state) {
    char *text = repeated("", "😀", 500, "");
    for (int shift = 0; shift < 4; shift++) {
        scened_error error;
        scened_fail(&error, SCENED_LIMIT, "%*s%s", shift, "", text);
        assert_int_equal(strlen(error.message), sizeof error.message - 1);
        assert_null(u8_check((const uint8_t *)error.message, strlen(error.message)));
    }
    free(text);
}

static void context_goes_before_the_message(void **state) {
    scened_error error;
    scened_fail(&error, SCENED_SINGULAR, "100%% flat");
    assert_status(error_add_context(&error, "command %d", 3), SCENED_SINGULAR);
    assert_string_equal(error.message, "command 3: 100% flat");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(codes_and_names_map_both_ways),
        cmocka_unit_test(a_message_is_one_clean_line),
        cmocka_unit_test(a_long_message_is_cut_to_valid_utf8),
        cmocka_unit_test(context_goes_before_the_message),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
