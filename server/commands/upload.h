// Takes in a file, in parts. A connection has one under way at most.
#ifndef SERVER_COMMANDS_UPLOAD_H
#define SERVER_COMMANDS_UPLOAD_H

#include "server/commands/service.h"

/// Gives up the client's upload, if it has one.
void upload_abandon(service *shared, client *sender);

/// The size of the largest file that a client may upload.
static inline size_t upload_limit(const scened_server_options *options) {
    return options->max_upload < options->max_file ? options->max_upload : options->max_file;
}

#endif
