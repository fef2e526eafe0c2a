// The types of the protocol's JSON values, as data.
//
// A type is declared once, and gives the check of what arrives, the words of a refusal, and the
// JSON Schema from which the manual and the TypeScript client are generated. Types are constants.
// Outside a function, the macros here make one in place:
//
//     OR_NULL(LIST_OF(&type_text))
#ifndef PROTOCOL_VALUE_TYPE_H
#define PROTOCOL_VALUE_TYPE_H

#include "protocol/json_read.h"
#include "protocol/support/buffer.h"

typedef enum value_kind {
    KIND_ANY,
    KIND_BOOL,
    KIND_TRUE,
    KIND_FALSE,
    KIND_NUMBER,
    KIND_WHOLE, ///< From `least` to `most`.
    KIND_TEXT,
    KIND_CHOICE, ///< One of the strings in `choices`, or without those a member's name in `item`.
    KIND_LIST,   ///< From `least` to `most` of `item`.
    KIND_MAP,    ///< An object with any keys, whose values are of `item`.
    KIND_OBJECT, ///< One with the keys of `members`, and if `item` is set, any others of that type.
    KIND_EITHER, ///< `item` or `other`.
    KIND_NULLABLE, ///< `item` or null.
} value_kind;

typedef struct value_type value_type;

/// A key of an object. One with a type but no name stands for all the members of that type.
typedef struct type_member {
    const char *name;
    const value_type *type;
    const char *summary; ///< Whole sentences, or NULL.
    bool is_required;
    size_t row;               ///< Counted from 1, for one that `member_at` has made.
    const value_type *origin; ///< From type_members(): the innermost named type that it came with.
} type_member;

struct value_type {
    value_kind kind;
    const char *name;    ///< In the schema and in TypeScript. Without one, it is written out.
    const char *summary; ///< For one that has a name, or NULL.
    const char *words;   ///< What messages call it, or NULL for the usual words for its kind.
    double least, most;  ///< A `most` of 0 is no limit.
    const value_type *item, *other;
    const char *const *choices; ///< Ends with NULL.
    const type_member *members; ///< Ends with {0}.
    /// In place of `members`, for an object whose keys are the rows of some table. It gives false
    /// past the last row, and no name for a row that is no member.
    bool (*member_at)(size_t row, type_member *made);
    size_t (*row_named)(const char *name); ///< With that. It is past the last if there is none.
    /// A looser type for the check and its words, where the reader has better words for the rest.
    const value_type *checked_as;
};

// clang-format off
#define TYPE(...) (&(const value_type){__VA_ARGS__})
#define OR_NULL(type) TYPE(KIND_NULLABLE, .item = (type))
#define LIST_OF(type) TYPE(KIND_LIST, .item = (type))
#define MAP_OF(type) TYPE(KIND_MAP, .item = (type))
#define CHOICES(...) .kind = KIND_CHOICE, .choices = (const char *const[]){__VA_ARGS__, NULL}
#define ONE_OF(...) TYPE(CHOICES(__VA_ARGS__))
#define MEMBERS(...) .kind = KIND_OBJECT, .members = (const type_member[]){__VA_ARGS__, {0}}
#define OBJECT(...) TYPE(MEMBERS(__VA_ARGS__))

// The members of an object: one that is always there, one that may not be, and those of another.
#define HAS(key, of, text) {.name = (key), .type = (of), .summary = (text), .is_required = true}
#define MAY_HAVE(key, of, text) {.name = (key), .type = (of), .summary = (text)}
#define ALL_OF(of) {.type = (of)}
// clang-format on

extern const value_type type_any, type_bool, type_number, type_count, type_text, type_texts;
extern const value_type type_list, type_object; ///< Whatever they hold.
extern const value_type type_base64;
extern const value_type type_node_id, type_node_ids;
extern const value_type type_node; ///< An id or a path.
extern const value_type type_client, type_clients;
extern const value_type type_layer;
extern const value_type type_vector; ///< Two or three numbers.
extern const value_type type_vec3, type_quat, type_box, type_matrix;
extern const value_type type_scale, type_axis;
extern const value_type type_behaviors;       ///< Parameters by name.
extern const value_type type_behavior_errors; ///< What has gone wrong, by name.

/// Whether a value is of a type. Of an object, it checks only that it is one, and of a list of
/// objects that it is a list: whoever reads an object checks its members, and can say where it is.
bool type_fits(const value_type *type, const cJSON *value);

/// Fails with SCENED_INVALID_ARGUMENT, and says what the field `name` must be and what it is.
/// `value` is NULL for a field that is missing.
scened_status type_refuse(const value_type *type, const char *name, const cJSON *value,
                          scened_error *error);

static inline scened_status type_check(const value_type *type, const char *name, const cJSON *value,
                                       scened_error *error) {
    return type_fits(type, value) ? SCENED_OK : type_refuse(type, name, value, error);
}

/// Appends what type_fits() accepts, in words.
void type_describe(buffer *out, const value_type *type);

enum {
    MAX_MEMBERS = 64,
};

typedef struct member_list {
    type_member items[MAX_MEMBERS + 1]; ///< Ends with {0}.
    size_t count;
} member_list;

/// The members of an object's type in order, those that it includes too. NULL has none.
member_list type_members(const value_type *type);

/// False if an object of this type has no such key.
bool type_find_member(const value_type *type, const char *name, type_member *found);

/// The index of `text` among `choices`, which end with NULL, or -1.
int choice_index(const char *const *choices, const char *text);

#endif
