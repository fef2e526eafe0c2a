// Fails each allocation of a conversation over HTTP or WebSocket in turn.
#include "tests/unit/server/callers.h"
#include "tests/unit/support/allocation.h"

/// Whatever fails, the caller hears `answer` or an error, or is cut off. It is never left waiting.
static void fail_each_allocation(const char *bytes, size_t size, const char *answer) {
    for (int lasting = 0; lasting < 2; lasting++) {
        bool failed = true;
        for (size_t allowed = 0; failed; allowed++) {
            open_site(NULL);
            fail_allocations_after(allowed, lasting);
            caller *victim = dial("", false);
            if (victim->is_open)
                say_bytes(victim, bytes, size);
            failed = allow_allocations();
            if (!failed || (victim->is_open && !strstr(victim->heard, "memory")))
                assert_contains(victim->heard, answer);
            assert_contains(dial(REQUEST, false)->heard, "HTTP/1.1 404 ");
            close_site(NULL);
        }
    }
}

static void a_request_is_answered_or_cut_off(void **state) {
    const char requests[] = REQUEST "GET /last HTTP/1.1\r\nHost: localhost\r\n\r\n";
    fail_each_allocation(requests, strlen(requests), "nothing at /last");
}

static void a_message_is_answered_or_cut_off(void **state) {
    // A fragment, a ping and the last fragment, each with a mask of zeros.
    const char bytes[] = HANDSHAKE "\x01\x87\0\0\0\0{\"cmd\":"
                                   "\x89\x81\0\0\0\0!"
                                   "\x80\x86\0\0\0\0\"add\"}";
    fail_each_allocation(bytes, sizeof bytes - 1, "{\"ok\":true,\"node\":2}");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_request_is_answered_or_cut_off),
        cmocka_unit_test(a_message_is_answered_or_cut_off),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
