// Behaviors: named sets of callbacks that give nodes a life of their own.
//
//     static void fall(const scened_context *self, double delta) {
//         double *speed = self->state;
//         *speed += 9.81 * delta;
//         scened_translate(self->scene, self->node, (scened_vec3){0, -*speed * delta, 0},
//                          SCENED_PARENT);
//     }
//
//     scened_register_behavior(scene, &(scened_behavior){
//         .name = "fall", .state_size = sizeof(double), .on_physics_process = fall});
//     scened_attach_behavior(scene, apple, "fall", NULL);
//
// A node's behaviors run in the order they were attached. Callbacks may edit the tree in any way.
// They never nest: the lifecycle callbacks that one sets off run when it has returned. A node added
// during a pass is first processed in the next, and one that left the scene is not called again.
#ifndef SCENED_BEHAVIOR_H
#define SCENED_BEHAVIOR_H

#include <scened/scene.h>

// ---- Reading parameters and events -------------------------------------------------------------

/// A parsed JSON value. It lasts until the callback that was given it returns.
typedef struct scened_json scened_json;

/// The value at `key`, or NULL if `object` is NULL, is not an object, or lacks the key.
SCENED_API const scened_json *scened_json_get(const scened_json *object, const char *key);

/// Walks an array or an object. Both give NULL at the end.
SCENED_API const scened_json *scened_json_first(const scened_json *container);
SCENED_API const scened_json *scened_json_next(const scened_json *item);

/// The key of an item in an object, or NULL.
SCENED_API const char *scened_json_key(const scened_json *item);

// Each stores the value and returns true if it is of that kind. Otherwise it stores nothing.
SCENED_API bool scened_json_bool(const scened_json *value, bool *out);
SCENED_API bool scened_json_number(const scened_json *value, double *out);
SCENED_API bool scened_json_integer(const scened_json *value, int64_t *out); ///< Exactly.
SCENED_API bool scened_json_string(const scened_json *value, const char **out);
SCENED_API bool scened_json_vec3(const scened_json *value, scened_vec3 *out); ///< [x,y,z] or [x,y]

// ---- Defining a behavior -----------------------------------------------------------------------

/// One behavior on one node, as its callbacks see it.
typedef struct scened_context {
    scened_scene *scene;
    scened_id node;
    const void *settings; ///< What `parse` made of the parameters.
    void *state;          ///< `state_size` bytes for this node: zero at first, and never moved.
    void *user_data;      ///< From the scened_behavior.
} scened_context;

typedef struct scened_input {
    const char *type;         ///< The event's "type".
    const scened_json *event; ///< The whole event.
    uint64_t client;          ///< Who sent it.
} scened_input;

typedef struct scened_signal {
    const char *name;
    const scened_json *data; ///< NULL if there is none.
    uint64_t from;           ///< The client that sent it, or 0 for the server itself.
} scened_signal;

typedef struct scened_client_info {
    uint64_t id;
    const char *name; ///< From its `hello`, or "".
} scened_client_info;

/// Where two bodies have met, in world space.
typedef struct scened_contact {
    scened_id other;
    scened_vec3 point;
    scened_vec3 normal; ///< Points away from `other`.
    double speed;       ///< At which they approached along the normal.
} scened_contact;

/// Only `name` is required. Start from {0}: later versions add fields.
typedef struct scened_behavior {
    const char *name;
    size_t settings_size;
    size_t state_size;
    void *user_data;

    /// Checks a JSON object of parameters and fills in `settings`, which starts as zeros. Refuse
    /// with scened_fail(). Nodes with equal parameters may share one result, so keep it plain data,
    /// and do not touch the scene here. Without `parse`, any parameters are accepted.
    scened_status (*parse)(const scened_json *parameters, void *settings, void *user_data,
                           scened_error *error);

    /// Each time the node joins the scene or changes parent. Parents first.
    void (*on_enter_scene)(const scened_context *self);

    /// Once, after everything that was added with the node has entered. Children first.
    void (*on_ready)(const scened_context *self);

    /// Each physics tick while the node is processed. Children first.
    void (*on_physics_process)(const scened_context *self, double delta);

    /// Each process pass while the node is processed. Children first.
    void (*on_process)(const scened_context *self, double delta, double alpha);

    /// Before a physics tick, while the node is processed. Children first, until one returns true.
    bool (*on_input)(const scened_context *self, const scened_input *input);

    /// Each time the node leaves the scene or its parent, or loses this behavior. Children first.
    void (*on_exit_scene)(const scened_context *self);

    /// At the end of a frame that wrote the node's world transform. Its edits show in the next.
    void (*on_world_changed)(const scened_context *self);

    /// Releases whatever `state` holds, which is still zeros if no other callback ever ran. It must
    /// not touch the scene.
    void (*on_free)(void *state, void *user_data);

    // The rest of the callbacks run while the node is in the scene, processed or not.

    /// When a client enters the scene, and when it has left. Children first.
    void (*on_client_joined)(const scened_context *self, const scened_client_info *client);
    void (*on_client_left)(const scened_context *self, const scened_client_info *client);

    /// Before a physics tick, for each signal that was emitted to everyone. Children first.
    void (*on_signal)(const scened_context *self, const scened_signal *signal);

    /// At once for each signal that a player emits, to one client or to all. If any gives false,
    /// neither a client nor an on_signal gets it. Children first.
    bool (*on_player_signal)(const scened_context *self, const scened_signal *signal);

    /// When the node's body starts to touch another, and stops. By then `other` may be gone.
    void (*on_contact_enter)(const scened_context *self, const scened_contact *contact);
    void (*on_contact_exit)(const scened_context *self, scened_id other);

    /// When a body enters an area, and leaves it. The nodes of both are told.
    void (*on_area_enter)(const scened_context *self, scened_id other);
    void (*on_area_exit)(const scened_context *self, scened_id other);

    /// Gives `state` as JSON, for a scene that is stored. The text is copied at once, and NULL
    /// keeps what was saved before. It follows scened_mark_unsaved(), and must not edit the scene.
    const char *(*on_save)(const scened_context *self);

    /// Takes that JSON back in a later run, just before the node's first on_enter_scene.
    void (*on_restore)(const scened_context *self, const scened_json *saved);
} scened_behavior;

