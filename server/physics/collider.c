#include "server/physics/collider.h"

#include "server/assets/origin.h"
#include "server/assets/triangles.h"
#include "server/scene/propagate.h"

#include <inttypes.h>
#include <stdlib.h>

#define REFUSE(error, ...) FAIL((error), SCENED_INVALID_ARGUMENT, __VA_ARGS__)

enum {
    MAX_FILE_TRIANGLES = 8000000,
    BYTES_PER_TRIANGLE = 80, ///< With its share of the vertices and of the index.
};

// ---- The meshes of a file ----------------------------------------------------------------------

typedef struct mesh_set {
    ARRAY(engine_mesh *) meshes; ///< NULL for one without triangles.
    size_t triangle_count;
} mesh_set;

static scened_status count_mesh(mesh_set *set, const triangle_list *surface, scened_error *error) {
    if ((set->triangle_count += surface->indices.count / 3) > MAX_FILE_TRIANGLES)
        return FAIL(error, SCENED_LIMIT, "bodies take files of at most %d triangles",
                    MAX_FILE_TRIANGLES);
    return SCENED_OK;
}

static scened_status add_mesh(mesh_set *set, const triangle_list *surface, scened_error *error) {
    size_t count = surface->indices.count / 3;
    if (!ARRAY_PUSH(set->meshes, NULL))
        return FAIL_MEMORY(error);
    if (count && !(set->meshes.items[set->meshes.count - 1] =
                       engine_mesh_create(surface->positions.items, surface->positions.count / 3,
                                          surface->indices.items, count)))
        return FAIL_MEMORY(error);
    return SCENED_OK;
}

static scened_status visit_meshes(mesh_set *set, gltf *file,
                                  scened_status (*visit)(mesh_set *, const triangle_list *,
                                                         scened_error *),
                                  scened_error *error) {
    triangle_list surface = {0};
    scened_status status = SCENED_OK;
    for (uint32_t i = 0; status == SCENED_OK && i < file->lists[GLTF_MESHES].count; i++)
        if ((status = triangles_read(&surface, file, i, error)) == SCENED_OK)
            status = visit(set, &surface, error);
    triangles_free(&surface);
    return status;
}

/// Indexing takes far longer than reading, so it waits until the whole file is known to fit.
static scened_status read_meshes(void *set, gltf *file, scened_error *error) {
    TRY(visit_meshes(set, file, count_mesh, error));
    return visit_meshes(set, file, add_mesh, error);
}

static size_t weigh_meshes(const void *set) {
    return ((const mesh_set *)set)->triangle_count * BYTES_PER_TRIANGLE;
}

static void free_meshes(void *contents) {
    mesh_set *set = contents;
    for (size_t i = 0; i < set->meshes.count; i++)
        engine_mesh_release(set->meshes.items[i]);
    free(set->meshes.items);
}

static const file_reader mesh_reader = {sizeof(mesh_set), read_meshes, weigh_meshes, free_meshes};

// ---- Gathering a subtree's meshes --------------------------------------------------------------

typedef struct gathering {
    physics_world *world;
    body *own;
    ARRAY(engine_piece) pieces;
    ARRAY(affine) places; ///< At each depth below the body's node, in the shape's space.
    bool is_waiting;
    scened_error *error;
} gathering;

static scened_status hold_file(gathering *self, const char *asset, const cached_file **file) {
    file_list *held = &self->own->files;
    for (size_t i = 0; i < held->count; i++)
        if (strcmp((*file = held->items[i])->asset, asset) == 0)
            return SCENED_OK;
    stage *host = self->world->host;
    if (!host)
        return REFUSE(self->error, "only a server's scene can read meshes from files");
    // With the manual clock, a run must not depend on the speed of the disk.
    cached_file *fresh = ARRAY_RESERVE(*held, 1) ? file_cache_hold(host->files, asset, &mesh_reader,
                                                                   stage_is_manual(host))
                                                 : NULL;
    if (!fresh)
        return FAIL_MEMORY(self->error);
    *file = held->items[held->count++] = fresh;
    return SCENED_OK;
}

