// Plays clips on a subtree: a whole loaded file, one rig in it, or a copy of either.
//
// A *player* is the behavior on one node. Its *cast* is the nodes of its subtree that stand for the
// file's targets, found by their prop "gltfNode". It binds the tracks of its clips to those once,
// and then samples only the bound tracks, so a rig costs the same however large its level is. A
// subtree with a player of its own is left to that one.
//
// Each clip that it plays is a *layer*, with a time and a weight. `clip` is a blend of one. A layer
// lasts for as long as the parameters name its clip, so new weights restart nothing and bind
// nothing. With `fade`, other clips or another time start a fade of the pose (mixer.c), and new
// weights are approached gradually. Fading the pose for those too would damp the clips of a script
// that writes weights in every tick.
//
// Time moves in ticks, while the node is processed. A write of the parameter `time` moves it at
// once, and the player then *owes* a pose, which it shows as soon as its file has been read, paused
// or not.
#include "server/assets/animation.h"

#include "server/assets/animation_settings.h"
#include "server/assets/mixer.h"
#include "server/assets/props.h"

#include <inttypes.h>
#include <stdlib.h>

#define ANIMATION "animation"

enum {
    MAX_LAYERS = 2 * MAX_BLENDED, ///< Those that play, and those that were last shown.
    CLIPS_IN_MESSAGE = 12,
    LIST_IN_MESSAGE = 320, ///< Bytes, so that its end is not cut off.
};

// ---- The file and the cast ---------------------------------------------------------------------

/// Starts as {0}.
typedef struct cast {
    ARRAY(cast_member) members;
    id_map places; ///< By the index of a target, one more than that of its member.
} cast;

static void cast_free(cast *self) {
    free(self->members.items);
    id_map_free(&self->places);
    *self = (cast){0};
}

/// Whom a track moves, or NULL.
static const cast_member *cast_moved(const cast *self, const track *moving) {
    uint32_t place = id_map_get(&self->places, moving->target);
    assert(place <= self->members.count && (!place || self->members.items));
    return place ? &self->members.items[place - 1] : NULL;
}

/// `self` is NULL for a whole file, which all its clips fit.
static bool cast_fits(const cast *self, const clip *candidate) {
    for (size_t i = 0; self && i < candidate->tracks.count; i++)
        if (cast_moved(self, &candidate->tracks.items[i]))
            return true;
    return !self;
}

scened_status animation_hold_clips(scened_scene *scene, scened_id node, file_cache *files,
                                   bool should_wait, cached_file **file, scened_error *error) {
    *file = NULL;
    scened_id naming = origin_find_file(scene, node);
    if (!naming)
        return SCENED_OK;
    if (origin_is_lost(scene, naming))
        return FAIL(error, SCENED_NOT_FOUND, "%.200s: " LOST_CONTENT, origin_asset(scene, naming));
    blob *content = node_content(&scene->nodes, slot_of(&scene->nodes, naming));
    if (content) {
        *file = file_cache_hold(files, content, content->name, &clip_reader, should_wait);
        return *file ? SCENED_OK : FAIL_MEMORY(error);
    }
    cJSON *asset;
    TRY(json_parse_value(origin_asset(scene, naming), &asset, error));
    *file = file_cache_hold(files, NULL, asset->valuestring, &clip_reader, should_wait);
    cJSON_Delete(asset);
    return *file ? SCENED_OK : FAIL_MEMORY(error);
}

static scened_status hold_file(const scened_context *self, cached_file **file,
                               scened_error *error) {
    TRY(animation_hold_clips(self->scene, self->node, self->user_data, false, file, error));
    return *file ? SCENED_OK
                 : FAIL(error, SCENED_INVALID_ARGUMENT,
                        "it needs a node that \"load\" made from a .gltf or .glb file");
}

/// A copy, or a node from another file, may claim the same index. The name decides, and then age.
static bool is_better_match(const node_storage *nodes, const cast_member *rival, scened_id node) {
    const char *wanted = rival->target->name;
    bool has_name = strcmp(node_name(nodes, slot_of(nodes, node)), wanted) == 0;
    bool rival_has_name = strcmp(node_name(nodes, slot_of(nodes, rival->node)), wanted) == 0;
    return has_name != rival_has_name ? has_name : node < rival->node;
}

