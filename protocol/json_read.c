// Text becomes a tree of cJSON values in one pass.
//
// cJSON's own parser is not used. It takes text that is not JSON, cuts strings at \u0000, drops the
// digits of large integers and shares its state between threads, and it would be a third of the
// cost of a small command.
#include "protocol/json_read.h"

#include "protocol/decimal.h"
#include "protocol/support/byte_order_mark.h"
#include "protocol/support/error.h"

#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <locale.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistr.h>

enum {
    MAX_NESTING = 1000,
    EXACT_DIGITS = 19, ///< So many always fit in 64 bits.
};

typedef enum fault {
    BAD_SYNTAX,
    BAD_NUMBER,
    BAD_ESCAPE,
    MORE_TEXT,
    TOO_DEEP,
    NO_MEMORY,
} fault;

/// After a failure, `at` is where it was found.
typedef struct reader {
    const char *at, *end;
    fault fault;
    const char *first_nul; ///< The first \u0000, or NULL.
} reader;

static bool stop(reader *self, const char *at, fault cause) {
    self->at = at;
    self->fault = cause;
    return false;
}

/// NUL at the end.
static char byte_at(const reader *self, const char *at) {
    return (char)(at < self->end ? *at : '\0');
}

static bool is_json_space(char c) {
    return c == ' ' || c == '\t' || c == '\r' || c == '\n';
}

/// Skips white space, and gives the byte after it.
static inline char peek(reader *self) {
    char next;
    while ((next = byte_at(self, self->at)) <= ' ' && is_json_space(next))
        self->at++;
    return next;
}

static inline bool skip(reader *self, char wanted) {
    bool is_there = peek(self) == wanted;
    self->at += is_there;
    return is_there;
}

static char *copy_text(const char *text, size_t size) {
    char *copy = cJSON_malloc(size + 1);
    if (copy)
        *(char *)mempcpy(copy, text, size) = '\0';
    return copy;
}

// ---- Numbers ------------------------------------------------------------------------------------

static bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

bool json_keep_digits(cJSON *number, const char *text, size_t size) {
    if (fabs(number->valuedouble) < (double)JSON_ID_LIMIT || !isfinite(number->valuedouble))
        return true;
    for (size_t i = 1; i < size; i++)
        if (!is_digit(text[i]))
            return true;
    size_t skipped = *text == '+';
    return (number->valuestring = copy_text(text + skipped, size - skipped));
}

/// Appends the digits at `*at` to `*units`, which may overflow, and gives their count.
static inline size_t read_digits(const reader *self, const char **at, uint64_t *units) {
    const char *first = *at;
    for (; is_digit(byte_at(self, *at)); ++*at)
        *units = *units * 10 + (uint64_t)(**at - '0');
    return (size_t)(*at - first);
}

/// Rounds any number correctly, whatever the program's locale.
static bool convert_slowly(cJSON *into, const char *text, size_t size) {
    char *copy = copy_text(text, size);
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    bool has_memory = copy && plain;
    if (has_memory)
        into->valuedouble = strtod_l(copy, NULL, plain);
    if (plain)
        freelocale(plain);
    cJSON_free(copy);
    return has_memory && json_keep_digits(into, text, size);
}

static bool read_number(reader *self, cJSON *into) {
    const char *start = self->at, *first = start + (*start == '-'), *at = first;
    uint64_t units = 0;
    size_t whole = read_digits(self, &at, &units), places = 0;
    if (whole == 0)
        return stop(self, first, byte_at(self, first) == '.' ? BAD_NUMBER : BAD_SYNTAX);
    if (whole > 1 && *first == '0')
        return stop(self, first, BAD_NUMBER);
    if (byte_at(self, at) == '.') {
        at++;
        if ((places = read_digits(self, &at, &units)) == 0)
            return stop(self, at - 1, BAD_NUMBER);
    }
    bool has_exponent = byte_at(self, at) == 'e' || byte_at(self, at) == 'E';
    if (has_exponent) {
        const char *letter = at++;
        at += byte_at(self, at) == '+' || byte_at(self, at) == '-';
        if (read_digits(self, &at, &(uint64_t){0}) == 0)
            return stop(self, letter, BAD_NUMBER);
    }
    self->at = at;
    into->type = cJSON_Number;
    bool is_short = !has_exponent && whole + places <= EXACT_DIGITS &&
                    units < (places ? 1ULL << 53 : JSON_ID_LIMIT);
    if (is_short)
        into->valuedouble = (first > start ? -1 : 1) * decimal_value(units, (int)places);
    else if (!convert_slowly(into, start, (size_t)(at - start)))
        return stop(self, at, NO_MEMORY);
    double number = into->valuedouble;
    into->valueint = number >= INT_MAX ? INT_MAX : number <= INT_MIN ? INT_MIN : (int)number;
    return true;
}

