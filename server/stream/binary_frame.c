#include "server/stream/binary_frame.h"

#include "protocol/frame_format.h"
#include "server/stream/varint.h"

/// Writes a tag and room for a length. Gives the place where the content starts.
static size_t open_block(buffer *out, uint8_t tag) {
    const uint8_t prefix[FRAME_PREFIX_SIZE] = {tag};
    buffer_append(out, prefix, sizeof prefix);
    return out->size;
}

static void close_block(buffer *out, size_t start) {
    uint32_t length = (uint32_t)(out->size - start);
    out->failed |= out->size - start > UINT32_MAX;
    if (!out->failed)
        memcpy(out->data + start - sizeof length, &length, sizeof length);
}

static void write_varint(buffer *out, uint64_t value) {
    char *at = buffer_reserve(out, VARINT_ROOM);
    if (at)
        buffer_commit(out, put_varint(at, value));
}

static void write_entries(buffer *out, frame_section tag, const draft *frame,
                          const entry_list *list, const node_storage *nodes) {
    if (list->count == 0)
        return;
    size_t start = open_block(out, (uint8_t)tag);
    scened_id previous = 0;
    for (size_t i = 0; i < list->count; i++) {
        const draft_entry *entry = &list->items[i];
        char *at = buffer_reserve(out, (size_t)4 * VARINT_ROOM + entry->size);
        if (!at)
            return;
        at = put_id(at, entry->id, &previous);
        if (tag == SECTION_ADDED) {
            at = put_varint(at, nodes->ids[nodes->links[entry->node].parent]);
            at = put_signed(at, nodes->records[entry->node].order);
        }
        at = put_varint(at, entry->size);
        if (entry->size)
            at = put_bytes(at, frame->text.data + entry->start, entry->size);
        buffer_commit(out, at);
    }
    close_block(out, start);
}

static void write_ids(buffer *out, frame_section tag, const id_array *list) {
    if (list->count == 0)
        return;
    size_t start = open_block(out, (uint8_t)tag);
    char *at = buffer_reserve(out, list->count * VARINT_ROOM);
    if (!at)
        return;
    scened_id previous = 0;
    for (size_t i = 0; i < list->count; i++)
        at = put_id(at, list->items[i], &previous);
    buffer_commit(out, at);
    close_block(out, start);
}

void binary_frame_write(buffer *out, const draft *frame, const node_storage *nodes,
                        const pose_coding *coding) {
    size_t message = open_block(out, FRAME_MARKER);
    buffer_append_char(
        out, (char)((frame->reset ? FRAME_RESET : 0) | (frame->paused ? FRAME_PAUSED : 0) |
                    (frame->more ? FRAME_MORE : 0) | (frame->is_local ? FRAME_LOCAL : 0)));
    write_varint(out, frame->seq);
    write_varint(out, frame->tick);
    buffer_append(out, &frame->time, sizeof frame->time);
    if (frame->reset) {
        size_t start = open_block(out, SECTION_PRECISION);
        buffer_append(out, &coding->precision, sizeof coding->precision);
        close_block(out, start);
    }
    write_entries(out, SECTION_ADDED, frame, &frame->added, nodes);
    write_entries(out, SECTION_CHANGED, frame, &frame->changed, nodes);
    write_ids(out, SECTION_REMOVED, &frame->removed);
    write_ids(out, SECTION_LEFT, &frame->left);
    if (frame->placed.count) {
        size_t start = open_block(out, SECTION_TRANSFORMS);
        binary_poses_write(out, frame, nodes, coding);
        if (out->size > start)
            close_block(out, start);
        else if (!out->failed) // No move was large enough to show.
            out->size -= FRAME_PREFIX_SIZE;
    }
    write_ids(out, SECTION_TELEPORTED, &frame->teleported);
    if (frame->has_camera) {
        size_t start = open_block(out, SECTION_CAMERA);
        write_varint(out, frame->camera);
        close_block(out, start);
    }
    close_block(out, message);
}
