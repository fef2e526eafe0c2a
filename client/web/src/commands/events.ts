// What the server pushes to a subscriber that asked for `events`.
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

/** Tell them apart by `event`. Later servers may push other kinds. */
export type ServerEvent = PeerEvent | LockEvent | SceneInputEvent;

export type EventName = ServerEvent['event'];