/// One more than the index of the target that a node stands for, or 0.
static uint32_t target_number(scened_scene *scene, const cached_file *file, scened_id node) {
    const clip_set *set = clips_of(file);
    uint32_t number = origin_number(scene, node, file->kept);
    if (number != GLTF_NONE || !origin_asset(scene, node))
        return id_map_get(&set->target_numbers, number);
    // It was given a mesh from another file, if it has the name that goes with its number.
    number = id_map_get(&set->target_numbers, origin_index(scene, node, "gltfNode"));
    const char *name = node_name(&scene->nodes, slot_of(&scene->nodes, node));
    return number && strcmp(set->targets.items[number - 1].name, name) == 0 ? number : 0;
}

/// False if memory ran out.
static bool cast_consider(cast *self, scened_scene *scene, const cached_file *file,
                          scened_id node) {
    const clip_set *set = clips_of(file);
    uint32_t number = target_number(scene, file, node);
    if (!number)
        return true;
    uint32_t place = id_map_get(&self->places, number - 1);
    if (!place)
        return ARRAY_PUSH(self->members, (cast_member){&set->targets.items[number - 1], node}) &&
               id_map_set(&self->places, number - 1, (uint32_t)self->members.count);
    if (is_better_match(&scene->nodes, &self->members.items[place - 1], node))
        self->members.items[place - 1].node = node;
    return true;
}

/// Fills an empty cast. Free it whatever the result.
static scened_status cast_find(cast *self, scened_scene *scene, scened_id top,
                               const cached_file *file, scened_error *error) {
    if (file->failure.code != SCENED_OK) {
        *error = file->failure;
        return error->code;
    }
    for (scened_id node = top; node;) {
        bool is_apart = node != top && (origin_holds_file(scene, node) ||
                                        registry_instance(scene, node, ANIMATION));
        if (!is_apart && !cast_consider(self, scene, file, node))
            return FAIL_MEMORY(error);
        node = is_apart ? scened_skip(scene, top, node) : scened_next(scene, top, node);
    }
    return SCENED_OK;
}

// ---- Choosing the clip -------------------------------------------------------------------------

static scened_status refuse_choice(const cached_file *file, const clip_choice *choice,
                                   scened_error *error) {
    if (choice->index == BY_NAME)
        scened_fail(error, SCENED_NOT_FOUND, "\"%.100s\" has no clip \"%.64s\"", file->asset,
                    choice->name);
    else
        scened_fail(error, SCENED_NOT_FOUND, "\"%.100s\" has no clip %zu", file->asset,
                    choice->index == FIRST_THAT_FITS ? 0 : choice->index);
    size_t count = clips_of(file)->clips.count;
    scened_fail(error, SCENED_NOT_FOUND, "%s; it has %zu", error->message, count);
    size_t i = 0;
    for (; i < count && i < CLIPS_IN_MESSAGE && strlen(error->message) < LIST_IN_MESSAGE; i++) {
        const char *name = clips_of(file)->clips.items[i].name;
        scened_fail(error, SCENED_NOT_FOUND, "%s%s \"%.64s%s\"", error->message, i ? "," : ":",
                    name, strlen(name) > 64 ? "..." : "");
    }
    if (i < count)
        scened_fail(error, SCENED_NOT_FOUND, "%s and %zu more", error->message, count - i);
    return SCENED_NOT_FOUND;
}

/// Gives an index, which is past the end if there is no such clip. `among` is as for cast_fits().
static size_t clip_index(const clip_set *set, const clip_choice *choice, const cast *among) {
    size_t found = SIZE_MAX;
    if (choice->index == FIRST_THAT_FITS) {
        for (size_t i = 0; among && i < among->members.count; i++)
            if (among->members.items[i].target->first_clip < found)
                found = among->members.items[i].target->first_clip;
        return among ? found : 0;
    }
    if (choice->index != BY_NAME)
        return choice->index;
    // Each rig of a level may have a clip of the same name.
    for (size_t i = 0; i < set->clips.count; i++) {
        if (strcmp(set->clips.items[i].name, choice->name) != 0)
            continue;
        if (cast_fits(among, &set->clips.items[i]))
            return i;
        found = found < i ? found : i;
    }
    return found;
}

static scened_status find_clip(const scened_context *self, const cached_file *file,
                               const cast *members, const clip_choice *choice, const clip **found,
                               scened_error *error) {
    const clip_set *set = clips_of(file);
    size_t index =
        clip_index(set, choice, origin_holds_file(self->scene, self->node) ? NULL : members);
    if (index >= set->clips.count && choice->index == FIRST_THAT_FITS && set->clips.count > 0)
        return FAIL(error, SCENED_NOT_FOUND,
                    "no clip of \"%.100s\" moves node %" PRIu64 " or anything under it",
                    file->asset, self->node);
    if (index >= set->clips.count)
        return refuse_choice(file, choice, error);
    *found = &set->clips.items[index];
    if ((*found)->fault)
        return FAIL(error, SCENED_INVALID_ARGUMENT, "\"%.100s\": animations[%zu]: %s", file->asset,
                    index, (*found)->fault);
    return SCENED_OK;
}

