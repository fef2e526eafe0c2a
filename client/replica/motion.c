// Interpolation: a clock that trails the server's, and waypoints for the nodes that are moving.
// A node at rest costs nothing here.
#include "client/replica/copy.h"

// ---- Blending ----------------------------------------------------------------------------------
// This is in doubles, though a frame's rotations are coarser: in local space, a parent's rotation
// moves children that may be far away, and the TypeScript replica must show the same poses.

static scened_vec3 without_part_along(scened_vec3 v, scened_vec3 direction) {
    if (!vec3_normalize(&direction))
        return v;
    return vec3_reject(v, direction);
}

static void split(const basis *axes, scened_quat *rotation, basis *stretch) {
    // Squared up first, so that a sheared node that only turns has the same stretch at both ends.
    basis square = {.x = axes->x, .y = without_part_along(axes->y, axes->x)};
    square.z = without_part_along(without_part_along(axes->z, square.x), square.y);
    scened_vec3 lengths;
    basis_decompose(&square, rotation, &lengths);
    basis back = basis_from_quat(quat_inverse(*rotation));
    *stretch = basis_multiply(&back, axes);
}

static int handedness(const basis *axes) {
    double determinant = basis_determinant(axes);
    return (determinant > 0) - (determinant < 0);
}

static pose_blend pose_blend_between(const affine *from, const affine *to) {
    pose_blend blend = {.rotation = {QUAT_IDENTITY, QUAT_IDENTITY},
                        .stretch = {from->axes, to->axes},
                        .origin = {from->origin, to->origin}};
    // A node that flips, or grows from nothing, has no turn to follow. Splitting would invent one.
    if (handedness(&from->axes) == handedness(&to->axes)) {
        split(&from->axes, &blend.rotation[0], &blend.stretch[0]);
        split(&to->axes, &blend.rotation[1], &blend.stretch[1]);
    }
    return blend;
}

static scened_vec3 mix(scened_vec3 a, scened_vec3 b, double fraction) {
    return vec3_add(vec3_scale(a, 1 - fraction), vec3_scale(b, fraction));
}

static affine pose_blend_at(const pose_blend *blend, double fraction) {
    assert(fraction >= 0 && fraction <= 1);
    const basis *a = &blend->stretch[0], *b = &blend->stretch[1];
    affine turn = {basis_from_quat(quat_slerp(blend->rotation[0], blend->rotation[1], fraction)),
                   mix(blend->origin[0], blend->origin[1], fraction)};
    affine stretch = {
        .axes = {mix(a->x, b->x, fraction), mix(a->y, b->y, fraction), mix(a->z, b->z, fraction)}};
    return affine_multiply(&turn, &stretch);
}

// ---- The clock ---------------------------------------------------------------------------------

/// The share of its drift that the clock makes up in a second. Jitter in when frames arrive then
/// changes the speed of motion by a percent or two, which nobody sees.
static const double drift_rate = 1;

static void move_playhead(scened_replica *replica, double latest_time) {
    replica_motion *motion = &replica->copy.motion;
    double wanted = fmin(motion->server_time - replica->options.delay, latest_time);
    motion->playhead = fmax(motion->playhead, wanted);
}

void replica_hear_time(scened_replica *replica, const frame_heading *heading) {
    replica_motion *motion = &replica->copy.motion;
    scened_replica_state *state = &replica->copy.state;
    double time = heading->time, delay = replica->options.delay;
    if (heading->reset || delay == 0) {
        state->shown_time = motion->playhead = motion->server_time = motion->whole_time = time;
        motion->span = delay;
        return;
    }
    if (time == state->time)
        return;

    // An idle scene sends nothing. So after a long silence the moves are recent, and are taken to
    // have lasted as long as the ones before it.
    if (state->is_whole)
        motion->whole_time = state->time;
    double gap = time - motion->whole_time;
    if (gap <= 2 * delay)
        motion->span = fmin(gap, delay);

    // Never being more than `delay` out also bounds the waypoints that a node can gather.
    motion->drift = time - motion->server_time;
    if (fabs(motion->drift) > delay) {
        motion->server_time = time;
        motion->drift = 0;
    }
    move_playhead(replica, time);
}

// ---- Tracks ------------------------------------------------------------------------------------

static waypoint *waypoint_at(const replica_motion *motion, uint32_t link) {
    assert(link > 0 && link <= motion->waypoints.count);
    return &motion->waypoints.items[link - 1];
}

static void pass_waypoints(replica_motion *motion, track *way, double time) {
    while (way->first && waypoint_at(motion, way->first)->end <= time) {
        uint32_t link = way->first;
        waypoint *passed = waypoint_at(motion, link);
        way->from = passed->pose;
        way->first = passed->next;
        way->has_blend = false;
        way->has_passed = true;
        passed->next = motion->free_waypoint;
        motion->free_waypoint = link;
    }
}

