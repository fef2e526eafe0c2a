#include "server/access/shares.h"

#include "protocol/support/error.h"

#include <assert.h>
#include <inttypes.h>
#include <math.h>
#include <netinet/in.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

// Parts of the loop's time.
#define RATE_TOGETHER 0.5
#define RATE_OF_LANE (RATE_TOGETHER / LANE_COUNT)
#define MOST_RATE 0.1
#define LEAST_RATE 0.002 ///< A crowd of clients that need no more than this may have all of it.

// Once untrusted clients together are GRACE seconds ahead of their part, and a lane is as far ahead
// of its own, that lane's rate halves with each HALVING seconds more. A debt past MOST_AHEAD would
// only delay the recovery.
#define GRACE 0.25
#define HALVING 0.15
#define MOST_AHEAD 1.25

// Seconds of the loop.
#define LEAST_CREDIT 0.03
#define SLIGHT_DEBT 0.005
#define ENTRY_FEE 0.006 ///< So that a rush of new guests goes after those who were there.
#define FORGIVEN_DEBT 0.01

/// The seconds for which a client that is in two loops earns at the lower of their rates.
#define SLOWER_RATE_LASTS 1.0

/// IPv4 addresses are put where IPv6 has only multicast, which is never a sender.
#define IPV4_NETWORKS 0xFFFFFFFF00000000

struct guest_network {
    network_id id;
    size_t guests;
};

static void lock(shares *self) {
    pthread_mutex_lock(&self->lock);
}

static void unlock(shares *self) {
    pthread_mutex_unlock(&self->lock);
}

// ---- Setting up --------------------------------------------------------------------------------

static void set_connections(pool *self, size_t capacity) {
    self->capacity = capacity;
    self->reserve[STANDING_GUEST] = (capacity + 9) / 10;
    self->reserve[STANDING_TOKEN] = capacity / 100;
}

static pool pool_of_bytes(size_t capacity, size_t least, size_t most) {
    return (pool){.capacity = capacity,
                  .reserve = {[STANDING_GUEST] = capacity / 4 * 3, [STANDING_TOKEN] = capacity / 2},
                  .least = least,
                  .most = most};
}

void shares_init(shares *self, const scened_server_options *options) {
    // With no ticks to wait for, a test may queue much between two steps.
    size_t most_input = options->clock == SCENED_CLOCK_MANUAL ? SIZE_MAX : 64 << 10;
    *self = (shares){
        .pools = {[RESOURCE_CONNECTIONS] = {.most = SIZE_MAX},
                  [RESOURCE_BUFFERS] =
                      pool_of_bytes(options->max_buffered, SMALL_MESSAGE, SIZE_MAX),
                  [RESOURCE_FRAMES] = pool_of_bytes(options->max_buffered, 16 << 10, SIZE_MAX),
                  [RESOURCE_MESSAGES] = pool_of_bytes(256 << 20, 32 << 10, 1 << 20),
                  [RESOURCE_INPUT] = pool_of_bytes(16 << 20, 8 << 10, most_input)},
        .max_guests_per_network = options->max_guests_per_address,
        .is_timed = options->max_command_rate > 0,
        .lock = PTHREAD_MUTEX_INITIALIZER,
    };
    set_connections(&self->pools[RESOURCE_CONNECTIONS], options->max_clients);
}

void shares_limit_connections(shares *self, size_t capacity) {
    if (capacity < self->pools[RESOURCE_CONNECTIONS].capacity)
        set_connections(&self->pools[RESOURCE_CONNECTIONS], capacity);
}

// ---- Clients that come and go ------------------------------------------------------------------

static int compare_numbers(uint64_t a, uint64_t b) {
    return (a > b) - (a < b);
}

static int compare_clients(const void *a, const void *b) {
    return compare_numbers(((const client_share *)a)->client, ((const client_share *)b)->client);
}

static int compare_networks(const void *a, const void *b) {
    return compare_numbers(((const guest_network *)a)->id, ((const guest_network *)b)->id);
}

