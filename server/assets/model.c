// The triangles that bodies are made from, out of glTF files and built-in shapes.
//
// A mesh becomes one list: strips and fans are unrolled, morph targets are applied, and points and
// lines are left out, as are triangles with a corner that is missing or not finite. Where glTF
// leaves room, three.js decides, so that what collides is what the viewer draws.
#include "server/assets/model.h"

#include "server/assets/draco/decoder.h"

#include <stdlib.h>

enum {
    MAX_MESH_TRIANGLES = 2000000,
    MAX_MESH_VERTICES = 3 * MAX_MESH_TRIANGLES,
    MAX_INSTANCES = 4000000, ///< In one file.
    MODE_TRIANGLES = 4,
    MODE_STRIP = 5,
    MODE_FAN = 6,
};

// ---- Primitives --------------------------------------------------------------------------------

typedef struct primitive {
    const cJSON *json;
    size_t mode;
    const gltf_accessor *points, *indices; ///< `indices` may be NULL.
} primitive;

/// Leaves `points` NULL if the primitive has no surface.
static scened_status open_primitive(gltf *file, const cJSON *json, primitive *own) {
    *own = (primitive){.json = json, .mode = MODE_TRIANGLES};
    TRY(gltf_read_size(file, json, "mode", &own->mode));
    if (own->mode < MODE_TRIANGLES || own->mode > MODE_FAN)
        return SCENED_OK;
    TRY(gltf_decode_array(file, json, GLTF_INDICES, &own->indices));
    return gltf_decode_array(file, json, GLTF_POSITIONS, &own->points);
}

static scened_status check_primitive(gltf *file, uint32_t mesh, const cJSON *json, void *context) {
    (void)context;
    primitive own;
    if (!draco_is_built_in && gltf_extension(json, "KHR_draco_mesh_compression"))
        return SCENED_OK;
    TRY(open_primitive(file, json, &own));
    if (own.points && !own.points->is_finite)
        gltf_warn(file, GLTF_MESHES, mesh,
                  "a position is not finite, so its triangles are left out");
    if (own.points && own.indices && own.indices->elements.count > 0 &&
        own.indices->largest >= (double)own.points->elements.count)
        gltf_warn(file, GLTF_MESHES, mesh,
                  "an index is %.0f, but there are %zu positions, so its triangle is left out",
                  own.indices->largest, own.points->elements.count);
    return SCENED_OK;
}

scened_status triangles_check(gltf *file, uint32_t mesh) {
    TRY(gltf_check_packing(file, mesh));
    return gltf_each_primitive(file, mesh, check_primitive, NULL);
}

// ---- Vertices ----------------------------------------------------------------------------------

