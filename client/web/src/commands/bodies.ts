// The parameters of the behavior `body`, and what is known of a body.
import type { NodeId, Numbers, Vec3 } from './values.js';

export type BodyKind = 'dynamic' | 'static' | 'kinematic' | 'character' | 'area';

/** A box has its full size, and a sphere its radius. The last two use the node's glTF meshes. */
export type BodyShape =
  | { box: Numbers }
  | { sphere: number }
  | { capsule: { radius: number; height: number } }
  | { hull: true }
  | { mesh: true };

/** In metres, seconds and kilograms. */
export interface BodyParameters {
  /** Default: `dynamic`. */
  kind?: BodyKind;
  shape: BodyShape;
  /** The shape's centre within the node. */
  offset?: Numbers;
  mass?: number;
  friction?: number;
  restitution?: number;
  /** The collision layers that it is on, from 0 to 31. */
  layers?: readonly number[];
  /** The layers that it meets. */
  mask?: readonly number[];
  velocity?: Numbers;
  angularVelocity?: Numbers;
  gravityScale?: number;
  damping?: number;
  angularDamping?: number;
  /** World axes, such as `"z"` or `"xy"`. */
  lockPosition?: string;
  lockRotation?: string;
  canSleep?: boolean;
  // For a character.
  stepHeight?: number;
  slopeLimit?: number;
  pushForce?: number;
}

export interface BodyInfo {
  kind: BodyKind;
  active: boolean;
  /** What keeps it from being active. */
  problem: string | null;
  sleeping: boolean;
  velocity: Vec3;
  angularVelocity: Vec3;
  grounded: boolean;
  /** What a character stands on. */
  ground: NodeId | null;
  groundNormal: Vec3 | null;
  touching: NodeId[];
}

/** Where a ray met a body, in the world. */
export interface Hit {
  node: NodeId;
  point: Vec3;
  normal: Vec3;
  distance: number;
}
