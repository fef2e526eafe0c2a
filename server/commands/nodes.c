// Commands that add, move, remove and change nodes.
//
// Each runs inside an edit, and tells the client's editor what it will write before it does. That
// one call checks the locks and saves the old value, so rollback and undo need no code here.
#include "server/commands/table.h"
#include "server/editing/prefabs.h"
#include "server/scene/image.h"

#include <inttypes.h>
#include <scened/behavior.h>

enum {
    LEVELS_IN_MESSAGE = 8, ///< More would push the cause of a failure out of its message.
    MAX_PATCH_ENTRIES = 256,
};

// clang-format off
static const value_type new_node_type = {.name = "NewNode", .summary = "A node for `add` to make, with its subtree.", MEMBERS(
    MAY_HAVE("index", &type_count, "Its place among its siblings. Default: last."),
    MAY_HAVE("instanceOf", &type_node, "Makes it a linked copy of that subtree, in which the other fields are overrides."),
    MAY_HAVE("as", &type_text, "In a batch, lets later commands call the node `$` and this name."),
    MAY_HAVE("children", LIST_OF(&new_node_type), "Nodes to add under it, each with these fields but no `parent`."),
    ALL_OF(&node_fields_type),
    ALL_OF(&transform_fields_type))};

static const value_type patch_type = {.name = "Patch", .summary = "One change inside `props` or `behaviors`.", MEMBERS(
    HAS("path", &type_texts, "`props` or `behaviors`, and then the keys that lead to the value."),
    HAS("value", &type_any, "Null deletes the key."))};
// clang-format on

// ---- Adding -------------------------------------------------------------------------------------

/// A list of "children" that is being added.
typedef struct level {
    scened_id parent;
    const cJSON *next;
    size_t started; ///< How many of the list have been begun.
} level;

typedef ARRAY(level) level_stack;

scened_status apply_node_fields(call *self, const arguments *args, scened_id node) {
    return call_scene(self, NULL, node_fields_set(self->scene, node, args->fields, args->values));
}

static scened_status override_keys(call *self, const arguments *args, slot node, node_field field) {
    const cJSON *object = args->values[field];
    const char **keys = calloc((size_t)cJSON_GetArraySize(object) + 1, sizeof *keys);
    if (!keys)
        return FAIL_MEMORY(&self->error);
    field_selection given = {FIELD_BIT(field), keys, 0};
    for (const cJSON *member = object->child; member; member = member->next)
        keys[given.key_count++] = member->string;
    scened_status status = link_set_overrides(self->scene, node, given, true);
    free(keys);
    return call_scene(self, field_table[field].name, status);
}

/// The fields that are about to be written to it are its overrides.
static scened_status insert_instance(call *self, const arguments *args, scened_id parent,
                                     size_t index, scened_id *node) {
    scened_scene *scene = self->scene;
    scened_id original;
    TRY(call_node(self, args, "instanceOf", SCENED_NO_NODE, &original));
    TRY(call_scene(self, "instanceOf", link_instantiate(scene, original, parent, node)));
    if (index != SCENED_LAST)
        TRY(call_scene(self, "index", scened_reorder(scene, *node, index)));
    slot top = slot_of(&scene->nodes, *node);
    FIELDS_EACH (field, args->fields & KEYED_FIELDS)
        TRY(override_keys(self, args, top, field));
    field_selection given = {.fields = args->fields & ~KEYED_FIELDS};
    return call_scene(self, NULL, link_set_overrides(scene, top, given, true));
}

static scened_status insert_spawned(call *self, const arguments *args, scened_id parent,
                                    size_t index, scened_id *node) {
    if (argument(args, "instanceOf"))
        return FAIL(&self->error, SCENED_INVALID_ARGUMENT, "a file takes no \"instanceOf\"");
    scened_scene *scene = self->scene;
    slot under;
    TRY(call_scene(self, "parent", find_to_edit(scene, parent, &under)));
    *node = scene->next_id;
    slot last = last_child(&scene->nodes, under);
    TRY(call_scene(self, NULL, image_graft(self->spawned, scene, under, last, false)));
    return index == SCENED_LAST ? SCENED_OK
                                : call_scene(self, "index", scened_reorder(scene, *node, index));
}

