// One request on its way to a reply, and the helpers that its handler works with.
#ifndef SERVER_COMMANDS_CALL_H
#define SERVER_COMMANDS_CALL_H

#include "protocol/json_write.h"
#include "protocol/support/error.h"
#include "server/commands/arguments.h"
#include "server/editing/editor.h"
#include "server/service/client.h"

typedef struct call call;
typedef struct batch batch;
typedef struct long_request long_request;

/// A step of a command that cannot finish at once. It does about a millisecond of work at most, or
/// one tick. After JOB_FAILED the call's `error` says why, and after JOB_WAITING the next step
/// comes when the client is woken or its subscription has settled.
typedef job_state call_step(call *self, job *own);

/// Set `service`, `client` and `member`, and zero the rest. It serves one request after another.
struct call {
    service *service;
    client *client;
    membership *member; ///< The client's.
    scened_scene *scene;
    buffer reply;     ///< A handler appends the keys of its result.
    size_t head_size; ///< Of the reply up to its "ok".
    bool is_quiet;
    bool follows_frame;   ///< The reply must wait for the frame that the client is owed.
    bool has_edited;      ///< If it succeeds, its reply waits for the disk.
    bool needs_scene;     ///< Its job cannot go on once the scene is dropped.
    unsigned lacks;       ///< A bit for each resource that the request was put off for.
    size_t command_count; ///< Run since the session last took note, those in batches too.
    caption caption;
    job *job;        ///< The rest of its command, or NULL. The client's later commands wait for it.
    call_step *step; ///< What the job does next.
    buffer scratch;  ///< For the job, and freed with it. It counts towards --max-buffered.
    struct upload *upload; ///< The file that the client has sent a part of, or NULL.
    batch *batch;          ///< NULL outside a batch.
    long_request *held;    ///< The request, if it was parsed off the loop. A handler may take it.
    int64_t failed_index;  ///< The command at which a batch failed, or -1.
    scened_id new_node;    ///< What reply_new_node() was given last.
    scened_error error;
};

/// Acts on checked arguments, and appends the keys of its result to the reply or starts a job.
typedef scened_status handler(call *self, const arguments *args);

/// The client's id if audiences apply to it, or else SCENED_SEES_ALL.
static inline uint64_t call_onlooker(const call *self) {
    return client_is_trusted(self->client) ? SCENED_SEES_ALL : self->client->id;
}

/// Takes "label" and "gesture" into the call's caption, where that has none yet.
scened_status call_read_caption(call *self, const arguments *args);

/// Ends the edit that edit_begin() began: keeps it after SCENED_OK, and takes it back otherwise.
scened_status call_end_edit(call *self, scened_status status);

/// Adds the revision of the node that was just edited, if the client keeps a history.
void reply_revision(call *self);

/// Gives the call a job of `size` zeroed bytes. NULL if memory ran out.
void *call_start_job(call *self, size_t size, call_step *first);

/// The same for one that can take much memory, and so waits for a slot.
void *call_start_large_job(call *self, size_t size, call_step *first, job_release *release);

/// Has `work` done on a worker, and `next` run afterwards. If the work fails, so does the command.
/// A step returns what this returns.
job_state call_offload(call *self, job_work *work, call_step *next);

/// Runs the job's next step, unless it has to wait.
job_state call_step_job(call *self);
void call_end_job(call *self);

/// Gives up the upload, if there is one.
void call_abandon_upload(call *self);

/// Refuses a reply that `extra` more bytes would make too large, or that ran out of memory.
scened_status call_check_reply(call *self, size_t extra);

/// Takes over the scene's error, under the name of the field `key` unless that is KEY_NONE.
scened_status call_fail_in_scene(call *self, request_key key);

/// Passes on the result of a call to the scene.
static inline scened_status call_scene(call *self, request_key key, scened_status status) {
    return status == SCENED_OK ? SCENED_OK : call_fail_in_scene(self, key);
}

/// edit_will_write() for this call.
static inline scened_status call_will_write(call *self, scened_id node, field_set what) {
    return call_scene(self, KEY_NONE, edit_will_write(self->member->editor, node, what));
}

/// Finds the node that a field names. Gives `fallback` if it is absent, and the root if it is null.
scened_status call_node(call *self, const arguments *args, request_key key, scened_id fallback,
                        scened_id *node);

/// Reads the names in "fields", or gives `fallback` if it is absent.
scened_status call_fields(call *self, const arguments *args, field_set fallback, field_set *fields);

/// Prints a value into the empty `text`, as the scene takes it. Free `text` whatever the result.
scened_status call_json_text(call *self, const cJSON *value, buffer *text);

static inline void reply_int(call *self, const char *key, uint64_t value) {
    json_write_key(&self->reply, key);
    json_write_int(&self->reply, (int64_t)value);
}

/// A script gets this node as a handle, and need not read the reply.
static inline void reply_new_node(call *self, scened_id node) {
    self->new_node = node;
    reply_int(self, "node", node);
}

static inline void reply_number(call *self, const char *key, double value) {
    json_write_key(&self->reply, key);
    json_write_double(&self->reply, value);
}

static inline void reply_bool(call *self, const char *key, bool value) {
    json_write_key(&self->reply, key);
    json_write_bool(&self->reply, value);
}

static inline void reply_text(call *self, const char *key, const char *text) {
    json_write_key(&self->reply, key);
    json_write_string(&self->reply, text);
}

/// Opens a list or an object with `bracket`. Inside a list, `key` is NULL.
static inline void reply_open(call *self, const char *key, char bracket) {
    if (key)
        json_write_key(&self->reply, key);
    else
        json_write_separator(&self->reply);
    buffer_append_char(&self->reply, bracket);
}

static inline void reply_close(call *self, char bracket) {
    buffer_append_char(&self->reply, bracket);
}

#endif
