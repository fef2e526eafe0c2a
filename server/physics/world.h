// One scene's bodies, and how they are kept in step with its nodes.
#ifndef SERVER_PHYSICS_WORLD_H
#define SERVER_PHYSICS_WORLD_H

#include "protocol/support/math3d.h"
#include "server/physics/physics.h"
#include "server/physics/ranges.h"
#include "server/physics/settings.h"
#include "server/physics/touches.h"
#include "server/scene/state.h"

typedef struct physics_world {
    scened_scene *scene;
    stage *host; ///< Or NULL.
    const behavior_type *body_type, *gravity_type;
    engine *engine; ///< NULL until there has been a body.
    edit_watch watch;
    size_t solid_count;

    // These may still hold nodes that no longer belong. A walk drops them.
    id_set bodies, characters;
    id_set waiting;  ///< For a file, or to gather their meshes again.
    id_set on_trial; ///< Bodies with a `before_batch`.
    id_set driven;   ///< Kinematic bodies that have moved in this tick or the last.

    bool was_paused;
    bool is_pause_mixed; ///< Some body has been refreshed while the scene was not as `was_paused`
                         ///< says.
    bool has_work;       ///< Whether the next tick has work that the engine does not know of.
    bool must_finish;    ///< Whether files are read on the loop, for a caller that cannot wait.
    bool is_writing;     ///< The nodes that are disturbed now were moved by the simulation.
    touch_book touches;
    obstacle_array nearby; ///< Of the character that is moving.
    ARRAY(mover_contact) contacts;
    buffer saved_text;
} physics_world;

/// What a character has beyond other bodies.
typedef struct gait {
    mover_state state; ///< Its velocity is the body's `motion` between ticks.
    scened_vec3 walk;
    scened_vec3 pace;  ///< What walking and riding added to its own velocity in the last tick.
    scened_vec3 start; ///< Where it was when the tick began.
    scened_vec3 shift; ///< By which edits have moved it since its ground was last checked.
    scened_vec3 local_position; ///< Its node's. An edit that leaves this alone moved an ancestor.
    bool was_placed, is_new, needs_check; ///< See character_check_ground().
    bool is_moved_by_parent;              ///< Since the last tick.
} gait;

typedef ARRAY(cached_file *) file_list;

/// What a body had until a query inside a batch made it take settings that may be rolled back.
typedef struct former_body {
    body_settings settings;
    rigid_motion motion;
} former_body;

/// The state of the behavior `body` on one node.
typedef struct body {
    scened_id node;
    body_settings settings; ///< As they were when the shape was built. Zeros before that.
    bool has_settings;
    former_body *before_batch; ///< Or NULL.
    engine_body *solid;        ///< NULL unless it is active.
    shape *shape;              ///< May outlast the solid.
    scened_vec3 scale, shear;  ///< That the shape was built for.
    scened_vec3 centre;        ///< From the node's origin to the shape's, along the node's axes.
    id_set parts;              ///< The nodes that the shape was gathered from.
    file_list files;           ///< That it waits for.
    char *problem;

    bool is_placed;
    affine placed;       ///< The node's world transform when it last agreed with the solid.
    rigid_pose pose;     ///< Of the solid.
    rigid_pose previous; ///< Of a kinematic body, as of the last tick.
    bool is_frozen;
    bool is_restored, starts_asleep; ///< What storage said of it.
    rigid_motion motion;             ///< The engine has the truth while a dynamic body is active.
    gait gait;
} body;

/// The scene's world. Fails if the scene has none.
scened_status world_of(scened_scene *scene, physics_world **found);

scened_vec3 world_gravity(const physics_world *self);

/// The body on a node, whether or not that is in the scene, or NULL.
body *world_find(const physics_world *self, scened_id node);

static inline bool world_has_solid(const physics_world *self, scened_id node) {
    const body *own = world_find(self, node);
    return own && own->solid;
}

/// Brings every body up to date with the edits so far.
void world_catch_up(physics_world *self);

/// The same for a query that must be answered now, and so holds up the loop to read any files.
void world_finish(physics_world *self);

/// Makes a body agree with its node: builds it, moves it, or takes it out of the engine.
void body_refresh(physics_world *self, scened_id id);

/// For a node in the scene that has got or lost a body. If it is part of a level, it leaves the
/// level's shape or joins it again.
void body_regather_above(physics_world *self, scened_id node, bool has_body);

/// Takes a body out of the engine. It keeps its motion.
void body_withdraw(physics_world *self, body *own);
void body_free(physics_world *self, body *own);

/// Moves a node to where its body's `pose` is.
void body_write_pose(physics_world *self, body *own);

/// Whether it or an ancestor has been moved with `teleport` since the last tick.
bool body_was_teleported(const physics_world *self, const body *own);

static inline bool body_is(const body *own, scened_body_kind kind) {
    return own->settings.traits.kind == kind;
}

static inline bool body_moves_itself(const body *own) {
    return body_is(own, SCENED_BODY_DYNAMIC) || body_is(own, SCENED_BODY_CHARACTER);
}

static inline bool body_is_sleeping(const body *own) {
    return own->solid && body_is(own, SCENED_BODY_DYNAMIC) && engine_is_sleeping(own->solid);
}

static inline rigid_motion body_motion(const body *own) {
    return own->solid && body_is(own, SCENED_BODY_DYNAMIC) ? engine_motion(own->solid)
                                                           : own->motion;
}

/// Has its motion stored, if the scene is.
void body_mark_unsaved(physics_world *self, body *own);

#endif
