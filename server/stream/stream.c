// Who gets frames, and when. Subscribers are grouped twice, so that work is done once:
//
//   channel  those with the same rate, space, encoding and precision. They fall due at the same
//            tick, the channel's beat, and binary ones share a baseline for their deltas.
//   feed     those of a channel that have the same filter and are equally far along. They share one
//            view, and each frame is encoded once for all of them.
//
// Each change set goes into every view. A beat then makes the feeds with news due, and sends as
// much as a tick can afford. The rest waits in a queue, for stream_work() to send between ticks.
// A subscriber that cannot keep up is split off into a feed of its own, which merges with an equal
// one once it has caught up. A new subscriber is the same case, with nothing known yet.
#include "server/stream/stream.h"

#include "server/stream/view.h"

enum {
    MAX_BASELINES = 16,     ///< Binary channels beyond these send every transform whole.
    RESERVED_BASELINES = 4, ///< Of those, the ones that viewers and players cannot take.
    /// The bytes that one beat may encode while the tick waits. The rest is left to stream_work().
    BEAT_ROOM = 1 << 20,
};

#define MAX_PERIOD 0x1p52

/// Less time than this is not worth a walk through the members of a feed.
#define LEAST_CHARGE 1e-4

struct subscriber {
    LIST_ENTRY(subscriber) in_feed;
    struct feed *feed;
    const frame_sink *sink;
    void *owner;
    uint64_t seen_by;
    unsigned frames_owed; ///< See frames_to_catch_up().
    uint64_t owed_since;
    unsigned frames_awaited; ///< The same for stream_await().
};

typedef struct feed {
    LIST_ENTRY(feed) in_channel;
    TAILQ_ENTRY(feed) in_queue;
    struct channel *channel;
    LIST_HEAD(, subscriber) members;
    view view;
    uint64_t quiet_until; ///< The tick before which its rate allows no frame.
    double unpaid;        ///< Seconds that its members have yet to be charged for.
    bool is_synced;       ///< The frame that is due does not count against the rate.
    bool is_mixed; ///< Its members are different clients, as they may be while no node has an
                   ///< audience.
    bool is_queued, may_merge, is_broken;
} feed;

typedef struct channel {
    LIST_ENTRY(channel) in_stream;
    stream *stream;
    LIST_HEAD(, feed) feeds;
    uint64_t period; ///< In ticks. 0 for every frame.
    bool is_local;
    double precision; ///< 0 for JSON.

    uint64_t next_beat;
    uint64_t beat_version; ///< The baseline may be used until the scene moves on from this.
    bool has_baseline;
    baseline baseline;
} channel;

struct stream {
    scened_scene *scene;
    change_reader reader;
    double tick_rate;
    LIST_HEAD(, channel) channels;
    grid_list grids;
    TAILQ_HEAD(, feed) queue; ///< Feeds that are due, and not known to be blocked.
    void (*on_work)(void *owner);
    void *owner;
    double (*clock)(void *owner); ///< NULL unless it is metered.
    void *clock_owner;
    uint64_t seq;
    uint64_t version; ///< Rises with each change set in which something moved.

    change_summary news;
    draft draft;
    buffer encoded;
};

static bool channel_is_on_beat(const channel *self) {
    return self->has_baseline && self->beat_version == self->stream->version;
}

static double stream_time(const stream *frames) {
    return frames->clock ? frames->clock(frames->clock_owner) : 0;
}

// ---- Channels ----------------------------------------------------------------------------------

static uint64_t period_of(const stream *frames, double rate) {
    return isinf(rate) ? 0 : (uint64_t)fmin(fmax(ceil(frames->tick_rate / rate), 1), MAX_PERIOD);
}

static channel *channel_obtain(stream *frames, const stream_options *options) {
    uint64_t period = period_of(frames, options->rate);
    size_t baselines = options->seen_by ? RESERVED_BASELINES : 0;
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
    self->may_merge = true;
    LIST_INSERT_HEAD(&shared->feeds, self, in_channel);
}

static void feed_dequeue(feed *self) {
    if (self->is_queued)
        TAILQ_REMOVE(&self->channel->stream->queue, self, in_queue);
    self->is_queued = false;
}

