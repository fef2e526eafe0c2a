// Thousands of random edits go to the daemon and to three.js, which must agree.
import assert from 'node:assert/strict';
import { test } from 'node:test';

import { Euler, Matrix3, Matrix4, Object3D, Quaternion } from 'three';

import { startScene } from './support/daemon.mjs';
import { Editor, REACH } from './support/editor.mjs';
import { assertClose, forwardOf, matrix, quaternion, turn, vector } from './support/math.mjs';
import { Random, rounds, seeds } from './support/random.mjs';
import { idsOf } from './support/scenes.mjs';
import { assertMatches, readScene } from './support/view.mjs';

const EDITS_PER_ROUND = 50;

/** An Object3D that can hold shear, which three.js drops. */
class Node extends Object3D {
  shear = new Matrix4();

  updateMatrix() {
    super.updateMatrix();
    this.matrix.multiply(this.shear);
  }

  copy(source, recursive) {
    this.shear.copy(source.shear);
    return super.copy(source, recursive);
  }

  get world() {
    this.updateWorldMatrix(true, false);
    return this.matrixWorld.clone();
  }

  get parentWorld() {
    return this.parent?.world ?? new Matrix4();
  }

  /** The product of the rotations above it. */
  get parentRotation() {
    return this.parent?.parentRotation.multiply(this.parent.quaternion) ?? new Quaternion();
  }

  insert(child, index = Infinity) {
    this.add(child);
    this.children.splice(index, 0, this.children.pop());
  }
}

class Oracle {
  nodes = new Map([[1, Object.assign(new Node(), { name: 1 })]]);

  constructor(client) {
    this.client = client;
  }

  async apply(command, newIds) {
    await this[command.cmd]?.(this.nodes.get(command.node), command, newIds);
  }

  async add(_, fields, newIds) {
    const node = this.#register(new Node(), newIds);
    this.nodes.get(fields.parent).insert(node, fields.index);
    await this.setTransform(node, fields);
    for (const child of fields.children ?? []) {
      await this.add(null, { ...child, parent: node.name }, newIds);
    }
  }

  remove(node) {
    node.removeFromParent().traverse((each) => this.nodes.delete(each.name));
  }

  detach(node) {
    node.removeFromParent();
  }

  async reparent(node, { parent, index, keep }) {
    const [world, oldParent] = [node.world, node.parent];
    this.nodes.get(parent).insert(node, index);
    if (keep === 'world' && node.parent !== oldParent) {
      await this.#setMatrix(node, node.parentWorld.invert().multiply(world));
    }
  }

  duplicate(node, { parent }, newIds) {
    const copy = node.clone();
    copy.traverse((each) => this.#register(each, newIds));
    this.nodes.get(parent).add(copy);
  }

  async setTransform(node, { position, rotation, euler, scale, matrix: numbers, space }) {
    const toLocal = space === 'world' ? node.parentWorld.invert() : new Matrix4();
    if (numbers) return this.#setMatrix(node, toLocal.multiply(matrix(numbers)));
    if (position) node.position.copy(vector(position).applyMatrix4(toLocal));
    if (euler) node.quaternion.setFromEuler(new Euler(...euler));
    if (rotation) node.quaternion.copy(quaternion(rotation));
    if ((rotation || euler) && space === 'world') {
      node.quaternion.premultiply(node.parentRotation.invert());
    }
    if (scale) node.scale.fromArray(Array.isArray(scale) ? scale : [scale, scale, scale]);
    if (rotation || euler || scale) node.shear.identity();
  }

  async setPoses(_, { nodes, positions, rotations }) {
    const unpack = (Type, text) => new Type(Uint8Array.from(Buffer.from(text, 'base64')).buffer);
    for (const [i, id] of nodes.entries()) {
      await this.setTransform(this.nodes.get(id), {
        position: unpack(Float64Array, positions).slice(3 * i, 3 * i + 3),
        rotation: unpack(Float32Array, rotations).slice(4 * i, 4 * i + 4),
      });
    }
  }

  translate(node, { by, space }) {
    if (space === 'local') node.translateOnAxis(vector(by), 1);
    if (space === 'parent') node.position.add(vector(by));
    if (space === 'world') {
      node.position.applyMatrix4(node.parentWorld).add(vector(by));
      node.position.applyMatrix4(node.parentWorld.invert());
    }
  }

  rotate(node, { axis, angle, space }) {
    const change = quaternion(turn(axis, angle));
    if (space === 'local') {
      node.quaternion.multiply(change);
    } else {
      const above = node.parentRotation;
      node.quaternion.premultiply(above).premultiply(change).premultiply(above.invert());
    }
  }

  /** The roll is the daemon's to choose, so take its rotation and check where that aims. */
  async lookAt(node, { target }) {
    await this.#takeRotation(node);
    const world = node.world.toArray();
    const wanted = vector(target).sub(vector(world.slice(12, 15)));
    assertClose(forwardOf(world), wanted.normalize().toArray(), 1e-3, `the aim of ${node.name}`);
  }

  /**
   * Takes over the rounding of a node that has been checked. Edits in world space multiply the
   * difference between single and double precision, and thousands of them would swamp any check.
   */
  adopt({ node: id, position, rotation, scale, matrix: numbers }) {
    const node = this.nodes.get(id);
    node.position.fromArray(position);
    node.quaternion.copy(quaternion(rotation));
    node.scale.fromArray(scale);
    node.shear.compose(node.position, node.quaternion, node.scale).invert();
    node.shear.multiply(matrix(numbers));
  }

  #register(node, newIds) {
    node.name = newIds.shift();
    this.nodes.set(node.name, node);
    return node;
  }

