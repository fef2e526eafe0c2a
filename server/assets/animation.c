// Plays a clip on a subtree: a whole loaded file, one rig in it, or a copy of either.
//
// A *player* is the behavior on one node. Its *cast* is the nodes of its subtree that stand for the
// file's targets, found by their prop "gltfNode". It binds the tracks of its clip to those once,
// and then samples only the bound tracks, so a rig costs the same however large its level is. A
// subtree with a player of its own is left to that one.
//
// Time moves in ticks, while the node is processed. A write of the parameter `time` moves it at
// once, and the player then *owes* a pose, which it shows as soon as its file has been read, paused
// or not.
#include "server/assets/animation.h"

#include "server/assets/props.h"

#include <inttypes.h>
#include <stdlib.h>

#define ANIMATION "animation"

enum {
    MAX_CLIP_NAME = 1024,
    CLIPS_IN_MESSAGE = 12,
    LIST_IN_MESSAGE = 320, ///< Bytes, so that its end is not cut off.
};

// ---- Parameters --------------------------------------------------------------------------------

#define BY_NAME SIZE_MAX
#define FIRST_THAT_FITS (SIZE_MAX - 1)

/// Which clip to play.
typedef struct clip_choice {
    size_t index; ///< Or one of the two above.
    char name[MAX_CLIP_NAME + 1];
} clip_choice;

typedef struct clip_timing {
    double speed;
    double time; ///< NAN if it was not given.
    bool loops;
} clip_timing;

typedef struct animation {
    clip_choice choice;
    clip_timing timing;
} animation;

static bool is_same_choice(const clip_choice *a, const clip_choice *b) {
    return a->index == b->index && strcmp(a->name, b->name) == 0;
}

static scened_status parse_clip(const cJSON *value, clip_choice *choice, scened_error *error) {
    uint64_t index;
    if (json_to_uint(value, UINT32_MAX, &index)) {
        choice->index = index;
    } else if (cJSON_IsString(value) && strlen(value->valuestring) <= MAX_CLIP_NAME) {
        choice->index = BY_NAME;
        memcpy(choice->name, value->valuestring, strlen(value->valuestring));
    } else {
        return FAIL(error, SCENED_INVALID_ARGUMENT,
                    "\"clip\" must be an index from 0, or a name of at most %d bytes",
                    MAX_CLIP_NAME);
    }
    return SCENED_OK;
}

static scened_status parse(const scened_json *parameters, void *settings, void *user_data,
                           scened_error *error) {
    (void)user_data;
    animation *given = settings;
    given->choice.index = FIRST_THAT_FITS;
    given->timing = (clip_timing){.speed = 1, .time = NAN, .loops = true};
    for (const scened_json *item = scened_json_first(parameters); item;
         item = scened_json_next(item)) {
        const char *key = scened_json_key(item);
        if (strcmp(key, "clip") == 0) {
            TRY(parse_clip((const cJSON *)item, &given->choice, error));
        } else if (strcmp(key, "speed") == 0) {
            if (!scened_json_number(item, &given->timing.speed))
                return FAIL(error, SCENED_INVALID_ARGUMENT, "\"speed\" must be a number");
        } else if (strcmp(key, "time") == 0) {
            if (!scened_json_number(item, &given->timing.time))
                return FAIL(error, SCENED_INVALID_ARGUMENT, "\"time\" must be a number of seconds");
        } else if (strcmp(key, "loop") == 0) {
            if (!scened_json_bool(item, &given->timing.loops))
                return FAIL(error, SCENED_INVALID_ARGUMENT, "\"loop\" must be true or false");
        } else {
            return FAIL(
                error, SCENED_INVALID_ARGUMENT,
                "unknown parameter \"%.64s\"; it takes \"clip\", \"speed\", \"loop\" and \"time\"",
                key);
        }
    }
    return SCENED_OK;
}

// ---- The file and the cast ---------------------------------------------------------------------

typedef struct cast_member {
    const clip_target *target;
    scened_id node;
} cast_member;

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

