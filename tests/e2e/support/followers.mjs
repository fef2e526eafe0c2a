// The two clients behind one face, each following a scene and reconnecting by itself.
// The C client is scenectl's, which prints the frames that its replica has taken.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import readline from 'node:readline';

import { Program } from './programs.mjs';
import { Replica, next, open } from './web_client.mjs';

/** A follower has a `replica`, `returns` (for each, whether the server had restarted) and more. */
async function followInTypeScript(t, address, { certificate, stream, ...login }) {
  const reconnect = { minDelay: 0.005, maxDelay: 0.1 };
  const client = await open(t, address, { reconnect, ca: certificate?.ca, ...login });
  const returns = [];
  client.on('state', ({ state, restarted }) => state === 'open' && returns.push(restarted));
  const closed = next(client, 'state', ({ state }) => state === 'closed');
  await client.subscribe(stream);
  const untilEnded = async () => (await closed).error?.message;
  return { replica: client.replica, returns, untilEnded };
}

async function followInC(t, address, { certificate, stream = {}, name, token = '', scene = '' }) {
  const fields = Object.entries(stream).map(([key, value]) => `${key}=${JSON.stringify(value)}`);
  const flags = ['--server', address, '--name', name, '--reconnect', '--json'];
  const env = { SCENED_TOKEN: token, SCENED_SCENE: scene, SCENED_CA_FILE: certificate?.cert };
  const program = new Program('scenectl', [...flags, 'watch', ...fields], {
    env: { ...process.env, ...env },
  });
  t.after(() => (program.child.kill(), program.ended()));
  const [replica, returns] = [new Replica(), []];
  const lines = readline.createInterface({ input: program.child.stdout }).on('line', (line) => {
    const { event, restarted = false } = JSON.parse(line);
    if (event === 'frame') replica.apply(line);
    if (event === 'reconnected') returns.push(restarted);
  });
  await Promise.race([once(lines, 'line'), program.closed]);
  assert.ok(!program.hasEnded, program.stderr);
  return { replica, returns, untilEnded: async () => (await program.ended()).stderr };
}

/** Each takes an address without a scheme, and uses TLS if its options have a `certificate`. */
export const FOLLOWERS = Object.fromEntries(
  [
    ['the C client', followInC, 'tcp', 'tls'],
    ['the TypeScript client on TCP', followInTypeScript, 'tcp', 'tls'],
    ['the TypeScript client on a WebSocket', followInTypeScript, 'ws', 'wss'],
  ].map(([title, follow, plain, secure]) => [
    title,
    (t, address, options) =>
      follow(t, `${options.certificate ? secure : plain}://${address}`, {
        name: 'follower',
        ...options,
      }),
  ]),
);
