// What the inspector shows of one node, as data. `section.ts` joins the fields that the selected
// nodes have in common, and turns them into elements.
import { MathUtils } from 'three';

import type { Json, JsonObject, NodeInfo, ProcessMode, ReplicaNode } from '../../src/index.js';
import { stringify } from '../../src/support/json.js';
import { parseColor } from '../../src/three/props.js';
import { PLACEMENT_FIELDS, seenAngles } from '../editing/transforms.js';
import { formatCount, formatNumber, shorten } from '../ui/format.js';
import { parseEntry, parseList, parseNumber, parseNumbers, spellValue } from './parsing.js';

const MAX_ENTRIES = 200;
const MAX_TEXT = 2000;
const MAX_IMAGE_TEXT = 23;
const MODES: ProcessMode[] = ['inherit', 'pausable', 'whenPaused', 'always', 'disabled'];

/** A value of a node that can be written: a field, or one of its numbers or keys. */
export interface Slot {
  field: keyof NodeInfo;
  part?: number | string;
  /** As it was when shown, or undefined for a key that is not there yet. */
  value: Json | undefined;
  /** For a value that lies inside the part: what to call it, and the way there and back. */
  inner?: {
    name: string;
    read(whole: JsonObject): Json;
    write(whole: JsonObject, value: Json): JsonObject;
  };
}

export interface Cell {
  text: string;
  /** Shown while there is no text. */
  hint?: string;
  edit?: {
    slot: Slot;
    /** The whole value, to type over. */
    spell(): string;
    /** Throws an error that says what is wanted. */
    parse(text: string): Json;
    /** What an arrow key adds to a number. */
    step?: number;
  };
}

export type Field = {
  label: string;
  /** Where to write null to take it away. */
  removes?: Slot;
} & (
  | { kind: 'text' | 'vector'; cells: Cell[] }
  | { kind: 'color'; cells: Cell[]; hex: string; slot: Slot }
  | { kind: 'switch'; slot: Slot; note: string }
  | { kind: 'choice'; slot: Slot; note: string; choices: readonly string[] }
);

/** Frames carry matrices only. These are asked for, so that they read as they were written. */
export const ASKED_FIELDS = ['position', ...PLACEMENT_FIELDS, 'isProcessed', 'revision'] as const;

export type Asked = Pick<NodeInfo, (typeof ASKED_FIELDS)[number]>;

export function textCell(slot: Slot, text: string, parse: (text: string) => Json = String): Cell {
  return { text: shorten(text, MAX_TEXT), edit: { slot, spell: () => text, parse } };
}

function text(label: string, cell: Cell, hint?: string): Field {
  return { label, kind: 'text', cells: [{ ...cell, hint }] };
}

function vector(
  label: string,
  field: Slot['field'],
  values: readonly number[] | undefined,
  first = 0,
): Field {
  const [factor, unit, step] = field === 'euler' ? [MathUtils.RAD2DEG, '°', 1] : [1, '', 0.1];
  const cells = [first, first + 1, first + 2].map((part): Cell => {
    const value = values?.[part];
    if (value === undefined) return { text: '–' };
    const shown = value * factor;
    const spell = () => String(unit ? Number(shown.toFixed(4)) : shown);
    const parse = (typed: string) => parseNumber(typed) / factor;
    const edit = { slot: { field, part, value }, spell, parse, step };
    return { text: formatNumber(shown) + unit, edit: field === 'world' ? undefined : edit };
  });
  return { label, kind: 'vector', cells };
}

function entry(field: 'props' | 'behaviors', label: string, value: Json): Field {
  const slot = { field, part: label, value };
  if (typeof value === 'boolean') return { label, removes: slot, kind: 'switch', slot, note: '' };
  const color = label === 'color' ? parseColor(value) : undefined;
  // Nobody reads a color from its decimal number.
  const shown = color && typeof value === 'number' ? `#${color.getHexString()}` : value;
  const whole = typeof shown === 'string' && shown ? shown : stringify(shown);
  const parse = (typed: string) => parseEntry(label, typed, value);
  const cell = {
    text: shorten(whole, whole.startsWith('data:image/') ? MAX_IMAGE_TEXT : MAX_TEXT),
    edit: { slot, spell: () => spellValue(shown), parse },
  };
  const common = { label, removes: slot, cells: [cell] };
  return color
    ? { ...common, kind: 'color', hex: `#${color.getHexString()}`, slot }
    : { ...common, kind: 'text' };
}

