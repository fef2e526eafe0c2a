import type { ClosingEvent, HelloReply, Requests } from '../commands/types.js';
import { ScenedError } from '../support/error.js';

type Greeting = Requests['hello'];

const PROTOCOL = 1;

/** The reasons for `closing` after which coming back would be wrong, and their codes. */
const DISMISSALS = new Map([
  ['kicked', 'forbidden'],
  ['revoked', 'unauthorized'],
  ['expired', 'unauthorized'],
]);

/** The refusals of a `hello` that another try would meet again. */
const LASTING_REFUSALS = ['unauthorized', 'forbidden', 'not_found'];

/** Who the client is and where, so that a new connection can be the same. */
export class Login {
  /** What to say in `hello`. */
  greeting: Greeting;
  /** The latest reply to that, with the scene that the client is in now. */
  server: HelloReply | undefined;
  /** The server does not want this client back. */
  isDismissed = false;
  /** That of the scene to come back to. */
  #sceneSerial: number | undefined;
  #isGuest = false;
  /** Why a guest's token was refused, until the next `hello` shows what that meant. */
  #guestRefusal: ScenedError | undefined;

  constructor({ name, token, scene, history, heartbeat, resume }: Greeting) {
    history ??= resume === undefined ? undefined : true;
    this.greeting = { name, token, scene, history, heartbeat, resume };
  }

  /** Takes the reply that opens a connection. Tells whether old ids are void, or throws. */
  noteWelcome(reply: HelloReply): boolean {
    if (reply.protocol !== PROTOCOL) {
      const message = `the server speaks protocol ${reply.protocol}, and this client ${PROTOCOL}`;
      this.#dismiss(new ScenedError('conflict', message));
    }
    const restarted = this.server !== undefined && this.server.epoch !== reply.epoch;
    // Only a restart makes a server forget a guest, so this one's token was revoked.
    if (this.#guestRefusal && !restarted) this.#dismiss(this.#guestRefusal);
    this.#guestRefusal = undefined;
    const { sceneSerial = this.#sceneSerial } = reply;
    const isNewScene = this.server !== undefined && sceneSerial !== this.#sceneSerial;
    this.noteHello({}, reply);
    return restarted || isNewScene;
  }

  /** Takes the refusal of the `hello` that should have opened a connection. */
  noteRefusal(error: ScenedError): void {
    if (error.code === 'unauthorized' && this.#isGuest) {
      this.#guestRefusal = error;
      this.#isGuest = false;
      this.greeting.token = undefined;
    } else if (LASTING_REFUSALS.includes(error.code)) {
      this.isDismissed = true;
    }
  }

  noteHello(asked: Greeting, reply: HelloReply): void {
    const { name = this.greeting.name } = asked;
    const { history = asked.resume !== undefined || this.greeting.history } = asked;
    const token = reply.token ?? asked.token ?? this.greeting.token;
    const { heartbeat = this.greeting.heartbeat } = asked;
    this.#isGuest = reply.guest ?? false;
    this.greeting = { ...this.greeting, name, history, heartbeat, token, resume: reply.session };
    this.server = reply;
    if (reply.scene !== null) this.#sceneSerial = reply.sceneSerial;
  }

  noteScene(scene: string | null, sceneSerial?: number): void {
    this.server &&= { ...this.server, scene, sceneSerial };
    if (scene !== null) this.#sceneSerial = sceneSerial;
    this.greeting.scene = scene ?? undefined;
  }

  /** The greeting goes on naming the scene, so that no command meant for it can land in `main`. */
  noteSceneDropped(scene: string): void {
    this.noteScene(null);
    this.greeting.scene = scene;
  }

  /** Gives the error with which the connection ends. */
  noteClosing({ reason, message }: ClosingEvent): ScenedError {
    const code = DISMISSALS.get(reason);
    if (code) this.isDismissed = true;
    // Or two clients with one secret would take it from each other for ever.
    if (reason === 'resumed') this.greeting.resume = undefined;
    message ??= `the server closed the connection: ${reason}`;
    return new ScenedError(code ?? 'disconnected', message, { reason });
  }

  #dismiss(error: ScenedError): never {
    this.isDismissed = true;
    throw error;
  }
}
