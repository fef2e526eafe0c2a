// The steps that edits and their rollbacks are made of. They check nothing and journal nothing,
// apart from those that say they are a whole edit.
#ifndef SERVER_SCENE_STRUCTURE_H
#define SERVER_SCENE_STRUCTURE_H

#include "server/scene/state.h"

/// Makes a plain node with the next id and no place. Link it before anything else can fail.
scened_status structure_create(scened_scene *scene, slot *node);

/// The same for an id that was handed out before, and that no node has now.
scened_status structure_create_as(scened_scene *scene, scened_id id, slot *node);

/// The whole edit: raises a node's revision by one.
scened_status structure_revise(scened_scene *scene, slot node);

/// The whole edit, inside a batch: puts a node after the child `after` of `parent`.
scened_status tree_move_after(scened_scene *scene, slot top, slot parent, slot after);

/// Puts a subtree that has no place after the child `after` of `parent`. NO_SLOT as the parent
/// makes it a detached subtree.
void structure_link(scened_scene *scene, slot top, slot parent, slot after);
void structure_unlink(scened_scene *scene, slot top);

/// Marks an unlinked subtree as removed, or takes that back.
void structure_set_dying(scened_scene *scene, slot top, bool is_dying);

/// Frees a dying subtree.
void structure_destroy(scened_scene *scene, slot top);
void structure_bury_dying(scened_scene *scene);

/// Gives back the part that was there. The node must have a side record.
part *structure_swap_part(scened_scene *scene, slot node, part_kind kind, part *value);
void structure_release_part(scened_scene *scene, part_kind kind, part *value);

/// The whole edit: takes over `value`, which may be NULL for none, even if it fails.
scened_status structure_replace_part(scened_scene *scene, slot node, part_kind kind, part *value);

/// Like that, for a part that was just made: NULL means that memory ran out.
scened_status structure_set_part(scened_scene *scene, slot node, part_kind kind, part *made);

void structure_free_side(scened_scene *scene, slot node);

typedef struct subtree_size {
    size_t nodes, instances;
    uint32_t height; ///< The levels below its top.
} subtree_size;

subtree_size structure_measure(const node_storage *nodes, slot top);

// Each names the flag of its limit.
scened_status structure_check_depth(scened_scene *scene, slot parent, uint32_t height);
scened_status structure_check_count(scened_scene *scene, size_t more_nodes);

#endif
