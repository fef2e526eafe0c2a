// Applies a frame to a replica.
//
// JSON, binary and packed frames, which docs/formats.md describes, decode into the same steps: add,
// change, remove, move and so on. Each step is checked against what the replica has, since a frame
// may be damaged or out of order. A frame that fails has been applied in part, so the caller then
// forgets the whole copy.
#include "client/replica/copy.h"

// ---- The steps of a frame ----------------------------------------------------------------------

/// Free `*value` whether or not this fails.
static scened_status parse_json(scened_replica *replica, const void *text, size_t size,
                                cJSON **value) {
    scened_status status = json_parse(text, size, value, &replica->error);
    if (status == SCENED_INVALID_ARGUMENT) // That code is kept for messages that are not frames.
        status = replica->error.code = SCENED_PARSE_ERROR;
    return status;
}

static scened_status begin_frame(scened_replica *replica, const frame_heading *heading) {
    scened_replica_state *state = &replica->copy.state;
    if (!(heading->time >= 0 && isfinite(heading->time)))
        return FAIL_FRAME(replica, "its time is negative or not finite");
    if (heading->reset) {
        replica_forget(replica);
        replica->changes.reset = true;
    } else if (state->node_count == 0) {
        return FAIL(&replica->error, SCENED_CONFLICT,
                    "the replica is empty and needs a frame with reset: subscribe again");
    } else if (heading->seq <= state->seq) {
        return FAIL_FRAME(replica, "seq %" PRIu64 " follows %" PRIu64, heading->seq, state->seq);
    } else if (heading->time < state->time) {
        return FAIL_FRAME(replica, "time %g follows %g", heading->time, state->time);
    }
    replica_hear_time(replica, heading);
    state->seq = heading->seq;
    state->tick = heading->tick;
    state->time = heading->time;
    state->paused = heading->paused;
    state->is_whole = !heading->more;
    return SCENED_OK;
}

static scened_status use_space(scened_replica *replica, bool is_local) {
    replica_copy *copy = &replica->copy;
    if (copy->space == (is_local ? SPACE_WORLD : SPACE_LOCAL))
        return FAIL_FRAME(replica, "the space changes without a reset");
    copy->space = is_local ? SPACE_LOCAL : SPACE_WORLD;
    return SCENED_OK;
}

static scened_status find_named(scened_replica *replica, scened_id node, slot *at) {
    *at = node & SCENED_DEPARTING ? 0 : slot_of(replica, node);
    return *at ? SCENED_OK : FAIL_FRAME(replica, "node %" PRIu64 " is unknown", node);
}

/// The root alone has no parent.
static scened_status find_parent(scened_replica *replica, scened_id node, scened_id parent,
                                 slot *at) {
    *at = 0;
    if ((node == SCENED_ROOT) != (parent == SCENED_NO_NODE))
        return FAIL_FRAME(replica, "node %" PRIu64 " has %s parent", node, parent ? "a" : "no");
    return parent ? find_named(replica, parent, at) : SCENED_OK;
}

/// Reads the `parent` and `order` of a JSON entry, and leaves alone what the entry lacks.
static scened_status read_place(scened_replica *replica, const cJSON *entry, scened_id *parent,
                                int64_t *order) {
    const cJSON *value = json_get(entry, "parent");
    if (cJSON_IsNull(value))
        *parent = SCENED_NO_NODE;
    else if (value && !json_to_uint(value, JSON_ID_LIMIT - 1, parent))
        return FAIL_FRAME(replica, "a parent is not an id");

    value = json_get(entry, "order");
    if (!value)
        return SCENED_OK;
    double number = cJSON_GetNumberValue(value);
    if (!(fabs(number) < 0x1p53) || number != floor(number))
        return FAIL_FRAME(replica, "an order is not an integer below 2^53");
    *order = (int64_t)number;
    return SCENED_OK;
}

