// Interpolation: a clock that trails the server's, and tracks for the nodes that are moving. A node
// at rest costs nothing here.
import { type Affine, copy } from '../math/affine.js';
import type { Node } from './node.js';
import { Track } from './track.js';
import type { Turn } from './turn.js';

/**
 * The share of its drift that the clock makes up in a second. Jitter in when frames arrive then
 * changes the speed of motion by a percent or two, which nobody sees.
 */
const DRIFT_RATE = 1;

export class Motion {
  delay: number;
  /** Of the latest frame. */
  time: number;
  /** The moment that the nodes show. */
  shownTime: number;
  readonly moving = new Set<Node>();

  /** An estimate, which runs on between frames. */
  #serverTime: number;
  /** What is still to be added to it, a little at a time. */
  #drift = 0;
  /** The moment to show next. It never goes back. */
  #playhead: number;
  /** Of the last whole frame before the latest one's time. */
  #wholeTime: number;
  /** How long the latest frame's moves are taken to have lasted. */
  #span: number;

  constructor(delay: number, time: number) {
    this.delay = this.#span = delay;
    this.time = this.shownTime = this.#serverTime = this.#playhead = this.#wholeTime = time;
  }

  /** Sets the clock by a frame that is about to be applied. */
  hear(time: number, followsWholeFrame: boolean): void {
    const { delay, time: previous } = this;
    this.time = time;
    if (delay === 0) this.shownTime = this.#serverTime = this.#playhead = time;
    if (time === previous) return;

    // An idle scene sends nothing. So after a long silence the moves are recent, and are taken to
    // have lasted as long as the ones before it.
    if (followsWholeFrame) this.#wholeTime = previous;
    const gap = time - this.#wholeTime;
    if (gap <= 2 * delay) this.#span = Math.min(gap, delay);

    // Never being more than `delay` out also bounds the waypoints that a node can gather.
    this.#drift = time - this.#serverTime;
    if (Math.abs(this.#drift) > delay) {
      this.#serverTime = time;
      this.#drift = 0;
    }
    this.#movePlayhead();
  }

  setDelay(delay: number): void {
    this.delay = this.#span = delay;
  }

  /** Gives the matrix in which to write a node's new pose. It holds the one that came before. */
  beginPose(node: Node, turn: Turn): Affine {
    // In local space, a node that is stale already has a new parent, and its old poses mean nothing.
    if (this.delay === 0 || !node.hasPose || turn.hasStaleWorld(node)) {
      this.stop(node);
      node.hasPose = true;
      turn.noteMoved(node);
      return node.shown;
    }
    if (!node.track) {
      node.track = new Track(node.shown);
      this.moving.add(node);
    }
    node.track.pass(this.#playhead);
    // A move that is heard of late starts from what is on the screen, and does not jump ahead.
    return node.track.extend(Math.max(this.time - this.#span, this.#playhead), this.time);
  }

  /** Shows a node at its latest pose from now on. */
  stop(node: Node): void {
    if (!node.track) return;
    copy(node.shown, node.track.latest);
    node.track = null;
    this.moving.delete(node);
  }

  play(seconds: number, turn: Turn): void {
    const correction = this.#drift * Math.min(1, seconds * DRIFT_RATE);
    this.#drift -= correction;
    this.#serverTime += seconds + correction;
    this.#movePlayhead();
    this.shownTime = this.#playhead;

    for (const node of this.moving) {
      if (node.track?.show(node.shown, this.#playhead)) turn.noteMoved(node);
      if (node.track?.isFinished) this.stop(node);
    }
  }

  #movePlayhead(): void {
    const wanted = Math.min(this.#serverTime - this.delay, this.time);
    this.#playhead = Math.max(this.#playhead, wanted);
  }
}
