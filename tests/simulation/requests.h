// Making up requests. They look at the model so that most make sense, but it alone judges them.
#ifndef TESTS_SIMULATION_REQUESTS_H
#define TESTS_SIMULATION_REQUESTS_H

#include "tests/simulation/model/model.h"

/// Also draws which commands this seed favours, so that seeds differ in more than their details.
void dice_seed(uint64_t seed);
size_t below(size_t limit);
bool one_in(size_t odds);

/// Appends `"cmd":…` and the fields. True if no request may follow in the same turn, because the
/// model must first see what the server made of this one.
bool request_write(buffer *out, connection *sender);

/// Appends the fields of a `hello` that will most likely let the client in.
void request_write_login(buffer *into);

#endif
