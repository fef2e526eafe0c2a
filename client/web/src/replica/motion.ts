// Interpolation: a clock that trails the server's, and tracks for the nodes that are moving. A node
// at rest costs nothing here.
//
// All that is drawn belongs to one moment. Nothing is known of a node before the frame that adds or
// reveals it, so it is not shown until the clock reaches that frame. Likewise, one that has gone
// from the tree is still shown until the clock gets there, or it would miss a part of its life.
import { type Affine, copy } from '../math/affine.js';
import { Detour, MAX_DETOUR_DEPTH, traceInWorld } from './detour.js';
import { type Node, ROOT } from './node.js';
import { Track } from './track.js';
import type { Turn } from './turn.js';

/**
 * The share of its drift that the clock makes up in a second. Jitter in when frames arrive then
 * changes the speed of motion by a percent or two, which nobody sees.
 */
const DRIFT_RATE = 1;

/** How many changes of visibility can wait for one node. One that blinks faster skips some. */
const MAX_FLIPS = 16;

/** How many nodes can be departing. Any more are no longer shown from the frame that takes them. */
const MAX_DEPARTING = 10_000;

export class Motion {
  delay: number;
  /** Of the latest frame. */
  time: number;
  /** The moment that the nodes show. */
  shownTime: number;

  readonly #moving = new Set<Node>();
  readonly #onDetour = new Set<Node>();
  /** The times, in order, at which a node's `isShown` is still to change. */
  readonly #flips = new Map<Node, number[]>();
  /** By id, with the time at which each is no longer shown. */
  readonly #departing = new Map<number, { node: Node; time: number }>();
  /** The frame with `reset` has more parts to come. All of them make the first picture. */
  #isLoading = true;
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

  get hasWork(): boolean {
    return this.#moving.size + this.#onDetour.size + this.#flips.size + this.#departing.size > 0;
  }

