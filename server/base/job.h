// Work that cannot be finished at once: a long command, a download, a commit, a TLS handshake.
//
// A job belongs to the loop of its owner, which does the job's short steps there. What would hold
// up that loop, such as reading a file, is offloaded to a worker thread, and the owner hears
// through `on_ready` when it can go on. The owner may end a job at any moment. The job then lasts
// until its worker has let go of it, and frees itself.
//
// A job that can take much memory is called large. Only a few of those run at once, each in a slot,
// and they are freed a slice at a time.
#ifndef SERVER_BASE_JOB_H
#define SERVER_BASE_JOB_H

#include <scened/types.h>

#include <stdatomic.h>
#include <sys/queue.h>

enum {
    JOB_SLOT_COUNT = 3,
};

typedef struct job job;
typedef TAILQ_HEAD(job_queue, job) job_queue;

/// How a step on the loop has ended.
typedef enum job_state {
    JOB_DONE,
    JOB_FAILED,
    JOB_BUSY,    ///< It wants another step when others have had their turn.
    JOB_WAITING, ///< It wants another step when what it waits for has happened.
} job_state;

/// Runs on a worker, and so must not touch a live scene or the job's owner.
typedef scened_status job_work(job *self, scened_error *error);

/// Frees what the job holds, on the loop. A large job may free just a slice and give false.
typedef bool job_release(job *self);

/// The first member of the state that the work needs. Set the first three fields and zero the rest.
struct job {
    void *owner;
    void (*on_ready)(job *self); ///< It is back from a worker, or has got its slot.
    job_release *release;        ///< Or NULL.

    atomic_bool is_ended; ///< Lets long work give up early.
    bool is_offloaded;    ///< The rest of its state belongs to a worker meanwhile.
    job_work *work;
    scened_status status; ///< Of the last work.
    scened_error error;

    struct job_slots *slots; ///< NULL unless it is large.
    bool has_slot;
    TAILQ_ENTRY(job) link; ///< In a queue of its slots or of its runner.
};

/// The owner has no more use for a job from malloc(), and hears nothing more. NULL is ignored.
void job_end(job *self);

/// Whether it has to wait for a slot or a worker before its next step.
static inline bool job_is_waiting(const job *self) {
    return self->is_offloaded || (self->slots && !self->has_slot);
}

// ---- Workers -----------------------------------------------------------------------------------

/// A pool of threads, or a test that stands in for one. Both calls are for the loop's thread.
typedef struct job_runner {
    /// Cannot fail. It leads to job_run() on some thread, and job_finish() later on the loop's.
    void (*start)(void *owner, job *wanted);
    /// Calls job_finish() for those that have run, as a running loop does by itself. With
    /// `should_wait`, it first waits for one. False if none was under way.
    bool (*collect)(void *owner, bool should_wait);
    void *owner;
} job_runner;

void job_offload(job *self, const job_runner *runner, job_work *work);

// These two are for runners.
void job_run(job *self);
void job_finish(job *self);

// ---- Large jobs --------------------------------------------------------------------------------

typedef struct job_slots {
    size_t taken;
    job_queue waiting;         ///< For a slot.
    job_queue ended;           ///< Those that still have something to free.
    void (*wake)(void *owner); ///< Asks for job_slots_release_some() to be called soon.
    void *owner;
} job_slots;

void job_slots_init(job_slots *self, void (*wake)(void *owner), void *owner);

/// Makes a new job a large one. It gets a slot at once if one is free.
void job_request_slot(job *self, job_slots *slots);

/// Takes a slot even if none is free, for a job that carries on from one that had a slot.
void job_force_slot(job *self);

/// Frees a slice of what ended jobs have left. False if there was nothing to do.
bool job_slots_release_some(job_slots *self);

#endif
