// Each part first settles the structure of what the subscriber has, and in one piece, so that its
// copy is always a tree. New nodes, edits and moves then follow as far as there is room.
#include "server/stream/compose.h"

#include "protocol/json_write.h"
#include "server/scene/audience.h"

#include <stdlib.h>

/// Costs are roughly bytes of JSON, and stand for time as well.
enum {
    PART_ROOM = 256 << 10,
    SMALL_PART_ROOM = 16 << 10,
    /// A frame's last part may grow to this, so that no batch is left half sent.
    LAST_PART_ROOM = 4 << 20,
    LOOK_COST = 8,
    ENTRY_COST = 48,
    JSON_TRANSFORM_COST = 112,
    BINARY_TRANSFORM_COST = 16,
    /// A frame ends after this many laps even if the scene keeps outrunning the connection.
    PATIENT_LAPS = 2,
};

#define LAP_END UINT64_MAX

typedef struct composer {
    view *view;
    scened_scene *scene;
    node_storage *nodes;
    draft *frame;
    size_t room, cost, transform_cost;
} composer;

static size_t room_within(const composer *self, size_t limit) {
    size_t used = self->cost + self->frame->text.size;
    return used < limit && !self->frame->text.failed ? limit - used : 0;
}

static size_t room_left(const composer *self) {
    return room_within(self, self->room);
}

static bool is_known(const composer *self, slot node) {
    return id_set_has(&self->view->known, self->nodes->ids[node]);
}

static bool is_admitted(const composer *self, slot node) {
    return node == ROOT_SLOT ||
           filter_admits(&self->view->filter, self->nodes, node, &self->view->known);
}

static void list_id(composer *self, id_array *list, scened_id id) {
    self->frame->text.failed |= !ARRAY_PUSH(*list, id);
}

// ---- Entries -----------------------------------------------------------------------------------

static field_set fields_at_default(const node_storage *nodes, slot node) {
    uint32_t flags = nodes->locals[node].flags;
    field_set has_bounds = part_of(nodes, node, PART_BOUNDS) != NULL;
    field_set set = (field_set)(*node_name(nodes, node) != '\0') << FIELD_NAME;
    set |= (field_set)(strcmp(node_type(nodes, node), "node") != 0) << FIELD_TYPE;
    set |= flags & NODE_OWN_HIDDEN ? FIELD_BIT(FIELD_VISIBLE) : 0;
    set |= flags & NODE_HIDDEN ? FIELD_BIT(FIELD_IS_VISIBLE) : 0;
    set |= flags & NODE_OWN_LAYER ? FIELD_BIT(FIELD_LAYER) : 0;
    set |= flags & NODE_LAYER ? FIELD_BIT(FIELD_EFFECTIVE_LAYER) : 0;
    set |= flags & NODE_MODE ? FIELD_BIT(FIELD_PROCESS_MODE) : 0;
    set |= part_count(part_of(nodes, node, PART_GROUPS)) ? FIELD_BIT(FIELD_GROUPS) : 0;
    set |= part_count(part_of(nodes, node, PART_PROPS)) > 1 ? FIELD_BIT(FIELD_PROPS) : 0;
    set |= part_count(part_of(nodes, node, PART_BEHAVIORS))
               ? FIELD_BIT(FIELD_BEHAVIORS) | FIELD_BIT(FIELD_ERRORS)
               : 0;
    set |= part_of(nodes, node, PART_OWNER) ? FIELD_BIT(FIELD_OWNER) : 0;
    set |= flags & NODE_OWNER_MOVES ? FIELD_BIT(FIELD_OWNER_MOVES) : 0;
    set |= part_of(nodes, node, PART_AUDIENCE) ? FIELD_BIT(FIELD_AUDIENCE) : 0;
    set |= has_bounds << FIELD_BOUNDS | has_bounds << FIELD_WORLD_BOUNDS;

    const field_set without_default = FIELD_BIT(FIELD_IS_PROCESSED) | FIELD_BIT(FIELD_POSITION) |
                                      FIELD_BIT(FIELD_ROTATION) | FIELD_BIT(FIELD_EULER) |
                                      FIELD_BIT(FIELD_SCALE) | FIELD_BIT(FIELD_MATRIX) |
                                      FIELD_BIT(FIELD_WORLD) | FIELD_BIT(FIELD_REVISION);
    return ~(set | without_default);
}

