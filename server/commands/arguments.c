#include "server/commands/arguments.h"

#include "protocol/suggest.h"
#include "protocol/support/error.h"

#include <math.h>
#include <stdlib.h>

#define KEY_NAME(constant, name) [constant] = (name),

const char *const key_names[KEY_COUNT] = {EACH_KEY(KEY_NAME)};

static const char *const axis_names[] = {"x", "y", "z", NULL};

static const char *const kind_descriptions[] = {
    [KIND_REQUEST_ID] = "a number or a string",
    [KIND_NODE] = "a node id or a path",
    [KIND_BOOL] = "true or false",
    [KIND_TEXT] = "a string",
    [KIND_CHOICE] = "",
    [KIND_NUMBER] = "a number",
    [KIND_COUNT] = "a whole number from 0",
    [KIND_CLIENT] = "a client id",
    [KIND_CLIENTS] = "a list of client ids",
    [KIND_LAYER] = "a whole number from 0 to 255",
    [KIND_VECTOR] = "[x,y,z] or [x,y]",
    [KIND_ANGLES] = "[x,y,z]",
    [KIND_QUATERNION] = "[x,y,z,w]",
    [KIND_SCALE] = "[x,y,z], [x,y] or a number",
    [KIND_AXIS] = "\"x\", \"y\", \"z\" or a vector",
    [KIND_BOX] = "[minX,minY,minZ,maxX,maxY,maxZ]",
    [KIND_MATRIX] = "a list of 16 numbers",
    [KIND_TEXTS] = "a list of strings",
    [KIND_OBJECT] = "an object",
    [KIND_ANY] = "any JSON value",
    [KIND_LIST] = "a list",
    [KIND_PACKED] = "a base64 string",
    [KIND_PACKED_IDS] = "a base64 string or a list of ids",
};

void parameter_describe(buffer *out, const parameter *described) {
    buffer_append_text(out, kind_descriptions[described->kind]);
    for (const char *const *choice = described->choices; choice && *choice; choice++) {
        if (choice != described->choices)
            buffer_append_text(out, choice[1] ? ", " : " or ");
        buffer_append_char(out, '"');
        buffer_append_text(out, *choice);
        buffer_append_char(out, '"');
    }
    if (described->is_nullable)
        buffer_append_text(out, ", or null");
}

int choice_index(const char *const *choices, const char *text) {
    for (int i = 0; choices[i]; i++)
        if (strcmp(choices[i], text) == 0)
            return i;
    return -1;
}

// ---- Checking ----------------------------------------------------------------------------------

static bool is_number(const cJSON *value) {
    return value->type == cJSON_Number && isfinite(value->valuedouble);
}

static bool is_whole(const cJSON *value, double max) {
    return is_number(value) && value->valuedouble >= 0 && value->valuedouble <= max &&
           value->valuedouble == floor(value->valuedouble);
}

static bool is_numbers(const cJSON *value, int fewest, int most) {
    double numbers[16];
    return json_to_numbers(value, numbers, most) >= fewest;
}

static bool is_client(const cJSON *value) {
    return is_whole(value, JSON_ID_LIMIT - 1) && value->valuedouble > 0;
}

static bool is_clients(const cJSON *value) {
    for (const cJSON *item = value->child; item; item = item->next)
        if (!is_client(item))
            return false;
    return value->type == cJSON_Array;
}

static bool is_texts(const cJSON *value) {
    for (const cJSON *item = value->child; item; item = item->next)
        if (item->type != cJSON_String)
            return false;
    return value->type == cJSON_Array;
}

static bool fits(const parameter *expected, const cJSON *value) {
    if (value->type == cJSON_NULL)
        return expected->is_nullable || expected->kind == KIND_ANY;
    bool is_text = value->type == cJSON_String;
    switch (expected->kind) {
    case KIND_REQUEST_ID:
        return is_text || is_number(value);
    case KIND_NODE:
        return is_text || is_whole(value, INFINITY);
    case KIND_BOOL:
        return cJSON_IsBool(value);
    case KIND_TEXT:
    case KIND_PACKED:
        return is_text;
    case KIND_CHOICE:
        return is_text && choice_index(expected->choices, value->valuestring) >= 0;
    case KIND_NUMBER:
        return is_number(value);
    case KIND_COUNT:
        return is_whole(value, INFINITY);
    case KIND_CLIENT:
        return is_client(value);
    case KIND_CLIENTS:
        return is_clients(value);
    case KIND_LAYER:
        return is_whole(value, UINT8_MAX);
    case KIND_VECTOR:
        return is_numbers(value, 2, 3);
    case KIND_ANGLES:
        return is_numbers(value, 3, 3);
    case KIND_QUATERNION:
        return is_numbers(value, 4, 4);
    case KIND_SCALE:
        return is_number(value) || is_numbers(value, 2, 3);
    case KIND_AXIS:
        return is_text ? choice_index(axis_names, value->valuestring) >= 0
                       : is_numbers(value, 2, 3);
    case KIND_BOX:
        return is_numbers(value, 6, 6);
    case KIND_MATRIX:
        return is_numbers(value, 16, 16);
    case KIND_TEXTS:
        return is_texts(value);
    case KIND_ANY:
        return true;
    case KIND_OBJECT:
        return value->type == cJSON_Object;
    case KIND_LIST:
        return value->type == cJSON_Array;
    case KIND_PACKED_IDS:
        return is_text || value->type == cJSON_Array;
    }
    return false;
}

