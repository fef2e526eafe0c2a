// Keeps the meaning of what was set in the scene, when a reimport changes what it was set against.
//
// A transform is relative to a parent, a node is hidden by its ancestors, and a clip or a mesh is
// an index into a file. A *dependant* is a node that stands for one in both editions: the one that
// is bound to it, or any follower of that. Each is noted before the merge, and put right after it.
//
// What is written to a follower is an override, and what is written to its source reaches it by
// itself. So they are taken by *generation*, the number of links to the bound node, and each
// generation is spread before the next is looked at.
#include "collision/space.h"
#include "server/assets/animation.h"
#include "server/editing/merger.h"

/// Where a node was in the world, and where the top of its instance was.
typedef struct kept_place {
    affine own, top;
} kept_place;

/// An ancestor that had an audience. The journal holds that part, should it be replaced.
typedef struct hider {
    slot node;
    const part *audience;
} hider;

typedef struct dependant {
    scened_id node, parent;
    uint32_t index; ///< In the last edition.
    uint32_t generation;
    size_t clip;       ///< The one that it has chosen to play, or SIZE_MAX.
    kept_place *place; ///< NULL unless it is to keep that under a new parent.
    size_t first_hider, hider_count;
    bool keeps_mesh; ///< It is a follower that has chosen its own.
} dependant;

static const image_node *in_last(const merger *self, const dependant *own) {
    return &self->last->image.nodes.items[own->index];
}

static const image_node *in_next(const merger *self, const dependant *own) {
    return &self->next->image.nodes.items[self->last->nodes[own->index].counterpart];
}

static const part *link_here(const merger *self, const dependant *own) {
    return part_of(self->nodes, slot_here(self, own->node), PART_LINK);
}

// ---- Places ------------------------------------------------------------------------------------

static affine world_of_top(merger *self, slot node) {
    slot top = link_top(self->nodes, node);
    return top ? node_world(self->nodes, top) : (affine){.axes = basis_from_quat(QUAT_IDENTITY)};
}

/// False if it is flat.
static bool invert(const affine *transform, affine *inverse) {
    *inverse = (affine){0};
    if (!basis_invert(&transform->axes, &inverse->axes))
        return false;
    inverse->origin = affine_apply(inverse, vec3_scale(transform->origin, -1));
    return true;
}

/// A body that rests or hangs where the file put it still creeps a little, which is nobody's edit.
static scened_status note_creep(merger *self, const dependant *own) {
    const double most_distance = 1e-3, most_angle = 1e-3;
    const scened_scene *scene = self->scene;
    if (!scene->simulation.self ||
        !scene->simulation.get_motion(scene->simulation.self, own->node, &(node_motion){0}))
        return SCENED_OK;
    const local_transform *here = node_local(self->nodes, slot_here(self, own->node)),
                          *last = &in_last(self, own)->local;
    const float *a = here->rotation, *b = last->rotation;
    scened_quat turn = quat_multiply(quat_inverse((scened_quat){a[0], a[1], a[2], a[3]}),
                                     (scened_quat){b[0], b[1], b[2], b[3]});
    scened_vec3 shift =
        vec3_sub(vec3_from_doubles(here->position), vec3_from_doubles(last->position));
    if (vec3_length(shift) > most_distance ||
        2 * vec3_length((scened_vec3){turn.x, turn.y, turn.z}) > most_angle ||
        !(differing_fields(in_last(self, own), in_next(self, own)) & TRANSFORM_FIELDS))
        return SCENED_OK;
    uint32_t paths =
        id_map_get(&self->animated, own->node) | 1U << TRACK_TRANSLATION | 1U << TRACK_ROTATION;
    return id_map_set(&self->animated, own->node, paths) ? SCENED_OK
                                                         : FAIL_MEMORY(&self->scene->error);
}