/// `fields` is a JSON object, or NULL for none.
static scened_status add_node(scened_replica *replica, scened_id node, scened_id parent,
                              int64_t order, const cJSON *fields) {
    if (node == SCENED_NO_NODE || node >= JSON_ID_LIMIT)
        return FAIL_FRAME(replica, "%" PRIu64 " is not an id", node);
    if (slot_of(replica, node))
        return FAIL_FRAME(replica, "node %" PRIu64 " is added twice", node);
    slot above, at;
    TRY(find_parent(replica, node, parent, &above));
    TRY(replica_create_node(replica, node, &at));
    replica_link(replica, at, above, order);
    set_mark(replica, node_at(replica, at), MARK_CHANGED);
    if (!ARRAY_PUSH(replica->added, node))
        return FAIL_MEMORY(&replica->error);
    TRY(replica_note_inheritance(replica, at));
    return replica_read_fields(replica, at, fields);
}

static scened_status change_place(scened_replica *replica, slot at, const cJSON *fields) {
    const replica_node *node = node_at(replica, at);
    scened_id parent = node_at(replica, node->parent)->id;
    int64_t order = node->order;
    slot above;
    TRY(read_place(replica, fields, &parent, &order));
    TRY(find_parent(replica, node->id, parent, &above));
    bool has_new_parent = above != node->parent;
    if (!has_new_parent && order == node->order)
        return SCENED_OK;
    if (has_new_parent && replica->copy.space == SPACE_LOCAL && node->has_pose)
        TRY(replica_leave_parent(replica, at));
    replica_unlink(replica, at);
    replica_link(replica, at, above, order);
    return has_new_parent ? replica_note_inheritance(replica, at) : SCENED_OK;
}

static scened_status change_node(scened_replica *replica, scened_id node, const cJSON *fields) {
    slot at;
    TRY(find_named(replica, node, &at));
    TRY(replica_note_changed(replica, at));
    TRY(change_place(replica, at, fields));
    return replica_read_fields(replica, at, fields);
}

/// The slot is freed at the end of the frame, since its children may be further down the list.
static scened_status drop(scened_replica *replica, scened_id node, id_array *list) {
    slot at;
    TRY(find_named(replica, node, &at));
    if (!ARRAY_PUSH(*list, node) || !ARRAY_PUSH(replica->dropped, at))
        return FAIL_MEMORY(&replica->error);
    TRY(replica_depart(replica, at));
    replica_unlink(replica, at);
    id_map_remove(&replica->copy.slots, node);
    replica->copy.state.node_count--;
    if (replica->copy.state.camera == node)
        replica->copy.state.camera = SCENED_NO_NODE;
    return SCENED_OK;
}

static scened_status remove_node(scened_replica *replica, scened_id node) {
    return drop(replica, node, &replica->removed);
}

static scened_status leave_node(scened_replica *replica, scened_id node) {
    return drop(replica, node, &replica->left);
}

static scened_status teleport_node(scened_replica *replica, scened_id node) {
    slot at;
    TRY(find_named(replica, node, &at));
    replica_make_jump(replica, at);
    return ARRAY_PUSH(replica->teleported, node) ? SCENED_OK : FAIL_MEMORY(&replica->error);
}

static scened_status use_camera(scened_replica *replica, scened_id node) {
    slot at;
    if (node != SCENED_NO_NODE)
        TRY(find_named(replica, node, &at));
    replica->copy.state.camera = node;
    return SCENED_OK;
}

static scened_status follow_visibility(scened_replica *replica, const id_array *nodes) {
    for (size_t i = 0; i < nodes->count; i++) {
        slot at = slot_of(replica, nodes->items[i]);
        if (at)
            TRY(replica_follow_visibility(replica, at));
    }
    return SCENED_OK;
}

