#include "protocol/base64.h"

#include "tests/unit/support/check.h"
#include "tests/unit/support/random.h"

static void the_alphabet_and_padding_are_standard(void **state) {
    buffer out = {0};
    base64_encode(&out, "\xFB\xFF\xFE", 3);
    base64_encode(&out, "hi", 2);
    base64_encode(&out, "h", 1);
    assert_string_equal(buffer_text(&out), "+//+aGk=aA==");
    buffer_free(&out);
}

static void every_length_round_trips(void **state) {
    uint64_t seed = 1;
    char bytes[200];
    for (size_t size = 0; size < sizeof bytes; size++) {
        bytes[size] = (char)random_bits(&seed);
        buffer text = {0}, back = {0};
        base64_encode(&text, bytes, size);
        buffer_append_char(&back, '>');
        assert_true(base64_decode(&back, text.data, text.size));
        assert_int_equal(back.size, size + 1);
        assert_memory_equal(back.data + 1, bytes, size);
        buffer_free(&text);
        buffer_free(&back);
    }
}

static void anything_else_is_refused(void **state) {
    const char *bad[] = {"A",        "AAA",  "AAAAA",    "====",  "A===",     "AA=A",
                         "=AAA",     "AA-_", "AA A",     "AAA\n", "    AAAA", "AAAA\r\n\r\n",
                         "AA==AAAA", "AAé",  "AAAA----", "    ",  "AAA*"};
    buffer out = {0};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        if (base64_decode(&out, bad[i], strlen(bad[i])) || out.size)
            fail_msg("\"%s\" was decoded", bad[i]);
    assert_false(base64_decode(&out, "AA\0A", 4));
    out.failed = true;
    assert_false(base64_decode(&out, "AAAA", 4));
    buffer_free(&out);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_alphabet_and_padding_are_standard),
        cmocka_unit_test(every_length_round_trips),
        cmocka_unit_test(anything_else_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
