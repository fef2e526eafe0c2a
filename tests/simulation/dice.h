// The one source of chance in a simulation.
#ifndef TESTS_SIMULATION_DICE_H
#define TESTS_SIMULATION_DICE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

void dice_seed(uint64_t seed);
size_t below(size_t limit);
bool one_in(size_t odds);

#endif
