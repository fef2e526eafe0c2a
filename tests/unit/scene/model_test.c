// Seeded random edits, from outside and from inside callbacks, checked against a simple model.
#include "tests/unit/scene/fixture.h"
#include "tests/unit/scene/model.h"
#include "tests/unit/support/random.h"

/// The state of the behavior "agent", which checks each call and sometimes edits.
typedef struct agent {
    bool entered, ready;
    uint64_t last_tick;
} agent;

static struct {
    uint64_t seed;
    size_t wanted_nodes;
    size_t edits_left;  ///< For callbacks.
    bool model_is_late; ///< The scene is inside an edit that the model has yet to follow.
    bool in_callback;
    scened_id newest_before_tick;
    scened_id ticked[MODEL_IDS];
    size_t ticked_count, living_agents;
} run;

static size_t pick(size_t limit) {
    return random_below(&run.seed, limit);
}

static scened_id pick_node(void) {
    for (;;) {
        scened_id node = 1 + pick(model.last_id);
        if (M(node).alive && (model_in_scene(node) || pick(4) == 0))
            return node;
    }
}

static void check_world(scened_id node, affine expected) {
    scened_mat4 matrix = affine_to_mat4(&expected);
    double size = 1;
    for (int i = 0; i < 16; i++)
        size = fmax(size, fabs(matrix.m[i]));
    // Axes are floats, so the way out to a far ancestor and back leaves its share of error.
    double farthest = 0;
    for (scened_id above = node; above; above = M(above).parent)
        farthest = fmax(farthest, vec3_length(world_position_of(above)));
    assert_mat4(world_matrix_of(node), matrix, size * 1e-3 + farthest * 1e-5);
}

static void adopt_local(scened_id node) {
    scened_mat4 local = matrix_of(node);
    M(node).local = affine_from_mat4(&local);
    M(node).written = true;
}

static void edit_transform(scened_id node) {
    scened_vec3 v = random_vec3(&run.seed, -2, 2);
    scened_mat4 sheared = {{1, 0, 0, 0, v.x / 20, 1, 0, 0, 0, 0, -1, 0, v.y, v.z, 0, 1}};
    size_t kind = pick(6);
    assert_ok(kind == 0   ? scened_set_position(scene, node, v)
              : kind == 1 ? scened_set_euler(scene, node, v)
              : kind == 2 ? scened_set_scale(scene, node, random_vec3(&run.seed, 0.95, 1.05))
              : kind == 3 ? scened_set_matrix(scene, node, &sheared)
              : kind == 4 ? scened_rotate(scene, node, v, 1, (scened_space)pick(3))
                          : scened_set_poses(scene, 1, &node, (double *)&v, (float[]){1, 2, 3, 4}));
    adopt_local(node);
}

static void edit_field(scened_id node) {
    switch (pick(4)) {
    case 0:
        M(node).name[0] = (char)('a' + pick(26));
        assert_ok(scened_set_name(scene, node, M(node).name));
        break;
    case 1:
        M(node).hidden = pick(4) == 0;
        assert_ok(scened_set_visible(scene, node, !M(node).hidden));
        break;
    case 2:
        M(node).layer = (int)pick(4) - 1;
        assert_ok(scened_set_layer(scene, node, M(node).layer));
        break;
    default:
        M(node).mode = (scened_process_mode)pick(5);
        assert_ok(scened_set_process_mode(scene, node, M(node).mode));
    }
}

static void edit_parent(scened_id node, scened_id parent, size_t index) {
    scened_keep keep = (scened_keep)pick(2);
    affine world = model_world(node);
    scened_status status = scened_reparent(scene, node, parent, index, keep);
    assert_status(status, model_is_under(parent, node) ? SCENED_CYCLE : SCENED_OK);
    if (status != SCENED_OK)
        return;
    bool is_new_parent = parent != M(node).parent;
    model_unlink(node);
    model_link(node, parent, index);
    if (is_new_parent)
        adopt_local(node);
    if (keep == SCENED_KEEP_WORLD)
        check_world(node, world);
}

