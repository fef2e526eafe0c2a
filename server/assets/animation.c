// Reads the animations of a glTF file, and plays them as three.js does.
//
// A file's clips are read once and shared through the cache of files. Their tracks point into the
// file's decoded accessors, which the set takes over. A track that makes no sense is left out with
// a warning, and the rest of its clip plays. The behavior finds the nodes under its own by their
// prop "gltfNode", once, and then samples each track in each tick.
#include "server/assets/animation.h"

#include "protocol/json_write.h"
#include "server/assets/props.h"
#include "server/scene/scene.h"

#include <cglm/quat.h>
#include <inttypes.h>
#include <stdlib.h>

/// A node that some clip moves.
typedef struct clip_target {
    uint32_t gltf_node;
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

static const char *const path_names[TRACK_PATHS] = {"translation", "rotation", "scale"};

const char *const interpolation_names[] = {"LINEAR", "STEP", "CUBICSPLINE"};

track_path track_path_named(const char *name) {
    track_path path = 0;
    while (path < TRACK_PATHS && strcmp(name, path_names[path]) != 0)
        path++;
    return path;
}

interpolation interpolation_named(const char *name) {
    interpolation between = INTERPOLATION_CUBIC;
    while (between > INTERPOLATION_LINEAR && strcmp(name, interpolation_names[between]) != 0)
        between--;
    return between;
}

static size_t width_of(track_path path) {
    return path == TRACK_ROTATION ? 4 : 3;
}

// ---- Reading -----------------------------------------------------------------------------------

typedef struct set_reader {
    clip_set *set;
    gltf *file;
    uint32_t *targets; ///< For each node: at first whether it moves, and then its target.
    bool *is_checked;  ///< For each accessor: whether it has been checked as a list of times.
    scened_error *error;
} set_reader;

static scened_status keep_text(set_reader *self, const char *text, const char **kept) {
    char *copy = ARRAY_RESERVE(self->set->blocks, 1) ? strdup(text) : NULL;
    if (!copy)
        return FAIL_MEMORY(self->error);
    *kept = self->set->blocks.items[self->set->blocks.count++] = copy;
    self->set->size += strlen(copy);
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
    TRY(gltf_require(sampler, key, self->error));
    TRY(gltf_read_accessor(self->file, sampler, key, &own, self->error));
    scened_error fault;
    if (own->width != width || own->elements.count == 0) {
        WARN(self, "accessors[%" PRIu32 "] must have keys of %zu number%s, so it is not played",
             own->index, width, width == 1 ? "" : "s");
    } else if (gltf_decode(self->file, own, &fault) != SCENED_OK) {
        if (fault.code == SCENED_LIMIT)
            return FAIL(self->error, fault.code, "%s", fault.message);
        WARN(self, "%s, so the clip cannot be played", fault.message);
        return into->fault ? SCENED_OK : keep_text(self, fault.message, &into->fault);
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
    if (self->is_checked[index])
        return;
    self->is_checked[index] = true;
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
    const char *name = interpolation_names[INTERPOLATION_LINEAR];
    TRY(gltf_read_text(sampler, "interpolation", &name, self->error));
    read->between = interpolation_named(name);
    if (strcmp(name, interpolation_names[read->between]) != 0)
        WARN(self, "glTF has no interpolation \"%.32s\", so it is linear", name);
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

/// For now, the track's target is its node. A channel of morph weights only adds to the duration.
static scened_status read_channel(set_reader *self, const cJSON *channel, const gltf_list *samplers,
                                  clip *into) {
    const cJSON *target = json_get(channel, "target");
    const char *path = "";
    track read = {0};
    TRY(gltf_read_index(self->file, target, "node", GLTF_NODES, &read.target, self->error));
    if (read.target == GLTF_NONE)
        return SCENED_OK;
    uint32_t sampler = gltf_index_in(json_get(channel, "sampler"));
    if (sampler >= samplers->count)
        return GLTF_FAIL(self->error, "\"sampler\" must be the index of one of its %" PRIu32,
                         samplers->count);
    TRY(gltf_read_text(target, "path", &path, self->error));
    read.path = track_path_named(path);
    if (read.path == TRACK_PATHS && strcmp(path, "weights") != 0)
        WARN(self, "glTF has no path \"%.32s\", so it is not played", path);
    TRY(gltf_within("samplers", sampler, read_sampler(self, samplers->items[sampler], into, &read),
                    self->error));
    if (read.key_count == 0)
        return SCENED_OK;
    self->targets[read.target] = true;
    self->set->size += sizeof read;
    return ARRAY_PUSH(into->tracks, read) ? SCENED_OK : FAIL_MEMORY(self->error);
}

static scened_status read_clip(set_reader *self, const cJSON *animation) {
    if (!ARRAY_PUSH(self->set->clips, (clip){0}))
        return FAIL_MEMORY(self->error);
    clip *read = &self->set->clips.items[self->set->clips.count - 1];
    const cJSON *channel;
    TRY(keep_text(self, gltf_name(animation), &read->name));
    TRY(gltf_read_first(animation, "channels", &channel, self->error));
    gltf_list samplers;
    scened_status status = gltf_read_list(animation, "samplers", &samplers, self->error);
    for (size_t i = 0; channel && status == SCENED_OK; channel = channel->next, i++)
        status =
            gltf_within("channels", i, read_channel(self, channel, &samplers, read), self->error);
    free(samplers.items);
    return status;
}

static scened_status add_target(set_reader *self, uint32_t node) {
    clip_target target = {.gltf_node = node};
    gltf_pose pose;
    TRY(keep_text(self, gltf_name(gltf_item(self->file, GLTF_NODES, node)), &target.name));
    TRY(gltf_read_pose(self->file, node, &pose, self->error));
    memcpy(target.rest[TRACK_TRANSLATION], &pose.position, sizeof pose.position);
    memcpy(target.rest[TRACK_ROTATION], &pose.rotation, sizeof pose.rotation);
    memcpy(target.rest[TRACK_SCALE], &pose.scale, sizeof pose.scale);
    self->targets[node] = (uint32_t)self->set->targets.count;
    self->set->size += sizeof target;
    return ARRAY_PUSH(self->set->targets, target) ? SCENED_OK : FAIL_MEMORY(self->error);
}

static scened_status take_keys(set_reader *self) {
    for (uint32_t i = 0; i < self->file->lists[GLTF_ACCESSORS].count; i++) {
        gltf_accessor *keys = &self->file->accessors[i];
        if (!keys->floats)
            continue;
        if (!ARRAY_PUSH(self->set->blocks, keys->floats))
            return FAIL_MEMORY(self->error);
        self->set->size += keys->elements.count * keys->width * sizeof(float);
        keys->floats = NULL;
    }
    return SCENED_OK;
}

static scened_status read_animations(set_reader *self) {
    const gltf_list *animations = &self->file->lists[GLTF_ANIMATIONS];
    for (uint32_t i = 0; i < animations->count; i++)
        TRY(gltf_within("animations", i, read_clip(self, animations->items[i]), self->error));
    for (uint32_t node = 0; node < self->file->lists[GLTF_NODES].count; node++)
        if (self->targets[node])
            TRY(gltf_within("nodes", node, add_target(self, node), self->error));
    for (size_t i = 0; i < self->set->clips.count; i++) {
        clip *each = &self->set->clips.items[i];
        for (size_t j = 0; j < each->tracks.count; j++)
            each->tracks.items[j].target = self->targets[each->tracks.items[j].target];
    }
    return animations->count > 0 ? take_keys(self) : SCENED_OK;
}

scened_status clip_set_read(clip_set *self, gltf *file, scened_error *error) {
    set_reader reader = {
        .set = self,
        .file = file,
        .targets = calloc(file->lists[GLTF_NODES].count + 1, sizeof(uint32_t)),
        .is_checked = calloc(file->lists[GLTF_ACCESSORS].count + 1, sizeof(bool)),
        .error = error,
    };
    scened_status status =
        reader.targets && reader.is_checked ? read_animations(&reader) : FAIL_MEMORY(error);
    free(reader.targets);
    free(reader.is_checked);
    return status;
}

void clip_set_free(clip_set *self) {
    for (size_t i = 0; i < self->clips.count; i++)
        free(self->clips.items[i].tracks.items);
    for (size_t i = 0; i < self->blocks.count; i++)
        free(self->blocks.items[i]);
    free(self->clips.items);
    free(self->targets.items);
    free(self->blocks.items);
    *self = (clip_set){0};
}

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

static scened_status read_clips(void *set, gltf *file, scened_error *error) {
    return clip_set_read(set, file, error);
}

static size_t weigh_clips(const void *set) {
    return ((const clip_set *)set)->size;
}

static void free_clips(void *set) {
    clip_set_free(set);
}

const file_reader clip_reader = {sizeof(clip_set), read_clips, weigh_clips, free_clips};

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

static bool is_named(scened_scene *scene, scened_id node, const char *name) {
    scened_node_info info;
    return scened_get_info(scene, node, &info) == SCENED_OK && strcmp(info.name, name) == 0;
}

/// A copy, or a node from another file, may claim the same index. The name decides, and then age.
static bool is_better_match(scened_scene *scene, const clip_target *target, scened_id node,
                            scened_id rival) {
    bool has_name = is_named(scene, node, target->name);
    return has_name != is_named(scene, rival, target->name) ? has_name : node < rival;
}

static scened_status find_nodes(const scened_context *self, player *own, scened_error *error) {
    scened_scene *scene = self->scene;
    const clip_set *set = clips_of(own->file);
    if (!(own->nodes = calloc(set->targets.count + 1, sizeof *own->nodes)))
        return FAIL_MEMORY(error);
    for (scened_id node = scened_first_child(scene, self->node); node;) {
        uint32_t index = origin_index(scene, node, "gltfNode");
        const clip_target *target =
            gltf_find_node(set->targets.items, set->targets.count, sizeof *target, index);
        scened_id *found = target ? &own->nodes[target - set->targets.items] : NULL;
        if (found && (!*found || is_better_match(scene, target, node, *found)))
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
