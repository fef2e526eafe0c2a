import type { Json, NodeId, ReplicaNode } from '../../src/index.js';
import { isObject } from '../../src/support/json.js';
import { isSameJson } from '../../src/three/props.js';
import type { Context } from '../context.js';
import { quoteName, shorten } from '../ui/format.js';
import type { Slot } from './fields.js';

const TRANSFORM_FIELDS = ['position', 'euler', 'scale'];

/** Writes what `valueOf` gives or says what it throws, and tells whether the write was made. */
export type Write = (valueOf: () => Json) => Promise<boolean>;

/** Called as the user starts on a value, so the write goes to the node that was shown then. */
export type BeginWrite = (slot: Slot) => Write;

function partOf(whole: unknown, part: Slot['part']): unknown {
  if (part === undefined) return whole;
  return typeof whole === 'object' && whole && Object.hasOwn(whole, part)
    ? (whole as Record<string, unknown>)[part]
    : undefined;
}

/** Writes the inspector's values, one after another, and never over one that the user has not seen. */
export class Writer {
  readonly #context: Context;
  #queue = Promise.resolve(true);
  /** What the last write left, which is no news to the user though it may not be shown yet. */
  #own: { node: NodeId; revision?: number } | undefined;

  constructor(context: Context) {
    this.#context = context;
  }

  begin(node: ReplicaNode, seenRevision: number | undefined, slot: Slot): Write {
    const { client, edits } = this.#context;
    const { field, part } = slot;
    const what =
      typeof part === 'string' ? shorten(part, 40) : field === 'euler' ? 'rotation' : field;

    const write: Write = async (valueOf) => {
      const done = await edits.run(`Change ${what} of ${quoteName(node)}`, async (step) => {
        const value = valueOf();
        const now = await client.get({ node: node.id, fields: [field, 'revision'] });
        const isOwn = this.#own?.node === node.id && this.#own.revision === now.revision;
        const isAsSeen = isSameJson(partOf(now[field], part), slot.value);
        // A behavior may move the value all the time, but raises no revision.
        if (!isAsSeen && slot.value === undefined) throw new Error('it has that already');
        if (!isAsSeen && !isOwn && now.revision !== seenRevision) {
          throw new Error('someone else has changed it meanwhile');
        }
        let whole = value;
        const before: unknown = now[field];
        if (Array.isArray(before) && typeof part === 'number') {
          whole = (before as Json[]).map((old, i) => (i === part ? value : old));
        } else if (isObject(before) && part !== undefined) {
          whole = { [part]: value };
        }
        const fields = { node: node.id, [field]: whole, ifRevision: now.revision, ...step };
        const command = TRANSFORM_FIELDS.includes(field) ? 'setTransform' : 'set';
        this.#own = { node: node.id, revision: (await client[command](fields)).revision };
        return true;
      });
      return done ?? false;
    };
    return (valueOf) => (this.#queue = this.#queue.then(() => write(valueOf)));
  }
}
