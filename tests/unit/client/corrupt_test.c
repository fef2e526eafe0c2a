// Cut and corrupt frames give errors, and never a crash or a broken tree.
#include "protocol/frame_format.h"
#include "tests/unit/client/recording.h"

/// A frame that is accepted may hold other values, but what a renderer reads must still be sound.
static void assert_sound(scened_replica *replica) {
    assert_ok(scened_replica_advance(replica, 0.06));
    size_t count = 0, expected = scened_replica_get_state(replica)->node_count;
    for (scened_id node = SCENED_ROOT; node; node = scened_replica_next(replica, 1, node)) {
        assert_true(++count <= expected);
        scened_mat4 world = world_of(replica, node);
        for (int i = 0; i < 16; i++)
            assert_true(isfinite(world.m[i]));
    }
    assert_int_equal(count, expected);
    assert_true(draw_order_of(replica).count <= count);
}

/// Applies `frame` in place of recorded frame `index`, and tells whether it was refused.
static bool is_refused(scened_replica *replica, size_t index, const char *frame, size_t size) {
    replay(replica, index);
    scened_status status = apply_exactly(replica, frame, size);
    if (status == SCENED_OK)
        assert_sound(replica);
    else if (status != SCENED_INVALID_ARGUMENT) // That one no longer says that it is a frame.
        assert_int_equal(scened_replica_get_state(replica)->node_count, 0);
    return status != SCENED_OK;
}

static void every_prefix_is_refused(void **state) {
    scened_replica *replica = new_replica(0.05);
    for (size_t stream = 0; stream < COUNT_OF(recorded_streams); stream++) {
        record(recorded_streams[stream], stream);
        for (size_t i = 0; i < RECORDED_FRAMES; i++) {
            for (size_t size = 0; size < recorded[i].size; size++)
                assert_true(is_refused(replica, i, recorded[i].data, size));
            assert_false(is_refused(replica, i, recorded[i].data, recorded[i].size));
        }
    }
    scened_replica_destroy(replica);
}

/// With its length mended, a cut frame gets past the first check. It is whole only between
/// sections.
static void a_cut_inside_a_section_is_refused(void **state) {
    scened_replica *replica = new_replica(0);
    for (uint64_t seed = 0; seed < 2 * BINARY_STREAMS; seed++) {
        record(recorded_streams[seed % BINARY_STREAMS], seed);
        for (size_t i = 0; i < RECORDED_FRAMES; i++) {
            char *frame = malloc(recorded[i].size);
            memcpy(frame, recorded[i].data, recorded[i].size);
            size_t next_section = FRAME_PREFIX_SIZE + 11; // seq and tick are one byte each.
            for (size_t size = FRAME_PREFIX_SIZE; size < recorded[i].size; size++) {
                uint32_t length = (uint32_t)size - FRAME_PREFIX_SIZE;
                memcpy(frame + 1, &length, sizeof length);
                assert_true(is_refused(replica, i, frame, size) || size == next_section);
                if (size == next_section) {
                    memcpy(&length, frame + size + 1, sizeof length);
                    next_section += 1 + sizeof length + length;
                }
            }
            free(frame);
        }
    }
    scened_replica_destroy(replica);
}

static void flipped_bytes_are_refused_or_harmless(void **state) {
    for (uint64_t run = 0; run < 20; run++) {
        size_t stream = run < 16 ? run % BINARY_STREAMS : BINARY_STREAMS + run % 2;
        size_t refusals = 0, tries = 1000;
        scened_replica *replica = new_replica(run / 3 % 2 ? 0.05 : 0);
        record(recorded_streams[stream], run);
        uint64_t seed = run;
        for (size_t try = 0; try < tries; try++) {
            size_t index = random_below(&seed, RECORDED_FRAMES), size = recorded[index].size;
            char *frame = memcpy(malloc(size), recorded[index].data, size);
            for (size_t flips = 1 + random_below(&seed, 3); flips; flips--)
                ((uint8_t *)frame)[random_below(&seed, size)] ^=
                    (uint8_t)(try % 2 ? 1 << random_below(&seed, 8) : random_below(&seed, 256));
            refusals += is_refused(replica, index, frame, size);
            // The frames after it build on whatever it left.
            while (++index < RECORDED_FRAMES &&
                   !apply_exactly(replica, recorded[index].data, recorded[index].size))
                assert_sound(replica);
            free(frame);
        }
        assert_in_range(refusals, tries / 4, tries - 1);
        scened_replica_destroy(replica);
    }
}

/// Makes a first frame that adds the root, with `transform` as its record's bytes after the id.
static scened_status try_transform(scened_replica *replica, const char *transform, size_t size) {
    buffer frame = {0};
    buffer_append(&frame, "\xFF\0\0\0\0\1\1\0\0\0\0\0\0\0\0\0", 16);
    buffer_append(&frame, "\1\x08\0\0\0\0\0\0\0\0\0\xE0\x3F", 13); // A step is 0.5.
    buffer_append(&frame, "\2\4\0\0\0\2\0\0\0", 9);
    buffer_append(&frame, (char[]){SECTION_TRANSFORMS, (char)(size + 1), 0, 0, 0, 2}, 6);
    buffer_append(&frame, transform, size);
    buffer_append(&frame, "\x63\2\0\0\0hi", 7); // A section from a later version.
    frame.data[1] = (char)(frame.size - FRAME_PREFIX_SIZE);
    scened_status status = apply_exactly(replica, frame.data, frame.size);
    buffer_free(&frame);
    return status;
}