/// Adds one node, and leaves its children on `levels`.
static scened_status add_node(call *self, const arguments *args, scened_id parent,
                              level_stack *levels, scened_id *node) {
    size_t index = argument_count(args, "index", SCENED_LAST);
    bool is_top = levels->count == 0;
    if (is_top && self->spawned)
        TRY(insert_spawned(self, args, parent, index, node));
    else if (argument(args, "instanceOf"))
        TRY(insert_instance(self, args, parent, index, node));
    else
        TRY(call_scene(self, NULL, scened_insert(self->scene, parent, index, NULL, node)));
    TRY(apply_transform(self, args, *node));
    TRY(apply_node_fields(self, args, *node));
    TRY(call_name_node(self, args, *node));
    const cJSON *children = argument(args, "children");
    if (children && !ARRAY_PUSH(*levels, (level){*node, children->child, 0}))
        return FAIL_MEMORY(&self->error);
    return SCENED_OK;
}

static scened_status add_descendants(call *self, level_stack *levels) {
    while (levels->count > 0) {
        level *deepest = &levels->items[levels->count - 1];
        const cJSON *child = deepest->next;
        if (!child) {
            levels->count--;
            continue;
        }
        deepest->next = child->next;
        deepest->started++;
        if (!cJSON_IsObject(child))
            return FAIL(&self->error, SCENED_INVALID_ARGUMENT, "a child must be an object, not %s",
                        json_kind(child));
        arguments args;
        scened_id node;
        TRY(arguments_read(&args, child, &new_node_type, &self->error));
        TRY(add_node(self, &args, deepest->parent, levels, &node));
    }
    return SCENED_OK;
}

/// Says which of the nested children a failure belongs to.
static void locate_failure(scened_error *error, const level_stack *levels) {
    size_t shown = levels->count < LEVELS_IN_MESSAGE ? levels->count : LEVELS_IN_MESSAGE;
    if (shown < levels->count)
        error_add_context(error, "%zu levels further down", levels->count - shown);
    while (shown-- > 0)
        error_add_context(error, "children[%zu]", levels->items[shown].started - 1);
}

static scened_status run_add(call *self, const arguments *args) {
    scened_id parent, node = SCENED_NO_NODE;
    TRY(call_node(self, args, "parent", SCENED_ROOT, &parent));
    level_stack levels = {0};
    scened_status status = add_node(self, args, parent, &levels, &node);
    if (status == SCENED_OK)
        status = add_descendants(self, &levels);
    if (status != SCENED_OK)
        locate_failure(&self->error, &levels);
    free(levels.items);
    TRY(status);
    reply_new_node(self, node);
    return edit_has_created(self->member->editor, node);
}

// ---- Moving and removing ------------------------------------------------------------------------

static scened_status run_remove(call *self, const arguments *args) {
    TRY(edit_will_remove(self->member->editor, args->node));
    return scened_remove(self->scene, args->node);
}

static scened_status run_detach(call *self, const arguments *args) {
    TRY(edit_will_move(self->member->editor, args->node, SCENED_NO_NODE));
    return scened_detach(self->scene, args->node);
}

static scened_status run_reparent(call *self, const arguments *args) {
    if (!argument(args, "parent") && !argument(args, "index"))
        return FAIL(&self->error, SCENED_INVALID_ARGUMENT,
                    "missing field \"parent\": give a node, null for the root, or only \"index\"");
    scened_id node = args->node, own_parent = scened_parent(self->scene, node), parent;
    TRY(call_node(self, args, "parent", own_parent ? own_parent : SCENED_ROOT, &parent));
    size_t index = argument_count(args, "index", SCENED_LAST);
    scened_keep keep = argument_is(args, "keep", "world") ? SCENED_KEEP_WORLD : SCENED_KEEP_LOCAL;
    TRY(edit_will_move(self->member->editor, node, parent));
    if (keep == SCENED_KEEP_WORLD && parent != own_parent)
        TRY(edit_will_write(self->member->editor, node, TRANSFORM_FIELDS));
    return scened_reparent(self->scene, node, parent, index, keep);
}

