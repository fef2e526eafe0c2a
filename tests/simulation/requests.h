// Making up requests. They look at the model so that most make sense, but it alone judges them.
#ifndef TESTS_SIMULATION_REQUESTS_H
#define TESTS_SIMULATION_REQUESTS_H

#include "tests/simulation/dice.h"
#include "tests/simulation/model/model.h"

/// Draws which commands this seed favours, so that seeds differ in more than their details.
void requests_begin(void);

/// Appends `"cmd":…` and the fields. True if no request may follow in the same turn, because the
/// model must first see what the server made of this one.
bool request_write(buffer *into, connection *from);

/// The same for a command that the server carries out in slices.
void request_write_slow(buffer *into, connection *from);

/// The same for an edit that the model can follow without a reply.
void request_write_quiet_edit(buffer *into, connection *from);

/// How common the command is that request_write() last chose for this sender. 1 is the rarest.
size_t request_weight(const connection *from);

/// Appends the fields of a `hello` that will most likely let the client in.
bool request_write_login(buffer *into);

#endif
