// A merge of three trees: the *last* edition of a file, the *next*, and the nodes as they are here.
//
// Nothing records what was edited here. It is whatever differs from the last edition, field by
// field and prop by prop. Where only the file has changed a value the node takes it, and where both
// have the node keeps its own, which is a *conflict*. The two editions were read and matched on a
// worker. This part looks at the nodes and writes them in one turn, so no other edit can come in
// between:
//
// 1. Each node of the last edition is *bound* to the node here that was made from it, if any.
// 2. Those that the file has dropped are removed, unless work was done on them.
// 3. The file's new nodes are added, and those that it has moved go to their places.
// 4. Each node that is in both takes the file's changes, and the next edition's content.
// 5. What depends on the last edition is carried over, here and in instances. See dependants.c.
//
// Any other node of the file keeps the last edition's content, and so its mesh and its clips. That
// goes for copies too. From then on it counts as a node that was added here.
#include "server/editing/merger.h"

#include <inttypes.h>

const char *const conflict_reasons[] = {"edited", "removedInFile", "removedHere", "ambiguous",
                                        NULL};

/// NULL unless the node here is bound to one that the file has dropped.
static binding *dropped_binding(const merger *self, slot node) {
    uint32_t place = id_map_get(&self->bound, node_id(self->nodes, node));
    return place && is_dropped(self, place - 1) ? &self->bindings[place - 1] : NULL;
}

// ---- Comparing nodes ---------------------------------------------------------------------------

/// Whether a node here was given another mesh or picture, which its content is then for.
static bool shows_own_choice(const merger *self, const image_node *here, const image_node *last) {
    static const char *const keys[] = {"asset", "mesh", "skin"};
    const part *own = here->parts[PART_PROPS], *given = last->parts[PART_PROPS];
    if (here->parts[PART_CONTENT] && content_blob(here->parts[PART_CONTENT]) != self->last_content)
        return true;
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (is_origin_prop(given, keys[i]) &&
            !is_same_text(props_find(own, keys[i]), props_find(given, keys[i])))
            return true;
    return false;
}

// ---- The report --------------------------------------------------------------------------------

static void push_name(merger *self, const char *name) {
    self->path.failed |= !ARRAY_PUSH(self->names, name);
}

// Each of these paths lasts until the next, and is NULL if memory ran out.

/// It goes on with the names that have been pushed. Where names do not lead to the node, it starts
/// from the nearest id that will do.
static const char *path_here(merger *self, scened_id id) {
    slot node = slot_here(self, id);
    for (; node_parent(self->nodes, node); node = node_parent(self->nodes, node)) {
        const char *name = node_name(self->nodes, node);
        if (!*name || strchr(name, '/'))
            break;
        push_name(self, name);
    }
    buffer *out = &self->path;
    out->size = 0;
    if (node != ROOT_SLOT) {
        buffer_append_char(out, '#');
        json_write_id(out, node_id(self->nodes, node));
    }
    while (self->names.count > 0) {
        buffer_append_char(out, '/');
        buffer_append_text(out, self->names.items[--self->names.count]);
    }
    buffer_append_text(out, out->size ? "" : "/");
    return buffer_text(out);
}

/// Where a node of the next edition would be.
static const char *path_in_file(merger *self, uint32_t index) {
    for (; !self->placed[index]; index = self->next->nodes[index].parent)
        push_name(self, edition_name(self->next, index));
    return path_here(self, self->placed[index]);
}

static scened_status check_report(merger *self) {
    size_t size = self->old_paths.size;
    bool has_failed = self->old_paths.failed || self->path.failed || self->conflicts.failed;
    for (report_list list = 0; list < REPORT_LISTS; list++) {
        size += list == REPORT_REMOVED ? 0 : self->job->report[list].size;
        has_failed |= self->job->report[list].failed;
    }
    if (has_failed)
        return FAIL_MEMORY(&self->scene->error);
    if (size > self->job->max_report)
        return FAIL(&self->scene->error, SCENED_LIMIT,
                    "the lists of paths would be longer than --max-reply (%zu bytes)",
                    self->job->max_report);
    return SCENED_OK;
}

