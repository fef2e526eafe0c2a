// The props by which `load` records where a node came from.
#ifndef SERVER_ASSETS_ORIGIN_H
#define SERVER_ASSETS_ORIGIN_H

#include "server/assets/gltf.h"

#include <scened/scene.h>

/// A prop that is an index, such as "gltfNode", or GLTF_NONE.
uint32_t origin_index(scened_scene *scene, scened_id node, const char *key);

/// The prop "asset" as JSON, or NULL unless it is a string.
const char *origin_asset(scened_scene *scene, scened_id node);

/// Whether the node holds a glTF file's scene, as the one that `load` returns does.
bool origin_holds_file(scened_scene *scene, scened_id node);

#endif
