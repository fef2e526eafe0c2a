// The record of the past, and the behavior `track`.
//
// Each node that is remembered has a *timeline*: a ring of *moments*, one for each tick in which it
// changed. The record is a reader that watches those nodes, so a write only puts an id in a set.
// After a tick and after a frame, a capture gives the nodes in that set, and their descendants, a
// moment if they differ from their last. A node at rest has one moment, and no time goes to it.
//
// A moment points to the timeline of the node's parent. So who could see a node, and which subtree
// it was in, can be told even after its ancestors have gone.
#include "protocol/support/blend.h"
#include "protocol/support/cpu.h"
#include "server/scene/internal.h"

#include <inttypes.h>

enum {
    TICKS_PER_SWEEP = 16,
    NODES_AHEAD = 32, ///< Whose moments a capture asks for at once.
};

struct timeline {
    scened_id node;
    past_moment *ring;
    uint32_t first, count, capacity;
    size_t holders;       ///< The moments of children.
    double tracked;       ///< The seconds that a `track` at or above it asks for, or 0.
    double kept;          ///< The most seconds that it or a descendant has needed.
    uint64_t wanted_tick; ///< The last in which it stopped being a body or tracked.
};

/// The small addition keeps a second from being 59.999 ticks.
static uint64_t ticks_in(const past_record *self, double seconds) {
    return self->delta > 0 ? (uint64_t)min_of(seconds / self->delta + 1e-6, 1e15) : 0;
}

// ---- Timelines ---------------------------------------------------------------------------------

static timeline *timeline_of(const past_record *self, scened_id node) {
    uint32_t place = id_map_get(&self->places, node);
    return place ? self->timelines.items[place - 1] : NULL;
}

static past_moment *moment_at(const timeline *line, uint32_t index) {
    assert(index < line->count);
    uint32_t place = line->first + index;
    return &line->ring[place < line->capacity ? place : place - line->capacity];
}

static past_moment *latest_of(const timeline *line) {
    return line && line->count ? moment_at(line, line->count - 1) : NULL;
}

static void release_form(past_form *form) {
    if (form && --form->holders == 0)
        form->destroy(form);
}

static void release_parts(const past_moment *old) {
    release_form(old->body.form);
    part_release(old->audience);
    part_release(old->matrix);
}

static void release_moment(past_record *self, const past_moment *old) {
    release_parts(old);
    if (old->parent && --old->parent->holders == 0)
        id_set_add(&self->recent, old->parent->node);
}

static void drop_oldest(past_record *self, timeline *line) {
    release_moment(self, moment_at(line, 0));
    line->first = line->first + 1 < line->capacity ? line->first + 1 : 0;
    line->count--;
}

static bool resize(timeline *line, uint32_t capacity) {
    assert(capacity >= line->count && capacity > 0);
    past_moment *ring = malloc(capacity * sizeof *ring);
    if (!ring)
        return false;
    for (uint32_t i = 0; i < line->count; i++)
        ring[i] = *moment_at(line, i);
    free(line->ring);
    line->ring = ring;
    line->first = 0;
    line->capacity = capacity;
    return true;
}

static uint32_t share_of_moments(const past_record *self) {
    size_t share = MAX_MOMENTS / (self->recent.count + 1);
    return share > 2 ? (uint32_t)share : 2;
}

/// Drops the moments that have expired, and then the oldest until at most `most` are left.
static void trim(past_record *self, timeline *line, uint64_t now, uint32_t most) {
    uint64_t span = ticks_in(self, line->kept);
    while (line->count > 1) {
        uint64_t second = moment_at(line, 1)->tick;
        if (second + span > now && line->count <= most)
            return;
        if (second + span > now && second > self->first_tick)
            self->first_tick = second;
        drop_oldest(self, line);
    }
}

/// NULL if memory ran out.
static timeline *obtain_timeline(past_record *self, scened_id node) {
    timeline *line = timeline_of(self, node);
    if (line)
        return line;
    if (!ARRAY_RESERVE(self->timelines, 1) || !(line = calloc(1, sizeof *line)))
        return NULL;
    if (!id_map_set(&self->places, node, (uint32_t)self->timelines.count + 1)) {
        free(line);
        return NULL;
    }
    line->node = node;
    return self->timelines.items[self->timelines.count++] = line;
}

