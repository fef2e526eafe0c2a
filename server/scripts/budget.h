// The time and the memory that scripts may use.
//
// Time is CPU time, so a busy machine fails no script. It is sampled when a coarse clock moves,
// which is cheap enough to do around every call. Each block of memory names the account that pays
// for it, so a script that leaks starves no other.
#ifndef SERVER_SCRIPTS_BUDGET_H
#define SERVER_SCRIPTS_BUDGET_H

#include "protocol/support/buffer.h"

#include <lua.h>
#include <pthread.h>
#include <stdint.h>
#include <time.h>

enum {
    /// All the callbacks of one script in one pass may take this many times what one of them may.
    CALLS_PER_RUN = 4,
};

#define BIRTH_MASK ((1ULL << 47) - 1)

/// Comes before each of Lua's blocks. Lua aligns nothing beyond a double.
typedef struct block_header {
    uint64_t payer : 13;
    uint64_t birth : 47;   ///< Its place in the order of blocks, or if it is saved, its number.
    uint64_t is_saved : 1; ///< It stands for an object of the heap, which goes when it does.
    // For tracking.c: one about any table, and two about a shell.
    uint64_t is_metatable : 1, is_large : 1, is_noted : 1;
} block_header;

static inline void block_mark_saved(block_header *header, uint64_t number) {
    header->birth = number & BIRTH_MASK;
    header->is_saved = true;
}

/// For a table, a string or a Lua function.
static inline block_header *budget_header(lua_State *lua, int index) {
    return (block_header *)lua_topointer(lua, index) - 1;
}

typedef struct account {
    size_t used, ceiling;
    size_t paced_at; ///< What was used when the collector was last hurried, or less since.
    uint64_t run;    ///< The run of callbacks that `run_time` is about.
    double run_time;
} account;

typedef enum overrun {
    OVERRUN_NONE,
    OVERRUN_CALL_TIME,
    OVERRUN_RUN_TIME,
    OVERRUN_MEMORY,
} overrun;

/// What belongs to the call under way.
typedef struct spending {
    size_t payer; ///< An index among the accounts. The first is the server's own, and has no limit.
    double time;
    overrun breached;
} spending;

typedef struct budget {
    lua_State *lua; ///< NULL while it starts or closes.
    double max_time;
    size_t max_memory;
    ARRAY(account) accounts;
    spending current;
    uint64_t blocks_made;
    bool was_checked;             ///< Since budget_has_grown() last asked.
    bool has_system_refused;      ///< The last allocation that failed was within the budget.
    int64_t clock_seen, cpu_seen; ///< In nanoseconds.
    pthread_t thread_seen;
} budget;

/// Adds accounts until there are `count`. False if memory ran out.
bool budget_open_accounts(budget *self, size_t count);

/// Sets `self->lua` to a new state that keeps to the budget, or to NULL if memory ran out.
void budget_start_lua(budget *self);

static inline int64_t budget_clock(clockid_t which) {
    struct timespec now = {0};
    clock_gettime(which, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

/// Charges the time since the last sample to the call under way.
void budget_sample(budget *self, int64_t now);

static inline void budget_keep_time(budget *self) {
    int64_t now = budget_clock(CLOCK_MONOTONIC_COARSE);
    if (now != self->clock_seen)
        budget_sample(self, now);
}

/// Whether the call under way has been charged more than `since`. Only code that has had its budget
/// checked can have taken long, which spares most short callbacks a look at the clock.
static inline bool budget_has_grown(budget *self, double since) {
    if (!self->was_checked)
        return false;
    self->was_checked = false;
    budget_keep_time(self);
    return self->current.time > since;
}

/// The seconds of the call under way. It may include the step of the coarse clock in which that
/// began, and is 0 if the clock has not moved since.
double budget_call_time(const budget *self);

/// The seconds between two moves of the coarse clock.
double budget_clock_step(void);

/// Has another account pay from now on.
static inline void budget_switch(budget *self, size_t payer, uint64_t run) {
    self->current.payer = payer;
    account *own = &self->accounts.items[payer];
    if (own->run != run) {
        own->run = run;
        own->run_time = 0;
    }
}

/// Starts a call, and gives what budget_end() needs to go back to the one before.
static inline spending budget_begin(budget *self, size_t payer, uint64_t run) {
    budget_keep_time(self);
    spending outer = self->current;
    self->current = (spending){0};
    budget_switch(self, payer, run);
    return outer;
}

static inline void budget_end(budget *self, spending outer) {
    budget_keep_time(self);
    self->current = outer;
}

static inline bool budget_is_run_spent(const budget *self, size_t payer, uint64_t run) {
    const account *own = &self->accounts.items[payer];
    return own->run == run && own->run_time > self->max_time * CALLS_PER_RUN;
}

/// Says what a breach means, and which flag raises the limit.
void budget_explain(const budget *self, overrun kind, char *text, size_t size);

/// Raises an error that no pcall can stop, if the budget is spent. Lua code is checked by itself.
/// A C function that may take long calls this first, or as it goes.
void budget_check(lua_State *lua);

/// Raises that error now if `size` more bytes are beyond the budget.
void budget_require(lua_State *lua, double size);

/// The order in which a table, a Lua function or a coroutine was made.
uint64_t budget_birth(lua_State *lua, int index);

#endif
