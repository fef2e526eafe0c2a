#include "server/session/hub.h"

#include "server/commands/gate.h"
#include "server/commands/signals.h"
#include "server/commands/task.h"
#include "server/scripts/scripts.h"

#include <math.h>

/// The seconds for which one session may run while others wait.
#define TURN_TIME 0.001

/// The seconds between two looks at the sessions that have been slowed.
#define SLOWED_GRAIN 0.005

void hub_save(hub *self) {
    if (self->service.store)
        store_advance(self->service.store, self->service.now());
}

double hub_deadline(const hub *self) {
    const service *shared = &self->service;
    const session *overdue = TAILQ_FIRST(&self->queues[QUEUE_TIMED]);
    double deadline = fmin(stage_set_deadline(&shared->stages), gate_deadline(shared));
    if (shared->scripts)
        deadline = fmin(deadline, script_folder_deadline(shared->scripts));
    if (overdue)
        deadline = fmin(deadline, overdue->deadline);
    if (!TAILQ_EMPTY(&self->queues[QUEUE_SLOWED]))
        deadline = fmin(deadline, self->next_slowed_check);
    return shared->store ? fmin(deadline, store_deadline(shared->store)) : deadline;
}

void hub_keep_time(hub *self) {
    double now = self->service.now();
    gate_expire(&self->service);
    if (self->service.scripts && script_folder_poll(self->service.scripts, now)) {
        STAGES_EACH (each, &self->service.stages)
            scripts_refresh(each->scripts);
    }
    for (session *first;
         (first = TAILQ_FIRST(&self->queues[QUEUE_TIMED])) && first->deadline <= now;) {
        hub_dequeue(first, QUEUE_TIMED);
        session_on_deadline(first);
    }
    if (now < self->next_slowed_check)
        return;
    self->next_slowed_check = now + SLOWED_GRAIN;
    for (session *each = TAILQ_FIRST(&self->queues[QUEUE_SLOWED]), *next; each; each = next) {
        next = TAILQ_NEXT(each, queues[QUEUE_SLOWED].link);
        if (session_ready_at(each) <= now) {
            hub_dequeue(each, QUEUE_SLOWED);
            hub_enqueue(each, QUEUE_READY);
        }
    }
}

void hub_enqueue(session *member, session_queue queue) {
    hub *self = member->hub;
    if (member->queues[queue].is_in)
        return;
    if (TAILQ_EMPTY(&self->queues[queue]))
        self->wake(self->owner);
    member->queues[queue].is_in = true;
    TAILQ_INSERT_TAIL(&self->queues[queue], member, queues[queue].link);
}

void hub_dequeue(session *member, session_queue queue) {
    if (!member->queues[queue].is_in)
        return;
    member->queues[queue].is_in = false;
    TAILQ_REMOVE(&member->hub->queues[queue], member, queues[queue].link);
}

static session *take_first(hub *self, session_queue queue) {
    session *first = TAILQ_FIRST(&self->queues[queue]);
    if (first)
        hub_dequeue(first, queue);
    return first;
}

void hub_flush(hub *self) {
    signals_flush(&self->service);
    self->time = self->service.now();
    for (session *member; (member = take_first(self, QUEUE_CHANGED));)
        member->carrier->update(member->owner);
}

bool hub_has_work(const hub *self) {
    return !TAILQ_EMPTY(&self->queues[QUEUE_READY]) || !TAILQ_EMPTY(&self->queues[QUEUE_CHANGED]) ||
           !TAILQ_EMPTY(&self->service.tasks_left_over) ||
           !LIST_EMPTY(&self->service.signals.due) || stage_set_is_streaming(&self->service.stages);
}

void hub_run(hub *self, double deadline) {
    time_source *now = self->service.now;
    hub_keep_time(self);
    // Streams alternate with sessions, so that neither a crowd of one kind starves the other.
    do {
        session *member = take_first(self, QUEUE_READY);
        if (member && session_run(member, fmin(now() + TURN_TIME, deadline)))
            hub_enqueue(member, QUEUE_READY);
        stage_set_stream(&self->service.stages);
        tasks_clean(&self->service);
        hub_flush(self);
    } while (hub_has_work(self) && now() < deadline);
}
