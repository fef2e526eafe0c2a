#include "client/scenectl/script.h"

#include "client/scenectl/print.h"
#include "protocol/support/byte_order_mark.h"
#include "protocol/support/error.h"

#include <errno.h>
#include <stdio.h>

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

void script_step_free(script_step *step) {
    cJSON_Delete(step->request);
    cJSON_Delete(step->expect);
    cJSON_Delete(step->tolerance);
    *step = (script_step){0};
}

outcome script_next(script *source, script_step *step) {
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

outcome script_load(script *loaded, const char *path) {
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
                                 strcmp(command, "history") == 0;
    } while (step.request);
    script_rewind(loaded);
    return count ? DONE : complain(MISUSED, "%s: it has no command", loaded->name);
}

void script_rewind(script *source) {
    source->next = source->line = 0;
}
