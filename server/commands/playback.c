// Commands that drive the scene's time.
#include "server/commands/table.h"
#include "server/service/messages.h"

enum {
    MAX_STEP_TICKS = 1000000000,
};

scened_status run_pause(call *self, const arguments *args) {
    scened_set_paused(self->scene, argument_bool(args, KEY_PAUSED, true));
    return SCENED_OK;
}

scened_status run_resume(call *self, const arguments *args) {
    (void)args;
    scened_set_paused(self->scene, false);
    return SCENED_OK;
}

typedef struct step_job {
    job base;
    size_t ticks_left;
} step_job;

/// Waiting for the client's own stream gives it every frame, and stops for one that does not read.
static job_state step_once(call *self, job *base) {
    step_job *step = (step_job *)base;
    if (client_is_owed(self->client))
        return JOB_WAITING;
    if (step->ticks_left > 0) {
        if (stage_step(self->member->stage, &self->error) != SCENED_OK)
            return JOB_FAILED;
        signals_flush(self->member->stage);
        if (--step->ticks_left > 0)
            return JOB_BUSY;
    }
    reply_int(self, "tick", scened_tick_count(self->scene));
    self->follows_frame = true;
    return JOB_DONE;
}

scened_status run_step(call *self, const arguments *args) {
    size_t ticks = argument_count(args, KEY_TICKS, 1);
    if (ticks > MAX_STEP_TICKS)
        return FAIL(&self->error, SCENED_INVALID_ARGUMENT, "\"ticks\" must be at most %d",
                    MAX_STEP_TICKS);
    TRY(stage_check_step(self->member->stage, &self->error));
    step_job *step = call_start_job(self, sizeof *step, step_once);
    if (!step)
        return FAIL_MEMORY(&self->error);
    step->ticks_left = ticks;
    return SCENED_OK;
}