/// Finds the equal of `wanted` in a tree, or puts a copy of it there. NULL if memory ran out.
static void *find_or_add(void **tree, const void *wanted, size_t size,
                         int (*compare)(const void *, const void *)) {
    void **found = tfind(wanted, tree, compare);
    if (found)
        return *found;
    void *copy = malloc(size);
    if (copy && tsearch(memcpy(copy, wanted, size), tree, compare))
        return copy;
    free(copy);
    return NULL;
}

static void free_place(shares *self, guest_network *place) {
    if (!place || --place->guests)
        return;
    tdelete(place, &self->networks, compare_networks);
    free(place);
}

static void release(client_share *self) {
    if (--self->holders)
        return;
    for (resource kind = 0; kind < RESOURCE_COUNT; kind++)
        assert(self->held[kind] == 0);
    tdelete(self, &self->all->by_client, compare_clients);
    free(self);
}

/// Those who are away go on earning at the rate that they left with.
static void forget_departed(shares *self, double now) {
    for (client_share *each = LIST_FIRST(&self->departed), *next; each; each = next) {
        next = LIST_NEXT(each, departed.link);
        if (each->owed - each->earning.rate * (now - each->owed_at) > FORGIVEN_DEBT)
            continue;
        LIST_REMOVE(each, departed.link);
        each->departed.is_in = false;
        free_place(self, each->departed.place);
        release(each);
    }
}

void shares_free(shares *self) {
    forget_departed(self, INFINITY);
    assert(!self->by_client && !self->networks);
}

client_share share_of_own(shares *all, standing rank) {
    return (client_share){.all = all, .standing = rank, .earning.rate = MOST_RATE};
}

client_share *share_obtain(shares *all, uint64_t client, standing rank, double now) {
    client_share fresh = share_of_own(all, rank);
    fresh.client = client;
    fresh.owed = rank == STANDING_GUEST && all->is_timed ? ENTRY_FEE : 0;
    fresh.owed_at = now;
    lock(all);
    forget_departed(all, now);
    client_share *self = find_or_add(&all->by_client, &fresh, sizeof fresh, compare_clients);
    if (self)
        self->holders++;
    unlock(all);
    return self;
}

void share_release(client_share *self) {
    if (!self || !self->client)
        return;
    shares *all = self->all;
    lock(all);
    release(self);
    unlock(all);
}

network_id network_of(const void *address, size_t size) {
    const uint8_t *bytes = address;
    if (size == sizeof(struct in6_addr) && IN6_IS_ADDR_V4MAPPED((const struct in6_addr *)address)) {
        bytes += size - sizeof(struct in_addr);
        size = sizeof(struct in_addr);
    }
    // One IPv6 host may have a whole /64 to itself.
    network_id id = 0;
    for (size_t i = 0; i < size && i < sizeof id; i++)
        id = id << 8 | bytes[i];
    return size == sizeof(struct in_addr) ? IPV4_NETWORKS | id : id;
}

static bool is_loopback(network_id id) {
    return id == 0 ||
           id >> IN_CLASSA_NSHIFT == (IPV4_NETWORKS >> IN_CLASSA_NSHIFT | IN_LOOPBACKNET);
}

scened_status shares_take_place(shares *self, network_id from, double now, guest_network **place,
                                scened_error *error) {
    *place = NULL;
    if (is_loopback(from))
        return SCENED_OK;
    lock(self);
    forget_departed(self, now);
    guest_network *found =
        find_or_add(&self->networks, &(guest_network){.id = from}, sizeof *found, compare_networks);
    if (found && found->guests < self->max_guests_per_network) {
        found->guests++;
        *place = found;
    }
    unlock(self);
    if (!found)
        return FAIL_MEMORY(error);
    if (!*place)
        return FAIL(error, SCENED_LIMIT,
                    "this address has all the guests that --max-guests-per-address allows "
                    "(%" PRIu32 ")",
                    self->max_guests_per_network);
    return SCENED_OK;
}

void shares_leave_place(shares *self, guest_network *place, client_share *leaver) {
    lock(self);
    if (!leaver || !leaver->client || leaver->departed.is_in || leaver->owed <= FORGIVEN_DEBT) {
        free_place(self, place);
    } else {
        leaver->holders++;
        leaver->departed.is_in = true;
        leaver->departed.place = place;
        LIST_INSERT_HEAD(&self->departed, leaver, departed.link);
    }
    unlock(self);
}

