// Fails the first, second, third... allocation of loading, playing, reimporting and exporting.
#include "server/base/blobs.h"
#include "server/scene/scene.h"
#include "tests/unit/server/fixture.h"
#include "tests/unit/support/allocation.h"

#include <unistd.h>

// Its buffer holds the floats 0, 1, 0, 0, 0, 1.
static const char model[] =
    "{'asset':{'version':'2.0'},"
    "'nodes':[{'name':'a','mesh':0,'skin':0,'children':[1],'extras':{'k':1},'weights':[1]},"
    "{'name':'b','camera':0,'matrix':[1,0,0,0,1,1,0,0,0,0,1,0,0,0,0,1]}],"
    "'cameras':[{'type':'perspective','perspective':{'yfov':1,'znear':1}}],"
    "'skins':[{'joints':[1]}],"
    "'meshes':[{'primitives':[{'attributes':{'POSITION':1},'material':0}]}],"
    "'materials':[{'normalTexture':{'index':0},'extensions':{'KHR_materials_unlit':{}}}],"
    "'textures':[{'source':0}],'images':[{'uri':'data:;base64,iVBORw0K'}],"
    "'animations':[{'name':'go','samplers':[{'input':0,'output':1}],"
    "'channels':[{'sampler':0,'target':{'node':0,'path':'translation'}}]}],"
    "'accessors':[{'bufferView':0,'componentType':5126,'type':'SCALAR','count':2},"
    "{'bufferView':0,'componentType':5126,'type':'VEC3','count':2}],"
    "'bufferViews':[{'buffer':0,'byteLength':24}],"
    "'buffers':[{'byteLength':24,'uri':'data:;base64,AAAAAAAAgD8AAAAAAAAAAAAAAAAAAIA/'}]}";

#define OTHER_HASH "'0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef'"

static const struct {
    const char *text;
    size_t added;
} requests[] = {
    {"{'cmd':'load','file':'model.gltf'}\n", 3},
    {"{'cmd':'set','node':'/model','behaviors':{'animation':{'clip':'go'}}}\n", 0},
    {"{'cmd':'set','node':'/model','behaviors':{'animation':{'blend':{'go':0.5},'fade':1,"
     "'time':0}}}\n",
     0},
    {"{'cmd':'load','document':{'format':'scened','version':1,'nodes':["
     "{'depth':0,'props':{'asset':'./model.gltf'},'behaviors':{'spin':{},'animation':{}}},"
     "{'depth':1,'type':'mesh','groups':['g'],'props':{'image':'absent.png','unlit':true}}]}}\n",
     2},
    {"{'cmd':'createScene','scene':'b','document':{'format':'scened','version':1,'whole':true,"
     "'nodes':[{'depth':0,'name':'r','behaviors':{'spin':{}}},{'depth':1,'camera':true},"
     "{'depth':1}],'detached':[{'depth':0},{'depth':1,'behaviors':{'spin':{}}}]}}\n",
     0},
    {"{'cmd':'load','document':{'format':'scened','version':1,'nodes':["
     "{'depth':0,'props':{'asset':'model.gltf','clips':[]},'content':" OTHER_HASH "},"
     "{'depth':1,'name':'a','props':{'asset':'model.gltf','gltfNode':1,'mesh':0},"
     "'content':" OTHER_HASH "}]},'name':'changed'}\n",
     2},
    {"{'cmd':'add','type':'mesh','props':{'asset':'again.gltf'}}\n", 1},
    {"{'cmd':'assets','file':'model.gltf'}\n", 0},
    {"{'cmd':'step'}\n", 0},
    {"{'cmd':'export'}\n", 0},
    {"{'cmd':'export','format':'gltf'}\n", 0},
};

static char folder[] = "/tmp/scened-assets-XXXXXX", path[64], other_path[64];

/// The JSON above has single quotes, so that it can be read. This lasts until the next call.
static const char *with_double_quotes(const char *text) {
    static char json[sizeof model];
    for (size_t i = 0; i <= strlen(text); i++)
        json[i] = (char)(text[i] == '\'' ? '"' : text[i]);
    return json;
}

static int write_model(void **state) {
    assert_non_null(mkdtemp(folder));
    (void)snprintf(path, sizeof path, "%s/model.gltf", folder);
    (void)snprintf(other_path, sizeof other_path, "%s/again.gltf", folder);
    FILE *file = fopen(path, "w");
    return fputs(with_double_quotes(model), file) < 0 || fclose(file) != 0 ||
           link(path, other_path) != 0;
}

