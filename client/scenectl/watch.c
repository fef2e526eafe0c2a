// `watch`: subscribes, and prints each frame as it comes.
#include "client/scenectl/frame_json.h"
#include "client/scenectl/print.h"
#include "client/scenectl/tool.h"

#include <inttypes.h>
#include <math.h>

enum {
    LINES_PER_LIST = 20,
};

typedef struct watcher {
    tool *owner;
    scened_replica *replica;
    buffer text;
    double frames_left;
} watcher;

/// An entry of a frame's list is an object with `node`, a list that starts with the id, or an id.
static scened_id node_of(const cJSON *entry) {
    const cJSON *id = cJSON_IsObject(entry) ? json_get(entry, "node") : entry->child;
    scened_id node = SCENED_NO_NODE;
    json_to_uint(id ? id : entry, JSON_ID_LIMIT - 1, &node);
    return node;
}

static void print_node(scened_replica *replica, const char *verb, scened_id node) {
    printf("  %-10s #%" PRIu64, verb, node);
    scened_replica_info info;
    if (scened_replica_get_info(replica, node, &info) == SCENED_OK && info.name[0]) {
        putchar(' ');
        print_text(stdout, info.name);
    }
}

static void print_details(scened_replica *replica, const cJSON *entry, bool is_added) {
    scened_mat4 world;
    if (cJSON_IsArray(entry)) {
        if (scened_replica_get_world_matrix(replica, node_of(entry), &world) == SCENED_OK)
            printf("  at %.3f %.3f %.3f", world.m[12], world.m[13], world.m[14]);
        return;
    }
    const cJSON *field;
    cJSON_ArrayForEach (field, entry) {
        bool is_said = strcmp(field->string, "name") == 0 || strcmp(field->string, "order") == 0;
        if (strcmp(field->string, "node") != 0 && !(is_added && is_said))
            print_field(field);
    }
}

static void print_list(scened_replica *replica, const char *verb, const cJSON *list) {
    size_t count = 0;
    const cJSON *entry;
    cJSON_ArrayForEach (entry, list) {
        if (count++ >= LINES_PER_LIST)
            continue;
        print_node(replica, verb, node_of(entry));
        print_details(replica, entry, strcmp(verb, "added") == 0);
        putchar('\n');
    }
    if (count > LINES_PER_LIST)
        printf("  %-10s %zu more\n", verb, count - LINES_PER_LIST);
}

static void print_frame(scened_replica *replica, const char *json, size_t size_sent) {
    const scened_replica_state *state = scened_replica_get_state(replica);
    printf("tick %" PRIu64 "  time %.3f  %zu %s  %zu bytes%s%s%s\n", state->tick, state->time,
           state->node_count, state->node_count == 1 ? "node" : "nodes", size_sent,
           scened_replica_get_changes(replica)->reset ? "  reset" : "",
           state->paused ? "  paused" : "", state->is_whole ? "" : "  more to come");
    cJSON *frame = must_parse(json);
    print_list(replica, "added", json_get(frame, "added"));
    print_list(replica, "changed", json_get(frame, "changed"));
    print_list(replica, "removed", json_get(frame, "removed"));
    print_list(replica, "left", json_get(frame, "left"));
    print_list(replica, "moved", json_get(frame, json_get(frame, "local") ? "local" : "world"));
    print_list(replica, "teleported", json_get(frame, "teleported"));
    if (json_get(frame, "camera") && state->camera) {
        print_node(replica, "camera", state->camera);
        putchar('\n');
    } else if (json_get(frame, "camera")) {
        puts("  camera     none");
    }
    cJSON_Delete(frame);
}

static outcome show_frame(watcher *self, const scened_event *event) {
    const scened_replica_state *state = scened_replica_get_state(self->replica);
    scened_id camera_before = state->camera;
    if (scened_replica_apply(self->replica, event->data, event->size) != SCENED_OK)
        return complain(UNREACHABLE, "%s", scened_replica_error(self->replica)->message);
    const char *json = event->data;
    if (event->is_binary) {
        buffer_reset(&self->text);
        frame_json_write(&self->text, self->replica, json_get(self->owner->request, "fields"),
                         camera_before);
        json = must(buffer_text(&self->text) ? self->text.data : NULL);
    }
    if (self->owner->wants_json)
        print_line(stdout, json);
    else
        print_frame(self->replica, json, event->size);
    self->frames_left -= state->is_whole;
    return DONE;
}

