// Keeps each body and its node in agreement, whichever of them moved.
#include "server/physics/character.h"
#include "server/physics/collider.h"
#include "server/scene/propagate.h"

#include <inttypes.h>
#include <stdlib.h>

/// Scales and right angles are known only as well as floats hold them.
#define SCALE_NOISE 1e-5

/// A world transform as a body can have it.
typedef struct placement {
    scened_quat rotation;
    scened_vec3 scale;
} placement;

static bool is_near(scened_vec3 a, scened_vec3 b) {
    return vec3_reach(vec3_sub(a, b)) <= SCALE_NOISE * vec3_reach(b);
}

/// The world rotation is kept in doubles, so it is preferred unless shear makes it wrong. Gives
/// whether it was.
static bool split_axes(scened_scene *scene, scened_id node, const basis *axes, placement *parts) {
    scened_get_world_rotation(scene, node, &parts->rotation);
    basis turn = basis_from_quat(parts->rotation);
    parts->scale = (scened_vec3){vec3_dot(turn.x, axes->x), vec3_dot(turn.y, axes->y),
                                 vec3_dot(turn.z, axes->z)};
    if (is_near(vec3_scale(turn.x, parts->scale.x), axes->x) &&
        is_near(vec3_scale(turn.y, parts->scale.y), axes->y) &&
        is_near(vec3_scale(turn.z, parts->scale.z), axes->z))
        return true;
    basis_decompose(axes, &parts->rotation, &parts->scale);
    return false;
}

/// The cosines between the axes, which are 0 unless there is shear.
static scened_vec3 shear_of(const basis *axes) {
    basis unit = *axes;
    vec3_normalize(&unit.x);
    vec3_normalize(&unit.y);
    vec3_normalize(&unit.z);
    return (scened_vec3){vec3_dot(unit.y, unit.z), vec3_dot(unit.z, unit.x),
                         vec3_dot(unit.x, unit.y)};
}

/// Takes away the noise that turning leaves in a scale such as 1 or 2.5.
static double tidy_scale(double scale) {
    double round = nearbyint(scale * 1000) / 1000;
    return fabs(scale - round) <= 5e-7 * fabs(scale) ? round : scale;
}

static bool is_same_scale(scened_vec3 a, scened_vec3 b) {
    return fabs(a.x - b.x) <= SCALE_NOISE * fabs(b.x) &&
           fabs(a.y - b.y) <= SCALE_NOISE * fabs(b.y) && fabs(a.z - b.z) <= SCALE_NOISE * fabs(b.z);
}

static bool is_same_affine(const affine *a, const affine *b) {
    return vec3_equal(a->origin, b->origin) && vec3_equal(a->axes.x, b->axes.x) &&
           vec3_equal(a->axes.y, b->axes.y) && vec3_equal(a->axes.z, b->axes.z);
}

static const attachment *find_attachment(const physics_world *self, slot node) {
    const part *list = part_of(&self->scene->nodes, node, PART_BEHAVIORS);
    for (size_t i = 0; i < part_count(list); i++)
        if (attachment_at(list, i)->running->type == self->body_type)
            return attachment_at(list, i);
    return NULL;
}

body *world_find(const physics_world *self, scened_id node) {
    const attachment *found = find_attachment(self, slot_of(&self->scene->nodes, node));
    return found ? (body *)(void *)found->running->state : NULL;
}

bool body_was_teleported(const physics_world *self, const body *own) {
    for (scened_id node = own->node; node && self->watch.teleported.count;
         node = scened_parent(self->scene, node))
        if (id_set_has(&self->watch.teleported, node))
            return true;
    return false;
}

static scened_context context_of(const physics_world *self, body *own) {
    return (scened_context){.scene = self->scene, .node = own->node, .state = own};
}

void body_mark_unsaved(physics_world *self, body *own) {
    scened_context context = context_of(self, own);
    scened_mark_unsaved(&context);
}

// ---- From the body to the node -----------------------------------------------------------------

/// Whether a node's children can turn without changing their shape.
static bool is_evenly_scaled(scened_scene *scene, slot node) {
    affine transform = node_world(&scene->nodes, node);
    placement parts;
    return split_axes(scene, scene->nodes.ids[node], &transform.axes, &parts) &&
           is_same_scale(parts.scale, (scened_vec3){parts.scale.x, parts.scale.x, parts.scale.x});
}

void body_write_pose(physics_world *self, body *own) {
    scened_scene *scene = self->scene;
    slot node = slot_of(&scene->nodes, own->node), parent = scene->nodes.links[node].parent;
    rigid_pose pose = own->pose;
    scened_vec3 origin = vec3_sub(pose.position, quat_apply(pose.rotation, own->centre));
    if (body_is(own, SCENED_BODY_CHARACTER)) {
        scened_set_world_position(scene, own->node, origin);
        scened_get_position(scene, own->node, &own->gait.local_position);
    } else if (!parent || is_evenly_scaled(scene, parent)) {
        scened_set_world_position(scene, own->node, origin);
        scened_set_world_rotation(scene, own->node, pose.rotation);
    } else {
        scened_mat4 matrix =
            affine_to_mat4(&(affine){basis_compose(pose.rotation, own->scale), origin});
        scened_set_world_matrix(scene, own->node, &matrix);
    }
    own->placed = node_world(&scene->nodes, node);
    // Being placed afresh is what takes it out.
    own->is_placed = vec3_reach(origin) <= MAX_BODY_DISTANCE;
}

