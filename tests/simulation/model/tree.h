// One scene's nodes as the protocol describes them: a short list, in which nothing is cached and
// everything is found by looking at all of it.
#ifndef TESTS_SIMULATION_MODEL_TREE_H
#define TESTS_SIMULATION_MODEL_TREE_H

#include "protocol/support/math3d.h"
#include "tests/simulation/check.h"

enum {
    MAX_NODES = 64,
    MAX_CONNECTIONS = 10,
};

/// What an edit can write. Each key of `props` and `behaviors` that the simulation uses is one.
typedef enum field {
    NAME,
    TYPE,
    VISIBLE,
    LAYER,
    PROCESS_MODE,
    GROUPS,
    BOUNDS,
    OWNER,
    OWNER_MOVES,
    AUDIENCE,
    FIRST_PROP,
    PROP_ASSET = FIRST_PROP + 4,
    PROP_CLIPS,
    PROP_GLTF_NODE,
    PROP_AGE,
    FIRST_BEHAVIOR,
    SPIN = FIRST_BEHAVIOR,
    MOVE,
    BODY,
    WALKER,
    ANIMATION,
    CRITTER, ///< The script in scripts.c.
    VALUE_COUNT,
    POSITION = VALUE_COUNT,
    ROTATION,
    SCALE,
    PLACE,
    LINK,
    CAMERA,
    CREATION,
    REMOVAL,
} field;

#define BIT(number) (1U << (number))
#define BEHAVIORS (BIT(VALUE_COUNT) - BIT(FIRST_BEHAVIOR))
#define TRANSFORM (BIT(POSITION) | BIT(ROTATION) | BIT(SCALE))

extern const char *const field_names[VALUE_COUNT];

typedef enum answer {
    NO,
    MAYBE,
    YES
} answer;

/// A number that the protocol leaves open is NaN, which spreads to all that depends on it, and
/// matches anything. The model is told the server's numbers at the end of each turn.
typedef struct pose {
    scened_vec3 position, scale;
    scened_quat rotation;
    basis axes;
    answer has_matrix;
} pose;

#define UNKNOWN_VECTOR ((scened_vec3){NAN, NAN, NAN})
#define UNKNOWN_ROTATION ((scened_quat){NAN, NAN, NAN, NAN})
#define UNKNOWN_AXES ((basis){UNKNOWN_VECTOR, UNKNOWN_VECTOR, UNKNOWN_VECTOR})

/// One write, in a list that begins with the latest. An undo goes back to an earlier list.
typedef struct deed {
    const struct deed *earlier;
    uint32_t author, edit;
    scened_id node;
    bool is_unsure; ///< It counts only if the node had a matrix, or a version differed in it.
} deed;

typedef struct prefab {
    scened_id source;
    bool is_top;
    uint32_t overrides;
} prefab;

typedef struct node {
    scened_id id, parent;
    size_t rank; ///< Siblings sort by it.
    uint64_t revision;
    const cJSON *values[VALUE_COUNT]; ///< NULL at the default.
    pose local;
    prefab link;
    size_t critter;                  ///< Which of the model's `ages` is the state of its script.
    struct connection *holder;       ///< Of its lock.
    const deed *deeds[CREATION + 1]; ///< For each field, the writes that stand on it.
    const deed *stirred;    ///< All that were ever made to nodes that were under it at the time.
    bool has_open_order;    ///< Of its children, after an undo.
    bool has_open_revision; ///< An undo has raised it.
    bool may_be_revised;    ///< It has followed its source since it was last compared.
} node;

typedef struct tree {
    scened_id camera;
    size_t count;
    node nodes[MAX_NODES]; ///< The root is first. A removal moves the others.
} tree;

typedef struct node_list {
    size_t count;
    node *items[MAX_NODES];
} node_list;

#define NODES_EACH(each, all)                                                                      \
    for (node * (each) = (all)->nodes; (each) < (all)->nodes + (all)->count; (each)++)

/// An onlooker is the client id of a viewer or a player, or this.
#define SEES_ALL 0

void tree_reset(tree *self);
void tree_copy(tree *self, const tree *original);
node *tree_find(tree *self, scened_id id);
node *tree_parent(tree *self, const node *child);
node *tree_add(tree *self, scened_id id, scened_id parent, size_t index);
void tree_place(tree *self, node *moved, scened_id parent, size_t index);
void tree_remove(tree *self, scened_id top);

/// With `parent` 0, the tops of detached subtrees.
node_list tree_children(tree *self, scened_id parent, uint64_t onlooker);

/// Depth first, from `top`.
node_list tree_walk(tree *self, node *top, uint64_t onlooker);

/// NULL if it has none. It lasts until the next call.
const char *tree_path(tree *self, const node *last);

bool tree_is_under(tree *self, const node *inner, scened_id top);
size_t tree_depth(tree *self, const node *inner);
size_t tree_height(tree *self, node *top);
bool tree_shows(tree *self, const node *inner, uint64_t onlooker);
bool tree_is_visible(tree *self, const node *inner);
int tree_layer(tree *self, const node *inner);
bool tree_is_processed(tree *self, const node *inner, bool is_paused);

/// The active camera as the onlooker knows it.
scened_id tree_camera(tree *self, uint64_t onlooker);

/// A field with its default filled in. NULL for an absent prop or behavior.
const cJSON *node_value(const node *self, field which);
const char *node_text(const node *self, field which);

/// A place in the world, and bounds on the numbers that went into it, which rounding grows with.
typedef struct placement {
    affine matrix;
    scened_quat rotation;
    double size, distance;
} placement;

/// `inner` may be NULL.
placement tree_world(tree *self, const node *inner);

double basis_size(const basis *axes);
void pose_compose(pose *self);
void pose_turn_to(pose *self, scened_quat rotation);
void pose_forget(pose *self);
void expect_rotation(uint64_t id, scened_quat found, scened_quat wanted);

#endif
