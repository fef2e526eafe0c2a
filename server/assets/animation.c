// Reads the animations of a glTF file, and plays them as three.js does.
//
// A file's clips are read once and shared through the cache of files. Their tracks point into the
// file's decoded accessors, which the set takes over. A track that makes no sense is left out with
// a warning, and the rest of its clip plays. The behavior finds the nodes under its own by their
// prop "gltfNode", once, and then samples each track in each tick.
#include "server/assets/assets.h"

#include "server/assets/props.h"

#include <cglm/quat.h>
#include <inttypes.h>
#include <stdlib.h>

/// In the order of gltf_channel_paths, whose last moves no node.
typedef enum track_path {
    TRACK_TRANSLATION,
    TRACK_ROTATION,
    TRACK_SCALE,
    TRACK_PATHS,
} track_path;

/// In the order of gltf_interpolations.
typedef enum interpolation {
    INTERPOLATION_LINEAR,
    INTERPOLATION_STEP,
    INTERPOLATION_CUBIC, ///< Each key has a tangent in, a value and a tangent out.
} interpolation;

/// A node that some clip moves.
typedef struct clip_target {
    const char *name;
    double rest[TRACK_PATHS][4]; ///< Its transform in the file.
} clip_target;

typedef struct track {
    uint32_t target; ///< An index into the set's targets.
    track_path path;
    interpolation between;
    size_t key_count; ///< At least 1.
    const float *times, *values;
} track;

typedef struct clip {
    const char *name;
    double duration;
    const char *fault; ///< Why its keys could not be decoded, or NULL. That does not stop a load.
    ARRAY(track) tracks;
} clip;

/// It does not need the file once it has been read.
typedef struct clip_set {
    ARRAY(clip) clips;
    ARRAY(clip_target) targets;
    id_map target_numbers; ///< For each glTF node that has one, its place among those from 1.
    ARRAY(void *) blocks;  ///< Behind the names and the keys.
} clip_set;

static size_t width_of(track_path path) {
    return path == TRACK_ROTATION ? 4 : 3;
}

// ---- Reading -----------------------------------------------------------------------------------

typedef struct set_reader {
    clip_set *set;
    gltf *file;
    size_t *weight;
    id_set checked_times; ///< Accessors.
} set_reader;

static scened_status keep_text(set_reader *self, const char *text, const char **kept) {
    char *copy = ARRAY_RESERVE(self->set->blocks, 1) ? strdup(text) : NULL;
    if (!copy)
        return FAIL_MEMORY(self->file->error);
    *kept = self->set->blocks.items[self->set->blocks.count++] = copy;
    *self->weight += strlen(copy);
    return SCENED_OK;
}

/// Warns of something in the clip that is being read.
#define WARN(self, ...)                                                                            \
    gltf_warn((self)->file, GLTF_ANIMATIONS, (self)->set->clips.count - 1, __VA_ARGS__)

/// Gives NULL, and a warning, for keys that are there but cannot be played.
static scened_status read_keys(set_reader *self, const cJSON *sampler, const char *key,
                               size_t width, clip *into, const gltf_accessor **keys) {
    gltf_accessor *own;
    *keys = NULL;
    TRY(gltf_require(self->file, sampler, key));
    TRY(gltf_read_accessor(self->file, sampler, key, &own));
    if (own->width != width || own->elements.count == 0) {
        WARN(self, "accessors[%" PRIu32 "] must have keys of %zu number%s, so it is not played",
             own->index, width, width == 1 ? "" : "s");
    } else if (gltf_decode(self->file, own) != SCENED_OK) {
        const scened_error *fault = self->file->error;
        if (fault->code == SCENED_LIMIT)
            return fault->code;
        WARN(self, "%s, so the clip cannot be played", fault->message);
        return into->fault ? SCENED_OK : keep_text(self, fault->message, &into->fault);
    } else if (!own->is_finite) {
        WARN(self, "a key in accessors[%" PRIu32 "] is not finite, so it is not played",
             own->index);
    } else {
        *keys = own;
    }
    return SCENED_OK;
}

