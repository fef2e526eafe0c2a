// A script as an entry in the scene's registry of behaviors.
//
// The entry has only the callbacks that the file defines, so a pass visits no node in vain. Each
// call into Lua is protected and charged to the script, and an error disables that one actor. The
// nodes of one script that follow each other in a pass share one protected call, for speed.
#include "server/scene/scene.h"
#include "server/scripts/api/api.h"
#include "server/scripts/heap.h"

#include <assert.h>
#include <inttypes.h>

/// The seconds after a slow callback for which no other of that script and scene is logged.
#define SLOW_LOG_INTERVAL 10

// ---- Slow callbacks ----------------------------------------------------------------------------

void behavior_log_if_slow(actor *self, double since, const char *function, int line) {
    script *code = self->code;
    script_runtime *runtime = code->runtime;
    double seconds = budget_call_time(&runtime->limits) - since;
    double tick = 1 / runtime->shared->options.tick_rate;
    // Any call may be charged for one step of the clock, however short it is.
    if (seconds <= fmax(tick, 2 * budget_clock_step()))
        return;
    double now = runtime->shared->now();
    if (now < code->quiet_until) {
        code->slow_calls++;
        return;
    }
    char place[32] = "", others[80] = "";
    if (line > 0)
        (void)snprintf(place, sizeof place, " at line %d", line);
    if (code->slow_calls)
        (void)snprintf(others, sizeof others, "; %" PRIu64 " more were slow since the last warning",
                       code->slow_calls);
    scene_log(runtime->scene, SCENED_LOG_WARN,
              "%.200s: %.64s%s took %.0f ms on node %" PRIu64 ", and a tick is %.3g ms%s",
              code->file->path, function, place, seconds * 1000, actor_instance(self)->id,
              tick * 1000, others);
    code->quiet_until = now + SLOW_LOG_INTERVAL;
    code->slow_calls = 0;
}

// ---- Running a callback ------------------------------------------------------------------------

static bool is_run_spent(const script *code) {
    const script_runtime *runtime = code->runtime;
    return budget_is_run_spent(&runtime->limits, account_of(code), runtime->scene->lifecycle.runs);
}

static void fail(actor *self) {
    script *code = self->code;
    char heading[NAME_MAX + 100];
    if (is_run_spent(code)) {
        (void)snprintf(heading, sizeof heading, "%s is disabled on all its nodes",
                       code->file->path);
        for (actor *each = LIST_FIRST(&code->actors); each; each = LIST_NEXT(each, link))
            if (!each->is_disabled)
                actor_disable(each);
    } else {
        (void)snprintf(heading, sizeof heading, "%s is disabled on node %" PRIu64, code->file->path,
                       actor_instance(self)->id);
        actor_disable(self);
    }
    runtime_log_fault(code->runtime, code, heading);
}

/// For a node whose turn comes when the script has used up the time of this pass.
static void turn_away(actor *self) {
    script_runtime *runtime = self->code->runtime;
    script_fault *fault = &runtime->fault;
    budget_explain(&runtime->limits, OVERRUN_RUN_TIME, fault->message, sizeof fault->message);
    fault->line = 0;
    fault->file[0] = fault->traceback[0] = '\0';
    // The newest actor is first, so if the one after it is disabled, the others have been seen to.
    const actor *earlier = LIST_NEXT(self, link);
    if (self == LIST_FIRST(&self->code->actors) && earlier && earlier->is_disabled)
        actor_disable(self);
    else
        fail(self);
    actors_revisit(runtime);
}

static bool may_run(actor *self) {
    if (!self->is_disabled && is_run_spent(self->code))
        turn_away(self);
    return !self->is_disabled;
}

/// Whether it is a viewer or a player, or may have been one before it left.
static bool is_untrusted(const script_runtime *runtime, uint64_t id) {
    if (!id || !service_is_guarded(runtime->shared))
        return false;
    MEMBERS_EACH (each, runtime->host)
        if (each->id == id)
            return !client_is_trusted(each);
    return true;
}

/// A player must not be able to stop a script for everyone with a message that it did not expect.
/// An overrun is not let off, since the player could then hold up every tick.
static void fail_because_of(actor *self, uint64_t sender) {
    script_runtime *runtime = self->code->runtime;
    if (runtime->fault.is_overrun || !is_untrusted(runtime, sender)) {
        fail(self);
        return;
    }
    char heading[NAME_MAX + 100];
    (void)snprintf(heading, sizeof heading,
                   "%s failed on what client %" PRIu64 " sent, and goes on", self->code->file->path,
                   sender);
    runtime_log_fault(runtime, self->code, heading);
}

