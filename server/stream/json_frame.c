// Drafts as lines of JSON. They are written by hand, since printing numbers is most of their cost.
#include "protocol/decimal.h"
#include "protocol/json_write.h"
#include "protocol/support/cpu.h"
#include "server/stream/frame.h"

enum {
    TRANSFORM_ROOM = 14 * DECIMAL_ROOM,
};

// ---- Transforms, with no more digits than the protocol's tolerances need -----------------------

/// One number of each transform in a batch, as text. Nearly all fit eight characters, and those are
/// printed in loops without a branch, several at once.
typedef struct printed {
    uint64_t text[DRAFT_BATCH];  ///< The first character is the lowest byte.
    uint32_t start[DRAFT_BATCH]; ///< Where it goes: after the comma, and the minus if it has one.
    uint32_t end[DRAFT_BATCH];   ///< 0 if the number needs another form.
} printed;

/// The digits of a number below 10,000, a byte each and the first lowest.
static ALWAYS_INLINE uint32_t four_digits(uint32_t value) {
    uint32_t hundreds = value * 5243 >> 19, pairs = hundreds | (value - hundreds * 100) << 16;
    uint32_t tens = (pairs * 103 >> 10) & 0x000F000F;
    return tens | (pairs - tens * 10) << 8;
}

/// The same for a number below 1,000.
static ALWAYS_INLINE uint32_t three_digits(uint32_t value) {
    uint32_t tens = value * 205 >> 11, hundreds = value * 41 >> 12;
    return hundreds | (tens - hundreds * 10) << 8 | (value - tens * 10) << 16;
}

/// How many digits are left without the trailing zeros. One must not be zero. A float's exponent
/// tells the highest bit, for which there is no vector instruction.
static ALWAYS_INLINE uint32_t digits_needed(uint32_t digits) {
    return (bits_of((float)(int32_t)digits) - bits_of(0x1p-8F)) >> 26;
}

static ALWAYS_INLINE float length_squared(const float axis[3][DRAFT_BATCH], size_t i) {
    return axis[0][i] * axis[0][i] + axis[1][i] * axis[1][i] + axis[2][i] * axis[2][i];
}

/// Prints an axis as 1.23456, or as 0.123456 if it is short.
ALSO_FOR_AVX2 static void print_axis(const float axis[restrict 3][DRAFT_BATCH], size_t rows,
                                     printed out[restrict 3]) {
    float factors[DRAFT_BATCH];
    uint32_t steps[DRAFT_BATCH]; // The millionths in its last digit.
    for (size_t i = 0; i < rows; i++) {
        float squared = length_squared(axis, i);
        int fits = (squared >= 0.09F * 0.09F) & (squared < 9.9F * 9.9F);
        int is_short = squared < 0.9F * 0.9F;
        factors[i] = pick_float(fits, pick_float(is_short, 1e6F, 1e5F), 0);
        steps[i] = is_short ? 1 : 10;
    }
    for (int k = 0; k < 3; k++) {
        for (size_t i = 0; i < rows; i++) {
            float scaled = axis[k][i] * factors[i];
            uint32_t millionths = (uint32_t)(int32_t)(fabsf(scaled) + 0.5F) * steps[i];
            uint32_t high = millionths / 10000, last = four_digits(millionths - high * 10000);
            uint32_t first = three_digits(high), head = (first & 0xFF) | (first & 0xFFFF00) << 8;
            uint32_t is_brief = -(uint32_t)(last == 0);
            uint32_t size = digits_needed(last | (is_brief & (head | 1))) + (~is_brief & 4);
            out[k].text[i] = (head | (uint64_t)last << 32) | 0x3030303030302E30;
            out[k].start[i] = 1 + (uint32_t)(scaled <= -0.5F);
            out[k].end[i] = (out[k].start[i] + size) & -(uint32_t)(factors[i] != 0);
        }
    }
}

/// Prints a coordinate as 123.4567.
ALSO_FOR_AVX2 static void print_coordinate(const double *restrict values, size_t rows,
                                           printed *restrict out) {
    for (size_t i = 0; i < rows; i++) {
        uint32_t units = (uint32_t)nearest_integer(values[i] * 1e4), is_negative = units >> 31;
        units = is_negative ? -units : units;
        uint32_t whole = units / 10000, last = four_digits(units - whole * 10000);
        uint32_t zeros = (uint32_t)((int32_t)whole < 10) + ((int32_t)whole < 100);
        uint32_t head = three_digits(whole) | 0x2E303030;
        out->text[i] = (head | (uint64_t)(last | 0x30303030) << 32) >> 8 * zeros;
        out->start[i] = 1 + is_negative;
        uint32_t end =
            4 + is_negative - zeros + ((1 + digits_needed(last)) & -(uint32_t)(last != 0));
        out->end[i] = end & -(uint32_t)(fabs(values[i]) < 999);
    }
}

