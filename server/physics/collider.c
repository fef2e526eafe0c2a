// Builds a body's shape, from its parameters and its node's scale or from the meshes under it.
//
// For a hull or a mesh, a walk through the node's subtree gathers a piece for each built-in shape
// and each mesh of a model. A model is read on a worker and indexed once for all bodies. While one
// is being read, the body holds the file and has no shape, and the next try walks again.
#include "server/assets/folder.h"
#include "server/assets/model.h"
#include "server/assets/props.h"
#include "server/physics/hull.h"
#include "server/physics/world.h"

#include <inttypes.h>
#include <stdlib.h>

/// Leaving out a shear may move a vertex this far.
#define SHEAR_TOLERANCE 1e-4
/// Artists hide things by scaling them to nothing.
#define LEAST_SCALE 1e-9

enum {
    MAX_PIECES = 1000000,
    BYTES_PER_TRIANGLE = 100, ///< With its share of the vertices and of the index.
    SHAPES_REMEMBERED = 32,
};

/// Gives NULL for a list without triangles.
static scened_status index_triangles(const triangle_list *surface, triangle_mesh **mesh,
                                     scened_error *error) {
    size_t count = surface->indices.count / 3;
    *mesh = count ? mesh_create(surface->positions.items, surface->positions.count / 3,
                                surface->indices.items, count)
                  : NULL;
    return *mesh || !count ? SCENED_OK : FAIL_MEMORY(error);
}

// ---- The meshes of a file ----------------------------------------------------------------------

typedef struct mesh_set {
    model geometry;
    triangle_mesh **meshes; ///< For each of its surfaces.
} mesh_set;

/// Indexing takes far longer than reading, so it waits until the whole file is known to fit.
static scened_status read_meshes(void *contents, gltf *file, scened_error *error) {
    mesh_set *set = contents;
    TRY(model_read(&set->geometry, file, error));
    if (!(set->meshes = calloc(set->geometry.surfaces.count + 1, sizeof(triangle_mesh *))))
        return FAIL_MEMORY(error);
    for (size_t i = 0; i < set->geometry.surfaces.count; i++)
        TRY(index_triangles(&set->geometry.surfaces.items[i].triangles, &set->meshes[i], error));
    return SCENED_OK;
}

static size_t weigh_meshes(const void *contents) {
    const model *geometry = &((const mesh_set *)contents)->geometry;
    return geometry->triangle_count * BYTES_PER_TRIANGLE +
           geometry->instances.count * sizeof(affine);
}

static void free_meshes(void *contents) {
    mesh_set *set = contents;
    for (size_t i = 0; set->meshes && i < set->geometry.surfaces.count; i++)
        mesh_release(set->meshes[i]);
    free(set->meshes);
    model_free(&set->geometry);
}

static const file_reader mesh_reader = {sizeof(mesh_set), read_meshes, weigh_meshes, free_meshes};

// ---- Pieces ------------------------------------------------------------------------------------
// A piece shares its mesh with all others, and has a pose and a scale. What those cannot express,
// which is a shear, a collapsed axis or a skin, is baked into a mesh of its own.

/// A built-in shape in a unit cube.
typedef struct unit_shape {
    shape_kind kind;
    size_t facing;
    double hole;
    triangle_list triangles;
    triangle_mesh *mesh;
} unit_shape;

typedef struct gathering {
    physics_world *world;
    body *own;
    section *part;
    basis axes; ///< Of the body's node, in the shape's space.
    ARRAY(mesh_piece) pieces;
    ARRAY(affine) places;        ///< At each depth below the section's top, in the shape's space.
    ARRAY(triangle_mesh *) made; ///< For this shape alone.
    size_t baked_count;          ///< Of triangles.
    unit_shape shapes[SHAPES_REMEMBERED];
    size_t shape_count;
    bool is_waiting;
    scened_error *error;
} gathering;

static scened_status refuse_reach(const gathering *self, scened_id node) {
    return REFUSE(self->error, "the mesh of node %" PRIu64 " reaches farther than %g from it", node,
                  MAX_BODY_SIZE);
}

