// Runs seeds one after another, each a new server with its own flags. See tests/README.md.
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
    drawn.is_fragile = drawn.has_data && one_in(2);
    drawn.has_bodies = one_in(2);
    drawn.has_audiences = !one_in(3);
    drawn.is_crowded = one_in(4);
    drawn.is_bulky = one_in(16);
    drawn.has_automatic_versions = one_in(2);
    drawn.has_prefabs = one_in(3);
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
        client_ask(auditor, ",\"cmd\":\"versions\"");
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
    model_restart(has_crashed);
    audit();
}

/// Enough for all motion to reach the disk, and at times for tokens, logins and sessions to run
/// out.
static void pass_time(void) {
    trace_event("time passes");
    model_pass_time(one_in(40) ? 2 * RESUME_TIME / 3.0 : one_in(4) ? 6 : 1);
    clients_see_off();
    for (int i = 0; i < 4; i++)
        host_turn();
}

// ---- A failing disk ----------------------------------------------------------------------------

/// The edit that meets the fault holds, but its sender must not be told so.
static void break_disk(connection *actor) {
    if (!client_send(actor, request_write_quiet_edit))
        return;
    trace_event("the disk breaks");
    host_break_disk(true);
    client_read_all(actor);
    model.is_disk_failing = host_cannot_save();
    CHECK(!model.has_just_edited || client_is_cut_off(actor) == model.is_disk_failing,
          "a client must be cut off just if its edit is not saved");
    if (client_is_cut_off(actor))
        client_disconnect(actor);
    host_break_disk(model.is_disk_failing);
    totals.outages += model.is_disk_failing;
}

static void mend_disk(void) {
    trace_event("the disk works again");
    host_break_disk(false);
    model.is_disk_failing = false;
    pass_time();
    if (one_in(2))
        restart(true);
}

// ---- Turns in the middle of a command ----------------------------------------------------------

/// Tells the model how far the command has come.
static void follow_command(connection *actor) {
    scene *own = actor->scene;
    if (!own)
        return;
    if (own->tick < scened_tick_count(host_scene(own->name))) {
        model_tick(own);
        actor->ticks_taken++;
    }
    if (!host_is_mid_command())
        return;
    compare_scene(own, host_scene(own->name));
    own->reserved = host_room_taken(own->name) - own->tree.count;
}

static void interrupt(connection *actor, size_t connection_count) {
    scene *own = actor->scene;
    if (!client_send(actor, request_write_slow))
        return;
    host_start_command();
    follow_command(actor);
    while (host_is_mid_command() && !one_in(20)) {
        connection *other = &model.connections[below(connection_count)];
        if (one_in(40)) {
            client_disconnect(actor);
            break;
        }
        if (other != actor && other->is_open) {
            actor->is_interrupted = true;
            totals.interruptions++;
            client_talk(other);
        }
        if (actor->dismissal)
            client_give_up(actor);
        clients_see_off();
        if (!actor->is_open)
            break;
        host_turn();
        follow_command(actor);
    }
    own->reserved = 0;
    if (actor->is_open)
        client_read_all(actor);
    actor->is_interrupted = false;
    actor->ticks_taken = 0;
    // What an unfinished load had taken is given back in the loop's own time.
    for (int i = 0; i < 4; i++)
        host_turn();
}

// ---- Seeds -------------------------------------------------------------------------------------

/// A crash tests only the last edit, so the rarer that is, the likelier the crash.
static void talk(connection *actor) {
    client_talk(actor);
    clients_see_off();
    if (model.setup.is_fragile && model.has_just_edited && !model.has_unsaved_ticks &&
        !model.is_disk_failing && one_in(1 + request_weight(actor) / 2))
        restart(true);
}

static void take_turn(size_t connection_count, unsigned stalled) {
    size_t number = below(connection_count);
    connection *actor = &model.connections[number];
    bool can_save = model.setup.has_data && !model.is_disk_failing;
    bool can_edit = actor->role >= SCENED_ROLE_EDITOR && actor->scene;
    if (one_in(model.setup.is_fragile && model.has_unsaved_ticks ? 3 : 40))
        pass_time();
    else if (model.is_disk_failing && one_in(30))
        mend_disk();
    else if (!model.is_disk_failing && one_in(can_save ? 1500 : 5000))
        restart(false);
    else if (can_save && !model.has_unsaved_ticks && one_in(500))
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
    else if (can_edit && can_save && one_in(150))
        break_disk(actor);
    else if (can_edit && one_in(25))
        interrupt(actor, connection_count);
    else
        talk(actor);
    clients_see_off();
}

static void run_seed(uint64_t seed, bool is_verbose) {
    trace_begin(seed, is_verbose);
    dice_seed(seed);
    model_begin(draw_setup());
    requests_begin();
    host_begin();
    size_t connection_count = 2 + below(MAX_CONNECTIONS - 1);
    unsigned stalled = 0;
    for (size_t turn = 0; turn < TURNS_PER_SEED; turn++) {
        if (one_in(30))
            stalled = one_in(3) ? 0 : stalled | BIT(1 + below(connection_count));
        take_turn(connection_count, stalled);
    }
    if (model.is_disk_failing)
        mend_disk();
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
           " replicas compared, %" PRIu64 " turns within a command, %" PRIu64
           " failures of the disk, %" PRIu64 " restarts and %" PRIu64 " crashes\n",
           first, seed - 1, totals.requests, totals.frames, totals.split_frames, totals.events,
           totals.replicas_compared, totals.interruptions, totals.outages, totals.restarts,
           totals.crashes);
    if (is_complete || wanted < 50000)
        return 0;
    puts("FAILED: a run of this length must try every command more than it has");
    return 1;
}
