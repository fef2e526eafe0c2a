#include "tests/simulation/dice.h"

#include "tests/unit/support/random.h"

static uint64_t dice;

void dice_seed(uint64_t seed) {
    dice = seed;
}

size_t below(size_t limit) {
    return random_below(&dice, limit);
}

bool one_in(size_t odds) {
    return below(odds) == 0;
}
