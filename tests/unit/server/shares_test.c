// The rules by which clients divide the server, on a clock of the test's own.
#include "server/access/shares.h"
#include "tests/unit/support/check.h"

#include <arpa/inet.h>

static shares all;
static time_budget loop;

static int open_shares(void **state) {
    scened_server_options options = scened_default_server_options();
    options.max_guests_per_address = 2;
    shares_init(&all, &options);
    loop = (time_budget){0};
    time_budget_advance(&loop, 0);
    return 0;
}

static int close_shares(void **state) {
    shares_free(&all);
    return all.by_client || all.networks;
}

static network_id id_of(const char *text) {
    struct in6_addr address;
    bool is_v6 = strchr(text, ':');
    assert_int_equal(inet_pton(is_v6 ? AF_INET6 : AF_INET, text, &address), 1);
    return network_of(&address, is_v6 ? sizeof address : sizeof(struct in_addr));
}

static void an_ipv4_address_counts_alone_however_it_is_written(void **state) {
    assert_int_equal(id_of("::ffff:192.0.2.1"), id_of("192.0.2.1"));
    assert_int_not_equal(id_of("::ffff:192.0.2.1"), id_of("::ffff:192.0.2.2"));
}

static void ipv6_addresses_count_by_their_first_half(void **state) {
    assert_int_equal(id_of("2001:db8:0:1::1"), id_of("2001:db8:0:1:ffff::2"));
    assert_int_not_equal(id_of("2001:db8:0:1::1"), id_of("2001:db8:0:2::1"));
}

static void loopback_has_any_number_of_guests(void **state) {
    const char *const addresses[] = {"127.0.0.1", "127.9.9.9", "::1", "::ffff:127.0.0.1"};
    for (size_t i = 0; i < 4 * COUNT_OF(addresses); i++) {
        guest_network *place;
        assert_ok(shares_take_place(&all, id_of(addresses[i / 4]), loop.now, &place, NULL));
        assert_null(place);
    }
}

static void a_guest_that_leaves_in_debt_keeps_its_place_and_its_debt(void **state) {
    network_id from = id_of("192.0.2.1");
    guest_network *first, *second, *third;
    assert_ok(shares_take_place(&all, from, loop.now, &first, NULL));
    assert_ok(shares_take_place(&all, from, loop.now, &second, NULL));
    client_share *greedy = share_obtain(&all, 7, STANDING_GUEST, 0);
    share_spend(greedy, &loop, 0.5, 0);
    shares_leave_place(&all, first, greedy);
    share_release(greedy);
    assert_int_equal(shares_take_place(&all, from, loop.now, &third, NULL), SCENED_LIMIT);
    greedy = share_obtain(&all, 7, STANDING_GUEST, 0);
    assert_int_equal(share_debt(greedy, &loop), DEBT_NO_COMMANDS);
    share_release(greedy);

    time_budget_advance(&loop, 10);
    assert_ok(shares_take_place(&all, from, loop.now, &third, NULL));
    shares_leave_place(&all, second, NULL);
    shares_leave_place(&all, third, NULL);
}

static void greedy_guests_leave_room_for_everyone_else(void **state) {
    for (resource kind = RESOURCE_BUFFERS; kind < RESOURCE_COUNT; kind++) {
        const pool *from = &all.pools[kind];
        for (int i = 0; i < 300; i++) {
            client_share greedy = share_of_own(&all, STANDING_GUEST);
            while (share_has_room(&greedy, kind))
                share_hold(&greedy, kind, 0, 4096);
        }
        assert_true(from->used <= from->capacity / 4 + 300 * from->least);
        for (standing rank = STANDING_GUEST; rank <= STANDING_TRUSTED; rank++) {
            client_share late = share_of_own(&all, rank);
            size_t wanted = rank == STANDING_TRUSTED ? from->capacity / 2 : from->least - 1;
            share_hold(&late, kind, 0, wanted);
            assert_true(share_has_room(&late, kind));
            share_hold(&late, kind, wanted, 0);
        }
    }
}

static void a_crowd_leaves_buffers_to_better_conduct(void **state) {
    const conduct worst_first[] = {CONDUCT_ASKS_AHEAD, CONDUCT_UNKNOWN, CONDUCT_READS};
    for (size_t rank = 0; rank < COUNT_OF(worst_first); rank++) {
        for (int i = 0; i < 2000; i++) {
            client_share guest = share_of_own(&all, STANDING_GUEST);
            share_set_conduct(&guest, &loop, worst_first[rank]);
            bool fits = share_can_take(&guest, RESOURCE_BUFFERS, 8 << 20);
            assert_true(fits || i > 0);
            assert_true(!fits || i < 32);
            share_hold(&guest, RESOURCE_BUFFERS, 0, fits ? 8 << 20 : SMALL_MESSAGE);
        }
    }
}

