// `run`: plays a script, and stops at the first reply that is not as expected.
//
// A script has one JSON command a line, each with an optional `expect` and `tolerance`. It is read
// three times: for its syntax, for its spelling against the server's `help`, and to run it. So a
// slip on the last line is found before the first has changed anything.
#include "client/scenectl/tool.h"

#include "protocol/suggest.h"
#include "protocol/support/byte_order_mark.h"

#include <float.h>

// ---- Reading a script --------------------------------------------------------------------------

/// Starts as {0}.
typedef struct script {
    const char *name; ///< For messages.
    buffer text;
    size_t next;        ///< Where the next line begins.
    size_t line;        ///< The number of the latest, from 1.
    bool needs_history; ///< It has `undo`, `redo`, `cancel` or `history`.
} script;

/// One command. Starts as {0}.
typedef struct script_step {
    cJSON *request;   ///< NULL at the end of the script.
    cJSON *expect;    ///< An object, or NULL.
    cJSON *tolerance; ///< A number from 0, or NULL.
} script_step;

enum {
    MAX_SCRIPT_MIB = 256,
    READ_SIZE = 64 << 10,
};

static outcome read_all(script *loaded, FILE *file) {
    buffer *text = &loaded->text;
    while (!feof(file)) {
        text->size += fread(must(buffer_reserve(text, READ_SIZE)), 1, READ_SIZE, file);
        if (ferror(file))
            return complain(MISUSED, "%s: %s", loaded->name, strerror(errno));
        if (text->size > (size_t)MAX_SCRIPT_MIB << 20)
            return complain(MISUSED, "%s: a script holds at most %d MiB", loaded->name,
                            MAX_SCRIPT_MIB);
    }
    must(buffer_text(text) ? text : NULL);
    if (strlen(text->data) < text->size)
        return complain(MISUSED, "%s: it has NUL bytes, as UTF-16 does: save it as UTF-8",
                        loaded->name);
    return DONE;
}

/// Gives the next line without its indentation, or NULL. LF, CRLF and a lone CR all end one.
static const char *next_line(script *source, size_t *size) {
    if (source->next == source->text.size)
        return NULL;
    const char *line = source->text.data + source->next;
    // Files that were joined have a mark on later lines too.
    line += byte_order_mark_size(line, source->text.size - source->next);
    line += strspn(line, " \t");
    *size = strcspn(line, "\r\n");
    const char *end = line + *size;
    end += *end == '\r';
    end += *end == '\n';
    source->next = (size_t)(end - source->text.data);
    source->line++;
    return line;
}

static scened_status detach(cJSON *request, const char *key, cJSON **member, scened_error *error) {
    *member = cJSON_DetachItemFromObjectCaseSensitive(request, key);
    if (json_get(request, key))
        return FAIL(error, SCENED_INVALID_ARGUMENT, "\"%s\" is repeated", key);
    if (*member && json_check_value(*member, error) != SCENED_OK)
        return error_add_context(error, "\"%s\"", key);
    return SCENED_OK;
}

/// What the request's own fields hold is for the server to judge: a script may expect a refusal.
static scened_status read_step(const char *line, size_t size, script_step *step,
                               scened_error *error) {
    if (line[0] != '{' || size == 1)
        return FAIL(error, SCENED_PARSE_ERROR,
                    "a line is one whole JSON object, or a comment that starts with #: not '%.*s'",
                    (int)(size < 40 ? size : 40), line);
    TRY(json_parse(line, size, &step->request, error));
    TRY(detach(step->request, "expect", &step->expect, error));
    TRY(detach(step->request, "tolerance", &step->tolerance, error));
    if (step->expect && !cJSON_IsObject(step->expect))
        return FAIL(error, SCENED_INVALID_ARGUMENT, "\"expect\" must be an object, not %s",
                    json_kind(step->expect));
    if (step->tolerance && !(cJSON_GetNumberValue(step->tolerance) >= 0))
        return FAIL(error, SCENED_INVALID_ARGUMENT, "\"tolerance\" must be a number from 0");
    return SCENED_OK;
}

static void script_step_free(script_step *step) {
    cJSON_Delete(step->request);
    cJSON_Delete(step->expect);
    cJSON_Delete(step->tolerance);
    *step = (script_step){0};
}