// ---- Players -----------------------------------------------------------------------------------

typedef struct layer {
    size_t index; ///< With `name`, as in a clip_choice.
    char name[MAX_CLIP_NAME + 1];
    const clip *playing; ///< This and its tracks in the mixer count while the player is bound.
    size_t first_track, track_count;

    double weight, old_weight; ///< The player's `shift` leads from the old one.
    // The time is a product, not a sum, so that it lands on keys exactly.
    double start, ticks;
    double shown_time; ///< NAN if no pose of this clip has been shown since its time was set.
    bool has_posed;
    /// The parameters have dropped it. It waits for the next binding, which sends what it moved
    /// back to rest. Otherwise whatever the other clips leave alone would stay in mid-stride.
    bool is_leaving;
} layer;

typedef struct player {
    scened_id naming; ///< See origin_find_file().
    blob *content;    ///< What that node had when the player last looked, or NULL.
    cached_file *file;
    cast members;
    mixer pose;
    bool is_cast, is_bound, has_failed;

    bool has_begun; ///< It has taken the next two from its parameters.
    ARRAY(layer) layers;
    clip_timing timing;
    ramp shift; ///< Of the weights.

    double step;
    bool loops;
    bool has_posed;
    bool is_stale; ///< The next tick has a pose to show, even if no clip moves on.
    bool owes_pose;
    buffer saved;
} player;

static clip_choice choice_of(const layer *self) {
    return (clip_choice){self->index, self->name};
}

static void set_choice(layer *self, clip_choice choice) {
    assert(strlen(choice.name) <= MAX_CLIP_NAME);
    self->index = choice.index;
    memcpy(self->name, choice.name, strlen(choice.name) + 1);
}

static layer *find_layer(const player *own, clip_choice choice) {
    for (size_t i = 0; i < own->layers.count; i++)
        if (clip_choice_equal(choice_of(&own->layers.items[i]), choice))
            return &own->layers.items[i];
    return NULL;
}

/// One that has posed the nodes stays, unless they are `at_rest` or on their way there.
static void drop_leaving(player *own, bool at_rest) {
    for (size_t i = own->layers.count; i-- > 0;) {
        layer *each = &own->layers.items[i];
        if (each->is_leaving && (at_rest || !each->has_posed))
            *each = own->layers.items[--own->layers.count];
    }
}

static double present_weight(const player *own, const layer *each) {
    double fraction = ramp_fraction(&own->shift);
    return each->old_weight * (1 - fraction) + each->weight * fraction;
}

static blob *content_at(const scened_scene *scene, scened_id node) {
    return content_blob(part_of(&scene->nodes, slot_of(&scene->nodes, node), PART_CONTENT));
}

static void note_content(const scened_context *self, player *own) {
    blob_release(own->content);
    own->naming = origin_find_file(self->scene, self->node);
    own->content = blob_hold(content_at(self->scene, own->naming));
}

/// As after a reimport, or the undo of one.
static bool has_new_content(const scened_scene *scene, const player *own) {
    return own->naming && content_at(scene, own->naming) != own->content;
}

static scened_status check_clips(const scened_context *self, const cached_file *file,
                                 const cast *members, scened_error *error) {
    const animation *given = self->settings;
    const clip *found;
    for (size_t i = 0; i < given->count; i++)
        TRY(find_clip(self, file, members, &given->clips[i].choice, &found, error));
    return SCENED_OK;
}

/// A file that is still being read passes. If it then lacks the clip, that is the node's error.
static scened_status check_node(const scened_context *self, scened_error *error) {
    const player *running = scened_behavior_state(self->scene, self->node, ANIMATION);
    if (running && running->is_cast && !has_new_content(self->scene, running))
        return check_clips(self, running->file, &running->members, error);
    cached_file *file;
    TRY(hold_file(self, &file, error));
    cast members = {0};
    bool is_ready = file->is_ready;
    scened_status status =
        is_ready ? cast_find(&members, self->scene, self->node, file, error) : SCENED_OK;
    if (is_ready && status == SCENED_OK)
        status = check_clips(self, file, &members, error);
    cast_free(&members);
    file_cache_release(file);
    return status;
}

static void forget_file(player *own) {
    file_cache_release(own->file);
    cast_free(&own->members);
    own->file = NULL;
    own->is_cast = own->is_bound = false;
}

