#include "server/assets/origin.h"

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
