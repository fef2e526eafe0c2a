// A change set, sorted once into sets of ids that each view can match against its own.
#ifndef SERVER_STREAM_DIGEST_H
#define SERVER_STREAM_DIGEST_H

#include "server/scene/state.h"
#include "server/stream/node_fields.h"

/// In a field_set, stands for a node's place among its siblings.
#define ORDER_BIT FIELD_BIT(FIELD_COUNT)

/// Starts as {0}. All but `gone` hold only nodes that are in the scene.
typedef struct digest {
    id_set gone;   ///< Destroyed or detached.
    id_set placed; ///< New to the scene, or under a new parent.
    id_set regrouped;
    id_set shown_or_hidden;
    id_set edited; ///< digest_edited_fields() says how.
    id_set moved;
    id_set written; ///< With a new local transform.
    id_set teleported;
    bool pause_changed;
    bool paused;
} digest;

/// Leaves `written` empty unless it is wanted. False if memory ran out.
bool digest_read(digest *news, const scened_scene *scene, const change_set *changes,
                 bool wants_written);
void digest_free(digest *news);

/// Only while the change set lasts.
field_set digest_edited_fields(const node_storage *nodes, scened_id id);

#endif