// ---- Strings ------------------------------------------------------------------------------------

/// Reads \uXXXX, which must lie before `end`.
static bool read_code_unit(const char *at, const char *end, ucs4_t *unit) {
    if (end - at < 6 || at[0] != '\\' || at[1] != 'u')
        return false;
    *unit = 0;
    for (int i = 2; i < 6; i++) {
        if (!isxdigit((unsigned char)at[i]))
            return false;
        *unit = *unit << 4 | (ucs4_t)(is_digit(at[i]) ? at[i] - '0' : (at[i] | 0x20) - 'a' + 10);
    }
    return true;
}

/// Reads one \uXXXX, or two that are a surrogate pair. Gives their end, or NULL.
static const char *read_character(const char *at, const char *end, ucs4_t *character) {
    ucs4_t low;
    if (!read_code_unit(at, end, character))
        return NULL;
    if (*character < 0xD800 || *character > 0xDFFF)
        return at + 6;
    if (*character > 0xDBFF || !read_code_unit(at + 6, end, &low) || low < 0xDC00 || low > 0xDFFF)
        return NULL;
    *character = 0x10000 + ((*character - 0xD800) << 10) + (low - 0xDC00);
    return at + 12;
}

/// Writes what the text from `at` to `end` stands for, which is never longer.
static bool unescape(reader *self, const char *at, const char *end, char *out) {
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    for (const char *escape; (escape = memchr(at, '\\', (size_t)(end - at)));) {
        out = mempcpy(out, at, (size_t)(escape - at));
        const char *letter = memchr(letters, escape[1], sizeof letters - 1);
        ucs4_t character;
        if (letter) {
            *out++ = meanings[letter - letters];
            at = escape + 2;
        } else if ((at = read_character(escape, end, &character))) {
            out += u8_uctomb((uint8_t *)out, character, 4);
            self->first_nul = self->first_nul || character ? self->first_nul : escape;
        } else {
            return stop(self, escape, escape[1] == 'u' ? BAD_ESCAPE : BAD_SYNTAX);
        }
    }
    *(char *)mempcpy(out, at, (size_t)(end - at)) = '\0';
    return true;
}

/// Skips to the first quote, backslash, control character or byte that is not ASCII.
static const char *skip_plain(const char *at, const char *end) {
    const uint64_t ones = 0x0101010101010101;
    for (uint64_t word; end - at >= (ptrdiff_t)sizeof word; at += sizeof word) {
        memcpy(&word, at, sizeof word);
        // The top bit of each such byte gets set. A borrow can only mark one that comes after it.
        uint64_t marks = word | (word - ones * ' ') | ((word ^ ones * '"') - ones) |
                         ((word ^ ones * '\\') - ones);
        if ((marks &= ones << 7))
            return at + __builtin_ctzll(marks) / 8;
    }
    while (at < end && (signed char)*at >= ' ' && *at != '"' && *at != '\\')
        at++;
    return at;
}

/// The opening quote has been skipped.
static bool read_string(reader *self, char **text) {
    const char *start = self->at, *at = start;
    bool is_plain = true;
    for (char next; (next = byte_at(self, at = skip_plain(at, self->end))) != '"';) {
        if ((unsigned char)next < ' ')
            return stop(self, at, BAD_SYNTAX);
        is_plain = false;
        at += next == '\\' && at + 1 < self->end ? 2 : 1;
    }
    size_t size = (size_t)(at - start);
    self->at = at + 1;
    if (!is_plain && u8_check((const uint8_t *)start, size))
        return stop(self, start, BAD_SYNTAX);
    if (!(*text = is_plain ? copy_text(start, size) : cJSON_malloc(size + 1)))
        return stop(self, start, NO_MEMORY);
    return is_plain || unescape(self, start, at, *text);
}

// ---- Values -------------------------------------------------------------------------------------

static cJSON *new_value(void) {
    cJSON *value = cJSON_malloc(sizeof *value);
    if (value)
        *value = (cJSON){0};
    return value;
}

