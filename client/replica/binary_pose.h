// Decodes one transform of a binary frame.
#ifndef CLIENT_REPLICA_BINARY_POSE_H
#define CLIENT_REPLICA_BINARY_POSE_H

#include "client/replica/byte_reader.h"
#include "client/replica/copy.h"

/// Updates `quantized` and `pose`. Gives NULL, or what is wrong with the transform.
const char *replica_decode_pose(byte_reader *in, double precision, bool is_first,
                                quantized_pose *quantized, affine *pose);

#endif
