#include "server/assets/animation.h"

#include "protocol/json_write.h"
#include "server/assets/props.h"
#include "server/scene/state.h"

#include <inttypes.h>
#include <stdlib.h>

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
        const clip_target *target = clip_set_find_target(set, index);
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
