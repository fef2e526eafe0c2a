// Callbacks that edit the tree which is calling them.
#include "tests/unit/scene/fixture.h"
#include "tests/unit/scene/trace.h"

static void remove_a(void) {
    assert_ok(scened_remove(scene, NODE(a)));
}

static void remove_c(void) {
    assert_ok(scened_remove(scene, NODE(c)));
}

static void detach_a(void) {
    assert_ok(scened_detach(scene, NODE(a)));
}

static void move_a_under_d(void) {
    assert_ok(move_under(NODE(a), NODE(d)));
}

static void add_x_under_d(void) {
    build_traced(NODE(d), "x");
}

static void untrace_b(void) {
    assert_ok(scened_detach_behavior(scene, NODE(b), "trace"));
}

static void disable_a(void) {
    assert_ok(scened_set_process_mode(scene, NODE(a), SCENED_PROCESS_DISABLED));
}

static void pause_scene(void) {
    scened_set_paused(scene, true);
}

static void send_to_d(void) {
    assert_ok(scened_send_input(scene, NODE(d), "{\"type\":\"d\"}", 1));
}

static void leave_a_batch_open(void) {
    assert_ok(scened_begin_batch(scene));
    remove_a();
}

static void misuse_time_and_batches(void) {
    assert_status(scened_physics_tick(scene, 1), SCENED_CONFLICT);
    assert_status(scened_process(scene, 1, 0), SCENED_CONFLICT);
    assert_status(scened_end_frame(scene), SCENED_CONFLICT);
    assert_status(scened_commit_batch(scene), SCENED_CONFLICT);
}

