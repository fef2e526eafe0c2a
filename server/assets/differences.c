// Values are compared exactly: loading equal numbers gives equal bits, and storage keeps them.
#include "server/assets/differences.h"

#include "server/assets/props.h"

// ---- Fields ------------------------------------------------------------------------------------

static bool has_same_text(const image_node *a, const image_node *b, part_kind kind) {
    const part *first = a->parts[kind], *second = b->parts[kind];
    return is_same_text(first ? part_text(first, 0) : NULL, second ? part_text(second, 0) : NULL);
}

/// For a part that begins with `count` doubles.
static bool has_same_numbers(const image_node *a, const image_node *b, part_kind kind,
                             size_t count) {
    const double *first = part_data(a->parts[kind]), *second = part_data(b->parts[kind]);
    for (size_t i = 0; first && second && i < count; i++)
        if (first[i] != second[i])
            return false;
    return !first == !second;
}

static bool is_same_rotation(const float a[4], const float b[4]) {
    scened_quat first = {a[0], a[1], a[2], a[3]}, second = {b[0], b[1], b[2], b[3]};
    return quat_equal(first, second) || quat_equal(first, quat_scale(second, -1));
}

field_set differing_fields(const image_node *a, const image_node *b) {
    const local_transform *first = &a->local, *second = &b->local;
    const bool is_same[FIELD_COUNT] = {
        [FIELD_NAME] = has_same_text(a, b, PART_NAME),
        [FIELD_TYPE] = has_same_text(a, b, PART_TYPE),
        [FIELD_VISIBLE] = !((first->flags ^ second->flags) & field_table[FIELD_VISIBLE].flags),
        [FIELD_BOUNDS] = has_same_numbers(a, b, PART_BOUNDS, sizeof(scened_box) / sizeof(double)),
        [FIELD_POSITION] =
            vec3_equal(vec3_from_doubles(first->position), vec3_from_doubles(second->position)),
        [FIELD_ROTATION] = is_same_rotation(first->rotation, second->rotation),
        [FIELD_SCALE] = vec3_equal(vec3_from_floats(first->scale), vec3_from_floats(second->scale)),
    };
    field_set differing =
        has_same_numbers(a, b, PART_MATRIX, sizeof(basis) / sizeof(double)) ? 0 : AXES_FIELDS;
    FIELDS_EACH (field, FILE_FIELDS)
        differing |= is_same[field] ? 0 : FIELD_BIT(field);
    return differing;
}

// ---- Props -------------------------------------------------------------------------------------

const char *const mesh_props[] = {"asset", "gltfNode", GLTF_ALIASES, "mesh", "skin", NULL};

bool is_origin_prop(const part *props, const char *key) {
    static const char *const of_any[] = {"asset", "gltfNode", "gltfScene", GLTF_ALIASES, NULL};
    static const char *const of_mesh[] = {"mesh", "skin", NULL};
    return gltf_is_listed(of_any, key) ||
           (gltf_is_listed(of_mesh, key) && props_find(props, "asset") &&
            props_find(props, "gltfNode"));
}

bool next_difference(prop_difference *self) {
    while (self->from_index < prop_count(self->from) || self->to_index < prop_count(self->to)) {
        const char *from = self->from_index < prop_count(self->from)
                               ? prop_key(self->from, self->from_index)
                               : NULL;
        const char *to =
            self->to_index < prop_count(self->to) ? prop_key(self->to, self->to_index) : NULL;
        int order = from && to ? strcmp(from, to) : from ? -1 : 1;
        self->key = order <= 0 ? from : to;
        self->old_value = order <= 0 ? prop_value(self->from, self->from_index++) : NULL;
        self->new_value = order >= 0 ? prop_value(self->to, self->to_index++) : NULL;
        if (!is_same_text(self->old_value, self->new_value))
            return true;
    }
    return false;
}

bool is_about_origin(const prop_difference *self) {
    return (!self->old_value || is_origin_prop(self->from, self->key)) &&
           (!self->new_value || is_origin_prop(self->to, self->key));
}

bool has_other_props(const image_node *a, const image_node *b) {
    for (prop_difference each = {.from = a->parts[PART_PROPS], .to = b->parts[PART_PROPS]};
         next_difference(&each);)
        if (!is_about_origin(&each))
            return true;
    return false;
}
