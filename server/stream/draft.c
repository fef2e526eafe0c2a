#include "server/stream/draft.h"

#include "server/scene/propagate.h"

#include <stdlib.h>

enum {
    KEPT_IDS = 1 << 16,
};

void draft_reset(draft *frame) {
    if (frame->changed.capacity + frame->removed.capacity + frame->left.capacity +
            frame->teleported.capacity >
        KEPT_IDS)
        draft_free(frame);
    frame->added.count = frame->changed.count = frame->removed.count = frame->left.count = 0;
    frame->placed.count = frame->teleported.count = 0;
    buffer_reset(&frame->text);
}

void draft_free(draft *frame) {
    free(frame->added.items);
    free(frame->changed.items);
    free(frame->removed.items);
    free(frame->left.items);
    free(frame->placed.items);
    free(frame->teleported.items);
    buffer_free(&frame->text);
    *frame = (draft){0};
}

bool draft_says_anything(const draft *frame) {
    return frame->placed.count || frame->changed.count || frame->removed.count ||
           frame->left.count || frame->teleported.count || frame->has_camera;
}

static float nearest_float(double value) {
    return fits_float(value) ? (float)value : (float)copysign(FLT_MAX, value);
}

static const world_transform *local_as_transform(const node_storage *nodes, slot node,
                                                 world_transform *room) {
    basis local = node_axes(nodes, node);
    const scened_vec3 axes[3] = {local.x, local.y, local.z};
    for (int i = 0; i < 3; i++) {
        room->axes[i][0] = nearest_float(axes[i].x);
        room->axes[i][1] = nearest_float(axes[i].y);
        room->axes[i][2] = nearest_float(axes[i].z);
        room->axes[i][3] = 0;
    }
    memcpy(room->origin, nodes->locals[node].position, sizeof room->origin);
    return room;
}

void draft_transforms(const draft *frame, const node_storage *nodes, const scened_id *ids,
                      size_t count, const world_transform **found, world_transform *room) {
    slot slots[DRAFT_BATCH];
    id_map_get_many(&nodes->slots_by_id, ids, count, slots);
    if (frame->is_local)
        for (size_t i = 0; i < count; i++)
            found[i] = local_as_transform(nodes, slots[i], &room[i]);
    else
        for (size_t i = 0; i < count; i++)
            found[i] = &nodes->worlds[slots[i]];
}