static scened_status run_duplicate(call *self, const arguments *args) {
    scened_id parent, copy;
    TRY(call_node(self, args, "parent", SCENED_NO_NODE, &parent));
    TRY(scened_duplicate(self->scene, args->node, parent, &copy));
    const char *name = argument_text(args, "name", NULL);
    if (name)
        TRY(call_scene(self, "name", scened_set_name(self->scene, copy, name)));
    TRY(edit_has_created(self->member->editor, copy));
    reply_new_node(self, copy);
    return call_name_node(self, args, copy);
}

// ---- The field `patch`, which changes values deep inside props and parameters -------------------

/// Takes over `value`, which is NULL if memory ran out. `old` is what it replaces, or NULL.
static scened_status put(call *self, cJSON *container, const char *key, cJSON *old, cJSON *value) {
    if (!value || (cJSON_IsObject(container) && !cJSON_AddItemToObject(container, key, value))) {
        cJSON_Delete(value);
        return FAIL_MEMORY(&self->error);
    }
    // In an object, adding it has given it its key. It now takes the place of the old value.
    if (old && cJSON_IsObject(container))
        cJSON_DetachItemViaPointer(container, value);
    if (old)
        cJSON_ReplaceItemViaPointer(container, old, value);
    return SCENED_OK;
}

/// Gives NULL for a key that an object lacks. A list must have the item already.
static scened_status find_member(call *self, cJSON *container, const char *key, cJSON **member) {
    if (cJSON_IsObject(container)) {
        *member = cJSON_GetObjectItemCaseSensitive(container, key);
        return SCENED_OK;
    }
    if (!cJSON_IsArray(container))
        return FAIL(&self->error, SCENED_INVALID_ARGUMENT,
                    "there is %s where an object with the key \"%.64s\" would be",
                    json_kind(container), key);
    size_t digits = strspn(key, "0123456789");
    long size = cJSON_GetArraySize(container), index = strtol(key, NULL, 10);
    if (digits == 0 || key[digits] || index >= size)
        return FAIL(&self->error, SCENED_INVALID_ARGUMENT,
                    "\"%.64s\" is not an index in a list of %ld items, which counts from 0", key,
                    size);
    *member = cJSON_GetArrayItem(container, (int)index);
    return SCENED_OK;
}

/// Copies one prop, or one behavior's parameters, into `field` if the node has that.
static scened_status fetch(call *self, scened_id node, node_field kind, const char *key,
                           cJSON *field) {
    const char *text = NULL;
    if (kind == FIELD_PROPS)
        TRY(call_scene(self, "node", scened_get_prop(self->scene, node, key, &text)));
    else
        text = scened_behavior_parameters(self->scene, node, key);
    if (!text)
        return SCENED_OK;
    cJSON *value;
    TRY(json_parse_value(text, &value, &self->error));
    return put(self, field, key, NULL, value);
}

/// `step` is the first of the keys that lead from `field` to the value.
static scened_status write_value(call *self, cJSON *field, const cJSON *step, const cJSON *value) {
    cJSON *container = field, *member;
    for (;; step = step->next) {
        TRY(find_member(self, container, step->valuestring, &member));
        if (!step->next)
            break;
        if (!member || cJSON_IsNull(member)) {
            if (cJSON_IsNull(value))
                return SCENED_OK;
            cJSON *made = cJSON_CreateObject();
            TRY(put(self, container, step->valuestring, member, made));
            member = made;
        }
        container = member;
    }
    // In the field itself, it is a null that makes `set` delete the key.
    if (!cJSON_IsNull(value) || container == field || cJSON_IsArray(container))
        return put(self, container, step->valuestring, member, cJSON_Duplicate(value, true));
    cJSON_Delete(cJSON_DetachItemViaPointer(container, member));
    return SCENED_OK;
}

