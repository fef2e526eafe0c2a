// Random edits under random subscriptions, stalls included. Each replica must end up as its own
// view of the scene, which is worked out here from the protocol's rules. SCENED_SEED picks one run.
#include "tests/unit/client/random_edits.h"

enum {
    SEEDS = 12,
    ROUNDS = 250,
    SUBSCRIBERS = 8,
    BALLAST_NODES = 12,
    BALLAST_BYTES = 100000,
};

typedef struct view_options {
    scened_id under;
    const char *without, *near_group;
    double rate, radius, precision; ///< 0 for none.
    bool visible_only, is_local, is_near_eye;
} view_options;

/// What a renderer with objects of its own would know from the lists of changes alone.
typedef struct mirrored_node {
    bool is_known, is_visible;
    scened_id parent;
    scened_mat4 world;
} mirrored_node;

typedef struct subscriber {
    viewer watching;
    view_options options;
    int stalled_rounds;
    ARRAY(mirrored_node) mirror; ///< By id.
} subscriber;

static editor editing;
static size_t split_frames, nodes_left, nodes_compared;

static mirrored_node *mirrored(subscriber *self, scened_id node) {
    while (self->mirror.count <= node)
        assert_true(ARRAY_PUSH(self->mirror, (mirrored_node){0}));
    return &self->mirror.items[node];
}

static void mirror_fields(subscriber *self, scened_id_span nodes, bool were_known) {
    for (size_t i = 0; i < nodes.count; i++) {
        mirrored_node *node = mirrored(self, nodes.ids[i]);
        assert_int_equal(node->is_known, were_known);
        scened_replica_info info = {0};
        node->is_known = !scened_replica_get_info(self->watching.replica, nodes.ids[i], &info);
        node->is_visible = info.is_visible;
        node->parent = info.parent;
    }
}

static void mirror_changes(viewer *watching, const char *frame, size_t size) {
    subscriber *self = (subscriber *)watching;
    const scened_replica_changes *changes = scened_replica_get_changes(watching->replica);
    if (changes->reset)
        self->mirror.count = 0;
    mirror_fields(self, changes->added, false);
    mirror_fields(self, changes->changed, true);
    for (size_t i = 0; i < changes->removed.count; i++)
        mirrored(self, changes->removed.ids[i])->is_known = false;
    for (size_t i = 0; i < changes->left.count; i++)
        mirrored(self, changes->left.ids[i])->is_known = false;
    for (size_t i = 0; i < changes->moved.count; i++)
        mirrored(self, changes->moved.ids[i])->world =
            world_of(watching->replica, changes->moved.ids[i]);
    nodes_left += changes->left.count;
    split_frames += !scened_replica_get_state(watching->replica)->is_whole;
}

// ---- Subscribing -------------------------------------------------------------------------------

static view_options random_options(void) {
    static const double rates[] = {1, 10, 25}, precisions[] = {0.001, 0.001, 0.05, 1e-6};
    uint64_t *seed = &editing.seed;
    view_options options = {.under = one_in(&editing, 4) ? any_node(&editing) : SCENED_ROOT};
    if (scened_parent(scene, options.under) && one_in(&editing, 2))
        options.under = scened_parent(scene, options.under);
    options.without = one_in(&editing, 4) ? group_names[random_below(seed, 3)] : NULL;
    options.visible_only = one_in(&editing, 4);
    options.radius = one_in(&editing, 3) ? random_between(seed, 10, 60) : 0;
    options.near_group = one_in(&editing, 2) ? group_names[random_below(seed, 3)] : NULL;
    options.is_near_eye = one_in(&editing, 2);
    options.rate = one_in(&editing, 3) ? rates[random_below(seed, 3)] : 0;
    options.precision = one_in(&editing, 2) ? precisions[random_below(seed, 4)] : 0;
    options.is_local = one_in(&editing, 2);
    return options;
}

