// Work that would hold up the loop, such as reading a file, and that another thread does instead.
#ifndef SERVER_STAGE_ERRAND_H
#define SERVER_STAGE_ERRAND_H

#include <stdbool.h>
#include <sys/queue.h>

/// Make it a member of what the work is about. That belongs to `work` until `done` is called.
typedef struct errand {
    void (*work)(struct errand *self); ///< On another thread. It must not touch a live scene.
    void (*done)(struct errand *self); ///< Afterwards, on the loop's thread. It may free `self`.
    STAILQ_ENTRY(errand) link;
} errand;

/// Who runs errands. Both calls are for the loop's thread.
typedef struct errand_runner {
    /// Cannot fail. Errands start in the order they were given, and `done` never comes from here.
    void (*start)(void *owner, errand *wanted);
    /// Calls `done` for those that have finished, as a running loop does by itself. With
    /// `should_wait`, it first waits for one. False if none was under way.
    bool (*collect)(void *owner, bool should_wait);
    void *owner;
} errand_runner;

#endif
