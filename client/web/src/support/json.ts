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

function markIfLarge(token: string): string {
  const isLarge = /^-?[1-9]\d+$/.test(token) && !Number.isSafeInteger(Number(token));
  return isLarge ? `"${MARK}${token}"` : token;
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
    value = bigints ? parseExactly(text) : JSON.parse(text);
  } catch (error) {
    malformed(`the text is not JSON: ${messageOf(error)}`);
  }
  return isObject(value) ? value : malformed('the JSON is not an object');
}
