// A job that does some of its work off the loop, and that may outlive its client.
//
// Each can take much memory, so only MAX_SEATED_TASKS run at once. The others wait in line.
#ifndef SERVER_COMMANDS_TASK_H
#define SERVER_COMMANDS_TASK_H

#include "server/commands/call.h"

#include <stdatomic.h>

enum {
    MAX_SEATED_TASKS = 3,
};

typedef struct task task;

/// A step on the loop. It runs again after JOB_BUSY.
typedef job_state task_step(call *self, task *own);

/// A step on another thread. It may read the service's options and use its assets, but no more.
typedef scened_status task_work(task *own, scened_error *error);

/// Frees a slice of what the task holds, on the loop. True once that is all.
typedef bool task_cleaner(task *own);

/// The first member of a block from malloc().
struct task {
    job base;
    service *service;
    stage *stage;   ///< Held, so that the task can clean up in a scene that was dropped.
    client *waiter; ///< NULL once its command is over.
    task_step *step;
    task_cleaner *clean;
    atomic_bool is_unwanted; ///< Lets work give up early.

    errand away;
    task_work *work;
    scened_status status; ///< Of the last work.
    scened_error error;
    bool is_seated, is_away;
    TAILQ_ENTRY(task) link;
};

/// Gives the call a task of `size` zeroed bytes as its job. NULL if memory ran out.
void *task_start(call *self, size_t size, task_step *first, task_cleaner *clean);

static inline bool call_has_task(const call *self) {
    return self->job && self->job->end;
}

/// Has `work` done, and `next` run afterwards. If the work fails, so does the command. A step
/// returns what this returns.
job_state task_send_away(task *own, task_work *work, task_step *next);

/// Takes a seat at once, for a task that carries on from one that had a seat.
void task_jump_line(task *own);

/// Frees a slice of what finished tasks have left. False if there was nothing to do.
bool tasks_clean(service *shared);

#endif
