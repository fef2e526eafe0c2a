#include "protocol/value_type.h"

#include "protocol/support/error.h"

#include <assert.h>
#include <math.h>

// ---- The common types --------------------------------------------------------------------------

// clang-format off
#define NUMBERS(fewest, count) .kind = KIND_LIST, .item = &type_number, .least = (fewest), .most = (count)

const value_type type_any = {.kind = KIND_ANY};
const value_type type_bool = {.kind = KIND_BOOL};
const value_type type_number = {.kind = KIND_NUMBER};
const value_type type_count = {KIND_WHOLE, .words = "a whole number from 0"};
const value_type type_text = {.kind = KIND_TEXT};
const value_type type_texts = {KIND_LIST, .item = &type_text, .words = "a list of strings"};
const value_type type_list = {KIND_LIST, .item = &type_any};
const value_type type_object = {KIND_MAP, .item = &type_any};
const value_type type_base64 = {KIND_TEXT, "Base64", "Bytes, as standard base64 with padding.", .words = "a base64 string"};

const value_type type_node_id = {KIND_WHOLE, "NodeId", "A whole number below 10^15. The root is 1.",
                                 .words = "a node id", .least = 1, .most = JSON_ID_LIMIT - 1};
const value_type type_node_ids = {KIND_LIST, .item = &type_node_id, .words = "a list of node ids"};
const value_type type_node = {KIND_EITHER, "NodeRef", "An id, or a path such as `\"/tank/turret\"`. A path may start from an id, as in `\"#42/turret\"`, or in a batch from `$` and a name.",
                              .words = "a node id or a path", .item = &type_count, .other = &type_text};
const value_type type_client = {KIND_WHOLE, "ClientId", "What `hello` calls a client. It lasts as long as its token, or else its connection.",
                                .words = "a client id", .least = 1, .most = JSON_ID_LIMIT - 1};
const value_type type_clients = {KIND_LIST, .item = &type_client, .words = "a list of client ids"};
const value_type type_layer = {KIND_WHOLE, .words = "a whole number from 0 to 255", .most = UINT8_MAX};

const value_type type_vector = {NUMBERS(2, 3), .name = "Vector", .summary = "`[x,y,z]`, or `[x,y]` with z at 0.", .words = "[x,y,z] or [x,y]"};
const value_type type_vec3 = {NUMBERS(3, 3), .name = "Vec3", .summary = "`[x,y,z]`.", .words = "[x,y,z]"};
const value_type type_quat = {NUMBERS(4, 4), .name = "Quat", .summary = "A quaternion, `[x,y,z,w]`.", .words = "[x,y,z,w]"};
const value_type type_box = {NUMBERS(6, 6), .name = "Box", .summary = "`[minX,minY,minZ,maxX,maxY,maxZ]`.", .words = "[minX,minY,minZ,maxX,maxY,maxZ]"};
const value_type type_matrix = {NUMBERS(16, 16), .words = "a list of 16 numbers"};
const value_type type_scale = {KIND_EITHER, .item = TYPE(NUMBERS(2, 3)), .other = &type_number, .words = "[x,y,z], [x,y] or a number"};
const value_type type_axis = {KIND_EITHER, "Axis", .item = ONE_OF("x", "y", "z"), .other = &type_vector, .words = "\"x\", \"y\", \"z\" or a vector"};

const value_type type_behaviors = {KIND_MAP, .item = OR_NULL(&type_object)};
const value_type type_behavior_errors = {KIND_MAP, .item = TYPE(
    .name = "BehaviorError", .summary = "The last three are there for a script.",
    MEMBERS(HAS("message", &type_text, NULL),
            MAY_HAVE("file", &type_text, NULL),
            MAY_HAVE("line", &type_count, NULL),
            MAY_HAVE("traceback", &type_text, NULL)))};
// clang-format on

// ---- Members -----------------------------------------------------------------------------------

static void add_member(member_list *list, type_member member, const value_type *origin) {
    assert(list->count < MAX_MEMBERS);
    member.origin = origin;
    list->items[list->count++] = member;
}

static void add_members(member_list *list, const value_type *type, const value_type *origin) {
    assert(type->kind == KIND_OBJECT);
    type_member made;
    for (size_t row = 0; type->member_at && type->member_at(row, &made); row++)
        if (made.name)
            add_member(list, made, origin);
    for (const type_member *each = type->members; each && each->type; each++) {
        if (each->name)
            add_member(list, *each, origin);
        else
            add_members(list, each->type, each->type->name ? each->type : origin);
    }
}

member_list type_members(const value_type *type) {
    member_list list = {0};
    if (type)
        add_members(&list, type, NULL);
    return list;
}

