// When frames are made: on each channel's beat, on request, and in slices between ticks.
#include "server/stream/feed.h"

enum {
    /// The bytes that one beat may encode while the tick waits. The rest is left to stream_work().
    BEAT_ROOM = 1 << 20,
};

// ---- Watching the scene ------------------------------------------------------------------------

/// The baseline may have moved on without the transforms that a feed did not get in time.
static void end_beat(channel *shared) {
    feed *each;
    LIST_FOREACH (each, &shared->feeds, in_channel)
        if (each->view.moved.count)
            id_set_add_all(&each->view.off_baseline, &each->view.moved, NULL);
}

static bool has_running_lap(const stream *frames) {
    const channel *shared;
    LIST_FOREACH (shared, &frames->channels, in_stream) {
        const feed *each;
        LIST_FOREACH (each, &shared->feeds, in_channel)
            if (each->view.lap.is_running)
                return true;
    }
    return false;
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
    const node_storage *nodes = &frames->scene->nodes;
    const grid *index = self->view.filter.index;
    double upkeep = index ? index->upkeep : 0, start = stream_time(frames);
    bool is_overdrawn = feed_is_overdrawn(self), had_index = index;
    if (is_overdrawn)
        view_absorb_roughly(&self->view, nodes, &frames->news);
    else
        view_absorb(&self->view, nodes, &frames->news);
    // What it cannot avoid is free, or a large scene could keep it in debt for ever.
    if (!is_overdrawn || had_index)
        feed_charge(self, start, upkeep);
}

static void absorb(stream *frames, const change_set *changes) {
    const node_storage *nodes = &frames->scene->nodes;
    digest *news = &frames->news;
    bool is_complete = digest_read(news, frames->scene, changes, frames->written_readers > 0);
    if (has_running_lap(frames))
        is_complete &= digest_find_linked(news, nodes, changes);
    update_grids(frames, is_complete);
    channel *shared;
    LIST_FOREACH (shared, &frames->channels, in_stream) {
        if (changes->moved_count && channel_is_on_beat(shared))
            end_beat(shared);
        if (news->gone.count)
            baseline_forget(&shared->baseline, &news->gone);
        feed *each;
        for (each = LIST_FIRST(&shared->feeds); each && frames->scene->audience_count;
             each = LIST_NEXT(each, in_channel))
            feed_unmix(each);
        LIST_FOREACH (each, &shared->feeds, in_channel) {
            if (each->is_broken)
                continue;
            absorb_into(each, frames);
            if (!is_complete || view_has_failed(&each->view))
                feed_break(each);
        }
    }
    frames->version += changes->moved_count > 0;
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
        feed_seek_twin(each);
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
static bool catch_up(feed *needy) {
    if (!needy->is_broken && scene_publish(needy->channel->stream->scene) != SCENED_OK)
        feed_break(needy);
    return !needy->is_broken;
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
    scene_observe(scene, on_changes, frames);
    return frames;
}

void stream_destroy(stream *frames) {
    scene_observe(frames->scene, NULL, NULL);
    digest_free(&frames->news);
    draft_free(&frames->draft);
    buffer_free(&frames->encoded);
    free(frames);
}

void stream_meter(stream *frames, double (*clock)(void *owner), void *owner) {
    frames->clock = clock;
    frames->clock_owner = owner;
}

scened_status stream_subscribe(stream *frames, const stream_options *options,
                               const frame_sink *sink, void *owner, subscriber **subscription,
                               scened_error *error) {
    TRY(stream_options_check(options, frames->scene, error));
    scened_status status = scene_publish(frames->scene);
    if (status != SCENED_OK)
        return FAIL(error, status, "%s", frames->scene->error.message);
    subscriber *member = malloc(sizeof *member);
    feed *own;
    status = member ? feed_create(frames, options, &own, error) : FAIL_MEMORY(error);
    if (status != SCENED_OK) {
        free(member);
        return status;
    }
    *member = (subscriber){.sink = sink, .owner = owner, .onlooker = options->onlooker};
    feed_join(own, member);
    feed_make_due(own);
    stream_unsubscribe(*subscription);
    *subscription = member;
    return SCENED_OK;
}

void stream_unsubscribe(subscriber *subscription) {
    if (subscription)
        feed_leave(subscription);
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
    subscription->frames_owed = own->view.lap.is_running ? 2 : 1;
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
    subscription->frames_awaited = own->lap.is_running ? 2 : 1;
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
