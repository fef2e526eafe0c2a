// When a scene gets a version, and which of its versions stay.
//
// A version starts as a *draft*: an image of the scene, taken at one moment. A worker writes that
// as bytes, and works out which older ones no longer fit. A stage's drafts go one at a time, in
// order.
#ifndef SERVER_SERVICE_VERSIONS_H
#define SERVER_SERVICE_VERSIONS_H

#include "server/scene/image.h"
#include "server/service/client.h"

enum {
    MAX_NAMED_VERSIONS = 1000,
    MAX_AUTOMATIC_VERSIONS = 200,
};

/// Refuses a number that no version of the scene has.
scened_status versions_find(const stage *host, uint64_t number, scene_version **found,
                            scened_error *error);

/// Fills an empty image from a version's bytes. It belongs on a worker.
scened_status versions_read(blob *bytes, uint64_t number, const scened_server_options *limits,
                            scene_image *into, scened_error *error);

// ---- Waiting for drafts ------------------------------------------------------------------------

/// Starts as {0}, and must stay where it is.
typedef struct draft_wait {
    client *waiter; ///< NULL unless it is waiting.
    uint64_t number;
    scened_error outcome; ///< Of the draft that it waited for.
    LIST_ENTRY(draft_wait) link;
} draft_wait;

/// Has the client woken when the latest draft of its scene has ended, if there is one.
void draft_wait_begin(draft_wait *self, client *waiter);
void draft_wait_cancel(draft_wait *self);

// ---- Taking one --------------------------------------------------------------------------------

typedef struct version_draft version_draft;

/// A draft of the scene that the client is in, with no image yet. `name` is NULL for an automatic
/// one. NULL if memory ran out. Unless it is submitted, end it with draft_discard().
version_draft *draft_create(client *author, version_reason reason, const char *name);

/// It is the caller's to fill, with image_take_scene().
scene_image *draft_image(version_draft *self);

/// NULL is ignored.
void draft_discard(version_draft *self);

/// Takes it over, and begins `wait` for it unless that is NULL. The stage must have fewer than
/// MAX_DRAFTS. If it comes before a removal or a restore, that edit reaches the disk only with it.
void draft_submit(version_draft *self, draft_wait *wait, client *waiter);

// ---- Automatic versions ------------------------------------------------------------------------

/// For a client's edit that is about to be committed: whether the scene as it was before should be
/// a version, and why.
bool versions_want_one(const client *author, version_reason *reason);

/// Takes that version, once the edit has been rolled back. A failure is logged.
void versions_take_automatic(client *author, version_reason reason);

#endif