static scened_status bind_layer(player *own, layer *each, scened_error *error) {
    each->first_track = own->pose.tracks.count;
    for (size_t i = 0; i < each->playing->tracks.count; i++) {
        const track *keys = &each->playing->tracks.items[i];
        const cast_member *moved = cast_moved(&own->members, keys);
        if (moved && !(each->is_leaving ? mixer_send_to_rest(&own->pose, moved, keys->path)
                                        : mixer_bind(&own->pose, moved, keys)))
            return FAIL_MEMORY(error);
    }
    each->track_count = own->pose.tracks.count - each->first_track;
    return SCENED_OK;
}

static int compare_layers(const void *left, const void *right) {
    const layer *a = left, *b = right;
    return (a->playing > b->playing) - (a->playing < b->playing);
}

static scened_status bind_layers(const scened_context *self, player *own, scened_error *error) {
    if (!mixer_unbind(&own->pose, own->members.members.items, own->members.members.count))
        return FAIL_MEMORY(error);
    for (size_t i = 0; i < own->layers.count; i++) {
        layer *each = &own->layers.items[i];
        clip_choice choice = choice_of(each);
        scened_status status =
            find_clip(self, own->file, &own->members, &choice, &each->playing, error);
        if (status == SCENED_OK)
            TRY(bind_layer(own, each, error));
        else if (!each->is_leaving)
            return status;
    }
    drop_leaving(own, true);
    // They are mixed in the file's order, because a Lua table has none of its own.
    if (own->layers.count > 1)
        qsort(own->layers.items, own->layers.count, sizeof(layer), compare_layers);
    own->is_bound = true;
    return SCENED_OK;
}

/// Leaves it unbound while the file is being read.
static scened_status bind_player(const scened_context *self, player *own, scened_error *error) {
    own->is_bound = false;
    if (!own->file) {
        note_content(self, own);
        TRY(hold_file(self, &own->file, error));
    }
    if (!own->file->is_ready)
        return SCENED_OK;
    if (!own->is_cast) {
        cast_free(&own->members);
        TRY(cast_find(&own->members, self->scene, self->node, own->file, error));
        own->is_cast = true;
    }
    return bind_layers(self, own, error);
}

static void give_up(const scened_context *self, player *own, const char *cause) {
    own->has_failed = true;
    scened_report_fault(self, &(scened_fault){.message = cause});
    forget_file(own);
    scene_log(self->scene, SCENED_LOG_WARN, "node %" PRIu64 " cannot play its animation: %s",
              self->node, cause);
}

/// Whether it can show a pose now.
static bool prepare(const scened_context *self, player *own) {
    if (own->has_failed || (own->is_bound && own->is_cast))
        return !own->has_failed;
    scened_error error;
    if (bind_player(self, own, &error) == SCENED_OK)
        scened_report_fault(self, NULL);
    else
        give_up(self, own, error.message);
    return own->is_bound;
}

// ---- Time and poses ----------------------------------------------------------------------------

/// A time that was set to the very end stays there, so that a scrubber can show the last pose.
static double time_in_clip(const player *own, const layer *each) {
    double passed = each->ticks * own->step, time = clamp_finite(each->start + passed);
    double duration = each->playing->duration;
    if (!own->loops || duration == 0 || (passed == 0 && time == duration))
        return fmin(fmax(time, 0), duration);
    time = fmod(time, duration);
    return time < 0 ? time + duration : time;
}

static void show(const scened_context *self, player *own) {
    if (!prepare(self, own))
        return;
    bool is_new = own->is_stale || own->owes_pose;
    for (size_t i = 0; i < own->layers.count; i++) {
        layer *each = &own->layers.items[i];
        double time = time_in_clip(own, each);
        is_new |= time != each->shown_time;
        if (each->ticks == 0)
            each->start = time;
        each->shown_time = time;
        each->has_posed = true;
    }
    if (!is_new)
        return;
    own->is_stale = own->owes_pose = false;
    own->has_posed = true;
    scened_mark_unsaved(self);
    for (size_t i = 0; i < own->layers.count; i++) {
        const layer *each = &own->layers.items[i];
        mixer_add(&own->pose, each->first_track, each->track_count, each->shown_time,
                  present_weight(own, each));
    }
    mixer_write(&own->pose, self->scene);
}

static double present_time(const player *own, const layer *each) {
    return isnan(each->shown_time) ? clamp_finite(each->start + each->ticks * own->step)
                                   : each->shown_time;
}

static void go_to(layer *self, double time) {
    self->start = time;
    self->ticks = 0;
    self->shown_time = NAN;
}

