// Helpers for tests of undo.

/** A new connection that keeps its edits. The reply to its hello is its `me`. */
export async function connectEditor(daemon, name, fields) {
  const client = await daemon.connect();
  client.me = await client.call('hello', { name, history: true, ...fields });
  client.id = client.me.client;
  return client;
}

export const labels = async (client, list = 'undo') =>
  (await client.call('history'))[list].map(({ label }) => label);

/** All that undo restores: every node, detached ones too, and the camera. Revisions only rise. */
export async function snapshot(client) {
  const tops = [1, ...(await client.call('find', { detached: true })).nodes];
  const nodes = (await Promise.all(tops.map((node) => client.tree({ node })))).flat();
  for (const node of nodes) {
    delete node.revision;
    node.behaviors = Object.entries(node.behaviors); // Their order counts.
  }
  return { nodes, camera: (await client.call('status')).camera };
}
