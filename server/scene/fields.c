// A node's fields: the C functions that read and write each, and then the table that lets the rest
// of the server treat them all alike.
//
// Every write comes down to one of two steps. A field is either some of the node's flags or one of
// its parts, and its row says which. Those steps keep the journal and tell the readers of changes,
// so a field needs no code for rollback, undo, frames or storage.
#include "protocol/json_write.h"
#include "server/scene/internal.h"
#include "server/scene/references.h"

#include <inttypes.h>

static const char *const process_mode_names[] = {"inherit", "pausable", "whenPaused",
                                                 "always",  "disabled", NULL};

// ---- The two ways to write ---------------------------------------------------------------------

static void mark_written(scened_scene *scene, slot node, node_field field) {
    mark_changed(&scene->nodes, node, FIELD_BIT(field) | field_table[field].also_changes);
}

static scened_status put_field_flags(scened_scene *scene, slot node, node_field field,
                                     uint32_t bits) {
    assert(field_table[field].home == IN_FLAGS && field_table[field].is_settable);
    TRY(journal_reserve(scene, 1));
    journal_save(scene, node, field);
    // A layer of its own goes where the effective layer is.
    uint32_t mask = field_table[field].flags | (field == FIELD_LAYER ? NODE_LAYER : 0);
    put_flags(&scene->nodes, node, mask, bits);
    inherit_refresh(&scene->nodes, node);
    mark_written(scene, node, field);
    return SCENED_OK;
}

static scened_status set_flags(scened_scene *scene, scened_id node, node_field field,
                               uint32_t bits) {
    slot at;
    TRY(find_to_edit(scene, node, &at));
    return put_field_flags(scene, at, field, bits);
}

static scened_status set_boolean(scened_scene *scene, scened_id node, node_field field,
                                 bool value) {
    const field_row *row = &field_table[field];
    return set_flags(scene, node, field, value == row->is_true_by_default ? 0 : row->flags);
}

part *node_swap_part(scened_scene *scene, slot node, part_kind kind, part *value) {
    node_storage *nodes = &scene->nodes;
    part **place = &nodes->records[node].side->parts[kind], *old = *place;
    *place = value;
    if (kind == PART_NAME) {
        names_remove(&scene->names, nodes, node);
        names_add(&scene->names, nodes, node);
    } else if (kind == PART_MATRIX) {
        put_flags(nodes, node, NODE_HAS_MATRIX, value ? NODE_HAS_MATRIX : 0);
    } else if (kind == PART_AUDIENCE) {
        scene->audience_count += (size_t)(value != NULL) - (old != NULL);
    } else if (kind == PART_LINK) {
        links_note_swap(scene, node, old);
    } else if (kind == PART_PROPS && scene->old_props.readers) {
        props_keep_old(scene, node, old);
    }
    return old;
}

void scene_release_part(scened_scene *scene, part_kind kind, part *value) {
    if (kind == PART_BEHAVIORS && value && value->holders == 1)
        attachments_release(scene, value);
    part_release(value);
}

scened_status node_replace_part(scened_scene *scene, slot node, node_field field, part *value) {
    assert(field_table[field].home == IN_PART || field == FIELD_MATRIX);
    part_kind kind = field_table[field].part;
    if (!value && !part_of(&scene->nodes, node, kind))
        return SCENED_OK;
    if (!side_obtain(&scene->nodes, node) || journal_reserve(scene, 1) != SCENED_OK) {
        scene_release_part(scene, kind, value);
        return FAIL_MEMORY(&scene->error);
    }
    journal_keep_part(scene, node, field, node_swap_part(scene, node, kind, value));
    // A matrix comes and goes with the rest of a transform, which marks the node as dirty.
    if (field != FIELD_MATRIX)
        mark_written(scene, node, field);
    return SCENED_OK;
}

scened_status node_set_part(scened_scene *scene, slot node, node_field field, part *made) {
    return made ? node_replace_part(scene, node, field, made) : FAIL_MEMORY(&scene->error);
}

// ---- Old values --------------------------------------------------------------------------------

/// The row that says where `what` is held.
static const field_row *row_for(field_set what) {
    assert(what & TRANSFORM_FIELDS ? !(what & ~TRANSFORM_FIELDS) : !(what & (what - 1)));
    return &field_table[what & TRANSFORM_FIELDS ? FIELD_MATRIX : first_field(what)];
}

field_value field_keep(const node_storage *nodes, slot node, field_set what) {
    field_value kept = {.local = nodes->locals[node]};
    if (has_flag(nodes, node, NODE_DETAIL))
        kept.detail = nodes->details[node];
    if (row_for(what)->home != IN_FLAGS)
        kept.part = part_hold(part_of(nodes, node, row_for(what)->part));
    return kept;
}

void field_release(scened_scene *scene, field_set what, field_value *kept) {
    scene_release_part(scene, row_for(what)->part, kept->part);
    kept->part = NULL;
}

static bool differ(const void *a, const void *b, size_t size) {
    return memcmp(a, b, size) != 0;
}

