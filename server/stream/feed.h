// The inside of a stream. Its subscribers are grouped twice over:
//
//   channel  those with the same rate, space, encoding and precision. They fall due on the same
//            beat, and binary ones share a baseline for their deltas.
//   feed     those of a channel that have the same filter and are equally far along. They share one
//            view, and each frame is encoded once for all of them.
//
// A subscriber that cannot keep up is split off into a feed of its own, and rejoins once it has.
#ifndef SERVER_STREAM_FEED_H
#define SERVER_STREAM_FEED_H

#include "server/stream/baseline.h"
#include "server/stream/draft.h"
#include "server/stream/stream.h"
#include "server/stream/view.h"

enum {
    MAX_BASELINES = 16,     ///< Binary channels beyond these send every transform whole.
    RESERVED_BASELINES = 4, ///< Of those, the ones that viewers and players cannot take.
};

struct subscriber {
    LIST_ENTRY(subscriber) in_feed;
    struct feed *feed;
    const frame_sink *sink;
    void *owner;
    uint64_t onlooker;
    unsigned frames_owed; ///< Two if the frame under way began too early to count.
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
    bool is_mixed; ///< Its members are different onlookers, as they may be while nothing is hidden.
    bool is_queued, seeks_twin, is_broken;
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
    double tick_rate;
    LIST_HEAD(, channel) channels;
    grid_list grids;
    TAILQ_HEAD(, feed) queue; ///< Feeds that are due, and not known to be blocked.
    void (*on_work)(void *owner);
    void *owner;
    double (*clock)(void *owner); ///< NULL unless it is metered.
    void *clock_owner;
    size_t written_readers; ///< Feeds that need the digest's `written`.
    uint64_t seq;
    uint64_t version; ///< Rises with each change set in which something moved.

    digest news;
    draft draft;
    buffer encoded;
};

static inline bool channel_is_on_beat(const channel *self) {
    return self->has_baseline && self->beat_version == self->stream->version;
}

static inline double stream_time(const stream *frames) {
    return frames->clock ? frames->clock(frames->clock_owner) : 0;
}

/// A feed with a fresh view and no members. World transforms must be up to date.
scened_status feed_create(stream *frames, const stream_options *options, feed **created,
                          scened_error *error);
void feed_join(feed *self, subscriber *member);

/// A feed goes with its last member, and a channel with its last feed.
void feed_leave(subscriber *member);

/// Gives a member a feed of its own, unless memory runs out.
void feed_isolate(subscriber *member);

/// Gives each member of a mixed feed one of its own. The new ones go first in the channel's list.
void feed_unmix(feed *self);

/// Merges the feed into an equal one, if there is one. It may be gone afterwards.
void feed_seek_twin(feed *self);

/// Divides among its members the time since `start`, which is from stream_time(), and `extra`.
void feed_charge(feed *self, double start, double extra);

/// Whether all its members are.
bool feed_is_overdrawn(const feed *self);

void feed_make_due(feed *self);
void feed_enqueue(feed *self);

/// Sends one part of a feed that is due, and queues the feed if there is more. Gives its size.
size_t feed_advance(feed *self);

/// Gives up on its members, for lack of memory.
void feed_break(feed *self);

#endif
