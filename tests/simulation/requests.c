#include "tests/simulation/requests.h"

#include "protocol/base64.h"
#include "tests/unit/support/random.h"

#define ANY(...)                                                                                   \
    ((const char *const[]){__VA_ARGS__})[below(LENGTH(((const char *[]){__VA_ARGS__})))]

enum trait {
    IN_BATCH = 1,
    STEP = 2,       ///< It takes `gesture` and `label`.
    REVISED = 4,    ///< It takes `ifRevision`.
    QUIET = 8,      ///< The model can do without its reply.
    ENDS_TURN = 16, ///< See request_write().
    EDIT = IN_BATCH | STEP | REVISED | QUIET,
};

static uint64_t dice;
static buffer *out;
static connection *sender;
static const node *picked; ///< By the last put_node().
static size_t label_count;
static bool is_in_batch;

size_t below(size_t limit) {
    return random_below(&dice, limit);
}

bool one_in(size_t odds) {
    return below(odds) == 0;
}

// ---- Values ------------------------------------------------------------------------------------
// The order in which C evaluates arguments is open, so no call here has two that roll the dice.

static void put(const char *key, const char *json) {
    append(out, ",\"%s\":%s", key, json);
}

static void put_text(const char *key, const char *text) {
    append(out, ",\"%s\":\"%s\"", key, text);
}

static void put_count(const char *key, uint64_t count) {
    append(out, ",\"%s\":%" PRIu64, key, count);
}

#define SOMETIMES(odds, ...) (one_in(odds) ? (void)(__VA_ARGS__) : (void)0)

static double any_number(size_t most) {
    return (double)below(8 * most + 1) / 4 - (double)most;
}

static void put_numbers(const char *key, size_t count, size_t most) {
    append(out, ",\"%s\":", key);
    for (size_t i = 0; i < count; i++)
        append(out, "%c%g", i ? ',' : '[', any_number(most));
    append(out, "]");
}

/// Begins an object. Its members each come with a comma, of which end_object() drops the first.
static size_t begin_object(const char *key) {
    if (key)
        append(out, ",\"%s\":", key);
    return out->size;
}

static void end_object(size_t start) {
    if (out->size == start)
        append(out, " ");
    out->data[start] = '{';
    append(out, "}");
}

static const char *any_name(void) {
    return one_in(100) ? "far too long a name" : ANY("a", "b", "c", "d", "é ü", "", "x/y", "q'");
}

static const char *any_scene(void) {
    return model.scenes[below(SCENE_COUNT)].name;
}

static uint64_t any_client(void) {
    const connection *other = &model.connections[below(MAX_CONNECTIONS)];
    for (size_t tries = 0; tries < 3 && other->role != SCENED_ROLE_PLAYER; tries++)
        other = &model.connections[below(MAX_CONNECTIONS)];
    return other->is_open ? other->client : 1 + below(12);
}

static const token *any_token(void) {
    size_t count = model.tokens.count, recent = count < 6 ? count : 6;
    if (model.setup.has_tokens && !one_in(4))
        return &file_tokens[one_in(3) ? below(LENGTH(file_tokens)) : below(4) / 2 + below(2)];
    return count ? &model.tokens.items[count - 1 - below(recent)] : &file_tokens[0];
}

// ---- Nodes -------------------------------------------------------------------------------------

static tree *own_tree(void) {
    return &(sender->scene ? sender->scene : model.scenes)->tree;
}

/// Prefers one that has the field `wanted`, unless that is NAME.
static const node *any_node(field wanted) {
    tree *all = own_tree();
    const node *found = &all->nodes[below(all->count)];
    for (size_t tries = 0; wanted != NAME && !found->values[wanted] && tries < 12; tries++)
        found = &all->nodes[below(all->count)];
    if (found->id == SCENED_ROOT && !one_in(3))
        found = &all->nodes[below(all->count)];
    if (wanted == NAME && one_in(4))
        found = &all->nodes[all->count - 1 - below(all->count < 3 ? all->count : 3)];
    return found;
}

static void put_node_with(const char *key, field wanted) {
    picked = any_node(sender->role == SCENED_ROLE_PLAYER && one_in(2) ? OWNER : wanted);
    const char *path = one_in(8) ? tree_path(own_tree(), picked) : NULL;
    if (is_in_batch && label_count && one_in(3))
        append(out, ",\"%s\":\"$n%zu\"", key, below(label_count));
    else if (path)
        put_text(key, path);
    else if (one_in(60))
        put(key, ANY("999999999", "\"/nowhere\"", "\"$n0\"", "2", "3"));
    else
        put_count(key, picked->id);
}

