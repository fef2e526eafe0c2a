// What the files of this folder share, and nobody else may use: the steps that edits are made of.
//
// A step checks nothing and writes no journal, unless it says that it is a whole edit.
#ifndef SERVER_SCENE_INTERNAL_H
#define SERVER_SCENE_INTERNAL_H

#include "server/scene/scene.h"

// ---- nodes.c -----------------------------------------------------------------------------------

/// Sets up NO_SLOT. False if memory ran out.
bool storage_init(node_storage *nodes);
void storage_free(node_storage *nodes);

/// Gives a plain node with no links, or NO_SLOT if memory ran out. slot_of() will not find it until
/// it is put in `slots_by_id`.
slot storage_allocate(node_storage *nodes, scened_id id);
void storage_release(node_storage *nodes, slot node);

/// Puts an unused slot on the free list, or takes it off.
void storage_chain_free(node_storage *nodes, slot unused);
void storage_unchain_free(node_storage *nodes, slot unused);

/// Gives a node's side record, made if need be. NULL if memory ran out.
side_record *side_obtain(node_storage *nodes, slot node);

/// Gives a node the transform in `local`, and those of its flags that are in `mask`.
static inline void put_local(node_storage *nodes, slot node, const local_transform *local,
                             const rotation_detail *detail, uint32_t mask) {
    uint32_t flags = nodes->locals[node].flags;
    nodes->locals[node] = *local;
    put_flags(nodes, node, ~(mask | NODE_DETAIL), flags);
    if (local->flags & NODE_DETAIL)
        nodes->details[node] = *detail;
}

// ---- changes.c ---------------------------------------------------------------------------------

/// Tells readers of a write. Transforms have mark_dirty().
void report_write(node_storage *nodes, slot node, field_set written);

/// Does that, and notes the write for the next change set.
void mark_changed(node_storage *nodes, slot node, field_set written);

/// Has the next change set look at a node.
static inline void mark_touched(node_storage *nodes, slot node) {
    if (has_flag(nodes, node, NODE_TOUCHED))
        return;
    nodes->locals[node].flags |= NODE_TOUCHED;
    nodes->touched.items[nodes->touched.count++] = node;
}

/// The system backs a page of the array only once it is written, which most never are.
static inline void put_changes(node_storage *nodes, slot node, field_set changes) {
    if (nodes->changes[node] != changes)
        nodes->changes[node] = changes;
}

/// scene_publish() at the end of a frame. It leaves that whole frame's moves in `scene->moved`.
scened_status scene_publish_frame(scened_scene *scene);

// ---- journal.c ---------------------------------------------------------------------------------

/// Makes room for `count` steps, so that an edit cannot fail half way.
scened_status journal_reserve(scened_scene *scene, size_t count);

// Each writes down, in one step, how to roll back the write that follows. Outside a batch they do
// nothing.
void journal_save(scened_scene *scene, slot node, node_field field);
void journal_save_transform(scened_scene *scene, slot node);

/// The same for a field that has just lost the part `old`, which this takes over.
void journal_keep_part(scened_scene *scene, slot node, node_field field, part *old);

/// Makes several edits one. End with journal_finish(), which gives `status` back.
void journal_begin(scened_scene *scene);
scened_status journal_finish(scened_scene *scene, scened_status status);
void journal_rollback(scened_scene *scene);

// ---- fields.c ----------------------------------------------------------------------------------

/// Gives back the part that was there. The node must have a side record.
part *node_swap_part(scened_scene *scene, slot node, part_kind kind, part *value);

/// Notes the props that a node has just lost, if they are those of the last change set.
void props_keep_old(scened_scene *scene, slot node, part *old);
void scene_release_part(scened_scene *scene, part_kind kind, part *value);

// The getter and the setter of the field `content`.
void content_write(buffer *out, const node_storage *nodes, slot node);
scened_status content_set(scened_scene *scene, scened_id node, const cJSON *value);

/// The whole edit: takes over `value`, which may be NULL for none, even if it fails.
scened_status node_replace_part(scened_scene *scene, slot node, node_field field, part *value);

/// Like that, for a part that was just made: NULL means that memory ran out.
scened_status node_set_part(scened_scene *scene, slot node, node_field field, part *made);

// ---- props.c -----------------------------------------------------------------------------------

/// The whole edit: a node gets what `source` has at each key, or nothing. The keys are sorted.
scened_status props_copy_keys(scened_scene *scene, slot node, slot source, const char *const *keys,
                              size_t count);

// ---- links.c -----------------------------------------------------------------------------------

