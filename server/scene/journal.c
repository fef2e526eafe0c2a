#include "server/scene/journal.h"

#include "server/scene/inherit.h"
#include "server/scene/structure.h"

enum {
    KEPT_STEPS = 4096,
};

scened_status journal_reserve(scened_scene *scene, size_t count) {
    if (scene->journal.depth && !ARRAY_RESERVE(scene->journal.steps, count))
        return FAIL_MEMORY(&scene->error);
    return SCENED_OK;
}

undo_step *journal_save(scened_scene *scene, slot node, undo_kind kind) {
    if (!scene->journal.depth)
        return NULL;
    const node_storage *nodes = &scene->nodes;
    undo_step *step = &scene->journal.steps.items[scene->journal.steps.count++];
    step->node = node;
    step->kind = (uint8_t)kind;
    if (kind == UNDO_TRANSFORM) {
        step->transform.local = nodes->locals[node];
        if (has_flag(nodes, node, NODE_DETAIL))
            step->transform.detail = nodes->details[node];
        return step;
    }
    step->changes = nodes->records[node].changes;
    if (kind == UNDO_FIELDS) {
        step->flags = nodes->locals[node].flags;
    } else if (kind == UNDO_PLACE) {
        step->place.parent = nodes->links[node].parent;
        step->place.after = sibling_before(nodes, node);
        step->place.order = nodes->records[node].order;
    } else if (kind == UNDO_CAMERA) {
        step->camera = scene->camera;
    }
    return step;
}

/// Lets a step go if an earlier one in the innermost batch restores the same part of its node.
static bool drop_if_covered(scened_scene *scene, undo_step *step) {
    const journal *book = &scene->journal;
    part *old = step->part.value;
    if (!old || old->undone_by < book->starts[book->depth - 1].steps ||
        old->undone_by >= (size_t)(step - book->steps.items))
        return false;
    const undo_step *earlier = &book->steps.items[old->undone_by];
    if (earlier->kind != UNDO_PART || earlier->node != step->node ||
        earlier->part.kind != step->part.kind)
        return false;
    part *present = part_of(&scene->nodes, step->node, step->part.kind);
    if (present)
        present->undone_by = old->undone_by;
    step->kind = UNDO_NOTHING;
    structure_release_part(scene, step->part.kind, old);
    return true;
}

void journal_keep_part(scened_scene *scene, slot node, part_kind kind, part *old) {
    undo_step *step = journal_save(scene, node, UNDO_PART);
    if (!step) {
        structure_release_part(scene, kind, old);
        return;
    }
    step->part.kind = kind;
    step->part.value = old;
    part *present = part_of(&scene->nodes, node, kind);
    if (present)
        present->undone_by = scene->journal.steps.count - 1;
    if (drop_if_covered(scene, step))
        scene->journal.steps.count--;
}

static void undo_transform(node_storage *nodes, const undo_step *step) {
    mark_disturbed(nodes, step->node);
    uint32_t flags = nodes->locals[step->node].flags;
    nodes->locals[step->node] = step->transform.local;
    put_flags(nodes, step->node, ~(uint32_t)NODE_DETAIL, flags);
    if (has_flag(nodes, step->node, NODE_DETAIL))
        nodes->details[step->node] = step->transform.detail;
}

static void undo_place(scened_scene *scene, const undo_step *step) {
    node_storage *nodes = &scene->nodes;
    if (has_flag(nodes, step->node, NODE_DYING))
        structure_set_dying(scene, step->node, false);
    else
        structure_unlink(scene, step->node);
    nodes->records[step->node].order = step->place.order;
    structure_link(scene, step->node, step->place.parent, step->place.after);
    // Its old number may have been taken when siblings were spread out.
    if (nodes->records[step->node].order != step->place.order)
        nodes->locals[step->node].flags |= NODE_RENUMBERED;
}

static void undo(scened_scene *scene, const undo_step *step) {
    node_storage *nodes = &scene->nodes;
    switch ((undo_kind)step->kind) {
    case UNDO_TRANSFORM:
        undo_transform(nodes, step);
        return;
    case UNDO_NOTHING:
        return;
    case UNDO_ADD:
        structure_unlink(scene, step->node);
        structure_set_dying(scene, step->node, true);
        structure_destroy(scene, step->node);
        return;
    case UNDO_FIELDS:
        put_flags(nodes, step->node, NODE_OWN_FIELDS, step->flags);
        inherit_refresh(nodes, step->node);
        break;
    case UNDO_PART:
        structure_release_part(
            scene, step->part.kind,
            structure_swap_part(scene, step->node, step->part.kind, step->part.value));
        break;
    case UNDO_PLACE:
        undo_place(scene, step);
        break;
    case UNDO_CAMERA:
        scene->camera = step->camera;
        break;
    case UNDO_REVISION:
        nodes->revisions[step->node]--;
        break;
    }
    nodes->records[step->node].changes = step->changes;
}

void journal_begin(scened_scene *scene) {
    scene->journal.starts[scene->journal.depth++] = (batch_start){
        .steps = scene->journal.steps.count,
        .notes = scene->lifecycle.notes.count,
        .dying = scene->dying.count,
        .dirty = scene->nodes.dirty.count,
        .next_id = scene->next_id,
    };
}

static void close_batch(scened_scene *scene) {
    journal *book = &scene->journal;
    size_t first = book->starts[--book->depth].steps;
    if (book->depth) {
        for (size_t i = first; i < book->steps.count; i++)
            if (book->steps.items[i].kind == UNDO_PART)
                drop_if_covered(scene, &book->steps.items[i]);
        return;
    }
    for (size_t i = 0; i < book->steps.count; i++)
        if (book->steps.items[i].kind == UNDO_PART)
            structure_release_part(scene, book->steps.items[i].part.kind,
                                   book->steps.items[i].part.value);
    ARRAY_CLEAR(book->steps, KEPT_STEPS);
}

void journal_rollback(scened_scene *scene) {
    journal *book = &scene->journal;
    const batch_start *start = &book->starts[book->depth - 1];
    lifecycle_forget(scene, start->notes);
    while (book->steps.count > start->steps)
        undo(scene, &book->steps.items[--book->steps.count]);
    // Nothing is propagated inside a batch, so the world transforms from before it still hold.
    slot_list *dirty = &scene->nodes.dirty;
    while (dirty->count > start->dirty)
        put_flags(&scene->nodes, dirty->items[--dirty->count], NODE_DIRTY, 0);
    scene->dying.count = start->dying;
    scene->next_id = start->next_id;
    close_batch(scene);
}

scened_status journal_finish(scened_scene *scene, scened_status status) {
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

/// Lets the observer keep the edits of a batch together.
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
    if (scene->observer && scene->journal.depth == 1)
        note_batched(scene);
    return journal_finish(scene, SCENED_OK);
}

scened_status scened_rollback_batch(scened_scene *scene) {
    TRY(check_open(scene));
    journal_rollback(scene);
    return SCENED_OK;
}