static void list_entry(composer *self, entry_list *list, slot node, field_set fields) {
    buffer *text = &self->frame->text;
    draft_entry entry = {self->nodes->ids[node], node, self->nodes->records[node].depth, text->size,
                         0};
    if (fields) {
        buffer_append_char(text, '{');
        node_fields_write(text, self->scene, entry.id, fields & ALL_FIELDS);
        if (fields & ORDER_BIT) {
            json_write_key(text, "order");
            json_write_int(text, self->nodes->records[node].order);
        }
        buffer_append_char(text, '}');
    }
    entry.size = text->size - entry.start;
    text->failed |= !ARRAY_PUSH(*list, entry);
    self->cost += ENTRY_COST;
}

static void add_node(composer *self, slot node) {
    view *own = self->view;
    scened_id id = self->nodes->ids[node];
    id_set_add(&own->known, id);
    if (own->filter.options->is_binary)
        id_set_add(&own->off_baseline, id);
    list_entry(self, &self->frame->added, node,
               own->filter.options->fields & ~fields_at_default(self->nodes, node));
    list_id(self, &self->frame->placed, id);
    self->cost += self->transform_cost;
    if (self->nodes->links[node].first_child)
        filter_offer_children(&own->filter, self->nodes, node, &own->known, &own->unsure);
}

static void change_node(composer *self, scened_id id) {
    list_entry(self, &self->frame->changed, slot_of(self->nodes, id),
               id_map_get(&self->view->edited_fields, id));
    id_map_remove(&self->view->edited_fields, id);
    id_set_remove(&self->view->edited, id);
}

// ---- Structure ---------------------------------------------------------------------------------

/// A known node under an unknown one has been reparented, and gets a look of its own.
static void leave_subtree(composer *self, slot top) {
    const node_links *links = self->nodes->links;
    uint64_t onlooker = audience_onlooker(self->scene, self->view->filter.options->onlooker);
    for (slot node = top; node;) {
        if (!is_known(self, node)) {
            node = walk_past(links, top, node);
            continue;
        }
        // To say that a hidden node has only left would be to say that it exists.
        bool is_hidden = !audience_reaches(self->nodes, node, onlooker);
        list_id(self, is_hidden ? &self->frame->removed : &self->frame->left,
                self->nodes->ids[node]);
        view_forget(self->view, self->nodes->ids[node]);
        node = walk_parents_first(links, top, node);
    }
}

/// Adds the unknown ancestors of a known node, without waiting for room. False if it is not in.
static bool add_ancestors(composer *self, slot node) {
    const node_links *links = self->nodes->links;
    if (node == ROOT_SLOT || is_known(self, links[node].parent))
        return true;
    for (slot at = links[node].parent; at; at = links[at].parent)
        if (!is_admitted(self, at))
            return false;
    ARRAY(slot) unknown = {0};
    for (slot at = links[node].parent; !is_known(self, at); at = links[at].parent)
        self->frame->text.failed |= !ARRAY_PUSH(unknown, at);
    while (unknown.count)
        add_node(self, unknown.items[--unknown.count]);
    free(unknown.items);
    return true;
}

static void settle_structure(composer *self) {
    view *own = self->view;
    ID_EACH (id, &own->unsure, &own->known) {
        slot node = slot_of(self->nodes, id);
        if (!id_set_has(&own->known, id))
            continue;
        if (!has_flag(self->nodes, node, NODE_IN_SCENE)) {
            list_id(self, &self->frame->removed, id);
            view_forget(own, id);
        } else if (!is_admitted(self, node) || !add_ancestors(self, node)) {
            leave_subtree(self, node);
        }
    }
    ID_EACH (id, &own->unsure, &own->known) {
        id_set_remove(&own->unsure, id);
        if (id_map_get(&own->edited_fields, id) & FIELD_BIT(FIELD_PARENT))
            change_node(self, id);
    }
    if (self->frame->removed.count || self->frame->left.count)
        view_trim(own);
}

/// A node whose parent is unknown can be passed over: it is offered again if the parent is added.
static bool add_new_nodes(composer *self) {
    id_set *unsure = &self->view->unsure;
    for (scened_id id = 0; unsure->count && room_left(self); self->cost += LOOK_COST) {
        if (!id_set_take(unsure, id, &id, 1)) {
            id = 0;
            continue;
        }
        slot node = slot_of(self->nodes, id);
        if (is_known(self, self->nodes->links[node].parent) && !is_known(self, node) &&
            is_admitted(self, node))
            add_node(self, node);
    }
    return unsure->count == 0;
}

// ---- Laps --------------------------------------------------------------------------------------

static bool send_edits(composer *self) {
    view *own = self->view;
    scened_id *next = &own->lap.next_edit;
    while (own->edited.count && *next != LAP_END && room_left(self)) {
        if (id_set_take(&own->edited, *next, next, 1))
            change_node(self, (*next)++);
        else
            *next = LAP_END;
    }
    return own->edited.count == 0 || *next == LAP_END;
}