/// Frees what `step` holds, and puts the next command there.
static outcome script_next(script *source, script_step *step) {
    script_step_free(step);
    size_t size;
    for (const char *line; (line = next_line(source, &size));) {
        if (size == 0 || line[0] == '#' || strncmp(line, "//", 2) == 0)
            continue;
        scened_error error;
        if (read_step(line, size, step, &error) == SCENED_OK)
            return DONE;
        script_step_free(step);
        return complain(MISUSED, "%s:%zu: %s", source->name, source->line, error.message);
    }
    return DONE;
}

/// Reads a file, or standard input for "-", and checks every line. Free `text` in any case.
static outcome script_load(script *loaded, const char *path) {
    bool is_stdin = strcmp(path, "-") == 0;
    loaded->name = is_stdin ? "stdin" : path;
    FILE *file = is_stdin ? stdin : fopen(path, "rb");
    if (!file)
        return complain(MISUSED, "%s: %s", path, strerror(errno));
    outcome result = read_all(loaded, file);
    if (!is_stdin)
        fclose(file);
    PROCEED(result);

    script_step step = {0};
    size_t count = 0;
    do {
        PROCEED(script_next(loaded, &step));
        count += step.request != NULL;
        const char *command = text_at(step.request, "cmd");
        loaded->needs_history |= strcmp(command, "undo") == 0 || strcmp(command, "redo") == 0 ||
                                 strcmp(command, "cancel") == 0 || strcmp(command, "history") == 0;
    } while (step.request);
    loaded->next = loaded->line = 0;
    return count ? DONE : complain(MISUSED, "%s: it has no command", loaded->name);
}

// ---- Comparing a reply with what is expected ---------------------------------------------------

/// Starts as {0}. Free `path` when done.
typedef struct mismatch {
    buffer path;           ///< Such as "nodes[2].name".
    const cJSON *expected; ///< The innermost value that differs.
    const cJSON *came;     ///< NULL if the reply has nothing there.
    bool is_exact;         ///< They are numbers that had to be equal.
} mismatch;

/// How the numbers at some place in a reply are compared.
typedef struct leeway {
    double tolerance;
    bool is_measure; ///< They are not ids or counts, even if they happen to be whole.
    bool is_users;   ///< A user chose the keys here, so they say nothing about the values.
} leeway;

static bool is_among(const char *key, const char *const *keys) {
    while (*keys && strcmp(key, *keys) != 0)
        keys++;
    return *keys;
}

static bool names_measure(const char *key) {
    static const char *const measures[] = {
        "position", "rotation", "euler",           "scale",        "matrix",   "world",    "local",
        "bounds",   "point",    "normal",          "groundNormal", "distance", "velocity", "walk",
        "time",     "relative", "angularVelocity", "translation",  NULL};
    return is_among(key, measures);
}

static leeway leeway_inside(leeway outer, const char *key) {
    static const char *const users_own[] = {"props", "behaviors", "data", "state",
                                            "event", "extras",    NULL};
    leeway inner = {.tolerance = outer.tolerance,
                    .is_users = outer.is_users || is_among(key, users_own)};
    inner.is_measure = !inner.is_users && (outer.is_measure || names_measure(key));
    return inner;
}

/// Scripts write {} for "there is one" at these, which are never empty.
static bool is_never_empty(const cJSON *member, const mismatch *found) {
    static const char *const keys[] = {"error", "hit", NULL};
    return found->path.size == strlen(member->string) && is_among(member->string, keys);
}

static bool matches(const cJSON *expected, const cJSON *came, leeway allowed, mismatch *found);

static bool members_match(const cJSON *expected, const cJSON *came, leeway allowed,
                          mismatch *found) {
    size_t length = found->path.size;
    const cJSON *member;
    cJSON_ArrayForEach (member, expected) {
        buffer_append_text(&found->path, length ? "." : "");
        buffer_append_text(&found->path, member->string);
        const cJSON *value = json_get(came, member->string);
        if (!matches(member, value, leeway_inside(allowed, member->string), found))
            return false;
        if (cJSON_IsObject(member) && !member->child && value->child &&
            !is_never_empty(member, found))
            return false;
        found->path.size = length;
    }
    return true;
}

