// Commands that change the shape of the tree, or the fields of a node.
#include "tests/simulation/model/call.h"

#define CLIP(node)                                                                                 \
    "{\"samplers\":[{\"input\":0,\"output\":1}],"                                                  \
    "\"channels\":[{\"sampler\":0,\"target\":{\"node\":" node ",\"path\":\"translation\"}}]}"

/// Both clips move the node from the origin to [1,1,1] in a second.
#define RIG(unused_nodes, node, extras)                                                            \
    "{\"asset\":{\"version\":\"2.0\"},\"scenes\":[{\"nodes\":[" node "]}],"                        \
    "\"nodes\":[" unused_nodes "{\"name\":\"b\",\"translation\":[1,2,3]" extras "}],"              \
    "\"buffers\":[{\"byteLength\":32,\"uri\":\"data:application/octet-stream;base64,"              \
    "AAAAAAAAgD8AAAAAAAAAAAAAAAAAAIA/AACAPwAAgD8=\"}],"                                            \
    "\"bufferViews\":[{\"buffer\":0,\"byteLength\":32}],\"accessors\":["                           \
    "{\"bufferView\":0,\"componentType\":5126,\"count\":2,\"type\":\"SCALAR\"},"                   \
    "{\"bufferView\":0,\"byteOffset\":8,\"componentType\":5126,\"count\":2,"                       \
    "\"type\":\"VEC3\"}],\"animations\":[" CLIP(node) "," CLIP(node) "]}"

const asset first_assets[3] = {
    {"kit.scene.json",
     "{\"format\":\"scened\",\"version\":1,\"nodes\":[{\"depth\":0,\"name\":\"kit\"},"
     "{\"depth\":1,\"name\":\"a\",\"position\":[0,2,0],\"behaviors\":{\"spin\":{}}},"
     "{\"depth\":1,\"groups\":[\"g\"],\"props\":{\"a\":1}}]}"},
    {"rig.gltf", RIG("", "0", "")},
    {"rig2.gltf", RIG("{},", "1", ",\"extras\":{\"a\":1}")},
};

static const char rig_as_scene[] =
    "{\"nodes\":[{\"depth\":0,\"name\":\"rig\","
    "\"props\":{\"asset\":\"rig.gltf\",\"clips\":[\"\",\"\"]}},"
    "{\"depth\":1,\"name\":\"b\",\"position\":[1,2,3],\"props\":{\"gltfNode\":0}}]}";

static const cJSON *given_value(const cJSON *given, field which) {
    if (which >= FIRST_PROP)
        given = member(given, which < FIRST_BEHAVIOR ? "props" : "behaviors");
    return member(given, field_names[which]);
}

static void write_name(call *self, node *named, const cJSON *given) {
    refuse_if(self, strlen(text_or(given, "name", "")) > MAX_NAME, SCENED_LIMIT);
    if (member(given, "name"))
        named->values[NAME] = keep_value(member(given, "name"));
}

static void write_fields(call *self, node *written, const cJSON *given) {
    write_name(self, written, given);
    refuse_if(self, member(member(given, "behaviors"), "unheardOf"), SCENED_NOT_FOUND);
    for (field which = TYPE; which < VALUE_COUNT; which++) {
        const cJSON *value = given_value(given, which);
        if (value && which == CRITTER && !written->values[which])
            critter_attach(written);
        if (value)
            written->values[which] = cJSON_IsNull(value) ? NULL : keep_value(value);
    }
    refuse_if(self,
              written->values[ANIMATION] && !written->values[PROP_ASSET] &&
                  !written->values[PROP_GLTF_NODE],
              SCENED_INVALID_ARGUMENT);
}

static uint32_t given_fields(const cJSON *given) {
    uint32_t fields = 0;
    for (field which = 0; which < VALUE_COUNT; which++)
        fields |= given_value(given, which) ? BIT(which) : 0;
    return fields;
}

void do_set(call *self) {
    node *written = named_node(self, self->request, "node", 0);
    if (!written)
        return;
    will_write(self, written, given_fields(self->request));
    write_fields(self, written, self->request);
}

