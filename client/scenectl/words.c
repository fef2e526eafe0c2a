// Turns the FIELD=VALUE words of a command line into the fields of a request.
#include "client/scenectl/tool.h"

#include <ctype.h>
#include <unistr.h>

bool number_from_text(const char *text, size_t size, double *number) {
    const char *digits = text + (*text == '-' || *text == '+');
    if (size == 0 || strspn(text, "0123456789+-.eE") < size ||
        (digits[0] == '0' && isdigit((unsigned char)digits[1])))
        return false;
    char *end;
    *number = strtod(text, &end);
    return end == text + size;
}

static cJSON *make_number(double number, const char *text, size_t size) {
    cJSON *made = must(cJSON_CreateNumber(number));
    return must(json_keep_digits(made, text, size) ? made : NULL);
}

/// Splits at commas. Gives NULL if the items should be numbers and one is not.
static cJSON *read_list(const char *text, bool of_numbers) {
    cJSON *list = must(cJSON_CreateArray());
    for (bool has_more = *text; has_more;) {
        text += strspn(text, " ");
        size_t size = strcspn(text, ",");
        double number = 0;
        if (of_numbers && !number_from_text(text, size, &number)) {
            cJSON_Delete(list);
            return NULL;
        }
        char *item = must(strndup(text, size));
        cJSON_AddItemToArray(list, of_numbers ? make_number(number, text, size)
                                              : must(cJSON_CreateString(item)));
        free(item);
        has_more = text[size] == ',';
        text += size + 1;
    }
    return list;
}

static bool is_keyword(const char *text) {
    return strcmp(text, "true") == 0 || strcmp(text, "false") == 0 || strcmp(text, "null") == 0;
}

/// `type` is as `help` words it, or "" if it is not known.
static scened_status read_value(const char *text, const char *type, cJSON **value,
                                scened_error *error) {
    double number;
    if (strcmp(type, "a string") == 0 || strcmp(type, "a base64 string") == 0) {
        if (text[0] != '"' || json_parse_value(text, value, NULL) != SCENED_OK)
            *value = must(cJSON_CreateString(text));
    } else if (strcmp(type, "a list of strings") == 0 && text[0] != '[') {
        *value = read_list(text, false);
    } else if (text[0] == '[' || text[0] == '{' || text[0] == '"' || is_keyword(text)) {
        return json_parse_value(text, value, error);
    } else if (strncmp(type, "a list", strlen("a list")) == 0) {
        if (!(*value = read_list(text, true)))
            *value = read_list(text, false);
    } else if (number_from_text(text, strlen(text), &number)) {
        *value = make_number(number, text, strlen(text));
    } else if (!strchr(text, ',') || !(*value = read_list(text, true))) {
        *value = must(cJSON_CreateString(text));
    }
    return SCENED_OK;
}

static const char *type_of(const cJSON *fields, const char *key) {
    const cJSON *field;
    cJSON_ArrayForEach (field, fields)
        if (strcmp(text_at(field, "name"), key) == 0)
            return text_at(field, "type");
    return "";
}

/// Dots in `path`, which it cuts up, lead into objects.
static scened_status set_field(cJSON *object, const cJSON *fields, char *path, const char *text,
                               scened_error *error) {
    const char *type = type_of(fields, path);
    for (int depth = 0; depth < JSON_MAX_VALUE_DEPTH; depth++) {
        const char *key = strsep(&path, ".");
        cJSON *member = cJSON_GetObjectItemCaseSensitive(object, key);
        if (!key[0])
            return FAIL(error, SCENED_INVALID_ARGUMENT, "a field's name is empty");
        if (member && !(path && cJSON_IsObject(member)))
            return FAIL(error, SCENED_INVALID_ARGUMENT, "\"%.64s\" already has a value", key);
        if (!path) {
            TRY(read_value(text, type, &member, error));
            request_set(object, key, member);
            return SCENED_OK;
        }
        object = member ? member : must(cJSON_AddObjectToObject(object, key));
    }
    return FAIL(error, SCENED_LIMIT, "it nests deeper than %d levels", JSON_MAX_VALUE_DEPTH);
}

