// Commands that read nodes. A viewer or a player is shown only those whose audiences admit it.
//
// `tree` captures all its values at once, so that it shows one moment, and prints them over as many
// turns as that takes. A `find` that is not done within one turn lists the nodes that it has yet to
// try, so that edits cannot make it miss one or meet one twice.
#include "server/commands/table.h"
#include "server/scene/scene.h"
#include "server/scene/search.h"

#include <inttypes.h>

enum {
    PRINTED_PER_TURN = 64 << 10,
    SEARCH_WORK_PER_TURN = 1000000,
    WORK_PER_PRINTED_BYTE = SEARCH_WORK_PER_TURN / PRINTED_PER_TURN,
};

static scened_status read_fields(call *self, const arguments *args, field_set *fields) {
    TRY(call_fields(self, args, ALL_FIELDS, fields));
    *fields |= FIELD_BIT(FIELD_NODE);
    return SCENED_OK;
}

/// Where a node is, or was at the request's "tick". For the present it gives only `world`.
static scened_status find_place(call *self, const arguments *args, scened_id node,
                                scened_past *place) {
    if (!argument(args, "tick"))
        return scened_get_world_matrix(self->scene, node, &place->world);
    return past_get(self->scene, node, argument_number(args, "tick", 0), call_seen_by(self), place);
}

static scened_status reply_relative(call *self, const arguments *args, const scened_mat4 *world) {
    scened_id other;
    scened_past place;
    TRY(call_node(self, args, "relativeTo", SCENED_ROOT, &other));
    TRY(call_scene(self, "relativeTo", find_place(self, args, other, &place)));
    affine own = affine_from_mat4(world), space = affine_from_mat4(&place.world), back = {0};
    if (!basis_invert(&space.axes, &back.axes))
        return FAIL(&self->error, SCENED_INVALID_ARGUMENT,
                    "\"relativeTo\": node %" PRIu64 " is flat, so nothing has a place in its space",
                    other);
    // Subtracting first keeps two nodes exact that are near each other and far from the origin.
    own.origin = vec3_sub(own.origin, space.origin);
    affine relative = affine_multiply(&back, &own);
    scened_mat4 matrix = affine_to_mat4(&relative);
    for (size_t i = 0; i < COUNT_OF(matrix.m); i++)
        matrix.m[i] = clamp_finite(matrix.m[i]) + 0.0;
    json_write_key(&self->reply, "relative");
    json_write_doubles(&self->reply, matrix.m, COUNT_OF(matrix.m));
    return SCENED_OK;
}