/// Makes a behavior known to a scene, which copies it. A name in use gives SCENED_CONFLICT.
SCENED_API scened_status scened_register_behavior(scened_scene *scene,
                                                  const scened_behavior *behavior);

/// Lifecycle callbacks that keep setting each other off are stopped, and the stop is logged, after
/// this many rounds or this many calls beyond the first round.
#define SCENED_MAX_CALLBACK_ROUNDS 2048
#define SCENED_MAX_CHAINED_CALLBACKS 1000000

/// Says that on_save would now give something else. State is saved within a second, and never later
/// than a node that a callback has added, removed or edited. Without storage this costs nothing.
SCENED_API void scened_mark_unsaved(const scened_context *self);

/// Why a behavior does not work on its node. Only `message` is required. All texts are UTF-8.
typedef struct scened_fault {
    const char *message;
    const char *file;
    int line;
    const char *traceback;
} scened_fault;

/// Shows a fault among the node's `errors`, until NULL takes it away. It stops no callback.
SCENED_API scened_status scened_report_fault(const scened_context *self, const scened_fault *fault);

// ---- Using behaviors ---------------------------------------------------------------------------

/// Gives a node a behavior. `parameters` is a JSON object, or NULL for none. If the node has the
/// behavior already, only its parameters are replaced: its state and its turn stay.
SCENED_API scened_status scened_attach_behavior(scened_scene *scene, scened_id node,
                                                const char *name, const char *parameters);

/// Takes a behavior from a node. It is no error if the node does not have it.
SCENED_API scened_status scened_detach_behavior(scened_scene *scene, scened_id node,
                                                const char *name);

/// The name of a node's behavior number `index`, or NULL past the end.
SCENED_API const char *scened_behavior_at(const scened_scene *scene, scened_id node, size_t index);

// Both give NULL if the node does not have the behavior.
SCENED_API const char *scened_behavior_parameters(const scened_scene *scene, scened_id node,
                                                  const char *name);
SCENED_API void *scened_behavior_state(scened_scene *scene, scened_id node, const char *name);

/// The fault that a behavior has reported on a node, as a JSON object, or NULL.
SCENED_API const char *scened_behavior_fault(const scened_scene *scene, scened_id node,
                                             const char *name);

// ---- Input and signals -------------------------------------------------------------------------

#define SCENED_MAX_INPUT_SIZE 65536              ///< Bytes of JSON in one event.
#define SCENED_MAX_INPUT_QUEUE (8 * 1024 * 1024) ///< Waiting bytes. docs/limits.md has the shares.

/// Queues an event, a JSON object with a string "type", for on_input in the subtree of `node`.
SCENED_API scened_status scened_send_input(scened_scene *scene, scened_id node, const char *event,
                                           uint64_t client);

#define SCENED_MAX_SIGNAL_SIZE (1024 * 1024) ///< Bytes of JSON in one signal's data.

/// Sends a signal to the client `to`, or with 0 to every subscriber and every on_signal. `data` is
/// any JSON, or NULL. An unknown client is SCENED_NOT_FOUND. A rollback does not take it back.
SCENED_API scened_status scened_emit(scened_scene *scene, const char *name, const char *data,
                                     uint64_t to);

#define SCENED_MAX_SIGNAL_RECEIVERS 4096 ///< Clients in the list of one signal.

/// Sends a signal once to each listed client that is in the scene, and passes over the others. So
/// an empty list reaches none. Unless `reached` is NULL, it gets `count` flags that say which did.
SCENED_API scened_status scened_emit_to(scened_scene *scene, const char *name, const char *data,
                                        const uint64_t *clients, size_t count, bool *reached);

#endif