// ---- From the node to the body -----------------------------------------------------------------

static void drop_solid(physics_world *self, body *own) {
    if (!own->solid)
        return;
    own->motion = body_motion(own);
    engine_remove(self->engine, own->solid);
    own->solid = NULL;
    self->solid_count--;
}

void body_withdraw(physics_world *self, body *own) {
    drop_solid(self, own);
    collider_drop(own);
    own->is_placed = false;
}

void body_free(physics_world *self, body *own) {
    body_withdraw(self, own);
    free(own->problem);
    free(own->before_batch);
}

/// New settings may change a body's motion, and a rollback must bring that back. So until the
/// batch is over, each change starts from what the body had before it.
static void recall_former(physics_world *self, body *own) {
    if (own->before_batch) {
        memcpy(&own->settings, &own->before_batch->settings, sizeof own->settings);
        own->motion = own->before_batch->motion;
    } else if (self->scene->journal.depth && own->has_settings &&
               (own->before_batch = malloc(sizeof *own->before_batch))) {
        memcpy(&own->before_batch->settings, &own->settings, sizeof own->settings);
        own->before_batch->motion = own->motion;
        id_set_add(&self->on_trial, own->node);
    }
}

void body_regather_above(physics_world *self, scened_id node, bool has_body) {
    body *above = NULL;
    for (scened_id at = node; !above && (at = scened_parent(self->scene, at));)
        above = world_find(self, at);
    if (!above || !above->parts.count || id_set_has(&above->parts, node) != has_body)
        return;
    body_withdraw(self, above);
    id_set_add(&self->waiting, above->node);
}

static void adopt_settings(physics_world *self, body *own, const body_settings *given) {
    // NOLINTNEXTLINE(bugprone-suspicious-memory-comparison,cert-*): the padding is zero in both.
    if (own->has_settings && memcmp(&own->settings, given, sizeof *given) == 0)
        return;
    bool is_restored = !own->has_settings && own->is_restored;
    if (!own->has_settings)
        body_regather_above(self, own->node, true);
    body_withdraw(self, own);
    recall_former(self, own);
    if (!is_restored && !vec3_equal(given->start.linear, own->settings.start.linear))
        own->motion.linear = given->start.linear;
    if (!is_restored && !vec3_equal(given->start.angular, own->settings.start.angular))
        own->motion.angular = given->start.angular;
    memcpy(&own->settings, given, sizeof *given);
    own->has_settings = true;
    body_mark_unsaved(self, own);
    if (!body_is(own, SCENED_BODY_CHARACTER))
        own->gait = (gait){.walk = own->gait.walk};
    if (!body_is(own, SCENED_BODY_DYNAMIC))
        own->motion.angular = (scened_vec3){0};
    if (!body_moves_itself(own))
        own->motion.linear = (scened_vec3){0};
}

static scened_status check_room(const physics_world *self, const body *own, scened_error *error) {
    if (engine_count_around(self->engine, own->pose.position) >= MAX_BODIES_IN_ONE_PLACE)
        return FAIL(error, SCENED_LIMIT, "there are already %d bodies in that very place",
                    MAX_BODIES_IN_ONE_PLACE);
    return SCENED_OK;
}

static scened_status make_solid(physics_world *self, body *own, scened_error *error) {
    self->has_work |= engine_set_gravity(self->engine, world_gravity(self));
    if (self->solid_count == MAX_BODIES)
        return FAIL(error, SCENED_LIMIT, "a scene takes at most %d bodies", MAX_BODIES);
    TRY(check_room(self, own, error));
    own->solid = engine_add(self->engine, own->node, &own->settings.traits, own->shape, own->pose);
    if (!own->solid)
        return FAIL_MEMORY(error);
    self->solid_count++;
    own->previous = own->pose;
    if (body_is(own, SCENED_BODY_DYNAMIC)) {
        engine_set_motion(self->engine, own->solid, own->motion);
        if (own->starts_asleep)
            engine_put_to_sleep(own->solid);
    }
    own->starts_asleep = false;
    return SCENED_OK;
}

