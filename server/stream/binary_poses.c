// The transforms of a binary frame. The first view to need a node's pose brings the baseline up to
// date and leaves the delta there, for the channel's other views to copy.
#include "protocol/frame_format.h"
#include "server/stream/binary_frame.h"
#include "server/stream/quantise.h"
#include "server/stream/varint.h"

#include <math.h>

enum {
    BATCH = 64, ///< Enough to keep many loads in flight, and few enough to stay in the cache.
    RECORD_ROOM = VARINT_ROOM + 1 + 3 * VARINT_ROOM + 9 * sizeof(float),
    POSITION_BITS = 7,
    ROTATION_BITS = 7 << ROTATION_FORM_SHIFT,
    SCALE_BITS = 3 << SCALE_FORM_SHIFT,
    AXES_FORM = ROTATION_AXES << ROTATION_FORM_SHIFT,
};

typedef struct batch {
    wire_pose *poses[BATCH];
    // Those that are out of date, and their transforms.
    size_t stale_count;
    wire_pose *stale[BATCH];
    const world_transform *transforms[BATCH + QUANTISE_LANES];
    // For poses with no baseline to live in, and for local transforms.
    wire_pose spare_poses[BATCH];
    world_transform spare_transforms[BATCH];
} batch;

// ---- Updating a pose ---------------------------------------------------------------------------

/// Rounds a number below 2^51 by adding one so large that the fraction falls off the end.
static inline int64_t nearest_step(double steps) {
    const double shifted[2] = {steps + 0x1.8p52, 0x1.8p52};
    uint64_t bits[2];
    memcpy(bits, shifted, sizeof bits);
    return (int64_t)(bits[0] - bits[1]);
}

static inline bool all_fit(uint64_t x, uint64_t y, uint64_t z, unsigned bits) {
    uint64_t half = 1ULL << (bits - 1);
    return ((x + half) | (y + half) | (z + half)) >> bits == 0;
}

/// Writes the record for a change by these steps. Gives its size, or NO_DELTA if they are too many.
static inline uint8_t write_delta(uint8_t *delta, uint64_t x, uint64_t y, uint64_t z,
                                  uint8_t rotation_form, uint32_t rotation) {
    uint64_t position;
    uint8_t form, size;
    if (all_fit(x, y, z, 8)) {
        position = (x & 0xFF) | (y & 0xFF) << 8 | (z & 0xFF) << 16;
        form = position ? POSITION_DELTA_8 : POSITION_SAME;
        size = position ? 3 : 0;
    } else if (all_fit(x, y, z, 10)) {
        position = (x + 512) | (y + 512) << 10 | (z + 512) << 20;
        form = POSITION_DELTA_10;
        size = 4;
    } else if (all_fit(x, y, z, 16)) {
        position = (x & 0xFFFF) | (y & 0xFFFF) << 16 | (z & 0xFFFF) << 32;
        form = POSITION_DELTA_16;
        size = 6;
    } else {
        return NO_DELTA;
    }
    uint64_t start = form | rotation_form | position << 8;
    memcpy(delta, &start, sizeof start);
    memcpy(delta + 1 + size, &rotation, sizeof rotation);
    size = (uint8_t)(size + (rotation_form ? sizeof rotation : 0));
    return size ? size + 1 : 0;
}

static inline void update_pose(wire_pose *pose, const double origin[3], double steps_per_unit,
                               const quantised_axes *axes, size_t lane) {
    double x = origin[0] * steps_per_unit, y = origin[1] * steps_per_unit;
    double z = origin[2] * steps_per_unit;
    bool is_in_range = fabs(x) + fabs(y) + fabs(z) < (double)MAX_POSITION_STEPS;
    const int64_t steps[3] = {nearest_step(x), nearest_step(y), nearest_step(z)};
    uint8_t head = (uint8_t)(axes->forms[lane] | (is_in_range ? POSITION_STEPS : POSITION_RAW));
    uint32_t rotation = axes->rotation[lane], scale_change = 0;
    for (int i = 0; i < 3; i++) {
        scale_change |= pose->scale[i] ^ axes->scale[i][lane];
        pose->scale[i] = axes->scale[i][lane];
    }

    // Only the usual case gets a delta: steps and a quaternion both times, and the same scale.
    const uint8_t usual = POSITION_STEPS | ROTATION_QUAT << ROTATION_FORM_SHIFT;
    const uint8_t telling_bits = POSITION_BITS | ROTATION_QUAT << ROTATION_FORM_SHIFT;
    if ((((head ^ usual) | (pose->head ^ usual)) & telling_bits) | scale_change) {
        pose->delta_size = NO_DELTA;
    } else {
        bool has_turned = (head ^ pose->head) | (rotation ^ pose->rotation);
        pose->delta_size = write_delta(pose->delta, (uint64_t)(steps[0] - pose->steps[0]),
                                       (uint64_t)(steps[1] - pose->steps[1]),
                                       (uint64_t)(steps[2] - pose->steps[2]),
                                       has_turned ? head & ROTATION_BITS : 0, rotation);
    }
    for (int i = 0; i < 3; i++)
        pose->steps[i] = steps[i];
    pose->rotation = rotation;
    pose->head = head;
}

