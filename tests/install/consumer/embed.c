#include <scened/server.h>

#include <stdio.h>

int main(void) {
    scened_server_options options = scened_default_server_options();
    options.listen = NULL;
    scened_server *server;
    if (scened_server_create(&options, &server, NULL) != SCENED_OK)
        return 1;
    scened_add(scened_server_scene(server), SCENED_ROOT, "a", NULL);
    printf("%zu nodes\n", scened_node_count(scened_server_scene(server)));
    scened_server_destroy(server);
    return 0;
}
