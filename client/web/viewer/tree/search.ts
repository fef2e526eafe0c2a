import type { ReplicaNode } from '../../src/index.js';
import { plain, rankOf } from '../ui/format.js';

type Test = (node: ReplicaNode) => boolean;

export interface Search {
  matches: Test;
  /** Lower for a better match. */
  rankOf(node: ReplicaNode): number;
}

function testFor(word: string): Test {
  const [, key, value] = /^(#|type:|group:)(.+)/.exec(word) ?? [];
  const isNamed: Test = (node) => plain(node.name).includes(word);
  if (key === '#') return (node) => node.id === Number(value) || isNamed(node);
  if (key === 'type:') return (node) => plain(node.type).startsWith(value);
  if (key === 'group:')
    return (node) => node.groups.some((group) => plain(group).startsWith(value));
  return isNamed;
}

/** A node must match every word: a part of its name, `#id`, `type:…` or `group:…`. */
export function parseSearch(text: string): Search | undefined {
  const words = text.split(/\s+/).filter(Boolean);
  if (!words.length) return undefined;
  const tests = words.map(plain).map(testFor);
  const name = words.filter((word) => !/^(type|group):./i.test(word)).join(' ');
  return {
    matches: (node) => tests.every((test) => test(node)),
    rankOf: (node) => (!name || name === `#${node.id}` ? -1 : rankOf(node.name, name)),
  };
}