static scened_status apply_morphs(gltf *file, const primitive *own, const cJSON *weights,
                                  float *positions) {
    const cJSON *target, *weight = cJSON_IsArray(weights) ? weights->child : NULL;
    TRY(gltf_read_first(file, own->json, "targets", &target));
    for (; target && weight; target = target->next, weight = weight->next) {
        gltf_accessor *moves;
        TRY(gltf_read_accessor(file, target, "POSITION", &moves));
        double share = cJSON_GetNumberValue(weight);
        if (!moves || share == 0 || !fits_float(share) || moves->width != 3)
            continue;
        TRY(gltf_decode(file, moves));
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
                                     size_t first) {
    const gltf_accessor *joints, *weights;
    TRY(gltf_decode_array(file, own->json, GLTF_JOINTS, &joints));
    TRY(gltf_decode_array(file, own->json, GLTF_WEIGHTS, &weights));
    if (!(joints && weights) && self->bindings.count == 0)
        return SCENED_OK;
    size_t end = self->positions.count / 3;
    if (!ARRAY_RESERVE(self->bindings, end - self->bindings.count))
        return FAIL_MEMORY(file->error);
    for (size_t at = self->bindings.count; at < end; at++) {
        size_t i = at - first;
        bool is_bound = at >= first && joints && weights && i < joints->elements.count &&
                        i < weights->elements.count;
        self->bindings.items[at] =
            is_bound ? bind_vertex(&joints->floats[4 * i], &weights->floats[4 * i])
                     : (vertex_binding){0};
    }
    assert(first + own->points->elements.count == end);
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

typedef struct surface_reader {
    triangle_list *triangles;
    const cJSON *weights;
} surface_reader;

static scened_status append_primitive(gltf *file, uint32_t mesh, const cJSON *json, void *context) {
    const surface_reader *reader = context;
    triangle_list *self = reader->triangles;
    (void)mesh;
    primitive own;
    TRY(open_primitive(file, json, &own));
    size_t vertices = own.points ? own.points->elements.count : 0;
    size_t elements = own.indices ? own.indices->elements.count : vertices;
    size_t triangles = own.mode == MODE_TRIANGLES ? elements / 3 : elements < 3 ? 0 : elements - 2;
    size_t first = self->positions.count / 3;
    if (triangles == 0 || vertices == 0)
        return SCENED_OK;
    if (first + vertices > MAX_MESH_VERTICES ||
        self->indices.count / 3 + triangles > MAX_MESH_TRIANGLES)
        return FAIL(file->error, SCENED_LIMIT,
                    "a body takes meshes of at most %d triangles and %d vertices",
                    MAX_MESH_TRIANGLES, MAX_MESH_VERTICES);
    if (!ARRAY_RESERVE(self->positions, 3 * vertices) ||
        !ARRAY_RESERVE(self->indices, 3 * triangles))
        return FAIL_MEMORY(file->error);
    float *positions = &self->positions.items[3 * first];
    memcpy(positions, own.points->floats, 3 * vertices * sizeof(float));
    self->positions.count += 3 * vertices;
    TRY(apply_morphs(file, &own, reader->weights, positions));
    for (size_t triangle = 0; triangle < triangles; triangle++)
        append_triangle(self, &own, first, triangle);
    // No triangle has these now, but the engine takes only finite numbers.
    for (size_t i = 0; i < 3 * vertices; i++)
        positions[i] = isfinite(positions[i]) ? positions[i] : 0;
    return append_bindings(self, file, &own, first);
}

static bool has_area(const float *points, const uint32_t corners[3]) {
    scened_vec3 first = vec3_from_floats(&points[3 * corners[0]]);
    scened_vec3 normal = vec3_cross(vec3_sub(vec3_from_floats(&points[3 * corners[1]]), first),
                                    vec3_sub(vec3_from_floats(&points[3 * corners[2]]), first));
    return vec3_dot(normal, normal) > 0;
}

void triangles_drop_flat(triangle_list *self) {
    assert(self->indices.count % 3 == 0);
    size_t kept = 0;
    for (size_t i = 0; i < self->indices.count; i += 3) {
        if (!has_area(self->positions.items, &self->indices.items[i]))
            continue;
        memmove(&self->indices.items[kept], &self->indices.items[i], 3 * sizeof(uint32_t));
        kept += 3;
    }
    self->indices.count = kept;
}

scened_status triangles_read(triangle_list *self, gltf *file, uint32_t mesh, const cJSON *weights) {
    surface_reader reader = {
        self, weights ? weights : json_get(gltf_item(file, GLTF_MESHES, mesh), "weights")};
    TRY(gltf_each_primitive(file, mesh, append_primitive, &reader));
    triangles_drop_flat(self);
    return SCENED_OK;
}

void triangles_free(triangle_list *self) {
    free(self->positions.items);
    free(self->indices.items);
    free(self->bindings.items);
    *self = (triangle_list){0};
}

// ---- Instances ---------------------------------------------------------------------------------

static const char *const instance_keys[] = {"TRANSLATION", "ROTATION", "SCALE"};

const cJSON *gltf_instance_attributes(const cJSON *node) {
    return json_get(gltf_extension(node, "EXT_mesh_gpu_instancing"), "attributes");
}

bool gltf_has_instances(const cJSON *node) {
    const cJSON *attributes = gltf_instance_attributes(node);
    for (size_t i = 0; attributes && i < COUNT_OF(instance_keys); i++)
        if (gltf_field(attributes, instance_keys[i]))
            return true;
    return false;
}

/// Gives NULL for an attribute that the instances lack, and lowers `count` to that of any other.
static scened_status read_attribute(gltf *file, uint32_t node, const char *key, size_t width,
                                    const float **values, size_t *count) {
    const cJSON *attributes = gltf_instance_attributes(gltf_item(file, GLTF_NODES, node));
    gltf_accessor *own;
    *values = NULL;
    TRY(gltf_read_accessor(file, attributes, key, &own));
    if (!own)
        return SCENED_OK;
    if (own->width != width)
        return GLTF_FAIL(file, "its instances' %s must be VEC%zu", key, width);
    if (*count != SIZE_MAX && *count != own->elements.count)
        gltf_warn(file, GLTF_NODES, node,
                  "its instances' attributes differ in length, and the shortest counts");
    *count = own->elements.count < *count ? own->elements.count : *count;
    TRY(gltf_decode(file, own));
    *values = own->floats;
    return SCENED_OK;
}

scened_status gltf_read_instances(gltf *file, uint32_t node, affine_list *instances) {
    const float *moves, *turns, *scales;
    size_t count = SIZE_MAX;
    assert(gltf_has_instances(gltf_item(file, GLTF_NODES, node)));
    TRY(read_attribute(file, node, instance_keys[0], 3, &moves, &count));
    TRY(read_attribute(file, node, instance_keys[1], 4, &turns, &count));
    TRY(read_attribute(file, node, instance_keys[2], 3, &scales, &count));
    if (count > MAX_INSTANCES - file->instances_read)
        return FAIL(file->error, SCENED_LIMIT, "the file has more than %d instances",
                    MAX_INSTANCES);
    file->instances_read += count;
    if (!ARRAY_RESERVE(*instances, count))
        return FAIL_MEMORY(file->error);
    for (size_t i = 0; i < count; i++) {
        const float *q = turns ? &turns[4 * i] : (const float[]){0, 0, 0, 1};
        scened_quat turn = {q[0], q[1], q[2], q[3]};
        scened_vec3 move = moves ? vec3_from_floats(&moves[3 * i]) : (scened_vec3){0};
        scened_vec3 scale = scales ? vec3_from_floats(&scales[3 * i]) : (scened_vec3){1, 1, 1};
        if (!vec3_is_finite(move) || !vec3_is_finite(scale) || !isfinite(quat_dot(turn, turn)))
            continue;
        instances->items[instances->count++] =
            (affine){basis_compose(quat_normalize(&turn) ? turn : QUAT_IDENTITY, scale), move};
    }
    return SCENED_OK;
}

// ---- Baking ------------------------------------------------------------------------------------

static scened_vec3 place_vertex(const triangle_list *surface, size_t vertex, const affine *place,
                                const affine_list *joints) {
    scened_vec3 point = vec3_from_floats(&surface->positions.items[3 * vertex]), sum = {0};
    double total = 0;
    for (size_t i = 0; joints && vertex < surface->bindings.count && i < JOINTS_PER_VERTEX; i++) {
        const vertex_binding *bound = &surface->bindings.items[vertex];
        if (bound->weights[i] == 0 || bound->joints[i] >= joints->count)
            continue;
        scened_vec3 moved = affine_apply(&joints->items[bound->joints[i]], point);
        sum = vec3_add_scaled(sum, moved, bound->weights[i]);
        total += bound->weights[i];
    }
    return total > 0 ? vec3_scale(sum, 1 / total) : affine_apply(place, point);
}

bool triangles_bake(const triangle_list *surface, const affine *place, const affine_list *joints,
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
        vec3_to_floats(vec3_max(vec3_min(at, vec3_all(FLT_MAX)), vec3_all(-FLT_MAX)),
                       &baked->positions.items[3 * i]);
    }
    memcpy(baked->indices.items, surface->indices.items, surface->indices.count * sizeof(uint32_t));
    baked->positions.count = surface->positions.count;
    baked->indices.count = surface->indices.count;
    triangles_drop_flat(baked);
    return true;
}

// ---- Built-in shapes ---------------------------------------------------------------------------

const char *const shape_names[SHAPE_KINDS + 1] = {"box",  "sphere", "cylinder",
                                                  "cone", "plane",  "ring"};

shape_form shape_form_of(scened_scene *scene, scened_id node, const cJSON *props) {
    const cJSON *name = json_get(props, "shape");
    int kind = !name                  ? SHAPE_BOX
               : cJSON_IsString(name) ? choice_index(shape_names, name->valuestring)
                                      : -1;
    const scened_box *bounds =
        part_data(part_of(&scene->nodes, slot_of(&scene->nodes, node), PART_BOUNDS));
    return (shape_form){kind < 0 ? SHAPE_KINDS : (shape_kind)kind,
                        kind == SHAPE_RING ? shape_fraction(props, "hole", 0.5) : 0,
                        bounds ? *bounds : (scened_box){vec3_all(-0.5), vec3_all(0.5)}};
}

double shape_fraction(const cJSON *props, const char *key, double fallback) {
    double value = cJSON_GetNumberValue(json_get(props, key));
    return value >= 0 && value <= 1 ? value : fallback;
}

size_t shape_facing(scened_vec3 size) {
    return size.z <= fmin(size.x, size.y) ? 2 : size.y <= size.x ? 1 : 0;
}

/// Shapes are made in a unit cube around the origin, and placed from there.
typedef struct builder {
    shape_mesh *mesh;
    basis turn;
    scened_vec3 size, center;
} builder;

static void add_vertex(builder *self, scened_vec3 point, scened_vec3 normal, double u, double v) {
    shape_mesh *mesh = self->mesh;
    assert(mesh->vertex_count < SHAPE_MAX_VERTICES);
    size_t index = mesh->vertex_count++;
    scened_vec3 size = self->size, placed = vec3_multiply(basis_apply(&self->turn, point), size);
    vec3_to_floats(vec3_add(self->center, placed), mesh->positions[index]);
    // A normal scales as the area that it stands on, which may be none.
    normal = basis_apply(&self->turn, normal);
    scened_vec3 scaled =
        vec3_multiply(normal, (scened_vec3){size.y * size.z, size.x * size.z, size.x * size.y});
    vec3_normalize(&normal);
    vec3_to_floats(vec3_normalize(&scaled) ? scaled : normal, mesh->normals[index]);
    mesh->uvs[index][0] = (float)u;
    mesh->uvs[index][1] = (float)v;
}

/// Joins the last rows of vertices. Seen from the front, they run rightwards and then downwards.
static void join_rows(builder *self, size_t rows, size_t columns) {
    shape_mesh *mesh = self->mesh;
    size_t first = mesh->vertex_count - rows * columns;
    const size_t corners[] = {0, columns, 1, 1, columns, columns + 1};
    for (size_t row = 0; row + 1 < rows; row++)
        for (size_t column = 0; column + 1 < columns; column++)
            for (size_t i = 0; i < 6; i++)
                mesh->indices[mesh->index_count++] =
                    (uint16_t)(first + row * columns + column + corners[i]);
}

static void add_face(builder *self, scened_vec3 right, scened_vec3 up, double distance) {
    basis face = {right, up, vec3_cross(right, up)};
    for (int v = 0; v < 2; v++)
        for (int u = 0; u < 2; u++)
            add_vertex(self, basis_apply(&face, (scened_vec3){u - 0.5, 0.5 - v, distance}), face.z,
                       u, v);
    join_rows(self, 2, 2);
}

static void add_box(builder *self) {
    for (int side = -1; side <= 1; side += 2) {
        add_face(self, (scened_vec3){side, 0, 0}, (scened_vec3){0, 1, 0}, 0.5);
        add_face(self, (scened_vec3){0, 0, side}, (scened_vec3){0, 1, 0}, 0.5);
        add_face(self, (scened_vec3){1, 0, 0}, (scened_vec3){0, 0, side}, 0.5);
    }
}

/// A row around the Y axis. Its normals go `outwards` and `upwards`.
static void add_circle(builder *self, double radius, double y, double outwards, double upwards,
                       double v) {
    for (int i = 0; i <= SHAPE_SIDES; i++) {
        double u = (double)i / SHAPE_SIDES, x = -cos(2 * M_PI * u), z = sin(2 * M_PI * u);
        bool is_flat = outwards == 0 && v < 0;
        add_vertex(self, (scened_vec3){x * radius, y, z * radius},
                   (scened_vec3){x * outwards, upwards, z * outwards},
                   is_flat ? 0.5 + x * radius : u, is_flat ? 0.5 + z * radius * upwards : v);
    }
}

/// A disc or a ring across the Y axis. It faces up if `from` is the smaller radius.
static void add_disc(builder *self, double y, double from, double to) {
    double upwards = from <= to ? 1 : -1;
    add_circle(self, from, y, 0, upwards, -1);
    add_circle(self, to, y, 0, upwards, -1);
    join_rows(self, 2, SHAPE_SIDES + 1);
}

static void add_sphere(builder *self) {
    const int bands = SHAPE_SIDES / 2;
    for (int i = 0; i <= bands; i++) {
        double v = (double)i / bands, outwards = sin(M_PI * v), upwards = cos(M_PI * v);
        add_circle(self, outwards / 2, upwards / 2, outwards, upwards, v);
    }
    join_rows(self, (size_t)bands + 1, SHAPE_SIDES + 1);
}

static void add_tube(builder *self, double top_radius) {
    add_circle(self, top_radius, 0.5, 1, 0.5 - top_radius, 0);
    add_circle(self, 0.5, -0.5, 1, 0.5 - top_radius, 1);
    join_rows(self, 2, SHAPE_SIDES + 1);
    if (top_radius > 0)
        add_disc(self, 0.5, 0, top_radius);
    add_disc(self, -0.5, 0.5, 0);
}

/// A flat shape is made facing up, and turned to lie across the thinnest side of its bounds.
static basis turn_for_flat(scened_vec3 size) {
    const basis turns[] = {
        {{0, 0, -1}, {1, 0, 0}, {0, -1, 0}}, BASIS_IDENTITY, {{1, 0, 0}, {0, 0, 1}, {0, -1, 0}}};
    return turns[shape_facing(size)];
}

void shape_build(const shape_form *form, shape_mesh *mesh) {
    shape_kind kind = form->kind;
    scened_vec3 size = vec3_sub(form->bounds.max, form->bounds.min);
    builder self = {mesh, kind >= SHAPE_PLANE ? turn_for_flat(size) : BASIS_IDENTITY, size,
                    vec3_add(form->bounds.min, vec3_scale(size, 0.5))};
    mesh->vertex_count = mesh->index_count = 0;
    if (kind == SHAPE_BOX)
        add_box(&self);
    else if (kind == SHAPE_SPHERE)
        add_sphere(&self);
    else if (kind == SHAPE_PLANE)
        add_face(&self, (scened_vec3){1, 0, 0}, (scened_vec3){0, 0, -1}, 0);
    else if (kind == SHAPE_RING)
        add_disc(&self, 0, form->hole / 2, 0.5);
    else
        add_tube(&self, kind == SHAPE_CONE ? 0 : 0.5);
}
