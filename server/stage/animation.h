// The behavior `animation`, which plays a clip of the file that a node was loaded from.
#ifndef SERVER_STAGE_ANIMATION_H
#define SERVER_STAGE_ANIMATION_H

#include "server/stage/stage.h"

scened_status animation_register(stage *host);

#endif
