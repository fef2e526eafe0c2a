// Commands that start, end and hurry a client's stream of frames.
#include "server/commands/table.h"
#include "server/service/messages.h"

static scened_status read_near(call *self, const cJSON *near, stream_options *options) {
    arguments args;
    TRY(arguments_read(&args, near, &near_type, &self->error));
    if (!args.at[KEY_NODE] == !args.at[KEY_POSITION])
        return FAIL(&self->error, SCENED_INVALID_ARGUMENT,
                    "give exactly one of \"node\" and \"position\"");
    options->near.is_set = true;
    options->near.radius = argument_number(&args, KEY_RADIUS, 0);
    options->near.group = argument_text(&args, KEY_GROUP, NULL);
    if (args.at[KEY_POSITION])
        options->near.position = argument_vec3(&args, KEY_POSITION, 0);
    return call_node(self, &args, KEY_NODE, SCENED_NO_NODE, &options->near.node);
}

scened_status run_subscribe(call *self, const arguments *args) {
    stream_options options = stream_default_options();
    options.rate = argument_number(args, KEY_RATE, options.rate);
    options.onlooker = call_onlooker(self);
    options.visible_only = argument_bool(args, KEY_VISIBLE_ONLY, false);
    options.is_local = argument_is(args, KEY_SPACE, "local");
    options.is_binary = argument_is(args, KEY_ENCODING, "binary");
    options.precision = argument_number(args, KEY_PRECISION, options.precision);
    TRY(call_fields(self, args, options.fields, &options.fields));
    TRY(call_node(self, args, KEY_UNDER, SCENED_ROOT, &options.under));
    if (args->at[KEY_NEAR] && read_near(self, args->at[KEY_NEAR], &options) != SCENED_OK)
        return error_add_context(&self->error, "\"near\"");
    event_set events;
    TRY(events_read(args->at[KEY_EVENTS], &events, &self->error));
    if (events && !client_is_trusted(self->client))
        return FAIL(&self->error, SCENED_FORBIDDEN, "\"events\" are for editors and admins");
    const char **without = argument_texts(args, KEY_WITHOUT, &options.without_count);
    if (!without)
        return FAIL_MEMORY(&self->error);
    options.without = without;

    client *sender = self->client;
    scened_status status = stream_subscribe(sender->member.stage->frames, &options, sender->sink,
                                            sender, &sender->member.subscription, &self->error);
    free(without);
    TRY(status);
    sender->member.needs_resume = true;
    signals_on_subscribed(sender);
    client_listen(sender, events);
    return SCENED_OK;
}

scened_status run_unsubscribe(call *self, const arguments *args) {
    (void)args;
    messages_flush(self->client);
    client_unsubscribe(self->client);
    return SCENED_OK;
}

scened_status run_sync(call *self, const arguments *args) {
    (void)args;
    stage *current = self->member->stage;
    stream_sync(current->frames, self->member->subscription, stage_is_manual(current));
    self->follows_frame = true;
    return SCENED_OK;
}