static scened_status end_frame(scened_replica *replica) {
    if (!slot_of(replica, SCENED_ROOT))
        return FAIL_FRAME(replica, "it leaves no root");
    for (size_t i = 0; i < replica->added.count; i++) {
        const replica_node *node = node_at(replica, slot_of(replica, replica->added.items[i]));
        if (!node->has_pose)
            return FAIL_FRAME(replica, "node %" PRIu64 " is added without a transform",
                              replica->added.items[i]);
    }
    for (size_t i = 0; i < replica->dropped.count; i++) {
        const replica_node *node = node_at(replica, replica->dropped.items[i]);
        if (node->first_child)
            return FAIL_FRAME(replica, "node %" PRIu64 " goes, but its child %" PRIu64 " stays",
                              node->id, node_at(replica, node->first_child)->id);
        if (!node->is_departing)
            replica_free_slot(replica, replica->dropped.items[i]);
    }
    TRY(replica_aim_detours(replica));
    TRY(replica_settle(replica));
    TRY(follow_visibility(replica, &replica->added));
    return follow_visibility(replica, &replica->changed);
}

// ---- JSON frames -------------------------------------------------------------------------------
// Keys that are not known are passed over.

#define MAX_COUNTER ((1ULL << 53) - 1)

static scened_status read_id(scened_replica *replica, const cJSON *value, scened_id *node) {
    return json_to_uint(value, JSON_ID_LIMIT - 1, node)
               ? SCENED_OK
               : FAIL_FRAME(replica, "%s is not an id", json_kind(value));
}

static scened_status read_flag(scened_replica *replica, const cJSON *frame, const char *key,
                               bool *flag) {
    const cJSON *value = json_get(frame, key);
    *flag = cJSON_IsTrue(value);
    return !value || cJSON_IsBool(value) ? SCENED_OK
                                         : FAIL_FRAME(replica, "%s is not a boolean", key);
}

static scened_status read_heading(scened_replica *replica, const cJSON *frame) {
    frame_heading heading = {.time = cJSON_GetNumberValue(json_get(frame, "time"))};
    if (!json_to_uint(json_get(frame, "seq"), MAX_COUNTER, &heading.seq) ||
        !json_to_uint(json_get(frame, "tick"), MAX_COUNTER, &heading.tick))
        return FAIL_FRAME(replica, "seq and tick must be whole numbers");
    TRY(read_flag(replica, frame, "reset", &heading.reset));
    TRY(read_flag(replica, frame, "paused", &heading.paused));
    TRY(read_flag(replica, frame, "more", &heading.more));
    return begin_frame(replica, &heading);
}

static scened_status read_added_entry(scened_replica *replica, const cJSON *entry) {
    scened_id node, parent = SCENED_NO_NODE;
    int64_t order = 0;
    TRY(read_id(replica, json_get(entry, "node"), &node));
    TRY(read_place(replica, entry, &parent, &order));
    return add_node(replica, node, parent, order, entry);
}

static scened_status read_changed_entry(scened_replica *replica, const cJSON *entry) {
    scened_id node;
    TRY(read_id(replica, json_get(entry, "node"), &node));
    return change_node(replica, node, entry);
}

static scened_status read_transform_entry(scened_replica *replica, const cJSON *entry) {
    double n[13];
    if (json_to_numbers(entry, n, 13) != 13)
        return FAIL_FRAME(replica, "a transform is not an id and 12 finite numbers");
    scened_id node;
    slot at;
    TRY(read_id(replica, entry->child, &node));
    TRY(find_named(replica, node, &at));
    affine pose = {{{n[1], n[2], n[3]}, {n[4], n[5], n[6]}, {n[7], n[8], n[9]}},
                   {n[10], n[11], n[12]}};
    return replica_set_pose(replica, at, &pose);
}

/// A list has entries for `read`, or else bare ids for `apply`.
typedef struct list_reader {
    const char *key;
    scened_status (*read)(scened_replica *replica, const cJSON *entry);
    scened_status (*apply)(scened_replica *replica, scened_id node);
} list_reader;

static scened_status read_list(scened_replica *replica, const cJSON *list,
                               const list_reader *reader) {
    if (list && !cJSON_IsArray(list))
        return FAIL_FRAME(replica, "%s is not a list", json_kind(list));
    const cJSON *entry;
    cJSON_ArrayForEach (entry, list) {
        scened_id node;
        if (reader->read) {
            TRY(reader->read(replica, entry));
        } else {
            TRY(read_id(replica, entry, &node));
            TRY(reader->apply(replica, node));
        }
    }
    return SCENED_OK;
}