static void drop_timeline(past_record *self, timeline *line) {
    assert(line->holders == 0);
    while (line->count)
        drop_oldest(self, line);
    uint32_t place = id_map_get(&self->places, line->node);
    timeline *last = self->timelines.items[--self->timelines.count];
    self->timelines.items[place - 1] = last;
    id_map_set(&self->places, last->node, place);
    id_map_remove(&self->places, line->node);
    free(line->ring);
    free(line);
}

void past_free(past_record *self) {
    for (size_t i = 0; i < self->timelines.count; i++) {
        timeline *line = self->timelines.items[i];
        for (uint32_t j = 0; j < line->count; j++)
            release_parts(moment_at(line, j));
        free(line->ring);
        free(line);
    }
    ARRAY_CLEAR(self->timelines, 0);
    id_map_free(&self->places);
    id_set_free(&self->stirred);
    id_set_free(&self->teleported);
    id_set_free(&self->recent);
}

// ---- Hearing of changes ------------------------------------------------------------------------

static void on_write(void *owner, scened_id node, field_set written) {
    past_record *self = owner;
    // The tree may be half way through an edit, so the capture sees whether it is in a `track`.
    bool may_join = written & (FIELD_BIT(FIELD_PARENT) | FIELD_BIT(CHANGE_CREATION)) &&
                    self->track_type->instance_count;
    if (!may_join && !id_map_get(&self->places, node))
        return;
    id_set_add(&self->stirred, node);
    if (written & FIELD_BIT(CHANGE_TELEPORT))
        id_set_add(&self->teleported, node);
}

void past_note(scened_scene *scene, scened_id node) {
    past_record *self = &scene->past;
    if (!self->track_type ||
        (scene->options.rewind == 0 && !self->track_type->instance_count && !self->timelines.count))
        return;
    id_set_add(&self->stirred, node);
    if (self->reader.self)
        return;
    self->reader = (change_reader){
        .self = self,
        .fields = FIELD_BIT(FIELD_PARENT) | FIELD_BIT(FIELD_AUDIENCE) | FIELD_BIT(CHANGE_CREATION) |
                  FIELD_BIT(CHANGE_REMOVAL) | FIELD_BIT(CHANGE_TELEPORT),
        .watched_fields = TRANSFORM_FIELDS | FIELD_BIT(FIELD_BEHAVIORS),
        .on_write = on_write,
    };
    scene_add_reader(scene, &self->reader);
}

// ---- Capturing ---------------------------------------------------------------------------------

static bool is_wanted(const timeline *line) {
    return line->tracked > 0 || (line->count && latest_of(line)->body.form);
}

static double tracked_seconds(const scened_scene *scene, slot node, const timeline *parent) {
    const past_record *self = &scene->past;
    double seconds = parent ? parent->tracked : 0;
    if (!self->track_type->instance_count)
        return 0;
    const part *list = part_of(&scene->nodes, node, PART_BEHAVIORS);
    for (size_t i = 0; i < part_count(list); i++) {
        const attachment *each = attachment_at(list, i);
        double own = 0;
        if (each->running->type == self->track_type)
            memcpy(&own, each->given->settings, sizeof own);
        seconds = max_of(seconds, own);
    }
    return seconds;
}

static bool is_same_moment(const past_moment *a, const past_moment *b) {
    return affine_equal(&a->world, &b->world) && a->is_in_scene == b->is_in_scene &&
           a->body.form == b->body.form && a->parent == b->parent && a->audience == b->audience &&
           a->matrix == b->matrix && vec3_equal(a->position, b->position) &&
           quat_equal(a->rotation, b->rotation) &&
           vec3_equal(vec3_from_floats(a->scale), vec3_from_floats(b->scale)) &&
           vec3_equal(a->body.pose.position, b->body.pose.position) &&
           quat_equal(a->body.pose.rotation, b->body.pose.rotation);
}

static bool make_room(past_record *self, timeline *line, uint64_t now) {
    uint32_t share = share_of_moments(self);
    trim(self, line, now, share - 1);
    if (line->count < line->capacity)
        return true;
    uint32_t doubled = line->capacity ? 2 * line->capacity : 1;
    return resize(line, doubled < share ? doubled : share);
}