static void set_pace(player *own, double step) {
    if (step == own->step && own->timing.loops == own->loops)
        return;
    for (size_t i = 0; i < own->layers.count; i++) {
        layer *each = &own->layers.items[i];
        each->start = present_time(own, each);
        each->ticks = 0;
    }
    own->step = step;
    own->loops = own->timing.loops;
}

static double seconds_of_fade_left(const player *own) {
    return fmax(own->pose.fade.seconds - own->pose.fade.passed,
                own->shift.seconds - own->shift.passed);
}

/// A fade waits for the file, so that none of it is skipped.
static void advance(const scened_context *self, player *own, double delta) {
    set_pace(own, clamp_finite(own->timing.speed * delta));
    for (size_t i = 0; i < own->layers.count; i++)
        own->layers.items[i].ticks++;
    if (seconds_of_fade_left(own) > 0 && prepare(self, own)) {
        ramp_advance(&own->pose.fade, delta);
        ramp_advance(&own->shift, delta);
        own->is_stale = true;
    }
}

static bool has_finished(const player *own) {
    if (!own->is_bound || own->is_stale || seconds_of_fade_left(own) > 0)
        return false;
    for (size_t i = 0; i < own->layers.count; i++) {
        const layer *each = &own->layers.items[i];
        double end = own->timing.speed > 0 ? each->playing->duration : 0;
        bool is_held = own->timing.speed == 0 || each->playing->duration == 0 ||
                       (!own->timing.loops && each->shown_time == end);
        if (!is_held || isnan(each->shown_time))
            return false;
    }
    return true;
}

// ---- Following the parameters ------------------------------------------------------------------

typedef enum blend_change {
    SAME_BLEND,
    OTHER_WEIGHTS,
    OTHER_CLIPS,
} blend_change;

static blend_change compare_blend(const player *own, const animation *given) {
    blend_change change = SAME_BLEND;
    size_t playing = 0;
    for (size_t i = 0; i < own->layers.count; i++) {
        const layer *each = &own->layers.items[i];
        if (each->is_leaving)
            continue;
        const weighted_clip *wanted = animation_given_clip(given, choice_of(each));
        if (!wanted)
            return OTHER_CLIPS;
        if (wanted->weight != each->weight)
            change = OTHER_WEIGHTS;
        playing++;
    }
    return playing == given->count ? change : OTHER_CLIPS;
}

/// The fade hides any change of the weights, so they need no shift of their own.
static void begin_fade(player *own, double seconds) {
    mixer_begin_fade(&own->pose, seconds);
    own->shift = (ramp){0};
}

static void shift_weights(player *own, const animation *given) {
    for (size_t i = 0; i < own->layers.count; i++) {
        layer *each = &own->layers.items[i];
        const weighted_clip *wanted = animation_given_clip(given, choice_of(each));
        each->old_weight = present_weight(own, each);
        each->weight = wanted ? wanted->weight : 0;
    }
    own->shift = (ramp){.seconds = given->timing.fade};
}

/// False if memory ran out.
static bool change_clips(player *own, const animation *given) {
    if (!ARRAY_RESERVE(own->layers, given->count))
        return false;
    for (size_t i = 0; i < own->layers.count; i++)
        own->layers.items[i].is_leaving = true;
    for (size_t i = 0; i < given->count; i++) {
        layer *each = find_layer(own, given->clips[i].choice);
        if (!each) {
            each = &own->layers.items[own->layers.count++];
            *each = (layer){0};
            set_choice(each, given->clips[i].choice);
            go_to(each, isnan(given->timing.time) ? 0 : given->timing.time);
        }
        each->is_leaving = false;
        each->weight = given->clips[i].weight;
    }
    drop_leaving(own, false);
    begin_fade(own, given->timing.fade);
    own->is_bound = own->has_failed = own->owes_pose = false;
    return true;
}

/// Makes the layers those of the parameters, and moves no node.
static blend_change follow_blend(const scened_context *self, player *own) {
    blend_change change = compare_blend(own, self->settings);
    if (change == SAME_BLEND)
        return change;
    if (change == OTHER_WEIGHTS)
        shift_weights(own, self->settings);
    else if (!change_clips(own, self->settings))
        give_up(self, own, "out of memory");
    own->is_stale = true;
    scened_mark_unsaved(self);
    return change;
}

/// Each clip keeps its time, even a single one that now goes by another name or index.
static void change_file(const scened_context *self, player *own) {
    const animation *given = self->settings;
    bool owes_pose = own->owes_pose || own->has_posed;
    forget_file(own);
    note_content(self, own);
    drop_leaving(own, true);
    if (own->layers.count == 1 && !given->is_blend)
        set_choice(&own->layers.items[0], given->clips[0].choice);
    for (size_t i = 0; i < own->layers.count; i++)
        go_to(&own->layers.items[i], present_time(own, &own->layers.items[i]));
    own->has_failed = false;
    follow_blend(self, own);
    own->owes_pose = owes_pose;
}

