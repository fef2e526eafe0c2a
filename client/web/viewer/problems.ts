// What is wrong in the scene: nodes that cannot be drawn, inactive bodies and failed scripts.
import type { BehaviorError, ReplicaNode } from '../src/index.js';
import type { Problem } from '../src/three/index.js';
import type { Context } from './context.js';
import { element, setText } from './ui/dom.js';
import { formatCount, nameOf, quoted, shorten } from './ui/format.js';
import { icon } from './ui/icons.js';

const MAX_LISTED = 50;
const MAX_MESSAGE = 500;

/** Only an editor's page is told of these. */
export function errorsOf({ fields }: ReplicaNode): [behavior: string, BehaviorError][] {
  return Object.entries((fields.errors ?? {}) as unknown as Record<string, BehaviorError>);
}

/** The failures of a node's behaviors, in words. */
export function behaviorProblems(node: ReplicaNode): Problem[] {
  return errorsOf(node).map(([behavior, { message, file }]) => {
    const what = `${file ? 'The script' : 'The behavior'} ${quoted(behavior)} has failed`;
    const start = behavior === 'body' ? 'The body is inactive' : what;
    return { node, message: `${start}: ${shorten(message, MAX_MESSAGE)}` };
  });
}

/** Lists the problems. Nodes with the same one share a line, which selects the first. */
export class ProblemList {
  readonly #count = element('span');
  readonly #lines = element('div');
  readonly element = element(
    'details',
    { class: 'problems card', hidden: '' },
    element('summary', {}, icon('warning'), this.#count),
    this.#lines,
  );
  readonly #context: Context;
  readonly #failing = new Set<ReplicaNode>();
  /** The binding's problems as of the last refresh, unless a behavior's have changed since. */
  #shown: readonly Problem[] | undefined;

  constructor(context: Context) {
    this.#context = context;
    // On a phone it would cover half the picture.
    this.element.open = matchMedia('(width >= 900px) and (height >= 480px)').matches;
    context.replica.on('change', ({ reset, added, changed, removed }) => {
      for (const node of reset ? this.#failing : removed) this.#note(node, false);
      for (const node of [...added, ...changed]) this.#note(node, errorsOf(node).length > 0);
    });
  }

  #note(node: ReplicaNode, isFailing: boolean): void {
    if (isFailing) this.#failing.add(node);
    if (isFailing || this.#failing.delete(node)) this.#shown = undefined;
  }

  refresh(): void {
    const { binding, selection } = this.#context;
    if (binding.problems === this.#shown) return;
    this.#shown = binding.problems;
    const groups = new Map<string, { first: Problem; others: number }>();
    for (const problem of [...this.#failing].flatMap(behaviorProblems).concat(this.#shown)) {
      const group = groups.get(problem.message);
      if (group) group.others++;
      else groups.set(problem.message, { first: problem, others: 0 });
    }

    this.element.hidden = !groups.size;
    setText(this.#count, groups.size === 1 ? '1 problem' : `${formatCount(groups.size)} problems`);
    const lines = [...groups.values()].slice(0, MAX_LISTED).map(({ first, others }) => {
      const who =
        shorten(nameOf(first.node), 40) + (others ? ` and ${formatCount(others)} more` : '');
      const line = element('button', { type: 'button' }, element('b', {}, who), ' ', first.message);
      line.onclick = () => selection.select(first.node);
      return line;
    });
    this.#lines.replaceChildren(...lines);
  }
}
