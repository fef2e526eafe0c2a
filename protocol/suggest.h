// Finds the known word that a misspelt one was meant to be.
#ifndef PROTOCOL_SUGGEST_H
#define PROTOCOL_SUGGEST_H

#include <scened/types.h>

/// Set `typed` and zero the rest.
typedef struct suggestion {
    const char *typed;
    const char *best; ///< NULL while nothing is close enough.
    size_t distance;
} suggestion;

void suggestion_consider(suggestion *guess, const char *known);

/// Fails with `unknown KIND "typed"`, and then the suggestion or, without one, `advice`.
scened_status suggestion_fail(const suggestion *guess, scened_error *error, scened_status code,
                              const char *kind, const char *advice);

#endif
