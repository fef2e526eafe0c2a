// Each editor's lists of steps, and the bounds on them.
#ifndef SERVER_EDITING_HISTORY_H
#define SERVER_EDITING_HISTORY_H

#include "server/editing/workspace.h"

/// Makes the edit under way the editor's latest step, or part of it. False if memory ran out.
bool history_add(editor *self, const caption *shown);

/// Gives the first step of `from` the edit under way in place of its own, and moves it to `to`.
void history_turn_over(editor *self, step_list *from, step_list *to);

void history_drop(editor *self, step_list *list, step *dropped);
void history_drop_all(editor *self, step_list *list);

/// Drops the oldest steps until the bounds hold.
void history_trim(editor *self);

#endif