/// Runs `work` on behalf of an actor. It may go on to others of the same script. `sender` is the
/// client whose words it is given, or 0.
static void act(actor *first, lua_CFunction work, void *data, uint64_t sender) {
    script_runtime *runtime = first->code->runtime;
    assert(!runtime->acting && "callbacks never nest");
    runtime->acting = first;
    bool has_succeeded = runtime_protect(runtime, first->code, work, data);
    actor *last = runtime->acting;
    runtime->acting = NULL;
    actor_mark_timers(runtime, last);
    if (!has_succeeded)
        fail_because_of(last, sender);
    if (runtime->revisits.count)
        actors_revisit(runtime);
}

/// A callback that is due, with whichever of the arguments it takes.
typedef struct occasion {
    script_callback kind;
    uint64_t client;
    const char *name;
    const scened_json *data;
    scened_id other;
    const scened_contact *contact;

    instance *running;
    bool result;     ///< Whether it returned a true value,
    bool has_assent; ///< and whether it returned anything but false itself.
} occasion;

static void push_arguments(lua_State *lua, const occasion *due) {
    switch (due->kind) {
    case ON_SIGNAL:
    case ON_PLAYER_SIGNAL:
    case ON_INPUT:
        if (due->name)
            lua_pushstring(lua, due->name);
        push_json(lua, (const cJSON *)due->data);
        if (due->client)
            lua_pushinteger(lua, (lua_Integer)due->client);
        else
            lua_pushnil(lua);
        break;
    case ON_CLIENT_JOINED:
    case ON_CLIENT_LEFT:
        lua_pushinteger(lua, (lua_Integer)due->client);
        lua_pushstring(lua, due->name);
        break;
    case ON_CONTACT_ENTER:
        push_node(lua, due->contact->other);
        lua_createtable(lua, 0, 3);
        set_vec3_field(lua, "point", due->contact->point);
        set_vec3_field(lua, "normal", due->contact->normal);
        set_number_field(lua, "speed", due->contact->speed);
        break;
    case ON_CONTACT_EXIT:
    case ON_AREA_ENTER:
    case ON_AREA_EXIT:
        push_node(lua, due->other);
        break;
    default:
        break;
    }
}

static int run_occasion(lua_State *lua) {
    occasion *due = lua_touserdata(lua, 1);
    actor *self = actor_prepare(lua, due->running);
    if (!self->code->callbacks[due->kind])
        return 0;
    push_ref(lua, self->code->callbacks[due->kind]);
    int function = lua_gettop(lua);
    push_ref(lua, self->handle);
    push_arguments(lua, due);
    lua_call(lua, lua_gettop(lua) - function, 1);
    if (budget_has_grown(&runtime_of(lua)->limits, 0))
        behavior_log_if_slow(self, 0, callback_names[due->kind], 0);
    due->result = lua_toboolean(lua, -1);
    due->has_assent = due->result || lua_isnil(lua, -1);
    return 0;
}

static occasion tell(const scened_context *context, occasion due) {
    due.running = instance_of(context);
    actor *self = actor_enlist(due.running);
    if ((self->code->callbacks[due.kind] || due.running->awaits_restore) && may_run(self))
        act(self, run_occasion, &due, due.kind == ON_CLIENT_LEFT ? 0 : due.client);
    return due;
}

// ---- Passes ------------------------------------------------------------------------------------

/// The nodes of one script that follow each other in a pass. They share one protected call.
typedef struct streak {
    instance *const *items;
    size_t count, done;
    const pass_step *step;
} streak;

static inline void run_turn(lua_State *lua, actor *self, lua_ref callback, const pass_step *step) {
    bool is_tick = step->kind == PASS_PHYSICS;
    if (!self->handle)
        actor_prepare(lua, actor_instance(self));
    if (is_tick && self->wants_ticks) {
        timers_tick(lua, self);
        if (!scened_exists(runtime_of(lua)->scene, actor_instance(self)->id))
            return;
    }
    if (!callback)
        return;
    script_runtime *runtime = runtime_of(lua);
    double since = runtime->limits.current.time;
    push_ref(lua, callback);
    push_ref(lua, self->handle);
    lua_pushnumber(lua, step->delta);
    if (!is_tick)
        lua_pushnumber(lua, step->alpha);
    lua_call(lua, is_tick ? 2 : 3, 0);
    if (budget_has_grown(&runtime->limits, since))
        behavior_log_if_slow(self, since, callback_names[is_tick ? ON_PHYSICS_PROCESS : ON_PROCESS],
                             0);
}

