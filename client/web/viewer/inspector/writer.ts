import type {
  BatchCommand,
  Json,
  NodeId,
  NodeInfo,
  Replica,
  ReplicaNode,
  Vec3,
} from '../../src/index.js';
import { isObject } from '../../src/support/json.js';
import { isSameJson } from '../../src/three/props.js';
import type { Context } from '../context.js';
import { PLACEMENT_FIELDS, seenAngles, withAngles, withScale } from '../editing/transforms.js';
import { readNodes } from '../reading.js';
import { describe, quoteName, shorten } from '../ui/format.js';
import type { Slot } from './fields.js';

export interface Target extends Slot {
  node: ReplicaNode;
}

/**
 * Writes what `valueOf` gives for each target, to all or to none, or says what it throws. It tells
 * whether the write was made.
 */
export type Write = (valueOf: (index: number) => Json) => Promise<boolean>;

/** Called as the user starts on a value, so the write goes to the nodes that were shown then. */
export type BeginWrite = (targets: readonly Target[]) => Write;

function partOf(whole: unknown, part: Slot['part']): unknown {
  if (part === undefined) return whole;
  return typeof whole === 'object' && whole && Object.hasOwn(whole, part)
    ? (whole as Record<string, unknown>)[part]
    : undefined;
}

/** As the inspector shows it. */
function valueIn(now: NodeInfo, field: Slot['field']): unknown {
  return field === 'euler' ? seenAngles(now) : now[field];
}

/** What the server has now where a slot is. */
function presentValue({ field, part, inner }: Slot, now: NodeInfo): unknown {
  const found = partOf(valueIn(now, field), part);
  return inner && isObject(found) ? inner.read(found) : found;
}

function commandFor(
  { node, field, part, inner }: Target,
  given: Json,
  now: NodeInfo,
): BatchCommand {
  const around = partOf(now[field], part);
  const value = inner ? inner.write(isObject(around) ? around : {}, given) : given;
  let whole = value;
  const before = valueIn(now, field);
  if (Array.isArray(before) && typeof part === 'number') {
    whole = (before as Json[]).map((old, i) => (i === part ? value : old));
  } else if (isObject(before) && part !== undefined) {
    whole = { [part]: value };
  }
  const common = { node: node.id, ifRevision: now.revision };
  if (field === 'euler' || field === 'scale') {
    const placing =
      field === 'euler' ? withAngles(now, whole as Vec3) : withScale(now, whole as Vec3);
    return { cmd: 'setTransform', ...placing, ...common };
  }
  return { cmd: field === 'position' ? 'setTransform' : 'set', [field]: whole, ...common };
}

/** How many sources a node of an instance follows, one through another. */
function linksAbove(node: ReplicaNode, replica: Replica): number {
  const { source } = node.fields;
  if (typeof source !== 'number') return 0;
  const followed = replica.get(source);
  return 1 + (followed ? linksAbove(followed, replica) : 0);
}

/** Writes the inspector's values, one after another, and never over one that the user has not seen. */
export class Writer {
  readonly #context: Context;
  #queue = Promise.resolve(true);
  /** The revisions that the last write left. They are no news, though they may not be shown yet. */
  #own = new Map<NodeId, number | undefined>();

  constructor(context: Context) {
    this.#context = context;
  }

  /** The targets are one value of several nodes, which the user has seen at `revisions`. */
  begin(targets: readonly Target[], revisions: readonly (number | undefined)[]): Write {
    const { client, edits, replica } = this.#context;
    const [{ field, part, inner }] = targets;
    const nodes = targets.map(({ node }) => node);
    const key = inner?.name ?? part;
    const what =
      typeof key === 'string' ? shorten(key, 40) : field === 'euler' ? 'rotation' : field;

    const write: Write = async (valueOf) => {
      const done = await edits.run(`Change ${what} of ${describe(nodes)}`, async (step) => {
        const values = targets.map((_, i) => valueOf(i));
        const fields = [...new Set([field, 'revision', ...PLACEMENT_FIELDS] as const)];
        const present = await readNodes(client, nodes, fields);
        const commands = targets.map((target, i) => {
          this.#checkIsSeen(target, revisions[i], present[i], nodes.length > 1);
          return commandFor(target, values[i], present[i]);
        });
        // A write to a source raises the revisions of the instances that still follow it.
        const depths = nodes.map((node) => linksAbove(node, replica));
        const order = [...nodes.keys()].sort((a, b) => depths[b] - depths[a]);
        const { results } = await client.batch({
          commands: order.map((i) => commands[i]),
          ...step,
        });
        const revisionOf = (i: number) => (results[i] as { revision?: number }).revision;
        this.#own = new Map(order.map((at, i) => [nodes[at].id, revisionOf(i)]));
        return true;
      });
      return done ?? false;
    };
    return (valueOf) => (this.#queue = this.#queue.then(() => write(valueOf)));
  }

  #checkIsSeen(target: Target, revision: number | undefined, now: NodeInfo, isOneOfMany: boolean) {
    const { node, value } = target;
    if (isSameJson(presentValue(target, now), value)) return;
    const it = isOneOfMany ? quoteName(node) : 'it';
    if (value === undefined) throw new Error(`${it} has that already`);
    // A behavior may move the value all the time, but raises no revision.
    if (now.revision !== revision && now.revision !== this.#own.get(node.id)) {
      throw new Error(`someone else has changed ${it} meanwhile`);
    }
  }
}
