import { inRange } from '../support/options.js';
import type { Backoff } from './types.js';

const LONGEST_WAIT = 86_400;

/** Decides whether and when to connect again. */
export class Retry {
  /** Since the last connection that held. */
  attempt = 0;
  readonly #minDelay: number;
  readonly #maxDelay: number;
  readonly #maxAttempts: number;
  #openedAt = Infinity;

  constructor(reconnect: boolean | Backoff) {
    const backoff = typeof reconnect === 'object' ? reconnect : {};
    const { minDelay = 0.25, maxDelay = Math.max(5, minDelay), maxAttempts = Infinity } = backoff;
    this.#minDelay = inRange('minDelay', minDelay, 0.001, LONGEST_WAIT);
    this.#maxDelay = inRange('maxDelay', maxDelay, minDelay, LONGEST_WAIT);
    this.#maxAttempts = reconnect ? inRange('maxAttempts', maxAttempts, 0) : 0;
  }

  noteOpen(): void {
    this.#openedAt = performance.now();
  }

  /** Gives the seconds to wait after a failure, or null to give up. */
  next(): number | null {
    // A connection that fails as soon as it opens must not start the waits afresh.
    if (performance.now() - this.#openedAt >= this.#maxDelay * 1000) this.attempt = 0;
    this.#openedAt = Infinity;
    if (this.attempt >= this.#maxAttempts) return null;
    const longest = Math.min(this.#minDelay * 2 ** this.attempt++, this.#maxDelay);
    // The clients of a server that restarts should not all come back at once.
    return longest * (1 - Math.random() / 2);
  }
}
