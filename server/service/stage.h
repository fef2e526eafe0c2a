// A stage is all that one scene owns as the server runs it: the scene itself, its clock, its
// stream, its editors' workspace and its members. The stage set lists the stages of a server, and
// shares the loop's time between them.
#ifndef SERVER_SERVICE_STAGE_H
#define SERVER_SERVICE_STAGE_H

#include "server/access/shares.h"
#include "server/access/tokens.h"
#include "server/base/timing.h"
#include "server/editing/editor.h"
#include "server/stream/stream.h"

#include <scened/server.h>

#include <sys/queue.h>

#define MAIN_SCENE_NAME "main"

typedef struct service service;
typedef struct client client;

typedef enum stage_queue_kind {
    STAGES_OPEN,       ///< Oldest first.
    STAGES_TICKING,    ///< By `due`.
    STAGES_STREAMING,  ///< Those whose stream may have work.
    STAGES_SIGNALLING, ///< Those that have emitted signals since signals_flush().
    STAGE_QUEUE_COUNT,
} stage_queue_kind;

typedef struct stage {
    service *service;
    const scened_server_options *options; ///< The service's.
    char *name;
    uint64_t serial; ///< Tells it from a dropped one of its name. 0 if it came with the server.
    scened_scene *scene;
    stream *frames;
    workspace *editing;
    bool is_pinned;     ///< The embedding program may edit it at any time, so it never sleeps.
    bool is_advancing;  ///< A tick or a frame is under way.
    bool is_in_command; ///< A member's command is.

    TAILQ_HEAD(, client) members;
    size_t member_count;
    LIST_HEAD(, client) listeners; ///< The members that want events.
    LIST_HEAD(, client) signalled; ///< Those with signals whose frame has not been asked for.
    size_t signal_burst;           ///< The bytes emitted since the last flush.
    uint64_t message_count, presence_count;
    client_share *payer; ///< The untrusted client on whose account it is working, or NULL.
    double payer_since;  ///< When a tick began to work for that client.

    // The real clock. Tick n is due n / tick_rate after `started_at`, so errors never add up.
    bool has_started;
    double phase; ///< The part of a tick by which it starts late.
    double started_at, processed_at;
    uint64_t ticks_passed, frames_passed; ///< Whether they ran or not.

    uint64_t late_ticks; ///< Those that began when the next was already due.
    uint64_t dropped_ticks;
    samples tick_time, lateness;
    double busy_time; ///< The seconds of all its ticks and frames.

    // These belong to the stage set.
    size_t holders;
    double due;
    struct {
        TAILQ_ENTRY(stage) link;
        bool is_in;
    } places[STAGE_QUEUE_COUNT];
} stage;

typedef TAILQ_HEAD(stage_queue, stage) stage_queue;

typedef struct stage_set {
    stage *main;
    stage_queue queues[STAGE_QUEUE_COUNT];
    size_t count;      ///< With those that are being made or freed.
    uint64_t openings; ///< Ever.
    clock_totals totals;
} stage_set;

#define STAGES_EACH(each, set)                                                                     \
    for (stage * (each) = TAILQ_FIRST(&(set)->queues[STAGES_OPEN]); (each);                        \
         (each) = TAILQ_NEXT(each, places[STAGES_OPEN].link))

// ---- Coming and going --------------------------------------------------------------------------

void stage_set_init(stage_set *self);
void stage_set_free(stage_set *self);

/// NULL if no open stage has that name.
stage *stage_set_find(const stage_set *self, const char *name);

/// The same for a client. It tells nothing about a scene that `rights` lack.
scened_status stage_set_find_for(const stage_set *self, const grant *rights, const char *name,
                                 stage **found, scened_error *error);

/// Checks the name and --max-scenes, and makes a stage with one holder. Nothing can find it yet,
/// and its clock stands still.
scened_status stage_create(service *shared, const char *name, stage **made, scened_error *error);

/// Stores the stage, lets clients in and starts its clock, unless another has taken its name
/// meanwhile. The set becomes one more holder.
scened_status stage_open(stage *self, scened_error *error);

/// The reverse. Its members are left in no scene, and it lasts until its holders have let go.
scened_status stage_drop(stage *self, scened_error *error);

static inline stage *stage_hold(stage *self) {
    self->holders++;
    return self;
}

/// NULL is ignored.
void stage_release(stage *self);

bool stage_admits_guests(const stage *self);

/// If it closes the scene, the guests who are in it are left in none.
void stage_allow_guests(stage *self, bool admits_guests);

/// Whether a client with these rights may know of it, and enter.
bool stage_is_open_to(const stage *self, const grant *rights);

/// Puts it at the end of a queue, unless it is in it already.
void stage_enqueue(stage *self, stage_queue_kind queue);
void stage_dequeue(stage *self, stage_queue_kind queue);

// ---- Time --------------------------------------------------------------------------------------

static inline bool stage_is_manual(const stage *self) {
    return self->options->clock == SCENED_CLOCK_MANUAL;
}

/// Refuses if the stage cannot be stepped just now.
scened_status stage_check_step(const stage *self, scened_error *error);

/// Runs one tick of the manual clock, with its process pass and its frame.
scened_status stage_step(stage *self, scened_error *error);

/// Call it before a stage that may be asleep is used.
void stage_wake(stage *self);

/// When stage_set_advance() next has something to do.
double stage_set_deadline(const stage_set *self);

/// Gives the stages that are due at `now` their turns until `deadline`, but at least one.
void stage_set_advance(stage_set *self, double now, double deadline);

/// Sends one part of a frame, from the stream that has waited longest.
void stage_set_stream(stage_set *self);

#endif
