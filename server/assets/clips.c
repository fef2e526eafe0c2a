// Reads the animations of a glTF file, and samples their tracks.
//
// A file's clips are read once and shared through the cache of files. Their tracks point into the
// file's decoded accessors, which the set takes over. A track that makes no sense is left out with
// a warning, and the rest of its clip plays.
#include "server/assets/clips.h"

#include "server/assets/props.h"

#include <cglm/quat.h>
#include <inttypes.h>
#include <stdlib.h>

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

/// Gives the index of a node's target, which lacks its name and pose until all clips have been
/// read.
static scened_status find_target(set_reader *self, uint32_t node, uint32_t *index) {
    clip_set *set = self->set;
    clip_target fresh = {.node = node, .first_clip = (uint32_t)set->clips.count - 1};
    if (!id_map_get(&set->target_numbers, node) &&
        !(ARRAY_PUSH(set->targets, fresh) &&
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

/// Only rotations are mixed as floats: a position far from its parent would move in visible steps.
void track_sample(const track *self, double time, double value[4]) {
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
