// Writes what a binary frame did to a replica as a JSON frame, for people and for pipes.
#ifndef CLIENT_SCENECTL_FRAME_JSON_H
#define CLIENT_SCENECTL_FRAME_JSON_H

#include "protocol/support/buffer.h"

#include <scened/replica.h>

#include <cjson/cJSON.h>

/// The frame is in world space, and `changed` repeats all of a node's fields. `extra_fields` is the
/// `fields` of the subscription or NULL, and `camera_before` the camera before this frame.
void frame_json_write(buffer *out, scened_replica *replica, const cJSON *extra_fields,
                      scened_id camera_before);

#endif
