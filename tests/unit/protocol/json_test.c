#include "protocol/json_read.h"
#include "protocol/json_write.h"

#include "tests/unit/support/check.h"
#include "tests/unit/support/random.h"

#include <stdio.h>

static void check_refused(const char *text, scened_status code, const char *cause) {
    cJSON *value;
    scened_error error = {0};
    scened_status status = json_parse_value(text, &value, &error);
    if (status != code)
        fail_msg("%.80s gave %s: %s", text, scened_status_name(status), error.message);
    assert_null(value);
    assert_int_equal(error.code, code);
    assert_contains(error.message, cause);
    assert_status(json_parse_value(text, &value, NULL), code);
}

static void check_text(buffer *out, const char *expected) {
    assert_string_equal(buffer_text(out), expected);
    buffer_free(out);
}

static void check_rewritten(const char *text, const char *expected) {
    cJSON *value;
    buffer out = {0};
    assert_ok(json_parse(text, strlen(text), &value, NULL));
    json_write_value(&out, value);
    cJSON_Delete(value);
    check_text(&out, expected);
}

static void broken_text_is_a_parse_error(void **state) {
    const char *broken[] = {"",        " ",         "{",           "{\"a\":}",   "[1,]",
                            "{'a':1}", "nul",       "\"abc",       "NaN",        "-",
                            "{\"a\"}", "\"\\",      "\"\\ud800\"", "\"\\x\"",    "[",
                            "{\"a",    "{\"a\":1,", "\"\\u12\"",   "\"\\u12zz\""};
    for (size_t i = 0; i < COUNT_OF(broken); i++)
        check_refused(broken[i], SCENED_PARSE_ERROR, "not valid JSON");
    check_refused("{} {}", SCENED_PARSE_ERROR, "byte 4");
    check_refused("// A comment.\n{}", SCENED_PARSE_ERROR, "at byte 1 of");
    check_refused("[1,oops]", SCENED_PARSE_ERROR, "oops");
}

static void bad_utf8_is_a_parse_error(void **state) {
    const char *bad[] = {"\"\xFF\"", "\"\xC3\"", "\"\xC0\x80\"", "\"\xED\xA0\x80\"",
                         "\"\xF4\x90\x80\x80\""};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        check_refused(bad[i], SCENED_PARSE_ERROR, "UTF-8 at byte 2");
}

static void nothing_is_read_past_the_size(void **state) {
    const char whole[] = "{\"a\":[1.5e3,true,null,\"\\u00e9\\ud83d\\ude00\\\\\"],\"b\":{}}";
    for (size_t size = 1; size < sizeof whole; size++) {
        char *cut = memcpy(malloc(size), whole, size);
        cJSON *value;
        assert_status(json_parse(cut, size, &value, NULL),
                      size == sizeof whole - 1 ? SCENED_OK : SCENED_PARSE_ERROR);
        cJSON_Delete(value);
        free(cut);
    }
}

static void what_only_cjson_takes_is_refused(void **state) {
    const char *numbers[] = {"[01]",   "[1, 00]", "{\"a\":-01}", "[1.]", "[-.5]",
                             "[1.e3]", "01",      "1.",          "[1e+]"};
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        check_refused(numbers[i], SCENED_PARSE_ERROR, "malformed number");
    check_refused("[\"a\tb\"]", SCENED_PARSE_ERROR, "control character at byte 4");
    check_refused("[1,\v2]", SCENED_PARSE_ERROR, "control character at byte 4");
    check_rewritten("[1e-01,\t1E+01,100,0.001,\"a.b:01\\\"-.\"]",
                    "[0.1,10,100,0.001,\"a.b:01\\\"-.\"]");
}

static void a_nul_never_cuts_a_string(void **state) {
    const char text[] = "{\"id\":7,\"name\":\"a\\u0000b\"}";
    cJSON *value;
    assert_status(json_parse(text, sizeof text - 1, &value, NULL), SCENED_INVALID_ARGUMENT);
    assert_int_equal(json_get(value, "id")->valueint, 7);
    cJSON_Delete(value);
    assert_status(json_parse("\"a\0b\"", 5, &value, NULL), SCENED_PARSE_ERROR);
    check_refused("{\"\\u0000\":1}", SCENED_INVALID_ARGUMENT, "NUL");
    check_refused("\"\\\\\\u0000\"", SCENED_INVALID_ARGUMENT, "NUL");
    check_rewritten("\"\\\\u0000\"", "\"\\\\u0000\"");
}

