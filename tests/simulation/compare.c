#include "tests/simulation/compare.h"

#include "tests/simulation/host.h"

// ---- Scenes ------------------------------------------------------------------------------------

/// Reads only local transforms: reading a world one would do work that the server has put off.
static void compare_pose(node *modelled, scened_scene *real) {
    pose *wanted = &modelled->local, found = {.has_matrix = wanted->has_matrix};
    scened_mat4 matrix;
    scened_id id = modelled->id;
    scened_get_position(real, id, &found.position);
    scened_get_rotation(real, id, &found.rotation);
    scened_get_scale(real, id, &found.scale);
    scened_get_matrix(real, id, &matrix);
    found.axes = affine_from_mat4(&matrix).axes;
    double size = 1e-3 * (1 + basis_size(&found.axes));
    expect_close("position", id, (double *)&found.position, (double *)&wanted->position, 3,
                 2e-3 * (1 + vec3_length(found.position)));
    expect_close("scale", id, (double *)&found.scale, (double *)&wanted->scale, 3, size);
    expect_close("axes", id, (double *)&found.axes, (double *)&wanted->axes, 9, 2 * size);
    expect_rotation(id, found.rotation, wanted->rotation);
    *wanted = found;
}

static void compare_children(scene *modelled, node *parent, scened_id known, scened_scene *real) {
    tree *all = &modelled->tree;
    node_list children = tree_children(all, parent->id, SEES_ALL);
    scened_id id = scened_first_child(real, parent->id);
    for (size_t i = 0; i < children.count; i++, id = scened_next_sibling(real, id)) {
        node *child = parent->has_open_order ? tree_find(all, id) : children.items[i];
        if (child && child->id > NO_SUCH_NODE && id > known) {
            child->id = id;
            modelled->last_id = id > modelled->last_id ? id : modelled->last_id;
        }
        CHECK(child && child->id == id && child->parent == parent->id,
              "child %zu of node %" PRIu64 " is %" PRIu64 ", not %" PRIu64, i, parent->id, id,
              children.items[i]->id);
        child->rank = i;
    }
    CHECK(!id, "node %" PRIu64 " should not be under node %" PRIu64, id, parent->id);
    parent->has_open_order = false;
}

static void compare_link(const node *modelled, const scene *within) {
    cJSON *found = host_link(within->name, modelled->id);
    expect_link(found, modelled->id, modelled->link);
    cJSON_Delete(found);
}

void compare_scene(scene *modelled, scened_scene *real) {
    modelled->was_addressed = false;
    CHECK(!real == !modelled->born, "the scene \"%s\" should %s", modelled->name,
          real ? "be gone" : "exist");
    if (!real)
        return;
    scened_id known = modelled->last_id;
    modelled->next_id = host_next_id(modelled->name);
    NODES_EACH(each, &modelled->tree) {
        scened_node_info info;
        CHECK(scened_get_info(real, each->id, &info) == SCENED_OK && info.parent == each->parent,
              "node %" PRIu64 " should be under node %" PRIu64, each->id, each->parent);
        CHECK(each->has_open_revision || each->may_be_revised ? info.revision >= each->revision
                                                              : info.revision == each->revision,
              "node %" PRIu64 " has revision %" PRIu64 ", not %" PRIu64, each->id, info.revision,
              each->revision);
        each->revision = info.revision;
        each->has_open_revision = each->may_be_revised = false;
        if (model.setup.has_prefabs)
            compare_link(each, modelled);
        compare_children(modelled, each, known, real);
        compare_pose(each, real);
    }
    check_instances(&modelled->tree);
}

// ---- Replicas ----------------------------------------------------------------------------------

typedef struct view {
    const connection *subscriber;
    const cJSON *options;
    tree *tree;
    scened_replica *replica;
    size_t count;
} view;

static bool is_present(const view *self, const node *named) {
    return tree_is_under(self->tree, named, SCENED_ROOT) &&
           tree_shows(self->tree, named, onlooker_of(self->subscriber));
}

static answer is_near(const view *self, const node *measured) {
    const cJSON *near = member(self->options, "near");
    const char *group = text_or(near, "group", NULL);
    if (!near || !(group ? lists_text(measured->values[GROUPS], group)
                         : measured->parent == self->subscriber->under))
        return YES;
    placement centre = {0}, own = tree_world(self->tree, measured);
    fill_numbers(member(near, "position"), (double *)&centre.matrix.origin, 3);
    if (self->subscriber->followed) {
        const node *followed = tree_find(self->tree, self->subscriber->followed);
        if (!is_present(self, followed))
            return MAYBE;
        centre = tree_world(self->tree, followed);
    }
    double distance = vec3_length(vec3_sub(own.matrix.origin, centre.matrix.origin));
    double radius = number_or(near, "radius", 0),
           blur = 1e-5 * (1 + own.distance + centre.distance);
    return distance + blur < radius ? YES : distance - blur > 1.1 * radius ? NO : MAYBE;
}

static answer passes_filters(const view *self, const node *candidate) {
    const node *under = tree_find(self->tree, self->subscriber->under);
    const cJSON *group;
    cJSON_ArrayForEach (group, member(self->options, "without"))
        if (lists_text(candidate->values[GROUPS], group->valuestring))
            return NO;
    bool is_on_path = is_present(self, under) && (tree_is_under(self->tree, candidate, under->id) ||
                                                  tree_is_under(self->tree, under, candidate->id));
    bool is_hidden =
        flag_or(self->options, "visibleOnly", false) && !tree_is_visible(self->tree, candidate);
    return is_on_path && !is_hidden ? is_near(self, candidate) : NO;
}

