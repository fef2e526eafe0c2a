// The colliders that reports have told a predictor of.
#ifndef CLIENT_PREDICTION_SURROUNDINGS_H
#define CLIENT_PREDICTION_SURROUNDINGS_H

#include "collision/report.h"

/// Starts as {0}.
typedef struct surroundings {
    shape *own; ///< The walker's, or NULL.
    ARRAY(struct collider) colliders;
    ARRAY(obstacle) found;
    ARRAY(mover_contact) contacts; ///< It has room for one for each of `found`.
} surroundings;

void surroundings_free(surroundings *self);

/// Takes the records in the rest of a report. False if they are malformed or memory ran out.
bool surroundings_read(surroundings *self, report_reader *report);

/// Lists the obstacles in a box as a character would find them in the tick that ends `ahead`
/// seconds after the report, if all of them keep their speed. They last until the next call.
obstacle_list surroundings_find(surroundings *self, scened_box box, double ahead, double delta);

/// Where a node's collider is in that tick. False if it is unknown or fixed.
bool surroundings_place(const surroundings *self, scened_id node, double ahead, double delta,
                        rigid_pose *pose);

#endif