static bool read_value(reader *self, cJSON *into, int depth);

/// Each item is linked in before it is read, so deleting the top frees all after a failure.
static bool read_items(reader *self, cJSON *into, char closing, int depth) {
    if (depth == MAX_NESTING)
        return stop(self, self->at, TOO_DEEP);
    self->at++;
    if (skip(self, closing))
        return true;
    cJSON *last = NULL;
    do {
        cJSON *item = new_value();
        if (!item)
            return stop(self, self->at, NO_MEMORY);
        *(last ? &last->next : &into->child) = item;
        item->prev = last;
        into->child->prev = last = item; // cJSON finds the end of a list there.
        if (closing == '}' &&
            !(skip(self, '"') && read_string(self, &item->string) && skip(self, ':')))
            return false;
        if (!read_value(self, item, depth + 1))
            return false;
    } while (skip(self, ','));
    return skip(self, closing);
}

static bool read_word(reader *self, cJSON *into, const char *word, int type) {
    size_t size = strlen(word);
    if ((size_t)(self->end - self->at) < size || memcmp(self->at, word, size) != 0)
        return false;
    self->at += size;
    into->type = type;
    into->valueint = type == cJSON_True;
    return true;
}

static bool read_value(reader *self, cJSON *into, int depth) {
    char first = peek(self);
    switch (first) {
    case '"':
        self->at++;
        into->type = cJSON_String;
        return read_string(self, &into->valuestring);
    case '[':
        into->type = cJSON_Array;
        return read_items(self, into, ']', depth);
    case '{':
        into->type = cJSON_Object;
        return read_items(self, into, '}', depth);
    case 't':
        return read_word(self, into, "true", cJSON_True);
    case 'f':
        return read_word(self, into, "false", cJSON_False);
    case 'n':
        return read_word(self, into, "null", cJSON_NULL);
    default:
        return (first == '-' || is_digit(first)) && read_number(self, into);
    }
}

static scened_status explain(const reader *self, const char *text, scened_error *error) {
    if (self->fault == NO_MEMORY)
        return FAIL_MEMORY(error);
    size_t size = (size_t)(self->end - text);
    const char *bad = (const char *)u8_check((const uint8_t *)text, size);
    if (bad)
        return FAIL(error, SCENED_PARSE_ERROR, "not valid UTF-8 at byte %zu (0x%02X)",
                    (size_t)(bad - text) + 1, (unsigned char)*bad);
    // Text that ends too soon is blamed on its last byte.
    const char *at = self->at < self->end ? self->at : self->end - 1;
    size_t column = (size_t)(at - text) + 1, rest = (size_t)(self->end - at);
    if (*at == '\0')
        return FAIL(error, SCENED_PARSE_ERROR, "not valid JSON: a NUL at byte %zu", column);
    if (at == self->at && (unsigned char)*at < ' ')
        return FAIL(error, SCENED_PARSE_ERROR,
                    "not valid JSON: a control character at byte %zu; in a string, write it as "
                    "\\u%04X",
                    column, (unsigned)*at);
    switch (self->fault) {
    case BAD_NUMBER:
        return FAIL(error, SCENED_PARSE_ERROR, "not valid JSON: a malformed number at byte %zu",
                    column);
    case BAD_ESCAPE:
        return FAIL(error, SCENED_PARSE_ERROR, "not valid JSON: bad \\u escape at byte %zu",
                    column);
    case MORE_TEXT:
        return FAIL(error, SCENED_PARSE_ERROR, "not one JSON value: more text at byte %zu", column);
    case TOO_DEEP:
        return FAIL(error, SCENED_LIMIT, "the JSON nests deeper than %d levels", MAX_NESTING);
    default:
        return FAIL(error, SCENED_PARSE_ERROR, "not valid JSON at byte %zu of %zu, near '%.*s'",
                    column, size, (int)(rest < 24 ? rest : 24), at);
    }
}

static bool read_end(reader *self) {
    peek(self);
    return self->at == self->end || stop(self, self->at, MORE_TEXT);
}

