// All that a `reset` forgets, and the steps of a frame, whatever its encoding. Each step is checked
// against what the copy has.
import type { Json, JsonObject, NodeId, Space } from '../commands/types.js';
import { type Affine, identity } from '../math/affine.js';
import { ScenedError } from '../support/error.js';
import { isWhole, malformed } from '../support/json.js';
import { readFields } from './fields.js';
import { Motion } from './motion.js';
import { Node, ROOT } from './node.js';
import { Turn } from './turn.js';

const ID_LIMIT = 1e15;

export interface Heading {
  seq: number;
  tick: number;
  time: number;
  reset: boolean;
  paused: boolean;
  more: boolean;
}

const BEFORE_FRAMES: Heading = { seq: 0, tick: 0, time: 0, reset: true, paused: false, more: true };

export class Copy {
  heading = BEFORE_FRAMES;
  nodes = new Map<NodeId, Node>();
  camera: Node | null = null;
  space: Space | null = null;
  /** 0 until a binary frame gives it. */
  precision = 0;
  motion: Motion;
  turn = new Turn();

  readonly bigints: boolean;
  readonly #maxNodes: number;
  /** Its keys are the nodes that a prediction places. */
  readonly #predicted: ReadonlyMap<NodeId, unknown>;

  constructor(maxNodes: number, bigints: boolean, predicted: ReadonlyMap<NodeId, unknown>) {
    this.#predicted = predicted;
    this.bigints = bigints;
    this.#maxNodes = maxNodes;
    this.motion = new Motion(0, 0);
  }

  forget(time = 0): void {
    this.heading = BEFORE_FRAMES;
    this.nodes = new Map();
    this.camera = this.space = null;
    this.precision = 0;
    this.motion = new Motion(this.motion.delay, time);
    this.turn = new Turn();
    this.turn.changes.reset = this.turn.isRearranged = true;
  }

  begin(heading: Heading): void {
    const { seq, time, more } = this.heading;
    if (!(heading.time >= 0 && heading.time < Infinity)) {
      malformed('its time is negative or not finite');
    }
    if (heading.reset) {
      this.forget(heading.time);
    } else if (this.nodes.size === 0) {
      throw new ScenedError('conflict', 'the replica is empty and needs a reset: subscribe again');
    } else if (heading.seq <= seq) {
      malformed(`seq ${heading.seq} follows ${seq}`);
    } else if (heading.time < time) {
      malformed(`time ${heading.time} follows ${time}`);
    } else {
      this.motion.hear(heading.time, !more);
    }
    this.heading = heading;
  }

  useSpace(space: Space): void {
    if ((this.space ??= space) !== space) malformed('the space changes without a reset');
  }

  /** Finds a node that a frame names. */
  named(id: Json | undefined): Node {
    return this.nodes.get(id as NodeId) ?? malformed(`${describe(id)} is unknown`);
  }

  add(id: Json | undefined, parent: Json, order: Json, fields: Readonly<JsonObject>): void {
    if (!isWhole(id, ID_LIMIT) || id === 0) malformed(`${describe(id)} cannot be added`);
    if (this.nodes.has(id)) malformed(`node ${id} is added twice`);
    if (this.nodes.size >= this.#maxNodes) {
      throw new ScenedError('limit', `the scene has more than maxNodes, ${this.#maxNodes}`);
    }
    const node = new Node(id);
    node.place(this.#parentFor(node, parent), checkOrder(order));
    this.nodes.set(id, node);
    this.turn.noteAdded(node);
    readFields(node, fields, this.turn);
  }

  change(node: Node, fields: Readonly<JsonObject>): void {
    const { turn } = this;
    const parent = fields.parent === undefined ? node.parent : this.#parentFor(node, fields.parent);
    const order = fields.order === undefined ? node.order : checkOrder(fields.order);
    turn.noteChanged(node);
    if (parent !== node.parent) {
      turn.noteInheritance(node);
      if (node.local) this.motion.leaveParent(node, turn);
    }
    if (parent !== node.parent || order !== node.order) {
      node.place(parent, order);
      turn.isRearranged = true;
    }
    readFields(node, fields, turn);
  }

  drop(node: Node, how: 'removed' | 'left'): void {
    this.motion.depart(node, this.#predicted);
    node.place(null, node.order);
    this.nodes.delete(node.id);
    if (this.camera === node) this.camera = null;
    this.turn.noteGone(node, how);
  }

  /** Gives the matrix in which to write a node's new pose. It holds the one that came before. */
  beginPose(node: Node): Affine {
    if (this.space === 'local') node.local ??= identity();
    return this.motion.beginPose(node, this.turn);
  }

  teleport(node: Node): void {
    node.track?.jumpAt(this.heading.time);
    node.detour?.track.jumpAt(this.heading.time);
    this.turn.changes.teleported.push(node);
  }

  useCamera(id: Json): void {
    this.camera = id === null || id === 0 ? null : this.named(id);
  }

  end(): void {
    const { added, changed, removed, left } = this.turn.changes;
    if (!this.nodes.has(ROOT)) malformed('it leaves no root');
    for (const { id, hasPose } of added) {
      if (!hasPose) malformed(`node ${id} is added without a transform`);
    }
    for (const node of removed.concat(left)) {
      if (node.childCount === 0) continue;
      malformed(`node ${node.id} goes, but its child ${node.children[0].id} stays`);
    }
    this.motion.aimDetours(this.turn, this.#predicted);
    this.turn.settle();
    for (const node of added.concat(changed)) {
      if (this.nodes.has(node.id)) this.motion.followVisibility(node, this.turn);
    }
  }

  /** The root alone has no parent. */
  #parentFor({ id }: Node, parent: Json): Node | null {
    const hasParent = parent !== null && parent !== 0;
    if (hasParent === (id === ROOT)) malformed(`node ${id} has ${hasParent ? 'a' : 'no'} parent`);
    return hasParent ? this.named(parent) : null;
  }
}

function describe(id: Json | undefined): string {
  return typeof id === 'number' ? `node ${id}` : 'a node without an id';
}

function checkOrder(order: Json): number {
  if (!Number.isSafeInteger(order)) malformed('an order is not an integer below 2^53');
  return order as number;
}
