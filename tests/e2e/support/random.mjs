// Seeded randomness. The environment steers every seeded test:
//   SCENED_SEED    the first seed (1)
//   SCENED_SEEDS   how many seeds to run (each test has its own default)
//   SCENED_ROUNDS  how long each run is (likewise)

/** The seeds that a test should run. */
export function seeds(defaultCount) {
  const first = Number(process.env.SCENED_SEED ?? 1);
  return Array.from(
    { length: Number(process.env.SCENED_SEEDS ?? defaultCount) },
    (_, i) => first + i,
  );
}

export function rounds(defaultCount) {
  return Number(process.env.SCENED_ROUNDS ?? defaultCount);
}

/** A 64-bit linear congruential generator with Knuth's constants. Only its top bits are used. */
export class Random {
  #state;

  constructor(seed) {
    this.#state = BigInt(seed);
    this.fraction();
  }

  /** From 0 up to, but not including, 1. */
  fraction() {
    this.#state = BigInt.asUintN(64, this.#state * 6364136223846793005n + 1442695040888963407n);
    return Number(this.#state >> 11n) / 2 ** 53;
  }

  between(low, high) {
    return low + (high - low) * this.fraction();
  }

  /** An integer from 0 to `count - 1`. */
  below(count) {
    return Math.floor(this.fraction() * count);
  }

  chance(probability) {
    return this.fraction() < probability;
  }

  pick(items) {
    return items[this.below(items.length)];
  }

  /** Picks a key of `weights`, each as often as its value says. */
  weighted(weights) {
    let rest = this.fraction() * Object.values(weights).reduce((sum, weight) => sum + weight);
    return Object.keys(weights).find((key) => (rest -= weights[key]) < 0);
  }

  some(items, probability = 0.5) {
    return items.filter(() => this.chance(probability));
  }

  vector(reach, length = 3) {
    return Array.from({ length }, () => this.between(-reach, reach));
  }

  quaternion() {
    const parts = this.vector(1, 4);
    return parts.map((part) => part / Math.hypot(...parts));
  }
}
