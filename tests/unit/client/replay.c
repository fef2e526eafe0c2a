// Plays a recording to the C replica and prints what it does, for tests that compare another
// replica with it. Usage: replica_replay DELAY < RECORDING
//
// A record is a letter, a little-endian u32 and that many bytes. `f` holds a frame, `a` an f64 of
// seconds to advance, and `d` asks for the whole copy. Each gets one line of JSON.
#include "protocol/json_write.h"
#include "protocol/support/error.h"

#include <scened/replica.h>

#include <stdio.h>
#include <stdlib.h>

static void write_number(buffer *out, const char *key, double value) {
    json_write_key(out, key);
    json_write_double(out, value);
}

static void write_flag(buffer *out, const char *key, bool value) {
    json_write_key(out, key);
    json_write_bool(out, value);
}

static void write_text(buffer *out, const char *key, const char *text) {
    json_write_key(out, key);
    json_write_string(out, text);
}

static void write_json(buffer *out, const char *key, const char *json) {
    json_write_key(out, key);
    buffer_append_text(out, json ? json : "null");
}

static void write_ids(buffer *out, const char *key, scened_id_span list) {
    write_json(out, key, "[");
    for (size_t i = 0; i < list.count; i++) {
        json_write_separator(out);
        json_write_id(out, list.ids[i]);
    }
    buffer_append_char(out, ']');
}

/// Leaves the key out unless `status` is SCENED_OK.
static void write_matrix(buffer *out, const char *key, scened_status status,
                         const scened_mat4 *matrix) {
    if (status != SCENED_OK)
        return;
    json_write_key(out, key);
    json_write_doubles(out, matrix->m, 16);
}

static void write_node(buffer *out, scened_replica *replica, scened_id node) {
    scened_replica_info info;
    if (scened_replica_get_info(replica, node, &info) != SCENED_OK)
        return;
    json_write_separator(out);
    buffer_append_char(out, '{');
    write_number(out, "id", (double)(node & ~SCENED_DEPARTING));
    write_number(out, "parent", (double)info.parent);
    write_number(out, "order", (double)info.order);
    write_number(out, "childCount", (double)info.child_count);
    write_number(out, "depth", (double)info.depth);
    write_text(out, "name", info.name);
    write_text(out, "type", info.type);
    write_flag(out, "visible", info.visible);
    write_flag(out, "isVisible", info.is_visible);
    write_flag(out, "isShown", info.is_shown);
    write_number(out, "layer", info.layer);
    write_number(out, "effectiveLayer", info.effective_layer);
    write_number(out, "processMode", info.process_mode);
    write_json(out, "props", info.props);
    write_json(out, "groups", "[");
    for (size_t i = 0; i < info.group_count; i++) {
        json_write_separator(out);
        json_write_string(out, info.groups[i]);
    }
    buffer_append_char(out, ']');

    const char *behaviors;
    scened_replica_get_field(replica, node, "behaviors", &behaviors);
    write_json(out, "behaviors", behaviors);
    scened_mat4 world;
    write_matrix(out, "world", scened_replica_get_world_matrix(replica, node, &world), &world);
    scened_box box;
    if (scened_replica_get_world_bounds(replica, node, &box) == SCENED_OK) {
        json_write_key(out, "worldBounds");
        json_write_doubles(
            out, (double[]){box.min.x, box.min.y, box.min.z, box.max.x, box.max.y, box.max.z}, 6);
    }
    buffer_append_char(out, '}');
}

static void write_copy(buffer *out, scened_replica *replica) {
    write_json(out, "nodes", "[");
    for (scened_id n = SCENED_ROOT; n; n = scened_replica_next(replica, SCENED_ROOT, n))
        write_node(out, replica, n);
    buffer_append_char(out, ']');
    scened_id_span order, departing;
    scened_replica_departing(replica, &departing.ids, &departing.count);
    write_json(out, "departing", "[");
    for (size_t i = 0; i < departing.count; i++)
        write_node(out, replica, departing.ids[i]);
    buffer_append_char(out, ']');
    scened_replica_draw_order(replica, &order.ids, &order.count);
    write_ids(out, "drawOrder", order);
    scened_mat4 view;
    write_matrix(out, "view", scened_replica_get_view(replica, SCENED_NO_NODE, &view), &view);
}

static void write_turn(buffer *out, scened_replica *replica, scened_status status) {
    const scened_replica_state *state = scened_replica_get_state(replica);
    const scened_replica_changes *changes = scened_replica_get_changes(replica);
    write_text(out, "error", status == SCENED_OK ? NULL : scened_status_name(status));
    write_number(out, "seq", (double)state->seq);
    write_number(out, "tick", (double)state->tick);
    write_number(out, "time", state->time);
    write_number(out, "shownTime", state->shown_time);
    write_flag(out, "paused", state->paused);
    write_flag(out, "isWhole", state->is_whole);
    write_number(out, "camera", (double)state->camera);
    write_number(out, "size", (double)state->node_count);
    write_flag(out, "reset", changes->reset);
    write_ids(out, "added", changes->added);
    write_ids(out, "changed", changes->changed);
    write_ids(out, "removed", changes->removed);
    write_ids(out, "left", changes->left);
    write_ids(out, "moved", changes->moved);
    write_ids(out, "teleported", changes->teleported);
}

static void play(buffer *out, scened_replica *replica, int kind, const void *bytes, size_t size) {
    double seconds;
    if (kind == 'f') {
        write_turn(out, replica, scened_replica_apply(replica, bytes, size));
    } else if (kind == 'a' && size == sizeof seconds) {
        memcpy(&seconds, bytes, size);
        write_turn(out, replica, scened_replica_advance(replica, seconds));
    } else {
        write_copy(out, replica);
    }
}

static bool play_record(scened_replica *replica, int kind) {
    uint32_t size;
    if (fread(&size, sizeof size, 1, stdin) != 1)
        return false;
    char *bytes = malloc(size ? size : 1);
    bool is_read = bytes && fread(bytes, 1, size, stdin) == size;
    buffer out = {0};
    buffer_append_char(&out, '{');
    if (is_read)
        play(&out, replica, kind, bytes, size);
    bool is_done = is_read && buffer_text(&out) && printf("%s}\n", out.data) > 0;
    buffer_free(&out);
    free(bytes);
    return is_done;
}

int main(int count, char **words) {
    scened_replica_options options = scened_default_replica_options();
    options.delay = count > 1 ? strtod(words[1], NULL) : 0;
    scened_replica *replica;
    scened_error error;
    if (scened_replica_create(&options, &replica, &error) != SCENED_OK) {
        fprintf(stderr, "%s\n", error.message);
        return 1;
    }
    int kind = getchar();
    while (kind != EOF && play_record(replica, kind))
        kind = getchar();
    scened_replica_destroy(replica);
    return kind != EOF;
}
