// Threads that have nothing to do wait together in one epoll, and the kernel wakes one of them for
// each event. That epoll holds each loop's own descriptor, a timer for the nearest deadline, and a
// counter by which a busy thread hands work to an idle one. A loop's descriptor reports once, and
// is armed again only when that loop has read its input, so it wakes no second thread meanwhile.
//
// A supervisor looks at the threads for as long as none is idle. One whose turn has gone on for
// long is *held up*, and no longer counts, which lets a parked thread take its place.
#include "server/net/scheduler.h"

#include "protocol/support/buffer.h"
#include "protocol/support/error.h"
#include "server/net/workers.h"

#include <assert.h>
#include <math.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

// In seconds.
#define HELD_UP 0.006
#define SUPERVISION_INTERVAL 0.002
#define POLL_INTERVAL 0.0005 ///< How often busy threads look for input.
#define GRAIN 0.001          ///< Deadlines are rounded up to it, so that many share one wake.

/// A thread gets through many small ticks in this time, which is cheaper than waking another.
#define PATIENCE 0.0007

enum {
    EVENTS_PER_POLL = 64,
};

/// In an event, in place of a loop's number.
#define NO_LOOP UINT64_MAX

typedef struct thread {
    scheduler *owner;
    pthread_t id;
    double turn_began; ///< INFINITY between turns.
} thread;

typedef struct timer {
    double deadline;
    scheduled *loop;
} timer;

struct scheduler {
    time_source *now;
    size_t most_running;
    int events, alarm, nudge; ///< The epoll, its timer and its counter.
    pthread_t supervisor;

    pthread_mutex_t lock; ///< For all that follows, and for the loops' own fields.
    pthread_cond_t has_place, needs_supervision;
    bool is_running, is_supervising, is_nudged, had_no_idle;
    ARRAY(scheduled *) loops; ///< By number, so that a late event finds no freed loop.
    ARRAY(size_t) unused_numbers;
    ARRAY(timer) heap;
    TAILQ_HEAD(, scheduled) ready;
    double alarm_time, polled_at;
    size_t active; ///< The threads that are not parked.
    size_t idle, held_up, thread_count;
    thread threads[];
};

// ---- Deadlines ---------------------------------------------------------------------------------

static void heap_put(scheduler *self, size_t at, timer entry) {
    self->heap.items[at] = entry;
    entry.loop->rank = at + 1;
}

/// Fills the hole at `at` with `entry`, wherever above or below it that belongs.
static void heap_fill(scheduler *self, size_t at, timer entry) {
    const timer *items = self->heap.items;
    for (; at > 0 && entry.deadline < items[(at - 1) / 2].deadline; at = (at - 1) / 2)
        heap_put(self, at, items[(at - 1) / 2]);
    for (size_t child; (child = 2 * at + 1) < self->heap.count; at = child) {
        child += child + 1 < self->heap.count && items[child + 1].deadline < items[child].deadline;
        if (entry.deadline <= items[child].deadline)
            break;
        heap_put(self, at, items[child]);
    }
    heap_put(self, at, entry);
}

static void heap_remove(scheduler *self, scheduled *loop) {
    if (!loop->rank)
        return;
    timer last = self->heap.items[--self->heap.count];
    if (last.loop != loop)
        heap_fill(self, loop->rank - 1, last);
    loop->rank = 0;
}

static double nearest_deadline(const scheduler *self) {
    return self->heap.count ? self->heap.items[0].deadline : INFINITY;
}

/// It is also for loops in line, in case the turn ahead of them is long. One that is too early
/// costs less than setting it again for each request.
static void set_alarm(scheduler *self, double now) {
    double wanted = TAILQ_EMPTY(&self->ready) ? nearest_deadline(self) : now;
    double time = (floor(wanted / GRAIN) + 1) * GRAIN;
    if (time == INFINITY || (self->alarm_time > now && self->alarm_time <= time))
        return;
    self->alarm_time = time;
    long long nanoseconds = llround(fmax(time - now, 1e-6) * 1e9);
    struct itimerspec wait = {.it_value = {nanoseconds / 1000000000, nanoseconds % 1000000000}};
    timerfd_settime(self->alarm, 0, &wait, NULL);
}

