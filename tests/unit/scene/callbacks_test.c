// When callbacks run, and in what order.
#include "tests/unit/scene/fixture.h"
#include "tests/unit/scene/trace.h"

static void send(scened_id node, const char *event) {
    assert_ok(scened_send_input(scene, node, event, 1));
}

static void parents_enter_first_and_children_do_all_else_first(void **state) {
    register_trace("trace", "");
    assert_ok(scened_attach_behavior(scene, ROOT, "trace", NULL));
    assert_trace("+/ !/");
    build_traced(ROOT, "a(b(c)d)e");
    assert_trace("+a +b +c +d +e !c !b !d !a !e");
    tick();
    assert_trace("tc tb td ta te t/");
    assert_ok(scened_process(scene, 0.1, 0.5));
    assert_trace("pc pb pd pa pe p/");
    assert_ok(scened_remove(scene, NODE(a)));
    assert_trace("-c -b -d -a");
    close_scene(NULL);
    assert_trace("");
}

static void passes_follow_the_tree_as_it_changes(void **state) {
    start_trace("a(bc)d");
    assert_ok(scened_reorder(scene, NODE(d), 0));
    assert_ok(scened_reparent(scene, NODE(c), NODE(a), 0, SCENED_KEEP_LOCAL));
    tick();
    assert_trace("td tc tb ta");
    assert_ok(move_under(NODE(a), NODE(d)));
    assert_trace("-c -b -a +a +c +b");
    tick();
    assert_trace("tc tb ta td");
}

static void a_node_is_ready_once_but_its_duplicate_is_new(void **state) {
    start_trace("a(b)");
    assert_ok(scened_detach(scene, NODE(a)));
    assert_trace("-b -a");
    build_traced(NODE(b), "c");
    tick();
    end_frame();
    assert_trace("");
    scened_set_paused(scene, true);
    assert_ok(move_under(NODE(a), ROOT));
    assert_trace("+a +b +c !c");
    duplicate(NODE(b), ROOT);
    assert_trace("+b +c !c !b");
    assert_ok(scened_detach(scene, NODE(b)));
    assert_ok(scened_remove(scene, NODE(b)));
    assert_trace("-c -b");
}

static void behaviors_run_in_the_order_they_were_attached(void **state) {
    register_trace("second", "2");
    register_trace("trace", "");
    build_traced(ROOT, "a");
    assert_ok(scened_attach_behavior(scene, NODE(a), "second", NULL));
    assert_ok(scened_attach_behavior(scene, NODE(a), "trace", "{\"new\":true}"));
    tick();
    assert_trace("+a !a +a2 !a2 ta ta2");
    assert_ok(scened_detach_behavior(scene, NODE(a), "trace"));
    assert_ok(scened_detach_behavior(scene, NODE(a), "trace"));
    assert_ok(scened_attach_behavior(scene, NODE(a), "trace", NULL));
    tick();
    assert_trace("-a +a !a ta2 ta");
    duplicate(NODE(a), ROOT);
    assert_trace("+a2 +a !a2 !a");
}

static void lifecycle_callbacks_wait_for_the_outermost_batch(void **state) {
    start_trace("a(b)c");
    assert_ok(scened_begin_batch(scene));
    build_traced(NODE(c), "d(e)");
    assert_ok(scened_remove(scene, NODE(a)));
    assert_trace("");
    assert_ok(scened_commit_batch(scene));
    assert_trace("-b -a +d +e !e !d");

    assert_ok(scened_begin_batch(scene));
    build_traced(ROOT, "x(y)");
    assert_ok(scened_remove(scene, NODE(x)));
    assert_ok(scened_commit_batch(scene));
    tick();
    assert_trace("te td tc");
}

static void a_rollback_leaves_no_callback_behind(void **state) {
    start_trace("a(b)c");
    assert_ok(scened_begin_batch(scene));
    build_traced(ROOT, "x");
    assert_ok(move_under(NODE(b), NODE(c)));
    assert_ok(scened_detach_behavior(scene, NODE(c), "trace"));
    assert_ok(scened_remove(scene, NODE(a)));
    send(ROOT, "{\"type\":\"b\"}");
    assert_ok(scened_rollback_batch(scene));
    add(ROOT, "y");
    tick();
    assert_trace("ib tb ta tc");
}

