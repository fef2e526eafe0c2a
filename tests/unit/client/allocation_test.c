// Fails each allocation in turn. The client and the replica must say so, and leak nothing.
#include "tests/unit/client/peer.h"
#include "tests/unit/client/recording.h"
#include "tests/unit/support/allocation.h"

static scened_status use_replica(scened_replica *replica) {
    for (size_t i = 0; i < RECORDED_FRAMES; i++) {
        const char *json;
        scened_id_span order;
        TRY(scened_replica_apply(replica, recorded[i].data, recorded[i].size));
        TRY(scened_replica_advance(replica, 0.02));
        TRY(scened_replica_draw_order(replica, &order.ids, &order.count));
        TRY(scened_replica_departing(replica, &order.ids, &order.count));
        TRY(scened_replica_get_prop(replica, SCENED_ROOT, "red", &json));
    }
    return SCENED_OK;
}

static void a_replica_recovers_with_the_next_reset(void **state) {
    for (size_t stream = 0; stream < COUNT_OF(recorded_streams); stream++) {
        record(recorded_streams[stream], stream);
        for (size_t allowed = 0, has_failed = true; has_failed; allowed++) {
            scened_replica *replica = new_replica(0.05);
            fail_allocations_after(allowed, false);
            scened_status status = use_replica(replica);
            has_failed = allow_allocations();
            assert_status(status, has_failed ? SCENED_LIMIT : SCENED_OK);
            assert_ok(use_replica(replica));
            scened_replica_destroy(replica);
        }
    }
}

static void a_call_succeeds_or_says_that_memory_ran_out(void **state) {
    for (size_t allowed = 0, has_failed = true; has_failed; allowed++) {
        scened_client *client;
        int peer = connect_to_peer(scened_default_client_options(), &client);
        peer_say(peer, "{\"event\":\"other\"}\n{\"ok\":true}\n");
        fail_allocations_after(allowed, false);
        scened_status status = scened_client_call(client, "{\n\"cmd\":\"status\"}", NULL);
        has_failed = allow_allocations();
        assert_int_equal(status != SCENED_OK, has_failed);
        if (has_failed)
            assert_contains(scened_client_error(client)->message, "out of memory");
        scened_client_close(client);
        close(peer);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_replica_recovers_with_the_next_reset),
        cmocka_unit_test(a_call_succeeds_or_says_that_memory_ran_out),
    };
    return cmocka_run_group_tests(tests, NULL, forget_recording);
}
