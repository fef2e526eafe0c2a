#include "protocol/address.h"

#include "tests/unit/support/check.h"

static void check_resolves(const char *address, const char *host, const char *port) {
    struct addrinfo *found;
    char found_host[NI_MAXHOST], found_port[NI_MAXSERV];
    assert_ok(address_resolve(address, &found, NULL));
    assert_int_equal(found->ai_socktype, SOCK_STREAM);
    assert_int_equal(getnameinfo(found->ai_addr, found->ai_addrlen, found_host, sizeof found_host,
                                 found_port, sizeof found_port, NI_NUMERICHOST | NI_NUMERICSERV),
                     0);
    assert_string_equal(found_host, host);
    assert_string_equal(found_port, port);
    freeaddrinfo(found);
}

static void numeric_addresses_resolve(void **state) {
    check_resolves("127.0.0.1:0", "127.0.0.1", "0");
    check_resolves("127.0.0.1:65535", "127.0.0.1", "65535");
    check_resolves("[::1]:1234", "::1", "1234");
}

static void malformed_addresses_are_explained(void **state) {
    char *long_host = repeated("", "a", 2000, ":1");
    const char *bad[] = {
        "",     "7470",  ":7470",   "127.0.0.1",    "127.0.0.1:",   "127.0.0.1:65536",
        "[]:1", "[::1]", long_host, "127.0.0.1:-1", "127.0.0.1:1x", "127.0.0.1: 1"};
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        struct addrinfo *found;
        scened_error error;
        assert_status(address_resolve(bad[i], &found, &error), SCENED_INVALID_ARGUMENT);
        assert_contains(error.message, "HOST:PORT");
    }
    free(long_host);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(numeric_addresses_resolve),
        cmocka_unit_test(malformed_addresses_are_explained),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