static scened_status push_piece(gathering *self, mesh_piece piece) {
    if (self->own->piece_count + self->pieces.count == MAX_PIECES)
        return FAIL(self->error, SCENED_LIMIT, "a body takes at most %d meshes and instances",
                    MAX_PIECES);
    return ARRAY_PUSH(self->pieces, piece) ? SCENED_OK : FAIL_MEMORY(self->error);
}

static scened_status make_mesh(gathering *self, const triangle_list *surface,
                               triangle_mesh **mesh) {
    if (!ARRAY_RESERVE(self->made, 1))
        return FAIL_MEMORY(self->error);
    TRY(index_triangles(surface, mesh, self->error));
    self->made.items[self->made.count++] = *mesh;
    return SCENED_OK;
}

static scened_status bake(gathering *self, scened_id node, const triangle_list *surface,
                          const affine *place, const affine_list *joints) {
    if (self->own->baked_count + (self->baked_count += surface->indices.count / 3) >
        MAX_MODEL_TRIANGLES)
        return FAIL(self->error, SCENED_LIMIT,
                    "a body takes at most %d triangles that are sheared or skinned",
                    MAX_MODEL_TRIANGLES);
    triangle_list baked = {0};
    scened_vec3 origin;
    triangle_mesh *mesh = NULL;
    scened_status status = !model_bake(surface, place, joints, &baked, &origin)
                               ? FAIL_MEMORY(self->error)
                           : vec3_reach(origin) > MAX_BODY_SIZE ? refuse_reach(self, node)
                                                                : make_mesh(self, &baked, &mesh);
    triangles_free(&baked);
    if (!mesh)
        return status;
    if (box_reach(box_move(mesh_bounds(mesh), origin)) > MAX_BODY_SIZE)
        return refuse_reach(self, node);
    return push_piece(self, (mesh_piece){mesh, {origin, QUAT_IDENTITY}, {1, 1, 1}});
}

/// The most that a rotation and a scale misplace a point within a unit cube, against `axes`.
static double shear_of(const basis *axes, scened_quat rotation, scened_vec3 scale) {
    basis square = basis_compose(rotation, scale);
    return vec3_length(vec3_sub(axes->x, square.x)) + vec3_length(vec3_sub(axes->y, square.y)) +
           vec3_length(vec3_sub(axes->z, square.z));
}

/// `mesh` is the index of `surface`, or NULL if that is empty.
static scened_status add_piece(gathering *self, scened_id node, const triangle_list *surface,
                               const triangle_mesh *mesh, const affine *place) {
    mesh_piece piece = {.mesh = mesh, .pose.position = place->origin};
    basis_decompose(&place->axes, &piece.pose.rotation, &piece.scale);
    int collapsed = (fabs(piece.scale.x) < LEAST_SCALE) + (piece.scale.y < LEAST_SCALE) +
                    (piece.scale.z < LEAST_SCALE);
    if (!mesh || collapsed > 1)
        return SCENED_OK;
    scened_box own = mesh_bounds(mesh);
    double reach = box_reach(affine_apply_box(place, &own));
    if (reach > MAX_BODY_SIZE || box_reach(own) > MAX_BODY_DISTANCE)
        return refuse_reach(self, node);
    // The vertices are floats, and so are the rotations that a level is built with.
    double tolerance = fmax(SHEAR_TOLERANCE, 8 * FLT_EPSILON * reach);
    if (collapsed ||
        shear_of(&place->axes, piece.pose.rotation, piece.scale) * box_reach(own) > tolerance)
        return bake(self, node, surface, place, NULL);
    return push_piece(self, piece);
}

// ---- Built-in shapes ---------------------------------------------------------------------------

