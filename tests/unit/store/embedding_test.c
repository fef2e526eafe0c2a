// A stored scene through <scened/server.h>, with no loop running.
#include "tests/unit/server/fixture.h"

#include <ftw.h>

static char folder[64];

static void restart(scened_clock clock) {
    scened_server_options options = test_options();
    options.data = folder;
    options.clock = clock;
    reopen_server(options);
}

static int make_folder(void **state) {
    return !mkdtemp(strcpy(folder, "/tmp/scened-store-XXXXXX"));
}

static int remove_file(const char *path, const struct stat *facts, int kind, struct FTW *place) {
    return remove(path);
}

static int remove_folder(void **state) {
    close_server(NULL);
    return nftw(folder, remove_file, 8, FTW_DEPTH | FTW_PHYS);
}

static void write_text(scened_link *link, const char *text) {
    assert_ok(scened_link_write(link, text, strlen(text)));
}

static void a_program_builds_its_first_scene_once(void **state) {
    for (int run = 0; run < 3; run++) {
        restart(SCENED_CLOCK_MANUAL);
        assert_int_equal(scened_server_is_restored(server), run > 0);
        if (!scened_server_is_restored(server))
            assert_ok(scened_add(scene, SCENED_ROOT, "level", NULL));
        assert_ok(scened_server_save(server, NULL));
        assert_int_equal(scened_node_count(scene), 2);
    }
}

static void a_link_waits_for_the_disk_with_the_manual_clock(void **state) {
    restart(SCENED_CLOCK_MANUAL);
    scened_link *link = open_link();
    write_text(link, "{\"cmd\":\"add\"}\n{\"cmd\":\"subscribe\"}\n{\"cmd\":\"add\"}\n"
                     "{\"cmd\":\"backup\",\"name\":\"one\"}\n");
    const char *output = drain(link);
    assert_contains(output, "{\"ok\":true,\"node\":2}\n{\"ok\":true}\n{\"event\":\"frame\"");
    assert_contains(output, "{\"ok\":true,\"node\":3}\n{\"ok\":true,\"file\":\"backups/one.db\"");
}

static void a_link_polls_the_disk_with_the_real_clock(void **state) {
    restart(SCENED_CLOCK_REAL);
    scened_link *link = open_link();
    write_text(link, "{\"cmd\":\"add\"}\n{\"cmd\":\"subscribe\"}\n");
    while (!*drain(link))
        continue;
    assert_contains(received.data, "{\"ok\":true,\"node\":2}\n{\"ok\":true}\n{\"event\":\"frame\"");
}

#define FOLDER_TEST(test) cmocka_unit_test_setup_teardown(test, make_folder, remove_folder)

static void count_tick(const scened_context *self, double delta) {
    ++*(int *)self->state;
    scened_mark_unsaved(self);
}

static const char *save_count(const scened_context *self) {
    static char text[16];
    snprintf(text, sizeof text, "%d", *(int *)self->state);
    return text;
}

static void restore_count(const scened_context *self, const scened_json *saved) {
    double count = 0;
    assert_true(scened_json_number(saved, &count));
    *(int *)self->state = (int)count;
}

static void a_behavior_gets_its_state_back_when_it_is_registered(void **state) {
    const scened_behavior counter = {.name = "counter",
                                     .state_size = sizeof(int),
                                     .on_physics_process = count_tick,
                                     .on_save = save_count,
                                     .on_restore = restore_count};
    for (int run = 1; run <= 3; run++) {
        restart(SCENED_CLOCK_MANUAL);
        assert_ok(scened_register_behavior(scene, &counter));
        assert_ok(scened_attach_behavior(scene, SCENED_ROOT, "counter", NULL));
        assert_ok(scened_server_step(server, 5, NULL));
        assert_int_equal(*(int *)scened_behavior_state(scene, SCENED_ROOT, "counter"), 5 * run);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FOLDER_TEST(a_program_builds_its_first_scene_once),
        FOLDER_TEST(a_behavior_gets_its_state_back_when_it_is_registered),
        FOLDER_TEST(a_link_waits_for_the_disk_with_the_manual_clock),
        FOLDER_TEST(a_link_polls_the_disk_with_the_real_clock),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
