// Parts in the form that docs/formats.md describes.
#ifndef SERVER_STREAM_BINARY_FRAME_H
#define SERVER_STREAM_BINARY_FRAME_H

#include "server/stream/baseline.h"
#include "server/stream/draft.h"

typedef struct pose_coding {
    double precision;
    baseline *shared;     ///< NULL where deltas cannot be used, so that each transform goes whole.
    uint64_t version;     ///< Of the scene. It is not 0, and rises whenever a node moves.
    id_set *off_baseline; ///< The view's, which is kept up to date.
} pose_coding;

/// Appends a part as one message.
void binary_frame_write(buffer *out, const draft *frame, const node_storage *nodes,
                        const pose_coding *coding);

/// Appends the content of its section of transforms.
void binary_poses_write(buffer *out, const draft *frame, const node_storage *nodes,
                        const pose_coding *coding);

#endif
