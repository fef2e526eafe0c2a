// What the server pushes besides frames.
import type { ClientId, JsonObject, NodeId, Peer } from './values.js';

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

/** Tell them apart by `event`. Later servers may push other kinds. */
export type ServerEvent =
  PeerEvent | LockEvent | SceneInputEvent | SceneDroppedEvent | ClosingEvent;

/** What `subscribe` can ask for. */
export type EventName = (PeerEvent | LockEvent | SceneInputEvent)['event'];
