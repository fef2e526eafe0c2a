// What a handler works with: the checked fields of its request, the call, and the reply.
#ifndef SERVER_COMMANDS_CALL_H
#define SERVER_COMMANDS_CALL_H

#include "protocol/json_write.h"
#include "protocol/support/error.h"
#include "protocol/value_type.h"
#include "server/commands/keys.h"
#include "server/editing/editor.h"
#include "server/scene/fields.h"
#include "server/service/client.h"

// ---- Arguments ----------------------------------------------------------------------------------

// The members of an object that arguments_read() can read.
// clang-format off
#define OPTIONAL(key, of, text) {key_names[KEY_##key], of, text, false, KEY_##key}
#define REQUIRED(key, of, text) {key_names[KEY_##key], of, text, true, KEY_##key}
// clang-format on

/// The fields that were given, by key. Each is of its member's type.
typedef struct arguments {
    const cJSON *at[KEY_COUNT + FIELD_COUNT]; ///< The node's fields come after the keys.
    field_set fields;                         ///< Those that were given.
} arguments;

#define KEY_OF_FIELD(field) ((request_key)(KEY_COUNT + (field)))

/// By field, for node_fields_set().
static inline const cJSON *const *argument_fields(const arguments *args) {
    return args->at + KEY_COUNT;
}

/// Refuses unknown, repeated, missing and wrongly typed fields.
scened_status arguments_read(arguments *args, const cJSON *object, const value_type *accepted,
                             scened_error *error);

// Those with a `fallback` give it for a field that is absent or null. The rest need the field.

static inline bool argument_bool(const arguments *args, request_key key, bool fallback) {
    return args->at[key] ? args->at[key]->type == cJSON_True : fallback;
}

static inline const char *argument_text(const arguments *args, request_key key,
                                        const char *fallback) {
    return args->at[key] && cJSON_IsString(args->at[key]) ? args->at[key]->valuestring : fallback;
}

static inline double argument_number(const arguments *args, request_key key, double fallback) {
    return args->at[key] && cJSON_IsNumber(args->at[key]) ? args->at[key]->valuedouble : fallback;
}

/// A count that is too large for a size_t reads as SIZE_MAX.
static inline size_t argument_count(const arguments *args, request_key key, size_t fallback) {
    double count = argument_number(args, key, (double)fallback);
    return count < (double)SIZE_MAX ? (size_t)count : SIZE_MAX;
}

static inline bool argument_is(const arguments *args, request_key key, const char *choice) {
    return args->at[key] && strcmp(args->at[key]->valuestring, choice) == 0;
}

/// Reads a vector, angles, a scale or an axis. `z` completes a list of two numbers.
scened_vec3 argument_vec3(const arguments *args, request_key key, double z);
scened_quat argument_quat(const arguments *args, request_key key);

/// Points into a list of strings. Free the result, which is NULL if memory ran out.
const char **argument_texts(const arguments *args, request_key key, size_t *count);

// ---- The call -----------------------------------------------------------------------------------

typedef struct call call;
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
    bool is_in_batch;
    void *batch_names;    ///< A tsearch() tree of the nodes that the batch has named with "as".
    long_request *held;   ///< The request, if it was parsed off the loop. A handler may take it.
    int64_t failed_index; ///< The command at which a batch failed, or -1.
    scened_id new_node;   ///< What reply_new_node() was given last.
    scened_error error;
};

/// Acts on checked arguments, and appends the keys of its result to the reply or starts a job.
typedef scened_status handler(call *self, const arguments *args);

/// The client's id if audiences apply to it, or else SCENED_SEES_ALL.
static inline uint64_t call_seen_by(const call *self) {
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

/// A job whose worker writes the rest of the reply, so that the loop need not copy a large one.
typedef struct writing_job {
    job base;
    buffer reply; ///< The job frees it.
} writing_job;

/// Like call_offload(), as the last step of such a job.
job_state call_offload_reply(call *self, job_work *work);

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

/// Gives `node` the name in "as", if there is one.
scened_status call_name_node(call *self, const arguments *args, scened_id node);

/// Refuses a node that a player cannot see or does not own. With `needs_moves`, it must also have
/// `ownerMoves`.
scened_status call_check_owner(call *self, scened_id node, bool needs_moves);

/// Reads the names in "fields", or gives `fallback` if it is absent.
scened_status call_fields(call *self, const arguments *args, field_set fallback, field_set *fields);

/// Prints a value into the empty `text`, as the scene takes it. Free `text` whatever the result.
scened_status call_json_text(call *self, const cJSON *value, buffer *text);

// ---- The reply ----------------------------------------------------------------------------------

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