  listDeparting(): Node[] {
    return Array.from(this.#departing.values(), ({ node }) => node).filter((it) => it.isShown);
  }

  /** Sets the clock by a frame that is about to be applied. */
  hear(time: number, followsWholeFrame: boolean): void {
    const { delay, time: previous } = this;
    this.time = time;
    if (followsWholeFrame) this.#isLoading = false;
    if (!this.#isDelayed) this.shownTime = this.#serverTime = this.#playhead = time;
    if (this.#isLoading) {
      this.#wholeTime = time;
      return;
    }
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
    if (!this.#isDelayed || !node.hasPose || turn.hasStaleWorld(node)) {
      if (!this.#isDelayed) this.#endDetour(node);
      this.#endTrack(node);
      node.hasPose = true;
      turn.noteMoved(node);
      return node.shown;
    }
    if (!node.track) {
      node.track = new Track(node.shown);
      this.#moving.add(node);
    }
    node.track.pass(this.#playhead);
    return node.track.extend(Math.max(this.#moveStart, node.detour?.track.end ?? 0), this.time);
  }

  /** In local space, call this before a node gets another parent. */
  leaveParent(node: Node, turn: Turn): void {
    const isBehind = this.shownTime < this.time && node.depth <= MAX_DETOUR_DEPTH;
    const detour = isBehind ? new Detour(node, this.#playhead, this.#moveStart, this.time) : null;
    this.#endDetour(node);
    node.detour = detour;
    if (detour) this.#onDetour.add(node);
    // Poses under the old parent mean nothing under the new one.
    this.#endTrack(node);
    turn.noteMoved(node);
  }

  /** Call this once the poses of a part are in. Each part of a frame may move the new parents. */
  aimDetours(turn: Turn, predicted: ReadonlyMap<number, unknown>): void {
    for (const node of this.#onDetour) {
      const detour = node.detour as Detour;
      if (detour.track.end <= this.#wholeTime || detour.aim(node, this.time, predicted)) continue;
      this.#endDetour(node);
      turn.noteMoved(node);
    }
  }

  /** Makes `isShown` take the present value of `isVisible` when the clock reaches this frame. */
  followVisibility(node: Node, turn: Turn): void {
    if (this.shownTime === this.time) {
      this.#flips.delete(node);
      return turn.noteShown(node, node.isVisible);
    }
    const times = this.#flips.get(node) ?? [];
    const willBeShown = node.isShown !== (times.length % 2 === 1);
    if (willBeShown === node.isVisible) return;
    if (times.length === MAX_FLIPS || times.at(-1) === this.time) times.pop();
    else times.push(this.time);
    if (times.length) this.#flips.set(node, times);
    else this.#flips.delete(node);
  }

  /** Call this before a node that goes loses its parent. */
  depart(node: Node, predicted: ReadonlyMap<number, unknown>): void {
    if (!this.#canDepart(node, predicted)) return this.#forget(node);
    if (node.local) {
      // Without a parent, its own pose is its pose in the world.
      const track = traceInWorld(node, this.#playhead, this.time);
      this.#endDetour(node);
      this.#endTrack(node);
      copy(node.local, track.latest);
      if (track.isFinished) {
        copy(node.world, node.local);
      } else {
        node.track = track;
        this.#moving.add(node);
      }
    }
    const earlier = this.#departing.get(node.id);
    if (earlier) this.#forget(earlier.node);
    // No frame says where it went after its last pose, so one that was moving goes at that pose.
    const time = node.track && node.track.end >= this.#wholeTime ? node.track.end : this.time;
    node.isDeparting = true;
    this.#departing.set(node.id, { node, time });
  }

  play(seconds: number, turn: Turn): void {
    const correction = this.#drift * Math.min(1, seconds * DRIFT_RATE);
    this.#drift -= correction;
    this.#serverTime += seconds + correction;
    this.#movePlayhead();
    this.shownTime = this.#playhead;

    for (const node of this.#moving) {
      if (node.track?.show(node.shown, this.#playhead)) turn.noteMoved(node);
      if (node.track?.isFinished) this.#endTrack(node);
    }
    for (const node of this.#onDetour) {
      if (node.detour?.track.show(node.world, this.#playhead)) turn.noteMoved(node);
      if (node.detour?.track.isFinished) this.#endDetour(node);
    }
    for (const [node, times] of this.#flips) {
      let { isShown } = node;
      for (; times.length && times[0] <= this.#playhead; times.shift()) isShown = !isShown;
      turn.noteShown(node, isShown);
      if (!times.length) this.#flips.delete(node);
    }
    for (const { node, time } of this.#departing.values()) {
      if (time <= this.#playhead) this.#forget(node);
    }
  }

  /** What is under a predicted node is shown in the present, so it goes at once. */
  #canDepart(node: Node, predicted: ReadonlyMap<number, unknown>): boolean {
    const isBehind = this.shownTime < this.time && node.hasPose;
    if (!isBehind || this.#departing.size === MAX_DEPARTING) return false;
    for (let depth = 0; depth <= MAX_DETOUR_DEPTH && !predicted.has(node.id); depth++) {
      if (!node.parent) return node.id === ROOT || node.isDeparting;
      node = node.parent;
    }
    return false;
  }

  #forget(node: Node): void {
    this.#endDetour(node);
    this.#endTrack(node);
    this.#flips.delete(node);
    if (node.isDeparting) this.#departing.delete(node.id);
    node.isShown = node.isDeparting = false;
  }

  get #isDelayed(): boolean {
    return this.delay > 0 && !this.#isLoading;
  }

  /** A move that is heard of late starts from what is on the screen, and does not jump ahead. */
  get #moveStart(): number {
    return Math.max(this.time - this.#span, this.#playhead);
  }

  /** Shows a node at its latest pose from now on. */
  #endTrack(node: Node): void {
    if (!node.track) return;
    copy(node.shown, node.track.latest);
    node.track = null;
    this.#moving.delete(node);
  }

  #endDetour(node: Node): void {
    if (!node.detour) return;
    copy(node.local as Affine, node.detour.local);
    node.detour = null;
    this.#onDetour.delete(node);
  }

  #movePlayhead(): void {
    const wanted = Math.min(this.#serverTime - this.delay, this.time);
    this.#playhead = Math.max(this.#playhead, wanted);
  }
}
