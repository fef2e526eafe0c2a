// A node's plain fields, its groups and bounds, and the scene's camera.
#include "server/scene/inherit.h"
#include "server/scene/propagate.h"
#include "server/scene/structure.h"

#include <inttypes.h>

scened_status scened_get_info(scened_scene *scene, scened_id node, scened_node_info *info) {
    REQUIRE(scene, info);
    slot at;
    TRY(find_to_read(scene, node, &at));
    const node_storage *nodes = &scene->nodes;
    uint32_t flags = nodes->locals[at].flags;
    const part *owner = part_of(nodes, at, PART_OWNER);
    *info = (scened_node_info){
        .name = node_name(nodes, at),
        .type = node_type(nodes, at),
        .parent = nodes->ids[nodes->links[at].parent],
        .child_count = nodes->records[at].child_count,
        .owner = owner ? *(const uint64_t *)part_data(owner) : 0,
        .owner_moves = flags & NODE_OWNER_MOVES,
        .revision = nodes->revisions[at],
        .depth = nodes->records[at].depth,
        .in_scene = flags & NODE_IN_SCENE,
        .visible = !(flags & NODE_OWN_HIDDEN),
        .is_visible = !(flags & NODE_HIDDEN),
        .layer = flags & NODE_OWN_LAYER ? (int)(flags & NODE_LAYER) : SCENED_INHERIT_LAYER,
        .effective_layer = (int)(flags & NODE_LAYER),
        .process_mode = node_process_mode(nodes, at),
        .is_processed = flags & scene_running_flag(scene),
        .has_bounds = part_of(nodes, at, PART_BOUNDS),
        .group_count = part_count(part_of(nodes, at, PART_GROUPS)),
        .behavior_count = part_count(part_of(nodes, at, PART_BEHAVIORS)),
    };
    return SCENED_OK;
}

static scened_status set_text(scened_scene *scene, scened_id node, part_kind kind, const char *what,
                              const char *text, const char *by_default) {
    slot at;
    TRY(find_to_edit(scene, node, &at));
    TRY(scene_check_text(scene, what, text));
    if (strcmp(text, by_default) == 0)
        return structure_replace_part(scene, at, kind, NULL);
    return structure_set_part(scene, at, kind, part_from_texts(&text, 1));
}

scened_status scened_set_name(scened_scene *scene, scened_id node, const char *name) {
    return set_text(scene, node, PART_NAME, "name", name, "");
}

scened_status scened_set_type(scened_scene *scene, scened_id node, const char *type) {
    return set_text(scene, node, PART_TYPE, "type", type, "node");
}

static scened_status set_flags(scened_scene *scene, scened_id node, uint32_t mask, uint32_t bits,
                               uint16_t change) {
    slot at;
    TRY(find_to_edit(scene, node, &at));
    TRY(journal_reserve(scene, 1));
    journal_save(scene, at, UNDO_FIELDS);
    put_flags(&scene->nodes, at, mask, bits);
    mark_changed(&scene->nodes, at, change);
    if (mask)
        inherit_refresh(&scene->nodes, at);
    return SCENED_OK;
}

scened_status scened_set_visible(scened_scene *scene, scened_id node, bool visible) {
    return set_flags(scene, node, NODE_OWN_HIDDEN, visible ? 0 : NODE_OWN_HIDDEN, CHANGE_VISIBLE);
}

scened_status scened_set_layer(scened_scene *scene, scened_id node, int layer) {
    if (layer < SCENED_INHERIT_LAYER || layer > NODE_LAYER)
        return FAIL(&scene->error, SCENED_INVALID_ARGUMENT, "layer %d is not from 0 to 255", layer);
    return set_flags(scene, node, NODE_OWN_LAYER | NODE_LAYER,
                     layer == SCENED_INHERIT_LAYER ? 0 : NODE_OWN_LAYER | (uint32_t)layer,
                     CHANGE_LAYER);
}

scened_status scened_set_process_mode(scened_scene *scene, scened_id node,
                                      scened_process_mode mode) {
    if ((unsigned)mode > SCENED_PROCESS_DISABLED)
        return FAIL(&scene->error, SCENED_INVALID_ARGUMENT, "%d is not a process mode", (int)mode);
    return set_flags(scene, node, NODE_MODE, (uint32_t)mode << NODE_MODE_SHIFT,
                     CHANGE_PROCESS_MODE);
}

scened_status scened_set_owner_moves(scened_scene *scene, scened_id node, bool may_move) {
    return set_flags(scene, node, NODE_OWNER_MOVES, may_move ? NODE_OWNER_MOVES : 0,
                     CHANGE_OWNER_MOVES);
}

