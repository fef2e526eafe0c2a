// What the layers above ask of the commands.
#ifndef SERVER_COMMANDS_REQUEST_H
#define SERVER_COMMANDS_REQUEST_H

#include "protocol/parser.h"
#include "server/commands/table.h"
#include "server/scene/image.h"

/// A request that was parsed off the loop.
struct long_request {
    parser parsed;
    scened_status status;
    scened_error error;
};

/// `request` may be NULL.
void long_request_free(long_request *request);

/// Runs a request. Unless that leaves the call with a job, its `reply` then holds the whole line,
/// or nothing if the request was quiet. The reply must be empty to begin with. If the call
/// `lacks` something afterwards, nothing was done, and the request is to be run again later.
void request_run(call *self, const char *text, size_t size);

/// Moves the call's job on. Once the call has no job, its `reply` is as after request_run().
job_state request_resume(call *self);

/// Runs a command that finishes at once, all or nothing, and leaves the keys of its result in the
/// reply. Like any edit of a behavior, it heeds no lock and is no part of any undo.
scened_status request_run_for_behavior(call *self, const command *chosen, const cJSON *fields);

/// Writes the line for a failure that belongs to no request.
void request_write_refusal(buffer *out, const scened_error *error);

/// The command `load` for the main scene, all on the caller's thread. `name` may be NULL. A
/// `parent` of SCENED_NO_NODE starts the scene from the file: a whole scene that was saved then
/// becomes that scene, and anything else goes under the root.
scened_status load_now(service *shared, const char *file, scened_id parent, const char *name,
                       scened_id *node, scened_error *error);

/// Reads a file as `load` does, on the caller's thread, into an image of one subtree. `stamps` gets
/// those of all the files that went into it.
scened_status load_image(service *shared, const char *file, scene_image *image, file_stamps *stamps,
                         scened_error *error);

#endif
