// A collider is a convex shape, or the tiles of a mesh. Its tiles are joined into one shape again
// after each report that changes them, because the mover looks for the top of a step in the same
// obstacle whose edge it has met.
#include "client/prediction/surroundings.h"

#include <stdlib.h>

typedef struct tile {
    double place[3];
    triangle_mesh *triangles;
} tile;

typedef struct collider {
    uint64_t serial;
    collider_news news;
    shape *shape; ///< NULL for a mesh with no triangle near.
    tile_range range;
    ARRAY(tile) tiles;
    bool has_new_tiles;
} collider;

static void collider_free(collider *self) {
    for (size_t i = 0; i < self->tiles.count; i++)
        mesh_release(self->tiles.items[i].triangles);
    free(self->tiles.items);
    shape_free(self->shape);
}

void surroundings_free(surroundings *self) {
    for (size_t i = 0; i < self->colliders.count; i++)
        collider_free(&self->colliders.items[i]);
    free(self->colliders.items);
    free(self->found.items);
    free(self->contacts.items);
    shape_free(self->own);
}

// ---- Reading -----------------------------------------------------------------------------------

static bool take_range(collider *self, report_reader *report) {
    double old_size = self->range.size;
    report_take_changes(report, &self->range, sizeof self->range);
    size_t kept = 0;
    for (size_t i = 0; i < self->tiles.count; i++) {
        tile each = self->tiles.items[i];
        if (self->range.size == old_size && range_has(&self->range, each.place))
            self->tiles.items[kept++] = each;
        else
            mesh_release(each.triangles);
    }
    self->has_new_tiles |= kept != self->tiles.count;
    self->tiles.count = kept;
    return self->range.size > 0;
}

static bool take_tile(collider *self, report_reader *report) {
    tile added;
    report_take(report, added.place, sizeof added.place);
    if (!vec3_is_finite(vec3_from_doubles(added.place)) || !range_has(&self->range, added.place) ||
        self->tiles.count == (size_t)MAX_TILE_SPAN * MAX_TILE_SPAN * MAX_TILE_SPAN ||
        !ARRAY_RESERVE(self->tiles, 1) || !(added.triangles = report_take_triangles(report)))
        return false;
    self->tiles.items[self->tiles.count++] = added;
    return self->has_new_tiles = true;
}

static bool take_shape(shape **form, report_reader *report) {
    shape_free(*form);
    return (*form = report_take_convex(report));
}

static bool take_pose(collider *self, report_reader *report) {
    report_take_changes(report, &self->news, sizeof self->news);
    scened_quat turn = self->news.pose.rotation;
    return self->news.kind <= OBSTACLE_CHARACTER && fabs(quat_dot(turn, turn) - 1) < 1e-3;
}

static collider *find_serial(const surroundings *self, uint64_t serial) {
    for (size_t i = 0; i < self->colliders.count; i++)
        if (self->colliders.items[i].serial == serial)
            return &self->colliders.items[i];
    return NULL;
}

static bool take_record(surroundings *self, report_reader *report) {
    uint64_t head = report_take_word(report), serial = head >> 8, kind = head & UINT8_MAX;
    if (serial == OWN_SERIAL)
        return kind == RECORD_CONVEX && take_shape(&self->own, report);
    collider *named = find_serial(self, serial);
    if (!named) {
        // Those that come may be listed before those that go.
        if (kind != RECORD_POSE || self->colliders.count == (size_t)2 * MAX_REPORTED_COLLIDERS ||
            !ARRAY_PUSH(self->colliders, (collider){.serial = serial}))
            return false;
        named = &self->colliders.items[self->colliders.count - 1];
    }
    switch (kind) {
    case RECORD_GONE:
        collider_free(named);
        *named = self->colliders.items[--self->colliders.count];
        return true;
    case RECORD_POSE:
        return take_pose(named, report);
    case RECORD_CONVEX:
        return take_shape(&named->shape, report);
    case RECORD_RANGE:
        return take_range(named, report);
    case RECORD_TILE:
        return take_tile(named, report);
    default:
        return false;
    }
}

static bool join_tiles(collider *self) {
    self->has_new_tiles = false;
    shape_free(self->shape);
    self->shape = NULL;
    size_t count = self->tiles.count;
    mesh_piece *pieces = count ? malloc(count * sizeof *pieces) : NULL;
    for (size_t i = 0; pieces && i < count; i++) {
        const tile *each = &self->tiles.items[i];
        scened_vec3 corner = vec3_scale(vec3_from_doubles(each->place), self->range.size);
        pieces[i] = (mesh_piece){each->triangles, {corner, QUAT_IDENTITY}, .scale = {1, 1, 1}};
    }
    if (pieces)
        self->shape = shape_meshes(pieces, count);
    free(pieces);
    return self->shape || !count;
}

/// The order in which the server's engine lists them.
static int compare_colliders(const void *first, const void *second) {
    const collider *a = first, *b = second;
    if (a->news.node == b->news.node)
        return (a->serial > b->serial) - (a->serial < b->serial);
    return a->news.node > b->news.node ? 1 : -1;
}

bool surroundings_read(surroundings *self, report_reader *report) {
    while (report->at < report->end)
        if (!take_record(self, report) || report->has_failed)
            return false;
    size_t count = self->colliders.count;
    for (size_t i = 0; i < count; i++)
        if (self->colliders.items[i].has_new_tiles && !join_tiles(&self->colliders.items[i]))
            return false;
    if (count > 1)
        qsort(self->colliders.items, count, sizeof(collider), compare_colliders);
    self->found.count = 0;
    return ARRAY_RESERVE(self->found, count) && ARRAY_RESERVE(self->contacts, count);
}

// ---- Asking ------------------------------------------------------------------------------------

/// Within a tick, kinematic bodies move before characters do, and dynamic ones after.
static rigid_pose pose_ahead(const collider_news *news, double ahead, double delta) {
    return pose_after(news->pose, &news->motion,
                      news->kind == OBSTACLE_DRIVEN ? ahead : ahead - delta);
}

obstacle_list surroundings_find(surroundings *self, scened_box box, double ahead, double delta) {
    self->found.count = 0;
    for (size_t i = 0; i < self->colliders.count; i++) {
        const collider *each = &self->colliders.items[i];
        if (!each->shape)
            continue;
        obstacle other = {each->news.node, (obstacle_kind)each->news.kind, each->shape,
                          pose_ahead(&each->news, ahead, delta), .serial = each->serial};
        if (other.kind == OBSTACLE_DRIVEN)
            other.motion = each->news.motion;
        moving_shape way = {other.shape, pose_after(other.pose, &other.motion, -delta),
                            other.motion};
        other.bounds = shape_swept_bounds(&way, delta);
        if (box_overlaps(&box, &other.bounds))
            self->found.items[self->found.count++] = other;
    }
    return (obstacle_list){self->found.items, self->found.count, box};
}

bool surroundings_place(const surroundings *self, scened_id node, double ahead, double delta,
                        rigid_pose *pose) {
    for (size_t i = 0; i < self->colliders.count; i++) {
        const collider_news *news = &self->colliders.items[i].news;
        if (news->node == node && news->kind != OBSTACLE_FIXED) {
            *pose = pose_ahead(news, ahead, delta);
            return true;
        }
    }
    return false;
}
