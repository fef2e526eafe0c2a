// One turn of the loop: commands, then the ticks and the frame that are due, then the writes.
#ifndef SERVER_NET_TURN_H
#define SERVER_NET_TURN_H

#include "server/net/server.h"

/// The monotonic clock, as a time_source.
double turn_now(void);
double turn_unix_time(void);

/// Has the loop run a turn before it next waits. `owner` is the server.
void turn_request(void *owner);

#endif