static void subscribe(subscriber *self, view_options options) {
    char text[1000], *at = text;
    at += sprintf(at, ",\"under\":%" PRIu64 ",\"visibleOnly\":%s,\"space\":\"%s\"", options.under,
                  options.visible_only ? "true" : "false", options.is_local ? "local" : "world");
    if (options.without)
        at += sprintf(at, ",\"without\":[\"%s\",\"unused\"]", options.without);
    if (options.rate)
        at += sprintf(at, ",\"rate\":%g", options.rate);
    if (options.precision)
        at += sprintf(at, ",\"encoding\":\"binary\",\"precision\":%g", options.precision);
    if (options.radius) {
        at += sprintf(at, ",\"near\":{\"radius\":%.17g,", options.radius);
        if (options.near_group)
            at += sprintf(at, "\"group\":\"%s\",", options.near_group);
        sprintf(at, options.is_near_eye ? "\"node\":%" PRIu64 "}" : "\"position\":[5,0,0]}",
                editing.eye);
    }
    self->options = options;
    viewer_read(&self->watching); // So that the request runs now, while `under` is there.
    viewer_subscribe(&self->watching, text);
    viewer_read_some(&self->watching);
}

// ---- Comparing ---------------------------------------------------------------------------------

static bool is_within(scened_id node, scened_id top) {
    while (node && node != top)
        node = scened_parent(scene, node);
    return node == top;
}

/// For a node whose parent the subscriber has. Just beyond the radius, either answer is right.
static bool should_have(const subscriber *self, scened_id node, const scened_node_info *info) {
    const view_options *options = &self->options;
    if (node == SCENED_ROOT)
        return true;
    if (!is_within(options->under, SCENED_ROOT) ||
        (!is_within(node, options->under) && !is_within(options->under, node)) ||
        (options->visible_only && !info->is_visible))
        return false;
    if (options->without && (scened_in_group(scene, node, options->without) ||
                             scened_in_group(scene, SCENED_ROOT, options->without)))
        return false;
    if (!options->radius ||
        (options->near_group ? !scened_in_group(scene, node, options->near_group)
                             : info->parent != options->under))
        return true;
    scened_vec3 center =
        options->is_near_eye ? scene_pose(editing.eye, false).origin : VEC(5, 0, 0);
    double distance = vec3_length(vec3_sub(scene_pose(node, false).origin, center));
    return distance <= options->radius ||
           (distance <= 1.1 * options->radius && scened_replica_has(self->watching.replica, node));
}

static void compare_node(subscriber *self, scened_id node, const scened_node_info *truth) {
    scened_replica *replica = self->watching.replica;
    scened_replica_info got = info_of(replica, node);
    assert_string_equal(got.name, truth->name);
    assert_string_equal(got.type, truth->type);
    assert_int_equal(got.parent, truth->parent);
    assert_int_equal(got.depth, truth->depth);
    assert_int_equal(got.visible, truth->visible);
    assert_int_equal(got.is_visible, truth->is_visible);
    assert_int_equal(got.layer, truth->layer);
    assert_int_equal(got.effective_layer, truth->effective_layer);
    assert_int_equal(got.process_mode, truth->process_mode);
    assert_int_equal(got.group_count, truth->group_count);
    for (size_t i = 0; i < got.group_count; i++)
        assert_string_equal(got.groups[i], scened_group_at(scene, node, i));
    const char *props;
    assert_ok(scened_get_props(scene, node, &props));
    assert_string_equal(got.props, props);
    scened_box box = {0}, true_box = {0};
    assert_int_equal(scened_replica_get_bounds(replica, node, &box),
                     scened_get_bounds(scene, node, &true_box));
    assert_memory_equal(&box, &true_box, sizeof box);
    assert_pose_is_within(replica, node,
                          accuracy_of(self->options.precision, self->options.is_local));

    const mirrored_node *copy = mirrored(self, node);
    assert_true(copy->is_known && copy->parent == got.parent && copy->is_visible == got.is_visible);
    assert_mat4(copy->world, world_of(replica, node), 0);
    nodes_compared++;
}

static void compare_draw_order(scened_replica *replica) {
    scened_id_list truth = {0};
    assert_ok(scened_draw_order(scene, &truth));
    size_t kept = 0;
    for (size_t i = 0; i < truth.count; i++)
        if (scened_replica_has(replica, truth.ids[i]))
            truth.ids[kept++] = truth.ids[i];
    scened_id_span got = draw_order_of(replica);
    assert_int_equal(got.count, kept);
    for (size_t i = 0; i < kept; i++)
        assert_int_equal(got.ids[i], truth.ids[i]);
    scened_id_list_free(&truth);
}

