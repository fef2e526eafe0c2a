// Commands that read nodes. A viewer or a player is shown only those whose audiences admit it.
//
// `tree` captures all its values at once, so that it shows one moment, and prints them over as many
// turns as that takes.
#include "server/commands/table.h"
#include "server/scene/scene.h"

enum {
    PRINTED_PER_TURN = 64 << 10,
};

static scened_status read_fields(call *self, const arguments *args, field_set *fields) {
    TRY(call_fields(self, args, ALL_FIELDS, fields));
    *fields |= FIELD_BIT(FIELD_NODE);
    return SCENED_OK;
}

static scened_status run_get(call *self, const arguments *args) {
    field_set fields;
    TRY(read_fields(self, args, &fields));
    node_fields_write(&self->reply, self->scene, args->node, fields, call_seen_by(self));
    return SCENED_OK;
}

// ---- tree --------------------------------------------------------------------------------------

/// A depth-first walk that goes no deeper than `max_depth` below `top`.
typedef struct walk {
    const scened_scene *scene;
    scened_id top, node;
    size_t depth, max_depth;
    uint64_t seen_by;
} walk;

/// The first from `node` on among its siblings that the client can see.
static scened_id first_seen(const walk *at, scened_id node) {
    const node_storage *nodes = &at->scene->nodes;
    while (at->seen_by && node && !audience_admits(nodes, slot_of(nodes, node), at->seen_by))
        node = scened_next_sibling(at->scene, node);
    return node;
}

static void walk_on(walk *at) {
    scened_id next =
        at->depth < at->max_depth ? first_seen(at, scened_first_child(at->scene, at->node)) : 0;
    at->depth += next != SCENED_NO_NODE;
    while (!next && at->node != at->top) {
        next = first_seen(at, scened_next_sibling(at->scene, at->node));
        if (!next) {
            at->node = scened_parent(at->scene, at->node);
            at->depth--;
        }
    }
    at->node = next;
}

/// Moves the walk past `after`. False if that is not in the subtree.
static bool walk_after(walk *at, scened_id after) {
    for (scened_id node = after; node != at->top; node = scened_parent(at->scene, node)) {
        if (!node)
            return false;
        at->depth++;
    }
    for (at->node = after; at->depth > at->max_depth; at->depth--)
        at->node = scened_parent(at->scene, at->node);
    walk_on(at);
    return true;
}

static size_t walk_count(walk at, size_t limit) {
    size_t count = 0;
    for (; at.node && count < limit; walk_on(&at))
        count++;
    return count;
}

/// Prints the records in its scratch buffer, which were all captured at one moment.
typedef struct tree_job {
    job base;
    size_t printed;
    field_set fields;
    bool has_more;
} tree_job;

static job_state print_tree(call *self, job *base) {
    tree_job *tree = (tree_job *)base;
    const buffer *records = &self->scratch;
    size_t turn_end = self->reply.size + PRINTED_PER_TURN;
    while (tree->printed < records->size && self->reply.size < turn_end) {
        reply_open(self, NULL, '{');
        const char *end =
            node_fields_print(&self->reply, records->data + tree->printed, tree->fields);
        tree->printed = (size_t)(end - records->data);
        reply_close(self, '}');
    }
    if (call_check_reply(self, 0) != SCENED_OK)
        return JOB_FAILED;
    if (tree->printed < records->size)
        return JOB_BUSY;
    reply_close(self, ']');
    if (tree->has_more)
        reply_bool(self, "more", true);
    return JOB_DONE;
}

static scened_status run_tree(call *self, const arguments *args) {
    size_t limit = argument_count(args, "limit", SIZE_MAX);
    if (limit == 0)
        return FAIL(&self->error, SCENED_INVALID_ARGUMENT, "\"limit\" must be at least 1");
    field_set fields;
    scened_id top = args->node, after;
    TRY(read_fields(self, args, &fields));
    TRY(call_node(self, args, "after", SCENED_NO_NODE, &after));
    walk at = {self->scene,       top, top, 0, argument_count(args, "depth", SIZE_MAX),
               call_seen_by(self)};
    if (after && !walk_after(&at, after))
        return FAIL(&self->error, SCENED_INVALID_ARGUMENT,
                    "\"after\" must be in the subtree of \"node\"");

    // The keys alone show most replies that are too large, before any time goes into copying.
    size_t count = walk_count(at, limit), least_size = count * node_fields_key_size(fields);
    TRY(call_check_reply(self, least_size));

    tree_job *tree = call_start_job(self, sizeof *tree, print_tree);
    if (!tree)
        return FAIL_MEMORY(&self->error);
    for (; count > 0; walk_on(&at), count--) {
        least_size += node_fields_capture(&self->scratch, self->scene, at.node, fields, at.seen_by);
        if (self->scratch.failed)
            return FAIL_MEMORY(&self->error);
        TRY(call_check_reply(self, least_size));
    }
    tree->fields = fields;
    tree->has_more = at.node != SCENED_NO_NODE;
    reply_open(self, "nodes", '[');
    return SCENED_OK;
}

