// Holds scripts to the budgets of budget.h. The allocator puts a header before each of Lua's
// blocks, and a hook runs every hundred instructions. A breach raises an error that no pcall can
// stop.
#include "server/scripts/budget.h"

#include "server/scripts/heap.h"

#include <assert.h>

enum {
    HOOK_INTERVAL = 100, ///< Instructions.
    /// Filling a block of this size takes long enough to be worth a look at the clock.
    LARGE_BLOCK = 256 << 10,
    /// A script that passes its ceiling is stopped at its next instruction, where its line is known
    /// and garbage can be collected first. Allocations fail only at this many times the ceiling.
    OVERDRAFT = 3,
    /// At Lua's own 100, a large heap is collected within a few ticks, and holds each of them up.
    COLLECTOR_SPEED = 8,
    /// The pushes that the collector gets while a script uses up the room that it has left. Each is
    /// worth this share of a whole cycle, or more.
    COLLECTOR_PUSHES = 256,
};

_Static_assert(MAX_SCRIPT_FILES < 1 << 13, "a block's header can name each file's account");

static void on_hook(lua_State *lua, lua_Debug *where) {
    (void)where;
    budget_check(lua);
    if (lua_gethookcount(lua) != HOOK_INTERVAL)
        lua_sethook(lua, on_hook, LUA_MASKCOUNT, HOOK_INTERVAL);
}

// ---- Memory ------------------------------------------------------------------------------------

bool budget_open_accounts(budget *self, size_t count) {
    while (self->accounts.count < count) {
        account fresh = {.ceiling = self->accounts.count ? self->max_memory : SIZE_MAX / OVERDRAFT};
        if (!ARRAY_PUSH(self->accounts, fresh))
            return false;
    }
    return true;
}

static void *allocate(void *own, void *block, size_t old_size, size_t size) {
    budget *self = own;
    block_header *header = block ? (block_header *)block - 1 : NULL;
    if (size == 0) {
        assert(!header || self->accounts.items[header->payer].used >= old_size + sizeof *header);
        if (header)
            self->accounts.items[header->payer].used -= old_size + sizeof *header;
        if (header && header->is_saved && self->lua)
            heap_drop(runtime_of(self->lua), header->birth);
        free(header);
        return NULL;
    }
    account *payer = &self->accounts.items[self->current.payer];
    size_t most = payer->ceiling * OVERDRAFT;
    bool grows = !header || size > old_size;
    bool is_allowed = !grows || (size <= most && payer->used + size <= most);
    block_header *moved = is_allowed ? realloc(header, sizeof *moved + size) : NULL;
    if (!moved) {
        self->has_system_refused = is_allowed;
        return NULL;
    }
    if (block)
        self->accounts.items[moved->payer].used -= old_size + sizeof *moved;
    *moved = (block_header){.payer = self->current.payer & 0x1FFF,
                            .birth = ++self->blocks_made & BIRTH_MASK};
    payer->used += size + sizeof *moved;
    if ((size >= LARGE_BLOCK || payer->used > payer->ceiling) && self->lua)
        lua_sethook(self->lua, on_hook, LUA_MASKCOUNT, 1);
    return moved + 1;
}

void budget_start_lua(budget *self) {
    self->lua = lua_newstate(allocate, self);
    if (!self->lua)
        return;
    lua_sethook(self->lua, on_hook, LUA_MASKCOUNT, HOOK_INTERVAL);
    lua_gc(self->lua, LUA_GCINC, 0, COLLECTOR_SPEED, 0);
}

uint64_t budget_birth(lua_State *lua, int index) {
    const void *block = lua_isthread(lua, index) ? lua_getextraspace(lua_tothread(lua, index))
                                                 : lua_topointer(lua, index);
    return ((const block_header *)block - 1)->birth;
}

// ---- Time --------------------------------------------------------------------------------------

