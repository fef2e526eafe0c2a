// Undo and redo. Each is an edit like any other, whose own mementos become the opposite step.
#ifndef SERVER_EDITING_UNDO_H
#define SERVER_EDITING_UNDO_H

#include "server/editing/workspace.h"

/// Plays back the first step of `from`, which must have one, and makes it the first of `to`. A
/// failure changes nothing in the scene and leaves its cause there. If another client's work stands
/// in the way the step is dropped, but after a lock or a limit it can be tried again.
scened_status undo_play(editor *self, step_list *from, step_list *to);

#endif
