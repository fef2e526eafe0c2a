#include "server/stream/filter.h"

#include "server/scene/audience.h"
#include "server/scene/propagate.h"

#include <stdlib.h>

/// A node that is known stays until it is this many radii away, so that it does not flicker.
#define NEAR_SLACK 1.1

static scened_vec3 origin_of(const node_storage *nodes, slot node) {
    return vec3_from_doubles(nodes->worlds[node].origin);
}

// ---- Deciding ----------------------------------------------------------------------------------

static bool is_left_out(const stream_options *options, const node_storage *nodes, slot node) {
    for (size_t i = 0; i < options->without_count; i++)
        if (node_in_group(nodes, node, options->without[i]))
            return true;
    return false;
}

static bool is_too_far(const filter *self, const node_storage *nodes, slot node, bool is_known) {
    sphere ball = {self->reach.centre, self->reach.radius * (is_known ? NEAR_SLACK : 1)};
    return !sphere_holds(&ball, origin_of(nodes, node)) &&
           id_set_has(&self->index->members, nodes->ids[node]);
}

bool filter_admits(const filter *self, const node_storage *nodes, slot node, const id_set *known) {
    const stream_options *options = self->options;
    scened_id id = nodes->ids[node];
    uint32_t depth = nodes->records[node].depth;
    if (self->path.count == 0 || (depth < self->path.count && self->path.items[depth] != id))
        return false;
    if (options->visible_only && has_flag(nodes, node, NODE_HIDDEN))
        return false;
    if (self->is_root_out || is_left_out(options, nodes, node) ||
        !audience_admits(nodes, node, options->onlooker))
        return false;
    return !self->index || !is_too_far(self, nodes, node, id_set_has(known, id));
}

static void doubt_children(const node_storage *nodes, slot parent, id_set *unsure) {
    CHILD_EACH (child, nodes, parent)
        id_set_add(unsure, nodes->ids[child]);
}

/// The root is always sent, so when it fails the filter only its descendants go. True if it
/// changed.
static bool judge_root(filter *self, const node_storage *nodes, bool was_in) {
    const stream_options *options = self->options;
    sphere ball = {self->reach.centre, self->reach.radius * (was_in ? NEAR_SLACK : 1)};
    self->is_root_out = is_left_out(options, nodes, ROOT_SLOT) ||
                        (options->near.group && !sphere_holds(&ball, origin_of(nodes, ROOT_SLOT)) &&
                         node_in_group(nodes, ROOT_SLOT, options->near.group));
    return self->is_root_out == was_in;
}

void filter_offer_children(const filter *self, const node_storage *nodes, slot parent,
                           const id_set *known, id_set *unsure) {
    size_t next_depth = (size_t)nodes->records[parent].depth + 1;
    if (next_depth < self->path.count)
        id_set_add(unsure, self->path.items[next_depth]);
    else if (self->index && !self->options->near.group &&
             nodes->ids[parent] == self->options->under)
        grid_search(self->index, &self->reach, known, unsure);
    else if (self->path.count)
        doubt_children(nodes, parent, unsure);
}

// ---- Following `under` -------------------------------------------------------------------------

/// A hidden node is as good as gone, or its ancestors would tell where it is.
static bool trace_path(id_array *path, const node_storage *nodes, const stream_options *options) {
    slot node = slot_of(nodes, options->under);
    bool is_there =
        has_flag(nodes, node, NODE_IN_SCENE) && audience_reaches(nodes, node, options->onlooker);
    size_t length = is_there ? nodes->records[node].depth + 1 : 0;
    *path = (id_array){0};
    if (!ARRAY_RESERVE(*path, length))
        return false;
    for (path->count = length; length--; node = nodes->links[node].parent)
        path->items[length] = nodes->ids[node];
    return true;
}

/// An ancestor shows one child and any other node shows all, so a new role affects the children.
static void doubt_differences(const id_array *path, const id_array *other,
                              const node_storage *nodes, id_set *unsure) {
    for (size_t depth = 1; depth < path->count; depth++) {
        slot node = slot_of(nodes, path->items[depth]);
        if ((depth < other->count && other->items[depth] == path->items[depth]) ||
            !has_flag(nodes, node, NODE_IN_SCENE))
            continue;
        id_set_add(unsure, path->items[depth]);
        doubt_children(nodes, node, unsure);
    }
}

static bool has_path_changed(const filter *self, const digest *news) {
    for (size_t depth = 1; depth < self->path.count; depth++)
        if (id_set_has(&news->placed, self->path.items[depth]) ||
            id_set_has(&news->gone, self->path.items[depth]))
            return true;
    return id_set_has(&news->placed, self->options->under);
}

