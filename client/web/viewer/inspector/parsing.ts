// Reads what the user types into the inspector. Text that could mean two values gives an error.
import type { Json } from '../../src/index.js';
import { parseExactly, stringify } from '../../src/support/json.js';
import { parseColor } from '../../src/three/props.js';
import { quoted } from '../ui/format.js';

const PLAIN_NUMBER = /^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$/i;
const THOUSANDS_BY_COMMAS = /^[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?$/;
const THOUSANDS_BY_POINTS = /^[-+]?[1-9]\d{0,2}(\.\d{3})+,\d+$/;
const NUMBERS_WITH_COMMAS = /^[-+−\d.\s]*\d[-+−\d.\s]*,[-+−\d.,\s]*$/;
const HEX_COLOR = /^(?:#|0x)?([\da-f]{6}|[\da-f]{3})$/i;

/** The numbers that a text can mean. A comma may start the decimals, or part the thousands. */
function meaningsOf(text: string): number[] {
  const typed = text.trim().replace(/°$/, '').replace('−', '-');
  const spellings = new Set([typed.replace(',', '.')]);
  if (THOUSANDS_BY_COMMAS.test(typed)) spellings.add(typed.replaceAll(',', ''));
  if (THOUSANDS_BY_POINTS.test(typed)) spellings.add(typed.replaceAll('.', '').replace(',', '.'));
  return [...spellings]
    .filter((it) => PLAIN_NUMBER.test(it))
    .map(Number)
    .filter(Number.isFinite);
}

/** Undefined where `parseNumber` would throw. */
export function readNumber(text: string): number | undefined {
  const meanings = meaningsOf(text);
  return meanings.length === 1 ? meanings[0] : undefined;
}

/** Takes a degree sign too, and commas where they can mean only one thing. */
export function parseNumber(text: string): number {
  const meanings = meaningsOf(text);
  if (meanings.length === 1) return meanings[0];
  if (!meanings.length) throw new Error(`${quoted(text)} is not a number`);
  throw new Error(`${quoted(text)} could be ${meanings.join(' or ')}, so type one of those`);
}

/** Commas part the numbers only where nothing else does, so `0,5 2` is two and `0,5,2` three. */
export function parseNumbers(text: string, count: number): number[] {
  const list = text.replace(/^\s*\[|]\s*$/g, '').trim();
  const numbers = list.split(/[\s;]/.test(list) ? /\s*;\s*|,?\s+/ : ',').map(parseNumber);
  if (numbers.length === count) return numbers;
  throw new Error(`${quoted(text)} is not ${count} numbers`);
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
  if (!NUMBERS_WITH_COMMAS.test(text)) return text;
  throw new Error(
    `${quoted(text)} is unclear, so write a number with a point, a list in [ ] or text in " "`,
  );
}

/** The text that `parseValue` makes this value of. */
export function spellValue(value: Json): string {
  if (typeof value !== 'string') return stringify(value);
  const isBare =
    asJson(value) === undefined && !looksLikeJson(value) && !NUMBERS_WITH_COMMAS.test(value);
  return isBare ? value : stringify(value);
}

/** Digits alone are hexadecimal, as a paint program copies them. */
function parseTypedColor(text: string): Json {
  const digits = HEX_COLOR.exec(text.trim())?.[1];
  if (digits) return `#${digits.toLowerCase()}`;
  // Quotes and brackets say what is meant, and a game may have colors of its own.
  if (looksLikeJson(text)) return parseValue(text);
  if (parseColor(text)) return text.trim();
  throw new Error(`${quoted(text)} is not a color, such as #ff8800, orange or rgb(255,136,0)`);
}

/** A prop or a behavior. What it held `before` says how to read text that is no JSON. */
export function parseEntry(key: string, text: string, before?: Json): Json {
  if (key === 'color') return parseTypedColor(text);
  if (looksLikeJson(text) || !/^\s*[-+−.,]*\d/.test(text)) return parseValue(text);
  if (typeof before === 'number' || typeof before === 'bigint') {
    return asJson(text) ?? parseNumber(text);
  }
  const isNumbers = Array.isArray(before) && before.every((it) => typeof it === 'number');
  if (isNumbers && before.length > 1) return asJson(text) ?? parseNumbers(text, before.length);
  return parseValue(text);
}

/** Names with commas between them, or a JSON list. */
export function parseList(text: string): Json {
  if (text.trimStart().startsWith('[')) return parseValue(text);
  return text
    .split(',')
    .map((name) => name.trim())
    .filter(Boolean);
}
