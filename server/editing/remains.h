// A removed subtree, kept so that undo can bring it back with its ids. It shares the nodes' parts,
// and so keeps their behaviors' state alive.
#ifndef SERVER_EDITING_REMAINS_H
#define SERVER_EDITING_REMAINS_H

#include "server/scene/structure.h"

typedef struct remains remains;

/// NULL if memory ran out. Adds the bytes that it keeps to `*size`.
remains *remains_capture(const scened_scene *scene, slot top, size_t *size);
void remains_free(remains *self, scened_scene *scene);

/// Rebuilds the subtree after the child `after` of `parent`. Call it inside a batch.
scened_status remains_revive(const remains *self, scened_scene *scene, slot parent, slot after);

/// Takes a share in a part, which may be NULL, and adds its bytes to `*size`.
part *part_keep(part *value, size_t *size);

/// For behaviors that come back. Their state may have changed just before they went, so the commit
/// that stores them again must ask for it.
void remains_hasten_state(scened_scene *scene, slot node);

#endif
