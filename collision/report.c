// The parts of a report that are written and read in the same way wherever they come.
#include "collision/report.h"

#include <assert.h>
#include <stdlib.h>

#define LARGEST_NUMBER 1e15

enum {
    WORD = sizeof(uint64_t),
    MAX_CORNERS = 2 * MAX_CONVEX_EDGES,
    TRIANGLE_SIZE = sizeof(float[9]),
};

_Static_assert(sizeof(walker_news) == (size_t)61 * WORD, "it has no padding, and fits one mask");

// ---- Writing -----------------------------------------------------------------------------------

void report_put_changes(buffer *out, const void *now, void *known, size_t size) {
    assert(size % WORD == 0 && size / WORD <= 64);
    const char *words = now;
    uint64_t mask = 0;
    for (size_t i = 0; i < size / WORD; i++)
        mask |= (uint64_t)(memcmp(words + i * WORD, (char *)known + i * WORD, WORD) != 0) << i;
    report_put_word(out, mask);
    for (size_t i = 0; i < size / WORD; i++)
        if (mask >> i & 1)
            buffer_append(out, words + i * WORD, WORD);
    memcpy(known, now, size);
}

static size_t count_corners(const convex *cell) {
    size_t count = 0;
    for (uint32_t i = 0; i < cell->face_count; i++)
        count += cell->faces[i].count;
    return count;
}

void report_put_convex(buffer *out, const convex *cell) {
    uint16_t counts[] = {(uint16_t)cell->vertex_count, (uint16_t)cell->face_count,
                         (uint16_t)cell->edge_count, (uint16_t)count_corners(cell)};
    buffer_append(out, counts, sizeof counts);
    buffer_append(out, &cell->radius, sizeof cell->radius);
    buffer_append(out, cell->vertices, cell->vertex_count * sizeof *cell->vertices);
    buffer_append(out, cell->normals, cell->face_count * sizeof *cell->normals);
    buffer_append(out, cell->faces, cell->face_count * sizeof *cell->faces);
    buffer_append(out, cell->edges, cell->edge_count * sizeof *cell->edges);
    buffer_append(out, cell->corners, counts[3] * sizeof *cell->corners);
}

// ---- Reading -----------------------------------------------------------------------------------

void report_take(report_reader *self, void *to, size_t size) {
    self->has_failed |= size > (size_t)(self->end - self->at);
    if (self->has_failed) {
        memset(to, 0, size);
        return;
    }
    memcpy(to, self->at, size);
    self->at += size;
}

uint64_t report_take_word(report_reader *self) {
    uint64_t word;
    report_take(self, &word, sizeof word);
    return word;
}

static void take_numbers(report_reader *self, void *to, size_t count) {
    for (size_t i = 0; i < count; i++) {
        double number;
        report_take(self, &number, sizeof number);
        self->has_failed |= !(fabs(number) <= LARGEST_NUMBER);
        memcpy((char *)to + i * WORD, &number, WORD);
    }
}

void report_take_changes(report_reader *self, void *known, size_t size) {
    uint64_t mask = report_take_word(self);
    self->has_failed |= mask >> size / WORD != 0;
    for (size_t i = 0; i < size / WORD; i++)
        if (mask >> i & 1)
            take_numbers(self, (char *)known + i * WORD, 1);
}

/// Whether it is a sphere, a capsule or a polyhedron, and no index leads outside it.
static bool is_sound(const convex *cell, size_t corner_count) {
    bool is_right = count_corners(cell) == corner_count && cell->radius >= 0;
    for (uint32_t i = 0; i < cell->face_count; i++)
        is_right &= cell->faces[i].count >= 3 && cell->faces[i].count <= cell->vertex_count &&
                    (size_t)cell->faces[i].first + cell->faces[i].count <= corner_count &&
                    fabs(vec3_length(cell->normals[i]) - 1) < 1e-6;
    for (uint32_t i = 0; i < cell->edge_count; i++)
        is_right &=
            cell->edges[i].from < cell->vertex_count && cell->edges[i].to < cell->vertex_count;
    for (size_t i = 0; i < corner_count; i++)
        is_right &= cell->corners[i] < cell->vertex_count;
    if (cell->face_count)
        return is_right && cell->vertex_count >= 4;
    return is_right && cell->vertex_count == cell->edge_count + 1 && cell->edge_count <= 1;
}

shape *report_take_convex(report_reader *self) {
    uint16_t counts[4], corners[MAX_CORNERS];
    convex_storage storage;
    convex_face faces[MAX_CONVEX_FACES];
    convex_edge edges[MAX_CONVEX_EDGES];
    report_take(self, counts, sizeof counts);
    convex cell = {storage.vertices, storage.normals, faces,     corners, edges,
                   counts[0],        counts[1],       counts[2], 0,       SCENED_NO_NODE};
    self->has_failed |= cell.vertex_count > MAX_CONVEX_VERTICES ||
                        cell.face_count > MAX_CONVEX_FACES || cell.edge_count > MAX_CONVEX_EDGES ||
                        counts[3] > MAX_CORNERS;
    if (self->has_failed)
        return NULL;
    take_numbers(self, &cell.radius, 1);
    take_numbers(self, storage.vertices, 3 * (size_t)cell.vertex_count);
    take_numbers(self, storage.normals, 3 * (size_t)cell.face_count);
    report_take(self, faces, cell.face_count * sizeof *faces);
    report_take(self, edges, cell.edge_count * sizeof *edges);
    report_take(self, corners, counts[3] * sizeof *corners);
    shape *made =
        !self->has_failed && is_sound(&cell, counts[3]) ? shape_from(&cell, BASIS_IDENTITY) : NULL;
    if (made && made->inner_radius > 0)
        return made;
    shape_free(made);
    self->has_failed = true;
    return NULL;
}

triangle_mesh *report_take_triangles(report_reader *self) {
    uint64_t stated = report_take_word(self);
    self->has_failed |= stated == 0 || stated > (size_t)(self->end - self->at) / TRIANGLE_SIZE;
    if (self->has_failed)
        return NULL;
    size_t count = (size_t)stated;
    float *positions = malloc(count * TRIANGLE_SIZE);
    uint32_t *indices = malloc(count * sizeof(uint32_t[3]));
    triangle_mesh *mesh = NULL;
    if (positions && indices) {
        report_take(self, positions, count * TRIANGLE_SIZE);
        for (size_t i = 0; i < 9 * count; i++)
            self->has_failed |= !(fabsf(positions[i]) <= LARGEST_NUMBER);
        for (size_t i = 0; i < 3 * count; i++)
            indices[i] = (uint32_t)i;
        if (!self->has_failed)
            mesh = mesh_create(positions, 3 * count, indices, count);
    }
    free(positions);
    free(indices);
    self->has_failed |= !mesh;
    return mesh;
}