static scened_id cast_node(const cast *self, const track *moving) {
    uint32_t place = id_map_get(&self->places, moving->target);
    assert(place <= self->members.count && (!place || self->members.items));
    return place ? self->members.items[place - 1].node : SCENED_NO_NODE;
}

/// `self` is NULL for a whole file, which all its clips fit.
static bool cast_fits(const cast *self, const clip *candidate) {
    for (size_t i = 0; self && i < candidate->tracks.count; i++)
        if (cast_node(self, &candidate->tracks.items[i]))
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
                               const cast *members, const clip **found, scened_error *error) {
    const clip_choice *choice = &((const animation *)self->settings)->choice;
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

typedef struct bound_track {
    const track *keys;
    scened_id node;
} bound_track;

typedef struct player {
    scened_id naming; ///< See origin_find_file().
    blob *content;    ///< What that node had when the player last looked, or NULL.
    cached_file *file;
    cast members;
    const clip *playing; ///< NULL until the file has been read and the tracks are bound.
    ARRAY(bound_track) tracks;
    bool is_cast, has_failed;

    bool has_begun; ///< It has taken the next two from its parameters.
    clip_choice choice;
    clip_timing timing;

    // The time is a product, not a sum, so that it lands on keys exactly.
    double start, step, ticks;
    bool loops;
    double shown_time; ///< NAN if no pose of this clip has been shown since its time was set.
    bool owes_pose;
    buffer saved;
} player;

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

/// A file that is still being read passes. If it then lacks the clip, that is the node's error.
static scened_status check_node(const scened_context *self, scened_error *error) {
    const player *running = scened_behavior_state(self->scene, self->node, ANIMATION);
    const clip *found;
    if (running && running->is_cast && !has_new_content(self->scene, running))
        return find_clip(self, running->file, &running->members, &found, error);
    cached_file *file;
    TRY(hold_file(self, &file, error));
    cast members = {0};
    bool is_ready = file->is_ready;
    scened_status status =
        is_ready ? cast_find(&members, self->scene, self->node, file, error) : SCENED_OK;
    if (is_ready && status == SCENED_OK)
        status = find_clip(self, file, &members, &found, error);
    cast_free(&members);
    file_cache_release(file);
    return status;
}

static void forget_file(player *own) {
    file_cache_release(own->file);
    cast_free(&own->members);
    own->file = NULL;
    own->playing = NULL;
    own->tracks.count = 0;
    own->is_cast = false;
}

/// Leaves `playing` unset while the file is being read.
static scened_status bind_tracks(const scened_context *self, player *own, scened_error *error) {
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
    const clip *found = NULL;
    TRY(find_clip(self, own->file, &own->members, &found, error));
    assert(found);
    own->tracks.count = 0;
    for (size_t i = 0; i < found->tracks.count; i++) {
        bound_track each = {&found->tracks.items[i],
                            cast_node(&own->members, &found->tracks.items[i])};
        if (each.node && !ARRAY_PUSH(own->tracks, each))
            return FAIL_MEMORY(error);
    }
    own->playing = found;
    return SCENED_OK;
}

/// Whether it can show a pose now.
static bool prepare(const scened_context *self, player *own) {
    if (own->has_failed || (own->playing && own->is_cast))
        return !own->has_failed;
    scened_error error;
    own->has_failed = bind_tracks(self, own, &error) != SCENED_OK;
    scened_report_fault(self, own->has_failed ? &(scened_fault){.message = error.message} : NULL);
    if (own->has_failed) {
        forget_file(own);
        scene_log(self->scene, SCENED_LOG_WARN, "node %" PRIu64 " cannot play its animation: %s",
                  self->node, error.message);
    }
    return own->playing;
}

// ---- Poses -------------------------------------------------------------------------------------

/// Writes only what differs, so that a joint at rest costs subscribers nothing. A node that is gone
/// is passed over, as is a value that the scene refuses.
static void write_pose(scened_scene *scene, scened_id node, track_path path,
                       const double value[4]) {
    if (!scened_exists(scene, node))
        return;
    scened_vec3 vector = {value[0], value[1], value[2]}, old;
    if (path == TRACK_TRANSLATION) {
        scened_get_position(scene, node, &old);
        if (!vec3_equal(old, vector))
            scened_set_position(scene, node, vector);
    } else if (path == TRACK_SCALE) {
        scened_get_scale(scene, node, &old);
        if (!vec3_equal(old, vector))
            scened_set_scale(scene, node, vector);
    } else {
        scened_quat turn = {value[0], value[1], value[2], value[3]}, was;
        scened_get_rotation(scene, node, &was);
        if (quat_normalize(&turn) && !quat_equal(turn, was))
            scened_set_rotation(scene, node, turn);
    }
}

/// Otherwise whatever the next clip leaves alone would stay in mid-stride.
static void return_to_rest(scened_scene *scene, const player *own) {
    for (size_t i = 0; i < own->tracks.count; i++) {
        const track *keys = own->tracks.items[i].keys;
        write_pose(scene, own->tracks.items[i].node, keys->path,
                   clips_of(own->file)->targets.items[keys->target].rest[keys->path]);
    }
}

/// A time that was set to the very end stays there, so that a scrubber can show the last pose.
static double time_in_clip(const player *own) {
    double passed = own->ticks * own->step, time = clamp_finite(own->start + passed);
    double duration = own->playing->duration;
    if (!own->loops || duration == 0 || (passed == 0 && time == duration))
        return fmin(fmax(time, 0), duration);
    time = fmod(time, duration);
    return time < 0 ? time + duration : time;
}

static void show(const scened_context *self, player *own) {
    if (!prepare(self, own))
        return;
    double time = time_in_clip(own);
    if (time == own->shown_time && !own->owes_pose)
        return;
    if (own->ticks == 0)
        own->start = time;
    own->shown_time = time;
    own->owes_pose = false;
    scened_mark_unsaved(self);
    for (size_t i = 0; i < own->tracks.count; i++) {
        const bound_track *each = &own->tracks.items[i];
        double value[4];
        track_sample(each->keys, time, value);
        write_pose(self->scene, each->node, each->keys->path, value);
    }
}

// ---- Time --------------------------------------------------------------------------------------

static double present_time(const player *own) {
    return isnan(own->shown_time) ? clamp_finite(own->start + own->ticks * own->step)
                                  : own->shown_time;
}

static void go_to(player *own, double time) {
    own->start = time;
    own->ticks = 0;
    own->shown_time = NAN;
}

static void change_clip(const scened_context *self, player *own) {
    return_to_rest(self->scene, own);
    own->choice = ((const animation *)self->settings)->choice;
    own->playing = NULL;
    own->tracks.count = 0;
    own->has_failed = own->owes_pose = false;
    go_to(own, 0);
}

/// It keeps its time, even if its clip now goes by another name or index.
static void change_file(const scened_context *self, player *own) {
    forget_file(own);
    note_content(self, own);
    own->choice = ((const animation *)self->settings)->choice;
    own->has_failed = false;
    own->owes_pose |= !isnan(own->shown_time);
    go_to(own, present_time(own));
}

static void advance(player *own, double delta) {
    double step = clamp_finite(own->timing.speed * delta);
    if (step != own->step || own->timing.loops != own->loops) {
        own->start = present_time(own);
        own->step = step;
        own->loops = own->timing.loops;
        own->ticks = 0;
    }
    own->ticks++;
}

static bool has_finished(const player *own) {
    if (!own->playing || isnan(own->shown_time))
        return false;
    double end = own->timing.speed > 0 ? own->playing->duration : 0;
    return own->timing.speed == 0 || own->playing->duration == 0 ||
           (!own->timing.loops && own->shown_time == end);
}

// ---- Callbacks ---------------------------------------------------------------------------------

/// `time` stays among the parameters, so a write that only changes the pace must not go back to it.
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
    bool is_same_clip = is_same_choice(&own->choice, &given->choice);
    bool is_new_pace = timing.speed != old.speed || timing.loops != old.loops;
    if (isnan(timing.time) || (is_same_clip && is_new_pace && timing.time == old.time))
        return;
    if (!is_same_clip)
        change_clip(self, own);
    go_to(own, timing.time);
    own->loops = timing.loops;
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
    change_clip(self, own);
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
    if (!is_same_choice(&own->choice, &((const animation *)self.settings)->choice))
        change_clip(&self, own);
    if (is_running)
        advance(own, step->delta);
    show(&self, own);
    return 1;
}

