// Rays, sweeps and overlaps, in the present or at a past tick.
//
// All three offer each body near their path to one function. For the present, those come from the
// engine. For the past, the engine gives only the bodies that have not changed since, and the
// scene's record gives the rest. A body is never moved back, so a query disturbs nothing.
#include "protocol/support/blend.h"
#include "server/physics/world.h"

#include <stdlib.h>

// ---- Bodies as the record keeps them -----------------------------------------------------------

typedef struct body_form {
    past_form base;
    uint64_t stamp;
    uint32_t layers;
    bool is_area;
    scened_vec3 centre;
    double reach; ///< From the shapes' origin, however they turn.
    size_t count;
    shape *shapes[]; ///< Held. Its own, and those of its sections.
} body_form;

static void destroy_form(past_form *base) {
    body_form *form = (body_form *)base;
    for (size_t i = 0; i < form->count; i++)
        shape_free(form->shapes[i]);
    free(form);
}

static void add_shape(body_form *form, shape *added) {
    form->shapes[form->count++] = shape_hold(added);
    form->reach = max_of(form->reach, shape_outer_radius(added));
}

static past_form *create_form(const body *own) {
    body_form *form = malloc(sizeof *form + (1 + own->split.count) * sizeof(shape *));
    if (!form)
        return NULL;
    *form = (body_form){.base.destroy = destroy_form,
                        .stamp = own->stamp,
                        .layers = own->settings.traits.layers,
                        .is_area = body_is(own, SCENED_BODY_AREA),
                        .centre = own->centre};
    add_shape(form, own->shape);
    for (size_t i = 0; i < own->split.count; i++)
        if (own->split.items[i]->solid)
            add_shape(form, own->split.items[i]->shape);
    return &form->base;
}

bool body_describe(void *world, scened_id node, past_form *last, past_body *found) {
    const body *own = world_find(world, node);
    if (!own || !own->solid)
        return true;
    past_form *form = last && ((body_form *)last)->stamp == own->stamp ? last : create_form(own);
    if (!form)
        return false;
    form->holders++;
    *found = (past_body){form, own->pose};
    return true;
}

static scened_vec3 origin_of(const past_body *then) {
    return pose_apply(&then->pose, vec3_negate(((const body_form *)then->form)->centre));
}

/// It is the node that replicas move along a line. A shape with an offset swings around that.
static rigid_pose pose_in(const past_span *span) {
    const past_body *from = &span->from->body, *to = &span->to->body;
    if (from == to || !to->form)
        return from->pose;
    rigid_pose pose = {vec3_mix(origin_of(from), origin_of(to), span->fraction),
                       quat_slerp(from->pose.rotation, to->pose.rotation, span->fraction)};
    pose.position = pose_apply(&pose, ((const body_form *)from->form)->centre);
    return pose;
}

// ---- Searching ---------------------------------------------------------------------------------

typedef struct search {
    const physics_world *world;
    const scened_ray *ray;
    bool is_past;
    const shape *probe; ///< NULL for a ray.
    rigid_pose start;
    box_path path;

    id_set *inside; ///< For an overlap. The rest is for the others.
    scened_id node;
    sweep_hit nearest;
} search;

static bool is_excluded(const search *self, scened_id node) {
    const scened_ray *ray = self->ray;
    scened_scene *scene = self->world->scene;
    if (self->is_past)
        return past_was_under(&scene->past, node, ray->tick, ray->exclude, ray->exclude_count);
    // Its behavior may have been taken away by the very callback that asks.
    if (!world_find(self->world, node))
        return true;
    for (scened_id at = node; at && ray->exclude_count; at = scened_parent(scene, at))
        for (size_t i = 0; i < ray->exclude_count; i++)
            if (ray->exclude[i] == at)
                return true;
    return false;
}