static bool append_waypoint(replica_motion *motion, track *way, const waypoint *added) {
    uint32_t link = motion->free_waypoint;
    if (link) {
        motion->free_waypoint = waypoint_at(motion, link)->next;
        *waypoint_at(motion, link) = *added;
    } else if (motion->waypoints.count < UINT32_MAX && ARRAY_PUSH(motion->waypoints, *added)) {
        link = (uint32_t)motion->waypoints.count;
    } else {
        return false;
    }
    *(way->first ? &waypoint_at(motion, way->last)->next : &way->first) = link;
    way->last = link;
    return true;
}

static bool extend_track(scened_replica *replica, slot at, const affine *pose) {
    replica_motion *motion = &replica->copy.motion;
    replica_node *node = node_at(replica, at);
    if (!node->track) {
        if (!ARRAY_PUSH(motion->tracks,
                        (track){.node = at, .from = node->pose, .shown = node->pose}))
            return false;
        node->track = (uint32_t)motion->tracks.count;
    }
    track *way = &motion->tracks.items[node->track - 1];
    pass_waypoints(motion, way, motion->playhead);

    double time = replica->copy.state.time;
    // A move that is heard of late starts from what is on the screen, and does not jump ahead.
    double start = fmax(time - motion->span, motion->playhead);
    if (way->first) {
        waypoint *last = waypoint_at(motion, way->last);
        if (last->end == time) {
            last->pose = *pose;
            way->has_blend = false;
            return true;
        }
        start = fmax(start, last->end);
    }
    return append_waypoint(motion, way, &(waypoint){.start = start, .end = time, .pose = *pose});
}

scened_status replica_set_pose(scened_replica *replica, slot at, const affine *pose) {
    replica_node *node = node_at(replica, at);
    // In local space, a node that is stale already has a new parent: see change_place().
    bool is_delayed =
        replica->options.delay > 0 && node->has_pose && !has_mark(replica, node, MARK_STALE_WORLD);
    if (is_delayed && !extend_track(replica, at, pose))
        return FAIL_MEMORY(&replica->error);
    node->pose = *pose;
    node->has_pose = true;
    return is_delayed ? SCENED_OK : replica_note_moved(replica, at);
}

void replica_make_jump(scened_replica *replica, slot at) {
    const replica_motion *motion = &replica->copy.motion;
    uint32_t link = node_at(replica, at)->track;
    if (!link)
        return;
    waypoint *last = waypoint_at(motion, motion->tracks.items[link - 1].last);
    if (last->end == replica->copy.state.time)
        last->start = last->end;
}

void replica_drop_track(scened_replica *replica, slot at) {
    replica_motion *motion = &replica->copy.motion;
    replica_node *node = node_at(replica, at);
    if (!node->track)
        return;
    track *way = &motion->tracks.items[node->track - 1];
    assert(way->node == at);
    pass_waypoints(motion, way, INFINITY);
    *way = motion->tracks.items[--motion->tracks.count];
    node_at(replica, way->node)->track = node->track;
    node->track = 0;
}

/// Tells whether `shown` was written.
static bool follow_track(replica_motion *motion, track *way) {
    bool has_passed = way->has_passed;
    way->has_passed = false;
    const waypoint *next = waypoint_at(motion, way->first);
    if (motion->playhead <= next->start) {
        way->shown = way->from;
        return has_passed;
    }
    if (!way->has_blend)
        way->blend = pose_blend_between(&way->from, &next->pose);
    way->has_blend = true;
    double fraction = (motion->playhead - next->start) / (next->end - next->start);
    way->shown = pose_blend_at(&way->blend, fraction);
    return true;
}

scened_status replica_play(scened_replica *replica, double seconds) {
    replica_motion *motion = &replica->copy.motion;
    double correction = motion->drift * fmin(1, seconds * drift_rate);
    motion->drift -= correction;
    motion->server_time += seconds + correction;
    move_playhead(replica, replica->copy.state.time);
    replica->copy.state.shown_time = motion->playhead;

    // From the back, because dropping a track moves the last one into its place.
    for (size_t i = motion->tracks.count; i-- > 0;) {
        track *way = &motion->tracks.items[i];
        slot at = way->node;
        pass_waypoints(motion, way, motion->playhead);
        if (!way->first)
            replica_drop_track(replica, at);
        else if (!follow_track(motion, way))
            continue;
        TRY(replica_note_moved(replica, at));
    }
    return SCENED_OK;
}
