// The values that commands and replies are made of.
import type { BodyParameters } from './bodies.js';

/** A whole number below 10^15. The root is 1. */
export type NodeId = number;

/** An id, a path such as `"/tank/turret"`, or in a batch `$` and a label. */
export type NodeRef = NodeId | string;

/** What `hello` calls a client. With tokens it lasts, and without them each connection has its own. */
export type ClientId = number;

/** A `bigint` can always be sent, and is received only with the option `bigints`. */
export type Json = null | boolean | number | bigint | string | Json[] | JsonObject;
export interface JsonObject {
  [key: string]: Json;
}

export type Vec3 = [x: number, y: number, z: number];
export type Quat = [x: number, y: number, z: number, w: number];
export type Box = [
  minX: number,
  minY: number,
  minZ: number,
  maxX: number,
  maxY: number,
  maxZ: number,
];

/** A list of numbers on its way to the server, which checks how many there are. */
export type Numbers = readonly number[] | Float32Array | Float64Array;

export type Axis = 'x' | 'y' | 'z' | Numbers;
export type Space = 'world' | 'local';
export type Role = 'viewer' | 'player' | 'editor' | 'admin';
export type ProcessMode = 'inherit' | 'pausable' | 'whenPaused' | 'always' | 'disabled';

/** What `add` and `set` write. */
export interface NodeFields {
  name?: string;
  /** Any text. Renderers know `mesh`, `sprite`, `camera` and `light`. */
  type?: string;
  /** False hides the whole subtree. */
  visible?: boolean;
  /** The draw layer, 0 to 255. Null follows the parent. */
  layer?: number | null;
  processMode?: ProcessMode;
  /** Replaces the node's groups. */
  groups?: readonly string[];
  /** Your own JSON, merged by top-level key. Null deletes a key. */
  props?: object;
  /** Parameters by behavior name, merged by name. Null takes one away. */
  behaviors?: Behaviors;
  /** `[minX,minY,minZ,maxX,maxY,maxZ]` in the node's own space. */
  bounds?: Numbers | null;
  /** The player that may send it `input`. */
  owner?: ClientId | null;
  /** Whether its owner may also move and turn it. */
  ownerMoves?: boolean;
  /** The only viewers and players that can see its subtree. Null is all. */
  audience?: readonly ClientId[] | null;
}

export interface Behaviors {
  spin?: { axis?: Axis; speed?: number; phase?: 'physics' | 'process' } | null;
  move?: { velocity?: Numbers; phase?: 'physics' | 'process' } | null;
  animation?: { clip?: string | number; speed?: number; loop?: boolean } | null;
  body?: BodyParameters | null;
  /** On the root. */
  physics?: { gravity?: Numbers } | null;
  [name: string]: object | null | undefined;
}

export interface TransformFields {
  /** `[x,y,z]`, or `[x,y]` with z at 0. */
  position?: Numbers;
  /** A quaternion `[x,y,z,w]`. It wins over `euler`. */
  rotation?: Numbers;
  /** Radians, in XYZ order. */
  euler?: Numbers;
  /** `[x,y,z]`, `[x,y]` with z at 1, or one number. */
  scale?: Numbers | number;
  /** 16 numbers, column-major, in place of the four fields above. */
  matrix?: Numbers;
}

/** A node for `add` to make, with its subtree. */
export interface NewNode extends NodeFields, TransformFields {
  /** Its place among its siblings. Default: last. */
  index?: number;
  /** In a batch, later commands may call the node `$` and this label. */
  as?: string;
  children?: readonly NewNode[];
}

/** What `get` and `tree` tell of a node. */
export interface NodeInfo {
  node: NodeId;
  parent: NodeId | null;
  path: string | null;
  children: NodeId[];
  name: string;
  type: string;
  visible: boolean;
  isVisible: boolean;
  layer: number | null;
  effectiveLayer: number;
  processMode: ProcessMode;
  isProcessed: boolean;
  groups: string[];
  props: JsonObject;
  behaviors: Record<string, JsonObject>;
  bounds: Box | null;
  worldBounds: Box | null;
  owner: ClientId | null;
  ownerMoves: boolean;
  audience: ClientId[] | null;
  position: Vec3;
  rotation: Quat;
  euler: Vec3;
  scale: Vec3;
  /** The local matrix: 16 numbers, column-major. */
  matrix: number[];
  world: number[];
  /** Starts at 1, and rises with each command that edits the node. */
  revision: number;
  /** What has gone wrong in its behaviors, by their names. Viewers and players do not get it. */
  errors?: Record<string, BehaviorError>;
}

/** The last three are there for a script. */
export interface BehaviorError {
  message: string;
  file?: string;
  line?: number;
  traceback?: string;
}

export type NodeField = keyof NodeInfo;

/** A client, as others see it. */
export interface Peer {
  client: ClientId;
  name: string;
  /** From its last `setPresence`. The server does not check its form, so check what you use. */
  state: JsonObject | null;
}

export interface AssetInfo {
  /** Its path from the folder, as `load` and the props `asset` and `image` take it. */
  file: string;
  kind: 'model' | 'buffer' | 'image' | 'scene' | 'other';
  size: number;
  /** In seconds since 1970. */
  modified: number;
}

export interface Lock {
  node: NodeId;
  client: ClientId;
}

/** What one `undo` or `redo` would play. */
export interface HistoryStep {
  label: string;
  cmd: string;
  node: NodeId | null;
}
