// A scene as the server runs it: with its clock and its stream.
#ifndef SERVER_STAGE_STAGE_H
#define SERVER_STAGE_STAGE_H

#include "server/editing/editor.h"
#include "server/stage/file_cache.h"
#include "server/stage/logger.h"
#include "server/stage/timing.h"
#include "server/stream/stream.h"

#include <scened/server.h>

#include <sys/queue.h>

/// The seconds of ticks that are made up for after a stall.
#define STAGE_MAX_CATCH_UP 0.25

typedef struct stage_set stage_set;

typedef enum stage_queue_kind {
    STAGES_OPEN,      ///< Oldest first.
    STAGES_TICKING,   ///< By `due`.
    STAGES_STREAMING, ///< Those whose stream may have work.
    STAGE_QUEUE_COUNT,
} stage_queue_kind;

typedef struct stage {
    scened_scene *scene;
    stream *frames;
    workspace *editing;
    const scened_server_options *options;
    time_source *now;
    logger *log;
    file_cache *files;
    struct service *service; ///< For the layers above, as are the next two.
    struct script_runtime *scripts;
    void (*destroy_scripts)(struct script_runtime *scripts);
    bool is_advancing; ///< Whether a tick or a frame is under way.

    // The real clock. Tick n is due n / tick_rate after `started_at`, so errors never add up.
    bool has_started;
    double started_at, processed_at;
    uint64_t ticks_passed, frames_passed; ///< Whether they ran or not.

    uint64_t late_ticks; ///< Those that began when the next was already due.
    uint64_t dropped_ticks;
    samples tick_time, lateness;
    double busy_time; ///< The seconds of all its ticks and frames.

    // Its place in the server. See stage_set.h.
    stage_set *set;
    uint64_t serial; ///< Tells it from a dropped one of its name. 0 if it came with the server.
    size_t holders;
    struct {
        TAILQ_ENTRY(stage) link;
        bool is_in;
    } places[STAGE_QUEUE_COUNT];
    double due;
    double phase;   ///< The part of a tick by which its clock starts late.
    bool is_pinned; ///< The embedding program may edit it at any time, so it never sleeps.
    TAILQ_HEAD(, client) members;
    size_t member_count;
    char name[];
} stage;

/// For stage_set.c. NULL if memory ran out.
stage *stage_create(stage_set *set, const char *name);
void stage_destroy(stage *self);

static inline bool stage_is_manual(const stage *self) {
    return self->options->clock == SCENED_CLOCK_MANUAL;
}

/// Refuses if the stage cannot be stepped just now.
scened_status stage_check_step(const stage *self, scened_error *error);

/// Runs one tick of the manual clock, with its process pass and its frame.
scened_status stage_step(stage *self, scened_error *error);

/// When stage_advance() next has something to do. INFINITY with the manual clock.
double stage_deadline(const stage *self);

/// Runs the ticks and the frame that are due on the real clock, but begins no further tick after
/// `seconds`. The first call starts that clock.
void stage_advance(stage *self, double seconds);

/// Whether its ticks would do nothing but count.
bool stage_is_idle(const stage *self);

/// Counts the ticks that an idle stage has slept through.
void stage_skip_to_now(stage *self);

#endif