static void check_order(set_reader *self, const gltf_accessor *times) {
    size_t index = times->index, key = 1;
    if (id_set_has(&self->checked_times, index))
        return;
    id_set_add(&self->checked_times, index);
    while (key < times->elements.count && times->floats[key] >= times->floats[key - 1])
        key++;
    if (key < times->elements.count)
        WARN(self, "the times in accessors[%zu] go backwards at key %zu", index, key);
}

/// Leaves the track without keys if it has none that can be played.
static scened_status read_sampler(set_reader *self, const cJSON *sampler, clip *into, track *read) {
    const gltf_accessor *times, *values;
    TRY(read_keys(self, sampler, "input", 1, into, &times));
    if (!times)
        return SCENED_OK;
    check_order(self, times);
    into->duration = fmax(into->duration, times->largest);
    if (read->path == TRACK_PATHS)
        return SCENED_OK;
    const char *name = gltf_interpolations[INTERPOLATION_LINEAR];
    TRY(gltf_read_text(self->file, sampler, "interpolation", &name));
    int between = choice_index(gltf_interpolations, name);
    if (between < 0)
        WARN(self, "glTF has no interpolation \"%.32s\", so it is linear", name);
    read->between = between < 0 ? INTERPOLATION_LINEAR : (interpolation)between;
    TRY(read_keys(self, sampler, "output", width_of(read->path), into, &values));
    if (!values)
        return SCENED_OK;
    size_t each = read->between == INTERPOLATION_CUBIC ? 3 : 1, wanted = times->elements.count;
    size_t given = values->elements.count;
    if (given != wanted * each)
        WARN(self, "%zu times need %zu values, but have %zu, so only whole keys are played", wanted,
             wanted * each, given);
    read->key_count = given / each < wanted ? given / each : wanted;
    read->times = times->floats;
    read->values = values->floats;
    return SCENED_OK;
}

/// Gives the index of a node's target, which is empty until all clips have been read.
static scened_status find_target(set_reader *self, uint32_t node, uint32_t *index) {
    clip_set *set = self->set;
    if (!id_map_get(&set->target_numbers, node) &&
        !(ARRAY_PUSH(set->targets, (clip_target){0}) &&
          id_map_set(&set->target_numbers, node, (uint32_t)set->targets.count)))
        return FAIL_MEMORY(self->file->error);
    *index = id_map_get(&set->target_numbers, node) - 1;
    return SCENED_OK;
}

/// A channel of morph weights only adds to the duration.
static scened_status read_channel(set_reader *self, const cJSON *channel, clip *into) {
    const gltf_list *samplers = &self->file->samplers;
    const cJSON *target = json_get(channel, "target");
    const char *path = "";
    track read = {0};
    uint32_t node;
    TRY(gltf_read_index(self->file, target, "node", GLTF_NODES, &node));
    if (node == GLTF_NONE)
        return SCENED_OK;
    uint32_t sampler = gltf_index_in(json_get(channel, "sampler"));
    if (sampler >= samplers->count)
        return GLTF_FAIL(self->file, "\"sampler\" must be the index of one of its %" PRIu32,
                         samplers->count);
    TRY(gltf_read_text(self->file, target, "path", &path));
    int known = choice_index(gltf_channel_paths, path);
    read.path = known < 0 ? TRACK_PATHS : (track_path)known;
    if (known < 0)
        WARN(self, "glTF has no path \"%.32s\", so it is not played", path);
    TRY(gltf_within(self->file, "samplers", sampler,
                    read_sampler(self, samplers->items[sampler], into, &read)));
    if (read.key_count == 0)
        return SCENED_OK;
    TRY(find_target(self, node, &read.target));
    *self->weight += sizeof read;
    return ARRAY_PUSH(into->tracks, read) ? SCENED_OK : FAIL_MEMORY(self->file->error);
}

static scened_status read_clip(set_reader *self, const cJSON *animation) {
    if (!ARRAY_PUSH(self->set->clips, (clip){0}))
        return FAIL_MEMORY(self->file->error);
    clip *read = &self->set->clips.items[self->set->clips.count - 1];
    const cJSON *channel;
    TRY(keep_text(self, gltf_name(animation), &read->name));
    TRY(gltf_open_clip(self->file, animation, &channel));
    for (size_t i = 0; channel; channel = channel->next, i++)
        TRY(gltf_within(self->file, "channels", i, read_channel(self, channel, read)));
    return SCENED_OK;
}

