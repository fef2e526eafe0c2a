#include "server/assets/clips.h"

#include "protocol/support/math3d.h"
#include "server/assets/gltf_data.h"

#include <inttypes.h>
#include <stdlib.h>

static const char *const path_names[TRACK_PATHS] = {"translation", "rotation", "scale"};

static size_t width_of(track_path path) {
    return path == TRACK_ROTATION ? 4 : 3;
}

// ---- Reading -----------------------------------------------------------------------------------

typedef struct clip_reader {
    clip_set *set;
    gltf *file;
    uint32_t *targets; ///< For each node: at first whether it moves, and then its target.
    bool *is_in_order; ///< For each accessor: whether it has been checked as a list of times.
    scened_error *error;
} clip_reader;

static scened_status keep_name(clip_reader *self, const cJSON *object, const char **name) {
    *name = "";
    TRY(gltf_read_text(object, "name", name, self->error));
    char *copy = ARRAY_RESERVE(self->set->blocks, 1) ? strdup(*name) : NULL;
    if (!copy)
        return FAIL_MEMORY(self->error);
    *name = self->set->blocks.items[self->set->blocks.count++] = copy;
    self->set->size += strlen(copy);
    return SCENED_OK;
}

static scened_status read_keys(clip_reader *self, const cJSON *sampler, const char *key,
                               size_t width, uint32_t *index) {
    TRY(gltf_require(sampler, key, self->error));
    TRY(gltf_read_index(self->file, sampler, key, GLTF_ACCESSORS, index, self->error));
    const gltf_accessor *keys = &self->file->accessors[*index];
    if (keys->width != width || keys->elements.count == 0)
        return GLTF_FAIL(self->error,
                         "its \"%s\", accessors[%" PRIu32 "], must have keys of %zu number%s", key,
                         *index, width, width == 1 ? "" : "s");
    return gltf_decode(self->file, *index, self->error);
}

static scened_status read_times(clip_reader *self, const cJSON *sampler, track *read) {
    uint32_t index;
    TRY(read_keys(self, sampler, "input", 1, &index));
    read->times = self->file->accessors[index].floats;
    read->key_count = self->file->accessors[index].elements.count;
    for (size_t i = 1; i < read->key_count && !self->is_in_order[index]; i++)
        if (read->times[i] < read->times[i - 1])
            return GLTF_FAIL(self->error,
                             "the times in accessors[%" PRIu32 "] go backwards at key %zu", index,
                             i);
    self->is_in_order[index] = true;
    return SCENED_OK;
}

static scened_status read_sampler(clip_reader *self, const cJSON *sampler, track *read) {
    static const char *const names[] = {"LINEAR", "STEP", "CUBICSPLINE"};
    TRY(read_times(self, sampler, read));
    if (read->path == TRACK_PATHS)
        return SCENED_OK;
    const char *name = names[INTERPOLATION_LINEAR];
    TRY(gltf_read_text(sampler, "interpolation", &name, self->error));
    while (strcmp(name, names[read->between]) != 0)
        if (++read->between == COUNT_OF(names))
            return GLTF_FAIL(self->error, "glTF has no interpolation \"%.32s\"", name);
    uint32_t index;
    TRY(read_keys(self, sampler, "output", width_of(read->path), &index));
    const gltf_accessor *values = &self->file->accessors[index];
    size_t wanted = read->key_count * (read->between == INTERPOLATION_CUBIC ? 3 : 1);
    if (values->elements.count != wanted)
        return GLTF_FAIL(self->error,
                         "its %zu times need %zu values, but accessors[%" PRIu32 "] has %zu",
                         read->key_count, wanted, index, values->elements.count);
    read->values = values->floats;
    return SCENED_OK;
}

/// For now, the track's target is its node. A channel of morph weights only adds to the duration.
static scened_status read_channel(clip_reader *self, const cJSON *channel,
                                  const gltf_list *samplers, clip *into) {
    const cJSON *target = json_get(channel, "target");
    const char *path = "";
    size_t sampler = 0;
    track read = {0};
    TRY(gltf_require(channel, "sampler", self->error));
    TRY(gltf_read_size(channel, "sampler", &sampler, self->error));
    if (sampler >= samplers->count)
        return GLTF_FAIL(self->error, "\"sampler\" is %zu, but the animation has %" PRIu32, sampler,
                         samplers->count);
    TRY(gltf_read_index(self->file, target, "node", GLTF_NODES, &read.target, self->error));
    if (read.target == GLTF_NONE)
        return SCENED_OK;
    TRY(gltf_read_text(target, "path", &path, self->error));
    while (read.path < TRACK_PATHS && strcmp(path, path_names[read.path]) != 0)
        read.path++;
    TRY(gltf_within("samplers", sampler, read_sampler(self, samplers->items[sampler], &read),
                    self->error));
    into->duration = fmax(into->duration, read.times[read.key_count - 1]);
    if (read.path == TRACK_PATHS)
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
    TRY(keep_name(self, animation, &read->name));
    TRY(gltf_read_first(animation, "channels", &channel, self->error));
    gltf_list samplers;
    scened_status status = gltf_read_list(animation, "samplers", &samplers, self->error);
    for (size_t i = 0; channel && status == SCENED_OK; channel = channel->next, i++)
        status =
            gltf_within("channels", i, read_channel(self, channel, &samplers, read), self->error);
    free(samplers.items);
    read->is_unreadable = self->file->met_packed_view;
    self->file->met_packed_view = false;
    return read->is_unreadable ? SCENED_OK : status;
}

static scened_status add_target(clip_reader *self, uint32_t node) {
    const cJSON *json = gltf_item(self->file, GLTF_NODES, node);
    clip_target target = {.gltf_node = node, .rest = {{0}, {0, 0, 0, 1}, {1, 1, 1}}};
    TRY(keep_name(self, json, &target.name));
    for (track_path path = 0; path < TRACK_PATHS; path++)
        TRY(gltf_read_numbers(json, path_names[path], target.rest[path], (int)width_of(path),
                              self->error));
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
        .is_in_order = calloc(file->lists[GLTF_ACCESSORS].count + 1, sizeof(bool)),
        .error = error,
    };
    scened_status status =
        reader.targets && reader.is_in_order ? read_clips(&reader) : FAIL_MEMORY(error);
    free(reader.targets);
    free(reader.is_in_order);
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

static int compare_target(const void *gltf_node, const void *target) {
    uint32_t wanted = *(const uint32_t *)gltf_node, own = ((const clip_target *)target)->gltf_node;
    return (wanted > own) - (wanted < own);
}

const clip_target *clip_set_find_target(const clip_set *self, uint32_t gltf_node) {
    if (self->targets.count == 0)
        return NULL;
    return bsearch(&gltf_node, self->targets.items, self->targets.count, sizeof(clip_target),
                   compare_target);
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
