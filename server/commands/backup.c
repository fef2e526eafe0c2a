// The command that copies the stored scene while the server runs.
#include "server/store/backup.h"

#include "server/commands/table.h"
#include "server/commands/task.h"

typedef struct backup_task {
    task base;
    backup copy;
} backup_task;

static bool clean_backup(task *own) {
    own->service->is_backing_up = false;
    return true;
}

static scened_status copy_away(task *own, scened_error *error) {
    return backup_write(&((backup_task *)own)->copy, store_folder(own->service->store),
                        &own->is_unwanted, error);
}

static job_state report(call *self, task *own) {
    const backup *copy = &((backup_task *)own)->copy;
    reply_text(self, "file", copy->file);
    reply_int(self, "bytes", copy->size);
    return JOB_DONE;
}

static job_state await_commit(call *self, task *own) {
    if (!store_is_saved(self->service->store, self->client->awaited))
        return JOB_WAITING;
    return task_send_away(own, copy_away, report);
}

scened_status run_backup(call *self, const arguments *args) {
    service *shared = self->service;
    backup copy;
    TRY(backup_plan(&copy, argument_text(args, KEY_NAME, NULL), &self->error));
    if (!shared->store)
        return FAIL(&self->error, SCENED_CONFLICT,
                    "there is nothing to back up: the server was started without --data");
    if (shared->is_backing_up)
        return FAIL(&self->error, SCENED_CONFLICT, "another backup is under way");
    TRY(store_check(shared->store, &self->error));
    backup_task *own = task_start(self, sizeof *own, await_commit, clean_backup);
    if (!own)
        return FAIL_MEMORY(&self->error);
    own->copy = copy;
    shared->is_backing_up = true;
    self->client->awaited = store_request_all(shared->store);
    return SCENED_OK;
}
