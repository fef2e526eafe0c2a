#include "server/stage/stage.h"

#include "protocol/support/error.h"
#include "server/scene/state.h"
#include "server/stage/animation.h"
#include "server/stage/stage_set.h"

#include <inttypes.h>
#include <math.h>

static void log_for_scene(void *owner, scened_log_level level, const char *message) {
    const stage *self = owner;
    if (strcmp(self->name, MAIN_SCENE_NAME) == 0)
        logger_write(self->log, level, "%s", message);
    else
        logger_write(self->log, level, "scene \"%.64s\": %s", self->name, message);
}

stage *stage_create(stage_set *set, const char *name) {
    const scened_server_options *options = set->options;
    stage *self = calloc(1, sizeof *self + strlen(name) + 1);
    if (!self)
        return NULL;
    self->options = options;
    self->now = set->now;
    self->log = set->log;
    self->files = set->files;
    self->set = set;
    self->holders = 1;
    TAILQ_INIT(&self->members);
    memcpy(self->name, name, strlen(name) + 1);
    scened_scene_options scene_options = options->scene;
    scene_options.log = log_for_scene;
    scene_options.log_data = self;
    self->scene = scened_scene_create(&scene_options);
    self->frames =
        self->scene ? stream_create(self->scene, options->tick_rate, stage_note_stream_work, self)
                    : NULL;
    self->editing = workspace_create(self->scene, options->max_history, options->max_history_size);
    if (!self->frames || !self->editing || animation_register(self) != SCENED_OK) {
        stage_destroy(self);
        return NULL;
    }
    return self;
}

void stage_destroy(stage *self) {
    workspace_destroy(self->editing);
    if (self->frames)
        stream_destroy(self->frames);
    if (self->scene)
        scened_scene_destroy(self->scene);
    if (self->scripts)
        self->destroy_scripts(self->scripts);
    free(self);
}

static scened_status run_tick(stage *self, double lateness) {
    double start = self->now();
    TRY(scened_physics_tick(self->scene, 1 / self->options->tick_rate));
    double seconds = self->now() - start;
    bool is_late = lateness * self->options->tick_rate >= 1;
    samples_add(&self->tick_time, seconds);
    samples_add(&self->lateness, lateness);
    self->busy_time += seconds;
    self->late_ticks += is_late;
    clock_totals *totals = &self->set->totals;
    histogram_add(&totals->tick_time, seconds);
    histogram_add(&totals->lateness, lateness);
    totals->late_ticks += is_late;
    return SCENED_OK;
}

static scened_status run_frame(stage *self, double delta, double alpha) {
    double start = self->now();
    TRY(scened_process(self->scene, delta, alpha));
    TRY(scened_end_frame(self->scene));
    if (self->options->on_frame)
        self->options->on_frame(self->options->user_data, self->scene);
    workspace_sweep_locks(self->editing);
    double seconds = self->now() - start;
    samples_extend(&self->tick_time, seconds);
    self->busy_time += seconds;
    histogram_add(&self->set->totals.frame_time, seconds);
    return SCENED_OK;
}

// ---- The manual clock --------------------------------------------------------------------------

scened_status stage_check_step(const stage *self, scened_error *error) {
    if (!stage_is_manual(self))
        return FAIL(error, SCENED_CONFLICT,
                    "the clock runs by itself: only a server with --clock manual can be stepped");
    if (self->is_advancing)
        return FAIL(error, SCENED_CONFLICT, "the clock cannot be stepped from a callback");
    return SCENED_OK;
}

scened_status stage_step(stage *self, scened_error *error) {
    TRY(stage_check_step(self, error));
    self->is_advancing = true;
    scened_status status = run_tick(self, 0);
    if (status == SCENED_OK)
        status = run_frame(self, 1 / self->options->tick_rate, 0);
    self->is_advancing = false;
    if (status != SCENED_OK)
        return FAIL(error, status, "%s", scened_scene_error(self->scene)->message);
    return SCENED_OK;
}

// ---- The real clock ----------------------------------------------------------------------------

static double next_due(const stage *self, uint64_t passed, double rate) {
    return self->started_at + (double)(passed + 1) / rate;
}

double stage_deadline(const stage *self) {
    if (stage_is_manual(self))
        return INFINITY;
    if (!self->has_started)
        return -INFINITY;
    return fmin(next_due(self, self->ticks_passed, self->options->tick_rate),
                next_due(self, self->frames_passed, self->options->frame_rate));
}

static void drop_backlog(stage *self, uint64_t due) {
    uint64_t most = (uint64_t)fmax(1, STAGE_MAX_CATCH_UP * self->options->tick_rate);
    if (due - self->ticks_passed <= most)
        return;
    uint64_t dropped = due - self->ticks_passed - most;
    self->ticks_passed += dropped;
    self->dropped_ticks += dropped;
    self->set->totals.dropped_ticks += dropped;
    scene_log(self->scene, SCENED_LOG_WARN, "the clock fell behind: dropped %" PRIu64 " ticks",
              dropped);
}

static scened_status run_due(stage *self, double now, double seconds) {
    double tick_rate = self->options->tick_rate, frame_rate = self->options->frame_rate;
    double ticks = (now - self->started_at) * tick_rate;
    // The first tick to run stands for those that are dropped, so it is as late as the oldest.
    double due = next_due(self, self->ticks_passed, tick_rate);
    drop_backlog(self, (uint64_t)ticks);
    // Ticks that take longer than they stand for must still leave room for clients.
    double start = now;
    while (self->ticks_passed < (uint64_t)ticks && start - now < seconds) {
        self->ticks_passed++;
        TRY(run_tick(self, fmax(0, start - due)));
        due = next_due(self, self->ticks_passed, tick_rate);
        start = self->now();
    }

    uint64_t frames = (uint64_t)((now - self->started_at) * frame_rate);
    if (frames == self->frames_passed)
        return SCENED_OK;
    double delta = fmin(now - self->processed_at, 1 / frame_rate + STAGE_MAX_CATCH_UP);
    self->frames_passed = frames;
    self->processed_at = now;
    return run_frame(self, delta, ticks - floor(ticks));
}

void stage_advance(stage *self, double seconds) {
    double now = self->now();
    if (now < stage_deadline(self))
        return;
    if (!self->has_started) {
        self->has_started = true;
        self->started_at = self->processed_at = now + self->phase / self->options->tick_rate;
        return;
    }
    self->is_advancing = true;
    if (run_due(self, now, seconds) != SCENED_OK)
        scene_log(self->scene, SCENED_LOG_WARN, "a tick or a frame failed: %s",
                  scened_scene_error(self->scene)->message);
    self->is_advancing = false;
}

bool stage_is_idle(const stage *self) {
    return self->member_count == 0 && !self->is_pinned && self->scene->instance_count == 0 &&
           self->scene->input.size == 0;
}

void stage_skip_to_now(stage *self) {
    double now = self->now();
    if (!self->has_started || now < stage_deadline(self))
        return;
    uint64_t ticks = (uint64_t)((now - self->started_at) * self->options->tick_rate);
    self->scene->tick += ticks - self->ticks_passed;
    self->ticks_passed = ticks;
    self->frames_passed = (uint64_t)((now - self->started_at) * self->options->frame_rate);
    self->processed_at = now;
}
