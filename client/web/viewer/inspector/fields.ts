// What the inspector shows of a node, as data. `section.ts` turns it into elements.
import { MathUtils } from 'three';

import type { Json, NodeInfo, ReplicaNode } from '../../src/index.js';
import { parseColor } from '../../src/three/props.js';
import { formatCount, shorten } from '../ui/format.js';

const MAX_ENTRIES = 200;
const MAX_TEXT = 2000;
const MAX_IMAGE_TEXT = 23;

export type Field = { label: string } & (
  | { kind: 'text'; text: string }
  | { kind: 'color'; text: string; css: string }
  | { kind: 'vector'; values: readonly number[]; unit?: string }
);

/** Frames carry matrices only. These are asked for, so that they read as they were written. */
export const ASKED_FIELDS = ['position', 'euler', 'scale', 'isProcessed'] as const;

export type Asked = Pick<NodeInfo, (typeof ASKED_FIELDS)[number]>;

function text(label: string, value: Json): Field {
  const whole = typeof value === 'string' && value ? value : JSON.stringify(value);
  const length = whole.startsWith('data:image/') ? MAX_IMAGE_TEXT : MAX_TEXT;
  return { label, kind: 'text', text: shorten(whole, length) };
}

function vector(label: string, values: readonly number[], unit?: string): Field {
  return { label, kind: 'vector', values, unit };
}

function entries(object: Json | undefined): Field[] {
  const all = Object.entries(object ?? {}) as [string, Json][];
  const fields = all.slice(0, MAX_ENTRIES).map(([key, value]): Field => {
    const color = key === 'color' ? parseColor(value) : undefined;
    const field = text(key, value);
    return color && 'text' in field ? { ...field, kind: 'color', css: color.getStyle() } : field;
  });
  const rest = all.length - fields.length;
  return rest ? [...fields, text('…', `and ${formatCount(rest)} more`)] : fields;
}

function transformFields(node: ReplicaNode, asked: Asked | undefined): Field[] {
  return [
    vector('Position', asked?.position ?? []),
    vector('Rotation', asked?.euler.map(MathUtils.radToDeg) ?? [], '°'),
    vector('Scale', asked?.scale ?? []),
    vector('In the world', node.world.slice(12, 15)),
  ];
}

function nodeFields(node: ReplicaNode, asked: Asked | undefined): Field[] {
  const isHiddenFromAbove = node.visible && !node.isVisible;
  return [
    text('Type', node.type),
    text('Visible', isHiddenFromAbove ? 'no, an ancestor is hidden' : node.visible ? 'yes' : 'no'),
    text('Layer', node.layer ?? `${node.effectiveLayer}, inherited`),
    text('Process', node.processMode + (asked?.isProcessed === false ? ', stopped' : '')),
    ...(node.childCount ? [text('Children', formatCount(node.childCount))] : []),
    ...(node.groups.length ? [text('Groups', node.groups.join(', '))] : []),
  ];
}

/** By title. A section with no fields is not shown. */
export const SECTIONS: Record<string, (node: ReplicaNode, asked: Asked | undefined) => Field[]> = {
  Transform: transformFields,
  Node: nodeFields,
  Props: (node) => entries(node.props),
  Behaviors: (node) => entries(node.fields.behaviors),
  Bounds: ({ bounds }) =>
    bounds ? [vector('Min', bounds.slice(0, 3)), vector('Max', bounds.slice(3))] : [],
};
