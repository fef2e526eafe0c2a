// Who gets a connection when many come from one address.
#include "tests/unit/server/callers.h"

#define HELLO "{\"cmd\":\"hello\"}\n"

enum {
    CROWDED = 1,
    ELSEWHERE = 2,
};

static void open_to_guests(uint32_t max_clients) {
    scened_server_options options = test_options();
    options.log_level = SCENED_LOG_OFF;
    options.guests = SCENED_ROLE_PLAYER;
    options.max_clients = max_clients;
    reopen_server(options);
    server->lobby.service.now = read_clock;
    site_init(&web, &server->lobby.hub, false, 7470);
}

static void one_address_has_256_guests_at_a_time(void **state) {
    open_to_guests(1000);
    for (int i = 0; i < 256; i++)
        assert_contains(dial_from(CROWDED, i % 2 ? HELLO : "{\"cmd\":\"sync\"}\n", false)->heard,
                        "\"ok\":true");
    caller *late = dial_from(CROWDED, HELLO, false);
    assert_contains(late->heard, "--max-guests-per-address");
    assert_false(late->is_open);
    assert_contains(dial_from(ELSEWHERE, HELLO, false)->heard, "\"ok\":true");
    hang_up(&callers[0]);
    assert_contains(dial_from(CROWDED, HELLO, false)->heard, "\"ok\":true");
}

static void a_flood_of_strangers_displaces_itself(void **state) {
    open_to_guests(10);
    caller *slow = dial_from(ELSEWHERE, "{\"cmd\":", false);
    for (int i = 0; i < 100; i++)
        dial_from(CROWDED, "{", false);
    say(slow, "\"hello\"}\n");
    assert_contains(slow->heard, "\"ok\":true");
    assert_contains(dial_from(ELSEWHERE, HELLO, false)->heard, "\"ok\":true");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        PEER_TEST(one_address_has_256_guests_at_a_time),
        PEER_TEST(a_flood_of_strangers_displaces_itself),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