/// A PART_LINK with no overrides. NULL if memory ran out.
part *link_create(scened_id source, bool is_top);

void link_write_overrides(buffer *out, const part *link);
scened_status link_read_source(scened_scene *scene, slot node, const cJSON *value, bool is_top);
scened_status link_read_overrides(scened_scene *scene, slot node, const cJSON *names);

// For the index: a node has just lost the link `old`, or its id has just begun to lead to it.
void links_note_swap(scened_scene *scene, slot node, const part *old);
void links_list_follower(scened_scene *scene, slot node);
void links_free_index(follower_index *index);

/// For a copy that is not attached yet: has links to the originals lead to their copies. `places`
/// has one more than the distance of each copy's id from `first_id`. Other links end, unless the
/// copy `is_from_here` and they still make sense.
scened_status links_rename(scened_scene *scene, slot top, const id_map *places, scened_id first_id,
                           bool is_from_here);

/// Gives SCENED_CYCLE if there is one among the nodes from `first_id` on. It walks every slot.
scened_status links_check_all(scened_scene *scene, scened_id first_id);

/// Ends the links to a subtree that is about to be destroyed. Not for a batch.
void links_end_with(scened_scene *scene, slot top);

// ---- tree.c ------------------------------------------------------------------------------------

/// Links `node` under `parent`, after the child `after`, or first if that is NO_SLOT. It keeps its
/// order if that fits there.
void siblings_link(node_storage *nodes, slot node, slot parent, slot after);

/// Takes `node` out of its parent's list. It still names that parent.
void siblings_unlink(node_storage *nodes, slot node);

/// Works out what one node takes from its parent. True if that is not what it had.
bool inherit_from_parent(node_storage *nodes, slot node);

/// Does so for `top` and its descendants, as far down as anything changes.
void inherit_refresh(node_storage *nodes, slot top);

/// Makes a plain node with the next id and no place. Link it before anything else can fail.
scened_status tree_create_node(scened_scene *scene, slot *node);

/// Puts a subtree that has no place after the child `after` of `parent`. NO_SLOT as the parent
/// makes it a detached subtree.
void tree_link(scened_scene *scene, slot top, slot parent, slot after);
void tree_unlink(scened_scene *scene, slot top);

/// Marks an unlinked subtree as removed, or takes that back.
void tree_set_dying(scened_scene *scene, slot top, bool is_dying);

/// Frees a dying subtree.
void tree_destroy(scened_scene *scene, slot top);

/// Lets go of all that hangs from a node's side record.
void tree_free_side(scened_scene *scene, slot node);

/// Its message names the flag of the limit.
scened_status tree_check_depth(scened_scene *scene, slot parent, uint32_t height);

/// Asserts all that must hold of the tree between edits. It walks every slot.
void tree_validate(const scened_scene *scene);

// ---- find.c ------------------------------------------------------------------------------------

/// False if memory ran out.
bool names_init(name_index *names);
void names_free(name_index *names);

/// Makes room for `count` names, which spares the index being rebuilt as it grows.
void names_reserve(name_index *names, size_t count);

// Neither does anything for a node that has no name.
void names_add(name_index *names, const node_storage *nodes, slot node);
void names_remove(name_index *names, const node_storage *nodes, slot node);

int compare_client_ids(const void *left, const void *right);

// ---- behaviors.c -------------------------------------------------------------------------------

/// With one holder and zeros for settings. NULL if memory ran out.
parameter_set *parameters_create(const char *name, const char *json, size_t settings_size);

/// Leaves the result in `type->latest`.
scened_status parameters_parse(scened_scene *scene, behavior_type *type, const char *text);

/// The whole edit: attaches a type with those, and asks no questions.
scened_status behavior_attach_latest(scened_scene *scene, slot node, behavior_type *type);

void instance_release(scened_scene *scene, instance *running);

/// Frees an instance that nothing holds or lists.
void instance_free_if_unused(scened_scene *scene, instance *running);

/// Gives an instance's extras, made if need be. NULL if memory ran out.
instance_extras *instance_obtain_extras(instance *running);

/// Lets go of what a node's PART_BEHAVIORS holds.
void attachments_release(scened_scene *scene, const part *list);

/// Makes fresh instances of the behaviors in `list` for the node `id`. NULL if memory ran out.
part *attachments_duplicate(scened_scene *scene, const part *list, scened_id id);

/// The one of that name in a PART_BEHAVIORS, or NULL.
const attachment *attachment_named(const part *list, const char *name);

