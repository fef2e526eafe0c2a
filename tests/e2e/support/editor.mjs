// Makes random edits to a daemon's scene. It knows the shape of the tree, and nothing else.
import assert from 'node:assert/strict';

import { compose, pack } from './math.mjs';
import { idsOf, times } from './scenes.mjs';

export const GROUPS = ['red', 'green', 'blue'];
export const REACH = 10;

const MODES = ['inherit', 'pausable', 'whenPaused', 'always', 'disabled'];
const STRUCTURE = { add: 10, remove: 3, detach: 2, reparent: 14, duplicate: 2, setCamera: 1 };
const VALUES = { setTransform: 12, translate: 8, rotate: 8, lookAt: 2, setPoses: 2, set: 12 };
const LARGEST_COPY = 30;

export class Editor {
  /** Id to the id of its parent, or null. Detached nodes are here too. */
  parents = new Map([[1, null]]);
  /** Called with each command that succeeded, and the ids that it made, depth first. */
  onEdit = async () => {};

  #children = new Map([[1, new Set()]]);
  #ids = [1];

  /** `isWild` adds what no oracle could follow: behaviors, zero scales, huge offsets, batches. */
  constructor(client, random, { size, isWild = false }) {
    Object.assign(this, { client, random, size, isWild });
  }

  ancestry(id) {
    const ids = [];
    for (let at = id; at !== null; at = this.parents.get(at)) ids.push(at);
    return ids;
  }