/// The copy of a field that the patch is written into.
static scened_status own_field(call *self, arguments *args, node_field kind, cJSON *holder,
                               cJSON **field) {
    if ((*field = cJSON_GetObjectItemCaseSensitive(holder, field_table[kind].name)))
        return SCENED_OK;
    *field = args->values[kind] ? cJSON_Duplicate(args->values[kind], true) : cJSON_CreateObject();
    TRY(put(self, holder, field_table[kind].name, NULL, *field));
    args->values[kind] = *field;
    args->fields |= FIELD_BIT(kind);
    return SCENED_OK;
}

static scened_status expand_entry(call *self, arguments *args, cJSON *holder, const cJSON *entry) {
    if (!cJSON_IsObject(entry))
        return FAIL(&self->error, SCENED_INVALID_ARGUMENT, "it must be an object, not %s",
                    json_kind(entry));
    arguments given;
    TRY(arguments_read(&given, entry, &patch_type, &self->error));
    const cJSON *first = argument(&given, "path")->child;
    const cJSON *top = first ? first->next : NULL;
    const char *name = top ? first->valuestring : "";
    node_field kind =
        strcmp(name, field_table[FIELD_PROPS].name) == 0 ? FIELD_PROPS : FIELD_BEHAVIORS;
    if (!top || strcmp(name, field_table[kind].name) != 0)
        return FAIL(&self->error, SCENED_INVALID_ARGUMENT,
                    "\"path\" must be \"props\" or \"behaviors\", followed by at least one key");
    if (cJSON_GetArraySize(argument(&given, "path")) > JSON_MAX_VALUE_DEPTH)
        return FAIL(&self->error, SCENED_LIMIT, "\"path\" has more than %d keys",
                    JSON_MAX_VALUE_DEPTH);
    cJSON *field;
    TRY(own_field(self, args, kind, holder, &field));
    if (top->next && !json_get(field, top->valuestring))
        TRY(fetch(self, args->node, kind, top->valuestring, field));
    return write_value(self, field, top, argument(&given, "value"));
}

/// Works out the `props` and `behaviors` that have the effect of the request's own and then of its
/// patch, and puts them in `args`. It does not change the node. `args` then points into `holder`,
/// which is an empty object at first.
static scened_status patch_expand(call *self, arguments *args, cJSON *holder) {
    const cJSON *patch = argument(args, "patch");
    if (cJSON_GetArraySize(patch) > MAX_PATCH_ENTRIES)
        return FAIL(&self->error, SCENED_LIMIT, "\"patch\" has more than %d entries",
                    MAX_PATCH_ENTRIES);
    int index = 0;
    for (const cJSON *entry = patch->child; entry; entry = entry->next, index++)
        if (expand_entry(self, args, holder, entry) != SCENED_OK)
            return error_add_context(&self->error, "patch[%d]", index);
    return SCENED_OK;
}

// ---- Setting fields -----------------------------------------------------------------------------

static scened_status set_fields(call *self, const arguments *args) {
    TRY(edit_will_set(self->member->editor, args->node, args->fields, args->values));
    return apply_node_fields(self, args, args->node);
}

static scened_status run_set(call *self, const arguments *args) {
    if (!argument(args, "patch"))
        return set_fields(self, args);
    cJSON *holder = cJSON_CreateObject();
    if (!holder)
        return FAIL_MEMORY(&self->error);
    arguments expanded = *args;
    scened_status status = patch_expand(self, &expanded, holder);
    if (status == SCENED_OK)
        status = set_fields(self, &expanded);
    cJSON_Delete(holder);
    return status;
}

static scened_status run_set_camera(call *self, const arguments *args) {
    scened_id node = cJSON_IsNull(argument(args, "node")) ? SCENED_NO_NODE : args->node;
    TRY(edit_will_set_camera(self->member->editor));
    return call_scene(self, "node", scened_set_camera(self->scene, node));
}