static scened_status read_json_frame(scened_replica *replica, const cJSON *frame) {
    static const list_reader lists[] = {
        {"added", .read = read_added_entry},     {"changed", .read = read_changed_entry},
        {"removed", .apply = remove_node},       {"left", .apply = leave_node},
        {"world", .read = read_transform_entry}, {"local", .read = read_transform_entry},
        {"teleported", .apply = teleport_node},
    };
    const char *event = cJSON_GetStringValue(json_get(frame, "event"));
    if (!event && !json_get(frame, "ok"))
        return FAIL_FRAME(replica, "it is not an object with an event");
    if (!event || strcmp(event, "frame") != 0)
        return FAIL(&replica->error, SCENED_INVALID_ARGUMENT, "this is %s, not a frame",
                    event ? "another event" : "a reply");

    TRY(read_heading(replica, frame));
    if (json_get(frame, "world"))
        TRY(use_space(replica, false));
    if (json_get(frame, "local"))
        TRY(use_space(replica, true));
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        if (read_list(replica, json_get(frame, lists[i].key), &lists[i]) != SCENED_OK)
            return error_add_context(&replica->error, "%s", lists[i].key);

    const cJSON *camera = json_get(frame, "camera");
    scened_id node = SCENED_NO_NODE;
    if (camera && !cJSON_IsNull(camera))
        TRY(read_id(replica, camera, &node));
    return camera ? use_camera(replica, node) : SCENED_OK;
}

static scened_status decode_json(scened_replica *replica, const char *text, size_t size) {
    cJSON *frame;
    scened_status status = parse_json(replica, text, size, &frame);
    if (status == SCENED_OK)
        status = read_json_frame(replica, frame);
    cJSON_Delete(frame);
    return status;
}

// ---- Binary numbers ----------------------------------------------------------------------------

/// A read that fails gives zeros and sets `failed` for good, so a record is checked once, whole.
typedef struct byte_reader {
    const uint8_t *at, *end;
    bool failed;
} byte_reader;

static bool bytes_remain(const byte_reader *in) {
    return in->at < in->end;
}

static void bytes_fail(byte_reader *in) {
    in->at = in->end;
    in->failed = true;
}

/// Takes the next `size` bytes as a reader of their own.
static byte_reader bytes_take(byte_reader *in, uint64_t size) {
    if (size > (uint64_t)(in->end - in->at)) {
        bytes_fail(in);
        return *in;
    }
    in->at += size;
    return (byte_reader){.at = in->at - size, .end = in->at};
}

static void bytes_read(byte_reader *in, void *value, size_t size) {
    byte_reader part = bytes_take(in, size);
    if (part.failed)
        memset(value, 0, size);
    else
        memcpy(value, part.at, size);
}

static uint8_t bytes_u8(byte_reader *in) {
    uint8_t value;
    bytes_read(in, &value, sizeof value);
    return value;
}

static uint32_t bytes_u32(byte_reader *in) {
    uint32_t value;
    bytes_read(in, &value, sizeof value);
    return value;
}

static double bytes_f64(byte_reader *in) {
    double value;
    bytes_read(in, &value, sizeof value);
    return value;
}

static uint64_t bytes_varint(byte_reader *in) {
    uint64_t value = 0;
    for (int shift = 0; shift < 70; shift += 7) {
        uint64_t byte = bytes_u8(in), bits = byte & 0x7F;
        if (bits >> (shift < 53 ? 53 - shift : 0))
            break;
        value |= bits << shift;
        if (byte < 0x80)
            return value;
    }
    bytes_fail(in);
    return 0;
}

static int64_t to_signed(uint64_t value) {
    return value & 1 ? -(int64_t)(value >> 1) - 1 : (int64_t)(value >> 1);
}

static int64_t bytes_signed(byte_reader *in) {
    return to_signed(bytes_varint(in));
}

