// The arena's rules in a daemon, with players that are programs.
import path from 'node:path';

import { repository } from './programs.mjs';

export const ARENA = path.join(repository, 'examples/arena');
export const ARENA_SCRIPTS = ['--scripts', path.join(ARENA, 'scripts')];

export const addArena = (client, arena) => client.add({ name: 'arena', behaviors: { arena } });

/** Says hello as a player, and gives the character that the arena makes for it. */
export async function join(client, name) {
  const { client: id } = await client.call('hello', { name });
  return (await client.get(`/arena/players/${id}`)).node;
}

/** What a restless player does next: a new heading, or a jump. */
export function nextWish(random) {
  if (random.chance(0.2)) return { type: 'jump' };
  const heading = random.between(0, 2 * Math.PI);
  return { type: 'move', x: Math.cos(heading), z: Math.sin(heading) };
}
