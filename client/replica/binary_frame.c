// Decodes a binary frame, as docs/formats.md describes it.
#include "client/replica/binary_pose.h"

#include "protocol/frame_format.h"
#include "protocol/json_read.h"

/// Reads and applies the rest of the record for `node`.
typedef scened_status record_fn(scened_replica *replica, byte_reader *in, scened_id node);

static scened_status check_read(scened_replica *replica, const byte_reader *in) {
    return in->failed ? FAIL_FRAME(replica, "it is cut short, or a number is too long") : SCENED_OK;
}

/// Free `*fields` whether or not this fails.
static scened_status read_fields(scened_replica *replica, byte_reader *in, cJSON **fields) {
    *fields = NULL;
    byte_reader text = bytes_take(in, bytes_varint(in));
    TRY(check_read(replica, in));
    if (!bytes_remain(&text))
        return SCENED_OK;
    TRY(replica_parse(replica, text.at, (size_t)(text.end - text.at), fields));
    return cJSON_IsObject(*fields) ? SCENED_OK : FAIL_FRAME(replica, "fields are not an object");
}

static scened_status read_added(scened_replica *replica, byte_reader *in, scened_id node) {
    scened_id parent = bytes_varint(in);
    int64_t order = bytes_signed(in);
    cJSON *fields;
    scened_status status = read_fields(replica, in, &fields);
    if (status == SCENED_OK)
        status = replica_add(replica, node, parent, order, fields);
    cJSON_Delete(fields);
    return status;
}

static scened_status read_changed(scened_replica *replica, byte_reader *in, scened_id node) {
    cJSON *fields;
    scened_status status = read_fields(replica, in, &fields);
    if (status == SCENED_OK)
        status = replica_change(replica, node, fields);
    cJSON_Delete(fields);
    return status;
}

static scened_status read_transform(scened_replica *replica, byte_reader *in, scened_id node) {
    slot at;
    TRY(replica_named(replica, node, &at));
    replica_node *moved = node_at(replica, at);
    affine pose = moved->pose;
    if (moved->has_pose && moved->quantized.rotation_form == ROTATION_SAME)
        return FAIL_FRAME(replica, "the encoding changes without a reset");
    const char *fault = replica_decode_pose(in, replica->copy.precision, !moved->has_pose,
                                            &moved->quantized, &pose);
    TRY(check_read(replica, in));
    if (fault)
        return FAIL_FRAME(replica, "the one for node %" PRIu64 " %s", node, fault);
    return replica_set_pose(replica, at, &pose);
}

/// Records go on after their ids if there is a `read`, and are bare ids for `apply` if not.
typedef struct section_reader {
    const char *name;
    record_fn *read;
    scened_status (*apply)(scened_replica *replica, scened_id node);
} section_reader;

static scened_status read_records(scened_replica *replica, byte_reader *in,
                                  const section_reader *reader) {
    for (scened_id node = 0; bytes_remain(in);) {
        node += (scened_id)bytes_signed(in);
        TRY(check_read(replica, in));
        TRY(reader->read ? reader->read(replica, in, node) : reader->apply(replica, node));
    }
    return SCENED_OK;
}

static scened_status read_section(scened_replica *replica, unsigned tag, byte_reader *in) {
    static const section_reader lists[] = {
        [SECTION_ADDED] = {"added", .read = read_added},
        [SECTION_CHANGED] = {"changed", .read = read_changed},
        [SECTION_REMOVED] = {"removed", .apply = replica_remove},
        [SECTION_LEFT] = {"left", .apply = replica_leave},
        [SECTION_TRANSFORMS] = {"transforms", .read = read_transform},
        [SECTION_TELEPORTED] = {"teleported", .apply = replica_teleport},
    };
    if (tag == SECTION_PRECISION) {
        double precision = replica->copy.precision = bytes_f64(in);
        if (bytes_remain(in) || !(precision > 0 && isfinite(precision)))
            return FAIL_FRAME(replica, "the precision is not one positive number");
    } else if (tag == SECTION_CAMERA) {
        scened_id camera = bytes_varint(in);
        if (in->failed || bytes_remain(in))
            return FAIL_FRAME(replica, "the camera is not one id");
        return replica_use_camera(replica, camera);
    } else if (tag < COUNT_OF(lists) && (lists[tag].read || lists[tag].apply) &&
               read_records(replica, in, &lists[tag]) != SCENED_OK) {
        return error_add_context(&replica->error, "%s", lists[tag].name);
    }
    return SCENED_OK;
}

scened_status replica_decode_binary(scened_replica *replica, const uint8_t *bytes, size_t size) {
    byte_reader in = {.at = bytes + 1, .end = bytes + size};
    uint32_t length = bytes_u32(&in);
    TRY(check_read(replica, &in));
    if (length != size - FRAME_PREFIX_SIZE)
        return FAIL_FRAME(replica, "its length is %" PRIu32 ", but %zu bytes follow", length,
                          size - FRAME_PREFIX_SIZE);

    unsigned flags = bytes_u8(&in);
    frame_heading heading = {
        .reset = flags & FRAME_RESET, .paused = flags & FRAME_PAUSED, .more = flags & FRAME_MORE};
    heading.seq = bytes_varint(&in);
    heading.tick = bytes_varint(&in);
    heading.time = bytes_f64(&in);
    TRY(check_read(replica, &in));
    TRY(replica_begin_frame(replica, &heading));
    TRY(replica_use_space(replica, flags & FRAME_LOCAL));

    for (unsigned previous = 0; bytes_remain(&in);) {
        unsigned tag = bytes_u8(&in);
        byte_reader section = bytes_take(&in, bytes_u32(&in));
        TRY(check_read(replica, &in));
        if (tag <= previous)
            return FAIL_FRAME(replica, "section %u is out of order", tag);
        TRY(read_section(replica, tag, &section));
        previous = tag;
    }
    return replica->copy.precision > 0 ? SCENED_OK : FAIL_FRAME(replica, "no precision was sent");
}
