// Drafts as lines of JSON. They are written by hand, since printing numbers is most of their cost.
#include "protocol/decimal.h"
#include "protocol/json_write.h"
#include "protocol/support/cpu.h"
#include "server/stream/frame.h"

#include <stdlib.h>

enum {
    TRANSFORM_ROOM = 14 * DECIMAL_ROOM,
};

// ---- Transforms, with no more digits than the protocol's tolerances need -----------------------

static char *write_unusual_axis(char *at, const float axis[3], float length_squared) {
    bool is_long = length_squared >= 1;
    bool is_fixed = length_squared >= 0.009F * 0.009F && length_squared < 900.0F * 900.0F;
    int places = is_long ? 5 : length_squared >= 0.09F * 0.09F ? 6 : 7;
    for (int i = 0; i < 3; i++) {
        *at++ = ',';
        at = is_fixed ? decimal_fixed(at, axis[i], places) : decimal_float(at, axis[i]);
    }
    return at;
}

typedef float float4 __attribute__((vector_size(16), aligned(4), may_alias));
typedef int32_t int4 __attribute__((vector_size(16)));

static ALWAYS_INLINE char *write_sign(char *at, int is_negative) {
    memcpy(at, (const char[]){',', '-'}, 2);
    return at + 1 + is_negative;
}

static ALWAYS_INLINE char *write_axis(char *at, const float axis[4]) {
    float4 values = *(const float4 *)axis, squares = values * values;
    float length_squared = squares[0] + squares[1] + squares[2];
    if (!(length_squared >= 0.9F * 0.9F && length_squared < 9.9F * 9.9F))
        return write_unusual_axis(at, axis, length_squared);
    float4 scaled = values * 1e5F, sizes = (float4)((int4)scaled & INT32_MAX);
    int4 units = __builtin_convertvector(sizes + 0.5F, int4), is_negative = -(scaled <= -0.5F);
    at = decimal_units_1_5(write_sign(at, is_negative[0]), (uint32_t)units[0]);
    at = decimal_units_1_5(write_sign(at, is_negative[1]), (uint32_t)units[1]);
    return decimal_units_1_5(write_sign(at, is_negative[2]), (uint32_t)units[2]);
}

static ALWAYS_INLINE char *write_coordinate(char *at, double value) {
    if (__builtin_expect(fabs(value) < 999, 1)) {
        int32_t units = (int32_t)lrint(value * 1e4);
        return decimal_units_3_4(write_sign(at, units < 0), (uint32_t)abs(units));
    }
    *at++ = ',';
    return fabs(value) < 1e10 ? decimal_fixed(at, value, 4) : decimal_double(at, value);
}

ALSO_FOR_AVX2 static char *write_rows(char *at, const scened_id *ids,
                                      const world_transform *const *transforms, size_t count) {
    for (size_t i = 0; i < count; i++) {
        *at++ = '[';
        at = decimal_uint(at, ids[i]);
        for (int k = 0; k < 3; k++)
            at = write_axis(at, transforms[i]->axes[k]);
        for (int k = 0; k < 3; k++)
            at = write_coordinate(at, transforms[i]->origin[k]);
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
        const world_transform *transforms[DRAFT_BATCH];
        world_transform room[DRAFT_BATCH];
        draft_transforms(frame, nodes, ids, count, transforms, room);
        char *at = buffer_reserve(out, count * TRANSFORM_ROOM);
        if (!at)
            return;
        buffer_commit(out, write_rows(at, ids, transforms, count));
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
