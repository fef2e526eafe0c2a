// Parses the parameters of the behavior `animation`, in which `clip` is a blend of one.
//
// No file is known here, so a choice stays a name or an index until a player looks it up.
#include "server/assets/animation_settings.h"

#include "protocol/support/error.h"

#include <math.h>
#include <string.h>

bool clip_choice_equal(clip_choice a, clip_choice b) {
    return a.index == b.index && strcmp(a.name, b.name) == 0;
}

const weighted_clip *animation_given_clip(const animation *given, clip_choice choice) {
    for (size_t i = 0; i < given->count; i++)
        if (clip_choice_equal(given->clips[i].choice, choice))
            return &given->clips[i];
    return NULL;
}

scened_status clip_choice_parse(const cJSON *value, clip_choice *choice, scened_error *error) {
    uint64_t index;
    *choice = (clip_choice){FIRST_THAT_FITS, ""};
    if (!value)
        return SCENED_OK;
    if (json_to_uint(value, UINT32_MAX, &index))
        choice->index = index;
    else if (cJSON_IsString(value) && strlen(value->valuestring) <= MAX_CLIP_NAME)
        *choice = (clip_choice){BY_NAME, value->valuestring};
    else
        return FAIL(error, SCENED_INVALID_ARGUMENT,
                    "\"clip\" must be an index from 0, or a name of at most %d bytes",
                    MAX_CLIP_NAME);
    return SCENED_OK;
}

bool is_clip_weight(const cJSON *value) {
    return cJSON_IsNumber(value) && value->valuedouble >= 0 && value->valuedouble <= MAX_WEIGHT;
}

static scened_status parse_blend(const cJSON *blend, animation *given, scened_error *error) {
    if (!cJSON_IsObject(blend))
        return FAIL(error, SCENED_INVALID_ARGUMENT,
                    "\"blend\" must be an object of clips' names and their weights, not %s",
                    json_kind(blend));
    size_t bytes = 0;
    for (const cJSON *each = blend->child; each; each = each->next) {
        size_t length = strlen(each->string);
        bytes += length;
        if (given->count == MAX_BLENDED)
            return FAIL(error, SCENED_INVALID_ARGUMENT, "\"blend\" takes at most %d clips, not %d",
                        MAX_BLENDED, cJSON_GetArraySize(blend));
        if (length > MAX_CLIP_NAME || bytes > MAX_BLENDED_NAMES)
            return FAIL(error, SCENED_INVALID_ARGUMENT,
                        "the names in \"blend\" may have %d bytes each, and %d together",
                        MAX_CLIP_NAME, MAX_BLENDED_NAMES);
        if (!is_clip_weight(each))
            return FAIL(error, SCENED_INVALID_ARGUMENT,
                        "the weight of \"%.64s\" in \"blend\" must be a number from 0 to %d",
                        each->string, MAX_WEIGHT);
        given->clips[given->count++] = (weighted_clip){{BY_NAME, each->string}, each->valuedouble};
    }
    return SCENED_OK;
}

static scened_status parse_clips(const cJSON *parameters, animation *given, scened_error *error) {
    const cJSON *single = json_get(parameters, "clip"), *blend = json_get(parameters, "blend");
    if (single && blend)
        return FAIL(error, SCENED_INVALID_ARGUMENT, "it takes \"clip\" or \"blend\", not both");
    given->is_blend = blend;
    if (blend) {
        TRY(parse_blend(blend, given, error));
    } else {
        given->clips[given->count++].weight = 1;
        TRY(clip_choice_parse(single, &given->clips[0].choice, error));
    }
    char *spare = given->names;
    for (size_t i = 0; i < given->count; i++) {
        size_t size = strlen(given->clips[i].choice.name) + 1;
        given->clips[i].choice.name = memcpy(spare, given->clips[i].choice.name, size);
        spare += size;
    }
    return SCENED_OK;
}

scened_status animation_parse(const scened_json *parameters, void *settings, void *user_data,
                              scened_error *error) {
    (void)user_data;
    animation *given = settings;
    given->timing = (clip_timing){.speed = 1, .time = NAN, .loops = true};
    for (const scened_json *item = scened_json_first(parameters); item;
         item = scened_json_next(item)) {
        const char *key = scened_json_key(item);
        if (strcmp(key, "speed") == 0) {
            if (!scened_json_number(item, &given->timing.speed))
                return FAIL(error, SCENED_INVALID_ARGUMENT, "\"speed\" must be a number");
        } else if (strcmp(key, "time") == 0) {
            if (!scened_json_number(item, &given->timing.time))
                return FAIL(error, SCENED_INVALID_ARGUMENT, "\"time\" must be a number of seconds");
        } else if (strcmp(key, "fade") == 0) {
            if (!scened_json_number(item, &given->timing.fade) || given->timing.fade < 0)
                return FAIL(error, SCENED_INVALID_ARGUMENT,
                            "\"fade\" must be a number of seconds, from 0");
        } else if (strcmp(key, "loop") == 0) {
            if (!scened_json_bool(item, &given->timing.loops))
                return FAIL(error, SCENED_INVALID_ARGUMENT, "\"loop\" must be true or false");
        } else if (strcmp(key, "clip") != 0 && strcmp(key, "blend") != 0) {
            return FAIL(error, SCENED_INVALID_ARGUMENT,
                        "unknown parameter \"%.64s\"; it takes \"clip\", \"blend\", \"fade\", "
                        "\"speed\", \"loop\" and \"time\"",
                        key);
        }
    }
    return parse_clips((const cJSON *)parameters, given, error);
}