static int run_streak(lua_State *lua) {
    streak *work = lua_touserdata(lua, 1);
    script_runtime *runtime = runtime_of(lua);
    const script *code = runtime->acting->code;
    lua_ref callback =
        code->callbacks[work->step->kind == PASS_PHYSICS ? ON_PHYSICS_PROCESS : ON_PROCESS];
    while (work->done < work->count && !scene_needs_settling(runtime->scene) &&
           !runtime->revisits.count && !runtime->limits.current.breached) {
        instance *running = instance_in_turn(work->items, work->count, work->done);
        if (running->type != code->type)
            break;
        work->done++;
        actor *self = (void *)running->state;
        if (!is_processed(runtime->scene, running->node) || self->is_disabled)
            continue;
        runtime->acting = self->code ? self : actor_enlist(running);
        runtime->limits.current.time = 0;
        runtime->fault.is_set = false;
        run_turn(lua, self, callback, work->step);
        actor_mark_timers(runtime, self);
    }
    return 0;
}

static size_t run_pass(scened_scene *scene, instance *const *items, size_t count,
                       const pass_step *step) {
    streak work = {items, count, 0, step};
    if (is_processed(scene, items[0]->node) && may_run(actor_enlist(items[0])))
        act((void *)items[0]->state, run_streak, &work, 0);
    return work.done ? work.done : 1;
}

static bool is_in_pass(const instance *running, pass_kind kind) {
    const lua_ref *has = script_of(running)->callbacks;
    const actor *self = (const void *)running->state;
    if (self->is_disabled)
        return kind == PASS_NOTICE && has[ON_PLAYER_SIGNAL];
    if (kind == PASS_PHYSICS)
        return has[ON_PHYSICS_PROCESS] || self->wants_ticks;
    return kind != PASS_PROCESS || has[ON_PROCESS];
}

// ---- The other callbacks -----------------------------------------------------------------------

static void on_world_changed(const scened_context *context) {
    tell(context, (occasion){.kind = ON_WORLD_CHANGED});
}

static void on_enter_scene(const scened_context *context) {
    tell(context, (occasion){.kind = ON_ENTER_SCENE});
}

static void on_ready(const scened_context *context) {
    tell(context, (occasion){.kind = ON_READY});
    actor *self = context->state;
    self->owes_ready = self->is_disabled;
}

static void on_exit_scene(const scened_context *context) {
    tell(context, (occasion){.kind = ON_EXIT_SCENE});
}

static bool on_input(const scened_context *context, const scened_input *input) {
    return tell(context, (occasion){ON_INPUT, input->client, .data = input->event}).result;
}

static void on_signal(const scened_context *context, const scened_signal *signal) {
    tell(context, (occasion){ON_SIGNAL, signal->from, signal->name, .data = signal->data});
}

/// A script that fails, or has been disabled, lets nothing pass. Otherwise a player could get
/// around it by breaking it.
static bool on_player_signal(const scened_context *context, const scened_signal *signal) {
    occasion due = {ON_PLAYER_SIGNAL, signal->from, signal->name, .data = signal->data};
    return tell(context, due).has_assent;
}

static void on_client_joined(const scened_context *context, const scened_client_info *about) {
    tell(context, (occasion){ON_CLIENT_JOINED, about->id, .name = about->name});
}

static void on_client_left(const scened_context *context, const scened_client_info *about) {
    tell(context, (occasion){ON_CLIENT_LEFT, about->id, .name = about->name});
}

static void on_contact_enter(const scened_context *context, const scened_contact *contact) {
    tell(context, (occasion){ON_CONTACT_ENTER, .contact = contact});
}

static void on_contact_exit(const scened_context *context, scened_id other) {
    tell(context, (occasion){ON_CONTACT_EXIT, .other = other});
}

static void on_area_enter(const scened_context *context, scened_id other) {
    tell(context, (occasion){ON_AREA_ENTER, .other = other});
}

static void on_area_exit(const scened_context *context, scened_id other) {
    tell(context, (occasion){ON_AREA_EXIT, .other = other});
}

