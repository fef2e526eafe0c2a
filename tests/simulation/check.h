// Failing with all that it takes to replay the failure, and reading JSON in few words.
#ifndef TESTS_SIMULATION_CHECK_H
#define TESTS_SIMULATION_CHECK_H

#include "protocol/support/buffer.h"

#include <cjson/cJSON.h>
#include <inttypes.h>
#include <stdlib.h>

#define LENGTH(array) (sizeof(array) / sizeof *(array))
#define CHECK(condition, ...) ((condition) ? (void)0 : fail(__FILE__, __LINE__, __VA_ARGS__))
#define PRINTF(at) __attribute__((format(printf, at, (at) + 1)))

/// With `is_verbose`, every line is printed. Otherwise a failure prints the last few.
void trace_begin(uint64_t seed, bool is_verbose);
void trace(size_t connection, char direction, const char *text, size_t size);
void trace_event(const char *what);

_Noreturn void fail(const char *file, int line, const char *format, ...) PRINTF(3);

void append(buffer *out, const char *format, ...) PRINTF(2);

const cJSON *member(const cJSON *object, const char *key);
double number_or(const cJSON *object, const char *key, double fallback);
const char *text_or(const cJSON *object, const char *key, const char *fallback);
bool flag_or(const cJSON *object, const char *key, bool fallback);
bool says(const cJSON *object, const char *key, const char *text);
bool lists_text(const cJSON *list, const char *text);
bool lists_number(const cJSON *list, uint64_t number);
size_t length_of(const cJSON *list);

/// Fills `numbers` from a list, or all of them from one number. Those not given stay.
void fill_numbers(const cJSON *value, double *numbers, size_t count);

/// Gives a copy that lasts until forget_values(), so that the model can copy nodes as bytes.
const cJSON *keep_value(const cJSON *value);
const cJSON *keep_json(const char *text);
void forget_values(void);

void expect_value(const cJSON *object, const char *key, const cJSON *wanted);
void expect_number(const cJSON *object, const char *key, uint64_t wanted);
void expect_flag(const cJSON *object, const char *key, bool wanted);

// For these, 0 and NULL stand for null.
void expect_id(const cJSON *object, const char *key, uint64_t wanted);
void expect_text(const cJSON *object, const char *key, const char *wanted);

/// A NaN in `wanted` matches anything.
void expect_close(const char *what, uint64_t node, const double *found, const double *wanted,
                  size_t count, double tolerance);

#endif
