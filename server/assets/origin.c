#include "server/assets/origin.h"

#include "protocol/support/id_map.h"

#include <stdlib.h>

uint32_t origin_index(scened_scene *scene, scened_id node, const char *key) {
    const char *json = NULL;
    scened_get_prop(scene, node, key, &json);
    if (!json || json[strspn(json, "0123456789")])
        return GLTF_NONE;
    unsigned long index = strtoul(json, NULL, 10);
    return index < GLTF_NONE ? (uint32_t)index : GLTF_NONE;
}

const char *origin_asset(scened_scene *scene, scened_id node) {
    const char *json = NULL;
    scened_get_prop(scene, node, "asset", &json);
    return json && json[0] == '"' ? json : NULL;
}

bool origin_holds_file(scened_scene *scene, scened_id node) {
    scened_node_info info;
    return origin_index(scene, node, "gltfNode") == GLTF_NONE && origin_asset(scene, node) &&
           scened_get_info(scene, node, &info) == SCENED_OK && strcmp(info.type, "mesh") != 0;
}

static bool holds_same_file(scened_scene *scene, scened_id node, const char *asset) {
    return origin_holds_file(scene, node) && strcmp(origin_asset(scene, node), asset) == 0;
}

bool origin_find_joints(scened_scene *scene, scened_id mesh, const uint32_t *joints, size_t count,
                        scened_id *found) {
    id_map places = {0}; // From 1, of each joint's first mention.
    size_t missing = 0;
    bool has_memory = true;
    for (size_t i = 0; i < count && has_memory; i++) {
        found[i] = SCENED_NO_NODE;
        if (id_map_get(&places, joints[i]))
            continue;
        has_memory = id_map_set(&places, joints[i], (uint32_t)i + 1);
        missing++;
    }
    const char *asset = origin_asset(scene, mesh);
    scened_id top = mesh;
    while (scened_parent(scene, top) && !holds_same_file(scene, top, asset))
        top = scened_parent(scene, top);
    // A mesh that was moved out of its file's subtree has to look inside that from above.
    bool is_outside = !holds_same_file(scene, top, asset);
    for (scened_id from = mesh, searched = SCENED_NO_NODE; has_memory && missing && searched != top;
         searched = from, from = scened_parent(scene, from)) {
        for (scened_id node = from; node && missing;) {
            if (node == searched || (node != from && origin_holds_file(scene, node) &&
                                     !(is_outside && holds_same_file(scene, node, asset)))) {
                node = scened_skip(scene, from, node);
                continue;
            }
            uint32_t place = id_map_get(&places, origin_index(scene, node, "gltfNode"));
            if (place && !found[place - 1]) {
                found[place - 1] = node;
                missing--;
            }
            node = scened_next(scene, from, node);
        }
    }
    for (size_t i = 0; i < count && has_memory; i++)
        found[i] = found[id_map_get(&places, joints[i]) - 1];
    id_map_free(&places);
    return has_memory;
}
