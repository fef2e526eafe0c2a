import type {
  AnyReply,
  AssetsReply,
  BackupReply,
  BatchReply,
  BodyReply,
  ClientsReply,
  CreateSceneReply,
  Done,
  EditReply,
  ExportReply,
  GetReply,
  HelloReply,
  HelpReply,
  HistoryReply,
  InputReply,
  JumpReply,
  KickReply,
  LoadReply,
  LocksReply,
  NodeListReply,
  NodeReply,
  RaycastReply,
  ScenesReply,
  StatusReply,
  StepReply,
  TokenReply,
  TreeReply,
  UndoReply,
  UploadReply,
  UseReply,
} from './replies.js';
import type { BatchCommand, CommandName, Requests, StepFields } from './requests.js';
import { type BlobLike, type UploadOptions, uploadInParts } from './upload.js';
import type { NodeField } from './values.js';

/**
 * The server's commands. Each takes the fields of its request, and gives its reply or rejects with
 * a `ScenedError`. They run in the order of the calls, so there is no need to await each one.
 */
export abstract class Commands {
  #lastUpload: Promise<unknown> = Promise.resolve();

  /** Sends any command with any fields. Every request gets a reply, so `quiet` is ignored. */
  abstract call(command: string, fields?: object): Promise<AnyReply>;

