// The parameters of the behaviors that physics has. A table of rules gives each one's name, its
// reader and its range, so that nothing out of range reaches the engine.
//
// None of this needs the engine, so a build without physics has it too.
#include "protocol/suggest.h"
#include "server/physics/world.h"

static const char *const kind_names[] = {"static",    "kinematic", "dynamic",
                                         "character", "area",      NULL};

const char *scened_body_kind_name(scened_body_kind kind) {
    return (unsigned)kind <= SCENED_BODY_AREA ? kind_names[kind] : "unknown";
}

scened_ray scened_ray_between(scened_vec3 from, scened_vec3 to) {
    return (scened_ray){.from = from, .to = to, .mask = SCENED_ALL_LAYERS};
}

scened_status layers_read(const cJSON *list, uint32_t *bits, scened_error *error) {
    *bits = 0;
    const cJSON *item = cJSON_IsArray(list) ? list->child : list;
    for (uint64_t layer; cJSON_IsArray(list) && item && json_to_uint(item, 31, &layer);
         item = item->next)
        *bits |= 1U << layer;
    if (item)
        return FAIL(error, SCENED_INVALID_ARGUMENT,
                    "\"%s\" must be a list of layers, which are whole numbers from 0 to 31",
                    list->string);
    return SCENED_OK;
}

// ---- Rules --------------------------------------------------------------------------------------

typedef struct rule rule;

/// How one parameter is read.
struct rule {
    const char *name;
    scened_status (*read)(const rule *self, const cJSON *value, void *out, scened_error *error);
    size_t offset;
    double min, max;
};

static scened_status read_number(const rule *self, const cJSON *value, void *out,
                                 scened_error *error) {
    if (!cJSON_IsNumber(value) ||
        !(value->valuedouble >= self->min && value->valuedouble <= self->max))
        return REFUSE(error, "\"%s\" must be a number from %g to %g", self->name, self->min,
                      self->max);
    *(double *)out = value->valuedouble;
    return SCENED_OK;
}

static scened_status read_vector(const rule *self, const cJSON *value, void *out,
                                 scened_error *error) {
    double v[3] = {0};
    bool is_valid = json_to_numbers(value, v, 3) >= 2;
    for (size_t i = 0; i < 3; i++)
        is_valid &= v[i] >= self->min && v[i] <= self->max;
    if (!is_valid)
        return REFUSE(error, "\"%s\" must be [x,y,z], each from %g to %g", self->name, self->min,
                      self->max);
    *(scened_vec3 *)out = (scened_vec3){v[0], v[1], v[2]};
    return SCENED_OK;
}

static scened_status read_bool(const rule *self, const cJSON *value, void *out,
                               scened_error *error) {
    if (!cJSON_IsBool(value))
        return REFUSE(error, "\"%s\" must be true or false", self->name);
    *(bool *)out = cJSON_IsTrue(value);
    return SCENED_OK;
}

static scened_status read_layers(const rule *self, const cJSON *value, void *out,
                                 scened_error *error) {
    (void)self;
    return layers_read(value, out, error);
}

static scened_status read_locks(const rule *self, const cJSON *value, void *out,
                                scened_error *error) {
    const char *axes = cJSON_GetStringValue(value);
    if (!axes || axes[strspn(axes, "xyz")])
        return REFUSE(error, "\"%s\" must name axes in a string, such as \"xz\"", self->name);
    *(scened_vec3 *)out = (scened_vec3){!strchr(axes, 'x'), !strchr(axes, 'y'), !strchr(axes, 'z')};
    return SCENED_OK;
}

static scened_status read_kind(const rule *self, const cJSON *value, void *out,
                               scened_error *error) {
    (void)self;
    int kind = cJSON_IsString(value) ? choice_index(kind_names, value->valuestring) : -1;
    if (kind < 0)
        return REFUSE(error, "\"kind\" must be \"static\", \"kinematic\", \"dynamic\", "
                             "\"character\" or \"area\"");
    *(scened_body_kind *)out = (scened_body_kind)kind;
    return SCENED_OK;
}

/// `rules` ends with one that has no name.
static scened_status read_object(const cJSON *object, const rule *rules, void *out,
                                 const char *advice, scened_error *error) {
    const cJSON *item;
    cJSON_ArrayForEach (item, object) {
        suggestion guess = {.typed = item->string};
        const rule *match = rules;
        for (; match->name && strcmp(match->name, item->string) != 0; match++)
            suggestion_consider(&guess, match->name);
        if (!match->name)
            return suggestion_fail(&guess, error, SCENED_INVALID_ARGUMENT, "parameter", advice);
        TRY(match->read(match, item, (char *)out + match->offset, error));
    }
    return SCENED_OK;
}