static scened_status report(merger *self, report_list list, const char *path) {
    json_write_separator(&self->job->report[list]);
    json_write_string(&self->job->report[list], path);
    return check_report(self);
}

void merger_note_conflict(merger *self, node_field field, const char *key) {
    buffer name = {0};
    buffer_append_text(&name, field_table[field].name);
    buffer_append_text(&name, key ? "." : "");
    buffer_append_text(&name, key ? key : "");
    json_write_separator(&self->conflicts);
    json_write_string(&self->conflicts, buffer_text(&name));
    self->conflicts.failed |= name.failed;
    buffer_free(&name);
}

static scened_status report_conflict(merger *self, conflict_reason reason, const char *path,
                                     scened_id node) {
    buffer *out = &self->job->report[REPORT_CONFLICTS];
    json_write_separator(out);
    buffer_append_char(out, '{');
    put_text(out, "path", path);
    if (node) {
        json_write_key(out, "node");
        json_write_id(out, node);
    }
    put_text(out, "reason", conflict_reasons[reason]);
    size_t start = put_list(out, "fields");
    buffer_append(out, self->conflicts.data, self->conflicts.size);
    put_end(out, start, ']');
    buffer_append_char(out, '}');
    self->conflicts.size = 0;
    return check_report(self);
}

scened_status merger_report_edited(merger *self, scened_id node) {
    if (self->conflicts.size == 0)
        return check_report(self);
    return report_conflict(self, BOTH_EDITED, path_here(self, node), node);
}

// ---- Binding -----------------------------------------------------------------------------------

/// Whether a node that shows another file still has the name and the number that it was loaded
/// with.
static bool has_swapped_file(const merger *self, slot node, uint32_t index) {
    const blob *own = content_blob(part_of(self->nodes, node, PART_CONTENT));
    return index && own && strcmp(own->name, self->last_content->name) != 0 &&
           own != self->next_content &&
           strcmp(node_name(self->nodes, node), edition_name(self->last, index)) == 0;
}

/// False if memory ran out.
static bool note_node(merger *self, slot node, bool is_outside) {
    scened_id id = node_id(self->nodes, node);
    const blob *content = content_blob(part_of(self->nodes, node, PART_CONTENT));
    if (is_outside && content != self->last_content)
        return true;
    uint32_t own_number = origin_index(self->scene, id, "gltfNode");
    uint32_t number = origin_number(self->scene, id, self->last_content);
    uint32_t index = id_map_get(&self->last->by_number, number == GLTF_NONE ? own_number : number);
    if (own_number != GLTF_NONE && (!content || content == self->last_content) &&
        !ARRAY_PUSH(self->old_nodes, id))
        return false;
    self->strangers += !is_outside && number != GLTF_NONE && !index;
    if (index && (number != GLTF_NONE || has_swapped_file(self, node, index))) {
        if (!ARRAY_PUSH(self->claims, (claim){id, self->bindings[index].first_claim, is_outside}))
            return false;
        self->bindings[index].first_claim = (uint32_t)self->claims.count;
        return true;
    }
    // It stayed in an earlier conflict, and the file has gone back to what it then was.
    index = content == self->next_content ? id_map_get(&self->next->by_number, own_number) : 0;
    return !index || id_map_get(&self->returned, index) ||
           (ARRAY_PUSH(self->claims, (claim){.node = id}) &&
            id_map_set(&self->returned, index, (uint32_t)self->claims.count));
}