static scened_status read_target(set_reader *self, uint32_t node) {
    uint32_t number = id_map_get(&self->set->target_numbers, node);
    if (!number)
        return SCENED_OK;
    clip_target *target = &self->set->targets.items[number - 1];
    gltf_pose pose;
    TRY(gltf_read_pose(self->file, node, &pose));
    memcpy(target->rest[TRACK_TRANSLATION], &pose.position, sizeof pose.position);
    memcpy(target->rest[TRACK_ROTATION], &pose.rotation, sizeof pose.rotation);
    memcpy(target->rest[TRACK_SCALE], &pose.scale, sizeof pose.scale);
    *self->weight += sizeof *target;
    return keep_text(self, gltf_name(gltf_item(self->file, GLTF_NODES, node)), &target->name);
}

/// Takes over all the floats that the file has decoded, so no other reader may have come first.
static scened_status take_keys(set_reader *self) {
    for (uint32_t i = 0; i < self->file->lists[GLTF_ACCESSORS].count; i++) {
        gltf_accessor *keys = &self->file->accessors[i];
        if (!keys->floats)
            continue;
        if (!ARRAY_PUSH(self->set->blocks, keys->floats))
            return FAIL_MEMORY(self->file->error);
        *self->weight += keys->elements.count * keys->width * sizeof(float);
        keys->floats = NULL;
    }
    return SCENED_OK;
}

static scened_status read_clips(void *set, gltf *file, size_t *weight) {
    set_reader reader = {.set = set, .file = file};
    reader.weight = weight;
    const gltf_list *animations = &file->lists[GLTF_ANIMATIONS];
    scened_status status = SCENED_OK;
    for (uint32_t i = 0; i < animations->count && status == SCENED_OK; i++)
        status = gltf_within(file, "animations", i, read_clip(&reader, animations->items[i]));
    for (uint32_t i = 0; i < file->lists[GLTF_NODES].count && status == SCENED_OK; i++)
        status = gltf_within(file, "nodes", i, read_target(&reader, i));
    id_set_free(&reader.checked_times);
    return status == SCENED_OK ? take_keys(&reader) : status;
}

static void free_clips(void *set) {
    clip_set *self = set;
    for (size_t i = 0; i < self->clips.count; i++)
        free(self->clips.items[i].tracks.items);
    for (size_t i = 0; i < self->blocks.count; i++)
        free(self->blocks.items[i]);
    free(self->clips.items);
    free(self->targets.items);
    id_map_free(&self->target_numbers);
    free(self->blocks.items);
}

const file_reader clip_reader = {sizeof(clip_set), read_clips, free_clips};

// ---- Sampling ----------------------------------------------------------------------------------

/// The last key at or before `time`, or else the first.
static size_t key_before(const track *self, double time) {
    size_t low = 0, high = self->key_count;
    while (high - low > 1) {
        size_t middle = low + (high - low) / 2;
        *(self->times[middle] <= time ? &low : &high) = middle;
    }
    return low;
}

static void turn_between(const float from[4], const float to[4], float fraction, double value[4]) {
    versor a, b, turned;
    // The keys are not aligned as cglm needs them, and need not have length 1.
    glm_quat_normalize(memcpy(a, from, sizeof a));
    glm_quat_normalize(memcpy(b, to, sizeof b));
    // glm_quat_slerp() would change the sign of `a`, where three.js changes that of `b`. It also
    // holds still between keys that are very close.
    if (glm_quat_dot(a, b) < 0)
        glm_vec4_negate(b);
    if (glm_quat_dot(a, b) > 0.9999f)
        glm_quat_nlerp(a, b, fraction, turned);
    else
        glm_quat_slerp(a, b, fraction, turned);
    for (size_t i = 0; i < 4; i++)
        value[i] = turned[i];
}

