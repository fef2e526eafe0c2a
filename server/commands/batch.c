#include "server/commands/batch.h"

#include "server/commands/request.h"
#include "server/commands/table.h"

#include <math.h>
#include <search.h>

/// The most seconds for which a viewer or a player can hold everyone up with one batch.
#define UNTRUSTED_BATCH_TIME 0.1

struct batch {
    void *names; ///< A tsearch() tree of `named_node`.
};

typedef struct named_node {
    const char *name; ///< Part of the request.
    scened_id node;
} named_node;

static int compare_names(const void *a, const void *b) {
    return strcmp(((const named_node *)a)->name, ((const named_node *)b)->name);
}

scened_status batch_name_node(call *self, const arguments *args, scened_id node) {
    const char *name = argument_text(args, KEY_AS, NULL);
    if (!name)
        return SCENED_OK;
    if (!self->batch)
        return FAIL(&self->error, SCENED_INVALID_ARGUMENT, "\"as\" works only inside a batch");
    named_node *entry = malloc(sizeof *entry);
    if (!entry)
        return FAIL_MEMORY(&self->error);
    *entry = (named_node){name, node};
    named_node **stored = tsearch(entry, &self->batch->names, compare_names);
    if (stored && *stored == entry)
        return SCENED_OK;
    free(entry);
    if (!stored)
        return FAIL_MEMORY(&self->error);
    return FAIL(&self->error, SCENED_INVALID_ARGUMENT,
                "\"as\": this batch has already named a node \"%.64s\"", name);
}

scened_status batch_find_name(call *self, const char *name, scened_id *node) {
    if (!self->batch)
        return FAIL(&self->error, SCENED_INVALID_ARGUMENT,
                    "a name such as \"$%.64s\" works only inside a batch", name);
    named_node **found = tfind(&(named_node){.name = name}, &self->batch->names, compare_names);
    if (!found)
        return FAIL(&self->error, SCENED_NOT_FOUND,
                    "\"$%.64s\" was not named with \"as\" earlier in this batch", name);
    *node = (*found)->node;
    if (!scened_exists(self->scene, *node))
        return FAIL(&self->error, SCENED_NOT_FOUND, "\"$%.64s\" was removed earlier in this batch",
                    name);
    return SCENED_OK;
}

static scened_status run_commands(call *self, const cJSON *commands) {
    double max_time = self->service->options.max_batch_time;
    if (!client_is_trusted(self->client))
        max_time = fmin(max_time, UNTRUSTED_BATCH_TIME);
    double deadline = self->service->now() + max_time;
    reply_open(self, "results", '[');
    int64_t index = 0;
    for (const cJSON *request = commands->child; request; request = request->next, index++) {
        self->failed_index = index;
        if (self->service->now() > deadline)
            return FAIL(&self->error, SCENED_LIMIT,
                        "the batch ran for longer than --max-batch-time allows this role (%g s)",
                        max_time);
        TRY(request_run_in_batch(self, request));
        TRY(call_check_reply(self, strlen("]}")));
    }
    self->failed_index = -1;
    reply_close(self, ']');
    return SCENED_OK;
}

scened_status run_batch(call *self, const arguments *args) {
    const cJSON *commands = args->at[KEY_COMMANDS];
    size_t count = (size_t)cJSON_GetArraySize(commands), most = self->service->options.max_batch;
    if (count > most)
        return FAIL(&self->error, SCENED_LIMIT,
                    "the batch has %zu commands, which is more than --max-batch (%zu)", count,
                    most);
    batch running = {0};
    self->batch = &running;
    scened_status status = run_commands(self, commands);
    self->batch = NULL;
    tdestroy(running.names, free);
    return status;
}