/// Passes over instances, which follow their sources, and over other loads. False if memory ran
/// out.
static bool note_nodes(merger *self, slot start, bool is_outside) {
    slot top = slot_here(self, self->job->top);
    for (slot node = start; node;) {
        scened_id id = node_id(self->nodes, node);
        bool is_holder =
            part_of(self->nodes, node, PART_CONTENT) && origin_holds_file(self->scene, id);
        bool is_same_file = is_holder && node_content(self->nodes, node) == self->last_content;
        bool is_instance = link_of(self->nodes, node);
        self->has_other_load |= is_same_file && !is_instance && node != top;
        bool is_apart = node == top ? is_outside : is_outside ? is_same_file : is_holder;
        if (!is_apart && !is_holder && !is_instance && !note_node(self, node, is_outside))
            return false;
        node = is_apart ? walk_past(self->nodes, start, node)
                        : walk_parents_first(self->nodes, start, node);
    }
    return true;
}

/// How well a node stands for one of the last edition, whose parent is bound already. 0 is not at
/// all.
static unsigned rate_claim(const merger *self, uint32_t index, const claim *made) {
    uint32_t parent = self->last->nodes[index].parent;
    slot node = slot_here(self, made->node);
    scened_id above = node_parent_id(self->nodes, node);
    bool is_in_place = above && above == self->bindings[parent].node;
    bool is_part_of_copy =
        !is_in_place && above && parent > 0 &&
        origin_number(self->scene, above, self->last_content) == self->last->nodes[parent].number;
    if (is_part_of_copy || (made->is_outside && self->has_other_load))
        return 0;
    bool has_name = strcmp(node_name(self->nodes, node), edition_name(self->last, index)) == 0;
    return 1 + (made->is_outside ? 0U : 4U) + (has_name ? 2U : 0U) + is_in_place;
}

/// Among equals, the original is older than its copies.
static scened_id choose_claim(const merger *self, uint32_t index) {
    scened_id chosen = SCENED_NO_NODE;
    unsigned best = 0;
    for (uint32_t place = self->bindings[index].first_claim; place;
         place = self->claims.items[place - 1].next) {
        const claim *each = &self->claims.items[place - 1];
        unsigned rating = rate_claim(self, index, each);
        if (rating > best || (rating == best && each->node < chosen)) {
            best = rating;
            chosen = each->node;
        }
    }
    return chosen;
}

static bool is_reordered_here(const merger *self, uint32_t parent) {
    int64_t order = INT64_MIN;
    EDITION_CHILD_EACH (child, self->last, parent) {
        const binding *each = &self->bindings[child];
        if (!each->node || each->is_moved_here)
            continue;
        if (node_order(self->nodes, slot_here(self, each->node)) < order)
            return true;
        order = node_order(self->nodes, slot_here(self, each->node));
    }
    return false;
}

static scened_status bind_nodes(merger *self) {
    bool has_memory = note_nodes(self, slot_here(self, self->job->top), false) &&
                      note_nodes(self, ROOT_SLOT, true);
    CHILD_EACH (detached, self->nodes, NO_SLOT)
        has_memory = has_memory && note_nodes(self, detached, true);
    size_t bound = 0;
    for (uint32_t i = 0; i < self->last->count && has_memory; i++) {
        const edition_node *last = &self->last->nodes[i];
        binding *own = &self->bindings[i];
        if (!(own->node = i ? choose_claim(self, i) : self->job->top))
            continue;
        scened_id parent = scened_parent(self->scene, own->node);
        own->is_moved_here = i && (!parent || parent != self->bindings[last->parent].node);
        if (last->counterpart != GLTF_NONE)
            self->placed[last->counterpart] = own->node;
        has_memory = id_map_set(&self->bound, own->node, i + 1);
        bound += i > 0;
    }
    if (!has_memory)
        return FAIL_MEMORY(&self->scene->error);
    if (bound == 0 && self->strangers > 0)
        return FAIL(&self->scene->error, SCENED_CONFLICT,
                    "the nodes under node %" PRIu64
                    " are from another scene of its file: give that "
                    "scene's index as the node's prop \"gltfScene\"",
                    self->job->top);
    for (uint32_t i = 0; i < self->last->count; i++)
        self->bindings[i].is_reordered_here = is_reordered_here(self, i);
    return SCENED_OK;
}

