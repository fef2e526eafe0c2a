// How the rest of the server learns that nodes have changed.
//
// Whoever cares registers a *reader*, and the scene does not know what it is for. A reader hears in
// either of two ways, keeps what it hears in sets of its own, and empties those at its own pace:
//
// - `on_write` comes at once, for detached nodes too, and again if the write is rolled back. The
//   store and physics use it, since neither can wait for a frame.
// - `on_publish` comes with a *change set*: what differs since the last one, once the transforms
//   have been propagated. An edit that was rolled back leaves no trace in it. Streams use it.
#ifndef SERVER_SCENE_CHANGES_H
#define SERVER_SCENE_CHANGES_H

#include "protocol/support/id_set.h"
#include "server/scene/fields.h"

/// It lasts for the call of `on_publish`, during which every world transform is up to date.
typedef struct change_set {
    bool ends_frame;
    slot_list edited;  ///< node_changes() says how.
    slot_list written; ///< Nodes in the scene with a new local transform or parent, among others.
    const scened_id *moved; ///< Nodes in the scene with a new world transform.
    size_t moved_count;
    const scened_id *destroyed; ///< Nodes that the last change set left in the scene.
    size_t destroyed_count;
    const id_set *batched; ///< Nodes that it left in the scene, and that a batch has since edited.
} change_set;

/// Neither callback may edit the scene, and `on_write` may find it half way through an edit.
typedef struct change_reader {
    void *self;
    field_set fields;         ///< Whose writes it hears of on every node,
    field_set watched_fields; ///< and on those that it has passed to node_watch().
    void (*on_write)(void *self, scened_id node, field_set written);
    void (*on_publish)(void *self, const change_set *changes); ///< Or NULL.
    struct change_reader *next;
} change_reader;

/// The reader must stay where it is, and as it is, until it is removed or the scene is destroyed.
/// It may remove itself from its `on_write`.
void scene_add_reader(scened_scene *scene, change_reader *reader);
void scene_remove_reader(scened_scene *scene, change_reader *reader);

/// Lets a reader follow a few nodes at no cost to the others. The watch ends with the next write
/// that it reports, so a node that moves a thousand times between two looks is reported once.
static inline void node_watch(node_storage *nodes, slot node) {
    put_flags(nodes, node, NODE_WATCHED, NODE_WATCHED);
}

/// How a node differs from the last change set, apart from its transform.
field_set node_changes(const node_storage *nodes, slot node);

/// Hands out a change set now, in the middle of a frame. Not for a callback or a batch.
scened_status scene_publish(scened_scene *scene);

#endif
