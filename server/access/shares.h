// How clients divide what the server has, so that a greedy one hurts only itself.
//
// Each resource is a pool. Guests must leave a part of it to those with a token, and both must
// leave a part to editors and admins. Within that, one client may hold half of what the others have
// left. A little is always allowed, so a modest client is served however many greedy ones there
// are. Use is counted afterwards, and a client that is over its share waits or is refused.
//
// Time is earned rather than held. Each loop has its own budget, whose rate falls while untrusted
// clients together use more than half of that loop. That slows those who use most.
//
// Equal shares would still let a large crowd leave each of the others next to nothing. So untrusted
// clients go in lanes, by their standing and their conduct. Each lane has its own turns, a part of
// the time that no other can take from it, and a part of the buffers that worse conduct cannot.
//
// Any thread may call these functions, but a budget belongs to its loop.
#ifndef SERVER_ACCESS_SHARES_H
#define SERVER_ACCESS_SHARES_H

#include <scened/server.h>

#include <pthread.h>
#include <stdatomic.h>
#include <sys/queue.h>

enum {
    /// Requests and replies up to this size are served even past --max-buffered.
    SMALL_MESSAGE = 256 << 10,
};

/// A rate limit in one number: the time at which all that was spent will have been earned back.
typedef struct pace {
    double even_at;
} pace;

static inline void pace_spend(pace *self, double now, double seconds) {
    self->even_at = (self->even_at > now ? self->even_at : now) + seconds;
}

/// When more may be spent, for one who may be `credit` seconds in debt.
static inline double pace_ready_at(const pace *self, double credit) {
    return self->even_at - credit;
}

typedef enum standing {
    STANDING_GUEST,   ///< A viewer or player without a token, or a connection yet to log in.
    STANDING_TOKEN,   ///< A viewer or player with a token.
    STANDING_TRUSTED, ///< An editor or admin.
} standing;

/// What a client has shown of itself, before its present request has cost anything.
typedef enum conduct {
    CONDUCT_UNKNOWN,    ///< It waits for each reply, and has never had a large one.
    CONDUCT_READS,      ///< It waits for each reply, and has read a large one to its end.
    CONDUCT_ASKS_AHEAD, ///< The request is one of a run, or has much unread before it.
    CONDUCT_COUNT,
} conduct;

enum {
    LANE_COUNT = STANDING_TRUSTED * CONDUCT_COUNT,
};

/// All in a lane earn time at one rate. Lowering it slows every greedy client at once, with no list
/// of who they are.
typedef struct lane {
    pace used;   ///< Against the part of the loop that the lane is sure of.
    double rate; ///< The part of the loop that each of its clients earns just now.
} lane;

/// How one loop's time is being used. Starts as {0}, followed by time_budget_advance().
typedef struct time_budget {
    double now;
    pace together; ///< The time that all untrusted clients have used.
    lane lanes[LANE_COUNT];
} time_budget;

typedef enum resource {
    RESOURCE_CONNECTIONS, ///< Those that have logged in.
    RESOURCE_BUFFERS,     ///< Bytes of requests and replies.
    RESOURCE_FRAMES,      ///< Bytes of frames that wait to be sent.
    RESOURCE_MESSAGES,    ///< Bytes of signals and events that some receiver has yet to take.
    RESOURCE_INPUT,       ///< Bytes of input and signals that wait for a tick.
    RESOURCE_COUNT,
} resource;

typedef struct pool {
    size_t capacity;
    size_t reserve[STANDING_TRUSTED]; ///< What each standing must leave to those above it.
    size_t least, most;               ///< The bounds on one untrusted client's share.
    size_t used, used_by_trusted;
    size_t contested; ///< The part of `used` beyond the `least` of each share.
} pool;

/// A peer's IPv4 address or IPv6 /64. 0 for one that came through no socket.
typedef uint64_t network_id;

/// From the 4 or 16 bytes of an IP address.
network_id network_of(const void *address, size_t size);

typedef struct guest_network guest_network;

/// What one client holds and owes, over all its connections.
typedef struct client_share {
    struct shares *all;
    uint64_t client; ///< 0 unless it came from share_obtain().
    standing standing;
    _Atomic conduct conduct;
    atomic_bool is_held_up; ///< Its last request was put off until its messages have been taken.

    // The rest is under the lock of `all`.
    size_t held[RESOURCE_COUNT];
    double owed, owed_at; ///< The seconds that it had spent and not yet earned, and when.
    struct {
        const time_budget *from; ///< It is only compared, and may be gone.
        double rate, seen_at;
    } earning;
    size_t holders;
    struct {
        bool is_in;
        guest_network *place; ///< Or NULL.
        LIST_ENTRY(client_share) link;
    } departed;
} client_share;