static bool is_still(const scened_scene *scene, const instance *running) {
    const animation *given = (const void *)running->given->settings;
    const player *own = (const void *)running->state;
    if ((own->owes_pose && !own->has_failed) || has_new_content(scene, own))
        return false;
    return !is_processed(scene, running->node) ||
           (is_same_choice(&own->choice, &given->choice) && (own->has_failed || has_finished(own)));
}

static const char *on_save(const scened_context *self) {
    player *own = self->state;
    if (!own->has_begun || (isnan(own->shown_time) && !own->owes_pose))
        return NULL;
    buffer_reset(&own->saved);
    buffer_append_char(&own->saved, '{');
    if (own->choice.index == BY_NAME)
        put_text(&own->saved, "clip", own->choice.name);
    else if (own->choice.index != FIRST_THAT_FITS)
        put_number(&own->saved, "clip", (double)own->choice.index);
    put_number(&own->saved, "time", present_time(own));
    buffer_append_text(&own->saved, own->owes_pose ? ",\"owesPose\":true}" : "}");
    return buffer_text(&own->saved);
}

static void on_restore(const scened_context *self, const scened_json *saved) {
    const animation *given = self->settings;
    player *own = self->state;
    const cJSON *chosen = (const cJSON *)scened_json_get(saved, "clip");
    clip_choice choice = {.index = FIRST_THAT_FITS};
    if (chosen && parse_clip(chosen, &choice, NULL) != SCENED_OK)
        return;
    // On a whole file the two are the same clip, and stored states have it either way.
    bool is_default = choice.index == 0 && given->choice.index == FIRST_THAT_FITS &&
                      origin_holds_file(self->scene, self->node);
    own->choice = is_default ? given->choice : choice;
    own->has_begun = true;
    own->timing = given->timing;
    own->loops = given->timing.loops;
    scened_json_number(scened_json_get(saved, "time"), &own->start);
    scened_json_bool(scened_json_get(saved, "owesPose"), &own->owes_pose);
    own->shown_time = own->owes_pose ? NAN : own->start;
}

