// A workspace is what the clients that edit one scene share. An editor is one connection's part of
// it: its history and its locks.
#ifndef SERVER_EDITING_EDITOR_H
#define SERVER_EDITING_EDITOR_H

#include <scened/scene.h>

typedef struct workspace workspace;
typedef struct editor editor;

/// `max_steps` is for each editor, and `max_size` for all together. NULL if memory ran out.
workspace *workspace_create(scened_scene *scene, size_t max_steps, size_t max_size);

/// Destroy it after its editors and before its scene. NULL is fine.
void workspace_destroy(workspace *space);

/// `owner` is that of the editor whose lock it is.
typedef void lock_observer(void *user_data, void *owner, scened_id node, bool is_held);
void workspace_observe_locks(workspace *space, lock_observer *observer, void *user_data);

/// Ends the locks on nodes that behaviors have removed.
void workspace_sweep_locks(workspace *space);

/// NULL if memory ran out.
editor *editor_create(workspace *space, uint64_t client, void *owner);

/// Ends its history and its locks. NULL is fine.
void editor_destroy(editor *self);

/// Turning it off forgets every step.
void editor_keep_history(editor *self, bool keeps_history);
bool editor_keeps_history(const editor *self);

#endif
