// A node's props, for callers that hold parsed JSON already.
#ifndef SERVER_SCENE_PROPS_H
#define SERVER_SCENE_PROPS_H

#include "protocol/json_read.h"

#include <scened/scene.h>

/// scened_merge_props() without the round trip through text.
scened_status props_merge(scened_scene *scene, scened_id node, const cJSON *object);

#endif