// ---- Nodes that the file has dropped -----------------------------------------------------------

/// Removing it would unlink an instance, or take with it a part of one that has been worked on.
static scened_status has_own_followers(merger *self, slot node, bool *has_some) {
    slot_array followers = {0};
    scened_status status = links_find_followers(self->scene, node, &followers);
    for (size_t i = 0; i < followers.count && status == SCENED_OK && !*has_some; i++) {
        const prefab_link *link = link_of(self->nodes, followers.items[i]);
        *has_some |= link->is_top || link->overridden;
        CHILD_EACH (child, self->nodes, followers.items[i])
            *has_some |= !is_inner(self->nodes, child);
        status = links_find_followers(self->scene, followers.items[i], &followers);
    }
    free(followers.items);
    return status;
}

static scened_status find_work(merger *self, uint32_t index) {
    binding *own = &self->bindings[index];
    slot node = slot_here(self, own->node);
    const image_node *last = &self->last->image.nodes.items[index],
                     here = view_here(self, own->node);
    field_set others =
        settable_fields() & ~(FILE_FIELDS | FIELD_BIT(FIELD_PROPS) | FIELD_BIT(FIELD_CONTENT));
    own->has_work = own->is_moved_here || own->node == self->scene->camera ||
                    differing_fields(last, &here) & ~animated_fields(self, own->node) ||
                    node_fields_not_default(self->nodes, node, others) ||
                    has_other_props(last, &here) || shows_own_choice(self, &here, last) ||
                    props_find(here.parts[PART_PROPS], GLTF_ALIASES);
    CHILD_EACH (child, self->nodes, node) {
        uint32_t place = id_map_get(&self->bound, node_id(self->nodes, child));
        own->has_work |= !place || self->bindings[place - 1].is_moved_here;
    }
    return has_own_followers(self, node, &own->has_work);
}

/// What stays must show and collide as it did, so its dropped descendants stay with it.
static scened_status decide_dropped(merger *self) {
    for (uint32_t i = 1; i < self->last->count; i++) {
        binding *own = &self->bindings[i];
        if (!is_dropped(self, i))
            continue;
        TRY(find_work(self, i));
        own->stays = own->has_work || self->bindings[self->last->nodes[i].parent].stays;
        own->path = self->old_paths.size;
        const char *path = path_here(self, own->node);
        if (path)
            buffer_append(&self->old_paths, path, strlen(path) + 1);
        TRY(check_report(self));
    }
    return SCENED_OK;
}

/// Whether a node that has the last edition's content may still have it after the merge.
static bool may_keep_content(const merger *self, scened_id node) {
    uint32_t place = id_map_get(&self->bound, node);
    if (!place)
        return true;
    image_node here = view_here(self, node);
    if (!is_dropped(self, place - 1))
        return self->bindings[place - 1].has_mesh_keeper ||
               shows_own_choice(self, &here, &self->last->image.nodes.items[place - 1]);
    return self->bindings[place - 1].stays || scened_first_child(self->scene, node);
}

static scened_status keep_joints(merger *self, scened_id mesh, const joint_list *joints) {
    scened_id *found = calloc(joints->count + 1, sizeof *found);
    bool has_memory =
        found && origin_find_joints(self->scene, mesh, joints->items, joints->count, found);
    for (size_t i = 0; has_memory && i < joints->count; i++) {
        uint32_t place = id_map_get(&self->bound, found[i]);
        if (!place)
            continue;
        self->bindings[place - 1].is_needed = true;
        self->bindings[place - 1].stays |= is_dropped(self, place - 1);
    }
    free(found);
    return has_memory ? SCENED_OK : FAIL_MEMORY(&self->scene->error);
}