static scened_status place(physics_world *self, body *own, scened_error *error) {
    if (vec3_reach(own->placed.origin) > MAX_BODY_DISTANCE)
        return FAIL(error, SCENED_LIMIT, "it is farther than %g from the world's origin",
                    MAX_BODY_DISTANCE);
    placement parts;
    split_axes(self->scene, own->node, &own->placed.axes, &parts);
    scened_vec3 shear = shear_of(&own->placed.axes);
    bool is_sheared_anew = !body_moves_itself(own) && own->settings.shape.kind >= OUTLINE_HULL &&
                           vec3_reach(vec3_sub(shear, own->shear)) > SCALE_NOISE;
    if (!own->shape || !is_same_scale(parts.scale, own->scale) || is_sheared_anew) {
        own->shear = shear;
        drop_solid(self, own);
        shape_free(own->shape);
        own->shape = NULL;
        own->scale = (scened_vec3){tidy_scale(parts.scale.x), tidy_scale(parts.scale.y),
                                   tidy_scale(parts.scale.z)};
        if (!self->engine)
            self->engine = engine_create();
        if (!self->engine)
            return FAIL_MEMORY(error);
        TRY(collider_build(self, own, error));
        if (vec3_reach(own->centre) > MAX_BODY_DISTANCE)
            return FAIL(error, SCENED_LIMIT, "its node's scale makes its \"offset\" too large");
    }
    if (!own->shape) {
        own->is_placed = false;
        id_set_add(&self->waiting, own->node);
        return SCENED_OK;
    }
    if (body_is(own, SCENED_BODY_CHARACTER))
        parts.rotation = QUAT_IDENTITY;
    rigid_pose pose = {vec3_add(own->placed.origin, quat_apply(parts.rotation, own->centre)),
                       parts.rotation};
    if (own->solid && vec3_equal(pose.position, own->pose.position) &&
        quat_equal(pose.rotation, own->pose.rotation))
        return SCENED_OK;
    // A character that only turns is left where it is, to the last bit.
    if (own->solid && body_is(own, SCENED_BODY_CHARACTER) &&
        vec3_length(vec3_sub(pose.position, own->pose.position)) < 1e-9)
        return SCENED_OK;
    own->pose = pose;
    if (body_is(own, SCENED_BODY_CHARACTER))
        character_place(self, own, pose.position);
    if (!own->solid)
        return make_solid(self, own, error);
    TRY(check_room(self, own, error));
    engine_place(self->engine, own->solid, pose);
    if (body_is(own, SCENED_BODY_KINEMATIC))
        id_set_add(&self->driven, own->node);
    return SCENED_OK;
}

static void set_problem(physics_world *self, body *own, const char *problem) {
    if (problem ? own->problem && strcmp(problem, own->problem) == 0 : !own->problem)
        return;
    if (problem && !own->problem)
        scene_log(self->scene, SCENED_LOG_WARN, "the body of node %" PRIu64 " is inactive: %s",
                  own->node, problem);
    free(own->problem);
    own->problem = problem ? strdup(problem) : NULL;
    scened_context context = context_of(self, own);
    scened_report_fault(&context, problem ? &(scened_fault){.message = problem} : NULL);
}

static void follow_node(physics_world *self, body *own, slot node) {
    affine now = node_world(&self->scene->nodes, node);
    if (own->is_placed && is_same_affine(&now, &own->placed))
        return;
    // When physics moves a parent, the bodies under it that move themselves stay where they are.
    if (own->is_placed && own->solid && self->is_writing && body_moves_itself(own) &&
        !own->is_frozen) {
        body_write_pose(self, own);
        return;
    }
    own->placed = now;
    own->is_placed = true;
    scened_error error;
    scened_status status = place(self, own, &error);
    if (status != SCENED_OK) {
        body_withdraw(self, own);
        own->placed = now;
        own->is_placed = true;
    }
    set_problem(self, own, status == SCENED_OK ? NULL : error.message);
}

void body_refresh(physics_world *self, scened_id id) {
    node_storage *nodes = &self->scene->nodes;
    slot node = slot_of(nodes, id);
    const attachment *found = find_attachment(self, node);
    if (!found)
        return;
    body *own = (body *)(void *)found->running->state;
    own->node = id;
    adopt_settings(self, own, (const void *)found->given->settings);
    if (own->before_batch && !self->scene->journal.depth) {
        free(own->before_batch);
        own->before_batch = NULL;
    }
    if (!has_flag(nodes, node, NODE_IN_SCENE)) {
        body_withdraw(self, own);
        return;
    }
    follow_node(self, own, node);

    bool is_frozen = !is_processed(self->scene, node);
    self->is_pause_mixed |= self->was_paused != self->scene->paused;
    self->has_work |= is_frozen != own->is_frozen;
    own->is_frozen = is_frozen;
    if (own->solid && body_is(own, SCENED_BODY_DYNAMIC))
        engine_freeze(self->engine, own->solid, is_frozen);
    if (body_is(own, SCENED_BODY_CHARACTER))
        id_set_add(&self->characters, id);
    id_set_add(&self->bodies, id);
    nodes->watch = &self->watch;
    for (; node; node = nodes->links[node].parent)
        put_flags(nodes, node, NODE_WATCHED, NODE_WATCHED);
}
