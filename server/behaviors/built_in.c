// A new scene is a bare one that knows the built-in behaviors.
#include "server/behaviors/motion.h"
#include "server/scene/state.h"

scened_scene *scened_scene_create(const scened_scene_options *options) {
    scened_scene *scene = scene_create_bare(options);
    if (scene && motion_register(scene) != SCENED_OK) {
        scened_scene_destroy(scene);
        return NULL;
    }
    return scene;
}
