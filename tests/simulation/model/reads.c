// Commands that read nodes.
#include "tests/simulation/model/call.h"

#include <fnmatch.h>

static void expect_nodes(const cJSON *object, const char *key, const node_list *wanted) {
    const cJSON *list = member(object, key), *each;
    CHECK(cJSON_IsArray(list) && length_of(list) == wanted->count, "\"%s\" should have %zu nodes",
          key, wanted->count);
    size_t i = 0;
    cJSON_ArrayForEach (each, list) {
        scened_id id = wanted->items[i++]->id;
        CHECK(each->valuedouble == (double)id, "item %zu of \"%s\" should be %" PRIu64, i - 1, key,
              id);
    }
}

static void expect_numbers(const cJSON *found, const char *key, const node *read,
                           const void *wanted, size_t count, double tolerance) {
    double numbers[16], copy[16];
    CHECK(length_of(member(found, key)) == count, "\"%s\" has the wrong length", key);
    fill_numbers(member(found, key), numbers, count);
    expect_close(key, read->id, numbers, memcpy(copy, wanted, count * sizeof *copy), count,
                 tolerance);
}

void expect_keys(const cJSON *object, const node *read, field first, field end) {
    size_t count = 0;
    for (field which = first; which < end; which++) {
        expect_value(object, field_names[which], read->values[which]);
        count += read->values[which] != NULL;
    }
    CHECK(length_of(object) == count, "node %" PRIu64 " has a key too many: %.200s", read->id,
          cJSON_PrintUnformatted(object));
}

static void expect_world_bounds(const cJSON *found, const node *read, const placement *world) {
    if (!read->values[BOUNDS]) {
        expect_text(found, "worldBounds", NULL);
        return;
    }
    double box[6], low[3] = {INFINITY, INFINITY, INFINITY}, all[6];
    double high[3] = {-INFINITY, -INFINITY, -INFINITY};
    fill_numbers(read->values[BOUNDS], box, 6);
    for (unsigned corner = 0; corner < 8; corner++) {
        scened_vec3 at = {box[corner & 1 ? 3 : 0], box[corner & 2 ? 4 : 1],
                          box[corner & 4 ? 5 : 2]};
        at = vec3_add(world->matrix.origin, basis_apply(&world->matrix.axes, at));
        const double parts[3] = {at.x, at.y, at.z};
        for (size_t i = 0; i < 3; i++) {
            all[i] = low[i] = low[i] < parts[i] ? low[i] : parts[i];
            all[i + 3] = high[i] = high[i] > parts[i] ? high[i] : parts[i];
        }
    }
    expect_numbers(found, "worldBounds", read, all, 6, 4e-3 * (world->size + world->distance));
}

static void expect_transform(call *self, const cJSON *found, const node *read) {
    const pose *local = &read->local;
    double size = 1 + basis_size(&local->axes), distance = 1 + vec3_length(local->position);
    double q[4] = {0}, angles[3] = {0};
    fill_numbers(member(found, "rotation"), q, 4);
    fill_numbers(member(found, "euler"), angles, 3);
    expect_rotation(read->id, (scened_quat){q[0], q[1], q[2], q[3]}, local->rotation);
    expect_rotation(read->id, quat_from_euler((scened_vec3){angles[0], angles[1], angles[2]}),
                    local->rotation);
    expect_numbers(found, "position", read, &local->position, 3, 1e-3 * distance);
    expect_numbers(found, "scale", read, &local->scale, 3, 1e-3 * size);
    scened_mat4 matrix = affine_to_mat4(&(affine){local->axes, local->position});
    expect_numbers(found, "matrix", read, &matrix, 16, 1e-3 * (size + distance));
    placement world = tree_world(self->tree, read);
    matrix = affine_to_mat4(&world.matrix);
    expect_numbers(found, "world", read, &matrix, 16, 1e-3 * (world.size + world.distance));
    expect_world_bounds(found, read, &world);
}

void expect_revision(const cJSON *object, const node *read) {
    if (read->may_be_revised)
        CHECK(number_or(object, "revision", 0) >= (double)read->revision, "a revision has fallen");
    else
        expect_number(object, "revision", read->revision);
}

/// The simulation asks for all fields, or for `parent` and `name`.
static void expect_node(call *self, const cJSON *found, const node *read) {
    expect_number(found, "node", read->id);
    expect_id(found, "parent", read->parent);
    expect_value(found, "name", node_value(read, NAME));
    if (member(self->request, "fields")) {
        expect_value(found, "type", NULL);
        return;
    }
    for (field which = TYPE; which < FIRST_PROP; which++)
        expect_value(found, field_names[which], node_value(read, which));
    expect_keys(member(found, "props"), read, FIRST_PROP, FIRST_BEHAVIOR);
    expect_keys(member(found, "behaviors"), read, FIRST_BEHAVIOR, VALUE_COUNT);
    node_list children = tree_children(self->tree, read->id, onlooker_of(self->sender));
    expect_nodes(found, "children", &children);
    expect_text(found, "path", tree_path(self->tree, read));
    expect_revision(found, read);
    expect_link(found, read->id, onlooker_of(self->sender) == SEES_ALL ? read->link : (prefab){0});
    expect_flag(found, "isVisible", tree_is_visible(self->tree, read));
    expect_number(found, "effectiveLayer", (uint64_t)tree_layer(self->tree, read));
    expect_flag(found, "isProcessed", tree_is_processed(self->tree, read, self->scene->is_paused));
    expect_transform(self, found, read);
}