static void feed_enqueue(feed *self) {
    stream *frames = self->channel->stream;
    if (!self->is_queued)
        TAILQ_INSERT_TAIL(&frames->queue, self, in_queue);
    self->is_queued = true;
    frames->on_work(frames->owner);
}

/// Frees a feed that is in no channel, or NULL.
static void feed_free(feed *self) {
    if (self)
        view_free(&self->view);
    free(self);
}

/// A channel goes with its last feed.
static void feed_destroy(feed *self) {
    assert(LIST_EMPTY(&self->members));
    channel *shared = self->channel;
    feed_dequeue(self);
    LIST_REMOVE(self, in_channel);
    feed_free(self);
    if (LIST_EMPTY(&shared->feeds)) {
        LIST_REMOVE(shared, in_stream);
        pages_free(&shared->baseline.row);
        free(shared);
    }
}

static void feed_join(feed *self, subscriber *member) {
    member->feed = self;
    LIST_INSERT_HEAD(&self->members, member, in_feed);
}

static void transfer(subscriber *member, feed *target) {
    LIST_REMOVE(member, in_feed);
    feed_join(target, member);
}

/// Gives up on its members, for lack of memory.
static void feed_fail(feed *self) {
    self->is_broken = true;
    feed_dequeue(self);
    subscriber *member;
    LIST_FOREACH (member, &self->members, in_feed)
        member->sink->on_broken(member->owner);
}

// ---- Splitting and merging ---------------------------------------------------------------------

/// A feed in the same state, with no members yet. If memory runs out, it breaks the original.
static feed *split(feed *self) {
    feed *copy = calloc(1, sizeof *copy);
    if (!copy || !view_copy(&copy->view, &self->view)) {
        feed_free(copy);
        feed_fail(self);
        return NULL;
    }
    copy->quiet_until = self->quiet_until;
    copy->is_synced = self->is_synced;
    copy->is_mixed = self->is_mixed;
    enter_channel(copy, self->channel);
    return copy;
}

/// Gives a member a feed of its own, unless memory runs out.
static void feed_isolate(subscriber *member) {
    bool is_alone = LIST_FIRST(&member->feed->members) == member && !LIST_NEXT(member, in_feed);
    feed *own = is_alone ? NULL : split(member->feed);
    if (own)
        transfer(member, own);
}

/// Gives each member of a mixed feed one of its own. The new ones go first in the channel's list.
static void feed_split_by_client(feed *self) {
    while (self->is_mixed && !self->is_broken) {
        subscriber *member = LIST_FIRST(&self->members);
        feed_isolate(member);
        if (self->is_broken)
            return;
        feed *own = member->feed;
        own->view.filter.options->seen_by = member->seen_by;
        own->is_mixed = false;
        own->may_merge = true;
        if (view_is_due(&own->view))
            feed_enqueue(own);
    }
}