field_set transform_differences(const node_storage *nodes, slot node, const field_value *kept) {
    const local_transform *now = &nodes->locals[node], *old = &kept->local;
    field_set found = 0;
    if (differ(now->position, old->position, sizeof now->position))
        found |= FIELD_BIT(FIELD_POSITION);
    // A turn may be too small for the floats, and still change the angles that are read back.
    uint32_t form = now->flags & NODE_DETAIL;
    size_t detail_size = form == NODE_EXACT_QUAT ? sizeof(scened_quat) : sizeof(scened_vec3);
    if (differ(now->rotation, old->rotation, sizeof now->rotation) ||
        form != (old->flags & NODE_DETAIL) ||
        (form && differ(&nodes->details[node], &kept->detail, detail_size)))
        found |= FIELD_BIT(FIELD_ROTATION);
    if (differ(now->scale, old->scale, sizeof now->scale))
        found |= FIELD_BIT(FIELD_SCALE);
    if (!part_equal(part_of(nodes, node, PART_MATRIX), kept->part))
        found |= FIELD_BIT(FIELD_ROTATION) | FIELD_BIT(FIELD_SCALE);
    return found;
}

static scened_status restore_transform(scened_scene *scene, slot node, field_set what,
                                       const field_value *kept) {
    // A matrix holds the scale too, so the two always go together.
    if (what & FIELD_BIT(FIELD_SCALE))
        TRY(node_replace_part(scene, node, FIELD_MATRIX, part_hold(kept->part)));
    TRY(transform_begin(scene, node));
    local_transform *local = &scene->nodes.locals[node];
    if (what & FIELD_BIT(FIELD_POSITION))
        memcpy(local->position, kept->local.position, sizeof local->position);
    if (what & FIELD_BIT(FIELD_SCALE))
        memcpy(local->scale, kept->local.scale, sizeof local->scale);
    if (what & FIELD_BIT(FIELD_ROTATION)) {
        memcpy(local->rotation, kept->local.rotation, sizeof local->rotation);
        scene->nodes.details[node] = kept->detail;
        put_flags(&scene->nodes, node, NODE_DETAIL, kept->local.flags);
    }
    return SCENED_OK;
}

scened_status field_restore(scened_scene *scene, slot node, field_set what,
                            const field_value *kept) {
    assert(what != FIELD_BIT(FIELD_BEHAVIORS));
    if (what & TRANSFORM_FIELDS)
        return restore_transform(scene, node, what, kept);
    return row_for(what)->home == IN_FLAGS
               ? put_field_flags(scene, node, first_field(what), kept->local.flags)
               : node_replace_part(scene, node, first_field(what), part_hold(kept->part));
}

// ---- The C functions ---------------------------------------------------------------------------

static scened_process_mode process_mode_of(const node_storage *nodes, slot node) {
    return (scened_process_mode)((nodes->locals[node].flags & NODE_MODE) >> NODE_MODE_SHIFT);
}

static uint64_t owner_of(const node_storage *nodes, slot node) {
    const uint64_t *owner = part_data(part_of(nodes, node, PART_OWNER));
    return owner ? *owner : 0;
}

scened_status scened_get_info(scened_scene *scene, scened_id node, scened_node_info *info) {
    REQUIRE(scene, info);
    slot at;
    TRY(find_to_read(scene, node, &at));
    const node_storage *nodes = &scene->nodes;
    uint32_t flags = nodes->locals[at].flags;
    *info = (scened_node_info){
        .name = node_name(nodes, at),
        .type = node_type(nodes, at),
        .parent = nodes->ids[nodes->links[at].parent],
        .child_count = nodes->records[at].child_count,
        .owner = owner_of(nodes, at),
        .owner_moves = flags & NODE_OWNER_MOVES,
        .revision = nodes->revisions[at],
        .depth = nodes->records[at].depth,
        .in_scene = flags & NODE_IN_SCENE,
        .visible = !(flags & NODE_OWN_HIDDEN),
        .is_visible = !(flags & NODE_HIDDEN),
        .layer = flags & NODE_OWN_LAYER ? (int)(flags & NODE_LAYER) : SCENED_INHERIT_LAYER,
        .effective_layer = (int)(flags & NODE_LAYER),
        .process_mode = process_mode_of(nodes, at),
        .is_processed = flags & scene_running_flag(scene),
        .has_bounds = part_of(nodes, at, PART_BOUNDS),
        .group_count = part_count(part_of(nodes, at, PART_GROUPS)),
        .behavior_count = part_count(part_of(nodes, at, PART_BEHAVIORS)),
    };
    return SCENED_OK;
}

static scened_status set_text(scened_scene *scene, scened_id node, node_field field,
                              const char *text, const char *by_default) {
    slot at;
    TRY(find_to_edit(scene, node, &at));
    TRY(scene_check_text(scene, field_table[field].name, text));
    if (strcmp(text, by_default) == 0)
        return node_replace_part(scene, at, field, NULL);
    return node_set_part(scene, at, field, part_from_texts(&text, 1));
}

scened_status scened_set_name(scened_scene *scene, scened_id node, const char *name) {
    return set_text(scene, node, FIELD_NAME, name, "");
}

