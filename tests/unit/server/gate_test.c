// Which addresses share a count of failed logins.
#include "server/commands/gate.h"
#include "tests/unit/support/check.h"

#include <arpa/inet.h>

static uint32_t network_of(const char *text) {
    static const service shared = {.gate.salt = 0x9E3779B97F4A7C15};
    struct in6_addr address;
    bool is_v6 = strchr(text, ':');
    assert_int_equal(inet_pton(is_v6 ? AF_INET6 : AF_INET, text, &address), 1);
    return gate_network_id(&shared, &address, is_v6 ? sizeof address : sizeof(struct in_addr));
}

static void an_ipv4_address_counts_alone_however_it_is_written(void **state) {
    assert_int_equal(network_of("::ffff:192.0.2.1"), network_of("192.0.2.1"));
    assert_int_not_equal(network_of("::ffff:192.0.2.1"), network_of("::ffff:192.0.2.2"));
}

static void ipv6_addresses_count_by_their_first_half(void **state) {
    assert_int_equal(network_of("2001:db8:0:1::1"), network_of("2001:db8:0:1:ffff::2"));
    assert_int_not_equal(network_of("2001:db8:0:1::1"), network_of("2001:db8:0:2::1"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_ipv4_address_counts_alone_however_it_is_written),
        cmocka_unit_test(ipv6_addresses_count_by_their_first_half),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
