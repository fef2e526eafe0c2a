// How nodes and numbers are put into words and icons.
import type { ReplicaNode } from '../../src/index.js';
import { holdsFile } from '../../src/three/joints.js';
import type { IconName } from './icons.js';

const KNOWN_TYPES = ['mesh', 'sprite', 'light', 'camera'] as const;
const MAX_LISTED = 5;

export function nameOf(node: ReplicaNode): string {
  return node.name || (node.depth ? 'unnamed' : 'Scene');
}

export function quoted(text: string): string {
  return `“${shorten(text, 40)}”`;
}

export function quoteName(node: ReplicaNode): string {
  if (node.name) return quoted(node.name);
  return node.depth ? `node #${node.id}` : 'the scene';
}

export function describe(nodes: readonly ReplicaNode[]): string {
  return nodes.length === 1 ? quoteName(nodes[0]) : `${formatCount(nodes.length)} nodes`;
}

/** As in “a”, “b” and 3 more. */
export function listed(names: readonly string[]): string {
  const words = names.slice(0, MAX_LISTED).map(quoted);
  if (names.length > MAX_LISTED) words.push(`${formatCount(names.length - MAX_LISTED)} more`);
  return new Intl.ListFormat('en-GB').format(words);
}

/** Without case and accents. */
export function plain(text: string): string {
  return text
    .normalize('NFD')
    .replace(/\p{Mark}/gu, '')
    .toLowerCase();
}

/** How well a name answers a search: 0 if it is what was typed, 1 but for case and accents, or 2. */
export function rankOf(name: string, typed: string): number {
  if (name === typed) return 0;
  return plain(name) === plain(typed) ? 1 : 2;
}

export function iconOf(node: ReplicaNode): IconName {
  return KNOWN_TYPES.find((type) => type === node.type) ?? (holdsFile(node) ? 'model' : 'node');
}

export function formatCount(count: number): string {
  return count.toLocaleString('en');
}

export function formatBytes(count: number): string {
  return count < 999_000 ? `${Math.ceil(count / 1000)} kB` : `${(count / 1e6).toFixed(1)} MB`;
}

/** About five digits, which is what fits in a third of the inspector. */
export function formatNumber(value: number): string {
  const size = Math.abs(value);
  if (size >= 1e6) return value.toExponential(1);
  return String(Number(value.toFixed(size < 10 ? 3 : size < 1000 ? 2 : 0)));
}

/** It never cuts a character in two, since the server refuses such text in a label. */
export function shorten(text: string, length: number): string {
  return text.length > length ? `${text.slice(0, length).replace(/\p{Surrogate}$/u, '')}…` : text;
}
