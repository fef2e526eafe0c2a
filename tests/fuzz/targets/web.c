// HTTP and WebSocket. The input is all that one connection sends.
#include "server/web/peer.h"
#include "tests/fuzz/support/host.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    // The size picks the setting, so that a seed is a plain conversation.
    host_open(size % 4 == 3);
    caller *visitor = host_dial();
    caller_send(visitor, data, size, size % 3 ? size : 1 + size % 61);
    if (size % 5 == 0)
        host_pass(STALL_SECONDS);
    caller_finish(visitor);
    host_close();
    return 0;
}
