// glTF and scene files. The input is a file, which is loaded, played, collided with and exported.
#include "tests/fuzz/support/host.h"

static const char *const uses[] = {
    "{\"cmd\":\"subscribe\"}",
    "{\"cmd\":\"set\",\"node\":\"/it\",\"behaviors\":{\"animation\":{\"clip\":0}}}",
    ("{\"cmd\":\"set\",\"node\":\"/it\","
     "\"behaviors\":{\"body\":{\"kind\":\"static\",\"shape\":{\"mesh\":true}}}}"),
    "{\"cmd\":\"step\",\"ticks\":3}",
    "{\"cmd\":\"export\"}",
    "{\"cmd\":\"export\",\"format\":\"gltf\"}",
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    host_put_file("input.gltf", data, size);
    host_open(false);
    caller *client = host_dial();
    if (caller_ask(client, "{\"cmd\":\"load\",\"file\":\"input.gltf\",\"name\":\"it\"}")) {
        for (size_t i = 0; i < COUNT_OF(uses); i++)
            caller_ask(client, uses[i]);
    } else if (client->reply.size > 0) {
        size_t count = scened_node_count(client->peer.session->client.member.stage->scene);
        REQUIRE(count == 1, "a load that failed left %zu nodes", count);
    }
    host_close();
    return 0;
}
