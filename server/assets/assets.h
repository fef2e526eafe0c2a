// Loading glTF files and exporting nodes as glTF, which any thread may do.
#ifndef SERVER_ASSETS_ASSETS_H
#define SERVER_ASSETS_ASSETS_H

#include "server/assets/file_cache.h"
#include "server/scene/image.h"

#include <stdatomic.h>

/// As `scene`: the one that the file prefers. In a file with none, every node that has no parent.
#define GLTF_DEFAULT_SCENE SIZE_MAX

/// As `scene`: every node that has no parent, whatever the scenes list.
#define GLTF_EVERY_NODE (SIZE_MAX - 1)

/// Fills an open, empty image. Its top is a node called `name` that holds the scene. For a file,
/// `*clips` is for file_cache_put(), or else to be released, whatever the result.
scened_status gltf_import(const source *from, size_t scene, const char *name, scene_image *plan,
                          cached_file **clips, scened_error *error);

/// Keeps the files that the nodes of an image name, where those lack their content. It reads them
/// with the first three members and the `blobs` of `settings`, and adds to its `stamps`. relink.c
/// says how.
scened_status image_keep_files(scene_image *plan, source *settings, scened_error *error);

typedef struct gltf_export_options {
    const asset_folder *folder;
    size_t max_file, max_size;
    bool is_whole_scene; ///< The top is the root, which glTF's own scene can stand for.
    affine above;        ///< The world transform of the top's parent.
    /// The prop "asset", as JSON, of the nearest node above the top that holds a file, or NULL.
    const char *asset_above;
    blob *content_above; ///< Of that node, or NULL.
    const atomic_bool *is_unwanted;
} gltf_export_options;

/// Appends a document that needs no other file to `out`, and what it lacks to `warnings`.
scened_status gltf_export(scene_image *plan, const gltf_export_options *options, buffer *out,
                          warning_list *warnings, scened_error *error);

#endif