static bool may_hit(const search *self, scened_id node, uint32_t layers, bool is_area) {
    const scened_ray *ray = self->ray;
    return layers & ray->mask && (!is_area || ray->hits_areas) && !is_excluded(self, node) &&
           (!ray->filter || ray->filter(ray->user_data, node));
}

static void try_shape(search *self, scened_id node, const shape *target, const rigid_pose *pose) {
    if (self->inside) {
        if (shape_overlaps(self->probe, &self->start, target, pose))
            id_set_add(self->inside, node);
        return;
    }
    sweep_hit hit = self->nearest;
    scened_vec3 from = self->path.from, along = self->path.along;
    bool is_hit = self->probe ? shape_sweep(self->probe, &self->start, along, target, pose, &hit)
                              : shape_raycast(target, pose, from, along, &hit.ray);
    // Of two at the same distance, the older node wins, in whatever order they are found.
    if (is_hit &&
        (!self->node || hit.ray.fraction < self->nearest.ray.fraction || node < self->node)) {
        self->nearest = hit;
        self->node = node;
    }
}

static void try_solid(void *context, scened_id node, const engine_traits *traits,
                      const shape *target, const rigid_pose *pose) {
    search *self = context;
    if (self->is_past && !past_is_unchanged(&self->world->scene->past, node, self->ray->tick))
        return;
    if (may_hit(self, node, traits->layers, traits->kind == SCENED_BODY_AREA))
        try_shape(self, node, target, pose);
}

static void try_remembered(search *self, scened_id node) {
    const past_record *record = &self->world->scene->past;
    past_span span;
    if (past_is_unchanged(record, node, self->ray->tick) ||
        !past_find(record, node, self->ray->tick, &span) || !span.from->body.form)
        return;
    const body_form *form = (const body_form *)span.from->body.form;
    rigid_pose pose = pose_in(&span);
    scened_box around = box_around(pose.position, vec3_all(form->reach + TOUCH_GAP));
    if (!box_path_meets(&self->path, &around) || !may_hit(self, node, form->layers, form->is_area))
        return;
    for (size_t i = 0; i < form->count; i++)
        try_shape(self, node, form->shapes[i], &pose);
}

static void run(search *self, scened_vec3 to) {
    const past_record *record = &self->world->scene->past;
    self->nearest.ray.fraction = 1;
    self->start.position = self->ray->from;
    self->path = (box_path){.from = self->ray->from,
                            .along = vec3_sub(to, self->ray->from),
                            .limit = &self->nearest.ray.fraction};
    if (self->probe) {
        scened_box box = shape_bounds_at(self->probe, &self->start);
        self->path.extent = box_extent(&box);
    }
    if (self->world->engine)
        engine_visit(self->world->engine, &self->path, try_solid, self);
    if (!self->is_past)
        return;
    ID_EACH (node, &record->recent, NULL)
        try_remembered(self, node);
    ID_EACH (node, &record->stirred, NULL)
        if (!id_set_has(&record->recent, node))
            try_remembered(self, node);
}

// ---- The calls ---------------------------------------------------------------------------------

static scened_status begin(scened_scene *scene, const scened_ray *ray, search *self) {
    physics_world *world;
    TRY(world_of(scene, &world));
    REQUIRE(scene, ray);
    TRY(check_vector(scene, "start of a ray", ray->from, 10 * MAX_BODY_DISTANCE));
    TRY(check_vector(scene, "end of a ray", ray->to, 10 * MAX_BODY_DISTANCE));
    if (ray->exclude_count > SCENED_MAX_RAY_EXCLUSIONS)
        return FAIL(&scene->error, SCENED_LIMIT,
                    "a ray excludes at most %d nodes; exclude their parent, or use a mask",
                    SCENED_MAX_RAY_EXCLUSIONS);
    if (ray->exclude_count)
        REQUIRE(scene, ray->exclude);
    if (ray->has_tick)
        TRY(past_check_tick(scene, ray->tick));
    *self =
        (search){.world = world, .ray = ray, .is_past = ray->has_tick && past_has_bodies(scene)};
    if (!self->is_past)
        world_finish(world);
    return SCENED_OK;
}

