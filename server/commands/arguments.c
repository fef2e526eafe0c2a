#include "server/commands/arguments.h"

#include "protocol/suggest.h"
#include "protocol/support/error.h"

#include <assert.h>
#include <stdlib.h>

#define KEY_NAME(constant, name) [constant] = name,

const char key_names[KEY_COUNT][24] = {EACH_KEY(KEY_NAME)};

// ---- Checking ----------------------------------------------------------------------------------

typedef struct key_advice {
    suggestion guess;
    buffer known;
} key_advice;

static void consider_key(void *own, const type_member *member, const value_type *origin) {
    (void)origin;
    key_advice *advice = own;
    suggestion_consider(&advice->guess, member->name);
    buffer_append_text(&advice->known, advice->known.size ? ", " : "the fields here are ");
    buffer_append_text(&advice->known, member->name);
}

static scened_status refuse_key(const value_type *accepted, const char *name, scened_error *error) {
    key_advice advice = {.guess.typed = name};
    type_visit_members(accepted, consider_key, &advice);
    scened_status status = buffer_text(&advice.known)
                               ? suggestion_fail(&advice.guess, error, SCENED_INVALID_ARGUMENT,
                                                 "field", advice.known.data)
                               : FAIL_MEMORY(error);
    buffer_free(&advice.known);
    return status;
}

static const type_member *find_missing(const arguments *args, const value_type *accepted) {
    const type_member *missing = NULL;
    for (const type_member *each = accepted->members; each && each->type && !missing; each++) {
        if (!each->name)
            missing = find_missing(args, each->type);
        else if (each->is_required && !args->at[each->place])
            missing = each;
    }
    return missing;
}

scened_status arguments_read(arguments *args, const cJSON *object, const value_type *accepted,
                             scened_error *error) {
    *args = (arguments){0};
    for (const cJSON *value = object->child; value; value = value->next) {
        type_member expected;
        if (!type_find_member(accepted, value->string, &expected))
            return refuse_key(accepted, value->string, error);
        assert(expected.place != KEY_NONE && "declare it with OPTIONAL() or REQUIRED()");
        if (args->at[expected.place])
            return FAIL(error, SCENED_INVALID_ARGUMENT, "field \"%s\" is repeated", value->string);
        TRY(type_check(expected.type, expected.name, value, error));
        args->at[expected.place] = value;
        if (expected.place >= KEY_COUNT)
            args->fields |= FIELD_BIT(expected.place - KEY_COUNT);
    }
    const type_member *missing = find_missing(args, accepted);
    return missing ? type_refuse(missing->type, missing->name, NULL, error) : SCENED_OK;
}

// ---- Reading -----------------------------------------------------------------------------------

scened_vec3 argument_vec3(const arguments *args, request_key key, double z) {
    const cJSON *value = args->at[key];
    if (value->type == cJSON_Number)
        return (scened_vec3){value->valuedouble, value->valuedouble, value->valuedouble};
    if (value->type == cJSON_String) {
        int axis = value->valuestring[0] - 'x';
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
