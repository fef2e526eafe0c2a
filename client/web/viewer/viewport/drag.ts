import { Matrix3, Matrix4, Quaternion, Vector3 } from 'three';

import type { BatchCommand, NodeId, ReplicaNode } from '../../src/index.js';
import type { Context } from '../context.js';
import type { Step } from '../editing/edits.js';
import {
  isUnderStretch,
  type Placement,
  PLACEMENT_FIELDS,
  turnedInWorld,
  withScale,
} from '../editing/transforms.js';
import { readNodes } from '../reading.js';
import { describe } from '../ui/format.js';

export type DragMode = 'translate' | 'rotate' | 'scale';

export interface Pose {
  readonly position: Vector3;
  readonly quaternion: Quaternion;
  readonly scale: Vector3;
}

const VERBS = { translate: 'Move', rotate: 'Turn', scale: 'Scale' };

function copyOf({ position, quaternion, scale }: Pose): Pose {
  return { position: position.clone(), quaternion: quaternion.clone(), scale: scale.clone() };
}

const matrixOf = ({ position, quaternion, scale }: Pose) =>
  new Matrix4().compose(position, quaternion, scale);

/** Turns a node about an axis of the world, as it is seen, even under a mirrored parent. */
function turnCommand(node: ReplicaNode, turn: Quaternion): BatchCommand[] {
  const axis = new Vector3(turn.x, turn.y, turn.z);
  const angle = 2 * Math.atan2(axis.length(), turn.w);
  if (axis.length() < 1e-9 || !node.parent) return [];
  const above = new Matrix3().setFromMatrix4(new Matrix4().fromArray(node.parent.world));
  const sign = Math.sign(above.determinant());
  if (sign) axis.applyMatrix3(above.invert()).multiplyScalar(sign);
  return [
    { cmd: 'rotate', node: node.id, axis: axis.normalize().toArray(), angle, space: 'parent' },
  ];
}

/**
 * One drag of the gizmo, as one step of undo. It holds locks on its nodes meanwhile, and has one
 * move on its way at a time, so a slow link gets the latest and no backlog.
 */
export class Drag {
  /** Resolves once it is over, by the user's will or by a refusal. */
  readonly finished: Promise<unknown>;
  readonly #context: Context;
  readonly #mode: DragMode;
  readonly #nodes: ReplicaNode[];
  readonly #first: Pose;
  #sent: Pose;
  #latest: Pose;
  #ending: 'keep' | 'cancel' | undefined;
  #wake = () => {};

  /** `pose` is the gizmo's, which stands on the last of the nodes. */
  constructor(context: Context, mode: DragMode, nodes: ReplicaNode[], pose: Pose) {
    this.#context = context;
    this.#mode = mode;
    this.#nodes = nodes;
    this.#first = this.#sent = this.#latest = copyOf(pose);
    const label = `${VERBS[mode]} ${describe(nodes)}`;
    // A click on a handle locks nothing.
    this.finished = this.#nextNews().then(async () => {
      if (this.#sent === this.#latest) return;
      await context.edits.run(label, (step) => this.#whileLocked(() => this.#follow(step)));
    });
  }

  moveTo(pose: Pose): void {
    if (this.#ending || matrixOf(pose).equals(matrixOf(this.#latest))) return;
    this.#latest = copyOf(pose);
    this.#wake();
  }

  end(how: 'keep' | 'cancel'): void {
    this.#ending ??= how;
    this.#wake();
  }

  #nextNews(): Promise<void> {
    return new Promise((resolve) => (this.#wake = resolve));
  }

  async #whileLocked(work: () => Promise<void>): Promise<void> {
    const { client, people } = this.#context;
    const connection = client.server;
    const taken: NodeId[] = [];
    const wanted = this.#nodes.filter((node) => !people.lockOver(node)?.holder.isMe);
    const asked = wanted.map(({ id }) => client.lock({ node: id }).then(() => taken.push(id)));
    try {
      await Promise.allSettled(asked);
      await Promise.all(asked);
      await work();
    } finally {
      // A lock may have been broken and taken by another since, and `unlock` would end theirs.
      const isOwn = (node: NodeId) => client.roster.locks.get(node) === connection.client;
      await Promise.allSettled(taken.filter(isOwn).map((node) => client.unlock({ node })));
    }
  }

  async #follow(step: Step): Promise<void> {
    const { client } = this.#context;
    const connection = client.server;
    const starts = await readNodes(client, this.#nodes, PLACEMENT_FIELDS);
    while (this.#ending !== 'cancel' && !(this.#ending && this.#sent === this.#latest)) {
      if (this.#sent === this.#latest) {
        await this.#nextNews();
        continue;
      }
      if (client.server !== connection) throw new Error('the connection was lost meanwhile');
      const commands = starts.flatMap((start, i) => this.#commandsFor(this.#nodes[i], start));
      this.#sent = this.#latest;
      await Promise.all([client.batch({ commands, ...step }), client.sync()]);
    }
    if (this.#ending === 'cancel') await client.cancel({ gesture: step.gesture });
  }

  /** Where the node is to be in the world. The others swing and spread around the last. */
  #placeOf(node: ReplicaNode, start: Placement): Vector3 {
    const [first, latest] = [this.#first, this.#latest];
    const isPivot = node === this.#nodes.at(-1);
    const from = new Vector3().fromArray(start.world, 12);
    const change = matrixOf(latest).multiply(matrixOf(first).invert());
    const [before, to] = isPivot
      ? [first.position, latest.position]
      : [from, from.clone().applyMatrix4(change)];
    // Frames round what they carry. Along an axis that the drag leaves, the exact number stays.
    const place = to.toArray().map((value, axis) => {
      return Math.abs(value - before.getComponent(axis)) < 1e-9 ? from.getComponent(axis) : value;
    });
    return new Vector3(...place);
  }

  #commandsFor(node: ReplicaNode, start: Placement): BatchCommand[] {
    const latest = this.#latest;
    const set = { cmd: 'setTransform', node: node.id } as const;
    const place = this.#placeOf(node, start);
    const move = { ...set, position: place.toArray(), space: 'world' } as const;
    if (this.#mode === 'translate') return [move];

    const moves = node === this.#nodes.at(-1) ? [] : [move];
    if (this.#mode === 'scale') {
      const scale = new Vector3(...start.scale).multiply(latest.scale).toArray();
      return [{ ...set, ...withScale(start, scale) }, ...moves];
    }
    const turnSince = ({ quaternion }: Pose) =>
      latest.quaternion.clone().multiply(quaternion.clone().invert());
    if (!isUnderStretch(start)) return [...turnCommand(node, turnSince(this.#sent)), ...moves];
    const turn = new Matrix4().makeRotationFromQuaternion(turnSince(this.#first));
    return [{ ...set, ...turnedInWorld(start, turn, place) }];
  }
}