/// Reads bits, lowest first. It takes a byte only once it needs a bit of it, so whole bytes can
/// follow at any point.
typedef struct bit_reader {
    byte_reader *bytes;
    uint64_t waiting; ///< What is left of the last byte.
    unsigned count;   ///< Of those bits.
} bit_reader;

enum {
    MAX_CODE_BITS = 52, ///< After its one, so that its value is below 2^53.
};

static void bits_refill(bit_reader *in) {
    in->waiting |= (uint64_t)bytes_u8(in->bytes) << in->count;
    in->count += 8;
}

static uint64_t bits_read(bit_reader *in, unsigned count) {
    assert(count <= MAX_CODE_BITS + 1);
    while (in->count < count)
        bits_refill(in);
    uint64_t bits = in->waiting & ((1ULL << count) - 1);
    in->waiting >>= count;
    in->count -= count;
    return bits;
}

/// Reads an Exp-Golomb code.
static uint64_t bits_code(bit_reader *in, unsigned order) {
    while (!in->waiting && in->count <= MAX_CODE_BITS)
        bits_refill(in);
    unsigned zeros = in->waiting ? (unsigned)__builtin_ctzll(in->waiting) : in->count;
    unsigned size = zeros + order;
    if (size > MAX_CODE_BITS) {
        bytes_fail(in->bytes);
        *in = (bit_reader){.bytes = in->bytes};
        return 0;
    }
    bits_read(in, zeros + 1);
    return (1ULL << size) - (1ULL << order) + bits_read(in, size);
}

/// Passes over the rest of the last byte, and gives the reader of those that follow.
static byte_reader *bits_align(bit_reader *in) {
    *in = (bit_reader){.bytes = in->bytes};
    return in->bytes;
}

// ---- Binary transforms -------------------------------------------------------------------------

static void read_deltas(byte_reader *in, unsigned form, int64_t steps[3]) {
    if (form == POSITION_DELTA_8) {
        int8_t deltas[3];
        bytes_read(in, deltas, sizeof deltas);
        for (int i = 0; i < 3; i++)
            steps[i] += deltas[i];
    } else if (form == POSITION_DELTA_10) {
        uint32_t fields = bytes_u32(in);
        for (int i = 0; i < 3; i++)
            steps[i] += (int64_t)(fields >> 10 * i & 1023) - 512;
    } else {
        int16_t deltas[3];
        bytes_read(in, deltas, sizeof deltas);
        for (int i = 0; i < 3; i++)
            steps[i] += deltas[i];
    }
}

static scened_vec3 origin_at(const int64_t steps[3], double precision) {
    // Rounding to a step can take the largest double just over the edge.
    return (scened_vec3){clamp_finite((double)steps[0] * precision),
                         clamp_finite((double)steps[1] * precision),
                         clamp_finite((double)steps[2] * precision)};
}

static const char *read_position(byte_reader *in, unsigned form, double precision,
                                 quantized_pose *quantized, scened_vec3 *origin) {
    int64_t *steps = quantized->steps;
    if (form == POSITION_SAME)
        return NULL;
    if (form > POSITION_RAW)
        return "has an unknown form of position";
    if (form == POSITION_RAW) {
        bytes_read(in, origin, sizeof *origin);
        quantized->has_steps = false;
        return vec3_is_finite(*origin) ? NULL : "has a position that is not finite";
    }
    if (form == POSITION_STEPS) {
        for (int i = 0; i < 3; i++)
            steps[i] = bytes_signed(in);
        quantized->has_steps = true;
    } else if (quantized->has_steps) {
        read_deltas(in, form, steps);
    } else {
        return "adds to steps that were never sent";
    }
    *origin = origin_at(steps, precision);
    return NULL;
}

static const char *read_axes(byte_reader *in, basis *axes) {
    float n[3][3];
    bytes_read(in, n, sizeof n);
    *axes = (basis){vec3_from_floats(n[0]), vec3_from_floats(n[1]), vec3_from_floats(n[2])};
    return vec3_is_finite(axes->x) && vec3_is_finite(axes->y) && vec3_is_finite(axes->z)
               ? NULL
               : "has axes that are not finite";
}