static scened_status build_unit_shape(gathering *self, unit_shape *own) {
    double half[3] = {0.5, 0.5, 0.5};
    if (own->kind >= SHAPE_PLANE)
        half[own->facing] = 0;
    shape_mesh built;
    shape_build(own->kind, &(scened_box){{-half[0], -half[1], -half[2]}, vec3_from_doubles(half)},
                own->hole, &built);
    triangle_list *list = &own->triangles;
    if (!ARRAY_RESERVE(list->positions, 3 * built.vertex_count) ||
        !ARRAY_RESERVE(list->indices, built.index_count))
        return FAIL_MEMORY(self->error);
    // On a grid, the vertices along a seam or at a pole are equal, as rounding left them not quite.
    const float grid = 0x1p20f;
    for (size_t i = 0; i < 3 * built.vertex_count; i++)
        list->positions.items[list->positions.count++] =
            roundf(built.positions[i / 3][i % 3] * grid) / grid + 0.0f;
    for (size_t i = 0; i < built.index_count; i++)
        list->indices.items[list->indices.count++] = built.indices[i];
    triangles_drop_flat(list);
    return make_mesh(self, list, &own->mesh);
}

static scened_status find_unit_shape(gathering *self, unit_shape wanted, const unit_shape **found) {
    for (size_t i = 0; i < self->shape_count && i < SHAPES_REMEMBERED; i++) {
        const unit_shape *each = *found = &self->shapes[i];
        if (each->kind == wanted.kind && each->facing == wanted.facing && each->hole == wanted.hole)
            return SCENED_OK;
    }
    unit_shape *fresh = &self->shapes[self->shape_count++ % SHAPES_REMEMBERED];
    triangles_free(&fresh->triangles);
    *fresh = wanted;
    *found = fresh;
    return build_unit_shape(self, fresh);
}

static scened_status take_shape(gathering *self, scened_id node, const affine *place) {
    scened_scene *scene = self->world->scene;
    const char *text;
    cJSON *props;
    scened_get_props(scene, node, &text);
    TRY(json_parse_value(text, &props, self->error));
    unit_shape wanted = {.kind = shape_kind_of(json_get(props, "shape"))};
    if (wanted.kind == SHAPE_RING)
        wanted.hole = shape_fraction(props, "hole", SHAPE_DEFAULT_HOLE);
    cJSON_Delete(props);
    if (wanted.kind == SHAPE_KINDS)
        return SCENED_OK;
    scened_node_info info;
    scened_box box = SHAPE_UNIT_BOUNDS;
    if (scened_get_info(scene, node, &info) == SCENED_OK && info.has_bounds)
        scened_get_bounds(scene, node, &box);
    if (box_reach(box) > MAX_BODY_DISTANCE)
        return refuse_reach(self, node);
    scened_vec3 size = vec3_sub(box.max, box.min);
    double scale[3] = {size.x, size.y, size.z};
    if (wanted.kind >= SHAPE_PLANE)
        scale[wanted.facing = shape_facing(size)] = 1;
    affine fill = {basis_compose(QUAT_IDENTITY, vec3_from_doubles(scale)),
                   vec3_add(box.min, vec3_scale(size, 0.5))};
    affine placed = affine_multiply(place, &fill);
    const unit_shape *found;
    TRY(find_unit_shape(self, wanted, &found));
    return add_piece(self, node, &found->triangles, found->mesh, &placed);
}

// ---- Meshes from files -------------------------------------------------------------------------

static scened_status hold_file(gathering *self, const char *asset, const cached_file **file) {
    file_list *held = &self->own->files;
    for (size_t i = 0; i < held->count; i++)
        if (strcmp((*file = held->items[i])->asset, asset) == 0)
            return SCENED_OK;
    file_cache *files = self->world->files;
    if (!files)
        return REFUSE(self->error, "only a server's scene can read meshes from files");
    cached_file *fresh = ARRAY_RESERVE(*held, 1)
                             ? file_cache_hold(files, asset, &mesh_reader, self->world->must_finish)
                             : NULL;
    if (!fresh)
        return FAIL_MEMORY(self->error);
    *file = held->items[held->count++] = fresh;
    return SCENED_OK;
}

