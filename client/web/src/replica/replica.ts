import type { JsonObject, NodeId, Space } from '../commands/types.js';
import { Emitter, type Listenable } from '../support/emitter.js';
import { ScenedError } from '../support/error.js';
import { decodeText, parseObject } from '../support/json.js';
import { inRange } from '../support/options.js';
import { FRAME_MARKER, decodeBinaryFrame } from './binary_frame.js';
import { Copy } from './copy.js';
import { Displacements, type Place } from './displaced.js';
import { listInDrawOrder } from './draw_order.js';
import { decodeJsonFrame } from './json_frame.js';
import { ROOT } from './node.js';
import { Turn } from './turn.js';
import type { Changes, ReplicaEvents, ReplicaNode, ReplicaOptions } from './types.js';

const MAX_DELAY = 10;

/**
 * A copy of a scene, kept up to date by frames of either encoding and either space. It knows no
 * socket and no clock. A client feeds its own, as `client.replica`.
 */
export class Replica implements Listenable<ReplicaEvents> {
  readonly #copy: Copy;
  readonly #events = new Emitter<ReplicaEvents>();
  readonly #displaced = new Displacements();
  #drawOrder: readonly ReplicaNode[] | null = null;

  constructor({ delay = 0, maxNodes = 16_000_000, bigints = false }: ReplicaOptions = {}) {
    // A Map holds no more than 2^24 entries.
    const most = inRange('maxNodes', maxNodes, 1, 2 ** 24);
    this.#copy = new Copy(most, bigints, this.#displaced.places);
    this.delay = delay;
  }

  on<Name extends keyof ReplicaEvents>(
    name: Name,
    listener: (value: ReplicaEvents[Name]) => void,
  ): () => void {
    return this.#events.on(name, listener);
  }

  // ---- Frames

  /**
   * Applies one frame: JSON as text, bytes or an object, or a binary frame from its first byte.
   *
   * One that is cut, corrupt or at odds with the copy throws `bad_message`. Later frames would build
   * on it, so the replica empties itself, and throws `conflict` until a frame has `reset`. A reply
   * or another event throws `invalid_argument`, and does no harm.
   */
  apply(frame: string | Uint8Array | ArrayBuffer | JsonObject): Changes {
    this.#copy.turn = new Turn();
    this.#displaced.putBack();
    try {
      this.#decode(frame);
      this.#copy.end();
    } catch (error) {
      if (!(error instanceof ScenedError) || error.code === 'invalid_argument') {
        this.#displaced.apply(this.#copy.nodes, []);
        throw error;
      }
      this.clear();
      throw error.code === 'bad_message'
        ? new ScenedError(error.code, `bad frame: ${error.message}`)
        : error;
    }
    this.#displaced.apply(this.#copy.nodes, this.#copy.turn.changes.moved);
    return this.#announce();
  }

