// Automatic versions over hours and months, on a clock that the test moves.
#include "server/net/server.h"
#include "server/scene/scene.h"
#include "tests/unit/server/fixture.h"

enum {
    MINUTE = 60,
    HOUR = 60 * MINUTE,
    DAY = 24 * HOUR,
};

static double now;

static double read_clock(void) {
    return now;
}

static scened_link *begin_editing(void) {
    now = 7000.0 * DAY;
    server->lobby.service.now = server->lobby.service.unix_time = read_clock;
    scened_link *link = open_editor();
    assert_accepted(link, "{\"cmd\":\"add\"}");
    return link;
}

/// Gives the number of versions.
static size_t edit_after(scened_link *link, double seconds) {
    now += seconds;
    assert_accepted(link, "{\"cmd\":\"translate\",\"node\":2,\"by\":[1,0,0]}");
    assert_accepted(link, "{\"cmd\":\"versions\"}");
    return scene->versions.all.count;
}

static size_t count_aged(double least, double most) {
    size_t count = 0;
    for (size_t i = 0; i < scene->versions.all.count; i++) {
        double age = now - scene->versions.all.items[i]->facts.time;
        count += age >= least && age < most;
    }
    return count;
}

static void there_is_one_for_each_interval_of_editing(void **state) {
    scened_link *link = begin_editing(), *program = open_link();
    assert_int_equal(edit_after(link, 5 * MINUTE - 1), 0);
    assert_int_equal(edit_after(link, 1), 1);
    assert_int_equal(edit_after(link, MINUTE), 1);
    assert_int_equal(edit_after(program, DAY), 1);
    assert_int_equal(edit_after(link, 0), 2);
}

static void they_thin_out_with_age_and_named_ones_stay(void **state) {
    scened_link *link = begin_editing();
    assert_accepted(link, "{\"cmd\":\"saveVersion\",\"name\":\"first\"}");
    for (int i = 0; i < 70 * 4; i++)
        edit_after(link, 6 * HOUR);
    for (int i = 0; i < 24 * 12; i++)
        edit_after(link, 5 * MINUTE);
    assert_int_equal(count_aged(0, 100 * MINUTE), 20);
    assert_in_range(count_aged(100 * MINUTE, DAY), 21, 23);
    assert_in_range(count_aged(DAY, 30 * DAY), 28, 30);
    assert_in_range(count_aged(30 * DAY, INFINITY), 6, 8);
    assert_string_equal(scene->versions.all.items[0]->facts.name, "first");

    for (int i = 0; i < 210; i++)
        edit_after(link, 7 * DAY);
    assert_int_equal(scene->versions.all.count, 1 + 200);
}

static void a_scene_has_a_thousand_named_ones_at_most(void **state) {
    scened_link *link = open_link();
    const char *save = "{\"cmd\":\"saveVersion\",\"name\":\"again\"}";
    for (int i = 0; i < 1000; i++)
        assert_accepted(link, save);
    assert_contains(ask(link, save), "1000 named versions");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SERVER_TEST(there_is_one_for_each_interval_of_editing),
        SERVER_TEST(they_thin_out_with_age_and_named_ones_stay),
        SERVER_TEST(a_scene_has_a_thousand_named_ones_at_most),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
