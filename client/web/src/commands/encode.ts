// Turns a command and its fields into the text of a request.
import { ScenedError, messageOf } from '../support/error.js';
import { stringify, undoRounding } from '../support/json.js';

export type ToBase64 = (bytes: Uint8Array) => string;

type Fields = Record<string, unknown>;

const POSE_ARRAYS = { nodes: Float64Array, positions: Float64Array, rotations: Float32Array };

export function encodeRequest(cmd: string, fields: object | undefined, toBase64: ToBase64): string {
  if (fields !== undefined && (typeof fields !== 'object' || Array.isArray(fields))) {
    throw new ScenedError('invalid_argument', `the fields of ${cmd} must be an object`);
  }
  try {
    // Replies are matched to requests by their order, so none may be left out.
    const request: Fields = { ...fields, cmd, quiet: undefined };
    if (cmd === 'batch' && Array.isArray(request.commands)) {
      const commands = request.commands as (Fields | null)[];
      request.commands = commands.map((command) => packPoses(command, toBase64));
    }
    if (cmd === 'upload' && request.data instanceof Uint8Array) {
      request.data = toBase64(request.data);
    }
    return stringify(packPoses(request, toBase64), checkValue);
  } catch (cause) {
    throw new ScenedError('invalid_argument', `${cmd}: ${messageOf(cause)}`, { cause });
  }
}

function packPoses(command: Fields | null, toBase64: ToBase64): Fields | null {
  if (command?.cmd !== 'setPoses') return command;
  const packed = { ...command };
  for (const [key, Type] of Object.entries(POSE_ARRAYS)) {
    const value = command[key];
    if (typeof value !== 'object' || value === null) continue;
    const numbers = value instanceof Type ? value : new Type(value as ArrayLike<number>);
    packed[key] = toBase64(new Uint8Array(numbers.buffer, numbers.byteOffset, numbers.byteLength));
  }
  return packed;
}

function checkValue(key: string, value: unknown): unknown {
  if (ArrayBuffer.isView(value)) value = Array.from(value as Float64Array);
  // JSON would make such a number null, which deletes a prop, or as a parent means the root.
  if (Array.isArray(value) ? value.some(isNotFinite) : isNotFinite(value)) {
    throw new RangeError(`"${key}" has a number that is not finite`);
  }
  return typeof value === 'number' ? undoRounding(key, value) : value;
}

function isNotFinite(value: unknown): boolean {
  return typeof value === 'number' && !Number.isFinite(value);
}
