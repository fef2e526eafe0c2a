// What only a very large or very old scene meets. Counters are wound on from the inside.
#include "server/scene/internal.h"
#include "server/scene/scene.h"
#include "tests/unit/scene/fixture.h"

static int64_t *order_of(scened_id node) {
    return &scene->nodes.records[slot_of(&scene->nodes, node)].order;
}

static void siblings_are_renumbered_when_their_numbers_run_out(void **state) {
    for (int at_end = 0; at_end < 2; at_end++) {
        open_scene(NULL);
        build(ROOT, "ab");
        *order_of(NODE(a)) = -ORDER_LIMIT;
        *order_of(NODE(b)) = ORDER_LIMIT;
        assert_ok(scened_insert(scene, ROOT, at_end ? SCENED_LAST : 0, "c", NULL));
        assert_tree(at_end ? "abc" : "cab");
        int64_t last = -ORDER_LIMIT;
        for (scened_id n = scened_first_child(scene, ROOT); n; n = scened_next_sibling(scene, n)) {
            assert_true(*order_of(n) > last && *order_of(n) < ORDER_LIMIT);
            last = *order_of(n);
        }
    }
}

static void ids_end_before_json_would_round_them(void **state) {
    build(ROOT, "a(b)");
    scene->next_id = 999999999999999;
    assert_refused(scened_duplicate(scene, NODE(a), ROOT, NULL), SCENED_LIMIT, "ids");
    assert_int_equal(add(ROOT, "z"), 999999999999999);
    assert_refused(scened_add(scene, ROOT, "", NULL), SCENED_LIMIT, "ids");
    assert_tree("a(b)z");
}

static size_t place_of(scened_id node) {
    size_t place = 0;
    for (scened_id n = scened_first_child(scene, ROOT); n != node; place++)
        n = scened_next_sibling(scene, n);
    return place;
}

static void assert_insertion_lands_at(size_t place) {
    scened_id node;
    assert_ok(scened_insert(scene, ROOT, place, "", &node));
    assert_int_equal(place_of(node), place);
    assert_ok(scened_remove(scene, node));
}

static void places_stay_right_as_a_wide_family_empties_and_fills_again(void **state) {
    static scened_id family[3000];
    for (int round = 0; round < 2; round++) {
        for (size_t i = 0; i < COUNT_OF(family); i++)
            family[i] = add(ROOT, "");
        // From the middle outwards, so that whole stretches go.
        for (size_t i = 0; i < COUNT_OF(family); i++) {
            if (i % 50 == 0)
                assert_insertion_lands_at((COUNT_OF(family) - i) / 2);
            assert_ok(scened_remove(scene, family[(i + 1000) % COUNT_OF(family)]));
        }
    }
    assert_tree("");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCENE_TEST(siblings_are_renumbered_when_their_numbers_run_out),
        SCENE_TEST(ids_end_before_json_would_round_them),
        SCENE_TEST(places_stay_right_as_a_wide_family_empties_and_fills_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