scened_status json_parse(const char *text, size_t size, cJSON **value, scened_error *error) {
    *value = NULL;
    if (size == 0)
        return FAIL(error, SCENED_PARSE_ERROR, "not valid JSON: it is empty");
    reader self = {.at = text + byte_order_mark_size(text, size), .end = text + size};
    cJSON *parsed = new_value();
    if (!parsed)
        return FAIL_MEMORY(error);
    if (!read_value(&self, parsed, 0) || !read_end(&self)) {
        cJSON_Delete(parsed);
        return explain(&self, text, error);
    }
    *value = parsed;
    if (self.first_nul)
        return FAIL(error, SCENED_INVALID_ARGUMENT,
                    "a string holds a NUL character (\\u0000) at byte %zu",
                    (size_t)(self.first_nul - text) + 1);
    return SCENED_OK;
}

// ---- Checking and reading values ----------------------------------------------------------------

static int compare_keys(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static scened_status check_unique_keys(const cJSON *object, scened_error *error) {
    size_t count = (size_t)cJSON_GetArraySize(object);
    if (count < 2)
        return SCENED_OK;
    const char **keys = malloc(count * sizeof *keys);
    if (!keys)
        return FAIL_MEMORY(error);
    count = 0;
    for (const cJSON *member = object->child; member; member = member->next)
        keys[count++] = member->string;
    qsort(keys, count, sizeof *keys, compare_keys);
    scened_status status = SCENED_OK;
    for (size_t i = 1; i < count && status == SCENED_OK; i++)
        if (strcmp(keys[i - 1], keys[i]) == 0)
            status = FAIL(error, SCENED_INVALID_ARGUMENT, "key \"%.64s\" is repeated", keys[i]);
    free(keys);
    return status;
}

static scened_status check_value(const cJSON *value, const char *key, int depth,
                                 scened_error *error) {
    if (cJSON_IsNumber(value) && !isfinite(value->valuedouble))
        return key ? FAIL(error, SCENED_INVALID_ARGUMENT, "the number at \"%.64s\" is not finite",
                          key)
                   : FAIL(error, SCENED_INVALID_ARGUMENT, "a number is not finite");
    if (depth == JSON_MAX_VALUE_DEPTH && (cJSON_IsArray(value) || cJSON_IsObject(value)))
        return FAIL(error, SCENED_LIMIT, "the value nests deeper than %d levels",
                    JSON_MAX_VALUE_DEPTH);
    if (cJSON_IsObject(value))
        TRY(check_unique_keys(value, error));
    for (const cJSON *item = value->child; item; item = item->next)
        TRY(check_value(item, item->string ? item->string : key, depth + 1, error));
    return SCENED_OK;
}

scened_status json_check_value(const cJSON *value, scened_error *error) {
    return check_value(value, NULL, 0, error);
}

scened_status json_parse_value(const char *text, cJSON **value, scened_error *error) {
    scened_status status = json_parse(text, strlen(text), value, error);
    if (status == SCENED_OK)
        status = json_check_value(*value, error);
    if (status != SCENED_OK) {
        cJSON_Delete(*value);
        *value = NULL;
    }
    return status;
}

bool json_to_uint(const cJSON *value, uint64_t max, uint64_t *out) {
    if (!value || value->type != cJSON_Number)
        return false;
    double number = value->valuedouble;
    if (!(number >= 0 && number <= (double)max) || (double)(int64_t)number != number)
        return false;
    *out = (uint64_t)number;
    return true;
}

bool json_to_int64(const cJSON *value, int64_t *out) {
    if (json_digits(value)) {
        errno = 0;
        long long read = strtoll(json_digits(value), NULL, 10);
        *out = errno ? *out : read;
        return errno == 0;
    }
    double number = cJSON_IsNumber(value) ? value->valuedouble : NAN;
    if (!(fabs(number) <= 0x1p53) || number != floor(number))
        return false;
    *out = (int64_t)number;
    return true;
}

int json_to_numbers(const cJSON *value, double *out, int max) {
    if (!value || value->type != cJSON_Array)
        return -1;
    int count = 0;
    for (const cJSON *item = value->child; item; item = item->next) {
        if (count == max || item->type != cJSON_Number || !isfinite(item->valuedouble))
            return -1;
        out[count++] = item->valuedouble;
    }
    return count;
}

const char *json_kind(const cJSON *value) {
    if (cJSON_IsBool(value))
        return "a boolean";
    if (cJSON_IsNumber(value))
        return "a number";
    if (cJSON_IsString(value))
        return "a string";
    if (cJSON_IsArray(value))
        return "a list";
    return cJSON_IsObject(value) ? "an object" : "null";
}