/// Puts what a refused value is into `message`, as exactly as is useful.
static void describe_value(const cJSON *value, int item_type, scened_error *error) {
    const scened_status code = SCENED_INVALID_ARGUMENT;
    if (cJSON_IsString(value)) {
        scened_fail(error, code, "the string \"%.64s\"", value->valuestring);
    } else if (cJSON_IsNumber(value)) {
        if (is_number(value))
            scened_fail(error, code, "%.15g", value->valuedouble);
        else
            scened_fail(error, code, "a number that is not finite");
    } else if (cJSON_IsArray(value)) {
        const cJSON *odd = value->child;
        while (odd && odd->type == item_type && isfinite(odd->valuedouble))
            odd = odd->next;
        if (!odd)
            scened_fail(error, code, "a list of %d", cJSON_GetArraySize(value));
        else
            scened_fail(error, code, "a list that holds %s%s", json_kind(odd),
                        isfinite(odd->valuedouble) ? "" : " that is not finite");
    } else {
        scened_fail(error, code, "%s", json_kind(value));
    }
}

/// `value` is NULL if the field is missing.
static scened_status refuse_value(const parameter *expected, const cJSON *value,
                                  scened_error *error) {
    buffer description = {0};
    parameter_describe(&description, expected);
    const char *wanted = buffer_text(&description), *name = key_names[expected->key];
    if (!wanted) {
        (void)FAIL_MEMORY(error);
    } else if (!value) {
        scened_fail(error, SCENED_INVALID_ARGUMENT, "missing field \"%s\": give %s", name, wanted);
    } else {
        describe_value(value, expected->kind == KIND_TEXTS ? cJSON_String : cJSON_Number, error);
        scened_fail(error, SCENED_INVALID_ARGUMENT, "\"%s\" must be %s, not %s", name, wanted,
                    error->message);
    }
    buffer_free(&description);
    return error->code;
}

static scened_status refuse_key(const signature *accepted, const char *name, scened_error *error) {
    suggestion guess = {.typed = name};
    buffer advice = {0};
    PARAMETERS_EACH (each, accepted) {
        suggestion_consider(&guess, key_names[each->key]);
        buffer_append_text(&advice, advice.size ? ", " : "the fields here are ");
        buffer_append_text(&advice, key_names[each->key]);
    }
    scened_status status =
        buffer_text(&advice)
            ? suggestion_fail(&guess, error, SCENED_INVALID_ARGUMENT, "field", advice.data)
            : FAIL_MEMORY(error);
    buffer_free(&advice);
    return status;
}

static const parameter *find_parameter(const signature *accepted, const char *name) {
    PARAMETERS_EACH (each, accepted) {
        const char *known = key_names[each->key];
        if (known[0] == name[0] && strcmp(known, name) == 0)
            return each;
    }
    return NULL;
}

scened_status arguments_read(arguments *args, const cJSON *object, const signature *accepted,
                             scened_error *error) {
    *args = (arguments){0};
    for (const cJSON *value = object->child; value; value = value->next) {
        const parameter *expected = find_parameter(accepted, value->string);
        if (!expected)
            return refuse_key(accepted, value->string, error);
        if (args->at[expected->key])
            return FAIL(error, SCENED_INVALID_ARGUMENT, "field \"%s\" is repeated", value->string);
        if (!fits(expected, value))
            return refuse_value(expected, value, error);
        args->at[expected->key] = value;
    }
    PARAMETERS_EACH (each, accepted)
        if (each->is_required && !args->at[each->key])
            return refuse_value(each, NULL, error);
    return SCENED_OK;
}

// ---- Reading -----------------------------------------------------------------------------------

scened_vec3 argument_vec3(const arguments *args, request_key key, double z) {
    const cJSON *value = args->at[key];
    if (value->type == cJSON_Number)
        return (scened_vec3){value->valuedouble, value->valuedouble, value->valuedouble};
    if (value->type == cJSON_String) {
        int axis = choice_index(axis_names, value->valuestring);
        return (scened_vec3){axis == 0, axis == 1, axis == 2};
    }
    double parts[3] = {0, 0, z};
    json_to_numbers(value, parts, 3);
    return (scened_vec3){parts[0], parts[1], parts[2]};
}

scened_quat argument_quat(const arguments *args, request_key key) {
    double parts[4] = {0};
    json_to_numbers(args->at[key], parts, 4);
    return (scened_quat){parts[0], parts[1], parts[2], parts[3]};
}

const char **argument_texts(const arguments *args, request_key key, size_t *count) {
    const cJSON *list = args->at[key], *item;
    const char **texts = calloc((size_t)cJSON_GetArraySize(list) + 1, sizeof *texts);
    *count = 0;
    if (texts)
        cJSON_ArrayForEach (item, list)
            texts[(*count)++] = item->valuestring;
    return texts;
}
