// The behavior `animation`, which plays a file's clips on the nodes that were loaded from it.
#ifndef SERVER_ASSETS_ANIMATION_H
#define SERVER_ASSETS_ANIMATION_H

#include "server/assets/clips.h"

#include <scened/scene.h>

scened_status animation_register(scened_scene *scene, file_cache *files);

/// Holds the clips of the file that a node is from, as file_cache_hold() does. Gives NULL and
/// SCENED_OK if it is from none.
scened_status animation_hold_clips(scened_scene *scene, scened_id node, file_cache *files,
                                   bool should_wait, cached_file **file, scened_error *error);

/// Appends to an open object the `clips` of that file that move the node's subtree, and what it is
/// playing, as the command `clips` replies. `file` is ready, or NULL.
scened_status animation_describe(scened_scene *scene, scened_id node, const cached_file *file,
                                 buffer *out, scened_error *error);

#define ANIMATION_BLEND (SIZE_MAX - 1)

/// Gives the index of the clip that a node's `animation` would play in a file that is ready, or
/// ANIMATION_BLEND if the file has all the clips of its blend, or else SIZE_MAX. Unless `moved` is
/// NULL, each node that it writes gets a bit there for each track_path. A failure leaves its cause
/// in the scene's error.
scened_status animation_find_clip(scened_scene *scene, scened_id node, const cached_file *file,
                                  size_t *index, id_map *moved);

#endif