static void follow_under(filter *self, const node_storage *nodes, id_set *unsure) {
    id_array old = self->path;
    unsure->failed |= !trace_path(&self->path, nodes, self->options);
    doubt_differences(&old, &self->path, nodes, unsure);
    doubt_differences(&self->path, &old, nodes, unsure);
    free(old.items);
}

// ---- Following `near` --------------------------------------------------------------------------

static void doubt_distant(const filter *self, const node_storage *nodes, const id_set *suspects,
                          const id_set *known, id_set *unsure) {
    ID_EACH (id, known, suspects)
        if (is_too_far(self, nodes, slot_of(nodes, id), true))
            id_set_add(unsure, id);
}

static void follow_near(filter *self, const node_storage *nodes, const digest *news,
                        const id_set *known, id_set *unsure) {
    unsure->failed |= self->index && self->index->failed;
    slot followed = slot_of(nodes, self->options->near.node);
    bool may_differ = id_set_has(&news->moved, self->options->near.node) || news->screened.count;
    if (may_differ && has_flag(nodes, followed, NODE_IN_SCENE) &&
        audience_reaches(nodes, followed, self->options->onlooker)) {
        scened_vec3 centre = origin_of(nodes, followed);
        self->has_centre_moved |= !vec3_equal(centre, self->reach.centre);
        self->reach.centre = centre;
    }
    if (self->has_centre_moved || unsure->failed)
        return;
    doubt_distant(self, nodes, &news->moved, known, unsure);
    grid_search_movers(self->index, &self->reach, known, unsure);
}

static scened_status obtain_index(filter *self, const node_storage *nodes, bool is_trusted,
                                  scened_error *error) {
    const stream_options *options = self->options;
    grid_request wanted = {options->near.group, options->under, options->near.radius, is_trusted};
    return grid_obtain(self->grids, nodes, &wanted, &self->index, error);
}

void filter_drop_index(filter *self) {
    self->has_centre_moved |= self->index != NULL; // Everything must be measured again.
    grid_release(self->index);
    self->index = NULL;
}

void filter_catch_up(filter *self, const node_storage *nodes, const id_set *known, id_set *unsure) {
    if (!self->has_centre_moved)
        return;
    if (!self->index && obtain_index(self, nodes, false, NULL) != SCENED_OK) {
        unsure->failed = true;
        return;
    }
    self->has_centre_moved = false;
    doubt_distant(self, nodes, &self->index->members, known, unsure);
    grid_search(self->index, &self->reach, known, unsure);
}

void filter_absorb(filter *self, const node_storage *nodes, const digest *news, const id_set *known,
                   id_set *unsure) {
    const stream_options *options = self->options;
    bool is_screened = options->onlooker && news->screened.count;
    if (news->placed.count || news->gone.count || is_screened) {
        id_set_add_all(unsure, &news->placed, NULL);
        // While `under` is hidden there is no path, and a move of any ancestor may reveal it.
        if (has_path_changed(self, news) || is_screened || (options->onlooker && !self->path.count))
            follow_under(self, nodes, unsure);
    }
    if (is_screened)
        id_set_add_all(unsure, &news->screened, NULL);
    if (options->visible_only)
        id_set_add_all(unsure, &news->shown_or_hidden, NULL);
    if (options->without_count || options->near.group)
        id_set_add_all(unsure, &news->regrouped, NULL);
    if (options->near.is_set)
        follow_near(self, nodes, news, known, unsure);
    if (judge_root(self, nodes, !self->is_root_out) ||
        (is_screened && id_set_has(&news->screened, SCENED_ROOT)))
        doubt_children(nodes, ROOT_SLOT, unsure);
}

// ---- Its life ----------------------------------------------------------------------------------

scened_status filter_init(filter *self, const stream_options *options, scened_scene *scene,
                          grid_list *grids, scened_error *error) {
    node_storage *nodes = &scene->nodes;
    *self = (filter){.options = stream_options_copy(options), .grids = grids};
    if (!self->options || !trace_path(&self->path, nodes, options))
        return FAIL_MEMORY(error);
    self->reach = (sphere){options->near.position, options->near.radius};
    if (options->near.node)
        self->reach.centre = origin_of(nodes, slot_of(nodes, options->near.node));
    judge_root(self, nodes, false);
    return options->near.is_set ? obtain_index(self, nodes, !options->onlooker, error) : SCENED_OK;
}

bool filter_copy(filter *copy, const filter *original) {
    *copy = *original;
    copy->options = stream_options_copy(original->options);
    copy->path = (id_array){0};
    if (copy->index)
        copy->index->holders++;
    for (size_t i = 0; i < original->path.count; i++)
        if (!ARRAY_PUSH(copy->path, original->path.items[i]))
            return false;
    return copy->options;
}

void filter_free(filter *self) {
    grid_release(self->index);
    free(self->path.items);
    free(self->options);
}
