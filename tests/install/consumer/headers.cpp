#include <scened/behavior.h>
#include <scened/client.h>
#include <scened/physics.h>
#include <scened/prediction.h>
#include <scened/replica.h>
#include <scened/scene.h>
#include <scened/server.h>

#include <cstdio>

int main() {
    scened_scene *scene = scened_scene_create(nullptr);
    scened_replica *replica;
    if (!scene || scened_replica_create(nullptr, &replica, nullptr) != SCENED_OK)
        return 1;
    std::printf("%zu nodes\n", scened_node_count(scene));
    scened_replica_destroy(replica);
    scened_scene_destroy(scene);
}
