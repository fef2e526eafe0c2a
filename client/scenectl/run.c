// `run`: plays a script, and stops at the first reply that is not as expected.
#include "client/scenectl/expect.h"
#include "client/scenectl/print.h"
#include "client/scenectl/script.h"

#include <stdlib.h>

static outcome report_mismatch(const tool *self, const script *source, mismatch *found,
                               double tolerance) {
    char *expected = json_text(found->expected);
    char *came = found->came ? json_text(found->came) : NULL;
    char within[64] = "";
    if (cJSON_IsNumber(found->expected) && cJSON_IsNumber(found->came))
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
            cJSON_AddItemToArray(kept, must(cJSON_Parse(event->data)));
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
