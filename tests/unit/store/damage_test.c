// Folders that must be refused, and left exactly as they are.
#include "tests/unit/store/fixture.h"
#include "tests/unit/support/random.h"

/// Every file's name and bytes.
static buffer read_folder(void) {
    buffer all = {0};
    struct dirent **entries;
    for (int count = scandir(folder, &entries, NULL, alphasort); count-- > 0;
         free(entries[count])) {
        buffer_append_text(&all, entries[count]->d_name);
        if (entries[count]->d_name[0] == '.')
            continue;
        buffer bytes = read_file(entries[count]->d_name);
        buffer_append(&all, bytes.data, bytes.size);
        buffer_free(&bytes);
    }
    free(entries);
    return all;
}

/// False if the folder opens.
static bool is_refused(void) {
    buffer before = read_folder();
    open_scene(NULL);
    bool was_refused = try_open() != SCENED_OK;
    buffer after = read_folder();
    if (was_refused) {
        assert_int_equal(after.size, before.size);
        assert_memory_equal(after.data, before.data, before.size);
    }
    buffer_free(&before);
    buffer_free(&after);
    return was_refused;
}

static void assert_folder_refused(const char *cause) {
    if (!is_refused())
        fail_msg("it opened in spite of: %s", cause);
    assert_contains(refusal.message, folder);
    assert_contains(refusal.message, cause);
}

static void store_a_scene(void (*end)(void)) {
    start_afresh();
    furnish();
    commit_edits();
    end();
}

#define ROOT_AT_REVISION_1 "01000000000000000100000000000000"
#define ROOT_PATCH(size, props)                                                                    \
    "INSERT INTO patches VALUES (1, 1, 99, x'" ROOT_AT_REVISION_1 size "00" props "', 0)"

