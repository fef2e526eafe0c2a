// What a replica makes of frames that are written out by hand.
#include "protocol/support/buffer.h"
#include "tests/unit/client/replica_checks.h"

#define REPLICA_TEST(test) cmocka_unit_test_setup_teardown(test, open_replica, close_replica)

static scened_replica *replica;
static const scened_replica_changes *changes;
static const scened_replica_state *now;

/// The root holds 2 and 3, and 2 holds 4.
static void start(const char *space) {
    char keys[1024];
    snprintf(keys, sizeof keys,
             "'reset':true,'added':[{'node':1,'parent':null,'order':0},"
             "{'node':3,'parent':1,'order':7},{'node':2,'parent':1,'order':-5,'name':'arm'},"
             "{'node':4,'parent':2,'order':0,'bounds':[-1,-1,-1,1,1,1]}],'camera':4,"
             "'%s':[[1," UNMOVED "],[3," UNMOVED "],[2, 0,2,0, -2,0,0, 0,0,2, 10,0,0],"
             "[4, 1,0,0, 0,1,0, 0,0,1, 1,0,0]]",
             space);
    apply_frame(replica, keys);
}

static int open_replica(void **state) {
    replica = new_replica(0);
    changes = scened_replica_get_changes(replica);
    now = scened_replica_get_state(replica);
    start("world");
    return 0;
}

static int close_replica(void **state) {
    scened_replica_destroy(replica);
    return 0;
}

static scened_id_span walk(scened_id top) {
    static scened_id ids[16];
    size_t count = 0;
    for (scened_id node = top; node; node = scened_replica_next(replica, top, node))
        ids[count++] = node;
    return (scened_id_span){ids, count};
}

static void siblings_sort_by_order(void **state) {
    assert_ids(walk(1), 1, 2, 4, 3);
    assert_ids(walk(2), 2, 4);
    assert_int_equal(scened_replica_skip(replica, 1, 2), 3);
    apply_frame(replica, "'changed':[{'node':2,'order':8},{'node':4,'parent':1,'order':-1}]");
    assert_ids(walk(1), 1, 4, 3, 2);
    assert_int_equal(info_of(replica, 4).depth, 1);
    assert_int_equal(info_of(replica, 1).child_count, 3);
}

static void prop_keys_merge_into_props(void **state) {
    apply_frame(replica, "'changed':[{'node':3,'propKeys':{'m':{'a':1},'b':2,'x':null}}]");
    assert_string_equal(info_of(replica, 3).props, "{\"b\":2,\"m\":{\"a\":1}}");
    apply_frame(replica, "'changed':[{'node':3,'propKeys':{'m':{'c':null},'b':null,'a':[]}}]");
    assert_string_equal(info_of(replica, 3).props, "{\"a\":[],\"m\":{\"c\":null}}");
    apply_frame(replica, "'changed':[{'node':3,'propKeys':{'a':null,'m':null}}]");
    assert_string_equal(info_of(replica, 3).props, "{}");
}

static void fields_come_and_go_back_to_their_defaults(void **state) {
    apply_frame(replica, "'changed':[{'node':3,'name':'é','type':'mesh','groups':['a','b'],"
                         "'processMode':'always','props':{'hp':[1,2]},'behaviors':{'spin':{}}}]");
    scened_replica_info info = info_of(replica, 3);
    assert_string_equal(info.name, "é");
    assert_string_equal(info.type, "mesh");
    assert_int_equal(info.group_count, 2);
    assert_string_equal(info.groups[1], "b");
    assert_int_equal(info.process_mode, SCENED_PROCESS_ALWAYS);
    const char *json;
    assert_ok(scened_replica_get_prop(replica, 3, "hp", &json));
    assert_string_equal(json, "[1,2]");
    assert_ok(scened_replica_get_prop(replica, 3, "HP", &json));
    assert_null(json);
    assert_ok(scened_replica_get_field(replica, 3, "behaviors", &json));
    assert_string_equal(json, "{\"spin\":{}}");

    apply_frame(replica, "'changed':[{'node':3,'name':'','groups':[],'props':{}},"
                         "{'node':4,'bounds':null}],'fromTheFuture':1");
    info = info_of(replica, 3);
    assert_string_equal(info.name, "");
    assert_string_equal(info.type, "mesh");
    assert_string_equal(info.props, "{}");
    assert_int_equal(info.group_count, 0);
    assert_status(scened_replica_get_bounds(replica, 4, &(scened_box){0}), SCENED_NOT_FOUND);
}