// ---- What is held ------------------------------------------------------------------------------

static size_t smaller(size_t a, size_t b) {
    return a < b ? a : b;
}

static size_t beyond_least(const pool *from, size_t held) {
    return held - smaller(held, from->least);
}

/// Once the others hold this many quarters of the buffers that a client's standing may use, the
/// rest is kept for better conduct.
static const size_t open_quarters[CONDUCT_COUNT] = {
    [CONDUCT_ASKS_AHEAD] = 2, [CONDUCT_UNKNOWN] = 3, [CONDUCT_READS] = 4};

static bool has_room_as(const client_share *self, resource kind, standing rank) {
    const pool *from = &self->all->pools[kind];
    if (rank == STANDING_TRUSTED) {
        // What untrusted clients hold beyond their part does not come out of the reserve.
        size_t their_part = from->capacity - from->reserve[STANDING_TOKEN];
        size_t theirs = smaller(from->used - from->used_by_trusted, their_part);
        return from->used_by_trusted + theirs <= from->capacity;
    }
    size_t held = self->held[kind], part = from->capacity - from->reserve[rank];
    if (held < from->least)
        return true;
    // What each is always allowed does not count, or a crowd would use up every reserve with it.
    size_t others = from->contested - beyond_least(from, held);
    if (kind == RESOURCE_BUFFERS && others > part / 4 * open_quarters[self->conduct])
        return false;
    return held < smaller((part - smaller(others, part) + 1) / 2, from->most);
}

static void hold(client_share *self, resource kind, size_t before, size_t now) {
    pool *from = &self->all->pools[kind];
    assert(before <= self->held[kind]);
    from->contested -= beyond_least(from, self->held[kind]);
    self->held[kind] += now - before;
    from->contested += beyond_least(from, self->held[kind]);
    from->used += now - before;
    if (self->standing == STANDING_TRUSTED)
        from->used_by_trusted += now - before;
}

void share_hold(client_share *self, resource kind, size_t before, size_t now) {
    lock(self->all);
    hold(self, kind, before, now);
    unlock(self->all);
}

void share_count(client_share *self, resource kind, atomic_size_t *counted, size_t now) {
    if (*counted == now)
        return;
    lock(self->all);
    hold(self, kind, *counted, now);
    atomic_store_explicit(counted, now, memory_order_relaxed);
    unlock(self->all);
}

static bool would_have_room(client_share *self, resource kind, size_t before, size_t size) {
    hold(self, kind, before, size);
    bool has_room = has_room_as(self, kind, self->standing);
    hold(self, kind, size, before);
    return has_room;
}

bool share_can_take(client_share *self, resource kind, size_t extra) {
    lock(self->all);
    bool has_room = would_have_room(self, kind, 0, extra);
    unlock(self->all);
    return has_room;
}

bool share_has_room_for(client_share *self, resource kind, const atomic_size_t *counted,
                        size_t size) {
    lock(self->all);
    bool has_room = would_have_room(self, kind, *counted, size);
    unlock(self->all);
    return has_room;
}

bool share_has_connection_left(client_share *self, bool is_guest, client_share *given_up) {
    lock(self->all);
    // A token is worth one place in the reserve, however many connections use it.
    bool is_first = !is_guest && self->held[RESOURCE_CONNECTIONS] == 0;
    if (given_up)
        hold(given_up, RESOURCE_CONNECTIONS, 1, 0);
    bool fits = has_room_as(self, RESOURCE_CONNECTIONS, is_first ? STANDING_TOKEN : STANDING_GUEST);
    if (given_up)
        hold(given_up, RESOURCE_CONNECTIONS, 0, 1);
    unlock(self->all);
    return fits;
}

size_t share_held(const client_share *self, resource kind) {
    lock(self->all);
    size_t held = self->held[kind];
    unlock(self->all);
    return held;
}

size_t shares_used(shares *self, resource kind) {
    lock(self);
    size_t used = self->pools[kind].used;
    unlock(self);
    return used;
}

