#include "tests/simulation/values.h"

struct writing writing;

// ---- Values ------------------------------------------------------------------------------------

void put(const char *key, const char *json) {
    append(writing.out, ",\"%s\":%s", key, json);
}

void put_text(const char *key, const char *text) {
    append(writing.out, ",\"%s\":\"%s\"", key, text);
}

void put_count(const char *key, uint64_t count) {
    append(writing.out, ",\"%s\":%" PRIu64, key, count);
}

double any_number(size_t most) {
    return (double)below(8 * most + 1) / 4 - (double)most;
}

void put_numbers(const char *key, size_t count, size_t most) {
    append(writing.out, ",\"%s\":", key);
    for (size_t i = 0; i < count; i++)
        append(writing.out, "%c%g", i ? ',' : '[', any_number(most));
    append(writing.out, "]");
}

size_t begin_object(const char *key) {
    if (key)
        append(writing.out, ",\"%s\":", key);
    return writing.out->size;
}

void end_object(size_t start) {
    if (writing.out->size == start)
        append(writing.out, " ");
    writing.out->data[start] = '{';
    append(writing.out, "}");
}

const char *any_name(void) {
    return one_in(100) ? "far too long a name" : ANY("a", "b", "c", "d", "é ü", "", "x/y", "q'");
}

const char *any_scene(void) {
    return model.scenes[below(SCENE_COUNT)].name;
}

uint64_t any_client(void) {
    const connection *other = &model.connections[below(MAX_CONNECTIONS)];
    for (size_t tries = 0; tries < 3 && other->role != SCENED_ROLE_PLAYER; tries++)
        other = &model.connections[below(MAX_CONNECTIONS)];
    return other->is_open ? other->client : 1 + below(12);
}

const token *any_token(void) {
    size_t count = model.tokens.count, recent = count < 6 ? count : 6;
    if (model.setup.has_tokens && !one_in(4))
        return &file_tokens[one_in(3) ? below(LENGTH(file_tokens)) : below(4) / 2 + below(2)];
    return count ? &model.tokens.items[count - 1 - below(recent)] : &file_tokens[0];
}

// ---- Nodes -------------------------------------------------------------------------------------

tree *own_tree(void) {
    return &(writing.sender->scene ? writing.sender->scene : model.scenes)->tree;
}

/// The node of the step that someone would undo next, or NULL. Undo is hardest where edits meet.
static const node *contested_node(void) {
    const connection *other =
        one_in(2) ? writing.sender : &model.connections[below(MAX_CONNECTIONS)];
    for (size_t tries = 0; tries < 8 && !other->steps.undo.count; tries++)
        other = &model.connections[below(MAX_CONNECTIONS)];
    const step *last =
        other->steps.undo.count ? &other->steps.undo.items[other->steps.undo.count - 1] : NULL;
    return last && last->changes.count ? tree_find(own_tree(), last->changes.items->old.id) : NULL;
}

const node *any_node(field wanted) {
    const node *contested = wanted == NAME && one_in(3) ? contested_node() : NULL;
    if (contested)
        return contested;
    tree *all = own_tree();
    const node *found = &all->nodes[below(all->count)];
    const node *source = tree_find(all, found->link.source);
    if (source && wanted == NAME && one_in(3))
        return source;
    for (size_t tries = 0; wanted != NAME && !found->values[wanted] && tries < 12; tries++)
        found = &all->nodes[below(all->count)];
    if (found->id == SCENED_ROOT && !one_in(3))
        found = &all->nodes[below(all->count)];
    if (wanted == NAME && one_in(4))
        found = &all->nodes[all->count - 1 - below(all->count < 3 ? all->count : 3)];
    return found;
}

void put_node_with(const char *key, field wanted) {
    writing.picked =
        any_node(writing.sender->role == SCENED_ROLE_PLAYER && one_in(2) ? OWNER : wanted);
    const char *path = one_in(8) ? tree_path(own_tree(), writing.picked) : NULL;
    if (writing.is_in_batch && writing.label_count && one_in(3))
        append(writing.out, ",\"%s\":\"$n%zu\"", key, below(writing.label_count));
    else if (writing.is_in_batch && writing.label_count && one_in(20))
        append(writing.out, ",\"%s\":\"$n%zu/a\"", key, below(writing.label_count));
    else if (one_in(20))
        append(writing.out, ",\"%s\":\"#%" PRIu64 "%s\"", key, writing.picked->id,
               ANY("", "", "/a", "/b", "/a/b"));
    else if (path)
        put_text(key, path);
    else if (one_in(60))
        put(key, ANY("999999999", "\"/nowhere\"", "\"$n0\"", "2", "3"));
    else
        put_count(key, writing.picked->id);
}

void put_node(const char *key) {
    put_node_with(key, NAME);
}

void put_transform(void) {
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
    if (model.setup.is_bulky && writing.sender->role) {
        size_t size = 40000 * below(3);
        append(writing.out, ",\"bulk\":\"");
        memset(buffer_reserve(writing.out, size), 'x', size);
        writing.out->size += size;
        append(writing.out, "\"");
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
        append(writing.out, ",\"body\":{\"kind\":\"%s\",\"shape\":{\"sphere\":1}}",
               ANY("static", "kinematic", "dynamic", "dynamic", "character", "area"));
    if (model.setup.has_bodies)
        SOMETIMES(2, put("walker", ANY("null", "{}", "{}", "{\"speed\":2}")));
    SOMETIMES(3, put("critter", ANY("null", "{}", "{}", "{\"mood\":1}")));
    SOMETIMES(60, put("unheardOf", "{}"));
    end_object(start);
}

static void put_audience(void) {
    uint64_t first = any_client(), second = any_client();
    if (one_in(2))
        put("audience", one_in(4) ? "[]" : "null");
    else if (first < second)
        append(writing.out, ",\"audience\":[%" PRIu64 ",%" PRIu64 "]", first, second);
    else
        append(writing.out, ",\"audience\":[%" PRIu64 "]", first);
}

void put_fields(size_t name_odds) {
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

void put_label(void) {
    if (writing.is_in_batch ? one_in(2) : one_in(200))
        append(writing.out, ",\"as\":\"n%zu\"", one_in(50) ? 0 : writing.label_count++);
}

void put_new_node(size_t levels) {
    SOMETIMES(3, put_count("index", below(4)));
    if (model.setup.has_prefabs)
        SOMETIMES(3, put_node("instanceOf"));
    put_fields(1);
    put_transform();
    if (!levels || !one_in(4))
        return;
    put("children", "");
    for (size_t i = 0, count = 1 + below(3); i < count; i++) {
        append(writing.out, i ? "," : "[");
        size_t start = begin_object(NULL);
        put_new_node(levels - 1);
        end_object(start);
    }
    append(writing.out, "]");
}