static void put_node(const char *key) {
    put_node_with(key, NAME);
}

static void put_transform(void) {
    if (one_in(12)) {
        put("matrix",
            ANY("[1,0,0,0,0.5,1,0,0,0,0,1,0,1,2,3,1]", "[0,1,0,0,1,-0.5,0,0,0,0,1.5,0,-4,0,0,1]",
                "[2,0,0,0,0,2,0,0,0,0,2,0,0,0,5,1]"));
        SOMETIMES(30, put("position", "[0,0]"));
        return;
    }
    if (!one_in(3))
        put_numbers("position", 2 + below(2), 8);
    SOMETIMES(4, put_numbers("rotation", 4, 1));
    SOMETIMES(6, put_numbers("euler", 3, 1));
    SOMETIMES(6,
              put("scale", one_in(12) ? "[1,0,1]"
                                      : ANY("1", "2", "0.5", "[1,2]", "[-1,1,1]", "[0.5,1,1.5]")));
}

static void put_props(void) {
    size_t start = begin_object("props");
    SOMETIMES(2, put("a", ANY("1", "0.1", "null", "\"line\\nend\"", "{\"deep\":[null,{}]}")));
    SOMETIMES(2, put("b", ANY("true", "null", "[]", "-1e300")));
    SOMETIMES(4, put("é/\\\"", ANY("\"\\ud83d\\ude00\"", "null")));
    if (model.setup.is_bulky && sender->role) {
        size_t size = 40000 * below(3);
        append(out, ",\"bulk\":\"");
        memset(buffer_reserve(out, size), 'x', size);
        out->size += size;
        append(out, "\"");
    }
    end_object(start);
}

static void put_behaviors(void) {
    size_t start = begin_object("behaviors");
    SOMETIMES(3, put("spin", ANY("null", "{}", "{\"axis\":\"x\",\"speed\":-2}",
                                 "{\"axis\":[1,1,0],\"phase\":\"process\"}")));
    SOMETIMES(3, put("move", ANY("null", "{\"velocity\":[1,0,0]}", "{\"velocity\":[-1,0.5,0]}")));
    if (model.setup.has_bodies && one_in(8))
        put("body", "null");
    else if (model.setup.has_bodies && one_in(2))
        append(out, ",\"body\":{\"kind\":\"%s\",\"shape\":{\"sphere\":1}}",
               ANY("static", "kinematic", "dynamic", "dynamic", "character", "area"));
    SOMETIMES(3, put("critter", ANY("null", "{}", "{}", "{\"mood\":1}")));
    SOMETIMES(60, put("unheardOf", "{}"));
    end_object(start);
}

static void put_audience(void) {
    uint64_t first = any_client(), second = any_client();
    if (one_in(2))
        put("audience", one_in(4) ? "[]" : "null");
    else if (first < second)
        append(out, ",\"audience\":[%" PRIu64 ",%" PRIu64 "]", first, second);
    else
        append(out, ",\"audience\":[%" PRIu64 "]", first);
}

static void put_fields(size_t name_odds) {
    SOMETIMES(name_odds, put_text("name", any_name()));
    SOMETIMES(8, put_text("type", ANY("node", "group", "tree")));
    SOMETIMES(8, put("visible", ANY("true", "true", "false")));
    SOMETIMES(8, put("layer", ANY("null", "0", "3", "255")));
    SOMETIMES(
        8, put_text("processMode", ANY("inherit", "pausable", "whenPaused", "always", "disabled")));
    SOMETIMES(5, put("groups", ANY("[]", "[\"g\"]", "[\"h\"]", "[\"g\",\"h\"]")));
    SOMETIMES(8, put("bounds", ANY("null", "[-1,-1,-1,1,1,1]", "[0,0,0,0.5,2,0]")));
    SOMETIMES(5, one_in(5) ? put("owner", "null") : put_count("owner", any_client()));
    SOMETIMES(4, put("ownerMoves", ANY("true", "true", "false")));
    if (model.setup.has_audiences)
        SOMETIMES(6, put_audience());
    SOMETIMES(3, put_props());
    SOMETIMES(3, put_behaviors());
}

static void put_label(void) {
    if (is_in_batch ? one_in(2) : one_in(200))
        append(out, ",\"as\":\"n%zu\"", one_in(50) ? 0 : label_count++);
}

