import type { Problem } from '../src/three/index.js';
import type { Context } from './context.js';
import { element, setText } from './ui/dom.js';
import { formatCount, nameOf, shorten } from './ui/format.js';
import { icon } from './ui/icons.js';

const MAX_LISTED = 50;

/** Lists what cannot be shown. Nodes with the same trouble share a line, which selects the first. */
export class ProblemList {
  readonly #count = element('span');
  readonly #lines = element('div');
  readonly element = element(
    'details',
    { class: 'problems card', open: '', hidden: '' },
    element('summary', {}, icon('warning'), this.#count),
    this.#lines,
  );
  readonly #context: Context;
  #shown: readonly Problem[] = [];

  constructor(context: Context) {
    this.#context = context;
  }

  refresh(): void {
    const { binding, selection } = this.#context;
    if (binding.problems === this.#shown) return;
    this.#shown = binding.problems;
    const groups = new Map<string, { first: Problem; others: number }>();
    for (const problem of this.#shown) {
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
