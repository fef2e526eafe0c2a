#include "server/session/hub.h"

#include "server/scripts/scripts.h"
#include "server/service/login.h"
#include "server/service/messages.h"

#include <math.h>

/// The seconds for which one session may run while others wait.
#define TURN_TIME 0.001

/// The seconds between two looks at the sessions that have been slowed.
#define SLOWED_GRAIN 0.005

#define HEARTBEAT_INTERVAL 1.0

void hub_save(hub *self) {
    if (self->service.store)
        store_advance(self->service.store, self->service.now());
}

double hub_deadline(const hub *self) {
    const service *shared = &self->service;
    const session *overdue = TAILQ_FIRST(&self->queues[QUEUE_TIMED]);
    double deadline = fmin(stage_set_deadline(&shared->stages), logins_deadline(shared));
    if (self->scripts)
        deadline = fmin(deadline, script_folder_deadline(self->scripts));
    if (overdue)
        deadline = fmin(deadline, overdue->deadline);
    if (!TAILQ_EMPTY(&self->queues[QUEUE_SLOWED]))
        deadline = fmin(deadline, self->next_slowed_check);
    if (!TAILQ_EMPTY(&self->queues[QUEUE_HEARTBEAT]))
        deadline = fmin(deadline, self->next_heartbeat);
    return shared->store ? fmin(deadline, store_deadline(shared->store)) : deadline;
}

static void beat_hearts(hub *self, double now) {
    if (now < self->next_heartbeat)
        return;
    self->next_heartbeat = now + HEARTBEAT_INTERVAL;
    for (session *each = TAILQ_FIRST(&self->queues[QUEUE_HEARTBEAT]), *next; each; each = next) {
        next = TAILQ_NEXT(each, queues[QUEUE_HEARTBEAT].link);
        session_beat(each);
    }
}

void hub_keep_time(hub *self) {
    double now = self->service.now();
    self->time = now;
    shares_advance(&self->service.shares, now);
    logins_expire(&self->service);
    if (self->scripts && script_folder_poll(self->scripts, now)) {
        STAGES_EACH (each, &self->service.stages)
            scripts_refresh(((scripted_stage *)each)->scripts);
    }
    for (session *first;
         (first = TAILQ_FIRST(&self->queues[QUEUE_TIMED])) && first->deadline <= now;) {
        hub_dequeue(first, QUEUE_TIMED);
        session_on_deadline(first);
    }
    beat_hearts(self, now);
    if (now < self->next_slowed_check)
        return;
    self->next_slowed_check = now + SLOWED_GRAIN;
    for (session *each = TAILQ_FIRST(&self->queues[QUEUE_SLOWED]), *next; each; each = next) {
        next = TAILQ_NEXT(each, queues[QUEUE_SLOWED].link);
        session_retry(each, now);
    }
    messages_skip_stale(&self->service);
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

bool hub_is_ready(const session *member) {
    for (session_queue queue = QUEUE_READY_TRUSTED; queue <= QUEUE_READY_BUSY; queue++)
        if (member->queues[queue].is_in)
            return true;
    return false;
}

static session_queue ready_queue_for(const session *member) {
    const client_share *own = member->client.share;
    if (own->standing == STANDING_TRUSTED)
        return QUEUE_READY_TRUSTED;
    if (share_debt(own) != DEBT_NONE)
        return session_asks_ahead(member) ? QUEUE_READY_BUSY : QUEUE_READY_PATIENT;
    if (!member->client.rights)
        return QUEUE_READY_STRANGER;
    if (own->standing == STANDING_TOKEN)
        return QUEUE_READY_MEMBER;
    return session_asks_ahead(member) ? QUEUE_READY_EAGER : QUEUE_READY_MODEST;
}

void hub_make_ready(session *member) {
    if (!hub_is_ready(member))
        hub_enqueue(member, ready_queue_for(member));
}

void hub_unready(session *member) {
    for (session_queue queue = QUEUE_READY_TRUSTED; queue <= QUEUE_READY_BUSY; queue++)
        hub_dequeue(member, queue);
}

static session *take_ready(hub *self) {
    session *member = NULL;
    for (int tries = 0; !member && tries <= QUEUE_READY_BUSY; tries++) {
        self->last_served = (self->last_served + 1) % (QUEUE_READY_BUSY + 1);
        member = take_first(self, self->last_served);
    }
    return member;
}

bool hub_evict_stranger(hub *self, network_id newcomer) {
    session *chosen = NULL;
    // On a guarded server, every stranger has a deadline. They are in the order in which they came.
    for (session *each = TAILQ_FIRST(&self->queues[QUEUE_TIMED]); each;
         each = TAILQ_NEXT(each, queues[QUEUE_TIMED].link)) {
        // One that is about to have its turn may be about to log in.
        if (each->client.rights || !each->is_remote || hub_is_ready(each))
            continue;
        if (!chosen || each->client.network == newcomer)
            chosen = each;
        if (chosen->client.network == newcomer)
            break;
    }
    if (!chosen)
        return false;
    SERVICE_BREACH(&self->service, BREACH_CLIENTS,
                   "closed a connection that had not logged in: the server is full");
    chosen->carrier->abandon(chosen->owner);
    return true;
}

void hub_flush(hub *self) {
    signals_flush_all(&self->service);
    self->time = self->service.now();
    for (session *member; (member = take_first(self, QUEUE_CHANGED));)
        member->carrier->update(member->owner);
}

bool hub_has_work(const hub *self) {
    for (session_queue queue = QUEUE_READY_TRUSTED; queue <= QUEUE_CHANGED; queue++)
        if (!TAILQ_EMPTY(&self->queues[queue]))
            return true;
    const stage_queue *stages = self->service.stages.queues;
    return !TAILQ_EMPTY(&self->service.large_jobs.ended) ||
           !TAILQ_EMPTY(&stages[STAGES_SIGNALLING]) || !TAILQ_EMPTY(&stages[STAGES_STREAMING]);
}

void hub_run(hub *self, double deadline) {
    time_source *now = self->service.now;
    hub_keep_time(self);
    // Streams alternate with sessions, so that neither a crowd of one kind starves the other.
    do {
        session *member = take_ready(self);
        if (member && session_run(member, fmin(now() + TURN_TIME, deadline)))
            hub_make_ready(member);
        stage_set_stream(&self->service.stages);
        job_slots_release_some(&self->service.large_jobs);
        hub_flush(self);
    } while (hub_has_work(self) && now() < deadline);
}