/// A teleport goes out with its move, so that the node never slides.
static void send_teleports(composer *self, scened_id from, scened_id to) {
    id_set *waiting = &self->view->teleported;
    for (scened_id id = from; waiting->count && id_set_take(waiting, id, &id, 1);) {
        if (id >= to) {
            id_set_add(waiting, id);
            return;
        }
        list_id(self, &self->frame->teleported, id);
    }
}

static bool send_moves(composer *self) {
    view *own = self->view;
    id_array *placed = &self->frame->placed;
    size_t room = room_left(self) / self->transform_cost + 1;
    if (!ARRAY_RESERVE(*placed, room)) {
        self->frame->text.failed = true;
        return false;
    }
    scened_id from = own->lap.next_move;
    size_t count = id_set_take(&own->moved, from, placed->items + placed->count, room);
    placed->count += count;
    self->cost += count * self->transform_cost;
    bool is_done = count < room || own->moved.count == 0;
    own->lap.next_edit = LAP_END;
    own->lap.next_move = is_done ? LAP_END : placed->items[placed->count - 1] + 1;
    send_teleports(self, from, own->lap.next_move);
    return is_done;
}

/// The lap has sent the linked changes that were ahead of it, so those behind it must follow in the
/// same frame. False if they do not all fit.
static bool send_linked(composer *self) {
    view *own = self->view;
    ID_EACH (id, &own->linked, NULL) {
        if (!room_within(self, LAST_PART_ROOM))
            return false;
        if (id_set_has(&own->edited, id))
            change_node(self, id);
        if (id_set_remove(&own->teleported, id))
            list_id(self, &self->frame->teleported, id);
        if (id_set_remove(&own->moved, id)) {
            list_id(self, &self->frame->placed, id);
            self->cost += self->transform_cost;
        }
    }
    return true;
}

static size_t backlog(const composer *self) {
    const view *own = self->view;
    return own->edited.count * ENTRY_COST +
           (own->moved.count + own->teleported.count) * self->transform_cost;
}

/// Whether the frame is complete.
static bool run_laps(composer *self) {
    view *own = self->view;
    do {
        if (!own->lap.is_running) {
            own->lap = (lap){.is_running = true, .tick = self->scene->tick};
            own->wants_lap = false;
            own->laps++;
            id_set_clear(&own->linked);
        }
        if (!send_edits(self) || !send_moves(self))
            return false;
        own->lap.is_running = false;
        own->wants_lap &= backlog(self) > 0;
    } while (own->wants_lap && (own->laps < PATIENT_LAPS || backlog(self) < room_left(self)));
    if (!send_linked(self) && own->laps < PATIENT_LAPS) {
        own->wants_lap = true;
        return false;
    }
    own->laps = 0;
    return true;
}

// ---- The part ----------------------------------------------------------------------------------

static int compare_depths(const void *left, const void *right) {
    const draft_entry *a = left, *b = right;
    if (a->depth != b->depth)
        return a->depth < b->depth ? -1 : 1;
    return a->id < b->id ? -1 : 1;
}

bool compose_part(view *self, scened_scene *scene, bool is_small, draft *frame) {
    const stream_options *options = self->filter.options;
    composer work = {
        .view = self,
        .scene = scene,
        .nodes = &scene->nodes,
        .frame = frame,
        .room = is_small ? SMALL_PART_ROOM : PART_ROOM,
        .transform_cost = options->is_binary ? BINARY_TRANSFORM_COST : JSON_TRANSFORM_COST,
    };
    frame->is_local = options->is_local;
    frame->reset = self->known.count == 0;
    if (frame->reset)
        add_node(&work, ROOT_SLOT);
    if (view_has_failed(self))
        return false;
    view_refine(self);
    filter_catch_up(&self->filter, work.nodes, &self->known, &self->unsure);
    if (self->unsure.count)
        settle_structure(&work);
    frame->more = !add_new_nodes(&work) || !run_laps(&work);
    if (frame->changed.count > 1)
        qsort(frame->changed.items, frame->changed.count, sizeof(draft_entry), compare_depths);

    // What a lap has left behind is as old as the lap, and the part must not claim otherwise.
    bool is_behind = frame->more ? self->lap.is_running : backlog(&work) > 0;
    frame->tick = is_behind ? self->lap.tick : scene->tick;
    frame->paused = scene->paused;
    frame->camera = view_camera(self, scene);
    frame->has_camera = frame->reset || frame->camera != self->camera;
    if (!draft_says_anything(frame) && frame->paused == self->paused &&
        (frame->more || !self->is_mid_frame))
        return false;
    self->camera = frame->camera;
    self->paused = frame->paused;
    self->is_mid_frame = frame->more;
    return true;
}
