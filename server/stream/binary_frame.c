// Drafts in the binary form that docs/formats.md describes.
//
// Most of a frame is poses: transforms quantised to whole steps, a packed rotation and a scale. A
// channel's baseline keeps each node's last pose. The first view to need a node's new pose brings
// the baseline up to date and leaves the delta there, for the channel's other views to copy. A view
// that may have missed the pose before has the node in `off_baseline`, and sends it whole.
//
// A packed frame differs only in its deltas, which are bits that say how far each pose is from a
// prediction. The baseline keeps the trends that predict it, and a whole record states them, so
// that its reader can follow the shared deltas from then on.
#include "protocol/prediction.h"
#include "protocol/support/cpu.h"
#include "server/stream/frame.h"

#include <xxhash.h>

/// The largest cosine between two axes that still counts as a right angle.
#define MAX_SHEAR 2e-4F

enum {
    VARINT_ROOM = 10,
    TRANSFORM_ROOM = 1 + 3 * VARINT_ROOM + 9 * sizeof(float),
    /// For an id, the trends and a transform, and the word that put_bits() stores beyond them.
    RECORD_ROOM = 2 * VARINT_ROOM + 8 * 6 + TRANSFORM_ROOM + sizeof(uint64_t),
    POSITION_BITS = 7,
    ROTATION_BITS = 7 << ROTATION_FORM_SHIFT,
    SCALE_BITS = 3 << SCALE_FORM_SHIFT,
    AXES_FORM = ROTATION_AXES << ROTATION_FORM_SHIFT,
};

// ---- Numbers -----------------------------------------------------------------------------------

// Each put_ function writes at `at` and gives the end.

static inline char *put_bytes(char *at, const void *bytes, size_t size) {
    memcpy(at, bytes, size);
    return at + size;
}

static inline char *put_varint(char *at, uint64_t value) {
    for (; value >= 0x80; value >>= 7)
        *at++ = (char)(value | 0x80);
    *at++ = (char)value;
    return at;
}

/// A signed number as a varint takes it.
static inline uint64_t zigzag(int64_t value) {
    return (uint64_t)value << 1 ^ (value < 0 ? UINT64_MAX : 0);
}

/// An id goes as its distance from the one before.
static inline uint64_t id_step(scened_id id, scened_id *previous) {
    int64_t distance = (int64_t)(id - *previous);
    *previous = id;
    return zigzag(distance);
}

/// Writes bits, lowest first, and may overwrite the 8 bytes from `at`.
typedef struct bit_writer {
    char *at;
    uint64_t waiting; ///< The bits that `*at` has so far.
    unsigned count;   ///< Of those.
} bit_writer;

enum {
    MOST_BITS = 56, ///< In one write.
};

static ALWAYS_INLINE void put_bits(bit_writer *out, uint64_t bits, unsigned count) {
    assert(count <= MOST_BITS && bits >> count == 0);
    out->waiting |= bits << out->count;
    out->count += count;
    memcpy(out->at, &out->waiting, sizeof out->waiting);
    out->at += out->count / 8;
    out->waiting >>= out->count & ~7U;
    out->count %= 8;
}

/// Fills the last byte with zeros, and gives the end.
static ALWAYS_INLINE char *end_bits(const bit_writer *out) {
    return out->at + (out->count > 0);
}

/// An Exp-Golomb code: a zero for each bit beyond its order that it needs, a one, and those bits.
typedef struct code {
    unsigned zeros, tail_size;
    uint64_t tail; ///< From the one on.
} code;

static ALWAYS_INLINE code code_of(uint64_t value, unsigned order) {
    value += 1ULL << order;
    unsigned size = 63 - (unsigned)__builtin_clzll(value);
    return (code){size - order, size + 1, (value ^ 1ULL << size) << 1 | 1};
}

static ALWAYS_INLINE void put_code(bit_writer *out, uint64_t value, unsigned order) {
    code own = code_of(value, order);
    put_bits(out, 0, own.zeros);
    put_bits(out, own.tail, own.tail_size);
}

// ---- Quantising --------------------------------------------------------------------------------

// These loops have no branches, so that the compiler can run them on several transforms at once.