static void print_deed(const scened_notice *notice) {
    static const char *const verbs[] = {
        [SCENED_NOTICE_JOINED] = "joined",       [SCENED_NOTICE_DISCONNECTED] = "left",
        [SCENED_NOTICE_PRESENCE] = "shows",      [SCENED_NOTICE_LOCK] = "locked",
        [SCENED_NOTICE_INPUT] = "sent input to",
    };
    printf("client %" PRIu64 "%s", notice->client, notice->name[0] ? " " : "");
    print_text(stdout, notice->name);
    bool is_unlock = notice->kind == SCENED_NOTICE_LOCK && !notice->locked;
    printf("  %s", is_unlock ? "unlocked" : verbs[notice->kind]);
    if (notice->node)
        printf(" #%" PRIu64, notice->node);
    if (notice->kind == SCENED_NOTICE_PRESENCE || notice->kind == SCENED_NOTICE_INPUT) {
        putchar(' ');
        print_text(stdout, notice->json);
    }
    putchar('\n');
}

static void print_words(const char *verb, const char *first, const char *second) {
    fputs(verb, stdout);
    for (const char *const *word = (const char *[]){first, second, NULL}; *word; word++) {
        fputs(**word ? "  " : "", stdout);
        print_text(stdout, *word);
    }
    putchar('\n');
}

static void print_notice(const scened_notice *notice, const char *json) {
    switch (notice->kind) {
    case SCENED_NOTICE_OTHER:
        print_line(stdout, json);
        break;
    case SCENED_NOTICE_SIGNAL:
        if (notice->client)
            printf("client %" PRIu64 "  ", notice->client);
        print_words("signal", notice->name, notice->json);
        break;
    case SCENED_NOTICE_RECONNECTING:
        print_words("reconnecting", notice->message, "");
        break;
    case SCENED_NOTICE_RECONNECTED:
        print_words("reconnected", notice->restarted ? "the scene has restarted" : "", "");
        break;
    case SCENED_NOTICE_CLOSING:
    case SCENED_NOTICE_SCENE_DROPPED:
    case SCENED_NOTICE_SUBSCRIPTION_LOST:
        break; // What comes of these is reported.
    default:
        print_deed(notice);
    }
}

static outcome show_notice(const tool *self, const scened_event *event) {
    const scened_notice *notice;
    if (scened_client_read_notice(self->client, event, &notice) != SCENED_OK)
        return complain(UNREACHABLE, "%s", scened_client_error(self->client)->message);
    if (self->wants_json)
        print_line(stdout, event->data);
    else
        print_notice(notice, event->data);
    return tool_heed(notice);
}

static outcome follow(watcher *self) {
    scened_client *client = self->owner->client;
    while (self->frames_left > 0) {
        const scened_event *event = scened_client_next_event(client);
        if (!event)
            PROCEED(tool_poll(self->owner, INFINITY));
        else
            PROCEED(event->is_frame ? show_frame(self, event) : show_notice(self->owner, event));
    }
    return DONE;
}

outcome show_stream(tool *self) {
    cJSON *hello = request_for("hello");
    const char *name = self->connection.name;
    request_set(hello, "name", cJSON_CreateString(name ? name : "scenectl watch"));
    outcome result = tool_try(self, hello); // The name is only for `top`, so it may be refused.
    cJSON_Delete(hello);
    PROCEED(result == REFUSED ? DONE : result);
    PROCEED(tool_call(self, self->request));

    watcher watching = {.owner = self, .frames_left = self->count};
    scened_replica_create(NULL, &watching.replica, NULL);
    must(watching.replica);
    result = follow(&watching);
    scened_replica_destroy(watching.replica);
    buffer_free(&watching.text);
    return result;
}
