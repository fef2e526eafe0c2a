import { Matrix3, Matrix4, Quaternion, Vector3 } from 'three';

import type { BatchCommand, NodeId, NodeInfo, ReplicaNode, StepFields } from '../../src/index.js';
import type { Context } from '../context.js';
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

  async #follow(step: StepFields): Promise<void> {
    const { client } = this.#context;
    const connection = client.server;
    const reads = this.#nodes.map(({ id }) => client.get({ node: id, fields: ['world', 'scale'] }));
    const starts = await Promise.all(reads);
    let hasEdited = false;
    while (this.#ending !== 'cancel' && !(this.#ending && this.#sent === this.#latest)) {
      if (this.#sent === this.#latest) {
        await this.#nextNews();
        continue;
      }
      if (client.server !== connection) throw new Error('the connection was lost meanwhile');
      const commands = starts.flatMap((start, i) => this.#commandsFor(this.#nodes[i], start));
      this.#sent = this.#latest;
      await Promise.all([client.batch({ commands, ...step }), client.sync()]);
      hasEdited ||= commands.length > 0;
    }
    if (this.#ending === 'cancel' && hasEdited) await client.undo();
  }

  #commandsFor(node: ReplicaNode, start: Pick<NodeInfo, 'world' | 'scale'>): BatchCommand[] {
    const [first, latest] = [this.#first, this.#latest];
    const commands: BatchCommand[] = [];
    const isPivot = node === this.#nodes.at(-1);
    const from = new Vector3().fromArray(start.world, 12);
    if (this.#mode === 'translate' || !isPivot) {
      const change = matrixOf(latest).multiply(matrixOf(first).invert());
      const to = isPivot ? latest.position : from.clone().applyMatrix4(change);
      // Frames round what they carry. Along an axis that the drag leaves, the exact number stays.
      const position = to.toArray().map((value, axis) => {
        const before = isPivot ? first.position : from;
        return Math.abs(value - before.getComponent(axis)) < 1e-9 ? from.getComponent(axis) : value;
      });
      commands.push({ cmd: 'setTransform', node: node.id, position, space: 'world' });
    }
    if (this.#mode === 'rotate') {
      const turn = latest.quaternion.clone().multiply(this.#sent.quaternion.clone().invert());
      commands.push(...turnCommand(node, turn));
    } else if (this.#mode === 'scale') {
      const scale = new Vector3().fromArray(start.scale).multiply(latest.scale).toArray();
      commands.push({ cmd: 'setTransform', node: node.id, scale });
    }
    return commands;
  }
}