  subtree(id) {
    const ids = [id];
    for (const each of ids) ids.push(...this.#children.get(each));
    return ids;
  }

  isInScene(id) {
    return this.parents.has(id) && this.ancestry(id).at(-1) === 1;
  }

  /** Any node. Those near the top come up more often, because they matter more. */
  pick() {
    while (this.#ids.length > 2 * this.parents.size) this.#ids = [...this.parents.keys()];
    const id = this.random.pick(this.#ids);
    if (!this.parents.has(id)) return this.pick();
    return this.random.chance(0.25) ? this.random.pick(this.ancestry(id)) : id;
  }

  pickInScene() {
    const id = this.pick();
    return this.isInScene(id) ? id : this.pickInScene();
  }

  /** Makes one edit, or one batch, or fails one on purpose. */
  async edit() {
    const kind = this.random.weighted({ single: 20, batch: this.isWild ? 1 : 0, failedBatch: 1 });
    const anyEdit = () => this.#propose({ ...STRUCTURE, ...VALUES });
    if (kind === 'single') return this.send(anyEdit());
    if (kind === 'batch') {
      return this.send({ cmd: 'batch', commands: [this.#propose(VALUES), anyEdit()] });
    }
    const commands = [...times(6, anyEdit), { cmd: 'remove', node: 1 }];
    assert.equal((await this.client.request({ cmd: 'batch', commands })).ok, false);
  }

  async send(request) {
    const commands = request.commands ?? [request];
    const reply = await this.client.request(request);
    const isCycle = ({ cmd, node, parent }) =>
      cmd === 'reparent' && this.ancestry(parent).includes(node);
    const story = `${JSON.stringify(request).slice(0, 1000)} gave ${JSON.stringify(reply)}`;
    if (this.isWild && this.#isDegenerate(commands[reply.error?.index ?? 0], reply)) return;
    assert.equal(reply.error?.code, commands.some(isCycle) ? 'cycle' : undefined, story);
    if (!reply.ok) return;
    for (const [i, command] of commands.entries()) {
      await this.#record(command, reply.results?.[i] ?? reply);
    }
  }

  /** Reads the tree afresh, after it has changed in a way that this editor did not see. */
  adopt(nodes) {
    this.parents = new Map();
    this.#children = new Map(nodes.map(({ node }) => [node, new Set()]));
    this.#ids = idsOf(nodes);
    for (const { node, parent } of nodes) this.#link(node, parent);
  }

  /** The fields of `add` for a random subtree of `count` nodes. */
  subtreeFields(count, extra = {}) {
    const nodes = times(count, () => ({ ...this.#fields(0.1), ...this.#transform(), ...extra }));
    for (let i = 1; i < count; i++) {
      (nodes[this.random.below(Math.ceil(i / 3))].children ??= []).push(nodes[i]);
    }
    return nodes[0];
  }

  /** A flattened node has no direction to aim, and may sit on its target. */
  #isDegenerate({ cmd }, { error }) {
    return error?.code === 'singular' || (cmd === 'lookAt' && error?.code === 'invalid_argument');
  }

  async #record(command, reply) {
    const isNew = command.cmd === 'add' || command.cmd === 'duplicate';
    const made = isNew ? await this.client.tree({ node: reply.node, fields: ['parent'] }) : [];
    for (const { node, parent } of made) {
      assert.ok(!this.#children.has(node), `id ${node} was given out twice`);
      this.#ids.push(node);
      this.#children.set(node, new Set());
      this.#link(node, parent);
    }
    if (command.cmd === 'reparent') this.#link(command.node, command.parent);
    if (command.cmd === 'detach' || command.cmd === 'remove') this.#link(command.node, null);
    await this.onEdit(command, idsOf(made));
    if (command.cmd === 'remove')
      for (const id of this.subtree(command.node)) this.parents.delete(id);
  }

  #link(node, parent) {
    this.#children.get(this.parents.get(node))?.delete(node);
    this.#children.get(parent)?.add(node);
    this.parents.set(node, parent);
  }

  #propose(weights) {
    const cmd = this.random.weighted(weights);
    const fields = this.#fieldsFor(cmd, this.pick());
    return fields ? { cmd, ...fields } : this.#propose(weights);
  }

  /** Gives nothing if the command does not suit the node or the size of the scene. */
  #fieldsFor(cmd, node) {
    const { random } = this;
    const index = random.chance(0.5) ? random.below(5) : undefined;
    const isFull = this.parents.size > this.size;
    const isSmall = () => node !== 1 && this.subtree(node).length <= LARGEST_COPY;
    switch (cmd) {
      case 'add':
        return !isFull && { parent: node, index, ...this.subtreeFields(1 + random.below(4)) };
      case 'duplicate':
        return !isFull && isSmall() && { node, parent: this.pick() };
      case 'remove':
      case 'detach':
        return node !== 1 && (isSmall() || random.chance(0.2)) && { node };
      case 'reparent': {
        const sibling = random.chance(0.2) && this.parents.get(node);
        const parent = sibling || (random.chance(0.9) ? this.pickInScene() : this.pick());
        const moved =
          random.chance(0.5) && !this.isInScene(node) ? this.ancestry(node).at(-1) : node;
        return moved !== 1 && { node: moved, parent, index, keep: random.pick(['local', 'world']) };
      }
      case 'setCamera':
        return { node: random.chance(0.8) ? this.pickInScene() : null };
      case 'setTransform': {
        const fields = this.#transform();
        const space = 'scale' in fields ? 'local' : random.pick(['local', 'world']);
        return { node, ...fields, space, teleport: random.chance(0.2) };
      }
      case 'translate': {
        const by = random.vector(random.pick([0.01, 0.3, REACH]));
        return { node, by, space: random.pick(['parent', 'local', 'world']) };
      }
      case 'rotate': {
        const axis = random.pick(['x', 'y', 'z', random.vector(1)]);
        return { node, axis, angle: random.between(-4, 4), space: random.pick(['local', 'world']) };
      }
      case 'lookAt':
        return { node, target: random.vector(3 * REACH) };
      case 'setPoses': {
        const nodes = [...new Set(times(1 + random.below(8), () => this.pick()))];
        const positions = nodes.map(() => random.vector(REACH));
        const rotations = nodes.map(() => random.quaternion());
        return {
          nodes,
          positions: pack(Float64Array, positions),
          rotations: pack(Float32Array, rotations),
        };
      }
      default:
        // A root that is hidden for long would leave filtered subscribers with nothing to check.
        return { node, ...this.#fields(0.3), ...(node === 1 && this.#plainRoot()) };
    }
  }

  #plainRoot() {
    return this.random.chance(0.9) && { visible: true, groups: [] };
  }

  #scale() {
    const { random } = this;
    const factor = () => random.between(0.8, 1.25) * (random.chance(0.15) ? -1 : 1);
    if (this.isWild && random.chance(0.1)) return times(3, () => random.pick([0, 0, 1, 1e-3, 30]));
    return random.chance(0.6) ? factor() : times(3, factor);
  }

  #transform() {
    const { random } = this;
    const isFar = this.isWild && random.chance(0.02);
    const position = random.vector(isFar ? random.pick([1e3, 6e6, 1e13]) : REACH);
    if (random.chance(0.1)) {
      const matrix = compose({ position, rotation: random.quaternion() });
      for (const i of [1, 4, 6, 8]) matrix[i] += random.between(-0.2, 0.2);
      return { matrix };
    }
    return {
      ...(random.chance(0.8) && { position }),
      ...(random.chance(0.4) && { rotation: random.quaternion() }),
      ...(random.chance(0.3) && { euler: random.vector(Math.PI) }),
      ...(random.chance(0.3) && { scale: this.#scale() }),
    };
  }

  #fields(probability) {
    const { random } = this;
    const makers = {
      name: () => random.pick(['', 'arm', 'a/b', 'é"\\\n😀', `n${random.below(100)}`]),
      type: () => random.pick(['node', 'mesh', 'camera']),
      visible: () => random.chance(0.65),
      layer: () => random.pick([null, null, 0, 7, 255]),
      processMode: () => random.pick(MODES),
      props: () => ({ [random.pick(['a', 'b'])]: random.pick([null, 0.1, 'x', [1, { c: null }]]) }),
      bounds: () => random.pick([null, [-1, -2, -3, 0.1, 2, random.below(9)]]),
    };
    if (this.isWild) {
      makers.owner = () => random.pick([null, 3, 4]);
      makers.ownerMoves = () => random.chance(0.5);
      makers.audience = () => random.pick([null, [], [4, 3]]);
      makers.behaviors = () => ({
        spin: random.pick([null, { axis: random.vector(1), speed: random.between(-9, 9) }]),
        move: random.pick([null, { velocity: random.vector(3 * REACH) }]),
      });
    }
    const chosen = random.some(Object.entries(makers), probability);
    const fields = Object.fromEntries(chosen.map(([key, make]) => [key, make()]));
    return random.chance(0.35) ? { ...fields, groups: random.some(GROUPS, 0.3) } : fields;
  }
}