/// The caller frees `made`.
static scened_status make_probe(scened_scene *scene, const scened_shape *given, search *self,
                                shape **made) {
    REQUIRE(scene, given);
    scened_vec3 size = given->size;
    if (given->kind != SCENED_SHAPE_BOX)
        size.z = size.x;
    if (given->kind == SCENED_SHAPE_SPHERE)
        size.y = size.x;
    if ((unsigned)given->kind > SCENED_SHAPE_CAPSULE || vec3_reach(size) > MAX_BODY_SIZE ||
        min_of(size.x, min_of(size.y, size.z)) < MIN_BODY_SIZE ||
        (given->kind == SCENED_SHAPE_CAPSULE && size.y < size.x))
        return REFUSE(&scene->error,
                      "the shape must be a box, a sphere, or a capsule that is no wider than high, "
                      "with sizes from %g to %g",
                      MIN_BODY_SIZE, MAX_BODY_SIZE);
    self->start.rotation = given->rotation;
    if (!quat_normalize(&self->start.rotation))
        return REFUSE(&scene->error, "the rotation must be finite, and not zero");
    self->probe = *made = given->kind == SCENED_SHAPE_BOX      ? shape_box(size)
                          : given->kind == SCENED_SHAPE_SPHERE ? shape_sphere(size.x / 2)
                                                               : shape_capsule(size.x / 2, size.y);
    return *made ? SCENED_OK : FAIL_MEMORY(&scene->error);
}

static scened_hit cast(search *self) {
    const scened_ray *ray = self->ray;
    double length = vec3_length(vec3_sub(ray->to, ray->from));
    if (length > 0)
        run(self, ray->to);
    if (!self->node)
        return (scened_hit){0};
    const ray_hit *hit = &self->nearest.ray;
    scened_vec3 point = self->probe ? self->nearest.point
                                    : vec3_add_scaled(ray->from, self->path.along, hit->fraction);
    // Adding zero turns -0 into 0.
    return (scened_hit){self->node, point, vec3_add(hit->normal, vec3_all(0)),
                        length * hit->fraction};
}

scened_status scened_raycast(scened_scene *scene, const scened_ray *ray, scened_hit *hit) {
    search self;
    TRY(begin(scene, ray, &self));
    REQUIRE(scene, hit);
    *hit = cast(&self);
    return SCENED_OK;
}

scened_status scened_sweep(scened_scene *scene, const scened_ray *ray, const scened_shape *form,
                           scened_hit *hit) {
    search self;
    shape *probe;
    TRY(begin(scene, ray, &self));
    REQUIRE(scene, hit);
    TRY(make_probe(scene, form, &self, &probe));
    *hit = cast(&self);
    shape_free(probe);
    return SCENED_OK;
}

static bool fill_list(scened_id_list *list, id_set *nodes) {
    list->count = 0;
    if (nodes->failed ||
        (nodes->count > list->capacity &&
         !array_grow(&list->ids, &list->capacity, nodes->count, sizeof *list->ids)))
        return false;
    ID_EACH (node, nodes, NULL)
        list->ids[list->count++] = node;
    return true;
}

scened_status scened_overlap(scened_scene *scene, const scened_ray *ray, const scened_shape *form,
                             scened_id_list *found) {
    search self;
    shape *probe;
    TRY(begin(scene, ray, &self));
    REQUIRE(scene, found);
    TRY(make_probe(scene, form, &self, &probe));
    id_set inside = {0};
    self.inside = &inside;
    run(&self, ray->from);
    bool is_listed = fill_list(found, &inside);
    id_set_free(&inside);
    shape_free(probe);
    return is_listed ? SCENED_OK : FAIL_MEMORY(&scene->error);
}