static void put_new_node(size_t levels) {
    SOMETIMES(3, put_count("index", below(4)));
    put_fields(1);
    put_transform();
    if (!levels || !one_in(4))
        return;
    put("children", "");
    for (size_t i = 0, count = 1 + below(3); i < count; i++) {
        append(out, i ? "," : "[");
        size_t start = begin_object(NULL);
        put_new_node(levels - 1);
        end_object(start);
    }
    append(out, "]");
}

// ---- Edits -------------------------------------------------------------------------------------

static void just_node(void) {
    put_node("node");
}

static void put_parent(void) {
    one_in(10) ? put("parent", "null") : put_node("parent");
}

static void add(void) {
    if (!one_in(3))
        put_parent();
    put_new_node(2);
    put_label();
}

static void reparent(void) {
    bool has_parent = !one_in(5);
    if (has_parent)
        put_parent();
    if (!has_parent || one_in(2))
        put_count("index", below(5));
    SOMETIMES(3, put_text("keep", ANY("world", "local")));
    put_node("node");
}

static void duplicate(void) {
    SOMETIMES(2, put_parent());
    SOMETIMES(3, put_text("name", any_name()));
    put_node("node");
    put_label();
}

static void set(void) {
    put_node("node");
    put_fields(5);
}

static void set_transform(void) {
    put_node("node");
    put_transform();
    SOMETIMES(4, put_text("space", ANY("world", "local")));
    SOMETIMES(8, put("teleport", ANY("true", "false")));
}

static void put_packed(const char *key, const void *bytes, size_t size) {
    put(key, "\"");
    base64_encode(out, bytes, size);
    append(out, "\"");
}

static void set_poses(void) {
    double positions[4 * 3];
    float rotations[4 * 4];
    size_t count = 1 + below(sender->role == SCENED_ROLE_PLAYER ? 1 : 4);
    put("nodes", "");
    for (size_t i = 0; i < count; i++)
        append(out, "%c%" PRIu64, i ? ',' : '[', any_node(one_in(2) ? OWNER : NAME)->id);
    append(out, "]");
    for (size_t i = 0; i < LENGTH(positions); i++)
        positions[i] = any_number(8);
    for (size_t i = 0; i < LENGTH(rotations); i++)
        rotations[i] = (float)any_number(1);
    if (!one_in(4))
        put_packed("positions", positions, count * 3 * sizeof *positions);
    SOMETIMES(2, put_packed("rotations", rotations, count * 4 * sizeof *rotations));
    SOMETIMES(8, put("teleport", "true"));
}

static void translate(void) {
    put_node("node");
    put_numbers("by", 3, 3);
    SOMETIMES(2, put_text("space", ANY("parent", "local", "world")));
}

static void rotate(void) {
    put_node("node");
    one_in(2) ? put_numbers("axis", 3, 1) : put_text("axis", ANY("x", "y", "z"));
    append(out, ",\"angle\":%g", any_number(3));
    SOMETIMES(2, put_text("space", ANY("parent", "local", "world")));
}

static void look_at(void) {
    put_node("node");
    put_numbers("target", 3, 10);
    SOMETIMES(3, put("up", "[0,0,2]"));
}

static void set_camera(void) {
    one_in(5) ? put("node", "null") : put_node("node");
}

static void put_source(void) {
    bool may_be_too_long = model.setup.is_bulky && !sender->role;
    if (!model.exported || may_be_too_long || one_in(2)) {
        put_text("file",
                 one_in(10) ? ANY("none.glb", "../tokens.gltf") : first_assets[below(2)].name);
        return;
    }
    char *text = cJSON_PrintUnformatted(model.exported);
    put("document", "");
    buffer_append_text(out, text);
    free(text);
}

static void load(void) {
    put_source();
    SOMETIMES(2, put_parent());
    SOMETIMES(3, put_text("name", any_name()));
}

// ---- Reading -----------------------------------------------------------------------------------

static void get(void) {
    put_node("node");
    SOMETIMES(4, put("fields", "[\"parent\",\"name\"]"));
}

static void list_tree(void) {
    SOMETIMES(2, put_node("node"));
    SOMETIMES(3, put_count("depth", below(3)));
    SOMETIMES(2, put_count("limit", below(8)));
    SOMETIMES(3, put_node("after"));
    SOMETIMES(2, put("fields", "[\"parent\",\"name\"]"));
}

