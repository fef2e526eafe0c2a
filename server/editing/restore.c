// Makes a running scene what an image of its own past is, in one edit that writes only what
// differs.
//
// Nodes are matched by id. The edit has three passes, in an order that keeps within the limits and
// makes no cycle on the way:
//
// 1. Each node that has another parent in the image is detached.
// 2. The nodes that the image lacks are removed. None of them now has a descendant that stays.
// 3. In the order of the image, each node is brought back, or is given its place and its fields.
//
// Scripts may share tables, so their state comes back for all of them or is left alone.
#include "server/editing/workspace.h"

#include <sys/param.h>

#define NONE UINT32_MAX

typedef enum node_fate {
    FATE_MOVES, ///< Or is brought back, if the scene lacks it.
    FATE_STAYS,
    FATE_REVIVED,
} node_fate;

/// What goes with each node of the image. It names others by their index there.
typedef struct node_plan {
    uint32_t before, after; ///< Its siblings.
    uint32_t earlier;       ///< See keep_longest_run().
    node_fate fate;
} node_plan;

typedef struct restoration {
    editor *author;
    scened_scene *scene;
    const scene_image *past;
    node_plan *plans;
    uint32_t *scratch; ///< Room for an index of each node.
    id_set wanted;     ///< The ids in the image.
    bool renews_heap;
    uint64_t revision;   ///< For the nodes that come back.
    scene_image revived; ///< Some nodes of `past`, with no share in their parts.
    ARRAY(const char *) keys;
} restoration;

static const image_node *past_node(const restoration *self, uint32_t index) {
    return &self->past->nodes.items[index];
}

/// NO_SLOT if the scene lacks it, and for NONE.
static slot present_slot(const restoration *self, uint32_t index) {
    return index == NONE ? NO_SLOT : readable_slot(self->scene, past_node(self, index)->id);
}

static bool has_same_parent(const restoration *self, uint32_t index) {
    slot node = present_slot(self, index);
    return node && node_parent_id(&self->scene->nodes, node) == past_node(self, index)->parent;
}

// ---- Planning ----------------------------------------------------------------------------------

static void link_siblings(restoration *self) {
    uint32_t *latest = self->scratch; // By depth.
    for (uint32_t i = 1; i < self->past->nodes.count; i++) {
        uint32_t depth = past_node(self, i)->depth;
        // The root is no sibling of the detached nodes.
        bool is_first = depth > past_node(self, i - 1)->depth || (depth == 0 && latest[0] == 0);
        self->plans[i] = (node_plan){.before = is_first ? NONE : latest[depth], .after = NONE};
        if (!is_first)
            self->plans[latest[depth]].after = i;
        latest[depth] = i;
    }
}

static int64_t present_order(const restoration *self, uint32_t index) {
    return node_order(&self->scene->nodes, present_slot(self, index));
}

/// Lets as many siblings stay as are in the right order already. That is a longest increasing
/// subsequence: `ends` has the best last node for a run of each length.
static void keep_longest_run(restoration *self, uint32_t first) {
    uint32_t *ends = self->scratch, longest = 0;
    for (uint32_t i = first; i != NONE; i = self->plans[i].after) {
        if (!has_same_parent(self, i))
            continue;
        int64_t order = present_order(self, i);
        bool extends = longest > 0 && present_order(self, ends[longest - 1]) < order;
        uint32_t low = extends ? longest : 0, high = longest;
        while (low < high) {
            uint32_t middle = low + (high - low) / 2;
            if (present_order(self, ends[middle]) < order)
                low = middle + 1;
            else
                high = middle;
        }
        self->plans[i].earlier = low > 0 ? ends[low - 1] : NONE;
        ends[low] = i;
        longest += low == longest;
    }
    for (uint32_t i = longest ? ends[longest - 1] : NONE; i != NONE; i = self->plans[i].earlier)
        self->plans[i].fate = FATE_STAYS;
}

/// Whether some of the node's behaviors would have to take their state from the image's heap.
static bool needs_heap(const restoration *self, uint32_t index) {
    const part *saved = past_node(self, index)->parts[PART_BEHAVIORS];
    slot node = saved ? present_slot(self, index) : NO_SLOT;
    return behaviors_use_heap(self->scene, saved) &&
           !(node && behaviors_are_as_saved(&self->scene->nodes, node, saved));
}