static void wrong_values_are_named(void **state) {
    static const char *const cases[][2] = {
        {"PRAGMA user_version = 999", "a newer scened wrote it: its format is version 999"},
        {"PRAGMA application_id = 7", "another program's"},
        {"DROP TABLE patches", "damaged: no such table: patches"},
        {"DELETE FROM scenes", "the main scene is missing"},
        {"DELETE FROM server", "the server's row is missing"},
        {"UPDATE server SET epoch = '\"'", "the server's row: its epoch cannot be read"},
        {"UPDATE server SET secret = x'01'", "the server's row"},
        {"INSERT INTO tokens (hash, client) VALUES (x'01', 1)", "a token: its hash cannot be read"},
        {"UPDATE scenes SET tick = -1", "a scene's row"},
        {"UPDATE scenes SET name = 'other'", "the main scene is missing"},
        {"INSERT INTO scenes (name) VALUES ('other')", "\"other\": this server holds only one"},
        {"UPDATE scenes SET next_id = 3", "node 3: its id was never given out"},
        {"DELETE FROM nodes WHERE id = 3", "the parent of node 4 is missing"},
        {"UPDATE nodes SET parent = 4 WHERE id = 2", "their own ancestors"},
        {"UPDATE nodes SET parent = id WHERE id = 4", "their own ancestors"},
        {"UPDATE nodes SET parent = 2 WHERE id = 1", "the root has a parent"},
        {"DELETE FROM nodes", "the root is missing"},
        {"UPDATE nodes SET parent = 'one'", "node 1 of scene 1: its parent cannot be read"},
        {"UPDATE nodes SET place = 0", "have the same place"},
        {"UPDATE nodes SET place = 1 << 60", "its place is out of range"},
        {"UPDATE nodes SET pose = x''", "node 1: its pose"},
        {"UPDATE nodes SET pose = x'40'", "its pose"},
        {"UPDATE nodes SET pose = x'0100'", "its pose"},
        {"UPDATE nodes SET pose = x'02' || zeroblob(16)", "its pose"},
        {"UPDATE nodes SET pose = x'100000c07f0000803f0000803f'", "its pose"},
        {"UPDATE nodes SET name = x'ff'", "its name"},
        {"UPDATE nodes SET name = x'610062'", "its name"},
        {"UPDATE nodes SET props = '[1]'", "props must be an object"},
        {"UPDATE nodes SET fields = '[1]'", "\"fields\""},
        {"UPDATE nodes SET fields = '{\"layer\":256}'", "\"layer\""},
        {"UPDATE nodes SET fields = '{\"bounds\":[1,1,1,0,0,0]}'", "minimum above"},
        {"UPDATE nodes SET fields = '{\"audience\":[1,null]}'", "\"audience\""},
        {"UPDATE nodes SET behaviors = '[{\"name\":1}]'", "\"behaviors\""},
        {"INSERT INTO patches VALUES (1, 1, 99, zeroblob(18) || x'01', 0)", "cut short"},
        {ROOT_PATCH("0300", "7b7d"), "cut short"},
        {ROOT_PATCH("0300", "7b7d00"), "the props of a patch"},
        {ROOT_PATCH("0200", "5b5d"), "node 1: props must be an object"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        store_a_scene(stop);
        query(cases[i][0]);
        vouch_for_rows();
        assert_folder_refused(cases[i][1]);
    }
}

static void files_that_are_cut_short_or_overwritten_are_refused(void **state) {
    store_a_scene(stop);
    buffer whole = read_file("scened.db");
    for (size_t size = 0; size < whole.size; size += 4096) {
        write_file("scened.db", whole.data, size);
        assert_folder_refused("scened.db is damaged");
    }
    for (size_t page = 0; page < whole.size; page += 4096) {
        char was[4096];
        memcpy(was, whole.data + page, sizeof was);
        memset(whole.data + page, 'x', sizeof was);
        write_file("scened.db", whole.data, whole.size);
        assert_folder_refused("scened.db is damaged");
        memcpy(whole.data + page, was, sizeof was);
    }
    buffer_free(&whole);
}

static void a_refusal_leaves_the_log_of_a_crashed_run(void **state) {
    start();
    query("PRAGMA user_version = 999");
    crash();
    assert_folder_refused("version 999");
    unlink(in_folder("scened.db"));
    assert_folder_refused("the scened.db that goes with it is missing");
}

static void a_second_store_is_kept_out(void **state) {
    start();
    scened_scene *first = scene;
    scene = NULL;
    assert_folder_refused("another scened is using it");
    close_scene(NULL);
    scene = first;
    build(ROOT, "a");
    assert_survives(stop);
}

/// Writes the bytes with one bit flipped. Most zeros are free space.
static void write_with_flip(const char *name, buffer *whole, uint64_t *seed) {
    size_t at;
    if (whole->size == 0)
        abort();
    while (whole->data[at = random_below(seed, whole->size)] == 0 && random_below(seed, 20) > 0)
        continue;
    char was = whole->data[at];
    whole->data[at] = (char)(was ^ 1 << random_below(seed, 8));
    write_file(name, whole->data, whole->size);
    whole->data[at] = was;
}

static void assert_flips_are_refused_or_harmless(void (*end)(void), size_t file_count) {
    static const char *const names[] = {"scened.db", "scened.db-wal", "scened.receipt"};
    start_afresh();
    furnish();
    commit_edits();
    build(ROOT, "last");
    commit_edits();
    char *wanted = portrait();
    end();
    buffer files[COUNT_OF(names)];
    for (size_t i = 0; i < COUNT_OF(names); i++)
        files[i] = read_file(names[i]);
    uint64_t seed = 1;
    int refusals = 0;
    for (size_t round = 0; round < 600; round++) {
        for (size_t i = 0; i < COUNT_OF(names); i++)
            write_file(names[i], files[i].data, files[i].size);
        write_with_flip(names[round % file_count], &files[round % file_count], &seed);
        if (is_refused()) {
            assert_contains(refusal.message, "damaged");
            refusals++;
            continue;
        }
        assert_portrait(strdup(wanted));
        stop();
    }
    assert_true(refusals > 200);
    for (size_t i = 0; i < COUNT_OF(names); i++)
        buffer_free(&files[i]);
    free(wanted);
}

static void a_flipped_bit_is_refused_or_changes_nothing(void **state) {
    assert_flips_are_refused_or_harmless(stop, 1);
    assert_flips_are_refused_or_harmless(crash, 3);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        STORE_TEST(wrong_values_are_named),
        STORE_TEST(files_that_are_cut_short_or_overwritten_are_refused),
        STORE_TEST(a_refusal_leaves_the_log_of_a_crashed_run),
        STORE_TEST(a_second_store_is_kept_out),
        STORE_TEST(a_flipped_bit_is_refused_or_changes_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