void do_set_camera(call *self) {
    bool is_none = cJSON_IsNull(member(self->request, "node"));
    const node *camera = is_none ? NULL : named_node(self, self->request, "node", 0);
    will_set_camera(self);
    self->tree->camera = camera ? camera->id : 0;
}

// ---- New nodes ---------------------------------------------------------------------------------

/// The nodes of one command are taken to be numbered in a row, from the one in its reply.
static void begin_ids(call *self) {
    edit *whole = self->edit;
    scened_id last = whole->last_id ? whole->last_id : self->scene->last_id;
    whole->has_made_up_ids = !self->reply;
    whole->last_id = self->reply ? (scened_id)number_or(self->reply, "node", 1) - 1
                                 : (last > NO_SUCH_NODE ? last : NO_SUCH_NODE);
    // A load takes its ids before others have their turns.
    CHECK(whole->last_id >= last || self->sender->is_interrupted, "the id %" PRIu64 " is not new",
          whole->last_id + 1);
}

static void label(call *self, const node *made, const cJSON *given) {
    const char *name = text_or(given, "as", NULL);
    if (!name)
        return;
    edit *whole = self->edit;
    refuse_if(self, !self->is_in_batch, SCENED_INVALID_ARGUMENT);
    for (size_t i = 0; i < whole->label_count; i++)
        refuse_if(self, strcmp(whole->labels[i].name, name) == 0, SCENED_INVALID_ARGUMENT);
    whole->labels[whole->label_count].name = name;
    whole->labels[whole->label_count++].node = made->id;
}

/// NULL if there is no room for it.
static node *add_plain(call *self, node *parent, const cJSON *given) {
    check_room(self, parent, 0, 1);
    if (self->refusals & BIT(SCENED_LIMIT))
        return NULL;
    return tree_add(self->tree, ++self->edit->last_id, parent->id,
                    (size_t)number_or(given, "index", MAX_NODES));
}

static node *add_one(call *self, node *parent, const cJSON *given) {
    node *made = member(given, "instanceOf") && says(self->request, "cmd", "add")
                     ? add_instance(self, parent, given, given_fields(given))
                     : add_plain(self, parent, given);
    if (!made)
        return NULL;
    write_transform(self, made, given);
    write_fields(self, made, given);
    label(self, made, given);
    const cJSON *child;
    cJSON_ArrayForEach (child, member(given, "children"))
        add_one(self, made, child);
    return made;
}

void do_add(call *self) {
    node *parent = named_node(self, self->request, "parent", SCENED_ROOT);
    begin_ids(self);
    node *made = parent ? add_one(self, parent, self->request) : NULL;
    if (made)
        has_created(self, made);
}

void do_duplicate(call *self) {
    node *top = named_node(self, self->request, "node", 0);
    node *parent = named_node(self, self->request, "parent", top ? top->parent : 0);
    if (!top || refuse_if(self, top->id == SCENED_ROOT, SCENED_INVALID_ARGUMENT))
        return;
    node_list originals = tree_walk(self->tree, top, SEES_ALL);
    check_room(self, parent, tree_height(self->tree, top), originals.count);
    if (self->refusals)
        return;
    begin_ids(self);
    node *copies = &self->tree->nodes[self->tree->count];
    for (size_t i = 0; i < originals.count; i++) {
        scened_id under = parent ? parent->id : 0;
        for (size_t j = 0; j < i; j++)
            under = originals.items[j]->id == originals.items[i]->parent ? copies[j].id : under;
        tree_add(self->tree, ++self->edit->last_id, under, MAX_NODES);
        memcpy(copies[i].values, originals.items[i]->values, sizeof copies->values);
        critter_attach(&copies[i]);
        copies[i].local = originals.items[i]->local;
    }
    copy_links(self, &originals, copies);
    check_cycle(self, copies, parent);
    write_name(self, copies, self->request);
    label(self, copies, self->request);
    has_created(self, copies);
}

static const cJSON *document_of(call *self) {
    const char *file = text_or(self->request, "file", NULL);
    if (!file)
        return member(self->request, "document");
    if (says(self->request, "file", first_assets[0].name))
        return keep_json(first_assets[0].content);
    if (says(self->request, "file", first_assets[1].name))
        return keep_json(rig_as_scene);
    refuse_if(self, true, strstr(file, "..") ? SCENED_FORBIDDEN : SCENED_NOT_FOUND);
    return NULL;
}

