#include "server/assets/shapes.h"

#include "protocol/support/math3d.h"

#include <string.h>

const char *const shape_names[SHAPE_KINDS] = {"box", "sphere", "cylinder", "cone", "plane", "ring"};

shape_kind shape_kind_of(const cJSON *shape) {
    shape_kind kind = SHAPE_BOX;
    while (shape && kind < SHAPE_KINDS &&
           !(cJSON_IsString(shape) && strcmp(shape->valuestring, shape_names[kind]) == 0))
        kind++;
    return kind;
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

static scened_vec3 times(scened_vec3 a, scened_vec3 b) {
    return (scened_vec3){a.x * b.x, a.y * b.y, a.z * b.z};
}

static void add_vertex(builder *self, scened_vec3 point, scened_vec3 normal, double u, double v) {
    shape_mesh *mesh = self->mesh;
    size_t index = mesh->vertex_count++;
    scened_vec3 size = self->size, placed = times(basis_apply(&self->turn, point), size);
    vec3_to_floats(vec3_add(self->center, placed), mesh->positions[index]);
    // A normal scales as the area that it stands on, which may be none.
    normal = basis_apply(&self->turn, normal);
    scened_vec3 scaled =
        times(normal, (scened_vec3){size.y * size.z, size.x * size.z, size.x * size.y});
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

void shape_build(shape_kind kind, const scened_box *bounds, double hole, shape_mesh *mesh) {
    scened_vec3 size = vec3_sub(bounds->max, bounds->min);
    builder self = {mesh, kind >= SHAPE_PLANE ? turn_for_flat(size) : BASIS_IDENTITY, size,
                    vec3_add(bounds->min, vec3_scale(size, 0.5))};
    mesh->vertex_count = mesh->index_count = 0;
    if (kind == SHAPE_BOX)
        add_box(&self);
    else if (kind == SHAPE_SPHERE)
        add_sphere(&self);
    else if (kind == SHAPE_PLANE)
        add_face(&self, (scened_vec3){1, 0, 0}, (scened_vec3){0, 0, -1}, 0);
    else if (kind == SHAPE_RING)
        add_disc(&self, 0, hole / 2, 0.5);
    else
        add_tube(&self, kind == SHAPE_CONE ? 0 : 0.5);
}