static void process_modes_decide_who_runs_while_paused(void **state) {
    start_trace("ip(q)w(x)a(b)d(e(f))");
    assert_ok(scened_set_process_mode(scene, NODE(p), SCENED_PROCESS_PAUSABLE));
    assert_ok(scened_set_process_mode(scene, NODE(w), SCENED_PROCESS_WHEN_PAUSED));
    assert_ok(scened_set_process_mode(scene, NODE(a), SCENED_PROCESS_ALWAYS));
    assert_ok(scened_set_process_mode(scene, NODE(d), SCENED_PROCESS_DISABLED));
    assert_ok(scened_set_process_mode(scene, NODE(f), SCENED_PROCESS_ALWAYS));
    tick();
    assert_trace("ti tq tp tb ta tf");
    scened_set_paused(scene, true);
    send(ROOT, "{\"type\":\"key\"}");
    tick();
    assert_ok(scened_process(scene, 0.1, 0));
    assert_trace("ix iw ib ia if tx tw tb ta tf px pw pb pa pf");
    assert_int_equal(scened_tick_count(scene), 2);
    assert_true(info_of(NODE(x)).is_processed && !info_of(NODE(q)).is_processed);
    assert_ok(scened_set_process_mode(scene, ROOT, SCENED_PROCESS_ALWAYS));
    tick();
    assert_trace("ti tx tw tb ta tf");
}

static void input_goes_up_its_subtree_until_it_is_handled(void **state) {
    start_trace("a(b(c)d)e");
    send(ROOT, "{\"type\":\"b\"}");
    send(NODE(b), "{\"type\":\"e\"}");
    send(NODE(e), "{\"type\":\"unhandled\"}");
    assert_ok(scened_process(scene, 0.1, 0));
    assert_trace("pc pb pd pa pe");
    tick();
    assert_trace("ic ib ic ib ie tc tb td ta te");
    send(NODE(b), "{\"type\":\"lost\"}");
    send(NODE(d), "{\"type\":\"lost\"}");
    assert_ok(scened_remove(scene, NODE(b)));
    assert_ok(scened_detach(scene, NODE(d)));
    tick();
    assert_trace("-c -b -d ta te");
}

static void input_is_checked_and_bounded(void **state) {
    assert_status(scened_send_input(scene, ROOT, "{", 1), SCENED_PARSE_ERROR);
    assert_invalid(scened_send_input(scene, ROOT, "[]", 1));
    assert_refused(scened_send_input(scene, ROOT, "{}", 1), SCENED_INVALID_ARGUMENT, "type");
    assert_invalid(scened_send_input(scene, ROOT, "{\"type\":1}", 1));
    char *largest = repeated("{\"type\":\"", "x", SCENED_MAX_INPUT_SIZE - 11, "\"}");
    char *too_large = repeated("{\"type\":\"", "x", SCENED_MAX_INPUT_SIZE - 10, "\"}");
    assert_status(scened_send_input(scene, ROOT, too_large, 1), SCENED_LIMIT);
    // Each client gets three quarters of what is left, and the scene has room of its own.
    const struct {
        uint64_t client;
        int events;
    } shares[] = {{1, 95}, {2, 24}, {3, 6}, {0, 127}};
    for (size_t i = 0; i < sizeof shares / sizeof *shares; i++) {
        for (int sent = 0; sent < shares[i].events; sent++)
            assert_ok(scened_send_input(scene, ROOT, largest, shares[i].client));
        assert_refused(scened_send_input(scene, ROOT, largest, shares[i].client), SCENED_LIMIT,
                       "input");
    }
    tick();
    send(ROOT, largest);
    free(largest);
    free(too_large);
}

