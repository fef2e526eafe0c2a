// The image of a whole scene as bytes, which any thread or any server can read back.
//
// It is a tree of blobs. The leaves are *chunks*: the rows of a range of ids, which link the files
// of those nodes, or a range of the heap's objects. Where a chunk ends depends only on what is in
// its own range, so two images of one scene share all the blobs but those on the way to a change.
// docs/formats.md has the bytes.
#ifndef SERVER_STORE_IMAGE_BYTES_H
#define SERVER_STORE_IMAGE_BYTES_H

#include "server/base/blobs.h"
#include "server/scene/image.h"

// Both take long, and so belong on a worker.

/// Gives the top blob, held. The image must have its behaviors' state.
scened_status image_write_bytes(const scene_image *from, blob_store *into, blob **top,
                                scened_error *error);

/// Fills an image that is open and empty, and whose limits apply. It shares no part with any scene.
/// Nothing about the bytes is taken on trust: those that no scene would give are
/// SCENED_PARSE_ERROR.
scened_status image_read_bytes(blob *top, scene_image *into, scened_error *error);

#endif