// ---- Loops that are ready ----------------------------------------------------------------------

/// One that is running gets in line when its turn ends.
static void make_ready(scheduler *self, scheduled *loop, double patient_until) {
    loop->patient_until = patient_until;
    heap_remove(self, loop);
    if (!loop->is_ready && !loop->is_running)
        TAILQ_INSERT_TAIL(&self->ready, loop, link);
    loop->is_ready = true;
}

/// Wakes one idle thread, which will wake the next if there is still work.
static void nudge(scheduler *self) {
    if (self->idle == 0 || self->is_nudged)
        return;
    self->is_nudged = true;
    eventfd_write(self->nudge, 1);
}

void scheduler_wake(scheduled *loop) {
    scheduler *self = loop->owner;
    pthread_mutex_lock(&self->lock);
    make_ready(self, loop, 0);
    if (!loop->is_running)
        nudge(self);
    pthread_mutex_unlock(&self->lock);
}

static bool arm(const scheduled *loop, int operation) {
    struct epoll_event once = {EPOLLIN | EPOLLONESHOT, {.u64 = loop->number}};
    return loop->watched < 0 ||
           epoll_ctl(loop->owner->events, operation, loop->watched, &once) == 0;
}

bool scheduler_watch(scheduled *loop, int descriptor) {
    arm(loop, EPOLL_CTL_DEL);
    loop->watched = descriptor;
    return arm(loop, EPOLL_CTL_ADD);
}

/// Lets go of the lock meanwhile.
static void poll_events(scheduler *self, bool should_wait) {
    struct epoll_event events[EVENTS_PER_POLL];
    self->idle += should_wait;
    pthread_mutex_unlock(&self->lock);
    int count = epoll_wait(self->events, events, EVENTS_PER_POLL, should_wait ? -1 : 0);
    pthread_mutex_lock(&self->lock);
    self->idle -= should_wait;
    self->polled_at = self->now();
    for (int i = 0; i < count; i++) {
        uint64_t number = events[i].data.u64;
        if (number == NO_LOOP) {
            self->is_nudged = false;
        } else if (self->loops.items[number]) {
            self->loops.items[number]->has_input = true;
            make_ready(self, self->loops.items[number], 0);
        }
    }
}

// ---- Turns -------------------------------------------------------------------------------------

bool scheduler_add(scheduler *self, scheduled *loop) {
    pthread_mutex_lock(&self->lock);
    // With room for every loop in each list, nothing that follows needs memory.
    size_t most = self->loops.count + 1;
    bool has_room = ARRAY_RESERVE(self->loops, 1) &&
                    ARRAY_RESERVE(self->heap, most - self->heap.count) &&
                    ARRAY_RESERVE(self->unused_numbers, most - self->unused_numbers.count);
    if (has_room) {
        loop->owner = self;
        loop->watched = -1;
        loop->number = self->unused_numbers.count
                           ? self->unused_numbers.items[--self->unused_numbers.count]
                           : self->loops.count++;
        self->loops.items[loop->number] = loop;
    }
    pthread_mutex_unlock(&self->lock);
    return has_room;
}