#define NO_TURN "\xE4\xD9\xE1\x7F"
#define TRY_TRANSFORM(bytes) try_transform(replica, bytes, sizeof(bytes) - 1)
#define assert_transform_refused(bytes, cause)                                                     \
    do {                                                                                           \
        assert_status(TRY_TRANSFORM(bytes), SCENED_PARSE_ERROR);                                   \
        assert_contains(scened_replica_error(replica)->message, cause);                            \
    } while (0)

static void bad_transforms_name_their_cause(void **state) {
    scened_replica *replica = new_replica(0);
    assert_ok(TRY_TRANSFORM("\x7C\2\3\0" NO_TURN));
    assert_vec3(pose_of(replica, SCENED_ROOT).origin, VEC(0.5, -1, 0), 0);
    assert_vec3(pose_of(replica, SCENED_ROOT).axes.y, VEC(0, 1, 0), 0);
    assert_transform_refused("\x7E\0\0\0" NO_TURN, "unknown form of position");
    assert_transform_refused("\x54\0\0\0" NO_TURN, "unknown form of rotation");
    assert_transform_refused("\x3C\0\0\0" NO_TURN, "not complete");
    assert_transform_refused("\x79\0\0\0" NO_TURN, "never sent");
    assert_transform_refused("\x7C\0\0\0\xFF\xFF\xFF\xFF", "out of range");
    assert_transform_refused("\xBC\0\0\0" NO_TURN "\0\0\x80\x7F", "scale that is not finite");
    assert_transform_refused("\x7C\xFF\xFF\xFF\xFF\xFF\xFF\xFF\xFF\1\0\0" NO_TURN, "too long");
    scened_replica_destroy(replica);
}

/// Applies a second frame whose packed section has these bits, in the order of reading.
static scened_status try_bits(scened_replica *replica, const char *bits) {
    uint8_t frame[64] = {FRAME_MARKER, [5] = FRAME_PACKED, 2, [16] = SECTION_TRANSFORMS};
    size_t count = 0, start = 21;
    for (; *bits; bits++) {
        frame[start + count / 8] |= (uint8_t)((*bits == '1') << count % 8);
        count += *bits != ' ';
    }
    frame[17] = (uint8_t)((count + 7) / 8);
    frame[1] = (uint8_t)(start + frame[17] - FRAME_PREFIX_SIZE);
    return apply_exactly(replica, (const char *)frame, start + frame[17]);
}

static void assert_bits_refused(scened_replica *replica, const char *bits, const char *cause) {
    assert_status(try_bits(replica, bits), SCENED_PARSE_ERROR);
    assert_contains(scened_replica_error(replica)->message, cause);
}

#define TEN_ZEROS "0000000000"

static void bad_packed_records_name_their_cause(void **state) {
    scened_replica *replica = new_replica(0);
    assert_ok(TRY_TRANSFORM("\x7C\0\0\0" NO_TURN));
    assert_ok(try_bits(replica, "1 00110 010 1 1 1 1")); // The example in docs/formats.md.
    assert_vec3(pose_of(replica, SCENED_ROOT).origin, VEC(1, -0.5, 0), 0);

    const char *const cases[][2] = {
        {"1 1 1 1 1 1", "cut short"},
        {"0 011 00 1 1 1 1 1 1", "node 2 is unknown"},
        {"0" TEN_ZEROS TEN_ZEROS TEN_ZEROS TEN_ZEROS TEN_ZEROS "000 1", "too long"},
        {"1" TEN_ZEROS TEN_ZEROS "00 1" TEN_ZEROS TEN_ZEROS "00 1 1 1 1 1", "speed"},
        {"1 1 1 1" TEN_ZEROS "0 1" TEN_ZEROS "0 1 1", "rotation that is out of range"},
        {"0 1 11 1 1000 1000 1000 000000 1 000000000", "level"},
        {"0 1 01 11 1 1 1 1 1 1 01", "cut short"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_ok(TRY_TRANSFORM("\x7C\0\0\0" NO_TURN));
        assert_bits_refused(replica, cases[i][0], cases[i][1]);
    }
    const char zero_axes[4 + 9 * sizeof(float) + 1] = "\x0C";
    assert_ok(TRY_TRANSFORM(zero_axes));
    assert_bits_refused(replica, "1 1 1 1 1 1 1", "never sent");
    scened_replica_destroy(replica);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_prefix_is_refused),
        cmocka_unit_test(a_cut_inside_a_section_is_refused),
        cmocka_unit_test(flipped_bytes_are_refused_or_harmless),
        cmocka_unit_test(bad_transforms_name_their_cause),
        cmocka_unit_test(bad_packed_records_name_their_cause),
    };
    return cmocka_run_group_tests(tests, NULL, forget_recording);
}