static void edit_once(scened_id node) {
    size_t kind = pick(20), index = pick(3) ? pick(6) : SCENED_LAST;
    bool has_room = model.alive < run.wanted_nodes && model.last_id < MODEL_IDS - 100;
    run.model_is_late = true;
    if (kind < 4 && has_room) {
        model_node fields = {.name = {(char)('a' + pick(26))}, .layer = -1};
        fields.local.axes = BASIS_IDENTITY;
        scened_id parent = pick(6) ? node : ROOT, made;
        assert_ok(scened_insert(scene, parent, index, fields.name, &made));
        assert_int_equal(model_new(fields), made);
        model_link(made, parent, index);
    } else if (kind < 8) {
        edit_transform(node);
    } else if (kind < 10) {
        edit_field(node);
    } else if (kind < 13) {
        M(node).has_agent = kind != 10;
        assert_ok(M(node).has_agent ? scened_attach_behavior(scene, node, "agent", NULL)
                                    : scened_detach_behavior(scene, node, "agent"));
    } else if (kind == 13 || node == ROOT) {
        check_world(node, model_world(node));
    } else if (kind < 17) {
        edit_parent(node, kind == 14 && M(node).parent ? M(node).parent : pick_node(), index);
    } else if (kind == 17 && has_room && model_size(node) < 30) {
        scened_id parent = pick(2) ? pick_node() : SCENED_NO_NODE, copy = duplicate(node, parent);
        assert_int_equal(model_copy(node), copy);
        model_link(copy, parent ? parent : M(node).parent, SCENED_LAST);
    } else if (kind == 18 && pick(3) == 0) {
        assert_ok(scened_detach(scene, node));
        model_unlink(node);
    } else if (kind == 19 && (!has_room || model_size(node) < 4)) {
        assert_ok(scened_remove(scene, node));
        model_unlink(node);
        model_kill(node);
    }
    run.model_is_late = false;
}

static void edit_in_batch(int depth) {
    model_tree *saved = pick(2) ? memcpy(malloc(sizeof model), &model, sizeof model) : NULL;
    assert_ok(scened_begin_batch(scene));
    for (size_t count = pick(12); count > 0; count--) {
        if (depth < 2 && pick(10) == 0)
            edit_in_batch(depth + 1);
        else
            edit_once(pick_node());
    }
    if (saved)
        model = *saved;
    assert_ok(saved ? scened_rollback_batch(scene) : scened_commit_batch(scene));
    free(saved);
}

/// Most edits from a callback are to its own node or that node's parent.
static void act(const scened_context *self) {
    assert_false(run.in_callback);
    if (run.model_is_late)
        return;
    run.in_callback = true;
    while (run.edits_left && pick(3) == 0) {
        run.edits_left--;
        scened_id node = pick(2) ? self->node : M(self->node).parent;
        if (pick(10) == 0)
            edit_in_batch(1);
        else
            edit_once(M(node).alive && pick(4) ? node : pick_node());
    }
    run.in_callback = false;
}

static void agent_enter(const scened_context *self) {
    agent *own = self->state;
    assert_false(own->entered);
    assert_true(info_of(self->node).in_scene);
    own->entered = true;
    run.living_agents++;
    act(self);
}

static void agent_ready(const scened_context *self) {
    agent *own = self->state;
    assert_true(own->entered && !own->ready);
    own->ready = true;
    act(self);
}

static void agent_exit(const scened_context *self) {
    agent *own = self->state;
    assert_true(own->entered);
    assert_true(info_of(self->node).name[0] == M(self->node).name[0]);
    own->entered = false;
    run.living_agents--;
    act(self);
}

static void agent_tick(const scened_context *self, double delta) {
    agent *own = self->state;
    assert_true(own->entered && own->ready && M(self->node).has_agent);
    assert_true(model_is_processed(self->node, scened_is_paused(scene)));
    assert_true(self->node <= run.newest_before_tick);
    assert_int_not_equal(own->last_tick, scened_tick_count(scene) + 1);
    own->last_tick = scened_tick_count(scene) + 1;
    run.ticked[run.ticked_count++] = self->node;
    act(self);
}

static bool agent_input(const scened_context *self, const scened_input *input) {
    assert_true(model_is_processed(self->node, scened_is_paused(scene)));
    act(self);
    run.newest_before_tick = MODEL_IDS;
    return pick(20) == 0;
}

static void agent_moved(const scened_context *self) {
    assert_true(model_in_scene(self->node) && M(self->node).has_agent);
    check_world(self->node, model_world(self->node));
    act(self);
}

static size_t check_tick_order(scened_id node, size_t seen) {
    for (scened_id child = M(node).first; child; child = M(child).next)
        seen = check_tick_order(child, seen);
    if (M(node).has_agent && model_is_processed(node, scened_is_paused(scene)))
        assert_int_equal(run.ticked[seen++], node);
    return seen;
}

static void check_path(scened_id node) {
    const char *path = path_of(node);
    scened_id expected, found;
    assert_int_equal(path != NULL, model_in_scene(node));
    if (!path || node == ROOT)
        return;
    bool is_unique = model_find(ROOT, path, &expected) == 1;
    assert_status(scened_find_path(scene, path, &found), is_unique ? SCENED_OK : SCENED_AMBIGUOUS);
    assert_true(!is_unique || (found == node && expected == node));
}

