// What can be done to the selected nodes. Each is one step of undo.
import { Vector3 } from 'three';

import type { NodeId, ReplicaNode, Vec3 } from '../../src/index.js';
import type { Context } from '../context.js';
import { describe, quoted, quoteName } from '../ui/format.js';
import { nameGiver } from './names.js';
import type { Preset } from './presets.js';
import { matrixOf } from './transforms.js';

/** Where something new goes: under a node, or else under the root. */
export interface Site {
  parent?: ReplicaNode;
  /** On the surface that it is to stand on. */
  position?: Vec3;
  /** The picture is 2D, and what is drawn belongs in its plane. */
  isFlat?: boolean;
}

function moved(position: Vec3 | undefined, by: Vec3): Vec3 | undefined {
  return position?.map((it, i) => Number((it + by[i]).toFixed(3))) as Vec3 | undefined;
}

/** Where to put something that is drawn, for its origin to be that far above the surface. */
export function positionAt({ position, isFlat }: Site, clearance: number): Vec3 | undefined {
  return moved(position, [0, isFlat ? 0 : clearance, 0]);
}

/** A light or a camera is of no use inside a mesh or in a 2D scene's plane. */
function positionInTheOpen({ binding }: Context, site: Site, clearance: number): Vec3 | undefined {
  const { parent } = site;
  if (site.isFlat) return moved(site.position, [0, 0, clearance]);
  const box = parent?.type === 'mesh' ? binding.bounds(parent) : undefined;
  if (!parent || !box || box.isEmpty()) return positionAt(site, clearance);
  const above = box.getCenter(new Vector3()).setY(box.max.y + clearance);
  const position = above.applyMatrix4(matrixOf(parent.world).invert()).toArray();
  return position.every(Number.isFinite) ? moved(position, [0, 0, 0]) : undefined;
}

export function freeName({ replica }: Context, { parent }: Site, wanted: string): string {
  return nameGiver((parent ?? replica.root)?.children ?? [])(wanted);
}

export async function add(context: Context, preset: Preset, site: Site): Promise<void> {
  const { fields, clearance } = preset;
  const { client, edits, selection } = context;
  const name = freeName(context, site, fields.name ?? '');
  const isDrawn = fields.type !== 'light' && fields.type !== 'camera';
  const position = isDrawn
    ? positionAt(site, clearance)
    : positionInTheOpen(context, site, clearance);
  const added = await edits.run(`Add ${quoted(name)}`, (step) =>
    client.add({ ...fields, name, parent: site.parent?.id, position, ...step }),
  );
  if (added) selection.selectIds([added.node]);
}

export async function duplicate({ client, edits, selection }: Context): Promise<void> {
  const nodes = selection.tops;
  const parents = new Set(nodes.map(({ parent }) => parent));
  const givers = new Map([...parents].map((it) => [it, nameGiver(it?.children ?? [])]));
  const commands = nodes.map(({ id, name, parent }) => ({
    cmd: 'duplicate' as const,
    node: id,
    name: givers.get(parent)?.(name),
  }));
  const done = await edits.run(`Duplicate ${describe(nodes)}`, (step) =>
    client.batch({ commands, ...step }),
  );
  if (done) selection.selectIds(done.results.map(({ node }) => node));
}

export async function remove({ client, edits }: Context, nodes: ReplicaNode[]): Promise<void> {
  const commands = nodes.map(({ id }) => ({ cmd: 'remove' as const, node: id }));
  await edits.run(`Delete ${describe(nodes)}`, (step) => client.batch({ commands, ...step }));
}

export async function rename(
  { client, edits }: Context,
  node: ReplicaNode,
  from: string,
  name: string,
): Promise<void> {
  await edits.run(`Rename ${quoted(from)}`, async (step) => {
    const now = await client.get({ node: node.id, fields: ['name', 'revision'] });
    if (now.name !== from) throw new Error(`someone has just named it ${quoted(now.name)}`);
    await client.set({ node: node.id, name, ifRevision: now.revision, ...step });
  });
}

export async function setVisible(
  { client, edits }: Context,
  nodes: ReplicaNode[],
  visible: boolean,
): Promise<void> {
  const commands = nodes.map(({ id }) => ({ cmd: 'set' as const, node: id, visible }));
  await edits.run(`${visible ? 'Show' : 'Hide'} ${describe(nodes)}`, (step) =>
    client.batch({ commands, ...step }),
  );
}

/** Puts nodes under `parent`, ahead of its child `before` or last. They stay where they are seen. */
export async function reparent(
  { client, edits, selection }: Context,
  nodes: ReplicaNode[],
  parent: ReplicaNode,
  before?: ReplicaNode,
): Promise<void> {
  const moved = new Set(nodes);
  const siblings = [...parent.children];
  const anchor = before && siblings.slice(siblings.indexOf(before)).find((it) => !moved.has(it));
  const commands = nodes.map((node) => {
    const isStaying = node.parent === parent;
    if (anchor && isStaying) siblings.splice(siblings.indexOf(node), 1);
    const index = anchor && siblings.indexOf(anchor);
    if (index !== undefined) siblings.splice(index, 0, node);
    const keep = isStaying ? ('local' as const) : ('world' as const);
    return { cmd: 'reparent' as const, node: node.id, parent: parent.id, index, keep };
  });
  const label = nodes.every((node) => node.parent === parent)
    ? `Reorder ${describe(nodes)}`
    : `Put ${describe(nodes)} under ${quoteName(parent)}`;
  if (await edits.run(label, (step) => client.batch({ commands, ...step }))) {
    selection.selectIds(nodes.map(({ id }) => id));
  }
}

export async function lock({ client, edits }: Context, nodes: ReplicaNode[]): Promise<void> {
  await edits.run(`Lock ${describe(nodes)}`, () =>
    Promise.all(nodes.map(({ id }) => client.lock({ node: id }))),
  );
}

export async function unlock({ client, edits }: Context, tops: NodeId[]): Promise<void> {
  await edits.run('Unlock', () => Promise.all(tops.map((node) => client.unlock({ node }))));
}

export async function useCamera({ client, edits }: Context, node: ReplicaNode): Promise<void> {
  await edits.run(`Look through ${quoteName(node)}`, (step) =>
    client.setCamera({ node: node.id, ...step }),
  );
}
