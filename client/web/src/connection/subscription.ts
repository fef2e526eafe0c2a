import type { SubscribeOptions } from '../commands/types.js';
import type { ScenedError } from '../support/error.js';

/** The subscription that the server has accepted, and the callers who wait for its scene. */
export class Subscription {
  /** The text of the request, or null if there is no subscription. */
  request: string | null = null;
  #waiters: ((error?: ScenedError) => void)[] = [];

  /** After a restart of the server, an id would name some other node. */
  get namesNodeById(): boolean {
    const { under, near } = JSON.parse(this.request ?? '{}') as SubscribeOptions;
    const nodes = [under, near && 'node' in near ? near.node : undefined];
    return nodes.some((node) => typeof node === 'number' && node !== 1);
  }

  /** Calls back at the next whole frame, or when there will be none. */
  begin(request: string, waiter: (error?: ScenedError) => void): void {
    this.request = request;
    this.#waiters.push(waiter);
  }

  release(error?: ScenedError): void {
    for (const waiter of this.#waiters.splice(0)) waiter(error);
  }

  end(error?: ScenedError): void {
    this.request = null;
    this.release(error);
  }
}
