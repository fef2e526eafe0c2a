// Commands that change the shape of the tree.
#include "server/commands/batch.h"
#include "server/commands/table.h"

enum {
    LEVELS_IN_MESSAGE = 8, ///< More would push the cause of a failure out of its message.
};

/// A list of "children" that is being added.
typedef struct level {
    scened_id parent;
    const cJSON *next;
    size_t started; ///< How many of the list have been begun.
} level;

typedef ARRAY(level) level_stack;

/// Adds one node, and leaves its children on `levels`.
static scened_status add_node(call *self, const arguments *args, scened_id parent,
                              level_stack *levels, scened_id *node) {
    TRY(call_scene(self, KEY_NONE,
                   scened_insert(self->scene, parent, argument_count(args, KEY_INDEX, SCENED_LAST),
                                 NULL, node)));
    TRY(apply_transform(self, args, *node));
    TRY(apply_node_fields(self, args, *node));
    TRY(batch_name_node(self, args, *node));
    const cJSON *children = args->at[KEY_CHILDREN];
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

scened_status run_add(call *self, const arguments *args) {
    scened_id parent, node = SCENED_NO_NODE;
    TRY(call_node(self, args, KEY_PARENT, SCENED_ROOT, &parent));
    level_stack levels = {0};
    scened_status status = add_node(self, args, parent, &levels, &node);
    if (status == SCENED_OK)
        status = add_descendants(self, &levels);
    if (status != SCENED_OK)
        locate_failure(&self->error, &levels);
    free(levels.items);
    TRY(status);
    reply_new_node(self, node);
    return call_scene(self, KEY_NONE, edit_has_created(self->member->editor, node));
}

scened_status run_remove(call *self, const arguments *args) {
    scened_id node;
    TRY(call_node(self, args, KEY_NODE, SCENED_NO_NODE, &node));
    TRY(call_scene(self, KEY_NONE, edit_will_remove(self->member->editor, node)));
    return call_scene(self, KEY_NONE, scened_remove(self->scene, node));
}

scened_status run_detach(call *self, const arguments *args) {
    scened_id node;
    TRY(call_node(self, args, KEY_NODE, SCENED_NO_NODE, &node));
    TRY(call_scene(self, KEY_NONE, edit_will_move(self->member->editor, node, SCENED_NO_NODE)));
    return call_scene(self, KEY_NONE, scened_detach(self->scene, node));
}

scened_status run_reparent(call *self, const arguments *args) {
    if (!args->at[KEY_PARENT] && !args->at[KEY_INDEX])
        return FAIL(&self->error, SCENED_INVALID_ARGUMENT,
                    "missing field \"parent\": give a node, null for the root, or only \"index\"");
    scened_id node, parent;
    TRY(call_node(self, args, KEY_NODE, SCENED_NO_NODE, &node));
    scened_id own_parent = scened_parent(self->scene, node);
    TRY(call_node(self, args, KEY_PARENT, own_parent ? own_parent : SCENED_ROOT, &parent));
    size_t index = argument_count(args, KEY_INDEX, SCENED_LAST);
    scened_keep keep = argument_is(args, KEY_KEEP, "world") ? SCENED_KEEP_WORLD : SCENED_KEEP_LOCAL;
    TRY(call_scene(self, KEY_NONE, edit_will_move(self->member->editor, node, parent)));
    if (keep == SCENED_KEEP_WORLD && parent != own_parent)
        TRY(call_will_write(self, node, TRANSFORM_FIELDS));
    return call_scene(self, KEY_NONE, scened_reparent(self->scene, node, parent, index, keep));
}

scened_status run_duplicate(call *self, const arguments *args) {
    scened_id node, parent, copy;
    TRY(call_node(self, args, KEY_NODE, SCENED_NO_NODE, &node));
    TRY(call_node(self, args, KEY_PARENT, SCENED_NO_NODE, &parent));
    TRY(call_scene(self, KEY_NONE, scened_duplicate(self->scene, node, parent, &copy)));
    const char *name = argument_text(args, KEY_NAME, NULL);
    if (name)
        TRY(call_scene(self, KEY_NAME, scened_set_name(self->scene, copy, name)));
    TRY(call_scene(self, KEY_NONE, edit_has_created(self->member->editor, copy)));
    reply_new_node(self, copy);
    return batch_name_node(self, args, copy);
}