function entries(field: 'props' | 'behaviors', object: Json | undefined): Field[] {
  const all = Object.entries(object ?? {}) as [string, Json][];
  const fields = all.slice(0, MAX_ENTRIES).map(([key, value]) => entry(field, key, value));
  const rest = all.length - fields.length;
  return rest ? [...fields, text('…', { text: `and ${formatCount(rest)} more` })] : fields;
}

function transformFields(node: ReplicaNode, asked: Asked | undefined): Field[] {
  return [
    vector('Position', 'position', asked?.position),
    vector('Rotation', 'euler', asked && seenAngles(asked)),
    vector('Scale', 'scale', asked?.scale),
    vector('In the world', 'world', node.world, 12),
  ];
}

function nodeFields(node: ReplicaNode, asked: Asked | undefined): Field[] {
  const slot = (field: Slot['field'] & keyof ReplicaNode) => ({
    field,
    value: node[field] as Json,
  });
  const layer = textCell(slot('layer'), String(node.layer ?? ''), (typed) =>
    typed.trim() ? parseNumber(typed) : null,
  );
  // A name with a comma in it would come back as two.
  const isPlain = node.groups.every((group) => group && !/,|^[\s[]|\s$/.test(group));
  const groups = isPlain ? node.groups.join(', ') : JSON.stringify(node.groups);
  return [
    text('Type', textCell(slot('type'), node.type)),
    {
      label: 'Visible',
      kind: 'switch',
      slot: slot('visible'),
      note: node.visible && !node.isVisible ? 'an ancestor is hidden' : '',
    },
    text('Layer', layer, `${node.effectiveLayer}, inherited`),
    {
      label: 'Process',
      kind: 'choice',
      slot: slot('processMode'),
      choices: MODES,
      note: asked?.isProcessed === false ? 'stopped' : '',
    },
    text('Groups', textCell(slot('groups'), groups, parseList), 'none'),
    ...(node.childCount ? [text('Children', { text: formatCount(node.childCount) })] : []),
  ];
}

function boundsFields({ bounds }: ReplicaNode): Field[] {
  const slot: Slot = { field: 'bounds', value: bounds && [...bounds] };
  const parse = (typed: string) => parseNumbers(typed, 6);
  if (!bounds) return [text('Box', textCell(slot, '', parse), 'none, or six numbers')];
  return [
    { ...vector('Min', 'bounds', bounds), removes: slot },
    vector('Max', 'bounds', bounds, 3),
  ];
}

export interface SectionPlan {
  title: string;
  fieldsOf: (node: ReplicaNode, asked: Asked | undefined) => Field[];
  /** For the form of a behavior, which gets a button to take that away. */
  behavior?: string;
  /** It starts closed. */
  isFolded?: boolean;
  /** Goes under the fields. */
  footer?: HTMLElement;
  /** For a section to which the user can add keys. */
  adds?: { field: 'props' | 'behaviors'; noun: string; blank: Json; suggestions: string[] };
}

/** The behaviors that have one of `forms` are not listed as JSON too. `adders` give a node those. */
export function sectionsWith(forms: SectionPlan[], adders: HTMLElement): SectionPlan[] {
  const hasNoForm = ({ label }: Field) => !forms.some(({ behavior }) => behavior === label);
  return [
    { title: 'Transform', fieldsOf: transformFields },
    { title: 'Node', fieldsOf: nodeFields },
    {
      title: 'Props',
      fieldsOf: (node) => entries('props', node.props),
      adds: {
        field: 'props',
        noun: 'prop',
        blank: '',
        suggestions: ['color', 'image', 'opacity', 'roughness', 'metalness', 'unlit', 'shape'],
      },
    },
    ...forms,
    {
      title: 'Behaviors',
      fieldsOf: (node) => entries('behaviors', node.fields.behaviors).filter(hasNoForm),
      adds: { field: 'behaviors', noun: 'behavior', blank: {}, suggestions: ['spin', 'move'] },
      footer: adders,
    },
    { title: 'Bounds', fieldsOf: boundsFields },
  ];
}
