// Decides what the next part of a view's frame says.
#ifndef SERVER_STREAM_COMPOSE_H
#define SERVER_STREAM_COMPOSE_H

#include "server/stream/draft.h"
#include "server/stream/view.h"

/// Moves about 256 KiB, or 16 if it `is_small`, of what is pending from a view that is due into an
/// empty draft, all but its `seq` and `time`. The view must have absorbed every change. False if
/// there is nothing to send.
bool compose_part(view *self, scened_scene *scene, bool is_small, draft *frame);

#endif
