// Keeps scenes and tokens in a folder: decides when to commit, and knows what has reached the disk.
//
// One commit is under way at a time, on another thread. Whatever changes meanwhile gathers as a bit
// for each node, and becomes the next. So the slower the disk, the more edits share a commit.
#ifndef SERVER_STORE_STORE_H
#define SERVER_STORE_STORE_H

#include "server/base/job.h"
#include "server/base/timing.h"
#include "server/store/backend.h"

#include <scened/scene.h>

/// The seconds between two saves of the tick and of what behaviors did, and between two tries of a
/// disk that has failed.
#define STORE_INTERVAL 0.5

typedef struct store store;

/// Names a commit. Later ones are higher, and include all that earlier ones failed to write.
typedef uint64_t ticket;

/// What it points to must outlive the store.
typedef struct store_options {
    const char *folder;
    scened_scene *scene; ///< "main". It has only its root. The store logs through it.
    job_runner workers;  ///< For the store alone, so that no other work delays a commit.
    time_source *now;
    histogram *commit_time;
    // What is stored replaces these three. Otherwise they are stored as they are.
    char (*epoch)[17];
    uint64_t *last_client_id;
    uint8_t (*secret)[SECRET_SIZE];
    /// store_open() calls this for each stored scene but "main", oldest first. It gives a scene
    /// with only its root, which stays the owner's.
    scened_status (*make_scene)(void *owner, const char *name, scened_scene **made,
                                scened_error *error);
    /// And this for each stored token, whose texts last only for the call.
    scened_status (*take_token)(void *owner, const token_row *token, scened_error *error);
    /// Called when a commit has succeeded or failed, and when the writer is free again.
    void (*on_change)(void *owner);
    void *owner;
} store_options;

/// Restores the scenes, and blocks until that is done. A refusal leaves the files as they were, and
/// scenes that are fit only to be destroyed. `error` is not NULL.
scened_status store_open(const store_options *options, store **opened, scened_error *error);

/// Saves what is left, or logs that it cannot. The scenes must still be there. NULL is ignored.
void store_close(store *self);

/// Whether any node of "main" had been stored before the folder was opened.
bool store_was_used(const store *self);

/// A number that no other scene in this epoch has had, or 0 for "main".
uint64_t store_scene_serial(const store *self, const scened_scene *scene);

// The next four are like edits: they act at once, and the next commit stores them.

/// Keeps another scene, with whatever nodes it has, under a name that no kept scene has.
scened_status store_add_scene(store *self, const char *name, scened_scene *scene,
                              scened_error *error);

/// Deletes a scene other than "main". It may then be destroyed at once, and its name used again.
void store_drop_scene(store *self, scened_scene *scene);

/// Copies a token, in place of any with its hash. SCENED_LIMIT if too many wait for the disk.
scened_status store_put_token(store *self, const token_row *token, scened_error *error);
scened_status store_delete_token(store *self, const uint8_t hash[TOKEN_HASH_SIZE],
                                 scened_error *error);

/// Asks for every edit so far to be committed soon.
ticket store_request(store *self);

/// The same, with what behaviors have moved as well.
ticket store_request_all(store *self);

/// Whether that commit, or a later one, is on disk.
bool store_is_saved(const store *self, ticket wanted);

/// Whether it was tried and failed, with none since having succeeded.
bool store_has_failed(const store *self, ticket wanted);

/// Gives SCENED_IO_ERROR from a failed commit until one succeeds.
scened_status store_check(const store *self, scened_error *error);

/// Refuses a client id that a restart could give out again.
scened_status store_check_client(const store *self, uint64_t id, scened_error *error);

/// When store_advance() next has something to do.
double store_deadline(const store *self);

/// Starts a commit if one is due. It never blocks. Not for a callback.
void store_advance(store *self, double now);

/// Takes note of a commit that has ended, as a running loop does by itself.
void store_collect(store *self);

/// Blocks until a commit that was asked for has succeeded or failed. Not for a callback or a batch.
scened_status store_wait(store *self, ticket wanted, scened_error *error);

enum {
    MAX_BACKUP_NAME = 100,
};

typedef struct backup {
    char file[sizeof "backups/.db" + MAX_BACKUP_NAME]; ///< Within the data folder.
    uint64_t size;
} backup;

/// Checks a client's name for a backup. NULL names it after the time.
scened_status backup_plan(backup *self, const char *name, scened_error *error);

/// Copies the last commit, and blocks until the copy is on disk or `is_unwanted` is set. Any thread
/// may call it, but only one at a time. A failure leaves no file.
scened_status backup_write(backup *self, const store *from, atomic_bool *is_unwanted,
                           scened_error *error);

#endif
