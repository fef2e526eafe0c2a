#include "server/net/workers.h"

#include <signal.h>
#include <sys/param.h>

int workers_init(workers *self, uv_async_t *job_done, size_t most_threads) {
    *self = (workers){.job_done = job_done, .most_threads = MAX(1, MIN(most_threads, MAX_WORKERS))};
    TAILQ_INIT(&self->waiting);
    TAILQ_INIT(&self->finished);
    int result = uv_mutex_init(&self->lock);
    if (result == 0)
        result = uv_cond_init(&self->has_waiting);
    return result == 0 ? uv_cond_init(&self->has_finished) : result;
}

/// The lock is held before and after.
static void work_next(workers *self) {
    job *next = TAILQ_FIRST(&self->waiting);
    TAILQ_REMOVE(&self->waiting, next, link);
    uv_mutex_unlock(&self->lock);
    job_run(next);
    uv_mutex_lock(&self->lock);
    TAILQ_INSERT_TAIL(&self->finished, next, link);
    uv_cond_signal(&self->has_finished);
    if (self->job_done)
        uv_async_send(self->job_done);
}

static void run_thread(void *owner) {
    workers *self = owner;
    uv_mutex_lock(&self->lock);
    while (!self->is_stopping || !TAILQ_EMPTY(&self->waiting)) {
        if (TAILQ_EMPTY(&self->waiting))
            uv_cond_wait(&self->has_waiting, &self->lock);
        else
            work_next(self);
    }
    uv_mutex_unlock(&self->lock);
}

/// The thread takes no signals, so an embedding program's handlers run where it expects them.
static void add_thread(workers *self) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    if (uv_thread_create(&self->threads[self->thread_count], run_thread, self) == 0)
        self->thread_count++;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

static void start(workers *self, job *wanted, bool goes_first) {
    if (++self->under_way > self->thread_count && self->thread_count < self->most_threads &&
        self->job_done)
        add_thread(self);
    uv_mutex_lock(&self->lock);
    if (goes_first)
        TAILQ_INSERT_HEAD(&self->waiting, wanted, link);
    else
        TAILQ_INSERT_TAIL(&self->waiting, wanted, link);
    if (self->thread_count > 0)
        uv_cond_signal(&self->has_waiting);
    else
        work_next(self);
    uv_mutex_unlock(&self->lock);
}

void workers_start(void *owner, job *wanted) {
    start(owner, wanted, false);
}

void workers_start_first(void *owner, job *wanted) {
    start(owner, wanted, true);
}

static job *take_finished(workers *self, bool should_wait) {
    uv_mutex_lock(&self->lock);
    while (should_wait && TAILQ_EMPTY(&self->finished))
        uv_cond_wait(&self->has_finished, &self->lock);
    job *first = TAILQ_FIRST(&self->finished);
    if (first)
        TAILQ_REMOVE(&self->finished, first, link);
    uv_mutex_unlock(&self->lock);
    return first;
}

bool workers_collect(void *owner, bool should_wait) {
    workers *self = owner;
    if (self->under_way == 0)
        return false;
    for (job *first; (first = take_finished(self, should_wait)); should_wait = false) {
        self->under_way--;
        job_finish(first);
    }
    return true;
}

void workers_stop(workers *self) {
    if (self->thread_count > 0) {
        uv_mutex_lock(&self->lock);
        self->is_stopping = true;
        uv_cond_broadcast(&self->has_waiting);
        uv_mutex_unlock(&self->lock);
    }
    while (self->thread_count > 0)
        uv_thread_join(&self->threads[--self->thread_count]);
    self->job_done = NULL;
    while (workers_collect(self, true))
        continue;
}

void workers_free(workers *self) {
    uv_cond_destroy(&self->has_finished);
    uv_cond_destroy(&self->has_waiting);
    uv_mutex_destroy(&self->lock);
}
