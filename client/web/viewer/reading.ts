import type { Client, GetReply, NodeField, NodeId } from '../src/index.js';

/** Reads nodes as they are at one moment, with one message however many they are. */
export async function readNodes<Field extends NodeField>(
  client: Client,
  nodes: readonly { id: NodeId }[],
  fields: readonly Field[],
): Promise<GetReply<Field>[]> {
  const commands = nodes.map(({ id }) => ({ cmd: 'get' as const, node: id, fields }));
  return (await client.batch({ commands })).results;
}