static void compare_world(const view *self, const node *original) {
    bool is_binary =
        says(self->options, "encoding", "binary") || says(self->options, "encoding", "packed");
    bool adds_up = says(self->options, "space", "local");
    double links = adds_up ? (double)tree_depth(self->tree, original) + 1 : 1;
    double step = is_binary ? number_or(self->options, "precision", 0.001) / 2 : 1e-4;
    double angle = links * (is_binary ? 0.0045 : 2e-5);
    placement world = tree_world(self->tree, original);
    if (world.size > 1e9 || world.distance > 1e9)
        return;
    scened_mat4 matrix;
    scened_replica_get_world_matrix(self->replica, original->id, &matrix);
    affine found = affine_from_mat4(&matrix);
    expect_close("replica's axes", original->id, (double *)&found.axes,
                 (double *)&world.matrix.axes, 9, angle * world.size);
    expect_close("replica's origin", original->id, (double *)&found.origin,
                 (double *)&world.matrix.origin, 3,
                 1e-5 * (1 + world.distance) +
                     (adds_up ? 2 * links * step * world.size + angle * world.distance : step));
}

/// Fields that the subscription asked for. One that no frame has carried is at its default.
static void compare_extras(const view *self, const node *original) {
    const cJSON *name;
    cJSON_ArrayForEach (name, member(self->options, "fields")) {
        const char *json;
        scened_replica_get_field(self->replica, original->id, name->valuestring, &json);
        cJSON *found = cJSON_Parse(json ? json : "null");
        if (strcmp(name->valuestring, "behaviors") == 0)
            expect_keys(found, original, FIRST_BEHAVIOR, VALUE_COUNT);
        else if (strcmp(name->valuestring, "revision") == 0)
            CHECK(found->valuedouble == (double)original->revision,
                  "the replica's node %" PRIu64 " has revision %s", original->id, json);
        else
            CHECK(cJSON_Compare(found, node_value(original, OWNER), true),
                  "the replica's node %" PRIu64 " has the owner %s", original->id, json);
        cJSON_Delete(found);
    }
}

static void compare_fields(const view *self, const node *original) {
    static const char *const modes[] = {"inherit", "pausable", "whenPaused", "always", "disabled"};
    scened_replica_info info;
    scened_replica_get_info(self->replica, original->id, &info);
#define SAME(condition)                                                                            \
    CHECK(condition, "the replica's node %" PRIu64 " fails %s", original->id, #condition)
    SAME(strcmp(info.name, node_text(original, NAME)) == 0);
    SAME(strcmp(info.type, node_text(original, TYPE)) == 0);
    SAME(strcmp(modes[info.process_mode], node_text(original, PROCESS_MODE)) == 0);
    SAME(info.visible == cJSON_IsTrue(node_value(original, VISIBLE)));
    SAME(info.is_visible == tree_is_visible(self->tree, original));
    SAME(info.layer ==
         (original->values[LAYER] ? original->values[LAYER]->valueint : SCENED_INHERIT_LAYER));
    SAME(info.effective_layer == tree_layer(self->tree, original));
    SAME(info.group_count == length_of(original->values[GROUPS]));
    for (size_t i = 0; i < info.group_count; i++)
        SAME(lists_text(original->values[GROUPS], info.groups[i]));
    scened_box found = {0}, wanted = {0};
    scened_replica_get_bounds(self->replica, original->id, &found);
    fill_numbers(original->values[BOUNDS], (double *)&wanted, 6);
    SAME(info.has_bounds == (original->values[BOUNDS] != NULL));
    SAME(vec3_equal(found.min, wanted.min) && vec3_equal(found.max, wanted.max));
    cJSON *props = cJSON_Parse(info.props);
    expect_keys(props, original, FIRST_PROP, FIRST_BEHAVIOR);
    cJSON_Delete(props);
}

/// `is_open` says whether its children may be sent, which for the root is not a given.
static void compare_subtree(view *self, node *top, answer is_open) {
    self->count++;
    compare_fields(self, top);
    compare_extras(self, top);
    compare_world(self, top);
    node_list children = tree_children(self->tree, top->id, onlooker_of(self->subscriber));
    scened_id next = scened_replica_first_child(self->replica, top->id);
    for (size_t i = 0; i < children.count; i++) {
        node *child = children.items[i];
        answer is_sent = passes_filters(self, child);
        is_sent = is_open < is_sent ? is_open : is_sent;
        CHECK(is_sent != YES || next == child->id,
              "the replica has node %" PRIu64 " in place of node %" PRIu64, next, child->id);
        if (is_sent == NO || next != child->id)
            continue;
        compare_subtree(self, child, YES);
        next = scened_replica_next_sibling(self->replica, next);
    }
    CHECK(!next, "the replica should not have node %" PRIu64 " there", next);
}

void compare_replica(const connection *subscriber, scened_replica *replica) {
    view self = {subscriber, subscriber->subscription, &subscriber->scene->tree, replica, 0};
    const scened_replica_state *state = scened_replica_get_state(replica);
    CHECK(state->is_whole, "the replica is not whole");
    CHECK(state->paused == subscriber->scene->is_paused, "the replica's pause is wrong");
    CHECK(state->tick <= subscriber->scene->tick, "the replica is ahead of the clock");
    compare_subtree(&self, self.tree->nodes, passes_filters(&self, self.tree->nodes));
    CHECK(state->node_count == self.count, "the replica has nodes outside its tree");
    scened_id camera = scened_replica_has(replica, self.tree->camera) ? self.tree->camera : 0;
    CHECK(state->camera == camera, "the replica's camera is %" PRIu64 ", not %" PRIu64,
          state->camera, camera);
}
