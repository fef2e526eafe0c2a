// Prediction: your own character moves as soon as you ask, and not a round trip later.
//
//     scened_prediction *me;
//     scened_client_predict(client, node, replica, &me);
//     scened_client_set_replica(client, replica);
//     for (;;) {
//         scened_client_poll(client, 0);
//         for (const scened_event *event; (event = scened_client_next_event(client));)
//             if (event->is_frame)
//                 scened_replica_apply(replica, event->data, event->size);
//             else
//                 scened_prediction_apply(me, event);
//         scened_prediction_advance(me, seconds, &(scened_walker_input){.x = right, .z = back});
//         scened_replica_advance(replica, seconds);
//         draw(replica);
//     }
//
// The node needs the behavior `walker`. docs/prediction.md says how it works and what it cannot
// foresee. A failure leaves its cause in scened_client_error(). Use a prediction from its client's
// thread, and destroy it before its client and its replica.
#ifndef SCENED_PREDICTION_H
#define SCENED_PREDICTION_H

#include <scened/client.h>
#include <scened/replica.h>

typedef struct scened_prediction scened_prediction;

/// Waits for the server to agree. `replica` may be NULL. Otherwise it shows the node and its
/// descendants where they are predicted to be.
SCENED_API scened_status scened_client_predict(scened_client *client, scened_id node,
                                               scened_replica *replica,
                                               scened_prediction **prediction);

/// The replica then shows the node where frames put it. `prediction` may be NULL.
SCENED_API void scened_prediction_destroy(scened_prediction *prediction);

/// Give it every event that is not a frame. It passes over those that are not its own. After a
/// reconnection it starts again, and waits for the server to agree. Once the node or its scene is
/// gone or is no longer yours, this and the next call fail for good.
SCENED_API scened_status scened_prediction_apply(scened_prediction *prediction,
                                                 const scened_event *event);

/// What the player asks for. Start from {0}: later versions add fields.
typedef struct scened_walker_input {
    double x, z; ///< The way to go in the world. A length of 1 or more is full speed.
    bool jump;
    bool turns;    ///< Whether `facing` counts.
    double facing; ///< The node's angle about the world's Y.
} scened_walker_input;

/// Call this once for each picture, with the seconds since the last call. It moves the walker, and
/// sends the server one input for each tick that has passed. It never blocks.
SCENED_API scened_status scened_prediction_advance(scened_prediction *prediction, double seconds,
                                                   const scened_walker_input *input);

typedef struct scened_prediction_state {
    bool is_placed; ///< False until the first event, and while the node has no active character.
    scened_vec3 position; ///< Of the node in the world, as it should be drawn.
    scened_vec3 velocity;
    scened_id ground;  ///< What it stands on, or SCENED_NO_NODE.
    double correction; ///< How far the server's latest word has moved it.
    size_t pending;    ///< The inputs that the server has yet to confirm.
} scened_prediction_state;

/// The result stays current, and lasts as long as the prediction.
SCENED_API const scened_prediction_state *
scened_prediction_get_state(const scened_prediction *prediction);

#endif