static void find(void) {
    if (one_in(4)) {
        put("detached", "true");
    } else {
        SOMETIMES(2, put_node("under"));
        SOMETIMES(4, put("first", "true"));
    }
    SOMETIMES(3, put_text("name", ANY("a", "b", "")));
    SOMETIMES(4, put_text("type", ANY("node", "tree")));
    SOMETIMES(3, put_text("group", ANY("g", "h")));
}

static void export_nodes(void) {
    if (!one_in(5))
        put_node("node");
    SOMETIMES(4, put_text("format", "gltf"));
}

static void subscribe(void) {
    // Equal subscriptions share their frames, and must part and join again unharmed.
    if (one_in(3)) {
        put_text("encoding", "binary");
        SOMETIMES(4, put("rate", "3"));
        return;
    }
    SOMETIMES(4, put("rate", ANY("1", "3", "8", "100", "0")));
    SOMETIMES(2, put_text("encoding", "binary"));
    SOMETIMES(3, put_text("space", "local"));
    SOMETIMES(5, put("precision", ANY("0.01", "0.25")));
    SOMETIMES(6, put("fields", ANY("[\"behaviors\"]", "[\"revision\",\"owner\"]")));
    if (one_in(sender->role >= SCENED_ROLE_EDITOR ? 2 : 20))
        put("events", ANY("[\"joined\",\"disconnected\",\"presence\",\"lock\",\"input\"]",
                          "[\"lock\"]", "[\"joined\",\"input\"]"));
    if (one_in(3))
        return;
    SOMETIMES(4, put_node("under"));
    SOMETIMES(4, put("without", ANY("[\"g\"]", "[\"g\",\"h\"]")));
    SOMETIMES(4, put("visibleOnly", "true"));
    if (!one_in(3))
        return;
    size_t start = begin_object("near");
    one_in(2) ? put_node("node") : put_numbers("position", 3, 4);
    put("radius", ANY("0", "5", "10", "20"));
    SOMETIMES(2, put_text("group", "h"));
    end_object(start);
}

// ---- Time and bodies ---------------------------------------------------------------------------

static void pause_scene(void) {
    SOMETIMES(2, put("paused", ANY("true", "false")));
}

static void step_ticks(void) {
    SOMETIMES(3, put_count("ticks", below(6)));
}

static void input(void) {
    if (!one_in(4))
        put_node("node");
    put("event", one_in(20) ? "{}"
                            : ANY("{\"type\":\"key\",\"code\":\"KeyW\"}", "{\"type\":\"breed\"}",
                                  "{\"type\":\"flee\"}"));
}

static void emit(void) {
    put_text("name", ANY("goal", "chat"));
    put_count("data", below(1000));
    SOMETIMES(3, put_count("to", any_client()));
}

static void raycast(void) {
    scened_vec3 at = tree_world(own_tree(), any_node(BODY)).matrix.origin;
    at = vec3_length(at) < 1000 ? at : (scened_vec3){0};
    append(out, ",\"from\":[%g,100,%g],\"to\":[%g,-100,%g]", at.x, at.z, at.x, at.z);
}

static void just_body(void) {
    put_node_with("node", BODY);
}

static void set_velocity(void) {
    just_body();
    put_numbers("velocity", 3, 4);
}

static void apply_impulse(void) {
    just_body();
    put_numbers("impulse", 3, 4);
}

static void jump(void) {
    just_body();
    put("speed", "4");
}

// ---- Clients, scenes and files -----------------------------------------------------------------

static void put_login(void) {
    if (!one_in(model.setup.guests ? 3 : 20))
        put_text("token", one_in(30) ? "wrong" : any_token()->text);
    SOMETIMES(2, put_text("name", any_name()));
    if (!one_in(5))
        put("history", one_in(10) ? "false" : "true");
    SOMETIMES(6, put_text("scene", any_scene()));
}

static void help(void) {
    if (!one_in(8))
        put_text("command", ANY("add", "sync", "raycast", "fly"));
}

static void maybe_detail(void) {
    SOMETIMES(8, put("detail", "true"));
}

static void maybe_limit(void) {
    SOMETIMES(3, put_count("limit", below(3)));
}

static void unlock(void) {
    for (size_t tries = 0; tries < 20 && !(picked = any_node(NAME))->holder; tries++)
        continue;
    put_count("node", picked->id);
}

static void set_presence(void) {
    put("state", ANY("null", "{}", "{\"selection\":[2]}", "{\"tool\":\"move\"}"));
}

static void just_scene(void) {
    put_text("scene", any_scene());
}