/// Lets go of the lock meanwhile.
static void run_turn(thread *runner, scheduled *loop, double now) {
    scheduler *self = runner->owner;
    assert(loop->is_ready && !loop->is_running && !loop->rank);
    bool has_input = loop->has_input;
    loop->is_ready = loop->has_input = false;
    loop->is_running = true;
    runner->turn_began = now;
    pthread_mutex_unlock(&self->lock);

    double deadline = loop->run(loop, has_input);
    // One that goes straight on looks at its own input, and is armed when it comes to rest.
    bool goes_on = deadline <= now;
    if (has_input && !goes_on)
        arm(loop, EPOLL_CTL_MOD);

    pthread_mutex_lock(&self->lock);
    runner->turn_began = INFINITY;
    loop->is_running = false;
    loop->has_input |= goes_on;
    if (isnan(deadline)) {
        assert(loop->watched < 0);
        self->loops.items[loop->number] = NULL;
        self->unused_numbers.items[self->unused_numbers.count++] = loop->number;
        loop->free(loop);
    } else if (goes_on || loop->is_ready) {
        loop->is_ready = false;
        make_ready(self, loop, 0);
    } else if (deadline < INFINITY) {
        heap_fill(self, self->heap.count++, (timer){deadline, loop});
    }
}

static size_t count_held_up(const scheduler *self, double now) {
    size_t count = 0;
    for (size_t i = 0; i < self->thread_count; i++)
        count += now - self->threads[i].turn_began > HELD_UP;
    return count;
}

static bool has_place_for(const scheduler *self, size_t threads) {
    return threads <= self->most_running + self->held_up;
}

/// Waits for as long as there are enough threads without this one.
static void park_if_spare(scheduler *self) {
    if (self->active <= self->most_running)
        return;
    self->held_up = count_held_up(self, self->now());
    if (has_place_for(self, self->active))
        return;
    self->active--;
    nudge(self); // It may have left a loop in line, or a deadline with no alarm.
    while (self->is_running && !has_place_for(self, self->active + 1))
        pthread_cond_wait(&self->has_place, &self->lock);
    self->active++;
}

static void *run_thread(void *owner) {
    thread *runner = owner;
    scheduler *self = runner->owner;
    pthread_mutex_lock(&self->lock);
    for (park_if_spare(self); self->is_running; park_if_spare(self)) {
        double now = self->now();
        if (self->idle == 0 && !TAILQ_EMPTY(&self->ready) &&
            now > self->polled_at + POLL_INTERVAL) {
            poll_events(self, false);
            now = self->polled_at; // That may have taken the alarm of a later deadline.
        }
        while (nearest_deadline(self) <= now)
            make_ready(self, self->heap.items[0].loop, now + PATIENCE);
        scheduled *first = TAILQ_FIRST(&self->ready);
        if (!first) {
            set_alarm(self, now);
            poll_events(self, self->is_running);
            continue;
        }
        TAILQ_REMOVE(&self->ready, first, link);
        if (self->idle > 0)
            set_alarm(self, now);
        if (!TAILQ_EMPTY(&self->ready) && TAILQ_FIRST(&self->ready)->patient_until < now)
            nudge(self);
        self->had_no_idle |= self->idle == 0;
        if (self->had_no_idle && !self->is_supervising)
            pthread_cond_signal(&self->needs_supervision);
        run_turn(runner, first, now);
    }
    self->is_nudged = false;
    nudge(self);
    pthread_mutex_unlock(&self->lock);
    return NULL;
}

double scheduler_longest_turn(scheduler *self) {
    double longest = 0;
    pthread_mutex_lock(&self->lock);
    for (size_t i = 0; i < self->thread_count; i++)
        longest = fmax(longest, self->now() - self->threads[i].turn_began);
    pthread_mutex_unlock(&self->lock);
    return longest;
}

// ---- The supervisor ----------------------------------------------------------------------------

static bool add_thread(scheduler *self) {
    thread *added = &self->threads[self->thread_count];
    *added = (thread){.owner = self, .turn_began = INFINITY};
    if (!thread_start(&added->id, run_thread, added))
        return false;
    self->thread_count++;
    self->active++;
    return true;
}

/// Threads start when they are first needed, so one scene needs two however many cores there are.
static void fill_place(scheduler *self) {
    self->held_up = count_held_up(self, self->now());
    if (!has_place_for(self, self->active + 1))
        return;
    if (self->active < self->thread_count)
        pthread_cond_signal(&self->has_place);
    else if (self->thread_count < self->most_running + SPARE_THREADS)
        add_thread(self);
}

