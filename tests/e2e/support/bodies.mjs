// A daemon for a test of bodies.
import { startScene } from './daemon.mjs';
import { physicsOf, withJoints } from './worlds.mjs';

export * from './worlds.mjs';

export async function startPhysics(t, flags) {
  const { daemon, client } = await startScene(t, flags);
  return { daemon, ...physicsOf(client) };
}

export const startJoints = async (t, flags) => withJoints(await startPhysics(t, flags));