// ---- Lists of ids ------------------------------------------------------------------------------

/// Replies with the list that a call to the scene has filled, and frees it.
static scened_status reply_list(call *self, scened_status status, scened_id_list *list) {
    if (status == SCENED_OK)
        reply_ids(self, "nodes", list->ids, list->count);
    scened_id_list_free(list);
    return status;
}

static scened_status run_find(call *self, const arguments *args) {
    scened_query query = {.name = argument_text(args, "name", NULL),
                          .type = argument_text(args, "type", NULL),
                          .group = argument_text(args, "group", NULL),
                          .detached = argument_bool(args, "detached", false),
                          .seen_by = call_seen_by(self)};
    TRY(call_node(self, args, "under", SCENED_ROOT, &query.under));
    if (query.detached && query.under != SCENED_ROOT)
        return FAIL(&self->error, SCENED_INVALID_ARGUMENT,
                    "\"detached\" nodes have no parent, so it cannot come with \"under\"");
    if (argument_bool(args, "first", false)) {
        scened_id first;
        TRY(scened_find_first(self->scene, &query, &first));
        reply_ids(self, "nodes", &first, first != SCENED_NO_NODE);
        return SCENED_OK;
    }
    scened_id_list found = {0};
    return reply_list(self, scened_find_all(self->scene, &query, &found), &found);
}

static scened_status run_draw_order(call *self, const arguments *args) {
    (void)args;
    scened_id_list order = {0};
    return reply_list(self, scened_draw_order_seen_by(self->scene, call_seen_by(self), &order),
                      &order);
}

// ---- Declarations -------------------------------------------------------------------------------

// clang-format off
static const value_type field_names_type = {KIND_LIST, .checked_as = &type_texts,
    .item = TYPE(KIND_CHOICE, "NodeField", "The name of a field of `NodeInfo`.", .item = &node_info_type)};

static const value_type node_list_reply = {.name = "NodeListReply", MEMBERS(
    HAS("nodes", &type_node_ids, NULL))};

const command query_commands[] = {
    {"get", run_get, VIEWER, FITS_BATCH,
     "Reads one node.",
     TAKES(HAS("node", &type_node, "The node to read."),
           MAY_HAVE("fields", &field_names_type, "Give only these, and `node`.")),
     REPLIES(ALL_OF(&node_info_type))},

    {"tree", run_tree, VIEWER, FITS_BATCH,
     "Reads a subtree as it is at one moment.",
     TAKES(MAY_HAVE("node", &type_node, "The top of the subtree. Default: the root."),
           MAY_HAVE("depth", &type_count, "How many levels to go down. 0 is the top alone."),
           MAY_HAVE("fields", &field_names_type, "Give only these, and `node`."),
           MAY_HAVE("limit", &type_count, "The most nodes to give, at least 1."),
           MAY_HAVE("after", &type_node, "Start with the node after this one.")),
     REPLIES(HAS("nodes", LIST_OF(&node_info_type), "Depth first."),
             MAY_HAVE("more", &type_bool, "True if `limit` cut the list."))},

    {"find", run_find, VIEWER, FITS_BATCH,
     "Finds the nodes that match every field given, depth first.",
     TAKES(MAY_HAVE("under", &type_node, "Search its descendants. Default: the root."),
           MAY_HAVE("name", &type_text, "The exact name."),
           MAY_HAVE("type", &type_text, "The exact type."),
           MAY_HAVE("group", &type_text, "A group that the node is in."),
           MAY_HAVE("first", &type_bool, "Stop at the first match."),
           MAY_HAVE("detached", &type_bool, "Search the tops of detached subtrees instead.")),
     .reply = &node_list_reply},

    {"drawOrder", run_draw_order, VIEWER, FITS_BATCH,
     "Lists the visible nodes in the order to paint them: by layer, then depth, then tree order.",
     .reply = &node_list_reply},

    {0},
};
// clang-format on
