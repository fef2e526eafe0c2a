// A change of parent in local space, while there is a delay. The tree changes at once, but the node
// is still shown at moments when it had its old parent, which may since have gone or become its
// child. So up to the moment of the change it follows a track in world space, which needs neither.
import { type Affine, copy, identity, inverse, multiply } from '../math/affine.js';
import type { Node } from './node.js';
import { Track } from './track.js';

/** A node with more ancestors jumps, so that a frame's cost stays in proportion to its size. */
export const MAX_DETOUR_DEPTH = 256;

export class Detour {
  readonly track: Track;
  /** The node's own pose under its new parent, which `local` shows again when the detour ends. */
  readonly local: Affine;

  /** The node must still have its old parent. Its last move is from `start` to `end`. */
  constructor(node: Node, playhead: number, start: number, end: number) {
    this.track = traceInWorld(node, playhead, end);
    this.track.extend(start, end);
    this.local = copy(identity(), node.shown);
  }

  /**
   * Ends the way at `time`, where the latest poses put the node. Fails if that is too deep, or
   * under a predicted node: those are shown in the present, so what they pick up is theirs at once.
   */
  aim(node: Node, time: number, predicted: ReadonlyMap<number, unknown>): boolean {
    const goal = copy(this.track.postpone(time), node.track?.latest ?? node.shown);
    for (let at = node.parent, depth = 1; at; at = at.parent, depth++) {
      if (depth > MAX_DETOUR_DEPTH || predicted.has(at.id)) return false;
      multiply(goal, at.track?.latest ?? at.shown, goal);
    }
    return true;
  }

  /** Makes the node's `local` lead from its new parent to where it is shown, if anything can. */
  showLocal({ parent, world, local }: Node): void {
    const fromWorld = parent && inverse(parent.world);
    if (fromWorld) multiply(local as Affine, fromWorld, world);
    else copy(local as Affine, this.local);
  }
}

/** The way that a node goes in the world after `playhead`, as far as it is known at `now`. */
export function traceInWorld(node: Node, playhead: number, now: number): Track {
  const stops = new Map<number, boolean>();
  for (let at: Node | null = node; at; at = at.parent) {
    at.detour?.track.listStops(stops, playhead);
    if (at.detour?.track.end === now) break;
    at.track?.listStops(stops, playhead);
  }
  const track = new Track(worldAt(node, playhead), true);
  let before = playhead;
  for (const [time, isJump] of [...stops].sort(([a], [b]) => a - b)) {
    copy(track.extend(isJump ? time : before, time), worldAt(node, time));
    before = time;
  }
  return track;
}

function worldAt(node: Node, time: number): Affine {
  const world = identity();
  for (let at: Node | null = node; at; at = at.parent) {
    if (at.detour && time <= at.detour.track.end) {
      multiply(world, at.detour.track.poseAt(time), world);
      break;
    }
    multiply(world, at.track?.poseAt(time) ?? at.shown, world);
  }
  return world;
}
