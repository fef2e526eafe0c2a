#include "server/assets/triangles.h"

#include "protocol/support/math3d.h"
#include "server/assets/draco/decoder.h"
#include "server/assets/gltf_data.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    MODE_TRIANGLES = 4,
    MODE_STRIP = 5,
    MODE_FAN = 6,
};

typedef struct primitive {
    const cJSON *json;
    size_t mode;
    const gltf_accessor *points, *indices; ///< `indices` may be NULL.
} primitive;

static scened_status refuse_size(scened_error *error) {
    return FAIL(error, SCENED_LIMIT, "a body takes meshes of at most %d triangles and %d vertices",
                MAX_MESH_TRIANGLES, MAX_MESH_VERTICES);
}

/// Leaves `points` NULL if the primitive has no surface.
static scened_status open_primitive(gltf *file, const cJSON *json, primitive *own,
                                    scened_error *error) {
    *own = (primitive){.json = json, .mode = MODE_TRIANGLES};
    TRY(gltf_read_size(json, "mode", &own->mode, error));
    if (own->mode < MODE_TRIANGLES || own->mode > MODE_FAN)
        return SCENED_OK;
    TRY(gltf_decode_part(file, json, GLTF_INDICES, &own->indices, error));
    return gltf_decode_part(file, json, GLTF_POSITIONS, &own->points, error);
}

static scened_status check_primitive(gltf *file, uint32_t mesh, const cJSON *json,
                                     scened_error *error) {
    primitive own;
    if (!draco_is_built_in() && gltf_extension(json, "KHR_draco_mesh_compression"))
        return SCENED_OK;
    TRY(open_primitive(file, json, &own, error));
    if (own.points && !own.points->is_finite)
        GLTF_WARN(file, GLTF_MESHES, mesh, "%s",
                  "a position is not finite, so its triangles are left out");
    if (own.points && own.indices && own.indices->elements.count > 0 &&
        own.indices->largest >= (double)own.points->elements.count)
        GLTF_WARN(file, GLTF_MESHES, mesh,
                  "an index is %.0f, but there are %zu positions, so its triangle is left out",
                  own.indices->largest, own.points->elements.count);
    return SCENED_OK;
}

scened_status triangles_check(gltf *file, uint32_t mesh, scened_error *error) {
    const cJSON *json;
    TRY(gltf_check_packing(file, mesh, error));
    TRY(gltf_read_first(gltf_item(file, GLTF_MESHES, mesh), "primitives", &json, error));
    for (size_t i = 0; json; json = json->next, i++)
        if (check_primitive(file, mesh, json, error) != SCENED_OK)
            return error_add_context(error, "meshes[%" PRIu32 "]: primitives[%zu]", mesh, i);
    return SCENED_OK;
}

// ---- Vertices ----------------------------------------------------------------------------------

static scened_status apply_morphs(gltf *file, const primitive *own, const cJSON *weights,
                                  float *positions, scened_error *error) {
    const cJSON *target, *weight = cJSON_IsArray(weights) ? weights->child : NULL;
    TRY(gltf_read_first(own->json, "targets", &target, error));
    for (; target && weight; target = target->next, weight = weight->next) {
        uint32_t index;
        TRY(gltf_read_index(file, target, "POSITION", GLTF_ACCESSORS, &index, error));
        double share = cJSON_GetNumberValue(weight);
        if (index == GLTF_NONE || share == 0 || !fits_float(share) ||
            file->accessors[index].width != 3)
            continue;
        TRY(gltf_decode(file, index, error));
        const gltf_accessor *moves = &file->accessors[index];
        for (size_t i = 0; i < 3 * own->points->elements.count && i < 3 * moves->elements.count;
             i++)
            positions[i] += (float)share * moves->floats[i];
    }
    return SCENED_OK;
}

/// As in three.js, weights are made to add up to 1, and the first joint takes over if all are 0.
static vertex_binding bind_vertex(const float *joints, const float *weights) {
    vertex_binding bound = {0};
    float sum = 0;
    for (size_t i = 0; i < JOINTS_PER_VERTEX; i++)
        sum += fabsf(weights[i]);
    for (size_t i = 0; i < JOINTS_PER_VERTEX; i++) {
        bound.joints[i] =
            (uint16_t)(joints[i] >= 0 && joints[i] < UINT16_MAX ? joints[i] : UINT16_MAX);
        bound.weights[i] = sum > 0 && isfinite(sum) ? fabsf(weights[i]) / sum : (float)(i == 0);
    }
    return bound;
}

