#include "server/assets/triangles.h"

#include "protocol/support/math3d.h"
#include "server/assets/gltf_data.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    MODE_TRIANGLES = 4,
    MODE_STRIP = 5,
    MODE_FAN = 6,
};

typedef struct primitive {
    size_t mode;
    const gltf_accessor *points, *indices; ///< `indices` may be NULL.
} primitive;

static scened_status refuse_size(scened_error *error) {
    return FAIL(error, SCENED_LIMIT, "a body takes meshes of at most %d triangles and %d vertices",
                MAX_MESH_TRIANGLES, MAX_MESH_VERTICES);
}

static scened_status decode(gltf *file, uint32_t index, size_t width, const gltf_accessor **decoded,
                            scened_error *error) {
    *decoded = &file->accessors[index];
    if ((*decoded)->width != width)
        return GLTF_FAIL(error, "accessors[%" PRIu32 "] must be %s", index,
                         width == 1 ? "SCALAR" : "VEC3");
    // Indices are decoded as floats too, which hold every number up to this limit.
    if ((*decoded)->elements.count > MAX_MESH_VERTICES)
        return refuse_size(error);
    return gltf_decode(file, index, error);
}

/// Leaves `points` NULL if the primitive has no surface.
static scened_status open_primitive(gltf *file, const cJSON *json, primitive *own,
                                    scened_error *error) {
    uint32_t points, indices;
    *own = (primitive){.mode = MODE_TRIANGLES};
    TRY(gltf_read_size(json, "mode", &own->mode, error));
    TRY(gltf_read_index(file, json_get(json, "attributes"), "POSITION", GLTF_ACCESSORS, &points,
                        error));
    TRY(gltf_read_index(file, json, "indices", GLTF_ACCESSORS, &indices, error));
    if (own->mode < MODE_TRIANGLES || own->mode > MODE_FAN || points == GLTF_NONE)
        return SCENED_OK;
    if (gltf_extension(json, "KHR_draco_mesh_compression") &&
        file->accessors[points].elements.view == GLTF_NONE)
        return GLTF_FAIL(error, "it is compressed with Draco, which bodies cannot read");
    if (indices != GLTF_NONE)
        TRY(decode(file, indices, 1, &own->indices, error));
    return decode(file, points, 3, &own->points, error);
}

/// Which of the primitive's elements is corner number `corner` of a triangle.
static size_t element_of(const primitive *own, size_t triangle, size_t corner) {
    if (own->mode == MODE_TRIANGLES)
        return 3 * triangle + corner;
    return own->mode == MODE_FAN && corner == 0      ? 0
           : own->mode == MODE_STRIP && triangle % 2 ? triangle + 2 - corner
                                                     : triangle + corner;
}

static bool has_area(const float *points, const uint32_t corners[3]) {
    scened_vec3 first = vec3_from_floats(&points[3 * corners[0]]);
    scened_vec3 normal = vec3_cross(vec3_sub(vec3_from_floats(&points[3 * corners[1]]), first),
                                    vec3_sub(vec3_from_floats(&points[3 * corners[2]]), first));
    return vec3_dot(normal, normal) > 0;
}

static scened_status append(triangle_list *self, const primitive *own, scened_error *error) {
    size_t vertices = own->points->elements.count, first = self->positions.count / 3;
    size_t elements = own->indices ? own->indices->elements.count : vertices;
    size_t triangles = own->mode == MODE_TRIANGLES ? elements / 3 : elements < 3 ? 0 : elements - 2;
    if (triangles == 0)
        return SCENED_OK;
    if (first + vertices > MAX_MESH_VERTICES ||
        self->indices.count / 3 + triangles > MAX_MESH_TRIANGLES)
        return refuse_size(error);
    if (!ARRAY_RESERVE(self->positions, 3 * vertices) ||
        !ARRAY_RESERVE(self->indices, 3 * triangles))
        return FAIL_MEMORY(error);
    for (size_t i = 0; i < 3 * vertices; i++)
        self->positions.items[self->positions.count++] = own->points->floats[i];
    for (size_t triangle = 0; triangle < triangles; triangle++) {
        uint32_t *corners = &self->indices.items[self->indices.count];
        for (size_t corner = 0; corner < 3; corner++) {
            size_t element = element_of(own, triangle, corner);
            double index = own->indices ? own->indices->floats[element] : (double)element;
            if (index < 0 || index >= (double)vertices)
                return GLTF_FAIL(error, "index %zu is %.0f, but there are %zu positions", element,
                                 index, vertices);
            corners[corner] = (uint32_t)(first + (size_t)index);
        }
        if (has_area(self->positions.items, corners))
            self->indices.count += 3;
    }
    return SCENED_OK;
}

static scened_status read_primitives(triangle_list *self, gltf *file, const cJSON *mesh,
                                     scened_error *error) {
    const cJSON *json;
    TRY(gltf_read_first(mesh, "primitives", &json, error));
    for (size_t i = 0; json; json = json->next, i++) {
        primitive own;
        TRY(gltf_within("primitives", i, open_primitive(file, json, &own, error), error));
        if (own.points)
            TRY(gltf_within("primitives", i, append(self, &own, error), error));
    }
    return SCENED_OK;
}

scened_status triangles_read(triangle_list *self, gltf *file, uint32_t mesh, scened_error *error) {
    self->positions.count = self->indices.count = 0;
    return gltf_within("meshes", mesh,
                       read_primitives(self, file, gltf_item(file, GLTF_MESHES, mesh), error),
                       error);
}

void triangles_free(triangle_list *self) {
    free(self->positions.items);
    free(self->indices.items);
}
