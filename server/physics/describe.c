// Tells an editor the shapes that the engine has, so that it can draw what really collides.
//
// Each change of a shape gives its body the world's next stamp, so an editor asks only for what is
// newer than it has. A level has too many triangles for one reply, so the list comes in pages.
#include "protocol/base64.h"
#include "protocol/json_write.h"
#include "server/physics/world.h"

#include <stdlib.h>

enum {
    PAGE_TRIANGLES = 16384,
    TRIANGLES_FOR_A_BODY = 32, ///< What its other numbers cost to write, as so many triangles.
};

typedef struct page_writer {
    buffer *out;
    triangle_corners *triangles; ///< For one body at a time.
    size_t spent;
} page_writer;

/// From the shape's space to that of its node. A character follows only its node's position.
static scened_mat4 place_in_node(const body *own) {
    if (body_is(own, SCENED_BODY_CHARACTER))
        return affine_to_mat4(&(affine){BASIS_IDENTITY, own->centre});
    affine to_node = {.axes = BASIS_IDENTITY};
    basis_invert(&own->placed.axes, &to_node.axes);
    affine from_origin = {basis_from_quat(own->pose.rotation),
                          vec3_sub(own->pose.position, own->placed.origin)};
    return affine_to_mat4((affine[]){affine_multiply(&to_node, &from_origin)});
}

static void write_primitive(buffer *out, const body *own) {
    scened_vec3 size = vec3_sub(own->shape->bounds.max, own->shape->bounds.min);
    json_write_key(out, "size");
    json_write_doubles(out, (double[]){size.x, size.y, size.z}, 3);
}

/// Gives how many it wrote. A hull always fits.
static size_t write_triangles(page_writer *self, const body *own, size_t skip) {
    size_t count = shape_triangles(own->shape, &skip, PAGE_TRIANGLES, self->triangles);
    for (size_t i = 0; i < own->split.count; i++)
        if (own->split.items[i]->solid)
            count += shape_triangles(own->split.items[i]->shape, &skip, PAGE_TRIANGLES - count,
                                     self->triangles + count);
    json_write_key(self->out, "triangles");
    buffer_append_char(self->out, '"');
    base64_encode(self->out, self->triangles, count * sizeof *self->triangles);
    buffer_append_char(self->out, '"');
    return count;
}

/// Gives how many triangles it wrote.
static size_t write_collider(page_writer *self, const body *own, size_t skip) {
    buffer *out = self->out;
    json_write_separator(out);
    buffer_append_text(out, "{\"node\":");
    json_write_id(out, own->node);
    json_write_key(out, "kind");
    json_write_string(out, scened_body_kind_name(own->settings.traits.kind));
    json_write_key(out, "shape");
    json_write_string(out, outline_name(own->settings.shape.kind));
    scened_mat4 matrix = place_in_node(own);
    json_write_key(out, "matrix");
    json_write_doubles(out, matrix.m, COUNT_OF(matrix.m));
    size_t count = 0;
    if (own->settings.shape.kind < OUTLINE_HULL)
        write_primitive(out, own);
    else
        count = write_triangles(self, own, skip);
    buffer_append_char(out, '}');
    self->spent += TRIANGLES_FOR_A_BODY + count;
    return count;
}

static collider_place write_page(page_writer *self, const physics_world *owner, uint64_t since,
                                 collider_place first) {
    ID_EACH (node, &owner->bodies, NULL) {
        const body *own = node >= first.node ? world_find(owner, node) : NULL;
        if (!own || !own->solid || own->stamp <= since)
            continue;
        if (self->spent >= PAGE_TRIANGLES)
            return (collider_place){node, 0};
        size_t skip = node == first.node ? first.triangle : 0;
        if (write_collider(self, own, skip) == PAGE_TRIANGLES)
            return (collider_place){node, skip + PAGE_TRIANGLES};
    }
    return (collider_place){0};
}

scened_status physics_write_colliders(scened_scene *scene, buffer *out, uint64_t *stamp,
                                      collider_place *place) {
    physics_world *owner;
    TRY(world_of(scene, &owner));
    world_finish(owner);
    uint64_t since = *stamp;
    *stamp = owner->stamp;
    if (since >= owner->stamp) {
        *place = (collider_place){0};
        return SCENED_OK;
    }
    page_writer writer = {out, malloc(PAGE_TRIANGLES * sizeof *writer.triangles), 0};
    if (!writer.triangles)
        return FAIL_MEMORY(&scene->error);
    *place = write_page(&writer, owner, since, *place);
    free(writer.triangles);
    return SCENED_OK;
}
