/** The codes with which the server refuses a command. Later servers may add more. */
export type ServerErrorCode =
  | 'parse_error'
  | 'unknown_command'
  | 'invalid_argument'
  | 'not_found'
  | 'ambiguous'
  | 'cycle'
  | 'singular'
  | 'limit'
  | 'conflict'
  | 'unauthorized'
  | 'forbidden'
  | 'script_error'
  | 'io_error';

export type ErrorCode =
  | ServerErrorCode
  /** There is no connection. A command that fails this way was never sent. */
  | 'disconnected'
  /** The connection ended before the reply, so the command may or may not have run. */
  | 'unknown_outcome'
  /** The server was silent for too long. */
  | 'timeout'
  /** A frame or another message was cut, corrupt or at odds with the replica. */
  | 'bad_message'
  | (string & {});

export class ScenedError extends Error {
  override readonly name = 'ScenedError';
  readonly code: ErrorCode;
  /** For a refused batch, the place of the command that failed, from 0. */
  readonly index: number | undefined;
  /** If the server closed the connection on purpose, the `reason` of its `closing` event. */
  readonly reason: string | undefined;

  constructor(
    code: ErrorCode,
    message: string,
    options: { cause?: unknown; index?: number; reason?: string } = {},
  ) {
    super(message, options);
    this.code = code;
    this.index = options.index;
    this.reason = options.reason;
  }
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
