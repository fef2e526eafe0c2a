// Runs seeds one after another, each a new server with its own flags. See docs/testing.md.
#include "tests/simulation/client.h"
#include "tests/simulation/compare.h"
#include "tests/simulation/host.h"
#include "tests/simulation/requests.h"

#include <getopt.h>
#include <stdio.h>

enum {
    TURNS_PER_SEED = 1500,
};

static setup draw_setup(void) {
    setup drawn = {.has_tokens = !one_in(4)};
    if (one_in(3))
        drawn.guests = drawn.has_tokens ? (scened_role)(1 + below(3)) : SCENED_ROLE_ADMIN;
    drawn.has_data = one_in(3);
    drawn.has_bodies = one_in(2);
    drawn.has_audiences = !one_in(3);
    drawn.is_bulky = one_in(16);
    drawn.max_nodes = one_in(5) ? 12 : one_in(2) ? 30 : MAX_NODES;
    drawn.max_depth = one_in(2) ? 4 : 12;
    drawn.max_history = one_in(2) ? 4 : 20;
    return drawn;
}

static void disconnect_all(void) {
    CONNECTIONS_EACH(each)
    if (each->is_open)
        client_disconnect(each);
}

/// Has a new client read all that there is.
static void audit(void) {
    connection *auditor = model.connections;
    if (auditor->is_open)
        client_disconnect(auditor);
    client_connect(auditor);
    client_ask(auditor, ",\"cmd\":\"hello\"%s",
               model.setup.has_tokens ? ",\"token\":\"admin\"" : "");
    client_ask(auditor, ",\"cmd\":\"scenes\"");
    for (scene *each = model.scenes; each < model.scenes + SCENE_COUNT; each++) {
        compare_scene(each, host_scene(each->name));
        if (!each->born)
            continue;
        client_ask(auditor, ",\"cmd\":\"use\",\"scene\":\"%s\"", each->name);
        client_ask(auditor, ",\"cmd\":\"status\"");
        client_ask(auditor, ",\"cmd\":\"find\",\"detached\":true");
        NODES_EACH(top, &each->tree)
        if (!top->parent)
            client_ask(auditor, ",\"cmd\":\"tree\",\"node\":%" PRIu64, top->id);
    }
    client_disconnect(auditor);
}

static void restart(bool has_crashed) {
    trace_event(has_crashed ? "crash" : "restart");
    ++*(has_crashed ? &totals.crashes : &totals.restarts);
    host_restart(has_crashed, disconnect_all);
    model_restart();
    audit();
}

/// Enough for all motion to reach the disk, and at times for tokens and logins to run out.
static void pass_time(void) {
    trace_event("time passes");
    model_pass_time(one_in(4) ? 6 : 1);
    clients_see_off();
    for (int i = 0; i < 4; i++)
        host_turn();
}

static void take_turn(size_t connection_count, unsigned stalled) {
    size_t number = below(connection_count);
    connection *actor = &model.connections[number];
    if (one_in(40))
        pass_time();
    else if (one_in(model.setup.has_data ? 1500 : 5000))
        restart(false);
    else if (model.setup.has_data && !model.has_unsaved_ticks && one_in(500))
        restart(true);
    else if (one_in(10))
        host_turn();
    else if (!actor->is_open)
        client_connect(actor);
    else if (one_in(150))
        client_disconnect(actor);
    else if (stalled & BIT(number))
        return;
    else if (actor->role && actor->role < SCENED_ROLE_EDITOR && one_in(2))
        client_read_all(actor); // NOLINT(bugprone-branch-clone): the order of the draws counts.
    else if (one_in(10))
        client_read_some(actor);
    else if (one_in(8))
        client_read_all(actor);
    else
        client_talk(actor);
    clients_see_off();
}

static void run_seed(uint64_t seed, bool is_verbose) {
    trace_begin(seed, is_verbose);
    dice_seed(seed);
    model_begin(draw_setup());
    host_begin();
    size_t connection_count = 2 + below(MAX_CONNECTIONS - 1);
    unsigned stalled = 0;
    for (size_t turn = 0; turn < TURNS_PER_SEED; turn++) {
        if (one_in(30))
            stalled = one_in(3) ? 0 : stalled | BIT(1 + below(connection_count));
        take_turn(connection_count, stalled);
    }
    audit();
    client_connect(model.connections);
    client_ask(model.connections, ",\"cmd\":\"hello\",\"token\":\"admin\"");
    client_ask(model.connections, ",\"cmd\":\"help\"");
    disconnect_all();
    host_end();
    model_end();
}

int main(int count, char **arguments) {
    static const struct option flags[] = {{"seed", required_argument, NULL, 's'},
                                          {"commands", required_argument, NULL, 'c'},
                                          {"trace", no_argument, NULL, 't'},
                                          {0}};
    uint64_t first = 1, wanted = 100000;
    bool is_verbose = false;
    for (int flag; (flag = getopt_long(count, arguments, "", flags, NULL)) != -1;) {
        if (flag == '?') {
            (void)fputs("usage: simulation [--seed FIRST] [--commands COUNT] [--trace]\n", stderr);
            return 2;
        }
        if (flag == 't')
            is_verbose = true;
        else
            *(flag == 's' ? &first : &wanted) = strtoull(optarg, NULL, 10);
    }
    uint64_t seed = first;
    while (totals.requests < wanted)
        run_seed(seed++, is_verbose);
    bool is_complete = model_report(wanted >= 1000000);
    printf("Seeds %" PRIu64 " to %" PRIu64 " passed: %" PRIu64 " commands, %" PRIu64
           " frames (%" PRIu64 " with more to come), %" PRIu64 " other events, %" PRIu64
           " replicas compared, %" PRIu64 " restarts and %" PRIu64 " crashes\n",
           first, seed - 1, totals.requests, totals.frames, totals.split_frames, totals.events,
           totals.replicas_compared, totals.restarts, totals.crashes);
    if (is_complete || wanted < 50000)
        return 0;
    puts("FAILED: a run of this length must try every command more than it has");
    return 1;
}
