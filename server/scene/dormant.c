#include "server/scene/dormant.h"

#include "server/scene/state.h"

#include <inttypes.h>

static void warn_of_refusal(const scened_scene *scene, scened_id node) {
    scene_log(scene, SCENED_LOG_WARN,
              "a stored behavior is kept on node %" PRIu64 ", but does not run: %s", node,
              scene->error.message);
}

scened_status dormant_attach(scened_scene *scene, slot node, const char *name,
                             const char *parameters) {
    if (registry_find(scene, name, false))
        warn_of_refusal(scene, scene->nodes.ids[node]);
    if (!registry_find(scene, name, true))
        TRY(registry_add(scene, &(scened_behavior){.name = name}, true));
    return registry_attach(scene, node, registry_find(scene, name, true), parameters);
}

static void wake_node(scened_scene *scene, slot node, const behavior_type *stand_in) {
    const part *list = part_of(&scene->nodes, node, PART_BEHAVIORS);
    for (size_t i = 0; i < part_count(list); i++) {
        const attachment *each = attachment_at(list, i);
        if (each->running->type != stand_in)
            continue;
        scened_id id = scene->nodes.ids[node];
        if (scened_attach_behavior(scene, id, stand_in->name, each->given->json) != SCENED_OK)
            warn_of_refusal(scene, id);
        return;
    }
}

void dormant_wake(scened_scene *scene, const char *name) {
    const behavior_type *stand_in = registry_find(scene, name, true);
    if (!stand_in)
        return;
    // Callbacks wait until all are awake, so that parents still enter first.
    bool was_calling = scene->is_calling;
    scene->is_calling = true;
    for (slot node = ROOT_SLOT; node < scene->nodes.slot_count; node++)
        if (!has_flag(&scene->nodes, node, NODE_DYING))
            wake_node(scene, node, stand_in);
    scene->is_calling = was_calling;
    lifecycle_settle(scene);
}

void dormant_warn(const scened_scene *scene) {
    for (size_t i = 0; i < scene->types.count; i++) {
        const behavior_type *type = scene->types.items[i];
        if (type->is_dormant && !registry_find(scene, type->name, false))
            scene_log(scene, SCENED_LOG_WARN,
                      "the stored scene uses the behavior \"%.100s\", which this server does not "
                      "have: its nodes keep it, but it does not run",
                      type->name);
    }
}