static int remove_model(void **state) {
    close_server(state);
    return unlink(path) != 0 || unlink(other_path) != 0 || rmdir(folder) != 0;
}

/// It needs no memory of its own.
static bool is_accepted(scened_link *link, const char *request) {
    scened_link_write(link, with_double_quotes(request), strlen(request));
    bool is_ok = false;
    size_t size;
    for (const char *bytes; (bytes = scened_link_read(link, &size));)
        is_ok |= memmem(bytes, size, "\"ok\":true", strlen("\"ok\":true")) != NULL;
    return is_ok;
}

static scened_server_options options_with_assets(void) {
    scened_server_options options = test_options();
    options.log_level = SCENED_LOG_OFF;
    options.assets = folder;
    return options;
}

static void a_load_adds_all_or_nothing(void **state) {
    for (int lasting = 0; lasting < 2; lasting++) {
        bool failed = true;
        for (size_t allowed = 0; failed; allowed++) {
            reopen_server(options_with_assets());
            scened_link *link = open_link();
            size_t accepted = 0;
            fail_allocations_after(allowed, lasting);
            for (size_t i = 0; i < COUNT_OF(requests); i++) {
                size_t before = scened_node_count(scene);
                bool is_ok = is_accepted(link, requests[i].text);
                size_t added = scened_node_count(scene) - before;
                assert_true(added == requests[i].added || (added == 0 && !is_ok));
                accepted += is_ok;
            }
            failed = allow_allocations();
            assert_true(failed || accepted == COUNT_OF(requests));
            assert_true(is_accepted(open_link(), requests[0].text));
        }
    }
}

static void so_does_one_from_the_embedding_program(void **state) {
    scened_id node = SCENED_NO_NODE, found;
    for (size_t allowed = 0; !node; allowed++) {
        reopen_server(options_with_assets());
        fail_allocations_after(allowed, false);
        scened_status status =
            scened_server_load(server, "model.gltf", SCENED_ROOT, "mine", &node, NULL);
        assert_true(allow_allocations() || status == SCENED_OK);
        assert_int_equal(scened_node_count(scene), status == SCENED_OK ? 4 : 1);
    }
    assert_ok(scened_find_path(scene, "/mine/a", &found));
    assert_int_equal(scened_parent(scene, found), node);
}

static void a_prop_from_the_embedding_program_keeps_its_file(void **state) {
    reopen_server(options_with_assets());
    scened_id node;
    assert_ok(scened_add(scene, SCENED_ROOT, "crate", &node));
    assert_ok(scened_set_prop(scene, node, "asset", "\"model.gltf\""));
    assert_ok(scened_server_step(server, 1, NULL));
    const blob *kept = node_content(&scene->nodes, slot_of(&scene->nodes, node));
    assert_non_null(kept);
    assert_string_equal(kept->name, "model.gltf");
}

/// The node `a` keeps its old content, and so goes on needing its joint.
static void a_reimport_of_a_rig_happens_or_not(void **state) {
    bool failed = true;
    for (size_t allowed = 0; failed; allowed++) {
        reopen_server(options_with_assets());
        scened_link *link = open_link();
        assert_true(is_accepted(link, requests[0].text) && is_accepted(link, requests[1].text));
        assert_true(is_accepted(link, "{'cmd':'set','node':'/model/a','props':{'mesh':1}}\n"));
        fail_allocations_after(allowed, false);
        bool is_ok = is_accepted(link, "{'cmd':'reimport','node':'/model','file':'again.gltf'}\n");
        failed = allow_allocations();
        assert_true(is_ok || failed);
        scened_id joint;
        const char *aliases;
        assert_ok(scened_find_path(scene, "/model/a/b", &joint));
        assert_ok(scened_get_prop(scene, joint, "gltfNodeIn", &aliases));
        // Without memory for its reply, the connection ends whatever was done.
        if (scened_link_write(link, "\n", 1) != SCENED_DISCONNECTED)
            assert_int_equal(aliases != NULL, is_ok);
        assert_true(is_accepted(open_link(), "{'cmd':'clips','node':'/model'}\n"));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_load_adds_all_or_nothing),
        cmocka_unit_test(so_does_one_from_the_embedding_program),
        cmocka_unit_test(a_reimport_of_a_rig_happens_or_not),
        cmocka_unit_test(a_prop_from_the_embedding_program_keeps_its_file),
    };
    return cmocka_run_group_tests(tests, write_model, remove_model);
}