static const char *read_scale(byte_reader *in, unsigned form, float scale[3]) {
    if (form == SCALE_SAME)
        return NULL;
    if (form == SCALE_EACH) {
        bytes_read(in, scale, 3 * sizeof *scale);
    } else {
        scale[0] = 1;
        if (form == SCALE_UNIFORM)
            bytes_read(in, scale, sizeof *scale);
        scale[2] = scale[1] = scale[0];
    }
    return vec3_is_finite(vec3_from_floats(scale)) ? NULL : "has a scale that is not finite";
}

static double component(uint32_t digit) {
    return ((double)digit - QUAT_ZERO_DIGIT) * (1 / (QUAT_ZERO_DIGIT * M_SQRT2));
}

static const char *compose(const quantized_pose *quantized, basis *axes) {
    uint32_t digits = quantized->digits, last = digits / QUAT_DIGITS / QUAT_DIGITS;
    double a = component(digits % QUAT_DIGITS), b = component(digits / QUAT_DIGITS % QUAT_DIGITS);
    double c = component(last);
    double rest = 1 - a * a - b * b - c * c, d = rest > 0 ? sqrt(rest) : 0;
    const scened_quat choices[4] = {{d, a, b, c}, {a, d, b, c}, {a, b, d, c}, {a, b, c, d}};
    *axes = basis_compose(choices[quantized->rotation_form - ROTATION_QUAT],
                          vec3_from_floats(quantized->scale));
    return last < QUAT_DIGITS ? NULL : "has a rotation that is out of range";
}

/// Updates `quantized` and `pose`. Gives NULL, or what is wrong with the transform.
static const char *decode_pose(byte_reader *in, double precision, bool is_first,
                               quantized_pose *quantized, affine *pose) {
    unsigned head = bytes_u8(in), position = head & 7;
    unsigned rotation = head >> ROTATION_FORM_SHIFT & 7, scale = head >> SCALE_FORM_SHIFT;
    bool has_quat = rotation >= ROTATION_QUAT, has_both = has_quat && scale != SCALE_SAME;
    bool has_axes = rotation == ROTATION_AXES && scale == SCALE_SAME;
    if (rotation != ROTATION_SAME && !has_quat && !has_axes)
        return "has an unknown form of rotation";
    if (is_first && (position == POSITION_SAME || !(has_both || has_axes)))
        return "is its first, but is not complete";

    const char *fault = read_position(in, position, precision, quantized, &pose->origin);
    if (fault || (rotation == ROTATION_SAME && scale == SCALE_SAME))
        return fault;
    if (has_axes) {
        quantized->rotation_form = ROTATION_AXES;
        return read_axes(in, &pose->axes);
    }
    if (has_quat)
        quantized->digits = bytes_u32(in);
    fault = read_scale(in, scale, quantized->scale);
    if (fault || (quantized->rotation_form == ROTATION_AXES && !has_both))
        return fault;
    if (has_quat)
        quantized->rotation_form = (uint8_t)rotation;
    return compose(quantized, &pose->axes);
}

// ---- Packed transforms -------------------------------------------------------------------------

/// False if a number is out of range.
static bool read_trend(bit_reader *in, trend *stated) {
    for (int i = 0; i < 3; i++) {
        int64_t speed = to_signed(bits_code(in, STATED_ORDER));
        if (!is_speed(speed))
            return false;
        stated->speed[i] = (int32_t)speed;
    }
    uint64_t level = bits_code(in, STATED_ORDER);
    stated->level = (uint8_t)level;
    return level <= MAX_LEVEL;
}

/// Corrects the trend's speeds by three misses. False if one is then out of range.
static bool read_misses(bit_reader *in, trend *guess) {
    uint32_t misses[3];
    for (int i = 0; i < 3; i++) {
        uint64_t miss = bits_code(in, trend_order(guess));
        int64_t speed = guess->speed[i] + to_signed(miss);
        if (!is_speed(speed))
            return false;
        guess->speed[i] = (int32_t)speed;
        misses[i] = (uint32_t)miss;
    }
    trend_learn(guess, misses);
    return true;
}

