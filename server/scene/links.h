// The links that make prefabs, as a scene holds them. editing/prefabs.c acts on them.
//
// An *instance* is a subtree of ordinary nodes, each of which has a link to the node that it
// *follows*, its *source*. The link of the instance's *top* says so, and the others are its *inner*
// nodes. A link also lists the node's *overrides*: the fields, and the keys of props and behaviors,
// in which it no longer follows.
//
// A link is a part, so the journal, images, the store and scene files carry it like any field. The
// scene keeps two promises: no source contains an instance of itself, and a link ends when its
// source is destroyed.
#ifndef SERVER_SCENE_LINKS_H
#define SERVER_SCENE_LINKS_H

#include "protocol/support/id_set.h"
#include "server/scene/fields.h"

typedef ARRAY(slot) slot_array;

/// What PART_LINK holds. The part's count is that of `keys`.
typedef struct prefab_link {
    scened_id source;
    bool is_top;
    field_set overridden; ///< One of KEYED_FIELDS is here if any of its keys is.
    struct overridden_key {
        node_field field;
        uint32_t offset; ///< Of its text, from the start of the link.
    } keys[];            ///< Sorted.
} prefab_link;

/// Either some fields that have no keys, or some keys of one of KEYED_FIELDS.
typedef struct field_selection {
    field_set fields;
    const char *const *keys;
    size_t key_count;
} field_selection;

/// One with its keys sorted and distinct, in a block of its own for free(). NULL if memory ran out.
field_selection *selection_copy(field_selection from);

/// Whether it has one of the props that the field `content` goes with.
bool selection_names_file(field_selection chosen);

// ---- One link ----------------------------------------------------------------------------------

/// NULL for an ordinary node.
static inline const prefab_link *link_of(const node_storage *nodes, slot node) {
    return part_data(part_of(nodes, node, PART_LINK));
}

static inline bool is_inner(const node_storage *nodes, slot node) {
    return link_of(nodes, node) && !link_of(nodes, node)->is_top;
}

/// NO_SLOT if it has none, or one that has been removed.
static inline slot link_source(const node_storage *nodes, slot node) {
    const prefab_link *link = link_of(nodes, node);
    slot found = link ? slot_of(nodes, link->source) : NO_SLOT;
    return has_flag(nodes, found, NODE_DYING) ? NO_SLOT : found;
}

/// The top of the instance that a node is part of, or NO_SLOT.
slot link_top(const node_storage *nodes, slot node);

/// Whether it is an inner node whose parent follows its source's parent. A behavior may have moved
/// either one elsewhere.
bool link_is_in_place(const node_storage *nodes, slot node);

/// Those that a node can take from its source, and so can override.
field_set overridable_fields(void);

/// Those of them that this node never takes. For an ordinary node that is all fields.
field_set link_own_fields(const node_storage *nodes, slot node);

// ---- Overrides ---------------------------------------------------------------------------------

/// `link` is a PART_LINK or NULL, and `key` counts only for KEYED_FIELDS.
bool link_overrides(const part *link, node_field field, const char *key);

/// Reads a name such as "visible", "props" or "props.color". `*key` is NULL unless it has a key.
scened_status override_parse(const char *name, field_set *fields, const char **key,
                             scened_error *error);

// Each of the rest is a whole edit, for use inside a batch. These two ignore what is not followed.

scened_status link_set_overrides(scened_scene *scene, slot node, field_selection chosen,
                                 bool are_overridden);

/// Makes them overrides if, and only if, they are in the PART_LINK `old`, which may be NULL.
scened_status link_restore_overrides(scened_scene *scene, slot node, field_selection chosen,
                                     const part *old);

// ---- Following ---------------------------------------------------------------------------------

/// For a node with a source: every key of `field` that either has, or that the node overrides. As
/// from selection_copy().
field_selection *link_all_keys(const node_storage *nodes, slot node, node_field field);

/// Those in which it has another value than its source, but for KEYED_FIELDS.
field_set link_differing_fields(const node_storage *nodes, slot node);

/// Gives a node its source's values. The keys are sorted and distinct.
scened_status link_copy_values(scened_scene *scene, slot node, field_selection chosen);

/// Adds an instance of `source`, last under `parent`.
scened_status link_instantiate(scened_scene *scene, scened_id source, scened_id parent,
                               scened_id *top);

/// Adds one inner node that follows `source`, after the child `after` of `parent`.
scened_status link_add_follower(scened_scene *scene, slot source, slot parent, slot after,
                                slot *added);

/// Ends a node's link to its source. If that source is part of an instance that is nested in the
/// outer one, the node follows that instance's source from now on. Do parents first.
scened_status link_release(scened_scene *scene, slot node);

// ---- Followers ---------------------------------------------------------------------------------

/// Finds the followers of a node. It is made on first need, and is only added to by edits: a list
/// is rid of those that have stopped following when it is read. So a rollback needs no memory.
typedef struct follower_index {
    size_t link_count; ///< The nodes that have a link, whether or not the rest is built.
    bool is_built;
    id_map places; ///< By source, one more than an index in `lists`.
    ARRAY(struct follower_list) lists;
    size_t entry_count;
} follower_index;

/// items[index], in a walk from front to back. Each link lies three reads away, so this asks for
/// each of those some nodes ahead.
static inline slot follower_in_turn(const node_storage *nodes, const slot *items, size_t count,
                                    size_t index) {
    const size_t stride = 6;
    if (index + 3 * stride < count) {
        node_prefetch(nodes, items[index + 3 * stride]);
        __builtin_prefetch(&nodes->links[items[index + 3 * stride]]);
        const side_record *side = nodes->records[items[index + 2 * stride]].side;
        __builtin_prefetch(side);
        __builtin_prefetch(side ? &side->parts[PART_LINK] : NULL);
        __builtin_prefetch(part_of(nodes, items[index + stride], PART_LINK));
        __builtin_prefetch(part_of(nodes, items[index + stride], PART_PROPS));
    }
    return items[index];
}

/// Appends those that have not been removed, by id.
scened_status links_find_followers(scened_scene *scene, slot source, slot_array *found);

/// A quick test, which errs only towards true.
bool links_may_be_followed(scened_scene *scene, slot node);

/// Gives SCENED_CYCLE if `inner` needs `outer`: it contains it, or an instance that needs it.
scened_status links_check_cycle(scened_scene *scene, slot inner, slot outer);

#endif