// ---- Callbacks ---------------------------------------------------------------------------------

/// `time` stays among the parameters, so a write that changes something else must not go back to
/// it.
static void on_parameters(const scened_context *self) {
    const animation *given = self->settings;
    player *own = self->state;
    clip_timing old = own->timing, timing = own->timing = given->timing;
    if (has_new_content(self->scene, own)) {
        change_file(self, own);
        if (own->owes_pose)
            show(self, own);
        return;
    }
    blend_change change = follow_blend(self, own);
    bool is_new_pace =
        timing.speed != old.speed || timing.loops != old.loops || timing.fade != old.fade;
    bool is_seek = timing.time != old.time || (change == SAME_BLEND && !is_new_pace);
    if (isnan(timing.time) || (change == SAME_BLEND && !is_seek))
        return;
    set_pace(own, own->step);
    for (size_t i = 0; is_seek && i < own->layers.count; i++)
        go_to(&own->layers.items[i], timing.time);
    // No fade would move while it is paused, and whoever scrubs it must see the pose.
    if (change != OTHER_CLIPS && !is_processed(self->scene, instance_of(self)->node))
        begin_fade(own, 0);
    else if (is_seek)
        begin_fade(own, timing.fade);
    own->owes_pose = true;
    scened_mark_unsaved(self);
    show(self, own);
}

/// The player above leaves this subtree alone, or takes it back.
static void tell_outer_player(const scened_context *self) {
    scened_scene *scene = self->scene;
    for (scened_id node = self->node;
         !origin_holds_file(scene, node) && (node = scened_parent(scene, node));) {
        player *outer = scened_behavior_state(scene, node, ANIMATION);
        if (outer) {
            outer->is_cast = false;
            return;
        }
    }
}

static void on_enter_scene(const scened_context *self) {
    player *own = self->state;
    tell_outer_player(self);
    if (!own->naming)
        note_content(self, own);
    if (own->has_begun)
        return;
    own->has_begun = true;
    own->timing.time = NAN;
    on_parameters(self);
}

/// If it was taken from its node, an undo may bring it back to nodes that have moved since.
static void on_exit_scene(const scened_context *self) {
    player *own = self->state;
    tell_outer_player(self);
    if (scened_behavior_state(self->scene, self->node, ANIMATION) != own)
        own->owes_pose |= !isnan(own->timing.time);
}

static bool is_in(const instance *running, pass_kind kind) {
    (void)running;
    return kind == PASS_PHYSICS;
}

/// It runs in bulk only to have its turn while it is not processed too.
static size_t run(scened_scene *scene, instance *const *items, size_t count,
                  const pass_step *step) {
    (void)count;
    scened_context self = context_for(scene, items[0]);
    player *own = self.state;
    bool is_running = is_processed(scene, items[0]->node);
    if (has_new_content(scene, own))
        change_file(&self, own);
    if (!own->has_begun || !(is_running || own->owes_pose))
        return 1;
    if (is_running)
        advance(&self, own, step->delta);
    show(&self, own);
    return 1;
}

static bool is_still(const scened_scene *scene, const instance *running) {
    const player *own = (const void *)running->state;
    if ((own->owes_pose && !own->has_failed) || has_new_content(scene, own))
        return false;
    return !is_processed(scene, running->node) || own->has_failed || has_finished(own);
}

static void put_flag(buffer *out, const char *key, bool is_set) {
    if (is_set) {
        json_write_key(out, key);
        json_write_bool(out, true);
    }
}

static void save_layer(const player *own, const layer *each, buffer *out) {
    if (each->index == BY_NAME)
        put_text(out, "clip", each->name);
    else if (each->index != FIRST_THAT_FITS)
        put_number(out, "clip", (double)each->index);
    put_number(out, "time", present_time(own, each));
    if (each->weight != 1)
        put_number(out, "weight", each->weight);
    if (ramp_is_running(&own->shift))
        put_number(out, "oldWeight", each->old_weight);
    put_flag(out, "isNew", !each->has_posed);
    put_flag(out, "isLeaving", each->is_leaving);
}