/// Gives each joint as a transform from the mesh's vertices to the shape's space. The vertices of
/// one that is missing stay with the mesh's node.
static void pose_joints(gathering *self, const model_skin *skin, const scened_id *found,
                        const affine *place, affine *joints) {
    node_storage *nodes = &self->world->scene->nodes;
    const affine *top = &self->own->placed;
    basis inverse = BASIS_IDENTITY;
    bool has_inverse = basis_invert(&top->axes, &inverse);
    affine to_shape = {basis_multiply(&self->axes, &inverse), {0, 0, 0}};
    for (size_t i = 0; i < skin->count; i++) {
        joints[i] = *place;
        if (!found[i] || !has_inverse)
            continue;
        id_set_add(&self->own->joints, found[i]);
        affine world = node_world(nodes, slot_of(nodes, found[i]));
        world.origin = vec3_sub(world.origin, top->origin);
        affine joint = affine_multiply(&to_shape, &world);
        joints[i] = affine_multiply(&joint, &skin->inverse_binds[i]);
    }
}

static scened_status add_skinned(gathering *self, scened_id node, const triangle_list *surface,
                                 const model_skin *skin, const affine *place) {
    if (skin->fault)
        return REFUSE(self->error, "%s", skin->fault);
    self->part->has_skin = true;
    scened_id *found = calloc(skin->count + 1, sizeof *found);
    affine_list joints = {calloc(skin->count + 1, sizeof(affine)), skin->count, skin->count};
    scened_status status = SCENED_OK;
    if (found && joints.items &&
        origin_find_joints(self->world->scene, node, skin->joints, skin->count, found)) {
        pose_joints(self, skin, found, place, joints.items);
        status = bake(self, node, surface, place, &joints);
    } else {
        status = FAIL_MEMORY(self->error);
    }
    free(found);
    free(joints.items);
    return status;
}

static scened_status add_model(gathering *self, scened_id node, const mesh_set *set, uint32_t index,
                               const affine *place) {
    scened_scene *scene = self->world->scene;
    const model *geometry = &set->geometry;
    model_use use = model_find_use(geometry, origin_index(scene, node, "gltfNode"), index);
    const model_surface *surface = &geometry->surfaces.items[use.surface];
    if (surface->fault || use.fault)
        return REFUSE(self->error, "%s", use.fault ? use.fault : surface->fault);
    uint32_t skin = origin_index(scene, node, "skin");
    if (skin < geometry->skins.count && surface->triangles.bindings.count > 0)
        return add_skinned(self, node, &surface->triangles, &geometry->skins.items[skin], place);
    if (!use.has_instances)
        return add_piece(self, node, &surface->triangles, set->meshes[use.surface], place);
    for (size_t i = 0; i < use.instance_count; i++) {
        affine placed = affine_multiply(place, &geometry->instances.items[use.first_instance + i]);
        TRY(add_piece(self, node, &surface->triangles, set->meshes[use.surface], &placed));
    }
    return SCENED_OK;
}

static scened_status take_model(gathering *self, scened_id node, const char *asset, uint32_t index,
                                const affine *place) {
    const cached_file *file;
    TRY(hold_file(self, asset, &file));
    self->is_waiting |= !file->is_ready;
    if (!file->is_ready)
        return SCENED_OK;
    if (file->failure.code != SCENED_OK)
        return FAIL(self->error, file->failure.code, "%s", file->failure.message);
    const mesh_set *set = (const void *)file->contents;
    if (index >= set->geometry.mesh_count)
        return REFUSE(self->error, "\"%.200s\" has no mesh %" PRIu32, asset, index);
    if (self->is_waiting || add_model(self, node, set, index, place) == SCENED_OK)
        return SCENED_OK;
    return error_add_context(self->error, "\"%.200s\"", asset);
}

// ---- Gathering a subtree's meshes --------------------------------------------------------------

