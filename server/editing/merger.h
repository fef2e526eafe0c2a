// The inside of a reimport. reimport.c merges the nodes, and dependants.c carries over what was set
// in the scene in terms of the last edition.
#ifndef SERVER_EDITING_MERGER_H
#define SERVER_EDITING_MERGER_H

#include "server/assets/clips.h"
#include "server/assets/differences.h"
#include "server/assets/props.h"
#include "server/editing/prefabs.h"
#include "server/editing/reimport.h"

typedef enum conflict_reason {
    BOTH_EDITED,
    REMOVED_IN_FILE,
    REMOVED_HERE,
    AMBIGUOUS,
} conflict_reason;

/// What becomes of a node of the last edition.
typedef struct binding {
    scened_id node;       ///< SCENED_NO_NODE if it was removed here.
    uint32_t first_claim; ///< One more than an index in `claims`, or 0.
    bool is_moved_here;
    bool is_reordered_here; ///< Of its children.
    bool is_needed;         ///< It is a joint of a skin that keeps the last edition.

    // For one that the file has dropped.
    bool has_work; ///< It was edited here, or given a child.
    bool stays;
    bool can_go; ///< So can all that is now under it.
    size_t path; ///< Where `old_paths` has it.

    // For one that is in both.
    bool is_moved_by_file, refuses_move;
    bool keeps_place;     ///< In the world, under its new parent.
    bool has_mesh_keeper; ///< One of its followers keeps the content that it has.
} binding;

/// A node here that says it was made from one of the last edition.
typedef struct claim {
    scened_id node;
    uint32_t next; ///< As `first_claim`, of those for the same node.
    bool is_outside;
} claim;

typedef struct merger {
    reimport *job;
    scened_scene *scene;
    node_storage *nodes;
    const edition *last, *next;
    const blob *last_content, *next_content;

    binding *bindings;
    scened_id *placed; ///< For each node of the next edition, the one here, if it has one.
    id_map bound;      ///< By id, one more than an index in `bindings`.
    ARRAY(claim) claims;
    id_array old_nodes;  ///< All that have the last edition's content.
    id_map returned;     ///< By an index in the next edition, one more than one in `claims`.
    bool has_other_load; ///< So a node outside the subtree may be from that.
    size_t strangers;    ///< Nodes inside whose numbers the last edition lacks.
    id_map animated; ///< By id, a bit for each track_path that a clip writes, or that has crept.
    ARRAY(struct dependant) dependants;
    ARRAY(struct hider) hiders;

    buffer old_paths, path;
    ARRAY(const char *) names; ///< Of a path that is being written, last first.
    buffer patch, conflicts;   ///< For one node: its props to write, and the names of fields.
} merger;

static inline slot slot_here(const merger *self, scened_id node) {
    return slot_of(self->nodes, node);
}

static inline bool is_dropped(const merger *self, uint32_t index) {
    return self->bindings[index].node && self->last->nodes[index].counterpart == GLTF_NONE;
}

/// A node of the scene in the form of an edition's, to be compared with those. It holds no parts.
static inline image_node view_here(const merger *self, scened_id node) {
    slot at = slot_here(self, node);
    image_node viewed = {.local = *node_local(self->nodes, at)};
    for (part_kind kind = 0; kind < PART_KINDS; kind++)
        viewed.parts[kind] = part_of(self->nodes, at, kind);
    return viewed;
}

static inline bool has_new_mesh(const merger *self, uint32_t index) {
    const edition_node *last = &self->last->nodes[index],
                       *next = &self->next->nodes[last->counterpart];
    return last->triangles != next->triangles || last->materials != next->materials;
}

static inline bool is_moved_in_file(const merger *self, uint32_t index) {
    const edition_node *last = &self->last->nodes[index];
    return index > 0 && self->last->nodes[last->parent].counterpart !=
                            self->next->nodes[last->counterpart].parent;
}

/// What a clip has written is nobody's edit.
static inline field_set animated_fields(const merger *self, scened_id node) {
    uint32_t paths = id_map_get(&self->animated, node);
    return (paths >> TRACK_TRANSLATION & 1 ? FIELD_BIT(FIELD_POSITION) : 0) |
           (paths >> TRACK_ROTATION & 1 ? FIELD_BIT(FIELD_ROTATION) : 0) |
           (paths >> TRACK_SCALE & 1 ? FIELD_BIT(FIELD_SCALE) : 0);
}

static inline bool contains(const merger *self, slot top, slot node) {
    while (node && node_depth(self->nodes, node) > node_depth(self->nodes, top))
        node = node_parent(self->nodes, node);
    return node == top;
}

static inline buffer *begin_patch(merger *self) {
    self->patch.size = 0;
    buffer_append_char(&self->patch, '{');
    return &self->patch;
}

// ---- reimport.c --------------------------------------------------------------------------------

/// Notes a field for the next conflict. `key` is NULL unless the field has keys.
void merger_note_conflict(merger *self, node_field field, const char *key);

/// Reports the fields that have been noted, if any, as edited on both sides.
scened_status merger_report_edited(merger *self, scened_id node);

/// Writes the members that have been appended since begin_patch() to one of KEYED_FIELDS.
scened_status merger_write_patch(merger *self, scened_id node, node_field field);

/// Appends the prop GLTF_ALIASES for a node with these `props` that stands for `index` of the last
/// edition. A node has the content that its own mesh needs, and its number in any other that needs
/// it.
scened_status merger_patch_aliases(merger *self, uint32_t index, const part *props,
                                   bool keeps_mesh);

// ---- dependants.c ------------------------------------------------------------------------------

/// Comes once the nodes are bound, and before any is written.
scened_status dependants_note(merger *self);

/// Comes once the bound nodes are merged. It spreads the whole edit to the instances.
scened_status dependants_carry(merger *self);

void dependants_free(merger *self);

#endif
