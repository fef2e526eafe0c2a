// The inside of a scene, and the checks that start most calls on it.
#ifndef SERVER_SCENE_STATE_H
#define SERVER_SCENE_STATE_H

#include "protocol/support/error.h"
#include "protocol/support/id_set.h"
#include "server/scene/changes.h"
#include "server/scene/compact.h"
#include "server/scene/journal.h"
#include "server/scene/lifecycle.h"
#include "server/scene/names.h"
#include "server/scene/passes.h"

typedef ARRAY(scened_id) id_array;

/// Whatever holds objects that behaviors share, and that are stored apart from any node.
typedef struct scene_heap {
    void *self;
    /// Appends its changes to a heap log: all, or a moment's worth. False if memory ran out.
    bool (*save)(void *self, buffer *log, bool is_slice);
    /// Takes what is stored, by object and name, once the nodes are back and before any enters.
    scened_status (*restore)(void *self, const buffer *log, scened_error *error);
    bool has_news;
} scene_heap;

struct scened_scene {
    scened_scene_options options;
    node_storage nodes;
    name_index names;
    compactor sweep;
    journal journal;

    scened_id next_id, camera;
    size_t nodes_alive, nodes_in_scene;
    size_t nodes_dying;
    size_t audience_count; ///< Nodes that have one.
    ARRAY(slot) dying;     ///< The tops of removed subtrees.
    uint64_t tick;
    bool paused;
    bool admits_guests; ///< The server gives it a meaning. It is here to be stored with the scene.

    ARRAY(behavior_type *) types;
    size_t instance_count, world_watchers;
    lifecycle lifecycle;
    pass_list passes[PASS_KINDS];
    buffer input;
    id_map input_shares;      ///< The bytes that each client has added to it since the last tick.
    size_t client_input_size; ///< Their sum, without the share of client 0, which is the scene.
    size_t relayed_size;      ///< What behaviors have added while `is_relaying`.
    bool is_relaying;         ///< The callback that is running was set off by a player.
    bool is_calling;          ///< A callback is running.

    /// Whatever moves bodies. It steps after each physics pass, and is the last to be destroyed.
    struct {
        void *self;
        scened_status (*step)(void *self, double delta);
        void (*destroy)(void *self);
    } simulation;

    /// Whatever carries signals to clients. A refusal leaves its cause in the scene's error.
    struct {
        void *self;
        scened_status (*send)(void *self, scened_scene *scene, const scened_signal *signal,
                              uint64_t to);
        /// These bracket the delivery of a notice that has a bill. One that is never delivered gets
        /// only the second.
        void (*begin_bill)(void *self, void *bill);
        void (*end_bill)(void *self, void *bill, bool was_delivered);
    } signals;

    scene_heap heap;

    id_array destroyed;      ///< For the next change set.
    id_set batched;          ///< For it too.
    id_array moved;          ///< In the last frame.
    id_array moved_just_now; ///< In the last change set from within a frame.
    id_set moved_earlier;    ///< In all of those since the last frame.
    change_observer *observer;
    void *observer_data;

    /// Nodes that follow each other tend to turn by the same angle, whose sine is then worked out
    /// once.
    struct {
        double angle;
        scened_quat about_x;
    } last_turn;

    ARRAY(slot) pose_slots; ///< For the length of one scened_set_poses().
    buffer path;
    scened_error error;
};

/// A scene with only a root and no behaviors. NULL if memory ran out.
scened_scene *scene_create_bare(const scened_scene_options *options);

void scene_log(const scened_scene *scene, scened_log_level level, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/// Refuses what cannot be done from a callback or inside a batch.
scened_status scene_check_at_rest(scened_scene *scene);

// `what` names the text in the message. The second also keeps to --max-name.
scened_status scene_check_utf8(scened_scene *scene, const char *what, const char *text);
scened_status scene_check_text(scened_scene *scene, const char *what, const char *text);

void scene_explain_missing(scened_scene *scene, scened_id id);

/// A removed node can still be read from callbacks.
static inline slot readable_slot(const scened_scene *scene, scened_id id) {
    slot node = slot_of(&scene->nodes, id);
    return has_flag(&scene->nodes, node, NODE_DYING) && !scene->is_calling ? NO_SLOT : node;
}

static inline scened_status find_to_read(scened_scene *scene, scened_id id, slot *node) {
    if ((*node = readable_slot(scene, id)))
        return SCENED_OK;
    scene_explain_missing(scene, id);
    return SCENED_NOT_FOUND;
}

static inline scened_status find_to_edit(scened_scene *scene, scened_id id, slot *node) {
    if ((*node = slot_of(&scene->nodes, id)) && !has_flag(&scene->nodes, *node, NODE_DYING))
        return SCENED_OK;
    scene_explain_missing(scene, id);
    return SCENED_NOT_FOUND;
}

/// Refuses a NULL argument by its name.
#define REQUIRE(scene, pointer)                                                                    \
    TRY((pointer) ? SCENED_OK : FAIL(&(scene)->error, SCENED_INVALID_ARGUMENT, #pointer " is NULL"))

static inline void mark_changed(node_storage *nodes, slot node, uint32_t changes) {
    // A stored move holds the revision too.
    if (changes == CHANGE_REVISION)
        mark_unsaved_move(nodes, node);
    else if (changes == CHANGE_PROPS)
        mark_unsaved_props(nodes, node);
    else if (changes != CHANGE_TELEPORT)
        mark_unsaved(nodes, node);
    nodes->records[node].changes |= changes & ANY_CHANGE;
    mark_touched(nodes, node);
}

static inline bool scene_needs_settling(const scened_scene *scene) {
    return scene->lifecycle.notes.count | scene->dying.count;
}

/// The flag of the nodes that are processed as things stand.
static inline uint32_t scene_running_flag(const scened_scene *scene) {
    return scene->paused ? NODE_RUNS_PAUSED : NODE_RUNS_UNPAUSED;
}

static inline bool is_processed(const scened_scene *scene, slot node) {
    return has_flag(&scene->nodes, node, scene_running_flag(scene));
}

static inline scened_context context_for(scened_scene *scene, instance *running) {
    return (scened_context){scene, running->id, running->given->settings, running->state,
                            running->type->callbacks.user_data};
}

#endif