typedef struct shares {
    uint32_t max_guests_per_network;
    bool is_timed; ///< False with --max-command-rate 0.

    pthread_mutex_t lock;
    pool pools[RESOURCE_COUNT];
    void *by_client, *networks;         ///< tsearch() trees.
    LIST_HEAD(, client_share) departed; ///< Clients that left in debt, and would come back to it.
} shares;

void shares_init(shares *self, const scened_server_options *options);

/// For when the system allows fewer connections than --max-clients.
void shares_limit_connections(shares *self, size_t capacity);

/// Every other holder must have let go.
void shares_free(shares *self);

/// A share that belongs to one connection or one route, and is never looked up or released.
client_share share_of_own(shares *all, standing rank);

/// The share of an untrusted client, with one more holder. NULL if memory ran out.
client_share *share_obtain(shares *all, uint64_t client, standing rank, double now);
void share_release(client_share *self);

// ---- What is held ------------------------------------------------------------------------------

/// Whether it would have room to take more, if it held `extra` more already.
bool share_can_take(client_share *self, resource kind, size_t extra);

static inline bool share_has_room(client_share *self, resource kind) {
    return share_can_take(self, kind, 0);
}

/// The same if what is counted in `counted` were `size`.
bool share_has_room_for(client_share *self, resource kind, const atomic_size_t *counted,
                        size_t size);

/// Whether it may have one more connection. `given_up` is the share of the connection that would be
/// replaced, or NULL.
bool share_has_connection_left(client_share *self, bool is_guest, client_share *given_up);

size_t share_held(const client_share *self, resource kind);
size_t shares_used(shares *self, resource kind);

static inline bool shares_are_overfull(shares *self, resource kind) {
    return shares_used(self, kind) > self->pools[kind].capacity;
}

/// Counts `now` in place of `before`.
void share_hold(client_share *self, resource kind, size_t before, size_t now);

/// The same for an amount that is noted in `counted`, which two threads may set.
void share_count(client_share *self, resource kind, atomic_size_t *counted, size_t now);

/// A part of a share that is held by something which may outlive the client, such as a signal.
typedef struct charge {
    client_share *payer; ///< NULL if nobody pays.
    resource kind;
    size_t amount;
} charge;

/// `payer` came from share_obtain(), or is NULL.
charge charge_open(client_share *payer, resource kind, size_t amount);
void charge_close(charge *self);

// ---- Guests' addresses -------------------------------------------------------------------------

/// Counts a guest towards --max-guests-per-address. `*place` is NULL for loopback.
scened_status shares_take_place(shares *self, network_id from, double now, guest_network **place,
                                scened_error *error);

/// Gives back a place, which may be NULL. If `leaver` is in debt, its share and the place are kept
/// until that is paid, so that connecting again gains nothing.
void shares_leave_place(shares *self, guest_network *place, client_share *leaver);

// ---- Time --------------------------------------------------------------------------------------

/// For an untrusted client.
static inline size_t share_lane(const client_share *self) {
    return (size_t)self->standing * CONDUCT_COUNT + self->conduct;
}

/// Moves an untrusted client to the lane for that conduct, with what it owes.
void share_set_conduct(client_share *self, time_budget *here, conduct shown);

/// The seconds that it has spent and not yet earned.
double share_owed(client_share *self, const time_budget *here);

/// Raises what an untrusted client owes to `seconds`.
void share_owe_at_least(client_share *self, time_budget *here, double seconds);

/// Moves a budget's clock on, and sets its rates.
void time_budget_advance(time_budget *self, double now);

/// Counts `seconds` of the loop that ended at `now`.
void share_spend(client_share *self, time_budget *here, double seconds, double now);

/// How much of its time a client has used up. Each includes those before it.
typedef enum debt {
    DEBT_NONE,
    DEBT_SOME,      ///< It goes after the clients that have none.
    DEBT_NO_FRAMES, ///< Its frames wait. They do so first, so that they never hold up its input.
    DEBT_NO_COMMANDS,
} debt;

debt share_debt(client_share *self, const time_budget *here);

#endif