static void update_stale(batch *work, double steps_per_unit) {
    size_t count = work->stale_count;
    quantised_axes axes[BATCH / QUANTISE_LANES];
    for (size_t i = 0; i < QUANTISE_LANES; i++)
        work->transforms[count + i] = work->transforms[0];
    for (size_t i = 0; i < count; i += QUANTISE_LANES)
        quantise_axes(&work->transforms[i], &axes[i / QUANTISE_LANES]);
    for (size_t i = 0; i < count; i++)
        update_pose(work->stale[i], work->transforms[i]->origin, steps_per_unit,
                    &axes[i / QUANTISE_LANES], i % QUANTISE_LANES);
}

/// False if memory ran out.
static bool gather(batch *work, const scened_id *ids, size_t count, const draft *frame,
                   const node_storage *nodes, const pose_coding *coding) {
    baseline *shared = coding->shared;
    uint64_t version = coding->version;
    size_t stale = 0;
    for (size_t i = 0; i < count; i++) {
        wire_pose *pose = &work->spare_poses[i];
        if (!shared)
            *pose = (wire_pose){0};
        else if (!(pose = baseline_obtain(shared, ids[i])))
            return false;
        work->poses[i] = pose;
        work->stale[stale] = pose;
        if (pose->version != version)
            work->transforms[stale++] =
                draft_transform(frame, nodes, ids[i], &work->spare_transforms[i]);
    }
    for (size_t i = 0; i < stale; i++)
        work->stale[i]->version = version;
    work->stale_count = stale;
    return true;
}

// ---- Writing -----------------------------------------------------------------------------------

static char *put_whole(char *at, const wire_pose *pose, const world_transform *transform) {
    *at++ = (char)pose->head;
    if ((pose->head & POSITION_BITS) == POSITION_RAW)
        at = put_bytes(at, transform->origin, sizeof transform->origin);
    else
        for (int i = 0; i < 3; i++)
            at = put_signed(at, pose->steps[i]);
    if ((pose->head & ROTATION_BITS) == AXES_FORM) {
        for (int i = 0; i < 3; i++)
            at = put_bytes(at, transform->axes[i], 3 * sizeof(float));
        return at;
    }
    static const size_t scale_count[] = {[SCALE_UNIFORM] = 1, [SCALE_EACH] = 3};
    at = put_bytes(at, &pose->rotation, sizeof pose->rotation);
    memcpy(at, pose->scale, sizeof pose->scale);
    return at + scale_count[pose->head >> SCALE_FORM_SHIFT] * sizeof(float);
}

void binary_poses_write(buffer *out, const draft *frame, const node_storage *nodes,
                        const pose_coding *coding) {
    id_set *off_baseline = coding->off_baseline;
    if (!coding->shared)
        id_set_add_list(off_baseline, frame->placed.items, frame->placed.count);
    scened_id previous = 0;
    batch work;
    for (size_t first = 0; first < frame->placed.count; first += BATCH) {
        const scened_id *ids = frame->placed.items + first;
        size_t count = frame->placed.count - first < BATCH ? frame->placed.count - first : BATCH;
        char *at = buffer_reserve(out, count * RECORD_ROOM);
        if (!at || !gather(&work, ids, count, frame, nodes, coding)) {
            out->failed = true;
            return;
        }
        if (work.stale_count)
            update_stale(&work, 1 / coding->precision);
        bool may_be_off = coding->shared && off_baseline->count;
        for (size_t i = 0; i < count; i++) {
            const wire_pose *pose = work.poses[i];
            size_t size = pose->delta_size;
            if ((may_be_off && id_set_remove(off_baseline, ids[i])) || size == NO_DELTA) {
                world_transform room;
                at = put_id(at, ids[i], &previous);
                at = put_whole(at, pose, draft_transform(frame, nodes, ids[i], &room));
            } else if (size) {
                at = put_id(at, ids[i], &previous);
                memcpy(at, pose->delta, DELTA_ROOM);
                at += size;
            }
        }
        buffer_commit(out, at);
    }
}