scened_status scened_mark_teleported(scened_scene *scene, scened_id node) {
    TRY(set_flags(scene, node, 0, 0, CHANGE_TELEPORT));
    if (scene->nodes.watch)
        id_set_add(&scene->nodes.watch->teleported, node);
    return SCENED_OK;
}

scened_status scened_set_groups(scened_scene *scene, scened_id node, const char *const *groups,
                                size_t count) {
    slot at;
    TRY(find_to_edit(scene, node, &at));
    if (count == 0)
        return structure_replace_part(scene, at, PART_GROUPS, NULL);
    REQUIRE(scene, groups);
    if (count > SCENED_MAX_GROUPS)
        return FAIL(&scene->error, SCENED_LIMIT, "a node can be in at most %d groups, not %zu",
                    SCENED_MAX_GROUPS, count);
    const char *distinct[SCENED_MAX_GROUPS];
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        TRY(scene_check_text(scene, "group", groups[i]));
        size_t same = 0;
        while (same < kept && strcmp(distinct[same], groups[i]) != 0)
            same++;
        if (same == kept)
            distinct[kept++] = groups[i];
    }
    return structure_set_part(scene, at, PART_GROUPS, part_from_texts(distinct, kept));
}

static scened_status set_membership(scened_scene *scene, scened_id node, const char *group,
                                    bool is_member) {
    slot at;
    TRY(find_to_edit(scene, node, &at));
    TRY(scene_check_text(scene, "group", group));
    if (node_in_group(&scene->nodes, at, group) == is_member)
        return SCENED_OK;
    const part *old = part_of(&scene->nodes, at, PART_GROUPS);
    const char *groups[SCENED_MAX_GROUPS + 1];
    size_t count = 0;
    for (size_t i = 0; i < part_count(old); i++)
        if (strcmp(part_text(old, i), group) != 0)
            groups[count++] = part_text(old, i);
    groups[count] = group;
    return scened_set_groups(scene, node, groups, count + is_member);
}

scened_status scened_join_group(scened_scene *scene, scened_id node, const char *group) {
    return set_membership(scene, node, group, true);
}

scened_status scened_leave_group(scened_scene *scene, scened_id node, const char *group) {
    return set_membership(scene, node, group, false);
}

bool scened_in_group(const scened_scene *scene, scened_id node, const char *group) {
    return group && node_in_group(&scene->nodes, readable_slot(scene, node), group);
}

const char *scened_group_at(const scened_scene *scene, scened_id node, size_t index) {
    const part *groups = part_of(&scene->nodes, readable_slot(scene, node), PART_GROUPS);
    return index < part_count(groups) ? part_text(groups, index) : NULL;
}

scened_status scened_set_bounds(scened_scene *scene, scened_id node, const scened_box *bounds) {
    slot at;
    TRY(find_to_edit(scene, node, &at));
    if (!bounds)
        return structure_replace_part(scene, at, PART_BOUNDS, NULL);
    scened_vec3 min = bounds->min, max = bounds->max;
    if (!vec3_is_finite(min) || !vec3_is_finite(max))
        return FAIL(&scene->error, SCENED_INVALID_ARGUMENT, "the bounds are not finite");
    if (min.x > max.x || min.y > max.y || min.z > max.z)
        return FAIL(&scene->error, SCENED_INVALID_ARGUMENT,
                    "the bounds have a minimum above its maximum");
    return structure_set_part(scene, at, PART_BOUNDS, part_create(bounds, sizeof *bounds, 1));
}

scened_status scened_get_bounds(scened_scene *scene, scened_id node, scened_box *bounds) {
    REQUIRE(scene, bounds);
    slot at;
    TRY(find_to_read(scene, node, &at));
    const part *box = part_of(&scene->nodes, at, PART_BOUNDS);
    if (!box)
        return FAIL(&scene->error, SCENED_NOT_FOUND, "node %" PRIu64 " has no bounds", node);
    memcpy(bounds, part_data(box), sizeof *bounds);
    return SCENED_OK;
}

scened_status scened_get_world_bounds(scened_scene *scene, scened_id node, scened_box *bounds) {
    TRY(scened_get_bounds(scene, node, bounds));
    affine world = node_world(&scene->nodes, slot_of(&scene->nodes, node));
    *bounds = affine_apply_box(&world, bounds);
    return SCENED_OK;
}

scened_status scened_set_camera(scened_scene *scene, scened_id node) {
    slot at;
    if (node)
        TRY(find_to_edit(scene, node, &at));
    TRY(journal_reserve(scene, 1));
    journal_save(scene, NO_SLOT, UNDO_CAMERA);
    scene->camera = node;
    return SCENED_OK;
}

scened_id scened_camera(const scened_scene *scene) {
    bool in_scene = has_flag(&scene->nodes, slot_of(&scene->nodes, scene->camera), NODE_IN_SCENE);
    return in_scene ? scene->camera : SCENED_NO_NODE;
}
