#include "server/net/options.h"

#include "protocol/address.h"
#include "protocol/support/error.h"

#define GIB (1024.0 * 1024 * 1024)

scened_server_options scened_default_server_options(void) {
    return (scened_server_options){
        .listen = DEFAULT_ADDRESS,
        .clock = SCENED_CLOCK_REAL,
        .tick_rate = 60,
        .frame_rate = 60,
        .scene = scened_default_scene_options(),
        .max_line = 16 << 20,
        .max_reply = 64 << 20,
        .max_file = 512 << 20,
        .max_batch = 100000,
        .max_batch_time = 5,
        .max_history = 1000,
        .max_history_size = 1 << 30,
        .max_clients = 10000,
        .max_buffered = 1 << 30,
        .log_level = SCENED_LOG_INFO,
    };
}

scened_status server_options_check(const scened_server_options *options, scened_error *error) {
    const struct {
        const char *flag;
        double value, least, most;
    } ranges[] = {
        {"--clock", options->clock, SCENED_CLOCK_REAL, SCENED_CLOCK_MANUAL},
        {"--log-level", options->log_level, SCENED_LOG_DEBUG, SCENED_LOG_OFF},
        {"--tick-rate", options->tick_rate, 0.01, 10000},
        {"--frame-rate", options->frame_rate, 0.01, 10000},
        {"--max-nodes", options->scene.max_nodes, 1, UINT32_MAX},
        {"--max-depth", options->scene.max_depth, 1, UINT32_MAX},
        {"--max-name", options->scene.max_name, 1, UINT32_MAX},
        {"--max-props", options->scene.max_props, 1, UINT32_MAX},
        {"--max-line", (double)options->max_line, 1, GIB},
        {"--max-reply", (double)options->max_reply, 64, 1024 * GIB},
        {"--max-file", (double)options->max_file, 1, 4 * GIB},
        {"--max-batch", options->max_batch, 1, UINT32_MAX},
        {"--max-batch-time", options->max_batch_time, 0.001, 86400},
        {"--max-history", options->max_history, 1, UINT32_MAX},
        {"--max-history-size", (double)options->max_history_size, 16 << 10, 1024 * GIB},
        {"--max-clients", options->max_clients, 1, UINT32_MAX},
        {"--max-buffered", (double)options->max_buffered, 1, 1024 * GIB},
    };
    for (size_t i = 0; i < COUNT_OF(ranges); i++)
        if (!(ranges[i].value >= ranges[i].least && ranges[i].value <= ranges[i].most))
            return FAIL(error, SCENED_INVALID_ARGUMENT, "%s must be from %.15g to %.15g, not %.15g",
                        ranges[i].flag, ranges[i].least, ranges[i].most, ranges[i].value);
    return SCENED_OK;
}
