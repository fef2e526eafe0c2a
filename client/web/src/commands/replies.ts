// What each command answers when it succeeds.
import type { BodyInfo, Hit } from './bodies.js';
import type { BatchCommand } from './requests.js';
import type {
  AssetInfo,
  ClientId,
  HistoryStep,
  JsonObject,
  Lock,
  NodeField,
  NodeId,
  NodeInfo,
  Peer,
  Role,
} from './values.js';

/** The reply of a command that has nothing to tell. */
export interface Done {
  ok: true;
}

export interface EditReply extends Done {
  /** The node's new revision, on a connection with `history`. */
  revision?: number;
}

export interface NodeReply extends EditReply {
  node: NodeId;
}

export interface LoadReply extends NodeReply {
  /** The faults of a glTF file that were forgiven. */
  warnings?: string[];
}

export interface NodeListReply extends Done {
  nodes: NodeId[];
}

export type GetReply<Field extends NodeField = NodeField> = Done & Pick<NodeInfo, Field | 'node'>;

export interface TreeReply<Field extends NodeField = NodeField> extends Done {
  /** Depth first. */
  nodes: Pick<NodeInfo, Field | 'node'>[];
  /** `limit` cut the list. */
  more?: boolean;
}

export interface UseReply extends Done {
  /** Tells scenes of one name apart. Those that the server started with have none. */
  sceneSerial?: number;
}

export interface HelloReply extends UseReply {
  protocol: number;
  version: string;
  /** Ids from another epoch mean nothing. */
  epoch: string;
  client: ClientId;
  role: Role;
  /** Null if its token is not for `main` and it has named no other. */
  scene: string | null;
  /** True for a client that came without a token, or with one that it was given as a guest. */
  guest?: boolean;
  /** For a new guest, to come back with. */
  token?: string;
}

export interface HelpReply extends Done {
  commands: {
    name: string;
    summary: string;
    reply: string | null;
    /** The least that may send it. */
    role: Role;
    inBatch: boolean;
    fields: { name: string; type: string; required: boolean; summary: string }[];
  }[];
}

/** In seconds. */
export interface Spread {
  mean: number;
  p99: number;
  max: number;
}

export interface StatusReply extends Done {
  tick: number;
  time: number;
  paused: boolean;
  clock: string;
  tickRate: number;
  frameRate: number;
  lateTicks: number;
  droppedTicks: number;
  camera: NodeId | null;
  scene: string;
  nodes: number;
  clients: number;
  /** With `--data`. While it is `failing`, edits get `io_error`. */
  storage?: 'ok' | 'failing';
  /** With `detail`. */
  timing?: { ticks: number; tickTime: Spread; lateness: Spread };
  /** With `detail`. */
  subscribers?: {
    client: ClientId;
    name: string;
    bytesSent: number;
    bytesPerSecond: number;
    queuedBytes: number;
    lag: number;
  }[];
}

export interface StepReply extends Done {
  tick: number;
}

export interface InputReply extends Done {
  /** Frames from this tick on show what it did. */
  tick: number;
}

export interface RaycastReply extends Done {
  hit: Hit | null;
}

export interface BodyReply extends Done, BodyInfo {}

export interface JumpReply extends Done {
  /** False if it was not on the ground. */
  jumped: boolean;
}

export interface ExportReply extends Done {
  document: JsonObject;
  /** What a glTF document had to leave out. */
  warnings?: string[];
}

export interface AssetsReply extends Done {
  files: AssetInfo[];
  /** `limit` cut the list. */
  more?: boolean;
  /** The most bytes that an uploaded file may have, or 0 if the server takes none. */
  maxUpload: number;
}

export interface UploadReply extends Done {
  received: number;
  /** The file is now there. */
  done: boolean;
}

export interface UndoReply extends Done {
  /** That of the step. */
  label: string;
}

/** Each list has its next step first. */
export interface HistoryReply extends Done {
  undo: HistoryStep[];
  redo: HistoryStep[];
}

export interface LocksReply extends Done {
  locks: Lock[];
}

export interface ClientsReply extends Done {
  /** This client too. */
  clients: Peer[];
}

export interface BackupReply extends Done {
  /** Its path within the server's `--data` folder. */
  file: string;
  bytes: number;
}

export interface ScenesReply extends Done {
  /** Oldest first. */
  scenes: string[];
  /** With `detail`. */
  details?: { scene: string; clients: number; paused: boolean; guests?: boolean }[];
}

export interface CreateSceneReply extends Done {
  /** What holds the `file` or the `document`, if it began with one. */
  node?: NodeId;
  /** As for `load`. */
  warnings?: string[];
}

export interface TokenReply extends Done {
  token: string;
  client: ClientId;
}

export interface KickReply extends Done {
  /** How many were closed. */
  connections: number;
}

type FieldsOf<Command> = Command extends { fields: readonly (infer Field extends NodeField)[] }
  ? Field
  : NodeField;

interface Results<Field extends NodeField> {
  add: NodeReply;
  duplicate: NodeReply;
  find: NodeListReply;
  drawOrder: NodeListReply;
  get: GetReply<Field>;
  tree: TreeReply<Field>;
  raycast: RaycastReply;
  getBody: BodyReply;
}

type ResultOf<Command> = Command extends { cmd: infer Name extends keyof Results<NodeField> }
  ? Results<FieldsOf<Command>>[Name]
  : EditReply;

export interface BatchReply<List extends readonly BatchCommand[] = BatchCommand[]> extends Done {
  /** One for each command. */
  results: { -readonly [Index in keyof List]: ResultOf<List[Index]> };
}

/** The reply to a request that has no type here. */
export type AnyReply = Done & JsonObject;