scened_status scened_set_type(scened_scene *scene, scened_id node, const char *type) {
    return set_text(scene, node, FIELD_TYPE, type, "node");
}

scened_status scened_set_visible(scened_scene *scene, scened_id node, bool visible) {
    return set_boolean(scene, node, FIELD_VISIBLE, visible);
}

scened_status scened_set_layer(scened_scene *scene, scened_id node, int layer) {
    if (layer < SCENED_INHERIT_LAYER || layer > NODE_LAYER)
        return FAIL(&scene->error, SCENED_INVALID_ARGUMENT, "layer %d is not from 0 to 255", layer);
    return set_flags(scene, node, FIELD_LAYER,
                     layer == SCENED_INHERIT_LAYER ? 0 : NODE_OWN_LAYER | (uint32_t)layer);
}

scened_status scened_set_process_mode(scened_scene *scene, scened_id node,
                                      scened_process_mode mode) {
    if ((unsigned)mode > SCENED_PROCESS_DISABLED)
        return FAIL(&scene->error, SCENED_INVALID_ARGUMENT, "%d is not a process mode", (int)mode);
    return set_flags(scene, node, FIELD_PROCESS_MODE, (uint32_t)mode << NODE_MODE_SHIFT);
}

scened_status scened_set_groups(scened_scene *scene, scened_id node, const char *const *groups,
                                size_t count) {
    slot at;
    TRY(find_to_edit(scene, node, &at));
    if (count == 0)
        return node_replace_part(scene, at, FIELD_GROUPS, NULL);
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
    return node_set_part(scene, at, FIELD_GROUPS, part_from_texts(distinct, kept));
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
        return node_replace_part(scene, at, FIELD_BOUNDS, NULL);
    scened_vec3 min = bounds->min, max = bounds->max;
    if (!vec3_is_finite(min) || !vec3_is_finite(max))
        return FAIL(&scene->error, SCENED_INVALID_ARGUMENT, "the bounds are not finite");
    if (min.x > max.x || min.y > max.y || min.z > max.z)
        return FAIL(&scene->error, SCENED_INVALID_ARGUMENT,
                    "the bounds have a minimum above its maximum");
    return node_set_part(scene, at, FIELD_BOUNDS, part_create(bounds, sizeof *bounds, 1));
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

static scened_status check_client(scened_scene *scene, uint64_t client) {
    if (client > 0 && client < JSON_ID_LIMIT)
        return SCENED_OK;
    return FAIL(&scene->error, SCENED_INVALID_ARGUMENT,
                "%" PRIu64 " is not a client id: those are from 1 to below 10^15", client);
}

scened_status scened_set_owner(scened_scene *scene, scened_id node, uint64_t client) {
    slot at;
    TRY(find_to_edit(scene, node, &at));
    if (!client)
        return node_replace_part(scene, at, FIELD_OWNER, NULL);
    TRY(check_client(scene, client));
    return node_set_part(scene, at, FIELD_OWNER, part_create(&client, sizeof client, 1));
}

scened_status scened_set_owner_moves(scened_scene *scene, scened_id node, bool may_move) {
    return set_boolean(scene, node, FIELD_OWNER_MOVES, may_move);
}

scened_status scened_set_audience(scened_scene *scene, scened_id node, const uint64_t *clients,
                                  size_t count) {
    slot at;
    TRY(find_to_edit(scene, node, &at));
    if (!clients)
        return node_replace_part(scene, at, FIELD_AUDIENCE, NULL);
    if (count > SCENED_MAX_AUDIENCE)
        return FAIL(&scene->error, SCENED_LIMIT, "an audience has at most %d clients, not %zu",
                    SCENED_MAX_AUDIENCE, count);
    for (size_t i = 0; i < count; i++)
        TRY(check_client(scene, clients[i]));
    part *list = part_create(clients, count * sizeof *clients, 0);
    if (!list)
        return FAIL_MEMORY(&scene->error);
    uint64_t *items = (void *)list->data;
    qsort(items, count, sizeof *items, compare_client_ids);
    for (size_t i = 0; i < count; i++)
        if (i == 0 || items[i] != items[list->count - 1])
            items[list->count++] = items[i];
    list->size = list->count * sizeof *items & INT32_MAX;
    return node_replace_part(scene, at, FIELD_AUDIENCE, list);
}

const uint64_t *scened_audience(const scened_scene *scene, scened_id node, size_t *count) {
    const part *list = part_of(&scene->nodes, readable_slot(scene, node), PART_AUDIENCE);
    if (count)
        *count = part_count(list);
    return part_data(list);
}

scened_status scene_revise(scened_scene *scene, slot node) {
    TRY(journal_reserve(scene, 1));
    journal_save(scene, node, FIELD_REVISION);
    uint64_t *revision = &scene->nodes.revisions[node];
    *revision = (*revision > scene->revision_floor ? *revision : scene->revision_floor) + 1;
    mark_changed(&scene->nodes, node, FIELD_BIT(FIELD_REVISION));
    return SCENED_OK;
}

scened_status scened_mark_teleported(scened_scene *scene, scened_id node) {
    slot at;
    TRY(find_to_edit(scene, node, &at));
    TRY(journal_reserve(scene, 1));
    journal_save(scene, at, CHANGE_TELEPORT);
    mark_changed(&scene->nodes, at, FIELD_BIT(CHANGE_TELEPORT));
    return SCENED_OK;
}

scened_status scene_put_camera(scened_scene *scene, scened_id camera) {
    TRY(journal_reserve(scene, 1));
    scene_wake(scene);
    journal_save(scene, NO_SLOT, CHANGE_CAMERA);
    scene->camera = camera;
    return SCENED_OK;
}

scened_status scened_set_camera(scened_scene *scene, scened_id node) {
    slot at;
    if (node)
        TRY(find_to_edit(scene, node, &at));
    return scene_put_camera(scene, node);
}

scened_id scened_camera(const scened_scene *scene) {
    bool in_scene = has_flag(&scene->nodes, slot_of(&scene->nodes, scene->camera), NODE_IN_SCENE);
    return in_scene ? scene->camera : SCENED_NO_NODE;
}

// ---- Getters for the table ---------------------------------------------------------------------

struct field_source {
    scened_scene *scene;
    const node_storage *nodes;
    slot node;
    scened_id id;
    uint64_t seen_by;
};

static void get_node(buffer *out, const field_source *from) {
    json_write_id(out, from->id);
}

static void get_parent(buffer *out, const field_source *from) {
    json_write_id(out, node_parent_id(from->nodes, from->node));
}

static void get_content(buffer *out, const field_source *from) {
    content_write(out, from->nodes, from->node);
}

static void get_path(buffer *out, const field_source *from) {
    const char *path = NULL;
    out->failed |= scened_get_path(from->scene, from->id, &path) != SCENED_OK;
    json_write_string(out, path);
}

static void get_children(buffer *out, const field_source *from) {
    buffer_append_char(out, '[');
    CHILD_EACH (child, from->nodes, from->node) {
        if (!audience_admits(from->nodes, child, from->seen_by))
            continue;
        json_write_separator(out);
        json_write_id(out, node_id(from->nodes, child));
    }
    buffer_append_char(out, ']');
}

static void get_name(buffer *out, const field_source *from) {
    json_write_string(out, node_name(from->nodes, from->node));
}

static void get_type(buffer *out, const field_source *from) {
    json_write_string(out, node_type(from->nodes, from->node));
}

static void get_effective_layer(buffer *out, const field_source *from) {
    json_write_int(out, from->nodes->locals[from->node].flags & NODE_LAYER);
}

static void get_layer(buffer *out, const field_source *from) {
    if (has_flag(from->nodes, from->node, NODE_OWN_LAYER))
        get_effective_layer(out, from);
    else
        buffer_append_text(out, "null");
}

static void get_process_mode(buffer *out, const field_source *from) {
    json_write_string(out, process_mode_names[process_mode_of(from->nodes, from->node)]);
}

static void get_is_processed(buffer *out, const field_source *from) {
    json_write_bool(out, is_processed(from->scene, from->node));
}

static void get_groups(buffer *out, const field_source *from) {
    const part *groups = part_of(from->nodes, from->node, PART_GROUPS);
    buffer_append_char(out, '[');
    for (size_t i = 0; i < part_count(groups); i++) {
        json_write_separator(out);
        json_write_string(out, part_text(groups, i));
    }
    buffer_append_char(out, ']');
}

static void get_props(buffer *out, const field_source *from) {
    const part *props = part_of(from->nodes, from->node, PART_PROPS);
    buffer_append_text(out, props ? part_text(props, 0) : "{}");
}

static void write_by_behavior(buffer *out, const field_source *from, bool wants_faults) {
    const part *list = part_of(from->nodes, from->node, PART_BEHAVIORS);
    buffer_append_char(out, '{');
    for (size_t i = 0; i < part_count(list); i++) {
        const attachment *each = attachment_at(list, i);
        const char *fault = each->running->extras ? each->running->extras->fault : NULL;
        if (wants_faults && !fault)
            continue;
        json_write_member(out, each->given->name);
        if (!wants_faults && each->given->reference && from->seen_by != SCENED_SEES_ALL)
            reference_write_without(out, each);
        else
            buffer_append_text(out, wants_faults ? fault : each->given->json);
    }
    buffer_append_char(out, '}');
}

static void get_behaviors(buffer *out, const field_source *from) {
    write_by_behavior(out, from, false);
}

static void get_errors(buffer *out, const field_source *from) {
    write_by_behavior(out, from, true);
}

static void get_owner(buffer *out, const field_source *from) {
    json_write_id(out, owner_of(from->nodes, from->node));
}

static void get_audience(buffer *out, const field_source *from) {
    const part *list = part_of(from->nodes, from->node, PART_AUDIENCE);
    if (list)
        json_write_ids(out, part_data(list), list->count);
    else
        buffer_append_text(out, "null");
}

static bool is_no_top(const part *link) {
    return !((const prefab_link *)part_data(link))->is_top;
}

static bool has_no_overrides(const part *link) {
    return !((const prefab_link *)part_data(link))->overridden;
}

static void get_source(buffer *out, const field_source *from) {
    const prefab_link *link = link_of(from->nodes, from->node);
    json_write_id(out, link ? link->source : SCENED_NO_NODE);
}

static void get_instance_of(buffer *out, const field_source *from) {
    if (is_inner(from->nodes, from->node))
        buffer_append_text(out, "null");
    else
        get_source(out, from);
}

static void get_overrides(buffer *out, const field_source *from) {
    link_write_overrides(out, part_of(from->nodes, from->node, PART_LINK));
}

static void get_revision(buffer *out, const field_source *from) {
    json_write_int(out, (int64_t)node_revision(from->nodes, from->node));
}

/// Defines a getter of numbers from the C function that fills a struct of doubles.
#define NUMBERS_GETTER(name, function, type)                                                       \
    static size_t name(const field_source *from, double *numbers) {                                \
        type value;                                                                                \
        if (function(from->scene, from->id, &value) != SCENED_OK)                                  \
            return 0;                                                                              \
        memcpy(numbers, &value, sizeof value);                                                     \
        return sizeof value / sizeof(double);                                                      \
    }

NUMBERS_GETTER(get_bounds, scened_get_bounds, scened_box)
NUMBERS_GETTER(get_world_bounds, scened_get_world_bounds, scened_box)
NUMBERS_GETTER(get_position, scened_get_position, scened_vec3)
NUMBERS_GETTER(get_rotation, scened_get_rotation, scened_quat)
NUMBERS_GETTER(get_euler, scened_get_euler, scened_vec3)
NUMBERS_GETTER(get_scale, scened_get_scale, scened_vec3)
NUMBERS_GETTER(get_matrix, scened_get_matrix, scened_mat4)
NUMBERS_GETTER(get_world, scened_get_world_matrix, scened_mat4)

// ---- Setters for the table ---------------------------------------------------------------------

static scened_status set_name(scened_scene *scene, scened_id node, const cJSON *value) {
    return scened_set_name(scene, node, value->valuestring);
}

static scened_status set_type(scened_scene *scene, scened_id node, const cJSON *value) {
    return scened_set_type(scene, node, value->valuestring);
}

static scened_status set_layer(scened_scene *scene, scened_id node, const cJSON *value) {
    return scened_set_layer(scene, node,
                            cJSON_IsNull(value) ? SCENED_INHERIT_LAYER : (int)value->valuedouble);
}

static scened_status set_process_mode(scened_scene *scene, scened_id node, const cJSON *value) {
    int mode = choice_index(process_mode_names, value->valuestring);
    return scened_set_process_mode(scene, node, (scened_process_mode)mode);
}

static scened_status set_groups(scened_scene *scene, scened_id node, const cJSON *value) {
    const char *groups[SCENED_MAX_GROUPS];
    size_t count = 0; // One that is too high is refused before any group is read.
    for (const cJSON *item = value->child; item; item = item->next, count++)
        if (count < SCENED_MAX_GROUPS)
            groups[count] = item->valuestring;
    return scened_set_groups(scene, node, groups, count);
}

static scened_status set_behavior(scened_scene *scene, scened_id node, const cJSON *parameters,
                                  buffer *text) {
    if (cJSON_IsNull(parameters))
        return scened_detach_behavior(scene, node, parameters->string);
    text->size = 0;
    json_write_value(text, parameters);
    if (!buffer_text(text))
        return FAIL_MEMORY(&scene->error);
    // Attaching would refuse this too, but only after parsing all of it once more.
    if (text->size > scene->options.max_props)
        return FAIL(&scene->error, SCENED_LIMIT,
                    "that would store at least %zu bytes, and --max-props is %" PRIu32, text->size,
                    scene->options.max_props);
    return scened_attach_behavior(scene, node, parameters->string, text->data);
}

static scened_status set_behaviors(scened_scene *scene, scened_id node, const cJSON *value) {
    // They are attached one at a time, which would not notice a name that is repeated.
    scened_status status = json_check_value(value, &scene->error);
    buffer text = {0};
    for (const cJSON *each = value->child; each && status == SCENED_OK; each = each->next)
        status = set_behavior(scene, node, each, &text);
    buffer_free(&text);
    return status;
}

static scened_status set_bounds(scened_scene *scene, scened_id node, const cJSON *value) {
    double sides[6] = {0};
    bool is_box = json_to_numbers(value, sides, 6) == 6;
    scened_box box = {{sides[0], sides[1], sides[2]}, {sides[3], sides[4], sides[5]}};
    return scened_set_bounds(scene, node, is_box ? &box : NULL);
}

static scened_status set_owner(scened_scene *scene, scened_id node, const cJSON *value) {
    return scened_set_owner(scene, node, cJSON_IsNull(value) ? 0 : (uint64_t)value->valuedouble);
}

static scened_status set_audience(scened_scene *scene, scened_id node, const cJSON *value) {
    if (cJSON_IsNull(value))
        return scened_set_audience(scene, node, NULL, 0);
    uint64_t *clients = calloc((size_t)cJSON_GetArraySize(value) + 1, sizeof *clients);
    if (!clients)
        return FAIL_MEMORY(&scene->error);
    size_t count = 0;
    for (const cJSON *item = value->child; item; item = item->next)
        clients[count++] = (uint64_t)item->valuedouble;
    scened_status status = scened_set_audience(scene, node, clients, count);
    free(clients);
    return status;
}

// Only the store and scene files write a link as JSON.

static scened_status set_instance_of(scened_scene *scene, scened_id node, const cJSON *value) {
    return link_read_source(scene, slot_of(&scene->nodes, node), value, true);
}

static scened_status set_source(scened_scene *scene, scened_id node, const cJSON *value) {
    return link_read_source(scene, slot_of(&scene->nodes, node), value, false);
}

static scened_status set_overrides(scened_scene *scene, scened_id node, const cJSON *value) {
    return link_read_overrides(scene, slot_of(&scene->nodes, node), value);
}

// ---- The table ---------------------------------------------------------------------------------

// clang-format off
#define FLAGS(mask) .home = IN_FLAGS, .flags = (mask)
#define PART(kind) .home = IN_PART, .part = (kind)
#define SET_BY(setter) .is_settable = true, .set = (setter)

const field_row field_table[FIELD_COUNT] = {
    [FIELD_NODE] = {"node", &type_node_id, "Its id.", .get = get_node},
    [FIELD_PARENT] = {"parent", OR_NULL(&type_node_id), "Null for the root and for a detached node.",
        .noun = "place", .get = get_parent},
    [FIELD_PATH] = {"path", OR_NULL(&type_text), "Null unless names lead to it from the root.",
        .get = get_path},
    [FIELD_CHILDREN] = {"children", &type_node_ids, "In order.", .get = get_children},
    [FIELD_NAME] = {"name", &type_text, "Any text. It need not be unique.",
        PART(PART_NAME), .get = get_name, SET_BY(set_name)},
    [FIELD_TYPE] = {"type", &type_text, "Any text. Renderers know `mesh`, `sprite`, `camera` and `light`.",
        PART(PART_TYPE), .get = get_type, SET_BY(set_type)},
    [FIELD_VISIBLE] = {"visible", &type_bool, "False hides the node and its subtree.",
        .noun = "visibility", FLAGS(NODE_OWN_HIDDEN), .is_true_by_default = true, .is_settable = true},
    [FIELD_IS_VISIBLE] = {"isVisible", &type_bool, "Whether it and all its ancestors are visible.",
        FLAGS(NODE_HIDDEN), .is_true_by_default = true},
    [FIELD_LAYER] = {"layer", OR_NULL(&type_layer), "The draw layer. Null takes the parent's.",
        FLAGS(NODE_OWN_LAYER), .get = get_layer, SET_BY(set_layer)},
    [FIELD_EFFECTIVE_LAYER] = {"effectiveLayer", &type_layer, "The layer that it is drawn in.",
        FLAGS(NODE_LAYER), .get = get_effective_layer},
    [FIELD_PROCESS_MODE] = {"processMode", TYPE(KIND_CHOICE, "ProcessMode", .choices = process_mode_names),
        "When the node's behaviors run.",
        .noun = "process mode", FLAGS(NODE_MODE), .get = get_process_mode, SET_BY(set_process_mode)},
    [FIELD_IS_PROCESSED] = {"isProcessed", &type_bool, "Whether they run, given its process mode and the pause.",
        .get = get_is_processed},
    [FIELD_GROUPS] = {"groups", &type_texts, "The groups that it is in. A write replaces them all.",
        PART(PART_GROUPS), .get = get_groups, SET_BY(set_groups)},
    [FIELD_PROPS] = {"props", &type_object, "Your own data, merged by top-level key. Null deletes a key.",
        .noun = "prop", PART(PART_PROPS), .get = get_props, SET_BY(props_merge)},
    [FIELD_CONTENT] = {"content", OR_NULL(&type_text), "The hash of the kept file that its prop `asset`, `image` or `gltfNode` refers to. Writing null takes the file as it is now.",
        PART(PART_CONTENT), .get = get_content, SET_BY(content_set)},
    [FIELD_BEHAVIORS] = {"behaviors", &type_behaviors, "Parameters by behavior name, merged by name. Null takes one away.",
        .noun = "behavior", PART(PART_BEHAVIORS), .also_changes = FIELD_BIT(FIELD_ERRORS),
        .get = get_behaviors, SET_BY(set_behaviors)},
    [FIELD_BOUNDS] = {"bounds", OR_NULL(&type_box), "The box that the node fills, in its own space.",
        PART(PART_BOUNDS), .also_changes = FIELD_BIT(FIELD_WORLD_BOUNDS),
        .get_numbers = get_bounds, SET_BY(set_bounds)},
    [FIELD_WORLD_BOUNDS] = {"worldBounds", OR_NULL(&type_box), "The box around those bounds, along the world's axes.",
        PART(PART_BOUNDS), .get_numbers = get_world_bounds},
    [FIELD_POSITION] = {"position", &type_vec3, "In its parent's space.", .get_numbers = get_position},
    [FIELD_ROTATION] = {"rotation", &type_quat, "In its parent's space.", .get_numbers = get_rotation},
    [FIELD_EULER] = {"euler", &type_vec3, "The same as angles in radians, in XYZ order.", .get_numbers = get_euler},
    [FIELD_SCALE] = {"scale", &type_vec3, "Along its own axes.", .get_numbers = get_scale},
    [FIELD_MATRIX] = {"matrix", &type_matrix, "Its whole local transform, column by column.",
        .part = PART_MATRIX, .get_numbers = get_matrix},
    [FIELD_WORLD] = {"world", &type_matrix, "Its world transform, column by column.", .get_numbers = get_world},
    [FIELD_OWNER] = {"owner", OR_NULL(&type_client), "The player that may send it `input`.",
        PART(PART_OWNER), .get = get_owner, SET_BY(set_owner)},
    [FIELD_OWNER_MOVES] = {"ownerMoves", &type_bool, "Whether its owner may also move and turn it.",
        FLAGS(NODE_OWNER_MOVES), .is_settable = true},
    [FIELD_AUDIENCE] = {"audience", OR_NULL(&type_clients), "The only viewers and players that can see its subtree. Null is all.",
        PART(PART_AUDIENCE), .get = get_audience, SET_BY(set_audience)},
    [FIELD_INSTANCE_OF] = {"instanceOf", OR_NULL(&type_node_id), "The source, if this is the top of an instance. Only editors and admins get it.",
        PART(PART_LINK), .is_unset = is_no_top, .get = get_instance_of, .set = set_instance_of},
    [FIELD_SOURCE] = {"source", OR_NULL(&type_node_id), "The node that it follows, if it is any part of an instance. Only editors and admins get it.",
        .noun = "link", PART(PART_LINK), .also_changes = LINK_FIELDS, .get = get_source, .set = set_source},
    [FIELD_OVERRIDES] = {"overrides", &type_texts, "Where it does not follow that node, such as `visible` or `props.color`. Only editors and admins get it.",
        PART(PART_LINK), .is_unset = has_no_overrides, .get = get_overrides, .set = set_overrides},
    [FIELD_REVISION] = {"revision", &type_count, "Rises with each command that edits it.", .get = get_revision},
    [FIELD_ERRORS] = {"errors", &type_behavior_errors, "What has gone wrong, by behavior name. Only editors and admins get it.",
        PART(PART_BEHAVIORS), .get = get_errors},
};
// clang-format on

node_field field_named(const char *name) {
    node_field field = 0;
    while (field < FIELD_COUNT &&
           (field_table[field].name[0] != name[0] || strcmp(field_table[field].name, name) != 0))
        field++;
    return field;
}

field_set settable_fields(void) {
    field_set fields = 0;
    for (node_field field = 0; field < FIELD_COUNT; field++)
        fields |= field_table[field].is_settable ? FIELD_BIT(field) : 0;
    return fields;
}

field_set stored_fields(void) {
    return settable_fields() | LINK_FIELDS;
}

// ---- Any fields, by the table ------------------------------------------------------------------

enum {
    MOST_NUMBERS = 16,
};

static bool is_default(const node_storage *nodes, slot node, const field_row *row) {
    if (row->home == IN_FLAGS)
        return !has_flag(nodes, node, row->flags);
    if (row->home == NO_DEFAULT)
        return false;
    const part *held = part_of(nodes, node, row->part);
    return !held || (row->is_unset && row->is_unset(held));
}

field_set node_fields_not_default(const node_storage *nodes, slot node, field_set fields) {
    field_set others = fields;
    FIELDS_EACH (field, fields)
        others &= is_default(nodes, node, &field_table[field]) ? ~FIELD_BIT(field) : fields;
    return others;
}

static scened_status set_field(scened_scene *scene, scened_id node, node_field field,
                               const cJSON *value) {
    const field_row *row = &field_table[field];
    assert((row->is_settable || row->set) && value);
    if (row->set ? row->set(scene, node, value)
                 : set_boolean(scene, node, field, cJSON_IsTrue(value)))
        return error_add_context(&scene->error, "\"%s\"", row->name);
    return SCENED_OK;
}

scened_status node_fields_set(scened_scene *scene, scened_id node, field_set given,
                              const cJSON *const values[FIELD_COUNT]) {
    // Behaviors come last, because they may look at the rest.
    const field_set last = FIELD_BIT(FIELD_BEHAVIORS);
    FIELDS_EACH (field, given & ~last)
        TRY(set_field(scene, node, field, values[field]));
    return given & last ? set_field(scene, node, FIELD_BEHAVIORS, values[FIELD_BEHAVIORS])
                        : SCENED_OK;
}

/// Whether the scene holds this number as a float. Printed as a double, its 0.1 would not read 0.1.
static bool is_single(node_field field, size_t index, double value) {
    if (!fits_float(value))
        return false;
    if (field == FIELD_ROTATION)
        return (double)(float)value == value;
    return field == FIELD_SCALE || ((field == FIELD_MATRIX || field == FIELD_WORLD) && index < 12);
}

static void write_numbers(buffer *out, node_field field, const double *numbers, size_t count) {
    if (count == 0) {
        buffer_append_text(out, "null");
        return;
    }
    buffer_append_char(out, '[');
    for (size_t i = 0; i < count; i++) {
        json_write_separator(out);
        if (is_single(field, i, numbers[i]))
            json_write_float(out, (float)numbers[i]);
        else
            json_write_double(out, numbers[i]);
    }
    buffer_append_char(out, ']');
}

static size_t read_numbers(const field_row *row, const field_source *from, double *numbers) {
    return is_default(from->nodes, from->node, row) ? 0 : row->get_numbers(from, numbers);
}

static void write_value(buffer *out, const field_row *row, const field_source *from) {
    if (row->get)
        row->get(out, from);
    else
        json_write_bool(out, is_default(from->nodes, from->node, row) == row->is_true_by_default);
}

static field_source source_for(scened_scene *scene, scened_id node, uint64_t seen_by) {
    assert(readable_slot(scene, node));
    return (field_source){scene, &scene->nodes, slot_of(&scene->nodes, node), node, seen_by};
}

void node_fields_write(buffer *out, scened_scene *scene, scened_id node, field_set fields,
                       uint64_t seen_by) {
    assert(!(fields & ~ALL_FIELDS));
    field_source from = source_for(scene, node, seen_by);
    FIELDS_EACH (field, fields) {
        const field_row *row = &field_table[field];
        double numbers[MOST_NUMBERS];
        json_write_key(out, row->name);
        if (row->get_numbers)
            write_numbers(out, field, numbers, read_numbers(row, &from, numbers));
        else
            write_value(out, row, &from);
    }
}

static void write_vector(buffer *out, node_field field, scened_vec3 v) {
    write_numbers(out, field, (double[]){v.x, v.y, v.z}, 3);
}

static void write_past_bounds(buffer *out, const part *bounds, const scened_mat4 *world) {
    affine place = affine_from_mat4(world);
    scened_box box = bounds ? affine_apply_box(&place, part_data(bounds)) : BOX_EMPTY;
    double ends[] = {box.min.x, box.min.y, box.min.z, box.max.x, box.max.y, box.max.z};
    write_numbers(out, FIELD_WORLD_BOUNDS, ends, bounds ? COUNT_OF(ends) : 0);
}

void node_fields_write_past(buffer *out, scened_scene *scene, scened_id node, field_set fields,
                            uint64_t seen_by, const scened_past *then) {
    node_fields_write(out, scene, node, fields & ~PAST_FIELDS, seen_by);
    const part *bounds = part_of(&scene->nodes, slot_of(&scene->nodes, node), PART_BOUNDS);
    scened_quat q = then->rotation;
    FIELDS_EACH (field, fields & PAST_FIELDS) {
        json_write_key(out, field_table[field].name);
        if (field == FIELD_PARENT)
            json_write_id(out, then->parent);
        else if (field == FIELD_POSITION || field == FIELD_SCALE)
            write_vector(out, field, field == FIELD_SCALE ? then->scale : then->position);
        else if (field == FIELD_ROTATION)
            write_numbers(out, field, (double[]){q.x, q.y, q.z, q.w}, 4);
        else if (field == FIELD_EULER)
            write_vector(out, field, quat_to_euler(q));
        else if (field == FIELD_WORLD_BOUNDS)
            write_past_bounds(out, bounds, &then->world);
        else
            write_numbers(out, field, field == FIELD_WORLD ? then->world.m : then->matrix.m, 16);
    }
}

size_t node_fields_key_size(field_set fields) {
    size_t size = 0;
    FIELDS_EACH (field, fields)
        size += strlen(field_table[field].name) + strlen(",\"\":");
    return size;
}

// A record holds, for each field, a count and that many doubles, or else its text and a NUL.

size_t node_fields_capture(buffer *records, scened_scene *scene, scened_id node, field_set fields,
                           uint64_t seen_by) {
    field_source from = source_for(scene, node, seen_by);
    size_t least_size = 0;
    FIELDS_EACH (field, fields) {
        const field_row *row = &field_table[field];
        if (row->get_numbers) {
            double numbers[MOST_NUMBERS];
            size_t count = read_numbers(row, &from, numbers);
            buffer_append_char(records, (char)count);
            buffer_append(records, numbers, count * sizeof(double));
            least_size += count * strlen("0,");
        } else {
            size_t start = records->size;
            write_value(records, row, &from);
            least_size += records->size - start;
            buffer_append_char(records, '\0');
        }
    }
    return least_size;
}

const char *node_fields_print(buffer *out, const char *record, field_set fields) {
    FIELDS_EACH (field, fields) {
        json_write_key(out, field_table[field].name);
        if (field_table[field].get_numbers) {
            double numbers[MOST_NUMBERS];
            size_t count = (uint8_t)*record++;
            memcpy(numbers, record, count * sizeof(double));
            write_numbers(out, field, numbers, count);
            record += count * sizeof(double);
        } else {
            buffer_append_text(out, record);
            record += strlen(record) + 1;
        }
    }
    return record;
}
