import type { JsonObject } from '../commands/types.js';
import { ScenedError, messageOf } from './error.js';

const utf8 = new TextDecoder('utf-8', { fatal: true });

export function isObject(value: unknown): value is JsonObject {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

export function isWhole(value: unknown, limit = 2 ** 53): value is number {
  return Number.isInteger(value) && (value as number) >= 0 && (value as number) < limit;
}

export function isFiniteList(value: unknown, length: number): value is number[] {
  return Array.isArray(value) && value.length === length && value.every(Number.isFinite);
}

/** Reports something from the server that breaks the protocol. */
export function malformed(message: string): never {
  throw new ScenedError('bad_message', message);
}

export function decodeText(bytes: Uint8Array): string {
  try {
    return utf8.decode(bytes);
  } catch (error) {
    malformed(`the text is not UTF-8: ${messageOf(error)}`);
  }
}

// JSON.parse and JSON.stringify know nothing of bigints, so each passes through them as a string
// with this mark, which no other string can be expected to have.
const MARK = `bigint${Math.random().toString(36).slice(2)}:`;
const MARKED = new RegExp(`"${MARK}(-?\\d+)"`, 'g');
const LONG_INTEGER = /(?:^|[^\d.])\d{16}/;
const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;

function isLarge(token: string): boolean {
  return /^-?[1-9]\d+$/.test(token) && !Number.isSafeInteger(Number(token));
}

function markIfLarge(token: string): string {
  return isLarge(token) ? `"${MARK}${token}"` : token;
}

const MAX_ROUNDED = 2 ** 17;

// The digits of the large integers that were given out as numbers, or null where several became the
// same number. When the newer map is full, it takes the place of the older.
let [newer, older] = [new Map<number, string | null>(), new Map<number, string | null>()];

function digitsOf(rounded: number): string | null | undefined {
  return (newer.has(rounded) ? newer : older).get(rounded);
}

function parseAndNoteRounding(text: string): unknown {
  const value: unknown = JSON.parse(text);
  if (!LONG_INTEGER.test(text)) return value;
  for (const [token] of text.matchAll(STRING_OR_NUMBER)) {
    if (!isLarge(token)) continue;
    const known = digitsOf(Number(token));
    // A fresh string, because a slice would keep the whole message alive.
    const digits = known === undefined || known === token ? String(BigInt(token)) : null;
    if (newer.size === MAX_ROUNDED) [newer, older] = [new Map<number, string | null>(), newer];
    newer.set(Number(token), digits);
  }
  return value;
}

/** Gives back the integer that a number was rounded from, so that writing it back changes nothing. */
export function undoRounding(key: string, value: number): number | bigint {
  const digits = Math.abs(value) < 2 ** 53 ? undefined : digitsOf(value);
  if (digits !== null) return digits ? BigInt(digits) : value;
  throw new RangeError(
    `"${key}" is ${value}, to which several integers were rounded: connect with the option bigints`,
  );
}

/** Like `JSON.parse`, but an integer beyond 2^53 becomes a `bigint`. */
export function parseExactly(text: string): unknown {
  if (!LONG_INTEGER.test(text)) return JSON.parse(text);
  return JSON.parse(text.replace(STRING_OR_NUMBER, markIfLarge), (_, value: unknown) =>
    typeof value === 'string' && value.startsWith(MARK) ? BigInt(value.slice(MARK.length)) : value,
  );
}

/** Like `JSON.stringify`, but it writes a `bigint` as its digits. */
export function stringify(whole: unknown, replace?: (key: string, value: unknown) => unknown) {
  let hasMarks = false as boolean;
  const text = JSON.stringify(whole, (key, given: unknown) => {
    const value = replace ? replace(key, given) : given;
    if (typeof value !== 'bigint') return value;
    hasMarks = true;
    return `${MARK}${value}`;
  });
  return hasMarks ? text.replace(MARKED, '$1') : text;
}

export function parseObject(text: string, bigints: boolean): JsonObject {
  let value: unknown;
  try {
    value = bigints ? parseExactly(text) : parseAndNoteRounding(text);
  } catch (error) {
    malformed(`the text is not JSON: ${messageOf(error)}`);
  }
  return isObject(value) ? value : malformed('the JSON is not an object');
}
