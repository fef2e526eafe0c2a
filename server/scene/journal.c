// Batches, which happen whole or not at all.
//
// While one is open, each edit first writes a step to the journal: a node, a field and its old
// value. A rollback plays the steps backwards and needs no memory, so it cannot fail. A removed
// subtree stays in its slots, marked as dying, until no batch or callback could still want it.
#include "server/scene/internal.h"
#include "server/scene/references.h"

enum {
    KEPT_STEPS = 4096,
};

// In a step, these stand for more than themselves.
#define WHOLE_TRANSFORM FIELD_POSITION
#define NOTHING FIELD_NODE // An earlier step covers it.

typedef struct journal_step {
    slot node;
    node_field field;
    bool holds_part;
    field_set changes; ///< Those that the next change set would have had.
    union {
        struct {
            local_transform local;
            rotation_detail detail;
        } transform;
        uint32_t flags;
        part *part;
        struct {
            slot parent, after;
            int64_t order;
        } place;
        scened_id camera;
        uint64_t revision;
    };
} journal_step;

// ---- Writing steps -----------------------------------------------------------------------------

scened_status journal_reserve(scened_scene *scene, size_t count) {
    if (scene->journal.depth && !ARRAY_RESERVE(scene->journal.steps, count))
        return FAIL_MEMORY(&scene->error);
    return SCENED_OK;
}

static journal_step *add_step(scened_scene *scene, slot node, node_field field) {
    journal *book = &scene->journal;
    assert(book->steps.count < book->steps.capacity);
    journal_step *step = &book->steps.items[book->steps.count++];
    step->node = node;
    step->field = field;
    step->holds_part = false;
    return step;
}

void journal_save_transform(scened_scene *scene, slot node) {
    if (!scene->journal.depth)
        return;
    journal_step *step = add_step(scene, node, WHOLE_TRANSFORM);
    step->transform.local = scene->nodes.locals[node];
    if (has_flag(&scene->nodes, node, NODE_DETAIL))
        step->transform.detail = scene->nodes.details[node];
}

void journal_save(scened_scene *scene, slot node, node_field field) {
    if (!scene->journal.depth)
        return;
    const node_storage *nodes = &scene->nodes;
    journal_step *step = add_step(scene, node, field);
    step->changes = nodes->changes[node];
    if (field == FIELD_PARENT) {
        step->place.parent = node_parent(nodes, node);
        step->place.after = sibling_before(nodes, node);
        step->place.order = node_order(nodes, node);
    } else if (field == CHANGE_CAMERA) {
        step->camera = scene->camera;
    } else if (field == FIELD_REVISION) {
        step->revision = nodes->revisions[node];
    } else {
        step->flags = nodes->locals[node].flags;
    }
}

/// Lets a step go if an earlier one in the innermost batch restores the same part of its node. So
/// many small edits to large props do not pile up copies.
static bool drop_if_covered(scened_scene *scene, journal_step *step) {
    const journal *book = &scene->journal;
    part *old = step->part;
    if (!old || old->undone_by < book->starts[book->depth - 1].steps ||
        old->undone_by >= (size_t)(step - book->steps.items))
        return false;
    const journal_step *earlier = &book->steps.items[old->undone_by];
    if (earlier->node != step->node || earlier->field != step->field)
        return false;
    part_kind kind = field_table[step->field].part;
    part *present = part_of(&scene->nodes, step->node, kind);
    if (present)
        present->undone_by = old->undone_by;
    step->field = NOTHING;
    step->holds_part = false;
    scene_release_part(scene, kind, old);
    return true;
}

void journal_keep_part(scened_scene *scene, slot node, node_field field, part *old) {
    part_kind kind = field_table[field].part;
    if (!scene->journal.depth) {
        scene_release_part(scene, kind, old);
        return;
    }
    journal_step *step = add_step(scene, node, field);
    step->changes = scene->nodes.changes[node];
    step->holds_part = true;
    step->part = old;
    part *present = part_of(&scene->nodes, node, kind);
    if (present)
        present->undone_by = (uint32_t)(scene->journal.steps.count - 1);
    if (drop_if_covered(scene, step))
        scene->journal.steps.count--;
}

// ---- Playing them back -------------------------------------------------------------------------

static void roll_back_place(scened_scene *scene, const journal_step *step) {
    node_storage *nodes = &scene->nodes;
    if (has_flag(nodes, step->node, NODE_DYING))
        tree_set_dying(scene, step->node, false);
    else
        tree_unlink(scene, step->node);
    nodes->records[step->node].order = step->place.order;
    tree_link(scene, step->node, step->place.parent, step->place.after);
    // Its old number may have been taken when siblings were spread out.
    if (nodes->records[step->node].order != step->place.order)
        nodes->locals[step->node].flags |= NODE_RENUMBERED;
}

