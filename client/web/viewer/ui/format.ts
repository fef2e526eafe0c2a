// How nodes and numbers are put into words and icons.
import type { ReplicaNode } from '../../src/index.js';
import { holdsFile } from '../../src/three/joints.js';
import type { IconName } from './icons.js';

const KNOWN_TYPES = ['mesh', 'sprite', 'light', 'camera'] as const;

export function nameOf(node: ReplicaNode): string {
  return node.name || (node.depth ? 'unnamed' : 'Scene');
}

export function iconOf(node: ReplicaNode): IconName {
  return KNOWN_TYPES.find((type) => type === node.type) ?? (holdsFile(node) ? 'model' : 'node');
}

export function formatCount(count: number): string {
  return count.toLocaleString('en');
}

/** About five digits, which is what fits in a third of the inspector. */
export function formatNumber(value: number): string {
  const size = Math.abs(value);
  if (size >= 1e6) return value.toExponential(1);
  return String(Number(value.toFixed(size < 10 ? 3 : size < 1000 ? 2 : 0)));
}

export function shorten(text: string, length: number): string {
  return text.length > length ? `${text.slice(0, length)}…` : text;
}
