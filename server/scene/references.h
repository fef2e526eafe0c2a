// Parameters that name a node, as a joint's `to` does.
//
// Such a *reference* may be given as an id or as a path, and is kept as an id. So it outlasts a
// change of name or place, and leads somewhere again when undo brings its *target* back. Paths are
// resolved, and targets checked, by the end of the outermost batch, so a target may come later than
// what names it. A copy of both leads to the copy of the target, and so does an instance.
#ifndef SERVER_SCENE_REFERENCES_H
#define SERVER_SCENE_REFERENCES_H

#include "server/scene/image.h"

// A parameter set's `reference` is an id, SCENED_NO_NODE for null, or one of these.
#define REFERENCE_PATH UINT64_MAX       ///< It has yet to be resolved.
#define REFERENCE_LOST (UINT64_MAX - 1) ///< Spelt 0. A file could not say what it had named.

/// Resolves and checks what the open batch has written. Committing the outermost one does this too.
scened_status references_settle(scened_scene *scene);

/// For an image of `scene` that is to become a file, where ids from outside mean nothing. Those
/// become paths, and `lost` counts the ones that cannot. False if memory ran out.
bool references_close(scene_image *image, scened_scene *scene, size_t *lost);

// ---- For the scene's own files -----------------------------------------------------------------

typedef enum reference_origin {
    REFERENCE_WRITTEN,  ///< By an edit of its node.
    REFERENCE_LOADED,   ///< From a file, which may have been saved with either end unfit.
    REFERENCE_FOLLOWED, ///< From its node's source.
} reference_origin;

/// Gives the `reference` for a type's parameters.
scened_status reference_parse(const behavior_type *type, const cJSON *parameters,
                              scened_id *reference, scened_error *error);

/// Writes parameters without their reference, which might give away a hidden node.
void reference_write_without(buffer *out, const attachment *entry);

bool references_are_in(const part *list);

/// For a behavior that has just been attached, inside a batch.
scened_status reference_note(scened_scene *scene, slot node, const behavior_type *type,
                             reference_origin origin);

/// Resolves what it can in a subtree that is about to be copied.
scened_status references_hasten(scened_scene *scene, slot top);

/// For a node that a graft has built. `places` is as for links_rename(), and may be empty.
scened_status references_rename(scened_scene *scene, slot node, const id_map *places,
                                scened_id first_id, bool is_from_file);

#endif
