#include "server/commands/admission.h"

#include "server/commands/gate.h"

#include <math.h>

static bool has_room(service *shared, const client *entrant, const identity *who,
                     client_share *wanted) {
    client_share unshared = share_of_own(&shared->shares, STANDING_GUEST);
    client_share *judged = wanted ? wanted : &unshared;
    // A token is worth one place in the reserve, however many connections use it.
    bool is_first = !who->rights->is_guest && judged->held[RESOURCE_CONNECTIONS] == 0;
    size_t own = entrant->rights != NULL;
    share_hold(entrant->share, RESOURCE_CONNECTIONS, own, 0);
    bool fits = share_has_room_as(judged, RESOURCE_CONNECTIONS,
                                  is_first ? STANDING_MEMBER : STANDING_GUEST);
    share_hold(entrant->share, RESOURCE_CONNECTIONS, 0, own);
    return fits;
}

static scened_status find_room(call *self, const identity *who, admission *plan) {
    service *shared = self->service;
    const client *entrant = self->client;
    bool is_guest = who->rights->is_guest, is_trusted = who->rights->role >= SCENED_ROLE_EDITOR;
    if (is_trusted && !is_guest)
        return SCENED_OK;
    standing rank = is_guest ? STANDING_GUEST : STANDING_MEMBER;
    if (!is_trusted && !(plan->share = share_obtain(&shared->shares, who->client, rank)))
        return FAIL_MEMORY(&self->error);
    if (!has_room(shared, entrant, who, plan->share)) {
        shared->counters.breaches[BREACH_CLIENTS]++;
        return FAIL(&self->error, SCENED_LIMIT,
                    "the server is full: %s no more of the %zu connections that --max-clients and "
                    "the system allow",
                    is_guest ? "guests get" : "this client gets",
                    shared->shares.pools[RESOURCE_CONNECTIONS].capacity);
    }
    if (!is_guest)
        return SCENED_OK;
    scened_status status =
        shares_take_place(&shared->shares, entrant->network, &plan->place, &self->error);
    shared->counters.breaches[BREACH_GUESTS_PER_ADDRESS] += status != SCENED_OK;
    return status;
}

scened_status admission_prepare(call *self, const identity *who, admission *plan) {
    scened_status status = find_room(self, who, plan);
    self->ends_session = status != SCENED_OK && !self->client->rights;
    return status;
}

void admission_cancel(service *shared, admission *plan) {
    shares_leave_place(&shared->shares, plan->place, NULL);
    share_release(plan->share);
    *plan = (admission){0};
}

void admission_begin(service *shared, client *stranger) {
    stranger->own_share =
        share_of_own(&shared->shares, gate_is_guarded(shared) ? STANDING_GUEST : STANDING_TRUSTED);
    stranger->share = &stranger->own_share;
    shared->stranger_count++;
}

void admission_end(service *shared, client *leaver) {
    client_set_buffered(leaver, 0);
    client_set_framed(leaver, 0);
    if (leaver->rights)
        share_hold(leaver->share, RESOURCE_CONNECTIONS, 1, 0);
    else
        shared->stranger_count--;
    shares_leave_place(&shared->shares, leaver->place, leaver->share);
    share_release(leaver->share);
}

void admission_apply(service *shared, client *entrant, const admission *plan, uint64_t id,
                     const grant *rights) {
    size_t buffered = entrant->buffered;
    double owed = entrant->share->time.even_at;
    admission_end(shared, entrant);
    entrant->own_share = share_of_own(&shared->shares, STANDING_TRUSTED);
    entrant->share = plan->share ? plan->share : &entrant->own_share;
    entrant->place = plan->place;
    entrant->id = id;
    entrant->rights = rights;
    // Going from one guest's token to the next must not wipe out a debt.
    if (plan->share)
        plan->share->time.even_at = fmax(plan->share->time.even_at, owed);
    share_hold(entrant->share, RESOURCE_CONNECTIONS, 0, 1);
    client_set_buffered(entrant, buffered);
}