// ---- Parameters --------------------------------------------------------------------------------

typedef struct trial {
    script *code;
    const cJSON *parameters;
} trial;

static int try_parameters(lua_State *lua) {
    const trial *given = lua_touserdata(lua, 1);
    push_json(lua, given->parameters);
    parameters_complete(lua, given->code, true);
    return 0;
}

static scened_status parse(const scened_json *parameters, void *settings, void *user_data,
                           scened_error *error) {
    (void)settings;
    script *code = user_data;
    if (!code->generation)
        script_update(code);
    if (!code->generation)
        return FAIL(error, code->refusal.code, "%s", code->refusal.message);
    trial given = {code, (const cJSON *)parameters};
    script_runtime *runtime = code->runtime;
    if (runtime_protect(runtime, code, try_parameters, &given))
        return SCENED_OK;
    runtime->fault.is_set = false;
    return FAIL(error, SCENED_INVALID_ARGUMENT, "%s", runtime->fault.message);
}

// ---- Registering -------------------------------------------------------------------------------

/// A pass visits only the nodes whose script has its callback.
static scened_behavior describe(script *self) {
    const lua_ref *has = self->callbacks;
    return (scened_behavior){
        .name = self->file->name,
        .state_size = sizeof(actor),
        .user_data = self,
        .parse = parse,
        .on_enter_scene = on_enter_scene,
        .on_ready = on_ready,
        .on_input = has[ON_INPUT] ? on_input : NULL,
        .on_exit_scene = on_exit_scene,
        .on_world_changed = has[ON_WORLD_CHANGED] ? on_world_changed : NULL,
        .on_free = actor_free,
        .on_client_joined = has[ON_CLIENT_JOINED] ? on_client_joined : NULL,
        .on_client_left = has[ON_CLIENT_LEFT] ? on_client_left : NULL,
        .on_signal = has[ON_SIGNAL] ? on_signal : NULL,
        .on_player_signal = has[ON_PLAYER_SIGNAL] ? on_player_signal : NULL,
        .on_contact_enter = has[ON_CONTACT_ENTER] ? on_contact_enter : NULL,
        .on_contact_exit = has[ON_CONTACT_EXIT] ? on_contact_exit : NULL,
        .on_area_enter = has[ON_AREA_ENTER] ? on_area_enter : NULL,
        .on_area_exit = has[ON_AREA_EXIT] ? on_area_exit : NULL,
        .on_save = heap_save_actor,
    };
}

scened_status behavior_register(script *self) {
    scened_scene *scene = self->runtime->scene;
    scened_behavior entry = describe(self);
    TRY(registry_add(scene, &entry, false));
    self->type = scene->types.items[scene->types.count - 1];
    self->type->bulk = (bulk_behavior){is_in_pass, run_pass};
    dormant_wake(scene, entry.name);
    return SCENED_OK;
}

void behavior_adopt_callbacks(script *self) {
    scened_behavior entry = describe(self);
    registry_replace_callbacks(self->runtime->scene, self->type, &entry);
}

// ---- Reloading ---------------------------------------------------------------------------------

static void tell_of_reload(script *self, scened_id node) {
    scened_scene *scene = self->runtime->scene;
    instance *running = registry_instance(scene, node, self->type->name);
    if (!running || !running->node)
        return;
    scened_context context = context_for(scene, running);
    if (actor_enlist(running)->owes_ready)
        on_ready(&context);
    else
        tell(&context, (occasion){.kind = ON_RELOAD});
    after_callback(scene, running);
}

void behavior_restart(script *self) {
    script_runtime *runtime = self->runtime;
    scened_scene *scene = runtime->scene;
    id_set nodes = {0};
    for (actor *each = LIST_FIRST(&self->actors); each; each = LIST_NEXT(each, link)) {
        scened_context context = context_for(scene, actor_instance(each));
        each->is_disabled = false;
        scened_report_fault(&context, NULL);
        release_ref(runtime->lua, &each->parameters);
        id_set_add(&nodes, context.node);
    }
    id_set_add_all(&runtime->revisits, &nodes, NULL);
    actors_revisit(runtime);
    lifecycle_settle(scene);

    scene->is_calling = true;
    ID_EACH (node, &nodes, NULL)
        tell_of_reload(self, node);
    scene->is_calling = false;
    id_set_free(&nodes);
}
