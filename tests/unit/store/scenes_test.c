// Many scenes in one store, and its tokens.
#include "tests/unit/store/fixture.h"

enum {
    MANY = 500,
};

static struct {
    char name[32];
    scened_scene *scene;
} others[MANY];
static size_t other_count;
static buffer tokens; ///< Those that the last start read, as text.

static scened_scene *make_scene(const char *name) {
    snprintf(others[other_count].name, sizeof others->name, "%s", name);
    return others[other_count++].scene = scened_scene_create(NULL);
}

static scened_status take_token(void *owner, const token_row *token, scened_error *error) {
    char line[200];
    snprintf(line, sizeof line, "%d %d %s %s %.1f;", token->hash[TOKEN_HASH_SIZE - 1],
             (int)token->client, token->role ? token->role : "-",
             token->scenes ? token->scenes : "-", token->expires);
    buffer_append_text(&tokens, line);
    return SCENED_OK;
}

static void forget_others(void) {
    while (other_count > 0)
        scened_scene_destroy(others[--other_count].scene);
    buffer_free(&tokens);
}

static int set_up(void **state) {
    make_folder(NULL);
    extras = (store_options){.take_token = take_token};
    make_other = make_scene;
    memset(secret, 7, sizeof secret);
    start();
    return 0;
}

static int tear_down(void **state) {
    int result = remove_folder(NULL);
    forget_others();
    return result;
}

static void restart(void (*end)(void)) {
    end();
    forget_others();
    start();
}

/// A new scene whose node 2 has the scene's name, and was there before the store knew of it.
static scened_scene *add_scene(const char *name) {
    scened_scene *made = make_scene(name);
    assert_ok(scened_add(made, ROOT, name, NULL));
    assert_ok(scened_attach_behavior(made, 2, "spin", NULL));
    assert_ok(keeper_add_scene(kept, name, made, &(uint64_t){0}, NULL));
    return made;
}

static void drop_last_scene(void) {
    keeper_drop_scene(kept, others[--other_count].scene);
    scened_scene_destroy(others[other_count].scene);
}

static void assert_other(size_t index, const char *name, double x) {
    scened_node_info info;
    scened_vec3 position;
    assert_string_equal(others[index].name, name);
    assert_ok(scened_get_info(others[index].scene, 2, &info));
    assert_ok(scened_get_position(others[index].scene, 2, &position));
    assert_string_equal(info.name, name);
    assert_near(position.x, x, 0);
}

static void scenes_keep_their_own_nodes_and_clocks(void **state) {
    const char *odd = "'; DROP TABLE nodes; ../é";
    scened_scene *one = add_scene("one"), *two = add_scene(odd);
    build(ROOT, "a");
    commit_edits();
    assert_ok(scened_set_position(one, 2, VEC(1, 0, 0)));
    assert_ok(scened_set_position(two, 2, VEC(2, 0, 0)));
    assert_ok(scened_physics_tick(two, 1));
    scened_set_paused(two, true);
    commit_edits();
    for (int run = 0; run < 2; run++) {
        restart(run ? stop : crash);
        assert_int_equal(other_count, 2);
        assert_other(0, "one", 1);
        assert_other(1, odd, 2);
        assert_vec3(position_of(2), VEC(0, 0, 0), 0);
        assert_int_equal(scened_tick_count(others[1].scene), 1);
        assert_true(scened_is_paused(others[1].scene) && !scened_is_paused(others[0].scene));
    }
}

static void a_name_can_be_used_again_at_any_moment(void **state) {
    for (int moment = 0; moment < 4; moment++) {
        add_scene("match");
        keeper_request(kept);
        if (moment > 0)
            keeper_advance(kept, 0);
        if (moment == 2)
            disk_fail_after(0, SQLITE_FULL);
        if (moment == 3)
            finish_job();
        drop_last_scene();
        assert_ok(scened_set_position(add_scene("match"), 2, VEC(moment, 0, 0)));
        try_job();
        disk_mend();
        commit_edits();
        restart(crash);
        assert_int_equal(other_count, 1);
        assert_other(0, "match", moment);
        drop_last_scene();
        commit_edits();
        assert_int_equal(query("SELECT count(*) FROM nodes"), 1);
    }
}

static void a_new_scene_does_not_inherit_the_moves_of_a_dropped_one(void **state) {
    scened_scene *old = add_scene("old");
    for (int round = 0; round < 3; round++) {
        assert_ok(scened_set_position(old, 2, VEC(9, 0, 0)));
        commit_edits();
    }
    drop_last_scene();
    commit_edits();
    restart(crash);
    add_scene("new");
    restart(stop);
    assert_other(0, "new", 0);
}

static void idle_scenes_cost_no_write(void **state) {
    for (int i = 0; i < MANY; i++) {
        char name[32];
        snprintf(name, sizeof name, "scene %d", i);
        add_scene(name);
    }
    restart(stop);
    assert_int_equal(other_count, MANY);
    keeper_advance(kept, 0);
    assert_null(unfinished);

    // Nor does an edit pay for the ticks of the others.
    for (int i = 0; i < MANY; i++)
        assert_ok(scened_physics_tick(others[i].scene, 1));
    assert_ok(scened_set_position(others[7].scene, 2, VEC(1, 0, 0)));
    commit_edits();
    assert_int_equal(query("SELECT sum(tick) FROM scenes"), 1);
    keeper_advance(kept, 1);
    finish_job();
    assert_int_equal(query("SELECT sum(tick) FROM scenes"), MANY);
}

static token_row token_of(uint8_t number, const char *role) {
    token_row token = {.client = 10 + number, .role = role};
    token.hash[TOKEN_HASH_SIZE - 1] = number;
    return token;
}

static void put_token(token_row token) {
    assert_ok(store_put_token(opened, &token, NULL));
}

static void tokens_and_the_secret_come_back(void **state) {
    token_row full = token_of(1, "player");
    full.scenes = "[\"a\"]";
    full.expires = 1800000000.5;
    put_token(full);
    put_token(token_of(2, "admin"));
    put_token(token_of(3, "editor"));
    keeper_request(kept);
    keeper_advance(kept, 0);
    put_token(token_of(2, NULL));
    assert_ok(store_delete_token(opened, token_of(3, NULL).hash, NULL));
    disk_fail_after(0, SQLITE_FULL);
    finish_job();
    disk_mend();
    commit_edits();
    memset(secret, 8, sizeof secret);
    restart(crash);
    assert_string_equal(buffer_text(&tokens), "1 11 player [\"a\"] 1800000000.5;2 12 - - 0.0;");
    assert_int_equal(secret[SECRET_SIZE - 1], 7);
}

static void only_so_many_tokens_wait_for_the_disk(void **state) {
    token_row token = token_of(1, NULL);
    for (int i = 0; i < 1000000; i++)
        assert_ok(store_delete_token(opened, token.hash, NULL));
    assert_status(store_put_token(opened, &token, NULL), SCENED_LIMIT);
    commit_edits();
    put_token(token);
}

#define SCENES_TEST(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        SCENES_TEST(scenes_keep_their_own_nodes_and_clocks),
        SCENES_TEST(a_name_can_be_used_again_at_any_moment),
        SCENES_TEST(a_new_scene_does_not_inherit_the_moves_of_a_dropped_one),
        SCENES_TEST(idle_scenes_cost_no_write),
        SCENES_TEST(tokens_and_the_secret_come_back),
        SCENES_TEST(only_so_many_tokens_wait_for_the_disk),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