  #call<Reply>(command: CommandName, fields?: object): Promise<Reply> {
    return this.call(command, fields) as Promise<Reply>;
  }

  /** Names this client and describes the server. `connect` has done so already. */
  hello(fields?: Requests['hello']): Promise<HelloReply> {
    return this.#call('hello', fields);
  }

  /** Describes the commands. */
  help(fields?: Requests['help']): Promise<HelpReply> {
    return this.#call('help', fields);
  }

  /** Reports on the clock, the scene and the clients. */
  status(fields?: Requests['status']): Promise<StatusReply> {
    return this.#call('status', fields);
  }

  /** Adds a node, or with `children` a whole subtree. */
  add(fields?: Requests['add']): Promise<NodeReply> {
    return this.#call('add', fields);
  }

  /** Destroys a node and its subtree. */
  remove(fields: Requests['remove']): Promise<Done> {
    return this.#call('remove', fields);
  }

  /** Takes a subtree out of the scene and keeps it, until `reparent` brings it back. */
  detach(fields: Requests['detach']): Promise<EditReply> {
    return this.#call('detach', fields);
  }

  /** Moves a node to another parent, or to another place among its siblings. */
  reparent(fields: Requests['reparent']): Promise<EditReply> {
    return this.#call('reparent', fields);
  }

  /** Copies a subtree. */
  duplicate(fields: Requests['duplicate']): Promise<NodeReply> {
    return this.#call('duplicate', fields);
  }

  /** Sets parts of a node's transform, and leaves the rest. */
  setTransform(fields: Requests['setTransform']): Promise<EditReply> {
    return this.#call('setTransform', fields);
  }

  /** Moves many nodes, all or none. The arrays are free for reuse as soon as this returns. */
  setPoses(fields: Requests['setPoses']): Promise<Done> {
    return this.#call('setPoses', fields);
  }

  /** Moves a node by an offset, in its parent's space by default. */
  translate(fields: Requests['translate']): Promise<EditReply> {
    return this.#call('translate', fields);
  }

  /** Turns a node about its own origin, by radians. */
  rotate(fields: Requests['rotate']): Promise<EditReply> {
    return this.#call('rotate', fields);
  }

  /** Aims a node's -Z axis at a point in the world. */
  lookAt(fields: Requests['lookAt']): Promise<EditReply> {
    return this.#call('lookAt', fields);
  }

  /** Sets fields of a node other than its transform. */
  set(fields: Requests['set']): Promise<EditReply> {
    return this.#call('set', fields);
  }

  /** Reads one node: all of it, or only `fields`. */
  get<Field extends NodeField = NodeField>(
    fields: Omit<Requests['get'], 'fields'> & { fields?: readonly Field[] },
  ): Promise<GetReply<Field>> {
    return this.#call('get', fields);
  }

  /** Reads a subtree as it is at one moment. */
  tree<Field extends NodeField = NodeField>(
    fields?: Omit<Requests['tree'], 'fields'> & { fields?: readonly Field[] },
  ): Promise<TreeReply<Field>> {
    return this.#call('tree', fields);
  }

  /** Finds the nodes that match every field given. */
  find(fields?: Requests['find']): Promise<NodeListReply> {
    return this.#call('find', fields);
  }

  /** Lists the visible nodes in the order to paint them. */
  drawOrder(): Promise<NodeListReply> {
    return this.#call('drawOrder');
  }

  /** Picks the node that renderers look through. */
  setCamera(fields: Requests['setCamera']): Promise<Done> {
    return this.#call('setCamera', fields);
  }

  /** Pauses behaviors, as their `processMode` allows. Ticks go on. */
  pause(fields?: Requests['pause']): Promise<Done> {
    return this.#call('pause', fields);
  }

  /** Ends a pause. */
  resume(): Promise<Done> {
    return this.#call('resume');
  }

  /** Runs ticks of the manual clock. The replica has their frames when this resolves. */
  step(fields?: Requests['step']): Promise<StepReply> {
    return this.#call('step', fields);
  }

  /** Queues an event for the behaviors in a subtree. */
  input(fields: Requests['input']): Promise<InputReply> {
    return this.#call('input', fields);
  }

  /** Sends a `signal` event to the scene's subscribers and behaviors, or only `to` one client. */
  emit(fields: Requests['emit']): Promise<Done> {
    return this.#call('emit', fields);
  }

  /** Finds the nearest body on the line between two points in the world. */
  raycast(fields: Requests['raycast']): Promise<RaycastReply> {
    return this.#call('raycast', fields);
  }

  /** Reads how a node's body moves, and what it touches. */
  getBody(fields: Requests['getBody']): Promise<BodyReply> {
    return this.#call('getBody', fields);
  }

  /** Sets a body's speed in the world. */
  setVelocity(fields: Requests['setVelocity']): Promise<Done> {
    return this.#call('setVelocity', fields);
  }

  /** Sets a body's spin: an axis in the world, times radians a second. */
  setAngularVelocity(fields: Requests['setAngularVelocity']): Promise<Done> {
    return this.#call('setAngularVelocity', fields);
  }

  /** Pushes a body, at its centre of mass or at a `point` in the world. */
  applyImpulse(fields: Requests['applyImpulse']): Promise<Done> {
    return this.#call('applyImpulse', fields);
  }

  /** Twists a body about an axis in the world. */
  applyAngularImpulse(fields: Requests['applyAngularImpulse']): Promise<Done> {
    return this.#call('applyAngularImpulse', fields);
  }

  /** Has a character keep to a level velocity until the next `walk`. */
  walk(fields: Requests['walk']): Promise<Done> {
    return this.#call('walk', fields);
  }

  /** Has a character jump, if it stands on something. */
  jump(fields: Requests['jump']): Promise<JumpReply> {
    return this.#call('jump', fields);
  }

  /** Runs several commands, all or none. After a refusal, the error's `index` says which it was. */
  batch<const List extends readonly BatchCommand[]>(
    fields: StepFields & { commands: List },
  ): Promise<BatchReply<List>> {
    return this.#call('batch', fields);
  }

  /** Adds the scene of a `file` in the server's assets, or of a `document` from `export`. */
  load(fields: Requests['load']): Promise<LoadReply> {
    return this.#call('load', fields);
  }

  /** Writes a subtree as a scene document or as glTF. */
  export(fields?: Requests['export']): Promise<ExportReply> {
    return this.#call('export', fields);
  }

  /** Lists the files in the server's assets. */
  assets(fields?: Requests['assets']): Promise<AssetsReply> {
    return this.#call('assets', fields);
  }

  /** Sends one part of a file. `uploadFile` sends them all. */
  upload(fields: Requests['upload']): Promise<UploadReply> {
    return this.#call('upload', fields);
  }

  /**
   * Puts a model or an image into the server's assets, as `file`. Files go one after another, and
   * other commands pass between their parts, so await this before you `load` it.
   */
  uploadFile(
    file: string,
    contents: Uint8Array | BlobLike,
    options: UploadOptions = {},
  ): Promise<void> {
    const start = () => uploadInParts((part) => this.upload(part), file, contents, options);
    return (this.#lastUpload = this.#lastUpload.then(start, start));
  }

  /** Takes back this connection's last step. It needs the `history` option of `connect`. */
  undo(): Promise<UndoReply> {
    return this.#call('undo');
  }

  /** Does the last undone step again. */
  redo(): Promise<UndoReply> {
    return this.#call('redo');
  }

  /** Lists this connection's steps. */
  history(fields?: Requests['history']): Promise<HistoryReply> {
    return this.#call('history', fields);
  }

  /** Keeps other connections from editing a subtree, until `unlock` or this connection's end. */
  lock(fields: Requests['lock']): Promise<Done> {
    return this.#call('lock', fields);
  }

  /** Ends the lock on a node, if it has one. */
  unlock(fields: Requests['unlock']): Promise<Done> {
    return this.#call('unlock', fields);
  }

  /** Lists the scene's locks. */
  locks(): Promise<LocksReply> {
    return this.#call('locks');
  }

  /** Lists who is connected to the scene. */
  clients(): Promise<ClientsReply> {
    return this.#call('clients');
  }

  /** Shows others a state of this client's own. It is published again after a reconnection. */
  setPresence(fields: Requests['setPresence']): Promise<Done> {
    return this.#call('setPresence', fields);
  }

  /** Has the server copy its stored data, while edits go on. */
  backup(fields?: Requests['backup']): Promise<BackupReply> {
    return this.#call('backup', fields);
  }

  /** Lists the scenes that this client may use. */
  scenes(fields?: Requests['scenes']): Promise<ScenesReply> {
    return this.#call('scenes', fields);
  }

  /** Goes to a scene, also after a reconnection. The replica is empty until the next `subscribe`. */
  use(fields: Requests['use']): Promise<UseReply> {
    return this.#call('use', fields);
  }

  /** Makes a scene with a tree and a clock of its own. */
  createScene(fields: Requests['createScene']): Promise<CreateSceneReply> {
    return this.#call('createScene', fields);
  }

  /** Opens a scene to guests, or closes it to them. */
  setScene(fields: Requests['setScene']): Promise<Done> {
    return this.#call('setScene', fields);
  }

  /** Destroys a scene, with what is stored of it. */
  dropScene(fields: Requests['dropScene']): Promise<Done> {
    return this.#call('dropScene', fields);
  }

  /** Makes a token, with a client id of its own. */
  createToken(fields: Requests['createToken']): Promise<TokenReply> {
    return this.#call('createToken', fields);
  }

  /** Ends a created token or a guest's, and its connections. */
  revokeToken(fields: Requests['revokeToken']): Promise<Done> {
    return this.#call('revokeToken', fields);
  }

  /** Closes a client's connections. Its token stays valid. */
  kick(fields: Requests['kick']): Promise<KickReply> {
    return this.#call('kick', fields);
  }

  /** Starts frames afresh, and resolves once the client's replica holds the whole scene. */
  subscribe(fields?: Requests['subscribe']): Promise<Done> {
    return this.#call('subscribe', fields);
  }

  /** Ends the frames. The replica keeps what it has. */
  unsubscribe(): Promise<Done> {
    return this.#call('unsubscribe');
  }

  /** Brings the replica up to date now, whatever the subscription's `rate`. */
  sync(): Promise<Done> {
    return this.#call('sync');
  }
}