static void use(void) {
    put_text("scene", one_in(2) ? "main" : any_scene());
}

static void create_scene(void) {
    just_scene();
    SOMETIMES(2, put_source());
}

static void create_token(void) {
    put_text("role", role_words[1 + below(4)]);
    SOMETIMES(3, put("scenes", ANY("[]", "[\"main\"]", "[\"é\",\"match 7\"]")));
    SOMETIMES(2, put("expiresIn", ANY("1.1", "30.1", "1000.1")));
}

static void revoke_token(void) {
    const token *chosen = any_token();
    if (model.tokens.count && one_in(2))
        chosen = &model.tokens.items[model.tokens.count - 1];
    one_in(2) ? put_text("token", chosen->text)
              : put_count("client", one_in(2) ? chosen->client : any_client());
}

static void kick(void) {
    put_count("client", any_client());
    SOMETIMES(2, put_text("message", "Bye"));
}

static void upload(void) {
    bool goes_on = one_in(sender->upload < 0 ? 8 : 1);
    append(out, ",\"file\":\"up%zu.bin\",\"size\":%d",
           sender->upload < 0 || one_in(8) ? below(UPLOAD_COUNT) : (size_t)sender->upload,
           UPLOAD_SIZE);
    put_count("offset", goes_on ? UPLOAD_SIZE / 2 : 0);
    put_text("data", goes_on || !one_in(4) ? "AAAA" : "AAAAAAAA");
}

static void backup(void) {
    append(out, ",\"name\":\"%zu\"", below(3));
}

// ---- Choosing ----------------------------------------------------------------------------------

static void batch(void);

static struct kind {
    const char *name;
    void (*put_rest)(void);
    size_t weight;
    scened_role role;
    unsigned traits;
    size_t favour; ///< Its weight for this seed.
} kinds[] = {
#define VIEWER SCENED_ROLE_VIEWER
#define PLAYER SCENED_ROLE_PLAYER
#define EDITOR SCENED_ROLE_EDITOR
#define ADMIN SCENED_ROLE_ADMIN
    {"add", add, 110, EDITOR, IN_BATCH | STEP},
    {"remove", just_node, 20, EDITOR, EDIT},
    {"detach", just_node, 8, EDITOR, EDIT},
    {"reparent", reparent, 50, EDITOR, EDIT},
    {"duplicate", duplicate, 15, EDITOR, IN_BATCH | STEP | REVISED},
    {"set", set, 80, EDITOR, EDIT},
    {"setTransform", set_transform, 50, PLAYER, EDIT},
    {"setPoses", set_poses, 15, PLAYER, IN_BATCH | STEP | QUIET},
    {"translate", translate, 25, PLAYER, EDIT},
    {"rotate", rotate, 20, PLAYER, EDIT},
    {"lookAt", look_at, 10, PLAYER, EDIT},
    {"setCamera", set_camera, 10, EDITOR, IN_BATCH | STEP | QUIET},
    {"batch", batch, 40, VIEWER, STEP},
    {"load", load, 6, EDITOR, STEP},
    {"get", get, 25, VIEWER, IN_BATCH},
    {"tree", list_tree, 10, VIEWER, IN_BATCH},
    {"find", find, 10, VIEWER, IN_BATCH},
    {"drawOrder", NULL, 5, VIEWER, IN_BATCH},
    {"export", export_nodes, 4, EDITOR, 0},
    {"undo", NULL, 70, EDITOR, ENDS_TURN},
    {"redo", NULL, 30, EDITOR, ENDS_TURN},
    {"history", maybe_limit, 5, EDITOR, 0},
    {"lock", just_node, 8, EDITOR, QUIET},
    {"unlock", unlock, 10, EDITOR, QUIET},
    {"locks", NULL, 3, EDITOR, 0},
    {"subscribe", subscribe, 15, VIEWER, 0},
    {"unsubscribe", NULL, 1, VIEWER, 0},
    {"sync", NULL, 40, VIEWER, ENDS_TURN},
    {"step", step_ticks, 60, ADMIN, ENDS_TURN},
    {"pause", pause_scene, 3, EDITOR, QUIET},
    {"resume", NULL, 4, EDITOR, QUIET},
    {"input", input, 15, PLAYER, QUIET},
    {"emit", emit, 8, PLAYER, QUIET},
    {"raycast", raycast, 6, VIEWER, IN_BATCH},
    {"getBody", just_body, 4, EDITOR, IN_BATCH},
    {"setVelocity", set_velocity, 2, EDITOR, QUIET},
    {"setAngularVelocity", set_velocity, 2, EDITOR, QUIET},
    {"applyImpulse", apply_impulse, 2, EDITOR, QUIET},
    {"applyAngularImpulse", apply_impulse, 2, EDITOR, QUIET},
    {"walk", set_velocity, 3, EDITOR, QUIET},
    {"jump", jump, 3, EDITOR, QUIET},
    {"hello", put_login, 3, VIEWER, 0},
    {"help", help, 1, VIEWER, 0},
    {"status", maybe_detail, 6, VIEWER, 0},
    {"clients", NULL, 3, EDITOR, 0},
    {"setPresence", set_presence, 5, EDITOR, QUIET},
    {"scenes", maybe_detail, 2, VIEWER, 0},
    {"use", use, 4, VIEWER, 0},
    {"createScene", create_scene, 3, ADMIN, 0},
    {"dropScene", just_scene, 1, ADMIN, 0},
    {"createToken", create_token, 3, ADMIN, 0},
    {"revokeToken", revoke_token, 2, ADMIN, ENDS_TURN},
    {"kick", kick, 1, ADMIN, ENDS_TURN},
    {"assets", NULL, 1, EDITOR, 0},
    {"upload", upload, 2, EDITOR, 0},
    {"backup", backup, 1, ADMIN, 0},
    {"fly", NULL, 1, VIEWER, 0},
};

