#include "client/scenectl/frame_json.h"

#include "protocol/json_write.h"

typedef struct entry_writer {
    buffer *out;
    scened_replica *replica;
    const cJSON *extra_fields;
} entry_writer;

/// Writes a key and says so, unless its value would only be a default that may be left out.
static bool open_field(buffer *out, const char *key, bool is_needed) {
    if (is_needed)
        json_write_key(out, key);
    return is_needed;
}

static void write_groups(buffer *out, const scened_replica_info *info) {
    buffer_append_char(out, '[');
    for (size_t i = 0; i < info->group_count; i++) {
        json_write_separator(out);
        json_write_string(out, info->groups[i]);
    }
    buffer_append_char(out, ']');
}

static void write_bounds(const entry_writer *writer, scened_id node) {
    scened_box box;
    if (scened_replica_get_bounds(writer->replica, node, &box) != SCENED_OK) {
        buffer_append_text(writer->out, "null");
        return;
    }
    const double corners[] = {box.min.x, box.min.y, box.min.z, box.max.x, box.max.y, box.max.z};
    json_write_doubles(writer->out, corners, 6);
}

static void write_extra_fields(const entry_writer *writer, scened_id node) {
    const cJSON *key;
    cJSON_ArrayForEach (key, writer->extra_fields) {
        const char *json;
        scened_replica_get_field(writer->replica, node, key->valuestring, &json);
        if (open_field(writer->out, key->valuestring, json))
            buffer_append_text(writer->out, json);
    }
}

static void write_fields(const entry_writer *writer, scened_id node, bool with_defaults) {
    static const char *const modes[] = {"inherit", "pausable", "whenPaused", "always", "disabled"};
    buffer *out = writer->out;
    scened_replica_info info;
    if (scened_replica_get_info(writer->replica, node, &info) != SCENED_OK)
        return;
    json_write_separator(out);
    buffer_append_text(out, "{\"node\":");
    json_write_id(out, node);
    json_write_key(out, "parent");
    json_write_id(out, info.parent);
    json_write_key(out, "order");
    json_write_int(out, info.order);
    if (open_field(out, "name", with_defaults || info.name[0]))
        json_write_string(out, info.name);
    if (open_field(out, "type", with_defaults || strcmp(info.type, "node") != 0))
        json_write_string(out, info.type);
    if (open_field(out, "visible", with_defaults || !info.visible))
        json_write_bool(out, info.visible);
    if (open_field(out, "isVisible", with_defaults || !info.is_visible))
        json_write_bool(out, info.is_visible);
    if (open_field(out, "layer", info.layer != SCENED_INHERIT_LAYER))
        json_write_int(out, info.layer);
    else if (open_field(out, "layer", with_defaults))
        buffer_append_text(out, "null");
    if (open_field(out, "effectiveLayer", with_defaults || info.effective_layer))
        json_write_int(out, info.effective_layer);
    if (open_field(out, "processMode", with_defaults || info.process_mode))
        json_write_string(out, modes[info.process_mode]);
    if (open_field(out, "groups", with_defaults || info.group_count))
        write_groups(out, &info);
    if (open_field(out, "props", with_defaults || strcmp(info.props, "{}") != 0))
        buffer_append_text(out, info.props);
    if (open_field(out, "bounds", with_defaults || info.has_bounds))
        write_bounds(writer, node);
    write_extra_fields(writer, node);
    buffer_append_char(out, '}');
}

static void write_added(const entry_writer *writer, scened_id node) {
    write_fields(writer, node, false);
}

static void write_changed(const entry_writer *writer, scened_id node) {
    write_fields(writer, node, true);
}

static void write_id(const entry_writer *writer, scened_id node) {
    json_write_separator(writer->out);
    json_write_id(writer->out, node);
}

static void write_world(const entry_writer *writer, scened_id node) {
    scened_mat4 world;
    if (scened_replica_get_world_matrix(writer->replica, node, &world) != SCENED_OK)
        return;
    double numbers[13] = {(double)node};
    for (int i = 0; i < 12; i++)
        numbers[1 + i] = world.m[i / 3 * 4 + i % 3];
    json_write_separator(writer->out);
    json_write_doubles(writer->out, numbers, 13);
}

static void write_list(const entry_writer *writer, const char *key, scened_id_span nodes,
                       void (*write_entry)(const entry_writer *, scened_id)) {
    if (!open_field(writer->out, key, nodes.count > 0))
        return;
    buffer_append_char(writer->out, '[');
    for (size_t i = 0; i < nodes.count; i++)
        write_entry(writer, nodes.ids[i]);
    buffer_append_char(writer->out, ']');
}

void frame_json_write(buffer *out, scened_replica *replica, const cJSON *extra_fields,
                      scened_id camera_before) {
    const scened_replica_state *state = scened_replica_get_state(replica);
    const scened_replica_changes *changes = scened_replica_get_changes(replica);
    buffer_append_text(out, "{\"event\":\"frame\",\"seq\":");
    json_write_int(out, (int64_t)state->seq);
    json_write_key(out, "tick");
    json_write_int(out, (int64_t)state->tick);
    json_write_key(out, "time");
    json_write_double(out, state->time);
    json_write_key(out, "paused");
    json_write_bool(out, state->paused);
    if (open_field(out, "reset", changes->reset))
        json_write_bool(out, true);

    entry_writer writer = {out, replica, extra_fields};
    write_list(&writer, "added", changes->added, write_added);
    write_list(&writer, "changed", changes->changed, write_changed);
    write_list(&writer, "removed", changes->removed, write_id);
    write_list(&writer, "left", changes->left, write_id);
    write_list(&writer, "world", changes->moved, write_world);
    write_list(&writer, "teleported", changes->teleported, write_id);
    if (open_field(out, "camera", changes->reset || state->camera != camera_before))
        json_write_id(out, state->camera);
    if (open_field(out, "more", !state->is_whole))
        json_write_bool(out, true);
    buffer_append_char(out, '}');
}
