// What can be done with instances. Each is one step of undo.
import type { NodeId, ReplicaNode } from '../../src/index.js';
import type { Context } from '../context.js';
import { nameGiver } from '../editing/names.js';
import { describe, shorten } from '../ui/format.js';
import type { MenuItem } from '../ui/menu.js';
import { instanceAround, overridesOf, sourceOf } from './links.js';

/** Each goes beside its source, as a duplicate would. */
export async function makeInstances(context: Context, sources: ReplicaNode[]): Promise<void> {
  const { client, edits, selection } = context;
  const parents = new Set(sources.map(({ parent }) => parent));
  const givers = new Map([...parents].map((it) => [it, nameGiver(it?.children ?? [])]));
  const commands = sources.map(({ id, name, parent }) => ({
    cmd: 'add' as const,
    instanceOf: id,
    parent: parent?.id,
    name: givers.get(parent)?.(name),
  }));
  const done = await edits.run(`Make an instance of ${describe(sources)}`, (step) =>
    client.batch({ commands, ...step }),
  );
  if (done) selection.selectIds(done.results.map(({ node }) => node));
}

export function goToSources({ notices, replica, selection }: Context, nodes: ReplicaNode[]): void {
  const sources = nodes.map(sourceOf).filter((id): id is NodeId => !!id && !!replica.get(id));
  if (sources.length) selection.selectIds(sources);
  else notices.flash('Its source is detached from the scene.');
}

/** Without an `override`, it is all those of the nodes and their subtrees. */
export async function revert(
  { client, edits }: Context,
  nodes: ReplicaNode[],
  override?: string,
): Promise<void> {
  const which = override === undefined ? { subtree: true } : { fields: [override] };
  const commands = nodes.map(({ id }) => ({ cmd: 'revert' as const, node: id, ...which }));
  const what = override === undefined ? '' : `${shorten(override, 40)} of `;
  await edits.run(`Revert ${what}${describe(nodes)}`, (step) =>
    client.batch({ commands, ...step }),
  );
}

/** Unlinks the instances that these nodes are part of. */
export async function unlink({ client, edits }: Context, nodes: ReplicaNode[]): Promise<void> {
  const tops = [...new Set(nodes.flatMap((node) => instanceAround(node) ?? []))];
  const commands = tops.map(({ id }) => ({ cmd: 'unlink' as const, node: id }));
  await edits.run(`Unlink ${describe(tops)}`, (step) => client.batch({ commands, ...step }));
}

export function hasOverridesInside({ replica }: Context, top: ReplicaNode): boolean {
  for (const node of replica.walk(top)) if (overridesOf(node).length) return true;
  return false;
}

/** Those for the selected nodes that follow a source. */
export function instanceItems(context: Context): MenuItem[] {
  const linked = context.selection.nodes.filter(sourceOf);
  if (!linked.length) return [];
  return [
    { title: 'Go to the source', run: () => goToSources(context, linked) },
    {
      title: 'Revert to the source',
      isEnabled: () => linked.some((node) => hasOverridesInside(context, node)),
      run: () => void revert(context, linked),
    },
    { title: 'Unlink the instance', run: () => void unlink(context, linked) },
  ];
}
