// The behavior `animation`, which plays a clip of the file that a node was loaded from.
#ifndef SERVER_STAGE_ANIMATION_H
#define SERVER_STAGE_ANIMATION_H

#include "server/assets/clips.h"
#include "server/stage/stage.h"

/// Its contents are a clip_set.
extern const file_reader clip_reader;

scened_status animation_register(stage *host);

#endif