charge charge_open(client_share *payer, resource kind, size_t amount) {
    if (payer) {
        assert(payer->client);
        lock(payer->all);
        payer->holders++;
        hold(payer, kind, 0, amount);
        unlock(payer->all);
    }
    return (charge){payer, kind, amount};
}

void charge_close(charge *self) {
    if (self->payer)
        share_hold(self->payer, self->kind, self->amount, 0);
    share_release(self->payer);
    self->payer = NULL;
}

// ---- Time --------------------------------------------------------------------------------------

void time_budget_advance(time_budget *self, double now) {
    self->now = fmax(self->now, now);
    for (lane *each = self->lanes; each < self->lanes + LANE_COUNT; each++) {
        double ahead = fmin(self->together.even_at, each->used.even_at) - self->now - GRACE;
        each->rate = ahead > 0 ? fmax(MOST_RATE * exp2(-ahead / HALVING), LEAST_RATE) : MOST_RATE;
    }
}

/// Takes what it has earned since the last time off what it owes.
static void pay_off(client_share *self, const time_budget *here) {
    assert(self->standing != STANDING_TRUSTED);
    double rate = here->lanes[share_lane(self)].rate, passed = fmax(0, here->now - self->owed_at);
    // Otherwise a second connection in a quiet scene would pay for a flood in a crowded one.
    bool is_held_back = here != self->earning.from && rate > self->earning.rate;
    self->owed = fmax(0, self->owed - passed * (is_held_back ? self->earning.rate : rate));
    self->owed_at += passed;
    if (is_held_back && here->now < self->earning.seen_at + SLOWER_RATE_LASTS)
        return;
    self->earning.from = here;
    self->earning.rate = rate;
    self->earning.seen_at = here->now;
}

static void use_part(pace *used, double part, double seconds, double now) {
    pace_spend(used, now, seconds / part);
    used->even_at = fmin(used->even_at, now + MOST_AHEAD);
}

/// A lane answers for all that its clients owe, also for what they bring from another. Otherwise a
/// crowd could spend in a slow lane and pay in a quick one.
static void add_debt(client_share *self, time_budget *here, double seconds) {
    self->owed += seconds;
    use_part(&here->lanes[share_lane(self)].used, RATE_OF_LANE, seconds, here->now);
}

void share_spend(client_share *self, time_budget *here, double seconds, double now) {
    if (self->standing == STANDING_TRUSTED || !self->all->is_timed)
        return;
    time_budget_advance(here, now);
    lock(self->all);
    pay_off(self, here);
    add_debt(self, here, seconds);
    unlock(self->all);
    use_part(&here->together, RATE_TOGETHER, seconds, now);
}

double share_owed(client_share *self, const time_budget *here) {
    if (self->standing == STANDING_TRUSTED || !self->all->is_timed)
        return 0;
    lock(self->all);
    pay_off(self, here);
    double owed = self->owed;
    unlock(self->all);
    return owed;
}

void share_owe_at_least(client_share *self, time_budget *here, double seconds) {
    lock(self->all);
    pay_off(self, here);
    add_debt(self, here, fmax(0, seconds - self->owed));
    unlock(self->all);
}

void share_set_conduct(client_share *self, time_budget *here, conduct shown) {
    if (shown == self->conduct)
        return;
    lock(self->all);
    pay_off(self, here);
    double owed = self->owed;
    self->conduct = shown;
    self->owed = 0;
    add_debt(self, here, owed);
    unlock(self->all);
}

debt share_debt(client_share *self, const time_budget *here) {
    double owed = share_owed(self, here);
    if (owed <= SLIGHT_DEBT)
        return DEBT_NONE;
    // A client may spend a second's earnings in advance. Guests cost nothing to make, so theirs are
    // taken at the present rate.
    double credit = self->standing == STANDING_GUEST
                        ? fmax(here->lanes[share_lane(self)].rate, LEAST_CREDIT)
                        : MOST_RATE;
    return owed > credit ? DEBT_NO_COMMANDS : owed > credit / 2 ? DEBT_NO_FRAMES : DEBT_SOME;
}