static scened_status plan(restoration *self, const buffer *present_heap) {
    const scene_image *past = self->past;
    size_t count = past->nodes.count;
    self->plans = calloc(count, sizeof *self->plans);
    self->scratch = calloc(count, sizeof *self->scratch);
    if (!self->plans || !self->scratch)
        return FAIL_MEMORY(&self->scene->error);
    self->plans[0].fate = FATE_STAYS;
    link_siblings(self);
    self->renews_heap =
        past->heap.size != present_heap->size ||
        (past->heap.size > 0 && memcmp(past->heap.data, present_heap->data, past->heap.size) != 0);
    for (uint32_t i = 0; i < count; i++) {
        id_set_add(&self->wanted, past_node(self, i)->id);
        self->renews_heap = self->renews_heap || needs_heap(self, i);
        if (self->plans[i].before == NONE)
            keep_longest_run(self, i);
    }
    return self->wanted.failed ? FAIL_MEMORY(&self->scene->error) : SCENED_OK;
}

// ---- Taking away -------------------------------------------------------------------------------

static scened_status detach_strays(restoration *self) {
    for (uint32_t i = 0; i < self->past->nodes.count; i++) {
        if (self->plans[i].fate == FATE_STAYS || has_same_parent(self, i) ||
            !node_parent(&self->scene->nodes, present_slot(self, i)))
            continue;
        TRY(edit_will_move(self->author, past_node(self, i)->id, SCENED_NO_NODE));
        TRY(scened_detach(self->scene, past_node(self, i)->id));
    }
    return SCENED_OK;
}

static scened_status remove_unwanted(restoration *self) {
    const node_storage *nodes = &self->scene->nodes;
    for (scened_id id = 0; (id = next_node_id(nodes, id));) {
        slot node = id_set_has(&self->wanted, id) ? NO_SLOT : readable_slot(self->scene, id);
        scened_id parent = node_parent_id(nodes, node);
        if (!node || (parent && !id_set_has(&self->wanted, parent)))
            continue;
        TRY(edit_will_remove(self->author, id));
        TRY(scened_remove(self->scene, id));
    }
    return SCENED_OK;
}

// ---- Putting back ------------------------------------------------------------------------------

/// Gathers a node that the scene lacks, and those below it down to any that the scene has.
static bool gather_missing(restoration *self, uint32_t top) {
    uint32_t top_depth = past_node(self, top)->depth, present_depth = NONE;
    self->revived.nodes.count = 0;
    for (uint32_t i = top; i < self->past->nodes.count; i++) {
        image_node each = *past_node(self, i);
        if (i > top && each.depth <= top_depth)
            break;
        if (each.depth > present_depth)
            continue;
        present_depth = present_slot(self, i) ? each.depth : NONE;
        if (present_depth != NONE)
            continue;
        each.depth -= top_depth;
        each.revision = self->revision;
        if (!ARRAY_PUSH(self->revived.nodes, each))
            return false;
        self->plans[i].fate = FATE_REVIVED;
    }
    return true;
}

static scened_status put_in_place(restoration *self, uint32_t index) {
    scened_scene *scene = self->scene;
    const image_node *past = past_node(self, index);
    slot node = present_slot(self, index), parent = readable_slot(scene, past->parent);
    slot after = present_slot(self, self->plans[index].before);
    if (node) {
        TRY(edit_will_move(self->author, past->id, past->parent));
        return tree_move_after(scene, node, parent, after);
    }
    if (!gather_missing(self, index))
        return FAIL_MEMORY(&scene->error);
    TRY(image_graft(&self->revived, scene, parent, after, true));
    return edit_has_created(self->author, past->id);
}

static scened_status declare_keys(restoration *self, scened_id node, node_field field) {
    return edit_will_write_keys(self->author, node, field,
                                (key_list){self->keys.items, self->keys.count});
}