// ---- Shapes ------------------------------------------------------------------------------------

static scened_status read_capsule(const cJSON *value, scened_vec3 *size, scened_error *error) {
    static const rule rules[] = {
        {"radius", read_number, offsetof(scened_vec3, x), MIN_BODY_SIZE / 2, MAX_BODY_SIZE / 2},
        {"height", read_number, offsetof(scened_vec3, y), MIN_BODY_SIZE, MAX_BODY_SIZE},
        {0},
    };
    if (!json_get(value, "radius") || !json_get(value, "height"))
        return REFUSE(error, "\"capsule\" must be an object with \"radius\" and \"height\"");
    TRY(read_object(value, rules, size, "a capsule takes \"radius\" and \"height\"", error));
    size->z = size->x *= 2;
    if (size->y < size->x)
        return REFUSE(error, "a capsule's \"height\" includes its round ends, so it must be at "
                             "least twice its \"radius\"");
    return SCENED_OK;
}

const char *outline_name(outline_kind kind) {
    static const char *const names[] = {
        [OUTLINE_BOX] = "box",   [OUTLINE_SPHERE] = "sphere", [OUTLINE_CAPSULE] = "capsule",
        [OUTLINE_HULL] = "hull", [OUTLINE_MESH] = "mesh",
    };
    return names[kind];
}

static scened_status read_shape(const rule *self, const cJSON *value, void *out,
                                scened_error *error) {
    (void)self;
    outline *form = out;
    for (outline_kind kind = OUTLINE_BOX; kind <= OUTLINE_MESH; kind++)
        if (json_get(value, outline_name(kind)) && !value->child->next)
            form->kind = kind;
    const cJSON *given = value->child;
    switch (form->kind) {
    case OUTLINE_BOX:
        return read_vector(&(rule){.name = "box", .min = MIN_BODY_SIZE, .max = MAX_BODY_SIZE},
                           given, &form->size, error);
    case OUTLINE_SPHERE:
        TRY(read_number(
            &(rule){.name = "sphere", .min = MIN_BODY_SIZE / 2, .max = MAX_BODY_SIZE / 2}, given,
            &form->size.x, error));
        form->size.z = form->size.y = form->size.x *= 2;
        return SCENED_OK;
    case OUTLINE_CAPSULE:
        return read_capsule(given, &form->size, error);
    case OUTLINE_HULL:
    case OUTLINE_MESH:
        if (!cJSON_IsTrue(given))
            return REFUSE(error, "\"%s\" must be true: it takes the meshes of the node's subtree",
                          given->string);
        return SCENED_OK;
    case OUTLINE_NONE:
        break;
    }
    return REFUSE(error, "\"shape\" must be an object with one of \"box\", \"sphere\", "
                         "\"capsule\", \"hull\" and \"mesh\"");
}

scened_status query_shape_read(const cJSON *value, scened_shape *form, scened_error *error) {
    outline given = {0};
    if (!json_get(value, "box") && !json_get(value, "sphere") && !json_get(value, "capsule"))
        return REFUSE(error, "\"shape\" must be an object with one of \"box\", \"sphere\" and "
                             "\"capsule\"");
    TRY(read_shape(NULL, value, &given, error));
    scened_shape_kind kind = given.kind == OUTLINE_BOX      ? SCENED_SHAPE_BOX
                             : given.kind == OUTLINE_SPHERE ? SCENED_SHAPE_SPHERE
                                                            : SCENED_SHAPE_CAPSULE;
    *form = (scened_shape){kind, given.size, QUAT_IDENTITY};
    return SCENED_OK;
}

// ---- The behaviors -----------------------------------------------------------------------------

#define AT(member) offsetof(body_settings, member)