static void local_frames_reach_descendants(void **state) {
    start("local");
    assert_vec3(pose_of(replica, 4).origin, VEC(10, 2, 0), 0);
    scened_box box;
    assert_ok(scened_replica_get_world_bounds(replica, 4, &box));
    assert_vec3(box.min, VEC(8, 0, -2), 0);
    assert_vec3(box.max, VEC(12, 4, 2), 0);

    apply_frame(replica, "'local':[[2, 1,0,0, 0,1,0, 0,0,1, 0,0,5]]");
    assert_ids(changes->moved, 2, 4);
    assert_vec3(pose_of(replica, 4).origin, VEC(1, 0, 5), 0);

    apply_frame(replica, "'changed':[{'node':2,'visible':false,'layer':9}]");
    assert_ids(changes->changed, 2, 4);
    assert_false(info_of(replica, 4).is_visible);
    assert_int_equal(info_of(replica, 4).effective_layer, 9);

    apply_frame(replica, "'changed':[{'node':4,'parent':3,'order':0}]");
    assert_ids(changes->moved, 4);
    assert_vec3(pose_of(replica, 4).origin, VEC(1, 0, 0), 0);
    assert_true(info_of(replica, 4).is_visible);
}

static void draw_order_is_by_layer_then_depth(void **state) {
    assert_ids(draw_order_of(replica), 1, 2, 3, 4);
    apply_frame(replica, "'changed':[{'node':2,'layer':255},{'node':3,'layer':1}]");
    assert_ids(draw_order_of(replica), 1, 3, 2, 4);
    apply_frame(replica, "'changed':[{'node':2,'visible':false}]");
    assert_ids(draw_order_of(replica), 1, 3);
}

static void nodes_that_go_take_the_camera_along(void **state) {
    assert_true(changes->reset);
    assert_ids(changes->added, 1, 3, 2, 4);
    assert_int_equal(now->camera, 4);
    apply_frame(replica, "'removed':[3],'left':[2,4],'more':true");
    assert_false(changes->reset);
    assert_ids(changes->removed, 3);
    assert_ids(changes->left, 2, 4);
    assert_int_equal(now->camera, SCENED_NO_NODE);
    assert_int_equal(now->node_count, 1);
    assert_false(now->is_whole);
    assert_status(scened_replica_get_world_matrix(replica, 4, &(scened_mat4){0}), SCENED_NOT_FOUND);
}