/// Gives three numbers, or the four of a rotation, which may not be of unit length. Only rotations
/// are mixed as floats: a position far from its parent would move in visible steps.
static void track_sample(const track *self, double time, double value[4]) {
    assert(self->key_count > 0 && self->path < TRACK_PATHS);
    size_t key = key_before(self, time), width = width_of(self->path);
    bool is_cubic = self->between == INTERPOLATION_CUBIC;
    const float *from = self->values + (is_cubic ? 3 * key + 1 : key) * width;
    if (self->between == INTERPOLATION_STEP || key + 1 == self->key_count ||
        time <= self->times[key]) {
        for (size_t i = 0; i < width; i++)
            value[i] = from[i];
        return;
    }
    const float *to = from + (is_cubic ? 3 : 1) * width;
    double span = (double)self->times[key + 1] - self->times[key];
    double t = (time - self->times[key]) / span;
    if (is_cubic) {
        const float *leaving = from + width, *arriving = to - width;
        double eased = t * t * (3 - 2 * t);
        for (size_t i = 0; i < width; i++)
            value[i] = from[i] + ((double)to[i] - from[i]) * eased +
                       span * t * (1 - t) * ((1 - t) * leaving[i] - t * arriving[i]);
    } else if (self->path == TRACK_ROTATION) {
        turn_between(from, to, (float)t, value);
    } else {
        for (size_t i = 0; i < width; i++)
            value[i] = from[i] + ((double)to[i] - from[i]) * t;
    }
}

// ---- The behavior ------------------------------------------------------------------------------

enum {
    MAX_CLIP_NAME = 1024,
    CLIPS_IN_MESSAGE = 12,
    LIST_IN_MESSAGE = 320, ///< Bytes, so that its end is not cut off.
};

/// Which clip to play.
typedef struct clip_choice {
    size_t index; ///< SIZE_MAX if it is chosen by name.
    char name[MAX_CLIP_NAME + 1];
} clip_choice;

typedef struct animation {
    clip_choice choice;
    double speed;
    bool loops;
} animation;

typedef struct player {
    cached_file *file;
    scened_id *nodes; ///< For each of the file's targets. NULL until they have been looked for.
    bool has_choice, has_failed;
    clip_choice choice;
    const clip *playing;
    // The time is a product, not a sum, so that it lands on keys exactly.
    double start, step, ticks;
    bool loops;
    double shown_time; ///< NAN if no pose of this clip has been shown.
    buffer saved;
} player;

