// The server's log.
#ifndef SERVER_BASE_LOGGER_H
#define SERVER_BASE_LOGGER_H

#include <scened/server.h>

enum {
    /// Clients can cause warnings at will, and must not be able to fill a disk with them.
    LOGGER_WARNINGS_PER_SECOND = 20,
};

typedef struct logger {
    scened_log_level level;
    scened_log_format format; ///< On standard error.
    scened_log_fn *write;     ///< NULL writes to standard error.
    void *user_data;
    int64_t second; ///< The one in which `warnings` were written.
    unsigned warnings;
    uint64_t left_out; ///< Warnings that have been neither written nor owned up to.
} logger;

void logger_write(logger *log, scened_log_level level, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/// Says how many warnings were left out, if any were.
void logger_flush(logger *log);

#endif
