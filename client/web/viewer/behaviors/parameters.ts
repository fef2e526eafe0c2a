// Fields of the inspector that each stand for one value inside a behavior's parameters.
import type { Json, JsonObject, ReplicaNode } from '../../src/index.js';
import { isObject } from '../../src/support/json.js';
import type { Cell, Field, Slot } from '../inspector/fields.js';
import { parseNumber } from '../inspector/parsing.js';
import { formatNumber } from '../ui/format.js';

/** The keys that lead to a value. */
type Path = readonly string[];

export function parametersOf(node: ReplicaNode, behavior: string): JsonObject | undefined {
  const { behaviors } = node.fields;
  const found = isObject(behaviors) ? behaviors[behavior] : undefined;
  return isObject(found) ? found : undefined;
}

function valueAt(whole: Json | undefined, path: Path): Json | undefined {
  return path.reduce((inside, key) => (isObject(inside) ? inside[key] : undefined), whole);
}

/** Null takes the key away, so that its default counts. */
export function withValue(whole: Json | undefined, [key, ...rest]: Path, value: Json): JsonObject {
  const changed = isObject(whole) ? { ...whole } : {};
  changed[key] = rest.length ? withValue(changed[key], rest, value) : value;
  if (changed[key] === null) delete changed[key];
  return changed;
}

interface NumberOptions {
  /** What an arrow key adds. */
  step?: number;
  /** It is kept in radians, and shown in degrees. */
  isAngle?: boolean;
}

/** Makes the fields for one behavior of one node. An emptied box goes back to its default. */
export class Parameters {
  constructor(
    readonly behavior: string,
    readonly values: JsonObject,
  ) {}

  /** `read` and `write` lead from the parameters to the value and back. */
  slot(
    label: string,
    read: (values: JsonObject) => Json,
    write: (values: JsonObject, value: Json) => JsonObject,
  ): Slot {
    const inner = { name: label.toLowerCase(), read, write };
    return { field: 'behaviors', part: this.behavior, value: read(this.values), inner };
  }

  #slotAt(label: string, path: Path, otherwise: Json): Slot {
    return this.slot(
      label,
      (values) => valueAt(values, path) ?? otherwise,
      (values, value) => withValue(values, path, value),
    );
  }

  number(label: string, path: Path, otherwise: number, options: NumberOptions = {}): Field {
    const cell = numberCell(this.#slotAt(label, path, otherwise), options);
    return { label, kind: 'text', cells: [cell] };
  }

  vector(label: string, path: Path, otherwise = [0, 0, 0]): Field {
    const all = (values: JsonObject) => (valueAt(values, path) ?? otherwise) as number[];
    const cells = [0, 1, 2].map((axis) => {
      const write = (values: JsonObject, value: Json) => {
        const each = (i: number) => (i === axis ? (value ?? otherwise[i]) : (all(values)[i] ?? 0));
        return withValue(values, path, [0, 1, 2].map(each));
      };
      return numberCell(this.slot(label, (values) => all(values)[axis] ?? 0, write));
    });
    return { label, kind: 'vector', cells };
  }

  /** Whole numbers with commas between them. */
  list(label: string, path: Path, hint: string): Field {
    const slot = this.#slotAt(label, path, null);
    const text = Array.isArray(slot.value) ? (slot.value as number[]).join(', ') || 'none' : '';
    const parse = (typed: string) => {
      const items = typed.trim() === 'none' ? [] : typed.split(/[\s,;]+/).filter(Boolean);
      return typed.trim() ? items.map(parseNumber) : null;
    };
    return {
      label,
      kind: 'text',
      cells: [{ text, hint, edit: { slot, spell: () => text, parse } }],
    };
  }

  switch(label: string, path: Path, otherwise: boolean): Field {
    return { label, kind: 'switch', slot: this.#slotAt(label, path, otherwise), note: '' };
  }

  choice(
    label: string,
    choices: readonly string[],
    read: (values: JsonObject) => string,
    write: (values: JsonObject, choice: string) => JsonObject,
  ): Field {
    const slot = this.slot(label, read, (values, value) => write(values, value as string));
    return { label, kind: 'choice', slot, choices, note: '' };
  }
}

function numberCell(slot: Slot, { step = 0.1, isAngle }: NumberOptions = {}): Cell {
  const [factor, unit] = isAngle ? [180 / Math.PI, '°'] : [1, ''];
  const shown = Number(slot.value) * factor;
  const spell = () => String(isAngle ? Number(shown.toFixed(4)) : shown);
  const parse = (typed: string) => (typed.trim() ? parseNumber(typed) / factor : null);
  return { text: formatNumber(shown) + unit, edit: { slot, spell, parse, step } };
}