/// The transform that a node has from here, in a space that the file is about to change, would
/// throw it somewhere else.
static scened_status note_place(merger *self, dependant *own) {
    binding *bound = &self->bindings[own->index];
    slot node = slot_here(self, own->node);
    const image_node here = view_here(self, own->node);
    field_set edited = own->generation > 0 ? link_of(self->nodes, node)->overridden
                                           : differing_fields(in_last(self, own), &here) &
                                                 differing_fields(&here, in_next(self, own));
    field_set by_file = differing_fields(in_last(self, own), in_next(self, own));
    // New axes may make up for the parent's, along which a position is measured.
    by_file |= by_file & AXES_FIELDS ? FIELD_BIT(FIELD_POSITION) : 0;
    if (bound->is_moved_here ||
        !(edited & by_file & TRANSFORM_FIELDS & ~animated_fields(self, own->node)))
        return SCENED_OK;
    if (!(own->place = malloc(sizeof *own->place)))
        return FAIL_MEMORY(&self->scene->error);
    *own->place = (kept_place){node_world(self->nodes, node), world_of_top(self, node)};
    bound->keeps_place |= own->generation == 0;
    return SCENED_OK;
}

static scened_status keep_place(merger *self, const dependant *own) {
    slot node = slot_here(self, own->node);
    affine wanted = own->place->own, top = world_of_top(self, node), inverse;
    // The file may have moved the whole instance too.
    if (!affine_equal(&top, &own->place->top) && invert(&own->place->top, &inverse)) {
        affine within = affine_multiply(&inverse, &wanted);
        wanted = affine_multiply(&top, &within);
    }
    affine present = node_world(self->nodes, node);
    affine above = node_world(self->nodes, node_parent(self->nodes, node));
    if (affine_equal(&present, &wanted) || !invert(&above, &inverse))
        return SCENED_OK;
    field_set by_file = differing_fields(in_last(self, own), in_next(self, own));
    FIELDS_EACH (field, own->generation > 0 ? by_file & TRANSFORM_FIELDS : 0)
        merger_note_conflict(self, field, NULL);

    // Axes that need no write go on following their source.
    present.origin = wanted.origin;
    if (affine_equal(&present, &wanted)) {
        TRY(edit_will_write(self->job->author, own->node, FIELD_BIT(FIELD_POSITION)));
        return scened_set_world_position(self->scene, own->node, wanted.origin);
    }
    scened_mat4 matrix = affine_to_mat4(&wanted);
    TRY(edit_will_write(self->job->author, own->node, TRANSFORM_FIELDS));
    return scened_set_world_matrix(self->scene, own->node, &matrix);
}

// ---- Audiences ---------------------------------------------------------------------------------

static scened_status note_hiders(merger *self, dependant *own) {
    own->first_hider = self->hiders.count;
    for (slot above = slot_here(self, own->parent); above && self->scene->audience_count > 0;
         above = node_parent(self->nodes, above)) {
        hider found = {above, part_of(self->nodes, above, PART_AUDIENCE)};
        if (found.audience && !ARRAY_PUSH(self->hiders, found))
            return FAIL_MEMORY(&self->scene->error);
    }
    own->hider_count = self->hiders.count - own->first_hider;
    return SCENED_OK;
}

/// Counts the clients that are in both audiences, and lists them unless `shared` is NULL.
static size_t intersect(const part *first, const part *second, uint64_t *shared) {
    const uint64_t *a = part_data(first), *b = part_data(second);
    size_t count = 0;
    for (size_t i = 0, k = 0; i < first->count; i++) {
        while (k < second->count && b[k] < a[i])
            k++;
        if (k == second->count || b[k] != a[i])
            continue;
        if (shared)
            shared[count] = a[i];
        count++;
    }
    return count;
}

static bool was_hider(const merger *self, const dependant *own, slot node) {
    for (size_t i = 0; i < own->hider_count; i++)
        if (self->hiders.items[own->first_hider + i].node == node)
            return true;
    return false;
}

/// Whether a node is still under `old`, or has an audience or a new ancestor that is as strict. One
/// that it had all along does not count, since that may be lifted, and does not reach instances.
static bool is_still_hidden(const merger *self, const dependant *own, const hider *old) {
    for (slot node = slot_here(self, own->node); node; node = node_parent(self->nodes, node)) {
        const part *audience = part_of(self->nodes, node, PART_AUDIENCE);
        if (node == old->node || (audience && !was_hider(self, own, node) &&
                                  intersect(audience, old->audience, NULL) == audience->count))
            return true;
    }
    return false;
}

