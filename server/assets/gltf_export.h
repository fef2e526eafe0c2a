// Writes nodes as one glTF document that needs no other file.
#ifndef SERVER_ASSETS_GLTF_EXPORT_H
#define SERVER_ASSETS_GLTF_EXPORT_H

#include "server/assets/folder.h"
#include "server/assets/warnings.h"
#include "server/scene/blueprint.h"

#include <stdatomic.h>

typedef struct gltf_export_options {
    const asset_folder *folder;
    size_t max_file, max_size;
    bool is_whole_scene; ///< The top is the root, which glTF's own scene can stand for.
    affine above;        ///< The world transform of the top's parent.
    /// The prop "asset", as JSON, of the nearest node above the top that holds a file, or NULL.
    const char *asset_above;
    const atomic_bool *is_unwanted;
} gltf_export_options;

/// Appends the document to `out`, and lines that say what it lacks to `warnings`.
scened_status gltf_export(blueprint *plan, const gltf_export_options *options, buffer *out,
                          warning_list *warnings, scened_error *error);

#endif
