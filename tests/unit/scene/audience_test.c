// Owners and audiences, as the scene's own API has them.
#include "tests/unit/scene/fixture.h"

#define CLIENTS(...) (const uint64_t[]){__VA_ARGS__}, COUNT_OF(((uint64_t[]){__VA_ARGS__}))

static void an_audience_is_a_sorted_set_that_hides_a_subtree(void **state) {
    build(ROOT, "a(b)c");
    assert_ok(scened_set_audience(scene, NODE(a), CLIENTS(9, 4, 9, 4)));
    size_t count;
    assert_memory_equal(scened_audience(scene, NODE(a), &count), ((uint64_t[]){4, 9}), 16);
    assert_int_equal(count, 2);
    assert_true(scened_can_see(scene, NODE(b), 4));
    assert_false(scened_can_see(scene, NODE(b), 5));
    assert_int_equal(scened_node_count_seen_by(scene, 4), 4);
    assert_int_equal(scened_node_count_seen_by(scene, 5), 2);

    assert_ok(scened_set_audience(scene, NODE(a), NULL, 0));
    assert_null(scened_audience(scene, NODE(a), NULL));
    assert_true(scened_can_see(scene, NODE(b), 5));
}

static void only_client_ids_are_taken(void **state) {
    const uint64_t too_high = 1000000000000000;
    build(ROOT, "a");
    assert_ok(scened_set_owner(scene, NODE(a), too_high - 1));
    assert_refused(scened_set_owner(scene, NODE(a), too_high), SCENED_INVALID_ARGUMENT,
                   "not a client id");
    assert_int_equal(info_of(NODE(a)).owner, too_high - 1);
    assert_invalid(scened_set_audience(scene, NODE(a), CLIENTS(1, 0)));
    assert_invalid(scened_set_audience(scene, NODE(a), CLIENTS(too_high)));
    assert_null(scened_audience(scene, NODE(a), NULL));
}

static void an_audience_has_a_limit(void **state) {
    static uint64_t crowd[SCENED_MAX_AUDIENCE + 1];
    for (size_t i = 0; i < COUNT_OF(crowd); i++)
        crowd[i] = i + 1;
    build(ROOT, "a");
    assert_ok(scened_set_audience(scene, NODE(a), crowd, SCENED_MAX_AUDIENCE));
    assert_refused(scened_set_audience(scene, NODE(a), crowd, COUNT_OF(crowd)), SCENED_LIMIT,
                   "audience");
    assert_true(scened_can_see(scene, NODE(a), SCENED_MAX_AUDIENCE));
    assert_false(scened_can_see(scene, NODE(a), SCENED_MAX_AUDIENCE + 1));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCENE_TEST(an_audience_is_a_sorted_set_that_hides_a_subtree),
        SCENE_TEST(only_client_ids_are_taken),
        SCENE_TEST(an_audience_has_a_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