static const char *decode_predicted_pose(bit_reader *in, unsigned kind, double precision,
                                         quantized_pose *quantized, affine *pose) {
    if (!quantized->has_steps || quantized->rotation_form < ROTATION_QUAT)
        return "is predicted from steps and a quaternion that were never sent";
    pose_trends *trends = &quantized->trends;
    int32_t parts[3];
    split_rotation(quantized->digits, parts);
    if (kind != PACKED_PREDICTED) {
        unsigned left_out = (unsigned)bits_read(in, LEFT_OUT_BITS);
        change_left_out(parts, trends->rotation.speed, quantized->rotation_form - ROTATION_QUAT,
                        left_out);
        quantized->rotation_form = (uint8_t)(ROTATION_QUAT + left_out);
    }
    if (!read_misses(in, &trends->position) || !read_misses(in, &trends->rotation))
        return "has a speed that is out of range";

    quantized->digits = 0;
    for (int i = 2; i >= 0; i--) {
        int32_t part = parts[i] + trends->rotation.speed[i];
        if (abs(part) > QUAT_ZERO_DIGIT)
            return "has a rotation that is out of range";
        quantized->digits = quantized->digits * QUAT_DIGITS + (uint32_t)(part + QUAT_ZERO_DIGIT);
        quantized->steps[i] += trends->position.speed[i];
    }
    pose->origin = origin_at(quantized->steps, precision);
    const char *fault = NULL;
    if (kind == PACKED_SCALED) {
        unsigned form = (unsigned)bits_read(in, SCALE_FORM_BITS);
        fault = read_scale(bits_align(in), form, quantized->scale);
    }
    return fault ? fault : compose(quantized, &pose->axes);
}

/// Like decode_pose(), for what follows the kind of a packed record.
static const char *decode_packed_pose(bit_reader *in, unsigned kind, double precision,
                                      bool is_first, quantized_pose *quantized, affine *pose) {
    if (kind != PACKED_WHOLE)
        return decode_predicted_pose(in, kind, precision, quantized, pose);
    pose_trends *trends = &quantized->trends;
    *trends = (pose_trends){0};
    if (bits_read(in, 1) &&
        !(read_trend(in, &trends->position) && read_trend(in, &trends->rotation)))
        return "has a speed or a level that is out of range";
    return decode_pose(bits_align(in), precision, is_first, quantized, pose);
}

// ---- Binary frames -----------------------------------------------------------------------------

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
    TRY(parse_json(replica, text.at, (size_t)(text.end - text.at), fields));
    return cJSON_IsObject(*fields) ? SCENED_OK : FAIL_FRAME(replica, "fields are not an object");
}

static scened_status read_added_record(scened_replica *replica, byte_reader *in, scened_id node) {
    scened_id parent = bytes_varint(in);
    int64_t order = bytes_signed(in);
    cJSON *fields;
    scened_status status = read_fields(replica, in, &fields);
    if (status == SCENED_OK)
        status = add_node(replica, node, parent, order, fields);
    cJSON_Delete(fields);
    return status;
}

static scened_status read_changed_record(scened_replica *replica, byte_reader *in, scened_id node) {
    cJSON *fields;
    scened_status status = read_fields(replica, in, &fields);
    if (status == SCENED_OK)
        status = change_node(replica, node, fields);
    cJSON_Delete(fields);
    return status;
}

/// Reads the rest of a packed record of this `kind`, or with no `bits` that of a binary one.
static scened_status read_pose(scened_replica *replica, byte_reader *in, bit_reader *bits,
                               unsigned kind, scened_id node) {
    slot at;
    TRY(find_named(replica, node, &at));
    replica_node *moved = node_at(replica, at);
    affine pose = moved->pose;
    if (moved->has_pose && moved->quantized.rotation_form == ROTATION_SAME)
        return FAIL_FRAME(replica, "the encoding changes without a reset");
    double precision = replica->copy.precision;
    const char *fault =
        bits ? decode_packed_pose(bits, kind, precision, !moved->has_pose, &moved->quantized, &pose)
             : decode_pose(in, precision, !moved->has_pose, &moved->quantized, &pose);
    TRY(check_read(replica, in));
    if (fault)
        return FAIL_FRAME(replica, "the one for node %" PRIu64 " %s", node, fault);
    return replica_set_pose(replica, at, &pose);
}