/// Splits off the members that have no room. False if that is all of them.
static bool split_off_blocked(feed *self) {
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

static bool is_idle(const feed *self) {
    return !self->is_broken && !view_is_due(&self->view) &&
           self->quiet_until <= self->channel->next_beat &&
           !view_has_news(&self->view, self->channel->stream->scene);
}

/// Merges the feed into an equal one, if there is one. It may be gone afterwards.
static void feed_try_merge(feed *self) {
    if (!self->may_merge || !is_idle(self))
        return;
    // With no feed like it, it can stop looking: any that turns up later will look for it.
    self->may_merge = false;
    uint64_t seen_by = self->view.filter.options->seen_by;
    bool may_mix = self->channel->stream->scene->audience_count == 0;
    feed *match;
    LIST_FOREACH (match, &self->channel->feeds, in_channel) {
        if (match == self || (match->view.filter.options->seen_by != seen_by && !may_mix) ||
            !filter_is_like(&match->view.filter, &self->view.filter))
            continue;
        self->may_merge = true;
        if (is_idle(match) && view_equal(&match->view, &self->view))
            break;
    }
    if (!match)
        return;
    match->is_mixed |= self->is_mixed || match->view.filter.options->seen_by != seen_by;
    assert(!self->is_queued && !match->is_queued);
    id_set_add_all(&match->view.off_baseline, &self->view.off_baseline, NULL);
    while (!LIST_EMPTY(&self->members))
        transfer(LIST_FIRST(&self->members), match);
    feed_destroy(self);
    if (view_has_failed(&match->view))
        feed_fail(match);
}

// ---- Paying ------------------------------------------------------------------------------------

/// Divides among its members the time since `start`, which is from stream_time(), and `extra`.
static void feed_charge(feed *self, double start, double extra) {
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

/// Whether all its members are.
static bool feed_is_over_budget(const feed *self) {
    const subscriber *member = LIST_FIRST(&self->members);
    if (!self->channel->stream->clock)
        return false;
    while (member && member->sink->is_over_budget(member->owner))
        member = LIST_NEXT(member, in_feed);
    return !member;
}

// ---- Sending -----------------------------------------------------------------------------------

/// The frames that must end before it has all that is pending now. One under way began too early.
static unsigned frames_to_catch_up(const feed *self) {
    return self->view.lap.is_running ? 2 : 1;
}

static void feed_make_due(feed *self) {
    self->view.wants_lap = true;
    subscriber *member;
    LIST_FOREACH (member, &self->members, in_feed) {
        if (member->frames_owed)
            continue;
        member->frames_owed = frames_to_catch_up(self);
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

/// Sends one message of a feed that is due, and queues the feed if there is more. Gives its size.
static size_t feed_advance(feed *self) {
    stream *frames = self->channel->stream;
    draft *frame = &frames->draft;
    feed_dequeue(self);
    if (self->is_broken || !view_is_due(&self->view) || !split_off_blocked(self))
        return 0;

    double start = stream_time(frames);
    draft_reset(frame);
    const subscriber *first = LIST_FIRST(&self->members);
    bool is_small = !LIST_NEXT(first, in_feed) && first->sink->is_short_of_memory(first->owner);
    bool has_message = view_draft(&self->view, frames->scene, is_small, frame);
    chunk *encoded = has_message && !frame->text.failed ? encode(self, frame) : NULL;
    if ((has_message && !encoded) || frame->text.failed || view_has_failed(&self->view)) {
        chunk_release(encoded);
        feed_fail(self);
        return 0;
    }
    size_t size = encoded ? encoded->size : 0;
    for (subscriber *member = LIST_FIRST(&self->members); member && encoded;
         member = LIST_NEXT(member, in_feed))
        member->sink->send(member->owner, encoded);
    chunk_release(encoded);

    if (!frame->more)
        end_frame(self, frame, has_message);
    if (view_is_due(&self->view))
        feed_enqueue(self);
    feed_charge(self, start, 0);
    return size;
}

// ---- Watching the scene ------------------------------------------------------------------------

/// The baseline may have moved on without the transforms that a feed did not get in time.
static void end_beat(channel *shared) {
    feed *each;
    LIST_FOREACH (each, &shared->feeds, in_channel)
        id_set_add_all(&each->view.off_baseline, &each->view.moved, NULL);
}

static summary_needs needs_of_views(const stream *frames) {
    summary_needs needs = {0};
    const channel *shared;
    const feed *each;
    LIST_FOREACH (shared, &frames->channels, in_stream)
        LIST_FOREACH (each, &shared->feeds, in_channel)
            view_state_needs(&each->view, &needs);
    return needs;
}

static void update_grids(stream *frames, bool is_complete) {
    const node_storage *nodes = &frames->scene->nodes;
    grids_admit(&frames->grids, nodes, &frames->news);
    grid *index;
    LIST_FOREACH (index, &frames->grids.all, in_list) {
        double start = stream_time(frames);
        index->failed |= !is_complete;
        grid_update(index, nodes, &frames->news);
        index->upkeep = (stream_time(frames) - start) / (double)index->holders;
    }
}

static void absorb_into(feed *self, const stream *frames) {
    const grid *index = self->view.filter.index;
    double upkeep = index ? index->upkeep : 0, start = stream_time(frames);
    bool is_over_budget = feed_is_over_budget(self), had_index = index;
    if (is_over_budget)
        filter_drop_index(&self->view.filter);
    view_absorb(&self->view, &frames->scene->nodes, &frames->news);
    // What it cannot avoid is free, or a large scene could keep it in debt for ever.
    if (!is_over_budget || had_index)
        feed_charge(self, start, upkeep);
}

static void absorb(stream *frames, const change_set *changes) {
    change_summary *news = &frames->news;
    bool is_complete = summary_read(news, frames->scene, changes, needs_of_views(frames));
    update_grids(frames, is_complete);
    channel *shared;
    LIST_FOREACH (shared, &frames->channels, in_stream) {
        if (changes->moved_count && channel_is_on_beat(shared))
            end_beat(shared);
        if (news->changes & FIELD_BIT(CHANGE_REMOVAL))
            baseline_forget(&shared->baseline, &news->changed[CHANGE_REMOVAL]);
        feed *each;
        for (each = LIST_FIRST(&shared->feeds); each && frames->scene->audience_count;
             each = LIST_NEXT(each, in_channel))
            feed_split_by_client(each);
        LIST_FOREACH (each, &shared->feeds, in_channel) {
            if (each->is_broken)
                continue;
            absorb_into(each, frames);
            if (!is_complete || view_has_failed(&each->view))
                feed_fail(each);
        }
    }
    frames->version += changes->moved_count > 0;
    if (!is_complete)
        summary_free(news); // Its sets would stay marked as failed.
}

static void beat(channel *shared, size_t *encoded) {
    const scened_scene *scene = shared->stream->scene;
    shared->next_beat = scene->tick + shared->period;
    shared->beat_version = shared->stream->version;
    feed *each;
    LIST_FOREACH (each, &shared->feeds, in_channel) {
        if (each->is_broken || scene->tick < each->quiet_until ||
            !view_has_news(&each->view, scene))
            continue;
        // One that is still busy with an earlier frame is in the queue, or waits for its reader.
        bool is_busy = view_is_due(&each->view);
        feed_make_due(each);
        if (!is_busy && *encoded < BEAT_ROOM)
            *encoded += feed_advance(each);
        else if (!is_busy)
            feed_enqueue(each);
    }
    for (feed *next = LIST_FIRST(&shared->feeds); (each = next);) {
        next = LIST_NEXT(each, in_channel);
        feed_try_merge(each);
    }
}

static void beat_all(stream *frames) {
    size_t encoded = 0;
    channel *shared;
    LIST_FOREACH (shared, &frames->channels, in_stream)
        if (frames->scene->tick >= shared->next_beat)
            beat(shared, &encoded);
}

static void on_changes(void *user_data, const change_set *changes) {
    stream *frames = user_data;
    if (LIST_EMPTY(&frames->channels)) {
        frames->news.paused = frames->scene->paused;
        return;
    }
    if (changes->moved_count || changes->edited.count || changes->destroyed_count ||
        frames->news.paused != frames->scene->paused)
        absorb(frames, changes);
    if (changes->ends_frame)
        beat_all(frames);
}

/// Between frames, the views must first learn of the latest edits.
static bool catch_up(feed *self) {
    if (!self->is_broken && scene_publish(self->channel->stream->scene) != SCENED_OK)
        feed_fail(self);
    return !self->is_broken;
}

// ---- The interface -----------------------------------------------------------------------------

stream *stream_create(scened_scene *scene, double tick_rate, void (*on_work)(void *owner),
                      void *owner) {
    stream *frames = malloc(sizeof *frames);
    if (!frames)
        return NULL;
    *frames = (stream){
        .scene = scene, .tick_rate = tick_rate, .on_work = on_work, .owner = owner, .version = 1};
    TAILQ_INIT(&frames->queue);
    frames->reader = (change_reader){.self = frames, .on_publish = on_changes};
    scene_add_reader(scene, &frames->reader);
    return frames;
}

void stream_destroy(stream *frames) {
    assert(LIST_EMPTY(&frames->channels) && LIST_EMPTY(&frames->grids.all));
    scene_remove_reader(frames->scene, &frames->reader);
    summary_free(&frames->news);
    draft_free(&frames->draft);
    buffer_free(&frames->encoded);
    free(frames);
}

void stream_meter(stream *frames, double (*clock)(void *owner), void *owner) {
    frames->clock = clock;
    frames->clock_owner = owner;
}

scened_status stream_subscribe(stream *frames, const stream_options *options,
                               const frame_sink *sink, void *owner, subscriber **subscription) {
    scened_scene *scene = frames->scene;
    TRY(scene_publish(scene));
    subscriber *member = malloc(sizeof *member);
    feed *own = calloc(1, sizeof *own);
    scened_status status = member && own
                               ? filter_init(&own->view.filter, options, scene, &frames->grids)
                               : FAIL_MEMORY(&scene->error);
    channel *shared = status == SCENED_OK ? channel_obtain(frames, own->view.filter.options) : NULL;
    if (!shared) {
        free(member);
        feed_free(own);
        return status == SCENED_OK ? FAIL_MEMORY(&scene->error) : status;
    }
    enter_channel(own, shared);
    *member = (subscriber){.sink = sink, .owner = owner, .seen_by = options->seen_by};
    feed_join(own, member);
    feed_make_due(own);
    stream_unsubscribe(*subscription);
    *subscription = member;
    return SCENED_OK;
}

void stream_unsubscribe(subscriber *subscription) {
    if (!subscription)
        return;
    LIST_REMOVE(subscription, in_feed);
    if (LIST_EMPTY(&subscription->feed->members))
        feed_destroy(subscription->feed);
    free(subscription);
}

void stream_resume(subscriber *subscription) {
    if (view_is_due(&subscription->feed->view) && catch_up(subscription->feed))
        feed_advance(subscription->feed);
}

void stream_sync(stream *frames, subscriber *subscription, bool to_everyone) {
    if (to_everyone && scene_publish(frames->scene) == SCENED_OK)
        beat_all(frames);
    if (subscription)
        stream_hurry(subscription, to_everyone);
}

void stream_hurry(subscriber *subscription, bool follows_beat) {
    if (!catch_up(subscription->feed) ||
        !view_has_news(&subscription->feed->view, subscription->feed->channel->stream->scene))
        return;
    // After a beat, a feed with no rate is already due for all that there is.
    if (!follows_beat || subscription->feed->channel->period) {
        feed_isolate(subscription);
        subscription->feed->is_synced = true;
    }
    feed *own = subscription->feed;
    feed_make_due(own);
    subscription->frames_owed = frames_to_catch_up(own);
    feed_advance(own);
}

bool stream_await(subscriber *subscription) {
    const channel *shared = subscription->feed->channel;
    if ((double)shared->period > ceil(shared->stream->tick_rate) || !catch_up(subscription->feed))
        return false;
    view *own = &subscription->feed->view;
    if (!view_is_due(own) && !view_has_news(own, shared->stream->scene))
        return false;
    own->is_awaited = true;
    subscription->frames_awaited = frames_to_catch_up(subscription->feed);
    return true;
}

bool subscriber_is_owed(const subscriber *subscription) {
    return subscription->frames_owed > 0;
}

uint64_t subscriber_lag(const subscriber *subscription) {
    uint64_t now = subscription->feed->channel->stream->scene->tick;
    return subscription->frames_owed ? now - subscription->owed_since : 0;
}

bool stream_has_work(const stream *frames) {
    return !TAILQ_EMPTY(&frames->queue);
}

void stream_work(stream *frames) {
    feed *first = TAILQ_FIRST(&frames->queue);
    if (first && catch_up(first))
        feed_advance(first);
}

void stream_check(const stream *frames) {
    const channel *shared;
    LIST_FOREACH (shared, &frames->channels, in_stream) {
        assert(!LIST_EMPTY(&shared->feeds) && shared->beat_version <= frames->version);
        const feed *each;
        LIST_FOREACH (each, &shared->feeds, in_channel) {
            assert(!LIST_EMPTY(&each->members) && !(each->is_broken && each->is_queued));
            if (!each->is_broken)
                view_check(&each->view);
        }
        assert(baseline_has_only_live_nodes(&shared->baseline, &frames->scene->nodes));
    }
}
