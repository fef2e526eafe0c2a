// The server's options: their defaults and their ranges.
#ifndef SERVER_NET_OPTIONS_H
#define SERVER_NET_OPTIONS_H

#include <scened/server.h>

/// Refuses an option that is out of range, under the name of its flag.
scened_status server_options_check(const scened_server_options *options, scened_error *error);

#endif