/// Takes over the hold on the form of `now`. False if memory ran out.
static bool append(past_record *self, timeline *line, past_moment *now) {
    past_moment *last = latest_of(line);
    bool is_same = last && is_same_moment(last, now);
    bool replaces = last && last->tick == now->tick;
    if (is_same || (!replaces && !make_room(self, line, now->tick))) {
        release_form(now->body.form);
        return is_same;
    }
    part_hold(now->audience);
    part_hold(now->matrix);
    if (now->parent)
        now->parent->holders++;
    if (replaces) {
        now->is_jump |= last->is_jump;
        release_moment(self, last);
    } else {
        line->count++;
    }
    *latest_of(line) = *now;
    id_set_add(&self->recent, line->node);
    return true;
}

static bool was_teleported(const scened_scene *scene, slot node) {
    const id_set *teleported = &scene->past.teleported;
    for (; node && teleported->count; node = node_parent(&scene->nodes, node))
        if (id_set_has(teleported, node_id(&scene->nodes, node)))
            return true;
    return false;
}

static bool record_absence(scened_scene *scene, timeline *line) {
    if (is_wanted(line))
        line->wanted_tick = scene->tick;
    line->tracked = 0;
    return append(&scene->past, line, &(past_moment){.tick = scene->tick});
}

/// Gives a node that is in the scene its moment. It takes over the hold on the body's form.
static bool record_node(scened_scene *scene, slot node, timeline *line, past_body body) {
    past_record *self = &scene->past;
    node_storage *nodes = &scene->nodes;
    timeline *parent = NULL;
    if (node != ROOT_SLOT && !(parent = obtain_timeline(self, node_parent_id(nodes, node)))) {
        release_form(body.form);
        return false;
    }
    if (is_wanted(line))
        line->wanted_tick = scene->tick;
    line->tracked = tracked_seconds(scene, node, parent);
    line->kept = max_of(line->kept, max_of(line->tracked, scene->options.rewind));
    const local_transform *local = node_local(nodes, node);
    node_watch(nodes, node);
    return append(self, line,
                  &(past_moment){
                      .tick = scene->tick,
                      .body = body,
                      .is_in_scene = true,
                      .is_jump = was_teleported(scene, node),
                      .scale = {local->scale[0], local->scale[1], local->scale[2]},
                      .parent = parent,
                      .audience = part_of(nodes, node, PART_AUDIENCE),
                      .matrix = has_flag(nodes, node, NODE_HAS_MATRIX)
                                    ? part_of(nodes, node, PART_MATRIX)
                                    : NULL,
                      .position = vec3_from_doubles(local->position),
                      .rotation = node_rotation(nodes, node),
                      .world = node_world(nodes, node),
                  });
}

/// False if memory ran out.
static bool describe_body(scened_scene *scene, scened_id node, const timeline *line,
                          past_body *body) {
    *body = (past_body){0};
    if (!scene->simulation.self || scene->options.rewind == 0)
        return true;
    const past_moment *last = latest_of(line);
    return scene->simulation.describe(scene->simulation.self, node, last ? last->body.form : NULL,
                                      body);
}

/// Sees that the ancestors of a node are remembered for as long as it is.
static bool record_ancestors(scened_scene *scene, slot node, const timeline *line) {
    for (timeline *above; (above = latest_of(line)->parent); line = above) {
        node = node_parent(&scene->nodes, node);
        bool is_known = above->count && latest_of(above)->is_in_scene &&
                        !id_set_has(&scene->past.stirred, above->node);
        if (is_known && above->kept >= line->kept)
            return true;
        above->kept = max_of(above->kept, line->kept);
        past_body body;
        if (!describe_body(scene, above->node, above, &body) ||
            !record_node(scene, node, above, body))
            return false;
    }
    return true;
}