/// Each array has a place for each transform. What its `head` does not call for is void.
typedef struct quantised {
    int64_t steps[3][DRAFT_ROWS];
    uint32_t head[DRAFT_ROWS]; ///< That of a record which gives the transform whole.
    uint32_t rotation[DRAFT_ROWS];
    float lengths[3][DRAFT_ROWS];
    uint32_t scale[3][DRAFT_ROWS]; ///< The bits of floats.
} quantised;

typedef struct vector {
    float x, y, z;
} vector;

static ALWAYS_INLINE float dot(vector a, vector b) {
    return a.x * b.x + a.y * b.y + a.z * b.z;
}

static ALWAYS_INLINE uint32_t bits_of(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

/// Like `?:`, which the compiler would turn into a branch.
static ALWAYS_INLINE float pick_float(int condition, float yes, float no) {
    uint32_t mask = -(uint32_t)condition, bits = (bits_of(yes) & mask) | (bits_of(no) & ~mask);
    memcpy(&yes, &bits, sizeof yes);
    return yes;
}

/// Rounds by adding a number so large that the fraction falls off the end. Unlike a cast, that is
/// defined for any value.
static ALWAYS_INLINE int64_t nearest_integer(double value) {
    const double shifted = value + 0x1.8p52;
    uint64_t bits;
    memcpy(&bits, &shifted, sizeof bits);
    return (int64_t)(bits - 0x4338000000000000);
}

/// Drops the last eight bits, where rounding noise would make a steady scale seem to change.
static ALWAYS_INLINE uint32_t rounded_scale(float scale) {
    return (bits_of(scale) + 0x80) & ~0xFFU;
}

/// Whether the product of three such lengths still fits a float.
static ALWAYS_INLINE int is_ordinary_length(float length) {
    return (fabsf(length) > 1e-12F) & (fabsf(length) < 1e12F);
}

static ALWAYS_INLINE int is_right_angle(vector a, vector b) {
    return fabsf(dot(a, b)) < MAX_SHEAR;
}

/// Rounds as nearest_integer() does.
static ALWAYS_INLINE uint32_t nearest_digit(float value) {
    return bits_of(value + (0x1p23F + QUAT_ZERO_DIGIT)) - bits_of(0x1p23F);
}

/// Finds the quaternion from its largest component, and gives that one's index.
static ALWAYS_INLINE uint32_t pack_rotation(vector x, vector y, vector z, uint32_t *packed) {
    // Each is four times the product of the two components that it is named after.
    float xx = 1 + x.x - y.y - z.z, yy = 1 - x.x + y.y - z.z;
    float zz = 1 - x.x - y.y + z.z, ww = 1 + x.x + y.y + z.z;
    float xy = x.y + y.x, xz = z.x + x.z, yz = y.z + z.y;
    float wx = y.z - z.y, wy = z.x - x.z, wz = x.y - y.x;

    int y_leads = yy > xx, w_leads = ww > zz;
    float early = pick_float(y_leads, yy, xx), late = pick_float(w_leads, ww, zz);
    int is_late = late > early;
    float factor = (float)(QUAT_ZERO_DIGIT * M_SQRT1_2) / sqrtf(pick_float(is_late, late, early));
    float first = pick_float(is_late, pick_float(w_leads, wx, xz), xy);
    float second = pick_float(is_late, pick_float(w_leads, wy, yz), pick_float(y_leads, yz, xz));
    float third = pick_float(is_late, wz, pick_float(y_leads, wy, wx));
    *packed = nearest_digit(first * factor) + QUAT_DIGITS * nearest_digit(second * factor) +
              QUAT_DIGITS * QUAT_DIGITS * nearest_digit(third * factor);
    return (uint32_t)(2 * is_late + ((is_late & w_leads) | (~is_late & y_leads)));
}

static ALWAYS_INLINE vector axis_at(const columns *in, int axis, size_t i) {
    return (vector){in->axes[axis][0][i], in->axes[axis][1][i], in->axes[axis][2][i]};
}

/// Leaves the axes at unit length, with any mirror moved into the length of x.
static ALWAYS_INLINE void normalise(columns *restrict numbers, size_t i, quantised *restrict out) {
    vector x = axis_at(numbers, 0, i), y = axis_at(numbers, 1, i), z = axis_at(numbers, 2, i);
    vector normal = {y.y * z.z - y.z * z.y, y.z * z.x - y.x * z.z, y.x * z.y - y.y * z.x};
    const float lengths[3] = {copysignf(sqrtf(dot(x, x)), dot(x, normal)), sqrtf(dot(y, y)),
                              sqrtf(dot(z, z))};
    for (int axis = 0; axis < 3; axis++) {
        out->lengths[axis][i] = lengths[axis];
        for (int k = 0; k < 3; k++)
            numbers->axes[axis][k][i] *= 1 / lengths[axis];
    }
}

static ALWAYS_INLINE void quantise_axes(const columns *restrict in, size_t i,
                                        quantised *restrict out) {
    vector x = axis_at(in, 0, i), y = axis_at(in, 1, i), z = axis_at(in, 2, i);
    int is_rotation = is_right_angle(x, y) & is_right_angle(x, z) & is_right_angle(y, z);
    for (int k = 0; k < 3; k++) {
        is_rotation &= is_ordinary_length(out->lengths[k][i]);
        out->scale[k][i] = rounded_scale(out->lengths[k][i]);
    }
    uint32_t largest = pack_rotation(x, y, z, &out->rotation[i]), scale = out->scale[0][i];
    uint32_t is_uniform = ((scale ^ out->scale[1][i]) | (scale ^ out->scale[2][i])) == 0;
    uint32_t scale_form = SCALE_EACH - is_uniform - (is_uniform & (scale == bits_of(1)));
    uint32_t forms = (ROTATION_QUAT + largest) << ROTATION_FORM_SHIFT | scale_form
                                                                            << SCALE_FORM_SHIFT;
    out->head[i] = AXES_FORM + (uint32_t)is_rotation * (forms - AXES_FORM);
}

static ALWAYS_INLINE void quantise_origin(const columns *restrict in, size_t i,
                                          double steps_per_unit, quantised *restrict out) {
    double x = in->origin[0][i] * steps_per_unit, y = in->origin[1][i] * steps_per_unit;
    double z = in->origin[2][i] * steps_per_unit;
    out->steps[0][i] = nearest_integer(x);
    out->steps[1][i] = nearest_integer(y);
    out->steps[2][i] = nearest_integer(z);
    bool is_in_range = fabs(x) + fabs(y) + fabs(z) < (double)MAX_POSITION_STEPS;
    out->head[i] |= is_in_range ? POSITION_STEPS : POSITION_RAW;
}

/// The same transform always gives the same bits, whichever row it is in.
ALSO_FOR_AVX2 static void quantise(columns *restrict numbers, size_t rows, double steps_per_unit,
                                   quantised *restrict result) {
    // Short loops let the processor overlap the roots and divisions of several rounds.
    for (size_t i = 0; i < rows; i++)
        normalise(numbers, i, result);
    for (size_t i = 0; i < rows; i++)
        quantise_axes(numbers, i, result);
    for (size_t i = 0; i < rows; i++)
        quantise_origin(numbers, i, steps_per_unit, result);
}

/// Fills the void parts of a transform that goes unrounded, so that one can tell when it changes.
NOINLINE static void fingerprint(quantised *result, size_t i, const draft *frame,
                                 const node_storage *nodes, scened_id id) {
    world_transform room;
    const world_transform *transform = draft_transform(frame, nodes, slot_of(nodes, id), &room);
    if ((result->head[i] & POSITION_BITS) == POSITION_RAW)
        for (int k = 0; k < 3; k++)
            memcpy(&result->steps[k][i], &transform->origin[k], sizeof(double));
    if ((result->head[i] & ROTATION_BITS) != AXES_FORM)
        return;
    float axes[3][3];
    for (int k = 0; k < 3; k++)
        memcpy(axes[k], transform->axes[k], sizeof axes[k]);
    XXH128_hash_t hash = XXH3_128bits(axes, sizeof axes);
    result->rotation[i] = (uint32_t)hash.low64;
    result->scale[0][i] = (uint32_t)(hash.low64 >> 32);
    result->scale[1][i] = (uint32_t)hash.high64;
    result->scale[2][i] = (uint32_t)(hash.high64 >> 32);
}

// ---- The baseline ------------------------------------------------------------------------------

enum {
    BASELINE_PAGE = 64, ///< A page's `use` has a bit for each of its poses.
    DELTA_ROOM = 2 * MOST_BITS / 8,
    NO_DELTA = 0xFF,
};

/// A transform as a decoder holds it. It fills one cache line.
typedef struct wire_pose {
    int64_t steps[3];
    uint32_t rotation;
    uint32_t scale[3];
    uint64_t version;          ///< Of the scene, when this was worked out.
    uint8_t head;              ///< That of a record which gives it whole. 0 if there is no pose.
    uint8_t delta_size;        ///< In bytes, or bits if packed. 0 if nothing changed, or NO_DELTA.
    uint8_t delta[DELTA_ROOM]; ///< The record that leads here from the pose before.
} wire_pose;

typedef struct packed_pose {
    wire_pose pose;
    pose_trends trends; ///< As they are after `pose.delta`.
} packed_pose;

static size_t pose_size(const baseline *poses) {
    return poses->is_packed ? sizeof(packed_pose) : sizeof(wire_pose);
}

/// Finds the nodes' poses, which are all zero at first, and starts to bring them into the cache.
/// False if memory ran out.
static bool baseline_obtain(baseline *poses, const scened_id *ids, size_t count,
                            wire_pose **found) {
    const size_t size = pose_size(poses);
    for (size_t i = 0; i < count;) {
        uint64_t number = ids[i] / BASELINE_PAGE, use = 0;
        page *own = pages_obtain(&poses->row, number, BASELINE_PAGE * size);
        if (!own)
            return false;
        for (char *first = own->data; i < count && ids[i] / BASELINE_PAGE == number; i++) {
            use |= 1ULL << ids[i] % BASELINE_PAGE;
            found[i] = (wire_pose *)(first + ids[i] % BASELINE_PAGE * size);
            __builtin_prefetch(found[i]);
            prefetch_after(found[i], size - 1);
        }
        own->use |= use;
    }
    return true;
}

void baseline_forget(baseline *poses, const id_set *gone) {
    ID_EACH (id, gone, NULL) {
        page *found = pages_find(&poses->row, id / BASELINE_PAGE);
        if (found) {
            size_t size = pose_size(poses);
            memset((char *)found->data + id % BASELINE_PAGE * size, 0, size);
            found->use &= ~(1ULL << id % BASELINE_PAGE);
        }
    }
    pages_trim(&poses->row);
}

bool baseline_has_only_live_nodes(const baseline *poses, const node_storage *nodes) {
    for (size_t i = 0; i < poses->row.count; i++) {
        const page *each = &poses->row.items[i];
        for (uint64_t left = each->use; left; left &= left - 1)
            if (!slot_of(nodes, each->number * BASELINE_PAGE + (unsigned)__builtin_ctzll(left)))
                return false;
    }
    return true;
}

/// Whether a pose with this head has steps and a quaternion, as deltas need.
static ALWAYS_INLINE bool is_rounded(uint32_t head) {
    const uint32_t quaternion = ROTATION_QUAT << ROTATION_FORM_SHIFT;
    return (head & (POSITION_BITS | quaternion)) == (POSITION_STEPS | quaternion);
}

static ALWAYS_INLINE bool has_same_scale(const wire_pose *pose, const quantised *fresh, size_t i) {
    return pose->scale[0] == fresh->scale[0][i] && pose->scale[1] == fresh->scale[1][i] &&
           pose->scale[2] == fresh->scale[2][i];
}

static ALWAYS_INLINE bool has_same_rotation(const wire_pose *pose, const quantised *fresh,
                                            size_t i) {
    return pose->rotation == fresh->rotation[i] && pose->head == fresh->head[i];
}

static ALWAYS_INLINE bool is_same_pose(const wire_pose *pose, const quantised *fresh, size_t i) {
    return pose->steps[0] == fresh->steps[0][i] && pose->steps[1] == fresh->steps[1][i] &&
           pose->steps[2] == fresh->steps[2][i] && has_same_rotation(pose, fresh, i) &&
           has_same_scale(pose, fresh, i);
}

/// Stores the new pose, and gives the steps by which it has moved.
static ALWAYS_INLINE void replace_pose(wire_pose *restrict pose, const quantised *restrict fresh,
                                       size_t i, uint64_t moves[3]) {
    pose->rotation = fresh->rotation[i];
    pose->head = (uint8_t)fresh->head[i];
    for (int k = 0; k < 3; k++) {
        moves[k] = (uint64_t)fresh->steps[k][i] - (uint64_t)pose->steps[k];
        pose->steps[k] = fresh->steps[k][i];
        pose->scale[k] = fresh->scale[k][i];
    }
}

// ---- Deltas in bytes ---------------------------------------------------------------------------

/// Whether each of the three fits so many bits, with its sign.
static ALWAYS_INLINE bool all_fit(uint64_t x, uint64_t y, uint64_t z, unsigned bits) {
    uint64_t half = 1ULL << (bits - 1);
    return ((x + half) | (y + half) | (z + half)) >> bits == 0;
}

/// Writes a delta: its head, `size` bytes of position, and the rotation if the head has one.
static ALWAYS_INLINE void put_delta(wire_pose *pose, uint32_t head, uint64_t position,
                                    unsigned size) {
    uint64_t start = head | position << 8;
    memcpy(pose->delta, &start, sizeof start);
    memcpy(pose->delta + 1 + size, &pose->rotation, sizeof pose->rotation);
    pose->delta_size =
        (uint8_t)(size + (head != 0) + (head & ROTATION_BITS ? sizeof pose->rotation : 0));
}

/// Writes the delta for a move by these steps, in the shortest form that holds them.
static ALWAYS_INLINE void write_delta(wire_pose *pose, uint64_t x, uint64_t y, uint64_t z,
                                      uint32_t rotation_form) {
    if (all_fit(x, y, z, 8)) {
        if (x | y | z)
            put_delta(pose, POSITION_DELTA_8 | rotation_form,
                      (x & 0xFF) | (y & 0xFF) << 8 | (z & 0xFF) << 16, 3);
        else
            put_delta(pose, POSITION_SAME | rotation_form, 0, 0);
    } else if (all_fit(x, y, z, 10)) {
        put_delta(pose, POSITION_DELTA_10 | rotation_form,
                  (x + 512) | (y + 512) << 10 | (z + 512) << 20, 4);
    } else if (all_fit(x, y, z, 16)) {
        put_delta(pose, POSITION_DELTA_16 | rotation_form,
                  (x & 0xFFFF) | (y & 0xFFFF) << 16 | (z & 0xFFFF) << 32, 6);
    } else {
        pose->delta_size = NO_DELTA;
    }
}

static ALWAYS_INLINE void update_pose(wire_pose *restrict pose, const quantised *restrict fresh,
                                      size_t i) {
    uint64_t moves[3];
    if (UNLIKELY(!is_rounded(pose->head) || !is_rounded(fresh->head[i]) ||
                 !has_same_scale(pose, fresh, i))) {
        pose->delta_size = is_same_pose(pose, fresh, i) ? 0 : NO_DELTA;
        replace_pose(pose, fresh, i, moves);
        return;
    }
    uint32_t rotation_form =
        has_same_rotation(pose, fresh, i) ? ROTATION_SAME : fresh->head[i] & ROTATION_BITS;
    replace_pose(pose, fresh, i, moves);
    write_delta(pose, moves[0], moves[1], moves[2], rotation_form);
}

// ---- Deltas in bits ----------------------------------------------------------------------------

static ALWAYS_INLINE unsigned left_out_of(uint32_t head) {
    return head >> ROTATION_FORM_SHIFT & 3;
}

/// Bits that are gathered in a register. They are void once `size` has reached 64.
typedef struct bit_word {
    uint64_t bits;
    unsigned size;
} bit_word;

/// Adds by how much the trend missed these changes, and moves it on.
static ALWAYS_INLINE void add_misses(bit_word *out, trend *guess, const int32_t changes[3]) {
    const unsigned order = trend_order(guess);
    uint32_t misses[3];
    for (int k = 0; k < 3; k++) {
        misses[k] = (uint32_t)zigzag(changes[k] - guess->speed[k]);
        code own = code_of(misses[k], order);
        out->bits |= own.tail << (out->size + own.zeros) % 64;
        out->size += own.zeros + own.tail_size;
        guess->speed[k] = changes[k];
    }
    trend_learn(guess, misses);
}

/// The delta is a record from its kind to its misses. A pose that is the same leaves the trends as
/// they are, because its readers hear nothing of it.
static ALWAYS_INLINE void update_packed_pose(packed_pose *restrict own,
                                             const quantised *restrict fresh, size_t i) {
    wire_pose *pose = &own->pose;
    if (is_same_pose(pose, fresh, i)) {
        pose->delta_size = 0;
        return;
    }
    const bool are_rounded = is_rounded(pose->head) && is_rounded(fresh->head[i]);
    const bool is_scaled = !has_same_scale(pose, fresh, i);
    const unsigned from = left_out_of(pose->head), to = left_out_of(fresh->head[i]);
    int32_t before[3], after[3];
    uint64_t moves[3];
    split_rotation(pose->rotation, before);
    split_rotation(fresh->rotation[i], after);
    replace_pose(pose, fresh, i, moves);
    pose->delta_size = NO_DELTA;
    if (UNLIKELY(!are_rounded || !all_fit(moves[0], moves[1], moves[2], SPEED_BITS))) {
        own->trends = (pose_trends){0};
        return;
    }

    bit_word first = {PACKED_PREDICTED, PACKED_KIND_BITS}, second = {0};
    if (UNLIKELY(is_scaled || from != to)) {
        first.bits = (is_scaled ? PACKED_SCALED : PACKED_TURNED) | to << PACKED_KIND_BITS;
        first.size += LEFT_OUT_BITS;
        change_left_out(before, own->trends.rotation.speed, from, to);
    }
    add_misses(&first, &own->trends.position,
               (int32_t[]){(int32_t)moves[0], (int32_t)moves[1], (int32_t)moves[2]});
    add_misses(&second, &own->trends.rotation,
               (int32_t[]){after[0] - before[0], after[1] - before[1], after[2] - before[2]});
    if (first.size < 64 && second.size < 64 && first.size + second.size <= 8 * DELTA_ROOM) {
        uint64_t low = first.bits | second.bits << first.size;
        uint64_t high = second.bits >> (64 - first.size);
        memcpy(pose->delta, &low, sizeof low);
        memcpy(pose->delta + sizeof low, &high, DELTA_ROOM - sizeof low);
        pose->delta_size = (uint8_t)(first.size + second.size);
    }
}

// ---- Groups of poses ---------------------------------------------------------------------------

/// The poses that are encoded together.
typedef struct pose_group {
    const scened_id *ids;
    size_t count;
    wire_pose *poses[DRAFT_ROWS];        ///< For a packed frame, each begins a packed_pose.
    packed_pose spare_poses[DRAFT_ROWS]; ///< For those with no baseline to live in.
} pose_group;

/// Brings the poses of a group up to date, unless another view already has.
ALSO_FOR_AVX2 static void update_poses(const pose_group *work, const draft *frame,
                                       const node_storage *nodes, const pose_coding *coding) {
    wire_pose *stale[DRAFT_ROWS];
    scened_id stale_ids[DRAFT_ROWS];
    size_t count = 0;
    const uint64_t version = coding->version;
    for (size_t i = 0, total = work->count; i < total; i++) {
        wire_pose *pose = work->poses[i];
        assert(pose->version <= version);
        if (pose->version == version)
            continue;
        pose->version = version;
        stale[count] = pose;
        stale_ids[count++] = work->ids[i];
    }
    if (count == 0)
        return;
    columns numbers;
    quantised fresh;
    size_t rows = draft_columns(frame, nodes, stale_ids, count, &numbers);
    assert(rows >= count);
    quantise(&numbers, rows, 1 / coding->precision, &fresh);
    const bool is_packed = coding->is_packed;
    for (size_t i = 0; i < count; i++) {
        if (UNLIKELY(!is_rounded(fresh.head[i])))
            fingerprint(&fresh, i, frame, nodes, stale_ids[i]);
        if (is_packed)
            update_packed_pose((packed_pose *)stale[i], &fresh, i);
        else
            update_pose(stale[i], &fresh, i);
    }
}

/// Finds the poses of the nodes from `first` on, and asks for their memory. False if it ran out.
static bool begin_group(pose_group *work, const id_array *posed, size_t first, baseline *shared) {
    if (first >= posed->count)
        return true;
    const scened_id *ids = work->ids = posed->items + first;
    size_t count = work->count =
        posed->count - first < DRAFT_ROWS ? posed->count - first : DRAFT_ROWS;
    if (shared)
        return baseline_obtain(shared, ids, count, work->poses);
    for (size_t i = 0; i < count; i++) {
        work->spare_poses[i] = (packed_pose){0};
        work->poses[i] = &work->spare_poses[i].pose;
    }
    return true;
}

// ---- The section of transforms -----------------------------------------------------------------

static char *put_scale(char *at, const wire_pose *pose) {
    static const size_t scale_count[] = {[SCALE_UNIFORM] = 1, [SCALE_EACH] = 3};
    memcpy(at, pose->scale, sizeof pose->scale);
    return at + scale_count[pose->head >> SCALE_FORM_SHIFT] * sizeof(float);
}

NOINLINE static char *put_whole(char *at, const wire_pose *pose, const draft *frame,
                                const node_storage *nodes, scened_id id) {
    assert(pose->head);
    world_transform room;
    const world_transform *transform = draft_transform(frame, nodes, slot_of(nodes, id), &room);
    *at++ = (char)pose->head;
    if ((pose->head & POSITION_BITS) == POSITION_RAW)
        at = put_bytes(at, transform->origin, sizeof transform->origin);
    else
        for (int i = 0; i < 3; i++)
            at = put_varint(at, zigzag(pose->steps[i]));
    if ((pose->head & ROTATION_BITS) == AXES_FORM) {
        for (int i = 0; i < 3; i++)
            at = put_bytes(at, transform->axes[i], 3 * sizeof(float));
        return at;
    }
    return put_scale(put_bytes(at, &pose->rotation, sizeof pose->rotation), pose);
}

static char *put_records(char *at, const pose_group *work, const draft *frame,
                         const node_storage *nodes, id_set *off_baseline, scened_id *last_id) {
    scened_id previous = *last_id;
    for (size_t i = 0, count = work->count; i < count; i++) {
        const wire_pose *pose = work->poses[i];
        scened_id id = work->ids[i];
        size_t size = pose->delta_size;
        if (UNLIKELY((off_baseline && id_set_remove(off_baseline, id)) || size == NO_DELTA)) {
            at = put_whole(put_varint(at, id_step(id, &previous)), pose, frame, nodes, id);
        } else if (size) {
            at = put_varint(at, id_step(id, &previous));
            memcpy(at, pose->delta, DELTA_ROOM);
            at += size;
        }
    }
    *last_id = previous;
    return at;
}

/// The usual record, which is predicted and has the next id of the run, starts with a single bit.
static ALWAYS_INLINE void put_packed_head(bit_writer *out, id_run *run, scened_id id,
                                          unsigned kind) {
    int64_t gap = (int64_t)(id - run->id);
    bool is_usual = gap == run->stride && kind == PACKED_PREDICTED;
    put_bits(out, is_usual, 1);
    if (!is_usual) {
        put_code(out, zigzag(gap - run->stride), 0);
        put_bits(out, kind, PACKED_KIND_BITS);
    }
    id_run_advance(run, gap);
}

NOINLINE static bit_writer put_trends(bit_writer out, const pose_trends *trends) {
    bool is_moving = memcmp(trends, &(pose_trends){0}, sizeof *trends) != 0;
    put_bits(&out, is_moving, 1);
    const trend *both[] = {&trends->position, &trends->rotation};
    for (size_t i = 0; is_moving && i < COUNT_OF(both); i++) {
        for (int k = 0; k < 3; k++)
            put_code(&out, zigzag(both[i]->speed[k]), STATED_ORDER);
        put_code(&out, both[i]->level, STATED_ORDER);
    }
    return out;
}

/// Copies a delta but for its kind. Both words lie within it, so they overlap.
static ALWAYS_INLINE void put_delta_bits(bit_writer *out, const wire_pose *pose) {
    uint64_t word;
    unsigned end = pose->delta_size < MOST_BITS ? pose->delta_size : MOST_BITS;
    memcpy(&word, pose->delta, sizeof word);
    put_bits(out, (word & ((1ULL << end) - 1)) >> PACKED_KIND_BITS, end - PACKED_KIND_BITS);
    if (UNLIKELY(pose->delta_size > MOST_BITS)) {
        memcpy(&word, pose->delta + DELTA_ROOM - sizeof word, sizeof word);
        put_bits(out, word >> (64 - MOST_BITS), pose->delta_size - MOST_BITS);
    }
}

ALSO_FOR_AVX2 static bit_writer put_packed_records(bit_writer out, const pose_group *work,
                                                   const draft *frame, const node_storage *nodes,
                                                   id_set *off_baseline, id_run *ids) {
    id_run run = *ids;
    for (size_t i = 0, count = work->count; i < count; i++) {
        const wire_pose *pose = work->poses[i];
        scened_id id = work->ids[i];
        size_t size = pose->delta_size;
        if (UNLIKELY((off_baseline && id_set_remove(off_baseline, id)) || size == NO_DELTA)) {
            put_packed_head(&out, &run, id, PACKED_WHOLE);
            out = put_trends(out, &((const packed_pose *)pose)->trends);
            out = (bit_writer){.at = put_whole(end_bits(&out), pose, frame, nodes, id)};
        } else if (size) {
            unsigned kind = pose->delta[0] & ((1U << PACKED_KIND_BITS) - 1);
            put_packed_head(&out, &run, id, kind);
            put_delta_bits(&out, pose);
            if (UNLIKELY(kind == PACKED_SCALED)) {
                put_bits(&out, pose->head >> SCALE_FORM_SHIFT, SCALE_FORM_BITS);
                out = (bit_writer){.at = put_scale(end_bits(&out), pose)};
            }
        }
    }
    *ids = run;
    return out;
}

static void write_poses(buffer *out, const draft *frame, const node_storage *nodes,
                        const pose_coding *coding) {
    id_set *off_baseline = coding->off_baseline;
    if (!coding->shared)
        id_set_add_list(off_baseline, frame->posed.items, frame->posed.count);
    assert(!coding->shared || coding->shared->is_packed == coding->is_packed);
    id_run ids = ID_RUN_START;
    bit_writer end = {0}; // Its last byte is not yet part of `out`.
    // One group is written while the poses of the next are on their way from memory.
    pose_group both[2];
    bool has_memory = begin_group(&both[0], &frame->posed, 0, coding->shared);
    for (size_t i = 0; has_memory && i * DRAFT_ROWS < frame->posed.count; i++) {
        pose_group *work = &both[i % 2];
        has_memory =
            begin_group(&both[1 - i % 2], &frame->posed, (i + 1) * DRAFT_ROWS, coding->shared);
        end.at = buffer_reserve(out, work->count * RECORD_ROOM);
        if (!end.at)
            return;
        update_poses(work, frame, nodes, coding);
        id_set *off = coding->shared && off_baseline->count ? off_baseline : NULL;
        if (coding->is_packed)
            end = put_packed_records(end, work, frame, nodes, off, &ids);
        else
            end.at = put_records(end.at, work, frame, nodes, off, &ids.id);
        buffer_commit(out, end.at);
    }
    if (end.count)
        buffer_append_char(out, (char)end.waiting);
    out->failed |= !has_memory;
}

// ---- The message -------------------------------------------------------------------------------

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
        write_varint(out, id_step(entry->id, &previous));
        if (tag == SECTION_ADDED) {
            write_varint(out, node_parent_id(nodes, entry->node));
            write_varint(out, zigzag(node_order(nodes, entry->node)));
        }
        write_varint(out, entry->size);
        if (entry->size)
            buffer_append(out, frame->text.data + entry->start, entry->size);
    }
    close_block(out, start);
}

static void write_ids(buffer *out, frame_section tag, const id_array *list) {
    if (list->count == 0)
        return;
    size_t start = open_block(out, (uint8_t)tag);
    scened_id previous = 0;
    for (size_t i = 0; i < list->count; i++)
        write_varint(out, id_step(list->items[i], &previous));
    close_block(out, start);
}

void binary_frame_write(buffer *out, const draft *frame, const node_storage *nodes,
                        const pose_coding *coding) {
    size_t message = open_block(out, FRAME_MARKER);
    buffer_append_char(
        out, (char)((frame->reset ? FRAME_RESET : 0) | (frame->paused ? FRAME_PAUSED : 0) |
                    (frame->more ? FRAME_MORE : 0) | (frame->is_local ? FRAME_LOCAL : 0) |
                    (coding->is_packed ? FRAME_PACKED : 0)));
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
    if (frame->posed.count) {
        size_t start = open_block(out, SECTION_TRANSFORMS);
        write_poses(out, frame, nodes, coding);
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
