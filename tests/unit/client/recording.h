// A short run of real frames, for tests that replay them in spoiled ways.
#ifndef TESTS_UNIT_CLIENT_RECORDING_H
#define TESTS_UNIT_CLIENT_RECORDING_H

#include "tests/unit/client/random_edits.h"

enum {
    RECORDED_FRAMES = 6,
    BINARY_STREAMS = 4, ///< The first so many of these are not JSON.
};

static const char *const recorded_streams[] = {
    ",\"visibleOnly\":true,\"encoding\":\"binary\"",
    ",\"visibleOnly\":true,\"encoding\":\"binary\",\"space\":\"local\"",
    ",\"visibleOnly\":true,\"encoding\":\"packed\"",
    ",\"visibleOnly\":true,\"encoding\":\"packed\",\"space\":\"local\"",
    ",\"visibleOnly\":true,\"fields\":[\"behaviors\"]",
    ",\"visibleOnly\":true,\"space\":\"local\"",
};

static buffer recorded[RECORDED_FRAMES];
static size_t recorded_count;

static inline void keep_frame(viewer *self, const char *frame, size_t size) {
    buffer_append(&recorded[recorded_count++], frame, size);
}

static inline int forget_recording(void **state) {
    while (recorded_count)
        buffer_free(&recorded[--recorded_count]);
    return 0;
}

static inline void record(const char *options, uint64_t seed) {
    forget_recording(NULL);
    editor editing = start_editing(seed, 8);
    viewer watching = viewer_open(0);
    watching.on_frame = keep_frame;
    viewer_subscribe(&watching, options);
    for (viewer_read(&watching); recorded_count < RECORDED_FRAMES; viewer_read(&watching)) {
        for (int i = 0; i < 8; i++)
            edit_at_random(&editing);
        step(1);
    }
    viewer_close(&watching);
    close_server(NULL);
}

/// Applies the frames before number `stop`, the first of which starts the replica afresh.
static inline void replay(scened_replica *replica, size_t stop) {
    for (size_t i = 0; i < stop; i++)
        assert_ok(scened_replica_apply(replica, recorded[i].data, recorded[i].size));
}

#endif
