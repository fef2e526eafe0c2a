// Behaviors as the scene keeps them: their types, their parameters, and their instances on nodes.
#ifndef SERVER_SCENE_INSTANCES_H
#define SERVER_SCENE_INSTANCES_H

#include "server/scene/parts.h"
#include "server/scene/tree_order.h"

#include <scened/behavior.h>

/// Parsed parameters, shared by the nodes that were given equal ones.
typedef struct parameter_set {
    size_t holders;
    const char *json;
    max_align_t settings[];
} parameter_set;

typedef enum pass_kind {
    PASS_PHYSICS,
    PASS_PROCESS,
    PASS_INPUT,
    PASS_NOTICE, ///< Signals, and clients that come and go.
    PASS_KINDS,
} pass_kind;

struct instance;

typedef struct pass_step {
    pass_kind kind;
    double delta, alpha;
} pass_step;

/// How a behavior takes part in physics and process passes without a call for each node.
typedef struct bulk_behavior {
    /// False keeps an instance out of a pass of any kind. After its answer has changed,
    /// registry_revisit() is due.
    bool (*is_in)(const struct instance *running, pass_kind kind);
    /// Runs the first of `items`, and maybe some of its kind that follow, if their nodes are
    /// processed. Gives how many it dealt with. It stops once lifecycle callbacks are due.
    size_t (*run)(scened_scene *scene, struct instance *const *items, size_t count,
                  const pass_step *step);
} bulk_behavior;

typedef struct behavior_type {
    scened_behavior callbacks;
    bulk_behavior bulk; ///< Or zeros.
    /// May refuse a node that the behavior is about to be attached to. It has no state yet. Copies
    /// and loaded nodes are not asked about. Or NULL.
    scened_status (*check_node)(const scened_context *self, scened_error *error);
    parameter_set *latest;
    size_t instance_count;
    bool is_dormant; ///< See dormant.h. It may share its name with one that is not.
    char name[];
} behavior_type;

/// What few instances have.
typedef struct instance_extras {
    char *fault; ///< As JSON.
    part *saved; ///< One text: the state as it was last saved, or as storage had it.
} instance_extras;

/// One behavior on one node. `given` and `node` come first, so that they always share a cache line:
/// the built-in behaviors read nothing else.
typedef struct instance {
    parameter_set *given; ///< Follows its attachment between callbacks, so none sees it change.
    slot node;            ///< NO_SLOT unless it is attached and in the scene.
    uint32_t holders;     ///< Attachments and lifecycle lists. When none is left, on_free runs.
    behavior_type *type;
    scened_id id;
    uint32_t waiting[PASS_KINDS]; ///< One more than its index among each pass's arrivals, or 0.
    uint16_t position;            ///< Among its node's behaviors.
    unsigned listed : PASS_KINDS; ///< A bit for each pass that lists it, which keeps its memory.
    unsigned stale : PASS_KINDS;  ///< A bit for each pass in which its place no longer counts.
    bool is_noted : 1, is_noted_leaving : 1;
    bool has_entered : 1, is_entering : 1, is_ready : 1, is_readying : 1;
    bool awaits_restore : 1; ///< What it has saved is from an earlier run, and not yet taken back.
    instance_extras *extras; ///< Or NULL.
    max_align_t state[];
} instance;

typedef ARRAY(instance *) instance_list;

typedef struct attachment {
    instance *running;
    parameter_set *given;
} attachment;

/// items[index], in a walk from front to back. Instances lie scattered, so it asks for a later one.
static inline instance *instance_in_turn(instance *const *items, size_t count, size_t index) {
    const size_t ahead = 48;
    if (index + ahead < count)
        __builtin_prefetch(items[index + ahead]);
    return items[index];
}

static inline const attachment *attachment_at(const part *list, size_t index) {
    return (const attachment *)part_data(list) + index;
}

static inline instance *instance_of(const scened_context *self) {
    return (instance *)(void *)((char *)self->state - offsetof(instance, state));
}

static inline part *instance_saved(const instance *running) {
    return running->extras ? running->extras->saved : NULL;
}

/// Gives an instance's extras, made if need be. NULL if memory ran out.
instance_extras *instance_obtain_extras(instance *running);

void parameters_release(parameter_set *given);

/// An instance with one holder, or NULL if memory ran out.
instance *instance_create(scened_scene *scene, behavior_type *type, parameter_set *given,
                          scened_id id);
void instance_release(scened_scene *scene, instance *running);

/// Frees an instance that nothing holds or lists.
void instance_free_if_unused(scened_scene *scene, instance *running);

/// Lets go of what a PART_BEHAVIORS holds.
void attachments_release(scened_scene *scene, const part *list);

/// Makes fresh instances of the behaviors in `list` for the node `id`. NULL if memory ran out.
part *attachments_duplicate(scened_scene *scene, const part *list, scened_id id);

/// The same from texts: each behavior's name, none of them twice, and then its parameters.
scened_status attachments_from_texts(scened_scene *scene, const part *texts, scened_id id,
                                     part **list);

/// Tells a node's instances its new slot.
void behaviors_follow(const node_storage *nodes, slot node);

/// Sorts instances that are in the scene by node, and then as they were attached. False if memory
/// ran out, which leaves them as they were.
bool instances_sort(node_storage *nodes, instance **items, size_t count, tree_order order);

/// The behavior of that name, or its dormant form, or NULL.
behavior_type *registry_find(const scened_scene *scene, const char *name, bool is_dormant);
scened_status registry_add(scened_scene *scene, const scened_behavior *behavior, bool is_dormant);
scened_status registry_attach(scened_scene *scene, slot node, behavior_type *type,
                              const char *parameters);

/// Gives a behavior other callbacks. Follow with registry_revisit() for each of its nodes that is
/// in the scene, before the next pass.
void registry_replace_callbacks(scened_scene *scene, behavior_type *type,
                                const scened_behavior *callbacks);

/// Has a node's instances take their places in the passes afresh, once callbacks have settled.
scened_status registry_revisit(scened_scene *scene, scened_id node);

/// The instance of the behavior `name` on a node, or NULL.
instance *registry_instance(const scened_scene *scene, scened_id node, const char *name);

void registry_free(scened_scene *scene);

#endif