void do_get(call *self) {
    const node *read = named_node(self, self->request, "node", 0);
    if (!is_refused(self) && self->reply)
        expect_node(self, self->reply, read);
}

void do_tree(call *self) {
    size_t limit = (size_t)number_or(self->request, "limit", MAX_NODES);
    refuse_if(self, limit == 0, SCENED_INVALID_ARGUMENT);
    node *top = named_node(self, self->request, "node", SCENED_ROOT);
    const node *after = named_node(self, self->request, "after", 0);
    refuse_if(self, top && after && !tree_is_under(self->tree, after, top->id),
              SCENED_INVALID_ARGUMENT);
    if (is_refused(self) || !self->reply)
        return;
    node_list all = tree_walk(self->tree, top, onlooker_of(self->sender));
    size_t deepest = tree_depth(self->tree, top) + (size_t)number_or(self->request, "depth", 99);
    const cJSON *found = member(self->reply, "nodes")->child;
    bool has_begun = !after, has_more = false;
    for (size_t i = 0; i < all.count; i++) {
        bool is_wanted = has_begun && tree_depth(self->tree, all.items[i]) <= deepest;
        has_begun |= all.items[i] == after;
        has_more |= is_wanted && limit == 0;
        if (!is_wanted || limit == 0)
            continue;
        CHECK(found, "node %" PRIu64 " is missing", all.items[i]->id);
        expect_node(self, found, all.items[i]);
        found = found->next;
        limit--;
    }
    CHECK(!found, "there are too many nodes");
    CHECK(flag_or(self->reply, "more", false) == has_more, "\"more\" is wrong");
}

/// The prop or the behavior called `key`, among the fields from `first` on. NULL if it has none.
static const cJSON *value_called(const node *owner, field first, const char *key) {
    for (field which = first; which < VALUE_COUNT; which++)
        if (strcmp(field_names[which], key) == 0)
            return owner->values[which];
    return NULL;
}

static bool has_props(const node *candidate, const cJSON *props) {
    const cJSON *wanted;
    cJSON_ArrayForEach (wanted, props) {
        const cJSON *own = value_called(candidate, FIRST_PROP, wanted->string);
        if (own ? !cJSON_Compare(own, wanted, true) : !cJSON_IsNull(wanted))
            return false;
    }
    return true;
}

/// fnmatch() would take each byte for a character.
static bool matches_pattern(const char *pattern, const char *name) {
    char leads[256] = {0};
    for (size_t length = 0; *name && length + 1 < sizeof leads; name++)
        if ((*name & 0xC0) != 0x80)
            leads[length++] = *name;
    return fnmatch(pattern, leads, FNM_CASEFOLD) == 0;
}

static bool matches(const cJSON *query, const node *candidate) {
    const char *behavior = text_or(query, "behavior", NULL);
    return matches_pattern(text_or(query, "match", "*"), node_text(candidate, NAME)) &&
           has_props(candidate, member(query, "props")) &&
           (!behavior || value_called(candidate, FIRST_BEHAVIOR, behavior)) &&
           !member(member(query, "within"), "box") &&
           (!member(query, "name") || says(query, "name", node_text(candidate, NAME))) &&
           (!member(query, "type") || says(query, "type", node_text(candidate, TYPE))) &&
           (!member(query, "group") ||
            lists_text(candidate->values[GROUPS], text_or(query, "group", "")));
}

static void expect_details(call *self) {
    const cJSON *details = member(self->reply, "details"),
                *id = member(self->reply, "nodes")->child;
    CHECK(!details == !member(self->request, "fields"), "\"details\" go with \"fields\"");
    const cJSON *each;
    cJSON_ArrayForEach (each, details) {
        const node *found = id ? tree_find(self->tree, (scened_id)id->valuedouble) : NULL;
        CHECK(found, "there are details of no node");
        expect_node(self, each, found);
        id = id->next;
    }
    CHECK(!details || !id, "a node has no details");
}

void do_find(call *self) {
    node *top = named_node(self, self->request, "under", SCENED_ROOT);
    if (is_refused(self) || !self->reply)
        return;
    bool is_detached = flag_or(self->request, "detached", false);
    uint64_t onlooker = onlooker_of(self->sender);
    node_list all =
        is_detached ? tree_children(self->tree, 0, onlooker) : tree_walk(self->tree, top, onlooker);
    node_list wanted = {0};
    for (size_t i = !is_detached; i < all.count; i++)
        if (matches(self->request, all.items[i]))
            wanted.items[wanted.count++] = all.items[i];
    expect_details(self);
    if (!is_detached) {
        wanted.count = flag_or(self->request, "first", false) && wanted.count ? 1 : wanted.count;
        expect_nodes(self->reply, "nodes", &wanted);
        return;
    }
    const cJSON *found = member(self->reply, "nodes");
    CHECK(length_of(found) == wanted.count, "%zu detached nodes match", wanted.count);
    for (size_t i = 0; i < wanted.count; i++)
        CHECK(lists_number(found, wanted.items[i]->id), "a detached node is missing");
}

