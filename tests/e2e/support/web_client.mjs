// The built TypeScript client. `npm run build` in client/web makes it.
import assert from 'node:assert/strict';
import path from 'node:path';

import { ScenedError, connect } from '../../../client/web/dist/node.js';
import { repository } from './programs.mjs';

export * from '../../../client/web/dist/node.js';

export const packageFolder = path.join(repository, 'client/web');

export const STREAMS = ['json', 'binary', 'packed'].flatMap((encoding) =>
  ['world', 'local'].map((space) => ({ encoding, space })),
);

/** Each gives the address of a daemon, or of anything else with an `address`. */
export const TRANSPORTS = {
  TCP: ({ address }) => address,
  WebSocket: ({ address }) => `ws://${address}`,
};

/** Connects for the length of one test. */
export async function open(t, address, options) {
  const client = await connect(address, options);
  t.after(() => client.close());
  return client;
}

/** Gives the next value of an event for which `condition` holds. */
export function next(source, name, condition = () => true) {
  return new Promise((resolve) => {
    const stop = source.on(name, (value) => {
      if (!condition(value)) return;
      stop();
      resolve(value);
    });
  });
}

/** A check for `assert.throws` and `assert.rejects`. */
export function failure(code, pattern = /./) {
  return (error) => {
    assert.ok(error instanceof ScenedError, error);
    assert.equal(error.code, code, error.message);
    assert.match(error.message, pattern);
    return true;
  };
}
