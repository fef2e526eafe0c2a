// The behavior `animation`, which plays a clip of the file that a node was loaded from.
#ifndef SERVER_ASSETS_ANIMATION_H
#define SERVER_ASSETS_ANIMATION_H

#include "server/assets/clips.h"
#include "server/assets/file_cache.h"

#include <scened/scene.h>

/// Its contents are a clip_set.
extern const file_reader clip_reader;

scened_status animation_register(scened_scene *scene, file_cache *files);

#endif
