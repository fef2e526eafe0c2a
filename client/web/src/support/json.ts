import type { JsonObject } from '../commands/values.js';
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

export function parseObject(text: string): JsonObject {
  let value: unknown;
  try {
    value = JSON.parse(text);
  } catch (error) {
    malformed(`the text is not JSON: ${messageOf(error)}`);
  }
  return isObject(value) ? value : malformed('the JSON is not an object');
}