static const char *on_save(const scened_context *self) {
    player *own = self->state;
    buffer *out = &own->saved;
    if (!own->has_posed && !own->owes_pose && !instance_saved(instance_of(self)))
        return NULL;
    buffer_reset(out);
    buffer_append_char(out, '{');
    if (own->layers.count == 1) {
        save_layer(own, &own->layers.items[0], out);
    } else {
        put_list(out, "layers");
        for (size_t i = 0; i < own->layers.count; i++) {
            json_write_separator(out);
            buffer_append_char(out, '{');
            save_layer(own, &own->layers.items[i], out);
            buffer_append_char(out, '}');
        }
        buffer_append_char(out, ']');
    }
    ramp_save(&own->shift, "shift", out);
    mixer_save(&own->pose, out);
    put_flag(out, "isStale", own->is_stale);
    put_flag(out, "owesPose", own->owes_pose);
    buffer_append_char(out, '}');
    return buffer_text(out);
}

static double saved_weight(const cJSON *saved, const char *key) {
    return is_clip_weight(json_get(saved, key)) ? json_get(saved, key)->valuedouble : 1;
}

/// One that makes no sense is left out, and so starts again if the parameters name it.
static void restore_layer(const scened_context *self, player *own, const cJSON *saved) {
    const clip_choice first = {FIRST_THAT_FITS, ""};
    clip_choice choice;
    if (own->layers.count == MAX_LAYERS ||
        clip_choice_parse(json_get(saved, "clip"), &choice, NULL) != SCENED_OK)
        return;
    // On a whole file the two are the same clip, and stored states have it either way.
    if (choice.index == 0 && animation_given_clip(self->settings, first) &&
        origin_holds_file(self->scene, self->node))
        choice = first;
    layer read = {.weight = saved_weight(saved, "weight"),
                  .old_weight = saved_weight(saved, "oldWeight"),
                  .has_posed = !cJSON_IsTrue(json_get(saved, "isNew")),
                  .is_leaving = cJSON_IsTrue(json_get(saved, "isLeaving"))};
    set_choice(&read, choice);
    scened_json_number((const scened_json *)json_get(saved, "time"), &read.start);
    read.shown_time = own->owes_pose || !read.has_posed ? NAN : read.start;
    if (!find_layer(own, choice) && ARRAY_PUSH(own->layers, read))
        own->has_posed |= read.has_posed;
}

static void on_restore(const scened_context *self, const scened_json *state) {
    const animation *given = self->settings;
    player *own = self->state;
    const cJSON *saved = (const cJSON *)state, *layers = json_get(saved, "layers"), *each;
    own->has_begun = true;
    own->timing = given->timing;
    own->loops = given->timing.loops;
    own->is_stale = cJSON_IsTrue(json_get(saved, "isStale"));
    own->owes_pose = cJSON_IsTrue(json_get(saved, "owesPose"));
    own->shift = ramp_restore(json_get(saved, "shift"));
    mixer_restore(&own->pose, saved);
    if (!layers)
        restore_layer(self, own, saved);
    cJSON_ArrayForEach (each, layers)
        restore_layer(self, own, each);
    follow_blend(self, own);
}

static void on_free(void *state, void *user_data) {
    (void)user_data;
    player *own = state;
    forget_file(own);
    blob_release(own->content);
    mixer_free(&own->pose);
    free(own->layers.items);
    buffer_free(&own->saved);
}

scened_status animation_register(scened_scene *scene, file_cache *files) {
    TRY(scened_register_behavior(scene, &(scened_behavior){
                                            .name = ANIMATION,
                                            .settings_size = sizeof(animation),
                                            .state_size = sizeof(player),
                                            .user_data = files,
                                            .parse = animation_parse,
                                            .on_enter_scene = on_enter_scene,
                                            .on_exit_scene = on_exit_scene,
                                            .on_free = on_free,
                                            .on_save = on_save,
                                            .on_restore = on_restore,
                                        }));
    behavior_type *type = scene->types.items[scene->types.count - 1];
    type->bulk = (bulk_behavior){.is_in = is_in, .run = run};
    type->check_node = check_node;
    type->on_parameters = on_parameters;
    type->is_still = is_still;
    return SCENED_OK;
}

// ---- What a subtree can play -------------------------------------------------------------------

static void write_clips(const clip_set *set, const cast *among, buffer *out) {
    for (size_t i = 0; i < set->clips.count; i++) {
        const clip *each = &set->clips.items[i];
        if (!cast_fits(among, each))
            continue;
        json_write_separator(out);
        buffer_append_char(out, '{');
        put_index(out, "index", (uint32_t)i);
        put_text(out, "name", each->name);
        put_number(out, "seconds", each->duration);
        buffer_append_char(out, '}');
    }
}

