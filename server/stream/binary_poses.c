// The transforms of a binary frame. The first view to need a node's pose brings the baseline up to
// date and leaves the delta there, for the channel's other views to copy.
#include "protocol/frame_format.h"
#include "protocol/support/cpu.h"
#include "server/stream/binary_frame.h"
#include "server/stream/quantise.h"
#include "server/stream/varint.h"

enum {
    BATCH = DRAFT_BATCH,
    RECORD_ROOM = VARINT_ROOM + 1 + 3 * VARINT_ROOM + 9 * sizeof(float),
    POSITION_BITS = 7,
    ROTATION_BITS = 7 << ROTATION_FORM_SHIFT,
    SCALE_BITS = 3 << SCALE_FORM_SHIFT,
    AXES_FORM = ROTATION_AXES << ROTATION_FORM_SHIFT,
};

_Static_assert(BATCH == (int)QUANTISE_BATCH, "a batch is quantised in one call");

typedef struct batch {
    const scened_id *ids;
    size_t count;
    wire_pose *poses[BATCH];
    // Those that are out of date, and their transforms.
    size_t stale_count;
    wire_pose *stale[BATCH];
    const world_transform *transforms[BATCH];
    // For poses with no baseline to live in, and for local transforms.
    wire_pose spare_poses[BATCH];
    world_transform spare_transforms[BATCH];
} batch;

// ---- Updating a pose ---------------------------------------------------------------------------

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

static ALWAYS_INLINE void update_pose(wire_pose *restrict pose, const quantised *restrict fresh,
                                      size_t index) {
    const int64_t steps[3] = {fresh->steps[0][index], fresh->steps[1][index],
                              fresh->steps[2][index]};
    uint8_t head = (uint8_t)fresh->head[index];
    uint32_t rotation = fresh->rotation[index], scale_change = 0;
    for (int i = 0; i < 3; i++)
        scale_change |= pose->scale[i] ^ fresh->scale[i][index];

    // Only the usual case gets a delta: steps and a quaternion both times, and the same scale.
    const uint8_t usual = POSITION_STEPS | ROTATION_QUAT << ROTATION_FORM_SHIFT;
    const uint8_t telling_bits = POSITION_BITS | ROTATION_QUAT << ROTATION_FORM_SHIFT;
    if ((((head ^ usual) | (pose->head ^ usual)) & telling_bits) | scale_change) {
        pose->delta_size = NO_DELTA;
        for (int i = 0; i < 3; i++)
            pose->scale[i] = fresh->scale[i][index];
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

ALSO_FOR_AVX2 static void update_stale(batch *work, const pose_coding *coding) {
    size_t count = work->stale_count;
    uint64_t version = coding->version;
    quantised fresh;
    quantise(work->transforms, count, 1 / coding->precision, &fresh);
    for (size_t i = 0; i < count; i++) {
        update_pose(work->stale[i], &fresh, i);
        work->stale[i]->version = version;
    }
}

/// Finds the poses of the nodes from `first` on, and asks for their memory. False if it ran out.
static bool begin_batch(batch *work, const id_array *placed, size_t first, baseline *shared) {
    if (first >= placed->count)
        return true;
    const scened_id *ids = work->ids = placed->items + first;
    size_t count = work->count = placed->count - first < BATCH ? placed->count - first : BATCH;
    if (shared)
        return baseline_obtain(shared, ids, count, work->poses);
    for (size_t i = 0; i < count; i++) {
        work->spare_poses[i] = (wire_pose){0};
        work->poses[i] = &work->spare_poses[i];
    }
    return true;
}

static void find_stale(batch *work, const draft *frame, const node_storage *nodes,
                       uint64_t version) {
    scened_id stale_ids[BATCH];
    size_t stale = 0;
    for (size_t i = 0, count = work->count; i < count; i++) {
        wire_pose *pose = work->stale[stale] = work->poses[i];
        stale_ids[stale] = work->ids[i];
        stale += pose->version != version;
    }
    work->stale_count = stale;
    if (stale)
        draft_transforms(frame, nodes, stale_ids, stale, work->transforms, work->spare_transforms);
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

static char *put_records(char *at, batch *work, const draft *frame, const node_storage *nodes,
                         id_set *off_baseline, scened_id *last_id) {
    scened_id previous = *last_id;
    for (size_t i = 0, count = work->count; i < count; i++) {
        const wire_pose *pose = work->poses[i];
        scened_id id = work->ids[i];
        size_t size = pose->delta_size;
        if ((off_baseline && id_set_remove(off_baseline, id)) || size == NO_DELTA) {
            draft_transforms(frame, nodes, &work->ids[i], 1, work->transforms,
                             work->spare_transforms);
            at = put_whole(put_id(at, id, &previous), pose, work->transforms[0]);
        } else if (size) {
            at = put_id(at, id, &previous);
            memcpy(at, pose->delta, DELTA_ROOM);
            at += size;
        }
    }
    *last_id = previous;
    return at;
}

void binary_poses_write(buffer *out, const draft *frame, const node_storage *nodes,
                        const pose_coding *coding) {
    id_set *off_baseline = coding->off_baseline;
    if (!coding->shared)
        id_set_add_list(off_baseline, frame->placed.items, frame->placed.count);
    scened_id previous = 0;
    // One batch is written while the poses of the next are on their way from memory.
    batch both[2];
    bool has_memory = begin_batch(&both[0], &frame->placed, 0, coding->shared);
    for (size_t i = 0; has_memory && i * BATCH < frame->placed.count; i++) {
        batch *work = &both[i % 2];
        has_memory = begin_batch(&both[1 - i % 2], &frame->placed, (i + 1) * BATCH, coding->shared);
        char *at = buffer_reserve(out, work->count * RECORD_ROOM);
        if (!at)
            return;
        find_stale(work, frame, nodes, coding->version);
        if (work->stale_count)
            update_stale(work, coding);
        bool may_be_off = coding->shared && off_baseline->count;
        buffer_commit(
            out, put_records(at, work, frame, nodes, may_be_off ? off_baseline : NULL, &previous));
    }
    out->failed |= !has_memory;
}
