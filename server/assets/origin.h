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

/// Finds the nodes that stand for a skin's joints, as renderers do: the nearest relatives of `mesh`
/// that have those "gltfNode" numbers. One that is missing is SCENED_NO_NODE. False if memory ran
/// out.
bool origin_find_joints(scened_scene *scene, scened_id mesh, const uint32_t *joints, size_t count,
                        scened_id *found);

#endif
