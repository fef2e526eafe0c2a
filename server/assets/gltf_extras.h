// Custom properties, which glTF keeps in `extras`, and how they stay apart from scened's own props.
//
// A node's extras become its props. Those that scened would read as its own go into the prop
// "nodeExtras" instead, and an export puts them back. In the other direction, a prop that a load
// would set aside in that way is exported under GLTF_OWN_EXTRAS.
#ifndef SERVER_ASSETS_GLTF_EXTRAS_H
#define SERVER_ASSETS_GLTF_EXTRAS_H

#include "protocol/json_read.h"

/// The key in a node's `extras` under which an export keeps what glTF has no place for: "type",
/// "props", and in "mesh" the props that its mesh was made from.
#define GLTF_OWN_EXTRAS "scened"

/// What a glTF node is loaded as, which decides the props that mean something on it.
typedef enum gltf_role {
    ROLE_EMPTY,
    ROLE_SCENE, ///< The node that holds a file's scene.
    ROLE_MODEL, ///< A mesh from a file.
    ROLE_SHAPE, ///< A mesh without a file.
    ROLE_CAMERA,
    ROLE_LIGHT,
} gltf_role;

/// `keys` ends with NULL, or is NULL.
bool gltf_is_listed(const char *const *keys, const char *key);

/// Whether scened would take this member of a node's extras for one of its own props.
bool gltf_is_own_prop(gltf_role role, const cJSON *member);

/// The member GLTF_OWN_EXTRAS of `extras`, if it has the form that an export gives it, or NULL.
const cJSON *gltf_own_extras(const cJSON *extras);

#endif
