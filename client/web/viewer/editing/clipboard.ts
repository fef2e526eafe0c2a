// Copy, cut and paste. What is pasted has the place in the world that it had, under any parent.
//
// Copies are scene documents. They go to the system's clipboard too, so they can be pasted into
// another server's page. Browsers allow that only on loopback and over HTTPS.
//
// A cut removes its nodes, so one that is never pasted leaves nothing behind. If it is still the
// latest step, a paste undoes it and moves the nodes themselves, which keeps their ids and all that
// refers to them. Any later paste loads the copies.
//
// A document cannot hold the link from an instance to a source outside it. So while the original of
// such a copy is as it was, a paste duplicates that.
import { Matrix4 } from 'three';

import { type JsonObject, type NodeId, type ReplicaNode, ScenedError } from '../../src/index.js';
import { isObject, parseExactly, stringify } from '../../src/support/json.js';
import type { Context } from '../context.js';
import { readNodes } from '../reading.js';
import { describe } from '../ui/format.js';
import { allOrNone, type Step } from './edits.js';
import { nameGiver } from './names.js';
import { fieldsFrom, matrixFrom, matrixOf } from './transforms.js';

const TRANSFORM_KEYS = ['position', 'rotation', 'euler', 'scale', 'matrix'];

interface Copy {
  document: JsonObject;
  /** The world matrix of the parent that the document's top had. */
  above: Matrix4;
  /** The node that it was made from, if the document has lost links of that. */
  linkedOriginal?: NodeId;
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

function without(line: JsonObject, keys: string[]): JsonObject {
  return Object.fromEntries(Object.entries(line).filter(([key]) => !keys.includes(key)));
}

/** All of a document that a paste does not set anew. */
function substanceOf(document: JsonObject): string {
  const [top, ...rest] = linesOf(document).map((line) => without(line, ['camera']));
  return stringify([without(top, ['name', ...TRANSFORM_KEYS]), ...rest]);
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
  const placed = { ...without(top, TRANSFORM_KEYS), ...fieldsFrom(matrix) } as JsonObject;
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

  async #take(nodes: ReplicaNode[]): Promise<Contents> {
    const { client, replica } = this.#context;
    const parents = nodes.map((node) => node.parent ?? node);
    const cameraPlaces = nodes.map((node) =>
      [...replica.walk(node)].findIndex((it) => it === replica.camera),
    );
    const [aboves, exports] = await Promise.all([
      readNodes(client, parents, ['world']),
      Promise.all(nodes.map(({ id }) => client.export({ node: id }))),
    ]);
    const copies = exports.map(({ document, warnings }, i) => {
      // The server marks the active camera only in the document of a whole scene.
      Object.assign(linesOf(document)[cameraPlaces[i]] ?? {}, { camera: true });
      return {
        document,
        above: matrixOf(aboves[i].world),
        linkedOriginal: warnings && nodes[i].id,
      };
    });
    return { copies };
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
      const nodes = cut.ids.map((id) => ({ id }));
      const commands = (await readNodes(client, nodes, ['name', 'parent'])).flatMap(
        ({ node, ...old }, i) => {
          const keep = old.parent === parent.id ? ('local' as const) : ('world' as const);
          const move = { cmd: 'reparent' as const, node, parent: parent.id, keep };
          return old.name === names[i]
            ? [move]
            : [move, { cmd: 'set' as const, node, name: names[i] }];
        },
      );
      await client.batch({ commands, ...step, label: cut.label.replace('Cut', 'Cut and paste') });
    } catch (error) {
      await client.redo();
      throw error;
    }
    return cut.ids;
  }

  async #load(copies: Copy[], parent: ReplicaNode, names: string[], step: Step) {
    const { client, replica, notices } = this.#context;
    const above = matrixOf((await client.get({ node: parent.id, fields: ['world'] })).world);
    const documents = copies.map((copy) => documentUnder(above, copy));
    const originals = await Promise.all(copies.map((copy) => this.#unchangedOriginal(copy)));
    const adds = documents.map((document, i) => {
      const [node, where] = [originals[i], { parent: parent.id, name: names[i] }];
      if (!node) return client.load({ document, ...where, ...step });
      const pose = fieldsFrom(matrixFrom(linesOf(document)[0]));
      const commands = [
        { cmd: 'duplicate', node, ...where, as: 'copy' },
        { cmd: 'setTransform', node: '$copy', ...pose },
      ] as const;
      return client.batch({ commands, ...step }).then(({ results }) => results[0]);
    });
    const added: { node: NodeId; warnings?: string[] }[] = await Promise.all(adds);
    const ids = added.map(({ node }) => node);
    for (const [i, document] of replica.camera ? [] : documents.entries()) {
      const cameraAt = linesOf(document).findIndex(({ camera }) => camera === true);
      if (cameraAt < 0) continue;
      const { nodes } = await client.tree({ node: ids[i], fields: [], limit: cameraAt + 1 });
      await client.setCamera({ node: nodes[cameraAt].node, ...step });
    }

    const warnings = new Set(added.flatMap((it) => it.warnings ?? []));
    if (copies.some((copy, i) => copy.linkedOriginal && !originals[i])) {
      warnings.add('instances became ordinary nodes, since their originals have changed or gone');
    }
    if (warnings.size) notices.complain([...warnings].map((it) => `Pasted with a warning: ${it}.`));
    return ids;
  }

  async #unchangedOriginal({ document, linkedOriginal: node }: Copy): Promise<NodeId | undefined> {
    const { client, replica } = this.#context;
    if (!node || !replica.get(node)) return undefined;
    const now = await client.export({ node });
    return substanceOf(now.document) === substanceOf(document) ? node : undefined;
  }
}
