#include "server/stream/feed.h"

#include "server/stream/binary_frame.h"
#include "server/stream/compose.h"
#include "server/stream/json_frame.h"

#define MAX_PERIOD 0x1p52

/// Less time than this is not worth a walk through the members of a feed.
#define LEAST_CHARGE 1e-4

// ---- Channels ----------------------------------------------------------------------------------

static uint64_t period_of(const stream *frames, double rate) {
    return isinf(rate) ? 0 : (uint64_t)fmin(fmax(ceil(frames->tick_rate / rate), 1), MAX_PERIOD);
}

static channel *channel_obtain(stream *frames, const stream_options *options) {
    uint64_t period = period_of(frames, options->rate);
    size_t baselines = options->onlooker ? RESERVED_BASELINES : 0;
    channel *found;
    LIST_FOREACH (found, &frames->channels, in_stream) {
        if (found->period == period && found->is_local == options->is_local &&
            found->precision == options->precision)
            return found;
        baselines += found->has_baseline;
    }
    if (!(found = malloc(sizeof *found)))
        return NULL;
    *found = (channel){.stream = frames,
                       .period = period,
                       .is_local = options->is_local,
                       .precision = options->precision,
                       .next_beat = frames->scene->tick + period,
                       .beat_version = frames->version,
                       .has_baseline = options->is_binary && baselines < MAX_BASELINES};
    LIST_INSERT_HEAD(&frames->channels, found, in_stream);
    return found;
}

// ---- Coming and going --------------------------------------------------------------------------

static void enter_channel(feed *self, channel *shared) {
    self->channel = shared;
    self->seeks_twin = true;
    LIST_INSERT_HEAD(&shared->feeds, self, in_channel);
    shared->stream->written_readers += view_wants_written(&self->view);
}

static void dequeue(feed *self) {
    if (self->is_queued)
        TAILQ_REMOVE(&self->channel->stream->queue, self, in_queue);
    self->is_queued = false;
}

void feed_enqueue(feed *self) {
    stream *frames = self->channel->stream;
    if (!self->is_queued)
        TAILQ_INSERT_TAIL(&frames->queue, self, in_queue);
    self->is_queued = true;
    frames->on_work(frames->owner);
}

static void destroy(feed *self) {
    channel *shared = self->channel;
    if (shared) {
        dequeue(self);
        LIST_REMOVE(self, in_channel);
        shared->stream->written_readers -= view_wants_written(&self->view);
    }
    view_free(&self->view);
    free(self);
    if (shared && LIST_EMPTY(&shared->feeds)) {
        LIST_REMOVE(shared, in_stream);
        baseline_free(&shared->baseline);
        free(shared);
    }
}

scened_status feed_create(stream *frames, const stream_options *options, feed **created,
                          scened_error *error) {
    feed *self = calloc(1, sizeof *self);
    if (!self)
        return FAIL_MEMORY(error);
    filter *own = &self->view.filter;
    scened_status status = filter_init(own, options, frames->scene, &frames->grids, error);
    channel *shared = status == SCENED_OK ? channel_obtain(frames, own->options) : NULL;
    if (!shared) {
        destroy(self);
        return status == SCENED_OK ? FAIL_MEMORY(error) : status;
    }
    enter_channel(self, shared);
    *created = self;
    return SCENED_OK;
}

void feed_join(feed *self, subscriber *member) {
    member->feed = self;
    LIST_INSERT_HEAD(&self->members, member, in_feed);
}

void feed_leave(subscriber *member) {
    LIST_REMOVE(member, in_feed);
    if (LIST_EMPTY(&member->feed->members))
        destroy(member->feed);
}

static void transfer(subscriber *member, feed *target) {
    LIST_REMOVE(member, in_feed);
    feed_join(target, member);
}

void feed_break(feed *self) {
    self->is_broken = true;
    dequeue(self);
    subscriber *member;
    LIST_FOREACH (member, &self->members, in_feed)
        member->sink->on_broken(member->owner);
}

