#include "server/base/job.h"

#include <assert.h>
#include <stdlib.h>

// ---- Slots -------------------------------------------------------------------------------------

void job_slots_init(job_slots *self, void (*wake)(void *owner), void *owner) {
    *self = (job_slots){.wake = wake, .owner = owner};
    TAILQ_INIT(&self->waiting);
    TAILQ_INIT(&self->ended);
}

void job_force_slot(job *self) {
    if (self->has_slot)
        return;
    TAILQ_REMOVE(&self->slots->waiting, self, link);
    self->slots->taken++;
    self->has_slot = true;
}

void job_request_slot(job *self, job_slots *slots) {
    assert(!self->slots && !self->is_offloaded);
    self->slots = slots;
    TAILQ_INSERT_TAIL(&slots->waiting, self, link);
    if (slots->taken < JOB_SLOT_COUNT)
        job_force_slot(self);
}

static void fill_slots(job_slots *self) {
    for (job *next; self->taken < JOB_SLOT_COUNT && (next = TAILQ_FIRST(&self->waiting));) {
        job_force_slot(next);
        next->on_ready(next);
    }
}

// ---- Ending ------------------------------------------------------------------------------------

static void release_slice(job *self) {
    job_slots *slots = self->slots;
    if (self->release && !self->release(self)) {
        assert(slots);
        TAILQ_INSERT_TAIL(&slots->ended, self, link);
        slots->wake(slots->owner);
        return;
    }
    bool had_slot = self->has_slot;
    free(self);
    if (had_slot) {
        slots->taken--;
        fill_slots(slots);
    }
}

void job_end(job *self) {
    if (!self)
        return;
    assert(!atomic_load(&self->is_ended));
    atomic_store(&self->is_ended, true);
    if (self->slots && !self->has_slot)
        TAILQ_REMOVE(&self->slots->waiting, self, link);
    // The first slice goes at once, so that the next command finds what this job had reserved.
    if (!self->is_offloaded)
        release_slice(self);
}

bool job_slots_release_some(job_slots *self) {
    job *first = TAILQ_FIRST(&self->ended);
    if (!first)
        return false;
    TAILQ_REMOVE(&self->ended, first, link);
    release_slice(first);
    return true;
}

// ---- Workers -----------------------------------------------------------------------------------

void job_offload(job *self, const job_runner *runner, job_work *work) {
    assert(!job_is_waiting(self) && !atomic_load(&self->is_ended));
    self->work = work;
    self->is_offloaded = true;
    runner->start(runner->owner, self);
}

void job_run(job *self) {
    if (!atomic_load(&self->is_ended))
        self->status = self->work(self, &self->error);
}

void job_finish(job *self) {
    assert(self->is_offloaded);
    self->is_offloaded = false;
    if (atomic_load(&self->is_ended))
        release_slice(self);
    else
        self->on_ready(self);
}
