import { FRAME_MARKER, FRAME_PREFIX_SIZE } from '../replica/binary_frame.js';
import { decodeText } from '../support/json.js';
import { tooLong } from './transport.js';

const LINE_FEED = 10;

/** Cuts a stream of bytes into lines and binary frames. It looks at each byte once. */
export class Splitter {
  readonly #maxMessage: number;
  /** The start of a message that is not complete. */
  #pieces: Buffer[] = [];
  #size = 0;
  /** For a binary frame, the size of its prefix until that is complete, and then its own. */
  #frameSize = 0;

  constructor(maxMessage: number) {
    this.#maxMessage = maxMessage;
  }

  get isMidMessage(): boolean {
    return this.#size > 0;
  }

  /** Gives the messages that `bytes` completes. */
  *take(bytes: Buffer): Generator<string | Uint8Array> {
    for (let at = 0; at < bytes.length;) {
      if (this.#size === 0) this.#frameSize = bytes[at] === FRAME_MARKER ? FRAME_PREFIX_SIZE : 0;
      const end = this.#frameSize
        ? at + this.#frameSize - this.#size
        : bytes.indexOf(LINE_FEED, at) + 1 || Infinity;
      this.#keep(bytes.subarray(at, end));
      if (end > bytes.length) return;
      at = end;

      const message = this.#pieces.length > 1 ? Buffer.concat(this.#pieces) : this.#pieces[0];
      if (this.#frameSize === FRAME_PREFIX_SIZE) {
        this.#frameSize += message.readUInt32LE(1);
        if (this.#frameSize > this.#maxMessage) throw tooLong(this.#maxMessage);
        if (this.#frameSize > message.length) continue;
      }
      this.#pieces = [];
      this.#size = 0;
      yield this.#frameSize ? message : decodeText(message.subarray(0, -1));
    }
  }

  #keep(piece: Buffer): void {
    this.#pieces.push(piece);
    this.#size += piece.length;
    // The line feed does not count.
    if (this.#size > this.#maxMessage + 1) throw tooLong(this.#maxMessage);
  }
}
