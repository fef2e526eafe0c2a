// Makes one pose of several clips, fades to it, and writes it to nodes.
//
// A *channel* is the position, the rotation or the scale of one node. Each is mixed by itself, as
// in three.js's AnimationMixer: it takes the weighted mean of the tracks that move it, and where
// their weights add up to less than 1, the pose in the file makes up the remainder.
//
// A fade starts from what the nodes have, not from the clips that gave it to them. So a fade that
// interrupts another is no special case, and costs no more.
#include "server/assets/mixer.h"

#include "protocol/support/math3d.h"
#include "server/assets/props.h"

#include <stdlib.h>

/// Seconds. A sum of ticks may fall short of the time that they make by its rounding.
#define RAMP_SLACK 1e-9

typedef enum channel_role {
    CHANNEL_KEYED,
    CHANNEL_RETURNING, ///< No track moves it any more, and it has yet to reach its rest.
    CHANNEL_RETURNED,
} channel_role;

typedef struct channel {
    scened_id node;
    track_path path;
    channel_role role;
    const double *rest;      ///< In the file, so good only from mixer_unbind() until that goes.
    double weight, mixed[4]; ///< Of the tracks that have been added.
    bool has_origin;
    double origin[4]; ///< Where the fade began.
} channel;

// ---- Ramps -------------------------------------------------------------------------------------

void ramp_advance(ramp *self, double delta) {
    self->passed += delta;
    if (self->passed >= self->seconds - RAMP_SLACK)
        *self = (ramp){0};
}

void ramp_save(const ramp *self, const char *key, buffer *out) {
    if (ramp_is_running(self))
        put_numbers(out, key, (double[]){self->passed, self->seconds}, 2);
}

ramp ramp_restore(const cJSON *saved) {
    double both[2];
    bool is_running = json_to_numbers(saved, both, 2) == 2 && both[0] >= 0 && both[0] < both[1];
    return is_running ? (ramp){.passed = both[0], .seconds = both[1]} : (ramp){0};
}

// ---- Binding -----------------------------------------------------------------------------------

void mixer_free(mixer *self) {
    free(self->channels.items);
    id_map_free(&self->places);
    free(self->tracks.items);
}

/// A new one is returning. NULL if memory ran out.
static channel *obtain_channel(mixer *self, const cast_member *member, track_path path) {
    uint64_t key = (uint64_t)member->target->node * TRACK_PATHS + path;
    if (!id_map_get(&self->places, key)) {
        if (!ARRAY_RESERVE(self->channels, 1) ||
            !id_map_set(&self->places, key, (uint32_t)self->channels.count + 1))
            return NULL;
        self->channels.items[self->channels.count++] = (channel){
            .node = member->node,
            .path = path,
            .role = CHANNEL_RETURNING,
            .rest = member->target->rest[path],
        };
    }
    assert(self->channels.items);
    return &self->channels.items[id_map_get(&self->places, key) - 1];
}

static bool carry_channel(mixer *self, const cast_member *member, const channel *old) {
    channel *carried = obtain_channel(self, member, old->path);
    if (carried) {
        carried->has_origin = old->has_origin;
        memcpy(carried->origin, old->origin, sizeof old->origin);
    }
    return carried;
}

bool mixer_unbind(mixer *self, const cast_member *members, size_t count) {
    mixer next = {.fade = self->fade};
    id_map numbers = {0};
    bool has_room = true;
    for (size_t i = 0; has_room && i < count; i++)
        has_room = id_map_set(&numbers, members[i].node, (uint32_t)i + 1);
    for (size_t i = 0; has_room && i < self->channels.count; i++) {
        const channel *each = &self->channels.items[i];
        uint32_t number = id_map_get(&numbers, each->node);
        if (number && each->role != CHANNEL_RETURNED)
            has_room = carry_channel(&next, &members[number - 1], each);
    }
    id_map_free(&numbers);
    mixer_free(has_room ? self : &next);
    if (has_room)
        *self = next;
    return has_room;
}