static void nudge_b(void) {
    assert_vec3(world_position_of(NODE(b)), VEC(2, 0, 0), 0);
    assert_ok(scened_translate(scene, NODE(b), VEC(1, 0, 0), SCENED_PARENT));
    assert_vec3(world_position_of(NODE(b)), VEC(3, 0, 0), 0);
}

static void world_changes_are_told_once_and_their_edits_come_next_frame(void **state) {
    start_trace("bc");
    build(ROOT, "a");
    assert_ok(move_under(NODE(b), NODE(a)));
    assert_ok(scened_set_position(scene, NODE(a), VEC(1, 0, 0)));
    assert_ok(scened_set_position(scene, NODE(b), VEC(1, 0, 0)));
    scened_set_paused(scene, true);
    when("wb", nudge_b);
    assert_string_equal(moved_in_frame(), "ba");
    assert_trace("-b +b wb");
    assert_string_equal(moved_in_frame(), "b");
    assert_trace("wb");
    end_frame();
    assert_trace("");
}

static void children_exit_first_whatever_else_the_batch_did(void **state) {
    start_trace("a(b)c");
    assert_ok(scened_begin_batch(scene));
    assert_ok(scened_attach_behavior(scene, NODE(a), "trace", "{\"n\":1}"));
    assert_ok(scened_remove(scene, NODE(a)));
    assert_ok(scened_commit_batch(scene));
    assert_trace("-b -a");
}

static void an_inner_rollback_hides_no_exit(void **state) {
    start_trace("a(b)c");
    assert_ok(scened_begin_batch(scene));
    for (int keeps = 0; keeps < 2; keeps++) {
        assert_ok(scened_begin_batch(scene));
        assert_ok(move_under(NODE(a), NODE(c)));
        assert_ok(keeps ? scened_commit_batch(scene) : scened_rollback_batch(scene));
    }
    assert_ok(scened_commit_batch(scene));
    assert_trace("-b -a +a +b");
}

static double seen_turn;

static void note_turn(const scened_context *self, double delta) {
    seen_turn = euler_of(self->node).y;
}

static void built_ins_keep_their_turn_among_other_behaviors(void **state) {
    assert_ok(scened_register_behavior(
        scene, &(scened_behavior){.name = "note", .on_physics_process = note_turn}));
    build(ROOT, "abcde");
    for (const char *at = "abcde"; *at; at++) {
        if (*at == 'c')
            assert_ok(scened_attach_behavior(scene, NODE(c), "note", NULL));
        assert_ok(scened_attach_behavior(scene, lettered[(int)*at], "spin", NULL));
    }
    assert_ok(scened_set_process_mode(scene, NODE(d), SCENED_PROCESS_DISABLED));
    tick();
    assert_ok(scened_attach_behavior(scene, NODE(b), "spin", "{\"phase\":\"process\"}"));
    tick();
    assert_near(seen_turn, 0.25, 1e-12);
    assert_ok(scened_process(scene, 1, 0));
    const double turns[] = {0.5, 1.25, 0.5, 0, 0.5};
    for (int i = 0; i < 5; i++)
        assert_near(euler_of(lettered['a' + i]).y, turns[i], 1e-12);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCENE_TEST(parents_enter_first_and_children_do_all_else_first),
        SCENE_TEST(passes_follow_the_tree_as_it_changes),
        SCENE_TEST(a_node_is_ready_once_but_its_duplicate_is_new),
        SCENE_TEST(behaviors_run_in_the_order_they_were_attached),
        SCENE_TEST(lifecycle_callbacks_wait_for_the_outermost_batch),
        SCENE_TEST(a_rollback_leaves_no_callback_behind),
        SCENE_TEST(process_modes_decide_who_runs_while_paused),
        SCENE_TEST(input_goes_up_its_subtree_until_it_is_handled),
        SCENE_TEST(input_is_checked_and_bounded),
        SCENE_TEST(world_changes_are_told_once_and_their_edits_come_next_frame),
        SCENE_TEST(children_exit_first_whatever_else_the_batch_did),
        SCENE_TEST(an_inner_rollback_hides_no_exit),
        SCENE_TEST(built_ins_keep_their_turn_among_other_behaviors),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
