// Reads what the user types into the inspector.
import type { Json } from '../../src/index.js';
import { parseExactly, stringify } from '../../src/support/json.js';
import { quoted } from '../ui/format.js';

/** Takes a decimal comma and a degree sign too. */
export function parseNumber(text: string): number {
  const plain = text.trim().replace(/°$/, '').replace(',', '.').replace('−', '-');
  if (plain && Number.isFinite(Number(plain))) return Number(plain);
  throw new Error(`${quoted(text)} is not a number`);
}

function asJson(text: string): Json | undefined {
  try {
    return parseExactly(text) as Json;
  } catch {
    return undefined;
  }
}

const looksLikeJson = (text: string) => /^\s*["[{]/.test(text);

/** JSON if it is that, and text otherwise. JSON with a mistake in it is not taken for text. */
export function parseValue(text: string): Json {
  const value = asJson(text);
  if (value !== undefined) return value;
  if (looksLikeJson(text)) throw new Error(`${quoted(text)} is not valid JSON`);
  return text;
}

/** The text that `parseValue` makes this value of. */
export function spellValue(value: Json): string {
  const isBare = typeof value === 'string' && asJson(value) === undefined && !looksLikeJson(value);
  return isBare ? value : stringify(value);
}

/** Names with commas between them, or a JSON list. */
export function parseList(text: string): Json {
  if (text.trimStart().startsWith('[')) return parseValue(text);
  return text
    .split(',')
    .map((name) => name.trim())
    .filter(Boolean);
}