/// A skinned mesh that stays as it was goes on needing its joints, by their numbers in the last
/// edition.
static scened_status keep_needed_joints(merger *self) {
    for (size_t i = 0; i < self->old_nodes.count && self->last->skins.count > 0; i++) {
        scened_id node = self->old_nodes.items[i];
        uint32_t skin =
            origin_asset(self->scene, node) ? origin_index(self->scene, node, "skin") : GLTF_NONE;
        if (skin < self->last->skins.count && may_keep_content(self, node))
            TRY(keep_joints(self, node, &self->last->skins.items[skin]));
    }
    return SCENED_OK;
}

/// Removes the dropped nodes that have nothing under them that stays.
static scened_status remove_dropped(merger *self) {
    for (uint32_t i = self->last->count - 1; i > 0; i--) {
        binding *own = &self->bindings[i];
        own->can_go = is_dropped(self, i) && !own->stays;
        for (slot child = own->can_go ? first_child(self->nodes, slot_here(self, own->node))
                                      : NO_SLOT;
             child && own->can_go; child = sibling_after(self->nodes, child))
            own->can_go = dropped_binding(self, child) && dropped_binding(self, child)->can_go;
    }
    for (uint32_t i = 1; i < self->last->count; i++) {
        binding *own = &self->bindings[i];
        if (!own->can_go)
            continue;
        if (scened_exists(self->scene, own->node)) {
            TRY(edit_will_remove(self->job->author, own->node));
            TRY(scened_remove(self->scene, own->node));
        }
        own->node = SCENED_NO_NODE;
        TRY(report(self, REPORT_REMOVED, self->old_paths.data + own->path));
    }
    return SCENED_OK;
}

/// Leaves out those that stay only as parts of another.
static scened_status report_dropped(merger *self) {
    for (uint32_t i = 1; i < self->last->count; i++) {
        const binding *own = &self->bindings[i];
        const edition_node *last = &self->last->nodes[i];
        if (is_dropped(self, i) && (own->has_work || !self->bindings[last->parent].stays))
            TRY(report_conflict(self, last->is_ambiguous ? AMBIGUOUS : REMOVED_IN_FILE,
                                path_here(self, own->node), own->node));
    }
    return SCENED_OK;
}

// ---- New nodes, and new places -----------------------------------------------------------------

static bool is_new(const merger *self, uint32_t index) {
    return self->next->nodes[index].counterpart == GLTF_NONE && !id_map_get(&self->returned, index);
}

/// Adds one node of the next edition, after the child `after` of `parent`.
static scened_status add_node(merger *self, uint32_t index, slot parent, slot after) {
    image_node single = self->next->image.nodes.items[index];
    single.depth = 0;
    self->placed[index] = self->scene->next_id;
    return image_graft(&(scene_image){.nodes = {&single, 1, 1}}, self->scene, parent, after, false);
}

/// The same with all that are new under it. What the file has moved there comes later.
static scened_status add_subtree(merger *self, uint32_t top, slot parent, slot after) {
    const edition_node *nodes = self->next->nodes;
    TRY(add_node(self, top, parent, after));
    for (uint32_t index = top + 1; index < nodes[top].end;) {
        if (!is_new(self, index)) {
            index = nodes[index].end;
            continue;
        }
        slot above = slot_here(self, self->placed[nodes[index].parent]);
        TRY(add_node(self, index, above, last_child(self->nodes, above)));
        index++;
    }
    return edit_has_created(self->job->author, self->placed[top]);
}

static scened_status add_children(merger *self, uint32_t index) {
    slot parent = slot_here(self, self->placed[index]), after = NO_SLOT;
    EDITION_CHILD_EACH (child, self->next, index) {
        uint32_t returned = id_map_get(&self->returned, child);
        if (returned && self->next->nodes[child].counterpart == GLTF_NONE)
            self->placed[child] = self->claims.items[returned - 1].node;
        if (!self->placed[child] && is_new(self, child))
            TRY(add_subtree(self, child, parent, after));
        slot node = slot_here(self, self->placed[child]);
        after = node && node_parent(self->nodes, node) == parent ? node : after;
    }
    return SCENED_OK;
}

