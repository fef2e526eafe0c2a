#include "server/assets/gltf_extras.h"

#include "server/assets/gltf_optics.h"
#include "server/assets/gltf_shapes.h"

bool gltf_is_listed(const char *const *keys, const char *key) {
    while (keys && *keys && strcmp(*keys, key) != 0)
        keys++;
    return keys && *keys;
}

bool gltf_is_own_prop(gltf_role role, const cJSON *member) {
    static const char *const of_any[] = {"asset",      "gltfNode",      "nodeExtras",
                                         "meshExtras", "cameraExtras",  "lightExtras",
                                         "fileExtras", GLTF_OWN_EXTRAS, NULL};
    static const char *const of_scene[] = {"clips", "clipsLeftOut", NULL};
    static const char *const of_mesh[] = {"mesh", "skin", "color", NULL};
    static const char *const nested[] = {"camera", "light", NULL};
    static const char *const *const by_role[] = {
        [ROLE_SCENE] = of_scene,         [ROLE_MODEL] = of_mesh,
        [ROLE_SHAPE] = gltf_shape_props, [ROLE_CAMERA] = gltf_camera_props,
        [ROLE_LIGHT] = gltf_light_props,
    };
    const char *key = member->string;
    return gltf_is_listed(of_any, key) || gltf_is_listed(by_role[role], key) ||
           (role == ROLE_SHAPE && gltf_is_listed(of_mesh, key)) ||
           (cJSON_IsObject(member) && gltf_is_listed(nested, key));
}

const cJSON *gltf_own_extras(const cJSON *extras) {
    static const char *const objects[] = {"mesh", "props", NULL};
    const cJSON *own = json_get(extras, GLTF_OWN_EXTRAS);
    if (!cJSON_IsObject(own) || !own->child)
        return NULL;
    for (const cJSON *each = own->child; each; each = each->next)
        if (strcmp(each->string, "type") == 0
                ? !cJSON_IsString(each)
                : !cJSON_IsObject(each) || !gltf_is_listed(objects, each->string))
            return NULL;
    return own;
}
