// A change set, sorted once into sets of ids that each view can match against its own.
#ifndef SERVER_STREAM_DIGEST_H
#define SERVER_STREAM_DIGEST_H

#include "server/scene/scene.h"

/// Starts as {0}. All but `gone` hold only nodes that are in the scene.
typedef struct digest {
    id_set gone;   ///< Destroyed or detached.
    id_set placed; ///< New to the scene, or under a new parent.
    id_set regrouped;
    id_set screened; ///< With another audience.
    id_set shown_or_hidden;
    id_set edited; ///< digest_edited_fields() says how.
    id_set revised;
    id_set moved;
    id_set written; ///< With a new local transform.
    id_set teleported;
    id_set linked;     ///< With changes that make sense only together. See digest_find_linked().
    field_set changes; ///< Those of all of `edited` together.
    bool pause_changed;
    bool paused;
} digest;

/// Leaves `written` empty unless it is wanted. False if memory ran out.
bool digest_read(digest *news, const scened_scene *scene, const change_set *changes,
                 bool wants_written);

/// Fills `linked`, after digest_read(): the nodes that a batch changed, and those with a new place
/// in the tree. False if memory ran out.
bool digest_find_linked(digest *news, const node_storage *nodes, const change_set *changes);

void digest_free(digest *news);

/// The fields that were written on any of the edited nodes.
field_set digest_all_edited_fields(const digest *news);

/// Only while the change set lasts.
field_set digest_edited_fields(const node_storage *nodes, scened_id id);

#endif
