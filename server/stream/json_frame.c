// Drafts as lines of JSON. They are written by hand, since printing numbers is most of their cost.
#include "protocol/decimal.h"
#include "protocol/json_write.h"
#include "protocol/support/cpu.h"
#include "server/stream/frame.h"

enum {
    TRANSFORM_ROOM = 14 * DECIMAL_ROOM,
};

// ---- Transforms, with no more digits than the protocol's tolerances need -----------------------

// Nearly every number fits eight characters, and those are printed eight numbers at a time. Each
// lane of a vector holds two digits of one number, or two characters with the first in its low
// byte. A comparison gives -1 in a lane where it holds.
typedef int16_t short8 __attribute__((vector_size(16), aligned(2), may_alias));
typedef uint16_t ushort8 __attribute__((vector_size(16)));

/// One column of numbers as text. Places count from the comma before it.
typedef struct printed {
    uint64_t text[DRAFT_ROWS];
    int16_t start[DRAFT_ROWS];   ///< Where the text goes.
    int16_t end[DRAFT_ROWS];     ///< 0 if the number needs another form.
    int16_t skipped[DRAFT_ROWS]; ///< For a coordinate, the bits of its leading zeros.
} printed;

/// The low halves of eight numbers.
static ALWAYS_INLINE short8 narrow(const int4 wide[2]) {
    return __builtin_shufflevector((short8)wide[0], (short8)wide[1], 0, 2, 4, 6, 8, 10, 12, 14);
}

/// The two digits of each number below 100.
static ALWAYS_INLINE short8 two_digits(short8 values) {
    short8 tens = values * 103 >> 10;
    return (values << 8) - tens * (10 * 256 - 1);
}

/// Stores the first four characters, and then the last four digits of `units`, which has `high`
/// before them. Gives how many of those digits are left without the trailing zeros.
static ALWAYS_INLINE short8 store_text(uint64_t text[8], short8 first, short8 second,
                                       const int4 units[2], short8 high) {
    ushort8 low = (ushort8)narrow(units) - (ushort8)high * 10000, hundreds = low / 100;
    short8 third = two_digits((short8)hundreds),
           fourth = two_digits((short8)(low - hundreds * 100));
    short8 needed =
        -((third | fourth) > 0) - ((third > 0xFF) | (fourth > 0)) - (fourth > 0) - (fourth > 0xFF);
    third |= 0x3030;
    fourth |= 0x3030;
    const int4 heads[2] = {
        (int4)__builtin_shufflevector(first, second, 0, 8, 1, 9, 2, 10, 3, 11),
        (int4)__builtin_shufflevector(first, second, 4, 12, 5, 13, 6, 14, 7, 15)};
    const int4 tails[2] = {
        (int4)__builtin_shufflevector(third, fourth, 0, 8, 1, 9, 2, 10, 3, 11),
        (int4)__builtin_shufflevector(third, fourth, 4, 12, 5, 13, 6, 14, 7, 15)};
    for (size_t half = 0; half < 2; half++) {
        *(int4 *)&text[4 * half] = __builtin_shufflevector(heads[half], tails[half], 0, 4, 1, 5);
        *(int4 *)&text[4 * half + 2] =
            __builtin_shufflevector(heads[half], tails[half], 2, 6, 3, 7);
    }
    return needed;
}

/// Prints the rows from `i` on of an axis, as -1.23456 or ,1.23456 or, if it is short, as 0.123456.
static ALWAYS_INLINE void print_axis(const float axis[3][DRAFT_ROWS], size_t i, printed out[3]) {
    float4 values[3][2], factors[2];
    int4 fits[2], shorts[2];
    for (size_t half = 0; half < 2; half++) {
        float4 squared = {0};
        for (int k = 0; k < 3; k++) {
            values[k][half] = *(const float4 *)&axis[k][i + 4 * half];
            squared += values[k][half] * values[k][half];
        }
        fits[half] = (squared >= 0.09F * 0.09F) & (squared < 9.9F * 9.9F);
        shorts[half] = squared < 0.9F * 0.9F;
        factors[half] =
            __builtin_convertvector(fits[half] & (100000 + (shorts[half] & 900000)), float4);
    }
    short8 is_short = narrow(shorts), does_fit = narrow(fits);
    for (int k = 0; k < 3; k++) {
        int4 units[2], sixteenths[2], negatives[2];
        for (size_t half = 0; half < 2; half++) {
            float4 scaled = values[k][half] * factors[half];
            units[half] = __builtin_convertvector((float4)((int4)scaled & INT32_MAX) + 0.5F, int4);
            sixteenths[half] = units[half] >> 4;
            negatives[half] = scaled <= -0.5F;
        }
        short8 minus = -narrow(negatives), high = (short8)((ushort8)narrow(sixteenths) / 625);
        short8 digits = two_digits(high), text = digits | 0x3030;
        short8 first = (is_short & ('0' | '.' << 8)) | (~is_short & ((',' + minus) | text << 8));
        short8 second = (is_short & text) | (~is_short & ('.' | (text & ~0xFF)));
        short8 needed = store_text(&out[k].text[i], first, second, units, high);
        short8 has_second = (needed > 0) | (digits > 0xFF),
               has_point = has_second | (is_short & (digits > 0));
        *(short8 *)&out[k].start[i] = minus - is_short;
        *(short8 *)&out[k].end[i] =
            does_fit & (2 + minus - 2 * has_point - (is_short & has_second) + needed);
    }
}