/// `is_remembered` says whether its children are worth a look. False if memory ran out.
static bool capture_node(scened_scene *scene, slot node, bool *is_remembered) {
    past_record *self = &scene->past;
    const node_storage *nodes = &scene->nodes;
    scened_id id = node_id(nodes, node);
    timeline *line = timeline_of(self, id);
    id_set_remove(&self->stirred, id);
    *is_remembered = line;
    if (!has_flag(nodes, node, NODE_IN_SCENE))
        return !line || record_absence(scene, line);
    past_body body;
    if (!describe_body(scene, id, line, &body))
        return false;
    if (!line && !body.form &&
        tracked_seconds(scene, node, timeline_of(self, node_parent_id(nodes, node))) == 0)
        return true;
    *is_remembered = true;
    if (!line && !(line = obtain_timeline(self, id))) {
        release_form(body.form);
        return false;
    }
    return record_node(scene, node, line, body) && record_ancestors(scene, node, line);
}

static bool capture_subtree(scened_scene *scene, scened_id id) {
    const node_storage *nodes = &scene->nodes;
    slot top = slot_of(nodes, id);
    if (!top) {
        timeline *line = timeline_of(&scene->past, id);
        return !line || record_absence(scene, line);
    }
    for (slot node = top; node;) {
        bool is_remembered;
        if (!capture_node(scene, node, &is_remembered))
            return false;
        node = is_remembered ? walk_parents_first(nodes, top, node) : walk_past(nodes, top, node);
    }
    return true;
}

/// A tick's step has pushed the rings out of the cache. Asking for several lets the misses overlap.
static ALWAYS_INLINE void prefetch_ends(const timeline *line) {
    if (!line || line->count < 2)
        return;
    prefetch_bytes(latest_of(line), sizeof(past_moment));
    prefetch_bytes(&line->ring[(line->first + line->count) % line->capacity], sizeof(past_moment));
    prefetch_bytes(moment_at(line, 0), offsetof(past_moment, position));
    __builtin_prefetch(moment_at(line, 1));
    __builtin_prefetch(moment_at(line, line->count > 2 ? 2 : 1));
}

static bool capture_stirred(scened_scene *scene) {
    id_set *stirred = &scene->past.stirred;
    scened_id batch[NODES_AHEAD];
    for (size_t count; (count = id_set_take(stirred, 0, batch, COUNT_OF(batch)));) {
        // They go back, so that one which is captured with its ancestor is not captured again.
        id_set_add_list(stirred, batch, count);
        for (size_t i = 0; i < count; i++)
            prefetch_ends(timeline_of(&scene->past, batch[i]));
        for (size_t i = 0; i < count; i++)
            if (id_set_remove(stirred, batch[i]) && !capture_subtree(scene, batch[i]))
                return false;
    }
    return true;
}

/// Frees what has expired among the nodes that have come to rest, or are no longer wanted.
static void sweep(past_record *self, uint64_t now) {
    uint32_t share = share_of_moments(self);
    for (scened_id node = 0; id_set_take(&self->recent, node + 1, &node, 1);) {
        timeline *line = timeline_of(self, node);
        uint64_t span = ticks_in(self, line->kept);
        bool is_needed = line->holders || is_wanted(line);
        if (!is_needed && line->wanted_tick + span <= now) {
            drop_timeline(self, line);
            continue;
        }
        trim(self, line, now, share);
        if (line->capacity > share || line->capacity > 2 * line->count + 1)
            resize(line, line->count);
        if (!is_needed || latest_of(line)->tick + span > now)
            id_set_add(&self->recent, node);
    }
    id_set_trim(&self->recent);
    id_set_trim(&self->stirred);
}

void past_start_again(scened_scene *scene) {
    past_record *self = &scene->past;
    bool had_nodes = self->has_begun && self->reader.self;
    self->has_begun = false;
    self->next_sweep = 0;
    if (!had_nodes)
        return;
    past_free(self);
    SUBTREE_EACH (node, &scene->nodes, ROOT_SLOT)
        if (part_of(&scene->nodes, node, PART_BEHAVIORS))
            id_set_add(&self->stirred, node_id(&scene->nodes, node));
}

static bool has_lost_ids(const past_record *self) {
    return self->stirred.failed || self->teleported.failed || self->recent.failed;
}