/// The nodes from `first` on have just been made from those of `list`.
static void load_links(const cJSON *list, node *first) {
    node *made = first;
    for (const cJSON *each = list->child; each; each = each->next, made++) {
        prefab saved = link_in(each);
        node *source = first;
        for (const cJSON *other = list->child; other; other = other->next, source++)
            if (saved.source && number_or(other, "node", 0) == (double)saved.source)
                made->link = (prefab){source->id, saved.is_top, saved.overrides};
    }
}

void load_into(call *self, node *parent) {
    node *above[MAX_NODES + 1] = {parent};
    const cJSON *document = document_of(self), *each;
    refuse_if(self, strlen(text_or(self->request, "name", "")) > MAX_NAME, SCENED_LIMIT);
    begin_ids(self);
    cJSON_ArrayForEach (each, member(document, "nodes")) {
        size_t depth = (size_t)number_or(each, "depth", 0);
        if (!(above[depth + 1] = add_one(self, above[depth], each)))
            return;
    }
    if (!above[1])
        return;
    load_links(member(document, "nodes"), above[1]);
    write_name(self, above[1], self->request);
    has_created(self, above[1]);
}

static void open_nodes(call *self, const cJSON *list, bool is_detached) {
    node *above[MAX_NODES + 1] = {0};
    const cJSON *each;
    cJSON_ArrayForEach (each, list) {
        size_t depth = (size_t)number_or(each, "depth", 0);
        node *made = above[depth] =
            depth == 0 && !is_detached ? self->tree->nodes
                                       : tree_add(self->tree, (scened_id)number_or(each, "node", 0),
                                                  depth ? above[depth - 1]->id : 0, MAX_NODES);
        write_transform(self, made, each);
        write_fields(self, made, each);
        made->link = link_in(each);
        if (flag_or(each, "camera", false))
            self->tree->camera = made->id;
    }
}

/// It was exported from a scene with the same limits, so it fits.
void open_whole_scene(call *self, const cJSON *document) {
    if (self->reply)
        expect_id(self->reply, "node", SCENED_ROOT);
    self->edit->last_id = (scened_id)number_or(document, "nextNode", 0) - 1;
    open_nodes(self, member(document, "nodes"), false);
    open_nodes(self, member(document, "detached"), true);
    self->scene->is_paused = flag_or(document, "paused", false);
}

void do_load(call *self) {
    node *parent = named_node(self, self->request, "parent", SCENED_ROOT);
    if (parent) {
        load_into(self, parent);
    } else if (self->sender->is_interrupted) { // It may have failed before it missed the parent.
        document_of(self);
        may_refuse(self, SCENED_LIMIT);
    }
}

// ---- Moving and removing -----------------------------------------------------------------------

static node *movable_node(call *self) {
    node *top = named_node(self, self->request, "node", 0);
    refuse_if(self, top && top->id == SCENED_ROOT, SCENED_INVALID_ARGUMENT);
    return top;
}

void do_remove(call *self) {
    node *top = movable_node(self);
    if (top)
        will_remove(self, top);
    if (!self->refusals)
        tree_remove(self->tree, top->id);
}

void do_detach(call *self) {
    node *top = movable_node(self);
    if (top)
        will_move(self, top, NULL);
    if (!self->refusals)
        top->parent = 0;
}

void do_reparent(call *self) {
    node *top = movable_node(self);
    node *parent =
        named_node(self, self->request, "parent", top && top->parent ? top->parent : SCENED_ROOT);
    if (!top || !parent)
        return;
    will_move(self, top, parent);
    check_cycle(self, top, parent);
    check_room(self, parent, tree_height(self->tree, top), 0);
    if (self->refusals)
        return;
    bool keeps_world = says(self->request, "keep", "world") && top->parent != parent->id;
    placement old = tree_world(self->tree, top);
    tree_place(self->tree, top, parent->id, (size_t)number_or(self->request, "index", MAX_NODES));
    if (keeps_world) {
        will_write(self, top, TRANSFORM);
        keep_in_place(self, top, &old);
    }
}
