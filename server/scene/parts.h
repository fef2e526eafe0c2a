// What a plain node does not have: its name, props, behaviors and so on.
//
// Each is a part that never changes once it is made. An edit swaps in a new one, so a rollback only
// swaps the old one back, and a duplicate shares its original's.
#ifndef SERVER_SCENE_PARTS_H
#define SERVER_SCENE_PARTS_H

#include "protocol/support/math3d.h"
#include "server/scene/storage.h"

typedef enum part_kind {
    PART_NAME,      ///< One text.
    PART_TYPE,      ///< One text.
    PART_GROUPS,    ///< Texts.
    PART_PROPS,     ///< Texts: the whole object as JSON, then each key and its value, sorted.
    PART_BOUNDS,    ///< A scened_box.
    PART_MATRIX,    ///< A matrix_part.
    PART_OWNER,     ///< A client id.
    PART_AUDIENCE,  ///< `count` client ids, in rising order.
    PART_BEHAVIORS, ///< `count` attachments.
    PART_KINDS,
} part_kind;

typedef struct part {
    uint32_t holders;
    uint32_t count;
    size_t undone_by; ///< A hint: the journal step that would take it off its node again.
    _Alignas(8) char data[];
} part;

/// Axes that were given as a matrix.
typedef struct matrix_part {
    basis given;
    scened_quat rotation; ///< While the node's rotation is still this, its axes are `given`.
    basis stretch;        ///< After that, they are its rotation times this.
} matrix_part;

typedef struct side_record {
    part *parts[PART_KINDS];
    struct child_index *child_index;
    // Its place in the index of names.
    struct side_record *next_named, **link_to_here;
    uint32_t name_hash;
    slot node;
} side_record;

/// A part with one holder and `size` bytes, copied from `data` unless that is NULL.
part *part_create(const void *data, size_t size, size_t count);
part *part_from_texts(const char *const *texts, size_t count);

static inline const char *part_text(const part *texts, size_t index) {
    return texts->data + ((const uint32_t *)(const void *)texts->data)[index];
}

static inline const void *part_data(const part *value) {
    return value->data;
}

static inline size_t part_count(const part *value) {
    return value ? value->count : 0;
}

static inline part *part_of(const node_storage *nodes, slot node, part_kind kind) {
    const side_record *side = nodes->records[node].side;
    return side ? side->parts[kind] : NULL;
}

/// Gives a node's side record, made if need be. NULL if memory ran out.
side_record *side_obtain(node_storage *nodes, slot node);

const char *node_name(const node_storage *nodes, slot node);
const char *node_type(const node_storage *nodes, slot node);
bool node_in_group(const node_storage *nodes, slot node, const char *group);

#endif