/// A node of another type is not drawn, but it collides if it names a model and a mesh in that.
static scened_status take_mesh(gathering *self, scened_id node, const affine *place) {
    scened_scene *scene = self->world->scene;
    scened_node_info info;
    scened_get_info(scene, node, &info);
    bool is_mesh = strcmp(info.type, "mesh") == 0;
    if (!origin_asset(scene, node))
        return is_mesh ? take_shape(self, node, place) : SCENED_OK;
    const char *given = NULL;
    scened_get_prop(scene, node, "mesh", &given);
    uint32_t index = is_mesh && !given ? 0 : origin_index(scene, node, "mesh");
    if (index == GLTF_NONE)
        return SCENED_OK;
    cJSON *asset;
    TRY(json_parse_value(origin_asset(scene, node), &asset, self->error));
    scened_status status = is_mesh || asset_kind_of(asset->valuestring) == ASSET_MODEL
                               ? take_model(self, node, asset->valuestring, index, place)
                               : SCENED_OK;
    cJSON_Delete(asset);
    return status;
}

/// The axes of the body's node, less the rotation that its solid takes. A body that moves itself
/// loses a shear as soon as it does.
static basis top_axes(const body *own) {
    const basis *axes = &own->placed.axes;
    scened_quat rotation;
    scened_vec3 scale;
    basis_decompose(axes, &rotation, &scale);
    const double noise = 5e-5;
    if (body_moves_itself(own) || shear_of(axes, rotation, scale) <= noise * vec3_reach(scale))
        return basis_compose(QUAT_IDENTITY, own->scale);
    basis back = basis_from_quat(quat_inverse(rotation));
    return basis_multiply(&back, axes);
}

static affine local_of(const node_storage *nodes, slot node) {
    return (affine){node_axes(nodes, node), vec3_from_doubles(node_local(nodes, node)->position)};
}

static affine place_of_top(const gathering *self, slot top) {
    const node_storage *nodes = &self->world->scene->nodes;
    affine outer = {.axes = self->axes}, inner = {.axes = BASIS_IDENTITY};
    if (node_id(nodes, top) == self->own->node)
        return outer;
    for (slot node = top; node_id(nodes, node) != self->own->node;
         node = node_parent(nodes, node)) {
        affine local = local_of(nodes, node);
        inner = affine_multiply(&local, &inner);
    }
    return affine_multiply(&outer, &inner);
}

static scened_status gather(gathering *self) {
    const node_storage *nodes = &self->world->scene->nodes;
    slot top = slot_of(nodes, self->part->top);
    self->axes = top_axes(self->own);
    section_clear(self->world, self->part);
    for (slot node = top; node;) {
        if (section_ends_at(self->world, self->part, node_id(nodes, node))) {
            node = walk_past(nodes, top, node);
            continue;
        }
        self->places.count = node_depth(nodes, node) - node_depth(nodes, top);
        affine local = local_of(nodes, node);
        affine place = node == top
                           ? place_of_top(self, top)
                           : affine_multiply(&self->places.items[self->places.count - 1], &local);
        if (!ARRAY_PUSH(self->places, place) ||
            !section_claim(self->world, self->part, node_id(nodes, node)))
            return FAIL_MEMORY(self->error);
        TRY(take_mesh(self, node_id(nodes, node), &place));
        node = walk_parents_first(nodes, top, node);
    }
    self->own->piece_count += self->part->piece_count = self->pieces.count;
    self->own->baked_count += self->part->baked_count = self->baked_count;
    return SCENED_OK;
}

static scened_status join_pieces(const gathering *self) {
    body *own = self->own;
    if (self->pieces.count == 0)
        return REFUSE(self->error, "neither its node nor a descendant has a mesh with triangles");
    scened_vec3 middle = {0};
    bool is_flat = false;
    own->shape = own->settings.shape.kind == OUTLINE_MESH
                     ? shape_meshes(self->pieces.items, self->pieces.count)
                     : hull_create(self->pieces.items, self->pieces.count, &middle, &is_flat);
    own->centre = vec3_add(own->centre, middle);
    if (is_flat)
        return REFUSE(self->error, "its meshes are flat, so their hull has no volume");
    return own->shape ? SCENED_OK : FAIL_MEMORY(self->error);
}