void past_capture(scened_scene *scene) {
    past_record *self = &scene->past;
    assert(!scene_is_in_batch(scene));
    if (!self->has_begun)
        self->first_tick = scene->tick;
    self->has_begun = true;
    if (!self->reader.self)
        return;
    if (scene->simulation.self && !scene->simulation.is_still(scene->simulation.self))
        scene->simulation.catch_up(scene->simulation.self);
    bool has_memory = capture_stirred(scene);
    if (self->teleported.count)
        id_set_clear(&self->teleported);
    if (has_memory && self->recent.count && scene->tick >= self->next_sweep) {
        sweep(self, scene->tick);
        self->next_sweep = scene->tick + TICKS_PER_SWEEP;
    }
    // A record with a gap would give wrong answers.
    if (!has_memory || has_lost_ids(self)) {
        scene_log(scene, SCENED_LOG_WARN, "out of memory: the past is forgotten");
        past_start_again(scene);
    }
}

// ---- Reading -----------------------------------------------------------------------------------

static double oldest_tick(const scened_scene *scene, double seconds) {
    const past_record *self = &scene->past;
    double now = (double)scened_tick_count(scene);
    return self->has_begun ? max_of((double)self->first_tick, now - (double)ticks_in(self, seconds))
                           : now;
}

double scened_seen_tick(const scened_scene *scene, uint64_t client) {
    double seen = NAN;
    if (client && client == scene->sights.client)
        seen = scene->sights.seen;
    else if (scene->sights.self)
        seen = scene->sights.last_seen_by(scene->sights.self, client);
    double oldest = oldest_tick(scene, scene->options.rewind), now = (double)scene->tick;
    return isnan(seen) ? now : fmin(fmax(seen, oldest), now);
}

static scened_status check_tick(scened_scene *scene, double tick, double seconds) {
    double oldest = oldest_tick(scene, seconds);
    if (!(tick >= oldest && tick <= (double)scene->tick))
        return FAIL(&scene->error, SCENED_INVALID_ARGUMENT,
                    "tick %.15g is %s: the ticks from %.0f to %" PRIu64 " are remembered", tick,
                    tick < oldest ? "too old" : "still to come", oldest, scene->tick);
    return has_lost_ids(&scene->past) ? FAIL_MEMORY(&scene->error) : SCENED_OK;
}

scened_status past_check_tick(scened_scene *scene, double tick) {
    return check_tick(scene, tick, scene->options.rewind);
}

bool past_has_bodies(const scened_scene *scene) {
    return scene->past.has_begun && scene->options.rewind > 0;
}

static bool find_span(const timeline *line, double tick, past_span *found) {
    uint64_t whole = (uint64_t)tick;
    if (!line || !line->count || moment_at(line, 0)->tick > whole)
        return false;
    // No tick has two moments, so for a node that moves all the time this is the very one.
    uint64_t last = latest_of(line)->tick, back = last > whole ? last - whole : 0;
    uint32_t index = back < line->count ? line->count - 1 - (uint32_t)back : 0;
    while (index + 1 < line->count && moment_at(line, index + 1)->tick <= whole)
        index++;
    const past_moment *from = moment_at(line, index);
    *found = (past_span){from, from, 0};
    if (tick > (double)whole && index + 1 < line->count) {
        const past_moment *to = moment_at(line, index + 1);
        if (to->tick == whole + 1 && to->is_in_scene && !to->is_jump)
            *found = (past_span){from, to, tick - (double)whole};
    }
    return from->is_in_scene;
}

bool past_find(const past_record *self, scened_id node, double tick, past_span *found) {
    return find_span(timeline_of(self, node), tick, found);
}

bool past_is_unchanged(const past_record *self, scened_id node, double tick) {
    const past_moment *last = latest_of(timeline_of(self, node));
    return last && (double)last->tick <= tick && !id_set_has(&self->stirred, node);
}

bool past_was_under(const past_record *self, scened_id node, double tick, const scened_id *tops,
                    size_t count) {
    past_span then;
    for (const timeline *line = timeline_of(self, node);
         count && find_span(line, floor(tick), &then); line = then.from->parent)
        for (size_t i = 0; i < count; i++)
            if (tops[i] == line->node)
                return true;
    return false;
}

static bool was_seen(const timeline *line, double tick, uint64_t seen_by) {
    if (line->node == SCENED_ROOT)
        return true;
    for (past_span then; line; line = then.from->parent)
        if (!find_span(line, tick, &then) || !audience_has(then.from->audience, seen_by))
            return false;
    return true;
}

