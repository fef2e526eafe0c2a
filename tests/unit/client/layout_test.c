// Programs that are already built depend on these numbers. A new field shrinks `reserved`, and a
// new constant goes last in its enum, so none of them ever changes.
#include "tests/unit/support/check.h"

#include <scened/client.h>
#include <scened/physics.h>
#include <scened/replica.h>
#include <scened/server.h>

#define assert_layout(type, size, last_field, offset)                                              \
    (assert_int_equal(sizeof(type), size), assert_int_equal(offsetof(type, last_field), offset))

static void skip_unless_64_bits(void) {
    if (sizeof(void *) != 8)
        skip();
}

static void structs_that_callers_allocate_keep_their_layout(void **state) {
    skip_unless_64_bits();
    assert_layout(scened_error, 516, message, 4);
    assert_layout(scened_id_list, 24, capacity, 16);
    assert_layout(scened_scene_options, 104, log_data, 32);
    assert_layout(scened_query, 80, seen_by, 40);
    assert_layout(scened_node_info, 104, revision, 96);
    assert_layout(scened_behavior, 304, on_restore, 168);
    assert_layout(scened_fault, 32, traceback, 24);
    assert_layout(scened_server_options, 944, user_data, 424);
    assert_layout(scened_body_info, 112, ground_normal, 88);
    assert_layout(scened_ray, 152, user_data, 80);
    assert_layout(scened_hit, 64, distance, 56);
    assert_layout(scened_client_options, 224, max_queue, 88);
    assert_layout(scened_poses, 72, teleport, 32);
    assert_layout(scened_replica_options, 80, max_nodes, 8);
    assert_layout(scened_replica_info, 96, props, 88);
}

static void structs_that_the_libraries_allocate_grow_only_at_the_end(void **state) {
    skip_unless_64_bits();
    assert_int_equal(offsetof(scened_context, user_data), 32);
    assert_int_equal(offsetof(scened_input, client), 16);
    assert_int_equal(offsetof(scened_signal, from), 16);
    assert_int_equal(offsetof(scened_client_info, name), 8);
    assert_int_equal(offsetof(scened_contact, speed), 56);
    assert_int_equal(offsetof(scened_client_session, closing_reason), 48);
    assert_int_equal(offsetof(scened_event, is_binary), 17);
    assert_int_equal(offsetof(scened_notice, restarted), 49);
    assert_int_equal(offsetof(scened_replica_state, node_count), 48);
    assert_int_equal(offsetof(scened_replica_changes, teleported), 88);
}

static void constants_keep_their_values(void **state) {
    assert_int_equal(SCENED_OTHER_ERROR, 18);
    assert_int_equal(SCENED_PROCESS_DISABLED, 4);
    assert_int_equal(SCENED_LOG_OFF, 4);
    assert_int_equal(SCENED_KEEP_WORLD, 1);
    assert_int_equal(SCENED_WORLD, 2);
    assert_int_equal(SCENED_CLOCK_MANUAL, 1);
    assert_int_equal(SCENED_LOG_JSON, 1);
    assert_int_equal(SCENED_ROLE_ADMIN, 4);
    assert_int_equal(SCENED_BODY_AREA, 4);
    assert_int_equal(SCENED_CLIENT_CLOSED, 2);
    assert_int_equal(SCENED_NOTICE_SUBSCRIPTION_LOST, 11);
    assert_int_equal(SCENED_DEPTH_REVERSED, 2);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(structs_that_callers_allocate_keep_their_layout),
        cmocka_unit_test(structs_that_the_libraries_allocate_grow_only_at_the_end),
        cmocka_unit_test(constants_keep_their_values),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
