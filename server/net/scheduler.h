// Runs many loops on a few threads. A loop has one thread at a time, but not always the same one.
//
// A loop gets a turn when its descriptor has input, when its deadline comes, or when it is woken.
// Whichever thread is free takes the loop that has waited longest. So a turn that takes long holds
// up no other loop, and if all the threads are in such turns, a spare one steps in.
#ifndef SERVER_NET_SCHEDULER_H
#define SERVER_NET_SCHEDULER_H

#include "server/base/timing.h"

#include <stdbool.h>
#include <sys/queue.h>

enum {
    MAX_THREADS = 1024,
    SPARE_THREADS = 16,
};

typedef struct scheduler scheduler;
typedef struct scheduled scheduled;

/// One loop. Set the first two fields and zero the rest.
struct scheduled {
    /// Takes a turn, and gives the time for the next: one that has passed if it has more to do, or
    /// NAN if it has ended.
    double (*run)(scheduled *self, bool has_input);
    void (*free)(scheduled *self); ///< Once it has ended.

    scheduler *owner;
    size_t number; ///< Its place among all the loops.
    int watched;   ///< Its descriptor, or -1.
    bool is_ready, is_running, has_input;
    double patient_until; ///< In line, it is worth waking another thread only after this.
    size_t rank;          ///< One more than its place in the heap of deadlines, or 0.
    TAILQ_ENTRY(scheduled) link;
};

/// `threads` loops may run at once. NULL if the system refuses, with the cause in errno.
scheduler *scheduler_create(size_t threads, time_source *now);

/// Loops get no turn before this. False if the system gives no thread.
bool scheduler_start(scheduler *self);

/// Waits for the turns that are under way, and gives no more.
void scheduler_stop(scheduler *self);

/// Frees the loops that are left too. NULL is ignored.
void scheduler_destroy(scheduler *self);

/// For a scheduler that is not running: the loop after `previous`, or the first after NULL.
scheduled *scheduler_next(const scheduler *self, const scheduled *previous);

// The next three are for any thread.

/// False if memory ran out.
bool scheduler_add(scheduler *self, scheduled *loop);
void scheduler_wake(scheduled *loop);

/// The seconds for which the oldest turn that is under way has run.
double scheduler_longest_turn(scheduler *self);

/// For a loop's own turn: has it woken when `descriptor` has input, in place of any other. -1 is
/// none. False if the system refuses.
bool scheduler_watch(scheduled *loop, int descriptor);

#endif
