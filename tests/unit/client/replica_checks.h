// Ways to make, feed and question a replica.
#ifndef TESTS_UNIT_CLIENT_REPLICA_CHECKS_H
#define TESTS_UNIT_CLIENT_REPLICA_CHECKS_H

#include "tests/unit/support/check.h"

#include <scened/replica.h>

#include <inttypes.h>
#include <stdio.h>

#define UNMOVED "1,0,0, 0,1,0, 0,0,1, 0,0,0"

#define assert_ids(span, ...)                                                                      \
    do {                                                                                           \
        const scened_id wanted[] = {__VA_ARGS__};                                                  \
        assert_int_equal((span).count, COUNT_OF(wanted));                                          \
        assert_memory_equal((span).ids, wanted, sizeof wanted);                                    \
    } while (0)

static inline scened_replica *new_replica(double delay) {
    scened_replica_options options = scened_default_replica_options();
    options.delay = delay;
    scened_replica *replica;
    assert_ok(scened_replica_create(&options, &replica, NULL));
    return replica;
}

/// Applies a copy that ends where the frame does, so that AddressSanitizer sees any overrun.
static inline scened_status apply_exactly(scened_replica *replica, const void *frame, size_t size) {
    char *block = malloc(size + 1);
    memcpy(block + 1, frame, size);
    scened_status status = scened_replica_apply(replica, block + 1, size);
    free(block);
    return status;
}

/// Applies the next JSON frame, at `time`. `keys` is all but its heading, with ' in place of ".
static inline scened_status try_frame_at(scened_replica *replica, double time, const char *keys) {
    char *frame;
    int size = asprintf(&frame, "{'event':'frame','seq':%" PRIu64 ",'tick':0,'time':%.17g,%s}",
                        scened_replica_get_state(replica)->seq + 1, time, keys);
    for (char *at = frame; (at = strchr(at, '\''));)
        *at = '"';
    scened_status status = apply_exactly(replica, frame, (size_t)size);
    free(frame);
    return status;
}

static inline void apply_frame_at(scened_replica *replica, double time, const char *keys) {
    if (try_frame_at(replica, time, keys) != SCENED_OK)
        fail_msg("%s", scened_replica_error(replica)->message);
}

static inline void apply_frame(scened_replica *replica, const char *keys) {
    apply_frame_at(replica, 0, keys);
}

static inline scened_mat4 world_of(scened_replica *replica, scened_id node) {
    scened_mat4 world;
    assert_ok(scened_replica_get_world_matrix(replica, node, &world));
    return world;
}

static inline affine pose_of(scened_replica *replica, scened_id node) {
    scened_mat4 world = world_of(replica, node);
    return affine_from_mat4(&world);
}

static inline scened_replica_info info_of(scened_replica *replica, scened_id node) {
    scened_replica_info info;
    assert_ok(scened_replica_get_info(replica, node, &info));
    return info;
}

static inline scened_id_span draw_order_of(scened_replica *replica) {
    scened_id_span order;
    assert_ok(scened_replica_draw_order(replica, &order.ids, &order.count));
    return order;
}

#endif
