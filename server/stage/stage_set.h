// All the scenes of a server, and the sharing of time between their clocks.
//
// Stages wait in the order in which they fall due. One that is still behind after its turn goes
// behind all others that are due, so a busy scene delays them by one of its ticks at most. A scene
// with no client and no behavior leaves the queue, and has its ticks added up when it wakes.
#ifndef SERVER_STAGE_STAGE_SET_H
#define SERVER_STAGE_STAGE_SET_H

#include "server/stage/stage.h"

#define MAIN_SCENE_NAME "main"

typedef TAILQ_HEAD(stage_queue, stage) stage_queue;

/// Call stage_set_init() once the first four fields are set.
struct stage_set {
    const scened_server_options *options;
    time_source *now;
    logger *log;
    file_cache *files;

    stage *main;
    stage_queue queues[STAGE_QUEUE_COUNT];
    size_t count;      ///< With those that are being made or freed.
    uint64_t openings; ///< Ever.
    clock_totals totals;
};

void stage_set_init(stage_set *self);
void stage_set_free(stage_set *self);

/// NULL if no open stage has that name.
stage *stage_set_find(const stage_set *self, const char *name);

/// Refuses a name that a new stage cannot have.
scened_status stage_set_check_name(const stage_set *self, const char *name, scened_error *error);

/// Makes a stage with one holder, which nothing can find and whose clock stands still.
scened_status stage_set_prepare(stage_set *self, const char *name, stage **made,
                                scened_error *error);

/// Lists the stage, holds it, and starts its clock. Its name must be free.
void stage_open(stage *self);

/// The reverse. The stage lasts until its other holders have let go.
void stage_close(stage *self);

static inline stage *stage_hold(stage *self) {
    self->holders++;
    return self;
}

/// NULL is fine.
void stage_release(stage *self);

/// Call it before a stage that may be asleep is used.
void stage_wake(stage *self);

/// When stage_set_advance() next has something to do.
double stage_set_deadline(const stage_set *self);

/// Gives the stages that are due their turns until `deadline`, but at least one.
void stage_set_advance(stage_set *self, double deadline);

/// Whether a stream may have a part to send.
static inline bool stage_set_is_streaming(const stage_set *self) {
    return !TAILQ_EMPTY(&self->queues[STAGES_STREAMING]);
}

/// Sends one part, from the stream that has waited longest.
void stage_set_stream(stage_set *self);

/// For stream_create().
void stage_note_stream_work(void *owner);

#define STAGES_EACH(each, set)                                                                     \
    for (stage * (each) = TAILQ_FIRST(&(set)->queues[STAGES_OPEN]); (each);                        \
         (each) = TAILQ_NEXT(each, places[STAGES_OPEN].link))

#endif
