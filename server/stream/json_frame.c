#include "server/stream/json_frame.h"

#include "protocol/decimal.h"
#include "protocol/json_write.h"

enum {
    TRANSFORM_ROOM = 14 * DECIMAL_ROOM,
};

// ---- Transforms, with no more digits than the protocol's tolerances need -----------------------

static char *write_unusual_axis(char *at, const float axis[3], float length_squared) {
    for (int i = 0; i < 3; i++) {
        *at++ = ',';
        if (length_squared >= 0.09F * 0.09F && length_squared < 1)
            at = decimal_scaled(at, axis[i] * 1e6, 6);
        else if (length_squared >= 0.009F * 0.009F && length_squared < 1)
            at = decimal_scaled(at, axis[i] * 1e7, 7);
        else
            at = decimal_float(at, axis[i]);
    }
    return at;
}

static inline char *write_axis(char *at, const float axis[3]) {
    float length_squared = axis[0] * axis[0] + axis[1] * axis[1] + axis[2] * axis[2];
    if (!(length_squared >= 0.9F * 0.9F && length_squared < 900.0F * 900.0F))
        return write_unusual_axis(at, axis, length_squared);
    for (int i = 0; i < 3; i++) {
        *at++ = ',';
        at = decimal_scaled(at, axis[i] * 1e5, 5);
    }
    return at;
}

static inline char *write_coordinate(char *at, double value) {
    *at++ = ',';
    if (fabs(value) < 9999)
        return decimal_scaled(at, value * 1e4, 4);
    return fabs(value) < 1e10 ? decimal_fixed(at, value, 4) : decimal_double(at, value);
}

static void write_transforms(buffer *out, const draft *frame, const node_storage *nodes) {
    if (frame->placed.count == 0)
        return;
    json_write_key(out, frame->is_local ? "local" : "world");
    for (size_t i = 0; i < frame->placed.count; i++) {
        char *at = buffer_reserve(out, TRANSFORM_ROOM);
        if (!at)
            return;
        world_transform room;
        const world_transform *transform =
            draft_transform(frame, nodes, frame->placed.items[i], &room);
        *at++ = i ? ',' : '[';
        *at++ = '[';
        at = decimal_uint(at, frame->placed.items[i]);
        for (int k = 0; k < 3; k++)
            at = write_axis(at, transform->axes[k]);
        for (int k = 0; k < 3; k++)
            at = write_coordinate(at, transform->origin[k]);
        *at++ = ']';
        buffer_commit(out, at);
    }
    buffer_append_char(out, ']');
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
            json_write_id(out, nodes->ids[nodes->links[entry->node].parent]);
            buffer_append_text(out, ",\"order\":");
            json_write_int(out, nodes->records[entry->node].order);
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
    for (size_t i = 0; i < list->count; i++) {
        buffer_append_char(out, i ? ',' : '[');
        json_write_id(out, list->items[i]);
    }
    buffer_append_char(out, ']');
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
