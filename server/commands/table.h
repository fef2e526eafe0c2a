// The commands. One table gives dispatch, field checks, `help` and docs/commands.md.
#ifndef SERVER_COMMANDS_TABLE_H
#define SERVER_COMMANDS_TABLE_H

#include "server/commands/call.h"

enum command_trait {
    FITS_BATCH = 1,        ///< It only reads or edits nodes.
    EDITS = 2,             ///< It changes what is stored of the scene.
    AS_ONE_EDIT = 4,       ///< Its handler runs between edit_begin() and edit_commit().
    ANYWHERE = 8,          ///< The client need not be in a scene.
    WHOLE_SERVER = 16,     ///< Nor for this, but its token must be for every scene.
    OWNER_MAY_MOVE = 32,   ///< A player may too, on nodes of its own that have `ownerMoves`.
    OWNER_ONLY = 64,       ///< A player may only on nodes of its own.
    MESSAGES_OTHERS = 128, ///< It needs room in the client's share of RESOURCE_MESSAGES.
    AWAITS_TICK = 256,     ///< And this, in that of RESOURCE_INPUT.
    NODE_EDIT = FITS_BATCH | EDITS | AS_ONE_EDIT,
};

typedef struct command {
    const char *name;
    handler *run;
    scened_role role; ///< The least that may run it. Without one, none may.
    unsigned traits;
    const char *summary;
    const value_type *request; ///< Its fields but for `id`, `cmd` and `quiet`, or NULL for none.
    const value_type *reply;   ///< What follows `ok` after a success, or NULL for nothing.
} command;

#define TAKES(...) .request = OBJECT(__VA_ARGS__)
#define REPLIES(...) .reply = OBJECT(__VA_ARGS__)

#define VIEWER SCENED_ROLE_VIEWER
#define PLAYER SCENED_ROLE_PLAYER
#define EDITOR SCENED_ROLE_EDITOR
#define ADMIN SCENED_ROLE_ADMIN

/// The commands under one heading of the manual. Each list ends with {0}.
typedef struct command_subject {
    const char *name;
    const command *lists[8];
} command_subject;

/// Ends with {0}.
extern const command_subject command_table[];

/// Inside it, `subject` is that of `each`.
#define COMMANDS_EACH(each)                                                                        \
    for (const command_subject *subject = command_table; subject->name; subject++)                 \
        for (const command *const *list = subject->lists; *list; list++)                           \
            for (const command *(each) = *list; (each)->name; (each)++)

/// What the server pushes. The first member of each is `event`. Ends with NULL.
extern const value_type *const event_table[];

/// NULL if there is none.
const command *command_named(const char *name);

/// The same, with a suggestion in the error.
scened_status command_find(const char *name, const command **found, scened_error *error);

/// arguments_read() for a whole request.
scened_status command_read(const command *chosen, const cJSON *request, arguments *args,
                           scened_error *error);

extern const value_type request_id_type, role_type;

// The objects that nest inside a request or a file.
extern const value_type new_node_type, near_type, patch_type, node_fields_type,
    transform_fields_type;

/// These stand for the request and the reply of any command that fits in a batch.
extern const value_type batch_command_type, batch_result_type;

handler run_hello;                                                        // clients.c
handler run_create_scene, run_set_scene, run_drop_scene;                  // scenes.c
handler run_use, run_scenes;                                              // scenes.c
handler run_create_token, run_revoke_token, run_kick;                     // clients.c
handler run_help;                                                         // help.c
handler run_status;                                                       // about.c
handler run_add, run_remove, run_detach, run_reparent, run_duplicate;     // structure.c
handler run_set, run_set_camera;                                          // fields.c
handler run_set_transform, run_translate, run_rotate, run_look_at;        // transforms.c
handler run_set_poses;                                                    // poses.c
handler run_get, run_tree, run_find, run_draw_order;                      // queries.c
handler run_pause, run_resume, run_step;                                  // playback.c
handler run_subscribe, run_unsubscribe, run_sync;                         // streams.c
handler run_load;                                                         // load.c
handler run_export;                                                       // export.c
handler run_assets;                                                       // assets.c
handler run_upload;                                                       // upload.c
handler run_undo, run_redo, run_history, run_lock, run_unlock, run_locks; // editing.c
handler run_clients, run_set_presence;                                    // clients.c
handler run_raycast, run_get_body, run_walk, run_jump;                    // bodies.c
handler run_set_velocity, run_set_angular_velocity;                       // bodies.c
handler run_apply_impulse, run_apply_angular_impulse;                     // bodies.c
handler run_emit, run_input;                                              // clients.c
handler run_batch;                                                        // batch.c
handler run_backup;                                                       // scenes.c

// Each writes those of its fields that were given, for `add` and for the command that sets them.
scened_status apply_node_fields(call *self, const arguments *args, scened_id node);
scened_status apply_transform(call *self, const arguments *args, scened_id node);

#endif