/// Runs 20 seconds in turns of a millisecond. The `modest` client wants one turn in `period`, and
/// must never have to wait. Greedy guests take what they can in the lane of `spending`, and pay in
/// that of `paying`. Gives the part of the last 10 seconds that they got.
static double run_crowd(size_t count, conduct spending, conduct paying, client_share modest,
                        int period) {
    static client_share crowd[200];
    double now = loop.now;
    for (size_t i = 0; i < count; i++)
        crowd[i] = share_of_own(&all, STANDING_GUEST);
    size_t next = 0, used = 0;
    for (int turn = 0; turn < 20000; turn++) {
        time_budget_advance(&loop, now += 0.001);
        if (turn % period == 0) {
            assert_true(share_debt(&modest, &loop) < DEBT_NO_FRAMES);
            share_spend(&modest, &loop, 0.001, now);
            continue;
        }
        for (size_t tries = 0; tries < count; tries++) {
            client_share *each = &crowd[next++ % count];
            if (share_debt(each, &loop) == DEBT_NO_COMMANDS)
                continue;
            share_set_conduct(each, &loop, spending);
            share_spend(each, &loop, 0.001, now);
            share_set_conduct(each, &loop, paying);
            used += turn >= 10000;
            break;
        }
    }
    return (double)used / 10000;
}

static double run_equals(size_t count) {
    return run_crowd(count, CONDUCT_UNKNOWN, CONDUCT_UNKNOWN, share_of_own(&all, STANDING_GUEST),
                     500);
}

static void one_client_gets_a_tenth_of_the_time_and_all_together_half(void **state) {
    assert_float_equal(run_equals(1), 0.1, 0.005);
    assert_float_equal(run_equals(4), 0.4, 0.02);
    assert_float_equal(run_equals(20), 0.5, 0.03);
    assert_float_equal(run_equals(200), 0.5, 0.05);
}

static void a_crowd_leaves_a_twentieth_of_the_time_to_a_client_in_another_lane(void **state) {
    client_share guest = share_of_own(&all, STANDING_GUEST), reader = guest;
    share_set_conduct(&reader, &loop, CONDUCT_READS);
    assert_float_equal(run_crowd(200, CONDUCT_ASKS_AHEAD, CONDUCT_ASKS_AHEAD, guest, 20), 0.5,
                       0.05);
    assert_float_equal(run_crowd(200, CONDUCT_UNKNOWN, CONDUCT_UNKNOWN, reader, 20), 0.5, 0.05);
}

static void changing_lanes_gains_a_crowd_nothing(void **state) {
    client_share player = share_of_own(&all, STANDING_TOKEN);
    assert_float_equal(run_crowd(200, CONDUCT_ASKS_AHEAD, CONDUCT_READS, player, 20), 0.5, 0.05);
}

static void a_second_connection_in_a_quiet_loop_pays_no_debt_sooner(void **state) {
    run_equals(200);
    time_budget quiet = {0};
    client_share split = share_of_own(&all, STANDING_GUEST);
    share_spend(&split, &loop, 0.02, loop.now);
    time_budget_advance(&quiet, loop.now + 0.5);
    assert_true(share_owed(&split, &quiet) > 0.015);
    // Once it has left the crowd for good, it earns as the others there do.
    for (int i = 0; i < 2; i++) {
        time_budget_advance(&quiet, quiet.now + 1);
        share_owed(&split, &quiet);
    }
    assert_true(share_owed(&split, &quiet) == 0);
}

#define WITH_SHARES(test) cmocka_unit_test_setup_teardown(test, open_shares, close_shares)

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_ipv4_address_counts_alone_however_it_is_written),
        cmocka_unit_test(ipv6_addresses_count_by_their_first_half),
        WITH_SHARES(loopback_has_any_number_of_guests),
        WITH_SHARES(a_guest_that_leaves_in_debt_keeps_its_place_and_its_debt),
        WITH_SHARES(greedy_guests_leave_room_for_everyone_else),
        WITH_SHARES(a_crowd_leaves_buffers_to_better_conduct),
        WITH_SHARES(one_client_gets_a_tenth_of_the_time_and_all_together_half),
        WITH_SHARES(a_crowd_leaves_a_twentieth_of_the_time_to_a_client_in_another_lane),
        WITH_SHARES(changing_lanes_gains_a_crowd_nothing),
        WITH_SHARES(a_second_connection_in_a_quiet_loop_pays_no_debt_sooner),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
