import type { BatchCommand, Json, NodeId, NodeInfo, ReplicaNode } from '../../src/index.js';
import { isObject } from '../../src/support/json.js';
import { isSameJson } from '../../src/three/props.js';
import type { Context } from '../context.js';
import { describe, quoteName, shorten } from '../ui/format.js';
import type { Slot } from './fields.js';

const TRANSFORM_FIELDS = ['position', 'euler', 'scale'];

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

/** What the server has now where a slot is. */
function presentValue({ field, part, inner }: Slot, now: NodeInfo): unknown {
  const found = partOf(now[field], part);
  return inner && isObject(found) ? inner.read(found) : found;
}

function commandFor({ node, field, part, inner }: Target, given: Json, now: NodeInfo): BatchCommand {
  const around = partOf(now[field], part);
  const value = inner ? inner.write(isObject(around) ? around : {}, given) : given;
  let whole = value;
  const before: unknown = now[field];
  if (Array.isArray(before) && typeof part === 'number') {
    whole = (before as Json[]).map((old, i) => (i === part ? value : old));
  } else if (isObject(before) && part !== undefined) {
    whole = { [part]: value };
  }
  const cmd = TRANSFORM_FIELDS.includes(field) ? 'setTransform' : 'set';
  return { cmd, node: node.id, [field]: whole, ifRevision: now.revision };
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
    const { client, edits } = this.#context;
    const [{ field, part, inner }] = targets;
    const nodes = targets.map(({ node }) => node);
    const key = inner?.name ?? part;
    const what =
      typeof key === 'string' ? shorten(key, 40) : field === 'euler' ? 'rotation' : field;

    const write: Write = async (valueOf) => {
      const done = await edits.run(`Change ${what} of ${describe(nodes)}`, async (step) => {
        const values = targets.map((_, i) => valueOf(i));
        const fields = [field, 'revision'] as const;
        const present = await Promise.all(nodes.map(({ id }) => client.get({ node: id, fields })));
        const commands = targets.map((target, i) => {
          this.#checkIsSeen(target, revisions[i], present[i], nodes.length > 1);
          return commandFor(target, values[i], present[i]);
        });
        const { results } = await client.batch({ commands, ...step });
        const revisionOf = (i: number) => (results[i] as { revision?: number }).revision;
        this.#own = new Map(nodes.map(({ id }, i) => [id, revisionOf(i)]));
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
