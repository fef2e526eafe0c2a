// A replica that a real server feeds through a link, and a check of it against that server's scene.
#ifndef TESTS_UNIT_CLIENT_VIEWER_H
#define TESTS_UNIT_CLIENT_VIEWER_H

#include "protocol/lines.h"
#include "tests/unit/client/replica_checks.h"
#include "tests/unit/server/fixture.h"

typedef struct viewer {
    scened_link *link;
    scened_replica *replica;
    line_reader incoming;
    /// Called after each frame has been applied, if it is set.
    void (*on_frame)(struct viewer *self, const char *frame, size_t size);
} viewer;

static inline void viewer_send(viewer *self, const char *request) {
    assert_ok(scened_link_write(self->link, request, strlen(request)));
    assert_ok(scened_link_write(self->link, "\n", 1));
}

/// `options` is more keys for the request, each after a comma.
static inline void viewer_subscribe(viewer *self, const char *options) {
    char request[1024];
    snprintf(request, sizeof request, "{\"cmd\":\"subscribe\"%s}", options);
    viewer_send(self, request);
}

/// Takes one run of bytes, and tells whether there was one.
static inline bool viewer_read_some(viewer *self) {
    size_t size;
    const char *bytes = scened_link_read(self->link, &size);
    if (!bytes)
        return false;
    buffer_append(&self->incoming.bytes, bytes, size);
    while (line_reader_next(&self->incoming, &bytes, &size) != LINE_NONE) {
        if (size == strlen("{\"ok\":true}") && memcmp(bytes, "{\"ok\":true}", size) == 0)
            continue;
        if (apply_exactly(self->replica, bytes, size) != SCENED_OK)
            fail_msg("%s\n%.*s", scened_replica_error(self->replica)->message,
                     (int)(size < 600 ? size : 600), bytes);
        if (self->on_frame)
            self->on_frame(self, bytes, size);
    }
    return true;
}

static inline void viewer_read(viewer *self) {
    while (viewer_read_some(self))
        continue;
}

static inline void viewer_sync(viewer *self) {
    viewer_send(self, "{\"cmd\":\"sync\"}");
    viewer_read(self);
    assert_true(scened_replica_get_state(self->replica)->is_whole);
}

/// It has not subscribed yet.
static inline viewer viewer_open(double delay) {
    return (viewer){.link = open_link(),
                    .replica = new_replica(delay),
                    .incoming = {.max_size = SIZE_MAX, .binary_frames = true}};
}

static inline void viewer_close(viewer *self) {
    scened_link_close(self->link);
    scened_replica_destroy(self->replica);
    line_reader_free(&self->incoming);
}

static inline void step(uint64_t ticks) {
    assert_ok(scened_server_step(server, ticks, NULL));
}

static inline void open_server_at_60_hz(void) {
    scened_server_options options = test_options();
    options.tick_rate = 60;
    reopen_server(options);
}

static inline scened_id add_node(scened_id parent, scened_vec3 position) {
    scened_id node;
    assert_ok(scened_add(scene, parent, "", &node));
    assert_ok(scened_set_position(scene, node, position));
    return node;
}

// ---- Tolerances --------------------------------------------------------------------------------

/// What the protocol promises for each transform that is sent.
typedef struct accuracy {
    double origin; ///< For each coordinate.
    double axis;   ///< As a share of its length.
    bool is_local;
} accuracy;

/// `precision` is 0 for JSON frames.
static inline accuracy accuracy_of(double precision, bool is_local) {
    return precision ? (accuracy){precision * 0.500001, 0.25 * M_PI / 180, is_local}
                     : (accuracy){0.0001, 0.00001, is_local};
}

static inline affine scene_pose(scened_id node, bool is_local) {
    scened_mat4 matrix;
    assert_ok((is_local ? scened_get_matrix : scened_get_world_matrix)(scene, node, &matrix));
    return affine_from_mat4(&matrix);
}

static inline double basis_size(const basis *axes) {
    return hypot(hypot(vec3_length(axes->x), vec3_length(axes->y)), vec3_length(axes->z));
}

/// How far a world transform can be out when each local one above it is out by `each`.
static inline void chain_error(scened_id node, accuracy each, double *origin, double *axes) {
    double size_above = 1;
    *origin = *axes = 0;
    scened_id parent = scened_parent(scene, node);
    if (parent) {
        affine above = scene_pose(parent, false);
        chain_error(parent, each, origin, axes);
        size_above = basis_size(&above.axes) + *axes;
    }
    affine local = scene_pose(node, true);
    *origin += *axes * vec3_length(local.origin) + size_above * each.origin * sqrt(3);
    *axes = (*axes + size_above * each.axis) * basis_size(&local.axes);
}

static inline void assert_pose_is_within(scened_replica *replica, scened_id node, accuracy each) {
    affine got = pose_of(replica, node), truth = scene_pose(node, false);
    double origin_error = each.origin, axes_error = 0;
    if (each.is_local)
        chain_error(node, each, &origin_error, &axes_error);
    assert_vec3(got.origin, truth.origin, origin_error + 1e-15 * vec3_length(truth.origin));
    const scened_vec3 axes[3][2] = {
        {got.axes.x, truth.axes.x}, {got.axes.y, truth.axes.y}, {got.axes.z, truth.axes.z}};
    for (int i = 0; i < 3; i++) {
        double allowed = each.is_local ? axes_error : each.axis * vec3_length(axes[i][1]);
        assert_near(vec3_length(vec3_sub(axes[i][0], axes[i][1])), 0, allowed + 1e-30);
    }
}

#endif