void do_draw_order(call *self) {
    if (is_refused(self) || !self->reply)
        return;
    node_list all = tree_walk(self->tree, self->tree->nodes, onlooker_of(self->sender)),
              wanted = {0};
    size_t keys[MAX_NODES];
    for (size_t i = 0; i < all.count; i++) {
        node *drawn = all.items[i];
        if (!tree_is_visible(self->tree, drawn))
            continue;
        size_t key =
            (size_t)tree_layer(self->tree, drawn) * MAX_NODES + tree_depth(self->tree, drawn);
        size_t at = wanted.count++;
        for (; at > 0 && keys[at - 1] > key; at--) {
            keys[at] = keys[at - 1];
            wanted.items[at] = wanted.items[at - 1];
        }
        keys[at] = key;
        wanted.items[at] = drawn;
    }
    expect_nodes(self->reply, "nodes", &wanted);
}

void do_status(call *self) {
    if (is_refused(self))
        return;
    uint64_t onlooker = onlooker_of(self->sender), clients = 0;
    bool counts_strangers = !is_guarded() && self->scene == model.scenes;
    CONNECTIONS_EACH(each)
    clients += each->scene == self->scene || (counts_strangers && each->is_open && !each->role);
    expect_number(self->reply, "tick", self->scene->tick);
    expect_flag(self->reply, "paused", self->scene->is_paused);
    expect_text(self->reply, "scene", self->scene->name);
    expect_id(self->reply, "camera", tree_camera(self->tree, onlooker));
    expect_number(self->reply, "nodes", tree_walk(self->tree, self->tree->nodes, onlooker).count);
    expect_number(self->reply, "clients", clients);
    const cJSON *storage = keep_json(model.is_disk_failing ? "\"failing\"" : "\"ok\"");
    expect_value(self->reply, "storage", model.setup.has_data ? storage : NULL);
}

static void expect_saved(call *self, const cJSON *saved, const node *original) {
    for (field which = 0; which < FIRST_PROP; which++) {
        const cJSON *value = node_value(original, which);
        bool is_default = cJSON_Compare(value, node_value(&(node){0}, which), true);
        if (!is_default || member(saved, field_names[which]))
            expect_value(saved, field_names[which], value);
    }
    expect_keys(member(saved, "props"), original, FIRST_PROP, FIRST_BEHAVIOR);
    expect_keys(member(saved, "behaviors"), original, FIRST_BEHAVIOR, VALUE_COUNT);
    node copy = {.local = {.scale = {1, 1, 1}, .rotation = QUAT_IDENTITY, .axes = BASIS_IDENTITY}};
    write_transform(self, &copy, saved);
    const pose *wanted = &original->local;
    expect_close("saved position", original->id, (double *)&copy.local.position,
                 (const double *)&wanted->position, 3, 1e-3 * (1 + vec3_length(wanted->position)));
    expect_close("saved axes", original->id, (double *)&copy.local.axes,
                 (const double *)&wanted->axes, 9, 1e-3 * (1 + basis_size(&wanted->axes)));
}

void do_export(call *self) {
    node *top = named_node(self, self->request, "node", SCENED_ROOT);
    if (is_refused(self))
        return;
    const cJSON *document = member(self->reply, "document"), *saved;
    node_list all = tree_walk(self->tree, top, SEES_ALL);
    size_t count = length_of(member(document, "nodes")), i = 0;
    if (says(self->request, "format", "gltf")) {
        // A plain root has no node of its own, and a sheared node has two.
        CHECK(member(document, "asset") && count + 1 >= all.count && count <= 2 * all.count + 1,
              "%zu glTF nodes for %zu nodes", count, all.count);
        return;
    }
    CHECK(count == all.count, "the document should have %zu nodes", all.count);
    cJSON_ArrayForEach (saved, member(document, "nodes")) {
        expect_number(saved, "depth",
                      tree_depth(self->tree, all.items[i]) - tree_depth(self->tree, top));
        if (top->id == SCENED_ROOT)
            expect_id(saved, "node", all.items[i]->id);
        const node *source = tree_find(self->tree, all.items[i]->link.source);
        bool is_kept =
            source && (top->id == SCENED_ROOT || tree_is_under(self->tree, source, top->id));
        expect_link(saved, all.items[i]->id, is_kept ? all.items[i]->link : (prefab){0});
        expect_saved(self, saved, all.items[i++]);
    }
    if (top->id == SCENED_ROOT)
        CHECK(count + length_of(member(document, "detached")) == self->tree->count,
              "a whole scene should have all %zu nodes", self->tree->count);
    if (count + length_of(member(document, "detached")) < 8)
        model.exported = keep_value(document);
}
