// The fields of each command, as the server's `help` lists them.
import type { EventName } from './events.js';
import type {
  Axis,
  ClientId,
  NewNode,
  NodeField,
  NodeFields,
  NodeId,
  NodeRef,
  Numbers,
  Role,
  Space,
  TransformFields,
} from './values.js';

export type NoFields = Record<string, never>;

export interface SubscribeOptions {
  /** The most frames for each second of scene time. */
  rate?: number;
  /** Only this subtree and its ancestors. */
  under?: NodeRef;
  /** Leave out the subtrees of nodes in these groups. */
  without?: readonly string[];
  /** Leave out hidden subtrees. */
  visibleOnly?: boolean;
  /** Leave out the members of `group`, or else the children of `under`, that are far away. */
  near?: { radius: number; group?: string } & ({ node: NodeRef } | { position: Numbers });
  /** The transforms that frames carry. Default: `world`. */
  space?: Space;
  /** Default: `json`. */
  encoding?: 'json' | 'binary';
  /** The step of positions in binary frames. Default: 0.001. */
  precision?: number;
  /** More node fields to carry, such as `behaviors`. They arrive in `ReplicaNode.fields`. */
  fields?: readonly string[];
  /** Also push these. They arrive as the client's `event`. */
  events?: readonly EventName[];
}

/** How an edit goes into this connection's history. */
export interface StepFields {
  /** Edits in a row with the same gesture are one step of undo. */
  gesture?: string;
  /** What `history` calls the step. Default: the command. */
  label?: string;
}

/** What each edit of one node takes. */
export interface NodeEdit extends StepFields {
  node: NodeRef;
  /** Refuse with `conflict` unless the node has this revision. */
  ifRevision?: number;
}

/** Local poses for `setPoses`. Leave out `positions` or `rotations` to keep what is there. */
export interface Poses {
  nodes: ArrayLike<NodeId>;
  /** x, y, z for each node. A `Float64Array` is sent without conversion. */
  positions?: ArrayLike<number>;
  /** x, y, z, w for each node. A `Float32Array` is sent without conversion. */
  rotations?: ArrayLike<number>;
  /** Renderers will not interpolate these moves. */
  teleport?: boolean;
}

/** The commands that read or edit nodes, which are the ones that fit in a batch. */
export interface NodeRequests {
  add: NewNode & StepFields & { parent?: NodeRef | null };
  remove: NodeEdit;
  detach: NodeEdit;
  reparent: NodeEdit & { parent?: NodeRef | null; index?: number; keep?: Space };
  duplicate: NodeEdit & { parent?: NodeRef | null; name?: string; as?: string };
  setTransform: NodeEdit & TransformFields & { space?: Space; teleport?: boolean };
  setPoses: Poses & StepFields;
  translate: NodeEdit & { by: Numbers; space?: Space | 'parent' };
  rotate: NodeEdit & { axis: Axis; angle: number; space?: Space | 'parent' };
  lookAt: NodeEdit & { target: Numbers; up?: Numbers };
  set: NodeEdit & NodeFields & { patch?: readonly { path: readonly string[]; value: unknown }[] };
  get: { node: NodeRef; fields?: readonly NodeField[] };
  tree: {
    node?: NodeRef;
    depth?: number;
    fields?: readonly NodeField[];
    limit?: number;
    after?: NodeRef;
  };
  find: {
    under?: NodeRef;
    name?: string;
    type?: string;
    group?: string;
    first?: boolean;
    detached?: boolean;
  };
  drawOrder: NoFields;
  setCamera: StepFields & { node: NodeRef | null };
  raycast: {
    from: Numbers;
    to: Numbers;
    mask?: readonly number[];
    exclude?: readonly NodeRef[];
    areas?: boolean;
  };
  getBody: { node: NodeRef };
}

/** One command of a batch. */
export type BatchCommand = {
  [Name in keyof NodeRequests]: { cmd: Name } & (NodeRequests[Name] extends NoFields
    ? unknown
    : NodeRequests[Name]);
}[keyof NodeRequests];

/** Each command's fields, by its name. */
export interface Requests extends NodeRequests {
  hello: { name?: string; token?: string; history?: boolean; heartbeat?: boolean; scene?: string };
  help: { command?: string };
  status: { detail?: boolean };
  pause: { paused?: boolean };
  resume: NoFields;
  step: { ticks?: number };
  input: { node?: NodeRef; event: { type: string; [key: string]: unknown } };
  emit: { name: string; data?: unknown; to?: ClientId | null };
  setVelocity: { node: NodeRef; velocity: Numbers };
  setAngularVelocity: { node: NodeRef; velocity: Numbers };
  applyImpulse: { node: NodeRef; impulse: Numbers; point?: Numbers };
  applyAngularImpulse: { node: NodeRef; impulse: Numbers };
  walk: { node: NodeRef; velocity: Numbers };
  jump: { node: NodeRef; speed: number };
  batch: StepFields & { commands: readonly BatchCommand[] };
  load: StepFields & {
    file?: string;
    document?: object;
    parent?: NodeRef | null;
    name?: string;
    gltfScene?: number;
  };
  export: { node?: NodeRef; format?: 'scene' | 'gltf' };
  assets: { under?: string; limit?: number; after?: string };
  upload: { file: string; data: Uint8Array | string; size?: number; offset?: number };
  undo: NoFields;
  redo: NoFields;
  history: { limit?: number };
  lock: { node: NodeRef };
  unlock: { node: NodeRef };
  locks: NoFields;
  clients: NoFields;
  setPresence: { state: object | null };
  backup: { name?: string };
  scenes: { detail?: boolean };
  use: { scene: string };
  createScene: { scene: string; guests?: boolean; file?: string; document?: object };
  setScene: { scene: string; guests?: boolean };
  dropScene: { scene: string };
  createToken: { role: Role; scenes?: readonly string[]; expiresIn?: number };
  revokeToken: { token?: string; client?: ClientId };
  kick: { client: ClientId; message?: string };
  subscribe: SubscribeOptions;
  unsubscribe: NoFields;
  sync: NoFields;
}

export type CommandName = keyof Requests;
