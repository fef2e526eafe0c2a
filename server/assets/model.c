#include "server/assets/model.h"

#include "server/assets/gltf_data.h"

#include <inttypes.h>
#include <stdlib.h>

/// Keeps the failure of one part as its fault. Only a limit stops the whole.
static scened_status keep_fault(scened_status status, char **fault, scened_error *error) {
    if (status == SCENED_OK || status == SCENED_LIMIT)
        return status;
    return (*fault = strdup(error->message)) ? SCENED_OK : FAIL_MEMORY(error);
}

static scened_status add_surface(model *self, gltf *file, uint32_t mesh, const cJSON *weights,
                                 scened_error *error) {
    if (!ARRAY_PUSH(self->surfaces, (model_surface){0}))
        return FAIL_MEMORY(error);
    model_surface *own = &self->surfaces.items[self->surfaces.count - 1];
    TRY(keep_fault(triangles_read(&own->triangles, file, mesh, weights, error), &own->fault,
                   error));
    self->triangle_count += own->triangles.indices.count / 3;
    self->vertex_count += own->triangles.positions.count / 3;
    if (own->fault)
        triangles_free(&own->triangles);
    if (self->triangle_count > MAX_MODEL_TRIANGLES || self->vertex_count > 3 * MAX_MODEL_TRIANGLES)
        return FAIL(error, SCENED_LIMIT,
                    "bodies take files of at most %d triangles and %d vertices",
                    MAX_MODEL_TRIANGLES, 3 * MAX_MODEL_TRIANGLES);
    return SCENED_OK;
}

static scened_status read_skin(model_skin *own, gltf *file, uint32_t index, scened_error *error) {
    TRY(gltf_check_item(file, GLTF_SKINS, index, error));
    const cJSON *json = gltf_item(file, GLTF_SKINS, index), *joints = gltf_field(json, "joints");
    uint32_t accessor;
    TRY(gltf_read_index(file, json, "inverseBindMatrices", GLTF_ACCESSORS, &accessor, error));
    const gltf_accessor *matrices = accessor == GLTF_NONE ? NULL : &file->accessors[accessor];
    if (matrices)
        TRY(gltf_decode(file, accessor, error));
    if (matrices && (matrices->width != 16 || !matrices->is_finite))
        return GLTF_FAIL(error, "accessors[%" PRIu32 "] must be MAT4, and finite", accessor);
    size_t count = (size_t)cJSON_GetArraySize(joints);
    own->joints = calloc(count + 1, sizeof *own->joints);
    own->inverse_binds = calloc(count + 1, sizeof *own->inverse_binds);
    if (!own->joints || !own->inverse_binds)
        return FAIL_MEMORY(error);
    for (const cJSON *each = joints ? joints->child : NULL; each; each = each->next, own->count++) {
        scened_mat4 matrix = affine_to_mat4(&(affine){.axes = BASIS_IDENTITY});
        for (size_t i = 0; matrices && own->count < matrices->elements.count && i < 16; i++)
            matrix.m[i] = matrices->floats[16 * own->count + i];
        own->joints[own->count] = gltf_index_in(each);
        own->inverse_binds[own->count] = affine_from_mat4(&matrix);
    }
    return SCENED_OK;
}

static scened_status add_use(model *self, gltf *file, uint32_t node, scened_error *error) {
    const cJSON *json = gltf_item(file, GLTF_NODES, node), *weights = gltf_field(json, "weights");
    uint32_t mesh = gltf_index_in(json_get(json, "mesh"));
    model_use use = {.gltf_node = node,
                     .mesh = mesh,
                     .surface = weights ? self->surfaces.count : mesh,
                     .has_instances = gltf_has_instances(json),
                     .first_instance = self->instances.count};
    if (mesh >= self->mesh_count || (!weights && !use.has_instances))
        return SCENED_OK;
    if (!ARRAY_RESERVE(self->uses, 1))
        return FAIL_MEMORY(error);
    if (weights)
        TRY(add_surface(self, file, mesh, weights, error));
    if (use.has_instances)
        TRY(keep_fault(gltf_within("nodes", node,
                                   gltf_read_instances(file, node, &self->instances, error), error),
                       &use.fault, error));
    use.instance_count = self->instances.count - use.first_instance;
    self->uses.items[self->uses.count++] = use;
    return SCENED_OK;
}

