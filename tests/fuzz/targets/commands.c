// Line framing and commands. The input is what two clients send: a form feed passes from one to the
// other. A third client watches the scene.
#include "tests/fuzz/support/host.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    // The size picks the setting, so that a seed is a plain conversation.
    bool is_guarded = size % 4 == 3;
    size_t piece = size % 3 ? size : 1 + size % 61;
    host_open(is_guarded);
    caller *clients[] = {host_dial(), host_dial()}, *watcher = host_dial();
    if (is_guarded) {
        const char *as_admin = "{\"cmd\":\"hello\",\"token\":\"root\",\"history\":true}";
        REQUIRE(caller_ask(clients[size / 4 % 2], as_admin), "the admin was refused");
        REQUIRE(caller_ask(clients[1 - size / 4 % 2], "{\"cmd\":\"hello\"}") &&
                    caller_ask(watcher, "{\"cmd\":\"hello\"}"),
                "a guest was refused");
    }
    REQUIRE(caller_ask(watcher, "{\"cmd\":\"subscribe\",\"encoding\":\"binary\"}"), "%s",
            watcher->reply.data);

    for (size_t at = 0, turn = 0; at < size; turn++) {
        const uint8_t *end = memchr(data + at, '\f', size - at);
        size_t count = end ? (size_t)(end - data) - at : size - at;
        caller_send(clients[turn % 2], data + at, count, piece);
        at += count + 1;
    }
    caller_finish(clients[0]);
    caller_ask(watcher, "{\"cmd\":\"sync\"}");
    host_close();
    return 0;
}