/// The primitive's vertices are the last in the list, from `first` on.
static scened_status append_bindings(triangle_list *self, gltf *file, const primitive *own,
                                     size_t first, scened_error *error) {
    const gltf_accessor *joints, *weights;
    TRY(gltf_decode_part(file, own->json, GLTF_JOINTS, &joints, error));
    TRY(gltf_decode_part(file, own->json, GLTF_WEIGHTS, &weights, error));
    if (!(joints && weights) && self->bindings.count == 0)
        return SCENED_OK;
    size_t end = self->positions.count / 3;
    if (!ARRAY_RESERVE(self->bindings, end - self->bindings.count))
        return FAIL_MEMORY(error);
    for (size_t at = self->bindings.count; at < end; at++) {
        size_t i = at - first;
        bool is_bound = at >= first && joints && weights && i < joints->elements.count &&
                        i < weights->elements.count;
        self->bindings.items[at] =
            is_bound ? bind_vertex(&joints->floats[4 * i], &weights->floats[4 * i])
                     : (vertex_binding){0};
    }
    self->bindings.count = end;
    return SCENED_OK;
}

// ---- Triangles ---------------------------------------------------------------------------------

/// Which of the primitive's elements is corner number `corner` of a triangle.
static size_t element_of(const primitive *own, size_t triangle, size_t corner) {
    if (own->mode == MODE_TRIANGLES)
        return 3 * triangle + corner;
    return own->mode == MODE_FAN && corner == 0      ? 0
           : own->mode == MODE_STRIP && triangle % 2 ? triangle + 2 - corner
                                                     : triangle + corner;
}

static void append_triangle(triangle_list *self, const primitive *own, size_t first,
                            size_t triangle) {
    uint32_t *corners = &self->indices.items[self->indices.count];
    for (size_t corner = 0; corner < 3; corner++) {
        size_t element = element_of(own, triangle, corner);
        // Indices are decoded as floats, which hold every number up to MAX_MESH_VERTICES.
        double index = own->indices ? own->indices->floats[element] : (double)element;
        if (!(index >= 0 && index < (double)own->points->elements.count))
            return;
        corners[corner] = (uint32_t)(first + (size_t)index);
        if (!vec3_is_finite(vec3_from_floats(&self->positions.items[3 * corners[corner]])))
            return;
    }
    self->indices.count += 3;
}

static scened_status append(triangle_list *self, gltf *file, const cJSON *json,
                            const cJSON *weights, scened_error *error) {
    primitive own;
    TRY(open_primitive(file, json, &own, error));
    size_t vertices = own.points ? own.points->elements.count : 0;
    size_t elements = own.indices ? own.indices->elements.count : vertices;
    size_t triangles = own.mode == MODE_TRIANGLES ? elements / 3 : elements < 3 ? 0 : elements - 2;
    size_t first = self->positions.count / 3;
    if (triangles == 0 || vertices == 0)
        return SCENED_OK;
    if (first + vertices > MAX_MESH_VERTICES ||
        self->indices.count / 3 + triangles > MAX_MESH_TRIANGLES)
        return refuse_size(error);
    if (!ARRAY_RESERVE(self->positions, 3 * vertices) ||
        !ARRAY_RESERVE(self->indices, 3 * triangles))
        return FAIL_MEMORY(error);
    float *positions = &self->positions.items[3 * first];
    memcpy(positions, own.points->floats, 3 * vertices * sizeof(float));
    self->positions.count += 3 * vertices;
    TRY(apply_morphs(file, &own, weights, positions, error));
    for (size_t triangle = 0; triangle < triangles; triangle++)
        append_triangle(self, &own, first, triangle);
    // No triangle has these now, but the engine takes only finite numbers.
    for (size_t i = 0; i < 3 * vertices; i++)
        positions[i] = isfinite(positions[i]) ? positions[i] : 0;
    return append_bindings(self, file, &own, first, error);
}

scened_status triangles_read(triangle_list *self, gltf *file, uint32_t mesh, const cJSON *weights,
                             scened_error *error) {
    const cJSON *item = gltf_item(file, GLTF_MESHES, mesh), *json;
    TRY(gltf_check_item(file, GLTF_MESHES, mesh, error));
    TRY(gltf_read_first(item, "primitives", &json, error));
    for (size_t i = 0; json; json = json->next, i++)
        if (append(self, file, json, weights ? weights : json_get(item, "weights"), error) !=
            SCENED_OK)
            return error_add_context(error, "meshes[%" PRIu32 "]: primitives[%zu]", mesh, i);
    triangles_drop_flat(self);
    return SCENED_OK;
}

static bool has_area(const float *points, const uint32_t corners[3]) {
    scened_vec3 first = vec3_from_floats(&points[3 * corners[0]]);
    scened_vec3 normal = vec3_cross(vec3_sub(vec3_from_floats(&points[3 * corners[1]]), first),
                                    vec3_sub(vec3_from_floats(&points[3 * corners[2]]), first));
    return vec3_dot(normal, normal) > 0;
}

void triangles_drop_flat(triangle_list *self) {
    size_t kept = 0;
    for (size_t i = 0; i < self->indices.count; i += 3) {
        if (!has_area(self->positions.items, &self->indices.items[i]))
            continue;
        memmove(&self->indices.items[kept], &self->indices.items[i], 3 * sizeof(uint32_t));
        kept += 3;
    }
    self->indices.count = kept;
}

void triangles_free(triangle_list *self) {
    free(self->positions.items);
    free(self->indices.items);
    free(self->bindings.items);
    *self = (triangle_list){0};
}
