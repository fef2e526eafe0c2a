// Runs on_exit_scene, on_enter_scene and on_ready, once the edits that call for them are final.
//
// An edit only takes note of the instances that it affects. Settling then compares where each one
// is with what it has been told, so a node that a batch adds and removes hears nothing.
#ifndef SERVER_SCENE_LIFECYCLE_H
#define SERVER_SCENE_LIFECYCLE_H

#include "server/scene/instances.h"

typedef struct lifecycle_note {
    instance *running;
    bool has_left; ///< It had entered, and was taken from its place.
} lifecycle_note;

typedef struct lifecycle {
    ARRAY(lifecycle_note) notes;
    instance_list entering, readying;
    size_t rounds, chained_calls;
    /// Counts the passes, events and edits from outside, each of which starts a run of callbacks.
    uint64_t runs;
} lifecycle;

/// Makes room for `count` more notes.
scened_status lifecycle_reserve(scened_scene *scene, size_t count);

// Each needs room for the instances that it notes.
void lifecycle_note_instance(scened_scene *scene, instance *running, bool has_left);
void lifecycle_note_node(scened_scene *scene, slot node, bool has_left);
void lifecycle_note_subtree(scened_scene *scene, slot top, bool has_left);

/// Forgets all but the first `count` notes.
void lifecycle_forget(scened_scene *scene, size_t count);

/// Ends an edit: runs the callbacks that are due and frees removed nodes, unless a batch is open or
/// a callback is running. Always SCENED_OK.
scened_status lifecycle_settle(scened_scene *scene);

/// The same between two callbacks of a pass, as part of its run.
void lifecycle_settle_in_pass(scened_scene *scene, const instance *last_called);

void lifecycle_free(scened_scene *scene);

#endif
