import { type Affine, copy, identity } from '../math/affine.js';
import { Blend } from '../math/blend.js';

/** One stretch of motion: the node leaves its earlier pose at `start`, and has `pose` at `end`. */
class Waypoint {
  start = 0;
  end = 0;
  readonly pose = identity();
  next: Waypoint | null = null;
}

/** The way ahead of a node that is shown behind its latest pose. */
export class Track {
  // One list: the waypoint last passed, those ahead up to `#last`, and then spare ones.
  #passed = new Waypoint();
  #last = this.#passed;
  /** It has passed a waypoint since it was last shown. */
  #isOutdated: boolean;
  #blend: Blend | null = null;
  #isBlendReady = false;

  constructor(pose: Readonly<Affine>, isOutdated = false) {
    copy(this.#passed.pose, pose);
    this.#isOutdated = isOutdated;
  }

  get latest(): Readonly<Affine> {
    return this.#last.pose;
  }

  get end(): number {
    return this.#last.end;
  }

  get isFinished(): boolean {
    return this.#passed === this.#last;
  }

  /** Adds a move from `start` to `end`. Gives its goal to write into, which holds the one before. */
  extend(start: number, end: number): Affine {
    const last = this.#last;
    if (!this.isFinished && last.end === end) {
      this.#isBlendReady = false;
      return last.pose;
    }
    const added = (last.next ??= new Waypoint());
    added.start = this.isFinished ? start : Math.max(start, last.end);
    added.end = end;
    this.#last = added;
    return copy(added.pose, last.pose);
  }

  /** Makes the last move end at `time`. Gives its goal to write into. */
  postpone(time: number): Affine {
    const last = this.#last;
    if (last.start === last.end) last.start = time;
    last.end = time;
    this.#isBlendReady = false;
    return last.pose;
  }

  /** Turns the move that ends at `time` into a jump. */
  jumpAt(time: number): void {
    if (this.#last.end === time) this.#last.start = time;
  }

  /** Leaves behind the waypoints that end by `time`. */
  pass(time: number): void {
    for (let next = this.#ahead(); next && next.end <= time; next = this.#ahead()) {
      const spare = this.#passed;
      spare.next = this.#last.next;
      this.#last.next = spare;
      this.#passed = next;
      this.#isOutdated = true;
      this.#isBlendReady = false;
    }
  }

  /** Writes the pose at `time`, unless that is the one last written. Tells whether it did. */
  show(out: Affine, time: number): boolean {
    this.pass(time);
    const next = this.#ahead();
    const wasOutdated = this.#isOutdated;
    this.#isOutdated = false;
    if (!next || time <= next.start) {
      if (wasOutdated) copy(out, this.#passed.pose);
      return wasOutdated;
    }
    this.#blend ??= new Blend();
    if (!this.#isBlendReady) this.#blend.setEnds(this.#passed.pose, next.pose);
    this.#isBlendReady = true;
    this.#blend.write(out, (time - next.start) / (next.end - next.start));
    return true;
  }

  /** Looks ahead to `time`, and passes nothing. */
  poseAt(time: number): Readonly<Affine> {
    let from = this.#passed;
    let next = this.#ahead();
    for (; next && next.end <= time; next = this.#ahead(next)) from = next;
    if (!next || time <= next.start) return from.pose;
    const [blend, pose] = [new Blend(), identity()];
    blend.setEnds(from.pose, next.pose);
    blend.write(pose, (time - next.start) / (next.end - next.start));
    return pose;
  }

  /** Adds the times past `after` at which a move starts or ends, and whether it is a jump. */
  listStops(stops: Map<number, boolean>, after: number): void {
    for (let next = this.#ahead(); next; next = this.#ahead(next)) {
      for (const time of [next.start, next.end]) {
        if (time > after) stops.set(time, next.start === next.end || stops.get(time) === true);
      }
    }
  }

  #ahead(of = this.#passed): Waypoint | null {
    return of === this.#last ? null : of.next;
  }
}