static void a_pass_copes_with_each_kind_of_edit(void **state) {
    const struct {
        void (*action)(void);
        const char *this_tick, *next_tick;
    } cases[] = {
        {remove_a, "tb -b -c -a td", "td"},
        {remove_c, "tb -c ta td", "tb ta td"},
        {detach_a, "tb -b -c -a td", "td"},
        {move_a_under_d, "tb -b -c -a +a +b +c tc ta td", "tb tc ta td"},
        {add_x_under_d, "tb +x !x tc ta td", "tb tc ta tx td"},
        {untrace_b, "tb -b tc ta td", "tc ta td"},
        {disable_a, "tb td", "td"},
        {pause_scene, "tb", ""},
        {send_to_d, "tb tc ta td", "id tb tc ta td"},
        {leave_a_batch_open, "tb tc ta td", "tb tc ta td"},
        {misuse_time_and_batches, "tb tc ta td", "tb tc ta td"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        start_trace("a(bc)d");
        when("tb", cases[i].action);
        tick();
        assert_trace(cases[i].this_tick);
        tick();
        assert_trace(cases[i].next_tick);
    }
}

static void input_copes_with_edits(void **state) {
    start_trace("a(bc)d");
    assert_ok(scened_send_input(scene, ROOT, "{\"type\":\"key\"}", 1));
    assert_ok(scened_send_input(scene, NODE(a), "{\"type\":\"key\"}", 1));
    when("ib", remove_a);
    tick();
    assert_trace("ib -b -c -a id td");
    send_to_d();
    when("id", send_to_d);
    tick();
    assert_trace("id td");
    tick();
    assert_trace("id td");
}

static void a_node_that_is_removed_as_it_enters_hears_no_more(void **state) {
    start_trace("");
    when("+b", remove_a);
    build_traced(ROOT, "a(bc)d");
    tick();
    assert_contains(trace.text, "-b -a");
    assert_contains(trace.text, "!d");
    assert_null(strchr(trace.text, 'c'));
    assert_null(strstr(trace.text, "!a"));
    assert_null(strstr(trace.text, "!b"));
    assert_tree("d");
}

static void read_and_edit_the_removed(void) {
    assert_vec3(world_position_of(NODE(b)), VEC(1, 2, 3), 0);
    assert_string_equal(props_of(NODE(b)), "{\"hp\":0}");
    assert_int_equal(scened_parent(scene, NODE(b)), NODE(a));
    assert_status(move_under(NODE(b), ROOT), SCENED_NOT_FOUND);
    assert_status(move_under(NODE(d), NODE(b)), SCENED_NOT_FOUND);
    assert_status(scened_add(scene, NODE(b), NULL, NULL), SCENED_NOT_FOUND);
    assert_status(scened_remove(scene, NODE(a)), SCENED_NOT_FOUND);
    add_x_under_d();
}

static void a_removed_node_can_be_read_until_it_has_exited(void **state) {
    start_trace("z(a(b))d");
    assert_ok(scened_set_position(scene, NODE(z), VEC(1, 0, 0)));
    assert_ok(scened_set_position(scene, NODE(a), VEC(0, 2, 3)));
    assert_ok(scened_set_prop(scene, NODE(b), "hp", "0"));
    when("-b", read_and_edit_the_removed);
    remove_a();
    assert_trace("-b -a +x !x");
    assert_false(scened_exists(scene, NODE(b)));
    assert_tree("zd(x)");
}

static void an_exit_may_remove_the_parent(void **state) {
    start_trace("a(b(c)d)");
    when("-c", remove_a);
    assert_ok(scened_remove(scene, NODE(b)));
    assert_trace("-c -b -d -a");
    assert_int_equal(scened_node_count(scene), 1);
}

static void a_world_change_may_remove_other_moved_nodes(void **state) {
    start_trace("a(bc)");
    assert_ok(scened_set_position(scene, NODE(a), VEC(1, 0, 0)));
    when("wb", remove_a);
    end_frame();
    assert_string_equal(strchr(trace.text, '-'), "-b -c -a");
}

static size_t offspring, births;

static void breed(const scened_context *self) {
    births++;
    for (size_t i = 0; i < offspring; i++)
        assert_ok(scened_attach_behavior(scene, add(ROOT, NULL), "breed", NULL));
}

static void flee(const scened_context *self) {
    births++;
    assert_ok(move_under(self->node, scened_parent(scene, self->node) == ROOT ? NODE(a) : ROOT));
}

static void endless_chains_are_stopped_and_logged(void **state) {
    const scened_behavior endless[] = {{.name = "breed", .on_ready = breed},
                                       {.name = "breed", .on_enter_scene = flee}};
    for (size_t i = 0; i < COUNT_OF(endless); i++) {
        start_trace("a");
        assert_ok(scened_register_behavior(scene, &endless[i]));
        offspring = 1;
        births = 0;
        assert_ok(scened_attach_behavior(scene, add(ROOT, NULL), "breed", NULL));
        assert_in_range(births, SCENED_MAX_CALLBACK_ROUNDS / 2, SCENED_MAX_CALLBACK_ROUNDS + 1);
        assert_contains(buffer_text(&logged), "callbacks");

        births = 0;
        build_traced(ROOT, "b");
        tick();
        assert_trace("+b !b ta tb");
        assert_int_equal(births, 0);
    }
}

static void a_chain_that_doubles_is_stopped_by_its_count(void **state) {
    assert_ok(
        scened_register_behavior(scene, &(scened_behavior){.name = "breed", .on_ready = breed}));
    offspring = 2;
    births = 0;
    assert_ok(scened_attach_behavior(scene, ROOT, "breed", NULL));
    assert_in_range(births, SCENED_MAX_CHAINED_CALLBACKS / 4, SCENED_MAX_CHAINED_CALLBACKS + 1);
    assert_contains(buffer_text(&logged), "callbacks");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCENE_TEST(a_pass_copes_with_each_kind_of_edit),
        SCENE_TEST(input_copes_with_edits),
        SCENE_TEST(a_node_that_is_removed_as_it_enters_hears_no_more),
        SCENE_TEST(a_removed_node_can_be_read_until_it_has_exited),
        SCENE_TEST(an_exit_may_remove_the_parent),
        SCENE_TEST(a_world_change_may_remove_other_moved_nodes),
        SCENE_TEST(endless_chains_are_stopped_and_logged),
        SCENE_TEST(a_chain_that_doubles_is_stopped_by_its_count),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