static void release_files(body *own) {
    while (own->files.count)
        file_cache_release(own->files.items[--own->files.count]);
    free(own->files.items);
    own->files = (file_list){0};
}

static void gathering_free(gathering *self) {
    for (size_t i = 0; i < self->made.count; i++)
        mesh_release(self->made.items[i]);
    for (size_t i = 0; i < SHAPES_REMEMBERED; i++)
        triangles_free(&self->shapes[i].triangles);
    free(self->made.items);
    free(self->pieces.items);
    free(self->places.items);
}

static scened_status build_from_meshes(physics_world *self, body *own, scened_error *error) {
    if (!own->base && !(own->base = section_create(self, own, own->node)))
        return FAIL_MEMORY(error);
    gathering work = {.world = self, .own = own, .part = own->base, .error = error};
    if (self->must_finish)
        release_files(own);
    scened_status status = gather(&work);
    // The body's own shape cannot be empty, and a body that waits must have no solid at all.
    if (own->split.count && (status != SCENED_OK || work.is_waiting || !work.pieces.count)) {
        sections_merge(self, own);
        work.pieces.count = work.baked_count = 0;
        status = gather(&work);
    }
    if (status == SCENED_OK && !work.is_waiting)
        status = join_pieces(&work);
    if (status != SCENED_OK || !work.is_waiting)
        release_files(own);
    gathering_free(&work);
    return status;
}

bool collider_build_section(physics_world *self, section *one) {
    gathering work = {.world = self, .own = one->own, .part = one, .error = &(scened_error){0}};
    bool is_built = gather(&work) == SCENED_OK && !work.is_waiting;
    if (is_built && work.pieces.count)
        is_built = (one->shape = shape_meshes(work.pieces.items, work.pieces.count));
    if (is_built)
        release_files(one->own);
    gathering_free(&work);
    return is_built;
}

// ---- Shapes from parameters --------------------------------------------------------------------

static scened_status build_primitive(body *own, scened_error *error) {
    outline_kind kind = own->settings.shape.kind;
    scened_vec3 size = vec3_multiply(own->settings.shape.size, own->scale);
    size = (scened_vec3){fabs(size.x), fabs(size.y), fabs(size.z)};
    // What is round stays round under an uneven scale, and takes the largest.
    if (kind == OUTLINE_SPHERE)
        size.x = size.y = size.z = vec3_reach(size);
    if (kind == OUTLINE_CAPSULE)
        size.x = size.z = fmax(size.x, size.z);
    const double rounding = 1.001;
    if (fmin(size.x, fmin(size.y, size.z)) < MIN_BODY_SIZE / rounding ||
        vec3_reach(size) > MAX_BODY_SIZE * rounding)
        return REFUSE(error,
                      "its node's scale makes it %g by %g by %g, and each must be from %g to %g",
                      size.x, size.y, size.z, MIN_BODY_SIZE, MAX_BODY_SIZE);
    own->shape = kind == OUTLINE_BOX      ? shape_box(size)
                 : kind == OUTLINE_SPHERE ? shape_sphere(size.x / 2)
                                          : shape_capsule(size.x / 2, size.y);
    return own->shape ? SCENED_OK : FAIL_MEMORY(error);
}

scened_status collider_build(physics_world *self, body *own, scened_error *error) {
    assert(!own->shape && !own->solid);
    if (own->scale.x == 0 || own->scale.y == 0 || own->scale.z == 0)
        return REFUSE(error, "its node's scale in the world is zero along an axis");
    own->centre = vec3_multiply(own->settings.offset, own->scale);
    if (own->settings.shape.kind >= OUTLINE_HULL)
        return build_from_meshes(self, own, error);
    sections_forget(self, own);
    return build_primitive(own, error);
}

void collider_drop(physics_world *self, body *own) {
    assert(!own->solid);
    sections_merge(self, own);
    shape_free(own->shape);
    own->shape = NULL;
    release_files(own);
}