static const rule body_rules[] = {
    {"kind", read_kind, AT(traits.kind), 0, 0},
    {"shape", read_shape, AT(shape), 0, 0},
    {"offset", read_vector, AT(offset), -MAX_BODY_SIZE, MAX_BODY_SIZE},
    {"layers", read_layers, AT(traits.layers), 0, 0},
    {"mask", read_layers, AT(traits.mask), 0, 0},
    {"mass", read_number, AT(traits.mass), 0, MAX_BODY_MASS},
    {"friction", read_number, AT(traits.friction), 0, 100},
    {"restitution", read_number, AT(traits.restitution), 0, 1},
    {"gravityScale", read_number, AT(traits.gravity_scale), -100, 100},
    {"damping", read_number, AT(traits.linear_damping), 0, 30},
    {"angularDamping", read_number, AT(traits.angular_damping), 0, 30},
    {"lockPosition", read_locks, AT(traits.linear_freedom), 0, 0},
    {"lockRotation", read_locks, AT(traits.angular_freedom), 0, 0},
    {"canSleep", read_bool, AT(traits.can_sleep), 0, 0},
    {"velocity", read_vector, AT(start.linear), -MAX_BODY_SPEED, MAX_BODY_SPEED},
    {"angularVelocity", read_vector, AT(start.angular), -MAX_BODY_SPEED, MAX_BODY_SPEED},
    {"stepHeight", read_number, AT(step_height), 0, MAX_BODY_SIZE},
    {"slopeLimit", read_number, AT(slope_limit), 0, 1.5},
    {"pushForce", read_number, AT(push_force), 0, MAX_BODY_MASS},
    {0},
};

scened_status body_settings_parse(const scened_json *parameters, void *settings, void *user_data,
                                  scened_error *error) {
    (void)user_data;
    // Member by member, so that the padding stays zero and settings can be compared as bytes.
    body_settings *own = settings;
    engine_traits *traits = &own->traits;
    traits->kind = SCENED_BODY_DYNAMIC;
    traits->layers = 1;
    traits->mask = SCENED_ALL_LAYERS;
    traits->mass = traits->gravity_scale = 1;
    traits->friction = 0.5;
    traits->angular_damping = 0.05;
    traits->linear_freedom = traits->angular_freedom = (scened_vec3){1, 1, 1};
    traits->can_sleep = true;
    own->step_height = 0.35;
    own->slope_limit = M_PI / 4;
    own->push_force = 500;
    TRY(read_object((const cJSON *)parameters, body_rules, own, "docs/physics.md lists them",
                    error));

    bool has_weight = traits->kind == SCENED_BODY_DYNAMIC || traits->kind == SCENED_BODY_CHARACTER;
    if (own->shape.kind == OUTLINE_NONE)
        return REFUSE(error, "it needs a \"shape\", such as {\"box\":[1,1,1]} or {\"sphere\":0.5}");
    if (has_weight && traits->mass < MIN_BODY_MASS)
        return REFUSE(error, "the \"mass\" of a %s body must be at least %g",
                      scened_body_kind_name(traits->kind), MIN_BODY_MASS);
    if (own->shape.kind == OUTLINE_MESH && (has_weight || traits->kind == SCENED_BODY_AREA))
        return REFUSE(error, "a \"mesh\" has no inside, so its \"kind\" must be \"static\" or "
                             "\"kinematic\"; other kinds take a \"hull\"");
    return SCENED_OK;
}

scened_status walker_settings_parse(const scened_json *parameters, void *settings, void *user_data,
                                    scened_error *error) {
    (void)user_data;
    static const rule rules[] = {
        {"speed", read_number, offsetof(walker_settings, speed), 0, MAX_BODY_SPEED},
        {"jumpSpeed", read_number, offsetof(walker_settings, jump_speed), 0, MAX_BODY_SPEED},
        {0},
    };
    *(walker_settings *)settings = (walker_settings){.speed = 5, .jump_speed = 5};
    return read_object((const cJSON *)parameters, rules, settings,
                       "it takes \"speed\" and \"jumpSpeed\"", error);
}

// ---- Joints ------------------------------------------------------------------------------------

const char *const joint_kind_names[] = {"fixed", "ball", "hinge", "slider", NULL};

static scened_status read_joint_kind(const rule *self, const cJSON *value, void *out,
                                     scened_error *error) {
    (void)self;
    int kind = cJSON_IsString(value) ? choice_index(joint_kind_names, value->valuestring) : -1;
    if (kind < 0)
        return REFUSE(error, "\"kind\" must be \"fixed\", \"ball\", \"hinge\" or \"slider\"");
    *(joint_kind *)out = (joint_kind)kind;
    return SCENED_OK;
}

/// The scene reads a parameter that names a node.
static scened_status read_nothing(const rule *self, const cJSON *value, void *out,
                                  scened_error *error) {
    (void)self, (void)value, (void)out, (void)error;
    return SCENED_OK;
}