bool mixer_bind(mixer *self, const cast_member *member, const track *keys) {
    channel *moved = obtain_channel(self, member, keys->path);
    if (!moved)
        return false;
    moved->role = CHANNEL_KEYED;
    return ARRAY_PUSH(self->tracks, (bound_track){keys, (size_t)(moved - self->channels.items)});
}

bool mixer_send_to_rest(mixer *self, const cast_member *member, track_path path) {
    return obtain_channel(self, member, path);
}

bool mixer_note_moved(const mixer *self, id_map *moved) {
    for (size_t i = 0; i < self->channels.count; i++) {
        const channel *each = &self->channels.items[i];
        if (each->role != CHANNEL_RETURNED &&
            !id_map_set(moved, each->node, id_map_get(moved, each->node) | 1U << each->path))
            return false;
    }
    return true;
}

// ---- Mixing ------------------------------------------------------------------------------------

static scened_quat as_turn(const double value[4]) {
    return (scened_quat){value[0], value[1], value[2], value[3]};
}

static void store_turn(scened_quat turn, double value[4]) {
    memcpy(value, (double[]){turn.x, turn.y, turn.z, turn.w}, 4 * sizeof(double));
}

/// Keys need not have length 1. One with no length at all is no rotation.
static scened_quat as_unit_turn(const double value[4]) {
    scened_quat turn = as_turn(value);
    return quat_normalize(&turn) ? turn : QUAT_IDENTITY;
}

static void move_towards(track_path path, double value[4], const double goal[4], double fraction) {
    if (path != TRACK_ROTATION) {
        for (size_t i = 0; i < 3; i++)
            value[i] += (goal[i] - value[i]) * fraction;
    } else if (!quat_equal(as_turn(value), as_turn(goal))) {
        store_turn(quat_slerp(as_unit_turn(value), as_unit_turn(goal), fraction), value);
    }
}

void mixer_add(mixer *self, size_t first, size_t count, double time, double weight) {
    assert(first + count <= self->tracks.count && weight >= 0);
    for (size_t i = first; weight > 0 && i < first + count; i++) {
        const bound_track *each = &self->tracks.items[i];
        channel *into = &self->channels.items[each->channel];
        if (into->weight == 0) {
            track_sample(each->keys, time, into->mixed);
        } else {
            double value[4];
            track_sample(each->keys, time, value);
            move_towards(into->path, into->mixed, value, weight / (into->weight + weight));
        }
        into->weight += weight;
    }
}

// ---- Fading and writing ------------------------------------------------------------------------

void mixer_begin_fade(mixer *self, double seconds) {
    self->fade = (ramp){.seconds = seconds};
    for (size_t i = 0; i < self->channels.count; i++)
        self->channels.items[i].has_origin = false;
}

static void read_node(scened_scene *scene, const channel *self, double value[4]) {
    if (self->path == TRACK_ROTATION) {
        scened_quat turn;
        scened_get_rotation(scene, self->node, &turn);
        store_turn(turn, value);
        return;
    }
    scened_vec3 vector;
    if (self->path == TRACK_TRANSLATION)
        scened_get_position(scene, self->node, &vector);
    else
        scened_get_scale(scene, self->node, &vector);
    memcpy(value, (double[]){vector.x, vector.y, vector.z, 0}, 4 * sizeof(double));
}

/// Writes only what differs, so that a joint at rest costs subscribers nothing. A value that the
/// scene refuses is passed over.
static void write_node(scened_scene *scene, const channel *self, const double present[4]) {
    if (self->path == TRACK_ROTATION) {
        scened_quat turn = as_turn(self->mixed);
        if (quat_normalize(&turn) && !quat_equal(turn, as_turn(present)))
            scened_set_rotation(scene, self->node, turn);
        return;
    }
    scened_vec3 vector = {self->mixed[0], self->mixed[1], self->mixed[2]};
    if (vec3_equal(vector, (scened_vec3){present[0], present[1], present[2]}))
        return;
    if (self->path == TRACK_TRANSLATION)
        scened_set_position(scene, self->node, vector);
    else
        scened_set_scale(scene, self->node, vector);
}

