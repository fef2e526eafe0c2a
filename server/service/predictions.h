// The walkers that a member predicts. After a frame, it gets a `walker` event about each.
#ifndef SERVER_SERVICE_PREDICTIONS_H
#define SERVER_SERVICE_PREDICTIONS_H

#include "server/service/client.h"

/// Starts afresh if the member predicts that node already. The first event is sent at once. A
/// failure leaves its cause in the scene's error.
scened_status prediction_start(client *member, scened_id node);

/// It is no error if there is none.
void prediction_stop(client *member, scened_id node);
void predictions_stop_all(client *member);

/// The number of the reporter for that node, or 0.
uint64_t prediction_reporter(const client *member, scened_id node);

/// Sends the events that are due.
void predictions_report(stage *host);

#endif