// ---- Splitting and merging ---------------------------------------------------------------------

/// A feed in the same state, with no members yet. If memory runs out, it breaks the original.
static feed *split(feed *self) {
    feed *copy = calloc(1, sizeof *copy);
    if (!copy || !view_copy(&copy->view, &self->view)) {
        if (copy)
            destroy(copy);
        feed_break(self);
        return NULL;
    }
    copy->quiet_until = self->quiet_until;
    copy->is_synced = self->is_synced;
    copy->is_mixed = self->is_mixed;
    enter_channel(copy, self->channel);
    return copy;
}

void feed_isolate(subscriber *member) {
    bool is_alone = LIST_FIRST(&member->feed->members) == member && !LIST_NEXT(member, in_feed);
    feed *own = is_alone ? NULL : split(member->feed);
    if (own)
        transfer(member, own);
}

void feed_unmix(feed *self) {
    while (self->is_mixed && !self->is_broken) {
        subscriber *member = LIST_FIRST(&self->members);
        feed_isolate(member);
        if (self->is_broken)
            return;
        feed *own = member->feed;
        own->view.filter.options->onlooker = member->onlooker;
        own->is_mixed = false;
        own->seeks_twin = true;
        if (view_is_due(&own->view))
            feed_enqueue(own);
    }
}

/// Splits off the members that have no room. False if that is all of them.
static bool shed_blocked(feed *self) {
    subscriber *first_open = LIST_FIRST(&self->members);
    while (first_open && !first_open->sink->is_writable(first_open->owner))
        first_open = LIST_NEXT(first_open, in_feed);
    if (!first_open)
        return false;
    feed *behind = NULL;
    for (subscriber *member = LIST_FIRST(&self->members), *next; member; member = next) {
        next = LIST_NEXT(member, in_feed);
        if (member == first_open || member->sink->is_writable(member->owner))
            continue;
        if (!behind && !(behind = split(self)))
            return false;
        transfer(member, behind);
    }
    return true;
}

static bool is_at_rest(const feed *self) {
    return !self->is_broken && !view_is_due(&self->view) &&
           self->quiet_until <= self->channel->next_beat &&
           !view_has_news(&self->view, self->channel->stream->scene);
}

void feed_seek_twin(feed *self) {
    if (!self->seeks_twin || !is_at_rest(self))
        return;
    // With no likely twin it can stop looking: any that turns up later will look for it.
    self->seeks_twin = false;
    uint64_t onlooker = self->view.filter.options->onlooker;
    bool may_mix = self->channel->stream->scene->audience_count == 0;
    feed *twin;
    LIST_FOREACH (twin, &self->channel->feeds, in_channel) {
        if (twin == self || (twin->view.filter.options->onlooker != onlooker && !may_mix) ||
            !stream_options_select_alike(twin->view.filter.options, self->view.filter.options))
            continue;
        self->seeks_twin = true;
        if (is_at_rest(twin) && view_equal(&twin->view, &self->view))
            break;
    }
    if (!twin)
        return;
    twin->is_mixed |= self->is_mixed || twin->view.filter.options->onlooker != onlooker;
    id_set_add_all(&twin->view.off_baseline, &self->view.off_baseline, NULL);
    while (!LIST_EMPTY(&self->members))
        transfer(LIST_FIRST(&self->members), twin);
    destroy(self);
    if (view_has_failed(&twin->view))
        feed_break(twin);
}

// ---- Paying ------------------------------------------------------------------------------------

void feed_charge(feed *self, double start, double extra) {
    double now = start != 0 ? stream_time(self->channel->stream) : 0;
    if (now == 0 || (self->unpaid += now - start + extra) < LEAST_CHARGE)
        return;
    size_t count = 0;
    subscriber *member;
    LIST_FOREACH (member, &self->members, in_feed)
        count++;
    LIST_FOREACH (member, &self->members, in_feed)
        member->sink->charge(member->owner, self->unpaid / (double)count, now);
    self->unpaid = 0;
}

