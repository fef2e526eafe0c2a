// Daemons with tokens, and clients that log in to them.
import fs from 'node:fs';
import path from 'node:path';

import { startDaemon } from './daemon.mjs';
import { newFolder } from './storage.mjs';

export const ROLES = ['viewer', 'player', 'editor', 'admin'];

/** Gives the file's path. By default each role has a token that is its name and "-token". */
export function writeTokens(text = ROLES.map((role) => `${role}-token ${role}\n`).join('')) {
  const file = path.join(newFolder(), 'tokens.txt');
  fs.writeFileSync(file, text);
  return file;
}

/** A new connection that has said hello. The reply is its `me`, and its client id its `id`. */
export async function logIn(daemon, token, fields) {
  const client = await daemon.connect();
  client.me = await client.call('hello', { token, ...fields });
  client.id = client.me.client;
  return client;
}

export async function startGuarded(t, flags = []) {
  const daemon = await startDaemon(t, ['--tokens', writeTokens(), ...flags]);
  return { daemon, admin: await logIn(daemon, 'admin-token') };
}

/** Waits for the connection to end, and gives the event that said why. */
export async function untilDismissed(client) {
  await client.untilClosed();
  return client.events.at(-1);
}