// ---- Instances ----------------------------------------------------------------------------------

/// What `revert` was asked for: whole fields, and single keys of the two that have keys.
typedef struct reverted {
    field_set whole;
    field_selection *by_key[2];
} reverted;

static scened_status read_keys(call *self, const cJSON *names, node_field field, field_set *whole,
                               field_selection **chosen) {
    const char **keys = calloc((size_t)cJSON_GetArraySize(names) + 1, sizeof *keys);
    if (!keys)
        return FAIL_MEMORY(&self->error);
    field_selection found = {FIELD_BIT(field), keys, 0};
    scened_status status = SCENED_OK;
    for (const cJSON *name = names->child; name && status == SCENED_OK; name = name->next) {
        field_set named = 0;
        const char *key = NULL;
        status = override_parse(name->valuestring, &named, &key, &self->error);
        if (!key)
            *whole |= named;
        else if (named == found.fields)
            keys[found.key_count++] = key;
    }
    if (status == SCENED_OK && found.key_count > 0 && !(*chosen = selection_copy(found)))
        status = FAIL_MEMORY(&self->error);
    free(keys);
    return status ? error_add_context(&self->error, "\"fields\"") : SCENED_OK;
}

static scened_status revert_node(call *self, slot node, const reverted *wanted) {
    editor *author = self->member->editor;
    TRY(prefab_revert(author, self->scene, node, (field_selection){.fields = wanted->whole}));
    for (size_t i = 0; i < COUNT_OF(wanted->by_key); i++)
        if (wanted->by_key[i])
            TRY(prefab_revert(author, self->scene, node, *wanted->by_key[i]));
    return SCENED_OK;
}

static scened_status revert_nodes(call *self, const arguments *args, reverted *wanted) {
    const node_storage *nodes = &self->scene->nodes;
    const cJSON *names = argument(args, "fields");
    wanted->whole = names ? 0 : ALL_FIELDS;
    if (names) {
        TRY(read_keys(self, names, FIELD_PROPS, &wanted->whole, &wanted->by_key[0]));
        TRY(read_keys(self, names, FIELD_BEHAVIORS, &wanted->whole, &wanted->by_key[1]));
    }
    slot top = slot_of(nodes, args->node);
    bool is_deep = argument_bool(args, "subtree", false);
    if (!is_deep && !link_source(nodes, top))
        return FAIL(&self->error, SCENED_INVALID_ARGUMENT,
                    "node %" PRIu64 " is no part of an instance, so it has nothing to revert to",
                    args->node);
    TRY(edit_will_write(self->member->editor, args->node, 0));
    for (slot node = top; node; node = is_deep ? walk_parents_first(nodes, top, node) : NO_SLOT)
        if (link_source(nodes, node))
            TRY(revert_node(self, node, wanted));
    edit_return_to(self->member->editor, args->node);
    return SCENED_OK;
}

static scened_status run_revert(call *self, const arguments *args) {
    reverted wanted = {0};
    scened_status status = revert_nodes(self, args, &wanted);
    free(wanted.by_key[0]);
    free(wanted.by_key[1]);
    return status;
}

static scened_status run_unlink(call *self, const arguments *args) {
    const node_storage *nodes = &self->scene->nodes;
    slot node = slot_of(nodes, args->node), top = link_top(nodes, node);
    if (!link_of(nodes, node))
        return FAIL(&self->error, SCENED_INVALID_ARGUMENT, "node %" PRIu64 " is not an instance",
                    args->node);
    if (top && top != node && link_is_in_place(nodes, node))
        return FAIL(&self->error, SCENED_INVALID_ARGUMENT,
                    "node %" PRIu64 " is only a part of instance %" PRIu64 ": unlink that",
                    args->node, node_id(nodes, top));
    TRY(prefab_unlink(self->member->editor, self->scene, node));
    edit_return_to(self->member->editor, args->node);
    return SCENED_OK;
}

// ---- Declarations -------------------------------------------------------------------------------