/// Prints the rows from `i` on of a coordinate, as 123.4567.
static ALWAYS_INLINE void print_coordinate(const double *values, size_t i, printed *out) {
    int4 units[2], wholes[2], negatives[2], fits[2];
    for (size_t half = 0; half < 2; half++) {
        const double2 *four = (const double2 *)&values[i + 4 * half];
        // Adding so large a number rounds, and leaves the result in the low bits.
        int4 rounded = __builtin_shufflevector((int4)(four[0] * 1e4 + 0x1.8p52),
                                               (int4)(four[1] * 1e4 + 0x1.8p52), 0, 2, 4, 6);
        fits[half] = __builtin_shufflevector((int4)(four[0] * four[0] < 999 * 999),
                                             (int4)(four[1] * four[1] < 999 * 999), 0, 2, 4, 6);
        negatives[half] = rounded < 0;
        units[half] = ((rounded & fits[half]) ^ negatives[half]) - negatives[half];
        wholes[half] = __builtin_convertvector(
            (__builtin_convertvector(units[half] >> 4, float4) + 0.5F) * (1.0F / 625), int4);
    }
    short8 whole = narrow(wholes), tens = (short8)((ushort8)whole / 10), minus = -narrow(negatives);
    short8 zeros = -(whole < 10) - (whole < 100);
    short8 needed = store_text(&out->text[i], two_digits(tens) | 0x3030,
                               (whole - tens * 10) | ('0' | '.' << 8), units, whole);
    *(short8 *)&out->skipped[i] = zeros * 8;
    *(short8 *)&out->start[i] = 1 + minus;
    *(short8 *)&out->end[i] = narrow(fits) & (4 + minus - zeros - (needed > 0) + needed);
}

/// Writes the `k`th number of a transform in a form that the two above lack.
NOINLINE static char *write_unusual(char *at, const columns *numbers, size_t i, int k) {
    *at++ = ',';
    if (k >= 9) {
        double value = numbers->origin[k - 9][i];
        return fabs(value) < 1e10 ? decimal_fixed(at, value, 4) : decimal_double(at, value);
    }
    float value = numbers->axes[k / 3][k % 3][i], squared = 0;
    for (int other = 0; other < 3; other++)
        squared += numbers->axes[k / 3][other][i] * numbers->axes[k / 3][other][i];
    bool is_fixed = squared >= 0.009F * 0.009F && squared < 900.0F * 900.0F;
    return is_fixed ? decimal_fixed(at, value, squared >= 1 ? 5 : 7) : decimal_float(at, value);
}

ALSO_FOR_AVX2 static char *write_rows(char *at, const scened_id *ids, size_t count,
                                      const columns *numbers, size_t rows) {
    assert(count <= rows);
    printed texts[12];
    for (size_t k = 0; k < 3; k++) {
        for (size_t i = 0; i < rows; i += DRAFT_LANES) {
            print_axis(numbers->axes[k], i, &texts[3 * k]);
            print_coordinate(numbers->origin[k], i, &texts[9 + k]);
        }
    }
    for (size_t i = 0; i < count; i++) {
        *at++ = '[';
        at = decimal_uint(at, ids[i]);
#pragma GCC unroll 12
        for (int k = 0; k < 12; k++) {
            size_t end = (uint16_t)texts[k].end[i];
            uint64_t text = texts[k].text[i] >> (k < 9 ? 0 : texts[k].skipped[i]);
            memcpy(at, (const char[]){',', '-'}, 2);
            memcpy(at + texts[k].start[i], &text, sizeof text);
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
    for (size_t first = 0; first < total; first += DRAFT_ROWS) {
        const scened_id *ids = frame->posed.items + first;
        size_t count = total - first < DRAFT_ROWS ? total - first : DRAFT_ROWS;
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
