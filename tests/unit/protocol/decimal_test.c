#include "protocol/decimal.h"

#include "tests/unit/support/check.h"
#include "tests/unit/support/random.h"

#include <inttypes.h>
#include <regex.h>
#include <stdio.h>

/// Exactly the promised room, so that AddressSanitizer sees a write past it.
static char text[DECIMAL_ROOM];

#define WRITTEN(function, ...) (*function(text, __VA_ARGS__) = '\0', text)

static void check_double(double value) {
    char *end;
    if (strtod(WRITTEN(decimal_double, value), &end) != value || *end)
        fail_msg("%.17g was written as %s", value, text);
}

static void check_float(float value) {
    // Some readers go straight to a float, and others by way of a double.
    if (strtof(WRITTEN(decimal_float, value), NULL) != value || (float)strtod(text, NULL) != value)
        fail_msg("%.9g was written as %s", value, text);
}

static void integers_match_printf(void **state) {
    uint64_t seed = 1, power = 1;
    char expected[32];
    for (int i = 0; i < 100000; i++) {
        uint64_t value = i < 60 ? power + i % 3 - 1 : random_bits(&seed) >> i % 64;
        power *= i % 3 == 2 ? 10 : 1;
        sprintf(expected, "%" PRIu64, value);
        assert_string_equal(WRITTEN(decimal_uint, value), expected);
    }
    assert_string_equal(WRITTEN(decimal_uint, UINT64_MAX), "18446744073709551615");
}

static void typed_numbers_read_as_typed(void **state) {
    const char *typed[] = {"0",   "1",     "-1",     "0.1",    "-0.25",  "0.7071068",
                           "100", "0.001", "123.45", "999999", "0.00001"};
    for (size_t i = 0; i < COUNT_OF(typed); i++) {
        assert_string_equal(WRITTEN(decimal_double, strtod(typed[i], NULL)), typed[i]);
        assert_string_equal(WRITTEN(decimal_float, strtof(typed[i], NULL)), typed[i]);
    }
    assert_string_equal(WRITTEN(decimal_double, 6000000.01), "6000000.01");
    assert_string_equal(WRITTEN(decimal_double, 999999999999999), "999999999999999");
    assert_string_equal(WRITTEN(decimal_double, 1e300), "1e+300");
    assert_string_equal(WRITTEN(decimal_double, -0.0), "0");
}

static void short_decimals_gain_no_digits(void **state) {
    uint64_t seed = 2;
    char typed[64];
    for (int i = 0; i < 50000; i++) {
        int places = (int)random_below(&seed, 6);
        sprintf(typed, "%.*f1", places + 1, random_between(&seed, -1e7, 1e7));
        assert_string_equal(WRITTEN(decimal_double, strtod(typed, NULL)), typed);
        sprintf(typed, "%.*f1", places % 3 + 1, random_between(&seed, -99, 99));
        assert_string_equal(WRITTEN(decimal_float, strtof(typed, NULL)), typed);
    }
}

static void random_values_round_trip(void **state) {
    uint64_t seed = 3;
    for (int i = 0; i < 200000; i++) {
        double fraction = random_between(&seed, -2, 2);
        check_double(ldexp(fraction, i % 10 ? i % 81 - 25 : i % 2097 - 1075));
        check_float((float)ldexp(fraction, i % 10 ? i % 71 - 43 : i % 277 - 150));
    }
}

static void check_neighbours(double value) {
    check_double(value);
    check_double(nextafter(value, 0));
    check_double(-nextafter(value, DBL_MAX));
    if (!fits_float(value))
        return;
    check_float((float)value);
    check_float(nextafterf((float)value, 0));
    check_float(-nextafterf((float)value, FLT_MAX));
}

static void edges_round_trip(void **state) {
    for (int exponent = -323; exponent <= 308; exponent++)
        check_neighbours(pow(10, exponent));
    for (int exponent = -1074; exponent <= 1023; exponent++)
        check_neighbours(ldexp(1, exponent));
    check_neighbours(DBL_MAX);
    check_neighbours(FLT_MAX);
}

static void every_form_is_a_json_number(void **state) {
    regex_t number;
    const char *grammar = "^-?(0|[1-9][0-9]*)(\\.[0-9]+)?(e[-+]?[0-9]+)?$";
    assert_int_equal(regcomp(&number, grammar, REG_EXTENDED | REG_NOSUB), 0);
    for (int exponent = -45; exponent < 38; exponent++) {
        for (int halves = -6; halves < 6; halves++) {
            double value = halves * 0.5 * pow(10, exponent);
            assert_int_equal(regexec(&number, WRITTEN(decimal_double, value), 0, NULL, 0), 0);
            assert_int_equal(regexec(&number, WRITTEN(decimal_float, value), 0, NULL, 0), 0);
        }
    }
    regfree(&number);
}

static void fixed_rounds_and_drops_zeros(void **state) {
    assert_string_equal(WRITTEN(decimal_fixed, 1.23456, 4), "1.2346");
    assert_string_equal(WRITTEN(decimal_fixed, -0.99996, 4), "-1");
    assert_string_equal(WRITTEN(decimal_fixed, -0.00004, 4), "0");
    assert_string_equal(WRITTEN(decimal_fixed, 1200, 0), "1200");
    assert_string_equal(WRITTEN(decimal_fixed, 1200, 5), "1200");
    assert_string_equal(WRITTEN(decimal_fixed, 1e-22, 22), "0.0000000000000000000001");
}

/// What printf gives, without trailing zeros.
static const char *printed(uint64_t units, int places) {
    static char text[DECIMAL_ROOM];
    char *end = text + snprintf(text, sizeof text, "%.*f", places, (double)units / pow(10, places));
    while (end[-1] == '0')
        end--;
    end[-(end[-1] == '.')] = '\0';
    return text;
}

static void fixed_forms_match_printf(void **state) {
    uint64_t seed = 4;
    for (int i = 0; i < 100000; i++) {
        int places = 1 + i % 9;
        uint32_t units = (uint32_t)(random_below(&seed, 400000000) >> random_below(&seed, 30));
        units -= units % (uint32_t)pow(10, (double)random_below(&seed, 6));
        assert_string_equal(WRITTEN(decimal_fixed, units / pow(10, places), places),
                            printed(units, places));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(integers_match_printf),
        cmocka_unit_test(typed_numbers_read_as_typed),
        cmocka_unit_test(short_decimals_gain_no_digits),
        cmocka_unit_test(random_values_round_trip),
        cmocka_unit_test(edges_round_trip),
        cmocka_unit_test(every_form_is_a_json_number),
        cmocka_unit_test(fixed_rounds_and_drops_zeros),
        cmocka_unit_test(fixed_forms_match_printf),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