/// Writes the `k`th number of a transform in a form that the two above lack.
NOINLINE static char *write_unusual(char *at, const columns *numbers, size_t i, int k) {
    *at++ = ',';
    if (k >= 9) {
        double value = numbers->origin[k - 9][i];
        return fabs(value) < 1e10 ? decimal_fixed(at, value, 4) : decimal_double(at, value);
    }
    float value = numbers->axes[k / 3][k % 3][i], squared = length_squared(numbers->axes[k / 3], i);
    bool is_fixed = squared >= 0.009F * 0.009F && squared < 900.0F * 900.0F;
    return is_fixed ? decimal_fixed(at, value, squared >= 1 ? 5 : 7) : decimal_float(at, value);
}

static char *write_rows(char *at, const scened_id *ids, size_t count, const columns *numbers,
                        size_t rows) {
    printed texts[12];
    for (size_t k = 0; k < 3; k++) {
        print_axis(numbers->axes[k], rows, &texts[3 * k]);
        print_coordinate(numbers->origin[k], rows, &texts[9 + k]);
    }
    for (size_t i = 0; i < count; i++) {
        *at++ = '[';
        at = decimal_uint(at, ids[i]);
#pragma GCC unroll 12
        for (int k = 0; k < 12; k++) {
            size_t end = texts[k].end[i];
            memcpy(at, (const char[]){',', '-'}, 2);
            memcpy(at + texts[k].start[i], &texts[k].text[i], sizeof(uint64_t));
            at = UNLIKELY(!end) ? write_unusual(at, numbers, i, k) : at + end;
        }
        *at++ = ']';
        *at++ = ',';
    }
    return at;
}

static void write_transforms(buffer *out, const draft *frame, const node_storage *nodes) {
    size_t total = frame->posed.count;
    if (total == 0)
        return;
    json_write_key(out, frame->is_local ? "local" : "world");
    buffer_append_char(out, '[');
    for (size_t first = 0; first < total; first += DRAFT_BATCH) {
        const scened_id *ids = frame->posed.items + first;
        size_t count = total - first < DRAFT_BATCH ? total - first : DRAFT_BATCH;
        columns numbers;
        size_t rows = draft_columns(frame, nodes, ids, count, &numbers);
        char *at = buffer_reserve(out, count * TRANSFORM_ROOM);
        if (!at)
            return;
        buffer_commit(out, write_rows(at, ids, count, &numbers, rows));
    }
    out->data[out->size - 1] = ']';
}

// ---- The rest ----------------------------------------------------------------------------------

static void write_entries(buffer *out, const draft *frame, const entry_list *list,
                          const node_storage *nodes) {
    bool is_added = list == &frame->added;
    if (list->count == 0)
        return;
    json_write_key(out, is_added ? "added" : "changed");
    for (size_t i = 0; i < list->count; i++) {
        const draft_entry *entry = &list->items[i];
        buffer_append_char(out, i ? ',' : '[');
        buffer_append_text(out, "{\"node\":");
        json_write_id(out, entry->id);
        if (is_added) {
            buffer_append_text(out, ",\"parent\":");
            json_write_id(out, node_parent_id(nodes, entry->node));
            buffer_append_text(out, ",\"order\":");
            json_write_int(out, node_order(nodes, entry->node));
        }
        buffer_append_char(out, entry->size ? ',' : '}');
        if (entry->size)
            buffer_append(out, frame->text.data + entry->start + 1, entry->size - 1);
    }
    buffer_append_char(out, ']');
}

static void write_ids(buffer *out, const char *key, const id_array *list) {
    if (list->count == 0)
        return;
    json_write_key(out, key);
    json_write_ids(out, list->items, list->count);
}

void json_frame_write(buffer *out, const draft *frame, const node_storage *nodes) {
    buffer_append_text(out, "{\"event\":\"frame\",\"seq\":");
    json_write_int(out, (int64_t)frame->seq);
    json_write_key(out, "tick");
    json_write_int(out, (int64_t)frame->tick);
    json_write_key(out, "time");
    json_write_double(out, frame->time);
    json_write_key(out, "paused");
    json_write_bool(out, frame->paused);
    if (frame->reset)
        buffer_append_text(out, ",\"reset\":true");
    write_entries(out, frame, &frame->added, nodes);
    write_entries(out, frame, &frame->changed, nodes);
    write_ids(out, "removed", &frame->removed);
    write_ids(out, "left", &frame->left);
    write_transforms(out, frame, nodes);
    write_ids(out, "teleported", &frame->teleported);
    if (frame->has_camera) {
        json_write_key(out, "camera");
        json_write_id(out, frame->camera);
    }
    buffer_append_text(out, frame->more ? ",\"more\":true}\n" : "}\n");
}