scened_status model_read(model *self, gltf *file, scened_error *error) {
    self->mesh_count = file->lists[GLTF_MESHES].count;
    for (uint32_t i = 0; i < self->mesh_count; i++)
        TRY(add_surface(self, file, i, NULL, error));
    for (uint32_t i = 0; i < file->lists[GLTF_SKINS].count; i++) {
        if (!ARRAY_PUSH(self->skins, (model_skin){0}))
            return FAIL_MEMORY(error);
        model_skin *own = &self->skins.items[i];
        TRY(keep_fault(read_skin(own, file, i, error), &own->fault, error));
    }
    for (uint32_t i = 0; i < file->lists[GLTF_NODES].count; i++)
        TRY(add_use(self, file, i, error));
    return SCENED_OK;
}

void model_free(model *self) {
    for (size_t i = 0; i < self->surfaces.count; i++) {
        triangles_free(&self->surfaces.items[i].triangles);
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
    free(self->instances.items);
    *self = (model){0};
}

static int compare_use(const void *gltf_node, const void *use) {
    uint32_t wanted = *(const uint32_t *)gltf_node, own = ((const model_use *)use)->gltf_node;
    return (wanted > own) - (wanted < own);
}

model_use model_find_use(const model *self, uint32_t gltf_node, uint32_t mesh) {
    const model_use *found =
        self->uses.count
            ? bsearch(&gltf_node, self->uses.items, self->uses.count, sizeof *found, compare_use)
            : NULL;
    return found && found->mesh == mesh ? *found : (model_use){.mesh = mesh, .surface = mesh};
}

// ---- Baking ------------------------------------------------------------------------------------

static scened_vec3 transform_point(const affine *transform, scened_vec3 point) {
    return vec3_add(basis_apply(&transform->axes, point), transform->origin);
}

static scened_vec3 place_vertex(const triangle_list *surface, size_t vertex, const affine *place,
                                const affine_list *joints) {
    scened_vec3 point = vec3_from_floats(&surface->positions.items[3 * vertex]), sum = {0};
    double total = 0;
    for (size_t i = 0; joints && vertex < surface->bindings.count && i < JOINTS_PER_VERTEX; i++) {
        const vertex_binding *bound = &surface->bindings.items[vertex];
        if (bound->weights[i] == 0 || bound->joints[i] >= joints->count)
            continue;
        scened_vec3 moved = transform_point(&joints->items[bound->joints[i]], point);
        sum = vec3_add(sum, vec3_scale(moved, bound->weights[i]));
        total += bound->weights[i];
    }
    return total > 0 ? vec3_scale(sum, 1 / total) : transform_point(place, point);
}

static double clamp_to_float(double value) {
    return fmax(fmin(value, FLT_MAX), -FLT_MAX);
}

bool model_bake(const triangle_list *surface, const affine *place, const affine_list *joints,
                triangle_list *baked, scened_vec3 *origin) {
    *origin = (scened_vec3){0};
    if (surface->indices.count == 0)
        return true;
    if (!ARRAY_RESERVE(baked->positions, surface->positions.count) ||
        !ARRAY_RESERVE(baked->indices, surface->indices.count))
        return false;
    *origin = place_vertex(surface, surface->indices.items[0], place, joints);
    for (size_t i = 0; i < surface->positions.count / 3; i++) {
        scened_vec3 at = vec3_sub(place_vertex(surface, i, place, joints), *origin);
        vec3_to_floats(
            (scened_vec3){clamp_to_float(at.x), clamp_to_float(at.y), clamp_to_float(at.z)},
            &baked->positions.items[3 * i]);
    }
    memcpy(baked->indices.items, surface->indices.items, surface->indices.count * sizeof(uint32_t));
    baked->positions.count = surface->positions.count;
    baked->indices.count = surface->indices.count;
    triangles_drop_flat(baked);
    return true;
}
