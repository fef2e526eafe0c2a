// What the server pushes besides frames.
import type { ClientId, Json, JsonObject, NodeId, Peer } from './values.js';

/** Another client has come, has gone, or has a new name or state. */
export interface PeerEvent extends Peer {
  event: 'joined' | 'disconnected' | 'presence';
}

/** A lock was taken or has ended. */
export interface LockEvent {
  event: 'lock';
  /** Its holder. */
  client: ClientId;
  node: NodeId;
  locked: boolean;
}

/** A client has sent `input`. */
export interface SceneInputEvent {
  event: 'input';
  client: ClientId;
  node: NodeId;
  data: { type: string } & JsonObject;
}

/** From `emit`. It follows the frame that shows what had happened by then. */
export interface SignalEvent {
  event: 'signal';
  name: string;
  /** The server does not check its form, so check what you use. */
  data: Json;
  /** Null if a behavior sent it. */
  from: ClientId | null;
}

/** This client's scene is gone. It comes unasked. */
export interface SceneDroppedEvent {
  event: 'sceneDropped';
  scene: string;
}

/** The server is about to close this connection. It comes unasked. */
export interface ClosingEvent {
  event: 'closing';
  reason: 'changed' | 'stopping' | 'timeout' | 'kicked' | 'revoked' | 'expired' | (string & {});
  message?: string;
}

/** This client read too slowly, and `count` messages from a player who floods were left out. */
export interface MissedEvent {
  event: 'missed';
  count: number;
}

/** The server is there. It comes to a client that asked for it in `hello`. */
export interface HeartbeatEvent {
  event: 'heartbeat';
}

/** Tell them apart by `event`. Later servers may push other kinds. */
export type ServerEvent =
  | PeerEvent
  | LockEvent
  | SceneInputEvent
  | SignalEvent
  | SceneDroppedEvent
  | ClosingEvent
  | MissedEvent
  | HeartbeatEvent;

/** What `subscribe` can ask for. */
export type EventName = (PeerEvent | LockEvent | SceneInputEvent)['event'];