static void a_frame_at_odds_with_the_copy_empties_it(void **state) {
    static const char *const cases[][2] = {
        {"'removed':[9]", "node 9 is unknown"},
        {"'removed':[2]", "its child 4 stays"},
        {"'removed':[4,4]", "node 4 is unknown"},
        {"'left':[1,2,3,4]", "no root"},
        {"'added':[{'node':3,'parent':1,'order':0}]", "added twice"},
        {"'added':[{'node':5,'parent':8,'order':0}]", "node 8 is unknown"},
        {"'added':[{'node':5,'parent':1,'order':0}]", "without a transform"},
        {"'changed':[{'node':2,'parent':4}]", "its own ancestor"},
        {"'changed':[{'node':2,'parent':2}]", "its own ancestor"},
        {"'changed':[{'node':1,'parent':2}]", "has a parent"},
        {"'changed':[{'node':2,'parent':null}]", "has no parent"},
        {"'changed':[{'node':2,'layer':256}]", "\"layer\" of node 2"},
        {"'changed':[{'node':2,'groups':[1]}]", "\"groups\" of node 2"},
        {"'changed':[{'node':2,'order':0.5}]", "order"},
        {"'world':[[2,1,2,3]]", "12 finite numbers"},
        {"'world':[[2,1e999,0,0, 0,1,0, 0,0,1, 0,0,0]]", "12 finite numbers"},
        {"'local':[[2," UNMOVED "]]", "the space changes"},
        {"'camera':77", "node 77 is unknown"},
        {"'teleported':{}", "not a list"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        start("world");
        assert_status(try_frame_at(replica, 0, cases[i][0]), SCENED_PARSE_ERROR);
        assert_contains(scened_replica_error(replica)->message, cases[i][1]);
        assert_true(changes->reset);
        assert_int_equal(now->node_count, 0);
        assert_int_equal(draw_order_of(replica).count, 0);
        assert_status(try_frame_at(replica, 0, "'paused':true"), SCENED_CONFLICT);
    }
}

static void other_messages_do_no_harm(void **state) {
    const char *const messages[] = {"{\"ok\":true}", "{\"event\":\"signal\"}"};
    for (size_t i = 0; i < COUNT_OF(messages); i++)
        assert_status(apply_exactly(replica, messages[i], strlen(messages[i])),
                      SCENED_INVALID_ARGUMENT);
    assert_status(scened_replica_advance(replica, NAN), SCENED_INVALID_ARGUMENT);
    assert_int_equal(now->node_count, 4);
}

static void options_are_checked_and_kept_to(void **state) {
    scened_replica *small;
    scened_replica_options options = scened_default_replica_options();
    options.delay = -1;
    assert_status(scened_replica_create(&options, &small, NULL), SCENED_INVALID_ARGUMENT);
    options = (scened_replica_options){.max_nodes = 1};
    assert_ok(scened_replica_create(&options, &small, NULL));
    assert_status(try_frame_at(small, 0, "'reset':true,'added':[{'node':1},{'node':2,'parent':1}]"),
                  SCENED_LIMIT);
    assert_contains(scened_replica_error(small)->message, "max_nodes");
    scened_replica_destroy(small);
}

/// Nodes 2 and on, each one unit along from its parent and with a lower order than the last.
static void start_large(int count, bool is_deep) {
    buffer keys = {0};
    char entry[96];
    buffer_append_text(&keys, "'reset':true,'added':[{'node':1}");
    for (int node = 2; node <= count; node++)
        buffer_append(&keys, entry,
                      sprintf(entry, ",{'node':%d,'parent':%d,'order':%d}", node,
                              is_deep ? node - 1 : 1, -node));
    buffer_append_text(&keys, "],'local':[");
    for (int node = count; node > 1; node--)
        buffer_append(&keys, entry, sprintf(entry, "[%d,1,0,0,0,1,0,0,0,1,1,0,0],", node));
    buffer_append_text(&keys, "[1," UNMOVED "]]");
    apply_frame(replica, buffer_text(&keys));
    buffer_free(&keys);
}

static void very_deep_and_very_wide_trees_work(void **state) {
    const int count = 100000;
    start_large(count, true);
    assert_vec3(pose_of(replica, count).origin, VEC(count - 1, 0, 0), 0);
    assert_int_equal(info_of(replica, count).depth, count - 1);
    start_large(count, false);
    scened_id_span order = draw_order_of(replica);
    assert_int_equal(order.count, count);
    for (size_t i = 1; i < order.count; i++)
        assert_int_equal(order.ids[i], count + 1 - i);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        REPLICA_TEST(siblings_sort_by_order),
        REPLICA_TEST(prop_keys_merge_into_props),
        REPLICA_TEST(fields_come_and_go_back_to_their_defaults),
        REPLICA_TEST(local_frames_reach_descendants),
        REPLICA_TEST(draw_order_is_by_layer_then_depth),
        REPLICA_TEST(nodes_that_go_take_the_camera_along),
        REPLICA_TEST(a_frame_at_odds_with_the_copy_empties_it),
        REPLICA_TEST(other_messages_do_no_harm),
        REPLICA_TEST(options_are_checked_and_kept_to),
        REPLICA_TEST(very_deep_and_very_wide_trees_work),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
