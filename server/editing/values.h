// What an aspect of a node was before an edit: reading it out of the scene, and putting it back.
#ifndef SERVER_EDITING_VALUES_H
#define SERVER_EDITING_VALUES_H

#include "server/editing/aspect.h"
#include "server/editing/remains.h"

/// Its neighbours find the place again even if siblings have come and gone.
typedef struct old_place {
    scened_id parent, after, before;
    int64_t order;
    remains *removed; ///< For ASPECT_REMOVAL.
} old_place;

typedef struct old_value {
    part *part; ///< For props, a patch as one text. For a transform, the matrix.
    union {
        struct {
            local_transform local;
            rotation_detail detail;
        };
        scened_node_info info;
        old_place place;
        scened_id camera;
    };
} old_value;

/// `what` is one aspect, or any of a transform's. Adds the bytes that it keeps to `*size`.
scened_status value_save(old_value *old, scened_scene *scene, slot node, aspect what, key_list keys,
                         size_t *size);

/// Call it inside a batch. The node must exist, unless it is to come back, and so must its old
/// parent.
scened_status value_restore(const old_value *old, scened_scene *scene, scened_id node, aspect what,
                            key_list keys);

/// Also safe after value_save() has failed.
void value_free(old_value *old, scened_scene *scene, aspect what);

#endif
