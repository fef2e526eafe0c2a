#include "server/stage/stage_set.h"

#include "protocol/support/error.h"

#include <inttypes.h>
#include <math.h>
#include <unistr.h>

/// The seconds for which a stage may go on catching up while others wait.
#define SHARED_TURN 0.002

/// Multiples of it spread evenly between 0 and 1, however many there are.
#define GOLDEN_FRACTION 0.6180339887498949

static void leave(stage *self, stage_queue_kind queue) {
    if (self->places[queue].is_in)
        TAILQ_REMOVE(&self->set->queues[queue], self, places[queue].link);
    self->places[queue].is_in = false;
}

static void append(stage *self, stage_queue_kind queue) {
    if (!self->places[queue].is_in)
        TAILQ_INSERT_TAIL(&self->set->queues[queue], self, places[queue].link);
    self->places[queue].is_in = true;
}

// ---- Coming and going --------------------------------------------------------------------------

void stage_set_init(stage_set *self) {
    for (stage_queue_kind queue = 0; queue < STAGE_QUEUE_COUNT; queue++)
        TAILQ_INIT(&self->queues[queue]);
}

void stage_set_free(stage_set *self) {
    for (stage *each = TAILQ_FIRST(&self->queues[STAGES_OPEN]), *next; each; each = next) {
        next = TAILQ_NEXT(each, places[STAGES_OPEN].link);
        stage_close(each);
    }
    self->main = NULL;
}

stage *stage_set_find(const stage_set *self, const char *name) {
    STAGES_EACH (each, self)
        if (strcmp(each->name, name) == 0)
            return each;
    return NULL;
}

scened_status stage_set_check_name(const stage_set *self, const char *name, scened_error *error) {
    if (!name || !*name || u8_check((const uint8_t *)name, strlen(name)))
        return FAIL(error, SCENED_INVALID_ARGUMENT, "a scene needs a name, in UTF-8");
    if (strlen(name) > self->options->scene.max_name && strcmp(name, MAIN_SCENE_NAME) != 0)
        return FAIL(error, SCENED_LIMIT, "the scene's name is longer than --max-name (%" PRIu32 ")",
                    self->options->scene.max_name);
    if (stage_set_find(self, name))
        return FAIL(error, SCENED_CONFLICT, "there is already a scene called \"%.100s\"", name);
    return SCENED_OK;
}

scened_status stage_set_prepare(stage_set *self, const char *name, stage **made,
                                scened_error *error) {
    if (!(*made = stage_create(self, name)))
        return FAIL_MEMORY(error);
    self->count++;
    return SCENED_OK;
}

static void schedule(stage *self, double now) {
    stage_queue *queue = &self->set->queues[STAGES_TICKING];
    self->due = fmax(stage_deadline(self), now);
    // All have one rate, so the stage that has just run nearly always belongs last.
    stage *before = TAILQ_LAST(queue, stage_queue);
    while (before && before->due > self->due)
        before = TAILQ_PREV(before, stage_queue, places[STAGES_TICKING].link);
    if (before)
        TAILQ_INSERT_AFTER(queue, before, self, places[STAGES_TICKING].link);
    else
        TAILQ_INSERT_HEAD(queue, self, places[STAGES_TICKING].link);
    self->places[STAGES_TICKING].is_in = true;
}

void stage_open(stage *self) {
    self->serial = self->set->openings++;
    // Scenes that start together must not all fall due together.
    self->phase = fmod((double)self->serial * GOLDEN_FRACTION, 1);
    append(stage_hold(self), STAGES_OPEN);
    stage_wake(self);
}

void stage_close(stage *self) {
    for (stage_queue_kind queue = 0; queue < STAGE_QUEUE_COUNT; queue++)
        leave(self, queue);
    stage_release(self);
}

void stage_release(stage *self) {
    if (!self || --self->holders)
        return;
    self->set->count--;
    stage_destroy(self);
}

// ---- Time --------------------------------------------------------------------------------------

void stage_wake(stage *self) {
    if (stage_is_manual(self) || self->is_advancing || self->places[STAGES_TICKING].is_in)
        return;
    stage_skip_to_now(self);
    schedule(self, self->now());
}

double stage_set_deadline(const stage_set *self) {
    const stage *first = TAILQ_FIRST(&self->queues[STAGES_TICKING]);
    return first ? first->due : INFINITY;
}

void stage_set_advance(stage_set *self, double deadline) {
    for (double now = self->now(); stage_set_deadline(self) <= now;) {
        stage *first = TAILQ_FIRST(&self->queues[STAGES_TICKING]);
        leave(first, STAGES_TICKING);
        bool is_alone = TAILQ_EMPTY(&self->queues[STAGES_TICKING]);
        stage_advance(first, is_alone ? STAGE_MAX_CATCH_UP : SHARED_TURN);
        now = self->now();
        if (!stage_is_idle(first))
            schedule(first, now);
        if (now >= deadline)
            return;
    }
}

void stage_note_stream_work(void *owner) {
    append(owner, STAGES_STREAMING);
}

void stage_set_stream(stage_set *self) {
    stage *first = TAILQ_FIRST(&self->queues[STAGES_STREAMING]);
    if (!first)
        return;
    leave(first, STAGES_STREAMING);
    stream_work(first->frames);
    if (stream_has_work(first->frames))
        append(first, STAGES_STREAMING);
}