static void on_free(void *state, void *user_data) {
    (void)user_data;
    player *own = state;
    forget_file(own);
    blob_release(own->content);
    free(own->tracks.items);
    buffer_free(&own->saved);
}

scened_status animation_register(scened_scene *scene, file_cache *files) {
    TRY(scened_register_behavior(scene, &(scened_behavior){
                                            .name = ANIMATION,
                                            .settings_size = sizeof(animation),
                                            .state_size = sizeof(player),
                                            .user_data = files,
                                            .parse = parse,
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

static void write_playing(const instance *running, const clip_set *set, const cast *among,
                          buffer *out) {
    const animation *given = (const void *)running->given->settings;
    const player *own = (const void *)running->state;
    size_t index = clip_index(set, &given->choice, among);
    if (index >= set->clips.count)
        return;
    put_index(out, "clip", (uint32_t)index);
    bool has_time = own->has_begun && is_same_choice(&own->choice, &given->choice);
    put_number(out, "time", has_time ? present_time(own) : 0);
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

static scened_status note_moved(scened_scene *scene, const clip *playing, const cast *members,
                                id_map *moved) {
    for (size_t i = 0; i < playing->tracks.count; i++) {
        const track *each = &playing->tracks.items[i];
        scened_id node = cast_node(members, each);
        if (node && !id_map_set(moved, node, id_map_get(moved, node) | 1U << each->path))
            return FAIL_MEMORY(&scene->error);
    }
    return SCENED_OK;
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
    scened_status status = cast_find(&members, scene, node, file, &scene->error);
    size_t found =
        clip_index(set, &given->choice, origin_holds_file(scene, node) ? NULL : &members);
    if (status == SCENED_OK && found < set->clips.count && !set->clips.items[found].fault) {
        *index = found;
        status = moved ? note_moved(scene, &set->clips.items[found], &members, moved) : SCENED_OK;
    }
    cast_free(&members);
    return status;
}