static scened_status declare_props(restoration *self, slot node, const image_node *past) {
    const part *present = part_of(&self->scene->nodes, node, PART_PROPS);
    part *keys = props_differing_keys(present, past->parts[PART_PROPS]);
    self->keys.count = 0;
    scened_status status = keys && ARRAY_RESERVE(self->keys, keys->count)
                               ? SCENED_OK
                               : FAIL_MEMORY(&self->scene->error);
    for (size_t i = 0; status == SCENED_OK && i < keys->count; i++)
        self->keys.items[self->keys.count++] = part_text(keys, i);
    if (status == SCENED_OK)
        status = declare_keys(self, past->id, FIELD_PROPS);
    part_release(keys);
    return status;
}

static bool lists_key(const restoration *self, const char *key) {
    for (size_t i = 0; i < self->keys.count; i++)
        if (strcmp(self->keys.items[i], key) == 0)
            return true;
    return false;
}

static scened_status put_behaviors(restoration *self, slot node, const image_node *past) {
    scened_scene *scene = self->scene;
    const part *saved = past->parts[PART_BEHAVIORS];
    const part *present = part_of(&scene->nodes, node, PART_BEHAVIORS);
    if (behaviors_are_as_saved(&scene->nodes, node, saved) &&
        !(self->renews_heap && behaviors_use_heap(scene, saved)))
        return SCENED_OK;
    self->keys.count = 0;
    if (!ARRAY_RESERVE(self->keys, part_count(saved) + part_count(present)))
        return FAIL_MEMORY(&scene->error);
    for (size_t i = 0; i < part_count(saved); i++)
        self->keys.items[self->keys.count++] = saved_behavior_at(saved, i)->given->name;
    for (size_t i = 0; i < part_count(present); i++)
        if (!lists_key(self, attachment_at(present, i)->given->name))
            self->keys.items[self->keys.count++] = attachment_at(present, i)->given->name;
    TRY(declare_keys(self, past->id, FIELD_BEHAVIORS));
    return behaviors_renew(scene, node, saved);
}

static scened_status put_fields(restoration *self, uint32_t index) {
    const image_node *past = past_node(self, index);
    slot node = present_slot(self, index);
    field_set differing = image_node_differences(past, &self->scene->nodes, node);
    if (differing & ~KEYED_FIELDS)
        TRY(edit_will_write(self->author, past->id, differing & ~KEYED_FIELDS));
    if (differing & FIELD_BIT(FIELD_PROPS))
        TRY(declare_props(self, node, past));
    TRY(image_node_restore(past, self->scene, node, differing));
    return put_behaviors(self, node, past);
}

static scened_status put_back(restoration *self) {
    scened_scene *scene = self->scene;
    for (uint32_t i = 0; i < self->past->nodes.count; i++) {
        if (self->plans[i].fate == FATE_MOVES)
            TRY(put_in_place(self, i));
        if (self->plans[i].fate != FATE_REVIVED)
            TRY(put_fields(self, i));
    }
    if (scene->camera != self->past->camera) {
        TRY(edit_will_set_camera(self->author));
        TRY(scene_put_camera(scene, self->past->camera));
    }
    if (!self->renews_heap || !scene->heap.self)
        return SCENED_OK;
    return scene->heap.restore(scene->heap.self, &self->past->heap, false, &scene->error);
}

static scened_status restore(restoration *self, const buffer *present_heap) {
    if (self->past->next_id > self->scene->next_id)
        return FAIL(&self->scene->error, SCENED_CONFLICT,
                    "a rescue has lost track of the ids that the scene had then: make a new scene "
                    "from that version instead");
    TRY(plan(self, present_heap));
    TRY(detach_strays(self));
    TRY(remove_unwanted(self));
    return put_back(self);
}

scened_status edit_restore(editor *author, const scene_image *past, const scene_image *present) {
    assert(past->is_whole && past->content == IMAGE_STATE && present->content == IMAGE_STATE);
    scened_scene *scene = author->space->scene;
    edit_verbatim(author);
    restoration self = {.author = author,
                        .scene = scene,
                        .past = past,
                        .revision = MAX(scene->removed_revision, scene->revision_floor) + 1,
                        .revived = {.content = IMAGE_STATE, .was_accepted = true}};
    scened_status status = restore(&self, &present->heap);
    free(self.plans);
    free(self.scratch);
    id_set_free(&self.wanted);
    free(self.revived.nodes.items);
    free(self.keys.items);
    return status;
}
