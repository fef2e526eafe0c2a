// What a subscriber asks for.
#ifndef SERVER_STREAM_OPTIONS_H
#define SERVER_STREAM_OPTIONS_H

#include "server/stream/node_fields.h"

enum {
    STREAM_MAX_WITHOUT = 256, ///< Groups in one subscriber's `without`.
};

typedef struct stream_options {
    double rate;     ///< Frames a second. INFINITY for all of them.
    scened_id under; ///< SCENED_ROOT for the whole scene.
    const char *const *without;
    size_t without_count;
    bool visible_only;
    struct {
        bool is_set;
        scened_id node; ///< SCENED_NO_NODE to use `position`.
        scened_vec3 position;
        double radius;
        const char *group; ///< NULL for the children of `under`.
    } near;
    uint64_t onlooker; ///< The client that audiences apply to, or SCENED_SEES_ALL.
    bool is_local;
    bool is_binary;
    double precision;
    field_set fields; ///< Beyond those that every frame carries.
} stream_options;

stream_options stream_default_options(void);

scened_status stream_options_check(const stream_options *options, scened_scene *scene,
                                   scened_error *error);

/// A copy that owns its texts: free() it. In the copy, `fields` is every field that frames carry,
/// and what has no effect is zero. NULL if memory ran out.
stream_options *stream_options_copy(const stream_options *options);

/// Whether two copies select the same nodes and fields, audiences aside. The rest is for a channel
/// to compare.
bool stream_options_select_alike(const stream_options *a, const stream_options *b);

#endif