/// Whether a node that is in both editions should now go under `parent`, which may be NO_SLOT.
static bool follows_move(merger *self, uint32_t index, slot parent) {
    binding *own = &self->bindings[index];
    slot node = slot_here(self, own->node);
    if (!is_moved_in_file(self, index) || (parent && node_parent(self->nodes, node) == parent))
        return false;
    own->refuses_move = own->is_moved_here || !parent || contains(self, node, parent);
    return own->is_moved_by_file = !own->refuses_move;
}

/// Gives a node the children that the file has moved to it, in the file's order unless they have
/// been given another here.
static scened_status arrange_children(merger *self, uint32_t index) {
    uint32_t last_index = self->next->nodes[index].counterpart;
    bool keeps_order = last_index != GLTF_NONE && self->bindings[last_index].is_reordered_here;
    slot parent = slot_here(self, self->placed[index]), after = NO_SLOT;
    EDITION_CHILD_EACH (child, self->next, index) {
        uint32_t counterpart = self->next->nodes[child].counterpart;
        slot node = slot_here(self, self->placed[child]);
        if (!node)
            continue;
        bool arrives = counterpart != GLTF_NONE && follows_move(self, counterpart, parent);
        if (!parent || (!arrives && node_parent(self->nodes, node) != parent))
            continue;
        if (arrives || (!keeps_order && after &&
                        node_order(self->nodes, node) < node_order(self->nodes, after))) {
            TRY(edit_will_move(self->job->author, self->placed[child], self->placed[index]));
            TRY(tree_move_after(self->scene, node, parent, after));
        }
        after = node;
    }
    return SCENED_OK;
}

// ---- Fields ------------------------------------------------------------------------------------

static scened_status write_value(merger *self, scened_id node, node_field field,
                                 const cJSON *value) {
    const cJSON *values[FIELD_COUNT] = {0};
    values[field] = value;
    TRY(edit_will_set(self->job->author, node, FIELD_BIT(field), values));
    return node_fields_set(self->scene, node, FIELD_BIT(field), values);
}

scened_status merger_write_patch(merger *self, scened_id node, node_field field) {
    if (self->patch.size == 1 && !self->patch.failed)
        return SCENED_OK;
    buffer_append_char(&self->patch, '}');
    if (!buffer_text(&self->patch))
        return FAIL_MEMORY(&self->scene->error);
    parser parsed;
    scened_status status =
        parser_read(&parsed, self->patch.data, self->patch.size, &self->scene->error);
    if (status == SCENED_OK)
        status = write_value(self, node, field, parsed.value);
    parser_release(&parsed);
    return status;
}

/// Gives a node some fields of a node of an edition.
static scened_status write_fields(merger *self, scened_id node, field_set fields,
                                  const image_node *from) {
    if (!fields)
        return SCENED_OK;
    TRY(edit_will_write(self->job->author, node, fields));
    slot at = slot_here(self, node);
    field_value value = {from->parts[PART_MATRIX], from->local, from->detail};
    if (fields & TRANSFORM_FIELDS)
        TRY(field_restore(self->scene, at, fields & TRANSFORM_FIELDS, &value));
    FIELDS_EACH (field, fields & ~TRANSFORM_FIELDS) {
        value.part =
            field_table[field].home == IN_PART ? from->parts[field_table[field].part] : NULL;
        TRY(field_restore(self->scene, at, FIELD_BIT(field), &value));
    }
    return SCENED_OK;
}

/// One node that is in both editions, while its fields are merged.
typedef struct node_merge {
    const binding *own;
    uint32_t index;
    const image_node *last, *next;
    image_node here;
    bool keeps_mesh;
    bool is_changed;
} node_merge;