void budget_sample(budget *self, int64_t now) {
    int64_t cpu = budget_clock(CLOCK_THREAD_CPUTIME_ID);
    // The last sample may have been of another thread, whose count says nothing about this one's.
    bool is_same_thread = pthread_equal(self->thread_seen, pthread_self());
    int64_t used = is_same_thread ? cpu - self->cpu_seen : 0;
    double spent = fmin((double)(now - self->clock_seen), (double)used) * 1e-9;
    self->thread_seen = pthread_self();
    self->clock_seen = now;
    self->cpu_seen = cpu;
    if (self->current.payer) {
        self->current.time += spent;
        self->accounts.items[self->current.payer].run_time += spent;
    }
}

double budget_call_time(const budget *self) {
    if (self->current.time == 0)
        return 0;
    return self->current.time +
           (double)(budget_clock(CLOCK_THREAD_CPUTIME_ID) - self->cpu_seen) * 1e-9;
}

double budget_clock_step(void) {
    struct timespec step = {0};
    clock_getres(CLOCK_MONOTONIC_COARSE, &step);
    return (double)step.tv_nsec * 1e-9;
}

// ---- Breaches ----------------------------------------------------------------------------------

void budget_explain(const budget *self, overrun kind, char *text, size_t size) {
    if (kind == OVERRUN_MEMORY)
        (void)snprintf(text, size,
                       "the script needs more memory than --max-script-memory (%zu bytes)",
                       self->max_memory);
    else if (kind == OVERRUN_CALL_TIME)
        (void)snprintf(text, size, "the script ran for longer than --max-script-time (%g s)",
                       self->max_time);
    else
        (void)snprintf(text, size,
                       "the script's nodes together ran for longer than %d times "
                       "--max-script-time (%g s) in one pass",
                       CALLS_PER_RUN, self->max_time);
}

static void stop(lua_State *lua, overrun kind) {
    budget *self = &runtime_of(lua)->limits;
    // From now on every instruction fails, so a pcall that catches this gets no further.
    lua_sethook(lua, on_hook, LUA_MASKCOUNT, 1);
    char text[200];
    budget_explain(self, kind, text, sizeof text);
    if (self->current.breached == OVERRUN_NONE) {
        self->current.breached = kind;
        runtime_note_fault(lua, text, true);
    }
    lua_pushstring(lua, text);
    lua_error(lua);
}

static bool has_room(lua_State *lua, const budget *self, double size) {
    const account *payer = &self->accounts.items[self->current.payer];
    if ((double)payer->used + size <= (double)payer->ceiling)
        return true;
    lua_gc(lua, LUA_GCCOLLECT);
    return (double)payer->used + size <= (double)payer->ceiling;
}

void budget_require(lua_State *lua, double size) {
    if (!has_room(lua, &runtime_of(lua)->limits, size))
        stop(lua, OVERRUN_MEMORY);
}

/// Lua waits for its whole heap to double, and by then a large script has hit its ceiling, where
/// all garbage must be collected at once. So the nearer that is, the more the collector is pushed.
static void pace_collector(lua_State *lua, account *payer) {
    if (payer->used < payer->ceiling / 4 || payer->used < payer->paced_at ||
        payer->used > payer->ceiling) {
        payer->paced_at = payer->used;
        return;
    }
    size_t room = payer->ceiling - payer->paced_at;
    size_t pushes = (payer->used - payer->paced_at) / (room / COLLECTOR_PUSHES + 1);
    if (pushes == 0)
        return;
    payer->paced_at = payer->used;
    size_t kibibytes = (size_t)lua_gc(lua, LUA_GCCOUNT) / COLLECTOR_SPEED;
    // Only a step of size 0 ends the pause between two cycles.
    if (!lua_gc(lua, LUA_GCSTEP, 0))
        lua_gc(lua, LUA_GCSTEP, (int)(kibibytes * pushes / COLLECTOR_PUSHES + 1));
}

void budget_check(lua_State *lua) {
    budget *self = &runtime_of(lua)->limits;
    self->was_checked = true;
    if (self->current.breached)
        stop(lua, self->current.breached);
    pace_collector(lua, &self->accounts.items[self->current.payer]);
    budget_require(lua, 0);
    budget_keep_time(self);
    if (self->accounts.items[self->current.payer].run_time > self->max_time * CALLS_PER_RUN)
        stop(lua, OVERRUN_RUN_TIME);
    if (self->current.time > self->max_time)
        stop(lua, OVERRUN_CALL_TIME);
}
