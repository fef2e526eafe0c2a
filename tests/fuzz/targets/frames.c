// The replica's frame decoders. The input is a stream of frames, packed, binary or JSON. A frame
// may be refused, but what a renderer reads after one that is accepted must be sound.
#include "protocol/lines.h"
#include "tests/fuzz/support/fuzz.h"

#include <math.h>
#include <scened/replica.h>

static void check_node(scened_replica *replica, scened_id node) {
    scened_mat4 matrix;
    REQUIRE(scened_replica_get_world_matrix(replica, node, &matrix) == SCENED_OK, "no matrix");
    for (size_t i = 0; i < 16; i++)
        REQUIRE(isfinite(matrix.m[i]), "a world matrix is not finite");
    scened_replica_info info;
    REQUIRE(scened_replica_get_info(replica, node, &info) == SCENED_OK, "%s",
            scened_replica_error(replica)->message);
    REQUIRE(info.name && info.type && info.props, "a field is missing");
    REQUIRE(node == SCENED_ROOT || scened_replica_has(replica, info.parent), "an orphan");

    const char *json;
    scened_box box;
    scened_replica_get_prop(replica, node, "fov", &json);
    scened_replica_get_field(replica, node, "behaviors", &json);
    scened_replica_get_world_bounds(replica, node, &box);
}

static void check_tree(scened_replica *replica) {
    size_t count = 0, expected = scened_replica_get_state(replica)->node_count;
    for (scened_id node = expected ? SCENED_ROOT : SCENED_NO_NODE; node;
         node = scened_replica_next(replica, SCENED_ROOT, node)) {
        REQUIRE(++count <= expected, "the tree has more than its %zu nodes", expected);
        check_node(replica, node);
    }
    REQUIRE(count == expected, "the tree has %zu of its %zu nodes", count, expected);
    const scened_id *order;
    REQUIRE(scened_replica_draw_order(replica, &order, &count) == SCENED_OK && count <= expected,
            "no draw order");
    scened_mat4 matrix;
    scened_replica_get_view(replica, SCENED_NO_NODE, &matrix);
    scened_replica_get_projection(replica, SCENED_NO_NODE, 1, SCENED_DEPTH_REVERSED, &matrix);
}

static void apply(scened_replica *replica, const char *frame, size_t size) {
    // In a block of its own, so that a read past either end is seen.
    char *copy = malloc(size);
    REQUIRE(copy, "out of memory");
    scened_status status = scened_replica_apply(replica, memcpy(copy, frame, size), size);
    free(copy);
    if (status == SCENED_OK) {
        REQUIRE(scened_replica_advance(replica, 0.02) == SCENED_OK, "%s",
                scened_replica_error(replica)->message);
        check_tree(replica);
    } else if (status != SCENED_INVALID_ARGUMENT) {
        REQUIRE(scened_replica_get_state(replica)->node_count == 0, "a bad frame left nodes");
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    for (int is_delayed = 0; is_delayed < 2; is_delayed++) {
        scened_replica_options options = scened_default_replica_options();
        options.delay = is_delayed * 0.05;
        scened_replica *replica;
        REQUIRE(scened_replica_create(&options, &replica, NULL) == SCENED_OK, "no replica");
        line_reader stream = {.max_size = size, .binary_frames = true, .ended = true};
        buffer_append(&stream.bytes, data, size);
        const char *frame;
        size_t frame_size;
        for (line_result kind;
             (kind = line_reader_next(&stream, &frame, &frame_size)) && kind != LINE_TOO_LONG;)
            apply(replica, frame, frame_size);
        line_reader_free(&stream);
        scened_replica_destroy(replica);
    }
    return 0;
}