static scened_status run_get(call *self, const arguments *args) {
    field_set fields;
    scened_past place;
    bool is_past = argument(args, "tick"), is_relative = argument(args, "relativeTo");
    TRY(read_fields(self, args, &fields));
    if (is_past || is_relative)
        TRY(find_place(self, args, args->node, &place));
    if (is_past)
        node_fields_write_past(&self->reply, self->scene, args->node, fields, call_seen_by(self),
                               &place);
    else
        node_fields_write(&self->reply, self->scene, args->node, fields, call_seen_by(self));
    return is_relative ? reply_relative(self, args, &place.world) : SCENED_OK;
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

// ---- find --------------------------------------------------------------------------------------

// clang-format off
static const value_type region_type = {.name = "Region",
    .summary = "Either `position` and `radius`, or `box`, in world space. Its edge is inside it.", MEMBERS(
    MAY_HAVE("position", &type_vector, NULL),
    MAY_HAVE("radius", &type_number, NULL),
    MAY_HAVE("box", &type_box, NULL))};
// clang-format on

/// Ids that follow each other, as those of a load or a copy do.
typedef struct id_run {
    scened_id first, end;
} id_run;

/// The nodes that it has yet to try are runs in the call's scratch buffer.
typedef struct find_job {
    job base;
    node_search search;
    size_t tried;     ///< How many of those runs.
    size_t wanted;    ///< How many more matches.
    field_set fields; ///< Of the details, or none.
    buffer details;
} find_job;

static bool release_find(job *base) {
    find_job *own = (find_job *)base;
    search_free(&own->search);
    buffer_free(&own->details);
    return true;
}

static void add_match(call *self, find_job *own, scened_id node) {
    size_t before = self->reply.size + own->details.size;
    json_write_separator(&self->reply);
    json_write_id(&self->reply, node);
    if (own->fields) {
        json_write_separator(&own->details);
        buffer_append_char(&own->details, '{');
        node_fields_write(&own->details, self->scene, node, own->fields, own->search.seen_by);
        buffer_append_char(&own->details, '}');
    }
    own->search.work += (self->reply.size + own->details.size - before) * WORK_PER_PRINTED_BYTE;
    own->wanted--;
}

static bool may_go_on(const find_job *own) {
    return own->wanted > 0 && own->search.work < SEARCH_WORK_PER_TURN;
}

static job_state find_more(call *self, job *base) {
    find_job *own = (find_job *)base;
    node_search *search = &own->search;
    id_run *runs = (void *)self->scratch.data;
    size_t run_count = self->scratch.size / sizeof *runs;
    while (own->tried < run_count && may_go_on(own)) {
        id_run *run = &runs[own->tried];
        scened_id id = run->first++;
        own->tried += run->first == run->end;
        slot node = readable_slot(self->scene, id);
        if (node && search_matches(search, node) && search_covers(search, node))
            add_match(self, own, id);
    }
    search->work = 0;
    self->reply.failed |= own->details.failed || search->lacks_memory;
    if (call_check_reply(self, own->details.size) != SCENED_OK)
        return JOB_FAILED;
    if (own->wanted > 0 && own->tried < run_count)
        return JOB_BUSY;
    reply_close(self, ']');
    if (own->fields) {
        reply_open(self, "details", '[');
        buffer_append(&self->reply, own->details.data, own->details.size);
        reply_close(self, ']');
    }
    return JOB_DONE;
}

/// Points the query at `box` or at `center`.
static scened_status read_region(call *self, const cJSON *given, scened_query *query,
                                 scened_box *box, scened_vec3 *center) {
    arguments region;
    TRY(arguments_read(&region, given, &region_type, &self->error));
    bool is_box = argument(&region, "box");
    if (is_box == !!argument(&region, "position") || is_box == !!argument(&region, "radius"))
        return FAIL(&self->error, SCENED_INVALID_ARGUMENT,
                    "give either \"position\" and \"radius\", or \"box\"");
    if (is_box) {
        double ends[6];
        json_to_numbers(argument(&region, "box"), ends, 6);
        *box = (scened_box){vec3_from_doubles(ends), vec3_from_doubles(ends + 3)};
        query->box = box;
    } else {
        *center = argument_vec3(&region, "position", 0);
        query->center = center;
        query->radius = argument_number(&region, "radius", 0);
    }
    return SCENED_OK;
}

static scened_status begin_search(call *self, const arguments *args, node_search *search) {
    scened_query query = {.name = argument_text(args, "name", NULL),
                          .type = argument_text(args, "type", NULL),
                          .group = argument_text(args, "group", NULL),
                          .match = argument_text(args, "match", NULL),
                          .behavior = argument_text(args, "behavior", NULL),
                          .detached = argument_bool(args, "detached", false),
                          .seen_by = call_seen_by(self)};
    TRY(call_node(self, args, "under", SCENED_ROOT, &query.under));
    if (query.detached && query.under != SCENED_ROOT)
        return FAIL(&self->error, SCENED_INVALID_ARGUMENT,
                    "\"detached\" nodes have no parent, so it cannot come with \"under\"");
    scened_box box;
    scened_vec3 center;
    const cJSON *within = argument(args, "within"), *props = argument(args, "props");
    if (within && read_region(self, within, &query, &box, &center) != SCENED_OK)
        return error_add_context(&self->error, "\"within\"");
    buffer text = {0};
    scened_status status = props ? call_json_text(self, props, &text) : SCENED_OK;
    query.props = text.data;
    if (status == SCENED_OK)
        status = search_begin(search, self->scene, &query);
    buffer_free(&text);
    return status;
}

/// Lists the nodes from `node` on, for later turns.
static scened_status put_off_rest(call *self, node_search *search, slot node) {
    const node_storage *nodes = &self->scene->nodes;
    while (node) {
        id_run run = {node_id(nodes, node), node_id(nodes, node)};
        for (; node && node_id(nodes, node) == run.end; node = search_next(search, node))
            run.end++;
        buffer_append(&self->scratch, &run, sizeof run);
    }
    if (self->scratch.failed || !search_keep_texts(search))
        return FAIL_MEMORY(&self->error);
    return call_check_buffered(self, self->scratch.size);
}

static scened_status run_find(call *self, const arguments *args) {
    find_job *own = call_start_job(self, sizeof *own, find_more);
    if (!own)
        return FAIL_MEMORY(&self->error);
    own->base.release = release_find;
    own->wanted = argument_bool(args, "first", false) ? 1 : SIZE_MAX;
    if (argument(args, "fields"))
        TRY(read_fields(self, args, &own->fields));
    node_search *search = &own->search;
    TRY(begin_search(self, args, search));

    const node_storage *nodes = &self->scene->nodes;
    reply_open(self, "nodes", '[');
    slot node = search_first(search);
    for (; node && may_go_on(own); node = search_next(search, node))
        if (search_matches(search, node))
            add_match(self, own, node_id(nodes, node));
    return node && own->wanted > 0 ? put_off_rest(self, search, node) : SCENED_OK;
}

// ---- drawOrder ---------------------------------------------------------------------------------

static scened_status run_draw_order(call *self, const arguments *args) {
    (void)args;
    scened_id_list order = {0};
    scened_status status = scened_draw_order_seen_by(self->scene, call_seen_by(self), &order);
    if (status == SCENED_OK)
        reply_ids(self, "nodes", order.ids, order.count);
    scened_id_list_free(&order);
    return status;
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
           MAY_HAVE("fields", &field_names_type, "Give only these, and `node`."),
           MAY_HAVE("tick", &type_number, "Give its transforms and its `parent` as they were at the end of this tick, which may be fractional."),
           MAY_HAVE("relativeTo", &type_node, "Give `relative`.")),
     REPLIES(ALL_OF(&node_info_type),
             MAY_HAVE("relative", &type_matrix, "Its transform in the space of `relativeTo`."))},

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
           MAY_HAVE("match", &type_text, "The name in any letter case, where `*` stands for any characters and `?` for one."),
           MAY_HAVE("type", &type_text, "The exact type."),
           MAY_HAVE("group", &type_text, "A group that the node is in."),
           MAY_HAVE("props", &type_object, "Props that it has, with equal values. Null is for one that it lacks."),
           MAY_HAVE("behavior", &type_text, "A behavior that it has."),
           MAY_HAVE("within", &region_type, "Where its world position is."),
           MAY_HAVE("first", &type_bool, "Stop at the first match."),
           MAY_HAVE("detached", &type_bool, "Search the tops of detached subtrees instead."),
           MAY_HAVE("fields", &field_names_type, "Give `details`, with these and `node`.")),
     REPLIES(ALL_OF(&node_list_reply),
             MAY_HAVE("details", LIST_OF(&node_info_type), "One for each of `nodes`."))},

    {"drawOrder", run_draw_order, VIEWER, FITS_BATCH,
     "Lists the visible nodes in the order to paint them: by layer, then depth, then tree order.",
     .reply = &node_list_reply},

    {0},
};
// clang-format on