/// The field that a word without a name stands for, as in `get /planet` and `help add`, or NULL.
static const char *subject_of(const cJSON *fields) {
    const cJSON *field = cJSON_GetArrayItem(fields, 0);
    const char *name = text_at(field, "name");
    bool is_subject = cJSON_IsTrue(json_get(field, "required")) || strcmp(name, "node") == 0 ||
                      strcmp(name, "command") == 0;
    return is_subject ? name : NULL;
}

static scened_status read_word(cJSON *request, const cJSON *fields, const char *word,
                               scened_error *error) {
    if (u8_check((const uint8_t *)word, strlen(word)))
        return FAIL(error, SCENED_PARSE_ERROR, "it is not UTF-8");
    const char *equals = word[0] == '/' || word[0] == '#' ? NULL : strchr(word, '=');
    const char *subject = subject_of(fields);
    if (!equals && (!subject || json_get(request, subject)))
        return FAIL(error, SCENED_INVALID_ARGUMENT, "write it as FIELD=VALUE");
    char *path = must(equals ? strndup(word, (size_t)(equals - word)) : strdup(subject));
    scened_status status = set_field(request, fields, path, equals ? equals + 1 : word, error);
    free(path);
    return status;
}

// ---- Words that reach inside a node's values ---------------------------------------------------

/// Adds an entry to the patch for a word such as `props.loot.gold=7`, which read_word() has read.
static void add_to_patch(cJSON *patch, const cJSON *request, const char *word) {
    cJSON *entry = must(cJSON_CreateObject());
    cJSON *keys = must(cJSON_AddArrayToObject(entry, "path"));
    char *path = must(strndup(word, strcspn(word, "=")));
    const cJSON *value = request;
    for (char *rest = path, *key; (key = strsep(&rest, "."));) {
        cJSON_AddItemToArray(keys, must(cJSON_CreateString(key)));
        value = json_get(value, key);
    }
    free(path);
    request_set(entry, "value", cJSON_Duplicate(value, true));
    cJSON_AddItemToArray(patch, entry);
}

/// `set` replaces a prop or a behavior's parameters whole, so a word that leads into one of those
/// must go in its patch, where it leaves the rest alone.
static bool needs_patch(const cJSON *fields, const char *word) {
    bool is_deep = strncmp(word, "props.", strlen("props.")) == 0 ||
                   strncmp(word, "behaviors.", strlen("behaviors.")) == 0;
    const char *key = is_deep ? strchr(word, '.') + 1 : "";
    return key[strcspn(key, ".=")] == '.' && strchr(key, '=') && *type_of(fields, "patch");
}

/// `all` takes every word as a plain field, which finds two words for one value.
static scened_status read_any_word(cJSON *request, cJSON *all, const cJSON *fields,
                                   const char *word, scened_error *error) {
    TRY(read_word(all, fields, word, error));
    if (!needs_patch(fields, word))
        return read_word(request, fields, word, error);
    if (!json_get(all, "patch"))
        must(cJSON_AddArrayToObject(all, "patch"));
    cJSON *patch = cJSON_GetObjectItemCaseSensitive(request, "patch");
    add_to_patch(patch ? patch : must(cJSON_AddArrayToObject(request, "patch")), all, word);
    return SCENED_OK;
}

outcome words_read(tool *self, char *const *words) {
    if (!*words)
        return DONE;
    cJSON *help = request_for("help");
    request_set(help, "command", cJSON_CreateString(text_at(self->request, "cmd")));
    outcome result = tool_call(self, help);
    cJSON_Delete(help);
    PROCEED(result);

    const cJSON *command = cJSON_GetArrayItem(json_get(self->reply, "commands"), 0);
    scened_error error;
    cJSON *all = must(cJSON_Duplicate(self->request, true));
    for (const cJSON *fields = json_get(command, "fields"); *words && result == DONE; words++)
        if (read_any_word(self->request, all, fields, *words, &error) != SCENED_OK)
            result = complain(MISUSED, "%.100s: %s", *words, error.message);
    cJSON_Delete(all);
    return result;
}
