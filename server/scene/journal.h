// Batches. While one is open, each edit first writes down what it replaces.
#ifndef SERVER_SCENE_JOURNAL_H
#define SERVER_SCENE_JOURNAL_H

#include "server/scene/parts.h"

#include <scened/scene.h>

enum {
    MAX_BATCH_DEPTH = 16,
    INNER_BATCHES = 2, ///< Beyond those, for calls that make several edits.
};

typedef enum undo_kind {
    UNDO_TRANSFORM,
    UNDO_FIELDS, ///< What the flags hold.
    UNDO_PART,
    UNDO_ADD,
    UNDO_PLACE, ///< Also brings back a removed node.
    UNDO_CAMERA,
    UNDO_REVISION,
    UNDO_NOTHING, ///< An earlier step covers it.
} undo_kind;

typedef struct undo_step {
    slot node;
    uint32_t kind : 12, changes : 20;
    union {
        struct {
            local_transform local;
            rotation_detail detail;
        } transform;
        uint32_t flags;
        struct {
            part_kind kind;
            part *value;
        } part;
        struct {
            slot parent, after;
            int64_t order;
        } place;
        scened_id camera;
    };
} undo_step;

/// How long each list was when a batch began.
typedef struct batch_start {
    size_t steps, notes, dying;
    uint32_t dirty;
    scened_id next_id;
} batch_start;

typedef struct journal {
    ARRAY(undo_step) steps;
    batch_start starts[MAX_BATCH_DEPTH + INNER_BATCHES];
    size_t depth;
} journal;

/// Makes room for `count` calls of journal_save(), so that an edit cannot fail half way.
scened_status journal_reserve(scened_scene *scene, size_t count);

/// Writes down how to undo the edit that follows. Outside a batch it does nothing and gives NULL.
undo_step *journal_save(scened_scene *scene, slot node, undo_kind kind);

/// Takes over `old`, which a node has just lost. A batch keeps only the first of each node and
/// kind, so many small edits to large props do not pile up copies. Needs room for one step.
void journal_keep_part(scened_scene *scene, slot node, part_kind kind, part *old);

/// Makes several edits one. End with journal_finish(), which gives `status` back.
void journal_begin(scened_scene *scene);
scened_status journal_finish(scened_scene *scene, scened_status status);

void journal_rollback(scened_scene *scene);

#endif