static void roll_back_field(scened_scene *scene, const journal_step *step) {
    if (step->holds_part) {
        part_kind kind = field_table[step->field].part;
        scene_release_part(scene, kind, node_swap_part(scene, step->node, kind, step->part));
    } else {
        put_flags(&scene->nodes, step->node, NODE_OWN_FIELDS, step->flags);
        inherit_refresh(&scene->nodes, step->node);
    }
    report_write(&scene->nodes, step->node, FIELD_BIT(step->field));
}

static void roll_back(scened_scene *scene, const journal_step *step) {
    node_storage *nodes = &scene->nodes;
    switch (step->field) {
    case NOTHING:
        return;
    case WHOLE_TRANSFORM:
        put_local(nodes, step->node, &step->transform.local, &step->transform.detail, 0);
        report_move(nodes, step->node);
        return;
    case CHANGE_CREATION:
        tree_unlink(scene, step->node);
        tree_set_dying(scene, step->node, true);
        tree_destroy(scene, step->node);
        return;
    case FIELD_PARENT:
        roll_back_place(scene, step);
        break;
    case CHANGE_CAMERA:
        scene->camera = step->camera;
        break;
    case FIELD_REVISION:
        nodes->revisions[step->node] = step->revision;
        break;
    case CHANGE_TELEPORT:
        break;
    default:
        roll_back_field(scene, step);
    }
    put_changes(nodes, step->node, step->changes);
}

// ---- Batches -----------------------------------------------------------------------------------

void journal_begin(scened_scene *scene) {
    assert(scene->journal.depth < COUNT_OF(scene->journal.starts));
    scene->journal.starts[scene->journal.depth++] = (struct batch_start){
        .steps = scene->journal.steps.count,
        .notes = scene->lifecycle.notes.count,
        .dying = scene->dying.count,
        .references = scene->references.count,
        .dirty = scene->nodes.dirty.count,
        .next_id = scene->next_id,
    };
}

static void close_batch(scened_scene *scene) {
    journal *book = &scene->journal;
    assert(book->depth > 0);
    for (size_t i = book->starts[--book->depth].steps; i < book->steps.count; i++) {
        journal_step *step = &book->steps.items[i];
        if (step->holds_part && book->depth)
            drop_if_covered(scene, step);
        else if (step->holds_part)
            scene_release_part(scene, field_table[step->field].part, step->part);
    }
    if (!book->depth)
        ARRAY_CLEAR(book->steps, KEPT_STEPS);
}

void journal_rollback(scened_scene *scene) {
    journal *book = &scene->journal;
    const struct batch_start *start = &book->starts[book->depth - 1];
    lifecycle_forget(scene, start->notes);
    while (book->steps.count > start->steps)
        roll_back(scene, &book->steps.items[--book->steps.count]);
    // Nothing is propagated inside a batch, so the world transforms from before it still hold.
    slot_list *dirty = &scene->nodes.dirty;
    while (dirty->count > start->dirty)
        put_flags(&scene->nodes, dirty->items[--dirty->count], NODE_DIRTY, 0);
    scene->dying.count = start->dying;
    scene->references.count = start->references;
    scene->next_id = start->next_id;
    close_batch(scene);
}

scened_status journal_finish(scened_scene *scene, scened_status status) {
    if (status == SCENED_OK && scene->references.count && scene->journal.depth == 1)
        status = references_settle(scene);
    if (status != SCENED_OK) {
        journal_rollback(scene);
        return status;
    }
    close_batch(scene);
    return scene_needs_settling(scene) ? lifecycle_settle(scene) : SCENED_OK;
}

scened_status scened_begin_batch(scened_scene *scene) {
    if (scene->journal.depth >= MAX_BATCH_DEPTH)
        return FAIL(&scene->error, SCENED_LIMIT, "batches nest at most %d deep", MAX_BATCH_DEPTH);
    journal_begin(scene);
    return SCENED_OK;
}

static scened_status check_open(scened_scene *scene) {
    return scene->journal.depth ? SCENED_OK
                                : FAIL(&scene->error, SCENED_CONFLICT, "no batch is open");
}

/// Lets a reader keep the edits of a batch together.
static void note_batched(scened_scene *scene) {
    const node_storage *nodes = &scene->nodes;
    for (size_t i = 0; i < scene->journal.steps.count; i++) {
        slot node = scene->journal.steps.items[i].node;
        if (nodes->records[node].published & NODE_IN_SCENE)
            id_set_add(&scene->batched, nodes->ids[node]);
    }
}

scened_status scened_commit_batch(scened_scene *scene) {
    TRY(check_open(scene));
    if (scene->nodes.readers && scene->journal.depth == 1)
        note_batched(scene);
    return journal_finish(scene, SCENED_OK);
}

scened_status scened_rollback_batch(scened_scene *scene) {
    TRY(check_open(scene));
    journal_rollback(scene);
    return SCENED_OK;
}
