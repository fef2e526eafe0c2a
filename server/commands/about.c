// Commands that describe the server.
#include "server/commands/table.h"

#include <math.h>

static void report_samples(call *self, const char *key, const samples *window) {
    sample_summary summary = samples_summarize(window);
    reply_open(self, key, '{');
    json_write_key(&self->reply, "mean");
    json_write_float(&self->reply, summary.mean);
    json_write_key(&self->reply, "p99");
    json_write_float(&self->reply, summary.p99);
    json_write_key(&self->reply, "max");
    json_write_float(&self->reply, summary.max);
    reply_close(self, '}');
}

static void report_subscribers(call *self) {
    double now = self->service->now();
    reply_open(self, "subscribers", '[');
    for (client *each = TAILQ_FIRST(&self->member->stage->members); each;
         each = TAILQ_NEXT(each, member.in_stage)) {
        if (!each->member.subscription ||
            (each != self->client && !client_is_trusted(self->client)))
            continue;
        reply_open(self, NULL, '{');
        reply_int(self, "client", each->id);
        reply_text(self, "name", each->name ? each->name : "");
        reply_int(self, "bytesSent", each->sent.total);
        reply_number(self, "bytesPerSecond", round(meter_rate(&each->sent, now)));
        reply_int(self, "queuedBytes", *each->queued_bytes);
        reply_int(self, "lag", subscriber_lag(each->member.subscription));
        reply_close(self, '}');
    }
    reply_close(self, ']');
}

/// A connection that needs no token is in the main scene even before it has said a word.
static size_t count_clients(const service *shared, const stage *current) {
    bool has_strangers = current == shared->stages.main && !service_is_guarded(shared);
    return current->member_count + (has_strangers ? shared->stranger_count : 0);
}

scened_status run_status(call *self, const arguments *args) {
    const stage *current = self->member->stage;
    uint64_t tick = scened_tick_count(self->scene);
    reply_int(self, "tick", tick);
    reply_number(self, "time", (double)tick / current->options->tick_rate);
    reply_bool(self, "paused", scened_is_paused(self->scene));
    reply_text(self, "clock", stage_is_manual(current) ? "manual" : "real");
    reply_number(self, "tickRate", current->options->tick_rate);
    reply_number(self, "frameRate", current->options->frame_rate);
    reply_int(self, "lateTicks", current->late_ticks);
    reply_int(self, "droppedTicks", current->dropped_ticks);
    json_write_key(&self->reply, "camera");
    scened_id camera = scened_camera(self->scene);
    json_write_id(&self->reply,
                  scened_can_see(self->scene, camera, call_onlooker(self)) ? camera : 0);
    reply_int(self, "nodes", scened_node_count_seen_by(self->scene, call_onlooker(self)));
    reply_int(self, "clients", count_clients(self->service, current));
    reply_text(self, "scene", current->name);
    if (self->service->store)
        reply_text(self, "storage", store_check(self->service->store, NULL) ? "failing" : "ok");
    if (!argument_bool(args, KEY_DETAIL, false))
        return SCENED_OK;

    reply_open(self, "timing", '{');
    reply_int(self, "ticks", samples_held(&current->tick_time));
    report_samples(self, "tickTime", &current->tick_time);
    report_samples(self, "lateness", &current->lateness);
    reply_close(self, '}');
    report_subscribers(self);
    return SCENED_OK;
}
