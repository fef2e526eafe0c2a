// Interpolation: a clock that trails the server's, and waypoints for the nodes that are moving.
// A node at rest costs nothing here.
//
// All that is drawn belongs to one moment. Nothing is known of a node before the frame that adds or
// reveals it, so it is not shown until the clock reaches that frame.
#include "client/replica/copy.h"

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
    motion->is_loading = heading->reset || (motion->is_loading && !state->is_whole);
    if (motion->is_loading || delay == 0) {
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

static track *track_at(const replica_motion *motion, uint32_t link) {
    assert(link > 0 && link <= motion->tracks.count);
    return &motion->tracks.items[link - 1];
}

static waypoint *last_waypoint(const replica_motion *motion, uint32_t track_link) {
    return waypoint_at(motion, track_at(motion, track_link)->last);
}

/// Adds a move, or gives a new goal to the one that has the same end.
static bool add_move(replica_motion *motion, track *way, waypoint move) {
    if (way->first) {
        waypoint *last = waypoint_at(motion, way->last);
        if (last->end == move.end) {
            last->pose = move.pose;
            way->has_blend = false;
            return true;
        }
        move.start = fmax(move.start, last->end);
    }
    return append_waypoint(motion, way, &move);
}

/// A move that is heard of late starts from what is on the screen, and does not jump ahead.
static double move_start(const scened_replica *replica) {
    const replica_motion *motion = &replica->copy.motion;
    return fmax(replica->copy.state.time - motion->span, motion->playhead);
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
    track *way = track_at(motion, node->track);
    pass_waypoints(motion, way, motion->playhead);
    waypoint move = {.start = move_start(replica), .end = replica->copy.state.time, .pose = *pose};
    if (node->detour)
        move.start = fmax(move.start, last_waypoint(motion, node->detour)->end);
    return add_move(motion, way, move);
}

scened_status replica_set_pose(scened_replica *replica, slot at, const affine *pose) {
    replica_node *node = node_at(replica, at);
    // In local space, a node that is stale already has a new parent: see replica_leave_parent().
    bool is_delayed = replica->options.delay > 0 && !replica->copy.motion.is_loading &&
                      node->has_pose && !has_mark(replica, node, MARK_STALE_WORLD);
    if (is_delayed && !extend_track(replica, at, pose))
        return FAIL_MEMORY(&replica->error);
    node->pose = *pose;
    node->has_pose = true;
    return is_delayed ? SCENED_OK : replica_note_moved(replica, at);
}

void replica_make_jump(scened_replica *replica, slot at) {
    const uint32_t links[] = {node_at(replica, at)->track, node_at(replica, at)->detour};
    for (size_t i = 0; i < COUNT_OF(links); i++) {
        waypoint *last = links[i] ? last_waypoint(&replica->copy.motion, links[i]) : NULL;
        if (last && last->end == replica->copy.state.time)
            last->start = last->end;
    }
}

static uint32_t *link_to(const scened_replica *replica, const track *way) {
    replica_node *node = node_at(replica, way->node);
    return way->is_detour ? &node->detour : &node->track;
}

/// `link` is a node's `track` or its `detour`. The last track moves into the gap.
static void drop_track(scened_replica *replica, uint32_t *link) {
    if (!*link)
        return;
    replica_motion *motion = &replica->copy.motion;
    track *way = track_at(motion, *link);
    assert(link_to(replica, way) == link);
    pass_waypoints(motion, way, INFINITY);
    *way = motion->tracks.items[--motion->tracks.count];
    *link_to(replica, way) = *link;
    *link = 0;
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

// ---- Detours -----------------------------------------------------------------------------------
// In local space a node gets its new parent at once, but is still shown at moments when it had the
// old one, which may since have gone or become its child. So up to the moment of the change it
// follows a track in world space, which needs neither.

enum {
    /// A node with more ancestors jumps, so that a frame's cost stays in proportion to its size.
    MAX_DETOUR_DEPTH = 256,
};

/// Looks ahead to `time`, and passes nothing.
static affine pose_at(const replica_motion *motion, uint32_t track_link, double time) {
    const track *way = track_at(motion, track_link);
    const affine *from = &way->from;
    for (uint32_t link = way->first; link;) {
        const waypoint *next = waypoint_at(motion, link);
        if (time < next->end) {
            if (time <= next->start)
                break;
            pose_blend blend = pose_blend_between(from, &next->pose);
            return pose_blend_at(&blend, (time - next->start) / (next->end - next->start));
        }
        from = &next->pose;
        link = next->next;
    }
    return *from;
}

static affine world_at(const scened_replica *replica, slot at, double time) {
    const replica_motion *motion = &replica->copy.motion;
    affine world = {.axes = BASIS_IDENTITY};
    for (; at; at = node_at(replica, at)->parent) {
        const replica_node *node = node_at(replica, at);
        if (node->detour && time <= last_waypoint(motion, node->detour)->end) {
            affine above = pose_at(motion, node->detour, time);
            return affine_multiply(&above, &world);
        }
        affine local = node->track ? pose_at(motion, node->track, time) : node->pose;
        world = affine_multiply(&local, &world);
    }
    return world;
}

static bool list_stops(replica_motion *motion, uint32_t track_link) {
    for (uint32_t link = track_link ? track_at(motion, track_link)->first : 0; link;) {
        const waypoint *move = waypoint_at(motion, link);
        bool is_jump = move->start == move->end;
        if (!ARRAY_PUSH(motion->stops, ((stop){move->start, is_jump})) ||
            !ARRAY_PUSH(motion->stops, ((stop){move->end, is_jump})))
            return false;
        link = move->next;
    }
    return true;
}

/// By time, and then jumps first.
static int compare_stops(const void *left, const void *right) {
    const stop *a = left, *b = right;
    return a->time == b->time ? b->is_jump - a->is_jump : (a->time > b->time ? 1 : -1);
}

/// Finds the way that a node goes in the world after the playhead, which may have no moves. False
/// if memory ran out.
static bool trace_in_world(scened_replica *replica, slot at, track *way) {
    replica_motion *motion = &replica->copy.motion;
    double end = replica->copy.state.time, before = motion->playhead;
    motion->stops.count = 0;
    for (slot above = at; above; above = node_at(replica, above)->parent) {
        const replica_node *node = node_at(replica, above);
        if (!list_stops(motion, node->detour))
            return false;
        if (node->detour && last_waypoint(motion, node->detour)->end == end)
            break;
        if (!list_stops(motion, node->track))
            return false;
    }
    if (motion->stops.count > 1)
        qsort(motion->stops.items, motion->stops.count, sizeof(stop), compare_stops);

    affine pose = world_at(replica, at, before);
    *way =
        (track){.node = at, .has_passed = true, .from = pose, .shown = *shown_world(replica, at)};
    for (size_t i = 0; i < motion->stops.count; i++) {
        stop next = motion->stops.items[i];
        if (next.time <= before)
            continue;
        pose = world_at(replica, at, next.time);
        double start = next.is_jump ? next.time : before;
        if (!add_move(motion, way, (waypoint){.start = start, .end = next.time, .pose = pose}))
            return false;
        before = next.time;
    }
    return true;
}

static const affine *goal_of(const replica_motion *motion, const track *way) {
    return way->first ? &waypoint_at(motion, way->last)->pose : &way->from;
}

/// Its last move is that of this frame, and is aimed when the frame's poses are in.
static bool trace_detour(scened_replica *replica, slot at, track *way) {
    replica_motion *motion = &replica->copy.motion;
    if (!trace_in_world(replica, at, way))
        return false;
    way->is_detour = true;
    waypoint last = {.start = move_start(replica),
                     .end = replica->copy.state.time,
                     .pose = *goal_of(motion, way)};
    return add_move(motion, way, last);
}

scened_status replica_leave_parent(scened_replica *replica, slot at) {
    replica_motion *motion = &replica->copy.motion;
    const scened_replica_state *state = &replica->copy.state;
    replica_node *node = node_at(replica, at);
    bool is_behind = state->shown_time < state->time && node->depth <= MAX_DETOUR_DEPTH;
    track way;
    if (is_behind && !trace_detour(replica, at, &way))
        return FAIL_MEMORY(&replica->error);
    drop_track(replica, &node->detour);
    // Poses under the old parent mean nothing under the new one.
    drop_track(replica, &node->track);
    if (is_behind) {
        if (!ARRAY_PUSH(motion->tracks, way))
            return FAIL_MEMORY(&replica->error);
        node->detour = (uint32_t)motion->tracks.count;
        motion->has_open_detours = true;
    }
    return replica_note_moved(replica, at);
}

/// Ends a detour now, where the latest poses put its node. Fails if that is too deep, or under a
/// predicted node: those are shown in the present, so what they pick up is theirs at once.
static bool aim_detour(scened_replica *replica, track *way) {
    waypoint *last = waypoint_at(&replica->copy.motion, way->last);
    if (last->start == last->end)
        last->start = replica->copy.state.time;
    last->end = replica->copy.state.time;
    way->has_blend = false;

    const replica_node *node = node_at(replica, way->node);
    last->pose = node->pose;
    for (int depth = 1; node->parent; depth++) {
        node = node_at(replica, node->parent);
        if (depth > MAX_DETOUR_DEPTH || replica_is_displaced(replica, node->id))
            return false;
        last->pose = affine_multiply(&node->pose, &last->pose);
    }
    return true;
}

scened_status replica_aim_detours(scened_replica *replica) {
    replica_motion *motion = &replica->copy.motion;
    if (!motion->has_open_detours)
        return SCENED_OK;
    motion->has_open_detours = false;
    for (size_t i = motion->tracks.count; i-- > 0;) {
        track *way = &motion->tracks.items[i];
        slot at = way->node;
        if (!way->is_detour || waypoint_at(motion, way->last)->end <= motion->whole_time)
            continue;
        if (aim_detour(replica, way)) {
            motion->has_open_detours = true;
        } else {
            drop_track(replica, &node_at(replica, at)->detour);
            TRY(replica_note_moved(replica, at));
        }
    }
    return SCENED_OK;
}

// ---- Visibility --------------------------------------------------------------------------------

static scened_status set_shown(scened_replica *replica, slot at, bool is_shown) {
    replica_node *node = node_at(replica, at);
    if (node->is_shown == is_shown)
        return SCENED_OK;
    node->is_shown = is_shown;
    if (node->is_departing)
        return SCENED_OK;
    replica->copy.has_draw_order = false;
    return replica_note_changed(replica, at);
}

/// The last list moves into the gap.
static void drop_flips(scened_replica *replica, replica_node *node) {
    if (!node->flips)
        return;
    replica_motion *motion = &replica->copy.motion;
    flip_list *flips = &motion->flips.items[node->flips - 1];
    *flips = motion->flips.items[--motion->flips.count];
    node_at(replica, flips->node)->flips = node->flips;
    node->flips = 0;
}

scened_status replica_follow_visibility(scened_replica *replica, slot at) {
    replica_motion *motion = &replica->copy.motion;
    replica_node *node = node_at(replica, at);
    double time = replica->copy.state.time;
    if (replica->copy.state.shown_time == time) {
        drop_flips(replica, node);
        return set_shown(replica, at, node->is_visible);
    }
    uint32_t count = node->flips ? motion->flips.items[node->flips - 1].count : 0;
    bool will_be_shown = node->is_shown != (count % 2 == 1);
    if (will_be_shown == node->is_visible)
        return SCENED_OK;
    if (!node->flips) {
        if (!ARRAY_PUSH(motion->flips, (flip_list){.node = at}))
            return FAIL_MEMORY(&replica->error);
        node->flips = (uint32_t)motion->flips.count;
    }
    flip_list *flips = &motion->flips.items[node->flips - 1];
    if (count == MAX_FLIPS || (count && flips->times[count - 1] == time))
        flips->count--;
    else
        flips->times[flips->count++] = time;
    if (!flips->count)
        drop_flips(replica, node);
    return SCENED_OK;
}

static scened_status play_flips(scened_replica *replica) {
    replica_motion *motion = &replica->copy.motion;
    for (size_t i = motion->flips.count; i-- > 0;) {
        flip_list *flips = &motion->flips.items[i];
        replica_node *node = node_at(replica, flips->node);
        uint32_t due = 0;
        while (due < flips->count && flips->times[due] <= motion->playhead)
            due++;
        TRY(set_shown(replica, flips->node, node->is_shown != (due % 2 == 1)));
        flips->count -= due;
        memmove(flips->times, flips->times + due, flips->count * sizeof *flips->times);
        if (!flips->count)
            drop_flips(replica, node);
    }
    return SCENED_OK;
}

// ---- Departures --------------------------------------------------------------------------------
// A node that has gone from the tree is still shown until the clock gets there, or it would miss a
// part of its life.

enum {
    /// Any more are no longer shown from the frame that takes them.
    MAX_DEPARTING = 10000,
};

static void forget_motion(scened_replica *replica, replica_node *node) {
    drop_track(replica, &node->track);
    drop_track(replica, &node->detour);
    drop_flips(replica, node);
}

/// The last departure moves into the gap.
static void end_departure(scened_replica *replica, size_t index) {
    replica_motion *motion = &replica->copy.motion;
    slot at = motion->departures.items[index].node;
    motion->departures.items[index] = motion->departures.items[--motion->departures.count];
    forget_motion(replica, node_at(replica, at));
    id_map_remove(&replica->copy.slots, node_at(replica, at)->id | SCENED_DEPARTING);
    replica_free_slot(replica, at);
}

/// What is under a predicted node is shown in the present, so it goes at once.
static bool can_depart(const scened_replica *replica, const replica_node *node) {
    const replica_copy *copy = &replica->copy;
    bool is_behind = copy->state.shown_time < copy->state.time && node->has_pose;
    if (!is_behind || copy->motion.departures.count == MAX_DEPARTING)
        return false;
    for (int depth = 0; depth <= MAX_DETOUR_DEPTH && !replica_is_displaced(replica, node->id);
         depth++) {
        if (!node->parent)
            return node->id == SCENED_ROOT || node->is_departing;
        node = node_at(replica, node->parent);
    }
    return false;
}

/// Without a parent, a node's own pose is its pose in the world. False if memory ran out.
static bool move_to_world_space(scened_replica *replica, slot at) {
    replica_motion *motion = &replica->copy.motion;
    replica_node *node = node_at(replica, at);
    track way;
    if (!trace_in_world(replica, at, &way))
        return false;
    drop_track(replica, &node->track);
    drop_track(replica, &node->detour);
    node->pose = *goal_of(motion, &way);
    if (!way.first) {
        replica->copy.worlds.items[at] = node->pose;
        return true;
    }
    if (!ARRAY_PUSH(motion->tracks, way))
        return false;
    node->track = (uint32_t)motion->tracks.count;
    return true;
}

scened_status replica_depart(scened_replica *replica, slot at) {
    replica_copy *copy = &replica->copy;
    replica_motion *motion = &copy->motion;
    replica_node *node = node_at(replica, at);
    if (!can_depart(replica, node)) {
        forget_motion(replica, node);
        return SCENED_OK;
    }
    if (copy->space == SPACE_LOCAL && !move_to_world_space(replica, at))
        return FAIL_MEMORY(&replica->error);
    slot earlier = slot_of(replica, node->id | SCENED_DEPARTING);
    for (size_t i = earlier ? motion->departures.count : 0; i-- > 0;)
        if (motion->departures.items[i].node == earlier)
            end_departure(replica, i);

    // No frame says where it went after its last pose, so one that was moving goes at that pose.
    departure leaving = {at, copy->state.time};
    if (node->track && last_waypoint(motion, node->track)->end >= motion->whole_time)
        leaving.time = last_waypoint(motion, node->track)->end;
    if (!ARRAY_PUSH(motion->departures, leaving) ||
        !id_map_set(&copy->slots, node->id | SCENED_DEPARTING, at))
        return FAIL_MEMORY(&replica->error);
    node->is_departing = true;
    node->marks = 0;
    return SCENED_OK;
}

scened_status scened_replica_departing(scened_replica *replica, const scened_id **nodes,
                                       size_t *count) {
    const replica_motion *motion = &replica->copy.motion;
    id_array *list = &replica->departing;
    *nodes = NULL;
    *count = list->count = 0;
    for (size_t i = 0; i < motion->departures.count; i++) {
        const replica_node *node = node_at(replica, motion->departures.items[i].node);
        if (node->is_shown && !ARRAY_PUSH(*list, node->id | SCENED_DEPARTING))
            return FAIL_MEMORY(&replica->error);
    }
    *nodes = list->items;
    *count = list->count;
    return SCENED_OK;
}

// ---- Playing -----------------------------------------------------------------------------------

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
            drop_track(replica, link_to(replica, way));
        else if (!follow_track(motion, way))
            continue;
        TRY(replica_note_moved(replica, at));
    }
    for (size_t i = motion->departures.count; i-- > 0;)
        if (motion->departures.items[i].time <= motion->playhead)
            end_departure(replica, i);
    return play_flips(replica);
}