  /**
   * With a `delay`, call this once for each picture, with the seconds since the last call. It moves
   * every node to where it was `delay` seconds ago, and keeps in step with the server's clock by
   * itself. It never guesses beyond the latest frame.
   *
   * Rotations take the short way round, and a teleported node jumps. Nodes come, go and change
   * their fields as soon as a frame says so. `isShown`, `drawOrder` and `departing` keep to the
   * moment shown.
   */
  advance(seconds: number): Changes {
    inRange('seconds', seconds, 0, Number.MAX_VALUE);
    const turn = (this.#copy.turn = new Turn());
    this.#displaced.putBack();
    this.#copy.motion.play(seconds, turn);
    turn.settle();
    this.#displaced.apply(this.#copy.nodes, turn.changes.moved);
    const { moved, changed } = turn.changes;
    return moved.length || changed.length ? this.#announce() : turn.changes;
  }

  /** Forgets every node. */
  clear(): Changes {
    this.#copy.forget();
    return this.#announce();
  }

  /** @internal From the next `advance` on, shows a subtree at `place`, or with null as sent. */
  displace(node: NodeId, place: Place | null): void {
    if (place) this.#displaced.places.set(node, place);
    else this.#displaced.places.delete(node);
  }

  // ---- Time

  /** Seconds behind the server at which motion is shown. It may be changed at any time. */
  get delay(): number {
    return this.#copy.motion.delay;
  }

  set delay(seconds: number) {
    this.#copy.motion.setDelay(inRange('delay', seconds, 0, MAX_DELAY));
  }

  /** Of the latest frame. */
  get seq(): number {
    return this.#copy.heading.seq;
  }

  /** Of the latest frame. */
  get tick(): number {
    return this.#copy.heading.tick;
  }

  /** Of the latest frame, in seconds. */
  get time(): number {
    return this.#copy.heading.time;
  }

  /** The moment that the transforms show. Without a delay, `time`. */
  get shownTime(): number {
    return this.#copy.motion.shownTime;
  }

  /** That moment as a tick, which may be fractional. */
  get shownTick(): number {
    const { tick, time, shownTime } = this;
    return shownTime === time || time === 0 ? tick : (shownTime / time) * tick;
  }

  get paused(): boolean {
    return this.#copy.heading.paused;
  }

  /** False before the first frame, and between the parts of a split one. */
  get isWhole(): boolean {
    return !this.#copy.heading.more;
  }

  /** Some node has yet to reach its latest pose or visibility, so `advance` has work to do. */
  get isMoving(): boolean {
    return this.#copy.motion.hasWork;
  }

  // ---- The tree

  /** The space of the frames, or null before the first. */
  get space(): Space | null {
    return this.#copy.space;
  }

  /** The number of nodes, with the root. */
  get size(): number {
    return this.#copy.nodes.size;
  }

  /** Null while the replica is empty. */
  get root(): ReplicaNode | null {
    return this.get(ROOT) ?? null;
  }

  /** The scene's active camera, if the replica has that node. */
  get camera(): ReplicaNode | null {
    return this.#copy.camera;
  }

  get(id: NodeId): ReplicaNode | undefined {
    return this.#copy.nodes.get(id);
  }

  /** Gives `top` and its descendants, depth first. */
  *walk(top = this.root): IterableIterator<ReplicaNode> {
    const waiting = top ? [top] : [];
    for (let node = waiting.pop(); node; node = waiting.pop()) {
      yield node;
      const { children } = node;
      for (let i = children.length - 1; i >= 0; i--) waiting.push(children[i]);
    }
  }

  /**
   * The nodes with `isShown` in the order to paint them: by layer, then depth, then tree order. It
   * is the same array for as long as the tree, `isShown` and layers stay as they are.
   */
  drawOrder(): readonly ReplicaNode[] {
    return (this.#drawOrder ??= listInDrawOrder(this.root));
  }

  /**
   * With a delay, the nodes that have been removed or have left, but were there at `shownTime`. Ask
   * after each `advance`, and draw them too. They go on moving, but are in no list of changes.
   */
  departing(): readonly ReplicaNode[] {
    return this.#copy.motion.listDeparting();
  }

  #decode(frame: string | Uint8Array | ArrayBuffer | JsonObject): void {
    if (frame instanceof ArrayBuffer) frame = new Uint8Array(frame);
    if (frame instanceof Uint8Array) {
      if (frame[0] === FRAME_MARKER) return decodeBinaryFrame(this.#copy, frame);
      frame = decodeText(frame);
    }
    const message = typeof frame === 'string' ? parseObject(frame, this.#copy.bigints) : frame;
    if (typeof message.event === 'string' ? message.event !== 'frame' : 'ok' in message) {
      throw new ScenedError('invalid_argument', 'this is a reply or another event, not a frame');
    }
    decodeJsonFrame(this.#copy, message);
  }

  #announce(): Changes {
    const { changes, isRearranged } = this.#copy.turn;
    if (isRearranged) this.#drawOrder = null;
    this.#events.emit('change', changes);
    return changes;
  }
}
