// `run`: plays a script, and stops at the first reply that is not as expected.
#include "client/scenectl/expect.h"
#include "client/scenectl/print.h"
#include "client/scenectl/script.h"
#include "protocol/suggest.h"
#include "protocol/support/error.h"

#include <stdlib.h>

// ---- Spelling, before anything runs ------------------------------------------------------------

/// Finds the item of one of `help`'s lists that has a name, or suggests another.
static scened_status find_named(const cJSON *list, const char *name, const char *kind,
                                const cJSON **found, scened_error *error) {
    suggestion guess = {.typed = name};
    const cJSON *each;
    cJSON_ArrayForEach (each, list)
        if (strcmp(text_at(*found = each, "name"), name) == 0)
            return SCENED_OK;
    cJSON_ArrayForEach (each, list)
        suggestion_consider(&guess, text_at(each, "name"));
    return suggestion_fail(&guess, error, SCENED_INVALID_ARGUMENT, kind, "see scenectl help");
}

/// Whether a step expects the refusal that `code` stands for, or just any.
static bool expects_refusal(const script_step *step, const char *code) {
    const cJSON *error = json_get(step->expect, "error");
    if (json_get(error, "code"))
        return strcmp(text_at(error, "code"), code) == 0;
    return error || cJSON_IsFalse(json_get(step->expect, "ok"));
}

/// A child takes the fields of `add`, but for those that concern the whole command.
static scened_status check_children(const cJSON *fields, const cJSON *parent, scened_error *error) {
    static const char *const of_command[] = {"parent", "gesture", "label"};
    const cJSON *children = json_get(parent, "children"), *field;
    size_t index = 0;
    for (const cJSON *child = cJSON_IsArray(children) ? children->child : NULL; child;
         child = child->next, index++) {
        scened_status status = SCENED_OK;
        for (const cJSON *each = cJSON_IsObject(child) ? child->child : NULL;
             each && status == SCENED_OK; each = each->next) {
            status = find_named(fields, each->string, "field", &field, error);
            for (size_t i = 0; i < COUNT_OF(of_command); i++)
                if (strcmp(each->string, of_command[i]) == 0)
                    status = FAIL(error, SCENED_INVALID_ARGUMENT, "a child takes no \"%s\"",
                                  each->string);
        }
        if (status != SCENED_OK || check_children(fields, child, error) != SCENED_OK)
            return error_add_context(error, "children[%zu]", index);
    }
    return SCENED_OK;
}

static scened_status check_spelling(const cJSON *commands, const script_step *step,
                                    const cJSON *request, scened_error *error) {
    static const char *const of_any[] = {"cmd", "id", "quiet"};
    const char *name = cJSON_GetStringValue(json_get(request, "cmd"));
    const cJSON *command = NULL, *field;
    if (!name)
        return expects_refusal(step, "invalid_argument")
                   ? SCENED_OK
                   : FAIL(error, SCENED_INVALID_ARGUMENT, "it needs a \"cmd\" that is a string");
    if (find_named(commands, name, "command", &command, error) != SCENED_OK)
        return expects_refusal(step, "unknown_command") ? SCENED_OK : error->code;
    for (const cJSON *each = request->child; each; each = each->next) {
        bool is_exempt = expects_refusal(step, "invalid_argument");
        for (size_t i = 0; i < COUNT_OF(of_any); i++)
            is_exempt |= strcmp(each->string, of_any[i]) == 0;
        if (!is_exempt)
            TRY(find_named(json_get(command, "fields"), each->string, "field", &field, error));
    }
    if (strcmp(name, "add") == 0 && !expects_refusal(step, "invalid_argument"))
        TRY(check_children(json_get(command, "fields"), request, error));
    const cJSON *inner = strcmp(name, "batch") == 0 ? json_get(request, "commands") : NULL, *each;
    size_t index = 0;
    cJSON_ArrayForEach (each, inner) {
        if (check_spelling(commands, step, each, error) != SCENED_OK)
            return error_add_context(error, "commands[%zu]", index);
        index++;
    }
    return SCENED_OK;
}

