// The parameters of the behavior `animation`, once they have been parsed.
#ifndef SERVER_ASSETS_ANIMATION_SETTINGS_H
#define SERVER_ASSETS_ANIMATION_SETTINGS_H

#include "protocol/json_read.h"

#include <scened/behavior.h>

enum {
    MAX_CLIP_NAME = 1024,
    MAX_BLENDED = 16,
    MAX_BLENDED_NAMES = 2048, ///< Bytes, of all together.
    MAX_WEIGHT = 1000000,
};

#define BY_NAME SIZE_MAX
#define FIRST_THAT_FITS (SIZE_MAX - 1)

/// Which clip to play.
typedef struct clip_choice {
    size_t index;     ///< Or one of the two above.
    const char *name; ///< Empty unless it is BY_NAME.
} clip_choice;

typedef struct weighted_clip {
    clip_choice choice;
    double weight;
} weighted_clip;

typedef struct clip_timing {
    double speed, fade;
    double time; ///< NAN if it was not given.
    bool loops;
} clip_timing;

typedef struct animation {
    clip_timing timing;
    bool is_blend;
    size_t count;
    weighted_clip clips[MAX_BLENDED];
    char names[MAX_BLENDED_NAMES + MAX_BLENDED]; ///< The choices point here.
} animation;

/// A behavior's `parse`, which fills an `animation`.
scened_status animation_parse(const scened_json *parameters, void *settings, void *user_data,
                              scened_error *error);

/// NULL if the parameters do not name it.
const weighted_clip *animation_given_clip(const animation *given, clip_choice choice);

/// `value` may be NULL. A name stays in it.
scened_status clip_choice_parse(const cJSON *value, clip_choice *choice, scened_error *error);

bool clip_choice_equal(clip_choice a, clip_choice b);

bool is_clip_weight(const cJSON *value);

#endif