static void repeats_and_overflows_are_refused(void **state) {
    check_refused("{\"a\":1,\"b\":2,\"a\":3}", SCENED_INVALID_ARGUMENT, "\"a\" is repeated");
    check_refused("[{\"x\":{\"k\":1,\"\\u006b\":1}}]", SCENED_INVALID_ARGUMENT, "\"k\"");
    check_refused("{\"far\":[1e999]}", SCENED_INVALID_ARGUMENT, "\"far\"");
    check_refused("-1e999", SCENED_INVALID_ARGUMENT, "finite");
}

static void nesting_has_a_limit(void **state) {
    const size_t depths[] = {JSON_MAX_VALUE_DEPTH + 1, 1000, 1001, 100000};
    for (size_t i = 0; i < COUNT_OF(depths); i++) {
        char *text = nested_lists(depths[i]);
        check_refused(text, SCENED_LIMIT, "deeper");
        free(text);
    }
    char *text = nested_lists(JSON_MAX_VALUE_DEPTH);
    cJSON *value;
    assert_ok(json_parse_value(text, &value, NULL));
    cJSON_Delete(value);
    free(text);
}

static void a_number_may_have_many_digits(void **state) {
    char *text = repeated("[0.5", "0", 200, "]");
    check_rewritten(text, "[0.5]");
    free(text);
}

static void numbers_are_rounded_as_strtod_rounds_them(void **state) {
    uint64_t seed = 1;
    for (int round = 0; round < 200000; round++) {
        char text[64], *at = stpcpy(text, round % 2 ? "-" : "");
        size_t digits = 1 + random_below(&seed, 22), whole = random_below(&seed, digits + 1);
        at = stpcpy(at, whole ? "" : "0");
        for (size_t i = 0; i < digits; i++) {
            at = stpcpy(at, i == whole ? "." : "");
            *at++ = (char)(i == 0 && whole ? '1' + random_below(&seed, 9)
                                           : '0' + random_below(&seed, 10));
        }
        *at = '\0';
        if (round % 5 == 0)
            sprintf(at, "e%d", (int)random_below(&seed, 700) - 350);
        cJSON *value;
        assert_ok(json_parse(text, strlen(text), &value, NULL));
        assert_memory_equal(&value->valuedouble, &(double){strtod(text, NULL)}, sizeof(double));
        cJSON_Delete(value);
    }
    check_rewritten("[999999999999999,1000000000000001,-18446744073709551617]",
                    "[999999999999999,1000000000000001,-18446744073709551617]");
}

/// Whatever is taken, cJSON takes too, and reads as the same.
static void changed_text_is_refused_or_read_as_cjson_reads_it(void **state) {
    static const char whole[] =
        "\xEF\xBB\xBF{\"a long enough key\":[-0,1.5e3,true,false,null,{}],"
        "\"\\u00e9\\ud83d\\ude00\\\\\\b\\f\\/\":[[],\"plain, and then é\\n\"]}";
    static const char bytes[] = "\"\\{}[],:0123456789.eE+-udD \n\x01\xC3\xA9";
    uint64_t seed = 1;
    int taken = 0;
    for (int round = 0; round < 100000; round++) {
        char text[sizeof whole];
        memcpy(text, whole, sizeof text);
        for (int i = 0; i < round % 3; i++)
            text[random_below(&seed, sizeof text - 1)] = bytes[random_below(&seed, sizeof bytes)];
        cJSON *value;
        scened_status status = json_parse(text, sizeof text - 1, &value, NULL);
        assert_true(status == SCENED_OK || round % 3);
        if (status == SCENED_OK) {
            cJSON *theirs = cJSON_Parse(text);
            buffer ours = {0}, wanted = {0};
            assert_non_null(theirs);
            json_write_value(&ours, value);
            json_write_value(&wanted, theirs);
            check_text(&ours, buffer_text(&wanted));
            buffer_free(&wanted);
            cJSON_Delete(theirs);
            taken += round % 3 > 0;
        }
        cJSON_Delete(value);
    }
    assert_true(taken > 1000);
}