static scened_status narrow_audience(merger *self, scened_id node, const part *allowed) {
    const part *present = part_of(self->nodes, slot_here(self, node), PART_AUDIENCE);
    TRY(edit_will_write(self->job->author, node, FIELD_BIT(FIELD_AUDIENCE)));
    uint64_t *clients = calloc((size_t)allowed->count + 1, sizeof *clients);
    if (!clients)
        return FAIL_MEMORY(&self->scene->error);
    size_t count = intersect(allowed, present ? present : allowed, clients);
    scened_status status = scened_set_audience(self->scene, node, clients, count);
    free(clients);
    return status;
}

/// A file knows nothing of audiences, so no move in it may show a node to more clients.
static scened_status keep_hidden(merger *self, const dependant *own) {
    bool is_narrowed = false;
    for (size_t i = 0; i < own->hider_count; i++) {
        const hider *old = &self->hiders.items[own->first_hider + i];
        if (is_still_hidden(self, own, old))
            continue;
        TRY(narrow_audience(self, own->node, old->audience));
        is_narrowed = true;
    }
    if (is_narrowed)
        merger_note_conflict(self, FIELD_AUDIENCE, NULL);
    return SCENED_OK;
}

// ---- Meshes ------------------------------------------------------------------------------------

static bool overrides_mesh(const merger *self, const dependant *own) {
    const part *link = link_here(self, own);
    const part *props = part_of(self->nodes, slot_here(self, own->node), PART_PROPS);
    if (!link || own->index == 0 || !props_find(props, "asset"))
        return false;
    for (const char *const *key = mesh_props; *key; key++)
        if (link_overrides(link, FIELD_PROPS, *key))
            return true;
    return link_overrides(link, FIELD_CONTENT, "");
}

/// These props mean something only together, so a follower that overrides one comes to override
/// all, before its source's new ones reach it.
static scened_status keep_mesh(merger *self, const dependant *own) {
    const part *props = part_of(self->nodes, slot_here(self, own->node), PART_PROPS);
    field_set by_file = differing_fields(in_last(self, own), in_next(self, own));
    TRY(edit_will_write(self->job->author, own->node,
                        by_file & (FIELD_BIT(FIELD_BOUNDS) | FIELD_BIT(FIELD_TYPE))));
    buffer *patch = begin_patch(self);
    for (const char *const *key = mesh_props; *key; key++) {
        if (strcmp(*key, GLTF_ALIASES) == 0)
            continue;
        const char *value = props_find(props, *key);
        json_write_member(patch, *key);
        buffer_append_text(patch, value ? value : "null");
    }
    TRY(merger_patch_aliases(self, own->index, props, true));
    return merger_write_patch(self, own->node, FIELD_PROPS);
}

// ---- Clips -------------------------------------------------------------------------------------

/// What a follower's own clip has posed goes back, since the next edition's may leave it alone.
static scened_status rest_joints(merger *self, slot player) {
    SUBTREE_EACH (node, self->nodes, player)
        TRY(prefab_follow_pose(self->job->author, self->scene, node,
                               animated_fields(self, node_id(self->nodes, node))));
    return SCENED_OK;
}

/// Has a player go on with the clip of the same name, wherever that now is in the file. The write
/// also makes it pose its nodes at once, here and after an undo.
static scened_status keep_clip(merger *self, const dependant *own) {
    scened_id node = own->node;
    const clip_set *clips = clips_of(self->next->clips);
    bool is_blend = own->clip == ANIMATION_BLEND; // It goes by names already.
    const char *name = is_blend ? "" : clips_of(self->last->clips)->clips.items[own->clip].name;
    size_t chosen, namesake = 0;
    TRY(animation_find_clip(self->scene, node, self->next->clips, &chosen, NULL));
    bool is_same =
        chosen != SIZE_MAX && (is_blend || strcmp(clips->clips.items[chosen].name, name) == 0);
    while (!is_same && namesake < clips->clips.count &&
           strcmp(clips->clips.items[namesake].name, name) != 0)
        namesake++;
    if (!is_same && (!*name || namesake == clips->clips.count)) {
        merger_note_conflict(self, FIELD_BEHAVIORS, "animation");
        return SCENED_OK;
    }
    cJSON *given;
    TRY(json_parse_value(scened_behavior_parameters(self->scene, node, "animation"), &given,
                         &self->scene->error));
    buffer *patch = begin_patch(self);
    put_object(patch, "animation");
    for (const cJSON *each = given->child; each; each = each->next)
        if (is_same || strcmp(each->string, "clip") != 0)
            put_value(patch, each->string, each);
    cJSON_Delete(given);
    if (!is_same)
        put_text(patch, "clip", name);
    buffer_append_char(patch, '}');
    TRY(merger_write_patch(self, node, FIELD_BEHAVIORS));
    return own->generation > 0 ? rest_joints(self, slot_here(self, node)) : SCENED_OK;
}

