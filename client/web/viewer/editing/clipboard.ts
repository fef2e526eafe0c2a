// Copy, cut and paste. What is pasted has the place in the world that it had, under any parent.
//
// Copies are scene documents. They go to the system's clipboard too, so they can be pasted into
// another server's page. Browsers allow that only on loopback and over HTTPS.
//
// A cut removes its nodes, so one that is never pasted leaves nothing behind. If it is still the
// latest step, a paste undoes it and moves the nodes themselves, which keeps their ids and all that
// refers to them. Any later paste loads the copies.
import { Matrix4 } from 'three';

import { type JsonObject, type NodeId, type ReplicaNode, ScenedError } from '../../src/index.js';
import { isObject, parseExactly, stringify } from '../../src/support/json.js';
import type { Context } from '../context.js';
import { describe } from '../ui/format.js';
import { allOrNone, type Step } from './edits.js';
import { nameGiver } from './names.js';
import { fieldsFrom, matrixFrom, matrixOf } from './transforms.js';

const TRANSFORM_KEYS = ['position', 'rotation', 'euler', 'scale', 'matrix'];

interface Copy {
  document: JsonObject;
  /** The world matrix of the parent that the document's top had. */
  above: Matrix4;
}

interface Contents {
  copies: Copy[];
  /** As the system's clipboard has them, if they got there. */
  text?: string;
  /** The step that removed them, and the ids that they had. */
  cut?: { label: string; ids: NodeId[] };
}

/** The scene documents in a text, or none if it is anything else. */
function readCopies(text: string): Copy[] {
  try {
    const list: unknown[] = [parseExactly(text)].flat();
    if (!list.every((it) => isObject(it) && it.format === 'scened')) return [];
    return (list as JsonObject[]).map((document) => ({ document, above: new Matrix4() }));
  } catch {
    return [];
  }
}

function linesOf({ nodes }: JsonObject): JsonObject[] {
  return Array.isArray(nodes) && nodes.every(isObject) ? nodes : [];
}

function topNameOf({ document }: Copy): string {
  const name = linesOf(document).at(0)?.name;
  return typeof name === 'string' ? name : '';
}

/** The document that is at the same place in the world under a parent with that world matrix. */
function documentUnder(parent: Matrix4, { document, above }: Copy): JsonObject {
  const [top, ...rest] = linesOf(document);
  if (!top || parent.equals(above)) return document;
  if (!parent.determinant()) throw new Error('its new parent has a scale of zero');
  const matrix = parent.clone().invert().multiply(above).multiply(matrixFrom(top));
  const others = Object.entries(top).filter(([key]) => !TRANSFORM_KEYS.includes(key));
  const placed = { ...Object.fromEntries(others), ...fieldsFrom(matrix) } as JsonObject;
  return { ...document, nodes: [placed, ...rest] };
}

export class Clipboard {
  readonly #context: Context;
  #contents: Promise<Contents> = Promise.resolve({ copies: [] });
  isEmpty = true;

  constructor(context: Context) {
    this.#context = context;
  }

