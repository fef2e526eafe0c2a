#ifndef SERVER_STREAM_JSON_FRAME_H
#define SERVER_STREAM_JSON_FRAME_H

#include "server/stream/draft.h"

/// Appends a part as one line of JSON.
void json_frame_write(buffer *out, const draft *frame, const node_storage *nodes);

#endif
