// Images as bytes: what two of them share, and what the reader makes of bytes that are wrong.
#include "server/store/image_bytes.h"

#include "tests/unit/support/check.h"

static blob_store blobs;
static scened_scene *scene;

static int set_up(void **state) {
    blob_store_init(&blobs, SIZE_MAX);
    scene = scened_scene_create(NULL);
    return 0;
}

static int tear_down(void **state) {
    scened_scene_destroy(scene);
    assert_int_equal(blobs.count, 0);
    blob_store_free(&blobs);
    return 0;
}

static blob *write_scene(scened_scene *from) {
    scene_image image = {.content = IMAGE_STATE};
    blob *top;
    assert_true(image_take_scene(&image, from));
    assert_ok(image_write_bytes(&image, &blobs, &top, &(scened_error){0}));
    image_free(&image);
    return top;
}

/// What it accepts must make a sound scene. Gives that as bytes again, or NULL after a refusal.
static blob *round_trip(blob *top) {
    scene_image image = {0};
    scened_error error;
    assert_true(image_open(&image, NULL));
    blob *again = NULL;
    if (image_read_bytes(top, &image, &error) == SCENED_OK) {
        scened_scene *made = scened_scene_create(NULL);
        assert_ok(image_graft(&image, made, ROOT_SLOT, NO_SLOT, true));
        assert_ok(scened_end_frame(made));
        again = write_scene(made);
        scened_scene_destroy(made);
    } else {
        assert_status(error.code, SCENED_PARSE_ERROR);
    }
    image_free(&image);
    return again;
}

static blob *make(const void *bytes, size_t size, blob *const *links, size_t link_count) {
    blob *made;
    assert_ok(blobs_add(&blobs, &(blob_draft){bytes, size, links, link_count, NULL}, &made, NULL));
    return made;
}

static void add_nodes(size_t count) {
    for (scened_id i = 0; i < count; i++)
        assert_ok(scened_insert(scene, 1 + i / 3, i % 2, "node", NULL));
}

static void an_edit_costs_only_the_blobs_on_its_way(void **state) {
    add_nodes(5000);
    assert_ok(scened_detach(scene, 40));
    blob *first = write_scene(scene), *again = round_trip(first);
    assert_ptr_equal(again, first);
    size_t count = blobs.count;
    assert_ok(scened_remove(scene, 2500));
    blob *second = write_scene(scene);
    assert_int_equal(blobs.count, count + 4); // A chunk, two indexes and the top.
    blob_release(first);
    blob_release(again);
    blob_release(second);
}

static bool is_accepted(blob *top) {
    blob *again = round_trip(top);
    blob_release(again);
    blob_release(top);
    return again;
}

static void no_wrong_byte_gets_past_the_reader(void **state) {
    add_nodes(4);
    assert_ok(scened_merge_props(scene, 2, "{\"a\":[1]}"));
    assert_ok(scened_set_euler(scene, 3, (scened_vec3){1, 2, 3}));
    assert_ok(scened_join_group(scene, 4, "g"));
    assert_ok(scened_attach_behavior(scene, 5, "spin", "{}"));
    blob *top = write_scene(scene);
    buffer parts[2] = {0};
    assert_ok(blob_read(top, 0, top->size, &parts[0], NULL));
    assert_ok(blob_read(top->links[0], 0, top->links[0]->size, &parts[1], NULL));
    size_t refusals = 0;
    for (buffer *part = parts; part < parts + 2; part++) {
        for (size_t at = 0, size = part->size; at < size; at++) {
            char right = part->data[at];
            for (int fault = 0; fault <= 8; fault++) {
                part->data[at] = (char)(right ^ 1 << fault);
                part->size = fault == 8 ? at : size;
                blob *rows = make(parts[1].data, parts[1].size, NULL, 0);
                refusals += !is_accepted(make(parts[0].data, parts[0].size, &rows, 1));
                blob_release(rows);
            }
            part->data[at] = right;
            part->size = size;
        }
    }
    assert_true(refusals > 4 * parts[1].size);

    blob *twice[] = {top->links[0], top->links[0]};
    assert_false(is_accepted(make(parts[0].data, parts[0].size, twice, 2)));
    assert_false(is_accepted(make(parts[0].data, parts[0].size, NULL, 0)));
    assert_false(is_accepted(make(parts[0].data, parts[0].size, &top, 1)));
    assert_true(is_accepted(top));
    buffer_free(&parts[0]);
    buffer_free(&parts[1]);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(an_edit_costs_only_the_blobs_on_its_way, set_up, tear_down),
        cmocka_unit_test_setup_teardown(no_wrong_byte_gets_past_the_reader, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