  async copy(nodes: ReplicaNode[]): Promise<void> {
    const { edits, notices } = this.#context;
    const taken = edits.run(`Copy ${describe(nodes)}`, () => this.#take(nodes));
    if (await this.#hold(taken)) notices.flash(`Copied ${describe(nodes)}.`);
  }

  async cut(nodes: ReplicaNode[]): Promise<void> {
    const { client, edits, notices } = this.#context;
    const cut = { label: `Cut ${describe(nodes)}`, ids: nodes.map(({ id }) => id) };
    const commands = cut.ids.map((node) => ({ cmd: 'remove' as const, node }));
    const taken = edits.run(cut.label, async (step) => {
      const contents = await this.#take(nodes);
      await client.batch({ commands, ...step });
      return { ...contents, cut };
    });
    if (await this.#hold(taken)) notices.flash(`${cut.label}.`);
  }

  /** `text` is from the system's clipboard, and wins unless our own copy did not get there. */
  async paste(parent: ReplicaNode, text = ''): Promise<void> {
    const { client, edits, selection } = this.#context;
    const own = await this.#contents;
    const isNewer = !own.copies.length || (own.text !== undefined && own.text !== text);
    const outside = isNewer ? readCopies(text) : [];
    const contents = outside.length ? { copies: outside } : own;
    const ids = await edits.run('Paste', async (step) => {
      if (!contents.copies.length) throw new Error('no node has been copied');
      const names = contents.copies.map(topNameOf).map(nameGiver(parent.children));
      return (
        (await this.#moveBack(contents, parent, names, step)) ??
        (await allOrNone(client, step, () => this.#load(contents.copies, parent, names, step)))
      );
    });
    if (ids) selection.selectIds(ids);
  }

  async #worldOf(node: ReplicaNode | null): Promise<Matrix4> {
    if (!node) return new Matrix4();
    return matrixOf((await this.#context.client.get({ node: node.id, fields: ['world'] })).world);
  }

  async #take(nodes: ReplicaNode[]): Promise<Contents> {
    const { client, replica } = this.#context;
    const copyOf = async (node: ReplicaNode): Promise<Copy> => {
      const cameraAt = [...replica.walk(node)].findIndex((it) => it === replica.camera);
      const [{ document }, above] = await Promise.all([
        client.export({ node: node.id }),
        this.#worldOf(node.parent),
      ]);
      // The server marks the active camera only in the document of a whole scene.
      if (cameraAt >= 0) Object.assign(linesOf(document)[cameraAt] ?? {}, { camera: true });
      return { document, above };
    };
    return { copies: await Promise.all(nodes.map(copyOf)) };
  }

  /** A paste waits for what is being taken. If that fails, the clipboard stays as it was. */
  async #hold(taken: Promise<Contents | undefined>): Promise<boolean> {
    const before = this.#contents;
    this.#contents = taken.then((contents) => contents ?? before);
    const contents = await taken;
    if (!contents) return false;
    this.isEmpty = false;
    const documents = contents.copies.map((copy) => documentUnder(new Matrix4(), copy));
    const text = stringify(documents.length === 1 ? documents[0] : documents);
    await navigator.clipboard
      ?.writeText(text)
      .then(() => (contents.text = text))
      .catch(() => {});
    return true;
  }

  /** Undefined if the nodes themselves are not to be had. */
  async #moveBack({ cut }: Contents, parent: ReplicaNode, names: string[], step: Step) {
    const { client } = this.#context;
    const latest = cut && (await client.history({ limit: 1 })).undo.at(0);
    if (!cut || latest?.label !== cut.label || latest.node !== cut.ids[0]) return undefined;
    try {
      await client.undo();
    } catch (error) {
      // Another has removed or locked their old parent.
      if (error instanceof ScenedError && error.code === 'conflict') return undefined;
      throw error;
    }
    try {
      const reads = cut.ids.map((node) => client.get({ node, fields: ['name', 'parent'] }));
      const commands = (await Promise.all(reads)).flatMap(({ node, ...old }, i) => {
        const keep = old.parent === parent.id ? ('local' as const) : ('world' as const);
        const move = { cmd: 'reparent' as const, node, parent: parent.id, keep };
        return old.name === names[i]
          ? [move]
          : [move, { cmd: 'set' as const, node, name: names[i] }];
      });
      await client.batch({ commands, ...step, label: cut.label.replace('Cut', 'Cut and paste') });
    } catch (error) {
      await client.redo();
      throw error;
    }
    return cut.ids;
  }

  async #load(copies: Copy[], parent: ReplicaNode, names: string[], step: Step) {
    const { client, replica } = this.#context;
    const above = await this.#worldOf(parent);
    const documents = copies.map((copy) => documentUnder(above, copy));
    const loads = documents.map((document, i) =>
      client.load({ document, parent: parent.id, name: names[i], ...step }),
    );
    const ids = (await Promise.all(loads)).map(({ node }) => node);
    for (const [i, document] of replica.camera ? [] : documents.entries()) {
      const cameraAt = linesOf(document).findIndex(({ camera }) => camera === true);
      if (cameraAt < 0) continue;
      const { nodes } = await client.tree({ node: ids[i], fields: [], limit: cameraAt + 1 });
      await client.setCamera({ node: nodes[cameraAt].node, ...step });
    }
    return ids;
  }
}