static void *supervise(void *owner) {
    scheduler *self = owner;
    pthread_mutex_lock(&self->lock);
    while (self->is_running) {
        self->is_supervising = self->had_no_idle || self->idle == 0;
        self->had_no_idle = false;
        if (!self->is_supervising) {
            pthread_cond_wait(&self->needs_supervision, &self->lock);
            continue;
        }
        fill_place(self);
        pthread_mutex_unlock(&self->lock);
        usleep((useconds_t)(SUPERVISION_INTERVAL * 1e6));
        pthread_mutex_lock(&self->lock);
    }
    pthread_mutex_unlock(&self->lock);
    return NULL;
}

// ---- Starting and stopping ---------------------------------------------------------------------

/// Each expiry and each write is an edge, so neither descriptor need ever be read.
static bool watch_edges(const scheduler *self, int descriptor) {
    struct epoll_event edges = {EPOLLIN | EPOLLET, {.u64 = NO_LOOP}};
    return descriptor >= 0 && epoll_ctl(self->events, EPOLL_CTL_ADD, descriptor, &edges) == 0;
}

scheduler *scheduler_create(size_t threads, time_source *now) {
    scheduler *self = malloc(sizeof *self + (threads + SPARE_THREADS) * sizeof(thread));
    if (!self)
        return NULL;
    *self = (scheduler){.now = now,
                        .most_running = threads,
                        .events = epoll_create1(EPOLL_CLOEXEC),
                        .alarm = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC),
                        .nudge = eventfd(0, EFD_CLOEXEC),
                        .lock = PTHREAD_MUTEX_INITIALIZER,
                        .has_place = PTHREAD_COND_INITIALIZER,
                        .needs_supervision = PTHREAD_COND_INITIALIZER};
    TAILQ_INIT(&self->ready);
    if (self->events >= 0 && watch_edges(self, self->alarm) && watch_edges(self, self->nudge))
        return self;
    scheduler_destroy(self);
    return NULL;
}

bool scheduler_start(scheduler *self) {
    pthread_mutex_lock(&self->lock);
    assert(self->thread_count == 0);
    self->is_running = add_thread(self) && thread_start(&self->supervisor, supervise, self);
    bool has_started = self->is_running;
    pthread_mutex_unlock(&self->lock);
    return has_started;
}

void scheduler_stop(scheduler *self) {
    pthread_mutex_lock(&self->lock);
    bool was_running = self->is_running;
    self->is_running = self->is_nudged = false;
    nudge(self);
    pthread_cond_broadcast(&self->has_place);
    pthread_cond_signal(&self->needs_supervision);
    pthread_mutex_unlock(&self->lock);
    if (was_running)
        pthread_join(self->supervisor, NULL);
    for (size_t i = 0; i < self->thread_count; i++)
        pthread_join(self->threads[i].id, NULL);
    self->thread_count = 0;
}

scheduled *scheduler_next(const scheduler *self, const scheduled *previous) {
    for (size_t i = previous ? previous->number + 1 : 0; i < self->loops.count; i++)
        if (self->loops.items[i])
            return self->loops.items[i];
    return NULL;
}

void scheduler_destroy(scheduler *self) {
    if (!self)
        return;
    assert(self->thread_count == 0);
    for (size_t i = 0; i < self->loops.count; i++)
        if (self->loops.items[i])
            self->loops.items[i]->free(self->loops.items[i]);
    const int descriptors[] = {self->events, self->alarm, self->nudge};
    for (size_t i = 0; i < COUNT_OF(descriptors); i++)
        if (descriptors[i] >= 0)
            close(descriptors[i]);
    free(self->loops.items);
    free(self->unused_numbers.items);
    free(self->heap.items);
    free(self);
}
