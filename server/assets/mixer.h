// Makes one pose of several clips, fades to it, and writes it to nodes.
#ifndef SERVER_ASSETS_MIXER_H
#define SERVER_ASSETS_MIXER_H

#include "server/assets/clips.h"

#include <scened/scene.h>

/// A change that is spread evenly over some seconds. As {0} it is over.
typedef struct ramp {
    double seconds, passed;
} ramp;

static inline bool ramp_is_running(const ramp *self) {
    return self->seconds > 0;
}

/// From 0 to 1.
static inline double ramp_fraction(const ramp *self) {
    return ramp_is_running(self) ? self->passed / self->seconds : 1;
}

void ramp_advance(ramp *self, double delta);

/// Appends the member `key` to an open object, if the ramp is running.
void ramp_save(const ramp *self, const char *key, buffer *out);
ramp ramp_restore(const cJSON *saved);

/// A node that stands for a target of the file.
typedef struct cast_member {
    const clip_target *target;
    scened_id node;
} cast_member;

typedef struct bound_track {
    const track *keys;
    size_t channel;
} bound_track;

/// Starts as {0}.
typedef struct mixer {
    ARRAY(struct channel) channels;
    id_map places; ///< By a file's node and a path, one more than an index in `channels`.
    ARRAY(bound_track) tracks;
    ramp fade;
} mixer;

void mixer_free(mixer *self);

/// Forgets the tracks. What they moved goes back to rest, if it is of these nodes and no track is
/// bound to it again. Call it before the first write, and when the file or the cast has changed.
/// This and the next two give false if memory ran out.
bool mixer_unbind(mixer *self, const cast_member *members, size_t count);

/// Appends to `tracks`.
bool mixer_bind(mixer *self, const cast_member *member, const track *keys);

/// For what was moved by a track that this mixer never had, as before a restart.
bool mixer_send_to_rest(mixer *self, const cast_member *member, track_path path);

/// The fade starts from the pose that the next write finds. With 0 seconds there is none.
void mixer_begin_fade(mixer *self, double seconds);

/// Adds `count` of the tracks to the next pose. For rotations, the order of the calls matters.
void mixer_add(mixer *self, size_t first, size_t count, double time, double weight);

/// Gives the nodes the pose that has been added up since the last write.
void mixer_write(mixer *self, scened_scene *scene);

/// Sets a bit for each track_path that it writes, by node. False if memory ran out.
bool mixer_note_moved(const mixer *self, id_map *moved);

/// Appends to an open object what binding the tracks again would not bring back.
void mixer_save(const mixer *self, buffer *out);

/// `self` is empty. It passes over whatever makes no sense, or finds no memory.
void mixer_restore(mixer *self, const cJSON *saved);

#endif
