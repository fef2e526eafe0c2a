// Turns a scene of a glTF file into nodes.
#ifndef SERVER_ASSETS_GLTF_IMPORT_H
#define SERVER_ASSETS_GLTF_IMPORT_H

#include "server/assets/gltf.h"
#include "server/scene/blueprint.h"

/// As `scene`: the one that the file prefers. In a file with none, every node that has no parent.
#define GLTF_DEFAULT_SCENE SIZE_MAX

/// Fills an open, empty blueprint. Its top is a node called `name` that holds the scene.
scened_status gltf_import(gltf *file, size_t scene, const char *name, blueprint *plan,
                          scened_error *error);

#endif
