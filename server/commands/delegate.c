#include "server/commands/delegate.h"

#include "server/commands/table.h"

static scened_status run_whole(call *self, const cJSON *request) {
    const command *chosen;
    arguments args;
    TRY(command_find(cJSON_GetStringValue(json_get(request, "cmd")), &chosen, &self->error));
    TRY(command_read(chosen, request, &args, &self->error));
    TRY(call_scene(self, KEY_NONE, scened_begin_batch(self->scene)));
    if (chosen->run(self, &args) == SCENED_OK)
        return call_scene(self, KEY_NONE, scened_commit_batch(self->scene));
    scened_rollback_batch(self->scene);
    return self->error.code;
}

scened_status delegate_run(service *shared, stage *host, const cJSON *request, buffer *reply,
                           scened_error *error) {
    client nobody = {.service = shared,
                     .member = {.stage = host},
                     .rights = &(grant){.role = SCENED_ROLE_ADMIN}};
    call self = {
        .service = shared, .client = &nobody, .member = &nobody.member, .scene = host->scene};
    reply_open(&self, NULL, '{');
    scened_status status = run_whole(&self, request);
    reply_close(&self, '}');
    *reply = self.reply;
    *error = self.error;
    return status;
}
