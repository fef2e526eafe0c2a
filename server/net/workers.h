// The threads that run jobs. libuv's own pool reports only through a running loop, which links
// do without.
#ifndef SERVER_NET_WORKERS_H
#define SERVER_NET_WORKERS_H

#include "server/base/job.h"

#include <uv.h>

enum {
    MAX_WORKERS = 4,
};

/// Threads start when they are first needed.
typedef struct workers {
    uv_async_t *job_done; ///< Sent when a job has finished. NULL once they have stopped.
    uv_thread_t threads[MAX_WORKERS];
    size_t thread_count, most_threads;
    size_t under_way; ///< Jobs that have been started and not yet collected.

    uv_mutex_t lock; ///< For all that follows.
    uv_cond_t has_waiting, has_finished;
    job_queue waiting, finished;
    bool is_stopping;
} workers;

/// The callback of `job_done` should call workers_collect(). `most_threads` is held to between 1
/// and MAX_WORKERS. Gives 0 or one of libuv's errors.
int workers_init(workers *self, uv_async_t *job_done, size_t most_threads);

// As a job_runner has them. `owner` is the workers.
void workers_start(void *owner, job *wanted);
bool workers_collect(void *owner, bool should_wait);

/// Like workers_start(), but ahead of the jobs that are waiting.
void workers_start_first(void *owner, job *wanted);

/// Finishes every job and ends the threads. Later jobs are worked on the caller's thread.
void workers_stop(workers *self);
void workers_free(workers *self);

#endif