// ---- All of them -------------------------------------------------------------------------------

static scened_status add_dependant(merger *self, slot node, uint32_t index, uint32_t generation) {
    dependant added = {.node = node_id(self->nodes, node),
                       .parent = node_parent_id(self->nodes, node),
                       .index = index,
                       .generation = generation,
                       .clip = SIZE_MAX};
    if (generation == 0 || link_overrides(link_here(self, &added), FIELD_BEHAVIORS, "animation"))
        TRY(animation_find_clip(self->scene, added.node, self->last->clips, &added.clip,
                                &self->animated));
    return ARRAY_PUSH(self->dependants, added) ? SCENED_OK : FAIL_MEMORY(&self->scene->error);
}

/// Within a generation they come in the order of the next edition, so with their new parents first.
static scened_status list_dependants(merger *self, slot_array *followers) {
    for (uint32_t i = 0; i < self->next->count; i++)
        if (self->placed[i])
            TRY(add_dependant(self, slot_here(self, self->placed[i]),
                              self->next->nodes[i].counterpart, 0));
    for (size_t i = 0; i < self->dependants.count; i++) {
        dependant followed = self->dependants.items[i];
        followers->count = 0;
        TRY(links_find_followers(self->scene, slot_here(self, followed.node), followers));
        for (size_t k = 0; k < followers->count; k++)
            TRY(add_dependant(self, followers->items[k], followed.index, followed.generation + 1));
    }
    return SCENED_OK;
}

scened_status dependants_note(merger *self) {
    slot_array followers = {0};
    scened_status status = list_dependants(self, &followers);
    free(followers.items);
    TRY(status);
    // A player that the file has dropped is no dependant, but what it has posed is no edit either.
    for (uint32_t i = 0; i < self->last->count; i++)
        if (is_dropped(self, i))
            TRY(animation_find_clip(self->scene, self->bindings[i].node, self->last->clips,
                                    &(size_t){0}, &self->animated));
    for (size_t i = 0; i < self->dependants.count; i++) {
        dependant *own = &self->dependants.items[i];
        own->keeps_mesh = overrides_mesh(self, own);
        self->bindings[own->index].has_mesh_keeper |= own->keeps_mesh;
        if (own->generation == 0)
            TRY(note_creep(self, own));
        if (is_moved_in_file(self, own->index)) {
            TRY(note_place(self, own));
            TRY(note_hiders(self, own));
        }
    }
    return SCENED_OK;
}

static scened_status carry(merger *self, const dependant *own) {
    // A follower goes when the file moves its source out of what its instance is of.
    if (!scened_exists(self->scene, own->node))
        return SCENED_OK;
    if (scened_parent(self->scene, own->node) != own->parent) {
        if (own->place)
            TRY(keep_place(self, own));
        TRY(keep_hidden(self, own));
    }
    if (own->keeps_mesh && has_new_mesh(self, own->index))
        merger_note_conflict(self, FIELD_PROPS, "mesh");
    if (own->clip != SIZE_MAX)
        TRY(keep_clip(self, own));
    return merger_report_edited(self, own->node);
}

scened_status dependants_carry(merger *self) {
    const dependant *all = self->dependants.items;
    for (size_t i = 0; i < self->dependants.count; i++)
        if (all[i].keeps_mesh && scened_exists(self->scene, all[i].node))
            TRY(keep_mesh(self, &all[i]));
    for (size_t i = 0; i < self->dependants.count; i++) {
        if (i > 0 && all[i].generation > all[i - 1].generation)
            TRY(prefabs_spread(self->job->author));
        TRY(carry(self, &all[i]));
    }
    return prefabs_spread(self->job->author);
}

void dependants_free(merger *self) {
    for (size_t i = 0; i < self->dependants.count; i++)
        free(self->dependants.items[i].place);
    free(self->dependants.items);
    free(self->hiders.items);
}
