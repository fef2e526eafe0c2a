import type { ReplicaNode } from '../../src/index.js';
import type { Person } from '../people/people.js';
import { isInstance, sourceOf } from '../prefabs/links.js';
import { errorsOf } from '../problems.js';
import { element, setAttributes, setText } from '../ui/dom.js';
import { formatCount, iconOf, nameOf } from '../ui/format.js';
import { icon, setIcon } from '../ui/icons.js';

/** Deeper rows move no farther right, so that their names stay in sight. */
const MAX_INDENT = 10;
const MAX_DOTS = 3;

export interface RowState {
  isOpen: boolean | undefined;
  isSelected: boolean;
  isMatch: boolean;
  /** Shown after the name. */
  hint: string;
  /** The others who have selected it. */
  selectors: readonly Person[];
  /** Of a lock on this very node. */
  holder: Person | undefined;
  isOffLimits: boolean;
}

/** One line of the tree. It is used again for another node as the list scrolls. */
export class Row {
  node: ReplicaNode | undefined;
  readonly twisty = element('span', { class: 'twisty' }, icon('chevron'));
  readonly #icon = icon('node');
  readonly name = element('span', { class: 'name' });
  readonly #detail = element('span', { class: 'detail' });
  readonly #dots = element('span', { class: 'dots' });
  readonly #lock = element('span', { class: 'lock', role: 'img' }, icon('lock'));
  readonly #trouble = icon('warning');
  readonly #flag = icon('hidden');
  readonly element = element(
    'div',
    { class: 'row', role: 'treeitem' },
    ...[this.twisty, this.#icon, this.name, this.#detail],
    ...[this.#dots, this.#lock, this.#trouble, this.#flag],
  );

  show(node: ReplicaNode, state: RowState): void {
    const { isOpen, isSelected, isMatch, hint, selectors, holder, isOffLimits } = state;
    this.node = node;
    setAttributes(this.element, {
      id: `node-${node.id}`,
      title: `${node.path ?? nameOf(node)} #${node.id}`,
      'aria-label': nameOf(node),
      'aria-level': isMatch ? 1 : node.depth + 1,
      'aria-expanded': isOpen,
      'aria-selected': isSelected,
      'data-hidden': !node.isVisible,
      'data-linked': sourceOf(node) !== undefined,
      'data-off-limits': isOffLimits,
      'data-unnamed': !node.name && node.depth > 0,
    });
    this.element.style.setProperty(
      '--depth',
      String(isMatch ? 0 : Math.min(node.depth, MAX_INDENT)),
    );
    setIcon(this.#icon, isInstance(node) ? 'instance' : iconOf(node));
    setIcon(this.#flag, node.visible ? undefined : 'hidden');
    setIcon(this.#trouble, errorsOf(node).length ? 'warning' : undefined);
    setText(this.name, nameOf(node));
    const folded = isOpen === false ? formatCount(node.childCount) : '';
    setText(this.#detail, [hint, folded].filter(Boolean).join(' · '));

    const lockTitle = holder && `Locked by ${holder.name}`;
    setAttributes(this.#lock, { title: lockTitle, hidden: holder ? undefined : '' });
    this.#lock.style.color = holder?.color ?? '';
    const dots = selectors.slice(0, MAX_DOTS).map(({ name, color }) => {
      const dot = element('i', { role: 'img', title: `Selected by ${name}` });
      dot.style.background = color;
      return dot;
    });
    if (dots.length || this.#dots.firstChild) this.#dots.replaceChildren(...dots);
  }
}