static void check_everything(void) {
    size_t agents = 0;
    assert_int_equal(scened_node_count(scene), model_size(ROOT));
    for (scened_id node = model.last_id; node; node--) {
        assert_int_equal(scened_exists(scene, node), M(node).alive);
        if (!M(node).alive)
            continue;
        scened_node_info info = info_of(node);
        assert_int_equal(info.parent, M(node).parent);
        assert_int_equal(scened_first_child(scene, node), M(node).first);
        assert_int_equal(scened_next_sibling(scene, node), M(node).next);
        assert_string_equal(info.name, M(node).name);
        assert_int_equal(info.depth, info.parent ? info_of(info.parent).depth + 1 : 0);
        assert_int_equal(info.in_scene, model_in_scene(node));
        assert_int_equal(info.is_visible, model_is_visible(node));
        assert_int_equal(info.effective_layer, model_layer(node));
        assert_int_equal(info.is_processed, model_is_processed(node, scened_is_paused(scene)));
        check_world(node, model_world(node));
        check_path(node);
        const agent *own = scened_behavior_state(scene, node, "agent");
        assert_int_equal(own != NULL, M(node).has_agent);
        assert_true(!own || own->entered == info.in_scene);
        agents += own && own->entered;
    }
    assert_int_equal(run.living_agents, agents);
}

static void end_checked_frame(void) {
    bool is_due[MODEL_IDS] = {0}, is_listed[MODEL_IDS] = {0};
    for (scened_id node = 1; node <= model.last_id; node++)
        is_due[node] = model_in_scene(node) && model_has_moved(node);
    for (scened_id node = 1; node <= model.last_id; node++)
        M(node).written = false;
    end_frame();
    size_t count;
    const scened_id *moved = scened_moved_nodes(scene, &count);
    for (size_t i = 0; i < count; i++) {
        assert_in_range(moved[i], 1, model.last_id);
        assert_false(is_listed[moved[i]]);
        is_listed[moved[i]] = true;
    }
    for (scened_id node = 1; node <= model.last_id; node++)
        assert_true(is_listed[node] || !is_due[node]);
}

static void run_frame(void) {
    bool is_calm = pick(3) == 0;
    run.edits_left = 20;
    for (size_t count = pick(4) ? pick(run.wanted_nodes / 10 + 10) : 0; count > 0; count--) {
        if (pick(30) == 0)
            edit_in_batch(0);
        else
            edit_once(pick_node());
    }
    scened_set_paused(scene, pick(8) == 0);
    if (pick(4) == 0)
        assert_ok(scened_send_input(scene, pick(2) ? ROOT : pick_node(), "{\"type\":\"k\"}", 1));
    run.edits_left = is_calm ? 0 : 20;
    run.ticked_count = 0;
    run.newest_before_tick = model.last_id;
    tick();
    if (is_calm)
        assert_int_equal(check_tick_order(ROOT, 0), run.ticked_count);
    if (pick(20) == 0)
        check_everything();
    run.edits_left = pick(2) * 5;
    end_checked_frame();
    if (pick(10) == 0)
        check_everything();
}

static void run_seed(uint64_t seed, size_t wanted_nodes, int frames) {
    print_message("seed %zu\n", (size_t)seed);
    open_scene(NULL);
    memset(&model, 0, sizeof model);
    memset(&run, 0, sizeof run);
    run.seed = seed;
    run.wanted_nodes = wanted_nodes;
    model_new((model_node){.layer = -1, .local.axes = BASIS_IDENTITY});
    M(ROOT).written = false;
    assert_ok(scened_register_behavior(scene, &(scened_behavior){.name = "agent",
                                                                 .state_size = sizeof(agent),
                                                                 .on_enter_scene = agent_enter,
                                                                 .on_ready = agent_ready,
                                                                 .on_exit_scene = agent_exit,
                                                                 .on_physics_process = agent_tick,
                                                                 .on_input = agent_input,
                                                                 .on_world_changed = agent_moved}));
    for (int frame = 0; frame < frames; frame++)
        run_frame();
    check_everything();
    assert_string_equal(buffer_text(&logged), "");
}

static void small_scenes_follow_the_model(void **state) {
    for (uint64_t seed = 1; seed <= 8; seed++)
        run_seed(seed, 10 * seed, 250);
}

static void a_large_scene_follows_the_model(void **state) {
    run_seed(100, 3000, 200);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCENE_TEST(small_scenes_follow_the_model),
        SCENE_TEST(a_large_scene_follows_the_model),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