static scened_status read_transform_record(scened_replica *replica, byte_reader *in,
                                           scened_id node) {
    return read_pose(replica, in, NULL, PACKED_WHOLE, node);
}

/// Every record has a one among its bits, so the zeros that fill the last byte are not one.
static scened_status read_packed_records(scened_replica *replica, byte_reader *in) {
    bit_reader bits = {.bytes = in};
    for (id_run run = ID_RUN_START; bytes_remain(in) || bits.waiting;) {
        int64_t gap = run.stride;
        unsigned kind = PACKED_PREDICTED;
        if (!bits_read(&bits, 1)) {
            gap += to_signed(bits_code(&bits, 0));
            kind = (unsigned)bits_read(&bits, PACKED_KIND_BITS);
        }
        id_run_advance(&run, gap);
        TRY(check_read(replica, in));
        TRY(read_pose(replica, in, &bits, kind, run.id));
    }
    return SCENED_OK;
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

static scened_status read_section(scened_replica *replica, unsigned tag, bool is_packed,
                                  byte_reader *in) {
    static const section_reader lists[] = {
        [SECTION_ADDED] = {"added", .read = read_added_record},
        [SECTION_CHANGED] = {"changed", .read = read_changed_record},
        [SECTION_REMOVED] = {"removed", .apply = remove_node},
        [SECTION_LEFT] = {"left", .apply = leave_node},
        [SECTION_TRANSFORMS] = {"transforms", .read = read_transform_record},
        [SECTION_TELEPORTED] = {"teleported", .apply = teleport_node},
    };
    if (tag == SECTION_PRECISION) {
        double precision = replica->copy.precision = bytes_f64(in);
        if (bytes_remain(in) || !(precision > 0 && isfinite(precision)))
            return FAIL_FRAME(replica, "the precision is not one positive number");
    } else if (tag == SECTION_CAMERA) {
        scened_id camera = bytes_varint(in);
        if (in->failed || bytes_remain(in))
            return FAIL_FRAME(replica, "the camera is not one id");
        return use_camera(replica, camera);
    } else if (tag < COUNT_OF(lists) && lists[tag].name) {
        scened_status status = tag == SECTION_TRANSFORMS && is_packed
                                   ? read_packed_records(replica, in)
                                   : read_records(replica, in, &lists[tag]);
        if (status != SCENED_OK)
            return error_add_context(&replica->error, "%s", lists[tag].name);
    }
    return SCENED_OK;
}

static scened_status decode_binary(scened_replica *replica, const uint8_t *bytes, size_t size) {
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
    TRY(begin_frame(replica, &heading));
    TRY(use_space(replica, flags & FRAME_LOCAL));

    for (unsigned previous = 0; bytes_remain(&in);) {
        unsigned tag = bytes_u8(&in);
        byte_reader section = bytes_take(&in, bytes_u32(&in));
        TRY(check_read(replica, &in));
        if (tag <= previous)
            return FAIL_FRAME(replica, "section %u is out of order", tag);
        TRY(read_section(replica, tag, flags & FRAME_PACKED, &section));
        previous = tag;
    }
    return replica->copy.precision > 0 ? SCENED_OK : FAIL_FRAME(replica, "no precision was sent");
}

// ---- Either ------------------------------------------------------------------------------------

scened_status replica_read_frame(scened_replica *replica, const void *frame, size_t size) {
    bool is_binary = size > 0 && *(const uint8_t *)frame == FRAME_MARKER;
    TRY(is_binary ? decode_binary(replica, frame, size) : decode_json(replica, frame, size));
    return end_frame(replica);
}