  async #takeRotation(node) {
    node.quaternion.copy(quaternion((await this.client.get(node.name)).rotation));
  }

  /** A sheared matrix has no one rotation. The daemon's choice decides how it later turns. */
  async #setMatrix(node, local) {
    const rest = () =>
      new Matrix4().compose(node.position, node.quaternion, node.scale).invert().multiply(local);
    local.decompose(node.position, node.quaternion, node.scale);
    node.quaternion.normalize();
    const isSheared = rest().elements.some((value, i) => Math.abs(value - (i % 5 ? 0 : 1)) > 1e-5);
    if (isSheared) await this.#takeRotation(node);
    node.shear.copy(rest());
  }
}

/** Errors of single precision add up over a round, and grow with the scales above a node. */
function assertAgrees(oracle, { node, parent, children, world }) {
  const expected = oracle.nodes.get(node);
  assert.equal(parent, expected.parent?.name ?? null, `the parent of ${node}`);
  const order = expected.children.map((child) => child.name);
  assert.deepEqual(children, order, `the children of ${node}`);
  const wanted = expected.world.toArray();
  const size = Math.max(1, ...wanted.slice(0, 12).map(Math.abs));
  assertClose(world.slice(0, 12), wanted.slice(0, 12), 2e-4 * size, `the axes of ${node}`);
  const reach = Math.max(5 * REACH * size, ...wanted.slice(12).map(Math.abs));
  assertClose(world.slice(12), wanted.slice(12), 2e-4 * reach, `the origin of ${node}`);
}

/** Edits in world space pile up shear, until floats can no longer invert a parent. */
function isWarped({ matrix: numbers }) {
  const axes = new Matrix3().setFromMatrix4(matrix(numbers));
  return [axes, axes.clone().invert()].some(({ elements }) => Math.hypot(...elements) > 4);
}

for (const seed of seeds(3)) {
  test(`random edits agree with three.js and with a replica, seed ${seed}`, async (t) => {
    const { daemon, client } = await startScene(t);
    const subscriber = await daemon.subscribe();
    const random = new Random(seed);
    const editor = new Editor(client, random, { size: 120 });
    const oracle = new Oracle(client);
    editor.onEdit = (command, newIds) => oracle.apply(command, newIds);

    for (let round = 0; round < rounds(50); round++) {
      for (let i = 0; i < EDITS_PER_ROUND; i++) {
        await editor.edit();
        if (random.chance(0.1)) await client.call('step');
      }
      const { nodes: detached } = await client.call('find', { detached: true });
      const trees = await Promise.all([1, ...detached].map((node) => client.tree({ node })));
      assert.deepEqual(new Set(idsOf(trees.flat())), new Set(oracle.nodes.keys()));
      for (const node of trees.flat()) assertAgrees(oracle, node);
      for (const node of trees.flat()) oracle.adopt(node);
      for (const { node } of trees.flat().filter(isWarped)) {
        await editor.send({ cmd: 'setTransform', node, position: random.vector(REACH), scale: 1 });
      }
      await subscriber.sync();
      assertMatches(subscriber.replica, await readScene(client));
    }
  });
}