/// When a moving goal gets more than half a turn from the origin, the short way to it changes
/// sides. A joint that is under way stays on its own side, or it would flip.
static scened_quat fade_turn(scened_quat origin, scened_quat goal, double fraction,
                             scened_quat present) {
    scened_quat direct = quat_slerp(origin, goal, fraction);
    scened_quat whole = quat_multiply(goal, quat_inverse(origin));
    whole = quat_scale(whole, whole.w < 0 ? -1 : 1);
    scened_vec3 axis = {whole.x, whole.y, whole.z};
    if (whole.w > M_SQRT1_2 || !vec3_normalize(&axis))
        return direct;
    scened_quat around = quat_multiply(quat_from_axis_angle(axis, -2 * M_PI * fraction), direct);
    return fabs(quat_dot(around, present)) > fabs(quat_dot(direct, present)) ? around : direct;
}

static void fade_channel(channel *self, const double present[4], double fraction) {
    if (!self->has_origin)
        memcpy(self->origin, present, sizeof self->origin);
    if (self->path == TRACK_ROTATION)
        store_turn(fade_turn(as_unit_turn(self->origin), as_unit_turn(self->mixed), fraction,
                             as_turn(present)),
                   self->mixed);
    else
        move_towards(self->path, self->mixed, self->origin, 1 - fraction);
}

void mixer_write(mixer *self, scened_scene *scene) {
    bool is_fading = ramp_is_running(&self->fade);
    double fraction = ramp_fraction(&self->fade);
    for (size_t i = 0; i < self->channels.count; i++) {
        channel *each = &self->channels.items[i];
        double weight = each->weight, present[4];
        each->weight = 0;
        if (each->role == CHANNEL_RETURNED || !scened_exists(scene, each->node))
            continue;
        if (weight == 0)
            memcpy(each->mixed, each->rest, sizeof each->mixed);
        else if (weight < 1)
            move_towards(each->path, each->mixed, each->rest, 1 - weight);
        read_node(scene, each, present);
        if (is_fading)
            fade_channel(each, present, fraction);
        else if (each->role == CHANNEL_RETURNING)
            each->role = CHANNEL_RETURNED;
        if (fraction > 0 || each->has_origin)
            write_node(scene, each, present);
        each->has_origin = is_fading;
    }
}

// ---- Saved state -------------------------------------------------------------------------------

void mixer_save(const mixer *self, buffer *out) {
    ramp_save(&self->fade, "fade", out);
    size_t list = put_list(out, "channels");
    for (size_t i = 0; i < self->channels.count; i++) {
        const channel *each = &self->channels.items[i];
        if (!each->has_origin && each->role != CHANNEL_RETURNING)
            continue;
        json_write_separator(out);
        buffer_append_char(out, '{');
        json_write_key(out, "node");
        json_write_id(out, each->node);
        put_index(out, "path", each->path);
        if (each->has_origin)
            put_numbers(out, "from", each->origin, each->path == TRACK_ROTATION ? 4 : 3);
        buffer_append_char(out, '}');
    }
    put_end(out, list, ']');
}

void mixer_restore(mixer *self, const cJSON *saved) {
    assert(self->channels.count == 0);
    self->fade = ramp_restore(json_get(saved, "fade"));
    const cJSON *list = json_get(saved, "channels"), *each;
    cJSON_ArrayForEach (each, list) {
        channel read = {.role = CHANNEL_RETURNING};
        uint64_t path;
        if (!json_to_uint(json_get(each, "node"), INT64_MAX / 2, &read.node) ||
            !json_to_uint(json_get(each, "path"), TRACK_PATHS - 1, &path))
            continue;
        read.path = (track_path)path;
        read.has_origin = json_to_numbers(json_get(each, "from"), read.origin, 4) >= 3;
        if (!ARRAY_PUSH(self->channels, read))
            return;
    }
}