/// The whole edit: a node gets the parameters that `source` has for each name, or loses that
/// behavior.
scened_status behaviors_copy(scened_scene *scene, slot node, slot source, const char *const *names,
                             size_t count);

/// How to treat a list of saved_behavior.
typedef struct revival {
    bool keeps_state;    ///< Otherwise each starts afresh.
    bool may_be_dormant; ///< If it is unknown or refuses. Otherwise that is an error.
} revival;

/// attachments_duplicate() for such a list.
scened_status attachments_from_saved(scened_scene *scene, const part *saved, scened_id id,
                                     revival how, part **list);

/// The whole edit: attaches them to a node that may have others.
scened_status behaviors_attach_saved(scened_scene *scene, slot node, const part *saved,
                                     revival how);

void registry_free(scened_scene *scene);

// ---- saved_state.c -----------------------------------------------------------------------------

/// Gives a new instance a share in a state that was saved before, which may be NULL.
scened_status saved_state_put(scened_scene *scene, instance *running, part *state);

/// Has an instance save its state now if that goes with copies. False if memory ran out.
bool saved_state_for_copy(scened_scene *scene, instance *running);

/// For an instance with on_save that is about to enter the scene.
void saved_state_enter(scened_scene *scene, instance *running);

// ---- lifecycle.c -------------------------------------------------------------------------------

/// Makes room for `count` more notes.
scened_status lifecycle_reserve(scened_scene *scene, size_t count);

// Each needs room for the instances that it notes.
void lifecycle_note_instance(scened_scene *scene, instance *running, bool has_left);
void lifecycle_note_node(scened_scene *scene, slot node, bool has_left);
void lifecycle_note_subtree(scened_scene *scene, slot top, bool has_left);

/// Forgets all but the first `count` notes.
void lifecycle_forget(scened_scene *scene, size_t count);
void lifecycle_free(scened_scene *scene);

// ---- notices.c ---------------------------------------------------------------------------------

/// Delivers the waiting input and signals. What callbacks send meanwhile waits for the next tick,
/// as does the rest after a failure.
scened_status notices_deliver_queued(scened_scene *scene);

/// Drops what is waiting, for a scene that is being destroyed.
void notices_free(scened_scene *scene);

// ---- transform.c -------------------------------------------------------------------------------

/// Call it before writing to a node's local transform.
static inline scened_status transform_begin(scened_scene *scene, slot node) {
    if (scene->journal.depth) {
        TRY(journal_reserve(scene, 1));
        journal_save_transform(scene, node);
    }
    mark_dirty(&scene->nodes, node);
    return SCENED_OK;
}

static inline void store_rotation(node_storage *nodes, slot node, scened_quat unit) {
    float *rotation = nodes->locals[node].rotation;
    rotation[0] = (float)unit.x;
    rotation[1] = (float)unit.y;
    rotation[2] = (float)unit.z;
    rotation[3] = (float)unit.w;
    nodes->details[node].quat = unit;
    put_flags(nodes, node, NODE_DETAIL, NODE_EXACT_QUAT);
}

/// The whole edit.
scened_status transform_set_world(scened_scene *scene, slot node, const affine *world);

// ---- propagate.c -------------------------------------------------------------------------------

/// Updates every dirty subtree and clears its flags. Writes the ids of the updated nodes that are
/// in the scene to `moved`, parents first, and counts them.
size_t propagate(node_storage *nodes, scened_id *moved, bool use_simd);

// ---- order.c -----------------------------------------------------------------------------------

typedef enum tree_order {
    PARENTS_FIRST,
    CHILDREN_FIRST,
} tree_order;

/// Whether `node` is `top` or one of its descendants.
bool tree_contains(const node_storage *nodes, slot top, slot node);

/// Sorts instances that are in the scene by node, and then as they were attached. False if memory
/// ran out, which leaves them as they were.
bool instances_sort(node_storage *nodes, instance **items, size_t count, tree_order order);

/// Says that an instance now belongs at `node`, or nowhere.
void passes_place(scened_scene *scene, instance *running, slot node);

/// Brings a list up to date. Call it before its pass.
scened_status passes_refresh(scened_scene *scene, pass_kind kind);

/// The index of the first instance in `list` that does not come before those of `node`.
size_t passes_search(const node_storage *nodes, instance *const *list, size_t count, slot node);

/// Call it once every node is gone.
void passes_free(scened_scene *scene);

/// Slots change, so nothing may hold one: call it right after a change set.
void compact_slice(scened_scene *scene);

#endif
