// Commands that take several turns, with the scene changing under them. On the real clock a link
// gets one turn for each read, so the test decides what happens in between.
#include "tests/unit/server/fixture.h"

#define DOCUMENT "\"document\":{\"format\":\"scened\",\"version\":1,\"nodes\":[{\"depth\":0}]}"
#define SLOW_TEST(test) cmocka_unit_test_setup_teardown(test, open_real_server, close_server)

static scened_link *slow;
static scened_id shelf;

static int open_real_server(void **state) {
    scened_server_options options = test_options();
    options.clock = SCENED_CLOCK_REAL;
    reopen_server(options);
    slow = open_link();
    assert_ok(scened_add(scene, SCENED_ROOT, "shelf", &shelf));
    return 0;
}

static void begin(const char *request) {
    assert_string_equal(ask(slow, request), "");
}

static const char *await_reply(void) {
    while (!*drain(slow))
        continue;
    return received.data;
}

static void a_load_whose_parent_has_gone_leaves_nothing(void **state) {
    begin("{\"cmd\":\"load\",\"parent\":\"/shelf\"," DOCUMENT "}");
    assert_ok(scened_remove(scene, shelf));
    assert_contains(await_reply(), "\"not_found\"");
    assert_int_equal(scened_node_count(scene), 1);
    assert_contains(ask(slow, "{\"cmd\":\"find\",\"detached\":true}"), "\"nodes\":[]");
}

static void an_export_of_a_node_that_has_gone_is_refused(void **state) {
    begin("{\"cmd\":\"export\",\"node\":\"/shelf\"}");
    assert_ok(scened_remove(scene, shelf));
    assert_contains(await_reply(), "node 2 was removed");
}

static void an_export_has_the_nodes_that_came_while_it_waited(void **state) {
    begin("{\"cmd\":\"export\",\"node\":\"/shelf\"}");
    for (int i = 0; i < 500; i++)
        assert_ok(scened_add(scene, shelf, "book", NULL));
    int books = 0;
    for (const char *at = await_reply(); (at = strstr(at, "\"book\"")); at++)
        books++;
    assert_int_equal(books, 500);
}

static void the_first_scene_to_be_ready_gets_the_name(void **state) {
    begin("{\"cmd\":\"createScene\",\"scene\":\"hall\"," DOCUMENT "}");
    scened_scene *first;
    assert_ok(scened_server_create_scene(server, "hall", &first, NULL));
    assert_contains(await_reply(), "\"conflict\"");
    assert_ptr_equal(scened_server_find_scene(server, "hall"), first);
    assert_int_equal(scened_node_count(first), 1);
}

static void a_long_request_with_a_document_is_checked_like_a_short_one(void **state) {
    const char *const cases[][2] = {
        {"\"cmd\":\"load\"," DOCUMENT "}", "{\"id\":7,\"ok\":true,\"node\":3}"},
        {"\"cmd\":\"load\",\"gltfScene\":0," DOCUMENT "}", "it is not glTF"},
        {"\"cmd\":\"add\",\"name\":\"document\"}", "{\"id\":7,\"ok\":true,\"node\":"},
        {"\"cmd\":\"load\",\"document\":}", "\"parse_error\""},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char *request = repeated("{\"id\":7,", " ", 300000, cases[i][0]);
        begin(request);
        assert_contains(await_reply(), cases[i][1]);
        free(request);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SLOW_TEST(a_load_whose_parent_has_gone_leaves_nothing),
        SLOW_TEST(an_export_of_a_node_that_has_gone_is_refused),
        SLOW_TEST(an_export_has_the_nodes_that_came_while_it_waited),
        SLOW_TEST(the_first_scene_to_be_ready_gets_the_name),
        SLOW_TEST(a_long_request_with_a_document_is_checked_like_a_short_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