bool past_can_see(const scened_scene *scene, scened_id node, double tick, uint64_t seen_by) {
    const timeline *line = timeline_of(&scene->past, node);
    past_span then;
    if (seen_by == SCENED_SEES_ALL)
        return true;
    // Between two ticks, a pose gives away the later one too.
    if (!find_span(line, tick, &then) || !was_seen(line, floor(tick), seen_by) ||
        (then.to != then.from && !was_seen(line, ceil(tick), seen_by)))
        return false;
    if (scened_exists(scene, node))
        return scened_can_see(scene, node, seen_by);
    const past_moment *last = latest_of(line);
    return was_seen(line, (double)(last->is_in_scene ? scene->tick : last->tick - 1), seen_by);
}

static affine local_of(const past_moment *then) {
    return (affine){axes_from(then->rotation, then->scale, part_data(then->matrix)),
                    then->position};
}

static scened_mat4 blend_matrix(affine from, affine to, double fraction) {
    if (fraction > 0) {
        pose_blend blend = pose_blend_between(&from, &to);
        from = pose_blend_at(&blend, fraction);
    }
    return affine_to_mat4(&from);
}

scened_status past_get(scened_scene *scene, scened_id node, double tick, uint64_t seen_by,
                       scened_past *found) {
    const timeline *line = timeline_of(&scene->past, node);
    TRY(check_tick(scene, tick, max_of(line ? line->tracked : 0, scene->options.rewind)));
    past_span then;
    if (!find_span(line, tick, &then) || !past_can_see(scene, node, tick, seen_by))
        return FAIL(&scene->error, SCENED_INVALID_ARGUMENT,
                    "node %" PRIu64 " is not remembered at tick %.15g: it needs a body or the "
                    "behavior \"track\" by then",
                    node, tick);
    const past_moment *from = then.from;
    // Transforms under different parents have nothing between them.
    const past_moment *to = then.to->parent == from->parent ? then.to : from;
    double fraction = to == from ? 0 : then.fraction;
    *found = (scened_past){
        .parent = from->parent ? from->parent->node : SCENED_NO_NODE,
        .position = vec3_mix(from->position, to->position, fraction),
        .rotation =
            fraction > 0 ? quat_slerp(from->rotation, to->rotation, fraction) : from->rotation,
        .scale = vec3_mix(vec3_from_floats(from->scale), vec3_from_floats(to->scale), fraction),
        .matrix = blend_matrix(local_of(from), local_of(to), fraction),
        .world = blend_matrix(from->world, then.to->world, then.fraction),
    };
    return SCENED_OK;
}

scened_status scened_get_past(scened_scene *scene, scened_id node, double tick,
                              scened_past *found) {
    REQUIRE(scene, found);
    return past_get(scene, node, tick, SCENED_SEES_ALL, found);
}

// ---- The behavior ------------------------------------------------------------------------------

static scened_status parse_track(const scened_json *parameters, void *settings, void *user_data,
                                 scened_error *error) {
    (void)user_data;
    double *seconds = settings;
    *seconds = 1;
    for (const scened_json *item = scened_json_first(parameters); item;
         item = scened_json_next(item)) {
        if (strcmp(scened_json_key(item), "seconds") != 0)
            return FAIL(error, SCENED_INVALID_ARGUMENT,
                        "unknown parameter \"%.64s\"; it takes \"seconds\"", scened_json_key(item));
        if (!scened_json_number(item, seconds) || !(*seconds > 0 && *seconds <= MAX_PAST_SECONDS))
            return FAIL(error, SCENED_INVALID_ARGUMENT,
                        "\"seconds\" must be above 0 and at most %d", MAX_PAST_SECONDS);
    }
    return SCENED_OK;
}

static void note_track(const scened_context *self) {
    past_note(self->scene, self->node);
}

bool track_register(scened_scene *scene) {
    const scened_behavior track = {.name = "track",
                                   .settings_size = sizeof(double),
                                   .parse = parse_track,
                                   .on_enter_scene = note_track,
                                   .on_exit_scene = note_track};
    if (scened_register_behavior(scene, &track) != SCENED_OK)
        return false;
    behavior_type *type = registry_find(scene, "track", false);
    type->yields_name = type->moves_only_its_node = true;
    type->on_parameters = note_track;
    scene->past.track_type = type;
    return true;
}