static size_t total_favour;

void dice_seed(uint64_t seed) {
    dice = seed;
    total_favour = 0;
    for (struct kind *each = kinds; each < kinds + LENGTH(kinds); each++)
        total_favour += each->favour = each->weight * (one_in(4) ? 1 : one_in(6) ? 12 : 4);
}

static const struct kind *kind_called(const char *name) {
    const struct kind *each = kinds;
    while (strcmp(each->name, name) != 0)
        each++;
    return each;
}

static const struct kind *any_kind(void) {
    if (!is_in_batch && sender->redo.count && !one_in(3))
        return kind_called(one_in(3) ? "redo" : "undo");
    for (;;) {
        const struct kind *each = kinds;
        for (size_t left = below(total_favour); left >= each->favour; each++)
            left -= each->favour;
        bool is_sensible = (each->role <= sender->role || (!is_guarded() && !sender->role)) &&
                           (!is_in_batch || each->traits & IN_BATCH) &&
                           (sender->scene || !sender->role || each->put_rest == use);
        bool is_full = own_tree()->count + 4 > model.setup.max_nodes;
        is_sensible &= !(is_full && (each->put_rest == add || each->put_rest == duplicate));
        is_sensible &= each->role > VIEWER || sender->role < EDITOR || one_in(2) || !sender->scene;
        is_sensible &= strcmp(each->name, "redo") != 0 || sender->redo.count;
        is_sensible &= strcmp(each->name, "undo") != 0 || sender->undo.count;
        if (each->put_rest == batch && is_in_batch)
            continue;
        if (is_sensible || one_in(is_in_batch ? 100 : 25))
            return each;
    }
}

static const struct kind *put_command(void) {
    const struct kind *chosen = any_kind();
    put_text("cmd", chosen->name);
    if (chosen->put_rest)
        chosen->put_rest();
    if (chosen->traits & REVISED && one_in(12))
        put_count("ifRevision", picked->revision);
    SOMETIMES(100, put("unheardOf", "1"));
    return chosen;
}

static void batch(void) {
    is_in_batch = true;
    put("commands", "[");
    for (size_t i = 0, count = one_in(40) ? MAX_BATCH + 1 : below(6); i < count; i++) {
        append(out, "%s", i ? "," : "");
        size_t start = begin_object(NULL);
        put_command();
        end_object(start);
    }
    append(out, "]");
    is_in_batch = false;
}

bool request_write(buffer *into, connection *from) {
    out = into;
    sender = from;
    label_count = 0;
    const struct kind *chosen = put_command();
    if (chosen->traits & STEP) {
        SOMETIMES(3, put_text("gesture", ANY("drag", "drag", "drag", "slide")));
        SOMETIMES(6, put_text("label", ANY("Move", "Paint")));
    }
    if (chosen->traits & QUIET)
        SOMETIMES(6, put("quiet", "true"));
    return chosen->traits & ENDS_TURN;
}

void request_write_login(buffer *into) {
    out = into;
    put_text("cmd", "hello");
    put_login();
}
