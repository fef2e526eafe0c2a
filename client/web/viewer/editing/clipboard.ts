import type { JsonObject, ReplicaNode } from '../../src/index.js';
import { isObject, parseExactly, stringify } from '../../src/support/json.js';
import type { Context } from '../context.js';
import { describe } from '../ui/format.js';
import { nameGiver } from './names.js';
import { remove } from './operations.js';

/** The scene documents in a text, or none if it is anything else. */
function readDocuments(text: string): JsonObject[] {
  try {
    const list: unknown[] = [parseExactly(text)].flat();
    return list.every((it) => isObject(it) && it.format === 'scened') ? (list as JsonObject[]) : [];
  } catch {
    return [];
  }
}

function topNameOf({ nodes }: JsonObject): string {
  const top = Array.isArray(nodes) ? nodes[0] : undefined;
  return isObject(top) && typeof top.name === 'string' ? top.name : '';
}

/**
 * Copies are scene documents. They go to the system's clipboard too, so they can be pasted into
 * another server's page. Browsers allow that only on loopback and over HTTPS.
 */
export class Clipboard {
  readonly #context: Context;
  #copying: Promise<JsonObject[]> = Promise.resolve([]);
  #isShared = false;
  isEmpty = true;

  constructor(context: Context) {
    this.#context = context;
  }

  async copy(nodes: ReplicaNode[]): Promise<boolean> {
    const { client, edits, notices } = this.#context;
    const before = this.#copying;
    const exported = edits.run(`Copy ${describe(nodes)}`, async () =>
      (await Promise.all(nodes.map(({ id }) => client.export({ node: id })))).map(
        ({ document }) => document,
      ),
    );
    this.#isShared = false;
    this.#copying = exported.then((documents) => documents ?? before);
    const documents = await exported;
    if (!documents) return false;
    this.isEmpty = false;
    notices.flash(`Copied ${describe(nodes)}.`);
    await navigator.clipboard
      ?.writeText(stringify(documents.length === 1 ? documents[0] : documents))
      .then(() => (this.#isShared = true))
      .catch(() => {});
    return true;
  }

  async cut(nodes: ReplicaNode[]): Promise<void> {
    if (await this.copy(nodes)) await remove(this.#context, nodes);
  }

  /** `text` is from the system's clipboard, and wins unless our own copy did not get there. */
  async paste(parent: ReplicaNode, text = ''): Promise<void> {
    const { client, edits, selection } = this.#context;
    const mayBeOlder = !this.#isShared;
    const [own, outside] = [await this.#copying, readDocuments(text)];
    const documents = outside.length && !(mayBeOlder && own.length) ? outside : own;
    const nameFor = nameGiver(parent.children);
    const pasted = await edits.run('Paste', (step) => {
      if (!documents.length) throw new Error('no node has been copied');
      const load = (document: JsonObject) =>
        client.load({ document, parent: parent.id, name: nameFor(topNameOf(document)), ...step });
      return Promise.all(documents.map(load));
    });
    if (pasted) selection.selectIds(pasted.map(({ node }) => node));
  }
}
