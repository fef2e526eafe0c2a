import type { ReplicaNode } from '../../src/index.js';
import { plain } from '../ui/format.js';

type Test = (node: ReplicaNode) => boolean;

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
export function parseSearch(text: string): Test | undefined {
  const tests = plain(text).split(/\s+/).filter(Boolean).map(testFor);
  return tests.length ? (node) => tests.every((test) => test(node)) : undefined;
}
