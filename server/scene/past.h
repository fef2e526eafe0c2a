// Where nodes have been: the record behind queries at a past tick.
//
// It has bodies, the subtrees of the behavior `track`, and the ancestors of both. What it holds for
// a tick is the scene after that tick and its frame, which is what replicas were sent.
#ifndef SERVER_SCENE_PAST_H
#define SERVER_SCENE_PAST_H

#include "collision/space.h"
#include "server/scene/behaviors.h"
#include "server/scene/changes.h"

enum {
    MAX_PAST_SECONDS = 60,
    MAX_MOMENTS = 250000, ///< The nodes that have lately changed have equal shares of them.
};

/// The start of whatever physics needs to know of a body besides its pose. It never changes.
typedef struct past_form {
    size_t holders;
    void (*destroy)(struct past_form *self);
} past_form;

typedef struct past_body {
    past_form *form; ///< NULL if the node has no active body.
    rigid_pose pose;
} past_body;

typedef struct timeline timeline;

/// A node from one tick until its next moment. It holds all that it points to.
typedef struct past_moment {
    uint64_t tick;
    past_body body;
    bool is_in_scene; ///< Otherwise the rest is zero.
    bool is_jump;     ///< It did not pass through the poses since the moment before.
    float scale[3];
    timeline *parent;
    part *audience, *matrix;
    scened_vec3 position;
    scened_quat rotation;
    affine world;
} past_moment;

/// Starts as {0}.
typedef struct past_record {
    change_reader reader; ///< Registered with the first node.
    const behavior_type *track_type;
    ARRAY(timeline *) timelines;
    id_map places;     ///< In `timelines`, from 1.
    id_set stirred;    ///< Nodes that may differ from their latest moments.
    id_set teleported; ///< Likewise since the last capture.
    id_set recent;     ///< Nodes whose timelines have something that will expire.
    double delta;      ///< Of the last tick.
    bool has_begun;
    uint64_t first_tick; ///< Nothing is known of those before.
    uint64_t next_sweep;
} past_record;

bool track_register(scened_scene *scene);
void past_free(past_record *self);

// ---- Writing -----------------------------------------------------------------------------------

/// Has the next capture look at a node. Physics calls it for any change to a solid.
void past_note(scened_scene *scene, scened_id node);

/// Records what has changed as the state of the scene's present tick.
void past_capture(scened_scene *scene);

/// Forgets all ticks so far. The next capture is the first.
void past_start_again(scened_scene *scene);

// ---- Reading -----------------------------------------------------------------------------------
// A tick may be fractional. None of these changes the scene.

/// Refuses a tick for which not all bodies are known.
scened_status past_check_tick(scened_scene *scene, double tick);

/// Whether bodies are being recorded. Otherwise only the present passes that check.
bool past_has_bodies(const scened_scene *scene);

/// A node at some tick: `fraction` of the way from one moment to another, or to the same.
typedef struct past_span {
    const past_moment *from, *to;
    double fraction;
} past_span;

/// False if the node was not in the scene then, or is not remembered.
bool past_find(const past_record *self, scened_id node, double tick, past_span *found);

/// Whether a node is still just as it was. Any that is not is in `recent` or in `stirred`.
bool past_is_unchanged(const past_record *self, scened_id node, double tick);

/// Whether a node was one of `tops`, or a descendant of one.
bool past_was_under(const past_record *self, scened_id node, double tick, const scened_id *tops,
                    size_t count);

/// Whether a client could see a node then, and still can, or could when the node went.
bool past_can_see(const scened_scene *scene, scened_id node, double tick, uint64_t seen_by);

/// scened_get_past() for a client. A node that was hidden from it counts as not remembered.
scened_status past_get(scened_scene *scene, scened_id node, double tick, uint64_t seen_by,
                       scened_past *found);

/// Those that node_fields_write_past() can give.
#define PAST_FIELDS                                                                                \
    (TRANSFORM_FIELDS | FIELD_BIT(FIELD_PARENT) | FIELD_BIT(FIELD_EULER) |                         \
     FIELD_BIT(FIELD_MATRIX) | FIELD_BIT(FIELD_WORLD) | FIELD_BIT(FIELD_WORLD_BOUNDS))

/// node_fields_write(), but with those fields as they were.
void node_fields_write_past(buffer *out, scened_scene *scene, scened_id node, field_set fields,
                            uint64_t seen_by, const scened_past *then);

#endif
