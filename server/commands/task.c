#include "server/commands/task.h"

#include <stddef.h>

static void take_seat(task *own) {
    TAILQ_REMOVE(&own->service->tasks_in_line, own, link);
    own->service->seated_tasks++;
    own->is_seated = true;
}

void task_jump_line(task *own) {
    if (!own->is_seated)
        take_seat(own);
}

static void fill_seats(service *shared) {
    for (task *next;
         shared->seated_tasks < MAX_SEATED_TASKS && (next = TAILQ_FIRST(&shared->tasks_in_line));) {
        take_seat(next);
        shared->wake(shared, next->waiter);
    }
}

/// Frees the first slice at once, so that the next command finds what the task had reserved.
static void clean_or_leave(task *own) {
    service *shared = own->service;
    if (!own->clean(own)) {
        TAILQ_INSERT_TAIL(&shared->tasks_left_over, own, link);
        shared->wake(shared, NULL);
        return;
    }
    shared->seated_tasks -= own->is_seated;
    stage_release(own->stage);
    free(own);
    fill_seats(shared);
}

bool tasks_clean(service *shared) {
    task *first = TAILQ_FIRST(&shared->tasks_left_over);
    if (!first)
        return false;
    TAILQ_REMOVE(&shared->tasks_left_over, first, link);
    clean_or_leave(first);
    return true;
}

static void end(job *base) {
    task *own = (task *)base;
    own->waiter = NULL;
    atomic_store(&own->is_unwanted, true);
    if (!own->is_seated)
        TAILQ_REMOVE(&own->service->tasks_in_line, own, link);
    if (!own->is_away)
        clean_or_leave(own);
}

static job_state resume(call *self) {
    task *own = (task *)self->job;
    if (!own->is_seated || own->is_away)
        return JOB_WAITING;
    if (own->status == SCENED_OK)
        return own->step(self, own);
    self->error = own->error;
    return JOB_FAILED;
}

static task *task_of(errand *away) {
    return (task *)(void *)((char *)away - offsetof(task, away));
}

static void run_work(errand *away) {
    task *own = task_of(away);
    if (!atomic_load(&own->is_unwanted))
        own->status = own->work(own, &own->error);
}

static void on_work_done(errand *away) {
    task *own = task_of(away);
    own->is_away = false;
    if (own->waiter)
        own->service->wake(own->service, own->waiter);
    else
        clean_or_leave(own);
}

void *task_start(call *self, size_t size, task_step *first, task_cleaner *clean) {
    task *own = call_start_job(self, size, resume);
    if (!own)
        return NULL;
    own->base.end = end;
    own->service = self->service;
    own->waiter = self->client;
    own->stage = stage_hold(self->client->stage);
    own->step = first;
    own->clean = clean;
    own->away = (errand){.work = run_work, .done = on_work_done};
    TAILQ_INSERT_TAIL(&self->service->tasks_in_line, own, link);
    if (self->service->seated_tasks < MAX_SEATED_TASKS)
        take_seat(own);
    return own;
}

job_state task_send_away(task *own, task_work *work, task_step *next) {
    const errand_runner *errands = &own->service->errands;
    own->work = work;
    own->step = next;
    own->is_away = true;
    errands->start(errands->owner, &own->away);
    return JOB_WAITING;
}