static void compare(subscriber *self) {
    scened_replica *replica = self->watching.replica;
    scened_id in_replica = SCENED_ROOT;
    for (scened_id node = SCENED_ROOT; node;) {
        scened_node_info info;
        assert_ok(scened_get_info(scene, node, &info));
        if (!should_have(self, node, &info)) {
            node = scened_skip(scene, SCENED_ROOT, node);
            continue;
        }
        assert_int_equal(in_replica, node);
        compare_node(self, node, &info);
        node = scened_next(scene, SCENED_ROOT, node);
        in_replica = scened_replica_next(replica, SCENED_ROOT, in_replica);
    }
    assert_int_equal(in_replica, SCENED_NO_NODE);
    compare_draw_order(replica);
    const scened_replica_state *state = scened_replica_get_state(replica);
    scened_id camera = scened_camera(scene);
    assert_int_equal(state->camera, scened_replica_has(replica, camera) ? camera : SCENED_NO_NODE);
    assert_int_equal(state->paused, scened_is_paused(scene));
}

// ---- Playing -----------------------------------------------------------------------------------

/// Large props fill the queue of a subscriber that has stalled, and make frames that must be split.
static void set_ballast(bool is_heavy) {
    static scened_id nodes[BALLAST_NODES];
    char *text = repeated("\"", "x", BALLAST_BYTES, "\"");
    for (int i = 0; i < BALLAST_NODES; i++) {
        if (is_heavy) {
            nodes[i] = add_node(any_node(&editing), VEC(1, 0, 0));
            assert_ok(scened_set_prop(scene, nodes[i], "ballast", text));
        } else if (scened_exists(scene, nodes[i])) {
            assert_ok(scened_set_prop(scene, nodes[i], "ballast", NULL));
        }
    }
    free(text);
}

static void take_turn(subscriber *self, const subscriber *other) {
    if (self->stalled_rounds > 0) {
        self->stalled_rounds--;
        if (one_in(&editing, 4))
            viewer_read_some(&self->watching);
    } else if (one_in(&editing, 15)) {
        self->stalled_rounds = (int)random_below(&editing.seed, 30);
    } else if (one_in(&editing, 25)) { // Equal options make subscribers share their frames.
        bool can_share = is_within(other->options.under, SCENED_ROOT) && one_in(&editing, 2);
        subscribe(self, can_share ? other->options : random_options());
    } else if (one_in(&editing, 8)) {
        viewer_sync(&self->watching);
        compare(self);
    } else {
        viewer_read(&self->watching);
        if (!self->options.rate && one_in(&editing, 8))
            compare(self);
    }
}

static void play(uint64_t seed) {
    print_message("seed %" PRIu64 "\n", seed);
    editing = start_editing(seed, 60);
    subscriber all[SUBSCRIBERS] = {0};
    for (int i = 0; i < SUBSCRIBERS; i++) {
        all[i].watching = viewer_open(0);
        all[i].watching.on_frame = mirror_changes;
        subscribe(&all[i], random_options());
    }
    for (int round = 0; round < ROUNDS; round++) {
        if (round % 50 == 20 || round % 50 == 24)
            set_ballast(round % 50 == 20);
        for (size_t edits = random_below(&editing.seed, 12); edits; edits--)
            edit_at_random(&editing);
        step(1 + random_below(&editing.seed, 3));
        for (int i = 0; i < SUBSCRIBERS; i++)
            take_turn(&all[i], &all[(i + 1) % SUBSCRIBERS]);
    }
    for (int i = 0; i < SUBSCRIBERS; i++) {
        edit_at_random(&editing);
        viewer_sync(&all[i].watching);
        compare(&all[i]);
        viewer_close(&all[i].watching);
        free(all[i].mirror.items);
    }
}

static void replicas_equal_their_views(void **state) {
    const char *chosen = getenv("SCENED_SEED");
    if (chosen) {
        play(strtoull(chosen, NULL, 10));
        return;
    }
    for (uint64_t seed = 1; seed <= SEEDS; seed++)
        play(seed);
    print_message("%zu nodes compared, %zu left a view, %zu parts of split frames\n",
                  nodes_compared, nodes_left, split_frames);
    assert_true(nodes_compared > 10000 && nodes_left > 1000 && split_frames > 10);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(replicas_equal_their_views)};
    return cmocka_run_group_tests(tests, NULL, close_server);
}
