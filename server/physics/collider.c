// Builds a body's shape, from its parameters and its node's scale or from the meshes under it.
//
// For a hull or a mesh, a walk through the node's subtree gathers a piece for each built-in shape
// and each mesh of a model. A model is read on a worker and indexed once for all bodies. While one
// is being read, the body holds the file and has no shape, and the next try walks again.
#include "server/assets/model.h"
#include "server/physics/world.h"

#include <inttypes.h>
#include <stdlib.h>

/// Leaving out a shear may move a vertex this far.
#define SHEAR_TOLERANCE 1e-4
/// Artists hide things by scaling them to nothing.
#define LEAST_SCALE 1e-9

enum {
    MAX_PIECES = 1000000,
    MAX_MODEL_TRIANGLES = 8000000,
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

// ---- The meshes of a file -----------------------------------------------------------------------
// An item that cannot be decoded has a `fault`, and spoils only what uses it.

typedef struct model_surface {
    triangle_list triangles;
    triangle_mesh *mesh; ///< Their index, or NULL if there are none.
    char *fault;
} model_surface;

typedef struct model_skin {
    size_t count;
    uint32_t *joints; ///< Indices of glTF nodes.
    affine *inverse_binds;
    char *fault;
} model_skin;

/// How a glTF node draws its mesh.
typedef struct model_use {
    uint32_t mesh;
    size_t surface;
    bool has_instances;
    size_t first_instance, instance_count;
    char *fault;
} model_use;

typedef struct model {
    /// One for each mesh, and then one for each node that has morph weights of its own.
    ARRAY(model_surface) surfaces;
    size_t mesh_count, triangle_count, vertex_count;
    ARRAY(model_skin) skins;
    ARRAY(model_use) uses; ///< Only of the nodes with weights or instances.
    id_map use_numbers;    ///< For each of those nodes, its place there from 1.
    affine_list instances;
} model;

/// Keeps the failure of one item as its fault. Only a limit stops the whole.
static scened_status keep_fault(const gltf *file, scened_status status, char **fault) {
    if (status == SCENED_OK || status == SCENED_LIMIT)
        return status;
    return (*fault = strdup(file->error->message)) ? SCENED_OK : FAIL_MEMORY(file->error);
}

static scened_status read_surface(model *self, gltf *file, uint32_t mesh, const cJSON *weights) {
    if (!ARRAY_PUSH(self->surfaces, (model_surface){0}))
        return FAIL_MEMORY(file->error);
    model_surface *own = &self->surfaces.items[self->surfaces.count - 1];
    TRY(keep_fault(file, triangles_read(&own->triangles, file, mesh, weights), &own->fault));
    self->triangle_count += own->triangles.indices.count / 3;
    self->vertex_count += own->triangles.positions.count / 3;
    if (own->fault)
        triangles_free(&own->triangles);
    if (self->triangle_count > MAX_MODEL_TRIANGLES ||
        self->vertex_count > 3 * (size_t)MAX_MODEL_TRIANGLES)
        return FAIL(file->error, SCENED_LIMIT,
                    "bodies take files of at most %d triangles and %d vertices",
                    MAX_MODEL_TRIANGLES, 3 * MAX_MODEL_TRIANGLES);
    return SCENED_OK;
}

static scened_status read_skin(model_skin *own, gltf *file, uint32_t index) {
    TRY(gltf_check_item(file, GLTF_SKINS, index));
    const cJSON *json = gltf_item(file, GLTF_SKINS, index), *joints = gltf_field(json, "joints");
    gltf_accessor *matrices;
    TRY(gltf_read_accessor(file, json, "inverseBindMatrices", &matrices));
    if (matrices)
        TRY(gltf_decode(file, matrices));
    if (matrices && (matrices->width != 16 || !matrices->is_finite))
        return GLTF_FAIL(file, "accessors[%" PRIu32 "] must be MAT4, and finite", matrices->index);
    size_t count = (size_t)cJSON_GetArraySize(joints);
    own->joints = calloc(count + 1, sizeof *own->joints);
    own->inverse_binds = calloc(count + 1, sizeof *own->inverse_binds);
    if (!own->joints || !own->inverse_binds)
        return FAIL_MEMORY(file->error);
    for (const cJSON *each = joints ? joints->child : NULL; each; each = each->next, own->count++) {
        scened_mat4 matrix = affine_to_mat4(&(affine){.axes = BASIS_IDENTITY});
        for (size_t i = 0; matrices && own->count < matrices->elements.count && i < 16; i++)
            matrix.m[i] = matrices->floats[16 * own->count + i];
        own->joints[own->count] = gltf_index_in(each);
        own->inverse_binds[own->count] = affine_from_mat4(&matrix);
    }
    return SCENED_OK;
}

static scened_status read_use(model *self, gltf *file, uint32_t node) {
    const cJSON *json = gltf_item(file, GLTF_NODES, node), *weights = gltf_field(json, "weights");
    uint32_t mesh = gltf_index_in(json_get(json, "mesh"));
    model_use use = {.mesh = mesh,
                     .surface = weights ? self->surfaces.count : mesh,
                     .has_instances = gltf_has_instances(json),
                     .first_instance = self->instances.count};
    if (mesh >= self->mesh_count || (!weights && !use.has_instances))
        return SCENED_OK;
    if (!ARRAY_RESERVE(self->uses, 1) ||
        !id_map_set(&self->use_numbers, node, (uint32_t)self->uses.count + 1))
        return FAIL_MEMORY(file->error);
    if (weights)
        TRY(read_surface(self, file, mesh, weights));
    if (use.has_instances) {
        scened_status status = gltf_read_instances(file, node, &self->instances);
        TRY(keep_fault(file, gltf_within(file, "nodes", node, status), &use.fault));
    }
    use.instance_count = self->instances.count - use.first_instance;
    self->uses.items[self->uses.count++] = use;
    return SCENED_OK;
}

static scened_status read_model(void *contents, gltf *file, size_t *weight) {
    model *self = contents;
    self->mesh_count = file->lists[GLTF_MESHES].count;
    for (uint32_t i = 0; i < self->mesh_count; i++)
        TRY(read_surface(self, file, i, NULL));
    for (uint32_t i = 0; i < file->lists[GLTF_SKINS].count; i++) {
        if (!ARRAY_PUSH(self->skins, (model_skin){0}))
            return FAIL_MEMORY(file->error);
        model_skin *own = &self->skins.items[i];
        TRY(keep_fault(file, read_skin(own, file, i), &own->fault));
    }
    for (uint32_t i = 0; i < file->lists[GLTF_NODES].count; i++)
        TRY(read_use(self, file, i));
    // Indexing takes far longer than reading, so it waits until the whole file is known to fit.
    for (size_t i = 0; i < self->surfaces.count; i++)
        TRY(index_triangles(&self->surfaces.items[i].triangles, &self->surfaces.items[i].mesh,
                            file->error));
    *weight += self->triangle_count * BYTES_PER_TRIANGLE + self->instances.count * sizeof(affine);
    return SCENED_OK;
}

static void free_model(void *contents) {
    model *self = contents;
    for (size_t i = 0; i < self->surfaces.count; i++) {
        triangles_free(&self->surfaces.items[i].triangles);
        mesh_release(self->surfaces.items[i].mesh);
        free(self->surfaces.items[i].fault);
    }
    for (size_t i = 0; i < self->skins.count; i++) {
        free(self->skins.items[i].joints);
        free(self->skins.items[i].inverse_binds);
        free(self->skins.items[i].fault);
    }
    for (size_t i = 0; i < self->uses.count; i++)
        free(self->uses.items[i].fault);
    free(self->surfaces.items);
    free(self->skins.items);
    free(self->uses.items);
    id_map_free(&self->use_numbers);
    free(self->instances.items);
}

static const file_reader model_reader = {sizeof(model), read_model, free_model};

/// A node that has another mesh in the file, or is not there, draws this one plainly.
static model_use find_use(const model *self, uint32_t gltf_node, uint32_t mesh) {
    uint32_t number = id_map_get(&self->use_numbers, gltf_node);
    if (number && self->uses.items[number - 1].mesh == mesh)
        return self->uses.items[number - 1];
    return (model_use){.mesh = mesh, .surface = mesh};
}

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
    section *into;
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
    scened_status status = !triangles_bake(surface, place, joints, &baked, &origin)
                               ? FAIL_MEMORY(self->error)
                           : vec3_reach(origin) > MAX_BODY_SIZE ? refuse_reach(self, node)
                                                                : make_mesh(self, &baked, &mesh);
    triangles_free(&baked);
    if (!mesh)
        return status;
    if (box_reach(box_move(mesh_bounds(mesh), origin)) > MAX_BODY_SIZE)
        return refuse_reach(self, node);
    return push_piece(self, (mesh_piece){mesh, {origin, QUAT_IDENTITY}, {1, 1, 1}, node});
}

