// Fails each allocation in turn while subscribers share frames, part and meet again. Each one must
// end up with an exact copy, or be cut off.
#include "tests/unit/client/viewer.h"
#include "tests/unit/support/allocation.h"

enum {
    NODES = 6,
    FAR = 90, ///< Beyond the radius below.
};

/// Two subscribers take each, and so begin by sharing a feed.
static const struct {
    const char *options;
    double precision;
    bool is_near;
} kinds[] = {
    {",\"rate\":4,\"propKeys\":true"},
    {",\"encoding\":\"binary\",\"near\":{\"position\":[0,0,0],\"radius\":20,\"group\":\"g\"}",
     0.001, true},
};

static viewer viewers[2 * COUNT_OF(kinds)];
static scened_id nodes[NODES];

/// Only the server's own work goes short of memory, not the edits and not the replicas.
#define WITH_FAILURES(call) (allocations.armed = true, (call), allocations.armed = false)

static void take_frames(viewer *self) {
    for (;;) {
        const char *bytes;
        size_t size;
        WITH_FAILURES(bytes = scened_link_read(self->link, &size));
        if (!bytes)
            return;
        buffer_append(&self->incoming.bytes, bytes, size);
        while (line_reader_next(&self->incoming, &bytes, &size) != LINE_NONE)
            if (strncmp(bytes, "{\"ok\"", strlen("{\"ok\"")) != 0)
                assert_ok(apply_exactly(self->replica, bytes, size));
    }
}

static bool send_sync(viewer *self) {
    const char *request = "{\"cmd\":\"sync\"}\n";
    bool is_open = scened_link_write(self->link, request, strlen(request)) == SCENED_OK;
    take_frames(self);
    return is_open;
}

/// The viewers before `first_reader` leave that tick's frames unread.
static void run_tick(size_t first_reader) {
    WITH_FAILURES(scened_server_step(server, 1, NULL));
    for (size_t i = first_reader; i < COUNT_OF(viewers); i++)
        take_frames(&viewers[i]);
}

static void set_up(void) {
    scened_server_options options = test_options();
    options.log_level = SCENED_LOG_OFF;
    options.guests = SCENED_ROLE_VIEWER;
    reopen_server(options);
    for (size_t i = 0; i < NODES; i++) {
        nodes[i] = add_node(SCENED_ROOT, VEC(i, 0, 0));
        assert_ok(scened_join_group(scene, nodes[i], "g"));
    }
    for (size_t i = 0; i < COUNT_OF(viewers); i++) {
        viewers[i] = viewer_open(0);
        viewer_subscribe(&viewers[i], kinds[i % COUNT_OF(kinds)].options);
        viewer_read(&viewers[i]);
    }
    step(2);
}

static void part_and_meet(void) {
    static char bulk[270000]; // More than a subscriber may leave unread and still be sent frames.
    memset(bulk, '1', sizeof bulk - 1);
    bulk[0] = bulk[sizeof bulk - 2] = '"';

    assert_ok(scened_set_name(scene, nodes[0], "hurried"));
    assert_ok(scened_set_position(scene, nodes[1], VEC(FAR, 0, 0)));
    send_sync(&viewers[0]);
    run_tick(0);

    assert_ok(scened_set_prop(scene, nodes[2], "bulk", bulk));
    run_tick(COUNT_OF(kinds));
    assert_ok(scened_set_name(scene, nodes[3], "missed"));
    assert_ok(scened_set_position(scene, nodes[1], VEC(1, 2, 3)));
    assert_ok(scened_remove(scene, nodes[2]));
    run_tick(COUNT_OF(kinds));
    run_tick(0);
    run_tick(0);

    assert_ok(scened_set_audience(scene, nodes[4], (uint64_t[]){1, 4}, 2));
    assert_ok(scened_set_position(scene, nodes[5], VEC(0, FAR, 0)));
    run_tick(0);
    run_tick(0);

    // They share frames again, so these go through private views.
    assert_ok(scened_set_prop(scene, nodes[4], "a", "1"));
    assert_ok(scened_set_prop(scene, nodes[3], "a", "2"));
    run_tick(0);
    assert_ok(scened_set_prop(scene, nodes[4], "b", "3"));
    assert_ok(scened_set_audience(scene, nodes[4], (uint64_t[]){2, 3, 4}, 3));
    run_tick(0);
    run_tick(0);
}

static void assert_exact(size_t index) {
    scened_replica *replica = viewers[index].replica;
    __typeof__(*kinds) *kind = &kinds[index % COUNT_OF(kinds)];
    assert_true(scened_replica_get_state(replica)->is_whole);
    for (size_t i = 0; i < NODES; i++) {
        bool is_wanted = scened_can_see(scene, nodes[i], index + 1) &&
                         !(kind->is_near && vec3_length(scene_pose(nodes[i], false).origin) == FAR);
        assert_int_equal(scened_replica_has(replica, nodes[i]), is_wanted);
        if (!is_wanted)
            continue;
        scened_node_info truth;
        assert_ok(scened_get_info(scene, nodes[i], &truth));
        assert_string_equal(info_of(replica, nodes[i]).name, truth.name);
        const char *props;
        assert_ok(scened_get_props(scene, nodes[i], &props));
        assert_string_equal(info_of(replica, nodes[i]).props, props);
        assert_pose_is_within(replica, nodes[i], accuracy_of(kind->precision, false));
    }
}

static void a_subscriber_stays_exact_or_is_cut_off(void **state) {
    size_t cut_off = 0;
    for (size_t allowed = 0, has_failed = true; has_failed; allowed++) {
        set_up();
        fail_allocations_after(allowed, false);
        allow_allocations();
        part_and_meet();
        has_failed = allow_allocations();
        allocations.to_allow = SIZE_MAX;
        for (size_t i = 0; i < COUNT_OF(viewers); i++) {
            if (send_sync(&viewers[i])) {
                assert_exact(i);
            } else {
                assert_true(has_failed);
                cut_off++;
            }
            viewer_close(&viewers[i]);
        }
    }
    assert_true(cut_off > 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {SERVER_TEST(a_subscriber_stays_exact_or_is_cut_off)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
