// Reads the animations of a glTF file, and samples their tracks as three.js does.
//
// A track that makes no sense is left out with a warning, and the rest of its clip plays. Tracks
// point into the file's decoded accessors, which the set takes over, so shared keys are kept once.
#include "server/assets/clips.h"

#include <inttypes.h>
#include <stdlib.h>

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

typedef struct clip_reader {
    clip_set *set;
    gltf *file;
    uint32_t *targets; ///< For each node: at first whether it moves, and then its target.
    bool *is_checked;  ///< For each accessor: whether it has been checked as a list of times.
    scened_error *error;
} clip_reader;

static scened_status keep_text(clip_reader *self, const char *text, const char **kept) {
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
static scened_status read_keys(clip_reader *self, const cJSON *sampler, const char *key,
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

static void check_order(clip_reader *self, const gltf_accessor *times) {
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
static scened_status read_sampler(clip_reader *self, const cJSON *sampler, clip *into,
                                  track *read) {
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
static scened_status read_channel(clip_reader *self, const cJSON *channel,
                                  const gltf_list *samplers, clip *into) {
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

static scened_status read_clip(clip_reader *self, const cJSON *animation) {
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

static scened_status add_target(clip_reader *self, uint32_t node) {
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

static scened_status take_keys(clip_reader *self) {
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

static scened_status read_clips(clip_reader *self) {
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
    clip_reader reader = {
        .set = self,
        .file = file,
        .targets = calloc(file->lists[GLTF_NODES].count + 1, sizeof(uint32_t)),
        .is_checked = calloc(file->lists[GLTF_ACCESSORS].count + 1, sizeof(bool)),
        .error = error,
    };
    scened_status status =
        reader.targets && reader.is_checked ? read_clips(&reader) : FAIL_MEMORY(error);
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

// ---- Playing -----------------------------------------------------------------------------------

const clip_target *clip_set_find_target(const clip_set *self, uint32_t gltf_node) {
    return gltf_find_node(self->targets.items, self->targets.count, sizeof(clip_target), gltf_node);
}

/// The last key at or before `time`, or else the first.
static size_t key_before(const track *self, double time) {
    size_t low = 0, high = self->key_count;
    while (high - low > 1) {
        size_t middle = low + (high - low) / 2;
        *(self->times[middle] <= time ? &low : &high) = middle;
    }
    return low;
}

static scened_quat unit_quat(const float q[4]) {
    scened_quat read = {q[0], q[1], q[2], q[3]};
    return quat_normalize(&read) ? read : QUAT_IDENTITY;
}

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
        scened_quat turned = quat_slerp(unit_quat(from), unit_quat(to), t);
        memcpy(value, &turned, sizeof turned);
    } else {
        for (size_t i = 0; i < width; i++)
            value[i] = from[i] + ((double)to[i] - from[i]) * t;
    }
}