static void fields_are_read_by_kind(void **state) {
    cJSON *value = cJSON_Parse("{\"n\":5,\"half\":0.5,\"minus\":-1,\"huge\":1e300,\"s\":\"5\","
                               "\"list\":[1,2,3],\"mixed\":[1,null],\"far\":[1e999],\"b\":true}");
    uint64_t whole = 0;
    assert_true(json_to_uint(json_get(value, "n"), 5, &whole));
    assert_false(json_to_uint(json_get(value, "n"), 4, &whole));
    const char *others[] = {"N", "half", "minus", "huge", "s", "list", "b"};
    for (size_t i = 0; i < COUNT_OF(others); i++)
        assert_false(json_to_uint(json_get(value, others[i]), JSON_ID_LIMIT, &whole));
    assert_int_equal(whole, 5);

    scened_vec3 numbers;
    assert_int_equal(json_to_numbers(json_get(value, "list"), (double *)&numbers, 3), 3);
    assert_vec3(numbers, VEC(1, 2, 3), 0);
    const char *refused[] = {"list", "mixed", "far", "n", "absent"};
    for (size_t i = 0; i < COUNT_OF(refused); i++)
        assert_int_equal(json_to_numbers(json_get(value, refused[i]), (double[2]){0}, 2), -1);

    assert_null(json_get(json_get(value, "list"), "n"));
    assert_string_equal(json_kind(value), "an object");
    assert_string_equal(json_kind(json_get(value, "list")), "a list");
    assert_string_equal(json_kind(json_get(value, "s")), "a string");
    assert_string_equal(json_kind(json_get(value, "b")), "a boolean");
    assert_string_equal(json_kind(json_get(value, "n")), "a number");
    cJSON_Delete(value);
}

static void values_are_written_on_one_line(void **state) {
    check_rewritten(" { \"a\" : [ 1 , [ ] , { } , \"[\" , \"{\" ] ,\r\n\"\\n\" : null } \n",
                    "{\"a\":[1,[],{},\"[\",\"{\"],\"\\n\":null}");
    check_rewritten("[true,false,0.1,1e999,-1e999,\"\\u00e9\\/\"]",
                    "[true,false,0.1,1e999,-1e999,\"é/\"]");
    check_rewritten("0.30000000000000004", "0.30000000000000004");
}

static void every_ascii_character_survives(void **state) {
    char all[128] = {0};
    for (int i = 1; i < 128; i++)
        all[i - 1] = (char)i;
    buffer out = {0};
    json_write_string(&out, all);
    for (size_t i = 0; i < out.size; i++)
        assert_true(out.data[i] >= ' ');
    cJSON *value;
    assert_ok(json_parse(out.data, out.size, &value, NULL));
    assert_string_equal(value->valuestring, all);
    cJSON_Delete(value);
    buffer_free(&out);
}

static void members_are_separated(void **state) {
    buffer out = {0};
    json_write_key(&out, "least");
    json_write_int(&out, INT64_MIN);
    json_write_key(&out, "id");
    json_write_id(&out, JSON_ID_LIMIT - 1);
    json_write_key(&out, "none");
    json_write_id(&out, SCENED_NO_NODE);
    json_write_key(&out, "text");
    json_write_string(&out, NULL);
    json_write_key(&out, "float");
    json_write_float(&out, 0.1f);
    json_write_key(&out, "list");
    json_write_doubles(&out, (double[]){1, -2.5}, 2);
    check_text(&out, "\"least\":-9223372036854775808,\"id\":999999999999999,\"none\":null,"
                     "\"text\":null,\"float\":0.1,\"list\":[1,-2.5]");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(broken_text_is_a_parse_error),
        cmocka_unit_test(bad_utf8_is_a_parse_error),
        cmocka_unit_test(nothing_is_read_past_the_size),
        cmocka_unit_test(what_only_cjson_takes_is_refused),
        cmocka_unit_test(a_nul_never_cuts_a_string),
        cmocka_unit_test(repeats_and_overflows_are_refused),
        cmocka_unit_test(nesting_has_a_limit),
        cmocka_unit_test(a_number_may_have_many_digits),
        cmocka_unit_test(numbers_are_rounded_as_strtod_rounds_them),
        cmocka_unit_test(changed_text_is_refused_or_read_as_cjson_reads_it),
        cmocka_unit_test(fields_are_read_by_kind),
        cmocka_unit_test(values_are_written_on_one_line),
        cmocka_unit_test(every_ascii_character_survives),
        cmocka_unit_test(members_are_separated),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