// clang-format off
static const value_type node_reply = {.name = "NodeReply", MEMBERS(
    HAS("node", &type_node_id, "The new node."),
    ALL_OF(&revision_member))};

const command node_commands[] = {
    {"add", run_add, EDITOR, NODE_EDIT,
     "Adds a node, or a whole subtree.",
     TAKES(MAY_HAVE("parent", OR_NULL(&type_node), "Where to put it. Default: the root."),
           ALL_OF(&new_node_type),
           ALL_OF(&step_fields)),
     .reply = &node_reply},

    {"remove", run_remove, EDITOR, NODE_EDIT,
     "Destroys a node and its subtree.",
     TAKES(HAS("node", &type_node, "The node to destroy."),
           ALL_OF(&revision_fields), ALL_OF(&step_fields))},

    {"detach", run_detach, EDITOR, NODE_EDIT,
     "Takes a subtree out of the scene and keeps it, until `reparent` brings it back.",
     TAKES(HAS("node", &type_node, "The top of the subtree."),
           ALL_OF(&revision_fields), ALL_OF(&step_fields)),
     .reply = &edit_reply},

    {"reparent", run_reparent, EDITOR, NODE_EDIT,
     "Moves a node to another parent, or to another place among its siblings.",
     TAKES(HAS("node", &type_node, "The node to move. It may be detached."),
           MAY_HAVE("parent", OR_NULL(&type_node), "Null is the root. With `index`, leave it out to keep the parent."),
           MAY_HAVE("index", &type_count, "Its place afterwards. Default, and past the end: last."),
           MAY_HAVE("keep", ONE_OF("local", "world"), "The transform that stays as it is. Default: `local`."),
           ALL_OF(&revision_fields), ALL_OF(&step_fields)),
     .reply = &edit_reply},

    {"duplicate", run_duplicate, EDITOR, NODE_EDIT,
     "Copies a subtree, and puts the copy last under its parent.",
     TAKES(HAS("node", &type_node, "The top of the subtree."),
           MAY_HAVE("parent", OR_NULL(&type_node), "Null is the root. Default: the parent of the original."),
           MAY_HAVE("name", &type_text, "Default: the name of the original."),
           MAY_HAVE("as", &type_text, "In a batch, lets later commands call the copy `$` and this name."),
           ALL_OF(&revision_fields), ALL_OF(&step_fields)),
     .reply = &node_reply},

    {"set", run_set, EDITOR, NODE_EDIT,
     "Sets fields of a node other than its transform.",
     TAKES(HAS("node", &type_node, "The node to change."),
           MAY_HAVE("patch", LIST_OF(&patch_type), "Changes inside `props` or `behaviors` that leave the rest."),
           ALL_OF(&node_fields_type),
           ALL_OF(&revision_fields), ALL_OF(&step_fields)),
     .reply = &edit_reply},

    {"revert", run_revert, EDITOR, NODE_EDIT,
     "Drops overrides, so that a node of an instance follows its source again.",
     TAKES(HAS("node", &type_node, "Any node of an instance."),
           MAY_HAVE("fields", &type_texts, "Names as in `overrides`. `props` and `behaviors` stand for all their keys. Default: all."),
           MAY_HAVE("subtree", &type_bool, "Do the same to each of its descendants that has a source. The node itself then needs none."),
           ALL_OF(&revision_fields), ALL_OF(&step_fields)),
     .reply = &edit_reply},

    {"unlink", run_unlink, EDITOR, NODE_EDIT,
     "Makes an instance ordinary nodes. The instances that are nested in it keep their own sources.",
     TAKES(HAS("node", &type_node, "The top of the instance."),
           ALL_OF(&revision_fields), ALL_OF(&step_fields)),
     .reply = &edit_reply},

    {"setCamera", run_set_camera, EDITOR, NODE_EDIT,
     "Picks the node that renderers look through.",
     TAKES(HAS("node", OR_NULL(&type_node), "Null means none."),
           ALL_OF(&step_fields))},

    {0},
};
// clang-format on