static bool items_match(const cJSON *expected, const cJSON *came, leeway allowed, mismatch *found) {
    size_t length = found->path.size;
    int64_t index = 0;
    for (expected = expected->child, came = came->child; expected && came;
         expected = expected->next, came = came->next) {
        buffer_append_char(&found->path, '[');
        json_write_int(&found->path, index++);
        buffer_append_char(&found->path, ']');
        if (!matches(expected, came, allowed, found))
            return false;
        found->path.size = length;
    }
    return true;
}

/// Large integers that differ can round to one double.
static bool has_digits(const cJSON *number, const char *digits) {
    char text[DBL_MAX_10_EXP + sizeof "-1"];
    (void)snprintf(text, sizeof text, "%.0f", number->valuedouble);
    return strcmp(json_digits(number) ? json_digits(number) : text, digits) == 0;
}

static bool numbers_match(const cJSON *expected, const cJSON *came, leeway allowed,
                          mismatch *found) {
    double a = expected->valuedouble, b = came->valuedouble;
    found->is_exact = !allowed.is_measure && a == floor(a) && b == floor(b);
    if (found->is_exact && json_digits(expected))
        return has_digits(came, json_digits(expected));
    if (found->is_exact && json_digits(came))
        return has_digits(expected, json_digits(came));
    return found->is_exact ? a == b : fabs(a - b) <= allowed.tolerance;
}

static bool matches(const cJSON *expected, const cJSON *came, leeway allowed, mismatch *found) {
    found->expected = expected;
    found->came = came;
    if (!came || came->type != expected->type)
        return false;
    if (cJSON_IsObject(expected))
        return members_match(expected, came, allowed, found);
    if (cJSON_IsArray(expected))
        return cJSON_GetArraySize(expected) == cJSON_GetArraySize(came) &&
               items_match(expected, came, allowed, found);
    if (cJSON_IsNumber(expected))
        return numbers_match(expected, came, allowed, found);
    return !cJSON_IsString(expected) || strcmp(expected->valuestring, came->valuestring) == 0;
}

/// An object may have more keys than expected, unless it is a member and is expected to have none.
/// A list has the same length. A number may be `tolerance` away, but two whole ones must be equal
/// unless they are one of the server's measures. Fills in `found` and gives false at the first
/// difference.
static bool expect_matches(const cJSON *expected, const cJSON *came, double tolerance,
                           mismatch *found) {
    return matches(expected, came, (leeway){.tolerance = tolerance}, found);
}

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
    static const char *const of_command[] = {"parent", "gesture", "label", NULL};
    const cJSON *children = json_get(parent, "children"), *field;
    size_t index = 0;
    for (const cJSON *child = cJSON_IsArray(children) ? children->child : NULL; child;
         child = child->next, index++) {
        scened_status status = SCENED_OK;
        for (const cJSON *each = cJSON_IsObject(child) ? child->child : NULL;
             each && status == SCENED_OK; each = each->next) {
            status = find_named(fields, each->string, "field", &field, error);
            if (is_among(each->string, of_command))
                status =
                    FAIL(error, SCENED_INVALID_ARGUMENT, "a child takes no \"%s\"", each->string);
        }
        if (status != SCENED_OK || check_children(fields, child, error) != SCENED_OK)
            return error_add_context(error, "children[%zu]", index);
    }
    return SCENED_OK;
}

static scened_status check_spelling(const cJSON *commands, const script_step *step,
                                    const cJSON *request, scened_error *error) {
    static const char *const of_any[] = {"cmd", "id", "quiet", NULL};
    const char *name = cJSON_GetStringValue(json_get(request, "cmd"));
    const cJSON *command = NULL, *field;
    if (!name)
        return expects_refusal(step, "invalid_argument")
                   ? SCENED_OK
                   : FAIL(error, SCENED_INVALID_ARGUMENT, "it needs a \"cmd\" that is a string");
    if (find_named(commands, name, "command", &command, error) != SCENED_OK)
        return expects_refusal(step, "unknown_command") ? SCENED_OK : error->code;
    for (const cJSON *each = request->child; each; each = each->next)
        if (!expects_refusal(step, "invalid_argument") && !is_among(each->string, of_any))
            TRY(find_named(json_get(command, "fields"), each->string, "field", &field, error));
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
    source->next = source->line = 0;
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