/// The most that a rotation and a scale misplace a point within a unit cube, against `axes`.
static double shear_error(const basis *axes, scened_quat rotation, scened_vec3 scale) {
    basis square = basis_compose(rotation, scale);
    return vec3_length(vec3_sub(axes->x, square.x)) + vec3_length(vec3_sub(axes->y, square.y)) +
           vec3_length(vec3_sub(axes->z, square.z));
}

/// `mesh` is the index of `surface`, or NULL if that is empty.
static scened_status add_piece(gathering *self, scened_id node, const triangle_list *surface,
                               const triangle_mesh *mesh, const affine *place) {
    mesh_piece piece = {.mesh = mesh, .pose.position = place->origin, .source = node};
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
        shear_error(&place->axes, piece.pose.rotation, piece.scale) * box_reach(own) > tolerance)
        return bake(self, node, surface, place, NULL);
    return push_piece(self, piece);
}

// ---- Built-in shapes ---------------------------------------------------------------------------

static scened_status build_unit_shape(gathering *self, unit_shape *own) {
    double half[3] = {0.5, 0.5, 0.5};
    if (own->kind >= SHAPE_PLANE)
        half[own->facing] = 0;
    shape_mesh built;
    shape_build(
        &(shape_form){own->kind, own->hole, box_around(vec3_all(0), vec3_from_doubles(half))},
        &built);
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
    shape_form form = shape_form_of(scene, node, props);
    cJSON_Delete(props);
    if (form.kind == SHAPE_KINDS)
        return SCENED_OK;
    unit_shape wanted = {.kind = form.kind, .hole = form.hole};
    scened_box box = form.bounds;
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

static scened_status hold_file(gathering *self, blob *kept, const char *asset,
                               const cached_file **file) {
    file_list *held = &self->own->files;
    for (size_t i = 0; i < held->count; i++)
        if ((*file = held->items[i])->kept == kept && strcmp((*file)->asset, asset) == 0)
            return SCENED_OK;
    file_cache *files = self->world->files;
    if (!files)
        return REFUSE(self->error, "only a server's scene can read meshes from files");
    cached_file *fresh =
        ARRAY_RESERVE(*held, 1)
            ? file_cache_hold(files, kept, asset, &model_reader, self->world->must_finish)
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
    self->into->has_skin = true;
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

static scened_status add_model(gathering *self, scened_id node, const model *geometry,
                               uint32_t index, const affine *place) {
    scened_scene *scene = self->world->scene;

    model_use use = find_use(geometry, origin_index(scene, node, "gltfNode"), index);
    const model_surface *surface = &geometry->surfaces.items[use.surface];
    if (surface->fault || use.fault)
        return REFUSE(self->error, "%s", use.fault ? use.fault : surface->fault);
    uint32_t skin = origin_index(scene, node, "skin");
    if (skin < geometry->skins.count && surface->triangles.bindings.count > 0)
        return add_skinned(self, node, &surface->triangles, &geometry->skins.items[skin], place);
    if (!use.has_instances)
        return add_piece(self, node, &surface->triangles, surface->mesh, place);
    for (size_t i = 0; i < use.instance_count; i++) {
        affine placed = affine_multiply(place, &geometry->instances.items[use.first_instance + i]);
        TRY(add_piece(self, node, &surface->triangles, surface->mesh, &placed));
    }
    return SCENED_OK;
}

static scened_status take_model(gathering *self, scened_id node, const char *asset, uint32_t index,
                                const affine *place) {
    if (origin_is_lost(self->world->scene, node))
        return REFUSE(self->error, "a mesh of \"%.200s\" is lost: " LOST_CONTENT, asset);
    const cached_file *file;
    TRY(hold_file(self, origin_content(self->world->scene, node), asset, &file));
    self->is_waiting |= !file->is_ready;
    if (!file->is_ready)
        return SCENED_OK;
    if (file->failure.code != SCENED_OK)
        return FAIL(self->error, file->failure.code, "%s", file->failure.message);
    const model *geometry = (const void *)file->contents;
    if (index >= geometry->mesh_count)
        return REFUSE(self->error, "\"%.200s\" has no mesh %" PRIu32, asset, index);
    if (self->is_waiting || add_model(self, node, geometry, index, place) == SCENED_OK)
        return SCENED_OK;
    return error_add_context(self->error, "\"%.200s\"", asset);
}

// ---- Gathering a subtree's meshes --------------------------------------------------------------

/// A node of another type is not drawn, but it collides if it names a model and a mesh in that.
static scened_status take_mesh(gathering *self, scened_id node, const affine *place) {
    scened_scene *scene = self->world->scene;
    bool is_mesh = origin_is_mesh(scene, node);
    if (!origin_asset(scene, node))
        return is_mesh ? take_shape(self, node, place) : SCENED_OK;
    uint32_t index = origin_mesh(scene, node);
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
    if (body_moves_itself(own) || shear_error(axes, rotation, scale) <= noise * vec3_reach(scale))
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
    slot top = slot_of(nodes, self->into->top);
    self->axes = top_axes(self->own);
    section_clear(self->world, self->into);
    for (slot node = top; node;) {
        if (section_ends_at(self->world, self->into, node_id(nodes, node))) {
            node = walk_past(nodes, top, node);
            continue;
        }
        self->places.count = node_depth(nodes, node) - node_depth(nodes, top);
        affine local = local_of(nodes, node);
        affine place = node == top
                           ? place_of_top(self, top)
                           : affine_multiply(&self->places.items[self->places.count - 1], &local);
        if (!ARRAY_PUSH(self->places, place) ||
            !section_claim(self->world, self->into, node_id(nodes, node)))
            return FAIL_MEMORY(self->error);
        TRY(take_mesh(self, node_id(nodes, node), &place));
        node = walk_parents_first(nodes, top, node);
    }
    self->own->piece_count += self->into->piece_count = self->pieces.count;
    self->own->baked_count += self->into->baked_count = self->baked_count;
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

void collider_release_files(body *own) {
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
    gathering work = {.world = self, .own = own, .into = own->base, .error = error};
    if (self->must_finish)
        collider_release_files(own);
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
        collider_release_files(own);
    gathering_free(&work);
    return status;
}

bool collider_build_section(physics_world *self, section *one) {
    gathering work = {.world = self, .own = one->own, .into = one, .error = &(scened_error){0}};
    bool is_built = gather(&work) == SCENED_OK && !work.is_waiting;
    if (is_built && work.pieces.count)
        is_built = (one->shape = shape_meshes(work.pieces.items, work.pieces.count));
    if (is_built)
        collider_release_files(one->own);
    gathering_free(&work);
    return is_built;
}

// ---- Shapes from parameters --------------------------------------------------------------------

static scened_status build_primitive(body *own, scened_error *error) {
    outline_kind kind = own->settings.shape.kind;
    scened_vec3 size = vec3_abs(vec3_multiply(own->settings.shape.size, own->scale));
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
