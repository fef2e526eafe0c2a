import type { Box, JsonObject, NodeId, ProcessMode } from '../commands/types.js';

/** 16 numbers in column-major order, as `Matrix4.fromArray` of three.js takes them. */
export type Matrix = readonly number[];

/** A node of a replica. The object stays the same, and up to date, until the node goes. */
export interface ReplicaNode {
  readonly id: NodeId;
  /** Null for the root, and for a node that has been removed or has left. */
  readonly parent: ReplicaNode | null;
  /** In sibling order. The list is replaced, never edited, when they change. */
  readonly children: readonly ReplicaNode[];
  /** The length of `children`, without the cost of listing them. */
  readonly childCount: number;
  /** Siblings sort by it. It means nothing else. */
  readonly order: number;
  /** The number of its ancestors. */
  readonly depth: number;
  /** Such as `"/tank/turret"`. Null if a name on the way is empty or has a `/`. */
  readonly path: string | null;

  readonly name: string;
  readonly type: string;
  /** Its own flag. */
  readonly visible: boolean;
  /** It and all its ancestors are visible. */
  readonly isVisible: boolean;
  /**
   * Whether to draw it: `isVisible` as it was at the replica's `shownTime`. With a delay, it is
   * false for a new node until that time reaches the frame that added it.
   */
  readonly isShown: boolean;
  readonly layer: number | null;
  readonly effectiveLayer: number;
  readonly processMode: ProcessMode;
  // These four are replaced, never edited, so `!==` tells whether a frame has written one.
  readonly groups: readonly string[];
  readonly props: Readonly<JsonObject>;
  readonly bounds: Readonly<Box> | null;
  /** The hash of the file that its props name, as the server keeps it. See `Client.assetUrl`. */
  readonly content: string | null;
  /** Those that `subscribe` asked for in `fields`, such as `behaviors`. */
  readonly fields: Readonly<JsonObject>;

  /** Where to draw it, interpolated if the replica has a delay. It is rewritten in place. */
  readonly world: Matrix;
  /** The same relative to its parent, if the subscription is in local space. */
  readonly local: Matrix | null;
  /** The axis-aligned box around its `bounds` as `world` places them. */
  readonly worldBounds: Box | null;
}

/** What one `apply` or `advance` did. Deal with the fields in this order. */
export interface Changes {
  /** Every node that was there before has gone, and is in no list. */
  readonly reset: boolean;
  /** Parents first. */
  readonly added: readonly ReplicaNode[];
  /** In a field, an inherited one or `isShown`, or in parent or order. Added nodes do not count. */
  readonly changed: readonly ReplicaNode[];
  /** Destroyed or detached, descendants included. */
  readonly removed: readonly ReplicaNode[];
  /** Still in the scene, but outside the subscription's filter. */
  readonly left: readonly ReplicaNode[];
  /** Their `world` was written. Added nodes count. */
  readonly moved: readonly ReplicaNode[];
  /** As the frame lists them. */
  readonly teleported: readonly ReplicaNode[];
}

export interface ReplicaOptions {
  /**
   * How many seconds behind the server to show motion, up to 10: see `Replica.advance`. Twice the
   * time between frames is a good choice. Default: 0, which shows each frame as it comes.
   */
  delay?: number;
  /** A frame that needs more nodes is refused with `limit`. Default: 16,000,000. */
  maxNodes?: number;
  /**
   * Give an integer beyond 2^53 as a `bigint`, with all its digits. Default: false, which gives the
   * nearest `number`, as `JSON.parse` does.
   */
  bigints?: boolean;
}

export interface ReplicaEvents {
  /** After each frame, each `advance` that did something, and each time the replica is emptied. */
  change: Changes;
}

/**
 * A camera's props with their defaults filled in. `fov` is vertical, in radians. `far` is Infinity
 * for a perspective camera from glTF that has none.
 */
export type Lens = { near: number; far: number } & (
  { projection: 'perspective'; fov: number } | { projection: 'orthographic'; height: number }
);

/** The depths of the near and far planes: -1 and 1 for WebGL, 0 and 1 for WebGPU, or 1 and 0. */
export type DepthRange = 'minusOneToOne' | 'zeroToOne' | 'reversed';