static scened_status parse_clip(const cJSON *value, clip_choice *choice, scened_error *error) {
    uint64_t index;
    if (json_to_uint(value, UINT32_MAX, &index)) {
        choice->index = index;
    } else if (cJSON_IsString(value) && strlen(value->valuestring) <= MAX_CLIP_NAME) {
        choice->index = SIZE_MAX;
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
    given->speed = 1;
    given->loops = true;
    for (const scened_json *item = scened_json_first(parameters); item;
         item = scened_json_next(item)) {
        const char *key = scened_json_key(item);
        if (strcmp(key, "clip") == 0) {
            TRY(parse_clip((const cJSON *)item, &given->choice, error));
        } else if (strcmp(key, "speed") == 0) {
            if (!scened_json_number(item, &given->speed))
                return FAIL(error, SCENED_INVALID_ARGUMENT, "\"speed\" must be a number");
        } else if (strcmp(key, "loop") == 0) {
            if (!scened_json_bool(item, &given->loops))
                return FAIL(error, SCENED_INVALID_ARGUMENT, "\"loop\" must be true or false");
        } else {
            return FAIL(error, SCENED_INVALID_ARGUMENT,
                        "unknown parameter \"%.64s\"; it takes \"clip\", \"speed\" and \"loop\"",
                        key);
        }
    }
    return SCENED_OK;
}

// ---- Finding the clip and its nodes ------------------------------------------------------------

static const clip_set *clips_of(const cached_file *file) {
    return (const void *)file->contents;
}

static scened_status hold_file(const scened_context *self, cached_file **file,
                               scened_error *error) {
    if (!origin_holds_file(self->scene, self->node))
        return FAIL(error, SCENED_INVALID_ARGUMENT,
                    "it needs a node that \"load\" returned for a .gltf or .glb file");
    cJSON *asset;
    TRY(json_parse_value(origin_asset(self->scene, self->node), &asset, error));
    *file = file_cache_hold(self->user_data, asset->valuestring, &clip_reader, false);
    cJSON_Delete(asset);
    return *file ? SCENED_OK : FAIL_MEMORY(error);
}

static scened_status refuse_choice(const cached_file *file, const clip_choice *choice,
                                   scened_error *error) {
    if (choice->index == SIZE_MAX)
        scened_fail(error, SCENED_NOT_FOUND, "\"%.100s\" has no clip \"%.64s\"", file->asset,
                    choice->name);
    else
        scened_fail(error, SCENED_NOT_FOUND, "\"%.100s\" has no clip %zu", file->asset,
                    choice->index);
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

static scened_status find_clip(const cached_file *file, const clip_choice *choice,
                               const clip **found, scened_error *error) {
    if (file->failure.code != SCENED_OK) {
        *error = file->failure;
        return error->code;
    }
    for (size_t i = 0; i < clips_of(file)->clips.count; i++) {
        *found = &clips_of(file)->clips.items[i];
        if (choice->index == SIZE_MAX ? strcmp((*found)->name, choice->name) != 0
                                      : i != choice->index)
            continue;
        if ((*found)->fault)
            return FAIL(error, SCENED_INVALID_ARGUMENT, "\"%.100s\": animations[%zu]: %s",
                        file->asset, i, (*found)->fault);
        return SCENED_OK;
    }
    return refuse_choice(file, choice, error);
}

/// A file that is still being read passes. If it then lacks the clip, that is logged.
static scened_status check_node(const scened_context *self, scened_error *error) {
    const animation *given = self->settings;
    const player *running = scened_behavior_state(self->scene, self->node, "animation");
    const clip *found;
    if (running && running->nodes)
        return find_clip(running->file, &given->choice, &found, error);
    cached_file *file;
    TRY(hold_file(self, &file, error));
    scened_status status =
        file->is_ready ? find_clip(file, &given->choice, &found, error) : SCENED_OK;
    file_cache_release(file);
    return status;
}

/// A copy, or a node from another file, may claim the same index. The name decides, and then age.
static bool is_better_match(const node_storage *nodes, const clip_target *target, scened_id node,
                            scened_id rival) {
    bool has_name = strcmp(node_name(nodes, slot_of(nodes, node)), target->name) == 0;
    bool rival_has_name = strcmp(node_name(nodes, slot_of(nodes, rival)), target->name) == 0;
    return has_name != rival_has_name ? has_name : node < rival;
}

static scened_status find_nodes(const scened_context *self, player *own, scened_error *error) {
    scened_scene *scene = self->scene;
    const clip_set *set = clips_of(own->file);
    if (!(own->nodes = calloc(set->targets.count + 1, sizeof *own->nodes)))
        return FAIL_MEMORY(error);
    for (scened_id node = scened_first_child(scene, self->node); node;) {
        uint32_t index = origin_index(scene, node, "gltfNode");
        uint32_t number = id_map_get(&set->target_numbers, index);
        scened_id *found = number ? &own->nodes[number - 1] : NULL;
        if (found && (!*found || is_better_match(&scene->nodes, &set->targets.items[number - 1],
                                                 node, *found)))
            *found = node;
        node = index == GLTF_NONE && origin_holds_file(scene, node)
                   ? scened_skip(scene, self->node, node)
                   : scened_next(scene, self->node, node);
    }
    return SCENED_OK;
}

// ---- Playing -----------------------------------------------------------------------------------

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
    for (size_t i = 0; own->playing && own->nodes && i < own->playing->tracks.count; i++) {
        const track *each = &own->playing->tracks.items[i];
        write_pose(scene, own->nodes[each->target], each->path,
                   clips_of(own->file)->targets.items[each->target].rest[each->path]);
    }
}

static void restart(scened_scene *scene, player *own, const clip_choice *choice) {
    return_to_rest(scene, own);
    *own = (player){.file = own->file,
                    .nodes = own->nodes,
                    .saved = own->saved,
                    .has_choice = true,
                    .choice = *choice,
                    .shown_time = NAN};
    if (!own->nodes) {
        file_cache_release(own->file);
        own->file = NULL;
    }
}

/// Leaves `playing` unset while the file is being read.
static scened_status prepare(const scened_context *self, player *own, scened_error *error) {
    if (!own->file)
        TRY(hold_file(self, &own->file, error));
    if (!own->file->is_ready)
        return SCENED_OK;
    const clip *found = NULL;
    TRY(find_clip(own->file, &own->choice, &found, error));
    if (!own->nodes)
        TRY(find_nodes(self, own, error));
    own->playing = found;
    return SCENED_OK;
}

static double advance(player *own, double step, bool loops) {
    if (step != own->step || loops != own->loops) {
        own->start = isnan(own->shown_time) ? own->start + own->ticks * own->step : own->shown_time;
        own->step = step;
        own->loops = loops;
        own->ticks = 0;
    }
    return clamp_finite(own->start + ++own->ticks * step);
}

static double time_in_clip(double time, double duration, bool loops) {
    if (!loops || duration == 0)
        return fmin(fmax(time, 0), duration);
    time = fmod(time, duration);
    return time < 0 ? time + duration : time;
}

static void on_physics_process(const scened_context *self, double delta) {
    const animation *given = self->settings;
    player *own = self->state;
    if (!own->has_choice || own->choice.index != given->choice.index ||
        strcmp(own->choice.name, given->choice.name) != 0)
        restart(self->scene, own, &given->choice);
    double time = advance(own, clamp_finite(given->speed * delta), given->loops);
    scened_error error;
    if (!own->playing && !own->has_failed && prepare(self, own, &error) != SCENED_OK) {
        own->has_failed = true;
        if (!own->nodes) {
            file_cache_release(own->file);
            own->file = NULL;
        }
        scene_log(self->scene, SCENED_LOG_WARN, "node %" PRIu64 " cannot play its animation: %s",
                  self->node, error.message);
    }
    if (!own->playing || !own->nodes)
        return;
    time = time_in_clip(time, own->playing->duration, given->loops);
    if (time == own->shown_time)
        return;
    own->shown_time = time;
    scened_mark_unsaved(self);
    for (size_t i = 0; i < own->playing->tracks.count; i++) {
        const track *each = &own->playing->tracks.items[i];
        double value[4];
        track_sample(each, time, value);
        write_pose(self->scene, own->nodes[each->target], each->path, value);
    }
}

static const char *on_save(const scened_context *self) {
    player *own = self->state;
    if (!own->has_choice || isnan(own->shown_time))
        return NULL;
    buffer_reset(&own->saved);
    buffer_append_text(&own->saved, "{\"clip\":");
    if (own->choice.index == SIZE_MAX)
        json_write_string(&own->saved, own->choice.name);
    else
        json_write_int(&own->saved, (int64_t)own->choice.index);
    json_write_key(&own->saved, "time");
    json_write_double(&own->saved, own->shown_time);
    buffer_append_char(&own->saved, '}');
    return buffer_text(&own->saved);
}

static void on_restore(const scened_context *self, const scened_json *saved) {
    player *own = self->state;
    clip_choice choice = {0};
    if (parse_clip((const cJSON *)scened_json_get(saved, "clip"), &choice, NULL) != SCENED_OK)
        return;
    restart(self->scene, own, &choice);
    scened_json_number(scened_json_get(saved, "time"), &own->start);
}

static void on_free(void *state, void *user_data) {
    (void)user_data;
    player *own = state;
    file_cache_release(own->file);
    free(own->nodes);
    buffer_free(&own->saved);
}

scened_status animation_register(scened_scene *scene, file_cache *files) {
    TRY(scened_register_behavior(scene, &(scened_behavior){
                                            .name = "animation",
                                            .settings_size = sizeof(animation),
                                            .state_size = sizeof(player),
                                            .user_data = files,
                                            .parse = parse,
                                            .on_physics_process = on_physics_process,
                                            .on_free = on_free,
                                            .on_save = on_save,
                                            .on_restore = on_restore,
                                        }));
    scene->types.items[scene->types.count - 1]->check_node = check_node;
    return SCENED_OK;
}
