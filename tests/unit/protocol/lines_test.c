#include "protocol/lines.h"

#include "tests/unit/support/check.h"

#include <stdio.h>

/// Feeds `input` in pieces, and describes each message that comes out.
static void transcribe(line_reader reader, const char *input, size_t size, size_t piece,
                       char *out) {
    line_result result = LINE_NONE;
    *out = '\0';
    for (size_t at = 0; !reader.ended && result != LINE_TOO_LONG; at += piece) {
        if (at < size)
            buffer_append(&reader.bytes, input + at, size - at < piece ? size - at : piece);
        reader.ended = at >= size;
        const char *message;
        size_t length;
        while ((result = line_reader_next(&reader, &message, &length)) != LINE_NONE) {
            if (result == LINE_TOO_LONG) {
                sprintf(out, "too long");
                break;
            }
            out += result == LINE_TEXT
                       ? sprintf(out, "%zu:%.*s|", reader.number, (int)length, message)
                       : sprintf(out, "frame of %zu|", length);
        }
    }
    line_reader_free(&reader);
}

static void check_every_cut(line_reader reader, const char *input, size_t size,
                            const char *expected) {
    char out[256];
    for (size_t piece = 1; piece <= size; piece++) {
        transcribe(reader, input, size, piece, out);
        assert_string_equal(out, expected);
    }
}

#define CHECK(max, binary, input, expected)                                                        \
    check_every_cut((line_reader){.max_size = (max), .binary_frames = (binary)}, input,            \
                    sizeof(input) - 1, expected)

#define BOM "\xEF\xBB\xBF"

static void line_ends_and_blank_lines(void **state) {
    CHECK(99, false, "a\nbb\r\n\n \t\r\nlast", "1:a|2:bb|5:last|");
    CHECK(99, false, "a\rb\n\r", "1:a\rb|");
}

static void only_the_first_byte_order_mark_is_skipped(void **state) {
    CHECK(99, false, BOM "x\n" BOM "y\n", "1:x|2:" BOM "y|");
    CHECK(99, false, BOM "\r\nx", "2:x|");
    CHECK(99, false, BOM, "");
}

static void the_limit_leaves_out_line_ends(void **state) {
    CHECK(4, false, BOM "1234\r\n1234\n1234", "1:1234|2:1234|3:1234|");
    CHECK(4, false, "1\n12345\n1\n", "1:1|too long");
    CHECK(4, false, "12345", "too long");
}

static void frames_and_lines_alternate(void **state) {
    CHECK(9, true, "x\n\xFF\3\0\0\0\n\n\n\xFF\0\0\0\0y\n", "1:x|frame of 8|frame of 5|2:y|");
    CHECK(9, true, "\xFF\5\0\0\0", "too long");
    CHECK(9, true, "\xFF\xFF\xFF\xFF\xFF", "too long");
    CHECK(9, true, "\xFF\4\0\0\0xy", "");
    CHECK(9, false, "\xFFx\n", "1:\xFFx|");
}

static void a_long_stream_needs_little_memory(void **state) {
    line_reader reader = {.max_size = 100};
    const char *message;
    size_t size;
    buffer_append_text(&reader.bytes, "ab");
    for (int i = 0; i < 100000; i++) {
        buffer_append_text(&reader.bytes, "cd\nab");
        assert_int_equal(line_reader_next(&reader, &message, &size), LINE_TEXT);
        assert_memory_equal(message, "abcd", 4);
    }
    assert_int_equal(line_reader_waiting(&reader), 2);
    assert_in_range(reader.bytes.capacity, 1, 256);
    line_reader_free(&reader);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(line_ends_and_blank_lines),
        cmocka_unit_test(only_the_first_byte_order_mark_is_skipped),
        cmocka_unit_test(the_limit_leaves_out_line_ends),
        cmocka_unit_test(frames_and_lines_alternate),
        cmocka_unit_test(a_long_stream_needs_little_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