/// Of a blend, `clip` and `time` are those of the clip with the most weight.
static void write_playing(const instance *running, const clip_set *set, const cast *among,
                          buffer *out) {
    const animation *given = (const void *)running->given->settings;
    const player *own = (const void *)running->state;
    size_t lead = SIZE_MAX;
    double lead_time = 0, lead_weight = -1;
    if (given->is_blend)
        put_list(out, "blend");
    for (size_t i = 0; i < given->count; i++) {
        size_t index = clip_index(set, &given->clips[i].choice, among);
        if (index >= set->clips.count)
            continue;
        const layer *each = find_layer(own, given->clips[i].choice);
        double time = each ? present_time(own, each) : 0;
        double weight = each ? present_weight(own, each) : given->clips[i].weight;
        if (weight > lead_weight || (weight == lead_weight && index < lead)) {
            lead = index;
            lead_time = time;
            lead_weight = weight;
        }
        if (!given->is_blend)
            break;
        json_write_separator(out);
        buffer_append_char(out, '{');
        put_index(out, "clip", (uint32_t)index);
        put_number(out, "time", time);
        put_number(out, "weight", weight);
        buffer_append_char(out, '}');
    }
    if (given->is_blend)
        buffer_append_char(out, ']');
    if (lead != SIZE_MAX) {
        put_index(out, "clip", (uint32_t)lead);
        put_number(out, "time", lead_time);
    }
    if (seconds_of_fade_left(own) > 0)
        put_number(out, "fading", seconds_of_fade_left(own));
}

scened_status animation_describe(scened_scene *scene, scened_id node, const cached_file *file,
                                 buffer *out, scened_error *error) {
    if (!file) {
        put_list(out, "clips");
        buffer_append_char(out, ']');
        return SCENED_OK;
    }
    cast members = {0};
    scened_status status = cast_find(&members, scene, node, file, error);
    if (status == SCENED_OK) {
        const cast *among = origin_holds_file(scene, node) ? NULL : &members;
        const instance *running = registry_instance(scene, node, ANIMATION);
        put_list(out, "clips");
        write_clips(clips_of(file), among, out);
        buffer_append_char(out, ']');
        if (running)
            write_playing(running, clips_of(file), among, out);
    }
    cast_free(&members);
    return status;
}

/// The index of the clip that a choice would play, or SIZE_MAX.
static size_t playable_index(const clip_set *set, clip_choice choice, const cast *among) {
    size_t index = clip_index(set, &choice, among);
    return index < set->clips.count && !set->clips.items[index].fault ? index : SIZE_MAX;
}

/// This and the next give false if memory ran out.
static bool note_clip(const clip_set *set, size_t index, const cast *members, id_map *moved) {
    for (size_t i = 0; index != SIZE_MAX && i < set->clips.items[index].tracks.count; i++) {
        const track *each = &set->clips.items[index].tracks.items[i];
        const cast_member *member = cast_moved(members, each);
        if (member &&
            !id_map_set(moved, member->node, id_map_get(moved, member->node) | 1U << each->path))
            return false;
    }
    return true;
}

/// What earlier clips have posed counts too, until it is back at rest.
static bool note_moved(const instance *running, const clip_set *set, const cast *members,
                       const cast *among, id_map *moved) {
    const animation *given = (const void *)running->given->settings;
    const player *own = (const void *)running->state;
    for (size_t i = 0; i < given->count; i++)
        if (!note_clip(set, playable_index(set, given->clips[i].choice, among), members, moved))
            return false;
    for (size_t i = 0; i < own->layers.count; i++)
        if (!note_clip(set, playable_index(set, choice_of(&own->layers.items[i]), among), members,
                       moved))
            return false;
    return mixer_note_moved(&own->pose, moved);
}

scened_status animation_find_clip(scened_scene *scene, scened_id node, const cached_file *file,
                                  size_t *index, id_map *moved) {
    *index = SIZE_MAX;
    const instance *running = registry_instance(scene, node, ANIMATION);
    if (!running)
        return SCENED_OK;
    const animation *given = (const void *)running->given->settings;
    const clip_set *set = clips_of(file);
    cast members = {0};
    const cast *among = origin_holds_file(scene, node) ? NULL : &members;
    scened_status status = cast_find(&members, scene, node, file, &scene->error);
    size_t found = ANIMATION_BLEND;
    for (size_t i = 0; i < given->count && found != SIZE_MAX; i++)
        found = playable_index(set, given->clips[i].choice, among);
    if (status == SCENED_OK && found != SIZE_MAX) {
        *index = given->is_blend ? ANIMATION_BLEND : found;
        if (moved && !note_moved(running, set, &members, among, moved))
            status = FAIL_MEMORY(&scene->error);
    }
    cast_free(&members);
    return status;
}