scened_status merger_patch_aliases(merger *self, uint32_t index, const part *props,
                                   bool keeps_mesh) {
    const char *json = props_find(props, GLTF_ALIASES);
    bool is_needed = self->bindings[index].is_needed;
    if (!json && !keeps_mesh && !is_needed)
        return SCENED_OK;
    cJSON *old = NULL;
    if (json)
        TRY(json_parse_value(json, &old, &self->scene->error));
    blob_hash_text last_hash = blob_hash_print(&self->last_content->hash),
                   next_hash = blob_hash_print(&self->next_content->hash);
    size_t start = put_object(&self->patch, GLTF_ALIASES);
    for (const cJSON *each = old && cJSON_IsObject(old) ? old->child : NULL; each;
         each = each->next)
        if (strcmp(each->string, last_hash.text) != 0 && strcmp(each->string, next_hash.text) != 0)
            put_value(&self->patch, each->string, each);
    cJSON_Delete(old);
    const edition_node *last = &self->last->nodes[index];
    if (is_needed)
        put_index(&self->patch, last_hash.text, last->number);
    if (keeps_mesh)
        put_index(&self->patch, next_hash.text, self->next->nodes[last->counterpart].number);
    put_end(&self->patch, start, '}');
    if (self->patch.size == start)
        put_value(&self->patch, GLTF_ALIASES, &(cJSON){.type = cJSON_NULL});
    return SCENED_OK;
}

static scened_status merge_props(merger *self, node_merge *node) {
    buffer *patch = begin_patch(self);
    prop_difference each = {.from = node->last->parts[PART_PROPS],
                            .to = node->next->parts[PART_PROPS]};
    while (next_difference(&each)) {
        const char *own = props_find(node->here.parts[PART_PROPS], each.key);
        bool is_origin = is_about_origin(&each);
        if (is_same_text(own, each.new_value) || (is_origin && node->keeps_mesh))
            continue;
        if (!is_origin && !is_same_text(own, each.old_value)) {
            merger_note_conflict(self, FIELD_PROPS, each.key);
            continue;
        }
        json_write_member(patch, each.key);
        buffer_append_text(patch, each.new_value ? each.new_value : "null");
        node->is_changed |= !is_origin;
    }
    TRY(merger_patch_aliases(self, node->index, node->here.parts[PART_PROPS], node->keeps_mesh));
    return merger_write_patch(self, node->own->node, FIELD_PROPS);
}

static scened_status merge_fields(merger *self, node_merge *node) {
    const binding *own = node->own;
    field_set animated = animated_fields(self, own->node);
    field_set by_file = differing_fields(node->last, node->next),
              unlike = differing_fields(&node->here, node->next);
    field_set held = differing_fields(node->last, &node->here) & ~animated;
    // A matrix cannot be split, and a transform is of no use under another parent than its own.
    bool has_matrix = node->here.parts[PART_MATRIX] || node->next->parts[PART_MATRIX];
    held |= has_matrix && held & AXES_FIELDS ? AXES_FIELDS : 0;
    held |= own->refuses_move || own->keeps_place ? TRANSFORM_FIELDS : 0;
    held |= node->keeps_mesh ? FIELD_BIT(FIELD_BOUNDS) | FIELD_BIT(FIELD_TYPE) : 0;

    if (own->refuses_move)
        merger_note_conflict(self, FIELD_PARENT, NULL);
    FIELDS_EACH (field, by_file & held & unlike)
        merger_note_conflict(self, field, NULL);
    if (node->keeps_mesh && has_new_mesh(self, node->index))
        merger_note_conflict(self, FIELD_PROPS, "mesh");
    node->is_changed |= own->is_moved_by_file || by_file & ~held & unlike ||
                        (!node->keeps_mesh && has_new_mesh(self, node->index));

    // What a clip has posed goes back to rest, since the next edition's clip may leave it alone.
    field_set taken = ((by_file & unlike) | animated) & ~held;
    taken |= has_matrix && taken & AXES_FIELDS ? AXES_FIELDS : 0;
    taken |= node->keeps_mesh ? 0 : FIELD_BIT(FIELD_CONTENT);
    return write_fields(self, own->node, taken, node->next);
}

