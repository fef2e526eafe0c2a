// A rate limit in one number: the time at which all that was spent will have been earned back.
#ifndef SERVER_ACCESS_PACE_H
#define SERVER_ACCESS_PACE_H

/// Starts as {0}.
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

#endif