bool feed_is_overdrawn(const feed *self) {
    const subscriber *member = LIST_FIRST(&self->members);
    if (!self->channel->stream->clock)
        return false;
    while (member && member->sink->is_overdrawn(member->owner))
        member = LIST_NEXT(member, in_feed);
    return !member;
}

// ---- Sending -----------------------------------------------------------------------------------

void feed_make_due(feed *self) {
    self->view.wants_lap = true;
    subscriber *member;
    LIST_FOREACH (member, &self->members, in_feed) {
        if (member->frames_owed)
            continue;
        member->frames_owed = self->view.lap.is_running ? 2 : 1;
        member->owed_since = self->channel->stream->scene->tick;
    }
}

static chunk *encode(feed *self, draft *frame) {
    channel *shared = self->channel;
    stream *frames = shared->stream;
    buffer *out = &frames->encoded;
    frame->seq = ++frames->seq;
    frame->time = (double)frame->tick / frames->tick_rate;
    buffer_reset(out);
    if (self->view.filter.options->is_binary) {
        pose_coding coding = {shared->precision,
                              channel_is_on_beat(shared) ? &shared->baseline : NULL,
                              frames->version, &self->view.off_baseline};
        binary_frame_write(out, frame, &frames->scene->nodes, &coding);
    } else {
        json_frame_write(out, frame, &frames->scene->nodes);
    }
    return out->failed ? NULL : chunk_create(out->data, out->size);
}

static void end_frame(feed *self, const draft *frame, bool was_sent) {
    bool is_still_due = view_is_due(&self->view);
    if (was_sent && !self->is_synced)
        self->quiet_until = frame->tick + self->channel->period;
    self->is_synced &= is_still_due;
    self->view.is_awaited = false;
    bool is_current = !is_still_due && !view_has_news(&self->view, self->channel->stream->scene);
    subscriber *member;
    LIST_FOREACH (member, &self->members, in_feed) {
        if (member->frames_awaited) {
            member->frames_awaited = is_current ? 0 : member->frames_awaited - 1;
            self->view.is_awaited |= member->frames_awaited > 0;
            if (!member->frames_awaited)
                member->sink->on_caught_up(member->owner);
        }
        if (!member->frames_owed)
            continue;
        member->frames_owed = is_still_due ? member->frames_owed - 1 : 0;
        if (!member->frames_owed)
            member->sink->on_settled(member->owner);
    }
}

size_t feed_advance(feed *self) {
    stream *frames = self->channel->stream;
    draft *frame = &frames->draft;
    dequeue(self);
    if (self->is_broken || !view_is_due(&self->view) || !shed_blocked(self))
        return 0;

    double start = stream_time(frames);
    draft_reset(frame);
    const subscriber *first = LIST_FIRST(&self->members);
    bool is_small = !LIST_NEXT(first, in_feed) && first->sink->is_cramped &&
                    first->sink->is_cramped(first->owner);
    bool has_part = compose_part(&self->view, frames->scene, is_small, frame);
    chunk *encoded = has_part && !frame->text.failed ? encode(self, frame) : NULL;
    if ((has_part && !encoded) || frame->text.failed || view_has_failed(&self->view)) {
        chunk_release(encoded);
        feed_break(self);
        return 0;
    }
    size_t size = encoded ? encoded->size : 0;
    for (subscriber *member = LIST_FIRST(&self->members); member && encoded;
         member = LIST_NEXT(member, in_feed))
        member->sink->send(member->owner, encoded);
    chunk_release(encoded);

    if (!frame->more)
        end_frame(self, frame, has_part);
    if (view_is_due(&self->view))
        feed_enqueue(self);
    feed_charge(self, start, 0);
    return size;
}