static scened_status read_axis(const rule *self, const cJSON *value, void *out,
                               scened_error *error) {
    scened_vec3 *axis = out;
    const char *letter = cJSON_GetStringValue(value);
    if (letter)
        *axis = (scened_vec3){!strcmp(letter, "x"), !strcmp(letter, "y"), !strcmp(letter, "z")};
    if ((!letter && read_vector(self, value, out, error) != SCENED_OK) || !vec3_normalize(axis))
        return REFUSE(error, "\"axis\" must be \"x\", \"y\", \"z\" or a vector that is not zero");
    return SCENED_OK;
}

static scened_status read_limits(const rule *self, const cJSON *value, void *out,
                                 scened_error *error) {
    double ends[2] = {-INFINITY, INFINITY};
    if (!cJSON_IsNull(value) && (json_to_numbers(value, ends, 2) != 2 || ends[0] > ends[1] ||
                                 ends[0] < self->min || ends[1] > self->max))
        return REFUSE(error, "\"limits\" must be [low,high], in that order, each from %g to %g",
                      self->min, self->max);
    ((joint_traits *)out)->low = ends[0];
    ((joint_traits *)out)->high = ends[1];
    return SCENED_OK;
}

static scened_status read_motor(const rule *self, const cJSON *value, void *out,
                                scened_error *error) {
    (void)self;
    static const rule rules[] = {
        {"speed", read_number, offsetof(joint_traits, motor_speed), -MAX_BODY_SPEED,
         MAX_BODY_SPEED},
        {"force", read_number, offsetof(joint_traits, motor_force), 0, MAX_MOTOR_FORCE},
        {0},
    };
    if (cJSON_IsNull(value))
        return SCENED_OK;
    if (!cJSON_IsObject(value))
        return REFUSE(error, "\"motor\" must be an object with \"speed\" and \"force\"");
    ((joint_traits *)out)->motor_force = MAX_MOTOR_FORCE;
    return read_object(value, rules, out, "a motor takes \"speed\" and \"force\"", error);
}

scened_status joint_settings_parse(const scened_json *parameters, void *settings, void *user_data,
                                   scened_error *error) {
    (void)user_data;
    static const rule rules[] = {
        {"kind", read_joint_kind, offsetof(joint_settings, traits.kind), 0, 0},
        {"to", read_nothing, 0, 0, 0},
        {"anchor", read_vector, offsetof(joint_settings, anchor), -MAX_BODY_SIZE, MAX_BODY_SIZE},
        {"axis", read_axis, offsetof(joint_settings, axis), -MAX_BODY_DISTANCE, MAX_BODY_DISTANCE},
        {"limits", read_limits, offsetof(joint_settings, traits), -MAX_BODY_SIZE, MAX_BODY_SIZE},
        {"swing", read_number, offsetof(joint_settings, traits.swing), 0, M_PI},
        {"motor", read_motor, offsetof(joint_settings, traits), 0, 0},
        {"collide", read_bool, offsetof(joint_settings, traits.collides), 0, 0},
        {0},
    };
    const cJSON *given = (const cJSON *)parameters;
    joint_settings *own = settings;
    *own = (joint_settings){.traits = {.low = -INFINITY, .high = INFINITY, .swing = INFINITY},
                            .axis = {0, 1, 0}};
    TRY(read_object(given, rules, own, "docs/physics.md lists them", error));
    const joint_traits *traits = &own->traits;
    if (!json_get(given, "kind"))
        return REFUSE(error, "it needs a \"kind\": \"fixed\", \"ball\", \"hinge\" or \"slider\"");
    if (traits->kind == JOINT_FIXED && isfinite(traits->low))
        return REFUSE(error, "a fixed joint does not move, so it has no \"limits\"");
    if (traits->kind < JOINT_HINGE && cJSON_IsObject(json_get(given, "motor")))
        return REFUSE(error, "only a hinge or a slider has a \"motor\"");
    if (traits->kind != JOINT_BALL && isfinite(traits->swing))
        return REFUSE(error, "only a ball joint has a \"swing\"");
    return SCENED_OK;
}

// ---- The scene's own ---------------------------------------------------------------------------

scened_status world_settings_parse(const scened_json *parameters, void *settings, void *user_data,
                                   scened_error *error) {
    (void)user_data;
    static const rule rules[] = {
        {"gravity", read_vector, 0, -MAX_BODY_SPEED, MAX_BODY_SPEED},
        {0},
    };
    *(scened_vec3 *)settings = DEFAULT_GRAVITY;
    return read_object((const cJSON *)parameters, rules, settings, "it takes \"gravity\"", error);
}