static scened_status add_piece(gathering *self, scened_id node, const engine_mesh *mesh,
                               const affine *place) {
    engine_piece piece = {.mesh = mesh, .pose.position = place->origin};
    basis_decompose(&place->axes, &piece.pose.rotation, &piece.scale);
    const double least_scale = 1e-9;
    // Artists hide things by scaling them to nothing.
    if (fmin(fabs(piece.scale.x), fmin(piece.scale.y, piece.scale.z)) < least_scale)
        return SCENED_OK;
    scened_box own = engine_mesh_bounds(mesh), box = affine_apply_box(place, &own);
    if (fmax(vec3_reach(box.min), vec3_reach(box.max)) > MAX_BODY_SIZE ||
        fmax(vec3_reach(own.min), vec3_reach(own.max)) > MAX_BODY_DISTANCE)
        return REFUSE(self->error, "the mesh of node %" PRIu64 " reaches farther than %g from it",
                      node, MAX_BODY_SIZE);
    return ARRAY_PUSH(self->pieces, piece) ? SCENED_OK : FAIL_MEMORY(self->error);
}

static scened_status take_mesh(gathering *self, scened_id node, const affine *place) {
    scened_scene *scene = self->world->scene;
    uint32_t index = origin_index(scene, node, "mesh");
    if (index == GLTF_NONE || !origin_asset(scene, node))
        return SCENED_OK;
    cJSON *asset;
    const cached_file *file;
    TRY(json_parse_value(origin_asset(scene, node), &asset, self->error));
    scened_status status = hold_file(self, asset->valuestring, &file);
    cJSON_Delete(asset);
    TRY(status);
    self->is_waiting |= !file->is_ready;
    if (!file->is_ready)
        return SCENED_OK;
    if (file->failure.code != SCENED_OK)
        return FAIL(self->error, file->failure.code, "%s", file->failure.message);
    const mesh_set *set = (const void *)file->contents;
    if (index >= set->meshes.count)
        return REFUSE(self->error, "\"%.200s\" has no mesh %" PRIu32, file->asset, index);
    const engine_mesh *mesh = set->meshes.items[index];
    return mesh ? add_piece(self, node, mesh, place) : SCENED_OK;
}

/// A descendant with a body of its own keeps its subtree to itself.
static scened_status gather(gathering *self) {
    const node_storage *nodes = &self->world->scene->nodes;
    slot top = slot_of(nodes, self->own->node);
    for (slot node = top; node;) {
        if (node != top && world_find(self->world, nodes->ids[node])) {
            node = walk_past(nodes->links, top, node);
            continue;
        }
        affine place = {.axes = basis_compose(QUAT_IDENTITY, self->own->scale)};
        self->places.count = nodes->records[node].depth - nodes->records[top].depth;
        if (node != top) {
            affine local = {node_axes(nodes, node),
                            vec3_from_doubles(nodes->locals[node].position)};
            place = affine_multiply(&self->places.items[self->places.count - 1], &local);
        }
        if (!ARRAY_PUSH(self->places, place))
            return FAIL_MEMORY(self->error);
        TRY(take_mesh(self, nodes->ids[node], &place));
        node = walk_parents_first(nodes->links, top, node);
    }
    return SCENED_OK;
}

static scened_status join_pieces(const gathering *self) {
    body *own = self->own;
    if (self->pieces.count == 0)
        return REFUSE(self->error, "neither its node nor a descendant has a mesh from a glTF file");
    scened_vec3 middle = {0};
    bool is_flat = false;
    own->shape = own->settings.shape.kind == OUTLINE_MESH
                     ? engine_triangles(self->pieces.items, self->pieces.count)
                     : engine_hull(self->pieces.items, self->pieces.count, &middle, &is_flat);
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

static scened_status build_from_meshes(physics_world *self, body *own, scened_error *error) {
    gathering work = {.world = self, .own = own, .error = error};
    scened_status status = gather(&work);
    if (status == SCENED_OK && !work.is_waiting)
        status = join_pieces(&work);
    if (status != SCENED_OK || !work.is_waiting)
        release_files(own);
    free(work.pieces.items);
    free(work.places.items);
    return status;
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
    own->shape = kind == OUTLINE_BOX      ? engine_box(size)
                 : kind == OUTLINE_SPHERE ? engine_sphere(size.x / 2)
                                          : engine_capsule(size.x / 2, size.y);
    return own->shape ? SCENED_OK : FAIL_MEMORY(error);
}

scened_status collider_build(physics_world *self, body *own, scened_error *error) {
    if (own->scale.x == 0 || own->scale.y == 0 || own->scale.z == 0)
        return REFUSE(error, "its node's scale in the world is zero along an axis");
    own->centre = vec3_multiply(own->settings.offset, own->scale);
    return own->settings.shape.kind >= OUTLINE_HULL ? build_from_meshes(self, own, error)
                                                    : build_primitive(own, error);
}

void collider_drop(body *own) {
    engine_shape_release(own->shape);
    own->shape = NULL;
    release_files(own);
}