bool type_find_member(const value_type *type, const char *name, type_member *found) {
    if (type->member_at)
        return type->member_at(type->row_named(name), found) && found->name;
    for (const type_member *each = type->members; each && each->type; each++) {
        if (each->name && is_same_name(each->name, name)) {
            *found = *each;
            return true;
        }
        if (!each->name && type_find_member(each->type, name, found))
            return true;
    }
    return false;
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

static bool is_in_range(const value_type *type, double number) {
    return number >= type->least && (type->most == 0 || number <= type->most);
}

static bool items_fit(const value_type *type, const cJSON *list) {
    size_t count = 0;
    if (type->item->kind == KIND_OBJECT)
        return true;
    for (const cJSON *item = list->child; item; item = item->next, count++)
        if (type->item == &type_number ? !is_number(item) : !type_fits(type->item, item))
            return false;
    return is_in_range(type, (double)count);
}

bool type_fits(const value_type *type, const cJSON *value) {
    type = type->checked_as ? type->checked_as : type;
    switch (type->kind) {
    case KIND_ANY:
        return true;
    case KIND_BOOL:
        return value->type == cJSON_True || value->type == cJSON_False;
    case KIND_TRUE:
    case KIND_FALSE:
        return value->type == (type->kind == KIND_TRUE ? cJSON_True : cJSON_False);
    case KIND_NUMBER:
        return is_number(value);
    case KIND_WHOLE:
        return is_number(value) && is_in_range(type, value->valuedouble) &&
               value->valuedouble == floor(value->valuedouble);
    case KIND_TEXT:
        return value->type == cJSON_String;
    case KIND_CHOICE:
        return value->type == cJSON_String &&
               (type->choices
                    ? choice_index(type->choices, value->valuestring) >= 0
                    : type_find_member(type->item, value->valuestring, &(type_member){0}));
    case KIND_LIST:
        return value->type == cJSON_Array && items_fit(type, value);
    case KIND_MAP:
    case KIND_OBJECT:
        return value->type == cJSON_Object;
    case KIND_EITHER:
        return type_fits(type->item, value) || type_fits(type->other, value);
    case KIND_NULLABLE:
        return value->type == cJSON_NULL || type_fits(type->item, value);
    }
    return false;
}

// ---- Words -------------------------------------------------------------------------------------

void type_describe(buffer *out, const value_type *type) {
    static const char *const usual_words[KIND_NULLABLE + 1] = {
        [KIND_ANY] = "any JSON value",   [KIND_BOOL] = "true or false", [KIND_NUMBER] = "a number",
        [KIND_WHOLE] = "a whole number", [KIND_TEXT] = "a string",      [KIND_LIST] = "a list",
        [KIND_MAP] = "an object",        [KIND_OBJECT] = "an object",   [KIND_TRUE] = "true",
        [KIND_FALSE] = "false",
    };
    type = type->checked_as ? type->checked_as : type;
    if (type->words || usual_words[type->kind]) {
        buffer_append_text(out, type->words ? type->words : usual_words[type->kind]);
    } else if (type->kind == KIND_CHOICE) {
        for (const char *const *choice = type->choices; *choice; choice++) {
            buffer_append_text(out, choice == type->choices ? "\"" : choice[1] ? ", \"" : " or \"");
            buffer_append_text(out, *choice);
            buffer_append_char(out, '"');
        }
    } else {
        type_describe(out, type->item);
        buffer_append_text(out, type->other ? " or " : ", or null");
        if (type->other)
            type_describe(out, type->other);
    }
}

/// Puts what a refused value is into the message, as exactly as is useful.
static void describe_value(const cJSON *value, int item_type, scened_error *error) {
    const scened_status code = SCENED_INVALID_ARGUMENT;
    const cJSON *odd = value->child;
    while (odd && odd->type == item_type && isfinite(odd->valuedouble))
        odd = odd->next;
    if (cJSON_IsString(value))
        scened_fail(error, code, "the string \"%.64s\"", value->valuestring);
    else if (is_number(value))
        scened_fail(error, code, "%.15g", value->valuedouble);
    else if (cJSON_IsNumber(value))
        scened_fail(error, code, "a number that is not finite");
    else if (!cJSON_IsArray(value))
        scened_fail(error, code, "%s", json_kind(value));
    else if (!odd)
        scened_fail(error, code, "a list of %d", cJSON_GetArraySize(value));
    else
        scened_fail(error, code, "a list that holds %s%s", json_kind(odd),
                    isfinite(odd->valuedouble) ? "" : " that is not finite");
}

scened_status type_refuse(const value_type *type, const char *name, const cJSON *value,
                          scened_error *error) {
    buffer description = {0};
    type_describe(&description, type);
    const char *wanted = buffer_text(&description);
    if (!wanted) {
        (void)FAIL_MEMORY(error);
    } else if (!value) {
        scened_fail(error, SCENED_INVALID_ARGUMENT, "missing field \"%s\": give %s", name, wanted);
    } else {
        bool wants_texts = type == &type_texts || type->checked_as == &type_texts;
        describe_value(value, wants_texts ? cJSON_String : cJSON_Number, error);
        scened_fail(error, SCENED_INVALID_ARGUMENT, "\"%s\" must be %s, not %s", name, wanted,
                    error->message);
    }
    buffer_free(&description);
    return error->code;
}