static scened_status merge_node(merger *self, uint32_t index) {
    binding *own = &self->bindings[index];
    node_merge node = {.own = own,
                       .index = index,
                       .last = &self->last->image.nodes.items[index],
                       .next = &self->next->image.nodes.items[self->last->nodes[index].counterpart],
                       .here = view_here(self, own->node)};
    node.keeps_mesh = shows_own_choice(self, &node.here, node.last);
    // The journal holds the parts that these replace, so `here` stays as it was.
    TRY(merge_fields(self, &node));
    TRY(merge_props(self, &node));
    TRY(merger_report_edited(self, own->node));
    return node.is_changed ? report(self, REPORT_CHANGED, path_here(self, own->node)) : SCENED_OK;
}

/// For a node of the next edition that is not here, because it or its parent was removed here.
static scened_status report_missing(merger *self, uint32_t index) {
    uint32_t last_index = self->next->nodes[index].counterpart;
    const image_node *next = &self->next->image.nodes.items[index];
    if (last_index != GLTF_NONE) {
        const image_node *last = &self->last->image.nodes.items[last_index];
        if (!differing_fields(last, next) && !has_other_props(last, next) &&
            !has_new_mesh(self, last_index) && !is_moved_in_file(self, last_index))
            return SCENED_OK;
    }
    return report_conflict(self, REMOVED_HERE, path_in_file(self, index), SCENED_NO_NODE);
}

/// Parents first, so that a path has its new names.
static scened_status merge_nodes(merger *self) {
    for (uint32_t i = 0; i < self->next->count; i++) {
        uint32_t counterpart = self->next->nodes[i].counterpart;
        if (!self->placed[i])
            TRY(report_missing(self, i));
        else if (counterpart != GLTF_NONE)
            TRY(merge_node(self, counterpart));
        else if (is_new(self, i))
            TRY(report(self, REPORT_ADDED, path_here(self, self->placed[i])));
    }
    return SCENED_OK;
}

// ---- The whole merge ---------------------------------------------------------------------------

static scened_status merge(merger *self) {
    TRY(bind_nodes(self));
    TRY(dependants_note(self));
    TRY(decide_dropped(self));
    TRY(keep_needed_joints(self));

    TRY(remove_dropped(self)); // This makes room within --max-nodes.
    for (uint32_t i = 0; i < self->next->count; i++)
        if (self->placed[i])
            TRY(add_children(self, i));
    for (uint32_t i = 0; i < self->next->count; i++)
        TRY(arrange_children(self, i));
    TRY(remove_dropped(self)); // Those whose children have just left.

    TRY(merge_nodes(self));
    TRY(dependants_carry(self));
    return report_dropped(self);
}

scened_status reimport_merge(reimport *self) {
    merger work = {.job = self,
                   .scene = self->scene,
                   .nodes = &self->scene->nodes,
                   .last = self->last,
                   .next = self->next,
                   .last_content = edition_content(self->last),
                   .next_content = edition_content(self->next),
                   .bindings = calloc(self->last->count, sizeof(binding)),
                   .placed = calloc(self->next->count, sizeof(scened_id))};
    assert(scene_is_in_batch(self->scene) && work.last_content != work.next_content);
    scened_status status =
        work.bindings && work.placed ? merge(&work) : FAIL_MEMORY(&self->scene->error);
    free(work.bindings);
    free(work.placed);
    free(work.claims.items);
    free(work.old_nodes.items);
    dependants_free(&work);
    free(work.names.items);
    id_map_free(&work.bound);
    id_map_free(&work.returned);
    id_map_free(&work.animated);
    buffer_free(&work.old_paths);
    buffer_free(&work.path);
    buffer_free(&work.patch);
    buffer_free(&work.conflicts);
    return status;
}
