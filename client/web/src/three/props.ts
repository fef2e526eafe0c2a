// Props are any JSON that any client wrote. A bad one gives its default and a complaint.
import { Color } from 'three';

import type { Json, JsonObject } from '../commands/types.js';
import { stringify } from '../support/json.js';

/** Every prop that affects a mesh, a sprite or a light. */
const DRAWN_PROPS = [
  'asset',
  'mesh',
  'skin',
  'gltfNode',
  'shape',
  'hole',
  'unlit',
  'roughness',
  'metalness',
  'color',
  'opacity',
  'image',
  'size',
  'kind',
  'intensity',
  'range',
  'innerConeAngle',
  'outerConeAngle',
] as const;

type Key = (typeof DRAWN_PROPS)[number];

export function isSameJson(a: unknown, b: unknown): boolean {
  return a === b || stringify(a) === stringify(b);
}

/** Whether a node looks the same with either, so that a game's own props cost no rebuilding. */
export function drawTheSame(a: Readonly<JsonObject>, b: Readonly<JsonObject>): boolean {
  return a === b || DRAWN_PROPS.every((key) => isSameJson(a[key], b[key]));
}

/** A value as JSON, short enough for a message. */
export function quote(value: Json): string {
  const text = stringify(value);
  return text.length > 80 ? `${text.slice(0, 79)}…` : text;
}

function isNumbers(value: Json, counts: number[]): value is number[] {
  return (
    Array.isArray(value) &&
    counts.includes(value.length) &&
    value.every((item) => typeof item === 'number')
  );
}

/** Reads `"#rrggbb"`, `"#rgb"`, a CSS name or `0xrrggbb` as sRGB, and `[r,g,b]` as linear. */
export function parseColor(value: Json): Color | undefined {
  if (isNumbers(value, [3, 4])) return new Color().fromArray(value);
  if (typeof value === 'number') {
    return Number.isInteger(value) && value >= 0 && value <= 0xffffff
      ? new Color(value)
      : undefined;
  }
  if (typeof value !== 'string') return undefined;
  // three.js leaves the color as it was if it cannot read the text.
  const color = new Color(NaN, NaN, NaN).setStyle(value.trim().toLowerCase());
  return Number.isNaN(color.r) ? undefined : color;
}

/** Each method gives undefined for a prop that is missing or bad. */
export class PropReader {
  readonly #props: Readonly<JsonObject>;
  readonly #complain: (message: string) => void;

  constructor(props: Readonly<JsonObject>, complain: (message: string) => void) {
    this.#props = props;
    this.#complain = complain;
  }

  has(key: Key): boolean {
    return this.#props[key] !== undefined;
  }

  #read<Value>(key: Key, wanted: string, parse: (value: Json) => Value | undefined) {
    const value = this.#props[key];
    if (value === undefined) return undefined;
    const parsed = parse(value);
    if (parsed === undefined) this.#complain(`${key} must be ${wanted}, not ${quote(value)}`);
    return parsed;
  }

  number(key: Key, max = Infinity): number | undefined {
    return this.#read(key, max < Infinity ? `a number from 0 to ${max}` : '0 or more', (value) =>
      typeof value === 'number' && value >= 0 && value <= max ? value : undefined,
    );
  }

  index(key: Key): number | undefined {
    return this.#read(key, 'a whole number from 0', (value) =>
      typeof value === 'number' && Number.isInteger(value) && value >= 0 ? value : undefined,
    );
  }

  flag(key: Key): boolean | undefined {
    return this.#read(key, 'true or false', (value) =>
      typeof value === 'boolean' ? value : undefined,
    );
  }

  file(key: Key): string | undefined {
    return this.#read(key, 'the name of a file', (value) =>
      typeof value === 'string' && value ? value : undefined,
    );
  }

  size(key: Key): number[] | undefined {
    return this.#read(key, '[width,height]', (value) =>
      isNumbers(value, [2]) ? value : undefined,
    );
  }

  color(key: Key): Color | undefined {
    return this.#read(key, '"#rrggbb", a CSS name, a number or [r,g,b]', parseColor);
  }

  oneOf<Name extends string>(key: Key, names: readonly Name[]): Name | undefined {
    return this.#read(key, `one of ${names.join(', ')}`, (value) =>
      names.find((name) => name === value),
    );
  }
}