static outcome check_steps(tool *self, script *source, script_step *step) {
    self->request = request_for("help");
    PROCEED(tool_call(self, self->request));
    const cJSON *commands = json_get(self->reply, "commands");
    scened_error error;
    PROCEED(script_next(source, step));
    while (step->request) {
        if (check_spelling(commands, step, step->request, &error) != SCENED_OK)
            return complain(MISUSED, "%s:%zu: %s", source->name, source->line, error.message);
        PROCEED(script_next(source, step));
    }
    script_rewind(source);
    return DONE;
}

// ---- Running -----------------------------------------------------------------------------------

static outcome report_mismatch(const tool *self, const script *source, mismatch *found,
                               double tolerance) {
    char *expected = json_text(found->expected);
    char *came = found->came ? json_text(found->came) : NULL;
    char within[64] = "";
    if (cJSON_IsNumber(found->expected) && cJSON_IsNumber(found->came) && !found->is_exact)
        snprintf(within, sizeof within, " (within %g)", tolerance);
    const char *path = buffer_text(&found->path);
    complain(REFUSED, "%s:%zu: %.200s: expected %.400s%s, but got %.400s", source->name,
             source->line, path ? path : "", expected, within, came ? came : "nothing");
    free(expected);
    free(came);
    return complain(REFUSED, "%s:%zu: the reply was %.1000s", source->name, source->line,
                    self->reply_text);
}

/// Empties the queue. If the step expects `events`, those that are not frames join its reply.
static void take_events(tool *self, const script_step *step) {
    cJSON *kept = json_get(step->expect, "events")
                      ? must(cJSON_AddArrayToObject(self->reply, "events"))
                      : NULL;
    for (const scened_event *event; (event = scened_client_next_event(self->client));)
        if (kept && !event->is_frame)
            cJSON_AddItemToArray(kept, must_parse(event->data));
}

static outcome run_step(tool *self, const script *source, const script_step *step) {
    outcome result = tool_try(self, step->request);
    if (result == UNREACHABLE)
        return complain(result, "%s:%zu: this command may or may not have run", source->name,
                        source->line);
    take_events(self, step);
    if (self->wants_json)
        print_line(stdout, self->reply_text);

    if (result == REFUSED && !json_get(step->expect, "ok") && !json_get(step->expect, "error")) {
        const cJSON *error = json_get(self->reply, "error");
        return complain(REFUSED, "%s:%zu: %s: %s", source->name, source->line,
                        text_at(error, "code"), text_at(error, "message"));
    }
    double tolerance = step->tolerance ? step->tolerance->valuedouble : self->tolerance;
    mismatch found = {0};
    result = !step->expect || expect_matches(step->expect, self->reply, tolerance, &found)
                 ? DONE
                 : report_mismatch(self, source, &found, tolerance);
    buffer_free(&found.path);
    return result;
}

static outcome run_steps(tool *self, script *source, script_step *step) {
    self->connection.history = source->needs_history;
    PROCEED(tool_connect(self));
    PROCEED(check_steps(self, source, step));
    size_t commands = 0, checked = 0;
    PROCEED(script_next(source, step));
    while (step->request) {
        PROCEED(run_step(self, source, step));
        commands++;
        checked += step->expect != NULL;
        PROCEED(script_next(source, step));
    }
    if (!self->wants_json)
        printf("ok: %zu %s, %zu with an expect\n", commands, commands == 1 ? "command" : "commands",
               checked);
    return DONE;
}

outcome run_script(tool *self, const char *path) {
    script source = {0};
    script_step step = {0};
    outcome result = script_load(&source, path);
    if (result == DONE)
        result = run_steps(self, &source, &step);
    script_step_free(&step);
    buffer_free(&source.text);
    return result;
}
